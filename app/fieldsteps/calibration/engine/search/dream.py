"""DREAM: differential evolution adaptive Metropolis (Vrugt 2016)."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.search.chains import (
    CONVERGED_BELOW,
    effective_size,
    gelman_rubin,
    minimum_samples,
)
from fieldsteps.calibration.engine.search.problem import Problem, require_count, require_positive
from fieldsteps.progress import stage

GENERATIONS_PER_UNIT = 10_000
#: Generations between checks.
_BLOCK = 100
_CROSSOVERS = np.array([1 / 3, 2 / 3, 1])
_MOST_PAIRS = 3
_WANTED_ACCEPTANCE = 0.2
_MOST_AFTER_FAILURE = 10_000


@dataclass(frozen=True)
class Posterior:
    """Samples from a density, and how far to trust them."""

    #: One sample a row, generation by generation.
    samples: Floats
    log_densities: Floats
    #: At the last check, for each parameter.
    r_hat: Floats
    #: ``success``, ``partial`` or ``failed``.
    verdict: str
    effective_size: Floats
    #: The point of highest density that was seen.
    x: Floats
    chains: int
    acceptance: float
    nfev: int
    #: Rows of generations so far and the largest R̂ then.
    history: Floats


def sample(
    log_density: Callable[[Floats], Any],
    bounds: ArrayLike,
    seed: int = 0,
    *,
    vectorized: bool = False,
    plausible: ArrayLike | None = None,
    valid: Callable[[Floats], Any] | None = None,
    generations: float = 5,
    chains: int | None = None,
) -> Posterior:
    """Sample a density within bounds. The shared arguments are those of ``minimize``.

    Chains start from a normal distribution on the plausible ranges, and run for at most
    ``generations`` × 10,000 generations. Samples count from the check after which every R̂ stayed
    below 1.2. The verdict is success with the recommended minimum of them, partial with a tenth
    of it, and otherwise failed. At most twice the minimum are returned.
    """
    problem = Problem(log_density, bounds, plausible, valid, vectorized, sign=-1)
    # Whole multiples of 16 suit functions that run in the lanes of a processor's vectors.
    chains = 16 * -(-problem.size // 8) if chains is None else chains
    require_count("seed", seed, 0)
    require_count("chains", chains, 2 * _MOST_PAIRS + 1)
    require_positive("generations", generations)
    blocks = max(1, round(generations * GENERATIONS_PER_UNIT / _BLOCK))
    minimum, per_block = minimum_samples(problem.size), _BLOCK * chains
    walkers = _Walkers(problem, np.random.default_rng(seed), chains)
    # Only each block's moments are needed for R̂, so memory does not grow with the run.
    recent: deque[Floats] = deque(maxlen=max(2 * minimum, _MOST_AFTER_FAILURE) // per_block + 1)
    means, variances, history = [], [], []
    good_checks = converged = 0
    with stage("Sampling with DREAM", blocks) as advance:
        for done in range(1, blocks + 1):
            recent.append(block := walkers.advance())
            with np.errstate(invalid="ignore"):  # a chain may not have found a valid point yet
                means.append(block.mean(axis=0))
                variances.append(block.var(axis=0))
                latter = np.array(means[done // 2 :])
                within = np.mean(variances[done // 2 :], axis=0) + latter.var(axis=0)
            mean = latter.mean(axis=0)
            r_hat = gelman_rubin(mean[:, :-1], within[:, :-1], _BLOCK * len(latter))
            history.append((done * _BLOCK, r_hat.max()))
            good_checks = good_checks + 1 if r_hat.max() < CONVERGED_BELOW else 0
            converged = max(good_checks - 1, 0) * per_block
            advance(1)
            if converged >= max(2 * minimum, 1500 * problem.size):
                break
            if not good_checks:  # adapting later would bias the samples that count
                walkers.adapt()
                walkers.recall_outliers(block[:, :, -1].mean(axis=0))

    verdict = "success" if converged >= minimum else "partial"
    kept = min(converged, 2 * minimum)
    if converged < minimum / 10:
        verdict, kept = "failed", min(done * per_block // 10, _MOST_AFTER_FAILURE)
    tail = np.concatenate(recent)[-max(kept // chains, 2) :]
    rows = tail.reshape(-1, problem.size + 1)
    return Posterior(
        samples=rows[:, :-1],
        log_densities=rows[:, -1],
        r_hat=r_hat,
        verdict=verdict,
        effective_size=effective_size(tail[:, :, :-1]),
        x=problem.best_point,
        chains=chains,
        acceptance=walkers.accepted / (done * per_block),
        nfev=problem.evaluations,
        history=np.array(history),
    )


class _Walkers:
    """The chains' present points, and the moves between them."""

    def __init__(self, problem: Problem, random: np.random.Generator, count: int) -> None:
        self.problem, self.random = problem, random

        def draw(number: int) -> Floats:
            normal = random.normal(0.5, 1 / 3, (number, problem.size))
            return problem.fold(problem.corner + problem.span * normal)

        self.points, self.costs = problem.populate(count, draw, None)
        self.crossover_odds = np.full(3, 1 / 3)
        self.jumps, self.tries = np.zeros(3), np.ones(3)
        self.accepted = 0
        #: Multiplies the usual jump rate, which is too bold for a curved density.
        self.boldness, self.recent_acceptance = 1.0, 0.0

    def advance(self) -> Floats:
        """Run a block. Returns generations by chains by the parameters and the log density."""
        random, (count, size) = self.random, self.points.shape
        shape = (_BLOCK, count)
        # Each chain's jump is a sum of differences between other chains, taken in random order.
        others = (random.random((*shape, count)) + np.eye(count)).argsort(axis=2)
        pairs = random.integers(1, _MOST_PAIRS + 1, (*shape, 1))
        crossover = random.choice(3, shape, p=self.crossover_odds)
        luck = random.random((*shape, size))
        moved = (luck < _CROSSOVERS[crossover, None]) | (luck == luck.min(axis=2, keepdims=True))
        # One jump in five is a single, whole difference, which can reach another mode.
        whole = random.random((*shape, 1)) < 0.2
        moved, pairs = moved | whole, np.where(whole, 1, pairs)
        usual = 2.38 / np.sqrt(2 * pairs * moved.sum(axis=2, keepdims=True))
        rate = np.where(whole, 1, usual * self.boldness ** random.uniform(0, 2, usual.shape))
        stretch = moved * rate * random.uniform(0.95, 1.05, moved.shape)
        jitter = moved * 1e-9 * self.problem.span * random.standard_normal(moved.shape)
        place = np.arange(2 * _MOST_PAIRS)
        signs = np.where(place < 2 * pairs, (-1.0) ** place, 0)[:, :, None]
        allowance = random.standard_exponential(shape)

        block, before = np.empty((*shape, size + 1)), self.points.copy()
        for now in range(_BLOCK):
            difference = (signs[now] @ self.points[others[now, :, : len(place)]])[:, 0]
            # A jump past a bound is refused: mirroring it would bias correlated parameters.
            trial = self.points + stretch[now] * difference + jitter[now]
            costs = self.problem(trial)
            taken = costs < self.costs + allowance[now]
            self.points[taken], self.costs[taken] = trial[taken], costs[taken]
            self.accepted += int(taken.sum())
            block[now, :, :-1], block[now, :, -1] = self.points, -self.costs

        steps = np.diff(block[:, :, :-1], axis=0, prepend=before[None])
        distance = ((steps / (self.points.std(axis=0) + 1e-300)) ** 2).sum(axis=2)
        partial = ~whole[:, :, 0]
        self.recent_acceptance = float((distance[partial] > 0).mean())
        self.jumps += np.bincount(crossover[partial], np.minimum(distance[partial], 100), 3)
        self.tries += np.bincount(crossover[partial], minlength=3)
        return block

    def adapt(self) -> None:
        """Favour the crossover rates that jump furthest, and shorten jumps if few are accepted."""
        change = np.exp(2 * (self.recent_acceptance - _WANTED_ACCEPTANCE))
        self.boldness = float(np.clip(self.boldness * change, 0.1, 1))
        reach = self.jumps / self.tries + 1e-300
        self.crossover_odds = 0.05 + 0.85 * reach / reach.sum()

    def recall_outliers(self, mean_log_density: Floats) -> None:
        """Move each chain that lags far behind to where another one is."""
        levels = np.maximum(mean_log_density, -1e300)
        first, third = np.percentile(levels, [25, 75])
        behind = levels < first - 2 * (third - first)
        guides = self.random.choice(np.flatnonzero(~behind), behind.sum())
        self.points[behind], self.costs[behind] = self.points[guides], self.costs[guides]
