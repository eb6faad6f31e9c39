"""Local least squares from several starts at once (Levenberg and Marquardt's method).

All the runs share each call of the function, which suits a model that is quick on batches.
"""

from collections.abc import Callable

import numpy as np

from fieldsteps.arrays import Floats

#: Takes points, one to a row, and gives a row of residuals for each.
Residuals = Callable[[Floats], Floats]

# As a share of each coordinate's scale: large enough for a model in single precision.
_DIFFERENCE = 2e-3
_MOST_DRAWS = 100
# Each iteration tries these multiples of its damping side by side. A lone run can afford more.
_DAMPINGS, _MORE_DAMPINGS = np.geomspace(0.03, 30, 4), np.geomspace(0.01, 30, 8)


def descend(
    residuals: Residuals,
    starts: Floats,
    bounds: Floats,
    scale: Floats,
    iterations: int,
    tolerance: float,
) -> tuple[Floats, Floats]:
    """Improve each start until two steps running gain less than ``tolerance``, as a share.

    Returns the points and their sums of squares, which are infinite for invalid starts.
    """
    points, size = starts.copy(), starts.shape[1]
    low, high = bounds.T
    errors = residuals(points)
    costs = _sum_of_squares(errors)
    damping, stalls = np.full(len(points), 0.1), np.where(np.isfinite(costs), 0, 2)
    for _ in range(iterations if size else 0):
        runs = np.flatnonzero(stalls < 2)
        if not len(runs):
            break
        here = points[runs]
        nudge, nudged = nudges(here, high, scale)
        slopes = residuals(nudged.reshape(-1, size)).reshape(len(runs), size, -1)
        slopes -= errors[runs, None]
        slopes[~np.isfinite(slopes[:, :, 0])] = 0
        gradient = (slopes @ errors[runs, :, None])[:, :, 0] / nudge
        # A coordinate that presses on its bound is held there.
        free = ~(((here <= low) & (gradient > 0)) | ((here >= high) & (gradient < 0)))
        weight = free / nudge
        curvature = slopes @ slopes.transpose(0, 2, 1) * weight[:, None] * weight[:, :, None]
        tried = damping[runs, None] * (_DAMPINGS if len(runs) > 2 else _MORE_DAMPINGS)
        ridge = (tried * costs[runs, None] + 1e-300)[:, :, None, None] * np.eye(size)
        steps = np.linalg.solve(curvature[:, None] + ridge, -(gradient * free)[:, None, :, None])
        trials = np.clip(here[:, None] + steps[..., 0] * scale, low, high).reshape(-1, size)
        trial_errors = residuals(trials)
        trial_costs = _sum_of_squares(trial_errors)
        best = trial_costs.reshape(len(runs), -1).argmin(axis=1)
        best += tried.shape[1] * np.arange(len(runs))
        gained = trial_costs[best] < costs[runs]
        stalls[runs] = (stalls[runs] + 1) * (trial_costs[best] >= costs[runs] * (1 - tolerance))
        damping[runs] = np.where(gained, np.maximum(tried.ravel()[best], 1e-6), tried[:, -1] * 30)
        runs, best = runs[gained], best[gained]
        points[runs], errors[runs] = trials[best], trial_errors[best]
        costs[runs] = trial_costs[best]
    return points, costs


def nudges(points: Floats, high: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Finite differences: their signed sizes, and each point moved along each coordinate in turn.

    The sizes are shares of ``scale``.
    """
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
    known: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Race random starts, and any ``known`` ones, which are sure of a place in the first round.

    Each entry of ``schedule`` is how many runs go on, and for how many iterations. Returns the
    last round's points and sums of squares, best first.
    """
    scale, wanted = plausible[:, 1] - plausible[:, 0], schedule[0][0]
    # Drawing more starts than are needed weeds out the hopeless. Invalid ones are drawn again.
    points, costs = np.empty((4 * wanted, len(scale))), np.full(4 * wanted, np.inf)
    for attempt in range(_MOST_DRAWS):
        invalid = costs == np.inf
        points[invalid] = plausible[:, 0] + scale * random.random(points[invalid].shape)
        given = known if known is not None and not attempt else points[:0]
        points[: len(given)] = given
        costs[invalid] = _sum_of_squares(residuals(points[invalid]))
        costs[: len(given)][np.isfinite(costs[: len(given)])] = 0
        if np.isfinite(costs).sum() >= wanted:
            break
    for runs, iterations in schedule:
        leaders = points[costs.argsort(kind="stable")[:runs]]
        points, costs = descend(residuals, leaders, bounds, scale, iterations, tolerance)
    order = costs.argsort(kind="stable")
    return points[order], costs[order]
