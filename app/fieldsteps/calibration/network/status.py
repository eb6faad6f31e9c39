"""A month's level against the same month of other years.

The standardised groundwater index is the normal score of that rank (Bloomfield and Marchant 2013,
doi:10.5194/hess-17-4769-2013).
"""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fieldsteps.arrays import Floats, Integers, Times
from fieldsteps.calibration.engine.outlook import CLASSES, LIMITS

NAMES = [name.replace("_", " ") for name in CLASSES]
#: A reading that is older than the network's date by more than this gives no status.
RECENT = timedelta(45)
#: With readings of a month in fewer other years than this, the model supplies the rest.
AMPLE_YEARS = 10
_FEWEST_YEARS = 4
#: The simulation starts from average conditions, so its first days show no year's own.
_WARM_UP_DAYS = 365


class Rank(NamedTuple):
    percentile: float
    sgi: float
    status: str
    #: The other years that the month was ranked among, and how many of those are the model's.
    years: int
    borrowed_years: int


def rank_newest(
    read: Times, heads: Floats, dates: Times, simulated: Floats, are_means: bool = False
) -> Rank | None:
    """Rank the mean of the newest reading's month. None if too few years can be compared."""
    month = read[-1].astype("datetime64[M]")
    # While more readings are due, the other years count only as far into the month.
    due = read[-1] + int(np.median(np.diff(read[-6:]).astype(int).tolist() or 31))
    days = int((due - month).astype(int)) if due < month + 1 else 31
    others = _same_months(read, heads, month, days)
    own, measured = others.pop(month), len(others)
    if measured < AMPLE_YEARS:
        at = (read - dates[0]).astype(int)
        inside = (at >= 0) & (at < len(dates))
        if inside.any():
            residuals = heads[inside] - simulated[at[inside]]
            simulated = simulated + np.interp(np.arange(len(dates)), at[inside], residuals, 0, 0)
        is_past = (dates >= dates[0] + _WARM_UP_DAYS) & (dates < month)
        if not are_means:  # the model is read on the days that the bore was
            is_past &= np.isin(_day_of_month(dates), _day_of_month(read[read >= month]))
        others = _same_months(dates[is_past], simulated[is_past], month, 31) | others
    if len(others) < _FEWEST_YEARS:
        return None
    levels = np.array([*others.values()])
    # Equal readings, as of a dry bore, must stay equal whatever their means' rounding.
    share = ((levels < own - 1e-9).sum() + (levels <= own + 1e-9).sum() + 1) / 2 / (len(levels) + 1)
    status = NAMES[int(np.searchsorted(LIMITS, 100 * share, "right" if share < 0.5 else "left"))]
    return Rank(
        100 * float(share), float(ndtri(share)), status, len(levels), len(levels) - measured
    )


def _day_of_month(dates: Times) -> Integers:
    """From 0. The last days count as one, since February lacks some of them."""
    return (dates - dates.astype("datetime64[M]")).astype(int).clip(max=27)


def _same_months(
    dates: Times, values: Floats, month: np.datetime64, days: int
) -> dict[np.datetime64, float]:
    """In each year that has that month: the mean of its first ``days``, or else its first value."""
    months = dates.astype("datetime64[M]")
    is_first = np.diff(months.astype(int), prepend=np.nan) != 0
    is_same = ((months - month).astype(int) % 12 == 0) & (is_first | (dates - months < days))
    found, which = np.unique(months[is_same], return_inverse=True)
    return dict(zip(found, np.bincount(which, values[is_same]) / np.bincount(which), strict=True))
