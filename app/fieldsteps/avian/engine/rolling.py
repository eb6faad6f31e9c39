"""Clustering window after window: linkage on all cores, and matching in order of time."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fieldsteps.arrays import Integers
from fieldsteps.avian.engine.linkage import SMALLEST_GROUP, link_patches
from fieldsteps.avian.engine.matching import GROUP, Batch, find_centres
from fieldsteps.avian.engine.patches import split_into_patches
from fieldsteps.avian.engine.tracking import Rules, Timeline, Tracker
from fieldsteps.progress import stage
from fieldsteps.threads import thread_count, thread_map

# Enough work to hide Python's share, and little enough to divide among the cores.
_FIXES_PER_BATCH = 50_000


class Rolled(NamedTuple):
    #: Each fix's cluster number, or 0.
    numbers: Integers
    #: The same at the checkpoint, and the clusters that had no fixes then.
    numbers_then: Integers
    emptied_then: Timeline
    #: The highest number that was ever given.
    highest: int


def window_bounds(times: Integers, ends: Integers, window: int) -> Integers:
    """For each window that could hold a group: first fix, one past the last, and start time."""
    starts = ends - window
    bounds = np.column_stack(
        [times.searchsorted(starts, "left"), times.searchsorted(ends, "right"), starts]
    )
    return bounds[bounds[:, 1] - bounds[:, 0] >= SMALLEST_GROUP]


def roll(
    timeline: Timeline, ranks: Integers, windows: Integers, rules: Rules, checkpoint: int
) -> Rolled:
    """Cluster the fixes, and note how things stood after the first ``checkpoint`` windows.

    ``ranks`` orders the fixes for numbering and ties. ``windows`` is from :func:`window_bounds`.
    """
    if not len(windows):
        is_fix = timeline.weights > 0
        numbers = timeline.numbers * is_fix
        return Rolled(numbers, numbers, timeline.take(np.flatnonzero(~is_fix)), rules.highest)
    tracker = Tracker(timeline, rules)
    find_groups = partial(_find_groups, timeline, ranks, rules.d, tracker.axis)
    with stage("Clustering", len(windows)) as advance:

        def match(batches: list[Batch]) -> None:
            for batch in batches:
                tracker.advance(batch)
                advance(len(batch.windows))

        def work_through(some: Integers) -> None:
            work = np.cumsum(some[:, 1] - some[:, 0])
            parts = np.split(some, np.flatnonzero(np.diff(work // _FIXES_PER_BATCH)) + 1)
            wave = 8 * thread_count()
            waiting: list[Any] = []
            # One thread matches the last wave's groups while the others find the next wave's.
            for first in range(0, len(parts) if len(some) else 0, wave):
                jobs: list[partial[Any]] = [partial(match, waiting)]
                jobs += [partial(find_groups, part) for part in parts[first : first + wave]]
                _, *waiting = thread_map(lambda job: job(), jobs)
            match(waiting)

        work_through(windows[:checkpoint])
        numbers_then, emptied_then = tracker.numbers(), tracker.emptied()
        work_through(windows[checkpoint:])
    return Rolled(tracker.numbers(), numbers_then, emptied_then, tracker.highest)


def _find_groups(
    timeline: Timeline, ranks: Integers, d: float, axis: int, windows: Integers
) -> Batch:
    points = timeline.points
    is_flat = not points[windows[0, 0] : windows[-1, 1], 2].any()
    members, starts = split_into_patches(points, windows, d, is_flat)
    found = link_patches(points, ranks, members, starts, d)
    window_of = np.cumsum(windows[:, 1] - windows[:, 0]).searchsorted(found[:, 0], "right")
    groups = np.zeros(len(found), GROUP)
    groups["start"], groups["stop"] = found[:, 0], found[:, 1]
    groups["centre"] = find_centres(points, members, found[:, :2])
    earliest = np.minimum.reduceat(np.append(members, 0), found[:, :2].ravel())[::2]
    groups["earliest"] = timeline.times[earliest]
    groups = groups[np.lexsort([found[:, 2], window_of])]
    sweep = np.lexsort([groups["centre"][:, axis], window_of])
    bounds = window_of.searchsorted(np.arange(len(windows) + 1))
    return Batch(windows, members, groups, bounds, sweep)
