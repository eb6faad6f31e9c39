"""A setting wins, every file is used, and each stop's advice leads to the right answer."""

import re

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest

import fieldsteps
from fieldsteps import DivideSettings, InputError
from fieldsteps.divides.analysis import read_series
from fieldsteps.divides.inputs.combine import group_tables, read
from fieldsteps.divides.inputs.gauges.tables import read_gauged
from fieldsteps.runners.command import main

ROWS = np.arange(30)
NOISE = np.random.default_rng(2).random((4, 30))
HEIGHTS = 440 + 900 * (ROWS % 3) + ROWS


@pytest.fixture
def basins():
    return pd.DataFrame(
        {
            "gauge_id": [f"{7100000 + 10 * n:08d}" for n in ROWS],
            "rain": (600 + 400 * (ROWS % 3) + 50 * NOISE[0]).round(1),
            "pet": (900 - 200 * (ROWS % 3) + 50 * NOISE[1]).round(1),
            "forest": NOISE[2].round(3),
        }
    )


@pytest.fixture
def gauges(basins):
    return basins[["gauge_id"]].assign(kge=0.7 + NOISE[3] / 10, X1=basins.rain / 2)


@pytest.fixture
def save(tmp_path):
    def save(name, content, **options):
        text = content if isinstance(content, str) else content.to_csv(index=False, **options)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.fixture
def advised(save):
    """The format that a stop or a warning dictates."""

    def advised(message, column=""):
        lines = re.search(r'the lines (.*?["\]]) and (\w+ = (?:\{.*?\}|".*?"))', str(message))
        return save("advised.toml", "\n".join(lines.groups()).replace("COLUMN", column))

    return advised


def divides(*inputs, **settings):
    quick = {} if "model" in settings else {"clusters": 3, "max_clusters": 3}
    return fieldsteps.run("divides", list(inputs), **quick | settings)


def values(outcome):
    return {a.name: a.values.tolist() for a in outcome.result.clustering.divides.attributes}


def gauged(basins, **settings):
    settings = DivideSettings(**settings)
    return read_gauged(read([basins], settings), settings)


def stop(call, *inputs, **settings):
    with pytest.raises(InputError) as error:
        call(*inputs, **settings)
    return str(error.value)


@pytest.mark.parametrize("prefix", ["gage-", "Gages-", "gauge_", "USGS ", "usgs_"])
def test_a_prefix_to_a_gauges_number_is_ignored(basins, gauges, prefix):
    prefixed = gauges.assign(gauge_id=prefix + gauges.gauge_id)[::-1]
    found = gauged(basins, gauges=prefixed)
    assert found.crosswalk.gauges == [*basins.gauge_id]
    assert found.parameters.X1.tolist() == [*gauges.X1]
    assert values(divides(basins, prefixed))["X1"] == [*gauges.X1]


def test_serial_days_are_no_attributes_and_unknown_ones_are_pointed_out(basins):
    days = 30_000 + (9000 * NOISE).round()
    outcome = divides(basins.assign(record_begins=days[0], commissioned=days[1], alku=days[2]))
    assert list(values(outcome)) == ["rain", "pet", "forest", "alku"]
    assert "spreadsheet's dates: alku. If they are, set exclude" in " ".join(outcome.warnings)


def test_the_report_claims_to_know_nesting_only_with_a_crosswalk(basins, gauges):
    crosswalk = basins[["gauge_id"]].assign(divide_id=basins.gauge_id)
    without, given = (
        divides(basins, gauges=gauges, crosswalk=table).files()["report.html"].decode()
        for table in (None, crosswalk)
    )
    assert "not known which basins nest" in without and "held out together" not in without
    assert "nested basins held out together" in given


def test_typed_files_have_their_one_plain_reading(basins, save):
    streams = np.where(ROWS % 7 == 4, 1.125, ROWS % 11 + 2)
    typed = basins.assign(height=[f"{n:,}" for n in HEIGHTS], streams=[f"{n:g}" for n in streams])
    outcome = divides(save("a.csv", typed.to_csv(index=False) + "\nSource: state survey 2019\n"))
    assert values(outcome)["height"] == [*HEIGHTS] and values(outcome)["streams"] == [*streams]


@pytest.mark.parametrize(("mark", "scale"), [("point", 1), ("comma", 1000)])
def test_decimal_mark_settles_a_doubtful_column_in_a_join(basins, save, mark, scale):
    heights = basins[["gauge_id"]].assign(height=[f"1,{100 + n}" for n in ROWS])
    files = save("a.csv", basins), save("b.csv", heights)
    assert "decimal_mark" in stop(divides, *files)
    own = save("own.toml", f'files = "b.csv"\ndecimal_mark = "{mark}"')
    for settings in [{"decimal_mark": mark}, {"format": own}]:
        assert values(divides(*files, **settings))["height"] == [*(1100 + ROWS) / scale]


def test_one_files_code_for_missing_is_a_value_in_another(basins, save):
    files = [
        save(f"{n}.csv", basins[["gauge_id"]].assign(**{n: HEIGHTS % 7 + k}))
        for k, n in enumerate("ab")
    ]
    found = values(divides(*files, format=save("own.toml", 'files = "a.csv"\nmissing = "3"')))
    assert np.isnan(found["a"]).tolist() == [*(HEIGHTS % 7 == 3)] and found["b"] == [
        *HEIGHTS % 7 + 1
    ]


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("statistic", ["sum", "mean"])
def test_a_summary_without_an_id_stops_the_run(basins, save, advised, statistic, has_ids):
    basins = basins if has_ids else basins.drop(columns="gauge_id")
    frame = pd.concat([basins, basins[["rain", "pet", "forest"]].agg([statistic]).round(3)])
    for table in (save("a.csv", frame), frame.reset_index(drop=True)):
        message = stop(divides, table)
        assert f"hold the {statistic} of the other rows" in message
        clusters = divides(table, format=advised(message)).frame.cluster
        assert clusters.tolist() == [*divides(basins).frame.cluster, pd.NA]
        assert "set id_column to none" in message
        assert divides(table, id_column="none").frame.cluster.notna().all()


def test_a_sum_with_an_id_stays_with_a_warning(basins, save, advised):
    total = basins[["rain", "pet", "forest"]].agg(["sum"]).assign(gauge_id="Yhteensä")
    path = save("a.csv", pd.concat([basins, total]))
    outcome = divides(path)
    assert outcome.frame.cluster.notna().all() and "data row 31" in outcome.warnings[0]
    clusters = divides(path, format=advised(outcome.warnings[0])).frame.cluster
    assert clusters.tolist() == [*divides(basins).frame.cluster, pd.NA]


@pytest.mark.parametrize(
    "setting",
    [
        {"id_column": "gauge_idd"},
        {"features": "rain,pett"},
        {"exclude": "pett"},
        {"class_columns": "pett"},
        {"score_column": "kge,kgee"},
    ],
)
def test_a_misspelt_setting_stops_with_a_saved_model_too(basins, gauges, setting):
    for model in [{}, {"model": divides(basins)}]:
        message = stop(divides, basins, gauges=gauges, **setting, **model)
        assert f"Setting {next(iter(setting))} names" in message and "Did you mean" in message


def test_a_setting_that_cannot_win_stops(basins, gauges):
    assert "needs pet" in stop(divides, basins, model=divides(basins), exclude="pet")
    assert "min_score needs" in stop(divides, basins, min_score=0.5)
    signatures = gauges.drop(columns="kge")
    assert "min_score needs" in stop(divides, basins, gauges=signatures, min_score=0.5)


def test_class_columns_may_name_a_parameter(basins, gauges):
    gauges = gauges.assign(routing=[0.5, 1.5] * 15)
    estimates = divides(basins, gauges=gauges[:20], class_columns="rout*").frame.routing_estimate
    assert set(estimates) == {0.5, 1.5}


def test_a_file_that_adds_nothing_stops_the_run(basins, save):
    first = save("a.csv", basins)
    assert "b.csv has no rows" in stop(divides, first, save("b.csv", basins[:0]))
    assert "b.csv adds no column" in stop(divides, first, save("b.csv", basins[["gauge_id"]]))
    outcome = divides(first, save("b.csv", basins[["gauge_id"]].assign(country="US")))
    assert set(outcome.frame.country) == {"US"} and "b.csv gives no attr" in outcome.warnings[0]


def test_columns_without_a_role_never_stop_a_run(basins, gauges, save):
    untidy = ["1.5", "2..5", *["3.5"] * 28]
    extra = pd.DataFrame(dict.fromkeys(range(4), untidy)).set_axis(
        ["", "Notes", "Notes", "nse"], axis=1
    )
    frame = pd.concat([basins, extra], axis=1)
    expected = divides(basins, gauges=gauges).frame
    for table in (save("a.csv", frame), frame.drop(columns="")):
        found = divides(table, gauges=gauges.assign(rmse=untidy)).frame
        assert found.cluster.equals(expected.cluster)
        assert found.X1_estimate.equals(expected.X1_estimate)


def test_a_repeated_attribute_counts_once(basins):
    assert values(divides(basins[[*basins, "rain"]])) == values(divides(basins))


def test_an_unreadable_attribute_can_be_excluded_or_its_word_called_missing(basins):
    frame = basins.assign(forest=basins.forest.astype(str).mask(ROWS == 3, "cleared"))
    message = stop(divides, frame)
    assert "missing_values" in message and "set exclude" in message
    assert list(values(divides(frame, exclude="forest"))) == ["rain", "pet"]
    found = values(divides(frame, missing_values="cleared"))["forest"]
    np.testing.assert_array_equal(found, basins.forest.mask(ROWS == 3))


def test_a_column_in_two_units_can_be_excluded(basins):
    regions = [
        basins[rows].rename(columns={"rain": f"rain ({unit})"})
        for rows, unit in [(ROWS < 15, "mm"), (ROWS >= 15, "in")]
    ]
    assert "set exclude" in stop(divides, *regions)
    assert values(divides(*regions, exclude="rain")) == values(divides(basins, exclude="rain"))


def test_a_format_gives_every_role_of_a_table_without_a_header(basins, save):
    frame = basins.assign(e=500_000 + 1e4 * NOISE[0], n=7e6 + 1e4 * NOISE[1])
    own = """columns = ["key", "rain", "pet", "forest", "e", "n"]
        id = "key"
        attributes = ["rain", "forest"]
        x = { column = "e", crs = "EPSG:32635" }
        y = "n"
    """
    outcome = divides(save("a.csv", frame, header=False), format=save("own.toml", own))
    assert values(outcome) == values(divides(basins, exclude="pet"))
    assert outcome.result.clustering.divides.ids.to_pylist() == [*basins.gauge_id]
    points = outcome.make_geometry()
    assert points.crs == "EPSG:32635" and np.allclose(points.x, frame.e)


def test_a_format_names_the_layers_to_join(basins, save, tmp_path):
    path = tmp_path / "a.gpkg"
    pyogrio.write_dataframe(basins[["gauge_id", "rain"]], path, layer="climate")
    pyogrio.write_dataframe(basins.drop(columns="rain")[::-1], path, layer="land")
    assert "table in the setting format" in stop(divides, path)
    own = save("own.toml", 'table = ["climate", "land"]')
    assert values(divides(path, format=own)) == values(divides(basins))


def test_a_side_tables_own_name_for_the_gauge_can_be_declared(basins, gauges, save, advised):
    renamed = gauges.rename(columns={"gauge_id": "pegel"})
    for table in (save("g.csv", renamed), renamed):
        own = advised(stop(gauged, basins, gauges=table), "pegel")
        assert gauged(basins, gauges=table, format=own).parameters.X1.tolist() == [*gauges.X1]


def test_a_format_sorts_the_columns_of_gauges(basins, gauges, save):
    table = gauges.rename(columns={"kge": "guete"}).assign(q_mean=NOISE[0], seconds=NOISE[1])
    own = 'files = "g.csv"\nscore = "guete"\nparameters = "X1"\nsignatures = "q_mean"'
    files = {"gauges": save("g.csv", table), "format": save("own.toml", own)}
    assert "score_kind" in stop(gauged, basins, **files)
    found = gauged(basins, **files, score_kind="efficiency")
    np.testing.assert_allclose(found.efficiencies, gauges.kge)
    assert (list(found.parameters), list(found.signatures)) == (["X1"], ["q_mean"])


def test_a_format_chooses_among_a_gauges_rows(basins, gauges, save):
    gauges = gauges.drop(columns="kge")
    runs = save("g.csv", pd.concat([gauges.assign(X1=1, run="old"), gauges.assign(run="new")]))
    assert "leave_out" in stop(gauged, basins, gauges=runs)
    own = save("own.toml", 'files = "g.csv"\nleave_out = { column = "run", values = "old" }')
    assert gauged(basins, gauges=runs, format=own).parameters.X1.tolist() == [*gauges.X1]


def test_a_crosswalks_faulty_areas_give_way_to_the_inputs(basins, save, advised):
    table = save("c.csv", "gage_id,divide_id,area\n1,07100000,2\n1,07100000,3\n1,07100010,1")
    basins = basins.assign(areasqkm=5.0 + ROWS)
    own = advised(stop(gauged, basins, crosswalk=table))
    assert gauged(basins, crosswalk=table, format=own).crosswalk.areas.data.tolist() == [5, 6]


def test_a_saved_declaration_gives_the_same_run(repository, tmp_path, capsys):
    data, saved = repository / "data", tmp_path / "own.toml"
    sides = {name: data / f"{name}.csv" for name in ["gauges", "crosswalk"]}
    flags = [text for name, path in sides.items() for text in (f"--{name}", str(path))]
    assert (
        main(["inspect", "divides", str(data / "divides.gpkg"), *flags, "--save", str(saved)]) == 0
    )
    assert re.search(
        r"attributes +mean\.elevation.*parameters +MFSNO", capsys.readouterr().out, re.S
    )
    plain, declared = (divides(data / "divides.gpkg", **sides, format=f) for f in (None, saved))
    assert declared.frame.equals(plain.frame)
    assert {line["chosen_by"] for line in declared.summary["read"]} == {"your format"}


def test_the_layout_is_known_without_a_run(basins):
    settings = DivideSettings()
    source = read_series(read([basins.assign(lon=NOISE[0], lat=NOISE[1])], settings), settings)
    assert [(line["role"], line["column"], line["unit"]) for line in source.layout.entries()] == [
        ("id", "gauge_id", None),
        ("attributes", "rain, pet, forest", None),
        ("position", "lon, lat", "degree"),
    ]


def test_a_batch_splits_a_national_table_by_the_polygons_groups(basins):
    points = geopandas.points_from_xy([0, 1, 2], [0, 1, 2], crs=5070)
    region = {"gauge_id": [*basins.gauge_id[[9, 4, 6]]], "vpu": ["a", "b", "a"]}
    polygons = geopandas.GeoDataFrame(region, geometry=points)
    national = group_tables([polygons, basins], DivideSettings(), "vpu")[1]
    assert national.frame.vpu.tolist() == ["b", "a", "a"] and national.rows.tolist() == [4, 6, 9]
