"""Positions that no bird could have reached, as when GPS is spoofed."""

import numpy as np

from fieldsteps.arrays import Codes, Flags, Floats, Integers
from fieldsteps.compiled import kernel, subroutine

#: In m/s. Migrants with a gale behind them stay under it.
_FASTEST_FLIGHT = 60.0
#: Position errors alone can make a step of this many metres.
_ERROR = 2000.0
#: A bird that is still at its new place after two days was really taken there.
_LONGEST = 2 * 86_400_000_000
#: A track with more impossible steps than this share is several birds, and is left alone.
_MOST_STEPS = 0.25
#: So many fixes are enough to show where a bird usually is.
_SAMPLE = 200


def find_jumps(points: Floats, times: Integers, birds: Codes) -> Flags:
    """Which fixes, sorted by bird and time, lie on the wrong side of an impossible step."""
    is_wrong = np.zeros(len(times), bool)
    starts = np.flatnonzero(np.diff(birds, prepend=-2))
    for own in map(slice, starts, np.append(starts[1:], len(times))):
        steps = np.diff(points[own], axis=0)
        reach = _ERROR + _FASTEST_FLIGHT * np.diff(times[own]) / 1e6
        is_jump = np.sqrt(np.einsum("ij,ij->i", steps, steps)) > reach
        # Most tracks have no jump, and so need not wait for the kernel to compile.
        if 0 < np.count_nonzero(is_jump) <= max(2, _MOST_STEPS * len(times[own])):
            _mark_jumps(points[own], times[own], np.pad(is_jump, 1), is_wrong[own])
    return is_wrong


@kernel
def _mark_jumps(points: Floats, times: Integers, is_jump: Flags, is_wrong: Flags) -> None:
    """Entry n of ``is_jump`` is about the step to fix n. The ends of the track are no jumps."""
    for fix in range(1, len(times)):
        if not is_jump[fix]:
            continue
        # Each side is the run of fixes that stay near its end of the jump.
        near = _distance(points, fix, fix - 1) / 2
        first, stop = fix - 1, fix + 1
        while first > 0 and not is_jump[first] and _distance(points, first - 1, fix - 1) < near:
            first -= 1
        while stop < len(times) and not is_jump[stop] and _distance(points, stop, fix) < near:
            stop += 1
        before, after = fix - first, stop - fix
        if is_jump[first] and before < after:
            is_after = False
        elif is_jump[stop] and after < before:
            is_after = True
        else:
            is_after = _use(points, times, fix, near) <= _use(points, times, fix - 1, near)
        first, stop = (fix, stop) if is_after else (first, fix)
        if times[stop - 1] - times[first] < _LONGEST:
            is_wrong[first:stop] = True


@kernel
def _use(points: Floats, times: Integers, fix: int, near: float) -> float:
    """The share of the surrounding days' fixes that lie near this one."""
    first = np.searchsorted(times, times[fix] - 2 * _LONGEST)
    stop = np.searchsorted(times, times[fix] + 2 * _LONGEST)
    others = range(first, stop, 1 + (stop - first) // _SAMPLE)
    count = 0
    for other in others:
        count += _distance(points, fix, other) < near
    return count / len(others)


@subroutine(forceinline=True)
def _distance(points: Floats, one: int, other: int) -> float:
    squares = 0.0
    for axis in range(3):
        apart = points[one, axis] - points[other, axis]
        squares += apart * apart
    return np.sqrt(squares)
