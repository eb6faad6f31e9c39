"""One structure's fit to the heads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.linearised import Linearised
from fieldsteps.calibration.engine.model.bounds import ParameterSpace
from fieldsteps.calibration.engine.model.components import Values
from fieldsteps.calibration.engine.model.structure import Structure
from fieldsteps.calibration.engine.objective import Task
from fieldsteps.calibration.engine.search.dream import Posterior
from fieldsteps.calibration.engine.search.optimise import Minimum

#: The draws of a posterior that are simulated and saved.
_DRAWS = 192


@dataclass(frozen=True)
class Fit:
    #: The heads that it was fitted to. They are thinned for a candidate, and under ``auto``.
    task: Task
    structure: Structure
    space: ParameterSpace
    point: Floats
    objective: float
    #: The share by which the scheme lowered the objective that the local descents had reached.
    scheme_gain: float = 0.0
    #: What the scheme reported, if it ran.
    search: Minimum | Posterior | None = None
    #: What each independent set of local descents reached, before the scheme.
    start_objectives: tuple[float, ...] = ()
    #: The objective of every repeat, of which this fit is the best.
    repeat_objectives: tuple[float, ...] = ()

    @cached_property
    def linearised(self) -> Linearised:
        """The structure about its optimum, always on thinned heads."""
        return Linearised.about(self.point, self.task.thinned(), self.structure, self.space)

    @property
    def size(self) -> int:
        return len(self.point)

    @property
    def best_values(self) -> Values:
        return self.space.values(self.point[None])

    @property
    def posterior(self) -> Posterior | None:
        return self.search if isinstance(self.search, Posterior) else None

    def draws(self) -> Floats:
        """The points to simulate with: the best one, or some spread through the posterior."""
        if self.posterior is None:
            return self.point[None]
        samples = self.posterior.samples
        return samples[np.random.default_rng(0).permutation(len(samples))[:_DRAWS]]
