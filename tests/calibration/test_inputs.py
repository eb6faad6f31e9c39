"""Tables and files as people bring them."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldsteps import InputError, calibrate
from tests.calibration.tables import assert_same, heads_of, read, read_files, unused_of, warnings_of


def changed(frame, column, date, value):
    return frame.assign(**{column: frame[column].mask(frame["date"] == date, value)})


def hourly(bore):
    frame = bore.loc[bore.index.repeat(4)].reset_index(drop=True)
    return frame.assign(date=frame["date"] + pd.to_timedelta(frame.index % 4 * 6, unit="h"))


SAME = {
    "time as the index": lambda b: b.set_index("date").rename_axis(None),
    "text index": lambda b: b.astype(str).set_index("date"),
    "periods": lambda b: b.set_index("date").to_period("D"),
    "shuffled": lambda b: b.sample(frac=1, random_state=0),
    "other names": lambda b: b.set_axis(["Unnamed: 0", "GWL (m)", "PRCP", "ET_mm"], axis=1),
    "a zone": lambda b: b.assign(date=b["date"].dt.tz_localize("Pacific/Auckland")),
    "metres": lambda b: b.assign(rain=b["rain"] / 1000, evaporation=b["evaporation"] / 1000),
    "named units": lambda b: b.assign(head=b["head"] * 100, rain=b["rain"] / 25.4).rename(
        columns={"head": "head [cm]", "rain": "rain_in"}
    ),
    "repeated rows": lambda b: pd.concat([b, b[800:820]]),
    "daily values on every row": hourly,
    "rain by the hour": lambda b: hourly(b).assign(
        rain=lambda h: h["rain"] * np.resize([0.1, 0.2, 0.3, 0.4], len(h))
    ),
    "units in words": lambda b: b.assign(head=b["head"] * 100, rain=b["rain"] * 10).set_axis(
        ["date", "head (centimeters)", "rain (in 0,1 mm)", "PET (in millimetres)"], axis=1
    ),
    "a replaced bore": lambda b: b.assign(bore=np.where(b.index < 1500, "old", "new")),
    "a named well": lambda b: b.assign(well="B1"),
    "two time columns": lambda b: pd.merge(
        b[["date", "head"]].dropna(),
        b.drop(columns="head").rename(columns={"date": "time"}),
        "outer",
        left_on="date",
        right_on="time",
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_other_forms_give_the_same_record(bore, name):
    assert_same(read(SAME[name](bore)), read(bore))


def test_repairs_are_reported(bore):
    extra = bore.dropna()[:1].assign(head=lambda b: b["head"] + 0.2)
    frame = changed(pd.concat([bore, extra]), "evaporation", "2013-02-03", -0.1)
    record = read(frame.assign(rain=frame["rain"] / 1000, Waal=frame.index / 9, code="x"))
    assert heads_of(record).iloc[0] == pytest.approx(extra["head"].iloc[0] - 0.1)
    assert record.forcing.series["evaporation"].min() == 0
    notes = warnings_of(record)
    assert unused_of(record) == ("Waal",)
    for words in ["1 with different values", "from m/d", "negative on 1 day, first on 2013-02-03"]:
        assert words in notes


WRONG = {
    "rain.*first of 438 gaps": lambda b: b.assign(rain=b["rain"].where(b.index % 5 != 1)),
    "no value from 2012-04-10 to 2012-04-17": lambda b: b.drop(range(100, 108)),
    "evaporation.*starts on 2014-06-19, after the first head on 2014-01-05": lambda b: b.assign(
        evaporation=b["evaporation"].where(b.index >= 900)
    ),
    "too few: 10 days": lambda b: b[:800],
    "constant from 2014-01-05": lambda b: b.assign(head=b["head"] * 0 + 3),
    "head.*infinite on 2015-01-01": lambda b: changed(b, "head", "2015-01-01", np.inf),
    "head.*-9999 on 2015-01-01": lambda b: changed(b, "head", "2015-01-01", -9999),
    "rain.*-999 on 2015-01-01": lambda b: changed(b, "rain", "2015-01-01", -999),
    "stray date 2099-01-01": lambda b: changed(b, "date", "2017-12-31", pd.Timestamp("2099")),
    "stray date 1970-01-01": lambda b: changed(b, "date", "2012-01-01", pd.Timestamp("1970")),
    "has no time": lambda b: changed(b, "date", "2015-01-01", pd.NaT),
    "Set rain_unit": lambda b: b.assign(rain=b["rain"] * 10),
    "Set evaporation_unit": lambda b: b.assign(evaporation=b["evaporation"] / 25.4),
    "Set temperature_unit": lambda b: b.assign(temperature=b["evaporation"] * 20 + 20),
    "several bores": lambda b: pd.concat([b.assign(bore="A"), b.assign(bore="B")]),
    "several bores .A, B": lambda b: b.assign(bore=np.where(b.index % 2, "A", "B")),
    "several bores .1, 2": lambda b: pd.concat({1: b, 2: b}, names=["bore"]),
    "rain.*999.9 on 2015-01-01": lambda b: changed(b, "rain", "2015-01-01", 999.9),
    "head.*-999 on 2015-01-01": lambda b: changed(b, "head", "2015-01-01", -999).rename(
        columns={"head": "head (cm)"}
    ),
    "tmin.*-99.9 on": lambda b: changed(b.assign(tmin=3.0, tmax=12), "tmin", "2015-01-01", -99.9),
    "river.*-99.9 on 2015-01-01 06": lambda b: changed(
        hourly(b).assign(river=1.0), "river", "2015-01-01 06:00", -99.9
    ),
    "unlikely in mm. Set rain_unit": lambda b: b.assign(rain=b["rain"] / 1000).rename(
        columns={"rain": "rain (mm)"}
    ),
    "unlikely in m. Set rain_unit": lambda b: b.assign(rain=b["rain"] / 86_400),
    "depth to water": lambda b: b.rename(columns={"head": "Water level (m bgl)"}),
    "must be daily": lambda b: b.resample("MS", on="date").sum(),
    "Set evaporation_column": lambda b: b.drop(columns="evaporation"),
    "0 rows": lambda b: b[:0],
}


@pytest.mark.parametrize("message", WRONG)
def test_bad_tables_name_the_cause(bore, message):
    with pytest.raises(InputError, match=message):
        calibrate(WRONG[message](bore))


def test_a_long_table_is_told_how_to_part_its_bores_or_its_kinds_of_reading(bore, tmp_path):
    with pytest.raises(InputError, match=r"several bores .* set bore_column to 'bore'"):
        read(pd.concat([bore.assign(bore="A"), bore.assign(bore="B")]))
    warm = bore.assign(kind="temperature", head=bore["head"] / 4)
    table = pd.concat([bore.assign(kind="level"), warm])
    with pytest.raises(InputError, match="several series") as stop:
        read(table)
    (advice := tmp_path / "format.toml").write_text(re.search(r"head = .*\}", str(stop.value))[0])
    picked, alone = (x.heads.readings.values for x in [read(table, format=advice), read(bore)])
    np.testing.assert_array_equal(picked, alone)


def test_metres_are_refused_even_when_called_millimetres(bore):
    with pytest.raises(InputError, match="looks like metres"):
        read(bore.assign(rain=bore["rain"] / 1000), rain_unit="mm")


def test_pumping_keeps_its_longer_history(bore):
    frame = bore.assign(Well=bore.index % 50, rain=bore["rain"].where(bore.index >= 100))
    lengths = {name: len(series) for name, series in read(frame).forcing.series.items()}
    assert lengths == {
        "rain": len(bore) - 100,
        "evaporation": len(bore) - 100,
        "pumping": len(bore),
    }
    assert "pumping" not in read(frame, pumping_column="none").forcing.series


@pytest.mark.parametrize(
    ("name", "role", "expected"),
    [
        ("Pumping (L/s)", "pumping", [0, 4320]),
        ("extraction [m3/hr]", "pumping", [0, 1200]),
        ("pumping (m³/day)", "pumping", [0, 50]),
        ("Well", "pumping", [0, 50]),
        ("Temp (°F)", "temperature", [-160 / 9, 10]),
    ],
)
def test_other_drivers_are_read_in_their_units(bore, name, role, expected):
    frame = bore.assign(**{name: 50 * (bore.index // 100 % 2)})
    record = read(pd.concat([frame, frame.dropna()[:1]]))
    np.testing.assert_allclose(np.unique(record.forcing.series[role]), expected)


def test_two_columns_that_fit_must_agree_unless_one_name_is_vaguer(bore):
    assert_same(read(bore.assign(GWL_m=bore["head"])), read(bore))
    assert unused_of(read(bore.assign(level=bore["head"] + 1))) == ("level",)
    with pytest.raises(InputError, match="'head', 'GWL_m' could each be the head"):
        read(bore.assign(GWL_m=bore["head"] + 1))


def test_a_value_copied_through_the_day_is_noted(bore):
    assert "taken as the day's total" in warnings_of(read(hourly(bore)))


def test_a_total_shared_evenly_through_the_day_is_refused(bore):
    with pytest.raises(InputError, match="share of the day's total"):
        read(hourly(bore).eval("rain = rain / 24"))


@pytest.mark.parametrize("shared", ["head", "river"])
def test_neither_of_two_files_with_one_series_is_silently_dropped(bore, tmp_path, shared):
    paths = [tmp_path / "logger.csv", tmp_path / "station.csv"]
    bore[["date", "head"]].assign(river=11).to_csv(paths[0], index=False)
    bore.drop(columns="head").assign(**{shared: 5}).to_csv(paths[1], index=False)
    with pytest.raises(InputError, match=f"logger.*station.*Set {shared}_column"):
        read_files(paths)
    record = read_files(paths, **{f"{shared}_column": f"{shared} (station)"})
    assert set(heads_of(record) if shared == "head" else record.forcing.series[shared]) == {5}


def test_files_are_joined_by_time_without_losing_a_row(bore, tmp_path):
    heads = bore[["date", "head"]].dropna()
    tables = {
        "early.csv": heads[:100].rename(columns={"date": ""}),
        "late.csv": heads[99:].assign(date=heads["date"].dt.strftime("%d/%m/%Y")),
        "rain.csv": bore[["date", "rain"]].set_axis(["Time", "value"], axis=1),
        "other.csv": bore[["date", "evaporation"]],
    }
    for name, table in tables.items():
        table.to_csv(tmp_path / name, index=False)
    record = read_files([tmp_path / name for name in tables])
    assert len(record.source) == len(bore) + 1
    assert_same(record, read(bore))


@pytest.mark.parametrize("index", [lambda t: t.dt.date, lambda t: t.rename(None)])
def test_a_parquet_file_is_joined_by_its_index(bore, tmp_path, index):
    paths = [tmp_path / "heads.csv", tmp_path / "weather.parquet"]
    bore[["date", "head"]].to_csv(paths[0], index=False)
    bore[["rain", "evaporation"]].set_index(index(bore["date"])).to_parquet(paths[1])
    assert_same(read_files(paths), read(bore))


@given(st.lists(st.tuples(st.integers(0, 24 * 30), st.integers(0, 300)), min_size=1, max_size=40))
def test_readings_at_any_time_become_daily_means(readings):
    start = pd.Timestamp("2020-01-01")
    heads = pd.DataFrame([(start + pd.Timedelta(hours=t), h / 100) for t, h in readings])
    weather = {"date": pd.date_range(start, periods=31), "rain": 2.0, "evaporation": 1.0}
    record = read(pd.concat([heads.set_axis(["date", "head"], axis=1), pd.DataFrame(weather)]))
    once = heads.groupby(0)[1].mean()
    np.testing.assert_allclose(heads_of(record), once.groupby(once.index.date).mean())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"structure": "soil+sno"}, "'sno' is no part"),
        ({"structure": "linear+snow"}, "snow needs soil"),
        ({"parameters": {"soil_capacty": 1}}, "Did you mean soil_capacity"),
        ({"parameters": '{"soil_capacity": [9, 3]}'}, "below its high"),
        ({"parameters": {"bypass_share": 2}}, "between 0 and 0.9"),
        ({"parameters": {"river_gain": 1}}, "belongs to the part river"),
        ({"structure": "soil", "parameters": {"melt_rate": 1}}, "belongs to the part snow"),
        ({"structure": "snow"}, "temperature_column"),
        ({"structure": "linear", "surface": "melt_rate,slow_time"}, "calibrated parameters are"),
        ({"generations": 101}, "generations"),
        ({"calibration_start": "2020-01-01", "calibration_end": "2019-01-01"}, "before"),
    ],
)
def test_bad_settings_name_the_cause(bore, settings, message):
    with pytest.raises(InputError, match=message):
        calibrate(bore, settings)


@pytest.mark.parametrize(
    ("pattern", "drivers", "heads"),
    [
        ("challenge/Netherlands/*", ["temperature"], 5696 + 1527),
        ("challenge/Sweden_1/*", ["temperature"], 783 + 261),
        ("challenge/USA/*", ["temperature", "river"], 5268),
        ("examples/pumping/*", ["pumping"], 3869),
        ("examples/river/*", ["river"], None),
    ],
)
def test_real_folders_load_as_files_and_as_one_frame(reference, pattern, drivers, heads):
    paths = sorted((reference / "calibration").glob(pattern))
    record = read_files(paths)
    assert list(record.forcing.series) == ["rain", "evaporation", *drivers]
    assert 1 < record.forcing.series["rain"].mean() < 4
    assert heads in (None, len(heads_of(record)))
    if heads != 783 + 261 and "Netherlands" not in pattern:
        tables = [pd.read_csv(path, index_col=0, parse_dates=True) for path in paths]
        assert_same(read(pd.concat(tables, axis=1, sort=True)), record)


def test_agency_exports_load_with_their_units(reference):
    folder = reference / "calibration/examples/irregular"
    rain, evaporation = folder / "neerslaggeg_HEIBLOEM-L_967.txt", folder / "evaporation.csv"
    paths = [folder / "B58C0698001_1.csv", rain, evaporation]
    record = read_files(paths)
    assert_same(record, read_files([folder / "head.csv", rain, evaporation], rain_unit="0.1mm"))
    assert record.forcing.series["rain"].mean() == pytest.approx(2.1, abs=0.1)


def test_doubtful_thousands_are_refused_in_a_join_too(bore, tmp_path):
    paths = [tmp_path / "heads.csv", tmp_path / "forcing.csv"]
    bore[["date", "head"]].dropna().to_csv(paths[0], index=False)
    forcing = bore.drop(columns="head").assign(pumping="1.250")
    forcing.to_csv(paths[1], index=False, sep=";", decimal=",")
    with pytest.raises(InputError, match="decimals or thousands"):
        read_files(paths)
