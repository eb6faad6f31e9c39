"""Cutting a trained map into clusters: the sweep over k, and the final cut."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Codes, Singles
from fieldsteps.divides.engine.birch import BirchTree
from fieldsteps.divides.engine.kmeans import Points, sum_by_group
from fieldsteps.divides.engine.limits import MOST_CLUSTERS
from fieldsteps.divides.engine.mixture import fit_mixture
from fieldsteps.divides.engine.scores import COLUMNS, agreement, elbow, score_table
from fieldsteps.divides.engine.trained_map import TrainedMap, order_by_value
from fieldsteps.errors import InputError, counted
from fieldsteps.progress import stage
from fieldsteps.threads import thread_map

Algorithm = Literal["kmeans", "birch", "gmm"]
#: Every k is tried from this many seeds. The best wins, and their agreement is its stability.
SEEDS = 3
#: k-means searches among this many divides at most, and then settles on all of them.
_MOST_ROWS_TO_SEARCH = 125_000
#: Budgets for the swaps that improve k-means, as swaps × points, so a small problem gets more. They
#: were raised until seeds agreed on real divides (benchmarks.divides quality).
_ROWS_OVER_ALL_SWAPS, _NEURONS_OVER_ALL_SWAPS = 1_000_000, 12_000


class Cut(NamedTuple):
    """Clusters, numbered from 0."""

    algorithm: Algorithm
    centres: Singles
    #: Each neuron's cluster. With k-means, a neuron on a border shares its divides with others.
    neuron_labels: Codes

    def label(self, points: Points, units: Codes) -> Codes:
        if self.algorithm == "kmeans":
            return points.assign(self.centres).labels
        return self.neuron_labels[units]


class Request(NamedTuple):
    """How to cut a map."""

    algorithm: Algorithm
    #: None leaves the number of clusters to the elbow.
    clusters: int | None
    max_clusters: int
    seed: int


class _Trial(NamedTuple):
    cut: Cut
    #: The labels of the map's sample.
    labels: Codes
    stability: float


def cut_map(
    trained: TrainedMap, rows: Singles | None, request: Request
) -> tuple[Cut, pd.DataFrame]:
    """The clusters, largest first, and the scores of every k.

    ``rows`` are the training divides. Without them, the map's sample stands in.
    """
    if request.clusters == 1:
        return _uncut(trained, request.algorithm)
    cutter = _Cutter(trained, rows, request)
    count = request.clusters
    cutter.check(count or 2)
    divides = int(trained.hits.sum())
    # Clusters of a few divides score well by chance, so k stops at a fifth of the divides. A small
    # basin may go on to 8, with two divides to a cluster.
    sensible = max(divides // 5, min(divides // 2, 8))
    counts = range(2, max(2, min(request.max_clusters, sensible, cutter.most_to_score)) + 1)
    with stage("Trying each number of clusters"):
        trials = dict(zip(counts, thread_map(cutter.try_quickly, counts), strict=True))
    with stage("Clustering"):
        count = count or elbow(trained.sample, {k: trial.labels for k, trial in trials.items()})
        trials[count] = cutter.try_hard(count)
        trials = dict(sorted(trials.items()))
        scores = score_table(trained.sample, {k: t.labels for k, t in trials.items()}, divides)
    return trials[count].cut, scores.assign(stability=[t.stability for t in trials.values()])


def _uncut(trained: TrainedMap, algorithm: Algorithm) -> tuple[Cut, pd.DataFrame]:
    """One cluster of all the divides, which has no scores."""
    centre = trained.sample.mean(axis=0, keepdims=True)
    scores = pd.DataFrame({"k": [1]}).reindex(columns=COLUMNS)
    return Cut(algorithm, centre, np.zeros(len(trained.hits), np.int32)), scores


class _Cutter:
    def __init__(self, trained: TrainedMap, rows: Singles | None, request: Request) -> None:
        self._map, self._algorithm, self._seed = trained, request.algorithm, request.seed
        rows = trained.sample if rows is None else rows
        self._rows = rows[order_by_value(rows)]
        self._is_hit = trained.hits > 0
        self._neurons = Points(trained.means[self._is_hit], trained.hits[self._is_hit])
        self._all_neurons, self._sample = Points(trained.means), Points(trained.sample)
        self.most_to_score = min(len(self._neurons.rows), _distinct(trained.sample))
        self._trees = []
        if self._algorithm == "birch":
            fewest = min(len(self._neurons.rows), 2 * MOST_CLUSTERS)
            self._trees = [
                BirchTree(self._neurons, fewest, self._random(0, n)) for n in range(SEEDS)
            ]

    def check(self, count: int) -> None:
        if count > (distinct := _distinct(self._rows)):
            raise InputError(
                f"Setting clusters is {count}, but there are only "
                f"{counted(distinct, 'distinct divide')}. Ask for fewer clusters."
            )
        if count > len(self._neurons.rows) and self._algorithm != "kmeans":
            raise InputError(
                f"There are to be {count} clusters, but the divides fall on only "
                f"{counted(len(self._neurons.rows), 'neuron')}. Ask for fewer clusters or more "
                "neurons, or use kmeans."
            )

    def try_quickly(self, count: int) -> _Trial:
        swaps = min(5, _NEURONS_OVER_ALL_SWAPS // len(self._neurons.rows))
        return self._best_of([self._cut(count, n, swaps, self._sample, 0) for n in range(SEEDS)])

    def try_hard(self, count: int) -> _Trial:
        """Search for longer, and settle k-means on all the rows."""
        step = -(-len(self._rows) // _MOST_ROWS_TO_SEARCH)
        some = Points(self._rows[::step])
        swaps = min(150, _ROWS_OVER_ALL_SWAPS // len(some.rows))
        attempts = thread_map(lambda n: self._cut(count, n, 60, some, swaps), range(SEEDS))
        trial = self._best_of(attempts)
        cut = trial.cut
        if self._algorithm == "kmeans":
            found = (Points(self._rows) if step > 1 else some).settle(cut.centres, 1e-6)
            cut, sizes = self._around(found.centres), np.bincount(found.labels, minlength=count)
        else:
            sizes = np.bincount(cut.neuron_labels, self._map.hits, count)
        order = np.lexsort(np.array([cut.centres[:, 0], -sizes]))
        labels = np.argsort(order).astype(np.int32)[cut.neuron_labels]
        cut = Cut(cut.algorithm, cut.centres[order], labels)
        return _Trial(cut, cut.label(self._sample, self._map.sample_units), trial.stability)

    def _cut(
        self, count: int, attempt: int, swaps: int, rows: Points, row_swaps: int
    ) -> tuple[Cut, float]:
        """One seed's clusters, and their cost by the algorithm's own measure."""
        random = self._random(count, attempt)
        if self._algorithm == "birch":
            return self._of_neurons(self._trees[attempt].labels(count))
        points = self._neurons if count <= len(self._neurons.rows) else rows
        found = points.improve(points.settle(points.start(count, random)), swaps, random)
        if self._algorithm == "gmm":
            labels, likelihood = fit_mixture(points, found.labels, self._scatter)
            return self._of_neurons(labels)[0], -likelihood
        found = rows.improve(rows.settle(found.centres), row_swaps, random)
        if row_swaps:
            found = rows.settle(found.centres, 1e-5)
        return self._around(found.centres), found.inertia

    def _best_of(self, attempts: list[tuple[Cut, float]]) -> _Trial:
        labels = [cut.label(self._sample, self._map.sample_units) for cut, _ in attempts]
        best = int(np.argmin([cost for _, cost in attempts]))
        return _Trial(attempts[best][0], labels[best], agreement(labels))

    def _around(self, centres: Singles) -> Cut:
        return Cut(self._algorithm, centres, self._all_neurons.assign(centres).labels)

    def _of_neurons(self, labels: Codes) -> tuple[Cut, float]:
        """The cut that gives the neurons with divides these labels, and its inertia."""
        means, hits = self._neurons.rows, self._neurons.weights
        sizes = np.bincount(labels, hits)
        centres = sum_by_group(means * hits[:, None], labels, len(sizes)) / sizes[:, None]
        everywhere = np.empty(len(self._is_hit), np.int32)
        everywhere[self._is_hit], everywhere[~self._is_hit] = labels, labels[self._nearest_hit]
        cut = Cut(self._algorithm, centres.astype(np.float32), everywhere)
        return cut, float(hits @ ((means - cut.centres[labels]) ** 2).sum(axis=1))

    @cached_property
    def _nearest_hit(self) -> Codes:
        """For each neuron without divides, the nearest with some."""
        return Points(self._map.means[~self._is_hit]).assign(self._neurons.rows).labels

    @cached_property
    def _scatter(self) -> Singles:
        """The variance of the divides about their neurons' means, kept above zero."""
        sample = self._map.sample
        within = ((sample - self._map.means[self._map.sample_units]) ** 2).mean(axis=0)
        return within + 1e-3 * sample.var(axis=0).mean()

    def _random(self, count: int, attempt: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, count, attempt])


def _distinct(rows: Singles) -> int:
    """The number of distinct rows, counted only as far as it can matter."""
    at_least = len(np.unique(rows[:, 0]))
    return at_least if at_least >= MOST_CLUSTERS else len(np.unique(rows, axis=0))
