"""Clustering window after window: linkage on all cores, and matching in order of time."""

from functools import partial
from typing import Any

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.avian.engine.linkage import SMALLEST_GROUP, link_patches
from fieldsteps.avian.engine.matching import GROUP, find_centres
from fieldsteps.avian.engine.patches import split_into_patches
from fieldsteps.avian.engine.tracking import Tracker
from fieldsteps.progress import stage
from fieldsteps.threads import thread_count, thread_map

#: The arguments of ``Tracker.advance``.
Grouped = tuple[Integers, Integers, np.ndarray, Integers, Integers]

_FIXES_PER_BATCH = 50_000


def window_bounds(times: Integers, ends: Integers, window: int) -> Integers:
    """For each window that could hold a group: first fix, one past the last, and start time."""
    starts = ends - window
    bounds = np.column_stack(
        [times.searchsorted(starts, "left"), times.searchsorted(ends, "right"), starts]
    )
    return bounds[bounds[:, 1] - bounds[:, 0] >= SMALLEST_GROUP]


def roll(
    points: Floats,
    times: Integers,
    rows: Integers,
    windows: Integers,
    *,
    d: float,
    match_thresh: float,
    expiry: int,
    is_r_app: bool,
) -> Integers:
    """Number the clusters among fixes that are in order of time; 0 is no cluster.

    ``rows`` ranks the fixes for numbering and ties, and ``windows`` is from :func:`window_bounds`.
    """
    if not len(windows):
        return np.zeros(len(times), np.int64)
    tracker = Tracker(points, times, match_thresh, expiry, is_r_app)
    is_flat = not points[:, 2].any()

    def find_groups(batch: Integers) -> Grouped:
        members, starts = split_into_patches(points, batch, d, is_flat)
        found = link_patches(points, rows, members, starts, d)
        window_of = np.cumsum(batch[:, 1] - batch[:, 0]).searchsorted(found[:, 0], "right")
        groups = np.zeros(len(found), GROUP)
        groups["start"], groups["stop"] = found[:, 0], found[:, 1]
        groups["centre"] = find_centres(points, members, found[:, :2])
        earliest = np.minimum.reduceat(np.append(members, 0), found[:, :2].ravel())[::2]
        groups["earliest"] = times[earliest]
        groups = groups[np.lexsort([found[:, 2], window_of])]
        sweep = np.lexsort([groups["centre"][:, tracker.axis], window_of])
        return batch, members, groups, window_of.searchsorted(np.arange(len(batch) + 1)), sweep

    work = np.cumsum(windows[:, 1] - windows[:, 0])
    batches = np.split(windows, np.flatnonzero(np.diff(work // _FIXES_PER_BATCH)) + 1)
    wave = 8 * thread_count()
    waiting: list[Any] = []
    with stage("Clustering", len(windows)) as advance:

        def match(grouped: list[Grouped]) -> None:
            for one in grouped:
                tracker.advance(*one)
                advance(len(one[0]))

        # One thread matches the last wave's groups while the others find the next's.
        for first in range(0, len(batches), wave):
            jobs: list[partial[Any]] = [partial(match, waiting)]
            jobs += [partial(find_groups, batch) for batch in batches[first : first + wave]]
            _, *waiting = thread_map(lambda job: job(), jobs)
        match(waiting)
    numbers = tracker.numbers()
    numbers[np.bincount(numbers)[numbers] == 1] = 0
    return numbers
