"""How long birds stayed at each site, and at what time of day.

Fixes are sorted by bird and time, in metres and microseconds. A *visit* is one bird's unbroken
time at one site. A *stay* joins visits that follow closely on each other at neighbouring sites,
because a roost is often cut into several.
"""

from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Codes, Flags, Floats, Integers
from fieldsteps.avian.engine.sun import Sun
from fieldsteps.compiled import kernel, subroutine

_HOUR = 3_600_000_000
_DAY = 24 * _HOUR
#: A stay goes on at a site whose centre is within this many metres: the default width of one.
_NEIGHBOURING = 500.0
#: A bird that is still there an hour after sunset has settled for the night. In days.
_DUSK = 1 / 24
NO_NIGHT = np.iinfo(np.int32).min

HOURS = np.dtype(
    [
        ("hours", "f8"),
        ("daylight_hours", "f8"),
        # In daylight, in stays that include no night.
        ("day_visit_hours", "f8"),
        # In the middle third of daylight, in the other stays.
        ("midday_hours", "f8"),
        ("feeding_hours", "f8"),
    ]
)


class Track(NamedTuple):
    """Every bird's fixes, with the site of each or -1."""

    points: Floats
    times: Integers
    birds: Codes
    site_of: Integers


class Activity(NamedTuple):
    """What the bird was doing at each fix."""

    #: Whether the fix's stay includes a night.
    is_overnight: Flags
    is_feeding: Flags
    is_travelling: Flags


def find_radii(track: Track, centres: Floats) -> Floats:
    """The distance from each site's centre to its farthest fix."""
    radii = np.zeros(len(centres))
    _widen(track, centres, radii)
    return radii


@kernel(_nrt=False)
def _widen(track: Track, centres: Floats, radii: Floats) -> None:
    for fix, site in enumerate(track.site_of):
        if site >= 0:
            radii[site] = max(radii[site], _distance(track.points, fix, centres, site))


def find_stays(
    track: Track, centres: Floats, radii: Floats, sun: Sun
) -> tuple[Integers, Codes, Codes]:
    """Each site's number of visits, and each fix's stay and night.

    A visit ends when the bird is seen elsewhere, or not for a day. A night is numbered by its
    solar midnight. A fix has one if it lies well after dark, or if the stay goes on over midnight,
    as it does for tags that are off at night.
    """
    visits, count = np.zeros(len(centres), np.int64), len(track.times)
    stay_of, night_of = np.full(count, -1, np.int32), np.full(count, NO_NIGHT, np.int32)
    _follow(track, centres, radii, sun, visits, stay_of, night_of)
    return visits, stay_of, night_of


@kernel(_nrt=False)
def _follow(
    track: Track,
    centres: Floats,
    radii: Floats,
    sun: Sun,
    visits: Integers,
    stay_of: Codes,
    night_of: Codes,
) -> None:
    points, times, birds, site_of = track
    last, stay, has_left = -1, -1, False
    for fix, site in enumerate(site_of):
        if site < 0:
            # An unlabelled fix within the radius, of unknown behaviour say, is no sign of leaving.
            if last >= 0 and not has_left:
                has_left = _distance(points, fix, centres, site_of[last]) > radii[site_of[last]]
            continue
        follows = last >= 0 and birds[last] == birds[fix] and times[fix] - times[last] <= _DAY
        if not follows or has_left or site != site_of[last]:
            visits[site] += 1
            follows = (
                follows
                and (not has_left or times[fix] - times[last] <= _HOUR)
                and _distance(centres, site, centres, site_of[last]) <= _NEIGHBOURING
            )
        if not follows:
            stay += 1
        midnight = np.floor(sun.days[fix])
        if follows and sun.days[last] < midnight:
            night_of[last] = night_of[fix] = midnight
        elif abs(sun.days[fix] - midnight - 0.5) > sun.half_daylight[fix] + _DUSK:
            night_of[fix] = np.floor(sun.days[fix] + 0.5)
        stay_of[fix], last, has_left = stay, fix, False


def credited_days(times: Integers, birds: Codes) -> Floats:
    """Half of each interval between fixes, in days, with a zero before and after each bird's.

    A half is capped at an hour, or at half the bird's median interval if that is longer, so that
    a gap in the record counts for little. Fix ``n`` gets halves ``n`` and ``n + 1``.
    """
    halves = np.zeros(len(times) + 1)
    halves[1:-1] = np.diff(times) / (2 * _DAY)
    starts = np.flatnonzero(np.diff(birds, prepend=-2))
    halves[starts] = 0
    for own in np.split(halves, starts[1:]):
        if own.max() > _HOUR / _DAY:
            np.minimum(own, max(_HOUR / _DAY, np.median(own[own > 0])), out=own)
    return halves


@kernel(_nrt=False)
def add_hours(
    totals: np.ndarray, row_of: Integers, halves: Floats, sun: Sun, activity: Activity
) -> None:
    """Add each fix's time to the ``HOURS`` of its row, if it has one."""
    for fix, row in enumerate(row_of):
        if row < 0:
            continue
        start, end = sun.days[fix] - halves[fix], sun.days[fix] + halves[fix + 1]
        hours = 24 * (halves[fix] + halves[fix + 1])
        daylight = _hours_near_noon(start, end, sun.half_daylight[fix])
        total = totals[row]
        total["hours"] += hours
        total["daylight_hours"] += daylight
        if activity.is_feeding[fix]:
            total["feeding_hours"] += hours
        if activity.is_travelling[fix]:
            continue
        if activity.is_overnight[fix]:
            total["midday_hours"] += _hours_near_noon(start, end, sun.half_daylight[fix] / 3)
        else:
            total["day_visit_hours"] += daylight


@subroutine(forceinline=True)
def _hours_near_noon(start: float, end: float, reach: float) -> float:
    """The hours between two solar times that lie within ``reach`` days of a noon."""
    first_day, last_day = np.floor(start), np.floor(end)
    until_start = min(max(start - first_day - 0.5, -reach), reach)
    until_end = min(max(end - last_day - 0.5, -reach), reach)
    return 24 * (2 * reach * (last_day - first_day) + until_end - until_start)


@subroutine(forceinline=True)
def _distance(points: Floats, point: int, others: Floats, other: int) -> float:
    squares = 0.0
    for axis in range(3):
        apart = points[point, axis] - others[other, axis]
        squares += apart * apart
    return np.sqrt(squares)
