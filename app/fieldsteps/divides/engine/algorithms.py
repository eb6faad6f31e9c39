"""Birch and the Gaussian mixture, on weighted points. k-means is in ``kmeans.py``."""

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from fieldsteps.arrays import Codes, Singles
from fieldsteps.divides.engine.kmeans import Points
from fieldsteps.divides.engine.som import sum_by_group

_MOST_SUBCLUSTERS = 1500
_MOST_EM_STEPS = 100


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
    from sklearn.cluster import Birch

    shuffled = random.permutation(points.rows).astype(np.float64)
    radius = float(np.sqrt(shuffled.var(axis=0).sum()))
    threshold = radius * (0.1 if len(shuffled) <= _MOST_SUBCLUSTERS else 0.25)
    with threadpool_limits(1):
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


def fit_mixture(points: Points, start: Codes, scatter: Singles) -> tuple[Codes, float]:
    """Each point's likeliest Gaussian, and the mean log-likelihood, by weighted EM from ``start``.

    Covariances are diagonal. A point stands for divides spread about it with the variances
    ``scatter``, which also keeps a component from collapsing onto one point.
    """
    features = points.rows.shape[1]
    terms = np.vstack([np.ones(len(start)), points.rows.T, points.rows.T**2 + scatter[:, None]])
    weights = points.weights / points.weights.sum()
    count = start.max() + 1
    best = start == np.arange(count)[:, None]
    shares, likelihood = best * weights, -np.inf
    for _ in range(_MOST_EM_STEPS):
        mass, sums, squares = np.split(shares @ terms.T, [1, 1 + features], axis=1)
        means = sums / mass
        variances = squares / mass - means**2
        constant = np.log(mass) - (means**2 / variances + np.log(variances)).sum(1)[:, None] / 2
        logs = np.hstack([constant, means / variances, -0.5 / variances]) @ terms
        top = logs.max(axis=0)
        logs -= top
        if logs.max(axis=1).min() < 0:
            break  # a component would be left with no point of its own
        shares = np.exp(logs.clip(-60), dtype=np.float32)
        totals = shares.sum(axis=0)
        before, likelihood, best = likelihood, float(weights @ (top + np.log(totals))), logs
        shares = shares * (weights / totals)
        if likelihood - before < 1e-3:
            break
    return best.argmax(axis=0).astype(np.int32), likelihood
