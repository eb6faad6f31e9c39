"""SP-UCI: shuffled complexes with principal components (Chu, Gao and Sorooshian 2011).

Each complex is at its own stage of a simplex step and offers one point a round, so that the
function always gets a full batch.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.search.problem import Problem

REFLECT, EXPAND, OUTSIDE, INSIDE, RESAMPLE = range(5)
# Where each stage's point lies on the line from the centroid (0) to the worst point (1).
_ALONG = np.array([-1, -2, -0.5, 0.5, 0])
_COLLAPSED = 1e-7
_STALL_LOOPS = 10


def sp_uci(
    problem: Problem,
    random: np.random.Generator,
    start: ArrayLike | None,
    complexes: float,
    tolerance: float,
) -> Iterator[tuple[float, bool]]:
    """Search, yielding after each shuffle the median value, and whether it has converged.

    It has when the population has shrunk to a point, or when the best value has stalled and half
    of the population is within ``tolerance`` of it, as a share.
    """
    size = problem.size
    count, members = max(2, round(complexes * size)), 2 * size + 1

    def draw(number: int) -> Floats:
        return problem.corner + problem.span * random.random((number, size))

    points, values = problem.populate(count * members, draw, start)
    yield float(np.median(values)), False
    bests = []
    while True:
        # Deal the sorted population round the complexes, like cards.
        dealt = np.argsort(values, kind="stable").reshape(members, count).T
        points, values = points[dealt], values[dealt]
        _restore_dimensions(problem, random, points, values)
        _evolve(problem, random, points, values)
        points, values = points.reshape(-1, size), values.ravel()
        bests.append(problem.best_value)
        margin = tolerance * abs(bests[-1])
        stalled = len(bests) > _STALL_LOOPS and bests[-_STALL_LOOPS] - bests[-1] <= margin
        collapsed = (np.ptp(points, axis=0) <= _COLLAPSED * problem.span).all()
        median = float(np.median(values))
        yield median, bool(collapsed or (stalled and median - bests[-1] <= margin))


def _evolve(problem: Problem, random: np.random.Generator, points: Floats, values: Floats) -> None:
    """Take m + 1 simplex steps in the average complex. Points are complexes by members by m."""
    count, members, size = points.shape
    everyone = np.arange(count)
    stage, worst = np.full(count, REFLECT), np.zeros(count, int)
    centroid, variance, held = (np.zeros((count, size)) for _ in range(3))
    lowest, second_worst, held_value = (np.zeros(count) for _ in range(3))
    odds = np.arange(members, 0, -1.0)
    steps = 0
    while steps < count * (size + 1):
        fresh = np.flatnonzero(stage == REFLECT)
        # The smallest of these keys are a weighted draw without replacement. The best always joins.
        keys = random.standard_exponential((len(fresh), members)) / odds
        keys[:, 0] = 0
        ranks = np.sort(keys.argsort(axis=1)[:, : size + 1], axis=1)
        chosen = np.take_along_axis(values[fresh].argsort(axis=1, kind="stable"), ranks, axis=1)
        simplex = points[fresh[:, None], chosen]
        centroid[fresh] = simplex[:, :-1].mean(axis=1)
        variance[fresh] = simplex.var(axis=1, ddof=1)
        worst[fresh] = chosen[:, -1]
        lowest[fresh], second_worst[fresh] = (
            values[fresh, chosen[:, 0]],
            values[fresh, chosen[:, -2]],
        )
        held_value[fresh] = np.inf

        trial = centroid + _ALONG[stage, None] * (points[everyone, worst] - centroid)
        if (lost := stage == RESAMPLE).any():
            shares = variance[lost] / problem.span**2
            spread = problem.span * np.sqrt(2 * (shares + shares.mean(axis=1, keepdims=True)))
            trial[lost] += spread * random.standard_normal(spread.shape)
        trial = problem.fold(trial)
        value = problem(trial)
        better = value <= held_value
        held[better], held_value[better] = trial[better], value[better]

        beats_worst = value < values[everyone, worst]
        after_reflecting = np.where(
            value < second_worst,
            np.where(value < lowest, EXPAND, REFLECT),
            np.where(beats_worst, OUTSIDE, INSIDE),
        )
        otherwise = np.where((stage == INSIDE) & ~beats_worst, RESAMPLE, REFLECT)
        stage = np.where(stage == REFLECT, after_reflecting, otherwise)
        held_value[stage >= INSIDE] = np.inf
        done = np.flatnonzero(stage == REFLECT)
        points[done, worst[done]], values[done, worst[done]] = held[done], held_value[done]
        steps += len(done)
    # A complex that was only trying to better a good reflection keeps it.
    done = np.flatnonzero((stage == EXPAND) | (stage == OUTSIDE))
    points[done, worst[done]], values[done, worst[done]] = held[done], held_value[done]


def _restore_dimensions(
    problem: Problem, random: np.random.Generator, points: Floats, values: Floats
) -> None:
    """Where a complex has flattened, try points along the principal axes that it has lost."""
    size = points.shape[2]
    mean = points.mean(axis=1, keepdims=True)
    deviation = np.maximum(points.std(axis=1, keepdims=True), 1e-14 * problem.span)
    standard = (points - mean) / deviation
    variances, axes = np.linalg.eigh(standard.transpose(0, 2, 1) @ standard)
    lost = variances <= 0.01 / size * variances.sum(axis=1, keepdims=True)
    lost &= lost.sum(axis=1, keepdims=True) > size // 10 + 1
    owners, numbers = np.nonzero(lost)
    reach = np.ptp(standard, axis=1).max(axis=1)[owners, None]
    strides = reach * axes[owners, :, numbers] * deviation[owners, 0]
    offsets = random.standard_normal((len(owners), 1))
    for side in [2, -2]:
        if not len(owners):
            return
        trials = problem.fold(mean[owners, 0] + (offsets + side) * strides)
        tried = problem(trials)
        failed = tried >= values.max(axis=1)[owners]
        for number in np.flatnonzero(~failed):
            place = owners[number], values[owners[number]].argmax()
            if tried[number] < values[place]:
                points[place], values[place] = trials[number], tried[number]
        owners, offsets, strides = owners[failed], offsets[failed], strides[failed]
