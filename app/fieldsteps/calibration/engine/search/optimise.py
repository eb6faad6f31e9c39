"""``minimize``: the two optimisers behind one call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.search.cma_es import cma_es
from fieldsteps.calibration.engine.search.problem import (
    LimitReachedError,
    Problem,
    require_count,
    require_positive,
)
from fieldsteps.calibration.engine.search.sp_uci import sp_uci
from fieldsteps.errors import InputError
from fieldsteps.progress import stage

Ending = Literal["converged", "no gain", "max_evaluations"]


@dataclass(frozen=True)
class Minimum:
    """The best point that a search found."""

    x: Floats
    fun: float
    #: The number of points evaluated.
    nfev: int
    #: Why the search ended: ``converged``, ``no gain`` (see ``patience``) or ``max_evaluations``.
    ending: Ending
    #: Rows of evaluations so far, the best value by then, and the population's median.
    history: Floats

    @property
    def converged(self) -> bool:
        """False if ``max_evaluations`` cut the search short."""
        return self.ending != "max_evaluations"


def minimize(
    f: Callable[[Floats], Any],
    bounds: ArrayLike,
    scheme: str = "sp-uci",
    seed: int = 0,
    *,
    vectorized: bool = False,
    plausible: ArrayLike | None = None,
    valid: Callable[[Floats], Any] | None = None,
    start: ArrayLike | None = None,
    complexes: float = 2,
    restarts: int = 4,
    tolerance: float = 1e-8,
    patience: int | None = None,
    max_evaluations: int = 1_000_000,
) -> Minimum:
    """Search for the global minimum of a function, without derivatives.

    Parameters
    ----------
    f
        Takes a point and gives a number. NaN marks the point as invalid.
    bounds
        A (low, high) pair for each of up to 250 parameters. ``f`` is never called outside them.
    scheme
        ``sp-uci`` (Chu, Gao and Sorooshian 2011) or ``cma-es`` (Auger and Hansen 2005).
    seed
        The same seed gives the same result.
    vectorized
        Whether ``f`` and ``valid`` take many points, one a row, and give a value for each.
    plausible
        Ranges to start in, if narrower than the bounds. Needed with infinite bounds.
    valid
        A constraint: ``f`` is called only where it is true.
    start
        A point to evaluate first. The result is never worse than it.
    complexes
        SP-UCI's complexes for each parameter. There are at least two in all.
    restarts
        How often CMA-ES starts again, each time with twice the population.
    tolerance
        Values that differ by less than this share count as equal.
    patience
        End with the first shuffle or generation that comes this many evaluations after the last
        gain. It suits a search from a good ``start``. By default, go on until convergence.
    max_evaluations
        ``f`` is never given more points than this.

    Returns
    -------
    Minimum
        The best point ``x``, its value ``fun``, the evaluations ``nfev``, the ``history``, and the
        ``ending``. ``converged`` is false if ``max_evaluations`` cut the search short.

    Examples
    --------
    >>> minimize(lambda x: (x[0] - 1) ** 2 + (x[1] + 2) ** 2, [(-5, 5), (-5, 5)]).x.round(4)
    array([ 1., -2.])
    """
    problem = Problem(f, bounds, plausible, valid, vectorized)
    require_count("seed", seed, 0)
    require_positive("max_evaluations", max_evaluations)
    if patience is not None:
        require_count("patience", patience, 1)
    problem.limit = int(max_evaluations)
    random = np.random.default_rng(seed)
    if scheme == "sp-uci":
        require_positive("complexes", complexes)
        search = sp_uci(problem, random, start, complexes, tolerance)
    elif scheme == "cma-es":
        require_count("restarts", restarts, 0)
        search = cma_es(problem, random, start, restarts, tolerance)
    else:
        raise InputError(f"scheme is {scheme!r}; use sp-uci or cma-es, or sample() for DREAM.")
    with stage(f"Searching with {scheme.upper()}", max_evaluations) as advance:
        ending, history = _follow(search, problem, tolerance, patience or np.inf, advance)
    if problem.best_value == np.inf:
        raise InputError(
            f"None of the {problem.limit:,} points that max_evaluations allows is valid. Raise it, "
            "or check the bounds and the constraints."
        )
    return Minimum(problem.best_point, problem.best_value, problem.evaluations, ending, history)


def _follow(
    search: Iterator[tuple[float, bool]],
    problem: Problem,
    tolerance: float,
    patience: float,
    advance: Callable[[float], None],
) -> tuple[Ending, Floats]:
    """Run a scheme until something ends it. Returns what did, and the history."""
    history = [(0, np.inf, np.nan)]
    last_gain, to_beat = 0, np.inf
    try:
        # The limit on rounds ends a scheme that can no longer find a valid point to evaluate.
        for median, converged in islice(search, problem.limit):
            advance(problem.evaluations - history[-1][0])
            history.append((problem.evaluations, problem.best_value, median))
            if problem.best_value < to_beat:
                last_gain = problem.evaluations
                to_beat = problem.best_value - tolerance * abs(problem.best_value)
            if converged or problem.evaluations - last_gain >= patience:
                return "converged" if converged else "no gain", np.array(history[1:])
    except LimitReachedError:
        history.append((problem.evaluations, problem.best_value, history[-1][2]))
    return "max_evaluations", np.array(history[1:])
