"""Filling the gaps between heads from the readings around them and from the model."""

from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers

#: The lengths of gap, in days, for which the weights are learnt.
_SPANS = np.array([4, 12, 36, 108, 324, 972])
#: How far beyond a gap the slopes at its edges are measured, as shares of its length.
_REACHES = (0.1, 0.5)
#: How long, in days, the first residual takes to fade by 63%, going back in time.
_FADING = 90.0
#: The weights of a perfect model count as much as this many gaps of evidence.
_PRIOR_GAPS = 5


class _Gaps(NamedTuple):
    """Days to fill, each with the positions of the readings before and after it."""

    before: Integers
    day: Integers
    after: Integers


def filled_heads(simulated: Floats, days: Integers, heads: Floats) -> Floats:
    """A head for each simulated day, equal to the reading on each of ``days``.

    In a gap it is the straight line between the readings, plus a weighted sum of corrections: the
    model's departure from its own straight line; the residual, which may fade towards the middle;
    and the bends that the slopes at the gap's edges imply. The weights are learnt from the record,
    by leaving out gaps of about that length. A perfect model gets 1 and then zeros, which is the
    model plus interpolated residuals. The days after the last reading stay as simulated, since a
    forecast already starts from it.
    """
    filled = simulated.copy()
    filled[: days[0]] += (heads[0] - simulated[days[0]]) * np.exp(np.arange(-days[0], 0) / _FADING)
    filled[days] = heads
    inside = np.setdiff1d(np.arange(days[0], days[-1]), days)
    if len(inside):
        after = np.searchsorted(days, inside)
        line, corrections = _corrections(simulated, days, heads, _Gaps(after - 1, inside, after))
        learnt = np.array([_weights(simulated, days, heads, span) for span in _SPANS])
        spans = np.log(days[after] - days[after - 1])
        weights = np.column_stack([np.interp(spans, np.log(_SPANS), one) for one in learnt.T])
        filled[inside] = line + (weights * corrections).sum(axis=1)
    return filled


def _corrections(
    simulated: Floats, days: Integers, heads: Floats, gaps: _Gaps
) -> tuple[Floats, Floats]:
    """The straight line on each day of the gaps, and the corrections to it, days by kinds."""
    before, day, after = gaps
    length = days[after] - days[before]
    along = (day - days[before]) / length
    series = [heads, simulated[days]]
    line, model_line = (x[before] + along * (x[after] - x[before]) for x in series)
    bulge = along * (1 - along)
    corrections = [simulated[day] - model_line, 4 * bulge * (model_line - line)]
    for reach in _REACHES:
        earlier = (np.searchsorted(days, days[before] - reach * length, "right") - 1).clip(0)
        later = np.searchsorted(days, days[after] + reach * length).clip(0, len(days) - 1)
        for x in series:
            # Cubic Hermite interpolation, less the straight line.
            rise = x[after] - x[before]
            into = (x[before] - x[earlier]) * length / (days[before] - days[earlier]).clip(1)
            out = (x[later] - x[after]) * length / (days[later] - days[after]).clip(1)
            corrections.append(bulge * ((1 - along) * (into - rise) - along * (out - rise)))
    return line, np.column_stack(corrections)


def _weights(simulated: Floats, days: Integers, heads: Floats, span: int) -> Floats:
    """The corrections' weights that best restore readings from others ``span`` days apart."""
    middle = np.tile(np.arange(1, len(days) - 1), 3)
    lead = np.repeat([0.2, 0.5, 0.8], len(middle) // 3) * span
    before = (np.searchsorted(days, days[middle] - lead, "right") - 1).clip(0, middle - 1)
    after = np.searchsorted(days, days[middle] + span - lead).clip(middle + 1, len(days) - 1)
    # Where readings are further apart than the span, the shortest gaps on record stand in.
    lengths = days[after] - days[before]
    chosen = lengths <= 2 * max(span, np.median(lengths) if len(lengths) else 0)
    gaps = _Gaps(before[chosen], days[middle[chosen]], after[chosen])
    line, corrections = _corrections(simulated, days, heads, gaps)
    independent_gaps = max(min(np.ptp(days) / span, len(days) / 2), 1)
    moments, perfect = corrections.T @ corrections, np.eye(corrections.shape[1])[0]
    prior = np.diag(_PRIOR_GAPS / independent_gaps * moments.diagonal() + 1e-12)
    evidence = corrections.T @ (heads[middle[chosen]] - line)
    return np.linalg.solve(moments + prior, evidence + prior @ perfect)
