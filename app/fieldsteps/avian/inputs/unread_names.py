"""Birds whose names are in a column that was not taken for them."""

from collections.abc import Hashable, Iterator

import numpy as np

from fieldsteps.arrays import Flags, Floats, Integers
from fieldsteps.avian.inputs.times import DAY
from fieldsteps.avian.inputs.tracks import Identity, Tracks
from fieldsteps.errors import InputError, listing
from fieldsteps.files.labels import Labels, text_labels
from fieldsteps.files.names import words

#: So many fixes are enough to judge by.
_MOST_FIXES = 5000
#: A tag's error can move a fix by this many metres.
_SCATTER = 500.0
_CALENDAR = {"year", "season", "quarter", "month", "week", "day", "date"}


def refuse_unread_names(table: Tracks, rows: Integers, points: Floats) -> None:
    """Stop if a track that is only assumed to be one bird's comes apart by some column's values.

    Tags rarely report in the same second, so birds that count as one need never be in two places
    at once. ``rows`` are in order of bird and time, and ``points`` are theirs, in metres.
    """
    is_assumed = table.identity[rows] == Identity.ASSUMED
    if np.count_nonzero(is_assumed) < 20:
        return
    rows, points = rows[is_assumed], points[is_assumed]
    for search, reason in [
        (_tracked_together, "each keeps to its own path over the same days"),
        (_tracked_in_turn, "the track breaks off where its value changes"),
    ]:
        for name, labels in search(table, rows, points):
            raise InputError(
                f"In {table.source.name}, column {name!r} seems to name several birds "
                f"({listing(labels.names, 4)}), since {reason}. Set track_column to {name!r} or, "
                "if it does not, to the column that does or to none."
            )


def _tracked_together(
    table: Tracks, rows: Integers, points: Floats
) -> Iterator[tuple[Hashable, Labels]]:
    """The columns whose values take turns, each far from the others."""
    start = max(len(rows) - _MOST_FIXES, 0) // 2
    rows, points = rows[start:][:_MOST_FIXES], points[start:][:_MOST_FIXES]
    birds = table.birds.codes[rows]
    steps = _steps(points, birds)
    for name, labels in _label_columns(table, rows) if steps.mean() >= _SCATTER else ():
        order = np.lexsort([labels.codes, birds])
        own_steps = _steps(points[order], birds[order], labels.codes[order])
        take_turns = np.count_nonzero(np.diff(labels.codes)) >= len(rows) / 5
        if take_turns and 3 * own_steps.mean() < steps.mean():
            yield name, labels


def _tracked_in_turn(
    table: Tracks, rows: Integers, points: Floats
) -> Iterator[tuple[Hashable, Labels]]:
    """The columns whose values follow one another, and change mostly at breaks in the track."""
    birds = table.birds.codes[rows]
    waits = np.diff(table.times[rows].view(np.int64)) * (np.diff(birds) == 0)
    steps = _steps(points, birds)
    # Many tags sleep through the night.
    breaks = np.flatnonzero(_stand_out(waits, DAY) | _stand_out(steps, _SCATTER))
    if not len(breaks):
        return
    spread = np.arange(0, len(rows), len(rows) // _MOST_FIXES + 1)
    some = np.unique(np.concatenate([spread, breaks, breaks + 1]))
    for name, labels in _label_columns(table, rows[some]):
        turns = some[:-1][(np.diff(labels.codes) != 0) & (np.diff(birds[some]) == 0)]
        is_in_turn = 0 < len(turns) < len(labels.names)
        if is_in_turn and 2 * np.isin(turns, breaks).sum() >= len(turns):
            yield name, labels


def _stand_out(values: np.ndarray, least: float) -> Flags:
    return values > max(least, 2 * np.quantile(values, 0.99, method="lower"))


def _label_columns(table: Tracks, rows: Integers) -> Iterator[tuple[Hashable, Labels]]:
    """The columns without a role that sort these rows into a few groups, and are no dates."""
    source = table.source
    left_over = {name for layout in source.layouts for name in layout.left_over}
    left_over = {name for name in left_over if _CALENDAR.isdisjoint(words(name))}
    for name, column in source.table.items():
        if name in left_over and column.dtype.name != "geometry":
            labels = text_labels(column.iloc[rows])
            if 1 < len(labels.names) <= len(rows) / 10:
                yield name, labels


def _steps(points: Floats, *groups: np.ndarray) -> Floats:
    """The distance from each fix to the next of its group."""
    is_same = np.logical_and.reduce([np.diff(codes) == 0 for codes in groups])
    return np.linalg.norm(np.diff(points, axis=0), axis=1) * is_same
