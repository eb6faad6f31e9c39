"""Dates and times as people type them. One column has one date format."""

import re
from collections.abc import Hashable
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fieldsteps.arrays import Flags, Floats, Times
from fieldsteps.files.cells import (
    CellError,
    all_match,
    as_arrow_text,
    first_mismatch,
    text_in_chunks,
    tidy,
)
from fieldsteps.files.names import NAMES
from fieldsteps.files.numbers import as_numbers
from fieldsteps.files.zones import ABBREVIATION

_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date>\d{8}|\d{1,2}[a-z]{3}\d{4}|[\da-z]{1,9}[-/., ]+[\da-z]{1,9}[-/., ]+\d{1,4})"
)
_TIME_OF_DAY = (
    r"(?P<hour>\d{1,2})(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r"[ \x{202f}]?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<east>\d{1,2})(?::?(?P<east_minute>\d\d))?)?)"
    rf"(?: ?{ABBREVIATION})?"
)
#: A date, with or without a time of day.
MOMENT = rf"(?i){_DATE}(?:[t, _:]+{_TIME_OF_DAY})?"
#: A time of day and then a date, as Wildlife Computers writes them.
TIME_FIRST = r"(?i)(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: utc| gmt)?),? +(\S.*[-/. ]\d+)"
#: A month alone, as monthly totals have it. It stands for its first day.
MONTH = r"(?i)(\d{4})[-/](\d\d?)|(\d\d?|[a-z]{3,9})[-/ ](\d{4})"
#: A month as a spreadsheet shows it: ``Jan-19``.
SHORT_MONTH = r"[A-Za-z]{3,4}-\d\d"
_PACKED_MONTH = r"(19|20)\d\d(0[1-9]|1[0-2])"
NUMBER = r"\d+(\.\d*)?([eE]\+?\d+)?"
#: A logger without a fix writes day 0 of month 0.
_ZERO_DATE = r"^(\d+[-/.]00?[-/.]00?\b|00?[-/.]00?[-/.])"
_DAY_FIRST = ["%d-%m-%Y", "%d-%m-%y"]
_MONTH_FIRST = ["%m-%d-%Y", "%m-%d-%y"]
_ORDERLESS = ["%Y-%m-%d", "%Y%m%d", "%Y-%b-%d", "%Y-%B-%d", "%d%b%Y", "%d-%b-%y"]
_ORDERLESS += ["%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y"]
_ORDERS = {"day-first": _DAY_FIRST, "month-first": _MONTH_FIRST, "year-first": ["%y-%m-%d"]}
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")


class Clock(NamedTuple):
    """Times as they were written: what the clock showed, and its offset where that was given."""

    #: ``datetime64[us]``, with NaT for what is missing.
    shown: Times
    #: Seconds ahead of UTC, for all rows or for each. NaN where no zone is stated.
    offset: Floats | float = np.nan


def read_clock(
    column: pd.Series, date_order: str | None = None, usual_order: str | None = None
) -> Clock:
    """Read a column of dates or times.

    ``usual_order`` serves only if every date fits both orders and there is no ``date_order``.
    Raises ``CellError`` at a cell that is no time, or if the order stays unknown.
    """
    if pd.api.types.is_datetime64_any_dtype(column):
        moments = pd.DatetimeIndex(column).as_unit("us")
        shown = moments.tz_localize(None).to_numpy()
        if moments.tz is None or str(moments.tz) == "UTC":
            return Clock(shown, np.nan if moments.tz is None else 0.0)
        return Clock(shown, (shown - moments.tz_convert(None).to_numpy()) / np.timedelta64(1, "s"))
    text = text_in_chunks(column)
    # A cast that fails is slow, so a few cells go first.
    with suppress(pa.ArrowInvalid):
        _iso(text[:100], None)
        return Clock(_iso(text, None))
    with suppress(pa.ArrowInvalid):
        _iso(text[:100], "UTC")
        return _iso_with_offsets(text)
    text = tidy(as_arrow_text(column))
    text = pc.if_else(pc.match_substring_regex(text, _ZERO_DATE), None, text)
    if text.null_count == len(text):
        return Clock(np.full(len(text), np.datetime64("NaT", "us")))
    if all_match(text, r"\d{6}") and not all_match(text, _PACKED_MONTH):
        if date_order is None:
            row = first_mismatch(text, "") or 0
            raise CellError(
                column,
                row,
                f"holds {text[row].as_py()!r}. If that is a date with two digits for each part, "
                "set date_order to day-first, month-first or year-first.",
            )
        text = pc.replace_substring_regex(text, r"(..)(..)(..)", r"\1-\2-\3")
    elif all_match(text, NUMBER):
        # No count of days or seconds is written with a leading zero.
        if (padded := first_mismatch(text, r"[1-9].*|0(\..*)?")) is not None:
            raise _not_a_time(column, padded)
        return _from_numbers(column)
    elif all_match(text, MONTH):
        text = pc.replace_substring_regex(text, f"^(?:{MONTH})$", r"\1\4-\2\3-01")
    elif all_match(text, SHORT_MONTH) and _are_whole_months(text):
        text = pc.replace_substring_regex(text, "^(.)", r"01-\1")
    elif all_match(text, TIME_FIRST):
        text = pc.replace_substring_regex(text, f"^{TIME_FIRST}$", r"\2 \1")
    return _from_words(column, text, date_order, usual_order)


def _are_whole_months(text: pa.Array) -> bool:
    """``Jan-19`` could also be a day without its year, but then ``Feb-19`` would rarely follow."""
    years = [cell[-2:] for cell in pc.unique(text.drop_null()).to_pylist()]
    return 2 * sum(one == other for one, other in pairwise(years)) >= len(years)


def _iso(text: pa.Array, zone: str | None) -> Times:
    return text.cast(pa.timestamp("us", zone)).to_numpy(zero_copy_only=False)


def _iso_with_offsets(text: pa.Array) -> Clock:
    utc = _iso(text, "UTC")
    if pc.all(pc.ends_with(text, "Z")).as_py():
        return Clock(utc, 0.0)
    shown = _iso(pc.replace_substring_regex(text, r"(Z|[-+]\d\d(:?\d\d)?)$", ""), None)
    return Clock(shown, (shown - utc) / np.timedelta64(1, "s"))


def _from_words(
    column: pd.Series, text: pa.Array, date_order: str | None, usual_order: str | None
) -> Clock:
    parts = pc.extract_regex(text, f"^(?:{MOMENT})$")
    if parts.null_count > text.null_count:
        raise _not_a_time(column, first_mismatch(text, MOMENT) or 0)

    def part(name: str) -> pa.Array:
        return pc.struct_field(parts, name)

    def number(name: str) -> Floats:
        digits = pc.utf8_lpad(pc.replace_substring(part(name), ",", "."), 1, "0")
        return digits.cast(pa.float64()).fill_null(0).to_numpy()

    def flag(name: str, *values: str) -> Flags:
        cells = pc.utf8_lower(part(name))
        return pc.is_in(cells, pa.array(values, cells.type)).to_numpy(zero_copy_only=False)

    hour, minute, second = number("hour"), number("minute"), number("second")
    twelve_hour = flag("half", "a", "p")
    seconds = np.where(twelve_hour, hour % 12 + 12 * flag("half", "p"), hour) * 3600
    seconds += minute * 60 + second
    wrong = (seconds > 86400) | (minute > 59) | (second >= 61) | (twelve_hour & (hour > 12))
    if wrong.any():
        raise _not_a_time(column, int(wrong.argmax()))
    east = np.where(flag("sign", "-"), -60, 60) * (number("east") * 60 + number("east_minute"))
    shown = _days(column, part("date"), date_order, usual_order) + duration(seconds)
    return Clock(shown, np.where(flag("zone", ""), np.nan, east))


def _days(
    column: pd.Series, dates: pa.Array, date_order: str | None, usual_order: str | None
) -> Times:
    """Find the one format that fits every date. Only distinct dates are parsed."""
    encoded = pc.dictionary_encode(dates)
    spelt = pc.replace_substring_regex(encoded.dictionary, "[-/., ]+", "-")
    distinct = _with_centuries(pc.replace_substring_regex(spelt, r"(?i)sept\b", "sep").to_pylist())
    codes = encoded.indices.fill_null(-1).to_numpy()
    formats = _ORDERLESS + (_ORDERS[date_order] if date_order else _DAY_FIRST + _MONTH_FIRST)
    tried = {
        form: pd.to_datetime(distinct, format=form, errors="coerce").as_unit("us").to_numpy()
        for form in formats
    }

    def first_row(is_faulty: Flags) -> int:
        return int((codes == is_faulty.argmax()).argmax())

    best = min(tried, key=lambda form: np.isnat(tried[form]).sum())
    days = tried[best]
    if np.isnat(days).any():
        raise _not_a_time(column, first_row(np.isnat(days)), date_order)
    for other in tried.values():
        if not np.isnat(other).any() and (other != days).any():
            if usual_order and not date_order:
                return _days(column, dates, usual_order, None)
            row = first_row(other != days)
            raise CellError(
                column,
                row,
                f"holds {column.iloc[row]!r}, and every date in the column "
                "fits both day-first and month-first order. Set date_order to day-first or "
                "month-first.",
            )
    if best.endswith("%y") and date_order is None:
        year_first = pd.to_datetime(distinct, format="%y-%m-%d", errors="coerce").to_numpy()
        if not np.isnat(year_first).any() and np.ptp(year_first) < np.ptp(days) / 2:
            row = first_row(year_first != days)
            raise CellError(
                column,
                row,
                f"holds {column.iloc[row]!r}, and the dates seem to have the "
                "year first. Set date_order to year-first or, if they do not, to their order.",
            )
    # Two-digit years up to 68 are read as 20xx, which is wrong for an old record.
    if best.endswith("%y") and (late := days >= np.datetime64("2045")).any():
        row = first_row(late)
        raise CellError(
            column,
            row,
            f"holds {column.iloc[row]!r}, whose century is unclear. Save the dates with four-digit "
            f"years or, if they are from 1945 to 2044, {how_to_spell(column.name, '%d/%m/%y')}.",
        )
    return np.append(days, np.datetime64("NaT", "us"))[codes]


def _with_centuries(dates: list[str]) -> list[str]:
    """Where some dates end in four digits, the others' two are of the nearest century."""
    years = [int(date[-4:]) for date in dates if re.search(r"-\d{4}$", date)]

    def widened(short: re.Match[str]) -> str:
        year = int(short[2])
        return f"{short[1]}{year + 100 * round((years[len(years) // 2] - year) / 100)}"

    return [re.sub(r"^(\d\d?-\w+-)(\d\d)$", widened, date) for date in dates] if years else dates


def order_shown(column: pd.Series) -> str | None:
    """Whether more of a column's dates can only be day-first, or only month-first."""
    text, past_twelve = as_arrow_text(column), r"(1[3-9]|[23]\d)[-/.]"
    day_first, month_first = (
        pc.sum(pc.match_substring_regex(text, rf"(^|\s){start}\d\d")).as_py() or 0
        for start in [rf"{past_twelve}\d\d?[-/.]", rf"\d\d?[-/.]{past_twelve}"]
    )
    if day_first == month_first:
        return None
    return "day-first" if day_first > month_first else "month-first"


def _from_numbers(column: pd.Series) -> Clock:
    """Read ``20240131`` and longer stamps, spreadsheet day numbers, and Unix time."""
    numbers = as_numbers(column)
    typical = np.nanmedian(numbers)
    if numbers[0] in (0, 1) and (np.diff(numbers) == 1).all():
        raise CellError(column, 0, "starts a count of the rows, which gives no dates.")
    for digits, form in [(8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")]:
        if 1800 <= typical / 10 ** (digits - 4) < 2200:
            stamps = pd.Series(numbers).round().astype("Int64").astype("string")
            times = pd.to_datetime(stamps, format=form, errors="coerce").dt.as_unit("us").to_numpy()
            wrong = np.isnat(times) & ~np.isnan(numbers)
            if not wrong.any():
                return Clock(times)
            # Ten digits can also be Unix seconds.
            if digits != 10 or wrong.mean() < 0.5:
                raise _not_a_time(column, int(wrong.argmax()))
    # Unix time may count seconds, or their thousandths, millionths or billionths.
    per_second = next((n for n in (1e3, 1e6, 1e9) if 6e8 <= typical / n < 2.2e9), 1)
    if 10_000 <= typical < 80_000:
        start, seconds = _SPREADSHEET_EPOCH, np.round(numbers * 86400)
    elif 1e8 <= typical / per_second < 2.2e9:  # beyond lie stamps like 2401311430
        start, seconds = np.datetime64(0, "us"), numbers / per_second
    else:
        raise _not_a_time(column, int(np.argmin(np.isnan(numbers))))
    if (wrong := np.abs(seconds) > 1e11).any():
        raise _not_a_time(column, int(wrong.argmax()))
    return Clock(start + duration(seconds), np.nan if start == _SPREADSHEET_EPOCH else 0.0)


def duration(seconds: Floats | float) -> NDArray[np.timedelta64]:
    return np.round(np.asarray(seconds) * 1e6).astype("timedelta64[us]")


def how_to_spell(name: Hashable, example: str = "%d/%m/%Y %H:%M") -> str:
    return (
        "give their spelling in the setting format, as in "
        f'time = {{ column = "{name}", pattern = "{example}" }}'
    )


def _not_a_time(column: pd.Series, row: int, date_order: str | None = None) -> CellError:
    cells = pc.utf8_lower(tidy(as_arrow_text(column)))
    names = pa.array([str(column.name).lower(), *NAMES["time"]["usual"]], cells.type)
    if len(headers := np.flatnonzero(pc.is_in(cells, names))):
        return CellError(
            column,
            int(headers[0]),
            f"holds {column.iloc[headers[0]]!r}, so a second table with other columns seems to "
            "start there. Save each table as a file of its own.",
        )
    like = f"in the {date_order} order of date_order" if date_order else "written like the others"
    return CellError(
        column,
        row,
        f"holds {str(column.iloc[row])!r}, which is not a date or time {like}. Write it like "
        "2024-01-31 14:00:00, with any time zone as an offset like +02:00. If it means that there "
        "is no time, add it to missing_values. If the dates are right, "
        f"{how_to_spell(column.name)}.",
    )
