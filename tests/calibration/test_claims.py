"""Scores, ranges and checks must not claim more than the heads show."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.calibration_data import fit, read_wells
from benchmarks.simulated_bores import simulate_bore as planted_bore
from data.simulate_bore import (
    TRUTH,
    respond,
    simulate_bore,
    simulate_weather,
    simulate_well_field,
    soil_drainage,
)
from fieldsteps import InputError, run
from fieldsteps.calibration.engine.screening import on_floor

QUICK = {"structure": "soil", "max_evaluations": 1000}


def test_cross_validation_is_what_calibrations_to_earlier_heads_give(bore):
    forward = fit(bore, **QUICK).result.calibration.forward
    read = bore["date"][bore["head"].notna()]
    count = np.flatnonzero(np.diff(forward.leads) < 0)[0] + 1
    refitted = fit(bore, calibration_end=str(read.iloc[-count - 1]), **QUICK).frame
    # The first months are forecast from the newest head in another way.
    expected = refitted["residual"].dropna().to_numpy()[-count:][52:]
    assert np.std(forward.errors[52:count] - expected) < 0.2 * expected.std()


def test_cross_validation_knows_nothing_of_a_pump_that_had_not_yet_run(reference):
    well = next(well for well in read_wells(reference) if well.name == "VIC_86656")
    results = fit(well.frame[: well.end]).result.results
    # Four whole calibrations, to 50, 60, 70 and 80% of the record, gave -2.11.
    assert results["nse_cross_validated"] == pytest.approx(-2.11, abs=0.4)
    assert results["verdict"] == "poor"


def test_the_range_of_a_drawdown_holds_its_slow_part():
    bore = simulate_bore(years=12, every=30)
    summer = np.maximum(-np.cos(2 * np.pi * bore.index / 365.25), 0)
    rates = 1000 * summer * np.random.default_rng(0).uniform(0.6, 1.4, 13)[bore.index // 365]
    drawdown = respond(rates, lambda t: (2 - np.exp(-t / 8) - np.exp(-t / 500)) / 1300)
    results = fit(bore.assign(pumping=rates, head=bore["head"] - drawdown)).result.results
    assert results["drawdown_lower"] < drawdown[730:].mean() < results["drawdown_upper"]


def test_the_range_of_a_drawdown_allows_for_a_trend_that_it_mimics():
    bore = planted_bore(2029, 28)
    found = run("calibrate", bore.table, pumps=bore.pumps)
    pumping = found.tables["contributions"].set_index("driver").loc["pumping"]
    assert not found.result.calibration.task.trend
    assert pumping["mean_lower"] < bore.truth["pumping"].mean() < pumping["mean_upper"]


def test_a_pump_that_was_metered_late_stops_the_run_until_its_past_is_given():
    bore, totals, drawdown = simulate_well_field()
    late = totals[(totals["bore"] != "north") | (totals["date"] >= "2017")]
    settings = QUICK | {"structure": "soil+hantush"}
    with pytest.raises(InputError, match="Set late_pumps"):
        run("calibrate", [bore, late], **settings)
    found = run("calibrate", [bore, late], late_pumps="running", **settings)
    mean = drawdown["2014":"2021"].mean()
    assert found.result.results["drawdown"] == pytest.approx(mean, rel=0.2)
    assert "assumed pumping" in found.headline
    again = run("calibrate", [bore, late], model=found).frame
    np.testing.assert_allclose(again["head_sim"], found.frame["head_sim"], atol=1e-6)


def test_a_dry_bores_floor_is_a_limit_and_not_a_level():
    bore = simulate_bore(years=8)
    floor = bore["head"].quantile(0.3).round(2)
    found = run("calibrate", bore.assign(head=bore["head"].clip(lower=floor)), **QUICK).frame
    dry = found[bore["head"] <= floor].assign(truth=bore["head"])
    assert dry["outlier"].all() and found["outlier"].sum() == len(dry)
    assert dry["truth"].between(dry["head_lower"], dry["head_upper"]).mean() > 0.9
    assert (dry["head_filled"] <= floor).all()
    assert (dry["head_filled"] - dry["truth"]).abs().mean() < 0.05


def test_a_coarse_gauge_is_not_a_dry_bore(bore):
    assert not run("calibrate", bore.round({"head": 1}), **QUICK).frame["outlier"].any()


@pytest.mark.parametrize("rest", [39.99, 40.02])
def test_flat_summers_that_pass_for_dry_are_named_and_hardly_change_the_fit(rest):
    random = np.random.default_rng(2)
    bore = simulate_weather(3650, random)
    winter = np.cos(2 * np.pi * (bore["date"].dt.day_of_year - 15) / 365.25)
    bore["rain"] *= (0.35 + 0.9 * winter).clip(lower=0)
    bore["evaporation"] *= 1.8
    drainage = soil_drainage(bore["rain"], bore["evaporation"], TRUTH)
    truth = rest + respond(drainage, stats.gamma(1.5, scale=25).cdf)
    bore["head"] = pd.Series(truth + random.normal(0, 0.015, len(bore))).round(1)[730::7]
    as_dry, as_levels = (run("calibrate", bore, QUICK, keep_outliers=x) for x in [False, True])
    assert "never dry, set keep_outliers" in " ".join(as_dry.summary["warnings"])
    assert (as_dry.frame["head_sim"] - as_levels.frame["head_sim"])[730:].abs().max() < 0.02


@pytest.mark.parametrize("kind", ["a logger's noise", "a tape's error", "one slip"])
def test_a_floor_need_not_repeat_exactly(kind):
    heads = simulate_bore(years=8)["head"].dropna().to_numpy()
    is_dry = heads <= np.quantile(heads, 0.3)
    read = heads.clip(np.quantile(heads, 0.3))
    read = {
        "a logger's noise": read + np.random.default_rng(0).normal(0, 0.002, len(read)),
        "a tape's error": (read + np.random.default_rng(0).normal(0, 0.01, len(read))).round(2),
        "one slip": read - 0.03 * (np.arange(len(read)) == is_dry.argmax()),
    }[kind]
    found = on_floor(read, np.arange(len(read)))
    margin = 0.06 if kind == "a tape's error" else 0.03
    assert found[is_dry].all() and heads[found].max() < heads[is_dry].max() + margin


@pytest.mark.parametrize("order", [1, -1])
def test_a_floor_may_move_when_a_logger_is_hung_anew(order):
    heads = simulate_bore(years=10)["head"].dropna().to_numpy()[::order]
    floors = np.quantile(heads, 0.3) - 0.08 * (np.arange(len(heads)) < len(heads) / 2)
    found = on_floor(heads.clip(floors), np.arange(len(heads)))
    assert found[heads <= floors].all() and heads[found].max() < floors.max() + 0.06


@pytest.mark.parametrize(("silt", "decimals"), [(0.1, 3), (0, 1), (0.1, 1)])
def test_a_floor_may_silt_up_or_be_read_coarsely(silt, decimals):
    bore = simulate_bore(seed=1)
    floor = bore["head"].quantile(0.3) + np.linspace(0, silt, len(bore))
    read = bore["head"].clip(lower=floor).round(decimals).where(bore["head"].notna())
    dry = run("calibrate", bore.assign(head=read), **QUICK).frame.assign(truth=bore["head"])
    dry = dry[dry["truth"] <= floor]
    assert dry["outlier"].all()
    assert dry["truth"].between(dry["head_lower"], dry["head_upper"]).mean() > 0.9


@pytest.mark.parametrize("decimals", [3, 1])
def test_no_reference_well_is_taken_for_dry(reference, decimals):
    for well in read_wells(reference):
        heads = well.frame["head"].dropna().round(decimals)
        assert not on_floor(heads.to_numpy(), heads.index.to_numpy()).any(), well.name


def test_a_coarse_gauge_that_spans_few_clicks_shows_no_floor():
    days = np.arange(0, 1460, 7)
    for seed in range(20):
        heads = np.random.default_rng(seed).gamma(6, 0.035, len(days)).round(1)
        assert not on_floor(heads, days).any()


def test_no_recharge_is_given_by_a_soil_that_makes_water(bore):
    tiny = {"soil_capacity": 10, "soil_conductivity": 10_000, "drainage_exponent": 1}
    found = run("calibrate", bore, parameters=tiny, **QUICK)
    assert found.result.simulation.recharge.mean() > bore["rain"].mean()
    assert found.result.results["recharge"] is None and found.tables["recharge"].empty
    assert any("no recharge is given" in warning for warning in found.result.warnings)
    for result in [found, run("calibrate", bore, model=found)]:
        assert "recharge" not in result.tables["simulation"]


def test_the_band_allows_for_an_unknown_start_after_a_gap():
    bore = simulate_bore(years=24, truth=TRUTH | {"recharge_time": 200})
    model = run("calibrate", bore[:3650], **QUICK)
    runs = [run("calibrate", bore[x : x + 180], model=model) for x in range(3700, 8500, 400)]
    assert np.mean([x.frame["outside_band"].mean() for x in runs]) < 0.1
    warm, cold = (run("calibrate", bore[x:], model=model).frame for x in [3650, 3700])
    widths = [(x["head_upper"] - x["head_lower"]).iloc[-1] for x in [warm, cold]]
    assert widths[1] == pytest.approx(widths[0], rel=0.05)


def test_a_saved_model_stops_at_a_pump_that_it_lacks():
    bore, totals, _ = simulate_well_field()
    settings = QUICK | {"structure": "soil+hantush"}
    model = run("calibrate", [bore, totals[totals["bore"] == "north"]], **settings)
    with pytest.raises(InputError, match=r"no drawdown for 'south'.*other bores in pumps"):
        run("calibrate", [bore, totals], model=model)
    told = run("calibrate", [bore, totals], pumps="north", **settings)
    for again in [{"model": model, "pumps": "north"}, {"model": told}]:
        found = run("calibrate", [bore, totals], **again).frame.dropna(subset="head")
        np.testing.assert_allclose(found["head_sim"], model.frame.dropna(subset="head")["head_sim"])


@pytest.mark.parametrize(("before", "after"), [({}, 500), ({"pumping": 500}, 0)])
def test_a_model_without_pumps_stops_unless_their_rates_stay(bore, before, after):
    bore = bore[:1800].assign(**before)
    model = run("calibrate", bore, max_evaluations=1000)
    run("calibrate", bore, model=model)
    with pytest.raises(InputError, match="set pumping_column to none"):
        run("calibrate", bore.assign(pumping=after), model=model)
    run("calibrate", bore.assign(pumping=after), model=model, pumping_column="none")


def test_a_saved_model_runs_on_the_files_that_it_was_calibrated_with():
    bore, totals, _ = simulate_well_field()
    settings = QUICK | {"structure": "soil+hantush"}
    # The south bore starts in 2017.
    early = run("calibrate", [bore, totals], settings, calibration_end="2016-12-31")
    assert run("calibrate", [bore, totals], model=early).result.verdict.word == "poor"
    pumped = simulate_bore(years=6, pumping=True)
    told = run("calibrate", pumped, QUICK, pumping_column="none")
    again = run("calibrate", pumped, model=told).frame
    np.testing.assert_allclose(again["head_sim"], told.frame["head_sim"], atol=1e-6)


def test_a_steady_pump_is_known_by_its_rate_and_not_its_monthly_totals():
    bore, totals, _ = simulate_well_field()

    def with_south_at(rate):
        steady = rate * totals["date"].dt.day
        column = totals.columns[-1]
        return totals.assign(**{column: totals[column].where(totals["bore"] == "north", steady)})

    model = run("calibrate", [bore, with_south_at(500)], QUICK, structure="soil+hantush")
    run("calibrate", [bore, with_south_at(500)], model=model)
    with pytest.raises(InputError, match="no drawdown for 'south'"):
        run("calibrate", [bore, with_south_at(900)], model=model)


@pytest.fixture(scope="module")
def logged():
    """The weather, and daily heads by date for whole months."""
    bore = simulate_bore(years=10, every=1)
    return bore.drop(columns="head"), bore.set_index("date")["head"]["2014-02":"2021-11"]


@pytest.mark.parametrize("dated", ["MS", "ME"])
def test_monthly_means_are_fitted_as_the_means_of_their_months(logged, dated):
    weather, heads = logged
    means = heads.resample(dated).mean()
    found = run("calibrate", [means.reset_index(), weather], head_is_mean=True, **QUICK)
    simulated = found.tables["simulation"].resample(dated, on="date")["head_sim"].mean()
    rows = found.frame.dropna(subset="residual")
    np.testing.assert_allclose(rows["head_sim"], simulated[means.index], atol=1e-3)
    # The simulated noise of 0.04 m, which fades over 10 days, is 0.027 m in a 30-day mean.
    rmse = found.result.results["rmse_calibration"]
    assert rmse == pytest.approx(np.sqrt(np.mean(rows["residual"] ** 2)))
    assert rmse < 1.1 * 0.027


def test_monthly_means_are_known_by_their_name_and_their_course_only_stops_a_run(logged):
    weather, heads = logged
    means, firsts = heads.resample("MS").mean(), heads[heads.index.day == 1]

    def are_means(series, **settings):
        table, settings["head_column"] = [series.reset_index(), weather], series.name
        return run("calibrate", table, QUICK | settings).result.record.heads.are_means

    with pytest.raises(InputError, match="Set head_is_mean"):
        are_means(means)
    assert are_means(means, head_is_mean=True) and are_means(firsts.rename("mean"))
    assert not are_means(firsts) and not are_means(means, head_is_mean=False)
    with pytest.raises(InputError, match="upside down"):
        are_means(50 - means)


def test_a_quick_bores_means_stop_a_run_though_dated_mid_month():
    bore = simulate_bore(every=1, truth=TRUTH | {"recharge_time": 10}).set_index("date")
    heads = bore.pop("head")["2014-02":"2021-11"]
    means = heads.resample("MS").mean().shift(14, "D")
    with pytest.raises(InputError, match="Set head_is_mean"):
        run("calibrate", bore.assign(head=means).reset_index(), **QUICK)
    run("calibrate", bore.assign(head=heads[means.index]).reset_index(), **QUICK)


def test_a_saved_model_tests_a_new_mean_against_its_whole_month(logged):
    weather, heads = logged
    means = heads.resample("MS").mean().reset_index()
    model = run("calibrate", [means[:-1], weather], head_is_mean=True, **QUICK)
    blind = run("calibrate", weather, model=model).frame.set_index("date")["head_sim"]
    new = means[-1:].assign(head=means["head"].iloc[-1] + 0.3)
    row = run("calibrate", [new, weather], model=model).frame.dropna(subset="residual").iloc[0]
    assert row["head_sim"] == pytest.approx(blind["2021-11"].mean())
    assert row["outside_band"]


def test_a_pump_that_has_yet_to_run_is_known_from_the_aquifer_that_it_shares():
    bore, totals, _ = simulate_well_field()
    settings = {"pumps": {"north": 600, "south": 1200}, "calibration_end": "2016-12-31"}
    results = run("calibrate", [bore, totals], **settings).result
    # The south bore starts in 2017, and lowers the head by half a metre.
    assert abs(results.scores["evaluation"]["mean_error"]) < 0.15
    assert results.scores["evaluation"]["coverage"] > 0.9


def test_a_forecast_is_not_good_if_a_pump_starts_that_the_model_cannot_know():
    bore, totals, _ = simulate_well_field()
    bore.loc[bore["date"] >= "2017", "head"] = np.nan
    found = run("calibrate", [bore, totals], QUICK | {"structure": "soil+hantush"})
    assert found.result.verdict.word == "fair" and "unknown pump" in found.headline


def test_cross_validation_names_a_pump_that_it_could_not_know():
    bore, totals, _ = simulate_well_field()
    settings = QUICK | {"structure": "soil+hantush", "calibration_end": "2019-12-31"}
    surveyed, unsurveyed = (
        run("calibrate", [bore, totals], pumps=pumps, **settings).result.checks[0]
        for pumps in ["north=600,south=1200", "north,south"]
    )
    assert (surveyed.result, unsurveyed.result) == ("pass", "caution")
    assert "before the pumping (south) first changed" in unsurveyed.finding


def test_the_band_holds_most_of_a_real_closure(reference):
    files = sorted((reference / "calibration/examples/pumping").glob("*.csv"))
    results = run("calibrate", files, calibration_end="2011-12-31").result.results
    # Without the drawdown's uncertainty it holds 66%.
    assert results["coverage_evaluation"] > 0.8


def test_a_doubtful_newest_head_does_not_condemn_a_saved_model(bore):
    model = run("calibrate", bore[:-200], **QUICK)
    last = bore["head"].last_valid_index()
    bore.loc[last, "head"] -= 3
    found = run("calibrate", bore[-200:], model=model)
    assert found.result.verdict == model.result.verdict
    assert found.frame["outside_band"][last] and "doubtful jump" in found.headline


def test_search_passes_under_auto_only_if_independent_starts_agree(bore):
    result = fit(bore).result
    best, *others = result.calibration.fits

    def search(shortfall):
        starts = (best.objective, best.objective * (1 + shortfall))
        fits = [replace(best, start_objectives=starts), *others]
        return replace(result, calibration=replace(result.calibration, fits=fits)).checks[-1]

    assert len(best.start_objectives) == 2
    assert (search(0.001).result, search(0.05).result) == ("pass", "caution")
    assert "5% above" in search(0.05).finding and "stopped before converging" in search(0).finding
