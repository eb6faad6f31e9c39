"""A saved model that simulates its long past only once, so that a month's update is quick.

An outlook's members differ only in their last months. So each is simulated over the last few years
alone, and gets the slow effect of the earlier years from the one long run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.datum import Datum
from fieldsteps.calibration.engine.ensemble import (
    FittedModel,
    FittedStructure,
    Observed,
    Simulation,
)
from fieldsteps.calibration.engine.model.forcing import Forcing

#: The short runs start so many days before the last head. A forecast looks back as far.
_DAYS_BACK = 730


def resumed(model: FittedModel, forcing: Forcing, days_ahead: int) -> FittedModel:
    """``model``, for the first days of ``forcing`` and for ensembles that end when it does.

    Those may differ from it only in the last ``days_ahead``, which must start by the last head.
    """
    days = min(days_ahead + _DAYS_BACK, forcing.days)
    members = [
        _Member(**_fields(x), whole=forcing, run=x.simulate(forcing, model.datum), days=days)
        for x in model.members
    ]
    return _Model(**_fields(replace(model, members=[*members])), days=days)


@dataclass(frozen=True, kw_only=True)
class _Member(FittedStructure):
    whole: Forcing
    run: tuple[Floats, dict[str, Floats], Floats] = field(repr=False)
    days: int

    def simulate(self, forcing: Forcing, datum: Datum) -> tuple[Floats, dict[str, Floats], Floats]:
        end = self.whole.days - int((self.whole.last - forcing.last).astype(int))
        if forcing.days != end:
            return super().simulate(forcing, datum)
        heads, effects, recharge = self.run
        return heads[:, :end], {name: x[:end] for name, x in effects.items()}, recharge[:end]

    def simulate_side_by_side(self, forcing: Forcing, datum: Datum) -> Floats:
        one = {name: x[-self.days :, None] for name, x in self.whole.series.items()}
        short = super().simulate_side_by_side(replace(self.whole, series=one), datum)
        earlier = self.run[0][: len(short), None, -self.days :] - short
        series = {name: x[-self.days :] for name, x in forcing.series.items()}
        return super().simulate_side_by_side(replace(forcing, series=series), datum) + earlier


@dataclass(frozen=True, kw_only=True)
class _Model(FittedModel):
    days: int

    def simulate_ensemble(
        self, forcings: Sequence[Forcing], observed: Observed | None = None
    ) -> list[Simulation]:
        def shortened(forcing: Forcing) -> Forcing:
            # The band needs all that the pumps have done.
            weather = {
                n: x[-self.days :] for n, x in forcing.series.items() if n not in forcing.pumps
            }
            return replace(forcing, series={**forcing.series, **weather})

        return super().simulate_ensemble([*map(shortened, forcings)], observed)

    def _unknown_start(self, forcing: Forcing) -> Floats:
        """A shortened forcing follows no gap, since the long run has the years before it."""
        return np.zeros(forcing.days)


def _fields(instance: Any) -> dict[str, Any]:
    return {item.name: getattr(instance, item.name) for item in fields(instance)}
