"""The 95% band: as wide as the residuals within the record, and widening after it.

Its constants gave about the best interval score in forward validation within the calibration
periods of the 63 reference wells.
"""

from dataclasses import dataclass

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.calibration.engine.cross_validation import HORIZON, Forward
from fieldsteps.calibration.engine.datum import YEAR

#: The band is this many standard deviations to either side.
Z95 = 1.96
_LEVELS = 9


@dataclass(frozen=True)
class Band:
    """The half-width at some simulated heads, in metres."""

    levels: Floats
    half_widths: Floats
    #: The share by which the variance grows in each year after the last head.
    growth: float
    #: Beyond the heads that were tested, this multiple of the excess adds to the half-width.
    extrapolation: float = 1.5

    def half_width(self, heads: Floats, spread: Floats, leads: Integers) -> Floats:
        """``spread`` is the standard deviation among the structures or the posterior's draws."""
        beyond = np.abs(heads - np.clip(heads, self.levels[0], self.levels[-1]))
        usual = np.interp(heads, self.levels, self.half_widths)
        usual *= np.sqrt(1 + self.growth * np.minimum(leads, HORIZON) / YEAR)
        # Forecast errors already include some of the members' spread, so add half its variance.
        return np.hypot(usual + self.extrapolation * beyond, Z95 * spread / np.sqrt(2))


def fit_band(forward: Forward, simulated: Floats, variance: float, drift_variance: float) -> Band:
    """Size the band from the variance of the residuals and of their drift, and forecasts' errors.

    Errors are often larger at one end of the range, so the forecasts' squared errors are smoothed
    along the simulated head, and shrunk halfway to their mean.
    """
    squares, variance = forward.errors**2 + 1e-12, variance + 1e-12
    levels = np.quantile(simulated, np.linspace(0.01, 0.99, _LEVELS))
    ranks = np.searchsorted(np.sort(simulated), forward.heads - forward.errors) / len(simulated)
    nearness = np.exp(-0.5 * ((ranks - np.linspace(0, 1, _LEVELS)[:, None]) / 0.12) ** 2)
    # Levels that few forecasts came near get the mean.
    shape = (nearness @ squares / squares.mean() + 3) / (nearness.sum(axis=1) + 3)
    excess = max(squares.mean() - variance, 0) / (forward.leads.mean() / YEAR)
    growth = (0.4 * excess + 0.7 * drift_variance) / variance + 0.05
    return Band(levels, Z95 * np.sqrt(variance * (1 + shape) / 2), float(growth))
