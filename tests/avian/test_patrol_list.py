"""The measures of sites, their order, and the alarms on birds."""

import geopandas
import numpy as np
import pandas as pd
import pytest

from benchmarks.avian_flock import simulate_flock
from benchmarks.avian_sites import FLOCKS, flock_scores, nest_sites, run
from fieldsteps import AvianSettings, InputError, cluster_avian

START = pd.Timestamp("2024-03-20", tz="UTC")


def stay(bird, first, last, km=0.0, every=0.25, behav=None):
    """Fixes between two hours on the equator, where the sun rises at 06:04 and sets at 18:11."""
    hours = np.arange(first, last + every / 2, every)
    times = START + pd.to_timedelta(hours, "h")
    return pd.DataFrame({"bird": bird, "time": times, "lon": 0.0, "lat": 0.01 + km / 110.6}).assign(
        behav=behav
    )


def result(*stays, **settings):
    return run(pd.concat(stays), AvianSettings(**settings)).result


def test_hours_count_time_not_fixes():
    for every in (0.05, 0.5, 1):
        [site] = result(stay("a", 10, 14, every=every)).sites.itertuples()
        assert (site.hours, site.daylight_hours, site.nights) == pytest.approx((4, 4, 0))
        assert site.reason == "1 bird, 4 daytime hours, nobody slept here"


def test_a_gap_counts_for_an_hour_each_way_or_half_the_usual_interval():
    assert result(stay("a", 8, 9), stay("a", 15, 16)).sites["hours"][0] == pytest.approx(4)
    sparse = result(stay("a", 0, 18, every=6), stay("a", 42, 42))
    assert sparse.sites["hours"][0] == pytest.approx(24)


def test_a_night_is_split_at_sunset_and_sunrise():
    [site] = result(stay("a", 16, 32), stay("b", 17, 31)).sites.itertuples()
    assert (site.hours, site.nights, site.kind) == (pytest.approx(30), 1, "roost")
    assert site.daylight_hours == pytest.approx(30 - 2 * (24 - 12.11), abs=0.03)


def test_a_tag_that_is_off_at_night_still_shows_the_night():
    assert result(stay("a", 16, 18), stay("a", 30.5, 32)).sites["nights"].tolist() == [1]


def test_a_perch_beside_the_roost_is_no_daytime_gathering():
    sites = result(stay("a", 16, 30), stay("a", 30.25, 33, km=0.4), d=200, match_thresh=100).sites
    assert sites["kind"].tolist() == ["roost", "roost"]


def test_the_order_of_visits():
    day = 20 * 24
    planted = {
        1: [stay(bird, day + 10, day + 13, km=10) for bird in "abc"],
        2: [stay("d", day + 10, day + 13, km=20, behav="SFeeding")],
        3: [stay("e", day + 10, day + 13, km=30)],
        4: [stay("e", day - 110, day - 107, km=40)],
        5: [stay(bird, day - 8, day + 9, km=50) for bird in "abcde"],
        6: [stay("f", day - 24 * n + 9, day - 24 * n + 15, km=60) for n in range(10)],
        7: [stay(bird, 10, 13, km=70) for bird in "abcdef"],
    }
    sites = result(*(one for stays in planted.values() for one in stays)).sites.sort_values("lat")
    assert sites["rank"].tolist() == list(planted)
    assert "Regular site, used on 10 days" in sites["reason"].iloc[5]


@pytest.mark.parametrize("flock", list(FLOCKS)[:3])
def test_planted_carcasses_outrank_other_sites(flock):
    assert flock_scores(7, **FLOCKS[flock])[0] > 0.9


def test_known_nests_are_demoted(reference):
    found = [(metres < 50, site["kind"]) for _, metres, site, _ in nest_sites(reference)]
    assert found == [(True, "regular")] * 5


def test_known_sites_name_and_demote(tmp_path):
    stays = [stay("a", 9, 15), stay("b", 9, 10, km=1)]
    known = pd.DataFrame({"Name": ["Restaurant", "Far"], "lon": 0.0, "lat": [0.011, 3]})
    points = geopandas.GeoDataFrame(
        known[["Name"]], geometry=geopandas.points_from_xy(known["lon"], known["lat"], crs=4326)
    )
    points.to_crs(32631).to_file(tmp_path / "known.gpkg")
    for table in (known, tmp_path / "known.gpkg"):
        sites = result(*stays, known_sites=table).sites
        assert sites["rank"].tolist() == [2, 1]
        assert sites["reason"][0].startswith("Known site Restaurant")
    with pytest.raises(InputError, match="known_sites: No position"):
        result(*stays, known_sites=known[["Name"]])


def test_as_of_asks_about_another_time():
    stays = [stay("a", 9, 12), stay("a", 57, 60, km=5)]
    assert result(*stays, as_of="2024-03-21").sites["days_since_last_fix"].tolist() == [0.5]
    later = result(*stays, as_of="2024-04-04")
    assert later.sites["status"].tolist() == ["closed", "active"]
    assert later.birds["status"].tolist() == ["silent"]
    assert result(*stays, as_of="now").results["active_clusters"] == 0


def test_two_stray_positions_in_a_day_do_not_hide_a_dead_bird():
    fixes = stay("a", 0, 240, every=1)
    fixes.loc[[220, 230], "lon"] = 0.02
    assert result(fixes).birds["status"].tolist() == ["motionless"]
    fixes.loc[221, "lon"] = 0.02
    assert result(fixes).birds["status"].tolist() == ["moving"]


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
    birds = run(fixes[~(is_late & (fixes["bird"] == "v1"))]).result.birds
    assert birds["status"].tolist() == ["motionless", "silent"] + ["moving"] * 4
    assert (
        abs(birds["since"][:2].dt.tz_localize(None) - moment) <= pd.Timedelta(minutes=minutes)
    ).all()
    assert birds.loc[0, ["lon", "lat"]].tolist() == pytest.approx([31.6, -24.1], abs=5e-4)


def test_the_site_of_a_motionless_bird_says_so():
    found = result(stay("a", 9, 12, km=9), stay("a", 13, 90))
    assert found.sites["reason"].str.startswith("a motionless here").tolist() == [False, True]


@pytest.mark.parametrize(("every", "km"), [(1, 20), (3, 20), (6, 20), (6, 0.5)])
def test_a_bird_that_only_roosts_in_one_place_is_not_flagged(every, km):
    fixes = stay("a", 0, 240, every=every)
    fixes.loc[fixes["time"].dt.hour == 12, "lat"] += km / 110.6
    assert result(fixes).birds["status"].tolist() == ["moving"]
    assert result(fixes[fixes["time"].dt.hour < 7]).birds["status"].tolist() == ["moving"]


@pytest.mark.parametrize("kind", ["gpx", "kml"])
def test_gdal_reads_the_active_sites_in_order(tracks, tmp_path, kind):
    cluster_avian(tracks, {"clustercode": "<&\x01"}, tmp_path)
    sites = pd.read_csv(tmp_path / "clusters.csv").query("status == 'active'").sort_values("rank")
    layer = {"layer": "waypoints"} if kind == "gpx" else {}
    points = geopandas.read_file(tmp_path / f"sites.{kind}", **layer).rename(columns=str.lower)
    assert points["name"].tolist() == sites["clust_id"].str.replace("\x01", "").tolist()
    assert np.allclose(points.get_coordinates(), sites[["lon", "lat"]], atol=1e-7, rtol=0)
