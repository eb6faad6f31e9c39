"""From gauges to every divide, against the truth that the simulation planted."""

import io

import numpy as np
import pandas as pd
import pytest

from data.simulate_divides import simulate_divides, simulate_gauges
from fieldsteps import InputError, cluster_divides

CFE, TOPMODEL = "noah-owp-modular cfe-s", "noah-owp-modular topmodel"
TABLE, LANDSCAPES = simulate_divides(400)
CROSSWALK, GAUGES, TRUTH = simulate_gauges(TABLE)
CFE_ONLY = GAUGES[GAUGES.formulation == CFE].dropna(axis=1)
FAILED = set(GAUGES.gage_id[GAUGES.kge < 0.2])
IS_UNGAUGED = ~TABLE.divide_id.isin(CROSSWALK.divide_id)


def tables_of(outcome):
    ids = dict.fromkeys(["gage_id", "div_id", "donor", "donors", "distSpatials"], str)
    files = outcome.files()
    return {n: pd.read_csv(io.BytesIO(files[n]), dtype=ids) for n in files if n.endswith(".csv")}


@pytest.fixture(scope="module")
def outcome(run):
    return run(TABLE, gauges=GAUGES, crosswalk=CROSSWALK)


@pytest.fixture(scope="module")
def tables(outcome):
    return tables_of(outcome)


def test_ungauged_divides_get_the_planted_formulation_and_parameters(outcome):
    found, truth = outcome.frame[IS_UNGAUGED], TRUTH[IS_UNGAUGED]
    is_cfe = (found.formulation == CFE).to_numpy(bool)
    assert (is_cfe == (truth.advantage > 0)).mean() > 0.8
    assert np.corrcoef(found.MFSNO_estimate, truth.MFSNO)[0, 1] > 0.9
    assert (
        np.corrcoef(np.log(found.satdk_estimate[is_cfe]), np.log(truth.satdk[is_cfe]))[0, 1] > 0.85
    )
    assert found.szm_estimate[is_cfe].isna().all()
    assert "gains" in outcome.headline


def test_a_switch_is_never_averaged(outcome):
    switches = outcome.frame.is_aet_rootzone_estimate[IS_UNGAUGED].dropna()
    assert set(switches) == {0, 1}
    assert (switches == TRUTH.is_aet_rootzone[switches.index]).mean() > 0.75
    assert "is_aet_rootzone_lower" not in outcome.frame


def test_failed_calibrations_are_no_donors(outcome):
    assert FAILED and not FAILED & set(outcome.frame.donor)
    sound = CFE_ONLY[~CFE_ONLY.gage_id.isin(FAILED)]
    assert outcome.frame.satdk_upper.max() <= sound.satdk.max()


def test_a_divide_keeps_the_calibration_of_the_smallest_basin_that_holds_it(outcome):
    basins = CROSSWALK[CROSSWALK.gage_id.isin(set(GAUGES.gage_id) - FAILED)]
    assert basins.divide_id.duplicated().any()
    areas = basins.groupby("gage_id").areasqkm.transform("sum")
    own = basins.loc[areas.sort_values().index].drop_duplicates("divide_id")
    found = own.merge(outcome.frame).merge(GAUGES, on=["gage_id", "formulation"])
    assert len(found) == len(own)
    assert (found.donor == found.gage_id).all()
    assert (found.MFSNO_estimate == found.MFSNO).all()


def test_the_hand_off_gives_every_divide_nearly_its_own_estimates(outcome, tables):
    groups, assignment = tables["catchment_groups.csv"], tables["formulation_assignment.csv"]
    assert list(groups) == ["gage_id", "div_id"]
    assert list(assignment)[:2] == ["gage_id", "formulation"]
    assert set(groups.gage_id) == set(assignment.gage_id)
    given, found = groups.merge(assignment, how="left", validate="m:1"), outcome.frame
    assert given.div_id.tolist() == TABLE.divide_id.tolist()
    assert given.formulation.tolist() == found.formulation.tolist()
    assert given.is_aet_rootzone.equals(found.is_aet_rootzone_estimate.astype(float))
    assert ((given.MFSNO - found.MFSNO_estimate) ** 2).mean() < 0.01 * found.MFSNO_estimate.var()
    assert len(assignment) < len(groups)


def test_pairs_have_the_peers_layout_and_great_circle_kilometres(run):
    from pyproj import Geod

    gauges = pd.DataFrame({"divide_id": TABLE.divide_id, "q_mean": TRUTH.MFSNO})[:40]
    pairs = tables_of(run(TABLE, gauges=gauges))["pairs.csv"]
    assert (
        ",".join(pairs) == "divide_id,tag,donor,distSpatial,donors,distSpatials,distAttr,distAttrs"
    )
    assert (pairs.tag[:40] == "donor").all()
    assert (pairs.donors[40:].str.split(",").map(set).map(len) == 3).all()
    assert (pairs.donors.str.split(",").str[0] == pairs.donor).all()
    donors = TABLE.set_index("divide_id").loc[pairs.donor]
    metres = Geod(ellps="WGS84").inv(TABLE.X, TABLE.Y, donors.X, donors.Y)[2]
    assert pairs.distSpatial.tolist() == pytest.approx(np.asarray(metres) / 1000, abs=0.3)


def test_kriging_beats_the_simpler_methods_on_held_out_gauges(tables):
    skill = tables["skill.csv"].query("measure.str.startswith('r2')")
    best = skill.groupby(["method", "k"], dropna=False).skill.mean().groupby("method").max()
    assert best.idxmax() == "kriging"
    assert {"one_for_all", "nearest_gauge", "gower_1_donor", "gower_10_donors"} < set(best.index)
    assert skill.k.nunique() > 4


def test_the_gain_from_choosing_is_the_one_that_the_skill_shows(outcome):
    skill = outcome.result.regional.skill.query("target == 'formulation'").set_index("method").skill
    gain = outcome.result.results["formulation_gain"]
    assert gain == pytest.approx(skill["kriging"] - skill["one_for_all"])


def test_nested_basins_cannot_vouch_for_each_other(run):
    # Each pair of gauges shares its divides and its value, which is pure noise.
    twins = pd.concat([CROSSWALK, CROSSWALK.assign(gage_id=CROSSWALK.gage_id + "b")])
    ids = CROSSWALK.gage_id.unique()
    noise = np.tile(np.random.default_rng(0).normal(size=len(ids)), 2)
    gauges = pd.DataFrame({"gage_id": [*ids, *(ids + "b")], "q_mean": noise})
    outcome = run(TABLE, gauges=gauges, crosswalk=twins)
    assert outcome.result.regional.skill.skill.max() < 0.1


def test_a_basins_divides_count_by_their_area(run):
    crosswalk = pd.DataFrame({"gage_id": "a", "id": ["cat-1", "cat-2"], "areasqkm": [9, 1]})
    basins = run(TABLE, crosswalk=crosswalk).result.regional.basins
    expected = [0.9, 0.1] @ basins.region.catchments(np.arange(2)).features
    assert basins.catchments.features[0] == pytest.approx(expected)


def test_one_formulation_serves_all_when_the_gain_is_noise(run):
    noise = np.random.default_rng(0).normal(0.7, 0.05, (120, 3)) + np.array([0, 0.02, 0])
    scores = pd.DataFrame(noise, columns=["cfe", "hbv", "lstm"]).assign(id=TABLE.divide_id[:120])
    outcome = run(TABLE, gauges=scores.rename(columns={"id": "divide_id"}))
    assert set(outcome.frame.formulation) == {"hbv"}
    assert "within noise" in outcome.headline
    assert tables_of(outcome)["formulation_assignment.csv"].formulation.tolist() == ["hbv"]


def test_a_landscape_without_gauges_is_flagged_named_and_first_to_calibrate(run):
    bare = TABLE.divide_id[LANDSCAPES == 3]
    its_gauges = set(CROSSWALK.gage_id[CROSSWALK.divide_id.isin(bare)])
    gauges = CFE_ONLY[~CFE_ONLY.gage_id.isin(its_gauges)]
    outcome = run(TABLE, gauges=gauges, crosswalk=CROSSWALK, clusters=6)
    flags = outcome.frame.unlike_donors
    assert flags[bare.index].mean() > 0.5 > 0.05 > flags.drop(bare.index).mean()
    ranked = outcome.result.regional.next_gauges.gage_id
    assert ranked[0] in its_gauges
    assert set(ranked) == set(CROSSWALK.gage_id) - set(gauges.gage_id)

    alone = run(TABLE, crosswalk=CROSSWALK[~CROSSWALK.gage_id.isin(its_gauges)], clusters=6)
    cluster = alone.frame.cluster[bare.index].mode()[0]
    assert alone.result.results["clusters_without_gauge"] == [cluster]
    assert "donor" not in alone.frame
    assert tables_of(alone)["gauges_to_calibrate.csv"].cluster[:5].nunique() == 5


@pytest.mark.parametrize("settings", [{}, {"gauges": CFE_ONLY, "crosswalk": CROSSWALK}])
def test_a_divide_without_attributes_takes_its_neighbours_group(run, settings):
    near = TABLE[IS_UNGAUGED].iloc[0]
    lacking = pd.DataFrame({"divide_id": ["cat-0"], "X": near.X + 1e-5, "Y": near.Y})
    outcome = run(pd.concat([TABLE, lacking], ignore_index=True), **settings)
    tables = tables_of(outcome)
    given, key = tables["catchment_groups.csv"], "gage_id"
    if settings:
        given, key = given.merge(tables["formulation_assignment.csv"]), "MFSNO"
    given = given.set_index("div_id")[key].astype(float)
    assert given["cat-0"] == pytest.approx(given[near.divide_id], rel=0.01)
    assert any("cat-0" in text and "catchment_groups.csv" in text for text in outcome.warnings)


def test_a_saved_map_gives_the_same_result_through_the_command(outcome, command, tmp_path):
    (tmp_path / "model.npz").write_bytes(outcome.files()["model.npz"])
    TABLE.to_parquet(tmp_path / "in.parquet")
    flags = ["--model", tmp_path / "model.npz"]
    for name, table in {"gauges": GAUGES, "crosswalk": CROSSWALK}.items():
        table.sample(frac=1, random_state=0).to_csv(tmp_path / f"{name}.csv", index=False)
        flags += [f"--{name}", tmp_path / f"{name}.csv"]
    status, printed = command(tmp_path / "in.parquet", *flags)
    assert status == 0
    assert "score from 'kge'" in printed
    found = pd.read_parquet(tmp_path / "out.parquet")
    assert found.donor.tolist() == outcome.frame.donor.tolist()
    assert found.MFSNO_estimate.tolist() == pytest.approx(outcome.frame.MFSNO_estimate, abs=1e-3)


def test_an_earlier_runs_columns_are_no_attributes(outcome, run):
    assert run(outcome.frame).result.results["features"] == outcome.result.results["features"]


@pytest.mark.parametrize("count", [1, 2, 6])
@pytest.mark.parametrize("divides", [6, 400])
def test_a_handful_of_gauges_still_serves_every_divide(run, count, divides):
    gauges = CFE_ONLY[:count].assign(gage_id=TABLE.divide_id[:count], kge=0.8)
    outcome = run(TABLE[:divides].drop(columns=["X", "Y"]), gauges=gauges, clusters=None)
    assert outcome.frame.MFSNO_estimate.between(gauges.MFSNO.min(), gauges.MFSNO.max()).all()
    assert any("cannot be tested" in text for text in outcome.warnings) == (count < 5)
    assert len(tables_of(outcome)["catchment_groups.csv"]) == divides


def test_no_good_calibration_is_an_error_until_the_limit_is_lowered(run):
    settings = {"gauges": CFE_ONLY.assign(kge=0.1), "crosswalk": CROSSWALK}
    with pytest.raises(InputError, match="Set min_score"):
        run(TABLE, **settings)
    assert run(TABLE, min_score=0, **settings).result.counts["donors"] == len(CFE_ONLY)


def test_names_in_the_gauges_stay_text_in_the_report(run):
    gauges = CFE_ONLY.assign(formulation="<i>a</i>").rename(columns={"satdk": "<u>b</u>"})
    page = run(TABLE, gauges=gauges, crosswalk=CROSSWALK).files()["report.html"].decode()
    assert "&lt;u&gt;b" in page
    assert "<i>" not in page and "<u>" not in page


def test_more_gauges_than_the_limit_are_refused(run):
    table = pd.DataFrame({"divide_id": range(10_001), "rain": 1.5})
    with pytest.raises(InputError, match="limits are 10,000"):
        run(table, gauges=table[["divide_id"]].assign(q_mean=2.5))


def test_real_signatures_are_estimated_at_basins_that_were_never_given(reference):
    folder = reference / "divides" / "gauges"
    truth = pd.read_csv(folder / "us_signatures.csv", index_col=0)  # which loses the leading zeros
    is_given = np.arange(len(truth)) % 5 == 0
    found = cluster_divides(folder / "us_attributes.csv", {"gauges": truth[is_given]})[~is_given]
    truth = truth[~is_given].set_axis(found.index)
    correlations = [found[f"{n}_estimate"].corr(truth[n], method="spearman") for n in truth]
    covered = [truth[n].between(found[f"{n}_lower"], found[f"{n}_upper"]).mean() for n in truth]
    assert np.mean(correlations) > 0.75
    assert 0.85 < np.mean(covered) < 0.95


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_many_estimates_join_a_table_that_keeps_its_index_and_geometry(run):
    import geopandas

    points = geopandas.points_from_xy(TABLE.X, TABLE.Y, crs=4326)
    table = geopandas.GeoDataFrame(TABLE, geometry=points)[:30].set_axis([7] * 30)
    values = np.random.default_rng(0).uniform(1, 2, (4, 40))
    gauges = pd.DataFrame(values).add_prefix("p").assign(divide_id=TABLE.divide_id[:4])
    found = run(table, gauges=gauges, score_column="none").frame
    assert found.crs == table.crs
    assert found.index.equals(table.index)
    assert found.p39_estimate.tolist()[:4] == values[:, 39].tolist()


def test_a_basin_calibrated_with_one_formulation_keeps_it(run):
    gauges = GAUGES.iloc[[0, 1, 2, 3, 4, 54, 55]].assign(gage_id=TABLE.divide_id[:7].tolist())
    found = run(TABLE[:40], gauges=gauges).frame[:7]
    assert found.formulation.tolist() == 5 * [CFE] + 2 * [TOPMODEL]
    assert found.MFSNO_estimate.tolist() == gauges.MFSNO.tolist()


def test_a_formulation_that_fails_everywhere_is_never_chosen(run):
    scores = {"divide_id": TABLE.divide_id[:8], "cfe": 4 * [0.8] + 4 * [-2], "linear": 0.1}
    outcome = run(TABLE[:40], gauges=pd.DataFrame(scores))
    assert set(outcome.frame.formulation) == {"cfe"}
    assert any("too poor scores: linear" in text for text in outcome.warnings)


def test_one_gauge_makes_no_attribute_telling(tmp_path):
    divides = pd.DataFrame({"divide_id": ["a", "b", "c"], "rain": [500, 700, 1200]})
    gauges = pd.DataFrame({"divide_id": ["a"], "q_mean": [1.5]})
    result = cluster_divides(divides, {"gauges": gauges}, tmp_path)
    assert result.q_mean_estimate.tolist() == [1.5] * 3
    assert "most telling" not in (tmp_path / "report.html").read_text(encoding="utf-8")
