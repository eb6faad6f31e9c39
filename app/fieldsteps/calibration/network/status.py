"""A month's level against the same month of other years.

The standardised groundwater index is the normal score of that rank (Bloomfield and Marchant 2013,
doi:10.5194/hess-17-4769-2013).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fieldsteps.arrays import Floats, Times
from fieldsteps.calibration.engine.outlook import CLASSES, LIMITS

NAMES = [name.replace("_", " ") for name in CLASSES]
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


def rank_newest(read: Times, heads: Floats, dates: Times, simulated: Floats) -> Rank | None:
    """Rank the mean of the newest reading's month. None if too few years can be compared."""
    month = read[-1].astype("datetime64[M]")
    others = _same_months(read, heads, month)
    own, measured = others.pop(month), len(others)
    if measured < AMPLE_YEARS:
        at = (read - dates[0]).astype(int)
        inside = (at >= 0) & (at < len(dates))
        if inside.any():
            residuals = heads[inside] - simulated[at[inside]]
            simulated = simulated + np.interp(np.arange(len(dates)), at[inside], residuals, 0, 0)
        is_past = dates[_WARM_UP_DAYS:] < month
        past = (x[_WARM_UP_DAYS:][is_past] for x in [dates, simulated])
        others = _same_months(next(past), next(past), month) | others
    if len(others) < _FEWEST_YEARS:
        return None
    levels = np.array([*others.values()])
    # Equal readings, as of a dry bore, must stay equal whatever their means' rounding.
    share = ((levels < own - 1e-9).sum() + (levels <= own + 1e-9).sum() + 1) / 2 / (len(levels) + 1)
    status = NAMES[int(np.searchsorted(LIMITS, 100 * share, "right" if share < 0.5 else "left"))]
    return Rank(
        100 * float(share), float(ndtri(share)), status, len(levels), len(levels) - measured
    )


def _same_months(dates: Times, values: Floats, month: np.datetime64) -> dict[np.datetime64, float]:
    """The mean of that month of the year, in each year that has it."""
    months = dates.astype("datetime64[M]")
    is_same = (months - month).astype(int) % 12 == 0
    found, which = np.unique(months[is_same], return_inverse=True)
    return dict(zip(found, np.bincount(which, values[is_same]) / np.bincount(which), strict=True))
