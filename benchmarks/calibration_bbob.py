"""The optimisers beside their peers on COCO's 24 noiseless BBOB functions (Hansen et al. 2021).

Run as ``python -m benchmarks.calibration_bbob [OPTIMISER]...``. It needs coco-experiment and cma.
"""

from contextlib import suppress

import numpy as np

from benchmarks.timing import print_table, run_sections, time_call
from fieldsteps.calibration import minimize

DIMENSIONS, BUDGET = 10, 50_000
BOUNDS = [(-5, 5)] * DIMENSIONS


class FinishedError(Exception):
    """The function is solved, to within 1e-8 of its minimum, or the budget is spent."""


def solves(optimiser, problem):
    def f(x):
        value = problem(x)
        if problem.final_target_hit or problem.evaluations >= BUDGET:
            raise FinishedError
        return value

    with suppress(FinishedError):
        optimiser(f)
    return problem.final_target_hit


def report(name, optimiser):
    import cocoex

    suite = cocoex.Suite("bbob", "", f"dimensions:{DIMENSIONS} instance_indices:1")
    cost = time_call(lambda: [one.id_function for one in suite if solves(optimiser, one)])
    row = len(cost.result), " ".join(map(str, cost.result)), cost.cpu
    print_table(name, ["Solved, of 24", "Which", "CPU s"], [row])


# The minima lie far from 0, so a tolerance that is a share of the value must be tight.
def cma_es():
    report("fieldsteps, CMA-ES", lambda f: minimize(f, BOUNDS, "cma-es", tolerance=1e-12))


def sp_uci():
    report("fieldsteps, SP-UCI", lambda f: minimize(f, BOUNDS, "sp-uci", tolerance=1e-12))


def pycma():
    import cma

    def optimiser(f):
        random, options = np.random.default_rng(0), {"bounds": [-5, 5], "seed": 1, "verbose": -9}
        cma.fmin2(f, lambda: random.uniform(-4, 4, DIMENSIONS), 2, options, restarts=9)

    report("pycma, with restarts that double the population", optimiser)


def scipy():
    from scipy.optimize import differential_evolution

    report(
        "SciPy's differential evolution",
        lambda f: differential_evolution(f, BOUNDS, maxiter=BUDGET, tol=0, seed=0, polish=False),
    )


if __name__ == "__main__":
    run_sections([cma_es, sp_uci, pycma, scipy])
