"""Simulating with a saved model."""

import json

import numpy as np
import pandas as pd
import pytest

from data.simulate_bore import simulate_bore
from fieldsteps import InputError, calibrate, run

BAND = ["head_sim", "head_lower", "head_upper"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A bore of eight years, and the model and result from its first six."""
    folder, bore = tmp_path_factory.mktemp("saved"), simulate_bore(years=8, pumping=True)
    settings = {"structure": "theis+threshold", "max_evaluations": 1000}
    result = calibrate(bore[:2200], settings, folder)
    return bore, {"model": folder / "model.json"}, result


def test_the_original_forcing_reproduces_the_simulation(saved):
    bore, model, result = saved
    again = calibrate(bore[:2200].drop(columns="head"), model)
    pd.testing.assert_frame_equal(again[BAND], result[BAND], check_exact=True)
    assert again["outside_band"].isna().all()


@pytest.mark.parametrize("start", [1500, 2200])
def test_a_forecast_carries_on_from_the_saved_history(saved, start, tmp_path):
    bore, model, _ = saved
    forecast = calibrate(bore[start : start + 30].drop(columns="head"), model, tmp_path)
    np.testing.assert_allclose(forecast[BAND], calibrate(bore, model)[BAND][start:][:30], atol=1e-4)
    assert len(pd.read_csv(tmp_path / "simulation.csv")) == 30


def test_forcing_after_a_gap_starts_afresh_and_says_so(saved, caplog):
    bore, model, _ = saved
    assert calibrate(bore[2300:], model)["head_sim"].between(40, 44).all()
    assert "average conditions" in caplog.text


def test_scenarios_move_the_head_the_right_way(saved):
    bore, model, _ = saved
    usual = calibrate(bore, model)["head_sim"]
    unpumped = calibrate(bore.assign(pumping=0), model)["head_sim"]
    truth = simulate_bore(years=8)["head"] - bore["head"]
    assert (unpumped - usual - truth).abs().max() < 0.15 * truth.max()
    drought = calibrate(bore.assign(rain=bore["rain"] * 0.1), model)["head_sim"]
    assert (drought - usual)[730:].max() < 0
    with pytest.raises(InputError, match="Set rain_unit"):
        calibrate(bore.assign(rain=bore["rain"] / 1000), model)
    with pytest.raises(InputError, match="pumping_column"):
        calibrate(bore.drop(columns="pumping"), model)


def test_new_heads_outside_the_band_are_flagged(saved, tmp_path):
    bore, model, _ = saved
    fallen = bore.index > 2800
    result = calibrate(bore.assign(head=bore["head"] - fallen)[2200:], model, tmp_path).dropna()
    assert result["outside_band"][result.index > 2800].all()
    assert result["outside_band"][result.index <= 2800].mean() < 0.15


def edited(change):
    def apply(text):
        content = json.loads(text)
        change(content)
        return json.dumps(content)

    return apply


DAMAGE = {
    "cut short": lambda text: text[: len(text) // 2],
    "not JSON": lambda text: "",
    "not a saved calibration model": lambda text: '{"format": "something else"}',
    "newer format version 4": edited(lambda c: c.update(format_version=4)),
    "errors is": edited(lambda c: c["members"][0]["errors"]["products"].pop()),
    "short_range is": edited(lambda c: c["short_range"]["weights"][0].pop()),
    "members is": edited(lambda c: c["members"][0]["values"]["recharge_gain"].append(1)),
    "means is": edited(lambda c: c["members"][0]["means"].pop("recharge level")),
    "soil_capacity": edited(lambda c: c["members"][0]["values"].update(soil_capacity=[-1])),
    "datum is": edited(lambda c: c.update(trend=True)),
    "history is": edited(lambda c: c["history"].pop("pumping")),
    "band_levels.0": edited(lambda c: c.update(band_levels=[None])),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_file_is_a_clear_error(saved, tmp_path, message):
    bore, model, _ = saved
    (tmp_path / "bad.json").write_text(DAMAGE[message](model["model"].read_text()))
    with pytest.raises(InputError, match=f"bad.json.*{message}"):
        calibrate(bore, {"model": tmp_path / "bad.json"})


def test_every_simulation_repeats_a_poor_verdict(bore, tmp_path, caplog):
    noise = bore["head"] * 0 + np.random.default_rng(0).normal(size=len(bore))
    calibrate(bore.assign(head=noise), {"structure": "linear", "max_evaluations": 1000}, tmp_path)
    caplog.clear()
    calibrate(bore.drop(columns="head"), {"model": tmp_path / "model.json"}, tmp_path / "later")
    assert "Do not rely" in caplog.text
    summary = json.loads((tmp_path / "later/summary.json").read_bytes())
    assert summary["results"]["verdict"] == "poor"


def test_a_months_heads_are_flagged_but_only_a_years_can_lower_the_verdict(saved):
    bore, model, _ = saved
    low = bore.assign(head=bore["head"].interpolate() - 5)
    month, year = (run("calibrate", low[2200:end], model) for end in [2231, 2570])
    assert month.frame["outside_band"].all()
    assert month.result.verdict == month.result.model.verdict
    assert year.result.verdict.sentence.endswith("(failed: evaluation, band coverage).")
