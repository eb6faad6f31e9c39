"""Weighted k-means, built for the hundreds of runs that a sweep with several seeds takes.

Points meet 16 centres at a time in the map's vector loop, and cluster sums are updated only for
the points that move.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fieldsteps.arrays import Codes, Singles
from fieldsteps.compiled import kernel
from fieldsteps.divides.engine.simd import (
    BLOCK,
    LANES,
    Workspace,
    aligned,
    lowest_lane,
    scan_tiles,
    workspace,
)

_MOST_ITERATIONS = 300


class Partition(NamedTuple):
    centres: Singles
    #: The nearest centre of each point, and the squared distance to it.
    labels: Codes
    squares: Singles
    inertia: float


class Points:
    """Weighted points to be partitioned."""

    def __init__(self, rows: Singles, weights: NDArray | None = None) -> None:
        self.rows = np.ascontiguousarray(rows)
        self.weights = np.ones(len(rows)) if weights is None else weights.astype(np.float64)

    def assign(self, centres: Singles) -> Partition:
        """Give each point to its nearest centre."""
        padded = np.full((-(-len(centres) // LANES), LANES, centres.shape[1]), np.inf, np.float32)
        padded.reshape(-1, centres.shape[1])[: len(centres)] = centres
        tiles = aligned(padded.transpose(0, 2, 1))
        labels, squares = np.empty(len(self.rows), np.int32), np.empty(len(self.rows), np.float32)
        _assign(self.rows, tiles, labels, squares, workspace(tiles))
        return Partition(centres, labels, squares, float(squares @ self.weights))

    def settle(self, centres: Singles, tolerance: float = 1e-4) -> Partition:
        """Lloyd's iterations, until one lowers the inertia by less than this share."""
        sums = np.zeros((len(centres), self.rows.shape[1] + 1))
        counted = np.full(len(self.rows), -1, np.int32)
        found = self.assign(centres)
        for _ in range(_MOST_ITERATIONS):
            _move(self.rows, self.weights, counted, found.labels, sums)
            # Weights are counts, so an empty cluster's is exactly zero.
            is_empty = sums[:, -1] == 0
            centres = (sums[:, :-1] / np.maximum(sums[:, -1:], 1)).astype(np.float32)
            if is_empty.any():
                centres[is_empty] = self.rows[np.argsort(-found.squares)[: is_empty.sum()]]
            before, found = found.inertia, self.assign(centres)
            if found.inertia >= (1 - tolerance) * before and not is_empty.any():
                break
        return found

    def start(self, count: int, random: np.random.Generator) -> Singles:
        """Centres by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
        centres = [self._draw(self.weights, 1, random)[0]]
        squares = self.assign(centres[0][None]).squares
        while len(centres) < count:
            centre, squares = self._best_addition(squares, random)
            centres.append(centre)
        return np.array(centres)

    def improve(self, found: Partition, tries: int, random: np.random.Generator) -> Partition:
        """Move a centre elsewhere and settle, keeping what helps. It escapes local minima."""
        for _ in range(tries):
            centres = found.centres.copy()
            centres[random.integers(len(centres))] = self._best_addition(found.squares, random)[0]
            found = min(found, self.settle(centres), key=lambda partition: partition.inertia)
        return found

    def _best_addition(
        self, squares: Singles, random: np.random.Generator
    ) -> tuple[Singles, Singles]:
        candidates = self._draw(self.weights * squares, 3, random)
        after = [np.minimum(squares, self.assign(centre[None]).squares) for centre in candidates]
        best = np.argmin([option @ self.weights for option in after])
        return candidates[best], after[best]

    def _draw(self, odds: NDArray, count: int, random: np.random.Generator) -> Singles:
        ladder = odds.cumsum()
        return self.rows[ladder.searchsorted(random.random(count) * ladder[-1])]


def sum_by_group(rows: NDArray, groups: NDArray[np.integer], count: int) -> NDArray:
    """The sum of the rows in each of ``count`` groups."""
    ones, starts = np.ones(len(rows), rows.dtype), np.arange(len(rows) + 1, dtype=groups.dtype)
    return sparse.csc_array((ones, groups, starts), shape=(count, len(rows))) @ rows


@kernel
def _assign(
    rows: Singles, tiles: Singles, labels: Codes, squares: Singles, work: Workspace
) -> None:
    block, chosen, least, where = work
    for start in range(0, len(rows), BLOCK):
        size = min(BLOCK, len(rows) - start)
        if size == BLOCK:
            scan_tiles(rows[start:], tiles, chosen, len(tiles), least, where)
        else:
            for row in range(size):
                for feature in range(rows.shape[1]):
                    block[row, feature] = rows[start + row, feature]
            scan_tiles(block, tiles, chosen, len(tiles), least, where)
        for row in range(size):
            lane = lowest_lane(least, row)
            labels[start + row] = where[row, lane] * LANES + lane
            squares[start + row] = least[0, row, lane]


@kernel
def _move(rows: Singles, weights: NDArray, counted: Codes, labels: Codes, sums: NDArray) -> None:
    """Bring the weighted sums, whose last column is the weight, up to date with the labels."""
    for point in range(len(rows)):
        old, new, weight = counted[point], labels[point], weights[point]
        if old != new:
            counted[point] = new
            sums[new, -1] += weight
            for feature in range(rows.shape[1]):
                sums[new, feature] += weight * rows[point, feature]
            if old >= 0:
                sums[old, -1] -= weight
                for feature in range(rows.shape[1]):
                    sums[old, feature] -= weight * rows[point, feature]
