"""Finding each row's time: in one column, in a date's and a clock's, or in the parts of a date."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from datetime import UTC, tzinfo
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fieldsteps.arrays import Flags, Floats, Times
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import (
    CellError,
    all_match,
    any_match,
    as_arrow_text,
    mostly_match,
    sample,
    tidy,
)
from fieldsteps.files.names import NAMES, is_nameless, name_key
from fieldsteps.files.source import Source
from fieldsteps.files.times import MOMENT, MONTH, NUMBER, TIME_FIRST, Clock, duration, read_clock
from fieldsteps.files.zones import LOCAL, parse_zone, title_hints_at_zone, zone_in_header
from fieldsteps.files.zoning import on_clock

_USUAL, _SECOND_CHOICE = (set(map(name_key, NAMES["time"][n])) for n in ["usual", "second_choice"])
_PARTS = {name_key(name): part for part, names in NAMES["date_parts"].items() for name in names}
#: What a spreadsheet, or a pandas timedelta, puts before a time of day.
_DAY_ZERO = r"(?:(?:1899-12-3|1900-01-0)[01][T ]|0 days )"
_TIME_OF_DAY = rf"{_DAY_ZERO}?\d{{1,2}}[:h]\d\d\S*(?: [A-Za-z.+\d:]+)?"
#: 0830, 830, 083000 or 08.30.00. Only a column that is called a time can hold these.
_PACKED_TIME_OF_DAY = r"(?:[01]?\d|2[0-4])[0-5]\d|(?:[01]\d|2[0-3])(?:\.?[0-5]\d){2}"
_CLOCK_NAMES = ("time", "hhmm", "hhmmss", "zeit", "tijd")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH_NAME = rf"(?i)({'|'.join(_MONTHS)})[a-z]*\.?"
_UTC = r"(?i)(etc/)?(utc|gmt|z)?([-+]?0+(:?00)?)?"
#: The orders of a date that a header can state, as in ``date (dd/mm/yyyy)``.
_ORDERS = {r"d+\W?m+\W?y": "day-first", r"m+\W?d+\W?y": "month-first", r"yy\W?m": "year-first"}
#: Each part's lowest and highest value, and the seconds in one step of the clock's parts.
_RANGES = {"year": (0, 2200), "month": (1, 12), "day": (1, 31), "day_of_year": (1, 366)}
_RANGES |= {"hour": (0, 24), "minute": (0, 59), "second": (0, 61)}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
#: Loggers often give one time twice, once rounded to the second or the minute.
_SAME_TIME = np.timedelta64(61, "s")
#: Stands for the zone of times that each carry an offset.
_OWN_OFFSETS = "offsets"

Zone = tzinfo | str | None
#: UTC comes first, and any other stated zone second.
_PREFERENCE: dict[Zone, int] = {UTC: 0, None: 2, LOCAL: 3}


class Layout(NamedTuple):
    """Columns that together give a time."""

    #: The column for each of ``moment``, ``date``, ``time_of_day`` and the parts of a date.
    columns: dict[str, Hashable]
    #: What their header says.
    zone: Zone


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
            header = None if layout.zone == _OWN_OFFSETS else layout.zone or hint
            return on_clock(shown, column, header, zone, clock)

    first, *equals = _best_layouts(source, chosen)
    if clock == "utc" and not _has_time_of_day(first):
        _refuse_unpaired_clock(source, first)
    times, zone_name, warnings = read(first)
    columns = list(first.columns.values())
    step = len(source) // 1000 + 1
    for other in equals:
        # Tables that were merged leave gaps in each of their time columns.
        has_gaps = np.isnat(times).any()
        rows = slice(None, None, 1 if has_gaps else step)
        try:
            more = read(other, replace(source, frame=source.table.iloc[rows]))[0]
        except InputError:
            continue
        if (abs(more - times[rows]) > _SAME_TIME).any():
            raise InputError(
                f"In {source.name}, {_label(first)} and {_label(other)} could each be the time, "
                "and they disagree. Set time_column to the one to use."
            )
        if has_gaps and (np.isnat(times) & ~np.isnat(more)).any():
            times = np.where(np.isnat(times), more, times)
            columns += other.columns.values()
    return FoundTimes(times, list(dict.fromkeys(columns)), zone_name, warnings)


def time_like_columns(source: Source) -> list[Hashable]:
    """The columns whose name and values are those of a time or a part of one."""
    layouts = _layouts(_pieces(source, _USUAL | _SECOND_CHOICE))
    return list(dict.fromkeys(name for layout in layouts for name in layout.columns.values()))


class _Piece(NamedTuple):
    name: Hashable
    kind: str
    zone: Zone


def _best_layouts(source: Source, chosen: str | None) -> list[Layout]:
    """The preferred ways to read the time: with a time of day, in a stated zone, and whole."""
    if chosen is not None and not source.named(chosen) and "," in chosen:
        return [_listed_layout(source, chosen)]
    if (name := source.find([], chosen, "time_column")) is not None:
        piece = _piece(source, name) or _Piece(name, "moment", _header(source, name)[1])
        if piece.kind == "moment" or chosen is None:
            return [Layout({"moment": name}, piece.zone)]
        others = [p for p in _pieces(source, _USUAL) if p.kind not in (piece.kind, "moment")]
        layouts = [way for way in _layouts([piece, *others]) if name in way.columns.values()]
        layouts = layouts or [Layout({"moment": name}, piece.zone)]
    else:
        layouts = list(_layouts(_pieces(source, _USUAL)))
        if not any(map(_has_time_of_day, layouts)):
            more = _layouts(_pieces(source, _SECOND_CHOICE, nameless=True))
            layouts += [layout for layout in more if _has_time_of_day(layout) or not layouts]
    if not layouts:
        raise _no_time(source)

    def rank(layout: Layout) -> tuple[bool, int, bool]:
        # A column of hours beside a whole time was usually derived from it.
        zone = _PREFERENCE.get(layout.zone, 1)
        return not _has_time_of_day(layout), zone, "hour" in layout.columns

    best = min(map(rank, layouts))
    return [layout for layout in layouts if rank(layout) == best]


def _listed_layout(source: Source, chosen: str) -> Layout:
    names = [source.find([], name.strip(), "time_column") for name in chosen.split(",")]
    kinds = ["year", "month", "day", "hour", "minute", "second"]
    if first := _piece(source, names[0], is_part=False):
        kinds = ["date", "time_of_day"] if len(names) == 2 else ["date", *_SECONDS]
    elif (last := _piece(source, names[-1])) and last.kind == "time_of_day":
        kinds = [*(kinds[:3] if len(names) > 3 else ["year", "day_of_year"]), "time_of_day"]
    elif len(names) == 2:
        kinds = ["year", "day_of_year"]
    if len(names) > len(kinds):
        raise InputError(f"Setting time_column names {len(names)} columns, which is too many.")
    zones = [first and first.zone, *(_header(source, name)[1] for name in names)]
    return Layout(dict(zip(kinds, names, strict=False)), next(filter(None, zones), None))


def _header(source: Source, name: Hashable) -> tuple[str, Zone]:
    bare, zone = zone_in_header(name, source.stated_units(name))
    return name_key(bare), zone


def _pieces(source: Source, keys: set[str], nameless: bool = False) -> list[_Piece]:
    pieces = []
    for position, name in enumerate(source.table.columns):
        key = _header(source, name)[0]
        if key in keys or key in _PARTS or (nameless and position == 0 and is_nameless(name)):
            piece = _piece(source, name)
            if key == "mm" and pieces and pieces[-1].kind == "hour":
                piece = _Piece(name, "minute", pieces[-1].zone)
            if piece and (piece.kind in _RANGES or key in keys or is_nameless(name)):
                pieces.append(piece)
    return pieces


def _piece(source: Source, name: Hashable, is_part: bool = True) -> _Piece | None:
    """What a column holds, judged by a sample of its cells."""
    key, zone = _header(source, name)
    column = source.column(name)
    if column.empty:
        return _Piece(name, _PARTS.get(key, "moment"), zone)
    cells = sample(column)
    if mostly_match(cells, _TIME_OF_DAY) or (
        key.endswith(_CLOCK_NAMES) and mostly_match(cells, _PACKED_TIME_OF_DAY)
    ):
        return _Piece(name, "time_of_day", zone)
    if _PARTS.get(key) == "month" and mostly_match(cells, _MONTH_NAME):
        return _Piece(name, "month", zone)
    if mostly_match(cells, NUMBER):
        typical = pd.to_numeric(pd.Series(cells.to_pylist()), errors="coerce").median()
        if is_part and key in _PARTS and typical <= _RANGES[_PARTS[key]][1]:
            return _Piece(name, _PARTS[key], zone)
        # Only a column that is called a time can hold a spreadsheet's day numbers.
        if typical < (1e7 if is_nameless(name) or key in _SECOND_CHOICE else 1e4):
            return None
        is_date = typical < 1e8 and not any_match(cells, r"\.\d*[1-9]")
    elif any(mostly_match(cells, form) for form in [MOMENT, TIME_FIRST, MONTH]):
        clocks = pc.replace_substring_regex(cells, r"[-+]\d\d:\d\d$", "")
        is_date = not any_match(clocks, r"(?i)[1-9]\d?:|:\d?[1-9]|\dt\d*[1-9]|\d ?pm")
        if not is_date and any_match(cells, r"(?i):\d\d\S*( ?(z|utc|gmt)|[-+]\d\d:?\d\d)$"):
            zone = zone if zone is UTC else _OWN_OFFSETS
    else:
        return None
    return _Piece(name, "date" if is_date else "moment", zone)


def _layouts(pieces: list[_Piece]) -> Iterator[Layout]:
    """Every way to make a time of these columns. A date takes only a clock of its own zone."""

    def whole(kind: str) -> list[Layout]:
        return [Layout({kind: piece.name}, piece.zone) for piece in pieces if piece.kind == kind]

    def parts(*needed: str, optional: tuple[str, ...] = ()) -> list[Layout]:
        layouts = []
        for zone in dict.fromkeys(piece.zone for piece in pieces if piece.kind == needed[0]):
            # A part that names the zone comes before one that names none.
            found = {p.kind: p.name for z in (None, zone) for p in pieces[::-1] if p.zone == z}
            if all(kind in found for kind in needed):
                kinds = [kind for kind in needed + optional if kind in found]
                layouts.append(Layout({kind: found[kind] for kind in kinds}, zone))
        return layouts

    yield from whole("moment")
    dates = whole("date") or parts("year", "month", "day") or parts("year", "day_of_year")
    clocks = whole("time_of_day") or parts("hour", optional=("minute", "second"))
    if not dates and not clocks:
        yield from parts("year", "month")
    for date in dates:
        paired = [clock for clock in clocks if clock.zone == date.zone]
        if not paired and len(clocks) == 1 and None in (date.zone, clocks[0].zone):
            paired = clocks if len(dates) == 1 else []
        for clock in paired:
            yield Layout(date.columns | clock.columns, date.zone or clock.zone)
        if not paired:
            yield date


def _has_time_of_day(layout: Layout) -> bool:
    return not {"moment", "time_of_day", "hour"}.isdisjoint(layout.columns)


def _refuse_unpaired_clock(source: Source, date: Layout) -> None:
    """Stop if a column may hold these dates' times of day. Without it all would be at midnight."""
    for name in source.table.columns:
        key = _header(source, name)[0]
        if name in date.columns.values() or source.table[name].dtype.name == "geometry":
            continue
        cells = sample(source.column(name))
        if mostly_match(cells, _TIME_OF_DAY) or (key == "time" and len(cells)):
            listed = ",".join(map(str, [*date.columns.values(), name]))
            raise InputError(
                f"In {source.name}, {_label(date)} has no time of day, and {name!r} (such as "
                f"{cells[0].as_py()!r}) may or may not belong to it. If it does, set time_column "
                f"to {listed!r}, with times written like 14:30. If not, remove that column."
            )


def _read_layout(source: Source, layout: Layout, order: str | None, needs_clock: bool) -> Clock:
    columns = layout.columns
    stated = " ".join(source.stated_units(next(iter(columns.values()))))
    order = next((_ORDERS[form] for form in _ORDERS if re.match(form, stated, re.I)), order)
    if needs_clock and set(columns) == {"year", "month"}:
        raise _no_time(source)
    if "moment" in columns:
        return read_clock(source.column(columns["moment"]), order)
    # A logger without a fix writes day 0 of month 0.
    is_unset = "day" in columns and source.numbers(columns["day"]) == 0
    parts = {p: _part(source, name, p, is_unset) for p, name in columns.items() if p in _RANGES}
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
        since_midnight = duration(sum(parts[p] * _SECONDS[p] for p in _SECONDS if p in parts))
    else:
        return dates
    if not needs_clock:
        since_midnight[np.isnat(since_midnight)] = 0
    return Clock(dates.shown.astype("datetime64[D]") + since_midnight, offset)


def _times_of_day(column: pd.Series) -> Clock:
    """Read times of day as moments of 1 January 1970. Each distinct one is parsed once."""
    encoded = tidy(as_arrow_text(column)).dictionary_encode()
    cells = [re.sub(f"^{_DAY_ZERO}", "", cell) for cell in encoded.dictionary.to_pylist()]
    # Saved as a number, 0830 loses its first zero.
    if any(len(cell) in (3, 4) and cell.isdecimal() for cell in cells):
        cells = [cell.zfill(4) if cell.isdecimal() else cell for cell in cells]
    codes = encoded.indices.fill_null(-1).to_numpy()
    try:
        shown, offset = read_clock(pd.Series([*(f"1970-01-01 {cell}" for cell in cells), None]))
    except CellError as error:
        problem = f"holds {cells[error.row]!r}, which is not a time of day like 14:30:00."
        raise CellError(column, int((codes == error.row).argmax()), problem) from None
    return Clock(shown[codes], offset[codes] if isinstance(offset, np.ndarray) else offset)


def _part(source: Source, name: Hashable, part: str, is_unset: Flags | bool) -> Floats:
    column, (lowest, highest) = source.column(name), _RANGES[part]
    if part == "month" and mostly_match(sample(column), _MONTH_NAME):
        numbers = {month: str(number) for number, month in enumerate(_MONTHS, 1)}
        column = column.map(lambda cell: numbers.get(str(cell).strip()[:3].lower(), cell))
        source = replace(source, frame=column.to_frame())
    values = source.numbers(name)
    values = np.where(is_unset, np.nan, values)
    wrong = (values < lowest) | (values > highest) | ((values % 1 > 0) & (part not in _SECONDS))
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


def _label(layout: Layout) -> str:
    return " with ".join(map(repr, layout.columns.values()))


def _no_time(source: Source) -> InputError:
    advice = "Set time_column to the one to use, or to several with commas between."
    for name in source.table.columns:
        if _header(source, name)[0] in _USUAL:
            cells = sample(source.column(name))
            held = f"holds {cells[0].as_py()!r}, which is not a date" if len(cells) else "is empty"
            return InputError(f"Column {name!r} of {source.name} {held}. {advice}")
    usual = listing(NAMES["time"]["usual"][:4])
    return InputError(f"No column is named {usual} or the like: {source.outline}. {advice}")
