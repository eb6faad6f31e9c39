"""From totals, mean rates or an on/off log to a daily series, conserving the amount."""

from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Flags, Floats, Times
from fieldsteps.calibration.inputs.series import DAY, Daily, Readings, when
from fieldsteps.calibration.inputs.units import DAYS
from fieldsteps.errors import InputError

#: Calendar periods by their months, each with the shortest and longest that it is, in days.
_CALENDAR = {1: (28, 31), 3: (89, 92), 6: (181, 184), 12: (365, 366)}
MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


class Spread(NamedTuple):
    daily: Daily
    #: Whether the rows are the times at which a pump went on and off.
    is_log: bool = False
    #: What each value was taken as, if the rows do not state their periods.
    how: str = ""


def spread(readings: Readings, period: str, stamp: str | None, remedy: str) -> Spread:
    """Spread each value over its period.

    ``period`` is that of the unit that the values came in, and they are already rates for a day.
    If it is empty they are totals. ``stamp`` says whether a time starts or ends its period, and
    ``remedy`` how a user can say that.
    """
    if readings.ends is not None:
        return _from_periods(readings, readings.ends, period)
    if len(readings) < 2:
        raise InputError(f"{readings.label} has one value. Give the dates of its start and end.")
    if is_daily(readings):
        return Spread(Daily(readings.label, readings.dates, readings.values))
    return _from_stamps(readings, period, stamp, remedy)


def is_daily(readings: Readings) -> bool:
    """Whether the rows are days, and not a log of changes or a record that was once monthly."""
    steps = np.diff(readings.dates) // DAY
    if readings.ends is not None or not len(steps):
        return False
    is_monthly = (steps >= 28) & (steps <= 31)
    is_log = (steps > 1).mean() > 0.2 and switches(readings.values)
    are_days = steps.min() == 1 == np.median(steps)
    return bool(are_days and not is_log and not (is_monthly[1:] & is_monthly[:-1]).any())


def switches(values: Floats) -> bool:
    """Whether most rows turn a pump on or off."""
    return len(values) > 1 and bool(np.diff(values == 0).mean() > 0.6)


def _from_periods(readings: Readings, ends: Times, period: str) -> Spread:
    """A pump is off between the stated periods."""
    label, starts = readings.label, readings.times
    # A period includes the day on which it ends, unless the next ones start on those days.
    are_dates = all((times == times.astype("datetime64[D]")).all() for times in [starts, ends])
    if are_dates and not (ends[:-1] == starts[1:]).any():
        ends = ends + DAY
    lengths = np.diff(np.column_stack([starts, ends]).ravel()) / DAY
    if (wrong := ~(lengths >= 0)).any():
        raise InputError(
            f"{label} has a period from {when(starts[wrong.argmax() // 2])} that has no end, ends "
            "before it starts or overlaps the next. Correct it, or name each row's bore."
        )
    spans = lengths[::2]
    is_total = period == "" or (period in MONTHS_IN and np.allclose(spans, DAYS[period], rtol=0.1))
    amounts = readings.values * (DAYS.get(period, 1.0) if is_total else spans)
    daily = _by_day(label, starts, ends, amounts, is_idle_between=True)
    is_log = bool((lengths[1::2] > 0).any()) or len(starts) == 1
    return Spread(_then_off(daily) if is_log else daily, is_log)


def _from_stamps(readings: Readings, period: str, stamp: str | None, remedy: str) -> Spread:
    times, values, step = readings.times, readings.values, readings.step
    months = next((n for n, (least, most) in _CALENDAR.items() if least <= step <= most), 0)
    is_regular = np.isclose(np.diff(times) / DAY, step, rtol=0.15).mean() >= 0.8
    months *= bool(is_regular)
    is_total = period == "" or MONTHS_IN.get(period) == months or (period == "week" and step == 7)
    if is_total:
        values = values * DAYS.get(period, 1.0)
    is_log = not is_total and not months
    edges = {side: _edges(times, step, months, side) for side in ["start", "end"]}
    if stamp is None:
        stamp = "start" if is_log else _stamp_of(readings.dates, months, is_total)
        if not is_log and not _ends_months(readings.dates):
            _require_fitting_lengths(readings.label, values, edges, stamp, is_total, remedy)
    starts, ends = edges[stamp][:-1].copy(), edges[stamp][1:].copy()
    if is_log and stamp == "start":  # The last rate is known only for the rest of its day.
        ends[-1] = readings.dates[-1] + DAY
    if is_regular and not switches(values):
        lone = _spans_missing_rows((ends - starts) / DAY, values, step)
        if stamp == "start":
            ends[lone] = _shifted(starts[lone], step, months, 1)
        else:
            starts[lone] = _shifted(ends[lone], step, months, -1)
    amounts = values if is_total else values * ((ends - starts) / DAY)
    daily = _by_day(readings.label, starts, ends, amounts, is_idle_between=False)
    how = f"the {'total of' if is_total else 'rate over'} the period that its time {stamp}s"
    is_log = is_log and (switches(values) or (not is_regular and not values.all()))
    return Spread(_then_off(daily) if is_log and values[-1] == 0 else daily, is_log, how)


def _stamp_of(dates: Times, months: int, is_total: bool) -> str:
    """A month is named by its start or its last day, and a week by Monday. Other totals end."""
    are_mondays = np.is_busday(dates, weekmask="Mon").all()
    return (
        "end" if _ends_months(dates) or (is_total and not months and not are_mondays) else "start"
    )


def _ends_months(dates: Times) -> bool:
    is_last = (dates + DAY).astype("datetime64[M]") > dates.astype("datetime64[M]")
    return bool(is_last.mean() > 0.8)


def _require_fitting_lengths(
    label: str, values: Floats, edges: dict[str, Times], stamp: str, is_total: bool, remedy: str
) -> None:
    """Stop if the values suit the lengths of the periods on the other side of their dates.

    Totals give a smoother rate when divided by the right lengths. Mean rates that were worked out
    from a meter give whole volumes when multiplied by them.
    """
    misfits = {}
    for side, bounds in edges.items():
        lengths = np.diff(bounds) / DAY
        if is_total:
            misfits[side] = np.median(abs(np.diff(values / lengths))[values[1:] > 0].tolist() or 0)
        else:
            volumes = (values * lengths)[values % 1 > 0]
            # A few volumes are whole by chance, so a handful must not decide.
            misfits[side] = 12 + (abs(volumes - volumes.round()) > 1e-3).sum()
    other = "start" if stamp == "end" else "end"
    if len(values) >= 24 and misfits[other] < 0.7 * misfits[stamp]:
        raise InputError(
            f"{label} has dates that would {stamp} each period, but its values suit the lengths of "
            f"the periods that they {other}. {remedy} {other} if that is so, or else {stamp}."
        )


def _edges(times: Times, step: float, months: int, side: str) -> Times:
    """The bounds of the periods, if each time is at that ``side`` of its own."""
    dates = times.astype("datetime64[D]")
    month = dates.astype("datetime64[M]")
    day_of_month = np.median((dates - month) / DAY) + 1
    are_last_days = step >= 1 and (times == dates).all() and not (months and day_of_month == 1)
    if side == "end":
        times = times + DAY if are_last_days else times
        return np.append(_shifted(times[:1], step, months, -1), times)
    if months == 1 and 13 <= day_of_month <= 17:
        times = month.astype(times.dtype)  # The middle of a month stands for all of it.
    return np.append(times, _shifted(times[-1:], step, months, 1))


def _shifted(times: Times, step: float, months: int, sign: int) -> Times:
    """The times one period later or earlier."""
    if not months:
        return times + sign * np.timedelta64(round(step * 86_400), "s")
    month = times.astype("datetime64[M]")
    return month + np.timedelta64(sign * months, "M") + (times - month)


def _spans_missing_rows(lengths: Floats, values: Floats, step: float) -> Flags:
    """The long periods amid regular ones."""
    is_long = lengths > 1.5 * step
    amid_regular = ~np.append(False, is_long[:-1]) & ~np.append(is_long[1:], False)
    # A logger may write nothing while the pump is off.
    return is_long & (amid_regular | (step >= 28)) & ((values != 0) | (step >= 1))


def _by_day(
    label: str, starts: Times, ends: Times, amounts: Floats, is_idle_between: bool
) -> Daily:
    """Each day's share of the amounts. A day between periods is 0, or else unknown."""
    first = starts[0].astype("datetime64[D]")
    edges = (np.column_stack([starts, ends]).ravel() - first) / DAY
    midnights = np.arange(np.ceil(edges[-1]) + 1)

    def shared_out(inside: Floats | float, between: Floats | float) -> Floats:
        each = np.zeros(len(edges))
        each[1::2], each[2::2] = inside, between
        return np.diff(np.interp(midnights, edges, each.cumsum()))

    known = (shared_out(0, np.diff(edges)[1::2]) < 1e-6) | is_idle_between
    dates = first + np.arange(len(midnights) - 1).astype("timedelta64[D]")
    return Daily(label, dates[known], shared_out(amounts, 0).round(6)[known])


def _then_off(daily: Daily) -> Daily:
    dates = np.append(daily.dates, daily.dates[-1] + DAY)
    return Daily(daily.label, dates, np.append(daily.values, 0))
