"""How far one structure's heads are from the observed ones, as a function of its parameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldsteps.arrays import Floats, Integers, Times
from fieldsteps.calibration.engine.datum import YEAR, Datum
from fieldsteps.calibration.engine.model.bounds import Constraints, ParameterSpace
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.model.kalman import USUAL, Noise
from fieldsteps.calibration.engine.model.noise import innovations
from fieldsteps.calibration.engine.model.simulation import Simulator
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.calibration.engine.spans import Spans

#: A prior's standard deviation, as a share of the parameter's plausible range.
PRIOR_WIDTH = 0.5
#: Against the priors, a year of heads counts as so many independent ones. In forward validation on
#: the reference wells, 7 to 20 did equally well.
_HEADS_A_YEAR = 20
_POINTS_AT_ONCE = 256


@dataclass(frozen=True)
class Task:
    """The calibration heads, the forcing up to the last of them, and the terms of the fit."""

    forcing: Forcing
    #: Positions in ``forcing.dates``, rising.
    days: Integers
    heads: Floats
    constraints: Constraints
    noise_weighted: bool = False
    #: The first day after each step in the datum.
    steps: tuple[np.datetime64, ...] = ()
    trend: bool = False
    #: Whether the parameters have priors and the residuals may drift, as under ``auto``.
    regularised: bool = False
    #: Whether each head is the mean of its month.
    are_means: bool = False

    @cached_property
    def dates(self) -> Times:
        return self.forcing.dates[self.days]

    @cached_property
    def spans(self) -> Spans:
        return Spans.of(self.days, self.forcing.dates, self.are_means)

    @cached_property
    def datum(self) -> Datum:
        return Datum(self.dates[0], self.dates[-1], self.trend, self.steps)

    @property
    def independent_heads(self) -> float:
        return min(len(self.days), _HEADS_A_YEAR * max(self.datum.span / YEAR, 2))

    @property
    def noise(self) -> Noise:
        """What least squares assumes of the residuals."""
        if not self.regularised:
            return USUAL._replace(quick=0, slow=0)
        # However often the heads are read, a week of them carries the same weight.
        return USUAL._replace(reading=7 * len(self.days) / self.datum.span)

    def datum_sizes(self, unexplained: Floats) -> Floats:
        """The datum's terms that best fit each row of heads less components."""
        whiten = self.noise.filter(self.days).whiten
        return whiten(unexplained) @ np.linalg.pinv(whiten(self.datum.shapes(self.dates)))

    def first(self, count: int) -> "Task":
        """The first heads alone, and the forcing up to them."""
        task = replace(self, days=self.days[:count], heads=self.heads[:count])
        return replace(task, forcing=self.forcing.until(self.forcing.dates[task.spans.days[-1]]))

    def thinned(self, most: int = 850) -> "Task":
        """By least squares on evenly spread heads, since neighbours say nearly the same."""
        spacing = 1 if len(self.days) <= most else -(-np.ptp(self.days) // most)
        spacing -= spacing % 7 == 0  # pumps often keep a weekly timetable
        rows = np.unique((self.days - self.days[0]) // spacing, return_index=True)[1]
        rows[-1] = len(self.days) - 1
        return replace(self, days=self.days[rows], heads=self.heads[rows], noise_weighted=False)

    def space(self, structure: Structure) -> ParameterSpace:
        parts = structure | {"noise"} if self.noise_weighted else structure
        return ParameterSpace(parts, self.forcing, float(self.heads.std()), self.constraints)


class Misfit:
    """Takes points of the structure's ``space``, and gives a row for each. Invalid ones give NaN.

    The datum is not searched for: its terms are linear, so they are solved for at each point.
    """

    def __init__(
        self, task: Task, structure: Structure, space: ParameterSpace | None = None
    ) -> None:
        self.task, self.structure, self.space = task, structure, space or task.space(structure)
        self._simulator = Simulator(structure, task.forcing, task.spans.days)
        self._filter = task.noise.filter(task.days)
        self._shapes = self._filter.whiten(task.datum.shapes(task.dates))
        self._estimator = np.linalg.pinv(self._shapes)

    def objective(self, points: Floats) -> Floats:
        """The sum of the squares of ``terms``."""
        blocks = np.split(points, range(_POINTS_AT_ONCE, len(points), _POINTS_AT_ONCE))
        return np.concatenate([np.einsum("ij,ij->i", x, x) for x in map(self.terms, blocks)])

    def terms(self, points: Floats) -> Floats:
        """The residuals, or their innovations if noise-weighted, followed by any priors."""
        terms = self.residuals(points)
        if self.task.noise_weighted:
            noise_time = self.space.values(points)["noise_time"]
            return innovations(terms.T, self.task.days, noise_time).T
        if not self.task.regularised:
            return terms
        # Scaled by the residuals' own size, the priors fade as the fit becomes exact.
        variance = np.einsum("ij,ij->i", terms, terms) / self.task.independent_heads
        priors = (points - self.space.middle) / (PRIOR_WIDTH * self.space.width)
        return np.hstack([terms, priors * np.sqrt(variance)[:, None]])

    def residuals(self, points: Floats) -> Floats:
        """Observed less simulated heads, whitened if the task is regularised."""
        residuals = self.unexplained(points)
        if self.task.regularised:
            residuals = self._filter.whiten(residuals)
        residuals -= (residuals @ self._estimator) @ self._shapes
        return residuals

    def unexplained(self, points: Floats) -> Floats:
        """Observed heads less the components: the datum and the residuals together."""
        heads = self.task.spans.average(self._simulator.heads(self.space.values(points)))
        return np.subtract(self.task.heads, heads, out=heads)
