"""From a typed table to the fixes that can be clustered."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from pyproj import CRS

from fieldsteps.arrays import Floats, Integers, Singles
from fieldsteps.avian.engine.projection import DEGREES, Space, reproject, true_metres
from fieldsteps.avian.inputs.columns import MARKS, type_columns
from fieldsteps.avian.inputs.labels import NO_NAME, Labels, text_labels
from fieldsteps.avian.inputs.times import as_ticks, clock, find_clock_faults, now
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, counted
from fieldsteps.files.source import Source

MOST_FIXES = 50_000_000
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


def typed_source(source: Source, settings: AvianSettings) -> Source:
    """The source with its columns typed, if they are not yet."""
    if len(source) > MOST_FIXES:
        raise InputError(f"The table has {len(source):,} rows, and the limit is {MOST_FIXES:,}.")
    return type_columns(source, settings) if source.typed is None else source


def read_fixes(source: Source, settings: AvianSettings) -> Fixes:
    """Leave out the faulty rows, and put the rest in order and in metres."""
    source = typed_source(source, settings)
    assert source.typed is not None
    typed, is_r_app = source.typed, settings.rules == "r-app"
    times = typed["time"].to_numpy("datetime64[us]")
    x, y, crs = row_positions(typed)
    tracks = text_labels(typed["bird"], NO_NAME)
    behaviours = text_labels(typed["behav"]) if "behav" in typed else None

    usable, left_out = np.ones(len(typed), bool), {}
    faults = {"without_position": ~(np.isfinite(x) & np.isfinite(y))}
    faults["without_time"] = np.isnat(times)
    marks = text_labels(typed["mark"])
    faults |= {mark: marks.among(mark) for mark in MARKS[: 1 if is_r_app else None]}
    for fault, chosen in faults.items():
        left_out[fault] = int((usable & chosen).sum())
        usable &= ~chosen
    told = [f"{n:,} {_LEFT_OUT[fault]}" for fault, n in left_out.items() if n]
    warnings = [f"Rows that stay unlabelled: {', '.join(told)}."] if told else []

    ticks = times.view(np.int64)
    # The R app leaves fixes of one bird and time in the file's order.
    ties: list[np.ndarray] = [y, x] if behaviours is None else [-behaviours.codes, y, x]
    ties = [] if is_r_app else ties
    rows = _in_order(np.flatnonzero(usable), tracks.codes, ticks, ties)
    is_faulty = find_clock_faults(ticks[rows], tracks.codes[rows], settings)
    left_out["stray_time"] = int(is_faulty.sum())
    if is_faulty.any():
        warnings.append(
            f"{counted(left_out['stray_time'], 'fix', 'fixes')} stayed unlabelled for a clock "
            f"fault, such as {clock(ticks[rows[is_faulty.argmax()]])[:10]}: a time in the future, "
            "at a default date or far from all the rest. If it is right, set clusterstart or "
            "clusterend to it."
        )
        rows = rows[~is_faulty]
    if settings.as_of not in (None, "now"):
        is_later = ticks[rows] > as_of(settings)
        left_out["after_as_of"], rows = int(is_later.sum()), rows[~is_later]

    space, points = true_metres(x[rows], y[rows], crs)
    if not np.isfinite(points).all():
        row = int(rows[np.isfinite(points).all(axis=1).argmin()])
        column = next(reading.column for reading in source.read if reading.role == "position")
        raise InputError(
            f"{source.place(column, row)} is off the globe in {crs.name}: "
            f"{x[row]:.10g}, {y[row]:.10g}. Correct the row, or check crs."
        )
    if len(rows) and not tracks.names:
        warnings.append(
            "No bird's name was found, so all fixes count as one bird. If a column has names, "
            "set track_column."
        )
    is_withdrawn = marks.among("not_visible", "outlier") & ~usable
    fixes = Fixes(
        rows,
        ticks[rows],
        points,
        space,
        tracks.take(rows),
        behaviours and behaviours.take(rows),
        typed["speed"].to_numpy(np.float32)[rows] if "speed" in typed else None,
        left_out,
        warnings,
        withdrawn=np.column_stack([tracks.codes[is_withdrawn], ticks[is_withdrawn]]),
    )
    return fixes if is_r_app else _without_repeats(fixes)


def as_of(settings: AvianSettings) -> int | None:
    """The time that the setting ``as_of`` stands for."""
    if isinstance(settings.as_of, str):
        return now()
    return None if settings.as_of is None else as_ticks(settings.as_of)


def row_positions(typed: pd.DataFrame) -> tuple[Floats, Floats, CRS]:
    """Every row's position in one system: the files' own, or degrees if theirs differ."""
    x, y = typed["x"].to_numpy(float), typed["y"].to_numpy(float)
    labels = text_labels(typed["crs"])
    systems = [CRS(name) for name in labels.names] or [DEGREES]
    if all(system == systems[0] for system in systems):
        return x, y, systems[0]
    x, y = x.copy(), y.copy()
    for code, system in enumerate(systems):
        rows = labels.codes == code
        x[rows], y[rows] = reproject(x[rows], y[rows], system, DEGREES)
    return x, y, DEGREES


def row_points(typed: pd.DataFrame) -> pd.Series:
    """Every row's position as a GeoSeries."""
    import geopandas

    x, y, crs = row_positions(typed)
    return geopandas.GeoSeries.from_xy(x, y, crs=crs).where(np.isfinite(x) & np.isfinite(y), None)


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


def _without_repeats(fixes: Fixes) -> Fixes:
    """Count once the rows that have one bird, time and place."""
    later = np.flatnonzero((np.diff(fixes.times) == 0) & (np.diff(fixes.tracks.codes) == 0)) + 1
    later = later[
        np.linalg.norm(fixes.points[later] - fixes.points[later - 1], axis=1) < SAME_PLACE
    ]
    fixes = replace(fixes, left_out=fixes.left_out | {"repeated": len(later)})
    if not len(later):
        return fixes
    kept = np.delete(np.arange(len(fixes.rows)), later)
    originals = kept[kept.searchsorted(later) - 1]
    warning = f"{counted(len(later), 'row')} only repeated another's fix, which was counted once."
    return replace(
        fixes.take(kept),
        warnings=[*fixes.warnings, warning],
        repeats=np.column_stack([fixes.rows[later], fixes.rows[originals]]),
    )
