"""Filling the gaps between heads from the readings around them and from the model."""

import numpy as np

from fieldsteps.arrays import Floats, Integers

#: The lengths of gap, in days, for which the weights are learnt.
_SPANS = np.array([4, 12, 36, 108, 324, 972])
#: How long, in days, the first residual takes to fade by 63%, going back in time.
_FADING = 90.0


def filled_heads(simulated: Floats, days: Integers, heads: Floats) -> Floats:
    """A head for each simulated day, equal to the reading on each of ``days``.

    In a gap it is the straight line between the readings, plus a share of the model's departure
    from its own straight line, less a share of the residual, which fades towards the middle. Both
    shares are learnt from the record, by leaving out gaps of about that length. A perfect model
    gets the shares 1 and 0: the model plus interpolated residuals. The days after the last reading
    stay as simulated, since a forecast already starts from it.
    """
    residuals = heads - simulated[days]
    filled = simulated.copy()
    filled[: days[0]] += residuals[0] * np.exp(np.arange(-days[0], 0) / _FADING)
    filled[days] = heads
    inside = np.setdiff1d(np.arange(days[0], days[-1]), days)
    if len(inside):
        after = np.searchsorted(days, inside)
        line, terms = _terms(simulated, days, heads, after - 1, inside, after)
        shares = np.array([_shares(simulated, days, heads, span) for span in _SPANS])
        spans = np.log(days[after] - days[after - 1])
        weights = np.column_stack([np.interp(spans, np.log(_SPANS), s) for s in shares.T])
        filled[inside] = line + (weights * terms).sum(axis=1)
    return filled


def _terms(
    simulated: Floats,
    days: Integers,
    heads: Floats,
    before: Integers,
    day: Integers,
    after: Integers,
) -> tuple[Floats, Floats]:
    """The straight line on each ``day`` between two readings, and the two corrections to it."""
    along = (day - days[before]) / (days[after] - days[before])
    line = heads[before] + along * (heads[after] - heads[before])
    start, end = simulated[days[before]], simulated[days[after]]
    model_line = start + along * (end - start)
    fading = 4 * along * (1 - along) * (model_line - line)
    return line, np.column_stack([simulated[day] - model_line, fading])


def _shares(simulated: Floats, days: Integers, heads: Floats, span: int) -> Floats:
    """The corrections' weights that best restore readings from others ``span`` days apart."""
    middle = np.tile(np.arange(1, len(days) - 1), 3)
    lead = np.repeat([0.25, 0.5, 0.75], len(middle) // 3) * span
    before = (np.searchsorted(days, days[middle] - lead, "right") - 1).clip(0, middle - 1)
    after = np.searchsorted(days, days[middle] + span - lead).clip(middle + 1, len(days) - 1)
    # Where readings are further apart than the span, the shortest gaps on record stand in.
    lengths = days[after] - days[before]
    chosen = lengths <= 2 * max(span, np.median(lengths) if len(lengths) else 0)
    before, middle, after = before[chosen], middle[chosen], after[chosen]
    line, terms = _terms(simulated, days, heads, before, days[middle], after)
    # The shares of a perfect model count as much as three gaps of evidence.
    gaps = max(np.ptp(days) / max(span, np.median(np.diff(days))), 1)
    moments, perfect = terms.T @ terms, np.array([1.0, 0.0])
    prior = np.diag(3 / gaps * moments.diagonal() + 1e-12)
    shares = np.linalg.solve(moments + prior, terms.T @ (heads[middle] - line) + prior @ perfect)
    return shares.clip(0, [1.5, 1])
