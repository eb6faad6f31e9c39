"""Which calibrations lend, and what is stated of the estimates. All the data is simulated."""

import numpy as np
import pandas as pd
import pytest

import fieldsteps
from benchmarks.regionalization_skill import compare, gauged_rows, landscape, simulate
from data.simulate_divides import simulate_divides, simulate_gauges
from fieldsteps import InputError
from fieldsteps.divides.engine.constraints import Constraints

RANDOM = np.random.default_rng(0)
BASINS = pd.DataFrame(RANDOM.normal(size=(30, 2)), columns=["rain", "clay"]).assign(
    gauge_id=[f"07{n:06}" for n in range(30)]
)
GAUGES = BASINS[["gauge_id"]][:12].assign(kge=0.7, X1=300.5 + 50 * BASINS.rain)
IS_BAD = np.arange(12) < 3
SPOILT = GAUGES.assign(X1=GAUGES.X1.mask(IS_BAD, 2900.5)).drop(columns="kge")


def estimate(gauges, **settings):
    return fieldsteps.run("divides", BASINS, gauges=gauges, clusters=2, max_clusters=2, **settings)


@pytest.mark.parametrize(
    ("name", "bad", "good", "settings"),
    [
        ("kge", -9999, 0.7, {}),
        ("kge", -np.inf, 0.7, {}),
        ("kge", np.nan, 0.7, {}),
        ("NASH", -0.8, 0.7, {}),
        ("kge_calibrated", -0.8, 0.7, {}),
        ("kgeval", -0.8, 0.7, {}),
        *[("rmse", bad, 1.5, {"score_column": "rmse"}) for bad in [np.inf, 9999, 1e10, -1]],
        ("MARE", -9999, 0.2, {"score_column": "MARE"}),
        ("Fehler", 0.95, 0.2, {"score_column": "Fehler", "score_kind": "1-efficiency"}),
        ("best_score", 0.95, 0.2, {"score_column": "best_score", "score_kind": "1-efficiency"}),
    ],
)
def test_an_unsound_calibration_serves_no_basin(name, bad, good, settings):
    records = {"kge_default": 0.3, "runtime_s": 60.5, "best_iter": 45, "VE": 0.5}
    gauges = SPOILT.assign(**{name: np.where(IS_BAD, bad, good)}, q_mean=GAUGES.X1 / 9, **records)
    outcome = estimate(gauges, **settings)
    assert outcome.frame.X1_upper.max() <= GAUGES.X1[~IS_BAD].max()
    assert not {*outcome.frame.donor} & {*GAUGES.gauge_id[IS_BAD]}
    assert list(outcome.tables["formulation_assignment"]) == ["gage_id", "formulation", "X1"]
    assert list(outcome.frame.filter(like="_estimate")) == ["X1_estimate", "q_mean_estimate"]


@pytest.mark.parametrize("name", ["best_score", "objFunVal", "1-KGE", "kge_loss", "OF", "neg_kge"])
def test_a_score_of_unknown_direction_stops_the_run(name):
    for settings in [{}, {"score_column": name}]:
        with pytest.raises(InputError, match="which way is better"):
            estimate(GAUGES.rename(columns={"kge": name}), **settings)


@pytest.mark.parametrize("name", ["Fehler", "FAR", "MSOF"])
def test_a_chosen_score_is_not_assumed_to_be_best_when_highest(name):
    with pytest.raises(InputError, match=r"which way is better.* score_kind"):
        estimate(GAUGES.rename(columns={"kge": name}), score_column=name)


@pytest.mark.parametrize("name", ["MARE", "FHV"])
def test_the_run_with_the_least_error_is_the_best(name):
    good = GAUGES.drop(columns="kge").assign(**{name: 0.1})
    runs = pd.concat([good, good.assign(X1=2900.5, **{name: 0.9})])
    assert estimate(runs, score_column=name).frame.X1_upper.max() <= GAUGES.X1.max()


@pytest.mark.parametrize("name", ["rmse", "logNSE", "kge_np", "r2"])
def test_another_score_than_kge_or_nse_is_never_passed_over(name):
    gauges = SPOILT.assign(**{name: np.where(IS_BAD, -9999, 0.7)})
    with pytest.raises(InputError, match=f"set score_column to {name}"):
        estimate(gauges)
    assert estimate(gauges, score_column=name).frame.X1_upper.max() <= GAUGES.X1[~IS_BAD].max()


@pytest.mark.parametrize("score", [{"kge": 0.7}, {"formulation": "gr4j"}])
def test_a_calibration_whose_status_is_failed_serves_no_basin(score):
    outcome = estimate(SPOILT.assign(status=np.where(IS_BAD, "FAILED", "done"), **score))
    assert outcome.frame.X1_upper.max() <= GAUGES.X1[~IS_BAD].max()
    assert any("No score was read" in text for text in outcome.warnings) == ("kge" not in score)


def test_another_runs_score_does_not_displace_the_calibrations_own():
    gauges = SPOILT.assign(kge_regional=0.5, kge_cal=np.where(IS_BAD, -0.8, 0.7))
    assert estimate(gauges).frame.X1_upper.max() <= GAUGES.X1[~IS_BAD].max()


@pytest.mark.parametrize(
    ("name", "others", "message"),
    [
        ("kge_after", {"kge_before": 0.3}, "could each be the score of X1"),
        ("Guete", {}, "what these hold: 'Guete'. .* set score_column to it"),
        ("Guete", {"formulation": "gr4j"}, "what these hold: 'Guete'. "),
        ("Guete", {"q_mean": 1.5}, "what these hold: 'Guete'. "),
    ],
)
def test_the_run_asks_for_a_score_that_it_cannot_tell(name, others, message):
    gauges = SPOILT.assign(**{name: np.where(IS_BAD, -0.8, 0.7)}, **others)
    with pytest.raises(InputError, match=message):
        estimate(gauges)
    found = estimate(gauges, score_column=name, score_kind="efficiency").frame
    assert found.X1_upper.max() <= GAUGES.X1[~IS_BAD].max()


@pytest.mark.parametrize("long_keys", [None, ["gauge_id", "Guete"], ["gauge_id"]])
@pytest.mark.parametrize(("bad", "good"), [(0.1, 0.7), (85, 12), (-3, -1)])
def test_the_run_asks_about_an_unknown_column_whatever_its_values(bad, good, long_keys):
    gauges = SPOILT.assign(Guete=np.where(IS_BAD, bad, good))
    if long_keys:
        gauges = gauges.melt(long_keys, var_name="parameter")
    with pytest.raises(InputError, match=r"what these hold: 'Guete'.* set score_column to none"):
        estimate(gauges)
    assert estimate(gauges, score_column="none").frame.X1_upper.max() == 2900.5
    if bad == 0.1:
        found = estimate(gauges, score_column="Guete", score_kind="efficiency").frame
        assert found.X1_upper.max() <= GAUGES.X1[~IS_BAD].max()


def test_parameters_that_are_named_like_a_score_or_a_signature_are_handed_on():
    outcome = estimate(GAUGES.assign(Ns=GAUGES.X1 / 100, q0=GAUGES.X1 / 1e6))
    assert list(outcome.tables["formulation_assignment"])[2:] == ["X1", "Ns", "q0"]


def test_two_tables_may_spell_a_formulation_differently():
    scores = GAUGES.drop(columns="X1").assign(formulation="cfe-s noah")
    parameters = GAUGES.drop(columns="kge").assign(formulation="Noah CFE-S")
    found = estimate(scores, parameters=parameters).frame
    pd.testing.assert_frame_equal(found, estimate(GAUGES.assign(formulation="Noah CFE-S")).frame)


def test_a_saved_model_knows_its_gauged_basins_without_their_leading_zeros():
    region = estimate(GAUGES)
    found = fieldsteps.run("divides", BASINS.astype({"gauge_id": int}), model=region).frame
    assert found.X1_estimate.tolist() == region.frame.X1_estimate.tolist()


def test_a_run_without_a_score_loses_to_one_that_has_one():
    runs = pd.concat([SPOILT.assign(kge=np.nan, status="crashed"), GAUGES.assign(status="done")])
    pd.testing.assert_frame_equal(estimate(runs).frame, estimate(GAUGES).frame)


def test_modules_in_another_order_are_the_same_formulation():
    found = estimate(GAUGES.assign(formulation=6 * ["noah cfe-s", "CFE-S noah"])).frame
    assert {*found.formulation} == {"noah cfe-s"}


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("failure", [{"kge": -9999}, {"status": "crashed"}])
def test_a_failure_counts_against_its_formulation(failure, is_long):
    crashing = SPOILT.assign(formulation="cfe", kge=0.75, status="done")
    crashing.loc[IS_BAD, [*failure]] = [*failure.values()]
    gauges = pd.concat([crashing, GAUGES.assign(formulation="topmodel", status="done")])
    if is_long:
        gauges = gauges.melt(["gauge_id", "formulation", "status"], var_name="parameter")
    assert {*estimate(gauges).frame.formulation} == {"topmodel"}


def test_scores_that_no_setting_can_use_are_refused():
    with pytest.raises(InputError, match="change its sign"):
        estimate(SPOILT.assign(neg_kge=-0.7), score_column="neg_kge", score_kind="error")
    with pytest.raises(InputError, match="every calibration failed"):
        estimate(SPOILT.assign(kge=-9999))


@pytest.mark.parametrize(("value", "is_code"), [(-99, True), (9999, True), (999.9, False)])
def test_a_code_for_no_data_is_no_parameters_value(value, is_code):
    found = estimate(GAUGES.assign(X1=GAUGES.X1.mask(IS_BAD, value))).frame.X1_estimate
    assert found.between(GAUGES.X1.min(), GAUGES.X1.max()).all() == is_code


def test_a_basin_keeps_a_good_calibration_that_the_common_formulation_lacks():
    rare = GAUGES[:5].assign(formulation="topmodel", kge=0.6, szm=0.5).drop(columns="X1")
    found = estimate(pd.concat([GAUGES[3:].assign(formulation="cfe"), rare])).frame
    assert found.formulation.tolist() == 3 * ["topmodel"] + 27 * ["cfe"]
    assert found.szm_estimate[:3].tolist() == [0.5] * 3


def test_a_sum_that_holds_at_every_donor_holds_in_the_estimates():
    shares = np.random.default_rng(1).dirichlet([0.7] * 3, 12).round(3)
    outcome = estimate(GAUGES.assign(A1=shares[:, 0], A2=shares[:, 1], A3=1 - shares[:, :2].sum(1)))
    for table in outcome.frame.filter(regex="A._est"), outcome.tables["formulation_assignment"]:
        assert table.filter(regex="^A").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-8)


def test_a_term_that_a_calibration_lacks_completes_its_own_sum():
    shares = np.random.default_rng(1).dirichlet([3] * 3, 12)
    gauges = GAUGES.assign(A1=shares[:, 0], A2=shares[:, 1], A3=shares[:, 2])
    gauges.loc[gauges["A3"].sub(gauges["A3"].median()).abs().idxmin(), "A3"] = np.nan
    totals = estimate(gauges).frame.filter(regex="A._est").sum(axis=1)
    assert totals.to_numpy() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("gauges", [40, 14])
def test_rounded_sums_are_found_among_other_parameters(gauges):
    random = np.random.default_rng(0)
    parts = [random.dirichlet([1] * 3, gauges), 100 * random.dirichlet([2] * 2, gauges)]
    values = np.hstack([*parts, random.random((gauges, 15))]).round(3)
    found = {round(s.total): s.columns.tolist() for s in Constraints.find(values, np.r_[:20]).sums}
    assert found == {1: [0, 1, 2], 100: [3, 4]}
    assert not Constraints.find(values, np.r_[5:20]).sums


def test_gaps_hide_no_sum_or_order():
    random = np.random.default_rng(0)
    lesser = random.random(20)
    values = np.column_stack([random.dirichlet([1] * 3, 20), lesser + 5, 1.1 * lesser + 5])
    values[[0, 1, 2], [0, 1, 3]] = np.nan
    found = Constraints.find(values, np.r_[:5])
    assert [each.columns.tolist() for each in found.sums] == [[0, 1, 2]]
    assert [each[:2] for each in found.orders] == [(3, 4)]


def test_sums_and_orders_that_share_terms_all_hold():
    random = np.random.default_rng(0)
    a, b, c = np.sort(random.dirichlet([1] * 3, 40)).T
    d = (1 - a) * random.random(40)
    given = np.column_stack([a, b, c, d, 1 - a - d])
    values = random.uniform(given.min(axis=0), given.max(axis=0), (500, 5))
    Constraints.find(given, np.r_[:5]).impose(values)
    assert values @ [1, 1, 1, 0, 0] == pytest.approx(1, abs=1e-6)
    assert values @ [1, 0, 0, 1, 1] == pytest.approx(1, abs=1e-6)
    assert (np.diff(values[:, :3]) > 0).all()
    assert np.all((given.min(axis=0) - 1e-12 <= values) & (values <= given.max(axis=0) + 1e-12))


@pytest.mark.parametrize("scores", [{"kge": 0.7}, {}], ids=["parameters", "signatures"])
def test_an_order_that_holds_at_every_donor_holds_in_the_estimates(scores):
    # The two are close except on clay. Estimated apart, they swap at five basins or more.
    lesser = np.linspace(0.1, 0.5, 12)[np.argsort(np.argsort(BASINS.rain[:12]))]
    lesser = np.minimum(lesser, np.random.default_rng(6).lognormal(-1, 1, 12) - 0.005)
    on_clay = np.random.default_rng(6).uniform(1, 2, 12)
    greater = lesser + np.where(BASINS.clay[:12] > 0.5, on_clay, 0.005)
    gauges = GAUGES[["gauge_id"]].assign(mfmin=lesser, mfmax=greater, **scores)
    found = estimate(gauges).frame
    assert (found.mfmax_estimate - found.mfmin_estimate).min() > 0


def test_the_order_of_rows_changes_no_estimate(run):
    table = simulate_divides(200)[0]
    crosswalk, gauges, _ = simulate_gauges(table)
    given = [table, gauges, crosswalk]
    shuffled = [each.sample(frac=1, random_state=0, ignore_index=True) for each in given]
    first, second = (
        run(t, gauges=g, crosswalk=c).frame.set_index("divide_id").sort_index().loc[:, "donor":]
        for t, g, c in (given, shuffled)
    )
    pd.testing.assert_frame_equal(first, second, rtol=1e-4, atol=0)


def test_held_out_parameters_do_not_know_their_gauge():
    gauges = GAUGES.assign(kge=np.where(IS_BAD, -1, 0.7))
    first, second = (
        estimate(each).tables["held_out_parameters"].set_index("gage_id").X1
        for each in (gauges, gauges.assign(X1=gauges.X1.mask(gauges.index == 5, 999.5)))
    )
    assert first.index.tolist() == GAUGES.gauge_id.tolist()
    assert first.iloc[5] == second.iloc[5] and not first.equals(second)


def test_a_formulation_without_scores_among_scored_ones_serves_no_basin():
    unscored = SPOILT.assign(formulation="topmodel", kge=np.nan)
    poor = GAUGES.assign(formulation="cfe", kge=np.where(IS_BAD, -1, 0.7))
    outcome = estimate(pd.concat([unscored, poor]))
    assert {*outcome.frame.formulation} == {"cfe"}
    assert any("topmodel, for having no score" in text for text in outcome.warnings)


@pytest.mark.parametrize(
    "where",
    ["Anywhere", "Anywhere, on basins of 8 divides", "In ten clumps", "In the western quarter"],
)
def test_the_stated_skill_is_that_at_the_ungauged_divides(where):
    found = landscape(where, seed=2)
    assert abs(found.stated - found.true) < min(0.2, found.margin)
    assert (found.margin < 0.1) == (where == "Anywhere")
    assert 0.85 <= found.held < 0.98
    assert (found.flagged > 0.15) == (where == "In the western quarter")


def test_the_report_says_that_its_skill_does_not_cover_flagged_divides():
    basins = BASINS.assign(rain=BASINS.rain.mask(BASINS.index > 26, 9))
    outcome = fieldsteps.run("divides", basins, gauges=GAUGES, clusters=2, max_clusters=2)
    count = outcome.frame.unlike_donors.sum()
    said = f"does not cover the divides flagged in unlike_donors</b> ({count})"
    assert count > 0 and said in outcome.files()["report.html"].decode()


@pytest.mark.parametrize("is_one_sided", [False, True])
def test_the_report_warns_that_its_margin_may_fail_far_from_the_gauges(is_one_sided):
    random = np.random.default_rng(0)
    divides, truth = simulate(random, 1000)
    rows = gauged_rows(divides, "In one corner" if is_one_sided else "Anywhere", random, 100)
    gauges = truth.iloc[rows].assign(gage_id=divides.divide_id, kge=0.7)
    outcome = fieldsteps.run("divides", divides, gauges=gauges, clusters=2, max_clusters=2)
    assert ("lower than the margin" in outcome.files()["report.html"].decode()) == is_one_sided


def test_the_stated_skill_is_low_where_the_ungauged_divides_differ_little():
    # Rain explains the gauges well, but the ungauged divides all have much the same.
    random = np.random.default_rng(0)
    rain = np.r_[random.uniform(-3, 3, 80), random.normal(0, 0.05, 200)]
    lon = np.r_[random.uniform(-105, -100, 80), random.uniform(-95, -90, 200)]
    divides = pd.DataFrame({"rain": rain, "lon": lon, "lat": random.uniform(35, 40, 280)})
    divides = divides.assign(clay=random.normal(size=280), divide_id=np.arange(280))
    truth = pd.DataFrame({"X1": rain + np.sin(lon) / 2 + random.normal(0, 0.3, 280)})
    gauges = truth[:80].assign(gage_id=np.arange(80), kge=0.7)
    found = compare(divides, truth, np.arange(80), gauges=gauges)
    assert found.true < 0.1 and found.stated < 0.2


def test_whole_percentages_keep_their_sum_though_failed_calibrations_break_it():
    shares = 10 * np.random.default_rng(1).multinomial(10, [0.5, 0.3, 0.2], 12)
    shares[IS_BAD, 0] = 90
    gauges = GAUGES.assign(kge=np.where(IS_BAD, -9999, 0.7), routing=[1, 3] * 6)
    outcome = estimate(gauges.join(pd.DataFrame(shares, columns=["A1", "A2", "A3"])))
    for table in outcome.frame.filter(regex="A._est"), outcome.tables["formulation_assignment"]:
        assert table.filter(regex="^A").sum(axis=1).to_numpy() == pytest.approx(100)
    assert {*outcome.frame.routing_estimate} == {1, 3}
    again = fieldsteps.run("divides", BASINS, model=outcome).frame
    assert again.A1_estimate.equals(outcome.frame.A1_estimate)


@pytest.mark.parametrize("seed", range(5))
def test_shares_with_two_decimals_have_a_sum_and_unrelated_numbers_have_none(seed):
    random = np.random.default_rng(seed)
    shares = random.dirichlet([6, 3, 1], 40).round(2)
    values = np.column_stack([shares, random.uniform(size=(40, 15)).round(2)])
    sums = Constraints.find(values, np.arange(18)).sums
    assert [([*each.columns], each.total) for each in sums] == [([0, 1, 2], pytest.approx(1))]
    assert not Constraints.find(values[:12, 3:], np.arange(15)).sums


@pytest.mark.parametrize("prefix", ["is_", "way_"])
def test_of_switches_that_exclude_each_other_one_is_on(prefix):
    switches = pd.DataFrame(np.eye(3)[np.arange(12) % 3]).add_prefix(prefix)
    found = estimate(GAUGES.join(switches)).frame.filter(regex=f"{prefix}._est").astype(float)
    assert (np.sort(found) == [0, 0, 1]).all()
