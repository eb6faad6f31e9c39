"""Tables that stand side by side in one file, each with its own dates."""

import json
from collections.abc import Container, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Times
from fieldsteps.calibration.inputs.roles import BORES, SERIES
from fieldsteps.calibration.inputs.series import DAY
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import CellError, as_arrow_text, is_plain, mostly_match, sample, tidy
from fieldsteps.files.formats import stated_by
from fieldsteps.files.layout import HEADER, OWN_FORMAT, SETTING, Choice
from fieldsteps.files.names import NAMES, words
from fieldsteps.files.roles import TIME
from fieldsteps.files.row_times import read_times
from fieldsteps.files.source import Source, not_there, without_totals
from fieldsteps.files.terms import Statement, with_terms
from fieldsteps.files.time_columns import every_way
from fieldsteps.files.times import MOMENT, MONTH, SHORT_MONTH, read_clock

_DATES = f"{MOMENT}|{MONTH}|{SHORT_MONTH}"
_ORDERS = ("day-first", "month-first")
_TIME_NAMES = [*NAMES["time"]["usual"], *NAMES["date_parts"]["year"]]
#: A copy of the dates may differ from them in so many rows.
_TYPOS = 2
#: A column with more cells than this that are no dates is taken for something else.
_MOST_BAD_DATES = 10
#: Dates that each fill so many rows are labels, such as the water year 2002/03.
_LABEL_ROWS = 28
#: A table that stands beside another starts within so many rows of the header.
_TOP_ROWS = 10


def tables_within(sources: Sequence[Source], settings: CalibrationSettings) -> list[Source]:
    """The files' tables, each with its share of its file's layout. Most files have one."""

    def absent(source: Source, starts: Sequence[str]) -> list[str]:
        return [name for name in starts if _position(source, name) is None]

    declared = [stated_by(source.layout.own, "side_by_side") or () for source in sources]
    tables = []
    for source, starts in zip(sources, declared, strict=True):
        # A format may be for every input, and only one of them has these tables.
        users = [other for other, its in zip(sources, declared, strict=True) if its == starts]
        if missed := min((absent(other, starts) for other in users), key=len):
            raise not_there("Setting format has a side_by_side that names", missed[0], users)
        is_one = not starts or absent(source, starts)
        tables += [source] if is_one else _split(source, starts, settings)
    return tables


def _position(source: Source, wanted: str) -> int | None:
    header = [*source.table.columns]
    found = [name for name in header if str(name) == wanted] or source.named(wanted)
    return header.index(found[0]) if found else None


def _split(source: Source, starts: Sequence[str], settings: CalibrationSettings) -> list[Source]:
    header = [*source.table.columns]
    dates = sorted({n for name in starts if (n := _position(source, name)) is not None})
    if len(dates) < 2:
        raise InputError("In the setting format, side_by_side needs every table's column of dates.")
    edges = [0, *dates[1:], len(header)]
    return [
        _table(source, header[edges[number] : edges[number + 1]], header[position], settings)
        for number, position in enumerate(dates)
    ]


def _table(
    source: Source, columns: list[Hashable], dates: Hashable, settings: CalibrationSettings
) -> Source:
    layout, role = source.layout, BORES.role(TIME)
    # One table may be shorter than the others.
    rows = np.flatnonzero(np.any([_filled(source, name) for name in columns], axis=0))
    places = rows if source.rows is None else source.rows[rows]
    table = replace(source, frame=source.table[columns].iloc[rows], rows=places)
    table = without_totals(table, dates)
    time, *others = layout.choices
    warnings: list[str] = []
    if not (time.is_users and {*time.columns} <= {*columns}):
        declared = (terms for format in layout.own for terms in format.roles.get(TIME, ()))
        said = [Statement(OWN_FORMAT, t) for t in declared if t.column in ((), (str(dates),))]
        said.append(Statement(SETTING, role.asked(settings)))
        how = OWN_FORMAT if any(terms.column for _, terms in said[:-1]) else "side_by_side"
        time = with_terms(table, role, Choice(TIME, (dates,), how), said, False, warnings)
    own = [time]
    for choice in others:
        inside = tuple(name for name in choice.columns if name in columns)
        if inside or not choice.columns:
            own.append(replace(choice, columns=inside))
    return table.laid_out(replace(layout.having(own), header=tuple(columns))).noting(*warnings)


def _filled(source: Source, name: Hashable) -> Flags:
    return np.asarray(tidy(as_arrow_text(source.table[name])).is_valid())


def refuse_second_table(source: Source, time: Choice) -> None:
    """Stop if some series stand beside dates that are not those of ``time``."""
    layout = source.layout
    series = {name for choice in layout.every(*SERIES) for name in choice.columns}
    if len(series) < 2 or layout.choices[0].how == OWN_FORMAT:
        return
    taken = {name for choice in layout.choices for name in choice.columns}
    named = {name for way in every_way(source) for name in way.columns.values()}
    named.update(source.named(*_TIME_NAMES), filter(_is_called_date, source.table.columns))
    free = [name for name, column in source.table.items() if name not in taken and is_plain(column)]
    shorter = _dates_of_shorter_tables(source, time, series, free)
    named.update(shorter)
    # By the column of dates that starts each table: its first series.
    tables: dict[Hashable, Hashable] = {}
    dates, follows_dates = next(iter(time.columns), None), False
    for name, column in source.table.items():
        if name in series:
            tables.setdefault(dates, name)
        is_time = name in time.columns or (
            name in free and (name in named or mostly_match(sample(column), _DATES))
        )
        if is_time and not (follows_dates and _is_clock(source, name)):
            dates = name
        follows_dates = is_time
    others = {name: first for name, first in tables.items() if name not in time.columns}
    others = (others if len(tables) > 1 else {}) | shorter
    if not others:
        return
    times = read_times(source, replace(time, how=HEADER), "local").times
    header = [*source.table.columns]
    for dates, name in others.items():
        if all(_are_other_days(source, dates, times, dates in shorter, order) for order in _ORDERS):
            starts = json.dumps([*map(str, tables)], ensure_ascii=False)
            remedy = f"put side_by_side = {starts} in the setting format"
            # Split there, dates that follow their series would go to the next one.
            pairs = [*tables.items(), (dates, name)]
            if dates not in tables or any(
                start is not None and header.index(first) < header.index(start)
                for start, first in pairs
            ):
                remedy = "move each table's dates to its left"
            raise InputError(
                f"In {source.name}, {name!r} may belong to the dates in {dates!r}, which are not "
                f"those in {time.label}. If these are tables side by side, {remedy}. If all share "
                "one time, give that as time in the setting format."
            )


def _dates_of_shorter_tables(
    source: Source, time: Choice, series: set[Hashable], free: list[Hashable]
) -> dict[Hashable, Hashable]:
    """Unread columns that could be dates in any spelling, each with a series in its rows."""
    if not free or not time.columns:
        return {}
    first, last = _ends(_filled(source, time.columns[0]))

    def shorter(names: Container[Hashable]) -> dict[Hashable, Flags]:
        filled = {name: _filled(source, name) for name in source.table.columns if name in names}
        ends = {name: _ends(rows) for name, rows in filled.items() if rows.any()}
        return {n: filled[n] for n, (a, b) in ends.items() if a >= first + _TOP_ROWS or b < last}

    if not (values := shorter(series)):
        return {}
    times = pd.Series(read_times(source, replace(time, how=HEADER), "local").times)
    found = {}
    for dates, rows in shorter(free).items():
        end = _ends(rows)[1]
        name = max(values, key=lambda n: (_ends(values[n])[1] == end, _overlap(values[n], rows)))
        own = values[name]
        ends_too = _ends(own)[1] == end
        in_period = pd.Series(_days(source, dates)).between(times.min(), times.max()).sum()
        if 2 * in_period > rows.sum() or (
            in_period and mostly_match(sample(source.column(dates)), _DATES)
        ):
            is_table = ends_too or 2 * (own & rows).sum() > own.sum()
        else:
            # Cells that only might be dates must keep closely to the rows of their series.
            beyond = own[end + 1 :].sum()
            is_close = ends_too or (_overlap(own, rows) > 0.5 and beyond <= _MOST_BAD_DATES)
            is_placed = in_period > 0 or _is_at_top(rows)
            is_table = is_close and is_placed and _could_be_dates(source.column(dates))
        if is_table:
            found[dates] = name
    return found


def _ends(filled: Flags) -> tuple[int, int]:
    rows = np.flatnonzero(filled)
    return int(rows.min(initial=len(filled))), int(rows.max(initial=-1))


def _overlap(one: Flags, other: Flags) -> float:
    return float((one & other).sum() / (one | other).sum())


def _is_at_top(filled: Flags) -> bool:
    """A table of its own fills the first rows. One that was joined by date is spread over them."""
    rows = np.flatnonzero(filled)
    return bool(rows[0] < _TOP_ROWS and 2 * len(rows) > rows[-1] - rows[0])


def _could_be_dates(column: pd.Series) -> bool:
    """Whether the cells are dates, or are all new with room for one. Short numbers are in order."""
    cells = sample(column)
    if len(cells) <= _TYPOS:
        return False
    if len(cells.unique()) < len(cells):
        return mostly_match(cells, _DATES)
    with_points = pd.Series(cells.to_pylist()).str.replace(",", ".")
    numbers = pd.to_numeric(with_points, errors="coerce").dropna()
    if 2 * len(numbers) < len(cells):
        return mostly_match(cells, r"\D*(\d\D*){4,}")
    is_sorted = numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    return bool(is_sorted and numbers.min() >= 1000) or mostly_match(cells, r"\d{7,8}")


def _is_called_date(name: Hashable) -> bool:
    """``Dip date`` is, and ``Year to date`` is not."""
    return "date" in words(name) and "to" not in words(name)


def _is_clock(source: Source, name: Hashable) -> bool:
    """Whether a column only completes the date before it."""
    return not mostly_match(sample(source.column(name)), _DATES)


def _are_other_days(
    source: Source, name: Hashable, times: Times, is_shorter: bool, order: str
) -> bool:
    """Whether a column's dates are neither those of their rows, nor a period that holds them."""
    days = _days(source, name, order)
    if np.isnat(days).all():
        # Likely dates may be in a spelling that the format has yet to give.
        cells = sample(source.column(name))
        return (is_shorter or _is_called_date(name)) and len(cells) < 2 * len(cells.unique())
    are_known = ~np.isnat(days) & ~np.isnat(times)
    days, times = days[are_known], times[are_known]
    # A row's own month or year starts before its date.
    unit = next(u for u in ("Y", "M", "us") if (days == days.astype(f"M8[{u}]")).all())
    are_far = (days < (times - DAY).astype(f"M8[{unit}]")) | (days > times + DAY)
    distinct, place = np.unique(days, return_inverse=True)
    if len(days) >= _LABEL_ROWS * len(distinct):
        return False
    if len(days) >= 2 * len(distinct):
        # A repeated date may name a week or a month. Its rows then lie between its neighbours.
        are_far &= abs(np.searchsorted(distinct, times) - place - 0.5) > 1
    return bool(are_far.sum() > _TYPOS)


def _days(source: Source, name: Hashable, order: str = "day-first") -> Times:
    """The dates that start at this column, as far as they can be read."""
    column = source.column(name)
    column = column.where(column.astype(str).str.contains(r"\d"))
    if name in source.named(*NAMES["date_parts"]["year"]):
        start = [*source.table.columns].index(name)
        parts = source.table.iloc[:, start : start + 3].copy()
        parts[name] = column
        with suppress(InputError):
            choice = Choice(TIME, (name,), HEADER)
            return read_times(replace(source, frame=parts), choice, "local").times
    for _ in range(_MOST_BAD_DATES):
        try:
            return read_clock(column, None, order).shown
        except CellError as error:
            column = column.mask(column == column.iloc[error.row])
    return np.full(len(column), np.datetime64("NaT", "us"))
