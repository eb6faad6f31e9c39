"""What a change of plan would do to the head, and what each pump does to it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Times
from fieldsteps.calibration.engine.datum import YEAR
from fieldsteps.calibration.engine.ensemble import FittedModel, Observed
from fieldsteps.calibration.engine.estimates import Estimate, ParameterErrors, pool
from fieldsteps.calibration.engine.model.components import PUMPING
from fieldsteps.calibration.engine.model.fluxes import Means
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.model.simulation import Simulator, lane_groups, pick
from fieldsteps.calibration.engine.model.structure import Structure

#: A series that is changed by less than this share has only been revised.
_REVISION = 0.01
#: The drawdown for a unit of rate is given after so many years. The last stands for steady.
YEARS_OF_PUMPING = np.array([1, 10, 100])


class Difference(NamedTuple):
    """One plan's heads less another's, in metres."""

    dates: Times
    metres: Estimate


def with_cut(forcing: Forcing, percent: float, after: np.datetime64) -> Forcing:
    """The forcing with every pump's rate cut, from the day after a date."""
    series, days = dict(forcing.series), int((forcing.last - after).astype(int))
    for name in forcing.pumps:
        is_cut = np.arange(len(series[name])) >= len(series[name]) - days
        series[name] = series[name] * (1 - is_cut * percent / 100)
    return replace(forcing, series=series)


def changed_series(forcing: Forcing, model: FittedModel) -> list[str]:
    """The series whose past is not the one that the model was calibrated with."""
    last = min(forcing.last, model.history.last, model.last_read or model.datum.last)
    if forcing.dates[0] > last or last < model.history.dates[0]:
        return []
    then, now = model.history.until(last).series, forcing.until(last).series
    changed = []
    for name, old in then.items():
        days = min(len(old), len(now[name]))
        # A level has no natural zero, so each series is measured by its own spread.
        if abs(now[name][-days:] - old[-days:]).sum() > _REVISION * abs(old - old.mean()).sum():
            changed.append(name)
    return changed


def as_calibrated(forcing: Forcing, history: Forcing) -> Forcing:
    """The forcing that was saved, for as long as it lasts, and then the one given."""
    if (later := int((forcing.last - history.last).astype(int))) <= 0:
        return history.until(forcing.last)
    series = {
        name: np.append(x, forcing.series[name][-later:]) for name, x in history.series.items()
    }
    return replace(history, series=series, last=forcing.last)


def heads_under(plan: Forcing, actual: Forcing, observed: Observed, model: FittedModel) -> Observed:
    """What the heads would have been under a plan. As read, they would undo its earlier effect."""
    read, heads = observed
    if plan is actual or not (read > model.datum.last).any():
        return observed
    planned, usual = model.simulate_ensemble([plan, actual])
    return read, heads + np.interp(
        read.astype(int), usual.dates.astype(int), planned.head - usual.head
    )


def difference_variances(model: FittedModel, plans: Sequence[Forcing], days: int) -> Floats:
    """Plans by their last days: the variance of each later plan's heads less the first's."""
    if not model.parameter_errors:
        return np.full((len(plans) - 1, days), np.nan)
    each = []
    for structure, errors in model.parameter_errors:
        heads = _nudged_heads(model, structure, errors, plans, days)
        each.append(errors.propagate((heads[:, 1:] - heads[:, :1]).reshape(errors.sets, -1)))
    return pool(each).variance.reshape(-1, days)


def _nudged_heads(
    model: FittedModel,
    structure: Structure,
    errors: ParameterErrors,
    plans: Sequence[Forcing],
    days: int,
) -> Floats:
    """Nudged parameter sets by plans by days."""
    simulators = [Simulator(structure, x, np.arange(x.days - days, x.days)) for x in plans]
    calibrated, blocks = _calibrated(model, structure), []
    for lanes, used in lane_groups(errors.sets):
        values, means = pick(errors.values, lanes), Means()
        calibrated.effects(values, means)
        blocks.append(np.stack([x.effects(values, means)[0][:used] for x in simulators], axis=1))
    return np.concatenate(blocks)


def _calibrated(model: FittedModel, structure: Structure) -> Simulator:
    """Simulates the days of the calibration heads."""
    forcing = model.history.until(model.datum.last)
    return Simulator(structure, forcing, np.searchsorted(forcing.dates, model.residuals.dates))


def unit_drawdowns(model: FittedModel) -> dict[str, Estimate]:
    """Each pump's drawdown in metres for 1 m³/d, after each of ``YEARS_OF_PUMPING``."""
    each: dict[str, list] = {}
    for structure, errors in model.parameter_errors:
        simulator, blocks = _calibrated(model, structure), []
        pumps = [one for one in simulator.components if one.total == PUMPING]
        for lanes, used in lane_groups(errors.sets):
            effects = simulator.effects(pick(errors.values, lanes), Means())[1]
            blocks.append(np.sum([effects[one.name][:used] for one in pumps], axis=0))
        # A threshold changes the drawdown by the slope of its bend, taken here at its mean.
        straight = np.sum(list(simulator.drawdowns(errors.values).values()), axis=0)
        slopes = abs(np.vstack(blocks)).sum(axis=1) / (abs(straight).sum(axis=1) + 1e-300)
        for one in pumps:
            steps = one.step_response(YEAR * YEARS_OF_PUMPING[:, None], errors.values)
            each.setdefault(one.name, []).append(errors.propagate(-(slopes * steps).T))
    return {name: Estimate.of(*pool(found)).clipped(least=0) for name, found in each.items()}
