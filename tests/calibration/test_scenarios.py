"""Plans, cuts and what-ifs, against Theis's solution for the simulated aquifer."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import exp1

from data.simulate_bore import respond, simulate_bore, simulate_ensemble
from fieldsteps import InputError, run

QUICK = {"structure": "soil+theis", "max_evaluations": 1000}


def drawdown(rates):
    return respond(np.asarray(rates, float), lambda t: exp1(3 / t)) / (4 * np.pi * 300)


@pytest.fixture(scope="module")
def pumped():
    return simulate_bore(years=8, pumping=True)


@pytest.fixture(scope="module")
def fitted(pumped):
    return run("calibrate", pumped, **QUICK)


@pytest.fixture
def weather():
    return simulate_ensemble(members=3, days=200, start="2020-01-01")


@pytest.fixture
def plans(weather):
    days = weather[["date"]].drop_duplicates()
    return pd.concat(
        [days.assign(scenario=n, pumping=q) for n, q in [("licence", 800), ("cut", 200)]]
    )


def assert_holds(rows, truth):
    assert (rows["difference_lower"] < truth).iloc[-1] and (truth < rows["difference_upper"]).iloc[
        -1
    ]
    assert rows["difference_upper"].iloc[-1] - rows["difference_lower"].iloc[-1] < 0.3 * abs(truth)


def test_each_plan_gets_its_own_forecast_over_all_the_members(fitted, weather, plans):
    found = run("calibrate", [weather, plans], model=fitted, trigger_level=41)
    forecasts = dict(list(found.tables["forecast"].groupby("scenario", sort=False)))
    assert list(forecasts) == ["licence", "cut"]
    alone = run("calibrate", weather.assign(pumping=200), model=fitted).tables["forecast"]
    np.testing.assert_allclose(forecasts["cut"]["head_p05"], alone["head_p05"], atol=1e-3)
    assert_holds(found.tables["scenarios"], drawdown([600] * 200)[-1])
    assert "with 'licence'" in found.headline and "with 'cut'" in found.headline
    assert found.frame["head_sim"].notna().all()


def test_plans_of_pumping_alone_take_their_weather_from_the_outlook(pumped, plans):
    named = plans.rename(columns={"scenario": "option"})
    found = run("calibrate", [pumped, named], outlook=6, scenario_column="option", **QUICK)
    assert_holds(found.tables["scenarios"], drawdown([600] * 182)[-1])
    with pytest.raises(InputError, match="set outlook"):
        run("calibrate", [pumped, plans], **QUICK)


def test_cuts_start_after_the_last_head(fitted, pumped, weather):
    found = run("calibrate", weather.assign(pumping=800), model=fitted, cuts="25%, 100")
    table = dict(list(found.tables["scenarios"].groupby("scenario")))
    last = pumped["head"].last_valid_index()
    rates = np.r_[pumped["pumping"][last + 1 :], [800] * 200]
    assert_holds(table["cut 100%"], drawdown(rates)[-1])
    assert_holds(table["cut 25%"], drawdown(rates)[-1] / 4)


def test_cuts_need_pumps_and_days_to_come(fitted, pumped, bore):
    with pytest.raises(InputError, match="Set outlook"):
        run("calibrate", pumped[: pumped["head"].last_valid_index() + 1], model=fitted, cuts=50)
    with pytest.raises(InputError, match="needs a model with pumping"):
        run("calibrate", bore, structure="linear", max_evaluations=1000, cuts=50)


def test_an_outlook_must_reach_past_the_last_head(fitted, pumped):
    with pytest.raises(InputError, match="Set outlook to enough months"):
        run("calibrate", pumped[:2500], model=fitted, outlook=3)


@pytest.fixture(scope="module")
def with_steady_pump(pumped):
    table = pumped.rename(columns={"pumping": "pump_a"}).assign(pump_b=900)
    return table, run("calibrate", table, **QUICK)


def test_a_saved_model_runs_without_the_pump_that_it_left_out(with_steady_pump):
    table, model = with_steady_pump
    again = run("calibrate", table, model=model).frame
    np.testing.assert_allclose(again["head_sim"], model.frame["head_sim"], atol=1e-6)


@pytest.mark.parametrize(
    ("steady", "beside", "structure"),
    [("pump_b", ["pumping"], "soil+theis"), ("pump_b", [], "auto"), ("river", [], "auto")],
)
def test_a_saved_model_takes_the_files_that_it_was_calibrated_with(
    pumped, steady, beside, structure
):
    table = pumped[["date", "head", "rain", "evaporation", *beside]][:1500]
    files = [table, table[["date"]].assign(**{steady: 9})]
    model = run("calibrate", files, QUICK, structure=structure)
    again = run("calibrate", files, model=model).frame
    np.testing.assert_allclose(again["head_sim"], model.frame["head_sim"], atol=1e-6)


def test_a_new_rate_in_a_steady_pumps_own_file_stops_a_saved_model(with_steady_pump):
    table, model = with_steady_pump
    files = [table.drop(columns="pump_b"), table[["date"]].assign(pump_b=2000)]
    with pytest.raises(InputError, match="no drawdown for 'pump_b'"):
        run("calibrate", files, model=model)


def test_a_steady_pump_does_not_stand_in_for_the_saved_models_own(with_steady_pump):
    table, model = with_steady_pump
    with pytest.raises(InputError, match="no pumping for 'pump_a'"):
        run("calibrate", table.drop(columns="pump_a"), model=model)


@pytest.mark.parametrize("is_saved", [False, True])
def test_cuts_stop_at_a_running_pump_that_the_model_lacks(with_steady_pump, is_saved):
    table, model = with_steady_pump
    settings = {"outlook": 2, "cuts": 50} | ({"model": model} if is_saved else QUICK)
    with pytest.raises(InputError, match=r"no drawdown for 'pump_b'.*other bores in pumps"):
        run("calibrate", table, settings)
    advised = run("calibrate", table, settings, pumps="pump_a").tables["scenarios"]
    rates = table["pump_a"].to_numpy()
    after = np.r_[rates[table["head"].last_valid_index() + 1 :], rates[-365:][:60]]
    assert_holds(advised, drawdown(after / 2)[-1])
    assert "scenarios" in run("calibrate", table.assign(pump_b=0), settings).tables


def test_a_planned_change_to_a_steady_pump_lowers_the_verdict(with_steady_pump, weather):
    plan = weather[["date"]].drop_duplicates().assign(pump_a=300, pump_b=0)
    assert (
        "unknown pump" in run("calibrate", [with_steady_pump[0], plan], QUICK, outlook=3).headline
    )


def test_a_proposed_bore_is_known_only_by_its_distance(pumped, fitted, plans):
    table = [pumped.assign(pump_new=0), plans.assign(pump_new=plans["pumping"], pumping=300)]
    with pytest.raises(InputError, match="no drawdown for 'pump_new'"):
        run("calibrate", table, model=fitted, outlook=6)
    found = run("calibrate", table, QUICK, outlook=6, pumps="pumping=500,pump_new=500")
    assert_holds(found.tables["scenarios"], drawdown([600] * 182)[-1])


def test_plans_must_differ_in_a_series_that_the_model_has(fitted, weather, plans):
    rivers = plans.assign(river=plans["pumping"] / 100, pumping=300)
    with pytest.raises(InputError, match="do not differ in any series"):
        run("calibrate", [weather, rivers], model=fitted)


def test_new_heads_do_not_undo_a_plan_that_starts_before_them(pumped):
    since = pumped.loc[pumped["date"] >= "2019", ["date", "pumping"]]
    plans = pd.concat([since.assign(scenario="actual"), since.assign(scenario="closed", pumping=0)])
    found = run("calibrate", [pumped, plans], QUICK, calibration_end="2017-12-31")
    assert_holds(found.tables["scenarios"], drawdown(since["pumping"])[-1])


def test_a_changed_past_is_a_scenario_and_leaves_the_verdict_alone(fitted, pumped):
    found = run("calibrate", pumped.assign(pumping=pumped["pumping"] / 2), model=fitted)
    assert found.result.verdict == fitted.result.verdict
    assert found.frame["outside_band"].isna().all()
    assert_holds(found.tables["scenarios"], drawdown(pumped["pumping"] / 2)[-1])


def test_a_change_to_the_evaluation_years_alone_is_a_what_if(pumped, tmp_path):
    run("calibrate", pumped, calibration_end="2017-12-31", **QUICK).save(tmp_path)
    cut = pumped["pumping"] * (pumped["date"] >= "2018") / 2
    found = run(
        "calibrate", pumped.assign(pumping=pumped["pumping"] - cut), model=tmp_path / "model.json"
    )
    assert found.result.verdict.word == "good"
    assert_holds(found.tables["scenarios"], drawdown(cut)[-1])


def test_revised_recent_weather_is_no_what_if(fitted, pumped):
    revised = pumped.assign(rain=pumped["rain"] * np.where(pumped.index > 2890, 1.2, 1))
    assert "scenarios" not in run("calibrate", revised, model=fitted).tables


def test_a_pumps_drawdown_for_a_unit_of_rate_and_the_heads_without_it(fitted):
    for row in fitted.tables["unit_drawdown"].itertuples():
        truth = 1000 * exp1(3 / (365.25 * row.years)) / (4 * np.pi * 300)
        assert row.drawdown_lower < truth < row.drawdown_upper < 1.2 * truth
    errors = fitted.tables["simulation"]["head_unpumped"] - simulate_bore(years=8)["head"]
    assert errors.abs().mean() < 0.06


def test_the_band_holds_a_closure_of_a_pump_that_hardly_varied(bore):
    months = np.random.default_rng(0).normal(800, 25, 200)
    rates = np.r_[[800] * 3000, months.repeat(30)[: len(bore)], np.zeros(700)]
    lowered = respond(rates, lambda t: -np.expm1(-t / 200) / 900)[3000:]
    table = bore.assign(pumping=rates[3000:-700], head=bore["head"] - lowered[:-700])
    model = run("calibrate", table, structure="soil+hantush", max_evaluations=1000)
    later = simulate_ensemble(members=1, days=700, start="2018-01-01").drop(columns="member")
    usual, closed = (run("calibrate", later.assign(pumping=q), model=model).frame for q in [800, 0])
    truth = usual["head_sim"].iloc[-1] + 800 / 900 - lowered[-1]
    assert closed["head_lower"].iloc[-1] < truth < closed["head_upper"].iloc[-1]
    widths = [(x["head_upper"] - x["head_lower"]).iloc[-1] for x in [usual, closed]]
    assert widths[1] > 2 * widths[0]


def test_an_earlier_releases_model_gives_differences_without_a_range(
    fitted, weather, plans, tmp_path
):
    fitted.save(tmp_path)
    content = json.loads((tmp_path / "model.json").read_bytes())
    del content["checksum"], content["short_range"], content["members"][0]["errors"]
    (tmp_path / "old.json").write_text(json.dumps(content | {"format_version": 2}))
    table = run("calibrate", [weather, plans], model=tmp_path / "old.json").tables["scenarios"]
    assert table["difference"].notna().all() and table["difference_lower"].isna().all()


def test_a_scenarios_name_stays_text_in_the_report(fitted, weather, plans, tmp_path):
    named = plans.replace({"cut": "<b>$cut_$</b>"})
    run("calibrate", [weather, named], model=fitted).save(tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt;$cut_$" in page and "<b>$cut" not in page


def test_many_scenarios_are_refused_unless_they_are_called_members(fitted):
    many = simulate_ensemble(21, 30, "2020-01-01").rename(columns={"member": "scenario"})
    with pytest.raises(InputError, match=r"limit is 20.*member_column"):
        run("calibrate", many.assign(pumping=300), model=fitted)
    pooled = run("calibrate", many.assign(pumping=300), model=fitted, member_column="scenario")
    assert pooled.result.counts["members"] == 21
