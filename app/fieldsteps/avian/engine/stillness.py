"""How long a bird has kept to one spot. Fixes are in metres and microseconds, in order of time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Codes, Flags, Floats, Integers
from fieldsteps.avian.engine.projection import Space

_HOUR = 3_600_000_000
_DAY = 24 * _HOUR
#: Position errors seldom reach this many metres, and hardly ever twice running or day after day.
_FAR = 1000.0
#: If more than this share of two days' fixes are off the spot, they are not errors.
_MOST_ERRORS = 0.1
#: Errors come in clumps, which must not bring a dead bird back to life. So that share is taken over
#: up to a week once a stay has lasted this multiple of the shortest: three days, for a vulture.
_SETTLED, _WEEK = 4.5, 7 * _DAY
#: Such a stay also allows for a noisy tag: it may be so many of its usual steps wide, and survives
#: so brief an absence. In a shorter one, a bird that walks about or circles would look the same.
_STEPS, _BRIEF = 3, _HOUR
#: A little over a day, so that one trip a day is seen to repeat.
_REACH = _DAY + 2 * _HOUR
#: A bird that is found within this many metres on both sides of midnight has slept there.
_SAME_ROOST = 500.0
#: A tag may be off for a winter's night. A longer gap may hide a trip.
LONGEST_GAP = 16 * _HOUR
#: A stay is cut into so many parts, if each can have so many fixes.
_PARTS, _FIXES_IN_PART = 6, 5


class Stop(NamedTuple):
    """A bird's last stay at one spot."""

    spot: Floats
    #: Its fixes on the spot, and how many stray ones came just before each.
    times: Integers
    points: Floats
    strays: Integers
    #: The time of the track's next fix, if the stop was found without it and those after it.
    next_fix: int | None = None

    def lay_still(self, start: int, end: int, metres: float) -> bool:
        """Whether the bird was watched throughout this time, and shifted no more than ``metres``.

        Medians average out position errors, but not a walk from one perch to the next.
        """
        first, stop = self.times.searchsorted([start, end + 1])
        gaps = np.diff(self.times[max(first - 1, 0) : stop + 1])
        if gaps.max() > LONGEST_GAP or self.strays[first:stop].max() > 1:
            return False
        points = self.points[first:stop]
        parts = np.array_split(points, np.clip(len(points) // _FIXES_IN_PART, 1, _PARTS))
        medians = np.array([np.median(part, axis=0) for part in parts])
        return bool(np.linalg.norm(medians - np.median(points, axis=0), axis=1).max() <= metres)


def last_stops(times: Integers, points: Floats, metres: float, shortest: int) -> Iterator[Stop]:
    """The stop that ends a track, and then those that ended it lately, back to its last journey.

    A carcass may be dragged, so a tag that has left its spot but stays near shows no life yet.
    """
    settled = int(_SETTLED * shortest)
    recent = times.searchsorted(times[-1] - settled)
    steps = np.linalg.norm(np.diff(points[recent:], axis=0), axis=1)
    noise = float(np.median(steps)) if len(steps) else 0.0
    wide = max(metres, _STEPS * noise) if noise <= metres else metres
    if (stop := _last_stop(times, points, wide, shortest, _BRIEF)) and np.ptp(
        stop.times
    ) >= settled:
        yield stop

    distances = np.linalg.norm(points[recent:] - np.median(points[-3:], axis=0), axis=1)
    is_far = _are_far(times[recent:], distances, metres, _BRIEF)
    start = times[recent:][is_far].max(initial=times[recent])
    # The earlier ends are at fixed times, so that each morning's run finds the same stops.
    step = max(shortest // 4, 1)
    ends = times.searchsorted(np.arange(start // step + 1, times[-1] // step + 1) * step)
    for end in np.unique(np.append(ends, len(times)))[::-1]:
        if stop := _last_stop(times[:end], points[:end], metres, shortest):
            yield stop._replace(next_fix=int(times[end]) if end < len(times) else None)


def _are_far(times: Integers, distances: Floats, metres: float, brief: int) -> Flags:
    """Which fixes are far from a spot, unless the tag was back within a ``brief`` time."""
    is_far = distances > max(_FAR, metres)
    near = np.concatenate([[times[0] - _DAY], times[~is_far], [times[-1] + _DAY]])
    return is_far & (np.diff(near)[np.cumsum(~is_far)] > brief)


def _last_stop(
    times: Integers, points: Floats, metres: float, shortest: int, brief: int = 0
) -> Stop | None:
    """The stop that ends a track, if it has kept within ``metres`` for ``shortest`` or longer."""
    recent = min(times.searchsorted(times[-1] - shortest), max(len(times) - 3, 0))
    spot = np.median(points[recent:], axis=0)
    # Nearly every bird has made a journey in the last few days, so the rest need not be read.
    for first in (times.searchsorted(times[-1] - shortest - 2 * _REACH), 0):
        distances = np.linalg.norm(points[first:] - spot, axis=1)
        is_far = _are_far(times[first:], distances, metres, brief)
        if len(journeys := np.flatnonzero(is_far[1:] & is_far[:-1])):
            break
    # The journey to the spot is cut off first, or it would make any stray after it look frequent.
    is_on = distances <= metres
    is_on[: journeys.max(initial=-1) + 1] = False
    landing = int(is_on.argmax())
    first, is_on, is_far = first + landing, is_on[landing:], is_far[landing:]
    away = _last_away(times[first:], is_on, is_far, _SETTLED * shortest)
    on_spot = first + np.flatnonzero(is_on & (times[first:] > away))
    if not len(on_spot) or times[on_spot[-1]] - times[on_spot[0]] < shortest:
        return None
    return Stop(spot, times[on_spot], points[on_spot], np.diff(on_spot, prepend=on_spot[0] - 1) - 1)


def _last_away(times: Integers, is_on: Flags, is_far: Flags, settled: float) -> int:
    """When the bird was last away from its spot. Stray positions do not count."""
    off, far = times[~is_on], times[is_far]

    def are_many(starts: Integers, ends: Integers) -> Flags:
        some, every = (t.searchsorted(ends, "right") - t.searchsorted(starts) for t in (off, times))
        return some > _MOST_ERRORS * every

    trips = np.append(times[0] - 1, off[are_many(off - _REACH, off + _REACH)])
    away = trips[-1]
    for start in trips[:-1][np.diff(trips) >= settled]:
        later = trips[trips > start]
        if not are_many(np.maximum(later - _WEEK, start + 1), later).any():
            away = start
            break
    far_each_day = far[2:][far[2:] - far[:-2] <= 2 * _REACH]
    return int(far_each_day.max(initial=away))


def solar_times(times: Integers, longitude: Floats) -> Integers:
    """Mean solar time, which is within a quarter of an hour of the sundial's."""
    return times + (longitude / 360 * _DAY).astype(np.int64)


def find_sleeps(times: Integers, points: Floats, birds: Codes, space: Space) -> Integers:
    """The last fix before each midnight that a bird spent in one place.

    Fixes are sorted by bird and time. Tags that are off at night show their nights too.
    """
    # Of a busy tag's fixes, one an hour is enough.
    some = np.flatnonzero(np.diff(times // _HOUR, prepend=-1) | np.diff(birds, prepend=-2))
    days = solar_times(times[some], space.to_degrees(points[some])[0]) // _DAY
    evenings = np.flatnonzero((np.diff(days) == 1) & (np.diff(birds[some]) == 0))
    before, after = some[evenings], some[evenings + 1]
    return before[np.linalg.norm(points[after] - points[before], axis=1) <= _SAME_ROOST]
