"""Calibrating one structure with the chosen scheme."""

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.fit import Fit
from fieldsteps.calibration.engine.model.bounds import ParameterSpace
from fieldsteps.calibration.engine.objective import Misfit, Task
from fieldsteps.calibration.engine.posterior import sample_posterior
from fieldsteps.calibration.engine.search.dream import Posterior
from fieldsteps.calibration.engine.search.levenberg_marquardt import descend, descend_from_many
from fieldsteps.calibration.engine.search.optimise import Minimum, minimize
from fieldsteps.calibration.settings import CalibrationSettings

# The schemes need only find the right valley, since a descent finishes the search.
_TOLERANCE = 1e-3
#: Under ``auto``, a scheme ends after so many evaluations without a gain. It gained under 1% on
#: every reference well.
_PATIENCE = 500


def fit_structure(
    task: Task, candidate: Fit, settings: CalibrationSettings, repeat: int, leads: bool
) -> Fit:
    """Descend from many starts, run the scheme, and keep the better of the two, polished.

    A named structure's scheme knows nothing of the descents. Under ``auto`` the scheme has only to
    improve on the descents of the structure that ``leads``. The first repeat's descents are the
    same for every seed; later repeats share nothing with it, so that their agreement is evidence.
    """
    misfit = Misfit(task.thinned() if task.regularised else task, candidate.structure)
    space = misfit.space
    seed = int(np.random.SeedSequence([settings.seed, repeat]).generate_state(1)[0])
    if not space.names or (task.regularised and not repeat):
        point = candidate.point
        objective = float(misfit.objective(point[None])[0])
    else:
        known = None if repeat or task.noise_weighted else candidate.point[None]
        best = _descend_from_many(misfit, settings, seed if repeat else 0, known)
        point, objective = _polish(misfit, best[None])
    if leads and task.regularised:
        point, objective = _polish(misfit, point[None])
    starts: tuple[float, ...] = (objective,)
    if leads and space.names and settings.structure == "auto":
        rival, rival_objective = _start_afresh(misfit, repeat)
        starts += (rival_objective,)
        if rival_objective < objective:
            point, objective = rival, rival_objective
    descended, search = objective, None
    if leads and space.names:
        search = _run_scheme(misfit, point, settings, seed)
        if not np.array_equal(search.x, point):
            point, objective = _polish(misfit, np.array([point, search.x]))
    gain = max(1 - objective / max(descended, 1e-300), 0)
    return Fit(misfit.task, misfit.structure, space, point, objective, gain, search, starts)


def _run_scheme(
    misfit: Misfit, point: Floats, settings: CalibrationSettings, seed: int
) -> Minimum | Posterior:
    if settings.scheme == "dream":
        return sample_posterior(misfit, point, seed, settings.generations)
    space, is_auto = misfit.space, settings.structure == "auto"
    return minimize(
        misfit.objective,
        space.physical,
        settings.scheme,
        seed,
        vectorized=True,
        plausible=_around(point, space) if is_auto else space.plausible,
        start=point if is_auto else None,
        complexes=settings.complexes * (_share_of_complexes(len(point)) if is_auto else 1),
        restarts=settings.restarts,
        tolerance=_TOLERANCE,
        patience=_PATIENCE if is_auto else None,
        max_evaluations=settings.max_evaluations,
    )


def _descend_from_many(
    misfit: Misfit, settings: CalibrationSettings, seed: int, known: Floats | None
) -> Floats:
    task, space = misfit.task, misfit.space
    if settings.structure == "auto":
        schedule, spread = [(12, 8), (4, 30)], space.plausible
    else:  # one structure can afford more starts, further afield
        schedule = [(int(np.clip(settings.max_evaluations // 750, 24, 80)), 14), (10, 30)]
        spread = 0.2 * space.plausible + 0.8 * space.physical
        if not task.noise_weighted:
            misfit = Misfit(task.thinned(6000), misfit.structure, space)
    random = np.random.default_rng(seed)
    points, _ = descend_from_many(
        misfit.terms, spread, space.physical, random, schedule, 1e-4, known
    )
    return points[0]


def _start_afresh(misfit: Misfit, repeat: int) -> tuple[Floats, float]:
    """Descend from random starts that owe nothing to the fit so far."""
    space, random = misfit.space, np.random.default_rng([1, repeat])
    points, costs = descend_from_many(
        misfit.terms, space.plausible, space.physical, random, [(4, 4), (1, 40)], 3e-4
    )
    return points[0], float(costs[0])


def _polish(misfit: Misfit, starts: Floats) -> tuple[Floats, float]:
    space = misfit.space
    tolerance = 1e-4 if misfit.task.regularised else 1e-5
    points, costs = descend(misfit.terms, starts, space.physical, space.width, 60, tolerance)
    return points[costs.argmin()], float(costs.min())


def _share_of_complexes(parameters: int) -> float:
    """Keeps SP-UCI's population near 400 at most, and its complexes within one vector's lanes."""
    return min(1, 8 / parameters, 100 / parameters**2)


def _around(point: Floats, space: ParameterSpace) -> Floats:
    """Ranges half as wide as the plausible ones, about a point."""
    span = point[:, None] + space.width[:, None] * [-0.25, 0.25]
    return np.clip(span, space.physical[:, :1], space.physical[:, 1:])
