"""Why the heads changed: each cause's effect, and the recharge, with 90% ranges.

A structure's ranges come from its linearised fit, under the correlated noise that suits the
residuals best. The spread between the structures is added to them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.calibration.engine.datum import YEAR, Datum
from fieldsteps.calibration.engine.ensemble import recharge_weights
from fieldsteps.calibration.engine.estimates import Z90, Estimate, Moments, ParameterErrors, pool
from fieldsteps.calibration.engine.linearised import Linearised
from fieldsteps.calibration.engine.model.components import CLIMATE, PUMPING
from fieldsteps.calibration.engine.model.fluxes import Means
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.model.kalman import Noise
from fieldsteps.calibration.engine.model.simulation import Simulator, lane_groups, pick
from fieldsteps.calibration.engine.objective import Task
from fieldsteps.calibration.engine.search.levenberg_marquardt import nudges

UNEXPLAINED = "unexplained"
#: Effects are sampled every few days, out of step with any weekly timetable.
_SAMPLING = 5
#: An effect is determined if its ranges reach less than this share of it either way, or less than
#: this share of the heads' standard deviation.
_OF_EFFECT, _OF_HEADS = 1 / 3, 1 / 3
#: Heads cannot see a bias in the rain or evaporation, so this relative error is added to recharge.
_WATER_BALANCE_ERROR = 0.1
#: The likely size of a trend that was not found, as a share of the heads' standard deviation.
_HIDDEN_TREND = 1.0
#: Slow noise is judged from few years, so slow changes' errors are this much larger than they seem.
#: It was set on simulated bores.
_OPTIMISM = 1.15


class Effect(NamedTuple):
    """On the head from the first calibration head to the last, in metres."""

    mean: Estimate
    change: Estimate
    determined: bool


@dataclass(frozen=True)
class Attribution:
    #: Each component and each term of the datum, and then the totals.
    effects: dict[str, Effect]
    #: The size of the trend and of each step.
    sizes: dict[str, Estimate]
    #: The mean over the record, in mm a year.
    recharge: Estimate
    #: Each structure's.
    parameter_errors: list[ParameterErrors]


def attribute(fits: Sequence[Linearised]) -> Attribution:
    """Pool the structures, which share one task. The first is the best."""
    task, noise = fits[0].task, fits[0].regress().noise
    from_noise, errors, found = _noise_variances(task, noise), [], []
    for fit in fits:
        squares = _mean_square_errors(fit, noise)
        errors.append(_parameter_errors(fit, squares))
        moments = _moments(fit, errors[-1]) | _datum_moments(fit, squares)
        for name, more in from_noise.items():
            value, variance = moments[name]
            moments[name] = Moments(value, _OPTIMISM**2 * (variance + more))
        found.append(moments)
    absent = Moments(np.zeros(2), np.zeros(2))
    pooled = {
        name: Estimate.of(*pool([one.get(name, absent) for one in found]))
        for name in dict.fromkeys(name for one in found for name in one)
    }
    sizes = {name: pooled.pop(f"size of {name}") for name in task.datum.names[1:]}
    del pooled["mm a year"]
    effects = {}
    for name in sorted(pooled, key=lambda name: name in {CLIMATE, PUMPING, UNEXPLAINED}):
        both = pooled[name]
        reach = np.max(both.upper - both.value)
        allowed = max(_OF_EFFECT * np.abs(both.value).max(), _OF_HEADS * task.heads.std())
        mean, change = (Estimate(*x) for x in zip(*both, strict=True))
        if name == PUMPING or name in task.forcing.pumps:
            # Extraction cannot raise the head. Injection, a negative rate, can.
            extracts = all(task.forcing.series[x].min() >= 0 for x in task.forcing.pumps)
            mean = mean.clipped(most=0) if extracts else mean
        is_doubtful = name == UNEXPLAINED and _may_be_chance(change, task.datum)
        effects[name] = Effect(mean, change, bool(reach <= allowed) and not is_doubtful)
    return Attribution(
        effects, sizes, _pool_recharge([x["mm a year"] for x in found], fits), errors
    )


def _may_be_chance(unexplained: Estimate, datum: Datum) -> bool:
    """One bore in ten has a drift whose 90% range leaves out zero, so a drift alone needs 99%."""
    errors = Z90 * abs(unexplained.value) / (unexplained.upper - unexplained.value + 1e-12)
    return datum.span < 2 * YEAR or (len(datum.names) == 1 and bool(Z90 < errors < 2.58))


def recharge_ranges(
    fits: Sequence[Linearised], attribution: Attribution, forcing: Forcing, starts: Integers
) -> tuple[Estimate, Estimate]:
    """Recharge in mm on each day of the forcing, and in the periods that begin on some days."""
    daily, summed = [], []
    for fit, errors in zip(fits, attribution.parameter_errors, strict=True):
        # The soil starts from the calibration period's weather, as in the simulation.
        start = {name: fit.task.forcing.series[name].mean() for name in ["rain", "evaporation"]}
        fluxes, rows = Simulator(fit.structure, forcing).fluxes, []
        for lanes, used in lane_groups(errors.sets):
            means = {name: np.full(len(lanes), mean) for name, mean in start.items()}
            rows.append(fluxes.recharge(pick(errors.values, lanes), means)[:used, -forcing.days :])
        recharge = np.vstack(rows)
        daily.append(errors.propagate(recharge))
        summed.append(errors.propagate(np.add.reduceat(recharge, starts, axis=1)))
    return _pool_recharge(daily, fits), _pool_recharge(summed, fits)


def _moments(fit: Linearised, errors: ParameterErrors) -> dict[str, Moments]:
    """One structure's mean and change of each effect, and its mean recharge."""
    task, grid = fit.task, _grid(fit.task)
    days = np.union1d(grid, task.spans.days)
    simulator, sampled = Simulator(fit.structure, task.forcing, days), np.searchsorted(days, grid)
    lasting, fluctuating = _measures(grid)
    blocks = []
    for lanes, used in lane_groups(errors.sets):
        some, means = pick(errors.values, lanes), Means()
        effects = simulator.effects(some, means, np.searchsorted(days, task.spans.days))[1]
        from_zero = {one.name for one in simulator.components if one.from_zero}
        block = {
            name: x[:used, sampled] @ (lasting if name in from_zero else fluctuating)
            for name, x in effects.items()
        }
        recharge = simulator.fluxes.recharge(some, means)[:used]
        block["mm a year"] = YEAR * recharge[:, task.days[0] - task.forcing.days :].mean(axis=1)
        blocks.append(block)
    rows = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    totals = {one.name: one.total for one in simulator.components} | {"threshold": CLIMATE}
    for total in [CLIMATE, PUMPING]:
        if parts := [x for name, x in rows.items() if totals.get(name) == total]:
            rows[total] = np.sum(parts, axis=0)
    return {name: errors.propagate(x) for name, x in rows.items()}


def _datum_moments(fit: Linearised, errors: Floats) -> dict[str, Moments]:
    """The same for the datum's terms and their sizes, and for the unexplained change as a whole."""
    task, datum, grid, found = fit.task, fit.task.datum, _grid(fit.task), {}
    sizes = task.datum_sizes(fit.unexplained[None])[0]
    measured = datum.shapes(task.forcing.dates[grid]) @ _measures(grid)[0]
    for term, name in enumerate(datum.names[1:], 1):
        variance = errors[term, term]
        found[name] = Moments(sizes[term] * measured[term], variance * measured[term] ** 2)
        found[f"size of {name}"] = Moments(sizes[term], variance)
    moved, terms = _unexplained(task, fit.slopes), len(datum.names)
    variance = np.sum(moved * (errors[terms:, terms:] @ moved), axis=0)
    return found | {UNEXPLAINED: Moments(_unexplained(task, fit.unexplained[None])[0], variance)}


def _unexplained(task: Task, rows: Floats) -> Floats:
    """The mean and change of datum and drift together, for rows of unexplained heads."""
    datum, grid, terms = task.datum, _grid(task), task.datum_sizes(rows)
    dates = task.forcing.dates[grid]
    level = terms @ datum.shapes(dates)
    level += datum.drift(rows - terms @ datum.shapes(task.dates), task.dates, dates)
    return (level - level[:, :1]) @ _measures(grid)[0]


def _noise_variances(task: Task, noise: Noise) -> dict[str, Floats]:
    """What the residuals' own variation adds to the errors of two totals."""
    grid, quick = _grid(task), noise._replace(slow=0)
    lasting, fluctuating = _measures(grid)
    # What the model misses of the weather's effect is among the residuals, and may have a slope.
    climate = (quick.draws(grid) @ fluctuating) ** 2
    # The drift takes up a part of the quick noise and, being smooth, misses a part of the slow.
    days = np.union1d(task.days, grid)
    slow = noise._replace(reading=0, quick=0).draws(days)
    read, true = (slow[:, np.searchsorted(days, some)] for some in [task.days, grid])
    missed = _unexplained(task, read) - (true - true[:, :1]) @ lasting
    unexplained = _unexplained(task, quick.draws(task.days)) ** 2 + missed**2
    return {CLIMATE: climate.mean(axis=0), UNEXPLAINED: unexplained.mean(axis=0)}


def _grid(task: Task) -> Integers:
    return np.arange(task.days[0], task.days[-1] + 1, _SAMPLING)


def _measures(grid: Integers) -> tuple[Floats, Floats]:
    """Weights that give the mean and the change of a lasting effect, and of a fluctuating one.

    A lasting effect changes by its last year less its first. Single years are wet or dry, so a
    fluctuating one changes as its trend line does; it is measured from its mean, which is thus 0.
    """
    year = max(min(round(YEAR / _SAMPLING), len(grid) // 2), 1)
    ends = np.zeros(len(grid))
    ends[:year], ends[-year:] = -1 / year, 1 / year
    line = np.linspace(-0.5, 0.5, len(grid))
    lasting = np.column_stack([np.full(len(grid), 1 / len(grid)), ends])
    return lasting, np.column_stack([np.zeros(len(grid)), line / (line @ line)])


def _parameter_errors(fit: Linearised, errors: Floats) -> ParameterErrors:
    sizes, points = nudges(fit.point[None], fit.space.physical[:, 1], fit.space.width)
    terms = len(fit.task.datum.names)
    products = errors[terms:, terms:] / np.outer(sizes, sizes)
    return ParameterErrors(fit.space.values(np.vstack([fit.point, points[0]])), products)


def _mean_square_errors(fit: Linearised, noise: Noise) -> Floats:
    """The covariance of the datum's terms and the parameters, plus their shift under this noise."""
    # A trend that was not found may only be mimicked by a pump or a slow response to the weather.
    found = fit.regress(noise, 0 if fit.task.trend else _HIDDEN_TREND * fit.task.heads.std())
    shift = found.coefficients.copy()
    shift[: len(fit.task.datum.names)] -= fit.task.datum_sizes(fit.unexplained[None])[0]
    return found.covariance + np.outer(shift, shift)


def _pool_recharge(each: Sequence[Moments], fits: Sequence[Linearised]) -> Estimate:
    structures = [fit.structure for fit in fits]
    value, variance = pool(each, recharge_weights(structures))
    pooled = Estimate.of(value, variance + (_WATER_BALANCE_ERROR * value) ** 2)
    return pooled.clipped(least=0) if any("soil" in x for x in structures) else pooled
