from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fieldsteps import InputError
from fieldsteps.files.numbers import as_numbers
from fieldsteps.files.times import duration, read_clock


def as_times(column, date_order=None):
    shown, offset = read_clock(column, date_order)
    return shown - duration(np.nan_to_num(offset))


def column(*cells):
    return pd.Series(cells, name="c")


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        (" 1.5 ", 1.5),
        ("1,5", 1.5),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1 234", 1234),
        ("−2e3", -2000),
    ],
)
def test_spellings_of_a_number(cell, number):
    found = as_numbers(column(cell, "NA", "n/a", "#N/A", "null", "-", " ", None))
    assert found[0] == number
    assert np.isnan(found[1:]).all()


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["1", "dry"], "row 1, holds 'dry'"),
        (["1,234"], "decimals or thousands"),
        (["1,5", "2.5"], "like the others"),
    ],
)
def test_a_doubtful_number_is_refused(cells, words):
    with pytest.raises(InputError, match=words):
        as_numbers(column(*cells))


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T14:30:00Z",
        "2024-01-31 20:00+05:30",
        "2024-01-31 09:30:00.000 -0500",
        "2024/1/31 14:30 UTC",
        "31.01.2024 14:30",
        "31/01/24 14:30",
        "1/31/2024 2:30:00 PM",
        "31 Jan 2024 14:30",
        "Wed, January 31, 2024, 2:30 p.m.",
        "20240131T143000Z",
        "202401311430",
        "45322.604166667",
        "1706711400",
        1706711400000,
        datetime(2024, 1, 31, 14, 30),
    ],
)
def test_spellings_of_a_time(cell):
    found = as_times(column(cell, None))
    assert found[0] == np.datetime64("2024-01-31T14:30")
    assert np.isnat(found[1])


def test_the_clock_and_its_offset_are_kept_apart():
    shown, offset = read_clock(column("2024-01-31T00:00+01:00"))
    assert (shown[0], offset[0]) == (np.datetime64("2024-01-31"), 3600)


def test_one_date_settles_the_order_for_all():
    assert as_times(column("01/02/2024", "13/02/2024"))[0] == np.datetime64("2024-02-01")
    assert as_times(column("01/02/2024", "02/13/2024"))[0] == np.datetime64("2024-01-02")
    assert as_times(column("01/02/2024"), "month-first")[0] == np.datetime64("2024-01-02")
    assert as_times(column("2024-01-02"), "day-first")[0] == np.datetime64("2024-01-02")


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["01/02/2024", "03/04/2024"], "Set date_order"),
        (["13/02/2024", "14/02/2024", "02/15/2024"], "row 2, holds '02/15/2024'"),
        (["2024-02-30"], "not a date"),
        (["2024-02-03 25:00"], "not a date"),
        (["2024-02-03 10:00 Paris"], "as an offset"),
        (["24/03/01", "24/03/20"], "year first"),
        (["240301001445"], "not a date"),
        (["31/01/62"], "century"),
        ([1, 2, 3], "count of the rows"),
        ([1950, 1951], "not a date"),
    ],
)
def test_a_doubtful_time_is_refused(cells, words):
    with pytest.raises(InputError, match=words):
        as_times(column(*cells))


@given(
    moments=st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), min_size=1),
    date=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%Y%m%d"]),
    time=st.sampled_from(["%H:%M:%S.%f", "%I:%M:%S.%f %p"]),
)
def test_a_time_is_read_rightly_or_refused(moments, date, time):
    cells = column(*(moment.strftime(f"{date} {time}") for moment in moments))
    try:
        found = as_times(cells)
    except InputError:
        assert all(moment.day <= 12 for moment in moments)
        found = as_times(cells, "month-first" if date.startswith("%m") else "day-first")
    assert found.tolist() == moments
