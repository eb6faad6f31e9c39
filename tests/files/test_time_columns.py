"""Each table below says 20 May 2024, 08:30 UTC, and an hour later, in its own way."""

import numpy as np
import pandas as pd
import pytest

from fieldsteps import AvianSettings, InputError
from fieldsteps.files.resolver import resolve
from fieldsteps.files.roles import TIME, TIME_SETTINGS, Reader, Role
from fieldsteps.files.row_times import read_times

TRUTH = np.array(["2024-05-20T08:30", "2024-05-20T09:30"], "datetime64[us]")
ISO = ["2024-05-20 08:30:00", "2024-05-20 09:30:00"]
PLUS_TWO = ["2024-05-20 10:30:00", "2024-05-20 11:30:00"]
DATE, CLOCK = ["2024-05-20"] * 2, ["08:30", "09:30"]


def find(table, clock="utc", **options):
    """Read the times of a file, or of a mapping of columns."""
    reader, settings = Reader("tracks", [Role(TIME, TIME_SETTINGS)]), AvianSettings(**options)
    table = pd.DataFrame(table) if isinstance(table, dict) else table
    [source] = resolve(reader, [reader.open(table, settings)], settings)
    return read_times(source, source.layout.choices[0], clock)


@pytest.mark.parametrize(
    "columns",
    [
        {"Date": ["08:30:00 20-May-2024", "09:30:00 20-May-2024"]},
        {"time": CLOCK, "date": DATE},
        {"date": DATE, "time": ["0830", "0930"]},
        {"date": pd.to_datetime(DATE), "time": ["1899-12-31T08:30:00", "1899-12-31T09:30:00"]},
        {"day": 20, "month": 5, "year": 24, "hour": [8, 9], "minute": 30},
        {"YEAR": 2024, "DOY": 141, "Time": CLOCK},
        {"date": DATE, "hour": [8, 9], "min": 30},
        {"date": DATE, "time_to_fix": "00:35", "gps_time": CLOCK},
        {
            "Date (LMT)": "2024-05-19",
            "Time (LMT)": "23:00",
            "Date (GMT)": DATE,
            "Time (GMT)": CLOCK,
        },
        {"LMT_Date": DATE, "LMT_Time": "10:30", "UTC_Date": DATE, "UTC_Time": CLOCK},
        {"timestamp": PLUS_TWO, "timestamp_utc": ISO},
        {"Timestamp (UTC+2)": PLUS_TWO},
        {"Date Time, GMT+02:00": PLUS_TWO},
        {"time [Europe/Berlin]": PLUS_TWO},
        {"Unnamed: 0": ["1", "2"], "date_time_gmt": ISO},
        {"Unnamed: 0": ISO},
        {"timestamp": [None, None], "datetime": ISO},
        {"timestamp": [ISO[0], None], "datetime": [None, ISO[1]]},
        {"time (UTC+5.5)": ["2024-05-20 14:00", "2024-05-20 15:00"]},
        {"time_utc_plus_2": PLUS_TWO},
        {"time (yy/mm/dd hh:mm)": ["24/05/20 08:30", "24/05/20 09:30"]},
        {"time": ISO, "timezone": "UTC"},
        {"time": PLUS_TWO, "timezone": "Africa/Windhoek"},
        {"t": ISO},
        {"t": [12.5, 13.0], "date": ISO},
        {"Acquisition Time": PLUS_TWO, "GPS Fix Time": ISO},
        {"timestamp": [1716193800, 1716197400]},
        {"timestamp": [1716193800 * 10**9, 1716197400 * 10**9]},
        {"date": DATE, "time": [830, 930]},
        {"date": DATE, "time": ["08.30.00", "09.30.00"]},
        {"date": DATE, "time": ["8h30", "9h30"]},
        {"date": DATE, "hour": [8.5, 9.5], "mm": 3, "min": 4, "max": 12},
        {"date": DATE, "time": pd.to_timedelta(["08:30:00", "09:30:00"])},
        {"YYYY": 2024, "MM": 5, "DD": 20, "hh": [8, 9], "mm": 30, "ss": 0},
        {"Year": 2024, "Month": "May", "Day": 20, "Hours": [8, 9], "Mins": 30},
        {"timestamp": ISO, "year": 2024, "month": 5, "day": 20, "hour": [8, 9]},
        {"date": ["08:30:00 UTC 20 May 2024", "09:30:00 UTC 20 May 2024"]},
        {"date": ["20MAY2024:08:30:00", "20MAY2024:09:30:00"]},
    ],
    ids=lambda columns: ", ".join(columns),
)
def test_the_time_is_found(columns):
    assert (find(columns).times == TRUTH).all()


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"time": PLUS_TWO}, {"time_zone": "Europe/Berlin"}),
        ({"time (CEST)": PLUS_TWO}, {"time_zone": "+02:00"}),
        ({"time (UTC)": PLUS_TWO}, {"time_zone": "+02:00"}),
        ({"time": [ISO[0] + "Z", PLUS_TWO[1]]}, {"time_zone": "UTC+2"}),
        ({"date": DATE, "hours": [8.5, 9.5]}, {"time_column": "date,hours"}),
        ({"a": DATE, "b": CLOCK}, {"time_column": "a, b"}),
        ({"year": 2024, "month": 5, "day": 20, "b": CLOCK}, {"time_column": "year,month,day,b"}),
        ({"a": 2024, "b": 5, "c": 20, "d": [8, 9], "e": 30}, {"time_column": "a,b,c,d,e"}),
        (
            {"Time (LMT)": "23:00", "Date (GMT)": DATE, "Time (GMT)": CLOCK},
            {"time_column": "Date (GMT)"},
        ),
    ],
)
def test_settings_say_what_the_file_does_not(columns, options):
    assert (find(columns, **options).times == TRUTH).all()


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"timestamp": ISO, "datetime": PLUS_TWO}, "'timestamp' and 'datetime'.*disagree"),
        ({"local_time": PLUS_TWO}, "Set time_zone"),
        ({"date": DATE, "time_to_fix": CLOCK}, "set time_column to 'date,time_to_fix'"),
        ({"date": DATE, "time_utc": CLOCK, "time_local": "23:00"}, "'date,time_utc'"),
        ({"date": DATE, "time": [0.35, 0.4]}, "has no time of day"),
        ({"date": DATE, "hours": [8.5, 9.5]}, "set time_column to 'date,hours'"),
        ({"year": 2024, "doy": [0, 1]}, "no day of year"),
        ({"time (Namibia)": PLUS_TWO}, "Set time_zone"),
        ({"time": PLUS_TWO, "timezone": ["Africa/Windhoek", "CAT"]}, "Set time_zone"),
        ({"time (CST)": PLUS_TWO}, "Set time_zone"),
        ({"time": [PLUS_TWO[0] + "+02:00", ISO[1]]}, "has no time zone"),
        ({"Unnamed: 0": range(24_000), "when": ISO[0]}, "Set time_column"),
        ({"time": range(24_000)}, "count of the rows"),
        ({"year": 2023, "month": 2, "day": [28, 29]}, "row 1, gives day 29"),
        ({"date": DATE * 2, "time": [*CLOCK, "09:30", "25:00"]}, "row 3, holds '25:00'"),
    ],
)
def test_a_doubtful_time_stops_the_run(columns, words):
    with pytest.raises(InputError, match=words):
        find(columns)


@pytest.mark.parametrize(
    "columns",
    [
        {"time": [ISO[0], "0000-00-00 00:00:00"]},
        {"year": [2024, 0], "month": [5, 0], "day": [20, 0], "time": [CLOCK[0], "00:00"]},
    ],
)
def test_day_zero_is_no_time(columns):
    assert find(columns).times.tolist() == [TRUTH[0].item(), None]


@pytest.mark.parametrize("title", ["# Time zone: UTC+2", "All times are local"])
def test_a_zone_above_the_header_is_not_taken_for_utc(tmp_path, title):
    path = tmp_path / "in.csv"
    path.write_text(f"{title}\ntime,x\n{PLUS_TWO[0]},1\n{PLUS_TWO[1]},2\n")
    with pytest.raises(InputError, match="Set time_zone"):
        find(path)
    assert (find(path, time_zone="+02:00").times == TRUTH).all()


def test_a_time_of_day_saved_as_a_number_regains_its_zeros():
    times = find({"date": DATE[0], "time": [1000, 101000, 231000]}).times
    assert pd.DatetimeIndex(times).strftime("%H:%M").tolist() == ["00:10", "10:10", "23:10"]


def test_the_hour_that_comes_twice_follows_the_order_of_the_rows():
    utc = pd.date_range("2024-10-26 23:00", periods=8, freq="30min", tz="UTC")
    local = utc.tz_convert("Europe/Berlin").strftime("%Y-%m-%d %H:%M")
    found = find({"time": local}, time_zone="Europe/Berlin")
    assert (found.times == utc.tz_convert(None)).all()
    assert "4 times" in found.warnings[0]


def test_a_local_clock_moves_only_to_a_zone_that_is_set():
    columns = {"time": [f"{time}Z" for time in ISO]}
    assert (find(columns, clock="local").times == TRUTH).all()
    moved = find(columns, clock="local", time_zone="+10:00").times
    assert (moved == TRUTH + np.timedelta64(10, "h")).all()


@pytest.mark.parametrize(
    "columns",
    [
        {"year": 2024, "month": [1, 2]},
        {"month": ["2024-01", "2024-02"]},
        {"date": ["Jan 2024", "Feb 2024"]},
    ],
)
def test_a_month_stands_for_its_first_day(columns):
    assert (find(columns, clock="local").times == pd.date_range("2024", periods=2, freq="MS")).all()


def titled(folder, title, times):
    (folder / "a.csv").write_text(f"# {title}\ntimestamp,n\n" + "".join(f"{t},1\n" for t in times))
    return folder / "a.csv"


@pytest.mark.parametrize(
    "title",
    [
        "All times local (UTC+2)",
        "Local time",
        "Time: GMT+2",
        "TZ: +02:00",
        "Times: SAST",
        "Times shown in Africa/Windhoek",
    ],
)
def test_a_title_that_speaks_of_another_zone_stops(tmp_path, title):
    path = titled(tmp_path, title, PLUS_TWO)
    with pytest.raises(InputError, match="Set time_zone"):
        find(path)
    assert (find(path, time_zone="+02:00").times == TRUTH).all()


@pytest.mark.parametrize("title", ["Time: GMT+00:00", "Local vultures", "Date/Time 08:00-10:00"])
def test_other_titles_leave_times_in_utc(tmp_path, title):
    assert (find(titled(tmp_path, title, ISO)).times == TRUTH).all()


@pytest.mark.parametrize("name", ["gmt_offset", "tz_offset", "TimeZoneOffset", "Zone"])
def test_a_column_of_offsets_is_applied(name):
    assert (find({"timestamp": PLUS_TWO, name: "+02:00"}).times == TRUTH).all()


def test_an_offset_that_may_be_in_minutes_stops_and_a_utm_zone_does_not():
    with pytest.raises(InputError, match="Set time_zone"):
        find({"timestamp": PLUS_TWO, "TimeZoneOffset": "-120"})
    assert (find({"timestamp": ISO, "zone": "33S"}).times == TRUTH).all()


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"date": DATE, "time": ["12:30", "01:30"]}, None),
        ({"date": DATE, "time": ["12:30", "01:30"]}, "date,time"),
        ({"date": DATE, "time": ["12:30", "01:30"]}, "date,time,half"),
        ({"date": DATE, "hour": [12, 1], "minute": 30}, None),
        ({"timestamp": ["2024-05-20 12:30", "2024-05-20 01:30"]}, None),
        ({"date": DATE, "time": ["00:30", "13:30"]}, None),
    ],
)
def test_am_and_pm_in_a_column_of_their_own(columns, named):
    times = find(columns | {"half": ["AM", "p.m."]}, time_column=named).times
    assert (times == np.array(["2024-05-20T00:30", "2024-05-20T13:30"], times.dtype)).all()


@pytest.mark.parametrize(
    ("date", "order"),
    [("040524", "day-first"), ("050424", "month-first"), ("240504", "year-first")],
)
def test_six_digits_are_a_date_in_the_order_that_is_set(date, order):
    with pytest.raises(InputError, match="set date_order"):
        find({"date": date, "time": CLOCK})
    times = find({"date": date, "time": CLOCK}, date_order=order).times
    assert (times == TRUTH - np.timedelta64(16, "D")).all()


def test_a_number_with_a_leading_zero_counts_no_seconds():
    with pytest.raises(InputError, match="'0405240830', which is not a date"):
        find({"timestamp": ["0405240830", "0405240930"]})


@pytest.mark.parametrize(
    "columns",
    [
        {"timestamp_cest": PLUS_TWO},
        {"timestamp": [f"{time} SAST" for time in PLUS_TWO]},
        {"timestamp": [f"{ISO[0]} GMT", f"{PLUS_TWO[1]} CEST"]},
        {"date": DATE, "time": ["10:30 CAT", "11:30 CAT"]},
    ],
)
def test_an_abbreviation_asks_for_the_zone(columns):
    with pytest.raises(InputError, match="Set time_zone"):
        find(columns)
    np.testing.assert_array_equal(find(columns, time_zone="+02:00").times, TRUTH)


def test_months_as_a_spreadsheet_shows_them():
    months = pd.date_range("1999-09-01", periods=8, freq="MS")
    times = find({"month": months.strftime("%b-%y")}, "local").times
    np.testing.assert_array_equal(times, months.to_numpy())
    with pytest.raises(InputError, match="not a date"):
        find({"date": ["Jan-12", "Feb-14", "Mar-13", "Apr-10"]}, "local")
