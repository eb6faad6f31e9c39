"""Other products' columns: which are attributes, of what kind, and what a reader calls them."""

import geopandas
import numpy as np
import pandas as pd
import pytest

from fieldsteps import DivideSettings, InputError, cluster_divides
from fieldsteps.divides.analysis import analyse
from fieldsteps.divides.inputs.combine import read
from fieldsteps.divides.inputs.modules import Module, module_named

IS_WET = np.arange(40) % 2 == 1
NOISE = np.random.default_rng(0).random((60, 40))
NO_ATTRIBUTES = {
    "HydroATLAS": "NEXT_DOWN NEXT_SINK MAIN_BAS SORT PFAF_ID DIST_SINK UP_AREA ENDO COAST ORDER_",
    "NHDPlus": "FromNode ToNode TerminalPa DnLevelPat UpHydroSeq FCODE StreamOrde Pathlength",
    "CAMELS": "sign_number_of_years ind_start_date sand_perc_missing country flow_perc_complete",
    "Caravan": "area_fraction_used_for_aggregation gauge_lat gauge_name",
    "StreamCat": "CatPctFull WsPctFullRp100 streamcat_WsAreaSqKm",
    "nwm-region-mgr": "is_donor ngen_areasqkm ngen_centroid_x",
    "any prefix": "attr_NEXT_DOWN vaa.fromnode enhd_TerminalPa sc_CatAreaSqKm our_is_donor toCOMID",
    "other networks": "DSContArea TerminalLink tosegment_nhm downstream ToHUC",
    "EStreams": "num_years_gaugingstation num_days_gaps duplicated_suspect missing_days",
    "other scores": "valKGE NSEcal KGEss lnNSE R2_val cor_calib ubRMSE objFunVal FHV_lstm",
    "other signatures": "Q_5 q95_mm_day obs_bfi 7Q10 zero_flow_days runoff_coeff TotalRR",
    "scores": "kge NSE nnse_cfe val_KGE pbias lstm_ungauged hbv",
    "signatures": "q_mean Q95 baseflow_index_landson slope_fdc runoff_ratio high_q_freq hfd_mean",
}
ATTRIBUTES = (
    "forest_coverage snow_flag twi_q50 moisture_index n_mean x_1 soil_texture_order_mean bfihost "
    "dis_m3_pyr run_mm_syr high_prec_freq coastal_plain dense_forest gauge_elevation area slope "
    "built_up_area lake_area_sqkm snow_melt_date glacier_recession_rate p_q95 ski_resort "
    "aspect_ratio DenseForest"
)


@pytest.fixture
def basins():
    ids = [f"{1000000 + 137 * n:08d}" for n in range(40)]
    return pd.DataFrame({"gauge_id": ids, "rain": 500 + 1000 * IS_WET + 50 * NOISE[-1]})


def with_noise(frame, names):
    return frame.assign(**dict(zip(names.split(), NOISE, strict=False)))


@pytest.mark.parametrize("product", NO_ATTRIBUTES)
def test_these_never_shape_the_clusters(run, basins, product):
    outcome = run(with_noise(basins, NO_ATTRIBUTES[product]), clusters=2)
    assert outcome.result.results["features"] == ["rain"]
    assert outcome.summary["unused"] == NO_ATTRIBUTES[product].split()


def test_attributes_with_like_names_are_kept(run, basins):
    features = run(with_noise(basins, ATTRIBUTES)).result.results["features"]
    assert features == ["rain", *ATTRIBUTES.split()]


def test_a_column_of_the_tables_own_ids_is_a_link_whatever_its_name(run, basins):
    ids = 7120000000 + 137 * np.arange(40)
    frame = basins.assign(gauge_id=ids, aval=np.append(ids[1:], 0), people=(1e7 * NOISE[0]).round())
    assert run(frame).result.results["features"] == ["rain", "people"]


def test_amounts_that_equal_short_ids_are_kept(run, basins):
    frame = basins.assign(gauge_id=np.arange(40), forest=(39 * NOISE[0]).round())
    assert run(frame).result.results["features"] == ["rain", "forest"]


@pytest.mark.parametrize(
    ("name", "first"), [("installed", 36526), ("RecordStart", 1950), ("survey_date", 20240101)]
)
def test_dates_stored_as_numbers_are_not_amounts(run, basins, name, first):
    days = (25 * NOISE[0]).round()
    frame = basins.assign(**{name: first + days}, melt_start=90 + days, people=36526 + days)
    frame = frame.assign(elev_start=1900 + days, snow_mm_year=2000 + days)
    assert run(frame).result.results["features"] == list(frame.columns.drop(["gauge_id", name]))


def test_scores_are_summarised_by_cluster(basins, tmp_path, artifact):
    frame = basins.assign(kge=np.where(np.arange(40) < 12, NOISE[0] - IS_WET, np.nan))
    for settings in [{"clusters": 2}, {"model": tmp_path / "model.npz"}]:
        folder = tmp_path / "again" if "model" in settings else tmp_path
        result = cluster_divides(frame, settings, folder)
        expected = result.groupby("cluster").kge.median()
        np.testing.assert_allclose(artifact(folder, "profiles.csv").kge, expected, rtol=1e-6)
        assert result.cluster_note.isna().all()


def test_signatures_are_clustered_on_when_asked_for(run, basins):
    frame = with_noise(basins.drop(columns="rain"), "q5 q95")
    with pytest.raises(InputError, match=r"q5 \(a flow signature\).*set features"):
        run(frame)
    assert run(frame, features="*").result.results["features"] == ["q5", "q95"]


@pytest.mark.parametrize(
    "name",
    [
        "lit_cl_smj",
        "ngen_isltyp_mode",
        "ours.mode.IVGTYP",
        "modeISLTYP",
        "soilClass",
        "landuse",
        "lit_cl_smj_x",
    ],
)
def test_class_codes_are_classes_whatever_their_prefix(run, basins, treatment, name):
    codes = (5 * NOISE[0]).round() * 100
    assert "one-hot, 6 classes" in treatment(run(basins.assign(**{name: codes})))[name]


@pytest.mark.parametrize(
    "name",
    [
        "ngen_aspect_circmean",
        "dem_aspect",
        "basin.mean.ASPECT_deg",
        "BasinAspect",
        "dem_aspect_circular_mean",
        "aspect_30m",
    ],
)
def test_aspect_is_a_direction_whatever_its_prefix(run, basins, name):
    aspect = (180 * IS_WET + 10 * NOISE[0] - 5) % 360
    clusters = run(basins[["gauge_id"]].assign(**{name: aspect}), clusters=2).frame.cluster
    assert clusters.groupby(IS_WET).nunique().tolist() == [1, 1]


def test_the_spread_of_aspect_is_an_amount(run, basins, treatment):
    assert "sine" not in treatment(run(basins.assign(std_aspect=90 * NOISE[0])))["std_aspect"]


@pytest.mark.parametrize(
    "pair", ["LNG_GAGE LAT_GAGE", "dec_long_va dec_lat_va", "LONG_CENT LAT_CENT", "POINT_X POINT_Y"]
)
def test_whatever_is_called_a_coordinate_places_the_divides(command, basins, tmp_path, pair):
    across, up = pair.split()
    frame = basins.assign(**{up: 35 + NOISE[0], across: -83 + NOISE[1]})
    frame.to_csv(tmp_path / "in.csv", index=False)
    assert command(tmp_path / "in.csv", "--clusters", 2, output="out.gpkg")[0] == 0
    np.testing.assert_allclose(geopandas.read_file(tmp_path / "out.gpkg").geometry.x, frame[across])


@pytest.mark.parametrize("name", ["v22_gage-10109001", "v1_gauge_01013500", "nhf_great_lakes"])
def test_every_published_attribute_has_a_plain_label(reference, name):
    settings = DivideSettings(clusters=2, max_clusters=2)
    source = read([reference / "divides" / f"{name}.gpkg"], settings)
    labels = [each.label for each in analyse(source, settings).result.clustering.divides.attributes]
    assert "soil conductivity" in labels and all(labels) and len(set(labels)) == len(labels)


def test_a_module_is_known_in_full_width_letters():
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "TOPMODEL")
    assert module_named(wide) == module_named("TOPMODEL") != Module("TOPMODEL", "TOPMODEL")
