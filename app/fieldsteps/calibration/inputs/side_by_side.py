"""Tables that stand side by side in one file, each with its own dates."""

import json
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from fieldsteps.arrays import Times
from fieldsteps.calibration.inputs.roles import BORES, SERIES
from fieldsteps.calibration.inputs.series import DAY
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import as_arrow_text, mostly_match, sample, tidy
from fieldsteps.files.formats import stated_by
from fieldsteps.files.layout import HEADER, OWN_FORMAT, SETTING, Choice
from fieldsteps.files.roles import TIME
from fieldsteps.files.row_times import read_times
from fieldsteps.files.source import Source, not_there
from fieldsteps.files.terms import Statement, with_terms
from fieldsteps.files.time_columns import every_way
from fieldsteps.files.times import MOMENT, read_clock


def tables_within(source: Source, settings: CalibrationSettings) -> list[Source]:
    """A file's tables, each with its share of the layout. Most files have one."""
    starts, header = stated_by(source.layout.own, "side_by_side"), [*source.table.columns]
    if not starts:
        return [source]
    positions = {str(name): number for number, name in enumerate(header)}
    if absent := [name for name in starts if name not in positions]:
        raise not_there("Setting format has a side_by_side that names", absent[0], [source])
    dates = sorted({positions[name] for name in starts})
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
    filled = [np.asarray(tidy(as_arrow_text(source.table[name])).is_valid()) for name in columns]
    rows = np.flatnonzero(np.any(filled, axis=0))
    places = rows if source.rows is None else source.rows[rows]
    table = replace(source, frame=source.table[columns].iloc[rows], rows=places)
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


def refuse_second_table(source: Source, time: Choice) -> None:
    """Stop if some series stand to the right of dates that are not those of ``time``."""
    layout = source.layout
    series = {name for choice in layout.every(*SERIES) for name in choice.columns}
    if len(series) < 2 or layout.choices[0].how == OWN_FORMAT:
        return
    taken = {name for choice in layout.choices for name in choice.columns}
    named = {name for way in every_way(source) for name in way.columns.values()}
    # By the column of dates that starts each table: its first series.
    tables: dict[Hashable, Hashable] = {}
    dates, follows_dates = next(iter(time.columns), None), False
    for name, column in source.table.items():
        if name in series:
            tables.setdefault(dates, name)
        is_free = name not in taken and column.dtype.name != "geometry"
        is_time = name in time.columns or (
            is_free and (name in named or mostly_match(sample(column), MOMENT))
        )
        if is_time and not (follows_dates and _is_clock(source, name)):
            dates = name
        follows_dates = is_time
    others = [name for name in tables if name not in time.columns]
    if len(tables) < 2 or not others:
        return
    times = read_times(source, replace(time, how=HEADER), "local").times
    for dates in others:
        if _are_other_days(source, dates, times):
            starts = json.dumps([*map(str, tables)], ensure_ascii=False)
            raise InputError(
                f"In {source.name}, {tables[dates]!r} may belong to the dates in {dates!r}, which "
                f"are not those in {time.label}. If these are tables side by side, put "
                f"side_by_side = {starts} in the setting format. If all share one time, give that "
                "as time there."
            )


def _is_clock(source: Source, name: Hashable) -> bool:
    """Whether a column only completes the date before it."""
    return not mostly_match(sample(source.column(name)), MOMENT)


def _are_other_days(source: Source, name: Hashable, times: Times) -> bool:
    """Dates that come again and again, such as each row's month, are no table's own."""
    try:
        days = read_clock(source.column(name), None, "day-first").shown
    except InputError:
        return False
    are_known = ~np.isnat(days) & ~np.isnat(times)
    days, times = days[are_known], times[are_known]
    are_near = abs(days - times) <= DAY
    return bool(2 * are_near.sum() < len(days) < 2 * len(np.unique(days)))
