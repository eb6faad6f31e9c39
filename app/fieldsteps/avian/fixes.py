"""From a user's table to the fixes that can be clustered."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fieldsteps.avian.positions import Positions, find_positions
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.avian.space import Space, true_metres
from fieldsteps.errors import InputError, counted
from fieldsteps.files.cells import MISSING, all_match, as_arrow_text, place, tidy
from fieldsteps.files.columns import find_column, require_column
from fieldsteps.files.times import as_times

Indices = NDArray[np.int64]

DAY = 86_400_000_000
TIMES = ["timestamp", "timestamp_utc", "datetime", "datetime_utc", "acquisition_time", "t"]
TIMES += ["time", "date"]
TRACKS = ["track_id", "individual-local-identifier", "individual_name_deployment_id", "track"]
TRACKS += ["bird_id", "bird", "animal_id", "animal", "individual_id", "individual"]
TRACKS += ["local_identifier", "tag-local-identifier", "tag_id", "deployment_id", "traj_id"]
TRACKS += ["device_id", "tag", "id", "name"]
_STRAY_GAP = 3650 * DAY


@dataclass(frozen=True)
class Labels:
    """A column of text as sorted names and, for each fix, a position among them or -1."""

    names: list[str]
    codes: NDArray[np.int32]

    def among(self, *wanted: str) -> NDArray[np.bool_]:
        """Which fixes have one of these lower-case names, in any case and spacing."""
        chosen = [name.strip().lower() in wanted for name in self.names]
        return np.array([*chosen, False])[self.codes]


@dataclass(frozen=True)
class Fixes:
    """The usable rows of a table, sorted by track, then time."""

    #: Where each is in the table.
    rows: Indices
    #: Microseconds since 1970, UTC.
    times: Indices
    points: NDArray[np.float64]
    space: Space
    tracks: Labels
    behaviours: Labels | None
    #: How many rows were left out, by reason.
    left_out: dict[str, int]
    notes: list[str]


def read_fixes(frame: pd.DataFrame, settings: AvianSettings) -> tuple[Fixes, Positions]:
    """The usable fixes, and the position of every row."""
    frame = _with_index_as_columns(frame)
    times = _times(frame, settings)
    positions = find_positions(frame, settings)
    notes = []
    usable, left_out = np.ones(len(frame), bool), {}

    def leave_out(reason: str, chosen: NDArray[np.bool_]) -> int:
        left_out[reason] = int((usable & chosen).sum())
        usable[chosen] = False
        return left_out[reason]

    leave_out("without_position", ~(np.isfinite(positions.x) & np.isfinite(positions.y)))
    leave_out("without_time", np.isnat(times))
    visible = _labels(frame, ["visible"])
    hidden = visible.among("false", "f", "0", "no") if visible else np.zeros(len(frame), bool)
    leave_out("not_visible", hidden)
    ticks = times.view(np.int64)
    if leave_out("stray_time", stray := _stray(ticks, usable, settings)):
        notes.append(
            f"{counted(left_out['stray_time'], 'fix', 'fixes')} more than ten years from the rest "
            f"(such as {times[stray][0].astype('datetime64[D]')}) stayed unlabelled as clock "
            "faults. To keep them, set clusterstart or clusterend to their time."
        )

    tracks = _labels(frame, TRACKS, settings.track_column, "track_column")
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
    behaviours = _labels(frame, ["behav"])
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


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The time, and the track too, may be in the index, as MovingPandas has it."""
    index, widened = frame.index, frame.copy(deep=False)
    for name in index.names:
        if name is not None and name not in frame:
            widened[name] = index.get_level_values(name)
    if isinstance(index, pd.DatetimeIndex) and find_column(widened, TIMES) is None:
        widened[TIMES[0]] = index
    return widened


def _labels(
    frame: pd.DataFrame, usual: list[str], chosen: str | None = None, setting: str = ""
) -> Labels | None:
    name = find_column(frame, usual, chosen, setting)
    if name is None:
        return None
    # A bird may be called Nan or Nil.
    return text_labels(frame[name], frozenset({""}) if usual is TRACKS else MISSING)


def _times(frame: pd.DataFrame, settings: AvianSettings) -> NDArray[np.datetime64]:
    name = require_column(frame, TIMES, settings.time_column, "time_column")
    column = frame[name]
    # Many loggers put the date and the time of day in two columns.
    day, clock = find_column(frame, ["date", "utc_date"]), find_column(frame, ["time", "utc_time"])
    if name in (day, clock) and day is not None and clock is not None:
        clock_text = tidy(as_arrow_text(frame[clock]))
        if all_match(clock_text, r"\d{1,2}:\d\d.*"):
            column = (
                frame[day].astype("string") + " " + clock_text.to_pandas().astype("string").array
            )
            column.attrs, column.name = frame.attrs, f"{day} and {clock}"
    return as_times(column, settings.date_order)


def _stray(ticks: Indices, usable: NDArray[np.bool_], settings: AvianSettings) -> NDArray[np.bool_]:
    """A few fixes far from the rest in time would shift every window, or close every cluster."""
    known = ticks[usable]
    if len(known) < 5 or np.ptp(known) <= _STRAY_GAP:
        return np.zeros(len(ticks), bool)
    known.sort()
    few = max(2, len(known) // 1000)
    after_gaps = np.flatnonzero(np.diff(known) > _STRAY_GAP) + 1
    first = known[max(after_gaps[after_gaps <= few], default=0)]
    last = known[min(after_gaps[after_gaps >= len(known) - few], default=len(known)) - 1]
    early = (ticks < first) & (settings.clusterstart is None)
    return usable & (early | ((ticks > last) & (settings.clusterend is None)))


def _row_order(
    rows: Indices, tracks: np.ndarray, ticks: Indices, positions: Positions, settings: AvianSettings
) -> Indices:
    """Sort by track, then time. The R app leaves equal rows as given; we go on by position."""
    rows = rows[np.lexsort([ticks[rows], tracks[rows]])]
    is_repeat = (np.diff(ticks[rows]) == 0) & (np.diff(tracks[rows]) == 0)
    if settings.rules != "r-app" and is_repeat.any():
        tied = np.append(is_repeat, False) | np.append(False, is_repeat)
        some = rows[tied]
        keys = [positions.y[some], positions.x[some], ticks[some], tracks[some]]
        rows[tied] = some[np.lexsort(keys)]
    return rows
