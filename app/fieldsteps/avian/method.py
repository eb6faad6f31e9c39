"""Applying the settings: which fixes take part, over which windows."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from fieldsteps.arrays import Integers
from fieldsteps.avian.engine.rolling import roll, window_bounds
from fieldsteps.avian.engine.windows import every_window_end, r_app_window_ends
from fieldsteps.avian.inputs.fixes import Fixes
from fieldsteps.avian.inputs.times import DAY, clock
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, counted

#: The limit on fixes summed over all windows: about an hour's work for one core.
MOST_WORK = 3_000_000_000


@dataclass(frozen=True)
class Clustering:
    #: Each fix's cluster number, or 0.
    numbers: Integers
    #: The period that was clustered, in microseconds.
    start: int
    end: int
    counts: dict[str, int]
    notes: list[str]


def cluster_fixes(fixes: Fixes, settings: AvianSettings) -> Clustering:
    numbers = np.zeros(len(fixes.times), np.int64)
    if len(fixes.times) < 2:
        moment = int(fixes.times.sum())
        return Clustering(numbers, moment, moment, {}, ["There are too few fixes to cluster."])
    start, end = _period(fixes, settings)
    window, step = settings.clusterwindow * DAY, settings.clusterstep * DAY
    notes = []
    if window > end - start:
        notes.append(
            f"The window ({counted(settings.clusterwindow, 'day')}) is longer than the data "
            f"({(end - start) / DAY:.1f} days), so all fixes were clustered once, together."
        )
    in_period = (fixes.times >= start) & (fixes.times <= end)
    eligible, still = in_period, None
    if settings.behavsystem and fixes.behaviours is not None:
        is_known, is_travelling = fixes.behaviours.codes >= 0, fixes.behaviours.among("stravelling")
        eligible = in_period & ~is_travelling & ~fixes.behaviours.among("unknown")
        still = in_period & is_known & ~is_travelling
        if not is_known.any():
            effect = "nothing was clustered" if settings.rules == "r-app" else "every fix took part"
            notes.append(f"The behav column is empty, so {effect}.")

    # A fix's place in ``fixes`` is its rank, so this both selects and ranks.
    chosen = np.flatnonzero(eligible)
    chosen = chosen[np.argsort(fixes.times[chosen], kind="stable")]
    times = fixes.times[chosen]
    if settings.rules == "r-app":
        every = np.sort(fixes.times[in_period])
        still_times = None if still is None else np.sort(fixes.times[still])
        ends = r_app_window_ends(start, end, window, step, every, times, still_times)
    else:
        ends = every_window_end(start, end, window, step)
    windows = window_bounds(times, ends, window)
    if (work := int((windows[:, 1] - windows[:, 0]).sum())) > MOST_WORK:
        raise InputError(
            f"The windows hold {work:,} fixes between them, and the limit is {MOST_WORK:,}. "
            "Lengthen clusterstep or shorten clusterwindow."
        )
    numbers[chosen] = roll(
        fixes.points[chosen],
        times,
        chosen,
        windows,
        d=float(settings.d),
        match_thresh=settings.match_thresh,
        expiry=settings.clustexpiration * DAY,
        is_r_app=settings.rules == "r-app",
    )
    counts = {
        "outside_period": int((~in_period).sum()),
        "left_out_by_behaviour": int(in_period.sum()) - len(chosen),
        "eligible": len(chosen),
    }
    return Clustering(numbers, start, end, counts, notes)


def _period(fixes: Fixes, settings: AvianSettings) -> tuple[int, int]:
    first, last = int(fixes.times.min()), int(fixes.times.max())

    def bound(name: str, moment: datetime | None, default: int) -> int:
        if moment is None:
            return default
        ticks = int(np.datetime64(moment.replace(tzinfo=None), "us").astype(np.int64))
        if not first <= ticks <= last:
            raise InputError(
                f"Setting {name} ({clock(ticks)}) is outside the data, which run from "
                f"{clock(first)} to {clock(last)} UTC. Choose a time between those, or clear it."
            )
        return ticks

    start = bound("clusterstart", settings.clusterstart, first)
    end = bound("clusterend", settings.clusterend, last)
    if start >= end and (settings.clusterstart or settings.clusterend):
        raise InputError(
            f"clusterstart ({clock(start)}) must be before clusterend ({clock(end)}). "
            "An empty one stands for the first or last fix."
        )
    return start, end
