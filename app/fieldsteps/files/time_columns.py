"""Reading each row's time from the columns that give it."""

import re
from collections.abc import Hashable
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Floats, Times
from fieldsteps.errors import InputError
from fieldsteps.files.cells import (
    CellError,
    all_match,
    as_arrow_text,
    mostly_match,
    sample,
    tidy,
)
from fieldsteps.files.names import NAMES
from fieldsteps.files.source import Source
from fieldsteps.files.time_layouts import (
    DAY_ZERO,
    MONTH_NAME,
    MONTHS,
    OWN_OFFSETS,
    RANGES,
    SECONDS,
    Layout,
    best_layouts,
    no_time,
    refuse_unpaired_clock,
)
from fieldsteps.files.times import Clock, duration, read_clock
from fieldsteps.files.zones import LOCAL, parse_zone, title_hints_at_zone
from fieldsteps.files.zoning import on_clock

_UTC = r"(?i)(etc/)?(utc|gmt|z)?([-+]?0+(:?00)?)?"
#: The orders of a date that a header can state, as in ``date (dd/mm/yyyy)``.
_ORDERS = {r"d+\W?m+\W?y": "day-first", r"m+\W?d+\W?y": "month-first", r"yy\W?m": "year-first"}
#: Loggers often give one time twice, once rounded to the second or the minute.
_SAME_TIME = np.timedelta64(61, "s")


class FoundTimes(NamedTuple):
    #: ``datetime64[us]``, with NaT where a row has no time.
    times: Times
    columns: list[Hashable]
    #: The zone that they were read in, for the user to check.
    zone: str
    warnings: list[str]


def find_times(
    source: Source,
    chosen: str | None = None,
    date_order: str | None = None,
    time_zone: str | None = None,
    clock: Literal["utc", "local"] = "utc",
) -> FoundTimes:
    """Find and read the time of each row of one file.

    ``chosen`` names one column, or several with commas. With ``clock="utc"`` the times are
    returned in UTC, and ``time_zone`` serves those that state no zone. With ``"local"`` they keep
    the clock that they were written in, or are moved to ``time_zone`` if they state another.
    """
    zone = parse_zone(time_zone) if time_zone else None
    # A zone in a column or a title may describe the times, or only the place.
    zones = (sample(source.column(name)) for name in source.candidates(NAMES["time"]["zone"]))
    is_utc = all(all_match(cells, _UTC) for cells in zones)
    hint = None if is_utc and not title_hints_at_zone(source.preamble) else LOCAL

    def read(layout: Layout, table: Source = source) -> tuple[Times, str, list[str]]:
        with table.locating():
            column = table.column(next(iter(layout.columns.values())))
            shown = _read_layout(table, layout, date_order, needs_clock=clock == "utc")
            header = None if layout.zone == OWN_OFFSETS else layout.zone or hint
            return on_clock(shown, column, header, zone, clock)

    first, *alternatives = best_layouts(source, chosen)
    if clock == "utc" and not first.has_time_of_day:
        refuse_unpaired_clock(source, first)
    times, zone_name, warnings = read(first)
    columns = list(first.columns.values())
    step = len(source) // 1000 + 1
    for other in alternatives:
        # Tables that were merged leave gaps in each of their time columns.
        has_gaps = np.isnat(times).any()
        rows = slice(None, None, 1 if has_gaps else step)
        try:
            more = read(other, replace(source, frame=source.table.iloc[rows]))[0]
        except InputError:
            continue
        if (abs(more - times[rows]) > _SAME_TIME).any():
            raise InputError(
                f"In {source.name}, {first.label} and {other.label} could each be the time, "
                "and they disagree. Set time_column to the one to use."
            )
        if has_gaps and (np.isnat(times) & ~np.isnat(more)).any():
            times = np.where(np.isnat(times), more, times)
            columns += other.columns.values()
    return FoundTimes(times, list(dict.fromkeys(columns)), zone_name, warnings)


def _read_layout(source: Source, layout: Layout, order: str | None, needs_clock: bool) -> Clock:
    columns = layout.columns
    stated = " ".join(source.stated_units(next(iter(columns.values()))))
    order = next((_ORDERS[form] for form in _ORDERS if re.match(form, stated, re.I)), order)
    if needs_clock and set(columns) == {"year", "month"}:
        raise no_time(source)
    if "moment" in columns:
        return read_clock(source.column(columns["moment"]), order)
    # A logger without a fix writes day 0 of month 0.
    is_unset = "day" in columns and source.numbers(columns["day"]) == 0
    parts = {p: _part(source, name, p, is_unset) for p, name in columns.items() if p in RANGES}
    if "date" in columns:
        dates = read_clock(source.column(columns["date"]), order)
    else:
        dates = Clock(_dates(parts, source.column(columns.get("day", columns["year"]))))
    offset = dates.offset
    if "time_of_day" in columns:
        column = source.column(columns["time_of_day"])
        shown, offset = _times_of_day(column)
        since_midnight = shown - np.datetime64(0, "us")
    elif "hour" in parts:
        since_midnight = duration(sum(parts[p] * SECONDS[p] for p in SECONDS if p in parts))
    else:
        return dates
    if not needs_clock:
        since_midnight[np.isnat(since_midnight)] = 0
    return Clock(dates.shown.astype("datetime64[D]") + since_midnight, offset)


def _times_of_day(column: pd.Series) -> Clock:
    """Read times of day as moments of 1 January 1970. Each distinct one is parsed once."""
    encoded = tidy(as_arrow_text(column)).dictionary_encode()
    cells = [re.sub(f"^{DAY_ZERO}", "", cell) for cell in encoded.dictionary.to_pylist()]
    # Saved as numbers, 0830 and 001000 lose their first zeros.
    digits = max((len(cell) for cell in cells if cell.isdecimal()), default=0)
    cells = [cell.zfill(digits + digits % 2) if cell.isdecimal() else cell for cell in cells]
    codes = encoded.indices.fill_null(-1).to_numpy()
    try:
        shown, offset = read_clock(pd.Series([*(f"1970-01-01 {cell}" for cell in cells), None]))
    except CellError as error:
        problem = f"holds {cells[error.row]!r}, which is not a time of day like 14:30:00."
        raise CellError(column, int((codes == error.row).argmax()), problem) from None
    return Clock(shown[codes], offset[codes] if isinstance(offset, np.ndarray) else offset)


def _part(source: Source, name: Hashable, part: str, is_unset: Flags | bool) -> Floats:
    column, (lowest, highest) = source.column(name), RANGES[part]
    if part == "month" and mostly_match(sample(column), MONTH_NAME):
        numbers = {month: str(number) for number, month in enumerate(MONTHS, 1)}
        column = column.map(lambda cell: numbers.get(str(cell).strip()[:3].lower(), cell))
        source = replace(source, frame=column.to_frame())
    values = source.numbers(name)
    values = np.where(is_unset, np.nan, values)
    wrong = (values < lowest) | (values > highest) | ((values % 1 > 0) & (part not in SECONDS))
    if part == "year":
        # Loggers that write two digits date from this century. An old record needs four.
        values = np.where(values < 45, values + 2000, values)
        wrong |= values < 1000
    if wrong.any():
        row = int(wrong.argmax())
        what = "four-digit year" if part == "year" else part.replace("_", " ")
        raise CellError(source.column(name), row, f"holds {values[row]:g}, which is no {what}.")
    return values


def _dates(parts: dict[str, Floats], day_column: pd.Series) -> Times:
    if "month" in parts:
        starts = (12 * (parts["year"] - 1970) + parts["month"] - 1).astype("datetime64[M]")
    else:
        starts = (parts["year"] - 1970).astype("datetime64[Y]")
    days = parts.get("day", parts.get("day_of_year", np.ones(len(starts))))
    dates = starts + (days - 1).astype("timedelta64[D]")
    if (wrong := dates >= starts + np.ones(1, starts.dtype.str.replace("M8", "m8"))).any():
        row = int(wrong.argmax())
        raise CellError(day_column, row, f"gives day {days[row]:g}, which {starts[row]} lacks.")
    return dates.astype("datetime64[us]")
