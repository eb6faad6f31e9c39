"""CMA-ES with restarts that double the population (Auger and Hansen 2005), on ``cmaes``."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.search.problem import Problem

_DRAWS = 1000


def cma_es(
    problem: Problem,
    random: np.random.Generator,
    start: ArrayLike | None,
    restarts: int,
    tolerance: float,
) -> Iterator[tuple[float, bool]]:
    """Search, yielding each generation's median value, and whether the last restart has ended."""
    from cmaes import CMA

    def draw(number: int) -> Floats:
        return problem.corner + problem.span * random.random((number, problem.size))

    for restart in range(restarts + 1):
        population = (4 + int(3 * np.log(problem.size))) * 2**restart
        first, _ = problem.populate(1, draw, None if restart else start)
        # The search runs in units of the plausible ranges.
        mean = (first[0] - problem.corner) / problem.span
        search = CMA(mean, 1 / 3, seed=int(random.integers(2**31)), population_size=population)
        patience = 10 + -(-30 * problem.size // population)
        bests, medians, unit = [], [], 0.0
        while not search.should_stop():
            asked, values = np.zeros((population, problem.size)), np.full(population, np.inf)
            # Invalid points have no order to learn from, so draw until half are valid.
            for _ in range(_DRAWS):
                invalid = np.flatnonzero(values == np.inf)
                if len(invalid) <= population // 2:
                    break
                asked[invalid] = [search.ask() for _ in invalid]
                wanted = problem.corner + problem.span * asked
                points = np.clip(wanted, problem.low, problem.high)
                values[invalid] = problem(points[invalid])
            finite = np.sort(values[np.isfinite(values)])
            finite = finite if len(finite) else np.zeros(1)
            bests.append(values.min())
            medians.append(finite[len(finite) // 2])
            # A point out of bounds is evaluated on them, and ranked worse the further out it is.
            beyond = (((wanted - points) / problem.span) ** 2).sum(axis=1)
            spread = finite[len(finite) * 3 // 4] - finite[len(finite) // 4]
            penalty = 2 * spread * beyond / (asked.var(axis=0).sum() + 1e-300)
            # The library stops at differences of 1e-12, which a small function has from the start.
            unit = unit or min(spread, 1)
            ranked = np.clip(values + penalty, -1e200, 1e200) / max(unit or 1, 1e-100)
            search.tell(list(zip(asked, ranked.tolist(), strict=True)))
            yield medians[-1], False
            if _has_stalled(bests, medians, patience, tolerance):
                break
    yield medians[-1], True


def _has_stalled(bests: list[float], medians: list[float], patience: int, tolerance: float) -> bool:
    """Whether recent values agree, or have not fallen for a long time."""
    if len(bests) < patience:
        return False
    recent = [*bests[-patience:], medians[-1]]
    if min(recent) == -np.inf or max(recent) - min(recent) <= tolerance * abs(min(recent)) < np.inf:
        return True
    long = 5 * patience
    return len(medians) > 2 * long and min(medians[-long:]) >= min(medians[-2 * long : -long])
