"""Finding a step or a trend in the heads that the components do not explain."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.linearised import Linearised
from fieldsteps.calibration.engine.objective import PRIOR_WIDTH, Task

#: A change must be so many of its standard errors, and of the residuals' standard deviations.
_STEP_NEEDS, _TREND_NEEDS = (8, 3), (4, 2)
#: A step has this many days and heads on each side, or it could be a passing error.
_LEAST_DAYS, _LEAST_HEADS = 180, 6
#: In a shorter record, a trend cannot be told from a wet or dry spell.
_TREND_DAYS = 1800


class Evidence(NamedTuple):
    """For one more term in the datum."""

    task: Task
    #: The term's size over its standard error, and over the residuals' standard deviation.
    significance: float
    prominence: float
    #: Lower for a term that explains more.
    squares: float


def with_one_more_change(fit: Linearised, trend: bool) -> Task | None:
    """The task with the clearest further step or trend, if there is one."""
    task, found = fit.task, []
    if (date := _likeliest_step(fit)) is not None:
        stepped = replace(task, steps=tuple(sorted([*task.steps, date])))
        found.append((_weigh(fit, stepped, f"step {date}"), _STEP_NEEDS))
    if trend and not task.trend and task.datum.span >= _TREND_DAYS:
        found.append((_weigh(fit, replace(task, trend=True), "trend"), _TREND_NEEDS))
    clear = [x for x, needs in found if x.significance > needs[0] and x.prominence > needs[1]]
    return min(clear, key=lambda x: x.squares).task if clear else None


def _weigh(fit: Linearised, task: Task, name: str) -> Evidence:
    fit, term = replace(fit, task=task), task.datum.names.index(name)
    found = fit.regress()
    size, error = abs(found.coefficients[term]), np.sqrt(found.covariance[term, term])
    usual = fit.regress(replace(task, regularised=True).noise)
    residuals = fit.unexplained - usual.coefficients @ fit.design
    return Evidence(task, size / error, size / (residuals.std() + 1e-9), usual.noise.quick)


def _likeliest_step(fit: Linearised) -> np.datetime64 | None:
    """The first reading after the step that would lower the sum of squares most."""
    task, rows = fit.task, np.arange(len(fit.task.days))
    allowed = np.ones(len(rows), bool)
    for edge in np.searchsorted(task.dates, [task.dates[0], *task.steps, task.dates[-1]]):
        allowed &= np.abs(task.days - task.days[edge]) >= _LEAST_DAYS
        allowed &= np.abs(rows - edge) >= _LEAST_HEADS
    if not allowed.any():
        return None
    whiten = replace(task, regularised=True).noise.filter(task.days).whiten
    design, target = whiten(fit.design), whiten(fit.residuals[None])[0]
    ridge = target.var() / PRIOR_WIDTH**2 * (np.arange(len(design)) >= len(task.datum.names))
    inverse = np.linalg.pinv(design @ design.T + np.diag(ridge), hermitian=True)
    steps = whiten((rows >= rows[allowed, None]).astype(float))
    shared = steps @ design.T
    along = steps @ target - shared @ inverse @ (design @ target)
    lengths = np.sum(steps**2, axis=1) - np.sum(shared @ inverse * shared, axis=1)
    return task.dates[allowed][np.argmax(along**2 / np.maximum(lengths, 1e-12))]


def sharpen(date: np.datetime64, task: Task, unexplained: Floats) -> np.datetime64:
    """Date a step that was found among thinned heads, from all the heads around it."""
    near = np.abs((task.dates - date).astype(int)) <= 30
    if (count := int(near.sum())) < 2 * _LEAST_HEADS:
        return date
    before = np.arange(1, count)
    sums = np.cumsum(unexplained[near] - unexplained[near].mean())[:-1]
    return task.dates[near][1 + np.argmax(sums**2 / (before * (count - before)))]
