"""Daily runs: against one run over the whole record, and on small planted cases."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

import fieldsteps
from benchmarks.avian_plain import plain_clusters
from benchmarks.avian_replay import DAY, agreement, replay
from data.simulate_tracks import CRS, in_degrees, simulate_tracks
from fieldsteps import InputError, cluster_avian
from fieldsteps.avian.analysis import analyse
from fieldsteps.avian.engine import tracking
from fieldsteps.avian.inputs.combine import read
from fieldsteps.avian.settings import AvianSettings

SAVED = Path(__file__).with_name("saved")


class Daily:
    """Runs again and again in one folder, each time with the last run's previous.parquet."""

    def __init__(self, folder):
        self.folder, self.saved = folder, folder / "previous.parquet"

    def ids(self, frame, **settings):
        settings = {"previous": self.saved if self.saved.exists() else None} | settings
        return cluster_avian(frame, settings, self.folder)["clust_id"].fillna("")

    def __call__(self, frame, **settings):
        """The ID of each visit of four fixes."""
        return self.ids(frame, **settings)[::4].tolist()

    @property
    def sites(self):
        return pd.read_csv(self.folder / "clusters.csv", index_col="clust_id")

    @property
    def birds(self):
        return pd.read_csv(self.folder / "birds.csv", index_col="bird")

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())


@pytest.fixture
def run(tmp_path):
    return Daily(tmp_path / "daily")


@pytest.fixture(scope="module")
def flock():
    """Sixty days at roosts narrow enough for one right answer, with each fix's day."""
    tracks = in_degrees(simulate_tracks(birds=3, days=60, fixes_per_day=24, roost_spread=40))
    return tracks.assign(day=(tracks["timestamp"] - tracks["timestamp"].min().floor("D")).dt.days)


def assert_same_sites(daily, whole):
    daily, whole = (t.sort_values(["first_time", "lon"]).reset_index() for t in (daily, whole))
    exact = ["status", "first_time", "last_time", "fixes", "bird_names", "active_days", "kind"]
    pd.testing.assert_frame_equal(daily[exact], whole[exact])
    for name in ["visits", "nights", "hours", "daylight_hours"]:
        assert daily[name].tolist() == pytest.approx(whole[name].tolist(), rel=0.02, abs=0.1), name
    assert np.abs(daily[["lon", "lat"]] - whole[["lon", "lat"]]).max().max() < 2e-4  # 20 m


def test_ids_survive_and_changes_are_marked(visits, run):
    gone, closing, resting, growing = ("a", 0, 0), ("a", 3, 2000), ("a", 9, 4000), ("a", 10, 6000)
    assert run(visits(gone, closing, resting, growing)) == ["A.1", "A.2", "A.3", "A.4"]
    today = visits(("a", 18, 8000), closing, resting, growing, ("b", 17, 6000))
    assert run(today) == ["A.5", "A.2", "A.3", "A.4", "A.4"]
    changes = ["closed", "closed", "unchanged", "grown", "new"]
    assert run.sites["change"].sort_index().tolist() == changes
    for _ in range(2):
        assert run(today) == ["A.5", "A.2", "A.3", "A.4", "A.4"]
        assert run.sites["change"].sort_index().tolist() == changes
    run(today, as_of="2024-05-20")
    assert set(run.sites["change"]) == {"unchanged"}


@pytest.mark.parametrize(("overlap", "infer"), [(0, False), (0, True), (25, True), (60, False)])
def test_daily_runs_end_with_the_sites_of_one_run(flock, run, tmp_path, overlap, infer):
    flock = flock.drop(columns="behav") if infer else flock
    for day in range(0, 60, 10):
        run(flock[flock["day"].between(day - overlap, day + 9)], infer_behaviour=infer)
    whole = Daily(tmp_path / "whole")
    whole(flock, infer_behaviour=infer)
    assert_same_sites(run.sites, whole.sites)
    assert "regular" in set(run.sites["kind"])


def test_old_fixes_get_their_ids_again_and_count_once(flock, run):
    first = run.ids(flock[flock["day"] < 58])
    run(flock[flock["day"] >= 58])
    before = run.sites
    assert run.ids(flock)[first.index].equals(first)
    pd.testing.assert_frame_equal(run.sites, before)


@pytest.mark.parametrize("seed", range(6))
def test_totals_are_those_of_the_fixes_however_they_arrive(seed):
    """Late, twice, out of order and under a new name, at a loose roost or at a tight one."""
    rng, is_tight = np.random.default_rng(seed), seed % 2
    times = pd.date_range("2024-03-01", periods=420, freq="4h")
    fixes = pd.DataFrame({"bird": np.repeat(["a", "b"], 420), "timestamp": np.tile(times, 2)})
    places = rng.normal([16, -19], 2e-4 if is_tight else 15e-4, (840, 2)).round(6)
    fixes = fixes.assign(lon=places[:, 0], lat=places[:, 1])
    # The first run has every tenth day, so that the roost is never seen to close.
    arrives = rng.integers(5, size=840 // 15)[fixes.index // 15] * (fixes.index % 60 > 5)
    last = None
    for turn in range(5):
        is_given = (arrives == turn) | ((arrives < turn) & (rng.random(840) < 0.2))
        given = fixes[is_given].replace({"bird": {"b": "Bo"} if turn > 2 else {}})
        last = fieldsteps.run("avian", given, behavsystem=False, previous=last)
    fixes = fixes.replace({"bird": {"b": "Bo"}})
    again = fieldsteps.run("avian", fixes, behavsystem=False, previous=last)
    sites = last.tables["clusters"].set_index("clust_id").sort_index()
    labelled = again.frame.assign(day=fixes["timestamp"].dt.date, hours=4.0)
    labelled.loc[[0, 419, 420, 839], "hours"] = 2.0
    expected = labelled.groupby("clust_id").agg(
        fixes=("day", "size"),
        active_days=("day", "nunique"),
        birds=("bird", "nunique"),
        hours=("hours", "sum"),
    )
    pd.testing.assert_frame_equal(sites[expected.columns], expected, check_dtype=False)
    assert last.tables["birds"]["bird"].sort_values().tolist() == ["Bo", "a"]
    if is_tight:
        whole = fieldsteps.run("avian", fixes, behavsystem=False).tables["clusters"]
        same = ["fixes", "visits", "nights", "active_days", "hours", "daylight_hours", "lon", "lat"]
        assert sites[same].to_numpy() == pytest.approx(whole[same].to_numpy())


def test_birds_that_only_share_a_roost_keep_their_names(flock, run):
    run(flock[flock["track_id"] == "sim01"])
    run(flock[flock["track_id"] == "sim02"])
    assert sorted(run.birds.index) == ["sim01", "sim02"]


def test_rounded_positions_at_one_roost_rename_no_bird(visits, run):
    for bird in "ab":
        run(visits((bird, 0, 0)).round({"lon": 3, "lat": 3}))
    assert sorted(run.birds.index) == ["a", "b"]


@pytest.mark.parametrize("every", [1, 2])
def test_missing_days_never_give_one_id_to_two_places(visits, run, tmp_path, every):
    days = [("a", every * day, 3000 * day) for day in range(30)]
    run(visits(*days[:10]))
    places = []
    for first in (15, 17):
        later = Daily(tmp_path / str(first))
        later(visits(*days[first : first + 10]), previous=run.saved)
        assert any("Days are missing" in warning for warning in later.summary["warnings"])
        places.append(later.sites["lon"].round(3))
    assert pd.concat(places).groupby(level=0).nunique().max() == 1
    assert run(visits(days[10])) == ["A.11"]


@pytest.mark.parametrize("delay", [3, 12, 40])
def test_a_tag_may_upload_late(flock, run, tmp_path, delay):
    is_late = (flock["track_id"] == "sim02") & (flock["day"] >= 58 - delay)
    first = run.ids(flock[~is_late & (flock["day"] < 58)])
    second = run.ids(flock[is_late | (flock["day"] >= 58)])
    whole = Daily(tmp_path / "whole")
    assert agreement(pd.concat([first, second]).sort_index(), whole.ids(flock)) > 0.999
    assert sorted(run.sites["fixes"]) == sorted(whole.sites["fixes"])


def test_a_late_upload_shows_a_site_that_only_that_bird_saw(visits, run):
    run(visits(("a", 0, 0), ("a", 40, 2000), ("b", 1, 4000)))
    assert run(visits(("b", 5, 6000), ("b", 35, 8000))) == ["A.4", "A.5"]
    assert run.sites["change"][["A.4", "A.5"]].tolist() == ["closed", "new"]


def test_the_continued_clusters_are_those_of_the_plain_rules_even_at_crowded_roosts(run):
    tracks = simulate_tracks(birds=3, days=40, fixes_per_day=24, roost_spread=150)
    settings = AvianSettings(crs=CRS, previous=run.saved)
    for days in [3.2, 9.5, 10.1, 24, 33.7]:
        run(tracks[tracks["timestamp"] < tracks["timestamp"][0] + days * DAY], crs=CRS)
    numbers = analyse(read([tracks], settings), settings).result.register.clustering.numbers
    continued = np.flatnonzero(numbers)
    assert len(continued) > 1000
    expected = plain_clusters(tracks)[continued]
    continued, expected = continued[expected > 0], expected[expected > 0]
    assert (pd.factorize(numbers[continued])[0] == pd.factorize(expected)[0]).all()


def test_ids_hold_at_crowded_roosts():
    daily = replay(simulate_tracks(3, 20, fixes_per_day=24, roost_spread=120), 30, crs=CRS)
    assert daily.kept > 0.98
    assert daily.moved_back == daily.old_called_new == 0


def test_a_daily_replay_of_real_tracks_keeps_ids(reference):
    tracks = pd.read_csv(reference / "avian" / "inputs" / "etosha_vultures.csv.gz")
    daily = replay(tracks, 10)
    assert daily.kept > 0.98
    assert daily.moved_back == daily.old_called_new == 0
    assert agreement(daily.ids, cluster_avian(tracks)["clust_id"]) > 0.98


def test_every_fix_is_saved_but_the_clusterings_history_does_not_grow(run, monkeypatch):
    monkeypatch.setattr(tracking, "LONG_HISTORY", 100)
    rows = []
    for days in [100, 1000]:
        times = pd.date_range("2020-01-01", periods=24 * days, freq="h")
        place = np.random.default_rng(0).integers(5, size=(len(times), 2)) * 1e-4
        nest = pd.DataFrame({"timestamp": times, "lon": 16 + place[:, 0], "lat": place[:, 1] - 19})
        run(nest[:-24], behavsystem=False, previous=None)
        run(nest[-24:], behavsystem=False)
        assert run.sites["fixes"].tolist() == [len(nest)]
        saved = pd.read_parquet(run.saved)
        assert (saved["kind"] == "fix").sum() == len(nest)
        rows.append((saved["kind"] == "history").sum())
    assert rows[1] <= rows[0] < 100


def test_a_part_of_an_old_site_is_not_new(run):
    hours = [0, 42, 72, 90, 156, 180, 192, 216]
    north = np.array([0, 0, 450, 450, 100, 0, 450, 450])
    times = pd.Timestamp("2024-05-01") + pd.to_timedelta(hours, "h")
    fixes = pd.DataFrame({"timestamp": times, "lon": 31.2, "lat": -22.4 + north / 110_600})
    monday = run.ids(fixes[:-1], behavsystem=False)
    last = run.sites["last_time"]
    assert set(run.ids(fixes, behavsystem=False)) == set(monday) == {"A.1"}
    assert run.sites["change"].tolist() == ["grown"]
    assert run.sites["last_time"]["A.1"] > last["A.1"]

    later = pd.concat([fixes[-1:]] * 2).assign(timestamp=times[-1] + pd.to_timedelta([1, 2], "h"))
    assert set(run.ids(later, behavsystem=False)) == {"A.2"}
    assert run.sites.loc["A.2", ["change", "split_from"]].tolist() == ["split", "A.1"]


def test_a_fix_downloaded_on_three_days_makes_no_site(visits, run):
    flight = visits(("a", 0, 0), ("a", 1, 5000), ("a", 2, 10_000))[::4]
    for day in range(1, 4):
        assert set(run.ids(flight[:day].round({"lon": 4 + day, "lat": 4 + day}))) == {""}
    assert run.summary["counts"]["seen_before"] == 2


def test_a_site_can_form_from_the_fixes_of_several_runs(visits, run):
    stay = visits(("a", 0, 0))
    assert [run.ids(stay[n : n + 1]).item() for n in range(4)] == ["", "", "A.1", "A.1"]
    assert run.sites["fixes"].tolist() == [4]


def test_several_fixes_of_one_time_are_each_known_again(visits, run):
    nameless = visits(("a", 0, 0), ("b", 0, 3000), ("c", 0, 6000)).drop(columns="track_id")
    for _ in range(2):
        assert run(nameless, track_column="none") == ["A.1", "A.2", "A.3"]
    assert run.sites["fixes"].tolist() == [4, 4, 4]


def test_alarms_outlast_the_input(visits, run):
    dead = [("dead", day + 0.35, 0) for day in range(50)]
    run(visits(*dead[:30], ("lost", 1, 3000), ("lost", 2, 9000)))
    since = run.birds["since"]
    run(visits(*dead[30:40]))
    run(visits(*dead[40:]))
    assert run.birds["status"].to_dict() == {"dead": "motionless", "lost": "silent"}
    assert run.birds["since"].equals(since)


def test_a_day_without_fixes_changes_nothing(visits, run):
    frame = visits(("a", 0, 0), ("a", 9, 3000))
    run(frame)
    before = run.sites
    assert run(frame[:0]) == []
    pd.testing.assert_frame_equal(run.sites[before.columns].dropna(axis=1), before.dropna(axis=1))
    assert run(visits(("a", 10, 3000))) == ["A.2"]


def test_the_first_day_may_have_no_fixes(visits, run):
    assert run(visits(("a", 0, 0))[:0]) == []
    assert run(visits(("a", 0, 0))) == ["A.1"]
    assert run.summary["results"]["start"].startswith("2024-05-01")


def test_sites_close_as_time_passes_without_fixes(visits, run):
    run(visits(("a", 0, 0)))
    for as_of, change in [("2024-05-20", "closed"), ("2024-05-21", "unchanged")]:
        run(visits(("a", 0, 0)), as_of=as_of)
        assert run.sites["change"].tolist() == [change]


def test_a_fixed_period_may_reach_beyond_a_days_input(visits, run):
    assert run(visits(("a", 0, 0), ("a", 2, 3000)), clusterend="2024-05-02") == ["A.1", ""]
    period = {"clusterstart": "2024-04-01", "clusterend": "2025-01-01"}
    assert run(visits(("a", 2, 3000)), **period) == ["A.2"]
    assert run.sites["status"].tolist() == ["active", "active"]


def test_a_bird_may_migrate_out_of_the_first_runs_map(visits, run):
    run(visits(("a", 0, 0)))
    assert run(visits(("b", 1, 0)).assign(lon=-164.0, lat=60.0)) == ["A.2"]
    assert run(visits(("a", 2, 20))) == ["A.1"]


def test_a_number_is_never_given_twice(visits, run):
    assert run(visits(("a", 0, 0), ("a", 0.5, 3000))) == ["A.1", "A.2"]
    assert run(visits(("a", 0, 0))) == ["A.1"]
    assert run(visits(("a", 0, 0), ("a", 1, 9000)), clustercode="B") == ["A.1", "B.3"]
    assert run(visits(("a", 0.5, 3000))) == ["A.2"]


@pytest.mark.parametrize("rules", ["documented", "r-app"])
def test_a_site_continues_until_it_expires(visits, run, rules):
    assert run(visits(("a", 0, 0)), rules=rules) == ["A.1"]
    assert run(visits(("b", 13, 60)), rules=rules) == ["A.1"]
    assert run(visits(("b", 28, 60)), rules=rules) == ["A.2"]


def test_a_long_expiry_outlasts_the_saved_fixes(visits, run):
    for stays in [("a", 0, 0), ("a", 40, 5000), ("a", 80, 9000)]:
        run(visits(stays), clustexpiration=100)
    assert run(visits(("b", 90, 30)), clustexpiration=100) == ["A.1"]
    assert run.sites.loc["A.1", ["fixes", "bird_names"]].tolist() == [8, "a; b"]


def test_changed_settings_split_and_merge_sites(visits, run):
    frame = visits(("a", 0, 0), ("b", 0, 300), ("c", 0, 300))
    assert run(frame) == ["A.1"] * 3
    assert run(frame, d=200) == ["A.2", "A.1", "A.1"]
    assert run.sites.loc["A.2", ["change", "split_from"]].tolist() == ["split", "A.1"]
    assert any("d changed" in warning for warning in run.summary["warnings"])
    assert run(frame) == ["A.1"] * 3
    assert run.summary["results"]["ended_since_previous"] == {"A.2": "A.1"}


def test_the_r_apps_rules_group_a_days_input_as_without_previous(tracks, run):
    run(tracks[tracks["timestamp"] < "2024-04-01"], rules="r-app")
    later = tracks[tracks["timestamp"] > "2024-03-09"]
    alone = cluster_avian(later, {"rules": "r-app"})["clust_id"].fillna("")
    assert (pd.factorize(run.ids(later, rules="r-app"))[0] == pd.factorize(alone)[0]).all()


def test_an_id_does_not_follow_corrected_fixes_to_another_site(visits, run):
    assert run(visits(("a", 0, 0))) == ["A.1"]
    assert run(visits(("a", 0, 5000))) == ["A.2"]
    assert run.sites.index.tolist() == ["A.2"]


def test_fixes_that_are_hidden_afterwards_leave_their_site(visits, run):
    frame = visits(("a", 0, 0), ("b", 0, 0), ("b", 1, 3000))
    assert run(frame) == ["A.1", "A.1", "A.2"]
    assert run(frame[4:].assign(visible=False)) == ["", ""]
    assert run.sites[["fixes", "bird_names"]].to_numpy().tolist() == [[4, "a"]]


def test_a_run_cannot_go_back_before_the_previous_one(visits, run):
    frame = visits(("a", 0, 0), ("a", 9, 3000))
    run(frame)
    assert run(frame, as_of="2024-05-03") == ["A.1", ""]
    assert run.sites["days_since_last_fix"].tolist() == [9, 0]
    assert any("after as_of" in warning for warning in run.summary["warnings"])


@pytest.mark.parametrize("code", ["A", None])
def test_an_annotated_output_serves_as_previous(tracks, tmp_path, code):
    before = cluster_avian(tracks[tracks["timestamp"] < "2024-04-01"], {"clustercode": code})
    before.to_csv(tmp_path / "before.csv", index=False, na_rep="NA")
    later = tracks[tracks["timestamp"] > "2024-03-09"]
    both = later.index.intersection(before.dropna().index)
    for previous in [tmp_path / "before.csv", before]:
        now = cluster_avian(later, {"clustercode": code, "previous": previous})["clust_id"]
        assert now[both].equals(before["clust_id"][both])
        assert agreement(now, cluster_avian(tracks)["clust_id"][later.index]) == 1


def test_damaged_foreign_and_newer_files_are_refused(visits, run):
    frame, path = visits(("a", 0, 0)), run.saved
    run(frame)
    whole, table = path.read_bytes(), pyarrow.parquet.read_table(path)

    def stamped(rows=table, **changes):
        stamp = json.loads(table.schema.metadata[b"fieldsteps"]) | changes
        pyarrow.parquet.write_table(
            rows.replace_schema_metadata({"fieldsteps": json.dumps(stamp)}), path
        )

    stamped()  # as another program would write it again
    assert run(frame) == ["A.1"]
    for spoil, words in [
        (lambda: path.write_bytes(whole[:-30]), "cut short"),
        (lambda: frame.to_parquet(path), "no clust_id column"),
        (lambda: stamped(version=4), "Upgrade"),
        (lambda: stamped(format="other"), "not the previous.parquet"),
        (lambda: stamped(checkpoint=None), "not the previous.parquet"),
        (lambda: stamped(table.drop_columns("last_time")), "not the previous.parquet"),
    ]:
        spoil()
        with pytest.raises(InputError, match=words):
            run(frame)


def test_a_file_of_format_1_still_opens(visits):
    """From a run on sites 0, 3 and 6 km east, then one on the first two. Never remake it."""
    today = visits(("a", 2, 9000), ("a", 0.5, 3000), ("a", 1, 6000), ("b", 3, 0))
    found = cluster_avian(today, {"previous": SAVED / "previous-1.parquet"})["clust_id"][::4]
    assert found.tolist() == ["A.4", "A.2", "A.3", "A.1"]


def test_a_file_of_format_2_still_opens(visits, run):
    """From a run on a roost used every fifth day to day 40, and on sites 3 and 6 km east on days 1
    and 39. Never remake it."""
    today = visits(("a", 41, 0), ("b", 41, 3000), ("b", 42, 6000))
    assert run(today, previous=SAVED / "previous-2.parquet") == ["A.1", "A.4", "A.3"]
    assert run.sites["fixes"].sort_index().tolist() == [40, 4, 8, 4]
    assert run.sites["active_days"]["A.1"] == 10
    for _ in range(2):
        assert run(visits(("a", 43, 0))) == ["A.1"]
        assert run.sites.loc["A.1", ["fixes", "active_days"]].tolist() == [44, 11]


def test_totals_that_format_2_saved_without_their_fixes_count_once(visits, run):
    """From release 0.2.0: a roost used every fifth day to day 40, and a site 3 km east on day 1;
    then a run on day 45 alone. Never remake it."""
    old = visits(*(("a", day, 0) for day in range(0, 46, 5)), ("b", 1, 3000))
    run(visits(("a", 46, 0)), previous=SAVED / "previous-2-daily.parquet")
    for given in (old[:0], old[:12], old):
        run(given)
        sums = run.sites.sort_index()[["fixes", "active_days", "bird_names"]]
        assert sums.to_numpy().tolist() == [[44, 11, "a"], [4, 1, "b"]]


def test_a_file_of_format_3_still_opens(visits, run):
    """From the file of the test above, and a run on day 46 with a new site. Never remake it."""
    assert run(visits(("a", 46, 0), ("c", 46, 6000)), previous=SAVED / "previous-3.parquet")
    table = run.sites.sort_index()[["fixes", "change"]]
    assert table.to_numpy().tolist() == [[44, "grown"], [4, "unchanged"], [4, "new"]]


def test_a_lone_date_in_a_daily_input_closes_no_site_until_more_follow(visits, run):
    run(visits(*[("a", day, 0) for day in range(5)]))
    late = visits(("a", 50, 3000))
    for given in (late[:1], visits(("a", 5, 0))):
        run(given)
        assert run.sites["status"].tolist() == ["active"]
        assert run.birds["days_since_last_fix"].tolist() == [0]
    for row in range(1, 4):
        run(late[row : row + 1])
    sites = run.sites.sort_values("first_time")[["status", "fixes"]]
    assert sites.to_numpy().tolist() == [["closed", 24], ["active", 4]]


@pytest.mark.parametrize("late", [8, 9.5, 12])
def test_a_late_fix_does_not_hide_missing_days(visits, run, tmp_path, late):
    days = [("a", day, 3000 * day) for day in range(30)]
    run(visits(*days[:10]))
    places = []
    for first in (15, 17):
        later = Daily(tmp_path / str(first))
        given = pd.concat([visits(*days[first : first + 5]), visits(("b", late, 0))[:1]])
        later(given, previous=run.saved)
        places.append(later.sites["lon"].round(3))
    assert pd.concat(places).groupby(level=0).nunique().max() == 1


@pytest.mark.parametrize("ahead", [5, 40])
def test_a_chain_that_believed_a_stray_date_recovers(flock, ahead):
    def chain(first, **settings):
        last = fieldsteps.run("avian", first, **settings)
        for day in (-1, 30, 31, 32):
            last = fieldsteps.run("avian", flock[flock["day"] == day], previous=last)
            yield last.tables["clusters"][["clust_id", "status", "fixes"]], last.tables["birds"]

    month = flock[flock["day"] < 30]
    stray = month[-1:].assign(timestamp=month["timestamp"].max() + ahead * DAY, lon=20.0)
    spoiled = chain(pd.concat([month, stray]), clusterend=stray["timestamp"].item())
    for found, expected in zip(spoiled, chain(month), strict=True):
        pd.testing.assert_frame_equal(found[0], expected[0])
        pd.testing.assert_frame_equal(found[1], expected[1])


@pytest.mark.parametrize("days_before", [0, 2, 8])
def test_fixes_under_two_names_in_one_input_count_once(flock, days_before):
    fixes = flock[flock["day"] < 12].astype({"track_id": str})
    own = fixes["track_id"] == "sim02"
    renamed = fixes.replace({"track_id": {"sim02": "Bo"}})
    both = pd.concat([fixes[~own | (fixes["day"] < 7)], renamed[own & (fixes["day"] > 3)]])
    both = pd.concat([both, both[-80:], both[:900]])
    last = fieldsteps.run("avian", fixes[fixes["day"] < days_before]) if days_before else None
    expected = fieldsteps.run("avian", renamed)
    columns = ["first_time", "fixes", "hours", "bird_names"]
    for given in (both, both, fixes[own & (fixes["day"] < 2)]):
        last = fieldsteps.run("avian", given, previous=last)
        found, whole = (one.tables["clusters"][columns] for one in (last, expected))
        assert sorted(found.to_numpy().tolist()) == sorted(whole.to_numpy().tolist())
        assert last.frame["clust_id"].isna().equals(expected.frame["clust_id"][given.index].isna())
        assert set(last.frame["bird_status"]) == {"moving"}
