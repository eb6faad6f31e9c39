"""Applying the settings: which fixes take part, over which windows, and from which checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fieldsteps.arrays import Flags, Integers
from fieldsteps.avian.daily.joining import TrackRecord
from fieldsteps.avian.daily.previous import Checkpoint, Previous
from fieldsteps.avian.engine.rolling import Rolled, roll, window_bounds
from fieldsteps.avian.engine.tracking import Rules, Timeline, history_before
from fieldsteps.avian.engine.windows import every_window_end, r_app_window_ends
from fieldsteps.avian.inputs.fixes import Fixes
from fieldsteps.avian.inputs.times import DAY, as_ticks, clock
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, counted, listing

#: The limit on fixes summed over all windows: under an hour's work for one core.
MOST_WORK = 3_000_000_000
#: Fixes are condensed only this many days after the window has left them, so that those of a tag
#: that uploads late can be clustered together with them.
LATE_DAYS = 14
#: Clusters cannot be continued after one of these has changed.
SHAPING = {
    "clusterwindow",
    "clusterstep",
    "clustexpiration",
    "d",
    "match_thresh",
    "behavsystem",
    "infer_behaviour",
    "travelcut",
    "rules",
}


@dataclass(frozen=True)
class FixClustering:
    #: Each fix's cluster number, or 0: at the end, and at the checkpoint.
    numbers: Integers
    numbers_then: Integers
    checkpoint: Checkpoint
    #: Makes the history for the next run, which a run that saves nothing can do without.
    history: Callable[[], Timeline]
    #: Which fixes may be in a cluster, by their behaviour.
    is_eligible: Flags
    #: Whether it went on from the earlier run's clusters.
    is_continued: bool
    #: The period of all runs so far, in microseconds.
    start: int
    end: int
    counts: dict[str, int]
    warnings: list[str]


class _Plan(NamedTuple):
    """What the engine is to do."""

    #: Which fixes take part, and the start of the record.
    takes_part: Flags
    start: int
    #: The end of the last window that is done already, and the ends of those to do.
    resume: int
    ends: Integers


def shaping_settings(settings: AvianSettings) -> dict[str, Any]:
    return settings.model_dump(include=SHAPING)


def cluster_fixes(fixes: Fixes, record: TrackRecord, settings: AvianSettings) -> FixClustering:
    """Cluster ``fixes``, which are the record's with any inferred behaviour."""
    previous, is_r_app = record.previous, settings.rules == "r-app"
    is_eligible = _is_eligible(fixes, settings) & ~record.is_doubted
    changed = _changed_settings(previous, settings)
    earlier, history, known = None, Timeline.empty(), np.zeros(len(fixes.times), np.int64)
    if previous and len(previous.fixes.times) and not changed and not is_r_app:
        plan = _plan_to_continue(record, previous, is_eligible, settings)
        earlier, history, known = previous.checkpoint, record.history, record.numbers.copy()
        begun = history.numbers[history.times <= plan.resume]
        history = history.take(np.flatnonzero(np.isin(history.numbers, begun)))
    else:
        plan = (_plan_as_r_app if is_r_app else _plan_afresh)(fixes, record, is_eligible, settings)

    # These positions also serve as the fixes' ranks, because ``fixes`` is in rank order.
    chosen = np.flatnonzero(plan.takes_part)
    chosen = chosen[np.argsort(fixes.times[chosen], kind="stable")]
    times, ahead = fixes.times[chosen], len(history.times)
    seeds = np.where(times <= plan.resume, known[chosen], 0)
    timeline = Timeline(fixes.points.take(chosen, axis=0), times, np.ones(len(times)), seeds)
    timeline = Timeline.join(history, timeline) if ahead else timeline
    window, expiry = settings.clusterwindow * DAY, settings.clustexpiration * DAY
    windows = _within_limit(window_bounds(times, plan.ends, window)) + np.array([ahead, ahead, 0])
    highest = previous.checkpoint.highest if previous else 0
    rolled = roll(
        timeline,
        np.append(np.zeros(ahead, np.int64), chosen),
        windows,
        Rules(float(settings.d), settings.match_thresh, expiry, is_r_app, highest),
        checkpoint=int((windows[:, 2] + window < record.end).sum()),
    )
    numbers = np.zeros(len(fixes.times), np.int64)
    numbers[chosen], known[chosen] = rolled.numbers[ahead:], rolled.numbers_then[ahead:]

    in_step = int(plan.ends[-2]) if len(plan.ends) > 1 else plan.resume
    settled = in_step + settings.clusterstep * DAY - window
    horizon = settled - LATE_DAYS * DAY
    horizon = max(horizon, earlier.horizon) if earlier else horizon

    is_twice = np.zeros(len(timeline.times), bool)
    if earlier:  # after a very late upload, some fixes are in the history already
        is_twice[ahead:] = record.is_known[chosen] & (times < earlier.horizon)

    is_given = fixes.rows >= 0
    counts = {
        "left_out_by_behaviour": int((is_given & ~is_eligible & ~record.is_doubted).sum()),
        "eligible": int((is_given & is_eligible).sum()),
    }
    if previous:
        counts["seen_before"] = int((is_given & record.is_known).sum())
    return FixClustering(
        numbers,
        known,
        Checkpoint(in_step, settled, horizon, rolled.highest),
        partial(_next_history, timeline, rolled, is_twice, horizon, expiry),
        is_eligible,
        is_continued=earlier is not None,
        start=min(plan.start, previous.start) if record.is_known.any() and previous else plan.start,
        end=record.end,
        counts=counts,
        warnings=_warnings(fixes, record, plan.start, settings),
    )


def _next_history(
    timeline: Timeline, rolled: Rolled, is_twice: Flags, horizon: int, expiry: int
) -> Timeline:
    points = timeline._replace(numbers=rolled.numbers_then)
    if is_twice.any():
        points = points.take(np.flatnonzero(~is_twice))
    return Timeline.join(history_before(horizon, points, expiry), rolled.emptied_then)


def _plan_afresh(
    fixes: Fixes, record: TrackRecord, is_eligible: Flags, settings: AvianSettings
) -> _Plan:
    """Today's input, and any recent fixes that an earlier run saved."""
    takes_part = is_eligible & (fixes.rows >= 0)
    if record.previous:
        takes_part |= is_eligible & (fixes.times >= record.previous.checkpoint.horizon)
    window, step = settings.clusterwindow * DAY, settings.clusterstep * DAY
    start = int(fixes.times[takes_part].min(initial=record.start))
    ends = every_window_end(start + window, record.end, step)
    return _Plan(takes_part, start, start + window - step, ends)


def _plan_as_r_app(
    fixes: Fixes, record: TrackRecord, is_eligible: Flags, settings: AvianSettings
) -> _Plan:
    """Today's input alone, since the R app knows no other."""
    window, step = settings.clusterwindow * DAY, settings.clusterstep * DAY
    is_given, still = fixes.rows >= 0, None
    if settings.behavsystem and (behaviours := fixes.behaviours):
        is_still = (behaviours.codes >= 0) & ~behaviours.among("STravelling")
        still = np.sort(fixes.times[is_given & is_still])
    every, eligible = np.sort(fixes.times[is_given]), np.sort(fixes.times[is_given & is_eligible])
    ends = r_app_window_ends(record.start, record.given_end, window, step, every, eligible, still)
    return _Plan(is_given & is_eligible, record.start, record.start + window - step, ends)


def _plan_to_continue(
    record: TrackRecord, previous: Previous, is_eligible: Flags, settings: AvianSettings
) -> _Plan:
    """Go on from the checkpoint or, if fixes came late, from whole steps before them all."""
    window, step = settings.clusterwindow * DAY, settings.clusterstep * DAY
    times, checkpoint = record.fixes.times, previous.checkpoint
    start = min(record.start, previous.start)
    latest = int(times[is_eligible & ~record.is_known].min(initial=record.end + 1)) - 1
    # As in a single run, no window is needed before the one that starts with the record.
    latest = max(latest, start + window - step)
    resume = min(checkpoint.end, latest - (latest - checkpoint.end) % step)
    takes_part = is_eligible & (times >= min(checkpoint.horizon, resume + step - window))
    return _Plan(takes_part, start, resume, every_window_end(resume + step, record.end, step))


def _within_limit(windows: Integers) -> Integers:
    if (work := int((windows[:, 1] - windows[:, 0]).sum())) > MOST_WORK:
        raise InputError(
            f"The windows hold {work:,} fixes between them, and the limit is {MOST_WORK:,}. "
            "Lengthen clusterstep or shorten clusterwindow."
        )
    return windows


def _is_eligible(fixes: Fixes, settings: AvianSettings) -> Flags:
    if not settings.behavsystem or fixes.behaviours is None:
        return np.ones(len(fixes.times), bool)
    return ~fixes.behaviours.among("STravelling", "Unknown")


def _changed_settings(previous: Previous | None, settings: AvianSettings) -> list[str]:
    then = previous.settings if previous else {}
    return [name for name, now in shaping_settings(settings).items() if then.get(name, now) != now]


def _warnings(fixes: Fixes, record: TrackRecord, start: int, settings: AvianSettings) -> list[str]:
    if len(fixes.times) < 2:
        return ["There are too few fixes to cluster."]
    warnings, previous, span = [], record.previous, record.end - start
    for name in ["clusterend", "as_of"]:
        moment = getattr(settings, name)
        if previous and isinstance(moment, datetime) and as_ticks(moment) < previous.end:
            warnings.append(
                f"The previous run reached {clock(previous.end)}, which is after {name}, so the "
                "sites are as of then. To look back in time, clear previous."
            )
    if changed := _changed_settings(previous, settings):
        warnings.append(
            f"Since the previous run, {listing(changed)} changed. The fixes of this input were "
            "clustered afresh, and kept their IDs where their sites continue."
        )
    if settings.clusterwindow * DAY > span:
        warnings.append(
            f"The window ({counted(settings.clusterwindow, 'day')}) is longer than the data "
            f"({span / DAY:.1f} days), so all fixes were clustered once, together."
        )
    if settings.behavsystem and fixes.behaviours and (fixes.behaviours.codes < 0).all():
        effect = "nothing was clustered" if settings.rules == "r-app" else "every fix took part"
        warnings.append(
            f"The behav column is empty, so {effect}. To fill it, turn on infer_behaviour."
        )
    return warnings
