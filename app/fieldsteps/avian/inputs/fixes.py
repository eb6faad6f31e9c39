"""From a user's table to the fixes that can be clustered."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fieldsteps.arrays import Codes, Flags, Floats, Integers
from fieldsteps.avian.engine.projection import Space, true_metres
from fieldsteps.avian.inputs.positions import Positions, find_positions
from fieldsteps.avian.inputs.times import find_strays, read_times
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import place
from fieldsteps.files.columns import find_column, index_as_columns
from fieldsteps.files.missing import MISSING

TRACKS = ["track_id", "individual-local-identifier", "individual_name_deployment_id", "track"]
TRACKS += ["bird_id", "bird", "animal_id", "animal", "individual_id", "individual"]
TRACKS += ["local_identifier", "tag-local-identifier", "tag_id", "deployment_id", "traj_id"]
TRACKS += ["device_id", "tag", "name", "id"]


@dataclass(frozen=True)
class Labels:
    """A column of text as sorted names and, for each fix, a position among them or -1."""

    names: list[str]
    codes: Codes

    def among(self, *wanted: str) -> Flags:
        """Which fixes have one of these lower-case names, in any case."""
        chosen = [name.lower() in wanted for name in self.names]
        return np.array([*chosen, False])[self.codes]


@dataclass(frozen=True)
class Fixes:
    """The usable rows of a table, sorted by track, then time."""

    #: Where each is in the table.
    rows: Integers
    #: Microseconds since 1970, UTC.
    times: Integers
    points: Floats
    space: Space
    tracks: Labels
    behaviours: Labels | None
    #: How many rows were left out, by reason.
    left_out: dict[str, int]
    notes: list[str]


def read_fixes(frame: pd.DataFrame, settings: AvianSettings) -> tuple[Fixes, Positions]:
    """The usable fixes, and the position of every row."""
    frame = index_as_columns(frame)
    times, notes = read_times(frame, settings)
    positions = find_positions(frame, settings)
    usable, left_out = np.ones(len(frame), bool), {}

    def leave_out(reason: str, chosen: Flags) -> None:
        left_out[reason] = int((usable & chosen).sum())
        usable[chosen] = False

    leave_out("without_position", ~(np.isfinite(positions.x) & np.isfinite(positions.y)))
    leave_out("without_time", np.isnat(times))
    visible = _labels(frame, find_column(frame, ["visible"]))
    hidden = visible.among("false", "f", "0", "no") if visible else np.zeros(len(frame), bool)
    leave_out("not_visible", hidden)
    ticks = times.view(np.int64)
    stray, stray_notes = find_strays(ticks, usable, settings)
    leave_out("stray_time", stray)
    notes += stray_notes

    tracks = _labels(frame, track_column(frame, settings), frozenset({"", "na"}))  # Nan is a name
    tracks = tracks or Labels([], np.full(len(frame), -1, np.int32))
    if len(frame) and not tracks.names:
        notes.append("No bird's name was found, so all fixes count as one bird. Set track_column.")
    rows = _row_order(np.flatnonzero(usable), tracks.codes, ticks, positions, settings)
    space, points = true_metres(positions.x[rows], positions.y[rows], positions.crs)
    if not np.isfinite(points).all():
        row = int(rows[np.isfinite(points).all(axis=1).argmin()])
        raise InputError(
            f"{place(positions.sources[0], row)} is off the globe in {positions.crs.name}: "
            f"{positions.x[row]:.10g}, {positions.y[row]:.10g}. Correct the row, or check crs."
        )
    behaviours = _labels(frame, find_column(frame, ["behav"]))
    fixes = Fixes(
        rows,
        ticks[rows],
        points,
        space,
        Labels(tracks.names, tracks.codes[rows]),
        behaviours and Labels(behaviours.names, behaviours.codes[rows]),
        left_out,
        notes,
    )
    return fixes, positions


def text_labels(column: pd.Series, blank: frozenset[str] = MISSING) -> Labels:
    """Encode a column as text. ``7``, ``7.0`` and `` 7`` are one name, but ``007`` is another."""
    codes, distinct = pd.factorize(column)
    texts = [
        str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()
        for value in distinct.tolist()
    ]
    names = sorted({text for text in texts if text.lower() not in blank})
    position = {name: number for number, name in enumerate(names)}
    return Labels(
        names, np.array([position.get(text, -1) for text in texts] + [-1], np.int32)[codes]
    )


def track_column(frame: pd.DataFrame, settings: AvianSettings) -> Hashable | None:
    """The column of birds' names, passing over usual ones that were left empty."""
    for first in range(len(TRACKS)):
        name = find_column(frame, TRACKS[first:], settings.track_column, "track_column")
        if name is None or settings.track_column or frame[name].notna().any():
            return name
    return None


def _labels(
    frame: pd.DataFrame, name: Hashable | None, blank: frozenset[str] = MISSING
) -> Labels | None:
    return None if name is None else text_labels(frame[name], blank)


def _row_order(
    rows: Integers,
    tracks: np.ndarray,
    ticks: Integers,
    positions: Positions,
    settings: AvianSettings,
) -> Integers:
    """Sort by track, then time. The R app leaves equal rows as given; we go on by position."""
    rows = rows[np.lexsort([ticks[rows], tracks[rows]])]
    is_repeat = (np.diff(ticks[rows]) == 0) & (np.diff(tracks[rows]) == 0)
    if settings.rules != "r-app" and is_repeat.any():
        tied = np.append(is_repeat, False) | np.append(False, is_repeat)
        some = rows[tied]
        keys = [positions.y[some], positions.x[some], ticks[some], tracks[some]]
        rows[tied] = some[np.lexsort(keys)]
    return rows
