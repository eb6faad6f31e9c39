"""The clusters known so far, carried from one batch of windows, or one run, to the next."""

from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.avian.engine.matching import (
    CLUSTER,
    CONDENSED_TOLERANCE,
    FIX,
    MOST_UPDATES,
    NONE,
    STATE,
    Batch,
    gather,
    match_windows,
    median,
    overwrite,
)

#: Under the default rules, the history of a cluster older than LONG_LIFE windows is condensed
#: each time that it has grown by LONG_HISTORY fixes. Below these sizes it would save little time.
LONG_HISTORY, LONG_LIFE = 2048, 100


class Rules(NamedTuple):
    #: Metres.
    d: float
    match_thresh: float
    #: Microseconds.
    expiry: int
    is_r_app: bool
    #: New clusters are numbered from one above this.
    highest: int = 0


class Timeline(NamedTuple):
    """Fixes as the engine takes them. Those that any window holds are in order of time."""

    points: Floats
    times: Integers
    #: How many fixes each stands for: several in a condensed history, and none if it is the centre
    #: of a cluster that has lost its fixes.
    weights: Floats
    #: The cluster that each is in already, or 0.
    numbers: Integers

    def take(self, chosen: Integers) -> "Timeline":
        return Timeline._make(field.take(chosen, axis=0) for field in self)

    @staticmethod
    def empty() -> "Timeline":
        return Timeline(np.zeros((0, 3)), np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64))

    @staticmethod
    def join(*parts: "Timeline") -> "Timeline":
        return Timeline(*map(np.concatenate, zip(*parts, strict=True)))


class Tracker:
    """The clusters so far. Give it the windows in order of time."""

    def __init__(self, timeline: Timeline, rules: Rules) -> None:
        points = timeline.points
        #: Groups are searched along this coordinate.
        self.axis = int(np.argmax([np.ptp(points[:, axis]) for axis in range(3)]))
        self._timeline, self._fixes = timeline, np.empty(len(points), FIX)
        self._fixes["position"], self._fixes["time"] = points, timeline.times
        self._fixes["weight"], self._fixes["cluster"] = timeline.weights, NONE
        self._buffer = np.empty((4, len(points)))

        labelled = np.flatnonzero(timeline.numbers)
        numbers, first, self._fixes["cluster"][labelled] = np.unique(
            timeline.numbers[labelled], return_index=True, return_inverse=True
        )
        self._clusters, self._open = np.zeros(len(numbers), CLUSTER), np.arange(len(numbers))
        self._clusters["number"], self._clusters["origin"] = numbers, points[labelled[first]]
        self._clusters["settled"]["head"] = NONE
        is_centre = timeline.weights == 0
        emptied = self._fixes["cluster"][is_centre]
        self._fixes["cluster"][is_centre] = NONE
        self._clusters["centre"][emptied] = points[is_centre]
        self._clusters["whole"]["last"][emptied] = timeline.times[is_centre]
        self._clusters["emptied_at"][emptied] = self._clusters["has_centre"][emptied] = 1

        self._state = state = np.zeros(1, STATE)
        for name in ["match_thresh", "expiry", "is_r_app", "highest"]:
            state[name] = getattr(rules, name)
        state["axis"], state["clusters"], state["open"] = self.axis, len(numbers), len(numbers)

    def advance(self, batch: Batch) -> None:
        state = self._state[0]
        if state["clusters"] + len(batch.groups) > len(self._clusters):
            more = max(len(batch.groups), len(self._clusters) // 2)
            self._clusters = np.append(self._clusters, np.zeros(more, CLUSTER))
            self._open = np.append(self._open, np.zeros(more, np.int64))
        match_windows(
            self._state,
            self._timeline.points,
            self._timeline.weights,
            self._fixes,
            self._clusters,
            self._open,
            self._buffer,
            batch,
        )
        if not state["is_r_app"]:
            still_open = self._open[: state["open"]]
            is_long = self._clusters["history"][still_open] > LONG_HISTORY
            is_old = self._clusters["born_at"][still_open] < state["step"] - LONG_LIFE
            for cluster in still_open[is_long & is_old]:
                self._condense(cluster)

    @property
    def highest(self) -> int:
        return int(self._state[0]["highest"])

    def numbers(self) -> Integers:
        """Each fix's cluster number, or 0."""
        return np.append(self._clusters["number"], 0)[self._fixes["cluster"]]

    def emptied(self) -> Timeline:
        """The centres of the clusters that have lost their fixes, but can still be matched."""
        still_open = self._clusters[self._open[: self._state[0]["open"]]]
        emptied = still_open[still_open["emptied_at"] > 0]
        return Timeline(
            emptied["centre"], emptied["whole"]["last"], np.zeros(len(emptied)), emptied["number"]
        )

    def _condense(self, index: int) -> None:
        """Shorten a cluster's history, or a roost would cost time in the square of its age."""
        cluster = self._clusters[index]
        count = gather(self._fixes, cluster["settled"]["head"], cluster["origin"], self._buffer)
        _, means, totals = _cell_means(self._buffer, count)
        overwrite(self._fixes, cluster["settled"]["head"], means + cluster["origin"], totals)
        cluster["history"], cluster["is_condensed"] = 0, True


def history_before(horizon: int, timeline: Timeline, expiry: int) -> Timeline:
    """The earlier fixes of the clusters open at ``horizon``, condensed where they are many."""
    numbers, times = timeline.numbers, timeline.times
    is_open = (
        np.bincount(numbers[times > horizon - expiry], minlength=numbers.max(initial=0) + 1) > 0
    )
    is_open[0] = False
    needed = np.flatnonzero(is_open[numbers] & (times < horizon))
    needed = needed[np.argsort(numbers[needed], kind="stable")]
    sizes = np.bincount(numbers[needed])
    parts, stops = [timeline.take(needed[sizes[numbers[needed]] <= LONG_HISTORY])], np.cumsum(sizes)
    for number in np.flatnonzero(sizes > LONG_HISTORY):
        points, times, weights, _ = timeline.take(
            needed[stops[number] - sizes[number] : stops[number]]
        )
        buffer = np.ascontiguousarray(np.column_stack([points - points[0], weights]).T)
        cell, means, totals = _cell_means(buffer, len(times))
        latest = np.full(len(totals), times.min())
        np.maximum.at(latest, cell, times)
        parts.append(Timeline(means + points[0], latest, totals, np.full(len(totals), number)))
    return Timeline.join(*parts)


def _cell_means(buffer: Floats, count: int) -> tuple[Integers, Floats, Floats]:
    """Pool weighted points in small cells: each point's cell, and each cell's mean and weight.

    A cell is at most an eighth as wide as its distance from the points' median. So its points all
    pull the median in nearly one direction, and their mean can stand for them.
    """
    offsets, weights = buffer[:3, :count], buffer[3, :count]
    centre = np.array(median(buffer, count, MOST_UPDATES, CONDENSED_TOLERANCE))
    away = offsets - centre[:, None]
    # Each doubling of the distance, from 0.25 m on, has its own grid of 32 cells a side.
    doublings = np.frexp(np.maximum(np.abs(away).max(axis=0), 0.25))[1]
    cells = np.floor(np.ldexp(away, 4 - doublings)).astype(np.int64) + 16
    _, cell = np.unique(doublings * 32**3 + [32**2, 32, 1] @ cells, return_inverse=True)
    totals = np.bincount(cell, weights).astype(float)
    means = np.column_stack([np.bincount(cell, weights * row) / totals for row in offsets])
    return cell, means, totals
