"""Units, states and totals that a file gives somewhere other than in a series' own header."""

import json

import numpy as np
import pandas as pd
import pytest

from fieldsteps import InputError, calibrate
from tests.calibration.tables import heads_of, read_files, saved

DAYS = pd.date_range("2010-01-01", "2012-12-31")
RANDOM = np.random.default_rng(0)
NORTH, SOUTH = RANDOM.uniform(200, 900, (2, len(DAYS))).round()
HEADS = (50 + np.sin(np.arange(len(DAYS)) / 60)).round(3)
RAIN = RANDOM.exponential(2.5, len(DAYS)).round(1)
MONTHLY = pd.Series(NORTH, DAYS).resample("MS").sum()
STARTS = DAYS[::3] + pd.Timedelta("6h")
STOPS = STARTS + pd.Timedelta("18h")


def daily(**columns):
    return pd.DataFrame({"date": DAYS, **columns})


@pytest.fixture
def record_of(tmp_path):
    def read(tables, heads=None, **settings):
        heads = heads or {"heads.csv": daily(head=HEADS)}
        weather = {"weather.csv": daily(rain=RAIN, pet=1 + RAIN[::-1] % 2)}
        return read_files(saved(tmp_path, heads | weather | tables), **settings)

    return read


def test_an_idle_declaration_stops_only_beside_a_file_with_its_column(record_of, tmp_path):
    own = tmp_path / "own.toml"
    blocks = '[[format]]\nfiles = "heads.csv"\nhead = {{ column = "head", unit = "ft" }}\n'
    blocks += '[[format]]\nfiles = "gauge.csv"\nrain = {{ column = "{}", unit = "in" }}\n'
    own.write_text(blocks.format("rain"))
    with pytest.raises(InputError, match=r"number 2.*not for weather\.csv"):
        record_of({}, format=own)
    own.write_text(blocks.format("catch"))
    np.testing.assert_allclose(record_of({}, format=own).forcing.series["rain"], RAIN)


@pytest.mark.parametrize("name", ["volume", "monthly_pumping", "pumping_total"])
def test_a_name_without_a_unit_does_not_say_what_totals_are_in(record_of, name):
    tables = {"pumping.csv": (MONTHLY / 1000).rename(name).rename_axis("date").reset_index()}
    with pytest.raises(InputError, match="Set pumping_unit to a volume"):
        record_of(tables)
    pumping = record_of(tables, pumping_unit="ML").forcing.series["pumping"]
    assert pumping.sum() == pytest.approx(NORTH.sum())


@pytest.mark.parametrize(
    "heads",
    [
        {"heads_ft.csv": daily(value=HEADS / 0.3048)},
        {"bore.csv": daily(head=HEADS / 0.3048, unit="ft")},
        {"bore.csv": daily(head=HEADS, unit="Chalk")},
    ],
)
def test_a_unit_in_a_column_or_in_the_name_of_the_file(record_of, heads):
    np.testing.assert_allclose(heads_of(record_of({}, heads)), HEADS)


def test_rows_in_different_units_are_refused(record_of):
    table = daily(pumping=NORTH, unit=np.where(DAYS.year > 2010, "L/s", "gpm"))
    with pytest.raises(InputError, match="mixes L/s, gpm"):
        record_of({"field.csv": table})


@pytest.mark.parametrize(
    "tables",
    [
        {"abstraction.csv": daily(north=NORTH, south=SOUTH, all=NORTH + SOUTH)},
        {"field.csv": daily(pumping_north=NORTH, south_pumping=SOUTH, pump_power=RAIN)},
        {"pump_north.csv": daily(rate=NORTH, ec=RAIN), "pump_south.csv": daily(rate=SOUTH)},
    ],
)
@pytest.mark.parametrize("pumps", [{}, {"pumps": "north=300,south=900"}])
def test_only_the_bores_are_pumps(record_of, tables, pumps):
    forcing = record_of(tables, **pumps).forcing
    np.testing.assert_allclose([forcing.series[name] for name in forcing.pumps], [NORTH, SOUTH])


def test_a_long_table_gives_rates_and_distances(record_of):
    north = daily(well_id="A", Q=NORTH / 86.4, units="L/s", distance_km=0.3)
    south = daily(well_id="B", Q=SOUTH / 86.4, units="L/s", distance_km=0.9)
    forcing = record_of({"field.csv": pd.concat([north, south])}).forcing
    assert forcing.pumps == pytest.approx({"A": 300, "B": 900})
    np.testing.assert_allclose(forcing.series["B"], SOUTH)


def test_one_pump_in_two_units_is_not_counted_twice(record_of):
    tables = {"a.csv": daily(pumping_m3d=NORTH, extraction_lps=NORTH / 86.4)}
    with pytest.raises(InputError, match="If it is their total, set pumps to extraction"):
        record_of(tables)
    forcing = record_of(tables, pumps="extraction").forcing
    assert list(forcing.pumps) == ["pumping"]
    np.testing.assert_allclose(forcing.series["pumping"], NORTH)


@pytest.mark.parametrize("when_off", [2000, np.nan, 0])
@pytest.mark.parametrize("states", [("ON", "OFF"), ("start", "stop")])
def test_a_status_column_stops_the_pump(record_of, when_off, states):
    on = pd.DataFrame({"time": STARTS, "status": states[0], "pumping": 2000})
    off = pd.DataFrame({"time": STOPS, "status": states[1], "pumping": when_off})
    pumping = record_of({"log.csv": pd.concat([on, off])}).forcing.series["pumping"]
    np.testing.assert_allclose(pumping[:6], [1500, 0, 0, 1500, 0, 0])


def test_runs_that_stop_at_midnight_leave_the_next_day_idle(record_of):
    runs = pd.DataFrame({"start": STARTS, "stop": STOPS, "pumping (m3/d)": 2000})
    pumping = record_of({"log.csv": runs}).forcing.series["pumping"]
    np.testing.assert_allclose(pumping[:6], [1500, 0, 0, 1500, 0, 0])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"meter_reading": NORTH.cumsum()}, "keeps growing"),
        ({"pumping": NORTH.cumsum()}, "keeps growing"),
        ({"pumping": NORTH.cumsum() % 100_000}, "keeps growing"),
        ({"pumping_bbl_d": NORTH}, "'bbl/d', which is no known unit"),
        ({"rate_m3h": NORTH / 24, "hours": 12}, "only for the time in 'hours'"),
    ],
)
def test_numbers_that_are_no_mean_rates_are_refused(record_of, columns, message):
    with pytest.raises(InputError, match=message):
        record_of({"pumping.csv": daily(**columns)})


FEET = HEADS / 0.3048


@pytest.mark.parametrize(
    "heads",
    [
        {"heads.csv": daily(Elevation_ft_NAVD88=FEET)},
        {"heads.csv": daily(**{"ft above msl": FEET})},
        {"a.csv": daily(level=FEET, level_unit="ft")},
        {"a.csv": "Well 12\nWater level in feet\n" + daily(level=FEET).to_csv(index=False)},
        {"a.csv": daily(head_ft=FEET)[:500], "b.csv": daily(head=FEET)[500:]},
    ],
)
def test_metres_are_not_assumed_where_feet_are_mentioned(record_of, heads):
    with pytest.raises(InputError, match="Set head_unit"):
        record_of({}, heads)
    np.testing.assert_allclose(heads_of(record_of({}, heads, head_unit="ft")), HEADS)


@pytest.mark.parametrize(
    "table", [daily(pumping_ML_north=NORTH / 1000), daily(pumping=NORTH / 1000, pumping_unit="ML")]
)
def test_cubic_metres_are_not_assumed_where_another_volume_is_mentioned(record_of, table):
    with pytest.raises(InputError, match=r"mentions ML\. Set pumping_unit"):
        record_of({"a.csv": table})
    pumping = record_of({"a.csv": table}, pumping_unit="ML").forcing.series["pumping"]
    np.testing.assert_allclose(pumping, NORTH)


def test_running_hours_count_for_several_pumps_too(record_of, tmp_path):
    hours = 1 + np.arange(len(DAYS)) % 23
    tables = {"a.csv": daily(pump_a_m3h=NORTH / hours, pump_b_m3h=SOUTH / hours, hours=hours)}
    with pytest.raises(InputError, match="give hours that column"):
        record_of(tables)
    [own] = saved(tmp_path, {"own.toml": 'files = "a.csv"\nhours = "hours"'})
    series = record_of(tables, format=own).forcing.series
    np.testing.assert_allclose([series["pump_a"], series["pump_b"]], [NORTH, SOUTH])


def test_a_status_is_not_ignored_among_several_pumps(record_of):
    states = np.where(DAYS.day > 9, "on", "off")
    table = daily(pump_a=NORTH, pump_b=SOUTH, pump_a_status=states, pump_b_status=states[::-1])
    with pytest.raises(InputError, match="but not which of them"):
        record_of({"a.csv": table})


def test_a_format_may_name_a_pump_without_naming_its_column(record_of, tmp_path):
    [own] = saved(tmp_path, {"own.toml": 'pumping = { name = "north", unit = "ML" }'})
    record = record_of({"a.csv": daily(pumping=NORTH / 1000)}, format=own)
    np.testing.assert_allclose(record.forcing.series["pumping"], NORTH)


def test_a_series_beside_the_pumps_is_pointed_out(record_of):
    record = record_of({"a.csv": daily(pump_1=NORTH, PW2=SOUTH, pump_speed=RAIN)})
    assert list(record.forcing.pumps) == ["pumping"]
    assert "Not taken as pumping in a.csv: 'PW2', 'pump_speed'" in record.source.warnings[0]


def test_no_setting_makes_rows_in_different_units_alike(record_of):
    north, south = (
        daily(bore="N", pumping=NORTH, unit="m3/d"),
        daily(bore="S", pumping=SOUTH, unit="L/s"),
    )
    with pytest.raises(InputError, match="mixes"):
        record_of({"a.csv": pd.concat([north, south])}, pumping_unit="m3/d")


def test_a_rate_may_grow_smoothly(record_of):
    ramp = np.linspace(100, 20_000, len(DAYS))
    assert record_of({"pumping.csv": daily(pumping=ramp)}).forcing.series["pumping"][-1] == 20_000


def test_a_rivers_discharge_is_not_its_stage(record_of):
    with pytest.raises(InputError, match=r"No series is known in river.csv.*river_column"):
        record_of({"river.csv": daily(discharge=NORTH / 100)})


def test_a_steady_temperature_in_its_own_file_is_not_taken_for_the_airs(record_of):
    tables = {"logger.csv": daily(temperature=11 + RAIN / 100)}
    with pytest.raises(InputError, match="looks like the water's"):
        record_of(tables)
    assert "temperature" in record_of(tables, temperature_column="temperature").forcing.series


def test_the_summary_calls_a_lone_pump_pumping(tmp_path):
    table = daily(head=HEADS, rain=RAIN, pet=1 + RAIN[::-1] % 2, abstraction=NORTH)
    settings = {"structure": "linear+theis", "max_evaluations": 1000, "head_is_depth": False}
    calibrate(table, settings, tmp_path)
    results = json.loads((tmp_path / "summary.json").read_text("utf-8"))["results"]
    assert results["columns"]["pumping"] == "abstraction"


@pytest.mark.parametrize(
    ("name", "title", "footer"),
    [
        *((name, "", "") for name in ["SWL (m)", "level (m b.g.l.)", "level (m bmp)"]),
        *((name, "", "") for name in ["stand (m-mv)", "Grundwasserstand (m u. GOK)"]),
        ("level", "Depth to water\n", ""),
        ("level", "", "These are depths to water\n"),
    ],
)
def test_other_ways_to_say_depth(record_of, name, title, footer):
    heads = {"a.csv": title + daily(**{name: HEADS}).to_csv(index=False) + footer}
    with pytest.raises(InputError, match="Set head_is_depth"):
        record_of({}, heads)
    np.testing.assert_allclose(heads_of(record_of({}, heads, head_is_depth=True)), -HEADS)


@pytest.mark.parametrize(
    ("name", "title", "footer"),
    [("WaterLevelFt", "", ""), ("level", "Levels in feet\n", ""), ("level", "", "Level in ft\n")],
)
def test_feet_that_a_file_of_several_series_mentions(tmp_path, name, title, footer):
    table = daily(**{name: HEADS}, rain=RAIN, pet=2.0).to_csv(index=False)
    paths = saved(tmp_path, {"a.csv": title + table + footer})
    with pytest.raises(InputError, match=r"mentions ft\. Set head_unit"):
        read_files(paths, head_column=name)
    record = read_files(paths, head_column=name, head_unit="ft")
    np.testing.assert_allclose(heads_of(record), HEADS * 0.3048)


def test_an_amount_in_a_footer_is_no_unit(record_of):
    heads = {"a.csv": daily(level=HEADS).to_csv(index=False) + "Casing raised by 30 cm\n"}
    np.testing.assert_allclose(heads_of(record_of({}, heads)), HEADS)


def test_a_column_of_units_in_german(record_of):
    heads = {"a.csv": daily(Grundwasserstand=HEADS * 100, Einheit="cm")}
    np.testing.assert_allclose(heads_of(record_of({}, heads)), HEADS)


@pytest.mark.parametrize(
    ("unit", "cubic_metres"),
    [("gph", 24 * 0.003785412), ("lpd", 0.001), ("cfd", 0.02831685), ("MG", 3785.412)],
)
def test_short_units_at_the_end_of_a_pumps_name(record_of, unit, cubic_metres):
    pumping = record_of({"a.csv": daily(**{f"pumping_{unit}": NORTH})}).forcing.series["pumping"]
    np.testing.assert_allclose(pumping, NORTH * cubic_metres, rtol=1e-5)


def test_other_dates_among_the_series_of_one_table(tmp_path):
    same = daily(rain=RAIN, pet=2.0, dipped=DAYS, head=HEADS)
    np.testing.assert_allclose(heads_of(read_files(saved(tmp_path, {"a.csv": same}))), HEADS)
    months = same.assign(dipped=DAYS.strftime("%Y-%m-01"))
    np.testing.assert_allclose(heads_of(read_files(saved(tmp_path, {"a.csv": months}))), HEADS)
    files = {"a.csv": same.assign(dipped=DAYS + pd.Timedelta("9D")), "own.toml": 'time = "date"'}
    table, own = saved(tmp_path, files)
    np.testing.assert_allclose(heads_of(read_files([table], format=own)), HEADS)


@pytest.mark.parametrize(
    ("names", "column"),
    [
        (("RN120345", "RN120399"), "pumping"),
        (("bore_2001", "bore_2002"), "pumping"),
        (("old", "new"), "pumping_rate"),
    ],
)
def test_a_bores_number_is_no_date_and_a_rate_no_name(record_of, names, column):
    whole = daily(**{column: NORTH})
    files = {f"{names[0]}.csv": whole[:500], f"{names[1]}.csv": whole[500:]}
    with pytest.raises(InputError, match=f"one bore's record, set pumps to {column}"):
        record_of(files)
    np.testing.assert_allclose(record_of(files, pumps=column).forcing.series["pumping"], NORTH)


def test_a_unit_in_a_sheets_name(tmp_path):
    daily(level=HEADS).to_excel(tmp_path / "a.xlsx", sheet_name="Levels (ft)", index=False)
    paths = [tmp_path / "a.xlsx", *saved(tmp_path, {"b.csv": daily(rain=RAIN, pet=2.0)})]
    with pytest.raises(InputError, match="mentions ft"):
        read_files(paths)
    np.testing.assert_allclose(heads_of(read_files(paths, head_unit="ft")), HEADS * 0.3048)
