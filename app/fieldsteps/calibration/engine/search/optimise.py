"""``minimize``: the two optimisers behind one call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.search.cma_es import cma_es
from fieldsteps.calibration.engine.search.problem import Problem, require_count, require_positive
from fieldsteps.calibration.engine.search.sp_uci import sp_uci
from fieldsteps.errors import InputError
from fieldsteps.progress import stage


@dataclass(frozen=True)
class Minimum:
    """The best point that a search found."""

    x: Floats
    fun: float
    #: The number of points evaluated.
    nfev: int
    #: False if ``max_evaluations`` ended the search.
    converged: bool
    #: Rows of evaluations so far, the best value by then, and the population's median.
    history: Floats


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
    complexes: int = 2,
    restarts: int = 4,
    tolerance: float = 1e-8,
    max_evaluations: int = 1_000_000,
) -> Minimum:
    """Find the global minimum of ``f`` with ``sp-uci`` or ``cma-es``.

    ``bounds`` has a (low, high) pair for each parameter, and ``f`` is never called outside them,
    nor where ``valid`` is false. The search starts within ``plausible`` (by default the bounds),
    with ``start`` as one of its points. With ``vectorized``, ``f`` and ``valid`` take one point a
    row. SP-UCI uses ``complexes`` for each parameter; CMA-ES doubles its population at each of
    its ``restarts``. A search ends when its values agree within the share ``tolerance``, or with
    the first shuffle or generation that passes ``max_evaluations``.

    >>> minimize(lambda x: (x[0] - 1) ** 2 + (x[1] + 2) ** 2, [(-5, 5), (-5, 5)]).x.round(4)
    array([ 1., -2.])
    """
    problem = Problem(f, bounds, plausible, valid, vectorized)
    require_count("seed", seed, 0)
    require_positive("max_evaluations", max_evaluations)
    random = np.random.default_rng(seed)
    if scheme == "sp-uci":
        require_count("complexes", complexes, 1)
        search = sp_uci(problem, random, start, complexes, tolerance)
    elif scheme == "cma-es":
        require_count("restarts", restarts, 0)
        search = cma_es(problem, random, start, restarts, tolerance)
    else:
        raise InputError(f"scheme is {scheme!r}; use sp-uci or cma-es, or sample() for DREAM.")
    history = [(0, np.inf, np.inf)]
    with stage(f"Searching with {scheme.upper()}", max_evaluations) as advance:
        for median, converged in search:
            advance(problem.evaluations - history[-1][0])
            history.append((problem.evaluations, problem.best_value, median))
            if converged or max(problem.evaluations, len(history)) >= max_evaluations:
                break
    return Minimum(
        problem.best_point,
        problem.best_value,
        problem.evaluations,
        converged,
        np.array(history[1:]),
    )
