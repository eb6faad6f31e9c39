"""From daily series with gaps and their own spans to the model's forcing."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.inputs.readings import DAY, Daily, when
from fieldsteps.calibration.inputs.table import Table
from fieldsteps.errors import InputError, counted

MOST_DAYS = 73_050
WEATHER = ["rain", "evaporation", "temperature"]
#: Gaps of up to a week are filled, in at most this share of the days.
LONGEST_GAP, MOST_FILLED = 7, 0.05
#: Forcing this long before the first head is only warm-up, and a long gap there cuts it short.
_AMPLE_WARM_UP = 3653 * DAY


def aligned(
    daily: Mapping[str, Daily],
    pumps: Collection[str],
    first_head: np.datetime64 | None,
    table: Table,
) -> tuple[dict[str, Floats], np.datetime64, Daily]:
    """Series without gaps that end together, their last day, and the series that starts last.

    The weather also starts together. The other series keep their earlier days, as history.
    """
    warnings = table.warnings
    ending = min(daily, key=lambda name: daily[name].dates[-1])
    shortest = daily[ending]
    last = shortest.dates[-1]
    start = max(series.dates[0] for series in daily.values())
    needed_from = start if first_head is None else max(start, first_head - _AMPLE_WARM_UP)
    daily = {name: _after_old_gaps(x, needed_from, start, warnings) for name, x in daily.items()}
    latest = max(daily.values(), key=lambda series: series.dates[0])
    if latest.dates[0] > last:
        raise InputError(
            f"{shortest.label} ends on {last}. {latest.label} starts only on {latest.dates[0]}. "
            "The forcing must cover the same days."
        )
    weather_start = max(daily[name].dates[0] for name in daily if name in WEATHER)
    series = {}
    for name, x in daily.items():
        first = weather_start if name in WEATHER else x.dates[0]
        # A level changes slowly, and may well be read only once a week.
        most_filled = MOST_FILLED if name in WEATHER or name in pumps else 1.0
        series[name] = _filled(name, x, (first, last), most_filled, table)
    if any(daily[name].dates[-1] > last for name in daily if name in WEATHER):
        advice = " If its last rate went on, add a later row." * (ending in pumps)
        warnings.append(f"{shortest.label} ends on {last}, and so does the simulation.{advice}")
    return series, last, latest


def bridged(history: Forcing, first: np.datetime64, warnings: list[str]) -> Forcing:
    """A saved model's forcing, carried on to meet a later one if the gap between them is short."""
    gap = int((first - history.last) // DAY) - 1
    if gap <= 0:
        return history
    dates = f"The forcing starts on {first}, and the saved model's ends on {history.last}."
    if gap > LONGEST_GAP:
        warnings.append(
            f"{dates} So the simulation starts from average conditions; fill the gap, or give it "
            "time to warm up."
        )
        return history
    warnings.append(f"{dates} The gap was filled with the mean of the month before.")
    series = {n: np.append(x, np.full(gap, x[-30:].mean())) for n, x in history.series.items()}
    return replace(history, series=series, last=first - DAY)


def _after_old_gaps(
    series: Daily, needed_from: np.datetime64, start: np.datetime64, warnings: list[str]
) -> Daily:
    label, dates, values = series
    is_old_gap = (np.diff(dates) > (LONGEST_GAP + 1) * DAY) & (dates[1:] <= needed_from)
    is_old_gap[:1] &= dates[1:2] <= start  # A lone first date is a slip, to be reported.
    if not is_old_gap.any():
        return series
    kept = np.flatnonzero(is_old_gap)[-1] + 1
    if dates[kept] > start:
        warnings.append(f"{label} has a long gap before {dates[kept]}, so the warm-up starts then.")
    return Daily(label, dates[kept:], values[kept:])


def _filled(
    name: str,
    series: Daily,
    span: tuple[np.datetime64, np.datetime64],
    most_filled: float,
    table: Table,
) -> Floats:
    """A value for each day. Missing rain is the mean of the weeks around; the rest is linear."""
    (label, dates, values), (first, last) = series, span
    gaps = np.flatnonzero((np.diff(dates) > DAY) & (dates[1:] > first) & (dates[:-1] < last))
    lengths = np.diff(dates)[gaps] // DAY - 1
    days, missing = int((last - first) // DAY) + 1, int(lengths.sum())
    if (lengths > LONGEST_GAP).any():
        raise _gap_error(name, series, gaps[lengths > LONGEST_GAP])
    if missing > max(most_filled * days, LONGEST_GAP / 2):
        raise _gap_error(name, series, gaps)
    if days > MOST_DAYS:
        raise InputError(f"The forcing has {days:,} days; the limit is {MOST_DAYS:,} (200 years).")
    known = (dates - first) // DAY
    filled = np.interp(np.arange(days), known, values)
    if name == "rain" and missing:
        absent, sums = np.setdiff1d(np.arange(days), known), np.append(0, values.cumsum())
        low, high = np.searchsorted(known, [absent - 15, absent + 16])
        filled[absent] = (sums[high] - sums[low]) / (high - low)
    if missing:
        table.days_filled[name] = missing
        table.warnings.append(
            f"{label} lacks {counted(missing, 'day')} in {counted(len(gaps), 'short gap')}, first "
            f"{dates[gaps[0]] + DAY}, filled from the days around."
        )
    return filled


def _gap_error(name: str, series: Daily, gaps: np.ndarray) -> InputError:
    label, dates, _ = series
    start, end = dates[gaps[0]] + DAY, dates[gaps[0] + 1] - DAY
    span = f"on {start}" if start == end else f"from {start} to {end}"
    others = f" (the first of {len(gaps):,} gaps)" if len(gaps) > 1 else ""
    advice = "Fill the gap"
    if end - start > 365 * DAY and gaps[0] in (0, len(dates) - 2):
        advice = f"Check the stray date {when(dates[0 if gaps[0] == 0 else -1])}"
    elif name in ("temperature", "river"):
        advice += f", or set {name}_column to none"
    rule = "Forcing must be daily" if name in WEATHER else "Every period needs a value, if only 0"
    return InputError(
        f"{label} has no value {span}{others}. {rule}, and only a few gaps of up to "
        f"{LONGEST_GAP} days are filled. {advice}."
    )
