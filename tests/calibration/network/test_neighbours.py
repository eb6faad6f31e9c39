"""Neighbours help where they share a signal, and nowhere else."""

import numpy as np
import pytest
from scipy import signal

from fieldsteps.calibration.engine.datum import Datum
from fieldsteps.calibration.network.neighbours import Hydrograph, Neighbourhood, _candidates

DAYS = np.arange(6000)
WEEKLY = DAYS[::7]
SEASONS = np.sin(DAYS / 58.13)


def wandering(seed, size=0.2):
    news = np.random.default_rng(seed).normal(size=len(DAYS))
    return size * signal.lfilter([0.14], [1, -0.99], news)


def bore(residuals, days=WEEKLY):
    datum = Datum(*days[[0, -1]].astype("datetime64[D]"))
    return Hydrograph(0, SEASONS, days, (SEASONS + residuals)[days], datum)


def correction(own, others, wanted):
    bores = [own, *others]
    return Neighbourhood(bores, np.full((len(bores), 2), np.nan)).correction(0, wanted)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_a_record_that_has_ended_follows_its_neighbours(april, field):
    frame = april.frame.query("bore == 'B03'").set_index("time")
    truth = field.heads.query("bore == 'B03' and '2022-05' < date < '2024-05'").set_index("date")
    filled, alone = (frame.loc[truth.index, x] - truth["head"] for x in ["head_filled", "head_sim"])
    assert rms(filled) < 0.7 * rms(alone)
    read = frame.dropna(subset="head")
    assert (read["head_filled"] == read["head"]).all()


def test_a_gap_is_filled_better_than_by_a_line():
    shared, gap = wandering(0), (WEEKLY > 3000) & (WEEKLY < 3400)
    truth, read = shared + wandering(1, 0.03), WEEKLY[~gap]
    others = [bore(shared + wandering(seed, 0.03)) for seed in [2, 3]]
    missed = truth[WEEKLY[gap]] - np.interp(WEEKLY[gap], read, truth[read])
    assert rms(missed - correction(bore(truth, read), others, WEEKLY[gap])) < 0.6 * rms(missed)


def test_strangers_change_little():
    others, later = [bore(wandering(seed)) for seed in range(10, 20)], WEEKLY[600:]
    sizes = [rms(correction(bore(wandering(x), WEEKLY[:600]), others, later)) for x in range(8)]
    assert np.mean(sizes) < 0.15 * 0.2


def test_a_likeness_that_failed_its_trials_is_not_used():
    shared, read = wandering(0), WEEKLY[:600]
    own = np.where(read[240] > DAYS, 3 * shared, -shared)
    assert not correction(bore(own, read), [bore(shared)], WEEKLY[600:]).any()


def test_neighbours_that_ended_too_add_nothing():
    shared, read = wandering(0), WEEKLY[:600]
    found = correction(bore(shared, read), [bore(shared, read)], WEEKLY[600:])
    assert found == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("has_places", [False, True])
def test_a_large_network_finds_each_bores_region_among_few_candidates(has_places):
    regions = np.arange(600) % 6
    residuals = np.array(
        [(wandering(r) + wandering(n + 9, 0.1))[WEEKLY] for n, r in enumerate(regions)]
    )
    places = np.column_stack([regions, regions]) * (1.0 if has_places else np.nan)
    found = _candidates(residuals, places)
    assert max(map(len, found)) <= 64
    assert np.mean([(regions[x] == r).mean() for x, r in zip(found, regions, strict=True)]) > 0.95
