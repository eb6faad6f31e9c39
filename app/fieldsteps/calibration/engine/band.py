"""The 95% band, sized by errors on heads that the model had not seen."""

from dataclasses import dataclass

import numpy as np

from fieldsteps.arrays import Floats

_Z = 1.96
_LEVELS = 9
_USUAL_OPTIMISM = 1.5
#: Beyond the heads that were tested, this share of the excess adds to the half-width.
_EXTRAPOLATION = 0.3


@dataclass(frozen=True)
class Band:
    """The half-width at some simulated heads, in metres."""

    levels: Floats
    half_widths: Floats

    def half_width(self, heads: Floats, spread: Floats) -> Floats:
        """``spread`` is the standard deviation among the structures or the posterior's draws."""
        beyond = np.abs(heads - np.clip(heads, self.levels[0], self.levels[-1]))
        usual = np.interp(heads, self.levels, self.half_widths) + _EXTRAPOLATION * beyond
        # The held-out errors have some of the spread in them already, so half its variance counts.
        return np.hypot(usual, _Z * spread / np.sqrt(2))


def fit_band(simulated: Floats, errors: Floats, optimism: float) -> Band:
    """Size the band from held-out errors.

    Errors are often larger at one end of the range, so their variance is smoothed along the rank
    of the simulated head, and shrunk towards the overall one. ``optimism`` is the held-out over the
    fitted mean square. A large one means that the bore behaves differently from one period to the
    next, so that the future may well be worse still.
    """
    squares = errors**2 + 1e-12
    ranks = simulated.argsort().argsort() / (len(simulated) - 1)
    marks = np.linspace(0, 1, _LEVELS)
    nearness = np.exp(-0.5 * ((ranks - marks[:, None]) / 0.12) ** 2)
    variances = 0.7 * nearness @ squares / nearness.sum(axis=1) + 0.3 * squares.mean()
    levels = np.quantile(simulated, 0.01 + 0.98 * marks)
    return Band(levels, _Z * np.sqrt(variances * np.clip(optimism / _USUAL_OPTIMISM, 1, 2)))
