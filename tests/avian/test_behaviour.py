"""The sun, and behaviour inferred from it and from speed."""

import numpy as np
import pandas as pd
import pytest
from pyorbital.astronomy import sun_zenith_angle

from benchmarks.avian_sites import (
    INFER,
    called_stationary,
    flight_sites,
    is_daylight,
    with_speeds,
)
from fieldsteps import cluster_avian


def track(metres, minutes=10, start="2024-05-01 10:00", **columns):
    """One bird in Namibia, at these distances east."""
    times = pd.Timestamp(start) + pd.to_timedelta(np.arange(len(metres)) * minutes, "min")
    lon = 16 + np.array(metres) / 105_290
    return pd.DataFrame({"bird": "a", "time": times, "lon": lon, "lat": -19.0, **columns})


def inferred(frame, **settings):
    behaviours = cluster_avian(frame, {"infer_behaviour": True, **settings})["behav"]
    return " ".join(behaviours).replace("STravelling", "fly").replace("SResting", "rest")


def test_day_and_night_agree_with_the_suns_height_anywhere():
    random = np.random.default_rng(0)
    times = np.datetime64("1990", "s") + random.integers(0, 40 * 365 * 86_400, 50_000)
    lon, lat = random.uniform(-180, 180, len(times)), random.uniform(-90, 90, len(times))
    height = 90.833 - sun_zenith_angle(times, lon, lat)
    found = is_daylight(pd.DataFrame({"timestamp": times, "lon": lon, "lat": lat}))
    assert np.abs(height[found != (height > 0)]).max(initial=0) < 0.002


def test_day_and_night_agree_with_nrel(reference):
    truth = pd.read_csv(reference / "avian/behaviour/sun_elevation.csv")
    height = truth["elevation_deg"] + 0.833
    assert (height[is_daylight(truth) != (height > 0)].abs() < 0.02).all()


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (track([0, 20, 5000, 9000, 9010]), "rest rest fly rest rest"),
        (track([0, 20], start="2024-05-01 23:00"), "SRoosting SRoosting"),
        (track([0, 400, 800]), "rest rest rest"),
        (track([0, 10, 400, 6000]), "rest rest fly fly"),
        (track([0, 600], minutes=180), "fly fly"),
        (track([0, 0], minutes=25 * 60), "Unknown Unknown"),
        (track([0, 900], minutes=0), "Unknown Unknown"),
        (track([0, 0], bird=["a", "b"]), "Unknown Unknown"),
        (track([0, 0, np.nan]), "rest rest Unknown"),
        (track([0, 0, 0], behav=["SFeeding", None, ""]), "SFeeding rest rest"),
        (track([0, 0, 0], **{"ground-speed": [2.4, 2.6, None]}), "rest fly rest"),
        (track([0, 0, 0], speed_km_h=[8, 10, 0]), "rest fly rest"),
        (track([0, 0, 0], **{"Speed (knots)": [4, 6, 0]}), "rest fly rest"),
        (track([0, 0, 0], speed=[8, 10, 0]), "rest rest rest"),
        (track([0, 5000, 9000], ground_speed=0), "fly fly fly"),
    ],
)
def test_the_rules(frame, expected):
    assert inferred(frame) == expected


def test_travelcut_is_in_kilometres_an_hour():
    frame = track([0, 40], minutes=1)
    assert (inferred(frame, travelcut=2.3), inferred(frame, travelcut=2.5)) == (
        "fly fly",
        "rest rest",
    )


def test_rows_outside_the_period_get_their_behaviour_too():
    frame = track([0, 0, 0, 9000, 20_000])
    limits = {"clusterstart": "2024-05-01 10:05", "as_of": "2024-05-01 10:25"}
    assert inferred(frame, **limits) == "rest rest rest fly fly"


def test_a_burst_of_flight_is_no_site():
    found = cluster_avian(track([0, 15, 30], minutes=1 / 60), {"infer_behaviour": True})
    assert found["clust_id"].isna().all()


def test_its_own_output_gives_the_same_sites(tracks):
    first = cluster_avian(tracks.drop(columns="behav"), {"infer_behaviour": True})
    assert cluster_avian(first)["clust_id"].equals(first["clust_id"])


@pytest.mark.parametrize(
    ("name", "minutes", "least_on_ground", "most_flying"),
    [
        ("storks_1hz_full", 0, 99.5, 0.3),
        ("storks_1hz_full", 10, 98.5, 25),
        ("etosha_vultures", 0, 99.5, 2.8),
    ],
)
def test_positions_agree_with_the_tags_speed(
    reference, name, minutes, least_on_ground, most_flying
):
    on_ground, flying = called_stationary(with_speeds(reference, name, minutes))
    assert on_ground > least_on_ground
    assert flying < most_flying


def test_few_real_sites_are_pure_flight(reference):
    flight, sites = flight_sites(with_speeds(reference, "etosha_vultures"), INFER)
    assert flight < 0.02 * sites
