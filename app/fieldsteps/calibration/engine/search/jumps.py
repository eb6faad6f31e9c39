"""How DREAM's chains move: by differences between points in an archive of their past.

This is DREAM(ZS) (ter Braak and Vrugt 2008; Vrugt 2016), whose constants are used unless a comment
says otherwise.
"""

from typing import Protocol

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.calibration.engine.search.problem import Problem

#: The shares of the parameters that a jump may move.
_CROSSOVERS = np.array([1 / 3, 2 / 3, 1])
_SNOOKER_SHARE = 0.1
#: The share of jumps that are one whole difference, which can reach another mode.
_WHOLE_SHARE = 0.2
#: Near the best rate for a random walk (Roberts, Gelman and Gilks 1997).
_WANTED_ACCEPTANCE = 0.2


class Guide(Protocol):
    """A source of better jumps, which knows more of the density's shape than differences do."""

    #: The share of generations that it leads. The others free a chain from where it is wrong.
    share: float
    #: Whether its jumps bend with the density.
    follows_ridges: bool
    #: The generations that must pass before it can learn.
    wait: float

    def learn(self, archive: Floats) -> bool:
        """Learn from the archive, and say whether there are jumps to propose."""

    def propose(self, points: Floats) -> tuple[Floats, Floats]:
        """New points, and the logarithms of their Hastings ratios."""


class Chains:
    """The chains' present points, and the Metropolis steps between them."""

    def __init__(
        self, problem: Problem, random: np.random.Generator, points: Floats, costs: Floats
    ) -> None:
        self.problem, self.random = problem, random
        #: A cost is minus the log density.
        self.points, self.costs = points, costs
        self.accepted = 0
        self._crossover_odds = np.full(3, 1 / 3)
        self._distances, self._tries = np.zeros(3), np.ones(3)
        #: Multiplies the usual jump rate, which is too long for a curved density.
        self._shortening, self._recent_acceptance = 1.0, _WANTED_ACCEPTANCE

    def advance(self, generations: int, archive: Floats, guide: Guide | None) -> Floats:
        """Returns generations by chains by the parameters and then the log density."""
        random, (count, size) = self.random, self.points.shape
        shape, spread = (generations, count), archive.std(axis=0) + 1e-12 * self.problem.span
        first, second, pivots = archive[random.integers(len(archive), size=(3, *shape))]
        differences = first - second
        crossovers = random.choice(3, shape, p=self._crossover_odds)
        whole = random.random(shape) < _WHOLE_SHARE
        jumps = np.where(whole[..., None], 1, self._jump_rates(crossovers)) * differences
        jumps += (jumps != 0) * 1e-6 * spread * random.standard_normal(jumps.shape)
        guided = random.random(generations) < (guide.share if guide else 0)
        snooker = random.random(generations) < _SNOOKER_SHARE
        allowances = random.standard_exponential(shape)

        visited, taken = np.empty((*shape, size + 1)), np.empty(shape, bool)
        for now in range(generations):
            if guide and guided[now]:
                trial, log_ratio = guide.propose(self.points)
            elif snooker[now]:
                trial, log_ratio = self._snooker(pivots[now], differences[now], spread)
            else:
                trial, log_ratio = self.points + jumps[now], np.zeros(count)
            # A jump past a bound is refused: mirroring it would bias correlated parameters.
            costs = self.problem(trial)
            taken[now] = moves = costs < self.costs + log_ratio + allowances[now]
            self.points[moves], self.costs[moves] = trial[moves], costs[moves]
            visited[now, :, :-1], visited[now, :, -1] = self.points, -self.costs

        self.accepted += int(taken.sum())
        if (usual := ~(whole | (guided | snooker)[:, None])).any():
            distances = taken[usual] * ((jumps[usual] / spread) ** 2).sum(axis=1)
            self._distances += np.bincount(crossovers[usual], distances, 3)
            self._tries += np.bincount(crossovers[usual], minlength=3)
            self._recent_acceptance = float(taken[usual].mean())
        return visited

    def adapt(self) -> None:
        """Favour the crossover rates that jump furthest, and shorten jumps if few are accepted."""
        change = np.exp(2 * (self._recent_acceptance - _WANTED_ACCEPTANCE))
        self._shortening = float(np.clip(self._shortening * change, 0.05, 1))
        reach = self._distances / self._tries + 1e-300
        self._crossover_odds = 0.05 + 0.85 * reach / reach.sum()

    def recall_outliers(self, mean_log_density: Floats) -> None:
        """Move each chain whose density lags far behind to where another one is."""
        levels = np.maximum(mean_log_density, -1e300)
        first, third = np.percentile(levels, [25, 75])
        behind = levels < first - 2 * (third - first)
        others = self.random.choice(np.flatnonzero(~behind), behind.sum())
        self.points[behind], self.costs[behind] = self.points[others], self.costs[others]

    def _jump_rates(self, crossovers: Integers) -> Floats:
        """What each parameter's difference is multiplied by: 0 if it is to stay."""
        draws = self.random.random((*crossovers.shape, self.problem.size))
        moved = draws < _CROSSOVERS[crossovers, None]
        moved |= draws == draws.min(axis=2, keepdims=True)
        rates = 2.38 / np.sqrt(2 * moved.sum(axis=2, keepdims=True))
        # Shortening by varied amounts suits a density that is narrower in some places.
        rates *= self._shortening ** self.random.uniform(0, 2, rates.shape)
        return moved * rates * self.random.uniform(0.95, 1.05, rates.shape)

    def _snooker(
        self, pivots: Floats, differences: Floats, spread: Floats
    ) -> tuple[Floats, Floats]:
        """Move along the line to an archived point, by a difference projected onto that line."""
        line = (self.points - pivots) / spread
        along = (line * differences / spread).sum(axis=1) / ((line**2).sum(axis=1) + 1e-300)
        along *= self.random.uniform(1.2, 2.2, len(along))
        log_ratio = (self.problem.size - 1) * np.log(np.abs(1 + along) + 1e-300)
        return self.points + along[:, None] * (self.points - pivots), log_ratio
