"""How far one structure's heads are from the observed ones, as a function of its parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.calibration.engine.model.bounds import Space, Wishes, record_scales
from fieldsteps.calibration.engine.model.noise import innovations
from fieldsteps.calibration.engine.model.simulation import Forcing, Simulator, Values, lane_groups
from fieldsteps.calibration.engine.model.structure import Structure


@dataclass(frozen=True)
class Task:
    """The calibration heads, the forcing up to the last of them, and the user's terms."""

    forcing: Forcing
    #: Positions in ``forcing.dates``, rising.
    days: Integers
    heads: Floats
    wishes: Wishes
    noise_weighted: bool = False
    pumping_distance: float | None = None

    def subset(self, rows: Integers) -> "Task":
        return replace(self, days=self.days[rows], heads=self.heads[rows])

    def space(self, structure: Structure) -> Space:
        parts = structure | {"noise"} if self.noise_weighted else structure
        return Space(parts, record_scales(self.heads, self.forcing), self.wishes)


def storativity(values: Values, distance: float) -> Floats:
    return 4 * values["transmissivity"] * values["pumping_time"] / distance**2


class Misfit:
    """Takes points of the structure's ``space``, one to a row. Invalid ones give NaN.

    The datum is not searched for: it is whatever makes the mean residual zero.
    """

    def __init__(self, task: Task, structure: Structure, space: Space | None = None) -> None:
        self.task, self.space = task, space or task.space(structure)
        self._simulator = Simulator(structure, task.forcing)

    def objective(self, points: Floats) -> Floats:
        """The sum of squared residuals, or of their innovations if noise-weighted."""

        def sum_of_squares(errors: Floats, values: Values) -> Floats:
            terms = self._terms(errors, values)
            return np.einsum("ij,ij->j", terms, terms)

        return self._each(points, sum_of_squares)

    def terms(self, points: Floats) -> Floats:
        """A row for each point, whose squares sum to its objective."""
        return self._each(points, lambda errors, values: self._terms(errors, values).T.copy())

    def errors(self, points: Floats) -> Floats:
        """A row for each point: simulated less observed heads, before any datum is added."""
        return self._each(points, lambda errors, _: errors.T.copy())

    def _terms(self, errors: Floats, values: Values) -> Floats:
        errors -= errors.mean(axis=0)
        if self.task.noise_weighted:
            return innovations(errors, self.task.days, values["noise_time"])
        return errors

    def _each(self, points: Floats, reduce: Callable[[Floats, Values], Floats]) -> Floats:
        results = []
        for lanes, count in lane_groups(len(points)):
            values = self.space.values(points[lanes])
            errors = self._simulator.heads_on(self.task.days, values, {})
            errors -= self.task.heads[:, None]
            if self.task.pumping_distance and "transmissivity" in values:
                stored = storativity(values, self.task.pumping_distance)
                errors[:, (stored < 1e-6) | (stored >= 1)] = np.nan
            results.append(reduce(errors, values)[:count])
        return np.concatenate(results)
