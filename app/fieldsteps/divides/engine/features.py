"""From encoded attributes to principal components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsteps.arrays import Floats, Singles
from fieldsteps.divides.engine.encodings import Encoding
from fieldsteps.errors import InputError
from fieldsteps.threads import thread_map

_ROWS_PER_JOB = 16_384


class Recipe(NamedTuple):
    """How attributes become principal components."""

    encodings: list[Encoding]
    centre: Floats
    #: (features, components)
    axes: Floats
    #: The share of the features' variance that the components hold.
    explained: float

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
    count = len(columns[0])

    def moments(start: int) -> tuple[Floats, Floats]:
        features = _encode(encodings, columns, slice(start, start + _ROWS_PER_JOB)).T
        return features.sum(axis=1), features @ features.T

    sums, products = zip(*thread_map(moments, range(0, count, _ROWS_PER_JOB)), strict=True)
    centre = np.sum(sums, axis=0) / count
    variances, axes = np.linalg.eigh(sum(products) / count - np.outer(centre, centre))
    variances, axes = variances[::-1], axes[:, ::-1]
    kept = min(components, np.count_nonzero(variances > 1e-9))
    if not kept:
        raise InputError(
            "The divides' attributes are all the same, so there is nothing to cluster."
        )
    axes = axes[:, :kept]
    # An eigenvector's sign is arbitrary. Fixing it keeps the map from flipping between machines.
    axes = axes * np.where((axes**3).sum(axis=0) < 0, -1, 1)
    return Recipe(encodings, centre, axes, float(variances[:kept].sum() / variances.sum()))


def _encode(
    encodings: Sequence[Encoding], columns: Sequence[Floats], rows: slice | NDArray
) -> Floats:
    """Some divides' features, as (divides, features)."""
    pairs = zip(encodings, columns, strict=True)
    return np.concatenate([each.weight * each.encode(values[rows]) for each, values in pairs]).T
