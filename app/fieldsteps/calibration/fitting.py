"""Calibrating one structure with the chosen scheme."""

from dataclasses import dataclass, replace

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.cross_validation import Trial, thinned
from fieldsteps.calibration.engine.model.bounds import Space
from fieldsteps.calibration.engine.model.noise import independent_readings, log_likelihood
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.calibration.engine.objective import Misfit, Task
from fieldsteps.calibration.engine.search.dream import Posterior, sample
from fieldsteps.calibration.engine.search.levenberg_marquardt import (
    descend,
    descend_from_many,
    identifiable,
)
from fieldsteps.calibration.engine.search.optimise import Minimum, minimize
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
    #: Parameters that were calibrated, but held at their best values while DREAM ran.
    held: tuple[str, ...] = ()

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
    """Descend from many starts, run the scheme, and keep the better of the two, polished.

    A named structure's scheme knows nothing of the descents. Those of ``auto`` are too large for
    that, and their schemes start among the valleys found. The first repeat's descents are the same
    for every seed; later repeats share nothing with it, so that their agreement is evidence.
    """
    misfit, is_auto = Misfit(task, trial.structure), settings.structure == "auto"
    space = misfit.space
    if not space.names:
        point = np.empty(0)
        return Fit(trial.structure, space, point, float(misfit.objective(point[None])[0]), None)
    seed = int(np.random.SeedSequence([settings.seed, repeat]).generate_state(1)[0])
    if is_auto:
        schedule, spread, heads = [(12, 8), (4, 30)], space.plausible, 1000
    else:  # one structure can afford more starts, further afield and on more heads
        schedule = [(int(np.clip(evaluations // 750, 24, 80)), 14), (10, 30)]
        spread, heads = 0.2 * space.plausible + 0.8 * space.physical, 6000
    rough = misfit if task.noise_weighted else Misfit(thinned(task, heads), trial.structure, space)
    best, valleys = descend_from_many(
        lambda points, _: rough.terms(points),
        spread,
        space.physical,
        np.random.default_rng(seed if repeat else 0),
        schedule,
        tolerance=1e-4,
        known=None if repeat or task.noise_weighted else trial.points,
    )
    fit = Fit(trial.structure, space, *_polish(misfit, best), None)
    search: Minimum | Posterior
    if settings.scheme == "dream":
        # Least squares would count correlated residuals as independent evidence. The
        # noise-weighted objective has the correlation in it already.
        readings: float = len(task.days)
        if not task.noise_weighted:
            readings = independent_readings(misfit.terms(fit.point[None])[0], task.days)
        if is_auto:
            fit = _hold_the_unidentifiable(misfit, fit, readings)
            misfit, space = Misfit(task, fit.structure, fit.space), fit.space
        search = sample(
            lambda points: log_likelihood(misfit.objective(points), readings),
            space.physical,
            seed,
            vectorized=True,
            plausible=_around(fit.point[None], space) if is_auto else space.plausible,
            generations=settings.generations,
        )
    else:
        search = minimize(
            misfit.objective,
            space.physical,
            settings.scheme,
            seed,
            vectorized=True,
            plausible=_around(np.vstack([valleys, fit.point]), space)
            if is_auto
            else space.plausible,
            start=fit.point if is_auto else None,
            complexes=settings.complexes,
            restarts=settings.restarts,
            tolerance=_TOLERANCE,
            max_evaluations=evaluations,
        )
    point, objective = _polish(misfit, np.array([fit.point, search.x]))
    return replace(fit, point=point, objective=objective, search=search)


def _polish(misfit: Misfit, starts: Floats) -> tuple[Floats, float]:
    space = misfit.space
    scale, starts = np.diff(space.plausible)[:, 0], np.unique(starts, axis=0)
    points, costs = descend(lambda x, _: misfit.terms(x), starts, space.physical, scale, 60, 1e-5)
    return points[costs.argmin()], float(costs.min())


def _around(points: Floats, space: Space) -> Floats:
    """Ranges a little wider than some points span."""
    span = np.column_stack([points.min(axis=0), points.max(axis=0)])
    span += 0.05 * np.diff(space.plausible) * [-1, 1]
    return np.clip(span, space.physical[:, :1], space.physical[:, 1:])


def _hold_the_unidentifiable(misfit: Misfit, fit: Fit, readings: float) -> Fit:
    """Fix what the heads leave open. Chains would need many minutes to wander those ridges."""
    space = fit.space
    scale = np.diff(space.plausible)[:, 0]
    free = identifiable(misfit.terms, fit.point, space.physical, scale, readings)
    values = zip(space.names, space.natural(fit.point).tolist(), free, strict=True)
    held = {name: value for name, value, is_free in values if not is_free}
    narrower = replace(misfit.task, wishes={**misfit.task.wishes, **held}).space(fit.structure)
    return replace(fit, space=narrower, point=fit.point[free], held=tuple(held))
