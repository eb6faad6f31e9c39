"""Deciding which heads can be fitted: not the spikes, and none if too few or upside down."""

from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Flags, Floats, Integers, Times
from fieldsteps.calibration.engine import screening
from fieldsteps.calibration.engine.ensemble import Simulation
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.screening import FEWEST_HEADS
from fieldsteps.calibration.inputs.bore import BoreRecord
from fieldsteps.calibration.inputs.series import DAY, Daily, Readings, completed, daily_means, when
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, counted, listing


class Screened(NamedTuple):
    """The heads, in metres, sorted into those to use and the outliers."""

    #: Each day's mean of the readings that are used.
    daily: Daily
    #: The spikes, and the readings of a dry bore.
    outliers: Readings
    #: The days on which the bore was dry, so that the head was at most the one read.
    dry: Daily
    #: The newest days, if they jump as a spike does. They start a forecast, but are not fitted.
    doubted: Times

    def with_dry_below(self, simulation: Simulation) -> "Screened":
        """The same, with the dry readings that lie below a simulation among the heads to use."""
        days, covered = positions(self.dry.dates, simulation.dates)
        if not (is_below := covered & (self.dry.values < simulation.head[days])).any():
            return self
        below = Daily(self.dry.label, self.dry.dates[is_below], self.dry.values[is_below])
        return self._replace(daily=completed(self.daily, below))


def in_calibration(dates: Times, settings: CalibrationSettings) -> Flags:
    inside = np.ones(len(dates), bool)
    if settings.calibration_start:
        inside &= dates >= np.datetime64(settings.calibration_start.date())
    if settings.calibration_end:
        inside &= dates <= np.datetime64(settings.calibration_end.date())
    return inside


def positions(dates: Times, simulated: Times) -> tuple[Integers, Flags]:
    """Each date's place among the simulated days, and whether it has one."""
    covered = (dates >= simulated[0]) & (dates <= simulated[-1])
    return (np.where(covered, dates, simulated[0]) - simulated[0]) // DAY, covered


def screen(record: BoreRecord, settings: CalibrationSettings, warnings: list[str]) -> Screened:
    """Find the spikes and the dry readings."""
    readings, is_kept = record.heads.readings, settings.keep_outliers
    is_dry = screening.on_floor(readings.values, readings.times)
    is_spike = np.zeros(len(readings), bool)
    is_spike[~is_dry] = _spikes(readings[~is_dry], record.forcing, settings)
    # Only a later reading can show that the level came back.
    is_newest = np.logical_and.accumulate(is_spike[::-1])[::-1]
    is_spike &= ~is_newest
    if is_spike.any():
        fate = "" if is_kept else " Spikes are left out unless keep_outliers is set."
        warnings.append(
            f"{readings.label} has {counted(int(is_spike.sum()), 'spike')}, flagged in 'outlier': "
            f"{listing(map(when, readings.times[is_spike]), 6)}.{fate}"
        )
    if is_newest.any():
        warnings.append(
            f"{readings.label} ends with a jump on {when(readings.times[is_newest][0])} that the "
            "forcing does not explain. Check that reading: any forecast starts from it."
        )
    if is_dry.any():
        floor = np.median(readings.values[is_dry]) / record.heads.scale.metres
        fate = (
            "They are fitted as true levels, since keep_outliers is set."
            if is_kept
            else "They are taken to mean only that the water was no higher. If the bore was never "
            "dry, set keep_outliers to fit them as true levels."
        )
        warnings.append(
            f"{readings.label} sticks at its lowest level, {floor:g}, in {is_dry.mean():.0%} of "
            f"the readings, as in a dry bore. These are flagged in 'outlier'. {fate}"
        )
    is_outlier = is_spike | is_dry
    dry, doubted = (readings[flags & (not is_kept)] for flags in [is_dry, is_newest])
    kept = readings[~is_outlier | is_kept]
    return Screened(daily_means(kept), readings[is_outlier], daily_means(dry), doubted.dates)


def _spikes(readings: Readings, forcing: Forcing, settings: CalibrationSettings) -> Flags:
    """The evaluation heads have no say in which calibration heads are kept."""
    dates = readings.dates
    inside = in_calibration(dates, settings)
    is_spike = np.zeros(len(readings), bool)
    for period in filter(np.any, [inside, ~inside]):
        _, day, count = np.unique(dates[period], return_inverse=True, return_counts=True)
        if count.max() > 2:
            is_spike[period] = screening.logger_spikes(readings.values[period]) & (count[day] > 2)
        daily = daily_means(readings[period & ~is_spike])
        days, covered = positions(daily.dates, forcing.dates)
        found = screening.spikes(forcing, days[covered], daily.values[covered])
        is_spike |= np.isin(dates, daily.dates[covered][found])
    return is_spike


def require_enough(days: Integers, heads: Floats, record: BoreRecord) -> None:
    dates, column = record.forcing.dates, f"The heads (column {record.columns['head']!r})"
    if len(days) < FEWEST_HEADS:
        raise InputError(
            f"{column} are too few: {counted(len(days), 'day')} with a head in the "
            f"calibration period and the forcing ({dates[0]} to {dates[-1]}), and "
            f"{FEWEST_HEADS} are needed."
        )
    if np.ptp(heads) < 1e-6:
        raise InputError(
            f"{column} are constant from {dates[days[0]]} to {dates[days[-1]]}, so "
            "there is nothing to fit."
        )
    if not record.forcing.series["rain"].any():
        raise InputError(f"The rain (column {record.columns['rain']!r}) is 0 on every day.")


def require_upright(
    days: Integers,
    heads: Floats,
    record: BoreRecord,
    warnings: list[str],
) -> None:
    """Stop at heads that fall after rain, unless the user has said which way up they are."""
    if not screening.looks_upside_down(record.forcing, days, heads):
        return
    label = record.heads.readings.label
    if record.heads.scale.is_depth:
        raise InputError(
            f"{label} grows after rain, like a level and unlike a depth to water, so it would be "
            "fitted upside down. Set head_is_depth to false."
        )
    problem = f"{label} falls after rain, and looks upside down, like a depth to water."
    if not record.heads.is_declared:
        raise InputError(f"{problem} Set head_is_depth or, if it is a level, set that to false.")
    warnings.append(f"{problem} If it is one, set head_is_depth.")
