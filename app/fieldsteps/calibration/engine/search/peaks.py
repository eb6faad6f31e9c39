"""Finding a density's separate peaks, and jumping between them.

Chains that share an archive soon gather on the widest peak, and then agree with each other. So
scouts first climb alone. A jump then carries a point from one peak to the like place on another,
which weighs the peaks rightly whatever their widths (Pompe, Holmes and Łatuszyński 2020).

A narrow peak has few points on its slopes. So many more points are tested, for whether they slope
away from the known peaks or unlike the others, and scouts climb from those that do.
"""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers
from fieldsteps.calibration.engine.search.problem import Problem

_STEPS_PER_PARAMETER = 30
_MOST_PEAKS = 32
#: The scouts of a round, and the points that are tested for them, for each parameter.
_SCOUTS, _PROBES = 32, 10_000
#: The gentlest and the steepest slopes of each batch of points get so many scouts each.
_ODDEST = 2
#: Beyond so many parameters, those numbers grow no further.
_LARGE = 10
#: The search goes on until a round finds no new peak.
_MOST_ROUNDS = 6
#: Two points are on separate peaks if the log density between them dips by this much.
_VALLEY = 3.0
#: A peak with less of the mass than this need not be visited.
_SLIGHT = 0.01


class Peak(NamedTuple):
    """A normal distribution that is fitted to the top of a peak."""

    centre: Floats
    cost: float
    #: A square root of its covariance, and the inverse of that.
    root: Floats
    inverse: Floats
    log_volume: float


class PeakGuide:
    """A guide for any density. It offers no jumps if there is only one peak."""

    # Chains that waited for it could agree, and be counted, while still on one peak.
    share, follows_ridges, wait = 0.2, False, 0.0

    def __init__(
        self, problem: Problem, draw: Callable[[int], Floats], random: np.random.Generator
    ) -> None:
        self._problem, self._random, self._peaks = problem, random, list[Peak]()
        scale = min(problem.size, _LARGE)
        points, costs = _climb(problem, draw(_SCOUTS * scale), random, 0.05)
        for _ in range(_MOST_ROUNDS):
            tops = _separate(problem, points, costs)
            self._has_all = len(tops) == len(self._peaks) < _MOST_PEAKS
            self._peaks = [_fit(problem, *top) for top in tops]
            if self._has_all or not 0 < len(tops) < _MOST_PEAKS:
                break
            probes = chain((draw(_PROBES) for _ in range(scale)), [self._crossed(draw(_PROBES))])
            strays = np.vstack([self._strays(some) for some in probes])
            # Short first steps keep a scout from leaving a narrow peak for a wide one's slope.
            more, their_costs = _climb(problem, strays[: _SCOUTS * scale], random, 0.002)
            points, costs = np.vstack([points, more]), np.append(costs, their_costs)

    def _crossed(self, points: Floats) -> Floats:
        """The points, with most coordinates from a known peak: peaks often differ in only a few."""
        count, size = points.shape
        centres = self._random.choice([peak.centre for peak in self._peaks], count)
        return np.where(self._random.random((count, size)) < 2 / size, points, centres)

    def _strays(self, points: Floats) -> Floats:
        """The points that slope away from the likeliest peak, and those of the oddest slopes."""
        likeliest = self._peak_of(points)
        centres = np.array([peak.centre for peak in self._peaks])[likeliest]
        tops = np.array([peak.cost for peak in self._peaks])[likeliest]
        costs, nearer = self._problem(points), self._problem(points + 0.01 * (centres - points))
        with np.errstate(invalid="ignore", divide="ignore"):
            slopes = np.nan_to_num((costs - nearer) / (costs - tops))
        oddest = slopes.argsort()[np.r_[:_ODDEST, -_ODDEST:0]]
        return points[np.union1d(np.flatnonzero(nearer > costs), oddest)]

    def learn(self, archive: Floats) -> bool:
        return len(self._peaks) > 1

    def propose(self, points: Floats) -> tuple[Floats, Floats]:
        centres, _, roots, inverses, volumes = map(np.array, zip(*self._peaks, strict=True))
        old = self._peak_of(points)
        # Some stay, or all the chains would swap two peaks in step and count as one.
        new = self._random.integers(len(centres), size=len(points))
        scores = np.einsum("nij,nj->ni", inverses[old], points - centres[old])
        trial = centres[new] + np.einsum("nij,nj->ni", roots[new], scores)
        # A jump counts only if the same rule would lead back.
        counts = (self._peak_of(trial) == new) & (new != old)
        return trial, np.where(counts, volumes[new] - volumes[old], -np.inf)

    def is_covered(self, samples: Floats) -> bool:
        """Whether the search ended, and each peak has a tenth of the share that its size gives."""
        if not self._has_all:
            return False
        if len(self._peaks) == 1:
            # Under a log-concave density, samples lie on average at most 1 below the top for each
            # parameter. A higher top is a spike without a valley, which chains seldom weigh.
            costs = self._problem(samples[:: len(samples) // 200 + 1])
            return bool(costs.mean() - self._peaks[0].cost < self._problem.size + _VALLEY)
        masses = np.array([peak.log_volume - peak.cost for peak in self._peaks])
        masses = np.exp(masses - np.logaddexp.reduce(masses))
        visits = np.bincount(self._peak_of(samples), minlength=len(masses)) / len(samples)
        return bool(((masses < _SLIGHT) | (visits > masses / 10)).all())

    def _peak_of(self, points: Floats) -> Integers:
        costs = [
            p.cost + (((points - p.centre) @ p.inverse.T) ** 2).sum(1) / 2 for p in self._peaks
        ]
        return np.argmin(costs, axis=0)


def _climb(
    problem: Problem, points: Floats, random: np.random.Generator, step: float
) -> tuple[Floats, Floats]:
    """Each point climbs by random steps, which grow or shrink so that a fifth succeed."""
    points, costs = points.copy(), problem(points)
    steps = np.full(len(points), step / np.sqrt(problem.size))
    for _ in range(_STEPS_PER_PARAMETER * (problem.size + 1)):
        trial = points + steps[:, None] * problem.span * random.standard_normal(points.shape)
        is_better = (tried := problem(trial)) < costs
        points[is_better], costs[is_better] = trial[is_better], tried[is_better]
        steps *= np.exp((is_better - 0.2) * 2 / np.sqrt(problem.size + 1))
    return points, costs


def _separate(problem: Problem, points: Floats, costs: Floats) -> list[tuple[Floats, float]]:
    """The highest point of each peak, for the highest peaks."""
    order = np.argsort(costs)
    # A lower peak would have to be twenty times as wide in every direction to matter.
    order = order[costs[order] < costs.min() + 3 * problem.size + 5]
    tops: list[tuple[Floats, float]] = []
    while len(order) and len(tops) < _MOST_PEAKS:
        top, order = order[0], order[1:]
        tops.append((points[top], float(costs[top])))
        if len(order):
            shares = np.linspace(0, 1, 7)[1:-1, None, None]
            between = points[top] + shares * (points[order] - points[top])
            deepest = (
                problem(between.reshape(-1, problem.size)).reshape(len(shares), -1).max(axis=0)
            )
            order = order[deepest > costs[order] + _VALLEY]
    return tops


def _fit(problem: Problem, centre: Floats, cost: float) -> Peak:
    """Find how far the peak reaches along each axis, and then its curvature at that scale."""
    size = problem.size
    lengths = np.geomspace(1e-8, 1, 55)
    lengths = np.append(lengths, -lengths)
    moves = lengths[:, None, None] * np.diag(problem.span)
    is_high = problem((centre + moves).reshape(-1, size)).reshape(2, -1, size) < cost + 0.5
    # The side that reaches further is away from any bound.
    reaches = np.cumprod(is_high, axis=1).sum(axis=1)
    widths = lengths[(reaches.max(axis=0) - 1).clip(0)] * problem.span
    axes = np.diag(np.where(reaches[0] >= reaches[1], widths, -widths) / 2)
    single = problem(centre + axes)
    double = problem((centre + axes[:, None] + axes).reshape(-1, size)).reshape(size, size)
    with np.errstate(invalid="ignore"):
        curvature = double - single - single[:, None] + cost
    values, vectors = np.linalg.eigh(np.where(np.isfinite(curvature), curvature, np.eye(size) / 4))
    # A peak against a bound, or a point on a slope, may have no curvature in some direction.
    root = axes @ vectors / np.sqrt(np.where(values > 1e-4, values, 1 / 4))
    return Peak(centre, cost, root, np.linalg.inv(root), np.linalg.slogdet(root)[1])
