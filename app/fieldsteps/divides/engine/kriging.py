"""Kriging on attributes and place, which learns how much each attribute matters.

Two catchments covary by ``A + (joint * A + local) * P``. ``A = exp(-distance)`` in the attributes,
each stretched by its relevance, and ``P = exp(-distance)`` on the ground. All targets share these
settings, which maximise the marginal likelihood (Rasmussen and Williams, 2006, Gaussian Processes
for Machine Learning, section 5.4).
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fieldsteps.arrays import Floats, Integers, Singles
from fieldsteps.compiled import kernel
from fieldsteps.divides.engine.inverse import Inverse, strips

# These were chosen on the basins of benchmarks/regionalization.py, among a few values of each.
#: The likelihood is summed over blocks of similar gauges, so that its cost is linear in them.
_BLOCK = 320
_EVALUATIONS = 15
#: Where the search starts, and the centre of the prior: ``local``, ``joint``, ``noise``, ``decay``.
_USUAL = np.log([0.1, 0.1, 0.05, 4.0])
#: The prior's standard deviation, for the logarithm of every setting.
_PRIOR = 1.7
#: Keeps the covariance invertible when two gauges have the same attributes and place.
_LEAST_NOISE = 1e-3
#: The gauges' median distance is measured among no more than this many.
_MOST_FOR_SPAN = 2000


class Locations(NamedTuple):
    """Basins or divides."""

    #: (catchments, features), each of a variance near one.
    features: Floats
    #: (catchments, 3) Cartesian coordinates, NaN where the place is not known.
    places: Floats

    def take(self, rows: NDArray | slice) -> "Locations":
        return Locations(self.features[rows], self.places[rows])


class Covariance(NamedTuple):
    """How alike two catchments are expected to be."""

    #: What multiplies each feature, and each coordinate, before distances are taken.
    stretch: Floats
    decay: float
    #: The weights of place alone, and of place together with the attributes.
    local: float
    joint: float
    noise: float

    @property
    def sill(self) -> float:
        """The variance of one gauge's value."""
        return 1 + self.local + self.joint + self.noise

    def among(self, gauges: Locations) -> Floats:
        """The gauges' covariance matrix."""
        features, places = gauges.features * self.stretch, gauges.places
        matrix = np.empty((len(features),) * 2)
        for rows in strips(len(matrix)):
            first = slice(rows.stop)  # the matrix is symmetric
            alike = np.exp(-distances(features[rows], features[first]))
            near = np.fmax(np.exp(-self.decay * distances(places[rows], places[first])), 0)
            matrix[rows, first] = strip = alike + (self.joint * alike + self.local) * near
            matrix[first, rows] = strip.T
        np.fill_diagonal(matrix, self.sill)
        return matrix


def distances(these: NDArray, those: NDArray | None = None) -> NDArray:
    """(these, those) Euclidean distances by one matrix product, or those among ``these``."""
    if those is None:
        among = distances(these, these)
        np.fill_diagonal(among, 0)
        return among
    squares = these @ (-2 * those.T)
    squares += np.einsum("ij,ij->i", these, these)[:, None]
    squares += np.einsum("ij,ij->i", those, those)
    return np.sqrt(np.abs(squares, out=squares), out=squares)


class Kriging(NamedTuple):
    """A fit to some gauges' targets."""

    gauges: Locations
    covariance: Covariance
    #: (gauges, targets). An estimate is its covariances with the gauges times these.
    weights: Floats
    #: The targets, with each gap filled by its estimate.
    completed: Floats
    #: Each target's estimate at each gauge, from the gauges outside its family.
    left_out: Floats
    #: Each gauge's highest covariance with a gauge outside its family.
    closest: Floats
    #: Of the gauges' covariance matrix. It is large, and estimates do not need it.
    inverse: Inverse | None

    @classmethod
    def fit(
        cls,
        gauges: Locations,
        targets: Floats,
        attributes: Integers,
        families: Integers,
        covariance: Covariance | None = None,
        inverse: Inverse | None = None,
    ) -> Self:
        """Fit ``targets`` (gauges, targets), which have a mean of 0 and NaN for gaps.

        ``attributes`` numbers the attribute that each feature encodes. Gauges with one number in
        ``families`` share water, so none is a fair test of another. ``covariance`` and its
        ``inverse`` are worked out, unless they are given.
        """
        covariance = covariance or _most_likely(gauges, targets, attributes)
        matrix = covariance.among(gauges)
        closest = np.concatenate(
            [
                np.where(families == families[rows, None], 0, matrix[rows]).max(axis=1)
                for rows in strips(len(matrix))
            ]
        )
        inverse = inverse or Inverse.of(matrix)
        weights, left_out = np.zeros(targets.shape), np.zeros(targets.shape)
        for columns, known in gap_patterns(targets):
            cells, part = np.ix_(known, columns), inverse.among(known)
            weights[cells] = found = part.times(targets[cells])
            left_out[cells] = targets[cells] - _errors_left_out(part, found, families[known])
        completed = np.where(np.isnan(targets), matrix @ weights, targets)
        return cls(gauges, covariance, weights, completed, left_out, closest, inverse)

    def covariances(
        self, catchments: Locations, reach: float = np.inf
    ) -> Iterator[tuple[slice, Singles, Singles]]:
        """The catchments' covariances with the gauges, a few rows at a time so as to stay in cache.

        They come twice. In the second copy, gauges beyond ``reach`` rank below all others.
        """
        stretch, decay, local, joint, _ = self.covariance
        # Single precision needs numbers near zero, so everything is measured from a gauge.
        origin = self.gauges.take(np.isnan(self.gauges.places[:, :1]).argmin(axis=0))

        def scaled(some: Locations, nowhere: float) -> tuple[Singles, Singles]:
            features = (some.features - origin.features) * stretch
            places = np.nan_to_num((some.places - origin.places) * decay, nan=nowhere)
            return features.astype(np.float32, order="C"), places.astype(np.float32, order="C")

        features, places = scaled(catchments, 1e6)
        gauge_features, gauge_places = scaled(self.gauges, -1e6)
        lengths = np.einsum("ij,ij->i", features, features)
        gauges = np.vstack([gauge_places.T, (gauge_features**2).sum(axis=1)]).copy(order="C")
        factors, step = (
            np.ascontiguousarray(-2 * gauge_features.T),
            max(128, 2**17 // len(self.weights)),
        )
        settings = np.array([local, joint, min(reach * decay, 1e9) ** 2], np.float32)
        for rows in (slice(start, start + step) for start in range(0, len(features), step)):
            products = features[rows] @ factors
            preferences = np.empty_like(products)
            _covary(products, preferences, lengths[rows], places[rows], gauges, settings)
            yield rows, products, preferences

    def unlikeness(self, covariances: NDArray) -> NDArray:
        """1 minus the correlation: a distance in attributes and place, as far as each matters."""
        return (1 - covariances / (self.covariance.sill - self.covariance.noise)).clip(0)

    def spread(self, closest: NDArray) -> NDArray:
        """The standard error of kriging from the closest gauge alone.

        The exact one costs a matrix product for each catchment. This one ranks catchments much as
        that does, and its scale is set afterwards from the errors of ``left_out``.
        """
        sill = self.covariance.sill
        return np.sqrt(np.maximum(sill - closest**2 / sill, self.covariance.noise))


@kernel(fastmath=True, inline="always")
def _fading(square: np.float32) -> np.float32:
    """exp(−√square) to within 2e-5, by a series that compiles to vector instructions."""
    x = min(np.sqrt(abs(square)), np.float32(30)) * np.float32(1 / 16)
    series = np.float32(1 / 6) + x * (np.float32(1 / 24) + x * np.float32(1 / 120))
    series = np.float32(1) + x * (np.float32(1) + x * (np.float32(1 / 2) + x * series))
    for _ in range(4):
        series *= series
    return np.float32(1) / series


@kernel(fastmath=True)
def _covary(
    products: Singles,
    preferences: Singles,
    lengths: Singles,
    places: Singles,
    gauges: Singles,
    settings: Singles,
) -> None:
    """Turn −2 × the products of catchments' and gauges' features into their covariances, in place.

    ``lengths`` are the squared lengths of the catchments' features. The rows of ``gauges`` are
    their three coordinates and their squared lengths.
    """
    local, joint, squared_reach = settings[0], settings[1], settings[2]
    highest = np.float32(1) + local + joint
    for catchment in range(len(products)):
        row, preference, length = products[catchment], preferences[catchment], lengths[catchment]
        x, y, z = places[catchment, 0], places[catchment, 1], places[catchment, 2]
        for n in range(len(row)):
            dx, dy, dz = gauges[0, n] - x, gauges[1, n] - y, gauges[2, n] - z
            apart, alike = dx * dx + dy * dy + dz * dz, _fading(row[n] + length + gauges[3, n])
            row[n] = covariance = alike + (joint * alike + local) * _fading(apart)
            preference[n] = covariance - highest if apart > squared_reach else covariance


#: Some targets, and the gauges that have a value for them.
_Pattern = tuple[Integers, Integers]


def gap_patterns(targets: Floats) -> list[_Pattern]:
    patterns, which = np.unique(~np.isnan(targets.T), axis=0, return_inverse=True)
    return [
        (np.flatnonzero(which == n), np.flatnonzero(is_known))
        for n, is_known in enumerate(patterns)
        if is_known.any()
    ]


def _errors_left_out(inverse: Inverse, weights: Floats, families: Integers) -> Floats:
    """The errors of leaving out each family, in closed form (Dubrule, 1983)."""
    errors = weights / inverse.diagonal()[:, None]
    for family in np.flatnonzero(np.bincount(families) > 1):
        rows = np.flatnonzero(families == family)
        errors[rows] = np.linalg.solve(inverse.block(rows), weights[rows])
    return errors


class _Block(NamedTuple):
    features: Floats
    #: Distances on the ground, in units of their median over all gauges.
    apart: Floats
    targets: Floats
    patterns: list[_Pattern]


def _most_likely(gauges: Locations, targets: Floats, attributes: Integers) -> Covariance:
    from scipy.optimize import minimize  # slow to import

    # With every relevance at 1, two gauges lie about 1 apart in attributes and 1 on the ground.
    typical = np.sqrt(2 * gauges.features.var(axis=0).sum()) or 1.0
    features = (gauges.features - gauges.features.mean(axis=0)) / typical
    between = distances(gauges.places[:: len(features) // _MOST_FOR_SPAN + 1])
    known = between[between > 0]
    span = float(np.median(known)) if len(known) else 1.0
    # A gauge without a place is put too far off to covary. At infinity the slope would be NaN.
    blocks = [
        _Block(features[rows], np.nan_to_num(apart / span, nan=1e6), some, gap_patterns(some))
        for rows in _similar_blocks(features, np.arange(len(features)))
        for apart, some in [(distances(gauges.places[rows]), targets[rows])]
    ]
    count = attributes.max() + 1
    usual = np.concatenate([np.zeros(count + 1), _USUAL])
    # Targets are correlated, so together they count as only the root of their number.
    evidence = targets.shape[1] ** -0.5

    def covariance_of(logs: Floats) -> Covariance:
        logs = logs.clip(-12, 12)  # a line search may try a step that would overflow
        local, joint, noise, decay = np.exp(logs[-4:]).tolist()
        stretch = np.exp((logs[attributes] + logs[count]) / 2)
        return Covariance(stretch, decay, local, joint, noise + _LEAST_NOISE)

    def cost(logs: Floats) -> tuple[float, Floats]:
        misfit, by_feature, by_others = _misfit(covariance_of(logs), blocks)
        slopes = np.concatenate(
            [np.bincount(attributes, by_feature), [by_feature.sum()], by_others]
        )
        strayed = (logs - usual) / _PRIOR
        return evidence * misfit + strayed @ strayed / 2, evidence * slopes + strayed / _PRIOR

    limits = {"maxfun": _EVALUATIONS, "maxiter": _EVALUATIONS}
    best = covariance_of(minimize(cost, usual, jac=True, method="L-BFGS-B", options=limits).x)
    return best._replace(stretch=best.stretch / typical, decay=best.decay / span)


def _similar_blocks(features: Floats, rows: Integers) -> list[Integers]:
    """Halve the gauges along their first principal axis until the parts are small enough."""
    if len(rows) <= _BLOCK:
        return [rows]
    centred = features[rows] - features[rows].mean(axis=0)
    along = centred[:, centred.var(axis=0).argmax()]
    for _ in range(10):  # power iteration
        along = centred @ (centred.T @ along)
        along /= np.linalg.norm(along) or 1.0
    halves = np.array_split(rows[np.argsort(along, kind="stable")], 2)
    return [block for half in halves for block in _similar_blocks(features, half)]


def _misfit(covariance: Covariance, blocks: list[_Block]) -> tuple[float, Floats, Floats]:
    """Minus the log-likelihood, with each target's variance at its best in each block.

    Also its slopes: by the logarithm of each feature's squared stretch, and by the logarithms of
    ``local``, ``joint``, ``noise`` and ``decay``.
    """
    stretch, decay, local, joint, noise = covariance
    misfit, by_feature, by_others = 0.0, np.zeros(len(stretch)), np.zeros(4)
    for features, apart, targets, patterns in blocks:
        points = features * stretch
        unlike = distances(points)
        alike, near = np.exp(-unlike), np.exp(-np.minimum(decay * apart, 50))
        both = joint * alike * near
        matrix = alike + both + local * near
        np.fill_diagonal(matrix, covariance.sill)

        # The slope by any setting is the sum of ``pull`` times the matrix's slope.
        pull = np.zeros_like(matrix)
        whole = Inverse.of(matrix)
        for columns, known in patterns:
            part, values = whole.among(known), np.nan_to_num(targets[:, columns])
            inverse = part.padded()
            weights = inverse @ values
            variances = (weights * values).sum(axis=0) / len(known) + 1e-9
            misfit += (
                len(known) * np.log(variances).sum() + len(columns) * part.log_determinant
            ) / 2
            pull += len(columns) / 2 * inverse - (weights / (2 * variances)) @ weights.T

        on_near, on_both = local * pull * near, pull * both
        by_decay = -decay * np.vdot(on_near + on_both, apart)
        by_others += on_near.sum(), on_both.sum(), (noise - _LEAST_NOISE) * pull.trace(), by_decay
        on_pairs = (pull * alike + on_both) / np.maximum(unlike, 1e-4)
        np.fill_diagonal(on_pairs, 0)
        by_feature += (points * (on_pairs @ points)).sum(axis=0) - on_pairs.sum(axis=1) @ points**2
    return misfit, by_feature, by_others
