"""Residuals as a quick and a slow process, each fading exponentially, and an error of reading.

A Kalman filter whitens such residuals for generalised least squares, and forecasts them.
"""

from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.compiled import kernel


class Noise(NamedTuple):
    """Three variances, and the days in which the two processes fade to 1/e."""

    reading: float
    quick: float
    slow: float
    quick_time: float
    slow_time: float

    def scaled(self, factor: float) -> "Noise":
        reading, quick, slow = (factor * variance for variance in self[:3])
        return self._replace(reading=reading, quick=quick, slow=slow)

    def filter(self, days: Integers) -> "Filter":
        return Filter(*_gains(np.diff(days, prepend=days[0]).astype(float), *map(float, self)))

    def forecast(self, residuals: Floats, days: Integers, leads: Integers) -> Floats:
        """The residual to expect some days after the last one."""
        states = _whiten(np.array([residuals]), *self.filter(days))[1][0]
        return np.exp(-leads[:, None] / np.array([self.quick_time, self.slow_time])) @ states

    def draws(self, days: Integers, count: int = 200) -> Floats:
        """Rows of such residuals, the same at every call."""
        news = np.random.default_rng(0).normal(size=(count, len(days)))
        return _colour(news, *self.filter(days))


class Filter(NamedTuple):
    """For each reading: the share of each process that is left, the gains, and the weight."""

    kept: Floats
    gains: Floats
    weights: Floats

    def whiten(self, rows: Floats) -> Floats:
        """What is new in each number of each row, scaled to unit variance."""
        return _whiten(np.ascontiguousarray(rows), *self)[0]

    @property
    def log_determinant(self) -> float:
        return float(-2 * np.log(self.weights).sum())


#: What ``auto`` assumes for weekly heads. In forward validation within the calibration periods of
#: the 63 reference wells, values two or three times larger or smaller moved the RMSE by about 1%,
#: and estimating them for each well did worse.
USUAL = Noise(reading=1, quick=1, slow=1.5, quick_time=30, slow_time=1000)
#: What forecasts assume, and saved models rely on. Of the values that did equally well in that
#: validation, these carry the least of one bad year into the next ones.
FORECAST = Noise(reading=0.1, quick=1, slow=0.3, quick_time=150, slow_time=1500)


@kernel
def _gains(
    gaps: Floats, reading: float, quick: float, slow: float, quick_time: float, slow_time: float
) -> tuple[Floats, Floats, Floats]:
    kept, gains, weights = np.empty((len(gaps), 2)), np.empty((len(gaps), 2)), np.empty(len(gaps))
    of_quick, of_slow, shared = quick, slow, 0.0
    for i in range(len(gaps)):
        a, b = np.exp(-gaps[i] / quick_time), np.exp(-gaps[i] / slow_time)
        of_quick = quick + a * a * (of_quick - quick)
        of_slow = slow + b * b * (of_slow - slow)
        shared *= a * b
        with_quick, with_slow = of_quick + shared, of_slow + shared
        variance = with_quick + with_slow + reading
        kept[i, 0], kept[i, 1], weights[i] = a, b, 1 / np.sqrt(variance)
        gains[i, 0], gains[i, 1] = with_quick / variance, with_slow / variance
        of_quick -= with_quick * gains[i, 0]
        of_slow -= with_slow * gains[i, 1]
        shared -= with_quick * gains[i, 1]
    return kept, gains, weights


@kernel
def _whiten(rows: Floats, kept: Floats, gains: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The whitened rows, and each one's last states."""
    whitened, states = np.empty(rows.shape), np.empty((len(rows), 2))
    for row in range(len(rows)):
        quick = slow = 0.0
        for i in range(rows.shape[1]):
            quick, slow = quick * kept[i, 0], slow * kept[i, 1]
            news = rows[row, i] - quick - slow
            quick, slow = quick + gains[i, 0] * news, slow + gains[i, 1] * news
            whitened[row, i] = news * weights[i]
        states[row, 0], states[row, 1] = quick, slow
    return whitened, states


@kernel
def _colour(rows: Floats, kept: Floats, gains: Floats, weights: Floats) -> Floats:
    """The inverse of whitening, in place."""
    for row in range(len(rows)):
        quick = slow = 0.0
        for i in range(rows.shape[1]):
            quick, slow, news = quick * kept[i, 0], slow * kept[i, 1], rows[row, i] / weights[i]
            rows[row, i] = quick + slow + news
            quick, slow = quick + gains[i, 0] * news, slow + gains[i, 1] * news
    return rows
