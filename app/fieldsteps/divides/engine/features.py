"""From encoded attributes to principal components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from fieldsteps.arrays import Floats, Integers, Singles
from fieldsteps.divides.engine.encodings import Encoding
from fieldsteps.threads import thread_map

_ROWS_PER_JOB = 16_384
#: PCA is fitted on a sample of this many values, 80 MB: 200,000 divides of 50 features.
_MOST_CELLS = 10_000_000
#: Features have a variance near one, so an axis with less than this holds only rounding errors.
_NO_VARIANCE = 1e-9


class Recipe(NamedTuple):
    """How attributes become principal components."""

    encodings: list[Encoding]
    centre: Floats
    #: (features, components)
    axes: Floats
    #: The share of the features' variance that the components hold.
    explained: float

    @property
    def attributes(self) -> Integers:
        """The attribute that each feature encodes."""
        return np.repeat(np.arange(len(self.encodings)), [each.width for each in self.encodings])

    def encode(self, columns: Sequence[Floats], rows: slice | NDArray = slice(None)) -> Floats:
        """The features of these divides before PCA, as (divides, features)."""
        return _encode(self.encodings, columns, rows)

    def project(self, columns: Sequence[Floats]) -> tuple[Singles, Floats]:
        """Each divide's components, and its squared distance from the space that they span."""

        def project_some(start: int) -> tuple[Singles, Floats]:
            features = self.encode(columns, slice(start, start + _ROWS_PER_JOB)) - self.centre
            scores = features @ self.axes
            whole, kept = (np.einsum("ij,ij->i", each, each) for each in (features, scores))
            # BLAS's last digits depend on a row's position. Rounding keeps equal divides equal.
            return scores.round(7).astype(np.float32), (whole - kept).clip(0)

        parts = thread_map(project_some, range(0, len(columns[0]), _ROWS_PER_JOB))
        scores, residuals = zip(*parts, strict=True)
        return np.concatenate(scores), np.concatenate(residuals)


def fit_recipe(encodings: list[Encoding], columns: Sequence[Floats], components: int) -> Recipe:
    """Find the principal components of the encoded columns: no more than their rank."""
    width = sum(encoding.width for encoding in encodings)
    features = _encode(encodings, columns, sample_rows(encodings, columns, _MOST_CELLS // width))
    if not np.ptp(features, axis=0).any():  # all the divides are alike, so any axis will do
        return Recipe(encodings, features[0], np.eye(width, 1), 1.0)
    centre = features.mean(axis=0)
    features -= centre
    variances, axes = _principal_axes(features)
    kept = max(1, int(np.count_nonzero(variances[:components] > _NO_VARIANCE)))
    # An axis's sign is arbitrary. The sum of cubes keeps the map from flipping between machines.
    axes = axes[:, :kept] * np.where((axes[:, :kept] ** 3).sum(axis=0) < 0, -1, 1)
    return Recipe(encodings, centre, axes, float(variances[:kept].sum() / variances.sum()))


def _principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """The variances, largest first, and their axes as columns."""
    count, width = centred.shape
    if count < width:  # the covariance matrix would be larger than the table
        _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
        return lengths**2 / (count - 1), axes.T
    variances, axes = np.linalg.eigh(centred.T @ centred / (count - 1))
    return variances[::-1].clip(0), axes[:, ::-1]


def sample_rows(
    encodings: Sequence[Encoding], columns: Sequence[Floats], size: int
) -> slice | NDArray:
    """At most ``size`` rows, picked by a hash of their values, so that their order is no matter."""
    if len(columns[0]) <= size:
        return slice(None)
    hashes = np.zeros(len(columns[0]), np.uint64)
    for encoding, values in zip(encodings, columns, strict=True):
        if encoding.kind != "class":  # classes are numbered in the order of the file
            hashes = hash_array(hashes ^ np.where(np.isnan(values), 0, values).view(np.uint64))
    # Where hashes tie, as they do if there are only classes, the rows are picked at random.
    shuffled = np.random.default_rng(0).permutation(len(hashes))
    return np.sort(shuffled[np.argpartition(hashes[shuffled], size)[:size]])


def _encode(
    encodings: Sequence[Encoding], columns: Sequence[Floats], rows: slice | NDArray
) -> Floats:
    """Some divides' features, as (divides, features)."""
    pairs = zip(encodings, columns, strict=True)
    return np.concatenate([each.weight * each.encode(values[rows]) for each, values in pairs]).T
