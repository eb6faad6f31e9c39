"""Exact complete linkage up to a height ``d``, patch by patch and without a distance matrix.

A patch that is narrower than ``d`` is one set. Most others are linked by ``rounds.py``, which is
the quicker; ``chains.py`` takes the few that are too large or too full of ties for it. Both rest on
one fact: two sets that are each other's nearest can merge at once, whatever happens elsewhere.
That holds with the tie rule too, since a merged set takes the lower of the two names.
"""

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.avian.engine.chains import link_by_chains
from fieldsteps.avian.engine.rounds import link_by_rounds
from fieldsteps.compiled import kernel

SMALLEST_GROUP = 3


def link_patches(
    points: Floats, names: Integers, members: Integers, starts: Integers, d: float
) -> Integers:
    """Cluster every patch, and reorder ``members`` so that each group's fixes are together.

    Returns a row for each group: where it starts and stops in ``members``, and its lowest name.
    Within a group, the fixes keep their order.
    """
    # The fixes of one set get one leader, which is a place in their patch's stretch of members.
    leaders, is_wide = np.repeat(starts[:-1], np.diff(starts)), np.zeros(len(starts) - 1, bool)
    _find_wide(points, members, starts, d, is_wide)
    patches = np.column_stack([starts[:-1][is_wide], starts[1:][is_wide]])
    patches = patches[~link_by_rounds(points, names, members, patches, d, leaders)]
    if len(patches):
        link_by_chains(points, names, members, patches, d, leaders)

    groups = np.empty((len(members) // SMALLEST_GROUP, 3), np.int64)
    sizes = np.bincount(leaders, minlength=len(members))
    return groups[: _collect(names, members.copy(), leaders, sizes, members, groups)]


@kernel(_nrt=False)
def _find_wide(
    points: np.ndarray, members: np.ndarray, starts: np.ndarray, d: float, is_wide: np.ndarray
) -> None:
    """Mark the patches that could hold a group and reach ``d / 2`` from their first fix."""
    for patch in range(len(starts) - 1):
        if starts[patch + 1] - starts[patch] < SMALLEST_GROUP:
            continue
        for place in range(starts[patch], starts[patch + 1]):
            squared = 0.0
            for axis in range(3):
                apart = points[members[place], axis] - points[members[starts[patch]], axis]
                squared += apart * apart
            if squared > 0.249 * d * d:
                is_wide[patch] = True
                break


@kernel(_nrt=False)
def _collect(
    names: np.ndarray,
    given: np.ndarray,
    leaders: np.ndarray,
    sizes: np.ndarray,
    members: np.ndarray,
    groups: np.ndarray,
) -> int:
    """Sort the members by leader, list the sets that are groups, and count those."""
    found = listed = 0
    for leader in range(len(sizes)):
        size = sizes[leader]
        if size >= SMALLEST_GROUP:
            groups[found, 0], groups[found, 1] = listed, listed + size
            found += 1
        sizes[leader], listed = listed, listed + size
    for place in range(len(given)):
        members[sizes[leaders[place]]] = given[place]
        sizes[leaders[place]] += 1
    for group in range(found):
        lowest = names[members[groups[group, 0]]]
        for place in range(groups[group, 0], groups[group, 1]):
            lowest = min(lowest, names[members[place]])
        groups[group, 2] = lowest
    return found
