"""Complete linkage by chains of nearest sets, in linear memory and for any arrangement of fixes.

Two facts replace the distance matrix:

- The distance between two sets is reached at corners of their convex hulls.
- Its square is at least the mean over those corners, which is the squared distance between the two
  mean corners plus both variances. A k-d tree of the means rules out nearly every set by that.
"""

from typing import Any, NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.compiled import kernel, subroutine

# The most sets in a leaf of the k-d tree. This and the next affect only the speed.
_LEAF_SIZE = 12
# Up to this many corners, comparing them all is cheaper than finding the hull.
_FEW_CORNERS = 8
# Indices are unsigned, which spares numba its check for negative ones: 15% of the time.
_NONE = 2**32 - 1

# Every fix starts as a set of one. Members and corners are lists linked through these records, and
# a set that another has absorbed has size 0. Means are measured from the patch's first fix, which
# keeps their rounding far below any difference between positions.
_SET = np.dtype(
    [(name, "f8", 3) for name in ["position", "offset", "mean"]]
    + [("variance", "f8"), ("distance", "f8"), ("name", "i8")]
    + [(name, "u4") for name in ["size", "next_member", "last_member", "nearest", "nearest_size"]]
    + [(name, "u4") for name in ["corners", "first_corner", "last_corner", "next_corner"]]
    + [("entry", "u4"), ("leaf", "u4")],
    align=True,
)
# A set as the tree knew it when built. That still bounds the distance to what it has grown into.
_ENTRY = np.dtype([("mean", "f8", 3), ("variance", "f8"), ("set", "u4"), ("size", "u4")])
_NODE = np.dtype(
    [("split", "f8")] + [(name, "u4") for name in ["axis", "first", "stop", "parent", "left"]],
    align=True,
)


class _Work(NamedTuple):
    """Room for one patch."""

    sets: np.ndarray
    entries: np.ndarray
    nodes: np.ndarray
    chain: np.ndarray
    scratch: np.ndarray


def link_by_chains(
    points: Floats,
    names: Integers,
    members: Integers,
    patches: Integers,
    d: float,
    leaders: Integers,
) -> None:
    """Set the ``leaders`` of patches, which are rows of start and stop in ``members``."""
    most = int(np.max(patches[:, 1] - patches[:, 0]))
    sets, entries, nodes = np.empty(most, _SET), np.empty(most, _ENTRY), np.empty(2 * most, _NODE)
    work = _Work(sets, entries, nodes, np.empty(most + 1, np.int64), np.empty(3 * most, np.int64))
    _link(points, names, members, patches, d, leaders, work)


@kernel(_nrt=False)
def _link(
    points: np.ndarray,
    names: np.ndarray,
    members: np.ndarray,
    patches: np.ndarray,
    d: float,
    leaders: np.ndarray,
    work: _Work,
) -> None:
    sets, entries = work.sets, work.entries
    for patch in range(len(patches)):
        start, count = patches[patch, 0], patches[patch, 1] - patches[patch, 0]
        squared_radius = 0.0
        for number in range(count):
            one, fix = sets[number], members[start + number]
            for axis in range(3):
                one.position[axis] = points[fix, axis]
                one.mean[axis] = one.offset[axis] = points[fix, axis] - points[members[start], axis]
            one.name, one.variance, one.size, one.corners = names[fix], 0.0, 1, 1
            one.last_member = one.first_corner = one.last_corner = entries[number].set = number
            one.next_member = one.next_corner = one.nearest = _NONE
            squared_radius = max(squared_radius, _squared_distance(one.offset, sets[0].offset))

        live, rounding = count, 1e-14 * np.sqrt(squared_radius)
        while live > 1:
            _build_tree(sets, entries, live, work.nodes, work.scratch)
            live = _merge_pass(work, live, d, rounding)

        for number in range(count):
            member = number if sets[number].size else _NONE
            while member != _NONE:
                leaders[start + member], member = start + number, sets[member].next_member


@subroutine
def _build_tree(
    sets: np.ndarray, entries: np.ndarray, live: int, nodes: np.ndarray, scratch: np.ndarray
) -> None:
    """Halve the box of the means along its longest side until few are left in each."""
    for position in range(live):
        entry = entries[position]
        for axis in range(3):
            entry.mean[axis] = sets[entry.set].mean[axis]
    nodes[0].first, nodes[0].stop, nodes[0].parent = 0, live, _NONE
    number, count = 0, 1
    while number < count:
        node = nodes[number]
        low = high = 0.0
        if node.stop - node.first > _LEAF_SIZE:
            for axis in range(3):
                least = most = entries[node.first].mean[axis]
                for position in range(node.first, node.stop):
                    least = min(least, entries[position].mean[axis])
                    most = max(most, entries[position].mean[axis])
                if most - least > high - low:
                    node.axis, low, high = axis, least, most
        if high > low:
            node.split = (low + high) / 2 if (low + high) / 2 < high else low
            middle = np.int64(node.first)
            for position in range(node.first, node.stop):
                here, there = entries[position], entries[middle]
                goes_left = here.mean[node.axis] <= node.split
                for axis in range(3):
                    here.mean[axis], there.mean[axis] = there.mean[axis], here.mean[axis]
                here.set, there.set = there.set, here.set
                middle += goes_left
            node.left, left, right = count, nodes[count], nodes[count + 1]
            left.first, left.stop, left.parent = node.first, middle, number
            right.first, right.stop, right.parent = middle, node.stop, number
            count += 2
        else:
            node.left = _NONE
            for position in range(node.first, node.stop):
                entry = entries[position]
                one = sets[entry.set]
                entry.variance, entry.size, one.entry = one.variance, one.size, position
                one.leaf = number
                # A crowd of identical fixes would tie with each other at every search.
                crowd = np.int64(entries[node.first].set)
                is_crowd = node.stop - node.first > _LEAF_SIZE and position > node.first
                if is_crowd and one.size == 1 and sets[crowd].variance == 0:
                    _merge(sets, entries, crowd, np.int64(entry.set), scratch)
        number += 1


@subroutine
def _merge_pass(work: _Work, live: int, d: float, slack: float) -> int:
    """From each set, follow nearest sets to a mutual pair and merge it. Returns the sets left.

    An entry gets an infinite variance once its set is absorbed or has no other within ``d``.
    """
    sets, entries, nodes, chain, scratch = work
    for position in range(live):
        if entries[position].size != sets[entries[position].set].size:
            continue  # it has grown in this pass; the tree bounds sets of like size best
        chain[0], depth = entries[position].set, 1
        while depth:
            number = chain[depth - 1]
            top = sets[number]
            if entries[top.entry].variance == np.inf:
                break
            behind = sets[chain[max(depth - 2, 0)]]
            # A nearest set stays nearest until it changes.
            if top.nearest == _NONE or sets[top.nearest].size != top.nearest_size:
                top.nearest = chain[depth - 2] if depth > 1 else _NONE
                top.distance = behind.distance if depth > 1 else d
                _find_nearest(sets, entries, nodes, scratch, number, slack)
            if top.nearest == _NONE:
                entries[top.entry].variance = np.inf
                break
            is_closer = top.distance < behind.distance or (
                top.distance == behind.distance and sets[top.nearest].name < behind.name
            )
            if depth == 1 or is_closer:
                chain[depth] = top.nearest
                depth += 1
                continue
            _merge(sets, entries, number, chain[depth - 2], scratch)
            depth -= 2
            # An outlier would otherwise search again after every merge in a dense site.
            if depth and sets[chain[depth - 1]].distance > 2 * top.distance:
                break
    left = 0
    for position in range(live):
        if entries[position].variance < np.inf:
            entries[left].set = entries[position].set
            left += 1
    return left


@subroutine(forceinline=True)
def _find_nearest(
    sets: np.ndarray,
    entries: np.ndarray,
    nodes: np.ndarray,
    pending: np.ndarray,
    number: int,
    slack: float,
) -> None:
    """Improve on the nearest set recorded so far. Among equals the lowest name wins.

    ``room`` is the largest squared bound that a nearer set could have, allowing for rounding.
    """
    one = sets[number]
    nearest, distance = one.nearest, one.distance
    room = (distance * (1 + 1e-9) + slack) ** 2 - one.variance
    searched = np.int64(one.leaf)
    pending[0], waiting = searched, 1
    while waiting or nodes[searched].parent != _NONE:
        if not waiting:  # climb, and search the other half if it is within reach
            parent = nodes[nodes[searched].parent]
            is_left = searched == parent.left
            gap = (parent.split - one.mean[parent.axis]) * (1 if is_left else -1)
            pending[0], waiting = np.int64(parent.left) + is_left, int(gap < 0 or gap * gap <= room)
            searched = nodes[searched].parent
            continue
        waiting -= 1
        node = nodes[pending[waiting]]
        if node.left != _NONE:
            gap = one.mean[node.axis] - node.split
            pending[waiting] = np.int64(node.left) + (gap <= 0)
            waiting += gap * gap <= room
            pending[waiting] = np.int64(node.left) + (gap > 0)
            waiting += 1
            continue
        for position in range(node.first, node.stop):
            entry = entries[position]
            bound = _squared_distance(entry.mean, one.mean) + entry.variance
            if bound > room or entry.set == number or entry.set == nearest:
                continue
            other = sets[entry.set]
            apart = _set_distance(sets, one, other, (distance * (1 + 1e-9)) ** 2)
            if apart < distance or (
                apart == distance and (nearest == _NONE or other.name < sets[nearest].name)
            ):
                nearest, distance = entry.set, apart
                room = (distance * (1 + 1e-9) + slack) ** 2 - one.variance
    one.nearest, one.distance = nearest, distance
    if nearest != _NONE:
        one.nearest_size = sets[nearest].size


@subroutine(forceinline=True)
def _set_distance(sets: np.ndarray, one: Any, other: Any, enough: float) -> float:
    """The distance between two sets' farthest corners, unless its square passes ``enough``."""
    farthest = 0.0
    here = one.first_corner
    while here != _NONE and farthest <= enough:
        there = other.first_corner
        while there != _NONE:
            farthest = max(farthest, _squared_distance(sets[here].position, sets[there].position))
            there = sets[there].next_corner
        here = sets[here].next_corner
    return np.sqrt(farthest)


@subroutine
def _merge(
    sets: np.ndarray, entries: np.ndarray, first: int, second: int, scratch: np.ndarray
) -> None:
    if sets[first].size < sets[second].size:
        first, second = second, first
    kept, absorbed = sets[first], sets[second]
    sets[kept.last_member].next_member, kept.last_member = second, absorbed.last_member
    sets[kept.last_corner].next_corner = absorbed.first_corner
    kept.last_corner, kept.corners = absorbed.last_corner, kept.corners + absorbed.corners
    kept.size, absorbed.size = kept.size + absorbed.size, 0
    kept.name, kept.nearest = min(kept.name, absorbed.name), _NONE
    entries[absorbed.entry].variance = np.inf
    if kept.corners > _FEW_CORNERS:
        _keep_hull(sets, kept, scratch)

    origin = sets[first].offset
    x = y = z = squares = 0.0
    corner = kept.first_corner
    while corner != _NONE:
        offset = sets[corner].offset
        x, y, z = (
            x + (offset[0] - origin[0]),
            y + (offset[1] - origin[1]),
            z + (offset[2] - origin[2]),
        )
        squares += _squared_distance(offset, origin)
        corner = sets[corner].next_corner
    x, y, z = x / kept.corners, y / kept.corners, z / kept.corners
    kept.mean[0], kept.mean[1], kept.mean[2] = origin[0] + x, origin[1] + y, origin[2] + z
    kept.variance = max(0.0, squares / kept.corners - (x * x + y * y + z * z))


@subroutine
def _keep_hull(sets: np.ndarray, kept: Any, scratch: np.ndarray) -> None:
    """Drop the corners inside the hull, by Andrew's monotone chain.

    On the globe the hull is taken along the axis nearest to the vertical. Seen that way, a circle
    much smaller than the earth is still convex, so no farthest fix is dropped.
    """
    count: Any = np.int64(kept.corners)
    corner, is_flat = kept.first_corner, True
    for position in range(count):
        is_flat &= sets[corner].position[2] == 0
        scratch[position], corner = corner, sets[corner].next_corner
    x, y, z = abs(kept.position[0]), abs(kept.position[1]), abs(kept.position[2])
    u, v = (0, 1) if is_flat or z >= max(x, y) else (1, 2) if x >= y else (0, 2)

    stride = count
    while stride > 1:  # Shell sort: short here, and quick for a few corners or many
        stride = max(1, stride // 4) | 1
        for position in range(stride, count):
            moving, slot = scratch[position], position
            a = sets[moving].position
            while slot >= stride:
                b = sets[scratch[slot - stride]].position
                if b[u] < a[u] or (b[u] == a[u] and b[v] <= a[v]):
                    break
                scratch[slot] = scratch[slot - stride]
                slot -= stride
            scratch[slot] = moving

    top = floor = count  # the hull is stacked above the sorted corners
    for step in range(2 * count - 1):
        if step == count:
            floor = top - 1
        candidate = scratch[step if step < count else 2 * count - 2 - step]
        c = sets[candidate].position
        while top - floor >= 2:
            a, b = sets[scratch[top - 2]].position, sets[scratch[top - 1]].position
            if (b[u] - a[u]) * (c[v] - a[v]) > (b[v] - a[v]) * (c[u] - a[u]):
                break
            top -= 1
        scratch[top] = candidate
        top += 1

    kept.corners, kept.first_corner = 0, _NONE
    for position in range(count, top):
        sets[scratch[position]].next_corner = scratch[position]
    for position in range(count, top):
        corner = scratch[position]
        if sets[corner].next_corner == corner:  # rounding can put a corner on both sides
            if kept.corners == 0:
                kept.last_corner = corner
            sets[corner].next_corner, kept.first_corner = kept.first_corner, corner
            kept.corners += 1


@subroutine(forceinline=True)
def _squared_distance(a: np.ndarray, b: np.ndarray) -> float:
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return x * x + y * y + z * z
