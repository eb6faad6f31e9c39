"""Telling stops from flight. Fixes are sorted by bird and time, in metres and microseconds."""

import numpy as np

from fieldsteps.arrays import Codes, Flags, Floats, Integers, Singles
from fieldsteps.compiled import kernel, subroutine

UNKNOWN, STATIONARY, TRAVELLING = 0, 1, 2
#: By the tag's own speed, in m/s, a bird flies above this. The R app draws the line there too.
_FLYING = 2.5
#: Neighbouring fixes further apart than this, in seconds, say nothing of movement.
_LONGEST_STEP = 86_400
#: A bird found this many metres away has flown, however long it took.
_FARTHEST_WALK = 500.0
#: A bird on foot keeps its direction for about this many seconds. After that its distance grows as
#: the root of time, as in a random walk. Both were chosen on storks and on Etosha's vultures
#: (benchmarks/avian_sites.py).
_STRAIGHT_WALK = 100.0
# Kinds of step between two fixes.
_NO_STEP, _SHORT, _SLOW, _LONG, _FAST = range(5)


def classify(points: Floats, times: Integers, birds: Codes, travelcut: float) -> np.ndarray:
    """Each fix's movement, from its steps to the bird's previous and next fixes.

    A fix is stationary if either step is short enough for a walk. A longer step, still within
    500 m and ``travelcut`` (m/s), may be a take-off or a landing, so it counts only if the other
    step is not fast.
    """
    movement = np.empty(len(times), np.int8)
    _classify(points, times, birds, travelcut, movement)
    return movement


@kernel(_nrt=False)
def _classify(
    points: Floats, times: Integers, birds: Codes, travelcut: float, movement: np.ndarray
) -> None:
    first = 0
    while first < len(times):
        # Fixes of one time are not each other's neighbours.
        stop = first + 1
        while stop < len(times) and times[stop] == times[first] and birds[stop] == birds[first]:
            stop += 1
        for fix in range(first, stop):
            before = _step(points, times, birds, fix, first - 1, travelcut)
            after = _step(points, times, birds, fix, stop, travelcut)
            if before == _NO_STEP and after == _NO_STEP:
                movement[fix] = UNKNOWN
            elif _SHORT in (before, after) or (
                _SLOW in (before, after) and _FAST not in (before, after)
            ):
                movement[fix] = STATIONARY
            else:
                movement[fix] = TRAVELLING
        first = stop


@subroutine(forceinline=True)
def _step(
    points: Floats, times: Integers, birds: Codes, fix: int, other: int, travelcut: float
) -> int:
    if other < 0 or other >= len(times) or birds[other] != birds[fix]:
        return _NO_STEP
    seconds = abs(times[other] - times[fix]) / 1e6
    if seconds > _LONGEST_STEP:
        return _NO_STEP
    metres = _distance(points, fix, other)
    if metres > travelcut * seconds:
        return _FAST
    if metres > _FARTHEST_WALK:
        return _LONG
    return _SHORT if metres <= travelcut * np.sqrt(_STRAIGHT_WALK * seconds) else _SLOW


def has_speed(speeds: Singles, birds: Codes) -> Flags:
    """Which fixes have a speed from their tag. One that never varies is none."""
    starts = np.flatnonzero(np.diff(birds, prepend=-2))
    varies = np.fmax.reduceat(speeds, starts) > np.fmin.reduceat(speeds, starts)
    return np.repeat(varies, np.diff(starts, append=len(birds))) & ~np.isnan(speeds)


def by_speed(movement: np.ndarray, speeds: Singles, birds: Codes) -> np.ndarray:
    """Let the tag's own speed (m/s) decide where it has one."""
    measured = np.where(speeds > _FLYING, TRAVELLING, STATIONARY)
    return np.where(has_speed(speeds, birds), measured, movement)


def shared_places(points: Floats, chosen: Flags, reach: float) -> tuple[Integers, Integers]:
    """Let one fix stand for the chosen ones that follow it within ``reach`` metres.

    Returns those that stand for others and, for each fix, the position of its own or -1.
    """
    places, place_of = np.empty(chosen.sum(), np.int64), np.full(len(chosen), -1)
    return places[: _share(points, chosen, reach, places, place_of)], place_of


@kernel(_nrt=False)
def _share(
    points: Floats, chosen: Flags, reach: float, places: Integers, place_of: Integers
) -> int:
    count = 0
    for fix in range(len(chosen)):
        if chosen[fix]:
            if count == 0 or _distance(points, fix, places[count - 1]) > reach:
                places[count] = fix
                count += 1
            place_of[fix] = count - 1
    return count


@subroutine(forceinline=True)
def _distance(points: Floats, one: int, other: int) -> float:
    squares = 0.0
    for axis in range(3):
        apart = points[one, axis] - points[other, axis]
        squares += apart * apart
    return np.sqrt(squares)
