"""A whole calibration: try structures, look for steps and a trend, choose, fit and validate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine import candidates, changes
from fieldsteps.calibration.engine.attribution import Attribution, attribute
from fieldsteps.calibration.engine.band import fit_band
from fieldsteps.calibration.engine.cross_validation import Forward, validate_forward
from fieldsteps.calibration.engine.ensemble import (
    FittedModel,
    FittedStructure,
    needed_series,
)
from fieldsteps.calibration.engine.fit import Fit
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.calibration.engine.objective import Task
from fieldsteps.calibration.engine.short_range import Residuals, fit_short_range
from fieldsteps.calibration.fitting import fit_structure
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.progress import stage
from fieldsteps.threads import one_blas_thread, thread_map

#: Repeats within this share of the best objective have reached it.
SAME_OPTIMUM = 1e-3


@dataclass(frozen=True)
class Calibration:
    #: As it was given, and with the steps and trend that were found.
    asked: Task
    task: Task
    #: A quick fit of every structure that was tried.
    candidates: list[Fit]
    #: The full fits of the chosen structures, the best first.
    fits: list[Fit]
    forward: Forward
    attribution: Attribution

    @property
    def repeat_objectives(self) -> Floats:
        """Each repeat's objective, averaged over the chosen structures."""
        return np.mean([fit.repeat_objectives for fit in self.fits], axis=0)

    @property
    def repeats_at_best(self) -> int:
        means = self.repeat_objectives
        return int((means <= means.min() * (1 + SAME_OPTIMUM) + 1e-9 * self.task.heads.var()).sum())

    @cached_property
    def members(self) -> list[FittedStructure]:
        with one_blas_thread():
            return [
                FittedStructure.fitted(
                    fit.structure, fit.space.values(fit.draws()), fit.task, errors
                )
                for fit, errors in zip(self.fits, self.attribution.parameter_errors, strict=True)
            ]

    @cached_property
    def series(self) -> list[str]:
        """The series that the chosen structures use."""
        return needed_series([fit.structure for fit in self.fits], self.task.forcing)

    def model(
        self, forcing: Forcing, units: Mapping[str, str], columns: Mapping[str, str]
    ) -> FittedModel:
        """The fitted model. ``forcing`` may run on past the calibration heads."""
        task, sparse = self.task, self.fits[0].linearised.task
        runs = [member.simulate(task.forcing, task.datum)[0] for member in self.members]
        simulated = np.median(np.array(runs).mean(axis=0), axis=0)
        residuals = sparse.heads - sparse.spans.pick(simulated)
        drift = task.datum.drift(residuals, sparse.dates, sparse.dates)
        left = residuals - drift if task.regularised else residuals
        # A fit's own residuals are smaller than those of heads that it has not seen.
        optimism = 1 / max(1 - self.fits[0].size / len(left), 0.5)
        band = fit_band(self.forward, sparse.heads - left, optimism * left.var(), drift.var())
        pumps = {name: x for name, x in task.forcing.pumps.items() if name in self.series}
        used = {name: forcing.series[name] for name in self.series}
        history = Forcing(used, forcing.last, pumps, task.forcing.drivers)
        last = Residuals(sparse.dates, residuals)
        at_heads = task.spans.pick(simulated)
        return FittedModel(
            self.members,
            task.datum,
            last,
            task.regularised,
            band,
            history,
            units,
            columns,
            short_range=fit_short_range(Residuals(task.dates, task.heads - at_heads), at_heads),
            reads_means=task.are_means,
        )


def run_calibration(asked: Task, settings: CalibrationSettings) -> Calibration:
    _require_heads_beside_steps(asked)
    task = candidates.without_steady_series(asked, settings.structure)
    structures = candidates.candidates(task, settings.structure)
    is_auto, single = settings.structure == "auto", settings.scheme == "dream"
    asked = replace(asked, trend="trend" in structures[0])
    task = replace(task, trend=asked.trend, regularised=is_auto)
    # The matrices are small, and BLAS's threads would change their rounding.
    with one_blas_thread():
        task, tried = _try_structures(task, structures)
        chosen = candidates.choose(tried, single)
        _require_surface(task, chosen, settings)
        task = replace(task, regularised=is_auto and not task.noise_weighted)
        jobs = [(candidate, repeat) for candidate in chosen for repeat in range(settings.repeats)]
        with stage("Calibrating", len(jobs)) as advance:

            def fit_one(job: tuple[Fit, int]) -> Fit:
                fit = fit_structure(task, job[0], settings, job[1], leads=job[0] is chosen[0])
                advance(1)
                return fit

            runs = thread_map(fit_one, jobs)
        starts = range(0, len(runs), settings.repeats)
        fits = [_best_repeat(runs[start : start + settings.repeats]) for start in starts]
        linear = [fit.linearised for fit in fits]
        with stage("Validating", 1) as advance:
            forward = validate_forward(linear[0], asked.trend, structures, single)
            advance(1)
        return Calibration(asked, task, tried, fits, forward, attribute(linear))


def _best_repeat(repeats: list[Fit]) -> Fit:
    objectives = tuple(fit.objective for fit in repeats)
    return replace(repeats[np.argmin(objectives)], repeat_objectives=objectives)


def _try_structures(task: Task, structures: list[Structure]) -> tuple[Task, list[Fit]]:
    """Fit them all, and again if the best leaves a step or a trend unexplained."""

    def try_all(task: Task, starts: list[Floats | None]) -> list[Fit]:
        with stage("Trying structures", len(structures)) as advance:

            def try_one(number: int) -> Fit:
                fit = candidates.try_out(task.thinned(), structures[number], starts[number])
                advance(1)
                return fit

            return thread_map(try_one, range(len(structures)))

    tried = try_all(task, [None] * len(structures))
    changed = changes.find_changes(task, candidates.best_of(tried))
    if changed is task:
        return task, tried
    return changed, try_all(changed, [fit.point for fit in tried])


def _require_heads_beside_steps(task: Task) -> None:
    places = np.searchsorted(task.dates, np.array(task.steps, "datetime64[D]"))
    for step, place, previous in zip(task.steps, places, [0, *places], strict=False):
        if place in {previous, len(task.dates)}:
            raise InputError(
                f"Setting steps has {step}, but a step needs calibration heads on both sides, and "
                f"between it and any other step. They run from {task.dates[0]} to {task.dates[-1]}."
            )


def _require_surface(task: Task, chosen: list[Fit], settings: CalibrationSettings) -> None:
    free = [task.space(fit.structure).names for fit in chosen]
    if not any(set(settings.surface) <= set(names) for names in free):
        raise InputError(
            f"Setting surface names {' and '.join(settings.surface)}, but the calibrated "
            f"parameters are {', '.join(free[0])}."
        )
