"""Which columns give a row's time: one, a date's and a clock's, or the parts of a date."""

import re
from collections.abc import Hashable, Iterator, Sequence
from datetime import UTC, tzinfo
from typing import NamedTuple

import pandas as pd
import pyarrow.compute as pc

from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import (
    all_match,
    any_match,
    as_arrow_text,
    mostly_match,
    sample,
)
from fieldsteps.files.labels import text_labels
from fieldsteps.files.names import MONTHS, NAMES, is_nameless, name_key
from fieldsteps.files.source import Source
from fieldsteps.files.times import MOMENT, MONTH, NUMBER, SHORT_MONTH, TIME_FIRST, how_to_spell
from fieldsteps.files.zones import (
    ABBREVIATION,
    LOCAL,
    parse_zone,
    title_hints_at_zone,
    zone_in_header,
)

_USUAL, _SECOND_CHOICE = (set(map(name_key, NAMES["time"][n])) for n in ["usual", "second_choice"])
_PARTS = {name_key(name): part for part, names in NAMES["date_parts"].items() for name in names}
#: What a spreadsheet, or a pandas timedelta, puts before a time of day.
DAY_ZERO = r"(?:(?:1899-12-3|1900-01-0)[01][T ]|0 days )"
_TIME_OF_DAY = rf"{DAY_ZERO}?\d{{1,2}}[:h]\d\d\S*(?: [A-Za-z.+\d:]+)?"
#: 0830, 830, 083000 or 08.30.00. Only a column that is called a time can hold these.
_PACKED_TIME_OF_DAY = r"(?:[01]?\d|2[0-4])[0-5]\d|(?:[01]\d|2[0-3])(?:\.?[0-5]\d){2}"
_CLOCK_NAMES = ("time", "hhmm", "hhmmss", "zeit", "tijd")
#: Without a column of minutes, these more often hold a duration, such as a pump's running time.
_DURATIONS = ("hours", "hrs")
MONTH_NAME = rf"(?i)({'|'.join(MONTHS)})[a-z]*\.?"
#: Each part's lowest and highest value.
RANGES = {"year": (0, 2200), "month": (1, 12), "day": (1, 31), "day_of_year": (1, 366)}
RANGES |= {"hour": (0, 24), "minute": (0, 59), "second": (0, 61)}
#: The seconds in one step of each part of a clock.
SECONDS = {"hour": 3600, "minute": 60, "second": 1}
#: Stands for the zone of times that each carry an offset.
OWN_OFFSETS = "offsets"
_OFFSET = r"(?i::\d\d\S*( ?(z|utc|gmt)|[-+]\d\d:?\d\d))"
_ABBREVIATED = rf"(?i):\d\d[.,\d]*( ?[ap]\.?m\.?)? ?{ABBREVIATION}\s*$"
_UTC = r"(?i)(etc/)?(utc|gmt|z)?([-+]?0+(:?00)?)?"
_ZONE_NAME = re.compile("|".join(["^tz$", *map(name_key, NAMES["time"]["zone"])]))
HALF_DAY = r"(?i)[ap]\.?m\.?"
_ORDERS = {r"d+\W?m+\W?y": "day-first", r"m+\W?d+\W?y": "month-first", r"yy\W?m": "year-first"}

Zone = tzinfo | str | None
#: UTC comes first, and any other stated zone second.
_PREFERENCE: dict[Zone, int] = {UTC: 0, None: 2, LOCAL: 3}


class TimeColumns(NamedTuple):
    """Columns that together give a time."""

    #: The column for ``moment``, ``date``, ``time_of_day``, ``half_day`` and each part of a date.
    columns: dict[str, Hashable]
    #: What their header says.
    zone: Zone

    @property
    def has_time_of_day(self) -> bool:
        return not {"moment", "time_of_day", "hour"}.isdisjoint(self.columns)

    @property
    def label(self) -> str:
        return " with ".join(map(repr, self.columns.values()))


def every_way(source: Source) -> list[TimeColumns]:
    """The columns whose names and values are those of a time."""
    return list(_ways(_pieces(source, _USUAL | _SECOND_CHOICE)))


def stated_zone(source: Source, way: TimeColumns) -> Zone:
    """The zone that a header, a column or a title gives these times."""
    cells = sample(column := source.column([*way.columns.values()][-1]))
    # Among many times that end in GMT, a few may end in BST.
    if any_match(cells, "[A-Za-z]{3}$") and any_match(as_arrow_text(column), _ABBREVIATED):
        return LOCAL
    if len(cells) and all_match(cells, f".*{_OFFSET}"):
        return OWN_OFFSETS
    if way.zone not in (None, OWN_OFFSETS):
        return way.zone
    names = [name for name in source.table if _ZONE_NAME.search(name_key(name))]
    for name in source.named(*NAMES["time"]["vague_zone"]):
        if mostly_match(sample(source.column(name)), r"(?i)(utc|gmt)[-+].+|[-+]\d\d:\d\d"):
            names.append(name)
    zones = {_zone_of(text) for name in names for text in text_labels(source.column(name)).names}
    if len(zones) == 1:
        return zones.pop()
    return LOCAL if zones or title_hints_at_zone(source.preamble) else None


def _zone_of(cell: str) -> Zone:
    if re.fullmatch(_UTC, cell):
        return UTC
    # An offset such as -300 may be in minutes.
    return LOCAL if re.fullmatch(r"[-+]\d{3}", cell) else parse_zone(cell) or LOCAL


def stated_order(source: Source, way: TimeColumns) -> str | None:
    """The order that a header gives, as in ``date (dd/mm/yyyy)``."""
    notes = " ".join(source.stated_units(next(iter(way.columns.values()))))
    return next((_ORDERS[form] for form in _ORDERS if re.match(form, notes, re.I)), None)


class _Piece(NamedTuple):
    """One column that holds a time or part of one. ``kind`` is a key of ``TimeColumns.columns``."""

    name: Hashable
    kind: str
    zone: Zone


def best_ways(source: Source, named: Sequence[Hashable] = ()) -> list[TimeColumns]:
    """The preferred ways to read the time: with a time of day, in a stated zone, and whole."""
    halves = [name for name in named[1:] if _holds_halves(source, name)]
    ways = _preferred_ways(source, [name for name in named if name not in halves])
    return [_with_half_day(source, way, halves) if way.has_time_of_day else way for way in ways]


def _with_half_day(source: Source, way: TimeColumns, listed: list[Hashable]) -> TimeColumns:
    names = [*source.table.columns]
    following = names[max(map(names.index, way.columns.values())) + 1 :][:1]
    for name in [*listed, *following, *source.named(*NAMES["time"]["half_day"])]:
        if _holds_halves(source, name):
            return way._replace(columns=way.columns | {"half_day": name})
    return way


def _holds_halves(source: Source, name: Hashable) -> bool:
    is_shapes = source.table[name].dtype.name == "geometry"
    return not is_shapes and mostly_match(sample(source.column(name)), HALF_DAY)


def _preferred_ways(source: Source, named: Sequence[Hashable]) -> list[TimeColumns]:
    if len(named) > 1:
        return [_listed(source, named)]
    if named:
        piece = _piece(source, named[0]) or _Piece(named[0], "moment", _header(source, named[0])[1])
        others = [p for p in _pieces(source, _USUAL) if p.kind not in (piece.kind, "moment")]
        ways = [way for way in _ways([piece, *others]) if piece.name in way.columns.values()]
        ways = ways or [TimeColumns({"moment": piece.name}, piece.zone)]
    else:
        ways = list(_ways(_pieces(source, _USUAL)))
        if not any(way.has_time_of_day for way in ways):
            more = _ways(_pieces(source, _SECOND_CHOICE, nameless=True))
            ways += [way for way in more if way.has_time_of_day or not ways]
    # A year alone dates yearly totals. Beside dates of an unknown name, it was taken from those.
    if not ways or (not named and [*ways[0].columns] == ["year"] and _has_dates(source)):
        raise no_time(source)

    def rank(way: TimeColumns) -> tuple[bool, int, bool]:
        # A column of hours beside a whole time was usually derived from it.
        zone = _PREFERENCE.get(way.zone, 1)
        return not way.has_time_of_day, zone, "hour" in way.columns

    best = min(map(rank, ways))
    return [way for way in ways if rank(way) == best]


def _has_dates(source: Source) -> bool:
    columns = (x for _, x in source.table.items() if x.dtype.name != "geometry")
    return any(mostly_match(sample(column), MOMENT) for column in columns)


def _listed(source: Source, names: Sequence[Hashable]) -> TimeColumns:
    """Columns that the user lists are what they look like, or else the parts of a date in order."""
    pieces = [piece for name in names if (piece := _piece(source, name))]
    for way in _ways(pieces):
        if len(way.columns) == len(names):
            return way
    kinds = ["year", "month", "day", "hour", "minute", "second"]
    if first := _piece(source, names[0], is_part=False):
        kinds = ["date", "time_of_day"] if len(names) == 2 else ["date", *SECONDS]
    elif (last := _piece(source, names[-1])) and last.kind == "time_of_day":
        kinds = [*(kinds[:3] if len(names) > 3 else ["year", "day_of_year"]), "time_of_day"]
    elif len(names) == 2:
        kinds = ["year", "day_of_year"]
    if len(names) > len(kinds):
        raise InputError(f"Setting time_column names {len(names)} columns, which is too many.")
    zones = [first and first.zone, *(_header(source, name)[1] for name in names)]
    return TimeColumns(dict(zip(kinds, names, strict=False)), next(filter(None, zones), None))


def _header(source: Source, name: Hashable) -> tuple[str, Zone]:
    bare, zone = zone_in_header(name, source.stated_units(name))
    return name_key(bare), zone


def _pieces(source: Source, keys: set[str], nameless: bool = False) -> list[_Piece]:
    pieces: list[_Piece] = []
    for position, name in enumerate(source.table.columns):
        key = _header(source, name)[0]
        if key in keys or key in _PARTS or (nameless and position == 0 and is_nameless(name)):
            piece = _piece(source, name)
            if key == "mm" and pieces and _header(source, pieces[-1].name)[0] == "hh":
                piece = _Piece(name, "minute", pieces[-1].zone)
            elif key == "min" and source.named("max"):
                continue
            if piece and (piece.kind in RANGES or key in keys or is_nameless(name)):
                pieces.append(piece)
    if any(piece.kind == "minute" for piece in pieces):
        return pieces
    return [piece for piece in pieces if _header(source, piece.name)[0] not in _DURATIONS]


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
    if _PARTS.get(key) == "month" and mostly_match(cells, MONTH_NAME):
        return _Piece(name, "month", zone)
    if mostly_match(cells, NUMBER):
        typical = pd.to_numeric(pd.Series(cells.to_pylist()), errors="coerce").median()
        if is_part and key in _PARTS and typical <= RANGES[_PARTS[key]][1]:
            return _Piece(name, _PARTS[key], zone)
        # Only a column that is called a time can hold a spreadsheet's day numbers.
        if typical < (1e7 if is_nameless(name) or key in _SECOND_CHOICE else 1e4):
            return None
        is_date = typical < 1e8 and not any_match(cells, r"\.\d*[1-9]")
    elif any(mostly_match(cells, form) for form in [MOMENT, TIME_FIRST, MONTH, SHORT_MONTH]):
        clocks = pc.replace_substring_regex(cells, r"[-+]\d\d:\d\d$", "")
        is_date = not any_match(clocks, r"(?i)[1-9]\d?:|:\d?[1-9]|\dt\d*[1-9]|\d ?pm")
        if not is_date and any_match(cells, f"{_OFFSET}$"):
            zone = zone if zone is UTC else OWN_OFFSETS
    else:
        return None
    return _Piece(name, "date" if is_date else "moment", zone)


def _ways(pieces: list[_Piece]) -> Iterator[TimeColumns]:
    """Every way to make a time of these columns. A date takes only a clock of its own zone."""

    def whole(kind: str) -> list[TimeColumns]:
        return [
            TimeColumns({kind: piece.name}, piece.zone) for piece in pieces if piece.kind == kind
        ]

    def parts(*needed: str, optional: tuple[str, ...] = ()) -> list[TimeColumns]:
        ways = []
        for zone in dict.fromkeys(piece.zone for piece in pieces if piece.kind == needed[0]):
            # A part that names the zone comes before one that names none.
            found = {p.kind: p.name for z in (None, zone) for p in pieces[::-1] if p.zone == z}
            if all(kind in found for kind in needed):
                kinds = [kind for kind in needed + optional if kind in found]
                ways.append(TimeColumns({kind: found[kind] for kind in kinds}, zone))
        return ways

    yield from whole("moment")
    dates = whole("date") or parts("year", "month", "day") or parts("year", "day_of_year")
    clocks = whole("time_of_day") or parts("hour", optional=("minute", "second"))
    if not dates and not clocks:
        yield from parts("year", "month") or parts("year")
    for date in dates:
        paired = [clock for clock in clocks if clock.zone == date.zone]
        if not paired and len(clocks) == 1 and None in (date.zone, clocks[0].zone):
            paired = clocks if len(dates) == 1 else []
        for clock in paired:
            yield TimeColumns(date.columns | clock.columns, date.zone or clock.zone)
        if not paired:
            yield date


def refuse_unpaired_clock(source: Source, date: TimeColumns) -> None:
    """Stop if a column may hold these dates' times of day. Without it all would be at midnight."""
    for name in source.table.columns:
        key = _header(source, name)[0]
        if name in date.columns.values() or source.table[name].dtype.name == "geometry":
            continue
        cells = sample(source.column(name))
        if mostly_match(cells, _TIME_OF_DAY) or (key in ("time", *_DURATIONS) and len(cells)):
            alone = ",".join(map(str, date.columns.values()))
            raise InputError(
                f"In {source.name}, {date.label} has no time of day, and {name!r} (such as "
                f"{cells[0].as_py()!r}) may or may not belong to it. If it does, set time_column "
                f"to '{alone},{name}'. If not, set it to '{alone}'."
            )


def no_time(source: Source) -> InputError:
    advice = "Set time_column to the one to use, or to several with commas between."
    for name in source.table.columns:
        if _header(source, name)[0] in _USUAL:
            cells = sample(source.column(name))
            if not len(cells):
                return InputError(f"Column {name!r} of {source.name} is empty. {advice}")
            return InputError(
                f"Column {name!r} of {source.name} holds {cells[0].as_py()!r}, which is not a date "
                f"in a known spelling. If these are the dates, {how_to_spell(name)}. If other "
                "columns give the time, set time_column to them, with commas between."
            )
    usual = listing(NAMES["time"]["usual"][:4])
    return InputError(f"No column is named {usual} or the like: {source.outline}. {advice}")
