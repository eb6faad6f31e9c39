"""The measures of sites, their order, and the day's short list."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from sklearn.metrics import roc_auc_score

from benchmarks.avian_field import CARNIVORE, gathering_counts, griffons, kill_scores
from benchmarks.avian_sites import FLOCKS, flock_sites, nest_sites, recent_scores, run
from fieldsteps import AvianSettings, InputError, cluster_avian
from tests.avian.planted import at, day, stay


def result(*stays, **settings):
    return run(pd.concat(stays), AvianSettings(**settings)).result


def test_hours_count_time_not_fixes():
    for every in (0.05, 0.5, 1):
        [site] = result(stay("a", 10, 14, every=every)).sites.itertuples()
        assert (site.hours, site.daylight_hours, site.nights) == pytest.approx((4, 4, 0))
        assert site.reason == "1 bird in the last 36 hours, 4 daytime hours, nobody slept here"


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
    today = 20 * 24
    planted = {
        1: [stay(bird, today + 10, today + 13, km=10) for bird in "abc"],
        2: [stay("d", today + 10, today + 13, km=20, behav="SFeeding")],
        3: [stay("e", today + 10, today + 13, km=30)],
        4: [stay("e", today - 110, today - 107, km=40)],
        5: [stay(bird, today - 8, today + 9, km=50) for bird in "abcde"],
        6: [stay("f", today - 24 * n + 9, today - 24 * n + 15, km=60) for n in range(10)],
        7: [stay(bird, 10, 13, km=70) for bird in "abcdef"],
    }
    flights = [stay("f", today - 24 * n + 16, today - 24 * n + 16.25, km=99 + n) for n in range(10)]
    stays = [one for stays in planted.values() for one in stays]
    sites = result(*stays, *flights).sites.sort_values("lat")
    assert sites["rank"].tolist() == list(planted)
    assert "Regular site, used on 10 days" in sites["reason"].iloc[5]


@pytest.fixture(scope="module")
def flocks():
    return [flock_sites(7, **flock) for flock in list(FLOCKS.values())[:3]]


def test_planted_carcasses_outrank_other_sites_unless_those_are_fresher(flocks):
    """The AUC over all active sites, but for pairs whose carcass was left half a day earlier.

    A finished carcass is meant to fall below fresh sites, so those pairs have no right order here.
    """
    for sites in flocks:
        pairs = sites.query("is_carcass").merge(sites.query("not is_carcass"), how="cross")
        pairs = pairs[pairs["last_time_x"] >= pairs["last_time_y"] - pd.Timedelta(hours=12)]
        assert (pairs["rank_x"] < pairs["rank_y"]).mean() > 0.9


def test_among_recent_sites_the_rank_finds_carcasses_better_than_size_or_recency(flocks):
    scores = np.array([recent_scores(sites) for sites in flocks])
    assert scores[:, 0].mean() > 0.9
    assert (scores.argmax(axis=1) == 0).all()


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


def test_yesterdays_gathering_outranks_an_old_feast_that_one_bird_still_visits():
    feast = [stay(f"v{n}", 24 * d + 9, 24 * d + 15, km=9) for n in range(16) for d in range(3)]
    feast += [stay(f"v{n}", 24 * d + 17, 24 * d + 30) for n in range(16) for d in range(3)]
    fresh = [stay(f"v{n}", 24 * 7 + 10, 24 * 7 + 12, km=20) for n in range(5)]
    sites = result(*feast, stay("v9", 24 * 7 + 14, 24 * 7 + 16, km=9), *fresh).sites
    assert (at(sites, 20)["rank"], at(sites, 20)["recent_birds"]) == (1, 5)
    assert at(sites, 9)["reason"].startswith("16 birds (1 in the last 36 hours)")


def test_a_carnivores_nights_outrank_its_day_beds():
    kill = [stay("cat", 24 * n + 19, 24 * n + 29, km=9, every=2) for n in (2, 3)]
    beds = [stay("cat", 24 * n + 9, 24 * n + 15, km=n, every=2) for n in range(5)]
    assert at(result(*kill, *beds).sites, 9)["rank"] == 6
    site = at(result(*kill, *beds, guild="carnivore").sites, 9)
    assert (site["rank"], site["kind"], site["nights"]) == (1, "overnight", 2)


def test_real_gatherings_and_kills_come_first(reference):
    there, top = np.array([*gathering_counts(griffons(reference), every=4)]).T
    assert top.sum() >= 0.8 * there.clip(max=3).sum() > 20
    kill, rank, _ = np.array([*kill_scores(reference, CARNIVORE)], float).T
    assert roc_auc_score(kill, -rank) >= 0.85


@pytest.mark.parametrize("setting", ["field_log", "known_sites"])
def test_a_check_demotes_only_what_came_before_it(setting):
    first, rest = [stay(bird, 9, 15) for bird in "abc"], stay("d", 33, 35, km=9)
    checks = {setting: pd.DataFrame({"date": [f"{day(0):%F}"], "lon": 0.0, "lat": 0.0115})}
    site = at(result(*first, rest, **checks).sites, 0)
    assert (site["rank"], site["kind"], site["stop"]) == (2, "checked", pd.NA)
    assert site["reason"].endswith("Checked on 2024-03-20")
    site = at(result(*first, rest, stay("e", 33, 35), stay("f", 33, 35), **checks).sites, 0)
    assert (site["rank"], site["kind"], site["recent_birds"]) == (1, "daytime", 2)


def test_a_logs_times_follow_the_time_zone():
    def kind(**zone):
        log = pd.DataFrame({"date": ["20.03.2024"], "time": "16:00", "site": "A.1"})
        return result(stay("a", 9, 15), field_log=log, **zone).sites["kind"].item()

    assert (kind(), kind(time_zone="+03:00")) == ("checked", "daytime")


def test_with_enough_checks_the_report_says_how_often_the_list_was_right():
    stays, log = [], []
    for n in range(6):
        stays += [stay(bird, 24 * n + 9, 24 * n + 15, km=10 * n) for bird in "abc"]
        stays.append(stay("d", 24 * n + 9, 24 * n + 11, km=10 * n + 5))
        log.append((day(n + 1.25), 0.01 + 10 * n / 110.6, "carcass" if n else "nothing"))
        log.append((day(n + 1.25), 0.01 + (10 * n + 5) / 110.6, "Nothing"))
    log = pd.DataFrame(log, columns=["date", "lat", "finding"]).assign(lon=0.0)
    assert "findings" not in result(*stays, field_log=log[:9], top=1).results
    found = run(pd.concat(stays), AvianSettings(field_log=log, top=1))
    counts = {"top_visits": 6, "top_carcasses": 5, "other_visits": 6, "other_carcasses": 0}
    assert found.result.results["findings"] == counts
    assert b"a carcass at 5 of 6 visits" in found.files()["report.html"]


def test_the_short_list_keeps_to_the_area_and_joins_neighbours(tmp_path):
    places = [50, 10, 10.8, 20, 30]
    stays = [stay(f"v{n}", 9, 15 - n, km=km) for n, km in enumerate(places)]
    area = geopandas.GeoDataFrame(geometry=[shapely.box(-1, 0, 1, 0.4)], crs=4326)
    area.to_crs(32631).to_file(tmp_path / "area.gpkg")
    area.to_wkt().to_csv(tmp_path / "area.csv", index=False)
    for given in (area, tmp_path / "area.gpkg", tmp_path / "area.csv"):
        sites = result(*stays, patrol_area=given, top=2).sites
        assert sites.sort_values("rank")["stop"].fillna(0).tolist() == [0, 1, 1, 2, 0]
    with pytest.raises(InputError, match=r"patrol_area: .* polygons"):
        result(*stays, patrol_area=area.set_geometry(area.boundary))
    far = run(pd.concat(stays), AvianSettings(patrol_area=area.set_geometry(area.translate(9))))
    assert "No track enters the patrol area" in far.warnings[0]


def test_the_message_is_short_and_names_cannot_add_lines():
    birds = [f"v{n}\nALARM {'x' * 300}" for n in range(30)]
    stays = [stay(bird, 0, 60, km=3 * n) for n, bird in enumerate(birds)]
    message = run(pd.concat(stays), AvianSettings()).files()["message.txt"].decode()
    assert len(message) < 1600
    assert sum(line.startswith("ALARM") for line in message.splitlines()) == 3


@pytest.mark.parametrize("kind", ["gpx", "kml"])
def test_gdal_reads_the_stops_in_order(tracks, tmp_path, kind):
    cluster_avian(tracks, {"clustercode": "<&\x01"}, tmp_path)
    sites = pd.read_csv(tmp_path / "clusters.csv").dropna(subset="stop").sort_values("rank")
    sites = sites.drop_duplicates("stop")
    layer = {"layer": "waypoints"} if kind == "gpx" else {}
    points = geopandas.read_file(tmp_path / f"sites.{kind}", **layer).rename(columns=str.lower)
    assert points["name"].tolist() == sites["clust_id"].str.replace("\x01", "").tolist()
    assert np.allclose(points.get_coordinates(), sites[["lon", "lat"]], atol=1e-7, rtol=0)


def test_an_alarm_outside_the_area_takes_no_place_from_the_stops_within_it():
    area = geopandas.GeoDataFrame(geometry=[shapely.box(-1, 0, 1, 0.4)], crs=4326)
    stays = [stay("a", 0, 60, km=900), stay("b", 57, 60), stay("c", 58, 60, km=9)]
    sites = result(*stays, patrol_area=area, top=1).sites.sort_values("rank")
    assert sites["stop"].fillna(0).tolist() == [1, 2, 0]
