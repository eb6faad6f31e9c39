"""Whole calibrations of simulated bores, whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest

import fieldsteps
from data.simulate_bore import PUMPING, TRUTH, simulate_bore
from fieldsteps import InputError, calibrate
from fieldsteps.calibration.engine.model.kalman import FORECAST
from fieldsteps.runners.command import main

QUICK = {"structure": "soil", "complexes": 1}
ADDED = ["head_sim", "head_lower", "head_upper", "residual", "outlier", "head_filled"]


def run(frame, **settings):
    return fieldsteps.run("calibrate", frame, QUICK | settings)


def parameters(outcome):
    return outcome.tables["parameters"].set_index("parameter")


def checks(outcome):
    return {check["check"]: check["result"] for check in outcome.result.results["checks"]}


@pytest.mark.parametrize(
    "settings", [{}, {"scheme": "cma-es", "restarts": 1}, {"objective": "noise-weighted"}]
)
def test_a_planted_truth_is_recovered(settings):
    found = parameters(run(simulate_bore(years=6, every=2, noise=0.002), **settings))["value"]
    assert found[list(TRUTH)].to_dict() == pytest.approx(TRUTH, rel=0.05)
    assert found.get("noise_time", 10) == pytest.approx(10, rel=0.4)


def test_an_aquifer_is_recovered_from_pumping():
    bore = simulate_bore(years=6, noise=0.005, pumping=True)
    found = parameters(run(bore, structure="theis", pumping_distance=600))["value"]
    assert found[list(PUMPING)].to_dict() == pytest.approx(PUMPING, rel=0.05)
    assert found["storativity"] == pytest.approx(4 * 300 * 3 / 600**2, rel=0.05)
    with pytest.raises(InputError, match="constraints"):
        run(bore, structure="theis", pumping_distance=0.001)


def test_auto_finds_a_river_and_a_threshold(bore):
    stage = np.sin(bore.index / 9.0) * 0.3
    head = bore["head"] + 0.5 * stage
    bore = bore.assign(river=stage, head=np.minimum(head, 42 + 0.2 * (head - 42)))
    outcome = run(bore, structure="auto", max_evaluations=1000, calibration_end="2016-12-31")
    assert {"river", "threshold"} <= set(
        outcome.result.results["candidates"][0]["structure"].split("+")
    )
    assert sum(row["weight"] for row in outcome.result.results["candidates"]) == pytest.approx(1)
    assert outcome.result.results["nse_evaluation"] > 0.95


def test_the_table_comes_back_whole(bore):
    frame = bore.assign(note="x").sample(frac=1, random_state=1).rename(lambda row: f"r{row}")
    frame = frame.reset_index(drop=True).set_axis(np.arange(len(frame)) // 2)
    before = frame.copy()
    result = calibrate(frame, QUICK)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(result.drop(columns=ADDED), before)
    np.testing.assert_allclose(result["residual"], frame["head"] - result["head_sim"])
    assert (result["head_lower"] < result["head_sim"]).all()
    assert result["residual"].std() == pytest.approx(0.04, rel=0.2)


def test_heads_in_centimetres_get_columns_in_centimetres(bore):
    metres = run(bore, structure="linear").frame
    found = run(bore.assign(head=bore["head"] * 100), structure="linear", head_unit="cm").frame
    np.testing.assert_allclose(found[ADDED[:4]] / 100, metres[ADDED[:4]], atol=2e-3)


def test_evaluation_heads_and_threads_change_nothing(bore, monkeypatch):
    monkeypatch.setenv("FIELDSTEPS_THREADS", "1")
    honest = run(bore, calibration_end="2016-12-31", repeats=2)
    monkeypatch.setenv("FIELDSTEPS_THREADS", "2")
    moved = bore.assign(head=bore["head"] + 1.0 * (bore["date"] > "2016-12-31"))
    shifted = run(moved, calibration_end="2016-12-31", repeats=2)
    pd.testing.assert_frame_equal(
        honest.frame[ADDED[:3]], shifted.frame[ADDED[:3]], check_exact=True
    )
    assert honest.result.results["repeats_at_best"] == 2
    assert (honest.result.results["verdict"], shifted.result.results["verdict"]) == ("good", "poor")
    statistics = shifted.result.results["statistics"]["evaluation"]
    assert statistics["mean_error"] == pytest.approx(1, abs=0.03)
    assert statistics["nse"] < 0 < 0.9 < statistics["nse_unbiased"]


def test_the_band_covers_unseen_heads():
    outcome = run(simulate_bore(years=25, every=5), calibration_end="2021-12-31")
    assert 0.92 < outcome.result.results["coverage_evaluation"] < 0.985


def test_statistics_follow_their_definitions(bore):
    outcome = run(bore)
    found, read = outcome.result.results["statistics"]["calibration"], outcome.frame.dropna()
    squares, count = (read["residual"] ** 2).sum(), len(read)
    assert outcome.result.results["objective"] == pytest.approx(squares, rel=0.01)
    assert found["nse"] == pytest.approx(1 - squares / count / read["head"].var(ddof=0))
    explained = ((read["head_sim"] - read["head"].mean()) ** 2).sum()
    assert found["f_statistic"] == pytest.approx(explained / 6 / (squares / (count - 7)))
    assert found["bic"] == pytest.approx(8 * np.log(count) - 2 * found["log_likelihood"])


def test_parameters_can_be_fixed_bounded_and_freed(bore):
    asked = {"soil_capacity": 140, "recharge_time": [10, 30], "evaporation_factor": [0.1, 9]}
    outcome = run(bore, parameters=asked)
    found = parameters(outcome)
    assert found.loc[list(asked)[:2], "status"].tolist() == ["fixed", "on a bound"]
    assert found.loc["evaporation_factor", "value"] != 1
    assert found.loc[list(asked)[:2], "value"].tolist() == pytest.approx([140, 30])
    assert checks(outcome)["Bounds"] == "caution"


def test_the_budyko_constraint_binds_and_still_allows_a_fit(bore):
    free, bound = (run(bore, structure=s, max_evaluations=1000) for s in ["crop", "crop+budyko"])
    assert bound.result.results["objective"] > 1.001 * free.result.results["objective"]
    assert bound.result.results["nse_calibration"] > 0.9


def test_every_parameter_can_be_fixed(bore, tmp_path):
    result = calibrate(bore, QUICK | {"parameters": TRUTH}, tmp_path)
    assert result["residual"].std() == pytest.approx(0.04, rel=0.2)


def test_a_search_that_is_cut_short_says_so(bore):
    outcome = run(bore, max_evaluations=1000)
    assert outcome.result.results["evaluations"] == 1000
    assert checks(outcome)["Search"] == "caution"


def expected_drift(past, days, level):
    """The mean of a Gaussian process with the forecast's covariance, given a drift's past."""

    def covariance(first, second):
        lags, noise = abs(np.subtract.outer(np.array(first), np.array(second))), FORECAST
        quick, slow = np.exp(-lags / noise.quick_time), np.exp(-lags / noise.slow_time)
        return noise.quick * quick + noise.slow * slow

    among_past = covariance(past.index, past.index) + FORECAST.reading * np.eye(len(past))
    weights = np.linalg.solve(among_past, past - level)
    return level + covariance(days, past.index) @ weights


def test_a_drifting_level_is_carried_into_the_forecast_and_fades():
    bore = simulate_bore(years=12)
    # The drift is at its lowest in 2020.
    drift = pd.Series(0.25 * np.sin(2 * np.pi * (bore.index - 1100) / 2900))
    drifting = bore.assign(head=bore["head"] + drift)
    outcome = run(drifting, structure="auto", calibration_end="2020-12-31")
    frame = outcome.frame
    years = frame["date"].dt.year.where(frame["head"].notna())
    ahead = frame[years == 2021]
    # For two months, the forecast is within 8 cm of heads that have drifted by 25 cm.
    assert abs(ahead["residual"][:8].mean()) < 0.08
    # Since many drifts turn back, what is carried fades. The long-range filter alone would miss
    # half of this one over the year, but the bore's own residuals show that its drifts last.
    known = drift[years <= 2020]
    missed = drift[ahead.index] - expected_drift(known, ahead.index, known.mean())
    assert missed.mean() < ahead["residual"].mean() < 0
    assert abs(ahead["residual"].mean()) < 0.4 * abs(drift[ahead.index].mean())
    # After a year it fades exactly as a Gaussian process on the fit's residuals does.
    past = pd.Series(outcome.result.model.residuals.values, frame.index[years <= 2020])
    later = frame.index[years >= 2022]
    carried = outcome.tables["simulation"]["from_unexplained"][later].to_numpy()
    expected = expected_drift(past, later, 0)
    np.testing.assert_allclose(carried - carried[-1], expected - expected[-1], atol=1e-3)
    assert carried[0] < carried[-1] - 0.01
    assert ahead["head"].between(ahead["head_lower"], ahead["head_upper"]).mean() > 0.95
    width = (frame["head_upper"] - frame["head_lower"]).groupby(frame["date"].dt.year).mean()
    assert width[2019] < width[2021] < width[2023]


def test_a_short_warm_up_and_heads_unrelated_to_weather_are_caught(bore):
    assert checks(run(bore[720:]))["Memory and warm-up"] == "caution"
    noise = np.random.default_rng(0).normal(size=len(bore))
    outcome = run(bore.assign(head=bore["head"] * 0 + noise), structure="linear")
    assert "Do not rely" in outcome.headline


def test_the_command_writes_a_safe_report_whose_parts_add_up(tmp_path, capsys):
    bore = simulate_bore(years=6, pumping=True).rename(columns={"head": "<script>x"})
    bore.to_csv(tmp_path / "in.csv", index=False)
    arguments = ["calibrate", tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--artifacts"]
    arguments += [tmp_path, "--structure", "linear+hantush+threshold", "--head-column", "<script>x"]
    assert main([*map(str, arguments), "--max-evaluations", "1000"]) == 0
    assert "cross-validated" in capsys.readouterr().out
    report = (tmp_path / "report.html").read_text()
    assert "<script>x" not in report
    assert json.loads((tmp_path / "summary.json").read_bytes())["counts"]["rows"] == len(bore)
    daily = pd.read_csv(tmp_path / "simulation.csv")
    assert np.ptp(daily["head_sim"] - daily.filter(like="from_").sum(axis=1)) < 1e-4


def test_a_real_drained_well_is_predicted(reference):
    paths = sorted((reference / "calibration/challenge/Netherlands").glob("*"))
    forcing, *heads = (pd.read_csv(path, index_col=0, parse_dates=True) for path in paths)
    frame = forcing.join(pd.concat(heads))["1997":]
    structure = "crop+runoff+evaporation+threshold"
    outcome = run(frame, structure=structure, max_evaluations=1000, calibration_end="2015-09-10")
    assert outcome.result.results["nse_evaluation"] > 0.85
