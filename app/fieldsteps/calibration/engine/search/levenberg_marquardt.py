"""Local least squares from several starts at once (Levenberg and Marquardt's method).

All the runs share each call of the function, which suits a model that is quick on batches.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fieldsteps.arrays import Flags, Floats

#: Takes points and the number of the run that each belongs to; gives a row of residuals for each.
Residuals = Callable[[Floats, NDArray[np.intp]], Floats]

# As a share of each coordinate's scale: large enough for a model in single precision.
_DIFFERENCE = 2e-3
_MOST_DRAWS = 100
_PINNED = 0.15
_DAMPINGS = np.array([0.03, 0.3, 3.0, 30.0])


def descend(
    residuals: Residuals,
    starts: Floats,
    bounds: Floats,
    scale: Floats,
    iterations: int,
    tolerance: float,
) -> tuple[Floats, Floats]:
    """Improve each start until a step gains less than ``tolerance``, as a share.

    Returns the points and their sums of squares, which are infinite for invalid starts.
    """
    points, size = starts.copy(), starts.shape[1]
    low, high = bounds.T
    errors = residuals(points, np.arange(len(points)))
    costs = _sum_of_squares(errors)
    damping, stalls = np.full(len(points), 0.1), np.where(np.isfinite(costs), 0, 2)
    for _ in range(iterations):
        runs = np.flatnonzero(stalls < 2)
        if not len(runs):
            break
        here = points[runs]
        nudge, nudged = _nudge(here, high, scale)
        slopes = residuals(nudged.reshape(-1, size), runs.repeat(size)).reshape(len(runs), size, -1)
        slopes -= errors[runs, None]
        slopes[~np.isfinite(slopes[:, :, 0])] = 0
        gradient = (slopes @ errors[runs, :, None])[:, :, 0] / nudge
        # A coordinate that presses on its bound is held there.
        free = ~(((here <= low) & (gradient > 0)) | ((here >= high) & (gradient < 0)))
        weight = free / nudge
        curvature = slopes @ slopes.transpose(0, 2, 1) * weight[:, None] * weight[:, :, None]
        tried = damping[runs, None] * _DAMPINGS
        ridge = (tried * costs[runs, None] + 1e-300)[:, :, None, None] * np.eye(size)
        steps = np.linalg.solve(curvature[:, None] + ridge, -(gradient * free)[:, None, :, None])
        trials = np.clip(here[:, None] + steps[..., 0] * scale, low, high).reshape(-1, size)
        trial_errors = residuals(trials, runs.repeat(len(_DAMPINGS)))
        trial_costs = _sum_of_squares(trial_errors)
        best = trial_costs.reshape(len(runs), -1).argmin(axis=1)
        best += len(_DAMPINGS) * np.arange(len(runs))
        gained = trial_costs[best] < costs[runs]
        stalls[runs] = (stalls[runs] + 1) * (trial_costs[best] >= costs[runs] * (1 - tolerance))
        damping[runs] = np.where(gained, np.maximum(tried.ravel()[best], 1e-6), tried[:, -1] * 30)
        runs, best = runs[gained], best[gained]
        points[runs], errors[runs], costs[runs] = (
            trials[best],
            trial_errors[best],
            trial_costs[best],
        )
    return points, costs


def identifiable(
    residuals: Callable[[Floats], Floats], best: Floats, bounds: Floats, scale: Floats, count: float
) -> Flags:
    """A set of coordinates that ``count`` independent residuals pin down together.

    They join one at a time while every standard error stays within a share of its scale.
    """
    nudge, nudged = _nudge(best[None], bounds[:, 1], scale)
    errors = residuals(np.vstack([best, nudged[0]]))
    slopes = np.nan_to_num(errors[1:] - errors[0]) / nudge.T
    information = slopes @ slopes.T * count / max(errors[0] @ errors[0], 1e-12)
    information += np.eye(len(best))

    def worst_error(numbers: list[int]) -> float:
        return float(np.sqrt(np.linalg.inv(information[np.ix_(numbers, numbers)]).diagonal().max()))

    chosen: list[int] = []
    while others := [number for number in range(len(best)) if number not in chosen]:
        wider = min(([*chosen, number] for number in others), key=worst_error)
        if chosen and worst_error(wider) > _PINNED:
            break
        chosen = wider
    return np.isin(np.arange(len(best)), chosen)


def _nudge(points: Floats, high: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """The signed size of each coordinate's difference, and each point moved along each in turn."""
    nudge = np.where(points + _DIFFERENCE * scale > high, -_DIFFERENCE, _DIFFERENCE)
    return nudge, points[:, None] + np.eye(len(scale)) * (nudge * scale)[:, None]


def _sum_of_squares(errors: Floats) -> Floats:
    return np.nan_to_num(np.einsum("ij,ij->i", errors, errors), nan=np.inf, posinf=np.inf)


def descend_from_many(
    residuals: Residuals,
    plausible: Floats,
    bounds: Floats,
    random: np.random.Generator,
    schedule: list[tuple[int, int]],
    tolerance: float,
    problems: int = 1,
    known: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Race random starts, for several problems at once. ``residuals`` is told each point's problem.

    Each entry of ``schedule`` is how many of a problem's runs go on, and for how many iterations.
    Returns each problem's best point, and all those of the last round.
    """
    scale = plausible[:, 1] - plausible[:, 0]
    # Drawing more starts than are needed weeds out the hopeless. Invalid ones are drawn again.
    shape = (problems, 4 * schedule[0][0], len(scale))
    points, costs = np.empty(shape), np.full(shape[:2], np.inf)
    for attempt in range(_MOST_DRAWS):
        invalid = np.nonzero(costs == np.inf)
        points[invalid] = plausible[:, 0] + scale * random.random(points[invalid].shape)
        if known is not None and not attempt:
            points[:, : len(known)] = known
        costs[invalid] = _sum_of_squares(residuals(points[invalid], invalid[0]))
        if np.isfinite(costs).sum(axis=1).min() >= schedule[0][0]:
            break
    for runs, iterations in schedule:
        leaders = costs.argsort(axis=1, kind="stable")[:, :runs, None]
        points, costs = descend(
            lambda points, run, runs=runs: residuals(points, run // runs),  # type: ignore[misc]
            np.concatenate(np.take_along_axis(points, leaders, axis=1)),
            bounds,
            scale,
            iterations if len(scale) else 0,
            tolerance,
        )
        points, costs = points.reshape(problems, runs, len(scale)), costs.reshape(problems, runs)
    return points[np.arange(problems), costs.argmin(axis=1)], np.concatenate(points)
