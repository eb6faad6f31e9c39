"""The clusters known so far, carried from one batch of windows to the next."""

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.avian.engine.matching import (
    CLUSTER,
    FIX,
    MOST_UPDATES,
    NONE,
    STATE,
    gather,
    match_windows,
    median,
)

#: Under the default rules, the history of a cluster older than LONG_LIFE windows is condensed
#: each time that it has grown by LONG_HISTORY fixes.
LONG_HISTORY, LONG_LIFE = 2048, 100


class Tracker:
    """The clusters so far. Give it the windows in order of time."""

    def __init__(
        self, points: Floats, times: Integers, match_thresh: float, expiry: int, is_r_app: bool
    ) -> None:
        #: Groups are searched along this coordinate.
        self.axis = int(np.argmax([np.ptp(points[:, axis]) for axis in range(3)]))
        self._state = np.array([(match_thresh, expiry, is_r_app, self.axis, 0, 0, 0, 0, 0)], STATE)
        self._points, self._fixes = points, np.empty(len(times), FIX)
        self._fixes["position"], self._fixes["time"] = points, times
        self._fixes["weight"], self._fixes["cluster"] = 1, NONE
        self._clusters, self._open = np.zeros(0, CLUSTER), np.zeros(0, np.int64)
        self._buffer = np.empty((4, len(times)))

    def advance(
        self,
        windows: Integers,
        members: Integers,
        groups: np.ndarray,
        bounds: Integers,
        sweep: Integers,
    ) -> None:
        """Take some windows: rows of first fix, one past the last, and start time.

        A window's groups are ``groups[bounds[w]:bounds[w + 1]]`` in row order, and the same stretch
        of ``sweep`` lists them along ``axis``.
        """
        state = self._state[0]
        if state["clusters"] + len(groups) > len(self._clusters):
            more = max(len(groups), len(self._clusters) // 2)
            self._clusters = np.append(self._clusters, np.zeros(more, CLUSTER))
            self._open = np.append(self._open, np.zeros(more, np.int64))
        match_windows(
            self._state, self._points, self._fixes, self._clusters, self._open, self._buffer,
            windows, members, groups, bounds, sweep,
        )  # fmt: skip
        if not state["is_r_app"]:
            still_open = self._open[: state["open"]]
            is_long = self._clusters["history"][still_open] > LONG_HISTORY
            is_old = self._clusters["born_at"][still_open] < state["step"] - LONG_LIFE
            for cluster in still_open[is_long & is_old]:
                self._condense(cluster)

    def numbers(self) -> Integers:
        """Each fix's cluster number, or 0."""
        return np.append(self._clusters["number"], 0)[self._fixes["cluster"]]

    def _condense(self, index: int) -> None:
        """Replace a cluster's settled fixes by weighted means over small cells.

        Otherwise a roost used for years costs time in the square of its age. A cell is at most an
        eighth of its distance from the centre, so the pull of its fixes keeps its direction.
        """
        cluster = self._clusters[index]
        count = gather(self._fixes, cluster["settled"]["head"], cluster["origin"], self._buffer)
        offsets, weights = self._buffer[:3, :count], self._buffer[3, :count]
        centre = np.empty(3)
        median(self._buffer, count, MOST_UPDATES, centre)
        away = offsets - centre[:, None]
        octaves = np.frexp(np.maximum(np.abs(away).max(axis=0), 0.25))[1]
        cells = np.floor(np.ldexp(away, 4 - octaves)).astype(np.int64) + 16
        _, cell = np.unique(octaves * 32**3 + [32**2, 32, 1] @ cells, return_inverse=True)
        totals = np.bincount(cell, weights)
        means = np.column_stack([np.bincount(cell, weights * row) / totals for row in offsets])
        fix = cluster["settled"]["head"]
        following, kept = self._fixes["next"], []
        for _ in totals:
            kept.append(fix)
            fix = following[fix]
        following[kept[-1]] = NONE
        self._fixes["position"][kept] = means + cluster["origin"]
        self._fixes["weight"][kept] = totals
        cluster["history"] = 0
