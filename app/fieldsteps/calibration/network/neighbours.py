"""What other bores' readings add to a bore's own estimate, in gaps and after its last head.

Two ridge regressions without negative weights explain a bore's weekly residuals: one by its
neighbours' residuals, and one by their heads, scaled to its own, less its simulation. Their mean is
the correction. It counts only as far as it helped on the last heads, when those were held back.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import KDTree

from fieldsteps.arrays import Flags, Floats, Integers
from fieldsteps.calibration.engine.filling import filled_heads
from fieldsteps.calibration.engine.model.kalman import FORECAST, USUAL

#: So many bores are looked at, and so many of those are used.
_CANDIDATES, _CHOSEN = 32, 8
#: The weeks with a reading that a regression needs, and the share of them that tests it.
_FEWEST_WEEKS, _HELD_BACK = 40, 0.3
#: The ridge counts as so many readings that show no relation.
_PRIOR_WEEKS = 30
#: A reading tells of the weeks within this many of its own.
_REACH = 5
#: Trial gaps are so many weeks long.
_TRIAL_GAP = 13
#: Bores without a position are compared by so many principal components.
_COMPONENTS = 8


class Hydrograph(NamedTuple):
    """One bore's heads in metres. Days are counted from 1970."""

    #: The first simulated day, and from then on the head that the forcing alone explains.
    start: int
    simulated: Floats
    #: The days of the readings, which all lie within the simulation.
    days: Integers
    heads: Floats

    @property
    def residuals(self) -> Floats:
        return self.heads - self.simulated[self.days - self.start]


class _Weekly(NamedTuple):
    """A bore's means over the weeks that have a reading."""

    weeks: Integers
    heads: Floats
    residuals: Floats

    @classmethod
    def of(cls, bore: Hydrograph) -> "_Weekly":
        weeks, which, counts = np.unique(bore.days // 7, return_inverse=True, return_counts=True)
        return cls(weeks, *(np.bincount(which, x) / counts for x in [bore.heads, bore.residuals]))


class Neighbourhood:
    """The bores of a network. ``places`` are longitudes and latitudes, with NaN where unknown."""

    def __init__(self, bores: Sequence[Hydrograph], places: Floats) -> None:
        self._bores, self._weekly = bores, [_Weekly.of(bore) for bore in bores]
        self._first = min(weekly.weeks[0] for weekly in self._weekly)
        weeks = np.arange(self._first, max(weekly.weeks[-1] for weekly in self._weekly) + 1)
        #: Bores by weeks: the residuals, and whether a reading is near.
        self._residuals = np.array([np.interp(weeks, x.weeks, x.residuals) for x in self._weekly])
        self._is_known = np.array([_is_near(weeks, x.weeks) for x in self._weekly])
        self._candidates = _candidates(self._residuals, places)

    def correction(self, number: int, wanted: Integers) -> Floats:
        """What to add to a bore's own estimate on some days that it has no reading for."""
        bore, found = self._bores[number], np.zeros(len(wanted))
        if len(self._weekly[number].weeks) < _FEWEST_WEEKS:
            return found
        is_later = (wanted > bore.days[-1]) & (wanted < bore.start + len(bore.simulated))
        is_between = (wanted > bore.days[0]) & (wanted < bore.days[-1])
        read = bore.days - bore.start
        for chosen in filter(np.any, [is_between, is_later]):
            days = wanted[chosen]
            if (daily := self._regressed(number, days, chosen is is_later)) is None:
                continue
            # The bore's own readings already tell a part of what its neighbours do.
            if chosen is is_later:
                known = FORECAST.forecast(daily[read], bore.days, days - bore.days[-1])
                found[chosen] = daily[days - bore.start] - known
            else:
                helped, alone = (
                    filled_heads(bore.simulated + x, read, bore.heads) for x in [daily, 0]
                )
                found[chosen] = (helped - alone)[days - bore.start]
        return found

    def _regressed(self, number: int, wanted: Integers, is_later: bool) -> Floats | None:
        """The residual that the neighbours imply on each day. None if they do not help."""
        bore, (weeks, _, residuals) = self._bores[number], self._weekly[number]
        split = int((1 - _HELD_BACK) * len(weeks))
        others = self._chosen(number, wanted, split)
        if not others:
            return None
        daily = np.array([self._predictors(bore, self._bores[other]) for other in others])
        which = np.searchsorted(weeks, bore.days // 7)
        starts = np.searchsorted(which, np.arange(len(weeks)))
        weekly = np.add.reduceat(daily[..., bore.days - bore.start], starts, axis=-1)
        weekly /= np.bincount(which)
        daily -= weekly.mean(axis=-1, keepdims=True)
        weekly -= weekly.mean(axis=-1, keepdims=True)
        early = _weights(weekly[..., :split], residuals[:split], weeks[:split])
        trial = _errors(np.array([residuals, np.tensordot(early, weekly)]), weeks, split, is_later)
        trust = np.clip(trial[0] @ trial[1] / (trial[1] @ trial[1] + 1e-12), 0, 1)
        if not trust:
            return None
        return trust * np.tensordot(_weights(weekly, residuals, weeks), daily)

    def _chosen(self, number: int, wanted: Integers, split: int) -> list[int]:
        """The bores most alike before the trial, of those that were read on the wanted days."""
        weeks, _, residuals = self._weekly[number]
        others = self._candidates[number]
        others = others[others != number]
        is_known, own = self._is_known[others], weeks - self._first
        needed = np.unique(wanted // 7) - self._first
        needed = needed[needed < is_known.shape[1]]
        if not len(others) or not len(needed):
            return []
        cover = is_known[:, needed].mean(axis=1)
        is_fit = (cover > cover.max() / 2) & (is_known[:, own[split:]].mean(axis=1) > 0.5)
        others = others[is_fit & (is_known[:, own[:split]].sum(axis=1) >= _FEWEST_WEEKS / 2)]
        rows = np.vstack([residuals[:split], self._residuals[np.ix_(others, own[:split])]])
        news = _whitened(rows, weeks[:split])
        likeness = news[1:] @ news[0] / (np.linalg.norm(news[1:], axis=1) + 1e-12)
        return [int(others[x]) for x in np.argsort(-likeness)[:_CHOSEN] if likeness[x] > 0]

    @staticmethod
    def _predictors(bore: Hydrograph, other: Hydrograph) -> Floats:
        """On each of a bore's days: another's residual, and its scaled head less the simulation."""
        days = bore.start + np.arange(len(bore.simulated))
        is_shared = (other.days >= days[0]) & (other.days <= days[-1])
        read, heads = other.days[is_shared], other.heads[is_shared]
        simulated = bore.simulated[read - bore.start]
        scaled = heads * bore.heads.std() / (heads.std() + 1e-12)
        found, later = [], days > read[-1]
        for values in [other.residuals[is_shared], scaled - simulated]:
            values = values - values.mean()
            found.append(np.interp(days, read, values))
            found[-1][later] = FORECAST.forecast(values, read, days[later] - read[-1])
        return np.array(found)


def _is_near(weeks: Integers, read: Integers) -> Flags:
    return np.searchsorted(read, weeks + _REACH, "right") > np.searchsorted(read, weeks - _REACH)


def _candidates(residuals: Floats, places: Floats) -> list[Integers]:
    """For each bore, the nearest others: on the ground, or else in how their residuals move."""
    count = len(residuals)
    if count <= 2 * _CANDIDATES:
        return [np.arange(count)] * count
    moves = np.diff(residuals[:, ::4], prepend=residuals[:, :1])
    moves /= np.linalg.norm(moves, axis=1, keepdims=True) + 1e-12
    scores = moves @ np.linalg.eigh(moves.T @ moves)[1][:, -_COMPONENTS:]
    scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-12
    # An approximate search keeps the cost in step with the number of bores.
    found = list(KDTree(scores).query(scores, _CANDIDATES, eps=1)[1])
    placed = np.flatnonzero(np.isfinite(places).all(axis=1))
    if len(placed) > 1:
        east, north = np.radians(places[placed].T)
        points = np.array([np.cos(east), np.sin(east), np.tan(north)]).T * np.cos(north)[:, None]
        nearest = KDTree(points).query(points, min(_CANDIDATES, len(placed)))[1]
        for number, near in zip(placed, nearest, strict=True):
            found[number] = np.union1d(found[number], placed[near])
    return found


def _whitened(rows: Floats, weeks: Integers) -> Floats:
    return USUAL.filter(7 * weeks).whiten(rows - rows.mean(axis=1, keepdims=True))


def _weights(predictors: Floats, residuals: Floats, weeks: Integers) -> Floats:
    """Neighbours by kinds of predictor. Each kind has a regression, and counts for half."""
    news, found = _whitened(residuals[None], weeks)[0], []
    for kind in predictors.transpose(1, 0, 2):
        design = _whitened(kind, weeks)
        products = design @ design.T
        products += np.diag(_PRIOR_WEEKS / len(weeks) * products.diagonal() + 1e-12)
        root = np.linalg.cholesky(products)
        found.append(nnls(root.T, np.linalg.solve(root, design @ news))[0])
    return np.column_stack(found) / len(found)


def _errors(rows: Floats, weeks: Integers, split: int, is_later: bool) -> Floats:
    """What a forecast, or a line across trial gaps, misses of each row from ``split`` on."""
    early, late = weeks[:split], weeks[split:]
    if is_later:
        rows = rows - rows[:, :split].mean(axis=1, keepdims=True)
        guesses = [FORECAST.forecast(x[:split], 7 * early, 7 * (late - early[-1])) for x in rows]
    else:
        step = max(round(_TRIAL_GAP / np.median(np.diff(late))), 2)
        kept = np.append(np.arange(split, len(weeks) - 1, step), len(weeks) - 1)
        guesses = [np.interp(late, weeks[kept], x[kept]) for x in rows]
    return rows[:, split:] - guesses
