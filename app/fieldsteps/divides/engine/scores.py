"""Scores for choosing the number of clusters. Each is tested against scikit-learn's."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fieldsteps.arrays import Codes, Singles
from fieldsteps.divides.engine.kmeans import sum_by_group
from fieldsteps.threads import thread_map

COLUMNS = ["k", "inertia", "silhouette", "calinski_harabasz", "davies_bouldin", "stability"]
_SILHOUETTE_ROWS, _ROWS_PER_JOB = 2000, 250
_CORNER = 2.2


def score_table(rows: Singles, labelings: Mapping[int, Codes], population: int) -> pd.DataFrame:
    """Score each k's labels of ``rows``, which are a shuffled sample of ``population`` divides."""
    # A small cluster may be absent from the sample.
    compact = [np.unique(labels, return_inverse=True)[1] for labels in labelings.values()]
    points = rows.astype(np.float64)
    total = points.var(axis=0).sum() * population
    table = []
    with np.errstate(divide="ignore", invalid="ignore"):
        silhouettes = _silhouettes(points, compact)
        for k, labels, silhouette in zip(labelings, compact, silhouettes, strict=True):
            centres, squares = _spread(points, labels)
            inertia = squares.mean() * population
            ratio = (
                (total - inertia) / (k - 1) / (inertia / (population - k)) if inertia else np.nan
            )
            radii = np.bincount(labels, np.sqrt(squares)) / np.bincount(labels)
            likeness = (radii + radii[:, None]) / _distances(centres, centres)
            np.fill_diagonal(likeness, 0)
            table.append((k, inertia, silhouette, ratio, likeness.max(axis=1).mean()))
    return pd.DataFrame(table, columns=COLUMNS[:-1])


def elbow(rows: Singles, labelings: Mapping[int, Codes]) -> int:
    """The k at which log inertia bends, given labels for each k from 2 up.

    Distinct groups leave a corner: one k gains far more than any after it. Where there is none,
    it is the k furthest below the line from k = 1 to the last (Kneedle; Satopää and others, 2011).
    """
    points, counts = rows.astype(np.float64), np.array(list(labelings))
    inertias = np.array([_spread(points, labels)[1].mean() for labels in labelings.values()])
    drops = -np.log((inertias / points.var(axis=0).sum()).clip(1e-12))
    # A mixture's inertia can rise with k. Coming back down is no gain, and both count as noise.
    gains = np.diff(np.maximum.accumulate(drops), prepend=0)[:-1]
    later = np.maximum.accumulate(abs(np.diff(drops))[::-1])[::-1]
    # A shapeless cloud's inertia falls as a power of k, so its gains shrink by this much.
    usual = (np.log(counts / (counts - 1)) / np.log((counts + 1) / counts))[:-1]
    # The last quarter has too little after it to judge by.
    corners = np.flatnonzero((gains > _CORNER * usual * later)[: 3 * len(counts) // 4])
    below_line = drops - drops[-1] * (counts - 1) / (counts[-1] - 1)
    return int(counts[corners[-1] if len(corners) else below_line.argmax()])


def favourites(scores: pd.DataFrame) -> dict[str, int]:
    """The k that each score likes best."""
    by_k = scores.set_index("k")
    merits = by_k[["silhouette", "calinski_harabasz"]].assign(davies_bouldin=-by_k.davies_bouldin)
    return {str(name): int(merit.idxmax()) for name, merit in merits.fillna(np.inf).items()}


def agreement(labelings: Sequence[Codes]) -> float:
    """The mean adjusted Rand index (Hubert and Arabie, 1985) over all pairs of labelings."""

    def pairs(labels: NDArray) -> float:
        sizes = np.bincount(labels)
        return float((sizes * (sizes - 1)).sum() / 2)

    def adjusted_rand(first: Codes, second: Codes) -> float:
        one, other, both = pairs(first), pairs(second), pairs(first * (second.max() + 1) + second)
        if one == other == both:
            return 1.0
        by_chance = one * other / (len(first) * (len(first) - 1) / 2)
        return (both - by_chance) / ((one + other) / 2 - by_chance)

    return float(np.mean([adjusted_rand(*pair) for pair in combinations(labelings, 2)]))


def _spread(points: NDArray, labels: NDArray) -> tuple[NDArray, NDArray]:
    """The clusters' means, and each point's squared distance from its own."""
    sizes = np.bincount(labels).clip(1)
    centres = sum_by_group(points, labels, len(sizes)) / sizes[:, None]
    steps = points - centres[labels]
    return centres, np.einsum("ij,ij->i", steps, steps)


def _distances(some: NDArray, others: NDArray) -> NDArray:
    squares = -2 * some @ others.T
    squares += (some**2).sum(axis=1)[:, None]
    squares += (others**2).sum(axis=1)
    return np.sqrt(squares.clip(0, out=squares), out=squares)


def _silhouettes(points: NDArray, labelings: Sequence[NDArray]) -> NDArray:
    """The mean silhouette of the first points under each labeling, from one pass of distances."""
    sizes = [np.bincount(labels) for labels in labelings]
    starts = np.cumsum([0, *map(len, sizes)])
    members = np.zeros((len(points), starts[-1]), np.float32)
    for start, labels in zip(starts, labelings, strict=False):
        members[np.arange(len(points)), start + labels] = 1

    def of_some(first: int) -> list[NDArray]:
        some = slice(first, first + _ROWS_PER_JOB)
        sums = _distances(points[some], points).astype(np.float32) @ members
        values = []
        for start, labels, size in zip(starts, labelings, sizes, strict=False):
            own = np.arange(len(sums)), labels[some]
            means, fellows = sums[:, start : start + len(size)] / size, size[own[1]] - 1
            inside = means[own] * (fellows + 1) / fellows.clip(1)
            means[own] = np.inf
            outside = means.min(axis=1)
            values.append((fellows > 0) * (outside - inside) / np.maximum(inside, outside))
        return values

    parts = thread_map(of_some, range(0, min(len(points), _SILHOUETTE_ROWS), _ROWS_PER_JOB))
    return np.hstack(parts).mean(axis=1)
