"""What other bores' readings add to a bore's own estimate, in gaps and after its last head.

Two ridge regressions without negative weights explain a bore's weekly residuals: one by its
neighbours' residuals, and one by their heads, scaled to its own, less its simulation. Each counts
in the correction only as far as it helped on heads that were held back.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # It loads each part on first use, so a single bore does not wait for these.

from fieldsteps.arrays import Flags, Floats, Integers
from fieldsteps.calibration.engine.datum import Datum
from fieldsteps.calibration.engine.model.kalman import FORECAST, USUAL
from fieldsteps.calibration.inputs.outliers import positions
from fieldsteps.calibration.result import CalibrationResult

#: So many bores are looked at, and so many of those are used.
_CANDIDATES, _CHOSEN = 32, 8
#: The weeks with a reading that a regression needs.
_FEWEST_WEEKS = 40
#: Each trial learns from one of these shares of the record, and is tested on the next share.
_TRIALS, _HELD_BACK = (0.4, 0.55, 0.7, 0.85), 0.3
#: The ridge counts as so many weeks that show no relation.
_PRIOR_WEEKS = 10
#: Trials learn from fewer years, and so understate the help. Any factor under 2 still gains there.
_BOLDNESS = 1.5
#: The most that a regression counts for. In a gap, the bore's own filling does a part of the job.
_MOST_LATER, _MOST_BETWEEN = 0.75, 0.3
#: In gaps of fewer days, neighbours gained nothing on the reference wells.
_SHORTEST_GAP = 20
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
    datum: Datum


def hydrograph_of(result: CalibrationResult) -> Hydrograph | None:
    """None if the forcing covers no reading."""
    simulation, (_, dates, heads) = result.simulation, result.screened.daily
    is_sound = positions(dates, simulation.dates)[1] & ~np.isin(dates, result.screened.doubted)
    if not is_sound.any():
        return None
    explained = simulation.head - simulation.contributions["unexplained"]
    start = int(simulation.dates[0].astype(int))
    return Hydrograph(
        start, explained, dates[is_sound].astype(int), heads[is_sound], result.model.datum
    )


class _Weekly(NamedTuple):
    """A bore's mean residuals in the weeks that have a reading."""

    weeks: Integers
    residuals: Floats

    @classmethod
    def of(cls, bore: Hydrograph) -> "_Weekly":
        weeks, which, counts = np.unique(bore.days // 7, return_inverse=True, return_counts=True)
        residuals = bore.heads - bore.simulated[bore.days - bore.start]
        return cls(weeks, np.bincount(which, residuals) / counts)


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
        after = np.searchsorted(bore.days, wanted)
        gaps = np.diff(bore.days, prepend=bore.days[0], append=bore.days[-1])[after]
        is_later = (after == len(bore.days)) & (wanted < bore.start + len(bore.simulated))
        for chosen, kind in [(gaps >= _SHORTEST_GAP, _BETWEEN), (is_later, _LATER)]:
            if chosen.any() and (others := self._chosen(number, wanted[chosen])):
                found[chosen] = self._regressed(number, others, wanted[chosen], kind)
        return found

    def _regressed(self, number: int, others: list[int], wanted: Integers, kind: "_Kind") -> Floats:
        bore, own = self._bores[number], self._weekly[number]
        days = np.concatenate([bore.days, wanted])
        daily = np.array([_predictors(bore, self._bores[other], days) for other in others])
        known, asked = np.split(daily, [len(bore.days)], axis=-1)
        starts = np.searchsorted(bore.days // 7, own.weeks)
        weekly = np.add.reduceat(known, starts, axis=-1) / np.diff(starts, append=len(bore.days))
        weights = _trust(bore, own, weekly, kind) * _weights(weekly, own.residuals, own.weeks)
        # The bore's own readings already tell a part of what its neighbours do.
        told = kind.estimate(bore, bore.days, np.tensordot(weights, known), wanted)
        return np.tensordot(weights, asked) - told

    def _chosen(self, number: int, wanted: Integers) -> list[int]:
        """The bores most alike in the earlier years, of those that were read on the wanted days."""
        weeks, residuals = self._weekly[number]
        split = int((1 - _HELD_BACK) * len(weeks))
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


def _predictors(bore: Hydrograph, other: Hydrograph, days: Integers) -> Floats:
    """On some of a bore's days: another's residual, and its scaled head less the simulation."""
    is_shared = (other.days >= bore.start) & (other.days < bore.start + len(bore.simulated))
    read, heads, found = other.days[is_shared], other.heads[is_shared], np.zeros((2, len(days)))
    if not len(read):
        return found
    own, others = (x.simulated[read - x.start] for x in [bore, other])
    scaled, later = heads * own.std() / (others.std() + 1e-12), days > read[-1]
    for row, values in zip(found, [heads - others, scaled - own], strict=True):
        values = values - values.mean()
        row[:] = np.interp(days, read, values)
        if later.any():
            row[later] = FORECAST.forecast(values, read, days[later] - read[-1])
    return found


def _line(_: Hydrograph, read: Integers, known: Floats, days: Integers) -> Floats:
    return np.interp(days, read, known)


def _forecast(bore: Hydrograph, read: Integers, known: Floats, days: Integers) -> Floats:
    """Like the bore's own forecast, it keeps the steps and the trend that the model has."""
    shapes = bore.datum.shapes(read.astype("datetime64[D]"))
    level = np.linalg.lstsq(shapes.T, known)[0] @ shapes
    return level[-1] + FORECAST.forecast(known - level, read, days - read[-1])


class _Kind(NamedTuple):
    """Days in gaps, or days after the last reading."""

    #: How a series that is known on the days of the readings is carried to those days.
    estimate: Callable[[Hydrograph, Integers, Floats, Integers], Floats]
    most_trust: float


_BETWEEN, _LATER = _Kind(_line, _MOST_BETWEEN), _Kind(_forecast, _MOST_LATER)


def _trust(bore: Hydrograph, own: _Weekly, predictors: Floats, kind: _Kind) -> Floats:
    """A factor for each regression: 0 unless it lessened the errors on heads held back."""
    (weeks, residuals), misses = own, []
    for share in _TRIALS:
        split, end = (int(x * len(weeks)) for x in [share, min(share + _HELD_BACK, 1)])
        weights = _weights(predictors[..., :split], residuals[:split], weeks[:split])
        days, is_read = 7 * weeks[:end] + 3, np.arange(end) < split
        if kind is _BETWEEN:
            step = max(round(_TRIAL_GAP / np.median(np.diff(weeks))), 2)
            is_read[split::step] = is_read[-1] = True
        series = np.vstack([residuals, (weights[..., None] * predictors).sum(axis=0)])[:, :end]
        told = [kind.estimate(bore, days[is_read], x[is_read], days[~is_read]) for x in series]
        misses.append(series[:, ~is_read] - told)
    errors, *corrections = np.hstack(misses)
    design, bounds = np.transpose(corrections), (0, kind.most_trust)
    return scipy.optimize.lsq_linear(design, _BOLDNESS * errors, bounds, method="bvls").x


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
    found = list(scipy.spatial.KDTree(scores).query(scores, _CANDIDATES, eps=1)[1])
    placed = np.flatnonzero(np.isfinite(places).all(axis=1))
    if len(placed) > 1:
        from pyproj import Transformer

        to_earth_centred = Transformer.from_crs(4979, 4978, always_xy=True)
        east, north = places[placed].T
        points = np.column_stack(to_earth_centred.transform(east, north, np.zeros(len(placed))))
        nearest = scipy.spatial.KDTree(points).query(points, min(_CANDIDATES, len(placed)))[1]
        for number, near in zip(placed, nearest, strict=True):
            found[number] = np.union1d(found[number], placed[near])
    return found


def _whitened(rows: Floats, weeks: Integers) -> Floats:
    return USUAL.filter(7 * weeks).whiten(rows - rows.mean(axis=1, keepdims=True))


def _weights(predictors: Floats, residuals: Floats, weeks: Integers) -> Floats:
    """Neighbours by kinds of predictor. Each kind has a regression."""
    news, found = _whitened(residuals[None], weeks)[0], []
    for kind in predictors.transpose(1, 0, 2):
        design = _whitened(kind, weeks)
        products = design @ design.T
        products += np.diag(_PRIOR_WEEKS / len(weeks) * products.diagonal() + 1e-12)
        root = np.linalg.cholesky(products)
        found.append(scipy.optimize.nnls(root.T, np.linalg.solve(root, design @ news))[0])
    return np.column_stack(found)
