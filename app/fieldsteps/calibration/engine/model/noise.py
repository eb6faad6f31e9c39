"""Residuals that are correlated in time, at irregular readings."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from fieldsteps.arrays import Floats, Integers

_YEAR, _BINS = 365, 12


def innovations(residuals: Floats, days: Integers, noise_time: Floats) -> Floats:
    """What is new in each residual, scaled so that the squares sum to HydroSight's objective.

    A residual fades as exp(−gap/noise_time) (von Asmuth and Bierkens 2005). Residuals are readings
    by lanes.
    """
    gaps, which, counts = np.unique(np.diff(days), return_inverse=True, return_counts=True)
    faded = gaps[:, None] / noise_time
    variance = -np.expm1(-2 * faded)
    typical = np.exp(counts @ np.log(variance) / len(which))
    news = np.exp(-faded)[which] * residuals[:-1]
    np.subtract(residuals[1:], news, out=news)
    news *= np.sqrt(typical / variance)[which]
    return news


def log_likelihood(objective: Floats, readings: float) -> Floats:
    """The Gaussian log-likelihood, with the variance at its best value."""
    return -readings / 2 * (np.log(2 * np.pi * np.maximum(objective, 1e-300) / readings) + 1)


def best_noise(residuals: Floats, days: Integers) -> tuple[float, float]:
    """The noise time that suits some residuals best, and the objective with it."""
    times = np.geomspace(0.1, 7000, 25)
    for _ in range(4):
        objectives = (innovations(residuals[:, None], days, times) ** 2).sum(axis=0)
        best = objectives.argmin()
        time = times[best]
        times = np.geomspace(times[max(best - 1, 0)], times[min(best + 1, len(times) - 1)], 9)
    return float(time), float(objectives[best])


def independent_readings(residuals: Floats, days: Integers) -> float:
    """How many independent readings would fix a mean as well as these correlated ones do.

    Covariances are summed with Bartlett's weights, up to a year or a fifth of the record.
    """
    reach = int(np.clip(np.ptp(days) // 5, 1, _YEAR))
    centred = residuals - residuals.mean()
    products = _lagged_sums(centred, centred, days)[:reach]
    inflation = 2 * (products @ (1 - np.arange(reach) / reach)) / max(products[0], 1e-300) - 1
    return len(days) / max(float(inflation), 1)


class Variogram(NamedTuple):
    """Half the mean squared difference of residuals by lag, and an exponential model of it."""

    lags: Floats
    semivariances: Floats
    nugget: float
    sill: float
    range: float

    def model(self, lags: Floats) -> Floats:
        return self.nugget - (self.sill - self.nugget) * np.expm1(-lags / self.range)


def variogram(residuals: Floats, days: Integers) -> Variogram:
    """Twelve bins up to a year. The model is NaN when fewer than three bins have pairs."""
    ones, squares, lags = np.ones(len(days)), residuals**2, np.arange(1, _YEAR + 1)
    pairs = _lagged_sums(ones, ones, days)[1:].round()
    halves = (_lagged_sums(ones, squares, days) + _lagged_sums(squares, ones, days))[1:] / 2
    halves -= _lagged_sums(residuals, residuals, days)[1:]
    bins = (lags - 1) * _BINS // _YEAR
    counts, total_lags, totals = (np.bincount(bins, x) for x in [pairs, pairs * lags, halves])
    used = counts > 0
    centres, found = total_lags[used] / counts[used], totals[used] / counts[used]
    if len(centres) < 3:
        return Variogram(centres, found, np.nan, np.nan, np.nan)
    # For a given range, the nugget and the rise are a straight line's, with neither negative.
    ranges = np.geomspace(2, 2 * _YEAR, 200)
    shapes = -np.expm1(-centres / ranges[:, None])
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    rises = np.maximum(centred @ found / ((centred**2).sum(axis=1) + 1e-300), 0)
    nuggets = found.mean() - rises * shapes.mean(axis=1)
    rises = np.where(nuggets < 0, shapes @ found / (shapes**2).sum(axis=1), rises)
    nuggets = np.maximum(nuggets, 0)
    best = ((nuggets[:, None] + rises[:, None] * shapes - found) ** 2).sum(axis=1).argmin()
    return Variogram(centres, found, nuggets[best], nuggets[best] + rises[best], ranges[best])


def _lagged_sums(earlier: Floats, later: Floats, days: Integers) -> Floats:
    """Σ earlier[i]·later[j] over the pairs of readings that are 0, 1, … 365 days apart."""
    size = fft.next_fast_len(int(np.ptp(days)) + _YEAR + 1, real=True)
    one, other = (fft.rfft(np.bincount(days - days[0], x), size) for x in [earlier, later])
    return fft.irfft(one.conj() * other, size)[: _YEAR + 1]
