"""Which calibrations are sound enough for their own basins, and which to lend."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Floats, Integers
from fieldsteps.divides.inputs.gauges.tables import Gauged
from fieldsteps.divides.regionalization.donors import of_formulation

#: NOAA's regionalization tools take no donor whose KGE or NSE is below this.
LEAST_SCORE = 0.2
#: A calibration this far below the median serves its own basin only. In Switzerland those are
#: mostly rivers that every model fails on, and their parameters suit no other.
_BELOW_MEDIAN = 0.2


class Screening(NamedTuple):
    """The calibrations of one formulation."""

    #: The gauges whose own basins keep their calibration, and those of them that also lend it.
    kept: Integers
    donors: Integers
    #: The gauges that do not lend, by the reason.
    poor: Integers
    failed: Integers
    unscored: Integers
    least_score: float


def screen(gauged: Gauged, name: str, has_attributes: Flags, min_score: float | None) -> Screening:
    """Calibrations are taken on trust only where none has a score."""
    table = of_formulation(gauged.parameters, name)
    if table.empty:
        table = of_formulation(gauged.scores.to_frame(), name)
    gauges = table.index.to_numpy(int)
    scores = scores_of(gauged.scores, name, gauges)
    efficiencies = scores_of(gauged.efficiencies, name, gauges)
    is_failed = np.isinf(scores) | np.isinf(efficiencies)
    judged = scores if np.isnan(efficiencies).all() else efficiencies
    is_unscored = np.isnan(judged) & ~is_failed & (len(gauged.scores) > 0)
    is_usable = ~is_failed & ~is_unscored

    to_keep = to_lend = LEAST_SCORE if min_score is None else min_score
    if min_score is None and len(known := efficiencies[np.isfinite(efficiencies)]):
        to_lend = max(to_keep, float(np.median(known)) - _BELOW_MEDIAN)
    is_poor = is_usable & (efficiencies < to_lend)
    return Screening(
        kept=gauges[is_usable & ~(efficiencies < to_keep)],
        donors=gauges[is_usable & ~is_poor & has_attributes[gauges]],
        poor=gauges[is_poor],
        failed=gauges[is_failed],
        unscored=gauges[is_unscored],
        least_score=to_lend,
    )


def scores_of(scores: pd.Series, name: str, gauges: Integers) -> Floats:
    """A formulation's scores at these gauges. A score that names no formulation is of any."""
    own, unnamed = (scores.reindex([(g, each) for g in gauges]).to_numpy() for each in (name, ""))
    return np.where(np.isnan(own), unnamed, own)
