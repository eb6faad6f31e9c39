"""One of a bore's files, with each row's time, member and scenario."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Integers, Times
from fieldsteps.calibration.inputs.roles import SERIES
from fieldsteps.calibration.inputs.series import DAY
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import any_match, mostly_match, sample
from fieldsteps.files.labels import Labels, one_label, stacked_labels
from fieldsteps.files.layout import OWN_FORMAT, Choice
from fieldsteps.files.names import NAMES, name_key
from fieldsteps.files.row_times import read_times
from fieldsteps.files.source import Source
from fieldsteps.files.time_columns import MONTH_NAME, every_way
from fieldsteps.files.times import MOMENT, read_clock
from fieldsteps.files.values import read_labels


@dataclass(frozen=True)
class Part:
    """One file. If it has a column for each member of an ensemble, its rows come once for each."""

    source: Source
    times: Times
    #: When each row's period ends, if the rows say so.
    ends: Times | None
    members: Labels
    scenarios: Labels
    #: Where its rows are in the joined table.
    rows: Integers

    @property
    def series(self) -> list[Choice]:
        return self.source.layout.every(*SERIES)

    @property
    def keys(self) -> set[tuple[str, str | None]]:
        """Its series. Those of a long table of pumps count as one, which has no name."""
        is_long = self.source.layout.get("pump") is not None
        return {(c.role, None if is_long else c.terms.name) for c in self.series}

    @property
    def copies(self) -> int:
        return len(self.times) // len(self.source)


def read_part(source: Source) -> Part:
    layout = source.layout
    time, start, end = layout.choices[0], layout.get("start"), layout.get("end")
    ends, others = None, list(layout.choices[1:])
    # The bounds are whole times, or else times of day beside a date.
    are_clocks = start and any_match(sample(source.column(start.columns[0])), r"^\d\d?:")
    if start and end and bool(time.columns) == bool(are_clocks):
        first, last = (
            read_times(
                source,
                replace(time, columns=(*time.columns, x.columns[0]), how=x.role, problem=""),
                "local",
            )
            for x in (start, end)
        )
        times, warnings = first.times, first.warnings
        ends = np.where(bool(are_clocks) & (last.times < times), last.times + DAY, last.times)
        time = replace(time, problem="", shown=first.choice.shown)
    else:
        times, time, warnings = read_times(source, time, "local")
        others = [choice for choice in others if choice.role not in ("start", "end")]
    source = source.laid_out(layout.having([time, *others])).noting(*warnings)
    _refuse_column_for_each_month(source)
    if time.how != OWN_FORMAT:
        _refuse_second_table(source, times)
    members = one_label(None, len(source))
    if wide := [choice for choice in layout.choices if choice.terms.members]:
        members = stacked_labels([one_label(name, len(source)) for name in _members(source, wide)])
    elif member := layout.get("member"):
        members = read_labels(source, member)
    copies = len(members.codes) // len(source)
    ends = None if ends is None else np.tile(ends, copies)
    scenario = layout.get("scenario")
    scenarios = read_labels(source, scenario) if scenario else one_label(None, len(source))
    scenarios, rows = stacked_labels([scenarios] * copies), np.arange(len(members.codes))
    return Part(source, np.tile(times, copies), ends, members, scenarios, rows)


def _refuse_column_for_each_month(source: Source) -> None:
    """Beside a column of years, the months would pass for twelve pumps with yearly totals."""
    months = [name for name in source.table if re.fullmatch(MONTH_NAME, name_key(name))]
    has_years = source.layout.choices[0].columns == (*source.named(*NAMES["date_parts"]["year"]),)
    if has_years and len({name_key(name)[:3] for name in months}) >= 6:
        raise InputError(
            f"{source.name} has a column for each month ({listing(months, 3)}). Save it with a "
            "row for each month instead, in the columns year, month and the series."
        )


def _refuse_second_table(source: Source, times: Times) -> None:
    """Stop at tables that stand side by side, each with its own dates to the left of its series."""
    layout = source.layout
    series = {name for choice in layout.every(*SERIES) for name in choice.columns}
    if len(series) < 2:
        return
    taken = {name for choice in layout.choices for name in choice.columns}
    named = {name for way in every_way(source) for name in way.columns.values()}
    dates: Hashable = None
    first_series: dict[Hashable, Hashable] = {}
    for name, column in source.table.items():
        if name in series:
            first_series.setdefault(dates, name)
        elif name in layout.choices[0].columns:
            dates = None
        elif name not in taken and column.dtype.name != "geometry":
            dates = name if name in named or mostly_match(sample(column), MOMENT) else dates
    for dates, name in first_series.items():
        if len(first_series) > 1 and dates is not None and _are_other_days(source, dates, times):
            raise InputError(
                f"In {source.name}, {name!r} may belong to the dates in {dates!r}, which are not "
                f"those in {layout.choices[0].label}. If it does, save each table as a file of its "
                "own. If all share one time, give that as time in the setting format."
            )


def _are_other_days(source: Source, name: Hashable, times: Times) -> bool:
    """Dates that come again and again, such as each row's month, are no table's own."""
    try:
        days = read_clock(source.column(name), None, "day-first").shown
    except InputError:
        return False
    days, times = days[is_known := ~np.isnat(days)], times[is_known]
    are_near = abs(days - times) <= DAY
    return bool(2 * are_near.sum() < len(days) < 2 * len(np.unique(days)))


def _members(source: Source, wide: Sequence[Choice]) -> list[str]:
    """The members that a column each stands for: the number in its name, or else the name."""

    def names(columns: Sequence[Hashable]) -> list[str]:
        numbers = [re.search(r"(?<!\d)0*(\d+)$", name_key(name)) for name in columns]
        found = [number[1] if number else "control" for number in numbers]
        return found if len(set(found)) == len(found) else [*map(str, columns)]

    if any(names(choice.columns) != names(wide[0].columns) for choice in wide[1:]):
        raise InputError(
            f"In {source.name}, {listing(choice.role for choice in wide)} have columns for "
            "different members. Give each series for every member, in one order."
        )
    return names(wide[0].columns)


def head_times(parts: list[Part]) -> pd.DatetimeIndex:
    heads = [(part, part.source.layout.get("head")) for part in parts if part.copies == 1]
    times = [p.times[p.source.column(head.columns[0]).notna()] for p, head in heads if head]
    return pd.DatetimeIndex(np.concatenate([np.empty(0, "datetime64[us]"), *times]))
