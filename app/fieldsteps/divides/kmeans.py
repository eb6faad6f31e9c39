"""Weighted k-means, built for the hundreds of runs that a sweep with several seeds takes.

Points are held in blocks with one feature to a line, so that the loops run along points and the
compiler can vectorise them. Cluster sums are updated only for the points that move.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsteps.compiled import kernel

Floats = NDArray[np.float32]
Labels = NDArray[np.int32]

_BLOCK = 128
_MOST_ITERATIONS = 300


class Partition(NamedTuple):
    centres: Floats
    #: The nearest centre of each point, and the squared distance to it.
    labels: Labels
    squares: Floats
    inertia: float


class Points:
    """Weighted points to be partitioned."""

    def __init__(self, rows: Floats, weights: NDArray | None = None) -> None:
        self.rows = rows
        self.weights = np.ones(len(rows)) if weights is None else weights.astype(np.float64)
        # The kernel takes four features at a time.
        padded = np.pad(rows, [(0, -len(rows) % _BLOCK), (0, -rows.shape[1] % 4)])
        self._blocks = padded.reshape(-1, _BLOCK, padded.shape[1]).swapaxes(1, 2).copy()

    def assign(self, centres: Floats) -> Partition:
        """Give each point to its nearest centre."""
        size = len(self._blocks) * _BLOCK
        labels, squares = np.empty(size, np.int32), np.empty(size, np.float32)
        _assign(self._blocks, self._padded(centres), labels, squares, np.empty(_BLOCK, np.float32))
        labels, squares = labels[: len(self.rows)], squares[: len(self.rows)]
        return Partition(centres, labels, squares, float(squares @ self.weights))

    def settle(self, centres: Floats, tolerance: float = 1e-4) -> Partition:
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

    def start(self, count: int, random: np.random.Generator) -> Floats:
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

    def _best_addition(self, squares: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
        candidates = self._draw(self.weights * squares, 3, random)
        after = [np.minimum(squares, self.assign(centre[None]).squares) for centre in candidates]
        best = np.argmin([option @ self.weights for option in after])
        return candidates[best], after[best]

    def _draw(self, odds: NDArray, count: int, random: np.random.Generator) -> Floats:
        ladder = odds.cumsum()
        return self.rows[ladder.searchsorted(random.random(count) * ladder[-1])]

    def _padded(self, centres: Floats) -> Floats:
        padded = np.zeros((len(centres), self._blocks.shape[1]), np.float32)
        padded[:, : centres.shape[1]] = centres
        return padded


@kernel(fastmath={"contract"})
def _assign(blocks: Floats, centres: Floats, labels: Labels, squares: Floats, sums: Floats) -> None:
    for number in range(len(blocks)):
        block = blocks[number]
        own, least = labels[number * _BLOCK :], squares[number * _BLOCK :]
        for point in range(len(sums)):
            own[point], least[point], sums[point] = 0, np.inf, 0
        for label in range(len(centres)):
            for first in range(len(block) // 4):
                at = 4 * first
                a, b = centres[label, at], centres[label, at + 1]
                c, d = centres[label, at + 2], centres[label, at + 3]
                for point in range(len(sums)):
                    p, q = block[at, point] - a, block[at + 1, point] - b
                    r, s = block[at + 2, point] - c, block[at + 3, point] - d
                    sums[point] = sums[point] + p * p + q * q + r * r + s * s
            for point in range(len(sums)):
                square, old = sums[point], least[point]
                own[point] = np.int32(label) if square < old else own[point]
                least[point] = square if square < old else old
                sums[point] = 0


@kernel
def _move(rows: Floats, weights: NDArray, counted: Labels, labels: Labels, sums: NDArray) -> None:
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
