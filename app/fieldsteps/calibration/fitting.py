"""Calibrating one structure with the chosen scheme."""

from dataclasses import dataclass

import numpy as np

from fieldsteps.calibration.misfit import Misfit, Task
from fieldsteps.calibration.model.noise import independent_readings, log_likelihood
from fieldsteps.calibration.model.simulation import Floats
from fieldsteps.calibration.model.space import Space
from fieldsteps.calibration.model.structure import Structure
from fieldsteps.calibration.search.dream import Posterior, sample
from fieldsteps.calibration.search.gauss_newton import descend, descend_from_many
from fieldsteps.calibration.search.optimise import Minimum, minimize
from fieldsteps.calibration.selection import Trial, thinned
from fieldsteps.calibration.settings import CalibrationSettings

# The schemes need only find the right valley, since Gauss-Newton steps finish the descent.
_TOLERANCE = 1e-3
_DRAWS = 192


@dataclass(frozen=True)
class Fit:
    structure: Structure
    space: Space
    point: Floats
    objective: float
    #: What the scheme reported. None if every parameter was fixed.
    search: Minimum | Posterior | None

    @property
    def posterior(self) -> Posterior | None:
        return self.search if isinstance(self.search, Posterior) else None

    def draws(self) -> Floats:
        """The points to simulate with: the best one, or some spread through the posterior."""
        if self.posterior is None:
            return self.point[None]
        samples = self.posterior.samples
        return samples[np.random.default_rng(0).permutation(len(samples))[:_DRAWS]]


def fit_structure(
    task: Task, trial: Trial, settings: CalibrationSettings, repeat: int, evaluations: int
) -> Fit:
    """Descend from many starts, run the scheme with the best as one of its points, and polish.

    The first repeat's starts are the same for every seed and include the cross-validation's fits.
    Later repeats share nothing with it, so that their agreement is evidence.
    """
    misfit = Misfit(task, trial.structure)
    space = misfit.space
    if not space.names:
        point = np.empty(0)
        return Fit(trial.structure, space, point, float(misfit.objective(point[None])[0]), None)
    seed = int(np.random.SeedSequence([settings.seed, repeat]).generate_state(1)[0])
    rough = misfit if task.noise_weighted else Misfit(thinned(task), trial.structure, space)
    best, finalists = descend_from_many(
        lambda points, _: rough.terms(points),
        space.plausible,
        space.physical,
        np.random.default_rng(seed if repeat else 0),
        schedule=[(16, 10), (6, 40)],
        tolerance=1e-4,
        known=None if repeat or task.noise_weighted else trial.points,
    )
    start, objective = _polish(misfit, best[0])
    region = space.plausible
    if settings.structure == "auto":
        # These structures are large. The scheme starts among the valleys already found.
        margin = 0.05 * np.diff(region)
        region = np.column_stack([finalists.min(axis=0), finalists.max(axis=0)]) + margin * [-1, 1]
        region = np.clip(region, space.physical[:, :1], space.physical[:, 1:])

    search: Minimum | Posterior
    if settings.scheme == "dream":
        # Least squares would count correlated residuals as independent evidence. The
        # noise-weighted objective has the correlation in it already.
        readings: float = len(task.days)
        if not task.noise_weighted:
            readings = independent_readings(misfit.terms(start[None])[0], task.days)
        search = sample(
            lambda points: log_likelihood(misfit.objective(points), readings),
            space.physical,
            seed,
            vectorized=True,
            plausible=region,
            generations=settings.generations,
        )
    else:
        search = minimize(
            misfit.objective,
            space.physical,
            settings.scheme,
            seed,
            vectorized=True,
            plausible=region,
            start=start,
            complexes=settings.complexes,
            restarts=settings.restarts,
            tolerance=_TOLERANCE,
            max_evaluations=evaluations,
        )
    point, polished = _polish(misfit, search.x)
    if polished > objective:
        point, polished = start, objective
    return Fit(trial.structure, space, point, polished, search)


def _polish(misfit: Misfit, point: Floats) -> tuple[Floats, float]:
    space = misfit.space
    scale = np.diff(space.plausible)[:, 0]
    points, costs = descend(
        lambda points, _: misfit.terms(points), point[None], space.physical, scale, 60, 1e-6
    )
    return points[0], float(costs[0])
