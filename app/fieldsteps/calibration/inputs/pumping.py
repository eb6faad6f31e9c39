"""From a bore's totals, mean rates or on/off log to its daily rate, conserving the volume."""

from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Flags, Floats, Times
from fieldsteps.calibration.inputs.readings import DAY, Daily, Readings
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


def daily_pumping(readings: Readings, units: list[str], stamp: str, warnings: list[str]) -> Pump:
    """Spread each value over its period.

    The values are in m³/d where their unit is a rate, and otherwise in m³. ``units`` are those
    that they came in, and ``stamp`` says whether a time starts or ends its period, or is ``auto``.
    """
    label, times, values = readings.label, readings.times, readings.values
    if values.max() <= 0 > values.min():
        warnings.append(f"{label} is never positive, and is taken as extraction.")
        values = -values
    periods = {unit.partition("/")[2] for unit in units}
    if len(periods) > 1 and not periods.isdisjoint(["", *_MONTHS]):
        raise InputError(f"{label} mixes {' and '.join(units)}. Give one bore in one unit.")
    period, dates = periods.pop(), times.astype("datetime64[D]")
    steps = np.diff(times) / DAY
    if len(values) < 2:
        raise InputError(f"{label} has one value. Give the dates on which it starts and stops.")
    if len(values) > 12 and (np.diff(values) >= 0).all() and (np.diff(values) > 0).mean() > 0.8:
        raise InputError(
            f"{label} only ever grows, like a meter's reading. Give the volume since the last "
            "reading, with pumping_unit m3 and pumping_stamp end."
        )
    step = float(np.median(steps))
    months = next((n for n, (least, most) in _CALENDAR.items() if least <= step <= most), 0)
    is_regular = np.isclose(steps, step, rtol=0.15)
    if is_regular.mean() < 0.8:
        months, is_regular[:] = 0, False
    elif (
        np.isclose(step, 1, rtol=0.15)
        and (dates[1:] > dates[:-1]).all()
        and (steps < 27).mean() > 0.999
    ):
        return Pump(Daily(label, dates, values), False)
    is_total = period == "" or (months > 0 and _MONTHS.get(period) == months)
    if is_total:
        values = values * DAYS.get(period, 1.0)
    edges = {side: _edges(times, step, months, side) for side in ["start", "end"]}
    is_log = not is_total and not months and (step < 1 or not is_regular.any())
    if stamp == "auto":
        stamp = "start" if is_log else _likely_stamp(dates, values, edges, months, is_total)
    lengths = np.diff(edges[stamp]) / DAY
    if is_log and stamp == "start":  # The last rate is known only for the rest of its day.
        edges[stamp][-1] = dates[-1] + DAY
        lengths[-1] = (edges[stamp][-1] - edges[stamp][-2]) / DAY
    volumes = values if is_total else values * lengths
    daily = _spread(label, edges[stamp], volumes, _missing(lengths, values, step, is_regular))
    what = "the total of" if is_total else "the rate over"
    warnings.append(
        f"{label} is not daily. Each value is taken as {what} the period that its time "
        f"{stamp}s; pumping_unit and pumping_stamp can say otherwise."
    )
    return Pump(daily, is_log and (values == 0).mean() > 0.2)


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
    meter give whole volumes when multiplied by them. Failing that, a calendar month is named by
    its start, and a meter is read at the end.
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
    return "end" if is_total and not months else "start"


def _missing(lengths: Floats, values: Floats, step: float, is_regular: Flags) -> Flags:
    """The long periods amid regular ones, which hold rows that were left out."""
    is_long = lengths > 1.5 * step
    amid_regular = ~np.append(False, is_long[:-1]) & ~np.append(is_long[1:], False)
    # A logger may write nothing while the pump is off.
    return is_long & amid_regular & is_regular.any() & ((values != 0) | (step >= 1))


def _spread(label: str, edges: Times, volumes: Floats, is_missing: Flags) -> Daily:
    first = edges[0].astype("datetime64[D]")
    days = (edges - first) / DAY
    midnights = np.arange(np.ceil(days[-1]) + 1)

    def by_day(amounts: Floats) -> Floats:
        return np.diff(np.interp(midnights, days, np.append(0, amounts.cumsum())))

    known = by_day(is_missing * np.diff(days)) < 1e-6
    dates = first + np.arange(len(midnights) - 1).astype("timedelta64[D]")
    return Daily(label, dates[known], by_day(volumes).round(6)[known])
