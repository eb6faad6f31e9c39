"""Splitting each window into patches of fixes that no merge can join.

Fixes fall into grid cells of side ``d``, and cells whose fixes come within ``d`` are joined.
"""

from itertools import product

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.compiled import kernel, subroutine

# A cell's key is a sum of its grid coordinates, weighted by arbitrary large odd numbers, so a
# neighbour's key is one addition away. Should two cells ever share a key, their patches are
# joined, which does no harm.
_WEIGHTS = (0x1E3779B97F4A7C15, 0x02B2AE3D27D4EB4F, 0x165667B19E3779F9)
_CELL = np.dtype(
    [("key", "i8"), ("low", "f8", 3), ("high", "f8", 3)]
    + [(name, "i8") for name in ["slot", "parent", "size", "cursor"]]
)


def split_into_patches(
    points: Floats, windows: Integers, d: float, is_flat: bool
) -> tuple[Integers, Integers]:
    """List the fixes of all windows (rows of first fix and one past the last), patch by patch.

    Returns the list, and where in it each patch starts, with its length as a last entry.
    """
    sizes = windows[:, 1] - windows[:, 0]
    steps = product([-1, 0, 1], [-1, 0, 1], [0] if is_flat else [-1, 0, 1])
    neighbours = np.array([step for step in steps if step > (0, 0, 0)]) @ np.array(_WEIGHTS)
    members, starts = np.empty(sizes.sum(), np.int64), np.empty(sizes.sum() + 1, np.int64)
    table = np.full(4 << int(sizes.max()).bit_length(), -1, np.int32)
    cells, cell_of = np.empty(sizes.max(), _CELL), np.empty(sizes.max(), np.int64)
    count = _split(
        points, windows, d * (1 + 1e-6), neighbours, table, cells, cell_of, members, starts
    )
    return members, starts[: count + 1]


@kernel(_nrt=False)
def _split(
    points: np.ndarray,
    windows: np.ndarray,
    reach: float,
    neighbours: np.ndarray,
    table: np.ndarray,
    cells: np.ndarray,
    cell_of: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
) -> int:
    patches = listed = 0
    for window in range(len(windows)):
        first, stop = windows[window, 0], windows[window, 1]
        used = np.int64(0)
        for fix in range(first, stop):
            key = np.int64(0)
            for axis in range(3):
                key += np.int64(np.floor(points[fix, axis] / reach)) * _WEIGHTS[axis]
            slot = _find_slot(table, cells, key)
            is_new = table[slot] < 0
            if is_new:
                table[slot] = used
                used += 1
            cell = cells[table[slot]]
            if is_new:
                cell.key, cell.slot, cell.parent, cell.size = key, slot, table[slot], 0
            for axis in range(3):
                if is_new or points[fix, axis] < cell.low[axis]:
                    cell.low[axis] = points[fix, axis]
                if is_new or points[fix, axis] > cell.high[axis]:
                    cell.high[axis] = points[fix, axis]
            cell.size += 1
            cell_of[fix - first] = table[slot]

        _join_near_cells(table, cells, used, neighbours, reach)
        for number in range(used):
            cell = cells[number]
            table[cell.slot] = -1
            cell.parent = _root(cells, number)
            if cell.parent == number:
                starts[patches] = cell.cursor = listed
                patches += 1
                listed += cell.size
        for fix in range(first, stop):
            patch = cells[cells[cell_of[fix - first]].parent]
            members[patch.cursor] = fix
            patch.cursor += 1
    starts[patches] = listed
    return patches


@subroutine
def _join_near_cells(
    table: np.ndarray, cells: np.ndarray, used: int, neighbours: np.ndarray, reach: float
) -> None:
    for number in range(used):
        cell = cells[number]
        for step in range(len(neighbours)):
            other = np.int64(table[_find_slot(table, cells, cell.key + neighbours[step])])
            if other < 0:
                continue
            squared = 0.0
            for axis in range(3):
                above = cells[other].low[axis] - cell.high[axis]
                below = cell.low[axis] - cells[other].high[axis]
                gap = above if above > 0 else below if below > 0 else 0.0
                squared += gap * gap
            one, two = _root(cells, number), _root(cells, other)
            if squared <= reach * reach and one != two:
                cells[two].parent = one
                cells[one].size += cells[two].size


@subroutine(forceinline=True)
def _find_slot(table: np.ndarray, cells: np.ndarray, key: int) -> int:
    """Where a key is in the hash table, or where it would go."""
    mask = len(table) - 1
    slot = ((key ^ (key >> 31)) * _WEIGHTS[0] >> 32) & mask
    while table[slot] >= 0 and cells[table[slot]].key != key:
        slot = (slot + 1) & mask
    return slot


@subroutine(forceinline=True)
def _root(cells: np.ndarray, number: int) -> int:
    while cells[number].parent != number:
        cells[number].parent = cells[cells[number].parent].parent
        number = cells[number].parent
    return number
