"""A whole calibration: cross-validate, choose, fit, and size the band."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine import cross_validation
from fieldsteps.calibration.engine.band import Band, fit_band
from fieldsteps.calibration.engine.cross_validation import Trial
from fieldsteps.calibration.engine.ensemble import Member
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.calibration.engine.objective import Misfit, Task
from fieldsteps.calibration.fitting import Fit, fit_structure
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.progress import stage
from fieldsteps.threads import thread_map

#: Repeats within this share of the best objective have reached it.
SAME_OPTIMUM = 1e-3


@dataclass(frozen=True)
class Calibration:
    task: Task
    trials: list[Trial]
    #: The best repeat for each chosen structure, best structure first.
    fits: list[Fit]
    #: Objectives, chosen structures by repeats.
    objectives: Floats
    members: list[Member]
    band: Band
    #: The variance of the heads that were cross-validated, and the chosen average's error on them.
    variance: float
    mean_square: float

    @property
    def cross_validated_nse(self) -> float:
        return 1 - self.mean_square / self.variance

    @property
    def repeats_at_best(self) -> int:
        """How many repeats reached the best objective, averaged over the chosen structures."""
        means = self.objectives.mean(axis=0)
        return int((means <= means.min() * (1 + SAME_OPTIMUM) + 1e-9 * self.variance).sum())


def run_calibration(task: Task, settings: CalibrationSettings) -> Calibration:
    structures = cross_validation.candidates(task, settings.structure)
    sparse = cross_validation.thinned(task)
    # The matrices are small, and BLAS's threads would change their rounding.
    with threadpool_limits(1):
        with stage("Cross-validating", len(structures)) as advance:

            def try_out(structure: Structure) -> Trial:
                trial = cross_validation.cross_validate(task, sparse, structure)
                advance(1)
                return trial

            trials = thread_map(try_out, structures)
        chosen = cross_validation.choose(trials, single=settings.scheme == "dream")
        _require_surface(task, chosen, settings)
        jobs = [(trial, repeat) for trial in chosen for repeat in range(settings.repeats)]
        evaluations = settings.max_evaluations // len(chosen)
        with stage("Calibrating", len(jobs)) as advance:

            def fit_one(job: tuple[Trial, int]) -> Fit:
                fit = fit_structure(task, job[0], settings, job[1], evaluations)
                advance(1)
                return fit

            runs = thread_map(fit_one, jobs)
        objectives = np.reshape([run.objective for run in runs], (len(chosen), -1))
        fits = [runs[row * settings.repeats + x.argmin()] for row, x in enumerate(objectives)]
        members = [Member.anchored(f.structure, f.space.values(f.draws()), task) for f in fits]
        errors = _honest_errors(sparse, chosen, fits)
    unseen, seen = np.sum([(trial.mean_square, trial.fitted_square) for trial in chosen], axis=0)
    band = fit_band(sparse.heads + errors, errors, unseen / max(seen, 1e-12))
    variance, mean_square = float(sparse.heads.var()), float(np.mean(errors**2))
    return Calibration(task, trials, fits, objectives, members, band, variance, mean_square)


def _honest_errors(sparse: Task, chosen: list[Trial], fits: list[Fit]) -> Floats:
    """The held-out errors, unless the final fit's are larger, as noise weighting can make them."""
    held_out = np.mean([trial.errors for trial in chosen], axis=0)
    each = [Misfit(sparse, fit.structure, fit.space).errors(fit.point[None])[0] for fit in fits]
    final = np.mean(each, axis=0) - np.mean(each)
    return max(held_out, final, key=lambda errors: float(errors @ errors))


def _require_surface(task: Task, chosen: list[Trial], settings: CalibrationSettings) -> None:
    free = [task.space(trial.structure).names for trial in chosen]
    if not any(set(settings.surface) <= set(names) for names in free):
        raise InputError(
            f"Setting surface names {' and '.join(settings.surface)}, but the calibrated "
            f"parameters are {', '.join(free[0])}."
        )
