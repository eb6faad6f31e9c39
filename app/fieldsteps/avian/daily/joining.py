"""Joining today's fixes to those that an earlier run saved."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Codes, Flags, Floats, Integers
from fieldsteps.avian.daily.previous import Previous
from fieldsteps.avian.daily.renaming import (
    find_doubles,
    follow_new_names,
    relabelled,
    under_present_names,
    with_names,
)
from fieldsteps.avian.engine.jumps import find_jumps
from fieldsteps.avian.engine.projection import DEGREES, Space, reproject, true_metres
from fieldsteps.avian.engine.tracking import Timeline
from fieldsteps.avian.inputs.fixes import SAME_PLACE, Fixes
from fieldsteps.avian.inputs.mortality import find_signals
from fieldsteps.avian.inputs.times import DAY, are_dates, as_ticks, clock, lone_at_end
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.labels import Labels, one_label, stacked_labels

#: So many of its last days with fixes show how often a feed has any.
_STEADY_DAYS = 3


@dataclass(frozen=True)
class TrackRecord:
    """Today's fixes within the period, with those of the earlier runs."""

    fixes: Fixes
    #: The period of today's input, and the later of its end and the earlier run's.
    start: int
    given_end: int
    end: int
    previous: Previous | None
    #: For each fix: whether the earlier run saved it, and its ``site_of`` and ``numbers`` there.
    is_known: Flags
    site_of: Integers
    numbers: Integers
    #: The earlier run's history, in the space of ``fixes``.
    history: Timeline
    #: The fixes at an impossible jump, and lone last ones. They are saved, since later fixes may
    #: prove them right.
    is_doubted: Flags = field(default_factory=lambda: np.zeros(0, bool))
    #: Whether today's input neither adds, corrects nor withdraws a fix.
    is_unchanged: bool = False
    #: When the fixes resume, if days are missing since the earlier run's last.
    gap_end: int | None = None
    #: Each name that was replaced, with the present one and the record's end at the time.
    former_names: dict[str, tuple[str, int]] = field(default_factory=dict)


def make_record(fixes: Fixes, previous: Previous | None, settings: AvianSettings) -> TrackRecord:
    if previous:
        fixes = under_present_names(fixes, previous.former_names)
    if doubles := {} if settings.rules == "r-app" else find_doubles(fixes):
        fixes = with_names(fixes.noting(_why_renamed(doubles)), doubles)
    end = int(fixes.times.max(initial=0))
    if previous and doubles:
        saved = previous.fixes._replace(tracks=relabelled(previous.fixes.tracks, doubles))
        previous = _with_new_names(replace(previous, fixes=saved), doubles, max(end, previous.end))
    record = _doubt_lone_fixes(_joined_record(fixes, previous, settings), settings)
    former = {old: (new, end) for old, new in doubles.items()}
    record = replace(
        record, former_names=record.previous.former_names if record.previous else former
    )
    record = _with_signals(record, fixes.tracks.names)
    return _doubt_jumps(_note_gap(record), settings)


def _with_signals(record: TrackRecord, names: list[str]) -> TrackRecord:
    """Add today's readings, whose birds have these ``names``, to the earlier run's signals."""
    fixes, earlier = record.fixes, record.previous.mortality if record.previous else {}
    _, times, is_dead = fixes.readings.T
    # A word under a stray date would overrule every other until then.
    is_stray = np.isin(times, fixes.times[record.is_doubted])
    is_stray |= (times > record.end + DAY) & (is_dead == 0)
    readings = fixes.readings[~is_stray]
    # The joined fixes may have more birds, and so other codes.
    codes = np.array([*map(fixes.tracks.names.index, names), -1])
    readings[:, 0] = codes[readings[:, 0]]
    signals = find_signals(readings, fixes.tracks, fixes.times, earlier)
    return replace(record, fixes=replace(fixes, mortality=signals))


def _doubt_lone_fixes(record: TrackRecord, settings: AvianSettings) -> TrackRecord:
    """Keep lone last fixes from ending the period, which would close every site."""
    fixes, previous = record.fixes, record.previous
    if previous is None or settings.rules == "r-app":
        return replace(record, is_doubted=np.zeros(len(fixes.times), bool))
    is_lone = lone_at_end(fixes.times)
    # A fix that was doubted waits until the others reach its time.
    was_doubted = record.is_known & (fixes.times > previous.end)
    if not (was_doubted | is_lone).all():
        is_lone |= fixes.times > fixes.times[~was_doubted & ~is_lone].max()
    if settings.clusterend:
        is_lone &= fixes.times > as_ticks(settings.clusterend)
    if (fixes.times[is_lone] <= previous.end).any():
        known = fixes.times[~is_lone & record.is_known]
        previous = _rewound(previous, int(known.max(initial=previous.start)))
    sound = fixes.times[~is_lone & (fixes.rows >= 0)]
    start, end = (record.start, int(sound.max())) if len(sound) else (previous.start, previous.end)
    if len(given := fixes.times[is_lone & (fixes.rows >= 0)]):
        strays = fixes.left_out["stray_time"] + len(given)
        fixes = replace(fixes, left_out=fixes.left_out | {"stray_time": strays}).noting(
            f"{counted(len(given), 'fix', 'fixes')} stayed unlabelled for a date long after all "
            f"the rest, such as {clock(given[0])[:10]}. It is believed once more fixes follow."
        )
    last = int(fixes.times[~is_lone].max(initial=max(end, previous.end)))
    record = replace(record, fixes=fixes, previous=previous, is_doubted=is_lone)
    return replace(record, start=start, given_end=end, end=last)


def _rewound(previous: Previous, end: int) -> Previous:
    """An earlier run that believed a stray date, as if it had ended with its other fixes."""
    if inherited := previous.inherited:
        inherited = inherited._replace(before=min(inherited.before, end + 1))
    return replace(previous, end=end, moment=end, inherited=inherited)


def _note_gap(record: TrackRecord) -> TrackRecord:
    """Find the last pause since the earlier run that is too long for this feed."""
    if (previous := record.previous) is None:
        return record
    ages = previous.end - previous.fixes.times
    days = np.flatnonzero(np.bincount(ages[ages >= 0] // DAY))[:_STEADY_DAYS]
    if len(days) < _STEADY_DAYS:
        return record
    # A day for a daily feed, and three for one that has fixes every other day.
    longest = (2 * np.diff(days).max() - 1) * DAY
    times = record.fixes.times[~record.is_doubted]
    times = np.append(previous.end, np.sort(times[times > previous.end]))
    if not len(gaps := np.flatnonzero(np.diff(times) > longest)):
        return record
    start, end = times[gaps[-1] : gaps[-1] + 2].tolist()
    fixes = record.fixes.noting(
        f"Days are missing: there is no fix from {clock(start)[:16]} to {clock(end)[:16]}. New "
        "sites have that date in their IDs, since a run on the missing days may have used their "
        "numbers. Give the latest previous result, or those days."
    )
    return replace(record, fixes=fixes, gap_end=end)


def _doubt_jumps(record: TrackRecord, settings: AvianSettings) -> TrackRecord:
    fixes = record.fixes
    if settings.rules == "r-app" or are_dates(fixes.times):
        return record
    is_jump = find_jumps(fixes.points, fixes.times, fixes.tracks.codes) & ~record.is_doubted
    given = np.flatnonzero(is_jump & (fixes.rows >= 0))
    fixes = replace(fixes, left_out=fixes.left_out | {"impossible_jump": len(given)})
    if len(given):
        fixes = fixes.noting(
            f"{counted(len(given), 'fix', 'fixes')} stayed unlabelled for a jump at an impossible "
            f"speed, such as at {clock(fixes.times[given[-1]])}. The GPS may have been spoofed."
        )
    return replace(record, fixes=fixes, is_doubted=record.is_doubted | is_jump)


def _joined_record(fixes: Fixes, previous: Previous | None, settings: AvianSettings) -> TrackRecord:
    start, end = _period(fixes.times, settings, is_strict=previous is None)
    is_inside = (fixes.times >= start) & (fixes.times <= end)
    fixes = replace(
        fixes if is_inside.all() else fixes.take(is_inside),
        left_out=fixes.left_out | {"outside_period": int((~is_inside).sum())},
    )
    if previous is None or not len(previous.fixes.times):
        no, zeros = np.zeros(len(fixes.times), bool), np.zeros(len(fixes.times), np.int64)
        return TrackRecord(fixes, start, end, end, previous, no, zeros - 1, zeros, Timeline.empty())
    if not len(fixes.times):
        start, end = previous.start, previous.end
    return _join(fixes, previous, start, end)


def _period(times: Integers, settings: AvianSettings, is_strict: bool) -> tuple[int, int]:
    """The period to cluster. A daily input need not reach back or forward to the settings."""
    if not len(times):
        return 0, 0
    first, last = int(times.min()), int(times.max())
    start = as_ticks(settings.clusterstart) if settings.clusterstart else first
    end = as_ticks(settings.clusterend) if settings.clusterend else last
    if not is_strict or len(times) < 2:
        return max(start, first), min(end, last)
    for name, ticks in [("clusterstart", start), ("clusterend", end)]:
        if not first <= ticks <= last:
            hint = " To ask about a later time, set as_of." if ticks == end > last else ""
            raise InputError(
                f"Setting {name} ({clock(ticks)}) is outside the data, which run from "
                f"{clock(first)} to {clock(last)} UTC. Choose a time between those, or clear it."
                + hint
            )
    if start >= end and (settings.clusterstart or settings.clusterend):
        raise InputError(
            f"clusterstart ({clock(start)}) must be before clusterend ({clock(end)}). "
            "An empty one stands for the first or last fix."
        )
    return start, end


def _join(today: Fixes, previous: Previous, start: int, end: int) -> TrackRecord:
    saved, history, count = previous.fixes, previous.history, len(today.times)
    space, points = _in_one_space(today, np.concatenate([saved.degrees, history.points[:, :2]]))
    points, history_points = np.split(points, [count + len(saved.times)])
    tracks = stacked_labels([today.tracks, saved.tracks])
    times = np.append(today.times, saved.times)
    tracks, renamed = follow_new_names(tracks, times, points, count)
    if renamed:
        previous = _with_new_names(previous, renamed, max(end, previous.end))
        today = today.noting(_why_renamed(renamed))

    # Only saved fixes since the start of today's input can be repeated, corrected or withdrawn.
    stated = np.append(today.times, today.withdrawn[:, 1])
    recent = np.flatnonzero(saved.times >= stated.min(initial=previous.end + 1))
    both = np.append(np.arange(count), count + recent)
    twin, is_replaced = _find_twins(tracks.codes[both], times[both], points[both], count)
    twin = np.append(recent, -1)[twin]
    if len(today.withdrawn):
        withdrawn = Labels(today.tracks.names, today.withdrawn[:, 0].astype(np.int32))
        birds = stacked_labels([withdrawn, tracks.take(count + recent)]).codes
        moments = np.append(today.withdrawn[:, 1], saved.times[recent])
        keys = pd.MultiIndex.from_arrays([birds, moments])
        is_replaced |= keys[len(today.withdrawn) :].isin(keys[: len(today.withdrawn)])

    carried = np.delete(np.arange(len(saved.times)), recent[is_replaced])
    chosen = np.append(np.arange(count), count + carried)
    order = np.lexsort((times[chosen], tracks.codes[chosen]))
    chosen, twin = chosen[order], np.append(twin, carried)[order]

    behaviours = stacked_labels([today.behaviours or one_label(None, count), saved.behaviours])
    speeds = np.full(count, np.nan, np.float32) if today.speeds is None else today.speeds
    speeds = np.append(speeds, saved.speeds)[chosen]
    fixes = replace(
        today,
        rows=np.append(today.rows, np.full(len(saved.times), -1))[chosen],
        times=times[chosen],
        points=points[chosen],
        space=space,
        tracks=tracks.take(chosen),
        behaviours=behaviours.take(chosen) if today.behaviours or behaviours.names else None,
        speeds=None if np.isnan(speeds).all() else speeds,
    )
    return TrackRecord(
        fixes,
        start,
        end,
        max(end, previous.end),
        previous,
        is_known=twin >= 0,
        site_of=np.append(saved.site_of, -1)[twin],
        numbers=np.append(saved.numbers, 0)[twin],
        history=history._replace(points=history_points),
        is_unchanged=len(chosen) == len(saved.times) and bool((twin >= 0).all()),
    )


def _why_renamed(renamed: dict[str, str]) -> str:
    pairs = (f"{old or 'the nameless bird'} is now {new}" for old, new in renamed.items())
    return f"The same fixes came again under another name, so {listing(pairs)}."


def _with_new_names(previous: Previous, renamed: dict[str, str], end: int) -> Previous:
    former = previous.former_names | {old: (new, end) for old, new in renamed.items() if old}
    former = {old: (renamed.get(new, new), until) for old, (new, until) in former.items()}
    if inherited := previous.inherited:
        names = inherited.totals["bird_names"].map(lambda own: [renamed.get(n, n) for n in own])
        inherited = inherited._replace(totals=inherited.totals.assign(bird_names=names))
    return replace(
        previous,
        alarms={renamed.get(name, name): alarm for name, alarm in previous.alarms.items()},
        mortality={renamed.get(name, name): said for name, said in previous.mortality.items()},
        former_names={old: to for old, to in former.items() if old != to[0]},
        inherited=inherited,
    )


def _in_one_space(today: Fixes, degrees: Floats) -> tuple[Space, Floats]:
    """Today's fixes and then some other places, on today's plane if it is true for them all."""
    if (plane := today.space.plane) is not None:
        others = np.column_stack(reproject(degrees[:, 0], degrees[:, 1], DEGREES, plane))
        if np.isfinite(others).all():
            x, y = np.concatenate([today.points[:, :2], others]).T
            return true_metres(x, y, plane)
    longitude, latitude = np.hstack([np.array(today.space.to_degrees(today.points)), degrees.T])
    return true_metres(longitude, latitude, DEGREES)


def _find_twins(
    birds: Codes, times: Integers, points: Floats, count: int
) -> tuple[Integers, Flags]:
    """Compare the first ``count`` fixes, which are today's, with the saved ones after them.

    Returns for each of today's the saved fix that it repeats, or -1; and for each saved fix
    whether today's input has that bird at that time. If its position differs, it was corrected.
    """
    order = np.lexsort((times, birds))
    is_tied = np.append(False, (np.diff(times[order]) == 0) & (np.diff(birds[order]) == 0))
    moment = np.cumsum(~is_tied[: len(order)])
    # Where a bird has several fixes at one time, sorting by position puts twins side by side.
    crowded = np.flatnonzero(np.bincount(moment)[moment] > 2)
    along = points[order[crowded]] @ np.sqrt([1.0, 2.0, 3.0])
    order[crowded] = order[crowded][np.lexsort([along, moment[crowded]])]

    is_today = order < count
    later = np.flatnonzero(is_tied[1:] & (is_today[1:] != is_today[:-1])) + 1
    new, old = np.sort([order[later - 1], order[later]], axis=0)
    apart = np.linalg.norm(points[new] - points[old], axis=1)
    near = np.flatnonzero(apart < SAME_PLACE)
    twin = np.full(count, -1)
    twin[new[near]] = old[near] - count

    has_today = np.zeros(len(order) + 1, bool)
    has_today[moment[is_today]] = True
    is_given_again = np.empty(len(order), bool)
    is_given_again[order] = has_today[moment]
    return twin, is_given_again[count:]
