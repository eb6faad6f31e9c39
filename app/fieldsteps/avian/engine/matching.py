"""Matching each window's groups to the clusters known so far, and the centres that decide it.

A centre costs many passes over a cluster's whole history, so it is worked out only when needed.
A geometric median lies within the root-mean-square radius of the mean, and running sums give both;
that decides most matches.
"""

from typing import Any, NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.compiled import kernel, subroutine

NONE = -1
#: The R app stops Weiszfeld's iteration here, often before it has converged.
MOST_UPDATES = 100
#: It also stops at a move of this many metres. A condensed history is only true to centimetres, so
#: a millimetre serves for it, in under half the steps.
TOLERANCE, CONDENSED_TOLERANCE = 1e-8 * 2**0.5, 1e-3
#: Newton's method is tried on this many fixes or more, and for this many steps.
_MANY, _MOST_NEWTON = 32, 8
#: The determinant of the curvature, relative to the total pull, is 1/4 at a round site. Above this
#: value each of Weiszfeld's updates cuts the error by a quarter or more, so MOST_UPDATES suffice.
_ROUND_ENOUGH = 0.2

# A group of one window: its stretch of the members, its earliest time, how many clusters it
# matches, and the first of those.
GROUP = np.dtype(
    [("centre", "f8", 3)]
    + [(name, "i8") for name in ["start", "stop", "earliest", "matches", "match"]]
)
# Sums over some fixes, measured from their cluster's origin, and the head of their list.
_TALLY = np.dtype(
    [("sum", "f8", 3), ("squares", "f8"), ("count", "f8")]
    + [(name, "i8") for name in ["first", "last", "head"]]
)
# Fixes behind the window are "settled": their labels cannot change. "whole" adds those inside it.
# "history" counts the fixes settled since it was last condensed, and the "_at" fields are steps.
CLUSTER = np.dtype(
    [("settled", _TALLY), ("whole", _TALLY), ("origin", "f8", 3), ("centre", "f8", 3)]
    + [(name, "i8") for name in ["number", "history", "arriving", "slot"]]
    + [(name, "i8") for name in ["born_at", "emptied_at", "seen_at"]]
    + [(name, "?") for name in ["has_centre", "is_changed", "is_condensed"]],
    align=True,
)
# "next" links the fixes of one cluster into a list.
FIX = np.dtype(
    [("position", "f8", 3), ("time", "i8"), ("weight", "f8"), ("cluster", "i4"), ("next", "i4")]
)
STATE = np.dtype(
    [("match_thresh", "f8")]
    + [(name, "i8") for name in ["expiry", "is_r_app", "axis"]]
    + [(name, "i8") for name in ["step", "settled", "clusters", "open", "highest"]]
)


class Batch(NamedTuple):
    """The groups of some consecutive windows."""

    #: A row for each window: its first fix, one past its last, and its start time.
    windows: Integers
    #: The fixes of the groups, which each name their stretch of this list.
    members: Integers
    #: Those of window ``w`` are ``groups[bounds[w]:bounds[w + 1]]``, in order of rank.
    groups: np.ndarray
    bounds: Integers
    #: The same stretch of this lists a window's groups along the tracker's axis.
    sweep: Integers


def find_centres(
    points: Floats, members: Integers, spans: Integers, most_updates: int = MOST_UPDATES
) -> Floats:
    """The geometric median of each stretch (rows of start and stop) of ``members``."""
    centres = np.empty((len(spans), 3))
    buffer = np.empty((4, np.max(spans[:, 1] - spans[:, 0], initial=1)))
    _find_centres(points, members, np.ascontiguousarray(spans), most_updates, buffer, centres)
    return centres


@kernel(_nrt=False)
def _find_centres(
    points: np.ndarray,
    members: np.ndarray,
    spans: np.ndarray,
    most_updates: int,
    buffer: np.ndarray,
    centres: np.ndarray,
) -> None:
    for span in range(len(spans)):
        start, count = spans[span, 0], spans[span, 1] - spans[span, 0]
        for column in range(count):
            for axis in range(3):
                origin = points[members[start], axis]
                buffer[axis, column] = points[members[start + column], axis] - origin
            buffer[3, column] = 1
        centre = median(buffer, count, most_updates, TOLERANCE)
        for axis in range(3):
            centres[span, axis] = centre[axis] + points[members[start], axis]


@kernel(_nrt=False, fastmath={"reassoc"})
def median(
    buffer: np.ndarray, count: int, most_updates: int, tolerance: float
) -> tuple[float, float, float]:
    """Weiszfeld's iteration from the mean, over columns of three coordinates and a weight.

    Where that is sure to converge, Newton's method finds the same point in far fewer passes.
    """
    x = y = z = 0.0
    for update in range(most_updates + 1):
        sum_x = sum_y = sum_z = total = 0.0
        for column in range(count):
            dx, dy, dz = buffer[0, column] - x, buffer[1, column] - y, buffer[2, column] - z
            distance = np.sqrt(dx * dx + dy * dy + dz * dz) if update else 1.0
            pull = buffer[3, column] / distance if distance > 0 else 0.0
            sum_x, sum_y, sum_z = sum_x + pull * dx, sum_y + pull * dy, sum_z + pull * dz
            total += pull
        if total == 0:  # they all coincide
            break
        dx, dy, dz = sum_x / total, sum_y / total, sum_z / total
        x, y, z = x + dx, y + dy, z + dz
        if update and dx * dx + dy * dy + dz * dz <= tolerance * tolerance:
            break
        if update == 0 and count >= _MANY:
            has_converged, centre = _newton(buffer, count, x, y, z, tolerance)
            if has_converged:
                return centre
    return x, y, z


@subroutine(fastmath={"reassoc", "contract"})
def _newton(
    buffer: np.ndarray, count: int, x: float, y: float, z: float, tolerance: float
) -> tuple[bool, tuple[float, float, float]]:
    """Whether Newton's method found the median from this start, and where it ended."""
    for _ in range(_MOST_NEWTON):
        sum_x = sum_y = sum_z = xx = yy = zz = xy = xz = yz = 0.0
        for column in range(count):
            dx, dy, dz = buffer[0, column] - x, buffer[1, column] - y, buffer[2, column] - z
            inverse = 1 / np.sqrt(dx * dx + dy * dy + dz * dz)
            pull = buffer[3, column] * inverse
            sum_x, sum_y, sum_z = sum_x + pull * dx, sum_y + pull * dy, sum_z + pull * dz
            bend = pull * inverse * inverse
            xx, yy, zz = xx + bend * dx * dx, yy + bend * dy * dy, zz + bend * dz * dz
            xy, xz, yz = xy + bend * dx * dy, xz + bend * dx * dz, yz + bend * dy * dz
        # The curvature has the diagonal a, b, c, and -xy, -xz, -yz beside it. Cramer's rule solves.
        a, b, c = yy + zz, xx + zz, xx + yy
        with_xy, with_xz, with_yz = c * xy + xz * yz, b * xz + xy * yz, a * yz + xy * xz
        determinant = a * (b * c - yz * yz) - xy * with_xy - xz * with_xz
        total = xx + yy + zz
        if not determinant > _ROUND_ENOUGH * total * total * total:  # NaN, if it met a fix
            break
        dx = ((b * c - yz * yz) * sum_x + with_xy * sum_y + with_xz * sum_z) / determinant
        dy = (with_xy * sum_x + (a * c - xz * xz) * sum_y + with_yz * sum_z) / determinant
        dz = (with_xz * sum_x + with_yz * sum_y + (a * b - xy * xy) * sum_z) / determinant
        x, y, z = x + dx, y + dy, z + dz
        if dx * dx + dy * dy + dz * dz <= tolerance * tolerance:
            return True, (x, y, z)
    return False, (x, y, z)


@kernel(_nrt=False)
def match_windows(
    states: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    fixes: np.ndarray,
    clusters: np.ndarray,
    still_open: np.ndarray,
    buffer: np.ndarray,
    batch: Batch,
) -> None:
    """Label the groups of each window in turn."""
    state = states[0]
    windows, members, groups, bounds, sweep = batch
    for window in range(len(windows)):
        if bounds[window] == bounds[window + 1]:
            continue
        first, stop = windows[window, 0], windows[window, 1]
        state.step += 1
        _settle(state, points, weights, fixes, clusters, still_open, first)
        _update_clusters(state, fixes, clusters, still_open, first, stop, windows[window, 2])

        # From here the clusters' lists and tallies stay as they were, while labels change.
        for fix in range(first, stop):
            if state.is_r_app and fixes[fix].cluster != NONE:
                clusters[fixes[fix].cluster].is_changed = True
                fixes[fix].cluster = NONE
        along = sweep[bounds[window] : bounds[window + 1]]
        for position in range(state.open):
            _match(state, fixes, clusters, still_open[position], buffer, members, groups, along)

        counter = state.highest + 1
        for number in range(bounds[window], bounds[window + 1]):
            group = groups[number]
            if group.matches == 0:
                group.match = still_open[state.open] = state.clusters
                state.clusters, state.open, state.highest = group.match + 1, state.open + 1, counter
                born = clusters[group.match]
                born.number, born.born_at, born.settled.head = counter, state.step, NONE
                for axis in range(3):
                    born.origin[axis] = group.centre[axis]
            if group.matches <= 1:
                _label(fixes, clusters, members, group, group.match, np.bool_(False))
            counter += group.matches != 1

        for fix in range(first, stop):
            if fixes[fix].cluster != NONE:
                clusters[fixes[fix].cluster].seen_at = state.step
        for position in range(state.open):
            cluster = clusters[still_open[position]]
            if cluster.whole.count and not cluster.settled.count and cluster.seen_at < state.step:
                # An emptied cluster keeps its centre, which needs the fixes that it just lost.
                _ensure_centre(fixes, cluster, buffer)
                cluster.emptied_at = state.step
            elif cluster.seen_at == state.step:
                cluster.emptied_at = 0


@subroutine
def _settle(
    state: Any,
    points: np.ndarray,
    weights: np.ndarray,
    fixes: np.ndarray,
    clusters: np.ndarray,
    still_open: np.ndarray,
    first: int,
) -> None:
    """Add the fixes that have left the window to their clusters' histories.

    Their positions are rearranged cluster by cluster, which makes a history far quicker to read.
    """
    for fix in range(state.settled, first):
        if fixes[fix].cluster != NONE:
            clusters[fixes[fix].cluster].arriving += 1
    slot = state.settled
    for position in range(state.open):
        cluster = clusters[still_open[position]]
        cluster.slot, slot = slot, slot + cluster.arriving
        cluster.history, cluster.arriving = cluster.history + cluster.arriving, 0
    for fix in range(state.settled, first):
        if fixes[fix].cluster != NONE:
            cluster = clusters[fixes[fix].cluster]
            for axis in range(3):
                fixes[cluster.slot].position[axis] = points[fix, axis]
            fixes[cluster.slot].weight = weights[fix]
            _count(fixes, cluster.slot, fixes[fix].time, cluster.settled, cluster.origin)
            cluster.slot += 1
    state.settled = first


@subroutine
def _update_clusters(
    state: Any,
    fixes: np.ndarray,
    clusters: np.ndarray,
    still_open: np.ndarray,
    first: int,
    stop: int,
    start_time: int,
) -> None:
    """Bring the open clusters up to date with their labels, and close those that have expired."""
    for position in range(state.open):
        cluster = clusters[still_open[position]]
        if cluster.emptied_at:  # it keeps its last centre and times
            cluster.whole.count = 0
        else:
            cluster.whole = cluster.settled
            cluster.has_centre = cluster.has_centre and not cluster.is_changed
        cluster.is_changed = False
    for fix in range(first, stop):
        if fixes[fix].cluster != NONE:
            cluster = clusters[fixes[fix].cluster]
            _count(fixes, fix, fixes[fix].time, cluster.whole, cluster.origin)
    left = 0
    for position in range(state.open):
        if clusters[still_open[position]].whole.last + state.expiry > start_time:
            still_open[left] = still_open[position]
            left += 1
    state.open = left


@subroutine(forceinline=True)
def _count(fixes: np.ndarray, index: int, time: int, tally: Any, origin: np.ndarray) -> None:
    fix = fixes[index]
    for axis in range(3):
        offset = fix.position[axis] - origin[axis]
        tally.sum[axis] += fix.weight * offset
        tally.squares += fix.weight * offset * offset
    if tally.count == 0:
        tally.first = tally.last = time
    tally.count, tally.last = tally.count + fix.weight, max(tally.last, time)
    fix.next, tally.head = tally.head, index


@subroutine
def _match(
    state: Any,
    fixes: np.ndarray,
    clusters: np.ndarray,
    index: int,
    buffer: np.ndarray,
    members: np.ndarray,
    groups: np.ndarray,
    along: np.ndarray,
) -> None:
    """Find the groups that match one cluster. Those with other matches share out their fixes."""
    cluster, count = clusters[index], clusters[index].whole.count
    # The centre lies within ``margin`` of ``middle``. The first centimetre allows for rounding.
    middle, margin = (cluster.centre[0], cluster.centre[1], cluster.centre[2]), 0.01
    if not cluster.has_centre:
        x, y, z = cluster.whole.sum[0], cluster.whole.sum[1], cluster.whole.sum[2]
        origin = cluster.origin
        middle = (origin[0] + x / count, origin[1] + y / count, origin[2] + z / count)
        margin += np.sqrt(max(0.0, cluster.whole.squares - (x * x + y * y + z * z) / count) / count)
    reach = state.match_thresh + margin

    low, high = 0, len(along)
    while low < high:
        half = (low + high) // 2
        if groups[along[half]].centre[state.axis] < middle[state.axis] - reach:
            low = half + 1
        else:
            high = half
    for position in range(low, len(along)):
        group = groups[along[position]]
        if group.centre[state.axis] > middle[state.axis] + reach:
            break
        apart = _distance(group.centre, middle)
        has_expired = not state.is_r_app and cluster.whole.last + state.expiry <= group.earliest
        if apart >= reach or has_expired:
            continue
        if apart + margin >= state.match_thresh:
            _ensure_centre(fixes, cluster, buffer)
            if _distance(group.centre, cluster.centre) >= state.match_thresh:
                continue
        group.matches += 1
        if group.matches == 1:
            group.match = index
            continue
        if group.matches == 2:
            _ensure_centre(fixes, clusters[group.match], buffer)
            _label(fixes, clusters, members, group, group.match, np.bool_(False))
        _ensure_centre(fixes, cluster, buffer)
        _label(fixes, clusters, members, group, index, np.bool_(True))


@subroutine
def _label(
    fixes: np.ndarray,
    clusters: np.ndarray,
    members: np.ndarray,
    group: Any,
    index: int,
    only_if_nearer: bool,
) -> None:
    cluster = clusters[index]
    for position in range(group.start, group.stop):
        fix = fixes[members[position]]
        if fix.cluster == index:
            continue
        if fix.cluster != NONE:
            rival = clusters[fix.cluster]
            if only_if_nearer and not _is_nearer(fix.position, cluster, rival):
                continue
            rival.is_changed = True
        fix.cluster, cluster.is_changed = index, True


@subroutine(forceinline=True)
def _is_nearer(position: np.ndarray, one: Any, other: Any) -> bool:
    to_one, to_other = _distance(position, one.centre), _distance(position, other.centre)
    if to_one != to_other:
        return to_one < to_other
    if one.whole.first != other.whole.first:
        return one.whole.first > other.whole.first
    if one.emptied_at != other.emptied_at:
        return one.emptied_at == 0 or one.emptied_at > other.emptied_at > 0
    return one.number < other.number


@subroutine
def _ensure_centre(fixes: np.ndarray, cluster: Any, buffer: np.ndarray) -> None:
    if not cluster.has_centre:
        # Measuring from one of the fixes makes the centre of identical fixes exact.
        origin = fixes[cluster.whole.head].position
        count = gather(fixes, cluster.whole.head, origin, buffer)
        tolerance = CONDENSED_TOLERANCE if cluster.is_condensed else TOLERANCE
        centre = median(buffer, count, np.int64(MOST_UPDATES), tolerance)
        for axis in range(3):
            cluster.centre[axis] = centre[axis] + origin[axis]
        cluster.has_centre = True


@kernel(_nrt=False)
def gather(fixes: np.ndarray, fix: int, origin: np.ndarray, buffer: np.ndarray) -> int:
    """Copy a list of fixes into the buffer, measured from ``origin``, and count them."""
    count, x, y, z = 0, origin[0], origin[1], origin[2]
    while fix != NONE:
        # Most links lead to the fix just before. Counting down lets the processor read ahead.
        for place in range(fix, -1, -1):
            one, column = fixes[np.uint64(place)], np.uint64(count)
            buffer[0, column], buffer[1, column] = one.position[0] - x, one.position[1] - y
            buffer[2, column], buffer[3, column] = one.position[2] - z, one.weight
            count, fix = count + 1, one.next
            if fix != place - 1:
                break
    return count


@kernel(_nrt=False)
def overwrite(fixes: np.ndarray, fix: int, points: np.ndarray, weights: np.ndarray) -> None:
    """Make a list of fixes hold these weighted points, which are fewer."""
    for number in range(len(weights)):
        for axis in range(3):
            fixes[fix].position[axis] = points[number, axis]
        fixes[fix].weight = weights[number]
        if number == len(weights) - 1:
            fixes[fix].next = NONE
        fix = fixes[fix].next


@subroutine(forceinline=True)
def _distance(a: Any, b: Any) -> float:
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return np.sqrt(x * x + y * y + z * z)
