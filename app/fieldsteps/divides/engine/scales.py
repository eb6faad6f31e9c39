"""The scales on which parameters and signatures are averaged, and the way back from them."""

from typing import Literal, NamedTuple, Self

import numpy as np

from fieldsteps.arrays import Floats

#: A parameter is an ``amount``, a signature goes by ``rank``, and a switch is a ``class``.
Kind = Literal["amount", "rank", "class"]
#: Values closer than this share of their range are all but equal.
_ALL_BUT_EQUAL = 0.01
#: Values that correlate with their ranks this well are evenly spread. Ranking only adds noise.
_EVENLY_SPREAD = 0.99


class NumberScale(NamedTuple):
    """A rising map from values to positions of mean 0 and variance 1. It ends where they do."""

    name: Literal["linear", "logarithm", "ranks"]
    #: The corners of the map. On the scale of logarithms, the levels are logarithms.
    levels: Floats
    positions: Floats
    lowest: float
    highest: float

    @classmethod
    def fit(cls, values: Floats, kind: Kind) -> Self:
        """Amounts go by their logarithm where that is the less skewed. NaN is a gap."""
        values = values[~np.isnan(values)]
        ends = float(values.min()), float(values.max())
        if kind == "rank":
            levels, counts = np.unique(values, return_counts=True)
            ranks = counts.cumsum() - counts / 2
            positions = _standardised(ranks, np.repeat(ranks, counts))
            if counts @ (positions * _standardised(levels, values)) < _EVENLY_SPREAD * len(values):
                return cls("ranks", levels, positions, *ends)
        is_logged = (
            kind == "amount" and ends[0] > 0 and _skew(np.log(values)) < _skew(values) - 1e-6
        )
        values = np.log(values) if is_logged else values
        levels = np.array([values.min(), values.max()])
        name: Literal["linear", "logarithm"] = "logarithm" if is_logged else "linear"
        return cls(name, levels, _standardised(levels, values), *ends)

    def keeping_ties(self, values: Floats) -> Self:
        """A scale on which an estimate that is all but equal to a shared value is that value.

        Where most streams never run dry, most estimates of the dry days should be exactly 0.
        """
        if self.name != "ranks":
            return self
        is_shared = np.unique(values[~np.isnan(values)], return_counts=True)[1] > 1
        is_narrow = np.diff(self.levels) < _ALL_BUT_EQUAL * (self.highest - self.lowest)
        gaps = np.flatnonzero(is_narrow & (is_shared[:-1] | is_shared[1:]))
        middles = (self.positions[gaps] + self.positions[gaps + 1]) / 2
        positions = np.concatenate([self.positions, middles, middles + 1e-9])
        levels = np.concatenate([self.levels, self.levels[gaps], self.levels[gaps + 1]])
        return self._replace(levels=np.sort(levels), positions=np.sort(positions))

    def forward(self, values: Floats) -> Floats:
        """(values, 1)"""
        positions = np.interp(self._levels_of(values), self.levels, self.positions)
        return np.where(np.isnan(values), np.nan, positions)[:, None]

    def back(self, positions: Floats) -> Floats:
        levels = np.interp(positions[:, 0], self.positions, self.levels)
        values = np.exp(levels) if self.name == "logarithm" else levels
        return values.clip(self.lowest, self.highest)

    def misses(self, positions: Floats, values: Floats) -> Floats:
        """How far each position must move for ``back`` to reach the value, which is a donor's."""
        levels = self._levels_of(values)
        first = last = self.forward(values)[:, 0]
        if self.name == "ranks":
            first = self.positions[self.levels.searchsorted(levels, "left")]
            last = self.positions[self.levels.searchsorted(levels, "right") - 1]
        below = np.where(values > self.lowest, first - positions, 0)
        above = np.where(values < self.highest, positions - last, 0)
        return np.maximum(below, above).clip(0)

    def _levels_of(self, values: Floats) -> Floats:
        return np.log(values) if self.name == "logarithm" else values


class ClassScale(NamedTuple):
    """A column for each class, whose estimate is its probability. The likeliest class wins."""

    codes: Floats
    shares: Floats

    @classmethod
    def fit(cls, values: Floats) -> Self:
        codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        return cls(codes, counts / counts.sum())

    @property
    def name(self) -> str:
        return "classes"

    def forward(self, values: Floats) -> Floats:
        """(values, classes). Doubling gives an even switch a variance of 1."""
        centred = 2 * ((values[:, None] == self.codes) - self.shares)
        return np.where(np.isnan(values)[:, None], np.nan, centred)

    def back(self, positions: Floats) -> Floats:
        return self.codes[(positions / 2 + self.shares).argmax(axis=1)]


def fit_scale(values: Floats, kind: Kind) -> NumberScale | ClassScale:
    return ClassScale.fit(values) if kind == "class" else NumberScale.fit(values, kind)


def _standardised(levels: Floats, values: Floats) -> Floats:
    return (levels - values.mean()) / values.std() if np.ptp(values) else np.zeros(len(levels))


def _skew(values: Floats) -> float:
    return abs(float((_standardised(values, values) ** 3).mean()))
