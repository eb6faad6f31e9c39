"""DREAM: differential evolution adaptive Metropolis (Vrugt 2016), and when to stop it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.search.chains import (
    CONVERGED_BELOW,
    ThinnedChains,
    effective_size,
    gelman_rubin,
    is_precise,
    minimum_samples,
)
from fieldsteps.calibration.engine.search.jumps import Chains, Guide
from fieldsteps.calibration.engine.search.peaks import PeakGuide
from fieldsteps.calibration.engine.search.problem import Problem, require_count, require_positive
from fieldsteps.progress import stage

# These follow HydroSight.
GENERATIONS_PER_UNIT = 10_000
_CHECK_EVERY = 100
_FEWEST_CHAINS = 7
_SAMPLES_PER_PARAMETER = 1500
_MOST_AFTER_FAILURE = 10_000

#: Generations between updates of the archive, and the most that it holds.
_UPDATE_EVERY, _ARCHIVED = 25, 400
#: Counted generations are thinned to this many, or to twice the minimum, but always to 400 MB.
_COUNTED = 1000
_MOST_NUMBERS = 50_000_000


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
    #: The independent samples that ``samples`` are worth, for each parameter.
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
    """Draw samples from a density with DREAM(ZS) (ter Braak and Vrugt 2008; Vrugt 2016).

    Samples count from the check after which every R̂ has stayed below 1.2. The verdict is
    ``success`` with HydroSight's recommended minimum of them and an effective size of 400 for every
    parameter (far more if it has a long tail), ``partial`` with a tenth of that minimum, and
    otherwise ``failed``.

    Scouts first climb from points all over the plausible ranges, and the chains jump between the
    peaks that those find. Then 10,000 points for each parameter, up to ten, and 10,000 in line
    with those peaks, are tested for slopes that lead elsewhere. A peak so narrow that none of them
    lands on its slopes is missed, so ``success`` speaks only for the peaks that were found.

    Parameters
    ----------
    log_density
        Takes a point and gives the natural logarithm of its density, up to a constant.
    bounds, seed, vectorized, valid
        As for ``minimize``. The density is zero outside the bounds.
    plausible
        Chains start from a normal distribution on these ranges, by default the bounds.
    generations
        The most to run, in units of 10,000. A run that can be called a success stops sooner.
    chains
        At least 7. By default 16 for every 8 parameters.

    Returns
    -------
    Posterior
        The ``verdict``; the ``samples``, one a row, thinned evenly to at most twice the minimum;
        and each parameter's ``r_hat`` and ``effective_size``.

    Examples
    --------
    >>> found = sample(lambda x: -0.5 * ((x[0] - 3) / 2) ** 2, [(-20, 20)])
    >>> found.verdict, round(found.samples.mean()), round(found.samples.std())
    ('success', 3, 2)
    """
    problem = Problem(log_density, bounds, plausible, valid, vectorized, sign=-1)
    # Whole multiples of 16 suit functions that use the processor's vector instructions.
    chains = 16 * -(-problem.size // 8) if chains is None else chains
    require_count("seed", seed, 0)
    require_count("chains", chains, _FEWEST_CHAINS)
    require_positive("generations", generations)
    random = np.random.default_rng(seed)

    def draw(number: int) -> Floats:
        normal = random.normal(0.5, 1 / 3, (number, problem.size))
        return problem.fold(problem.corner + problem.span * normal)

    start = Chains(problem, random, *problem.populate(chains, draw, None))
    guide = PeakGuide(problem, draw, random)
    found = run_chains(start, draw(10 * max(problem.size, chains)), generations, guide)
    if found.verdict == "success" and not guide.is_covered(found.samples):
        return replace(found, verdict="partial")
    return found


def run_chains(chains: Chains, archive: Floats, generations: float, guide: Guide) -> Posterior:
    """Run until success, or the generations are spent. ``archive`` shapes the first jumps."""
    count, size = chains.points.shape
    checks = max(1, round(generations * GENERATIONS_PER_UNIT / _CHECK_EVERY))
    minimum = minimum_samples(size)
    most_counted = min(max(2 * minimum // count, _COUNTED), _MOST_NUMBERS // (size * count) + 2)
    past, counted = ThinnedChains(_ARCHIVED), ThinnedChains(most_counted)
    history, converged, guided, next_training = [], False, False, guide.wait
    enough = max(minimum, _SAMPLES_PER_PARAMETER * size)
    with stage("Sampling with DREAM", checks) as advance:
        for _ in range(checks):
            # Learning ever more rarely leaves the samples unbiased (Chimisov et al. 2018).
            if past.generations >= next_training:
                guided, next_training = guide.learn(archive), 1.25 * past.generations
            for _ in range(_CHECK_EVERY // _UPDATE_EVERY):
                visited = chains.advance(_UPDATE_EVERY, archive, guide if guided else None)
                past.add(visited)
                latter = past.last(0.5)[:, :, :-1]
                archive = latter.reshape(-1, size)
                if converged:
                    counted.add(visited)
                else:  # adapting later would bias the samples that count
                    chains.adapt()
            advance(1)
            r_hat = gelman_rubin(latter)
            history.append((past.generations, r_hat.max()))
            if not (converged := r_hat.max() < CONVERGED_BELOW):
                counted = ThinnedChains(most_counted)
                chains.recall_outliers(visited[:, :, -1].mean(axis=0))
            elif counted.generations * count >= enough:
                if is_precise(counted.last()[:, :, :-1], guide.follows_ridges):
                    break
                enough = int(1.1 * counted.generations * count)  # testing the precision is slow

    if counted.generations * count < minimum / 10:
        verdict, kept = "failed", past.last(0.1)[-max(_MOST_AFTER_FAILURE // count, 2) :]
    else:
        kept = counted.last()
        are_enough = counted.generations * count >= minimum
        succeeded = are_enough and is_precise(kept[:, :, :-1], guide.follows_ridges)
        verdict = "success" if succeeded else "partial"
    if len(kept) > (most := max(2 * minimum // count, 2)):
        kept = kept[np.linspace(0, len(kept) - 1, most).astype(int)]
    rows = kept.reshape(-1, size + 1)
    return Posterior(
        samples=rows[:, :-1],
        log_densities=rows[:, -1],
        r_hat=r_hat,
        verdict=verdict,
        effective_size=effective_size(kept[:, :, :-1]),
        x=chains.problem.best_point,
        chains=count,
        acceptance=chains.accepted / (past.generations * count),
        nfev=chains.problem.evaluations,
        history=np.array(history),
    )
