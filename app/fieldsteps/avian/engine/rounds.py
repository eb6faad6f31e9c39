"""Complete linkage in rounds, each of which merges all sets that are each other's nearest.

A set is described by its extents: how far it reaches in each of 16 directions. The extents of two
sets give their distance to 2%, and those of a merged set are the larger of each. They are whole
numbers in long rows, so the processor compares many pairs of sets in one instruction. Only when two
rivals lie within those 2% are the fixes themselves measured, which keeps the result exact.

Sets stay sorted along the first direction, and each is compared with a band of its neighbours in
that order. One whose nearest could lie beyond its band waits for a round with fewer sets.
"""

from typing import Any, NamedTuple

import numpy as np

from fieldsteps.arrays import Flags, Floats, Integers
from fieldsteps.compiled import kernel, subroutine

#: The work for each fix grows with the root of a patch's size, so larger ones are left to chains.
MOST_FIXES = 16_384
#: Twelve were slower on simulated roosts, since more rivals had to be measured.
_DIRECTIONS = 16
# The first direction is askew, so that fixes on a grid's lines do not tie along it.
_ANGLES = 0.3 + 2 * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
_COSINES, _SINES = np.cos(_ANGLES), np.sin(_ANGLES)
#: A distance is at most this many times its estimate. The margin is for the earth's curve.
_SLACK = 1.001 / np.cos(np.pi / _DIRECTIONS)
#: Metres from a patch's first fix within which that margin holds.
_MOST_RADIUS = 200_000.0
#: Extents are in units of d / _D, about half a millimetre, and are wrong by up to _ROUNDING.
_D, _ROUNDING = 2**20, 4
#: A key is an estimate whose lowest bits say which neighbour it is the distance to.
_BITS, _MOST_BAND = 9, 255
_FAR = 2 * _D
# A fixed length lets the compiler see that rows never overlap. The odd part spreads them over
# the cache.
_ROW = MOST_FIXES + 80
_BEST, _SECOND, _WIDTH = (_ROW * row for row in range(_DIRECTIONS, _DIRECTIONS + 3))
_BACKWARD = _ROW * (_DIRECTIONS // 2)
#: This many sets' extents fit in the fastest cache.
_TILE = 256
#: The processor compares this many sets at once. Loops run on to a multiple of it, since the rest
#: would be taken one by one. The sets that fill them up are too wide to be anyone's nearest.
_LANES, _FILLER = 16, 2**29
#: A patch is given up after this many comparisons for each fix, which cost about as much as the
#: chains would. Simulated roosts take a few hundred.
_BUDGET = 2000
#: In comparisons, roughly: one step along a chain of nearest sets, and measuring one rival.
_STEP_COST, _RIVAL_COST = 20, 400
_UNKNOWN, _ALONE, _END = -1, -2, -1
_LAST_NAME = np.iinfo(np.int64).max

# Each fix starts as a set of one. A set's members are a list that runs from its first fix.
_FIX = np.dtype(
    [("position", "f8", 3), ("east", "f8"), ("north", "f8"), ("name", "i8")]
    + [(name, "i4") for name in ["next", "last"]],
    align=True,
)


class _Work(NamedTuple):
    """Room for one patch. Sets are known by their place in the sorted order."""

    #: A row of extents for each direction, then the rows _BEST, _SECOND and _WIDTH.
    rows: np.ndarray
    fixes: np.ndarray
    #: For each set: its first fix, its nearest set, and the set that it merges with, or itself.
    head: np.ndarray
    nearest: np.ndarray
    partner: np.ndarray
    #: The sets that seem to have a partner, or none within d.
    likely: np.ndarray
    scratch: np.ndarray
    #: How much more work the patch may take before it is given up.
    budget: np.ndarray


def link_by_rounds(
    points: Floats,
    names: Integers,
    members: Integers,
    patches: Integers,
    d: float,
    leaders: Integers,
) -> Flags:
    """Set the ``leaders`` of patches (rows of start and stop), and say which were done."""
    most = min(int(np.max(patches[:, 1] - patches[:, 0], initial=0)), MOST_FIXES)
    work = _Work(
        np.empty(_WIDTH + _ROW, np.int32),
        np.empty(most, _FIX),
        head=np.empty(most, np.int32),
        nearest=np.empty(most, np.int32),
        partner=np.empty(most, np.int32),
        likely=np.empty(most, np.int32),
        scratch=np.empty(2 * most + 256, np.int64),
        budget=np.empty(1, np.int64),
    )
    is_done = np.zeros(len(patches), bool)
    _link(points, names, members, patches, d, leaders, work, is_done)
    return is_done


@kernel(_nrt=False)
def _link(
    points: np.ndarray,
    names: np.ndarray,
    members: np.ndarray,
    patches: np.ndarray,
    d: float,
    leaders: np.ndarray,
    work: _Work,
    is_done: np.ndarray,
) -> None:
    for patch in range(len(patches)):
        start, count = patches[patch, 0], patches[patch, 1] - patches[patch, 0]
        if count > MOST_FIXES or not _lay_flat(points, members[start : start + count], d, work):
            continue
        for place in range(count):
            work.fixes[place].name = names[members[start + place]]
        live = _start_sets(work, count)
        work.budget[0], band_factor = _BUDGET * count, 1.0
        while live and work.budget[0] > 0:
            # At a round site, a set's nearest is within about sqrt(live) places of it.
            band = min(min(live - 1, _MOST_BAND), np.int64(band_factor * np.sqrt(live)) + 4)
            work.budget[0] -= (live + 16) * (band + 30)
            _estimate_nearest(work.rows, live, band)
            _pair_up(work, live, band, d)
            left = _merge_pairs(work, live, leaders[start:], start)
            if left > 0.9 * live:  # a good round leaves about 0.75 of the sets
                band_factor *= 1.3
            live = left
        is_done[patch] = live == 0


@subroutine
def _lay_flat(points: np.ndarray, members: np.ndarray, d: float, work: _Work) -> bool:
    """Put the fixes on a plane through the first, in units. False if they reach too far."""
    x, y, z = points[members[0], 0], points[members[0], 1], points[members[0], 2]
    east, north = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)
    is_flat = True
    for fix in members:
        is_flat &= points[fix, 2] == 0 and z == 0
    ring = np.hypot(x, y)
    if not is_flat and ring > 0:
        length = ring * np.hypot(ring, z)
        east, north = (
            (-y / ring, x / ring, 0.0),
            (-z * x / length, -z * y / length, ring * ring / length),
        )
    farthest = 0.0
    for place in range(len(members)):
        fix = work.fixes[place]
        for axis in range(3):
            fix.position[axis] = points[members[place], axis]
        dx, dy, dz = fix.position[0] - x, fix.position[1] - y, fix.position[2] - z
        fix.east = (dx * east[0] + dy * east[1]) * (_D / d)
        fix.north = (dx * north[0] + dy * north[1] + dz * north[2]) * (_D / d)
        fix.next, fix.last = _END, place
        farthest = max(farthest, dx * dx + dy * dy + dz * dz)
    # Within 500 d, a sum of two extents fits in 32 bits.
    return np.sqrt(farthest) < min(500 * d, _MOST_RADIUS)


@subroutine(forceinline=True)
def _extent(fix: Any, direction: int) -> float:
    return fix.east * _COSINES[direction] + fix.north * _SINES[direction]


@subroutine
def _start_sets(work: _Work, count: int) -> int:
    """Make a set of each distinct position, sorted along the first direction, and count them."""
    fixes, scratch = work.fixes, work.scratch
    keys, spare, tally = scratch[:count], scratch[count : 2 * count], scratch[2 * count :]
    for place in range(count):
        keys[place] = (np.int64(np.int32(_extent(fixes[place], np.int64(0)))) + 2**30) << 32 | place
    for shift in range(32, 64, 8):  # a radix sort, a byte at a time
        for byte in range(256):
            tally[byte] = 0
        for key in keys:
            tally[key >> shift & 255] += 1
        total = 0
        for byte in range(256):
            tally[byte], total = total, total + tally[byte]
        for key in keys:
            spare[tally[key >> shift & 255]] = key
            tally[key >> shift & 255] += 1
        keys, spare = spare, keys

    live = 0
    for key in keys:
        place = key & 0xFFFFFFFF
        if live and _squared_distance(fixes[place], fixes[work.head[live - 1]]) == 0:
            _join(fixes, work.head[live - 1], place)
            continue
        work.head[live] = place
        for direction in range(_DIRECTIONS // 2):
            extent, at = np.int32(_extent(fixes[place], direction)), direction * _ROW + live
            work.rows[np.uint64(at)], work.rows[np.uint64(at + _BACKWARD)] = extent, -extent
        live += 1
    return live


@subroutine(forceinline=True)
def _estimate(rows: np.ndarray, one: int, other: int) -> Any:
    """The least distance that the extents of two sets allow.

    Unsigned indices spare numba its check for negative ones, without which no loop is vectorised.
    """
    widest = np.int32(0)
    for direction in range(_DIRECTIONS):
        opposite = (direction + _DIRECTIONS // 2) % _DIRECTIONS
        ahead = rows[np.uint64(direction * _ROW + one)]
        widest = max(widest, np.int32(ahead + rows[np.uint64(opposite * _ROW + other)]))
    return min(widest, np.int32(_FAR))


@subroutine
def _estimate_nearest(rows: np.ndarray, live: int, band: int) -> None:
    """Fill the rows _BEST and _SECOND with the keys of each set's two nearest within its band."""
    for row in range(0, _DIRECTIONS * _ROW, _ROW):
        for lane in range(_LANES):
            rows[np.uint64(row + live + lane)] = _FILLER
    for one in range(live):
        rows[np.uint64(_BEST + one)] = rows[np.uint64(_SECOND + one)] = _FAR << _BITS
    # The masks change no value. They prove to the compiler that the rows do not overlap.
    for first in range(0, live, _TILE):
        first &= MOST_FIXES - 1
        for step in range(1, min(band + 1, live - first)):
            step &= _MOST_BAND
            count = min(_TILE, live - step - first + _LANES - 1) & -_LANES
            for one in range(count):
                width = _estimate(rows, first + one, first + one + step)
                rows[np.uint64(_WIDTH + one)] = width << _BITS
            _offer(rows, first, count, _MOST_BAND + step)
            _offer(rows, first + step, count, _MOST_BAND - step)


@subroutine(forceinline=True)
def _offer(rows: np.ndarray, first: int, count: int, neighbour: int) -> None:
    for one in range(count):
        key = np.int32(rows[np.uint64(_WIDTH + one)] | neighbour)
        best, second = np.uint64(_BEST + first + one), np.uint64(_SECOND + first + one)
        rows[second] = min(rows[second], max(rows[best], key))
        rows[best] = min(rows[best], key)


@subroutine(forceinline=True)
def _estimated_nearest(rows: np.ndarray, one: int) -> int:
    return one + (rows[np.uint64(_BEST + one)] & ((1 << _BITS) - 1)) - _MOST_BAND


@subroutine
def _pair_up(work: _Work, live: int, band: int, d: float) -> None:
    """Give each set a partner: its mutual nearest, _ALONE if none is within d, or else itself."""
    rows, partner, likely = work.rows, work.partner, work.likely
    found = 0
    one: Any
    for one in range(live):
        partner[one], work.nearest[one] = one, _UNKNOWN
        other = _estimated_nearest(rows, one)
        is_far = rows[np.uint64(_BEST + one)] >> _BITS >= _D
        likely[found] = one
        found += is_far | ((other > one) & (_estimated_nearest(rows, max(other, 0)) == one))
    for place in range(found):
        # Where the estimates misled, the true nearest sets lead to a mutual pair close by.
        behind, one = _END, np.int64(likely[place])
        while True:
            other = _nearest(work, one, live, band, d)
            if behind != _END:
                if other == behind:
                    partner[one], partner[other] = other, one
                    break
                work.budget[0] -= _STEP_COST
            if other == _ALONE:
                partner[one] = _ALONE
            if other < 0 or work.budget[0] <= 0:
                break
            behind, one = one, other


@subroutine(forceinline=True)
def _nearest(work: _Work, one: int, live: int, band: int, d: float) -> int:
    """The set nearest to one: _ALONE if none is within d, _UNKNOWN if it may be beyond the band."""
    rows = work.rows
    least = rows[np.uint64(_BEST + one)] >> _BITS
    slackened: Any = np.int64(least * _SLACK)
    most = min(slackened + _ROUNDING, _D) + _ROUNDING
    ahead, behind = one + band + 1, one - band - 1
    if ahead < live and rows[_BACKWARD + one] - rows[_BACKWARD + ahead] <= most:
        return _UNKNOWN
    if behind >= 0 and rows[one] + rows[_BACKWARD + behind] <= most:
        return _UNKNOWN
    if least > most:
        return _ALONE
    if most < _D and rows[np.uint64(_SECOND + one)] >> _BITS > most:
        return _estimated_nearest(rows, one)
    if work.nearest[one] == _UNKNOWN:
        work.nearest[one] = _measure_rivals(
            work, one, max(behind + 1, 0), min(ahead, live), most, d
        )
    return work.nearest[one]


@subroutine
def _measure_rivals(work: _Work, one: int, first: int, stop: int, most: int, d: float) -> int:
    """The truly nearest of the sets estimated at ``most`` or less. The lowest name wins a tie."""
    rows, fixes = work.rows, work.fixes
    for other in range((stop - first + _LANES - 1) & -_LANES):
        rows[np.uint64(_WIDTH + other)] = _estimate(rows, one, first + other)
    nearest, distance, name = _ALONE, d, _LAST_NAME
    for other in range(first, stop):
        estimate = rows[np.uint64(_WIDTH + other - first)]
        if estimate > most or other == one or work.budget[0] < 0:
            continue
        work.budget[0] -= _RIVAL_COST
        apart = _set_distance(work, one, other, estimate)
        if apart < distance or (apart == distance and fixes[work.head[other]].name < name):
            nearest, distance, name = other, apart, fixes[work.head[other]].name
    return nearest if work.budget[0] >= 0 else _UNKNOWN


@subroutine
def _set_distance(work: _Work, one: int, other: int, estimate: int) -> float:
    """The distance between two sets' farthest fixes.

    Those two are nearly as far apart along one of the directions, which rules out most fixes.
    """
    rows, fixes, ends = work.rows, work.fixes, work.scratch
    enough, farthest = estimate / _SLACK - 2 * _ROUNDING, 0.0
    for direction in range(_DIRECTIONS):
        opposite = (direction + _DIRECTIONS // 2) % _DIRECTIONS
        ahead, behind = rows[direction * _ROW + one], rows[opposite * _ROW + other]
        if ahead + behind < enough:
            continue
        count, fix = 0, work.head[one]
        while fix != _END:
            ends[count] = fix
            count += _extent(fixes[fix], direction) + behind >= enough
            fix = fixes[fix].next
        fix = work.head[other]
        while fix != _END:
            if ahead - _extent(fixes[fix], direction) >= enough:
                work.budget[0] -= 10 + count
                for end in ends[:count]:
                    farthest = max(farthest, _squared_distance(fixes[end], fixes[fix]))
            fix = fixes[fix].next
    return np.sqrt(farthest)


@subroutine
def _merge_pairs(work: _Work, live: int, leaders: np.ndarray, start: int) -> int:
    """Merge the partners, write down the sets that are finished, and count those that are left."""
    rows, fixes, head, partner = work.rows, work.fixes, work.head, work.partner
    kept, left = work.nearest, 0
    for one in range(live):
        kept[left] = one
        left += partner[one] >= one
        if partner[one] == _ALONE:
            fix = head[one]
            while fix != _END:
                leaders[fix], fix = start + head[one], fixes[fix].next
    for place in range(left):
        one, other = kept[place], partner[kept[place]]
        if other != one:
            _join(fixes, head[one], np.int64(head[other]))
        head[place] = head[one]
        for row in range(0, _DIRECTIONS * _ROW, _ROW):
            extent = max(rows[np.uint64(row + one)], rows[np.uint64(row + other)])
            rows[np.uint64(row + place)] = extent
    return left


@subroutine(forceinline=True)
def _join(fixes: np.ndarray, first: int, second: int) -> None:
    one, other = fixes[first], fixes[second]
    fixes[one.last].next = second
    one.last, one.name = other.last, min(one.name, other.name)


@subroutine(forceinline=True)
def _squared_distance(one: Any, other: Any) -> float:
    a, b = one.position, other.position
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return x * x + y * y + z * z
