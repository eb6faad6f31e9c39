"""DREAM on the groundwater model."""

import json

import numpy as np
import pandas as pd
import pytest

from data.simulate_bore import TRUTH, simulate_bore
from fieldsteps import calibrate

FREE = ["drainage_exponent", "recharge_gain", "recharge_time"]
FIXED = {name: value for name, value in TRUTH.items() if name not in FREE}
DREAM = {"structure": "soil", "scheme": "dream", "max_evaluations": 1000}


def run(frame, folder, **settings):
    """The table with its simulated heads, the summary's results, and the posterior's samples."""
    fitted = calibrate(frame, DREAM | settings, folder)
    results = json.loads((folder / "summary.json").read_bytes())["results"]
    return fitted, results, pd.read_csv(folder / "posterior.csv")


def test_the_posterior_brackets_the_truth_and_is_saved(bore, tmp_path):
    daily = simulate_bore(years=6, every=1)
    fitted, results, posterior = run(daily, tmp_path, parameters=FIXED)
    assert results["dream_verdict"] == "success"
    errors = (posterior.mean() - pd.Series(TRUTH)).abs() / posterior.std()
    assert (errors[FREE] < 3).all()
    simulation = pd.read_csv(tmp_path / "simulation.csv")
    ordered = simulation[["head_lower", "head_p05", "head_sim", "head_p95", "head_upper"]]
    assert (np.diff(ordered, axis=1) >= 0).all()
    again = calibrate(daily, {"model": tmp_path / "model.json"})
    pd.testing.assert_series_equal(again["head_sim"], fitted["head_sim"])
    # Seven times as many heads, but correlated ones, say little more.
    weekly = run(bore, tmp_path / "weekly", parameters=FIXED)[2]
    assert 0.65 < posterior["recharge_time"].std() / weekly["recharge_time"].std() < 1.5


def test_what_the_heads_cannot_tell_keeps_its_flat_prior(bore, tmp_path):
    frost_free = bore.assign(temperature=25 + np.sin(bore.index / 58))
    fixed = TRUTH | {"melt_temperature": 0, "melt_spread": 1, "melt_rate": 3, "sun_melt": [2, 10]}
    _, results, posterior = run(frost_free, tmp_path, structure="soil+snow", parameters=fixed)
    assert results["dream_verdict"] == "success"
    quartiles = posterior["sun_melt"].quantile([0.25, 0.5, 0.75]).to_list()
    assert quartiles == pytest.approx([4, 6, 8], abs=0.4)


def test_samples_keep_to_a_constraint_that_the_best_fit_presses_on(tmp_path):
    """At this distance, the planted aquifer would need a storativity of 1.44."""
    pumped, terms = simulate_bore(years=6, pumping=True), {"pumping_distance": 50}
    _, results, posterior = run(pumped, tmp_path, structure="theis", parameters=TRUTH, **terms)
    storativity = 4 * posterior["transmissivity"] * posterior["pumping_time"] / 50**2
    assert results["dream_verdict"] == "success"
    assert 0.95 < storativity.max() <= 1


def test_too_few_generations_fail_and_say_so(bore, tmp_path):
    _, results, _ = run(bore, tmp_path, structure="auto", generations=0.01)
    assert (results["dream_verdict"], results["verdict"]) == ("failed", "poor")
