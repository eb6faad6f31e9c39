"""Birch on weighted points."""

import numpy as np
from numpy.typing import NDArray

from fieldsteps.arrays import Codes
from fieldsteps.divides.engine.kmeans import Points, sum_by_group
from fieldsteps.threads import one_blas_thread

#: About as many subclusters as Ward's rule merges in a fraction of a second.
_MOST_SUBCLUSTERS = 1500


class BirchTree:
    """Birch's subclusters (Zhang and others, 1996), merged by Ward's rule with their weights."""

    def __init__(self, points: Points, fewest: int, random: np.random.Generator) -> None:
        self._leaves = _subclusters(points, fewest, random)
        count = self._leaves.max() + 1
        weights = np.bincount(self._leaves, points.weights)
        sums = sum_by_group(points.rows * points.weights[:, None], self._leaves, count)
        self._merges = _ward_merges(sums / weights[:, None], weights)

    def labels(self, count: int) -> Codes:
        """Each point's cluster, when the tree is cut into ``count``."""
        roots = np.arange(len(self._merges) + 1)
        for kept, gone in self._merges[: len(roots) - count]:
            roots[roots == roots[gone]] = roots[kept]
        return np.unique(roots, return_inverse=True)[1][self._leaves].astype(np.int32)


def _subclusters(points: Points, fewest: int, random: np.random.Generator) -> Codes:
    """Each point's subcluster. Birch's threshold is adjusted until there are enough, but few."""
    from sklearn.cluster import Birch

    shuffled = random.permutation(points.rows).astype(np.float64)
    radius = float(np.sqrt(shuffled.var(axis=0).sum()))
    threshold = radius * (0.1 if len(shuffled) <= _MOST_SUBCLUSTERS else 0.25)
    with one_blas_thread():
        for _ in range(20):
            birch = Birch(threshold=threshold, n_clusters=None, compute_labels=False).fit(shuffled)
            nearest = points.assign(birch.subcluster_centers_.astype(np.float32)).labels
            used, leaves = np.unique(nearest, return_inverse=True)
            if fewest <= len(used) <= 2 * _MOST_SUBCLUSTERS:
                return leaves.astype(np.int32)
            threshold *= 0.5 if len(used) < fewest else 1.3
    return np.arange(len(shuffled), dtype=np.int32)


def _ward_merges(centres: NDArray, weights: NDArray) -> list[tuple[int, int]]:
    """Pairs to merge, cheapest first, by the nearest-neighbour chain. scipy's takes no weights."""
    barred = np.zeros(len(centres))
    merges: list[tuple[float, int, int]] = []
    chain: list[int] = []
    while len(merges) < len(centres) - 1:
        chain = chain or [int(barred.argmin())]
        last = chain[-1]
        steps = centres - centres[last]
        costs = np.einsum("ij,ij->i", steps, steps) / (1 / weights + 1 / weights[last]) + barred
        costs[last] = np.inf
        if len(chain) == 1 or costs.min() < costs[chain[-2]]:
            chain.append(int(costs.argmin()))
            continue
        other, chain = chain[-2], chain[:-2]
        merges.append((costs[other], last, other))
        weights[last] += weights[other]
        centres[last] += steps[other] * weights[other] / weights[last]
        barred[other] = np.inf
    return [(kept, gone) for _, kept, gone in sorted(merges)]
