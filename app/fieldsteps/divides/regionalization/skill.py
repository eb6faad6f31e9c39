"""Held-out skill, of the estimator and of the simpler methods that it should beat."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Floats, Integers
from fieldsteps.divides.engine.estimator import Estimates, Estimator, Widening
from fieldsteps.divides.engine.inverse import Inverse
from fieldsteps.divides.engine.kmeans import Points
from fieldsteps.divides.engine.scales import ClassScale, Kind, fit_scale
from fieldsteps.divides.engine.splits import (
    Split,
    lie_further,
    make_splits,
    matching_weights,
    standard_error,
)
from fieldsteps.divides.regionalization.basins import Basins, to_nearest
from fieldsteps.threads import thread_map

COLUMNS = [
    "target",
    "formulation",
    "method",
    "k",
    "measure",
    "skill",
    "coverage",
    "gauges",
    "margin",
]
#: Under this many independent basins, held-out skill says nothing.
FEWEST_TO_TEST = 5
#: A fit to more gauges than this takes so much memory that only one is made at a time.
_MOST_FOR_THREADS = 4000
# These three were chosen on landscapes 0 to 19 and the regions of benchmarks/regionalization_skill.
#: Ten blocks say little about errors far from the gauges, so ranges there hold this share of the
#: tests, and are then widened by this factor.
_FAR_COVERAGE, _FAR_FACTOR = 0.97, 1.3
#: Far from the gauges, this share of the squared error differs among divides. The rest is a bias.
_UNSHARED = 0.85
#: Other country, or single divides, may differ from the tests by this share of the squared error.
_UNTESTED_MARGIN = 0.2
#: No one of this many gauges sways the kriging's few settings, so folds take those of the whole.
_FEWEST_TO_SHARE = 1001
_CLUSTER_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)


class Method(NamedTuple):
    name: str
    #: The number of clusters, for cluster means.
    k: int | None = None


KRIGING, ONE_FOR_ALL = Method("kriging"), Method("one_for_all")


@dataclass(frozen=True)
class Validation:
    """What all the held-out tests of one run share: the basins, the seed and the baselines."""

    basins: Basins
    seed: int

    @cached_property
    def cluster_shares(self) -> dict[int, Floats]:
        """Each basin's share of each cluster: for the run's own k, and for k-means with others."""
        clustering = self.basins.region.clustering
        trained, divides = clustering.model.map, Points(clustering.placed.rows)
        neurons = Points(trained.means[trained.hits > 0], trained.hits[trained.hits > 0])
        most = min(len(neurons.rows), len(self.basins.gauges) // 2)

        def shares(count: int) -> Floats:
            start = neurons.start(count, np.random.default_rng([self.seed, count]))
            return self.basins.shares(divides.assign(neurons.settle(start).centres).labels, count)

        counts = [count for count in _CLUSTER_COUNTS if count <= most]
        found = dict(zip(counts, thread_map(shares, counts), strict=True))
        return dict(sorted((found | {clustering.count: self.basins.cluster_shares}).items()))


class Tests(NamedTuple):
    """A row for each time that a gauge was held out. The random folds come first."""

    #: Positions in the training set.
    gauges: Integers
    rounds: Integers
    splits: Integers
    #: From the nearest gauge that was trained on: as in ``Estimates``, and on the ground.
    distances: Floats
    on_the_ground: Floats
    #: (tests, variables), as ``Estimator.test`` gives them.
    estimates: Floats
    factors: Floats
    is_beyond: Floats


@dataclass(frozen=True)
class TrainingSet:
    """Some variables at some gauges, the estimator trained on them, and its held-out skill."""

    validation: Validation
    gauges: Integers
    #: (gauges, variables), with codes for classes and NaN for gaps.
    values: Floats
    names: Sequence[str]
    kinds: Sequence[Kind]

    @cached_property
    def _nesting(self) -> Integers:
        return self.validation.basins.families(self.gauges)

    @property
    def is_too_nested(self) -> bool:
        """Whether the gauges form so few families that each must be held out alone."""
        return self._nesting.max() + 1 < FEWEST_TO_TEST <= len(self.gauges)

    @cached_property
    def families(self) -> Integers:
        return np.arange(len(self.gauges)) if self.is_too_nested else self._nesting

    @property
    def can_be_tested(self) -> bool:
        return len(self.gauges) >= FEWEST_TO_TEST

    @cached_property
    def estimator(self) -> Estimator:
        return self._fit(np.arange(len(self.gauges)), np.arange(len(self.kinds)))

    @cached_property
    def _ungauged_rows(self) -> Integers:
        basins = self.validation.basins
        return basins.region.sample[basins.smallest(self.gauges)[basins.region.sample] < 0]

    @cached_property
    def _ungauged(self) -> Estimates:
        """The estimates at a sample of the ungauged divides."""
        return self.estimator.estimate(
            self.validation.basins.region.catchments(self._ungauged_rows)
        )

    @cached_property
    def _smoothing(self) -> float:
        """By what factor the squared error at a single divide exceeds that at a whole basin.

        No gauge can show this. A basin's mean may smooth errors not at all, or as much as it does
        the attributes' variance, so this is the geometric mean of the two.
        """
        basins, kriging = self.validation.basins, self.estimator.kriging
        own = basins.smallest(self.gauges)
        rows = basins.region.sample[own[basins.region.sample] >= 0]
        if not len(rows):
            return 1.0
        within = basins.region.catchments(rows).features - basins.catchments.features[own[rows]]
        relevance = kriging.covariance.stretch**2
        between = kriging.gauges.features.var(axis=0) @ relevance
        return float(np.sqrt(1 + (within**2).mean(axis=0) @ relevance / (between + 1e-9)))

    @cached_property
    def are_divides_far(self) -> bool:
        """Whether the ungauged divides lie further from the gauges than these do from another."""
        return lie_further(self._ungauged.distances, self.tests.distances[self.tests.rounds == 0])

    @cached_property
    def splits(self) -> list[Split]:
        kriging = self.estimator.kriging
        apart = np.empty((len(self.gauges),) * 2, np.float32)
        for rows, covariances, _ in kriging.covariances(kriging.gauges):
            apart[rows] = kriging.unlikeness(covariances)
        basins, seed = self.validation.basins, self.validation.seed
        is_unlike = basins.region.lie_beyond(
            self._ungauged_rows, basins.components[self.gauges], basins.usual_distance(self.gauges)
        )
        return make_splits(apart, self.families, self._ungauged.distances, is_unlike, seed)

    @cached_property
    def tests(self) -> Tests:
        catchments = self.validation.basins.catchments.take(self.gauges)
        whole = self.estimator.release_inverse()

        def hold_out(number: int) -> Tests:
            round, tested, trained_on, distances = self.splits[number]
            found = np.full((3, len(tested), len(self.kinds)), np.nan)
            if len(columns := np.flatnonzero(~np.isnan(self.values[trained_on]).all(axis=0))):
                truth = self.values[np.ix_(tested, columns)]
                estimator = self._fit(trained_on, columns, whole)
                found[..., columns] = estimator.test(catchments.take(tested), truth)
            ground = to_nearest(catchments.places[tested], catchments.places[trained_on])
            each = np.ones(len(tested), np.int64)
            return Tests(tested, round * each, number * each, distances, ground, *found)

        run = thread_map if len(self.gauges) <= _MOST_FOR_THREADS else map
        parts = run(hold_out, range(len(self.splits)))
        return Tests(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def weights(self) -> Floats:
        """The share of the divides that each test stands for."""
        return matching_weights(self.tests.distances, self._ungauged.distances, len(self.gauges))

    def widening(self) -> Widening:
        """What the ranges need far from the donors, and at single divides."""
        distances, factors = self._at_basins()
        return Widening(distances, factors * np.sqrt(self._smoothing))

    def _at_basins(self, without: Integers | None = None) -> Widening:
        """What the tests far from the donors needed, leaving out those of some gauges."""
        tests, factors = self.tests, [np.ones(len(self.kinds))]
        distances = [np.median(tests.distances[tests.rounds == 0])]
        is_used = ~np.isin(tests.gauges, [] if without is None else without)
        for round in range(1, tests.rounds.max() + 1):
            rows = is_used & (tests.rounds == round)
            distances.append(np.median(tests.distances[rows]))
            needed = pd.DataFrame(tests.factors[rows]).quantile(_FAR_COVERAGE)
            factors.append(_FAR_FACTOR * needed.to_numpy())
        return Widening(np.maximum.accumulate(distances), np.fmax.accumulate(factors))

    def held_out(self, others: Integers) -> tuple[Integers, Floats, Floats]:
        """These gauges and some that are no donors, each estimated without its own family.

        Also each one's distance on the ground from the nearest gauge that it was estimated from.
        """
        basins, tests = self.validation.basins, self.tests
        first = tests.rounds == 0
        parts = [
            (self.gauges[tests.gauges[first]], tests.estimates[first], tests.on_the_ground[first])
        ]
        # Another gauge goes with the fold of the donor that it shares most of its basin with.
        shared, folds = basins.areas[others] @ basins.areas[parts[0][0]].T, np.full(len(others), -1)
        if shared.nnz:
            folds = np.where(shared.sum(axis=1) > 0, tests.splits[first][shared.argmax(axis=1)], -1)
        for fold in np.unique(folds):
            rows = np.arange(len(self.gauges)) if fold < 0 else self.splits[fold].trained_on
            columns = np.flatnonzero(~np.isnan(self.values[rows]).all(axis=0))
            estimator = self.estimator if fold < 0 else self._fit(rows, columns)
            some = basins.catchments.take(others[folds == fold])
            values = np.full((len(some.places), len(self.kinds)), np.nan)
            values[:, columns] = estimator.estimate(some).values
            ground = to_nearest(some.places, estimator.kriging.gauges.places)
            parts.append((others[folds == fold], values, ground))
        gauges, values, ground = map(np.concatenate, zip(*parts, strict=True))
        return gauges, values, ground

    def simpler(self, targets: Floats) -> Iterator[tuple[Method, Floats]]:
        """Each simpler method's (tests, columns), from (gauges, columns). A gap is a whole row."""
        is_known, splits = ~np.isnan(targets[:, 0]), self.tests.splits
        targets = np.nan_to_num(targets)
        known = [split.trained_on[is_known[split.trained_on]] for split in self.splits]
        means = np.array([targets[rows].sum(axis=0) / max(len(rows), 1) for rows in known])
        yield ONE_FOR_ALL, means[splits]

        for count, all_shares in self.validation.cluster_shares.items():
            shares, estimates = all_shares[self.gauges], []
            for split, rows, mean in zip(self.splits, known, means, strict=True):
                # A cluster without a gauge takes the mean of all.
                sums = shares[rows].T @ targets[rows] + 1e-9 * mean
                by_cluster = sums / (shares[rows].sum(axis=0)[:, None] + 1e-9)
                estimates.append(shares[split.tested] @ by_cluster)
            yield Method("cluster_means", count), np.vstack(estimates)

        for name, count, order, distances in self._neighbours:
            is_donor = is_known[order] & np.isfinite(distances)
            is_donor &= is_donor.cumsum(axis=1) <= count
            # On CAMELS, inverse squares serve ten donors better than equal or inverse weights.
            weights = is_donor / distances.clip(1e-9, 1e9) ** 2
            sums = np.einsum("gn,gnc->gc", weights, targets[order])
            total = weights.sum(axis=1, keepdims=True)
            yield Method(name), np.where(total, sums / total.clip(1e-300), means[splits])

    def skill(self, formulation: str) -> pd.DataFrame:
        """R² on each variable's own scale, or the share of right classes, for every method."""
        rows = []
        for n, name in enumerate(self.names if self.can_be_tested else []):
            values, estimate = self.values[self.tests.gauges, n], self.tests.estimates[:, n]
            is_tested = ~np.isnan(values + estimate)
            if len(np.unique(values[is_tested])) < 2:
                continue
            weights = (self.weights + 1e-12) * is_tested
            weights, count = weights / weights.sum(), len(np.unique(self.tests.gauges[is_tested]))
            scale = fit_scale(self.values[:, n], self.kinds[n])
            truth = scale.forward(self.values[:, n])
            guesses = {KRIGING: scale.forward(estimate), **dict(self.simpler(truth))}
            squares = {
                method: np.nan_to_num((guess - truth[self.tests.gauges])[:, 0] ** 2)
                for method, guess in guesses.items()
            }
            at_divides = (self._smoothing - 1) * squares[KRIGING]
            squares = {method: each + at_divides for method, each in squares.items()}
            for method, guess in guesses.items():
                skill, margin, coverage = np.nan, np.nan, np.nan
                if isinstance(scale, ClassScale):
                    measure, skill = "accuracy", weights @ (scale.back(guess) == values)
                else:
                    variance = self._variance(n, weights @ squares[KRIGING])
                    measure, skill = _MEASURES[scale.name], 1 - weights @ squares[method] / variance
                    if method == KRIGING:
                        coverage = weights @ self._is_in_range[:, n]
                        margin = self._margin(n, squares[method], weights)
                rows.append((name, formulation, *method, measure, skill, coverage, count, margin))
        return pd.DataFrame(rows, columns=COLUMNS)

    def _variance(self, variable: int, error: float) -> float:
        """A variable's variance among the ungauged divides, given its mean squared error there.

        That of the gauges serves if they lie among the divides. Other country may vary far more or
        far less, which shows in the estimates: the truth is those plus their errors.
        """
        if not self.are_divides_far:
            # Every scale gives the gauges a variance of 1.
            return 1 + error * (1 - 1 / self._smoothing)
        estimates = self.estimator.scales[variable].forward(self._ungauged.values[:, variable])
        return float(estimates.var()) + _UNSHARED * error + 1e-12

    def _margin(self, variable: int, squares: Floats, weights: Floats) -> float:
        """How far the R² may be off: twice its standard error, and more for what is untested."""
        tests, groups = self.tests, self.families.copy()
        groups[tests.gauges[tests.rounds == 1]] = tests.splits[tests.rounds == 1]
        groups = np.unique(groups, return_inverse=True)[1][tests.gauges]
        error = float(weights @ squares)
        worse = error + standard_error(squares, weights, groups)
        unexplained, more = (each / self._variance(variable, each) for each in (error, worse))
        untested = self.are_divides_far + 1 - 1 / self._smoothing
        return 2 * (more - unexplained) + _UNTESTED_MARGIN * untested * unexplained

    @cached_property
    def _is_in_range(self) -> Flags:
        """(tests, variables), for ranges that were sized without the tested gauges."""
        tests, allowed = self.tests, np.empty(self.tests.factors.shape)
        for number, split in enumerate(self.splits):
            widening = self._at_basins(without=split.tested)
            for n in range(len(self.kinds)):
                allowed[tests.splits == number, n] = widening.at(split.distances, n)
        return (tests.factors <= allowed) & (tests.is_beyond == 0)

    @cached_property
    def _neighbours(self) -> list[tuple[str, int, Integers, Floats]]:
        """Each donor method, its number of donors, and the nearest gauges for each test."""
        from scipy.spatial.distance import cdist  # slow to import

        def nearest(points: Floats, metric: str) -> tuple[Integers, Floats]:
            orders, found = [], []
            for _, tested, trained_on, _ in self.splits:
                between = cdist(points[tested], points[trained_on], metric)
                # Keep a hundred neighbours, because some may lack the variable.
                distances = np.full((len(tested), max(len(trained_on), 100)), np.inf)
                distances[:, : len(trained_on)] = np.nan_to_num(between, nan=1e300)
                kept = np.sort(distances.argpartition(99, axis=1)[:, :100])
                distances = np.take_along_axis(distances, kept, axis=1)
                order = distances.argsort(axis=1, kind="stable")
                orders.append(trained_on.take(np.take_along_axis(kept, order, 1), mode="clip"))
                found.append(np.take_along_axis(distances, order, axis=1))
            return np.vstack(orders), np.vstack(found)

        basins = self.validation.basins
        by_gower = nearest(basins.gower_features[self.gauges], "cityblock")
        methods = [("gower_1_donor", 1, *by_gower), ("gower_10_donors", 10, *by_gower)]
        if not np.isnan(places := basins.catchments.places[self.gauges]).all():
            methods.insert(0, ("nearest_gauge", 1, *nearest(places, "euclidean")))
        return methods

    def _fit(self, rows: Integers, columns: Integers, whole: Inverse | None = None) -> Estimator:
        """``whole`` is the inverse from the fit to all the gauges, if it is still at hand."""
        basins = self.validation.basins
        shares = len(rows) < len(self.gauges) >= _FEWEST_TO_SHARE
        # With over a third of the gauges left out, a new inverse costs about as little.
        is_most = shares and 3 * len(rows) > 2 * len(self.gauges)
        return Estimator(
            basins.catchments.take(self.gauges[rows]),
            self.values[np.ix_(rows, columns)],
            [self.kinds[column] for column in columns],
            basins.region.attributes,
            self.families[rows],
            self.validation.seed,
            self.estimator.kriging.covariance if shares else None,
            inverse=whole.among(rows) if whole and is_most else None,
        )


_MEASURES = {"linear": "r2", "logarithm": "r2_of_logarithms", "ranks": "r2_of_ranks"}
