"""Estimates for ungauged catchments, with ranges and donors: kriging, blended with a forest."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Codes, Flags, Floats, Integers, Singles
from fieldsteps.divides.engine.constraints import Constraints
from fieldsteps.divides.engine.forest import Forest, Trees
from fieldsteps.divides.engine.inverse import Inverse
from fieldsteps.divides.engine.kriging import Covariance, Kriging, Locations
from fieldsteps.divides.engine.scales import ClassScale, Kind, NumberScale, fit_scale

#: The share of values that a range should hold.
COVERAGE = 0.9
#: NOAA's regionalization tools keep this many donors for each divide.
DONORS = 3
#: The forest finds thresholds that kriging smooths over, and is steadier on noisy targets. Its
#: share is this times the variance that kriging leaves unexplained. That added skill on every set
#: of basins in benchmarks/regionalization.py.
_FOREST_SHARE = 0.6
#: No test says how wide a range must be beyond the tested distances. In simulations this held 85%.
_UNTESTED = 1.5


class Estimates(NamedTuple):
    """(catchments, variables), but for the donors."""

    values: Floats
    #: NaN for a class.
    lower: Floats
    upper: Floats
    #: (catchments, 3) positions among the gauges, best first, and 1 minus each one's correlation.
    donors: Codes
    unlikeness: Singles
    #: The unlikeness of the most similar gauge, however far off it is on the ground.
    distances: Floats


class Widening(NamedTuple):
    """How much wider the ranges must be far from the donors than among them."""

    #: Rising distances, as in ``Estimates``, and (distances, variables) factors.
    distances: Floats
    factors: Floats

    def at(self, distances: Floats, variable: int) -> Floats:
        return np.interp(distances, self.distances, self.factors[:, variable])


class Estimator:
    """Learns several variables at gauges, and estimates them anywhere.

    Parameters
    ----------
    gauges : Locations
    values : (gauges, variables) array
        NaN is a gap. Every variable needs a value somewhere.
    kinds : the kind of each variable
    attributes : the attribute that each feature encodes, numbered from 0
    families : a number for each gauge, shared by those whose basins overlap
    seed : for the forest
    covariance, trees : those of an earlier fit to the same gauges, if there was one
    inverse : that of the covariance among these gauges, if it is known
    """

    def __init__(
        self,
        gauges: Locations,
        values: Floats,
        kinds: Sequence[Kind],
        attributes: Integers,
        families: Integers,
        seed: int,
        covariance: Covariance | None = None,
        trees: Trees | None = None,
        inverse: Inverse | None = None,
    ) -> None:
        self.values, self.kinds, self.families, self.seed = values, kinds, families, seed
        self.constraints = Constraints.find(values, np.flatnonzero([k != "class" for k in kinds]))
        self.scales = [fit_scale(*pair) for pair in zip(values.T, kinds, strict=True)]
        is_switch = [isinstance(s, ClassScale) and [*s.codes] == [0, 1] for s in self.scales]
        self._exclusive = Constraints.find(values, np.flatnonzero(is_switch)).sums
        parts = [scale.forward(v) for scale, v in zip(self.scales, values.T, strict=True)]
        self._starts = np.cumsum([part.shape[1] for part in parts])[:-1]
        given = np.hstack(parts)
        self.kriging = Kriging.fit(gauges, given, attributes, families, covariance, inverse)
        if covariance is not None:  # only a first fit is followed by tests
            self.release_inverse()
        unexplained = np.nanmean((given - self.kriging.left_out) ** 2, axis=0)
        self._shares = _FOREST_SHARE * (unexplained / (np.nanvar(given, axis=0) + 1e-9)).clip(0, 1)
        rows, targets = _for_forest(gauges), self.kriging.completed
        self.forest = Forest.of(trees or Trees.grow(rows, targets, seed), rows, targets)

        # Each range is as wide as was needed for the gauges, left out in turn (conformal
        # prediction). With too few gauges to tell, it is infinite, which gives the donors' range.
        self._widths = np.full(len(kinds), np.inf)
        spreads = self.kriging.spread(self.kriging.closest)
        for n, left_out in enumerate(np.hsplit(self.kriging.left_out, self._starts)):
            if isinstance(scale := self.scales[n], NumberScale):
                known = ~np.isnan(values[:, n])
                self.scales[n] = scale = scale.keeping_ties(values[:, n])
                misses = np.sort(
                    scale.misses(left_out[known, 0], values[known, n]) / spreads[known]
                )
                if (needed := ceil(COVERAGE * (len(misses) + 1))) <= len(misses):
                    self._widths[n] = misses[needed - 1]

    def release_inverse(self) -> Inverse | None:
        """Give up the kriging's inverse, which takes 800 MB for 10,000 gauges."""
        inverse, self.kriging = self.kriging.inverse, self.kriging._replace(inverse=None)
        return inverse

    def estimate(
        self,
        catchments: Locations,
        reach: float = np.inf,
        widening: Widening | None = None,
        is_untested: Flags | bool = False,
    ) -> Estimates:
        """Donors within ``reach`` on the ground come before all others."""
        parts, closest, donors, likeness = self._positions(catchments, reach)
        spreads, distances = self.kriging.spread(closest), self.kriging.unlikeness(closest[:, 0])
        spreads *= np.where(is_untested, _UNTESTED, 1).reshape(-1, 1)
        values = self._values(parts)
        lower, upper = np.full((2, *values.T.shape), np.nan)
        for n, (scale, part) in enumerate(zip(self.scales, parts, strict=True)):
            if isinstance(scale, NumberScale):
                half = self._widths[n] * spreads
                half *= 1 if widening is None else widening.at(distances, n)[:, None]
                lower[n] = np.minimum(scale.back(part - half), values[:, n])
                upper[n] = np.maximum(scale.back(part + half), values[:, n])
        unlikeness = self.kriging.unlikeness(likeness)
        return Estimates(values, lower.T, upper.T, donors, unlikeness, distances)

    def test(self, catchments: Locations, truth: Floats) -> tuple[Floats, Floats, Floats]:
        """The estimates, and the factor by which each range would just reach the truth.

        Also 1 where the truth is beyond the donors' range, and so beyond any range.
        """
        parts, closest, _, _ = self._positions(catchments, np.inf)
        spreads = self.kriging.spread(closest[:, 0])
        factors, is_beyond = np.full((2, *truth.shape), np.nan)
        for n, (scale, part) in enumerate(zip(self.scales, parts, strict=True)):
            if isinstance(scale, NumberScale):
                known = ~np.isnan(truth[:, n])
                within = truth[known, n].clip(scale.lowest, scale.highest)
                halves = (self._widths[n] * spreads[known]).clip(1e-9)
                factors[known, n] = scale.misses(part[known, 0], within) / halves
                is_beyond[known, n] = within != truth[known, n]
        return self._values(parts), factors, is_beyond

    def _values(self, parts: list[Floats]) -> Floats:
        values = np.array([s.back(part) for s, part in zip(self.scales, parts, strict=True)]).T
        self.constraints.impose(values)
        # Where the same number of switches is on at every gauge, the likeliest ones are.
        for columns, total in self._exclusive:
            chances = np.column_stack([parts[n][:, 1] / 2 for n in columns])
            chances += np.nanmean(self.values[:, columns], axis=0)
            values[:, columns] = (-chances).argsort().argsort() < total
        return values

    def _positions(
        self, catchments: Locations, reach: float
    ) -> tuple[list[Floats], Floats, Codes, Singles]:
        """Each variable on its scale, the highest covariance, and the donors with theirs."""
        kriging, count = self.kriging, len(catchments.features)
        weights = kriging.weights.astype(np.float32)
        positions = np.empty((count, weights.shape[1]), order="F")
        donors = np.empty((count, min(DONORS, len(weights))), np.int32)
        likeness = np.empty(donors.shape, np.float32)
        closest = np.empty((count, 1))
        for rows, covariances, preferences in kriging.covariances(catchments, reach):
            positions[rows], closest[rows, 0] = covariances @ weights, covariances.max(axis=1)
            each = np.arange(len(preferences))
            for rank in range(donors.shape[1]):
                donors[rows, rank] = best = preferences.argmax(axis=1)
                likeness[rows, rank], preferences[each, best] = covariances[each, best], -np.inf
        positions += self._shares * (self.forest.estimate(_for_forest(catchments)) - positions)
        return np.hsplit(positions, self._starts), closest, donors, likeness


def _for_forest(catchments: Locations) -> Singles:
    columns = [catchments.features, np.nan_to_num(catchments.places)]
    return np.ascontiguousarray(np.hstack(columns, dtype=np.float32))
