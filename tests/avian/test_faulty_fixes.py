"""No faulty fix makes, moves or closes a site."""

import io
import json

import pandas as pd
import pytest

import fieldsteps
from fieldsteps import cluster_avian
from tests.avian.planted import lives, statuses, stay

WEEKS_1024 = pd.Timedelta(weeks=1024)


def shifted(by):
    return lambda rows: rows.assign(timestamp=rows["timestamp"] + by)


def dated(date):
    return lambda rows: rows.assign(timestamp=[f"{date} 00:{n:02}:00Z" for n in range(len(rows))])


def marked(**columns):
    return lambda rows: rows.assign(**columns)


#: How to spoil twelve fixes, and where the summary counts them.
FAULTS = {
    "flagged outlier": (marked(**{"manually-marked-outlier": "TRUE"}), "outlier"),
    "EarthRanger's exclusion": (marked(exclusion_flags=2), "outlier"),
    "class Z": (marked(**{"argos:lc": "Z"}), "argos_class_z"),
    "no fix": (marked(FixType="No Fix"), "failed_fix"),
    "no animal": (marked(track_id=None), "not_deployed"),
    "before deployment": (marked(**{"deploy-on-date": "2024-06-01 10:00"}), "not_deployed"),
    "after deployment": (marked(deploy_off_timestamp="2024-04-30"), "not_deployed"),
    "0, 0": (marked(lon=0, lat=0), "without_position"),
    "200, 200": (marked(lon=200, lat=200), "without_position"),
    "180, 90": (marked(lon=180, lat=90), "without_position"),
    "-9999": (marked(lon=-9999, lat=-9999), "without_position"),
    "future": (dated("2150-01-01"), "stray_time"),
    "1970": (dated("1970-01-01"), "stray_time"),
    "year 1": (dated("0001-01-01"), "stray_time"),
    "GPS's first day": (dated("1980-01-06"), "stray_time"),
    "rolled back": (shifted(-WEEKS_1024), "stray_time"),
    "a few, months later": (lambda rows: dated("2024-11-05")(rows[:4]), "stray_time"),
    "one, a month later": (lambda rows: dated("2024-06-05")(rows[:1]), "stray_time"),
    "a few, months earlier": (lambda rows: dated("2023-11-05")(rows[:4]), "stray_time"),
}


@pytest.fixture
def sound(visits):
    return visits(("a", 0, 0), ("a", 1, 0), ("b", 1.2, 3000))


@pytest.fixture
def extra(visits):
    return visits(("c", 0.5, 9000), ("c", 0.8, 9000), ("a", 0.4, 100))


def run(frame, folder, **settings):
    cluster_avian(frame.astype({"timestamp": str}), settings, folder)
    counts = json.loads((folder / "summary.json").read_text())["counts"]
    return (folder / "clusters.csv").read_text(), counts


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_changes_no_site_and_is_counted(sound, extra, tmp_path, fault):
    spoil, counted_as = FAULTS[fault]
    sites, counts = run(pd.concat([sound, spoil(extra)]), tmp_path)
    assert sites == run(sound, tmp_path)[0]
    assert counts[counted_as] == len(spoil(extra))


def test_a_repeat_counts_once_and_shares_its_label(sound, tmp_path):
    flying = sound[:1].assign(track_id="c", lon=17)
    frame = pd.concat([sound, flying, flying, flying, sound.round({"lon": 5, "lat": 5})[:2]])
    assert cluster_avian(frame)["clust_id"][-5:].fillna("").tolist() == ["", "", "", "A.1", "A.1"]
    assert run(frame, tmp_path)[1]["repeated"] == 4
    assert pd.read_csv(tmp_path / "clusters.csv")["fixes"].tolist() == [8, 4]


@pytest.mark.parametrize(
    "change",
    [
        shifted(pd.Timedelta(days=-300)),
        shifted(pd.Timedelta(days=-15 * 365)),
        marked(**{"algorithm-marked-outlier": True, "manually-marked-valid": True}),
        lambda rows: shifted(pd.Timedelta(days=65))(rows[:4]),
        marked(status="failed"),
        marked(deploy_off_timestamp="2024-05-01"),
    ],
)
def test_what_only_looks_like_a_fault_keeps_its_sites(sound, extra, change):
    assert cluster_avian(pd.concat([sound, change(extra)]))["clust_id"].notna().all()


def test_clusterend_reaches_out_to_a_few_late_fixes(sound, extra):
    frame = pd.concat([sound, shifted(pd.Timedelta(days=200))(extra[:4])])
    assert cluster_avian(frame, {"clusterend": frame["timestamp"].max()})["clust_id"].notna().all()


def test_one_tag_that_ends_long_after_the_rest_is_pointed_out(sound, extra, caplog):
    cluster_avian(pd.concat([sound, shifted(pd.Timedelta(days=30))(extra[:8])]))
    assert "Only c has fixes after 2024-05-02" in caplog.text


@pytest.mark.parametrize("hours", [74, 84, 94, 200])
def test_a_lone_fix_over_three_days_ahead_makes_no_bird_silent(hours):
    stray = stay("a", 240 + hours, 240 + hours)
    fixes = pd.concat([lives("a", 240), lives("b", 240, rests_at=9), stray])
    outcome = fieldsteps.run("avian", fixes, {"behavsystem": False})
    assert outcome.summary["counts"]["stray_time"] == 1
    assert statuses(outcome) == {"a": "moving", "b": "moving"}


def test_the_r_apps_rules_keep_what_it_keeps(sound, extra):
    frame = pd.concat([sound, extra.assign(outlier=True), *[sound[:1].assign(lon=17)] * 3])
    assert cluster_avian(frame, {"rules": "r-app"})["clust_id"].notna().all()


@pytest.mark.parametrize("hours", [[30], range(30, 36), range(3), range(69, 72), [20, 21, 25, 26]])
def test_a_jump_at_an_impossible_speed_makes_no_site(hours, tmp_path):
    true = lives("a", 71)
    spoofed = true.assign(lon=true.index.isin(hours) * 4.5)
    sites, counts = run(spoofed.rename(columns={"time": "timestamp"}), tmp_path, behavsystem=False)
    assert counts["impossible_jump"] == len(hours)
    assert pd.read_csv(io.StringIO(sites))["lon"].abs().max() < 0.001


def test_a_jump_is_judged_with_the_earlier_runs_and_believed_after_two_days():
    moved = lives("a", 200).assign(lon=lambda fixes: (fixes.index >= 120) * 4.5)
    last = fieldsteps.run("avian", moved[:120], behavsystem=False)
    last = fieldsteps.run("avian", moved[120:130], behavsystem=False, previous=last)
    assert last.frame["clust_id"].isna().all()
    last = fieldsteps.run("avian", moved[130:], behavsystem=False, previous=last)
    assert last.tables["clusters"]["fixes"].sum() == len(moved)
