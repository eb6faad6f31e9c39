"""Birds whose names are in a column that was not taken for them."""

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.avian.inputs.tracks import Identity, Tracks
from fieldsteps.errors import InputError, listing
from fieldsteps.files.labels import text_labels

#: So many fixes in a row are enough to judge by.
_MOST_FIXES = 5000
#: A tag's error can move a fix by this many metres.
_SCATTER = 500.0


def refuse_unread_names(table: Tracks, rows: Integers, points: Floats) -> None:
    """Stop if a track goes to and fro between the paths that some column's values each follow.

    Tags rarely report in the same second, so birds that count as one need never be in two places
    at once. ``rows`` are in order of bird and time, and ``points`` are theirs, in metres.
    """
    assumed = np.flatnonzero(table.identity[rows] == Identity.ASSUMED)
    assumed = assumed[max(len(assumed) - _MOST_FIXES, 0) // 2 :][:_MOST_FIXES]
    rows, points = rows[assumed], points[assumed]
    birds = table.birds.codes[rows]
    steps = _steps(points, birds)
    if len(rows) < 20 or steps.mean() < _SCATTER:
        return
    cells = table.source.table
    left_over = {name for layout in table.source.layouts for name in layout.left_over}
    for name in (name for name in cells if name in left_over):
        if cells[name].dtype.name == "geometry":
            continue
        labels = text_labels(cells[name].iloc[rows])
        turns = np.count_nonzero(np.diff(labels.codes))
        if not 1 < len(labels.names) <= len(rows) / 10 or turns < len(rows) / 5:
            continue
        order = np.lexsort([labels.codes, birds])
        own_steps = _steps(points[order], birds[order], labels.codes[order])
        if 3 * own_steps.mean() < steps.mean():
            raise InputError(
                f"In {table.source.name}, column {name!r} seems to name several birds "
                f"({listing(labels.names, 4)}), since each keeps to its own path over the same "
                f"days. Set track_column to {name!r} or, if it does not, to the column that does "
                "or to none."
            )


def _steps(points: Floats, *groups: np.ndarray) -> Floats:
    """The distance from each fix to the next of its group."""
    is_same = np.logical_and.reduce([np.diff(codes) == 0 for codes in groups])
    return np.linalg.norm(np.diff(points, axis=0), axis=1) * is_same
