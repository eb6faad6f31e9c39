"""How well a simulation matches a set of heads."""

from dataclasses import dataclass

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.calibration.engine.ensemble import Simulation
from fieldsteps.calibration.engine.model import noise
from fieldsteps.calibration.engine.spans import Spans


@dataclass(frozen=True)
class HeadSet:
    """Daily heads, with their positions in a simulation."""

    days: Integers
    heads: Floats
    #: Whether each head is the mean of its month.
    are_means: bool = False

    def simulated(self, simulation: Simulation) -> Floats:
        """Rows of the simulated heads, and of the band's lower and upper ends."""
        spans = Spans.of(self.days, simulation.dates, self.are_means)
        return spans.pick(np.array([simulation.head, simulation.lower, simulation.upper]))

    def residuals(self, simulation: Simulation) -> Floats:
        return self.heads - self.simulated(simulation)[0]

    def outside_band(self, simulation: Simulation) -> np.ndarray:
        _, lower, upper = self.simulated(simulation)
        return (self.heads < lower) | (self.heads > upper)


def scores(observed: HeadSet, simulation: Simulation, parameters: int) -> dict[str, float]:
    """Lengths are in metres. A score that the heads are too few for is NaN."""
    residuals, heads = observed.residuals(simulation), observed.heads
    count, squares = len(heads), residuals @ residuals
    total = count * heads.var() if np.ptp(heads) else np.nan
    explained = ((heads - residuals - heads.mean()) ** 2).sum()
    freedom = (count - parameters) / (parameters - 1) if count > parameters > 1 else np.nan
    variogram = noise.variogram(residuals, observed.days)
    return {
        "heads": count,
        "mean_error": residuals.mean(),
        "rmse": np.sqrt(squares / count),
        "nse": 1 - squares / total,
        "nse_unbiased": 1 - count * residuals.var() / total,
        "f_statistic": freedom * explained / max(squares, 1e-300),
        "coverage": 1 - observed.outside_band(simulation).mean(),
        "variogram_nugget": variogram.nugget,
        "variogram_sill": variogram.sill,
        "variogram_range": variogram.range,
    }


def likelihood_scores(
    observed: HeadSet, simulation: Simulation, parameters: int
) -> dict[str, float]:
    """Scores under exponential noise, whose time counts as one more parameter."""
    residuals, count, size = observed.residuals(simulation), len(observed.days), parameters + 1
    noise_time, objective = noise.best_noise(residuals, observed.days)
    likelihood = float(noise.log_likelihood(np.array(objective), count))
    return {
        "noise_time": noise_time,
        "independent_heads": noise.independent_readings(residuals, observed.days),
        "log_likelihood": likelihood,
        "aicc": 2 * size - 2 * likelihood + 2 * size * (size + 1) / max(count - size - 1, 1),
        "bic": size * np.log(count) - 2 * likelihood,
    }
