"""Scores for choosing the number of clusters.

The tests hold them to scikit-learn's, which take longer to import than a basin does to cluster.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fieldsteps.arrays import Codes, Floats, Integers, Singles
from fieldsteps.divides.engine.kmeans import sum_by_group
from fieldsteps.divides.engine.kriging import distances

COLUMNS = ["k", "inertia", "silhouette", "calinski_harabasz", "davies_bouldin", "stability"]
#: The silhouette compares every pair of divides, so it is taken on no more than this many.
_SILHOUETTE_ROWS = 2000
#: A corner gains this many times more than a shapeless cloud would. Set by trial, so that planted
#: groups of 2 to 18 give a corner and a single cloud gives none.
_CORNER = 2.2


class _Groups(NamedTuple):
    """The clusters that have points, numbered from 0."""

    labels: Integers
    sizes: Integers
    centres: Floats
    #: Each point's squared distance from its centre.
    squares: Floats

    @classmethod
    def of(cls, points: Floats, labels: Codes) -> Self:
        _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        centres = sum_by_group(points, codes, len(sizes)) / sizes[:, None]
        return cls(codes, sizes, centres, ((points - centres[codes]) ** 2).sum(axis=1))


def score_table(rows: Singles, labelings: Mapping[int, Codes], population: int) -> pd.DataFrame:
    """Score each k's labels of ``rows``, which are a shuffled sample of ``population`` divides."""
    points = rows.astype(np.float64)
    apart = distances(points[:_SILHOUETTE_ROWS]).astype(np.float32)
    table = []
    for k, labels in labelings.items():
        # Calinski-Harabasz grows with the number of divides, so the sample's is scaled up.
        scale = (population - k) / max(len(rows) - k, 1)
        groups = _Groups.of(points, labels)
        silhouette = _silhouette(apart, labels[:_SILHOUETTE_ROWS])
        others = [np.nan, np.nan]
        if _can_be_scored(groups.sizes):
            others = [scale * _calinski_harabasz(groups), _davies_bouldin(groups)]
        table.append((k, groups.squares.mean() * population, silhouette, *others))
    return pd.DataFrame(table, columns=COLUMNS[:-1])


def elbow(rows: Singles, labelings: Mapping[int, Codes]) -> int:
    """The k at which log inertia bends, given labels for each k from 2 up.

    Distinct groups leave a corner: one k gains far more than any after it. Where there is none,
    it is the k furthest below the line from k = 1 to the last (Kneedle; Satopää and others, 2011).
    """
    points, counts = rows.astype(np.float64), np.array(list(labelings))
    inertias = np.array([_Groups.of(points, each).squares.mean() for each in labelings.values()])
    drops = -np.log((inertias / points.var(axis=0).sum()).clip(1e-12))
    # A mixture's inertia can rise with k, so only a fall below its lowest so far is a gain.
    gains = np.diff(np.maximum.accumulate(drops), prepend=0)[:-1]
    # The largest change, up or down, at any later k.
    later = np.maximum.accumulate(abs(np.diff(drops))[::-1])[::-1]
    # A shapeless cloud's inertia falls as a power of k, so its gains shrink by this much.
    usual = (np.log(counts / (counts - 1)) / np.log((counts + 1) / counts))[:-1]
    # A k in the last quarter has too few larger ones to be compared with.
    corners = np.flatnonzero((gains > _CORNER * usual * later)[: 3 * len(counts) // 4])
    below_line = drops - drops[-1] * (counts - 1) / (counts[-1] - 1)
    return int(counts[corners[-1] if len(corners) else below_line.argmax()])


def favourites(scores: pd.DataFrame) -> dict[str, int]:
    """The k that each score likes best."""
    by_k = scores.set_index("k")
    rising = by_k[["silhouette", "calinski_harabasz"]].assign(davies_bouldin=-by_k.davies_bouldin)
    return {str(name): int(score.idxmax()) for name, score in rising.fillna(-np.inf).items()}


def agreement(labelings: Sequence[Codes]) -> float:
    """The mean adjusted Rand index (Hubert and Arabie, 1985) over all pairs of labelings."""
    return float(np.mean([_adjusted_rand(*pair) for pair in combinations(labelings, 2)]))


def _adjusted_rand(first: Codes, second: Codes) -> float:
    def pairs_within(labels: Codes) -> int:
        sizes = np.bincount(labels)
        return int(sizes @ (sizes - 1)) // 2

    one, other = pairs_within(first), pairs_within(second)
    both = pairs_within(first * (second.max() + 1) + second)
    if one == other == both:
        return 1.0
    by_chance = one * other / (len(first) * (len(first) - 1) / 2)
    return (both - by_chance) / ((one + other) / 2 - by_chance)


def _silhouette(apart: Singles, labels: Codes) -> float:
    """Rousseeuw (1987), from the distances among the points. One that is alone counts as 0."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if not _can_be_scored(sizes):
        return np.nan
    sums, own = sum_by_group(apart, codes, len(sizes)), (codes, np.arange(len(codes)))
    within = sums[own] / (sizes[codes] - 1).clip(1)
    sums[own] = np.inf
    nearest = (sums / sizes[:, None]).min(axis=0)
    widths = (nearest - within) / np.maximum(nearest, within).clip(1e-300)
    return float((widths * (sizes[codes] > 1)).mean())


def _calinski_harabasz(groups: _Groups) -> float:
    """Caliński and Harabasz (1974): the variance between clusters, over that within them."""
    labels, sizes, centres, squares = groups
    offsets = centres - np.average(centres, axis=0, weights=sizes)
    between = sizes @ (offsets**2).sum(axis=1) / (len(sizes) - 1)
    within = squares.sum() / (len(labels) - len(sizes))
    return float(between / within) if within else 1.0


def _davies_bouldin(groups: _Groups) -> float:
    """Davies and Bouldin (1979): each cluster's worst ratio of spread to separation, averaged."""
    spreads = np.bincount(groups.labels, np.sqrt(groups.squares)) / groups.sizes
    apart = distances(groups.centres)
    ratios = (spreads[:, None] + spreads) / np.where(apart > 0, apart, np.inf)
    return float(ratios.max(axis=1).mean())


def _can_be_scored(sizes: Integers) -> bool:
    """Scores are undefined for one cluster, and for a cluster to each point."""
    return bool(1 < len(sizes) < sizes.sum())
