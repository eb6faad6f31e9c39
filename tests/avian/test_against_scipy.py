"""The engine against the plain statement of the rules, on random input."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.avian_plain import centre_of, plain_clusters, scipy_linkage, tie_rule_linkage
from data.simulate_tracks import CRS, simulate_tracks
from fieldsteps import cluster_avian
from fieldsteps.avian.engine import linkage, rolling, tracking
from fieldsteps.avian.engine.linkage import link_patches
from fieldsteps.avian.engine.matching import find_centres
from fieldsteps.avian.engine.patches import split_into_patches
from fieldsteps.avian.engine.projection import earth_centred


def groups_found(points, d):
    points = np.ascontiguousarray(points, float)
    is_flat = points.shape[1] == 2
    points = np.column_stack([points, np.zeros(len(points))]) if is_flat else points
    members, starts = split_into_patches(points, np.array([[0, len(points), 0]]), d, is_flat)
    groups = link_patches(points, np.arange(len(points)), members, starts, d)
    return {frozenset(members[start:stop].tolist()) for start, stop, _ in groups}


def groups_of(labels):
    sets = (frozenset(np.flatnonzero(labels == label).tolist()) for label in np.unique(labels))
    return {group for group in sets if len(group) >= 3}


def numbers(frame, **settings):
    found = cluster_avian(frame, {"crs": CRS, "clustercode": None, **settings})
    return found["clust_id"].fillna("0").astype(int).to_numpy()


SHAPES = {
    "scatter": lambda r: r.uniform(0, 3000, (900, 2)),
    "site": lambda r: r.normal(0, 150, (900, 2)),
    "every scale": lambda r: r.normal(size=(900, 2)) * 10 ** r.uniform(-4, 3, (900, 1)),
    "line": lambda r: np.outer(np.cumsum(r.exponential(9, 600)), [0.6, 0.8]),
    "ring": lambda r: 300 * np.exp(1j * r.uniform(0, 7, 600)).view(float).reshape(-1, 2),
    "repeats": lambda r: r.normal(0, 200, (30, 2))[r.integers(30, size=900)],
}


@pytest.fixture(params=["rounds", "chains"])
def either_method(request, monkeypatch):
    """Link as usual, which is nearly always by rounds, or by chains alone."""
    if request.param == "chains":
        monkeypatch.setattr(linkage, "link_by_rounds", lambda *given: np.zeros(len(given[3]), bool))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_linkage_equals_scipy(shape, seed, either_method):
    points = SHAPES[shape](np.random.default_rng(seed)) + np.array([500_000, 7_800_000])
    assert groups_found(points, 500.0) == groups_of(scipy_linkage(points, 500))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_centre_is_where_the_plain_iteration_stops(shape):
    for seed in range(30):
        random = np.random.default_rng(seed)
        flat = SHAPES[shape](random)[: random.integers(20, 600)] * [1, random.uniform(0.05, 1)]
        # On the globe a site lies in a tilted plane.
        points = flat @ np.linalg.qr(random.normal(size=(3, 3)))[0][:2]
        found = find_centres(points, np.arange(len(points)), np.array([[0, len(points)]]))
        np.testing.assert_allclose(found[0], centre_of(points), rtol=0, atol=1e-6)


@pytest.mark.parametrize("place", [(0, 0), (45, 35.3), (180, -60), (-100, 89.999), (90, 0)])
def test_linkage_on_the_globe_equals_scipy(place, either_method):
    lon, lat = (np.array(place) + np.random.default_rng(0).normal(0, 0.002, (700, 2))).T
    points = earth_centred(lon, lat)
    assert groups_found(points, 500.0) == groups_of(scipy_linkage(points, 500))


@pytest.mark.parametrize("seed", range(25))
def test_ties_on_a_grid_follow_the_rule(seed, either_method):
    random = np.random.default_rng(seed)
    points = random.integers(random.integers(4, 25), size=(random.integers(20, 250), 2)) * 100.0
    assert groups_found(points, 500.0) == groups_of(tie_rule_linkage(points, 500))


def test_fixes_exactly_on_the_equator_are_not_taken_for_a_map_plane(either_method):
    random = np.random.default_rng(0)
    for _ in range(20):
        lon, lat = random.normal([30, 0], 0.002, (150, 2)).T
        points = earth_centred(lon, lat * (random.random(150) < 0.6))
        assert groups_found(points, 500.0) == groups_of(scipy_linkage(points, 500))


@pytest.mark.parametrize("d", [500.0, 60_000.0, 400_000.0])
def test_linkage_over_a_continent_equals_scipy(d):
    lon, lat = np.random.default_rng(0).normal([20, 45], d / 90_000, (600, 2)).T
    points = earth_centred(lon, lat)
    assert groups_found(points, d) == groups_of(scipy_linkage(points, d))


def test_rounds_alone_link_a_crowded_roost(monkeypatch):
    monkeypatch.setattr(linkage, "link_by_chains", None)
    points = np.random.default_rng(0).normal([500_000, 7_800_000], 120, (3000, 2))
    assert groups_found(points, 500.0) == groups_of(scipy_linkage(points, 500))


def test_evenly_spaced_fixes_pair_off_in_order():
    """Each round would merge one pair, so the rounds give up."""
    points = np.column_stack([np.arange(8192) * 50.0, np.zeros(8192)])
    assert groups_found(points, 500.0) == {frozenset(range(n, n + 8)) for n in range(0, 8192, 8)}


@pytest.mark.parametrize("jitter", [0, 1e-9, 1e-3])
def test_a_crowd_on_one_spot_is_one_group(jitter):
    points = np.random.default_rng(0).normal([500_000, 7_800_000], jitter, (100_002, 2))
    points[-2:, 0] += [400, -450]  # so that the patch is too wide to take whole
    assert groups_found(points, 500.0) == {frozenset(range(100_001))}


@pytest.mark.parametrize("rules", ["documented", "r-app"])
@pytest.mark.parametrize("seed", range(20))
def test_rolling_equals_the_plain_rules(seed, rules, monkeypatch):
    monkeypatch.setattr(rolling, "_FIXES_PER_BATCH", 200)
    random = np.random.default_rng(seed)
    count = random.integers(30, 260)
    sites = random.uniform(0, random.choice([700, 2500]), (6, 2)) + np.array([500_000, 7_800_000])
    xy = sites[random.integers(6, size=count)] + random.normal(
        0, random.choice([20, 130]), (count, 2)
    )
    days = random.choice(random.uniform(0, 45, 12), count) + random.uniform(0, 2, count)
    frame = pd.DataFrame(
        {
            "track_id": random.choice(["a", "b", "c"], count),
            "timestamp": pd.Timestamp("2024-01-01") + pd.to_timedelta((days * 86400).round(), "s"),
            "x": xy[:, 0],
            "y": xy[:, 1],
            "behav": random.choice(["SFeeding"] * 5 + ["STravelling", "Unknown", None], count),
        }
    )
    window = int(random.integers(1, 9))
    settings = {
        "clusterwindow": window,
        "clusterstep": int(random.integers(1, min(window, 3) + 1)),
        "clustexpiration": int(random.integers(1, 15)),
        "d": int(random.choice([200, 500])),
        "match_thresh": int(random.choice([100, 175, 400])),
        "rules": rules,
    }
    assert (numbers(frame, **settings) == plain_clusters(frame, **settings)).all()


def test_condensing_long_histories_changes_next_to_nothing(monkeypatch):
    frame = simulate_tracks(birds=4, days=250, fixes_per_day=72)
    with monkeypatch.context() as never:
        never.setattr(tracking, "LONG_LIFE", 10**6)
        exact = numbers(frame)
    condensed = []
    original = tracking.Tracker._condense
    monkeypatch.setattr(rolling, "_FIXES_PER_BATCH", 5000)
    monkeypatch.setattr(
        tracking.Tracker, "_condense", lambda *given: condensed.append(original(*given))
    )
    assert (numbers(frame) == exact).mean() > 0.999
    assert condensed


def test_planted_sites_are_found():
    frame = simulate_tracks(birds=5, days=20, fixes_per_day=24, roost_spread=40)
    frame = frame.assign(number=numbers(frame)).query("site >= 0 and behav != 'Unknown'")
    assert frame.groupby("site")["number"].nunique().max() == 1
    assert frame["number"].nunique() == frame["site"].nunique()


def test_threads_change_nothing(monkeypatch):
    frame = simulate_tracks(birds=6, days=30)
    labels = []
    for threads in ["1", "3"]:
        monkeypatch.setenv("FIELDSTEPS_THREADS", threads)
        labels.append(numbers(frame))
    assert (labels[0] == labels[1]).all()
