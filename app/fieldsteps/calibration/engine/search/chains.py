"""Judging Markov chains: have they converged, and how much do they say?"""

import numpy as np
from scipy import fft

from fieldsteps.arrays import Floats

CONVERGED_BELOW = 1.2
_MINIMUM_SAMPLES = {1: 500, 2: 1e3, 5: 5e3, 10: 1e4, 25: 5e4, 50: 2e5, 100: 1e6, 250: 5e6}


def minimum_samples(parameters: int) -> int:
    """The number of converged samples that HydroSight recommends."""
    return round(np.interp(parameters, list(_MINIMUM_SAMPLES), list(_MINIMUM_SAMPLES.values())))


def gelman_rubin(means: Floats, variances: Floats, length: int) -> Floats:
    """R̂ for each parameter, from each chain's mean and variance over ``length`` generations."""
    chains = len(means)
    within, between = variances.mean(axis=0), means.var(axis=0, ddof=1)
    ratio = np.divide(between, within, out=np.full(len(within), np.inf), where=within > 0)
    kept = (length - 1) / length
    return np.sqrt((chains + 1) / chains * (kept + ratio) - kept / chains)


def effective_size(chains: Floats) -> Floats:
    """Independent samples that the chains are worth, by Geyer's initial monotone sequence.

    ``chains`` is generations by chains by parameters. Differences between chains count as
    correlation, as in Vehtari et al. (2021).
    """
    length, count, _ = chains.shape
    spectrum = fft.rfft(chains - chains.mean(axis=0), fft.next_fast_len(2 * length), axis=0)
    power = (np.abs(spectrum) ** 2).mean(axis=1)
    covariance = fft.irfft(power, fft.next_fast_len(2 * length), axis=0)[:length] / length
    total = covariance[0] + chains.mean(axis=0).var(axis=0, ddof=1)
    correlation = 1 - (covariance[0] - covariance) / np.maximum(total, 1e-300)
    pairs = correlation[: length - 1 : 2] + correlation[1::2]
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=0).sum(axis=0) - 1
    return length * count / np.maximum(time, 1)
