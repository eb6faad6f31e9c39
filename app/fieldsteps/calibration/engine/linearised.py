"""A fitted structure as a linear model about its optimum.

Refitting that under other noise, or with one more term, costs no further simulation.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.model.bounds import ParameterSpace
from fieldsteps.calibration.engine.model.kalman import USUAL, Noise
from fieldsteps.calibration.engine.model.parameters import kind_of
from fieldsteps.calibration.engine.model.simulation import Simulator
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.calibration.engine.objective import PRIOR_WIDTH, Task
from fieldsteps.calibration.engine.search.levenberg_marquardt import nudges

#: These set the size of an effect. Its range must come from the heads alone, not from a prior.
_GAINS = {"transmissivity", "river_gain", "driver_gain"}
#: Keeps the equations solvable where the heads say nothing.
_TINY = 1e-9
#: The kinds of residual that are tried, from white noise to nearly pure drift.
_NOISES = [
    Noise(reading, 1 - reading, slow, time, USUAL.slow_time)
    for reading, slow, time in product([0.01, 0.1, 0.4, 0.9], [0.01, 0.15, 1, 6], [5, 20, 60, 150])
]


class Regression(NamedTuple):
    """Generalised least squares for the datum's terms, and then changes to the parameters."""

    coefficients: Floats
    covariance: Floats
    #: With its variances in m².
    noise: Noise
    #: Twice the negative restricted log-likelihood, less a constant.
    deviance: float


@dataclass(frozen=True)
class Linearised:
    task: Task
    structure: Structure
    space: ParameterSpace
    point: Floats
    #: Observed heads less the components.
    unexplained: Floats
    #: Parameters by heads: the rise in head as each crosses its plausible range.
    slopes: Floats

    @classmethod
    def about(
        cls, point: Floats, task: Task, structure: Structure, space: ParameterSpace
    ) -> "Linearised":
        sizes, nudged = nudges(point[None], space.physical[:, 1], space.width)
        values = space.values(np.vstack([point, nudged[0]]))
        # An optimum may lie on a constraint, and the slope across it is wanted too.
        simulator = Simulator(structure, task.forcing, task.spans.days)
        heads = task.spans.average(simulator.heads(values, constrained=False))
        slopes = (heads[1:] - heads[0]) / sizes.T
        return cls(task, structure, space, point, task.heads - heads[0], slopes)

    @cached_property
    def residuals(self) -> Floats:
        sizes = self.task.datum_sizes(self.unexplained[None])[0]
        return self.unexplained - sizes @ self.task.datum.shapes(self.task.dates)

    @cached_property
    def design(self) -> Floats:
        return np.vstack([self.task.datum.shapes(self.task.dates), self.slopes])

    def regress(self, noise: Noise | None = None, trend: float = 0) -> Regression:
        """Fit under some kind of noise, whose size is estimated, or under the likeliest kind.

        ``trend`` is the standard deviation in metres of a further trend that the heads may hide.
        """
        if noise is None:
            return min(map(self.regress, _NOISES), key=lambda found: found.deviance)
        kalman, terms = noise.filter(self.task.days), len(self.task.datum.names)
        hidden = [trend * self.task.datum.elapsed(self.task.dates)] if trend else []
        rows = kalman.whiten(np.vstack([self.design, *hidden, self.unexplained]))
        design, target = rows[:-1], rows[-1]
        priors = [_TINY if kind_of(x) in _GAINS else PRIOR_WIDTH**-2 for x in self.space.names]
        precision, products = (
            np.diag([_TINY] * terms + priors + [1] * len(hidden)),
            design @ design.T,
        )
        count = max(len(target) - len(design), len(target) / 2)
        variance = kalman.whiten(self.residuals[None]).var() + 1e-14
        for _ in range(2):  # the priors' weight depends on the variance, and the variance on them
            covariance = np.linalg.inv(products / variance + precision)
            coefficients = covariance @ (design @ target) / variance
            variance = np.sum((target - coefficients @ design) ** 2) / count + 1e-14
        deviance = len(target) * np.log(variance) + kalman.log_determinant
        deviance += coefficients @ precision @ coefficients - np.linalg.slogdet(covariance)[1]
        own = slice(len(self.design))
        return Regression(
            coefficients[own], covariance[own, own], noise.scaled(float(variance)), float(deviance)
        )
