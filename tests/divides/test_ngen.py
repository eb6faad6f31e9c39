"""From a simulated fabric and its calibrations to what ngen and nwm-msw-mgr read."""

import json
import zipfile

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest

import fieldsteps
from fieldsteps import DivideSettings, InputError
from fieldsteps.divides.inputs.combine import read
from fieldsteps.divides.inputs.gauges.tables import read_gauged
from fieldsteps.divides.inputs.positions import find_places

#: Six rivers of five divides, 100 km apart. In each, 1 and 2 join above 0, and 3 and 4 above 2.
RIVER, PART = np.divmod(np.arange(30), 5)
IDS = 500 + np.arange(30)
BELOW = np.where(PART == 0, np.nan, IDS - PART + 2 * (PART > 2))
NUMBERS = [f"0720000{n}" for n in range(5)]
GAUGES = pd.DataFrame(
    {"gage_id": NUMBERS, "formulation": "NOM cfe-s", "kge": 0.7, "b": np.linspace(3.1, 6.3, 5)}
).assign(smcmax=[0.31, 0.45, 0.38, 0.35, 0.41], MP=[8.5, 9.5, 7.5, 9.1, 8.2])


def write_fabric(path, version="nhf", rows=slice(None)):
    """The gauges are at the first five rivers' divide 2."""
    points = geopandas.points_from_xy(1e5 * RIVER + 3e3 * PART, 2e6 + 0 * PART, crs=5070)
    values = np.random.default_rng(0).random((2, 30))
    divides = geopandas.GeoDataFrame({"rain": values[0], "clay": values[1]}, geometry=points)
    if version == "nhf":
        layers = {
            "divides": divides.assign(div_id=IDS, area_sqkm=10.0)[rows],
            "flowpaths": pd.DataFrame({"fp_id": IDS + 1, "div_id": IDS, "fp_to_id": BELOW + 1}),
            "gages": pd.DataFrame({"site_no": NUMBERS, "div_id": IDS[2:25:5]}),
        }
    else:
        cats, paths = ([f"{kind}-{n}" for n in IDS] for kind in ["cat", "wb"])
        nexuses = ["tnx-1" if np.isnan(n) else f"nex-{n:.0f}" for n in BELOW]
        layers = {
            "divides": divides.assign(divide_id=cats, areasqkm=10.0)[rows],
            "flowpaths": pd.DataFrame({"id": paths, "toid": nexuses, "divide_id": cats}),
            "nexus": pd.DataFrame({"id": [f"nex-{n}" for n in IDS], "toid": paths}),
            "flowpath-attributes": pd.DataFrame({"id": paths[2:25:5], "gage": NUMBERS}),
        }
    for name, layer in layers.items():
        pyogrio.write_dataframe(layer, path, layer=name)
    return path


def realization(*modules, **model_params):
    def module(kind):
        params = {"model_type_name": kind, "init_config": f"./{kind}/{{{{id}}}}.ini"}
        given = {"model_params": model_params[kind]} if kind in model_params else {}
        return {"name": "bmi_c", "params": params | given}

    formulations = [
        {"name": "bmi_multi", "params": {"modules": [*map(module, ["SLOTH", *each.split()])]}}
        for each in modules
    ]
    forcing = {"path": "./forcing/", "file_pattern": "{{id}}.csv"}
    content = {"global": {"formulations": formulations, "forcing": forcing}}
    return json.dumps(content | {"time": {"output_interval": 3600}})


@pytest.fixture(scope="module")
def fabric(tmp_path_factory):
    return write_fabric(tmp_path_factory.mktemp("fabric") / "nhf.gpkg")


@pytest.fixture(scope="module")
def region(fabric):
    return divides(fabric, gauges=GAUGES)


def divides(path, **settings):
    return fieldsteps.run("divides", path, **{"clusters": 2, "max_clusters": 2} | settings)


def gauged(path, **settings):
    settings = DivideSettings(**settings)
    catchments = read([path], settings)
    return read_gauged(catchments, settings, find_places(catchments)[0])


def basins(found):
    areas = found.crosswalk.areas.toarray()
    return {
        g: np.flatnonzero(a).tolist() for g, a in zip(found.crosswalk.gauges, areas, strict=True)
    }


@pytest.mark.parametrize(
    ("version", "outlet"), [("nhf", 525), ("2.2", "wb-525"), ("2.2", "cat-525")]
)
def test_basins_are_traced_from_the_fabrics_gauges_or_from_outlets(tmp_path, version, outlet):
    path = write_fabric(tmp_path / "fabric.gpkg", version)
    expected = {gauge: [5 * n + 2, 5 * n + 3, 5 * n + 4] for n, gauge in enumerate(NUMBERS)}
    assert basins(gauged(path, gauges=GAUGES)) == basins(gauged(path, crosswalk=path)) == expected
    outlets = pd.DataFrame({"gage_id": NUMBERS[:1], "outlet": [outlet]})
    moved = expected | {NUMBERS[0]: [25, 26, 27, 28, 29]}
    assert basins(gauged(path, gauges=GAUGES, crosswalk=outlets)) == moved
    assert basins(gauged(path, gauges=GAUGES.merge(outlets.astype(str), how="left"))) == moved


@pytest.mark.parametrize(
    ("file", "gauge", "km2"),
    [("v22_gage-10109001.gpkg", "10109001", 633), ("v1_gauge_01013500.gpkg", "01013500", 2259)],
)
def test_a_traced_basin_has_the_area_that_its_fabric_states(reference, file, gauge, km2):
    found = gauged(reference / "divides" / file, gauges=GAUGES[:1].assign(gage_id=gauge))
    assert found.crosswalk.areas.sum() == pytest.approx(km2, rel=0.005)


def test_the_layers_of_the_network_are_among_what_was_read(region):
    read = {(each["file"], each["role"], each["column"]) for each in region.summary["read"]}
    assert ("nhf.gpkg, layer flowpaths", "downstream", "fp_to_id") in read
    assert ("nhf.gpkg, layer gages", "gauge", "site_no") in read


def test_a_basin_far_from_its_stated_area_is_named(fabric):
    found = gauged(fabric, gauges=GAUGES.assign(drainage_area_km2=[300, 45, 30, 31, np.nan]))
    assert found.crosswalk.gauges == NUMBERS[1:]
    assert "07200000 (30 km² for 300)" in found.warnings[0] and "07200001" in found.warnings[1]


def test_a_basin_in_distant_pieces_is_left_out(fabric):
    crosswalk = pd.DataFrame({"gage_id": np.array(NUMBERS * 2)[RIVER], "div_id": IDS})
    found = gauged(fabric, gauges=GAUGES, crosswalk=crosswalk)
    assert found.crosswalk.gauges == NUMBERS[1:]
    assert "pieces far apart: 07200000" in found.warnings[0]


@pytest.mark.parametrize("fault", ["area", "pieces", "two outlets", "no basin"])
def test_a_gauge_that_is_left_out_is_named_once(fabric, fault):
    split = pd.DataFrame({"gage_id": np.array(NUMBERS * 2)[RIVER], "div_id": IDS})
    settings = {
        "area": {"gauges": GAUGES.assign(drainage_area_km2=[300, 30, 30, 30, 30])},
        "pieces": {"crosswalk": split},
        "two outlets": {"crosswalk": pd.DataFrame({"gage_id": NUMBERS[0], "outlet": [520, 525]})},
        "no basin": {"crosswalk": split[split.gage_id != NUMBERS[0]]},
    }[fault]
    found = gauged(fabric, **{"gauges": GAUGES} | settings)
    notes = [*found.warnings, *(note for source in found.sources for note in source.warnings)]
    [note] = [note for note in notes if NUMBERS[0] in note]
    assert ("no basin" in note) == (fault == "no basin")


def test_a_long_table_and_the_best_of_several_runs_equal_the_plain_table(fabric):
    worse = GAUGES.assign(kge=0.5, b=9.5)
    runs = pd.concat([worse.assign(run=1), GAUGES.assign(run=2)])
    long = runs.drop(columns="kge").melt(["gage_id", "formulation", "run"], var_name="param")
    for settings in [
        {"gauges": runs},
        {"gauges": runs.drop(columns="run")},
        {"gauges": runs[["gage_id", "formulation", "run", "kge"]], "parameters": long},
        {"gauges": runs.melt(["gage_id", "formulation", "run", "kge"], var_name="param")},
    ]:
        found = gauged(fabric, **settings)
        assert found.parameters.to_dict("list") == GAUGES[["b", "smcmax", "MP"]].to_dict("list")
        assert found.scores.tolist() == [0.7] * 5
        assert "best of several runs at 5 gauges" in found.sources[0].warnings[-1]


def test_calibrated_realizations_are_read_and_written_back(fabric, tmp_path):
    (folder := tmp_path / "calibrated").mkdir()
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for row in GAUGES.itertuples():
            given = {"SLOTH": {"z": 0.0}, "CFE": {"b": row.b}, "NoahOWP": {"MP": row.MP, "b": 0.5}}
            given["CFE"]["giuh"] = [0.6, 0.4]
            text = realization("NoahOWP CFE", **given)
            (folder / f"gage-{row.gage_id}.json").write_text(text)
            archive.writestr(f"USGS_{row.gage_id}/realization_20240115.json", text)
    table = gauged(fabric, parameters=tmp_path / "all.zip").parameters
    assert table["CFE.b"].tolist() == GAUGES.b.tolist() and len(table.columns) == 3
    (tmp_path / "template.json").write_text(realization("NoahOWP CFE"))
    outcome = divides(fabric, parameters=folder, realization=tmp_path / "template.json")
    written = json.loads(outcome.files()["realization.json"])["catchments"]["cat-523"]
    assert written["forcing"] == {"path": "./forcing/cat-523.csv"}
    assert any("lists or text: giuh" in text for text in outcome.warnings)
    _, noah, cfe = (m["params"] for m in written["formulations"][0]["params"]["modules"])
    assert (noah["model_params"], cfe["model_params"]) == ({"MP": 8.2, "b": 0.5}, {"b": 6.3})


def test_the_realization_gives_each_divide_its_groups_model(tmp_path):
    path, template = write_fabric(tmp_path / "v22.gpkg", "2.2"), tmp_path / "template.json"
    template.write_text(realization("NoahOWP CFE", "NoahOWP TOPMODEL", CFE={"Kn": 0.03}))
    other = GAUGES[4:].drop(columns=["b", "smcmax"]).assign(formulation="noah topmodel", szm=0.02)
    gauges = pd.concat([GAUGES[:4].assign(mine=1.5), other])
    outcome = divides(path, gauges=gauges, realization=template)
    files = outcome.files()
    content = json.loads(files["realization.json"])
    groups = outcome.tables["catchment_groups"].merge(outcome.tables["formulation_assignment"])
    assert list(content["catchments"]) == [f"cat-{n}" for n in IDS]
    assert len(content["global"]["formulations"]) == 1 and "time" in content
    for row in groups.itertuples():
        entry = content["catchments"][row.div_id]
        _, noah, runoff = (m["params"] for m in entry["formulations"][0]["params"]["modules"])
        kind = "CFE" if "cfe" in row.formulation else "TOPMODEL"
        expected = {"Kn": 0.03, "b": row.b, "maxsmc": row.smcmax}
        assert runoff["model_params"] == (expected if kind == "CFE" else {"szm": 0.02})
        assert runoff["init_config"] == f"./{kind}/{row.div_id}.ini"
        assert noah["model_params"] == {"MP": row.MP}
        assert entry["forcing"] == {"path": f"./forcing/{row.div_id}.csv"}
    assert any("lacks these parameters of NOM cfe-s: mine" in text for text in outcome.warnings)
    assert b"nwm-msw-mgr" not in files["report.html"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (realization("TOPMODEL"), "no formulation of template.json has those modules"),
        ('{"catchments": {}}', "no global.formulations"),
        (realization("CFE").replace("model_type_name", "x"), "not BMI modules"),
        ("{", "not JSON"),
    ],
)
def test_a_template_that_cannot_serve_is_refused(fabric, region, tmp_path, text, message):
    (tmp_path / "template.json").write_text(text)
    with pytest.raises(InputError, match=message):
        divides(fabric, model=region, realization=tmp_path / "template.json")


def test_the_pair_has_nwm_msw_mgrs_names_or_the_run_says_which_it_lacks(fabric, region):
    table = region.tables["formulation_assignment"]
    assert list(table) == ["gage_id", "formulation", "b", "maxsmc", "MP"]
    assert {*table.formulation} == {"noah-owp-modular cfe-s"}
    assert not any("nwm-msw-mgr" in text for text in region.warnings)
    said = " ".join(divides(fabric, gauges=GAUGES.assign(formulation="CFE", z=1.5)).warnings)
    assert "will stop at CFE" in said and "ignore these parameters of CFE: MP, z" in said


@pytest.mark.parametrize("rows", [slice(25, 30), slice(2, 3)])
def test_a_saved_model_gives_any_part_its_regional_estimates(region, tmp_path, rows):
    path = write_fabric(tmp_path / "part.gpkg", rows=rows)
    expected = region.frame[rows].loc[:, "donor":].reset_index(drop=True)
    for settings in [{}, {"gauges": GAUGES}]:
        part = divides(path, model=region, **settings)
        pd.testing.assert_frame_equal(part.frame.loc[:, "donor":], expected, rtol=1e-4)
    assert part.tables["catchment_groups"].div_id.tolist() == [*map(str, IDS[rows])]
    assert b"gauges are the saved model" in part.files()["report.html"]


def test_a_saved_model_follows_other_coordinates_and_knows_its_own_divides(fabric, region):
    table = geopandas.read_file(fabric, layer="divides")
    found = divides(table.to_crs(4326), model=region).frame
    assert found.b_estimate.tolist() == pytest.approx(region.frame.b_estimate, rel=1e-3)
    other = divides(table.assign(rain=table.clay, clay=table.rain), model=region)
    assert any("Estimated as ungauged: 15 divides" in text for text in other.warnings)
