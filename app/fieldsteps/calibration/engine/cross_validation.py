"""Forward validation: calibrating afresh on earlier heads alone, and forecasting the later ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.calibration.engine import candidates, changes
from fieldsteps.calibration.engine.fit import Fit
from fieldsteps.calibration.engine.linearised import Linearised
from fieldsteps.calibration.engine.model.fluxes import Means
from fieldsteps.calibration.engine.model.kalman import FORECAST
from fieldsteps.calibration.engine.model.simulation import Simulator
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.calibration.engine.objective import Task
from fieldsteps.threads import thread_map

#: Forecasts start after these shares of the record, and run for up to five years.
_ORIGINS, HORIZON = [0.5, 0.6, 0.7, 0.8], 1826
#: A forecast is tested on at least this share of the heads, and rests on at least twice as many.
_LEAST_SHARE = 0.1
#: The first origin's descents. They go on at the later origins, so they can be short.
_QUICK = ((2, 3), (1, 8))


class Forward(NamedTuple):
    """All the forecasts, end to end."""

    heads: Floats
    #: Observed less forecast heads.
    errors: Floats
    #: The days since the last head that each forecast had seen.
    leads: Integers
    #: Each head less the mean of its forecast's heads.
    departures: Floats
    #: Structures by heads: the errors of each structure alone.
    structure_errors: Floats
    #: The pumps that the first forecast could know nothing of, since they had not yet varied.
    unknown_pumps: tuple[str, ...] = ()

    @property
    def nse(self) -> float:
        """Each period is measured against its own mean, as a later test would be."""
        return float(self.nse_of(self.errors))

    def nse_of(self, errors: Floats) -> Floats:
        return 1 - np.sum(errors**2, axis=-1) / (np.sum(self.departures**2) + 1e-12)


def validate_forward(
    best: Linearised, trend: bool, structures: Sequence[Structure], single: bool
) -> Forward:
    """Fit the structures, look for a trend and choose among them, at each origin in turn.

    Each origin starts from the last one's fits, which have seen none of its later heads. No
    forecast can foresee a step, so the steps of the ``best`` fit are taken as known. ``trend`` says
    whether the user asked for one.
    """
    task = replace(_without_steps(best), trend=trend)
    days, heads, found = task.days, task.heads, []
    least = int(np.ceil(_LEAST_SHARE * len(days)))
    fits: list[Fit] = []
    unknown: set[str] = set()
    for origin in _ORIGINS:
        seen = int(np.searchsorted(days, days[0] + origin * np.ptp(days)))
        seen = min(max(seen, 2 * least), len(days) - least)
        until = max(int(np.searchsorted(days, days[seen] + HORIZON)), seen + least)
        fits = _calibrate(_first_heads(task, seen), structures, fits)
        unknown |= task.forcing.pumps.keys() - fits[0].task.forcing.pumps.keys()
        leads, tested = days[seen:until] - days[seen - 1], heads[seen:until]
        errors = np.array([_errors(fit, task, leads) for fit in fits])
        chosen = {fit.structure for fit in candidates.choose(fits, single)}
        average = errors[[fit.structure in chosen for fit in fits]].mean(axis=0)
        found.append((tested, average, leads, tested - tested.mean(), errors))
    return Forward._make([*map(np.hstack, zip(*found, strict=True)), tuple(sorted(unknown))])


def _without_steps(fit: Linearised) -> Task:
    task, steps = fit.task, slice(1 + fit.task.trend, None)
    sizes = task.datum_sizes(fit.unexplained[None])[0]
    return replace(
        task, heads=task.heads - sizes[steps] @ task.datum.shapes(task.dates)[steps], steps=()
    )


def _first_heads(task: Task, count: int) -> Task:
    task = task.first(count)
    return replace(task, forcing=task.forcing.informative())


def _calibrate(task: Task, structures: Sequence[Structure], earlier: list[Fit]) -> list[Fit]:
    # Pumps that have not yet run can teach the model nothing.
    unused = set() if task.forcing.pumps else {"theis", "hantush", "delayed"}

    def fit_one(number: int) -> Fit:
        structure = structures[number] - unused
        if earlier and earlier[number].space.names == task.space(structure).names:
            fit = candidates.follow(task, earlier[number])
            if fit.objective < np.inf:
                return fit
        fit = candidates.try_out(task, structure, schedule=_QUICK)
        # The climate of a few years may leave Budyko's constraint no room.
        return fit if fit.objective < np.inf else candidates.try_out(task, structure - {"budyko"})

    fits = thread_map(fit_one, range(len(structures)))
    changed = changes.find_changes(task, candidates.best_of(fits), steps=False)
    return fits if changed is task else thread_map(lambda x: candidates.follow(changed, x), fits)


def _errors(fit: Fit, whole: Task, leads: Integers) -> Floats:
    """Observed less forecast heads, for those that follow the fitted ones."""
    task, means = fit.task, Means()
    Simulator(fit.structure, task.forcing, task.spans.days).effects(fit.best_values, means)
    forcing = replace(task.forcing, series=whole.forcing.series, last=whole.forcing.last)
    heads = Simulator(fit.structure, forcing, whole.spans.days).effects(fit.best_values, means)[0]
    unexplained = whole.heads - whole.spans.average(heads)
    sizes = task.datum_sizes(unexplained[:, : len(task.days)])
    fitted, later = np.split(
        (unexplained - sizes @ task.datum.shapes(whole.dates))[0], [len(task.days)]
    )
    return later[: len(leads)] - FORECAST.forecast(fitted, task.days, leads)
