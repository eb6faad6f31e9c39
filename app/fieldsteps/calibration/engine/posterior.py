"""Sampling one structure's posterior with DREAM.

The chains move in normal scores of each parameter's place between its bounds. There the flat prior
is a standard normal, and no jump is lost to a bound.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.model.noise import independent_readings, log_likelihood
from fieldsteps.calibration.engine.objective import Misfit
from fieldsteps.calibration.engine.search.dream import Posterior, run_chains
from fieldsteps.calibration.engine.search.emulator import EmulatorGuide
from fieldsteps.calibration.engine.search.jumps import Chains
from fieldsteps.calibration.engine.search.problem import Problem

_CHAINS = 32
#: Scores beyond this have a prior probability of two in a billion.
_FURTHEST = 6.0
#: A difference in scores that is large enough for a model in single precision.
_DIFFERENCE = 2e-3


def sample_posterior(misfit: Misfit, best: Floats, seed: int, generations: float) -> Posterior:
    """Sample every free parameter, from chains that start around the optimum ``best``."""
    random, (low, high) = np.random.default_rng(seed), misfit.space.physical.T
    # Least squares would count correlated residuals as independent evidence. The noise-weighted
    # objective allows for the correlation already.
    readings: float = len(misfit.task.days)
    if not misfit.task.noise_weighted:
        readings = independent_readings(
            misfit.terms(best[None])[0][: len(misfit.task.days)], misfit.task.days
        )

    def parameters(scores: Floats) -> Floats:
        return low + (high - low) * ndtr(scores)

    def terms(scores: Floats) -> Floats:
        return misfit.terms(parameters(scores))

    guide = EmulatorGuide(terms, readings, random)
    problem = Problem(guide.cost, [(-_FURTHEST, _FURTHEST)] * len(best), None, None, True)
    # A parameter on its bound has no finite score, so it starts just inside.
    centre = ndtri(np.clip((best - low) / (high - low), 1e-3, 1 - 1e-3))
    archive = random.multivariate_normal(centre, _covariance(terms, centre, readings), 32 * _CHAINS)
    archive[0] = centre
    costs = problem(archive)
    # Most of these fall off the curved ridge, so the chains start from the best eighth.
    starts = np.resize(np.argsort(costs)[: np.isfinite(costs).sum()][: 4 * _CHAINS : 4], _CHAINS)
    chains = Chains(problem, random, archive[starts], costs[starts])
    found = run_chains(chains, archive, generations, guide)
    squares = np.exp((-2 * found.log_densities - (found.samples**2).sum(axis=1)) / readings)
    samples, likelihoods = parameters(found.samples), log_likelihood(squares, readings)
    return replace(found, samples=samples, log_densities=likelihoods, x=samples[squares.argmin()])


def _covariance(terms: Callable[[Floats], Floats], centre: Floats, readings: float) -> Floats:
    """The posterior's covariance if the model were linear, from its curvature at the optimum."""
    rows = terms(np.vstack([centre, centre + _DIFFERENCE * np.eye(len(centre))]))
    slopes = np.nan_to_num(rows[1:] - rows[0]) / _DIFFERENCE
    variance = max(rows[0] @ rows[0], 1e-12) / readings
    return np.linalg.inv(slopes @ slopes.T / variance + np.eye(len(centre)))
