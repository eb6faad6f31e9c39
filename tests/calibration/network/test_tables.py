"""Every layout of a network gives each bore what it would get alone."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest

import fieldsteps
from data.simulate_bore import simulate_bore
from fieldsteps import InputError
from fieldsteps.runners.command import main

QUICK = {"structure": "linear", "max_evaluations": 1000}
NAMES = ["007", "7"]
BORES = {name: simulate_bore(years=7, seed=seed) for seed, name in enumerate(NAMES)}
LONG = pd.concat(BORES, names=["bore"]).reset_index("bore").reset_index(drop=True)
HEADS = LONG[["bore", "date", "head"]].dropna()
WEATHER = BORES["007"][["date", "rain", "evaporation"]]


def run(inputs, **settings):
    return fieldsteps.run("calibrate", inputs, QUICK, **settings)


@cache
def alone(name):
    return run(BORES[name]).frame["head_sim"].to_numpy()


def wide(series):
    return LONG.pivot(index="date", columns="bore", values=series).reset_index()


def saved(folder, **tables):
    for stem, table in tables.items():
        table.to_csv(folder / f"{stem}.csv", index=False)
    return [folder / f"{stem}.csv" for stem in tables]


def simulated(result, name):
    return result.frame.loc[result.frame["bore"] == name, "head_sim"].to_numpy()


def test_a_long_table_comes_back_as_it_was_with_each_bores_own_fit():
    table = LONG.sample(frac=1, random_state=0).assign(remark="seen")
    frame = run(table, bore_column="bore").frame
    pd.testing.assert_frame_equal(frame[table.columns], table)
    for name, rows in frame.sort_values("date").groupby("bore"):
        np.testing.assert_allclose(rows["head_sim"], alone(name), atol=1e-6)


def test_bores_and_dates_may_be_the_index():
    frame = run(LONG.set_index(["bore", "date"]), bore_column="bore").frame
    np.testing.assert_allclose(frame.loc["7", "head_sim"], alone("7"), atol=1e-6)


@pytest.mark.parametrize(
    "tables",
    [
        {"heads": HEADS, "weather": LONG.drop(columns="head")},
        {"heads": wide("head"), "rain": wide("rain"), "evaporation": wide("evaporation")},
        {"heads": wide("head"), "weather": LONG.drop(columns="head")},
        {"levels": HEADS, "rain": wide("rain"), "evaporation": wide("evaporation")},
    ],
    ids=["long", "wide", "wide heads", "wide weather"],
)
def test_each_bore_may_have_its_own_weather(tables, tmp_path):
    result = run(saved(tmp_path, **tables), bore_column="bore")
    assert result.tables["bores"]["bore"].tolist() == NAMES
    for name in NAMES:
        np.testing.assert_allclose(simulated(result, name), alone(name), atol=1e-6)


def test_a_file_of_heads_with_several_columns_needs_no_setting(tmp_path):
    heads = wide("head").rename(columns={"007": "North (ft)", "7": "P"})
    heads["North (ft)"] /= 0.3048
    result = run(saved(tmp_path, heads=heads, weather=WEATHER))
    assert result.tables["bores"][["bore", "unit"]].to_numpy().tolist() == [
        ["North", "ft"],
        ["P", "m"],
    ]
    np.testing.assert_allclose(simulated(result, "North") * 0.3048, alone("007"), atol=1e-4)
    assert "bores from 'North (ft), P'" in result.what_was_read()


def test_one_bore_can_be_picked_from_wide_tables(tmp_path):
    daily = {name: simulate_bore(years=7, every=1) for name in ["North", "South"]}
    heads, rain = (
        pd.DataFrame({name: x.set_index("date")[series].round(2) for name, x in daily.items()})
        for series in ["head", "rain"]
    )
    tables = {"heads": heads.reset_index(), "rain": rain.reset_index()}
    files = saved(tmp_path, **tables, evaporation=WEATHER.drop(columns="rain"))
    picked = run(files, head_column="North (heads)", rain_column="North (rain)").frame
    np.testing.assert_allclose(picked["head_sim"], simulated(run(files), "North"), atol=1e-6)


def test_one_wide_table_may_hold_the_weather_too():
    result = run(wide("head").merge(WEATHER), bore_column="bore")
    np.testing.assert_allclose(simulated(result, "007"), alone("007"), atol=1e-6)


@pytest.mark.parametrize("column", ["head", "date"])
@pytest.mark.parametrize("layout", ["one file", "two files"])
def test_a_bad_cell_fails_its_own_bore_and_loses_no_row(column, layout, tmp_path):
    table = (LONG if layout == "one file" else HEADS).astype({column: object})
    row = int(np.flatnonzero((table["bore"] == "7") & table["head"].notna())[5])
    table.iloc[row, table.columns.get_loc(column)] = "oops"
    files = {"heads": table} | ({} if layout == "one file" else {"weather": WEATHER})
    result = run(saved(tmp_path, **files), bore_column="bore")
    bores = result.tables["bores"].set_index("bore")
    assert bores.loc["7", "verdict"] == "failed"
    assert f"data row {row + 1:,}" in bores.loc["7", "reason"]
    assert any(warning.startswith("'7' failed") for warning in result.warnings)
    np.testing.assert_allclose(simulated(result, "007"), alone("007"), atol=1e-6)
    assert result.frame["head"].count() == len(HEADS)
    assert np.isnan(simulated(result, "7")).all()


def test_rows_without_a_bore_are_kept_and_reported():
    heads = HEADS.assign(bore=[None, *HEADS["bore"][1:]])
    result = run([heads, WEATHER], bore_column="bore")
    assert result.frame["head"].count() == len(HEADS)
    assert any("names no bore" in warning for warning in result.warnings)


def test_the_run_stops_if_no_bore_can_be_run():
    with pytest.raises(InputError, match=r"No bore could be run.*rain"):
        run(HEADS, bore_column="bore")


def test_heads_that_belong_to_no_bore_stop_the_run():
    with pytest.raises(InputError, match="belong to no bore"):
        run([HEADS.drop(columns="bore"), LONG.drop(columns="head")], bore_column="bore")


def test_pumps_get_their_distances_from_columns_or_from_their_own_rows(field):
    weather = field.weather.rename(columns={"pumping": "pumping_north"})
    weather["pumping_south"] = weather.index // 400 % 2 * 300
    locations = pd.DataFrame(
        {
            "well": ["B01", "B02", "South"],
            "lon": [5.0, "east", 5.0],
            "lat": [52.0, 52.0, 52.01],
            "distance to north (km)": [0.15, 0.4, None],
        }
    )
    heads = field.heads.query("bore <= 'B02'")
    result = run([heads, weather], structure="linear+theis", locations=locations)
    distances = result.tables["contributions"].set_index(["bore", "driver"])["distance"].dropna()
    # A hundredth of a degree of latitude is 1,113 m there.
    assert distances.to_dict() == {
        ("B01", "pumping_north"): 150,
        ("B01", "pumping_south"): pytest.approx(1113, abs=1),
        ("B02", "pumping_north"): 400,
    }
    assert any("'east'" in warning for warning in result.warnings)


def test_locations_may_be_a_projected_layer(tmp_path):
    geopandas = pytest.importorskip("geopandas")
    # The origin of the Dutch grid is a church tower in Amersfoort.
    points = geopandas.points_from_xy([155_000], [463_000], crs=28992)
    geopandas.GeoDataFrame({"bore": ["007"]}, geometry=points).to_file(tmp_path / "bores.gpkg")
    result = run(LONG, locations=tmp_path / "bores.gpkg")
    first, second = json.loads(result.files()["bores.geojson"])["features"]
    assert first["geometry"]["coordinates"] == pytest.approx([5.3872, 52.1552], abs=1e-4)
    assert (second["geometry"], second["properties"]["bore"]) == (None, "7")
    assert any("no position for '7'" in warning for warning in result.warnings)


@pytest.mark.filterwarnings("ignore:.*(truncated|laundered)")
def test_a_shapefile_keeps_its_distances_though_it_cuts_their_name_short(field, tmp_path):
    geopandas = pytest.importorskip("geopandas")
    bores = {"bore": ["B01"], "pumping_distance": [150]}
    points = geopandas.points_from_xy([5], [52], crs=4326)
    geopandas.GeoDataFrame(bores, geometry=points).to_file(tmp_path / "bores.shp")
    inputs = [field.heads.query("bore == 'B01'"), field.weather]
    result = run(inputs, structure="linear+theis", locations=tmp_path / "bores.shp")
    assert result.tables["contributions"]["distance"].dropna().tolist() == [150]


def test_formats_may_describe_the_heads_and_the_locations(tmp_path):
    (tmp_path / "own.toml").write_text(
        """
        [[format]]
        name = "agency"
        recognised_by = ["code", "reading"]
        head = "reading"
        [[format]]
        name = "register"
        files = "register.csv"
        easting = { column = "x", crs = "EPSG:28992" }
        """
    )
    register = pd.DataFrame({"code": NAMES, "x": [155_000, 156_000], "y": 463_000})
    heads = HEADS.rename(columns={"bore": "code", "head": "reading"})
    *inputs, locations = saved(tmp_path, export=heads, weather=WEATHER, register=register)
    result = run(inputs, bore_column="code", locations=locations, format=tmp_path / "own.toml")
    assert result.tables["bores"]["lon"][0] == pytest.approx(5.3872, abs=1e-4)
    assert result.frame.columns[:3].tolist() == ["code", "time", "reading"]
    assert not any("format" in warning for warning in result.warnings)


def test_a_table_of_pumps_under_the_same_header_affects_every_bore(field):
    pumping = field.weather[["date", "pumping"]].assign(bore="town")
    inputs = [field.heads.query("bore <= 'B02'"), field.weather.drop(columns="pumping"), pumping]
    result = run(inputs, structure="linear+theis", bore_column="bore")
    assert result.tables["bores"]["drawdown_upper"].gt(0).tolist() == [True, True]
    assert set(result.frame["bore"]) == {"B01", "B02"}


def test_inspect_names_the_bore_that_would_fail(tmp_path, capsys):
    table = LONG.astype({"rain": object})
    table.loc[len(table) - 1, "rain"] = "oops"
    main(["inspect", "calibrate", str(*saved(tmp_path, all=table)), "--bore-column", "bore"])
    assert "'7' would fail" in capsys.readouterr().out


def test_a_script_without_a_main_guard_fits_in_several_processes(tmp_path, monkeypatch):
    copies = [HEADS.query("bore == '007'").assign(bore=f"B{n}") for n in range(8)]
    saved(tmp_path, heads=pd.concat(copies), weather=WEATHER)
    (tmp_path / "script.py").write_text(
        "import multiprocessing, fieldsteps\n"
        f"fieldsteps.run('calibrate', ['heads.csv', 'weather.csv'], {QUICK}, bore_column='bore',"
        " output='out.csv')\n"
        "print(len(multiprocessing.active_children()))\n"
    )
    monkeypatch.setenv("FIELDSTEPS_THREADS", "2")
    script = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert script.stdout.split() == [b"2"], script.stderr
    heads = pd.read_csv(tmp_path / "out.csv")["head_sim"]
    np.testing.assert_allclose(heads, np.tile(alone("007"), 8), atol=1e-6)
