"""Reading each row's time from the columns that give it."""

import re
from collections.abc import Hashable
from dataclasses import replace
from datetime import tzinfo
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fieldsteps.arrays import Flags, Floats, Times
from fieldsteps.errors import InputError
from fieldsteps.files.cells import CellError, as_arrow_text, mostly_match, sample, tidy
from fieldsteps.files.layout import HEADER, OWN_FORMAT, SETTING, USUAL_NAME, Choice
from fieldsteps.files.names import MONTHS
from fieldsteps.files.source import Source
from fieldsteps.files.time_columns import (
    DAY_ZERO,
    HALF_DAY,
    MONTH_NAME,
    RANGES,
    SECONDS,
    TimeColumns,
    best_ways,
    no_time,
    refuse_unpaired_clock,
    stated_zone,
)
from fieldsteps.files.time_patterns import in_iso_spelling
from fieldsteps.files.times import Clock, duration, read_clock
from fieldsteps.files.zones import LOCAL, parse_zone
from fieldsteps.files.zoning import to_local, to_utc

#: Loggers often give one time twice, once rounded to the second or the minute.
_SAME_TIME = np.timedelta64(61, "s")


class RowTimes(NamedTuple):
    #: ``datetime64[us]``, with NaT where a row has no time.
    times: Times
    #: With every column that was used, and the zone that they were read in.
    choice: Choice
    warnings: list[str]


def read_times(source: Source, choice: Choice, clock: Literal["utc", "local"] = "utc") -> RowTimes:
    """Read the time of each row of one file.

    On the ``local`` clock times stay as they were written, unless they carry an offset and the
    user has given a zone.
    """
    choice.require_sound()
    columns: list[Hashable] = []
    if choice.terms.pattern:
        columns += choice.columns
        source, choice = in_iso_spelling(source, choice)
    zone = parse_zone(choice.terms.zone or "")
    is_users = choice.said_by.get("zone") in (SETTING, OWN_FORMAT)

    def read(way: TimeColumns, table: Source = source) -> tuple[Times, str, list[str]]:
        with table.locating():
            column = table.column(next(iter(way.columns.values())))
            written = _read_way(table, way, choice, needs_clock=clock == "utc")
            if "half_day" in way.columns:
                written = _in_24_hours(written, table.column(way.columns["half_day"]))
            stated = None if is_users else stated_zone(table, way)
            own = stated if isinstance(stated, tzinfo) else zone
            if clock == "local":
                return to_local(written, own, converts=is_users)
            return to_utc(written, column, None if stated == LOCAL else own, stated == LOCAL)

    first, *alternatives = best_ways(source, () if choice.how == USUAL_NAME else choice.columns)
    if clock == "utc" and not first.has_time_of_day and not choice.is_users:
        refuse_unpaired_clock(source, first)
    times, zone_name, warnings = read(first)
    columns += first.columns.values()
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
    used = replace(choice, columns=tuple(dict.fromkeys(columns)), shown=zone_name)
    return RowTimes(times, used, warnings)


def read_like(time: Choice, other: Choice) -> Choice:
    """Another role's column of times, in the zone and order of ``time`` but its own spelling."""
    choice = replace(time, columns=other.columns[:1], how=HEADER, problem="")
    return choice.saying(other.how, pattern=other.terms.pattern, months=other.terms.months)


def _read_way(source: Source, way: TimeColumns, choice: Choice, needs_clock: bool) -> Clock:
    columns = way.columns
    # A spreadsheet may have turned a maker's dates round, so its order only settles a doubt.
    is_stated = choice.said_by.get("order") in (SETTING, OWN_FORMAT, HEADER)
    order = choice.terms.order if is_stated else None
    orders = order, source.date_order or choice.terms.order
    if needs_clock and set(columns) <= {"year", "month"}:
        raise no_time(source)
    if "moment" in columns:
        return read_clock(source.column(columns["moment"]), *orders)
    # A logger without a fix writes day 0 of month 0.
    is_unset = "day" in columns and source.numbers(columns["day"]) == 0
    parts = {p: _part(source, name, p, is_unset) for p, name in columns.items() if p in RANGES}
    if "date" in columns:
        dates = read_clock(source.column(columns["date"]), *orders)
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


def _in_24_hours(written: Clock, halves: pd.Series) -> Clock:
    """Apply a column of AM and PM, unless the clock shows that it counts 24 hours already."""
    hours = pd.DatetimeIndex(written.shown).hour.to_numpy(float)
    if (hours > 12).any():
        return written
    cells = tidy(as_arrow_text(halves))
    is_said, is_pm = (
        np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))
        for pattern in [f"^{HALF_DAY}$", "^[Pp]"]
    )
    if (unsaid := ~is_said & (hours > 0)).any():
        raise CellError(halves, int(unsaid.argmax()), "says neither AM nor PM. Correct the cell.")
    shift = hours % 12 + 12 * is_pm - hours
    return written._replace(shown=written.shown + duration(3600 * shift))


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
        problem = (
            f"holds {cells[error.row]!r}, which is not a time of day like 14:30:00. Correct it or, "
            "in the setting format, give time the date's column and this one, and a pattern for "
            'both, such as "%Y-%m-%d %Hh%M".'
        )
        raise CellError(column, int((codes == error.row).argmax()), problem) from None
    return Clock(shown[codes], offset[codes] if isinstance(offset, np.ndarray) else offset)


def _part(source: Source, name: Hashable, part: str, is_unset: Flags | bool) -> Floats:
    column, (lowest, highest) = source.column(name), RANGES[part]
    if part == "month" and mostly_match(sample(column), MONTH_NAME):
        numbers = {month: str(number) for number, month in enumerate(MONTHS, 1)}
        column = column.map(lambda cell: numbers.get(str(cell).strip()[:3].lower(), cell))
    values = source.numbers(name, column)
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
