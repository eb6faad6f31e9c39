"""Forward validation: forecasting later calibration heads from earlier ones alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.calibration.engine.linearised import Linearised

#: Forecasts start after these shares of the record, and run for up to five years.
_ORIGINS, HORIZON = [0.5, 0.6, 0.7, 0.8], 1826
#: A forecast is tested on at least this share of the heads, and rests on at least twice as many.
_LEAST_SHARE = 0.1


class Forward(NamedTuple):
    """All the forecasts, end to end."""

    heads: Floats
    #: Observed less forecast heads.
    errors: Floats
    #: The days since the last head that each forecast had seen.
    leads: Integers
    #: Each head less the mean of its forecast's heads.
    departures: Floats

    @property
    def nse(self) -> float:
        """Each period is measured against its own mean, as a later test would be."""
        return 1 - float(self.errors @ self.errors) / (float(np.sum(self.departures**2)) + 1e-12)


def validate_forward(fits: Sequence[Linearised]) -> Forward:
    """Test the average of some structures, which share one task."""
    days, heads, found = fits[0].task.days, fits[0].task.heads, []
    least = int(np.ceil(_LEAST_SHARE * len(days)))
    for origin in _ORIGINS:
        seen = int(np.searchsorted(days, days[0] + origin * np.ptp(days)))
        seen = min(max(seen, 2 * least), len(days) - least)
        until = max(int(np.searchsorted(days, days[seen] + HORIZON)), seen + least)
        errors = np.mean([fit.forecast_errors(seen, until) for fit in fits], axis=0)
        tested = heads[seen:until]
        found.append((tested, errors, days[seen:until] - days[seen - 1], tested - tested.mean()))
    return Forward(*map(np.concatenate, zip(*found, strict=True)))
