"""From a bore's totals, mean rates or on/off log to its daily rate, conserving the volume."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Flags, Floats, Times
from fieldsteps.calibration.inputs.pump_columns import has_word
from fieldsteps.calibration.inputs.readings import DAY, Daily, Readings, when
from fieldsteps.calibration.inputs.units import DAYS
from fieldsteps.errors import InputError

#: Calendar periods by their months, each with the shortest and longest that it is, in days.
_CALENDAR = {1: (28, 31), 3: (89, 92), 6: (181, 184), 12: (365, 366)}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


class Pump(NamedTuple):
    #: In m³/d.
    daily: Daily
    #: Whether the rows are the times at which the pump went on and off.
    is_log: bool
    #: What each value was taken as, if the times left that open.
    how: str = ""


def daily_pumping(
    readings: Readings, ends: Times | None, units: list[str], stamp: str, warnings: list[str]
) -> Pump:
    """Spread each value over its period.

    The values are in m³/d where their unit is a rate, and otherwise in m³; ``units`` are those
    that they came in. Unless the periods' ``ends`` are stated, ``stamp`` says whether a time
    starts or ends its period, or is ``auto``.
    """
    label, values = readings.label, readings.values
    if values.max() <= 0 > values.min():
        warnings.append(f"{label} is never positive, and is taken as extraction.")
        readings = replace(readings, values=-values)
    if values.any() and np.isin(values, [0, 1]).all():
        warnings.append(
            f"{label} says only when the pump ran. That gives its drawdown, but no true "
            "transmissivity or storativity."
        )
    periods = {unit.partition("/")[2] for unit in units}
    if len(periods) > 1 and not periods.isdisjoint(["", *_MONTHS]):
        raise InputError(f"{label} mixes {' and '.join(units)}. Give one bore in one unit.")
    period = periods.pop()
    if ends is not None:
        return _from_periods(readings, ends, period)
    if len(values) < 2:
        raise InputError(f"{label} has one value. Give the dates on which it starts and stops.")
    if _is_running_total(readings.values, period == "" or has_word(label, "meter")):
        raise InputError(
            f"{label} only ever grows, like a meter's reading. Give the volume since the last "
            "reading, and set pumping_stamp to end."
        )
    dates = readings.times.astype("datetime64[D]")
    if _is_daily(dates, values):
        return Pump(Daily(label, dates, readings.values), False)
    return _from_stamps(readings, period, stamp)


def _is_running_total(values: Floats, is_named_so: bool) -> bool:
    """A rate can grow without a break too, but smoothly. A meter grows by each period's volume."""
    rises = np.diff(values)
    if len(values) <= 12 or (rises < 0).any() or (rises > 0).mean() <= 0.5:
        return False
    # Steps of under ten may be uneven from rounding alone.
    return is_named_so or bool(rises.mean() > 10 and rises.std() > 0.1 * rises.mean())


def _is_daily(dates: Times, values: Floats) -> bool:
    """Whether the rows are days, and not a log of changes or a record that was once monthly."""
    steps = np.diff(dates) // DAY
    is_monthly = (steps >= 28) & (steps <= 31)
    is_log = (steps > 1).mean() > 0.2 and _switches(values)
    are_days = steps.min() == 1 == np.median(steps)
    return bool(are_days and not is_log and not (is_monthly[1:] & is_monthly[:-1]).any())


def _from_periods(readings: Readings, ends: Times, period: str) -> Pump:
    """The pump is off between the stated periods."""
    label, starts = readings.label, readings.times
    # A period includes the day on which it ends, unless the next ones start on those days.
    are_dates = all((times == times.astype("datetime64[D]")).all() for times in [starts, ends])
    if are_dates and not (ends[:-1] == starts[1:]).any():
        ends = ends + DAY
    edges = np.column_stack([starts, ends]).ravel()
    lengths = np.diff(edges) / DAY
    if (wrong := ~(lengths >= 0)).any():
        raise InputError(
            f"{label} has a period from {when(starts[wrong.argmax() // 2])} that has no end, ends "
            "before it starts or overlaps the next. Correct it, or name each row's bore."
        )
    spans = lengths[::2]
    is_total = period == "" or (period in _MONTHS and np.allclose(spans, DAYS[period], rtol=0.1))
    volumes = np.zeros(len(lengths))
    volumes[::2] = readings.values * (DAYS.get(period, 1.0) if is_total else spans)
    daily = _spread(label, edges, volumes, np.zeros(len(lengths), bool))
    if (lengths[1::2] > 0).any() or len(starts) == 1:
        return Pump(_then_off(daily), True)
    return Pump(daily, False)


def _then_off(daily: Daily) -> Daily:
    return Daily(
        daily.label, np.append(daily.dates, daily.dates[-1] + DAY), np.append(daily.values, 0)
    )


def _switches(values: Floats) -> bool:
    """Whether most rows turn the pump on or off."""
    return bool(np.diff(values == 0).mean() > 0.6)


def _from_stamps(readings: Readings, period: str, stamp: str) -> Pump:
    label, times, values = readings.label, readings.times, readings.values
    dates, steps = times.astype("datetime64[D]"), np.diff(times) / DAY
    step = float(np.median(steps))
    months = next((n for n, (least, most) in _CALENDAR.items() if least <= step <= most), 0)
    is_regular = np.isclose(steps, step, rtol=0.15)
    if is_regular.mean() < 0.8:
        months, is_regular[:] = 0, False
    is_total = period == "" or (months > 0 and _MONTHS.get(period) == months)
    is_total |= period == "week" and step == 7
    if is_total:
        values = values * DAYS.get(period, 1.0)
    edges = {side: _edges(times, step, months, side) for side in ["start", "end"]}
    is_log = not is_total and not months
    if stamp == "auto":
        stamp = "start" if is_log else _likely_stamp(dates, values, edges, months, is_total)
    lengths = np.diff(edges[stamp]) / DAY
    if is_log and stamp == "start":  # The last rate is known only for the rest of its day.
        edges[stamp][-1] = dates[-1] + DAY
        lengths[-1] = (edges[stamp][-1] - edges[stamp][-2]) / DAY
    volumes = values if is_total else values * lengths
    daily = _spread(label, edges[stamp], volumes, _missing(lengths, values, step, is_regular))
    how = f"the {'total of' if is_total else 'rate over'} the period that its time {stamp}s"
    is_log = is_log and (_switches(values) or (not is_regular.any() and not values.all()))
    return Pump(_then_off(daily) if is_log and values[-1] == 0 else daily, is_log, how)


def _edges(times: Times, step: float, months: int, side: str) -> Times:
    """The bounds of the periods, if each time is at that ``side`` of its own."""
    dates = times.astype("datetime64[D]")
    month = dates.astype("datetime64[M]")
    day_of_month = np.median((dates - month) / DAY) + 1
    if months == 1 and side == "start" and 13 <= day_of_month <= 17:
        times = month.astype(times.dtype)  # The middle of a month stands for all of it.
    elif (
        side == "end"
        and step >= 1
        and (times == dates).all()
        and not (months and day_of_month == 1)
    ):
        times = times + DAY  # A period includes the day on which it ends.
    outer, sign = (times[-1], 1) if side == "start" else (times[0], -1)
    its_month = outer.astype("datetime64[M]")
    if months:
        beyond = its_month + np.timedelta64(sign * months, "M") + (outer - its_month)
    else:
        beyond = outer + sign * np.timedelta64(round(step * 86_400), "s")
    return np.append(times, beyond) if side == "start" else np.append(beyond, times)


def _likely_stamp(
    dates: Times, values: Floats, edges: dict[str, Times], months: int, is_total: bool
) -> str:
    """Whether the times start or end their periods.

    The last day of a month ends it. Otherwise the periods' unequal lengths may tell: totals give
    a smoother rate when divided by the right lengths, and mean rates that were worked out from a
    meter give whole volumes when multiplied by them. Failing that, a calendar month or week is
    named by its start, and a meter is read at the end.
    """
    is_month_end = (dates + DAY).astype("datetime64[M]") > dates.astype("datetime64[M]")
    if is_month_end.mean() > 0.8:
        return "end"
    misfits = {}
    for side, bounds in edges.items():
        lengths = np.diff(bounds) / DAY
        if is_total:
            misfits[side] = np.median(abs(np.diff(values / lengths))[values[1:] > 0].tolist() or 0)
        else:
            volumes = (values * lengths)[values % 1 > 0]
            misfits[side] = (abs(volumes - volumes.round()) > 1e-3).sum()
    best, worst = sorted(misfits, key=misfits.__getitem__)
    if len(values) >= 24 and misfits[best] < 0.7 * misfits[worst]:
        return best
    are_mondays = np.is_busday(dates, weekmask="Mon").all()
    return "end" if is_total and not months and not are_mondays else "start"


def _missing(lengths: Floats, values: Floats, step: float, is_regular: Flags) -> Flags:
    """The long periods amid regular ones, which hold rows that were left out."""
    is_long = lengths > 1.5 * step
    amid_regular = ~np.append(False, is_long[:-1]) & ~np.append(is_long[1:], False)
    is_series = is_regular.any() and not _switches(values)
    # A logger may write nothing while the pump is off.
    return is_long & amid_regular & is_series & ((values != 0) | (step >= 1))


def _spread(label: str, edges: Times, volumes: Floats, is_missing: Flags) -> Daily:
    first = edges[0].astype("datetime64[D]")
    days = (edges - first) / DAY
    midnights = np.arange(np.ceil(days[-1]) + 1)

    def by_day(amounts: Floats) -> Floats:
        return np.diff(np.interp(midnights, days, np.append(0, amounts.cumsum())))

    known = by_day(is_missing * np.diff(days)) < 1e-6
    dates = first + np.arange(len(midnights) - 1).astype("timedelta64[D]")
    return Daily(label, dates[known], by_day(volumes).round(6)[known])
