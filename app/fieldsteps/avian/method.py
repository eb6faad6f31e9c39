"""Applying the settings: which fixes take part, over which windows, and from which checkpoint."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fieldsteps.arrays import Flags, Integers
from fieldsteps.avian.continuity import Checkpoint, Previous, Record
from fieldsteps.avian.engine.rolling import roll, window_bounds
from fieldsteps.avian.engine.tracking import Rules, Timeline, condensed
from fieldsteps.avian.engine.windows import every_window_end, r_app_window_ends
from fieldsteps.avian.inputs.fixes import Fixes
from fieldsteps.avian.inputs.times import DAY
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, counted, listing

#: The limit on fixes summed over all windows: under an hour's work for one core.
MOST_WORK = 3_000_000_000
#: Fixes are saved for this many days after the window has left them, so that those of a tag that
#: uploads late can be clustered together with them.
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
class Clustering:
    #: Each fix's cluster number, or 0.
    numbers: Integers
    #: Which fixes may be in a cluster, by their behaviour.
    is_eligible: Flags
    #: Whether it went on from the earlier run's clusters.
    is_continued: bool
    #: Each fix's cluster number at the checkpoint.
    numbers_then: Integers
    #: Its history is yet to be condensed; see :meth:`checkpoint_to_save`.
    checkpoint: Checkpoint
    #: The period of all runs so far, in microseconds.
    start: int
    end: int
    counts: dict[str, int]
    warnings: list[str]

    def checkpoint_to_save(self, expiry: int) -> Checkpoint:
        """The checkpoint, with only the history that a cluster which is still open needs."""
        history, horizon = self.checkpoint.history, self.checkpoint.horizon
        is_open = np.isin(history.numbers, history.numbers[history.times + expiry > horizon])
        is_needed = is_open & (history.numbers > 0) & (history.times < horizon)
        return self.checkpoint._replace(history=condensed(history.take(is_needed)))


def shaping_settings(settings: AvianSettings) -> dict[str, Any]:
    return settings.model_dump(include=SHAPING)


def cluster_fixes(fixes: Fixes, record: Record, settings: AvianSettings) -> Clustering:
    """Cluster ``fixes``, which are the record's with any inferred behaviour."""
    window, step = settings.clusterwindow * DAY, settings.clusterstep * DAY
    previous, is_r_app, is_given = record.previous, settings.rules == "r-app", fixes.rows >= 0
    is_eligible, is_still = _by_behaviour(fixes, settings)
    changed = _changed_settings(previous, settings)
    earlier = previous.checkpoint if previous and not changed and not is_r_app else None

    takes_part = is_eligible & is_given
    if previous and not is_r_app:
        takes_part |= is_eligible & (fixes.times >= previous.checkpoint.horizon)
    start = int(fixes.times[takes_part].min(initial=record.start))
    resume, history = start + window - step, Timeline.empty()
    if previous and earlier:
        start = min(start, previous.start)
        resume = _resume(earlier.end, fixes.times[is_eligible & ~record.is_known], start, settings)
        takes_part = is_eligible & (fixes.times >= min(earlier.horizon, resume + step - window))
        history = record.history
        history = history.take(np.isin(history.numbers, history.numbers[history.times <= resume]))

    # A fix's place in ``fixes`` is its rank, so this both selects and ranks.
    chosen = np.flatnonzero(takes_part)
    chosen = chosen[np.argsort(fixes.times[chosen], kind="stable")]
    times, skip = fixes.times[chosen], len(history.times)
    known = record.numbers[chosen] * ((times <= resume) & bool(earlier))
    timeline = Timeline(fixes.points[chosen], times, np.ones(len(times)), known)
    timeline = Timeline.join(history, timeline) if skip else timeline

    if is_r_app:
        end = record.end if not previous else int(fixes.times[is_given].max(initial=start))
        every = np.sort(fixes.times[is_given])
        still = None if is_still is None else np.sort(fixes.times[is_still & is_given])
        ends = r_app_window_ends(start, end, window, step, every, times, still)
    else:
        ends = every_window_end(resume + step, record.end, step)
    windows = window_bounds(times, ends, window) + np.array([skip, skip, 0])
    if (work := int((windows[:, 1] - windows[:, 0]).sum())) > MOST_WORK:
        raise InputError(
            f"The windows hold {work:,} fixes between them, and the limit is {MOST_WORK:,}. "
            "Lengthen clusterstep or shorten clusterwindow."
        )
    in_step = int(ends[-2]) if len(ends) > 1 else resume
    highest = previous.checkpoint.highest if previous else 0
    expiry = settings.clustexpiration * DAY
    final, then = roll(
        timeline,
        np.append(np.zeros(skip, np.int64), chosen),
        windows,
        Rules(float(settings.d), settings.match_thresh, expiry, is_r_app, highest),
        checkpoint=int((windows[:, 2] + window <= in_step).sum()),
    )

    numbers, numbers_then = np.zeros(len(is_given), np.int64), record.numbers * bool(earlier)
    numbers[chosen], numbers_then[chosen] = final[skip:], then[skip:]
    settled = in_step + step - window
    horizon = settled - LATE_DAYS * DAY
    highest = int(max(highest, final.max(initial=0), then.max(initial=0)))
    history = timeline._replace(numbers=then)
    if earlier:
        horizon = max(horizon, earlier.horizon)
        is_in_history = record.is_known[chosen] & (times < earlier.horizon)
        history = history.take(np.append(np.ones(skip, bool), ~is_in_history))
    counts = {
        "left_out_by_behaviour": int((is_given & ~is_eligible).sum()),
        "eligible": int((is_given & is_eligible).sum()),
    }
    if previous:
        counts["seen_before"] = int((is_given & (record.is_known | record.is_forgotten)).sum())
    return Clustering(
        numbers,
        is_eligible,
        earlier is not None,
        numbers_then,
        Checkpoint(in_step, settled, horizon, history, highest),
        min(start, previous.start) if previous and record.is_known.any() else start,
        record.end,
        counts,
        _warnings(fixes, record.end - start, changed, settings),
    )


def _by_behaviour(fixes: Fixes, settings: AvianSettings) -> tuple[Flags, Flags | None]:
    """Which fixes may be clustered, and which the R app counts to tell if a window is thin."""
    behaviours = fixes.behaviours
    if not settings.behavsystem or behaviours is None:
        return np.ones(len(fixes.times), bool), None
    is_still = (behaviours.codes >= 0) & ~behaviours.among("STravelling")
    return ~behaviours.among("STravelling", "Unknown"), is_still


def _changed_settings(previous: Previous | None, settings: AvianSettings) -> list[str]:
    then = previous.settings if previous else {}
    return [name for name, now in shaping_settings(settings).items() if then.get(name, now) != now]


def _resume(checkpoint: int, new_times: Integers, start: int, settings: AvianSettings) -> int:
    """The end of the last window that need not be done again.

    That is the checkpoint, unless fixes came late: then it is whole steps earlier, before them all.
    """
    window, step = settings.clusterwindow * DAY, settings.clusterstep * DAY
    latest = int(new_times.min(initial=checkpoint + 1)) - 1
    # As in a single run, the first window is the one that starts with the record.
    latest = max(latest, start + window - step)
    return min(checkpoint, latest - (latest - checkpoint) % step)


def _warnings(fixes: Fixes, span: int, changed: list[str], settings: AvianSettings) -> list[str]:
    if len(fixes.times) < 2:
        return ["There are too few fixes to cluster."]
    warnings = []
    if changed:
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
        warnings.append(f"The behav column is empty, so {effect}.")
    return warnings
