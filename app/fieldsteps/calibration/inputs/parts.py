"""One of a bore's files, with each row's time, member and scenario."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Integers, Times
from fieldsteps.calibration.inputs.grids import (
    refuse_periods_as_pumps,
    refuse_unread_grid,
    refuse_yearly_series,
)
from fieldsteps.calibration.inputs.roles import SERIES
from fieldsteps.calibration.inputs.series import DAY
from fieldsteps.calibration.inputs.side_by_side import refuse_second_table
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import any_match, sample
from fieldsteps.files.labels import Labels, one_label, stacked_labels
from fieldsteps.files.layout import Choice
from fieldsteps.files.names import name_key
from fieldsteps.files.row_times import read_like, read_times
from fieldsteps.files.source import Source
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
    refuse_yearly_series(source)
    if not time.columns and not start:
        refuse_unread_grid(source)
    ends, others = None, list(layout.choices[1:])
    # The bounds are whole times, or else times of day beside a date.
    are_clocks = start and any_match(sample(source.column(start.columns[0])), r"^\d\d?:")
    if start and end and bool(time.columns) == bool(are_clocks):
        bounds = [
            replace(time, columns=(*time.columns, x.columns[0]), how=x.role)
            if are_clocks
            else read_like(time, x)
            for x in (start, end)
        ]
        refuse_second_table(source, bounds[0])
        first, last = (read_times(source, bound, "local") for bound in bounds)
        times, warnings = first.times, first.warnings
        ends = np.where(bool(are_clocks) & (last.times < times), last.times + DAY, last.times)
        time = replace(time, problem="", shown=first.choice.shown)
    else:
        others = [choice for choice in others if choice.role not in ("start", "end")]
        refuse_second_table(source.laid_out(layout.having([time, *others])), time)
        times, time, warnings = read_times(source, time, "local")
    source = source.laid_out(layout.having([time, *others])).noting(*warnings)
    refuse_periods_as_pumps(source, times)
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
