"""From the rows of a table to the fixes that can be clustered."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fieldsteps.arrays import Floats, Integers, Singles
from fieldsteps.avian.engine.projection import Space, true_metres
from fieldsteps.avian.inputs.bird_names import EACH_FILE, NAME_IN_FORMAT
from fieldsteps.avian.inputs.mortality import Signal
from fieldsteps.avian.inputs.times import DAY, are_dates, as_ticks, clock, find_clock_faults, now
from fieldsteps.avian.inputs.tracks import FASTEST, MARKS, Identity, Tracks
from fieldsteps.avian.inputs.unread_names import refuse_unread_names
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, counted
from fieldsteps.files.formats import NONE
from fieldsteps.files.labels import Labels

#: Fixes of one time that lie this many metres apart are more than a tag's error.
_DISTANT = 1000.0
#: Two downloads may round a position differently. Five decimals of a degree are about a metre.
SAME_PLACE = 2.0
_LEFT_OUT = {
    "without_position": "without a position",
    "without_time": "without a time",
    "not_visible": "marked not visible",
    "failed_fix": "marked as failed",
    "outlier": "marked as outliers",
    "argos_class_z": "of Argos class Z",
    "not_deployed": "from a tag on no animal",
}


@dataclass(frozen=True)
class Fixes:
    """The usable rows of a table, sorted by bird, then time."""

    #: Where each is in the table; -1 for one that an earlier run saved.
    rows: Integers
    #: Microseconds since 1970, UTC.
    times: Integers
    points: Floats
    space: Space
    tracks: Labels
    behaviours: Labels | None
    #: The tag's own speed in m/s, NaN where it gave none. Read only to infer behaviour.
    speeds: Singles | None = None
    #: How many rows were left out, by reason.
    left_out: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    #: A pair for each row that repeats a fix: the row, and the row of the fix that stands for it.
    repeats: Integers = field(default_factory=lambda: np.empty((0, 2), np.int64))
    #: The bird and time of each row that is marked as wrong. An earlier run may have used it.
    withdrawn: Integers = field(default_factory=lambda: np.empty((0, 2), np.int64))
    #: The bird and time of each word from a mortality sensor, and whether it was "dead".
    readings: Integers = field(default_factory=lambda: np.empty((0, 3), np.int64))
    #: By bird, what that sensor last said. It is filled in once the earlier runs have joined.
    mortality: dict[str, Signal] = field(default_factory=dict)

    def noting(self, warning: str) -> Self:
        return replace(self, warnings=[*self.warnings, warning])

    def take(self, chosen: np.ndarray) -> Self:
        """Some of the fixes."""
        return replace(
            self,
            rows=self.rows[chosen],
            times=self.times[chosen],
            points=self.points[chosen],
            tracks=self.tracks.take(chosen),
            behaviours=self.behaviours and self.behaviours.take(chosen),
            speeds=None if self.speeds is None else self.speeds[chosen],
        )

    def for_rows(self, values: np.ndarray, rows: int, otherwise: int = -1) -> np.ndarray:
        """Spread a value of each fix over the table's rows. A repeat gets that of its fix."""
        spread = np.full(rows, otherwise, values.dtype)
        is_given = self.rows >= 0
        spread[self.rows[is_given]] = values[is_given]
        spread[self.repeats[:, 0]] = spread[self.repeats[:, 1]]
        return spread


def read_fixes(table: Tracks, settings: AvianSettings) -> Fixes:
    """Leave out the faulty rows, and put the rest in order and in metres."""
    source, is_r_app = table.source, settings.rules == "r-app"
    times, x, y, crs = table.times, table.x, table.y, table.crs
    tracks, behaviours = table.birds, table.behaviours

    usable, left_out = np.ones(len(source), bool), {}
    faults = {"without_position": ~(np.isfinite(x) & np.isfinite(y))}
    faults["without_time"] = np.isnat(times)
    faults |= {mark: table.marks == code for code, mark in enumerate(MARKS)}
    for fault, chosen in faults.items():
        left_out[fault] = int(np.count_nonzero(usable & chosen))
        usable &= ~chosen
    told = [f"{n:,} {_LEFT_OUT[fault]}" for fault, n in left_out.items() if n]
    warnings = [f"Rows that stay unlabelled: {', '.join(told)}."] if told else []

    ticks = times.view(np.int64)
    # The R app leaves fixes of one bird and time in the file's order.
    ties: list[np.ndarray] = [y, x] if behaviours is None else [-behaviours.codes, y, x]
    ties = [] if is_r_app else ties
    rows = _in_order(np.flatnonzero(usable), tracks.codes, ticks, ties)
    is_faulty = find_clock_faults(ticks[rows], tracks.codes[rows], settings)
    stray_rows = rows[is_faulty]
    left_out["stray_time"] = int(is_faulty.sum())
    if is_faulty.any():
        warnings.append(
            f"{counted(left_out['stray_time'], 'fix', 'fixes')} stayed unlabelled for a clock "
            f"fault, such as {clock(ticks[rows[is_faulty.argmax()]])[:10]}: a time in the future, "
            "at a default date or far from all the rest. If it is right, set clusterstart or "
            "clusterend to it."
        )
        rows = rows[~is_faulty]
    if settings.as_of != "now" and (moment := as_of(settings)) is not None:
        is_later = ticks[rows] > moment
        left_out["after_as_of"], rows = int(is_later.sum()), rows[~is_later]

    space, points = true_metres(x[rows], y[rows], crs)
    if not np.isfinite(points).all():
        row = int(rows[np.isfinite(points).all(axis=1).argmin()])
        column = next(c.columns[0] for c in source.layout.choices if c.title == "position")
        raise InputError(
            f"{source.place(column, row)} is off the globe in {crs.name}: "
            f"{x[row]:.10g}, {y[row]:.10g}. Correct the row, or check crs."
        )
    if len(rows) and not tracks.names and table.identity.any():
        warnings.append(
            "No bird's name was found, so all fixes count as one bird. If a column has names, "
            "set track_column."
        )
    is_withdrawn = faults["not_visible"] | faults["outlier"]
    fixes = Fixes(
        rows,
        ticks[rows],
        points,
        space,
        tracks.take(rows),
        behaviours and behaviours.take(rows),
        None if table.speeds is None else table.speeds[rows],
        left_out,
        warnings,
        withdrawn=np.column_stack([tracks.codes[is_withdrawn], ticks[is_withdrawn]]),
        readings=_readings(table, stray_rows, settings),
    )
    _require_single_birds(fixes, table, is_r_app)
    refuse_unread_names(table, rows, points)
    return fixes if is_r_app else without_repeats(fixes)


def _readings(table: Tracks, stray_rows: Integers, settings: AvianSettings) -> Integers:
    """A collar under its animal may get no position, so failed fixes count too."""
    if not table.mortality.names:
        return np.empty((0, 3), np.int64)
    ticks = table.times.view(np.int64)
    end = as_ticks(settings.clusterend) if settings.clusterend else None
    limits = [now() + DAY, as_of(settings), end]
    counts = (table.mortality.codes >= 0) & ~np.isnat(table.times)
    counts &= (ticks <= min(filter(None, limits))) & (table.marks != MARKS.index("not_deployed"))
    counts[stray_rows] = False
    return np.column_stack([table.birds.codes, ticks, table.mortality.among("dead")])[counts]


def as_of(settings: AvianSettings) -> int | None:
    """The time that the setting ``as_of`` stands for."""
    if isinstance(settings.as_of, str):
        return now()
    return None if settings.as_of is None else as_ticks(settings.as_of)


def _require_single_birds(fixes: Fixes, table: Tracks, is_r_app: bool) -> None:
    """Stop where the fixes under one name are in two places at once.

    Where the name was only assumed, one such pair is enough, and so are many impossible jumps. A
    column that is called the bird's is doubted only if it happens often.
    """
    birds, identity = fixes.tracks.codes, table.identity[fixes.rows][1:]
    is_assumed, steps = identity == Identity.ASSUMED, np.diff(fixes.times)
    doubts_names = not (is_r_app or are_dates(fixes.times))
    is_named = (identity == Identity.NAMED) & (steps == 0) & doubts_names
    later = np.flatnonzero((is_assumed | is_named) & (np.diff(birds) == 0)) + 1
    metres = np.linalg.norm(fixes.points[later] - fixes.points[later - 1], axis=1)
    later = later[metres > _DISTANT + FASTEST * steps[later - 1] / 1e6]
    if not len(later):
        return
    jumps, sizes = (np.bincount(codes + 1)[birds[later] + 1] for codes in (birds[later], birds))
    is_at_once = steps[later - 1] == 0
    is_often = (jumps >= np.where(is_at_once, 3, 10)) & (jumps >= 0.05 * sizes)
    if len(doubted := later[is_often | (is_at_once & is_assumed[later - 1])]):
        raise _in_two_places(fixes, int(doubted[0]), table)


def _in_two_places(fixes: Fixes, fix: int, table: Tracks) -> InputError:
    code, layouts = fixes.tracks.codes[fix], table.source.layouts
    whose = f"the bird {fixes.tracks.names[code]}" if code >= 0 else "one bird"
    apart = np.linalg.norm(fixes.points[fix] - fixes.points[fix - 1]) / 1000
    # The setting serves every file, so it can confirm only what is true of them all.
    columns = {layout.column("bird") for layout in layouts}
    if len(columns) > 1 or (len(layouts) > 1 and any(layout.own for layout in layouts)):
        if_one = f'give each file its bird {NAME_IN_FORMAT}, or bird = "its column"'
    elif columns == {None}:
        if_one = f"set it to {EACH_FILE if len(layouts) > 1 else NONE}"
    else:
        if_one = f"set it to {columns.pop()!r}"
        if len(layouts) > 1:
            if_one += f". Set it to {EACH_FILE} if each file is a bird"
    return InputError(
        f"In {table.source.name}, {whose} would be in two places {apart:,.0f} km apart at "
        f"{clock(fixes.times[fix])}. Set track_column to the column that tells the birds apart "
        f"or, if they are one, {if_one}."
    )


def _in_order(
    rows: Integers, birds: np.ndarray, ticks: Integers, ties: list[np.ndarray]
) -> Integers:
    """Sort rows by bird, then time, then ``ties`` from the last to the first."""
    bird_steps, time_steps = np.diff(birds[rows]), np.diff(ticks[rows])
    if ((bird_steps < 0) | ((bird_steps == 0) & (time_steps < 0))).any():
        rows = rows[np.lexsort([ticks[rows], birds[rows]])]
        bird_steps, time_steps = np.diff(birds[rows]), np.diff(ticks[rows])
    is_tied = (bird_steps == 0) & (time_steps == 0)
    if ties and is_tied.any():
        tied = np.append(is_tied, False) | np.append(False, is_tied)
        some = rows[tied]
        rows[tied] = some[np.lexsort([key[some] for key in [*ties, ticks, birds]])]
    return rows


def without_repeats(fixes: Fixes) -> Fixes:
    """Count once the rows that have one bird, time and place."""
    later = np.flatnonzero((np.diff(fixes.times) == 0) & (np.diff(fixes.tracks.codes) == 0)) + 1
    later = later[
        np.linalg.norm(fixes.points[later] - fixes.points[later - 1], axis=1) < SAME_PLACE
    ]
    count = len(fixes.repeats) + len(later)
    fixes = replace(fixes, left_out=fixes.left_out | {"repeated": count})
    if not len(later):
        return fixes
    kept = np.delete(np.arange(len(fixes.rows)), later)
    originals = kept[kept.searchsorted(later) - 1]
    # Repeats that were found before may be of a row that is itself a repeat now.
    stands_for = np.arange(fixes.rows.max() + 1)
    stands_for[fixes.rows[later]] = fixes.rows[originals]
    repeats = np.vstack([fixes.repeats, np.column_stack([fixes.rows[later]] * 2)])
    repeats[:, 1] = stands_for[repeats[:, 1]]
    warning = f"{counted(len(later), 'row')} only repeated another's fix, which was counted once."
    return replace(fixes.take(kept), repeats=repeats).noting(warning)
