"""Forecasts from the record's own past years, and what is normal for the season."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fieldsteps.arrays import Floats, Times
from fieldsteps.calibration.engine.datum import YEAR
from fieldsteps.calibration.engine.ensemble import FittedModel
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.errors import InputError, counted

_FEWEST_YEARS, _MOST_YEARS = 5, 32
#: The classes, and the percentiles that part them.
CLASSES = ["well_below_normal", "below_normal", "normal", "above_normal", "well_above_normal"]
LIMITS = [10, 25, 75, 90]
#: Heads that span fewer years than this borrow the simulated heads of the other years.
_NORMAL_YEARS = 10
#: A day's season reaches so many days to either side.
_SEASON = 15


def past_years(forcing: Forcing, days: int, planned: Mapping[str, Floats]) -> list[Forcing]:
    """The forcing, carried on for some days by the same days of each earlier year.

    Pumping is a choice and not weather. It follows its ``planned`` rates, and then repeats its last
    twelve months.
    """
    offsets = np.round(YEAR * np.arange(1, forcing.days / YEAR + 1)).astype(int)
    offsets = offsets[(offsets >= days) & (offsets <= forcing.days)][:_MOST_YEARS]
    if len(offsets) < _FEWEST_YEARS:
        raise InputError(
            f"The forcing has these months in only {counted(len(offsets), 'earlier year')}, and "
            f"outlook needs {_FEWEST_YEARS}. Give earlier forcing, or a shorter outlook."
        )
    pumps = {}
    for name in forcing.pumps:
        known = np.append(forcing.series[name], planned.get(name, []))
        pumps[name] = np.append(known, np.resize(known[-365:], days))[
            : len(forcing.series[name]) + days
        ]
    return [
        replace(
            forcing,
            series={n: np.append(x, x[-offset:][:days]) for n, x in forcing.series.items()} | pumps,
            last=forcing.last + days,
        )
        for offset in offsets
    ]


def class_limits(model: FittedModel, dates: Times) -> Floats:
    """Limits by dates: percentiles of the calibration period's heads at that time of year.

    The model fills the gaps between the heads, and lengthens a short record.
    """
    past, (read, residuals) = model.history.dates, model.residuals
    heads = model.simulate(model.history).head
    if len(read):
        at_reading = (read - past[0]).astype(int).clip(0, len(past) - 1)
        if model.drifts:  # the simulation has followed that already
            residuals = residuals - model.datum.drift(residuals, read, read)
        heads = heads + np.interp(np.arange(len(past)), at_reading, residuals, 0, 0)
    if model.datum.span >= _NORMAL_YEARS * YEAR:
        past, heads = past[model.has_seen(past)], heads[model.has_seen(past)]

    def limits(date: np.datetime64) -> Floats:
        apart = (past - date).astype(int) % YEAR
        return np.percentile(heads[np.minimum(apart, YEAR - apart) <= _SEASON], LIMITS)

    return np.column_stack([limits(date) for date in dates])
