"""When a bird is an alarm, and what clears one."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.avian_field import CARNIVORE, alarm_episodes, found_deaths, griffons, pumas
from benchmarks.avian_flock import simulate_flock
from benchmarks.avian_sites import INFER
from fieldsteps import InputError, run
from tests.avian.planted import at, day, lives, sites_of, statuses, stay


def patrol(*stays, **settings):
    return run("avian", pd.concat(stays), **{"behavsystem": False} | settings)


def falls(bird, hours, km=30.0):
    """It lives for three days, lands at 13:00 on the fourth and stays."""
    return pd.concat([lives(bird, 84), stay(bird, 85, 85 + hours, km, every=1)])


@pytest.mark.parametrize(("km", "needed"), [(30, 24), (0, 28)])
def test_stillness_takes_a_day_at_a_new_place_and_longer_at_a_roost(km, needed):
    assert statuses(patrol(falls("a", needed - 1, km))) == {"a": "moving"}
    assert statuses(patrol(falls("a", needed, km))) == {"a": "motionless"}


def test_a_bird_that_changes_perch_at_its_roost_takes_two_days():
    def perching(hours):
        fixes = falls("a", hours, km=0)
        hops = (fixes["time"].dt.hour >= 12) * 0.1 / 110.6
        return statuses(patrol(fixes.assign(lat=fixes["lat"] + hops)))

    assert (perching(47), perching(48)) == ({"a": "moving"}, {"a": "motionless"})


def test_another_birds_roost_is_no_new_place():
    assert statuses(patrol(falls("a", 25), stay("b", 20, 30, km=30.5)))["a"] == "moving"


def test_hours_and_metres_can_be_set():
    assert statuses(patrol(falls("a", 6), motionless_hours=6)) == {"a": "motionless"}
    loose = falls("a", 30)
    loose["lat"] += np.resize([0, 0.3, -0.3], len(loose)) / 110.6
    assert statuses(patrol(loose)) == {"a": "moving"}
    assert statuses(patrol(loose, motionless_metres=400)) == {"a": "motionless"}


def test_a_cat_may_stay_at_a_kill_for_days():
    assert statuses(patrol(falls("a", 110), guild="carnivore")) == {"a": "moving"}
    assert statuses(patrol(falls("a", 120), guild="carnivore")) == {"a": "motionless"}


def test_birds_that_stop_together_raise_one_alarm_sooner_and_name_their_meal():
    meal = [stay(bird, 82.25, 84, km=20) for bird in "abcd"]
    before = [lives(bird, 81, rests_at=2 + 2 * n) for n, bird in enumerate("abcd")]
    dead = [stay(bird, 85, 101, km=30 + n / 100) for n, bird in enumerate("abc")]
    found = patrol(*before, *meal, *dead, stay("d", 89, 101))
    assert statuses(found) == dict.fromkeys("abc", "motionless") | {"d": "moving"}
    sites, birds = sites_of(found), found.tables["birds"][:3]
    assert sites["reason"].iloc[0].startswith("a, b, c motionless here")
    assert set(birds["last_meal"]) == {at(sites, 20)["clust_id"]}
    assert set(birds["fed_with"]) == {"d"}
    message = found.files()["message.txt"].decode()
    assert message.count("ALARM") == 1
    assert "3 birds stopped together" in message and "where d also fed" in message
    assert f"at {0.01 + 20 / 110.6:.5f}," in message.splitlines()[1]
    assert statuses(patrol(before[0], meal[0], dead[0])) == {"a": "moving"}


def test_the_site_of_an_alarm_heads_the_list_and_the_gps_file():
    feast = [stay(bird, 345, 349, km=50) for bird in "bcdef"]
    found = patrol(falls("a", 264), *feast, top=1)
    first = sites_of(found).iloc[0]
    assert (first["kind"], first["active_days"], first["stop"]) == ("alarm", 12, 1)
    gpx = found.files()["sites.gpx"].decode()
    assert gpx.count("<wpt") == 1 and f"<name>{first['clust_id']}</name>" in gpx
    rows = found.frame[found.frame["clust_id"] == first["clust_id"]]
    assert set(zip(rows["site_rank"], rows["bird_status"], strict=True)) == {(1, "motionless")}


def test_a_bird_that_was_still_when_last_heard_is_an_alarm():
    [bird] = patrol(falls("a", 18), as_of=day(7)).tables["birds"].itertuples()
    assert bird.status == "motionless" and "still when last heard" in bird.reason
    assert statuses(patrol(lives("a", 102), as_of=day(8))) == {"a": "silent"}


def test_a_schedule_that_cannot_tell_is_not_called_moving():
    fixes = pd.concat([lives("a", 84), stay("a", 90, 600, km=30, every=12)])
    assert statuses(patrol(fixes)) == {"a": "unknown"}


def test_a_gap_in_the_fixes_is_no_stillness():
    fixes = pd.concat([falls("a", 4), stay("a", 126, 128, km=30)])
    assert statuses(patrol(fixes)) == {"a": "unknown"}


@pytest.mark.parametrize(
    ("column", "alive", "dead"),
    [("Mort. Status", "normal", "Mortality no radius"), ("Mortality", "No", "Yes")],
)
def test_a_tags_own_signal_is_an_alarm_until_it_ends(column, alive, dead):
    fixes = lives("a", 84).assign(**{column: alive})
    failed = stay("a", 85, 86, every=1).assign(lon=np.nan, lat=np.nan, **{column: dead})
    found = patrol(fixes, failed)
    [bird] = found.tables["birds"].itertuples()
    assert (bird.status, bird.since) == ("motionless", day(85 / 24))
    assert "mortality" in bird.reason and "mortality" in found.what_was_read()
    assert "<type>alarm</type>" in found.files()["sites.gpx"].decode().split("</wpt>")[0]
    assert statuses(patrol(stay("b", 85, 90, km=9), previous=found))["a"] == "motionless"
    assert statuses(patrol(fixes, failed, as_of=day(3.5))) == {"a": "moving"}
    again = stay("a", 87, 87).assign(**{column: alive})
    assert statuses(patrol(again, previous=found)) == {"a": "moving"}


def test_a_known_nest_demotes_one_birds_alarm_but_not_a_joint_one():
    nest = pd.DataFrame({"name": ["nest 1"], "lon": 0.0, "lat": 0.01 + 30 / 110.6})
    found = patrol(falls("a", 60), known_sites=nest)
    [bird] = found.tables["birds"].itertuples()
    assert bird.status == "at_known_site" and "nest 1" in bird.reason
    assert sites_of(found)["kind"].iloc[-1] == "known"
    both = patrol(falls("a", 60), falls("b", 60), known_sites=nest)
    assert set(statuses(both).values()) == {"motionless"}


@pytest.mark.parametrize("subject", ["bird", "site", "place"])
def test_a_check_acknowledges_only_an_alarm_that_came_before_it(subject):
    fixes = falls("a", 100)
    site = at(sites_of(patrol(fixes)), 30)
    columns = {"bird": {"bird": "a"}, "site": {"site": site["clust_id"]}}
    about = columns.get(subject, {"lon": site["lon"], "lat": site["lat"]})
    for date, status, kind in [(2, "motionless", "alarm"), (5, "checked", "checked")]:
        found = patrol(fixes, field_log=pd.DataFrame({"date": [f"{day(date):%F}"], **about}))
        assert (statuses(found)["a"], at(sites_of(found), 30)["kind"]) == (status, kind)


def test_a_visit_on_the_day_that_a_bird_fell_does_not_answer_for_it():
    log = pd.DataFrame({"date": [f"{day(3):%F}"], "lon": 0.0, "lat": 0.01 + 30 / 110.6})
    assert statuses(patrol(falls("a", 30), field_log=log)) == {"a": "motionless"}


@pytest.mark.parametrize(("finding", "status"), [("Dead", "retired"), ("at a dead cow", "checked")])
def test_a_bird_can_be_retired_without_losing_ids(finding, status):
    june = patrol(falls("a", 60), lives("b", 145))
    log = pd.DataFrame({"date": [day(7)], "bird": "a", "finding": finding})
    december = patrol(stay("b", 4000, 4003, km=70), previous=june, field_log=log)
    assert statuses(december) == {"a": status, "b": "moving"}
    assert set(sites_of(june)["clust_id"]) < set(sites_of(december)["clust_id"])


def test_an_alarm_is_new_for_one_day():
    fixes = falls("a", 60)
    first = patrol(fixes[:-40])
    second = patrol(fixes[-40:-20], previous=first)
    repeat = patrol(fixes[-40:-20], previous=second)
    third = patrol(fixes[-20:], previous=repeat)
    messages = [one.files()["message.txt"].decode() for one in (first, second, repeat, third)]
    assert ["ALARM" in message for message in messages] == [False, True, True, False]
    assert "Still motionless: a." in messages[3]


def test_a_log_that_cannot_be_followed_says_so():
    fixes, when = lives("a", 48), [day(1)]
    for log, words in [({"bird": ["a"]}, "No single date"), ({"date": when}, "incomplete visit")]:
        with pytest.raises(InputError, match=f"field_log: .*{words}"):
            patrol(fixes, field_log=pd.DataFrame(log))
    found = patrol(fixes, field_log=pd.DataFrame({"date": when, "bird": "Aa", "site": "A.99"}))
    assert "'Aa'" in found.warnings[-1] and "'A.99'" in found.warnings[-2]
    assert statuses(patrol(fixes, field_log=pd.DataFrame(columns=["date", "site"])))


def test_two_stray_positions_in_a_day_do_not_hide_a_dead_bird():
    fixes = stay("a", 0, 240, every=1)
    fixes.loc[[220, 230], "lon"] = 0.02
    assert statuses(patrol(fixes)) == {"a": "motionless"}
    fixes.loc[221, "lon"] = 0.02
    assert statuses(patrol(fixes)) == {"a": "moving"}


@pytest.mark.parametrize(("every", "km"), [(1, 20), (3, 20), (6, 20), (6, 0.5)])
@pytest.mark.parametrize("last", [228, 240, 251])
def test_a_bird_that_only_roosts_in_one_place_is_not_flagged(every, km, last):
    fixes = stay("a", 0, last - last % every, every=every)
    fixes.loc[fixes["time"].dt.hour == 12, "lat"] += km / 110.6
    assert statuses(patrol(fixes)) == {"a": "moving"}
    assert statuses(patrol(fixes[fixes["time"].dt.hour < 7])) == {"a": "unknown"}


@pytest.mark.parametrize("minutes", [10, 60, 360])
def test_alarms_find_the_dead_and_the_silent_in_a_flock(minutes):
    fixes, _ = simulate_flock(1, birds=6, days=20, minutes=minutes)
    moment = fixes["timestamp"].max() - pd.Timedelta(days=6)
    is_late = fixes["timestamp"] > moment
    is_dead = is_late & (fixes["bird"] == "v0")
    scatter = np.random.default_rng(0).standard_t(3, (is_dead.sum(), 2)) * 20 / 111_000
    fixes.loc[is_dead, ["lon", "lat"]] = scatter + np.array([31.6, -24.1])
    if minutes <= 60:
        fixes.loc[fixes.index[is_dead][-20], "lon"] += 0.1
    birds = patrol(fixes[~(is_late & (fixes["bird"] == "v1"))]).tables["birds"]
    assert birds["status"].tolist() == ["motionless", "silent"] + ["moving"] * 4
    assert (
        abs(birds["since"][:2].dt.tz_localize(None) - moment) <= pd.Timedelta(minutes=minutes)
    ).all()
    assert birds.loc[0, ["lon", "lat"]].tolist() == pytest.approx([31.6, -24.1], abs=5e-4)


def test_deaths_planted_in_real_tracks_are_found_and_real_cats_are_left_alone(reference):
    tracks = griffons(reference)
    assert found_deaths(tracks, tracks["ground-speed"] >= 0, 30) >= 0.9
    days, alarms, _ = alarm_episodes(tracks, INFER, every=24)
    assert alarms <= 5 * days / 1000
    assert alarm_episodes(pumas(reference), CARNIVORE, every=48)[1] <= 6


def seen(when, finding="alive"):
    return pd.DataFrame({"date": [when], "bird": "a", "finding": finding})


def signalling(fixes, hour):
    return fixes.assign(mortality=np.where(fixes["time"] >= day(hour / 24), "yes", "no"))


def test_a_note_on_a_bird_does_not_answer_a_later_alarm():
    assert statuses(patrol(falls("a", 60), field_log=seen(f"{day(3):%F}"))) == {"a": "motionless"}
    fixes = signalling(lives("a", 90), 88)
    assert statuses(patrol(fixes, field_log=seen(f"{day(3):%F}"))) == {"a": "motionless"}


@pytest.mark.parametrize("news", ["signal", "party", "resumed"])
def test_fresh_grounds_make_a_checked_alarm_new(news):
    fixes, log = falls("a", 150), seen(day(7))
    if news == "signal":
        fixes = signalling(fixes, 200)
    elif news == "party":
        fixes, log = pd.concat([fixes, lives("b", 100), stay("b", 106, 235, 30)]), seen(day(4.7))
    else:
        fixes = fixes[~fixes["time"].between(day(3.7), day(8))]
    then = log["date"][0] + pd.Timedelta(hours=1)
    first = patrol(fixes, field_log=log, as_of=then)
    assert statuses(first)["a"] == "checked"
    for previous in (None, first):
        later = patrol(fixes, field_log=log, previous=previous)
        bird = later.tables["birds"].set_index("bird").loc["a"]
        assert (bird["status"], bird["is_new"]) == ("motionless", True)


@pytest.mark.parametrize(
    ("birds", "km", "hours", "status"),
    [
        ("ab", 30, 30, "motionless"),
        ("abc", 0, 30, "motionless"),
        ("ab", 0, 30, "motionless"),
        ("a", 0, 30, "at_known_site"),
        ("abcd", 0, 26, "moving"),
        ("abcd", 30, 26, "moving"),
    ],
)
def test_a_joint_alarm_forms_where_birds_have_slept_but_not_for_a_rest(birds, km, hours, status):
    known = pd.DataFrame({"lon": [0.0], "lat": 0.01 + km / 110.6})
    sleeper = stay("z", 20, 30, km=30.5)
    found = patrol(sleeper, *(falls(bird, hours, km) for bird in birds), known_sites=known)
    assert {statuses(found)[bird] for bird in birds} == {status}
    assert found.files()["message.txt"].count(b"ALARM") == (status == "motionless")


@pytest.mark.parametrize("word", ["1.0", "1,00", "TRUE", "2", "tot"])
def test_a_signal_is_understood_or_pointed_out(word):
    found = patrol(lives("a", 84).assign(mortality=["0.0"] * 80 + [word] * 5))
    is_known = word not in ["2", "tot"]
    assert statuses(found) == {"a": "motionless" if is_known else "moving"}
    assert any(repr(word) in warning for warning in found.warnings) != is_known


def test_a_visit_that_is_yet_to_come_answers_nothing():
    fixes = falls("a", 60)
    found = patrol(fixes, field_log=seen(day(300)))
    assert statuses(found) == {"a": "motionless"} and f"{day(300):%F}" in found.warnings[-1]
    assert statuses(patrol(fixes, field_log=seen(day(6.5)))) == {"a": "checked"}
    assert statuses(patrol(fixes, field_log=seen(day(300)), as_of="now")) == {"a": "checked"}
    assert statuses(patrol(fixes, field_log=seen("2150-01-01"), as_of="now")) == {"a": "motionless"}


@pytest.mark.parametrize("others", [0, 60])
def test_a_signal_needs_no_position(others):
    failed = signalling(stay("b", 0, 50, every=1), 40).assign(lon=np.nan, lat=np.nan)
    found = patrol(lives("a", 60)[:others], failed)
    files = found.files()
    assert b"ALARM b motionless" in files["message.txt"]
    assert b"has sent no position" in files["report.html"]
    assert b"nan" not in files["sites.gpx"] and b'"nan"' not in files["report.html"]
    later = patrol(lives("a", 70), previous=found)
    bird = later.tables["birds"].iloc[0]
    assert bird[["bird", "status", "is_new"]].tolist() == ["b", "motionless", False]
    assert bird[["lon", "last_time"]].isna().all()


def test_a_signal_that_goes_on_from_run_to_run_is_one_alarm():
    fixes = signalling(lives("a", 120), 60)
    last = patrol(fixes[:72])
    for given in (fixes[72:96], fixes[96:], fixes[:10]):
        last = patrol(given, previous=last)
        [bird] = last.tables["birds"].itertuples()
        assert (bird.status, bird.since, bird.is_new) == ("motionless", day(2.5), False)


def test_a_stray_word_of_life_hides_no_signal():
    fixes = signalling(lives("a", 90), 80)
    last = patrol(fixes[:1].assign(time=day(50)), previous=patrol(fixes[:72]))
    assert statuses(patrol(fixes[72:], previous=last)) == {"a": "motionless"}


def test_a_former_name_serves_for_late_fixes_and_in_the_log():
    fixes, log = falls("a", 60), seen(day(5), "dead")
    fixes["lon"] += np.arange(len(fixes)) * 1e-6
    last = patrol(fixes[24:], field_log=log)
    for name in ["Ada", "Ada 2"]:
        last = patrol(fixes[48:].assign(bird=name), previous=last, field_log=log)
        assert statuses(last) == {name: "retired"}
    last = patrol(fixes[:24], previous=last, field_log=log)
    assert statuses(last) == {"Ada 2": "retired"}
    assert set(last.frame["bird_status"]) == {"retired"}
    assert set(statuses(patrol(stay("a", 150, 153, km=9), previous=last))) == {"a", "Ada 2"}


@pytest.mark.parametrize("hours", [0, 5])
def test_a_bird_that_was_never_seen_to_move_is_not_called_moving(hours):
    found = patrol(lives("a", 48), stay("b", 40, 40 + hours))
    assert statuses(found) == {"a": "moving", "b": "unknown"}


def test_a_signal_that_lapsed_and_returns_is_another_alarm():
    fixes = lives("a", 150).assign(mortality=None)
    fixes.loc[[30, 140], "mortality"] = "yes"
    for previous in (None, patrol(fixes[:40])):
        found = patrol(fixes[40 * bool(previous) :], previous=previous, field_log=seen(day(2)))
        [bird] = found.tables["birds"].itertuples()
        assert (bird.status, bird.since, bird.is_new) == ("motionless", day(140 / 24), True)


def test_a_joint_death_at_a_known_roost_is_an_alarm_even_if_the_tags_are_noisy():
    fixes = pd.concat([falls(bird, 60, km=0) for bird in "ab"])
    fixes["lat"] += np.random.default_rng(0).normal(0, 0.05 / 110.6, len(fixes))
    found = patrol(fixes, known_sites=pd.DataFrame({"lon": [0.0], "lat": 0.01}))
    assert statuses(found) == dict.fromkeys("ab", "motionless")


@pytest.mark.parametrize("excuse", ["checked", "at_known_site"])
def test_neither_a_nest_nor_an_earlier_visit_explains_a_tag_that_stops(excuse):
    fixes, nest = falls("a", 100), pd.DataFrame({"lon": [0.0], "lat": 0.01 + 30 / 110.6})
    notes = {"field_log": seen(day(5))} if excuse == "checked" else {"known_sites": nest}
    last, told = None, []
    for morning in (9, 11, 11, 12):
        last = patrol(fixes, as_of=day(morning), previous=last, **notes)
        told.append((statuses(last)["a"], b"Newly silent: a." in last.files()["message.txt"]))
    assert told == [(excuse, False), ("silent", True), ("silent", True), ("silent", False)]
    for finding, status in [("alive", "checked"), ("dead", "retired")]:
        log = {"field_log": seen(f"{day(7):%F}", finding)}  # the day of its last fix
        assert statuses(patrol(fixes, as_of=day(13), previous=last, **notes | log)) == {"a": status}


def test_a_long_stay_that_is_no_alarm_is_still_told():
    nest = pd.DataFrame({"lon": [0.0], "lat": 0.01 + 60 / 110.6})
    sparse = [lives("a", 84), stay("a", 90, 186, km=30, every=12)]
    found = patrol(*sparse, falls("b", 100, km=60), stay("c", 180, 182), known_sites=nest)
    assert statuses(found) == {"a": "unknown", "b": "at_known_site", "c": "unknown"}
    files = found.files()
    assert b"Long at one spot, but no alarm: a, b." in files["message.txt"]
    assert b"Long at one spot, but no alarm: a, b<" in files["report.html"].split(b"Patrol list")[0]


def test_a_mistyped_as_of_does_not_put_an_alarm_beyond_any_visit():
    fixes = falls("a", 60)
    mistyped = patrol(fixes[:80], as_of=day(365))
    found = patrol(fixes, previous=mistyped, field_log=seen(day(6.5)))
    assert statuses(found) == {"a": "checked"}


@pytest.mark.parametrize("every", [3, 6])
def test_a_clump_of_errors_ends_no_long_stay_but_daily_trips_do(every):
    fixes = pd.concat([lives("a", 84), stay("a", 90, 450, km=30, every=every)], ignore_index=True)
    hours = (fixes["time"] - day(0)) / pd.Timedelta(hours=1)
    fixes.loc[hours.isin([240, 264]), "lon"] = 0.003
    fixes.loc[(hours > 340) & fixes["time"].dt.hour.between(9, 15), "lon"] = 0.006
    for hour in (240, 270, 300):
        [bird] = patrol(fixes[hours <= hour]).tables["birds"].itertuples()
        assert (bird.status, bird.since) == ("motionless", day(90 / 24))
    assert statuses(patrol(fixes)) == {"a": "moving"}


@pytest.mark.parametrize("hour", [8, 12, 16])
@pytest.mark.parametrize(("lies_at", "meal_km", "guests"), [(30, 30, "b; c"), (0, 20, "d")])
def test_a_bird_may_die_at_its_last_meal_but_its_roost_is_none(hour, lies_at, meal_km, guests):
    end = 120 + hour
    before = [lives(bird, 102, rests_at=2 + 2 * n) for n, bird in enumerate("abcd")]
    earlier = [stay(bird, 106, 109, km=20) for bird in "ad"]
    others = [stay(bird, end - 1, end + 1, km=30) for bird in "bc"]
    gone = [stay(bird, end + 3, end + 3, km=60 + 9 * n) for n, bird in enumerate("bcd")]
    found = patrol(*before, *earlier, *others, *gone, stay("a", end, end + 40, lies_at))
    bird = found.tables["birds"].iloc[0]
    meal = at(sites_of(found), meal_km)["clust_id"]
    assert bird[["bird", "last_meal", "fed_with"]].tolist() == ["a", meal, guests]


def test_a_recovered_tag_that_goes_out_again_raises_alarms_again():
    fixes, log = (
        pd.concat([lives("a", 300), stay("a", 301, 340, 30)]),
        seen(day(1), "tag recovered"),
    )
    assert "still moving: a." in patrol(fixes[:300], field_log=log).warnings[-1]
    log = pd.concat([seen(day(2), "Released"), log])
    assert statuses(patrol(fixes, field_log=log)) == {"a": "motionless"}
    log = pd.concat([log, seen(day(14), "dead")])
    [bird] = patrol(fixes, field_log=log).tables["birds"].itertuples()
    assert (bird.status, bird.since) == ("retired", day(301 / 24))


def test_birds_that_come_to_the_meal_on_later_days_are_named_too():
    guests = [
        stay(bird, hour, hour + 2, km=20)
        for bird, hour in zip("abcd", [82, 82, 130, 178], strict=True)
    ]
    found = patrol(lives("a", 81), *guests, stay("a", 85, 180, km=30))
    assert found.tables["birds"].set_index("bird")["fed_with"]["a"] == "b; c"


def mornings(fixes, days, **settings):
    """Bird a's status on each of these days at 06:00, and whether it is new, in a chain of runs."""
    last, told = None, []
    for number in days:
        last = patrol(fixes, as_of=day(number + 0.25), previous=last, **settings)
        bird = last.tables["birds"].set_index("bird").loc["a"]
        told.append((bird["status"], bird["is_new"]))
    return told


@pytest.mark.parametrize("is_checked", [False, True])
def test_a_dragged_tag_keeps_its_alarm_and_raises_another_where_it_comes_to_lie(is_checked):
    fixes = pd.concat([falls("a", 62), stay("a", 148, 230, km=30.4, every=1)])
    told = mornings(fixes, range(5, 10), field_log=seen(day(6)) if is_checked else None)
    new, old = ("motionless", True), ("motionless", False)
    held = ("checked", False) if is_checked else old
    assert told == [new, held, held, new, old]
    message = patrol(fixes, as_of=day(7)).files()["message.txt"]
    assert b"Its last fix is 400 m from there" in message


def test_a_journey_ends_an_alarm_at_once_and_a_hop_raises_none():
    assert statuses(patrol(falls("a", 60), stay("a", 146, 147, 33, every=1))) == {"a": "moving"}
    assert statuses(patrol(falls("a", 25, km=0), stay("a", 111, 120, km=0.4))) == {"a": "moving"}


@pytest.mark.parametrize(("metres", "wild"), [(70, 0), (15, 0.02)])
def test_a_noisy_tag_is_an_alarm_after_three_days_and_stays_that_one(metres, wild):
    dead, rng = stay("a", 85, 320, km=30, every=1 / 6), np.random.default_rng(0)
    errors = metres * rng.standard_t(3, (len(dead), 2))
    errors[rng.random(len(dead)) < wild] = 3000
    dead[["lon", "lat"]] += errors / 111_000
    told = mornings(pd.concat([lives("a", 84), dead]), range(7, 14))
    assert told == [("motionless", True)] + [("motionless", False)] * 6


def test_a_late_upload_of_a_death_elsewhere_is_not_the_alarm_that_was_checked():
    first = patrol(falls("a", 60), lives("b", 200), field_log=seen(day(5)))
    assert statuses(first)["a"] == "checked"
    later = patrol(stay("a", 150, 220, km=50), previous=first, field_log=seen(day(5)))
    bird = later.tables["birds"].iloc[0]
    assert bird[["status", "since", "is_new"]].tolist() == ["motionless", day(150 / 24), True]
