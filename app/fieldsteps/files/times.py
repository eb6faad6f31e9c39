"""Dates and times as people type them. One column has one date format."""

from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fieldsteps.errors import InputError
from fieldsteps.files.cells import all_match, as_arrow_text, first_mismatch, place, tidy
from fieldsteps.files.numbers import as_numbers

Times = NDArray[np.datetime64]

_MOMENT = (
    r"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date>\d{8}|\d{1,2}[a-z]{3}\d{4}|[\da-z]{1,9}[-/., ]+[\da-z]{1,9}[-/., ]+\d{1,4})"
    r"(?:[t, ]+(?P<hour>\d{1,2})(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r"[ \x{202f}]?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<east>\d{1,2})(?::?(?P<east_minute>\d\d))?)?))?"
)
_DAY_FIRST = ["%d-%m-%Y", "%d-%m-%y"]
_MONTH_FIRST = ["%m-%d-%Y", "%m-%d-%y"]
_ORDERLESS = ["%Y-%m-%d", "%Y%m%d", "%Y-%b-%d", "%d%b%Y", "%d-%b-%y"]
_ORDERLESS += ["%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y"]
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")


def as_times(
    column: pd.Series, date_order: str | None = None, clock: Literal["utc", "local"] = "utc"
) -> Times:
    """Read a column as ``datetime64[us]``, with NaT for what is missing.

    Times with a zone are converted to UTC, or keep their own clock time if ``clock`` is
    ``"local"``. Raises ``InputError`` at a cell that is no time, or when every date fits both
    orders and ``date_order`` does not say which.
    """
    if pd.api.types.is_datetime64_any_dtype(column):
        moments = pd.DatetimeIndex(column)
        if moments.tz is not None:
            moments = moments.tz_convert(None) if clock == "utc" else moments.tz_localize(None)
        return moments.as_unit("us").to_numpy()
    text = as_arrow_text(column)
    for zone in [None, "UTC"] if clock == "utc" else [None]:
        try:
            # A cast that fails is slow, so a few cells go first.
            text[:100].cast(pa.timestamp("us", zone))
            return text.cast(pa.timestamp("us", zone)).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            continue
    text = tidy(text)
    if text.null_count == len(text):
        return np.full(len(text), np.datetime64("NaT", "us"))
    if all_match(text, r"\d+(\.\d*)?(e\+?\d+)?"):
        return _from_numbers(column)
    return _from_words(column, text, date_order, clock)


def _from_words(column: pd.Series, text: pa.Array, date_order: str | None, clock: str) -> Times:
    parts = pc.extract_regex(text, f"^(?:{_MOMENT})$")
    if parts.null_count > text.null_count:
        raise _not_a_time(column, first_mismatch(text, _MOMENT) or 0)

    def part(name: str) -> pa.Array:
        return pc.struct_field(parts, name)

    def number(name: str) -> NDArray[np.float64]:
        digits = pc.utf8_lpad(pc.replace_substring(part(name), ",", "."), 1, "0")
        return digits.cast(pa.float64()).fill_null(0).to_numpy()

    def flag(name: str, *values: str) -> NDArray[np.bool_]:
        cells = pc.utf8_lower(part(name))
        return pc.is_in(cells, pa.array(values, cells.type)).to_numpy(zero_copy_only=False)

    hour, minute, second = number("hour"), number("minute"), number("second")
    twelve_hour = flag("half", "a", "p")
    seconds = np.where(twelve_hour, hour % 12 + 12 * flag("half", "p"), hour) * 3600
    seconds += minute * 60 + second
    wrong = (seconds > 86400) | (minute > 59) | (second >= 61) | (twelve_hour & (hour > 12))
    if wrong.any():
        raise _not_a_time(column, int(wrong.argmax()))
    if clock == "utc":
        east = np.where(flag("sign", "-"), -60, 60) * (number("east") * 60 + number("east_minute"))
        if east.any() and (zoneless := flag("zone", "")).any():
            raise InputError(
                f"{place(column, int(zoneless.argmax()))} has no time zone, but other rows have "
                "an offset. Give every time its offset, or write them all in UTC."
            )
        seconds -= east
    return _days(column, part("date"), date_order) + _duration(seconds)


def _days(column: pd.Series, dates: pa.Array, date_order: str | None) -> Times:
    """Find the one format that fits every date. Only distinct dates are parsed."""
    encoded = pc.dictionary_encode(dates)
    distinct = pc.replace_substring_regex(encoded.dictionary, "[-/., ]+", "-").to_pylist()
    codes = encoded.indices.fill_null(-1).to_numpy()
    formats = _ORDERLESS + (_DAY_FIRST if date_order != "month-first" else [])
    formats += _MONTH_FIRST if date_order != "day-first" else []
    tried = {
        form: pd.to_datetime(distinct, format=form, errors="coerce").as_unit("us").to_numpy()
        for form in formats
    }

    def first_row(is_faulty: NDArray[np.bool_]) -> int:
        return int((codes == is_faulty.argmax()).argmax())

    best = min(tried, key=lambda form: np.isnat(tried[form]).sum())
    days = tried[best]
    if np.isnat(days).any():
        raise _not_a_time(column, first_row(np.isnat(days)))
    for other in tried.values():
        if not np.isnat(other).any() and (other != days).any():
            row = first_row(other != days)
            raise InputError(
                f"{place(column, row)} holds {column.iloc[row]!r}, and every date in the column "
                "fits both day-first and month-first order. Set date_order to day-first or "
                "month-first."
            )
    if best.endswith("%y") and date_order is None:
        year_first = pd.to_datetime(distinct, format="%y-%m-%d", errors="coerce").to_numpy()
        if not np.isnat(year_first).any() and np.ptp(year_first) < np.ptp(days) / 2:
            row = first_row(year_first != days)
            raise InputError(
                f"{place(column, row)} holds {column.iloc[row]!r}, and the dates seem to have the "
                "year first. Save them with four-digit years, or else set date_order."
            )
    # Two-digit years up to 68 are read as 20xx, which is wrong for an old record.
    if best.endswith("%y") and (late := days >= np.datetime64("2045")).any():
        row = first_row(late)
        raise InputError(
            f"{place(column, row)} holds {column.iloc[row]!r}, whose century is unclear. "
            "Save the dates with four-digit years."
        )
    return np.append(days, np.datetime64("NaT", "us"))[codes]


def _from_numbers(column: pd.Series) -> Times:
    """Read ``20240131`` and longer stamps, spreadsheet day numbers, and Unix time."""
    numbers = as_numbers(column)
    typical = np.nanmedian(numbers)
    for digits, form in [(8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")]:
        if 1800 <= typical / 10 ** (digits - 4) < 2200:
            stamps = pd.Series(numbers).round().astype("Int64").astype("string")
            times = pd.to_datetime(stamps, format=form, errors="coerce").dt.as_unit("us").to_numpy()
            wrong = np.isnat(times) & ~np.isnan(numbers)
            if not wrong.any():
                return times
            # Ten digits can also be Unix seconds.
            if digits != 10 or wrong.mean() < 0.5:
                raise _not_a_time(column, int(wrong.argmax()))
    if 10_000 <= typical < 80_000:
        start, seconds = _SPREADSHEET_EPOCH, np.round(numbers * 86400)
    elif 1e8 <= typical < 2.2e9 or 6e11 <= typical < 2.2e12:  # beyond lie stamps like 2401311430
        start, seconds = np.datetime64(0, "us"), numbers / (1 if typical < 5e9 else 1000)
    else:
        raise _not_a_time(column, int(np.argmin(np.isnan(numbers))))
    if (wrong := np.abs(seconds) > 1e11).any():
        raise _not_a_time(column, int(wrong.argmax()))
    return start + _duration(seconds)


def _duration(seconds: NDArray[np.float64]) -> NDArray[np.timedelta64]:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def _not_a_time(column: pd.Series, row: int) -> InputError:
    return InputError(
        f"{place(column, row)} holds {str(column.iloc[row])!r}, which is not a date or time "
        "written like the others. Use one spelling throughout, such as 2024-01-31 or "
        "2024-01-31 14:00:00, with any time zone as an offset like +02:00."
    )
