"""The inverse of a covariance matrix, and from it the inverse for any part of the gauges."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fieldsteps.arrays import Floats, Integers


def strips(count: int) -> list[slice]:
    """With 10,000 gauges a square matrix takes 800 MB, so it is worked on a few rows at a time."""
    return [slice(start, start + 64) for start in range(0, count, 64)]


class Inverse(NamedTuple):
    """The inverse among the gauges in ``rows``, as that part of ``whole - less.T @ less``.

    This is a Schur complement. It costs far less than a new inverse if few gauges are left out.
    """

    whole: Floats
    less: Floats
    rows: Integers
    #: Of the covariance matrix among ``rows``.
    log_determinant: float

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        factor, _ = lapack.dpotrf(matrix.T, lower=True)
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        lower, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
        whole = lower.T
        for rows in strips(len(whole)):
            whole[rows, : rows.stop] += np.tril(lower[rows, : rows.stop], rows.start - 1)
        return cls(whole, whole[:0], np.arange(len(whole)), log_determinant)

    def among(self, kept: Integers) -> "Inverse":
        """The inverse for only these of its gauges."""
        whole, less, rows, log_determinant = self
        if len(gone := np.delete(rows, kept)):
            side = whole[gone] - less[:, gone].T @ less
            factor, _ = lapack.dpotrf(side[:, gone], lower=True)
            less = np.vstack([less, solve_triangular(factor, side, lower=True, check_finite=False)])
            log_determinant += 2 * np.log(factor.diagonal()).sum()
        return Inverse(whole, less, rows[kept], log_determinant)

    def times(self, values: Floats) -> Floats:
        """Its product with (gauges, columns)."""
        spread = np.zeros((len(self.whole), values.shape[1]))
        spread[self.rows] = values
        return (self.whole @ spread - self.less.T @ (self.less @ spread))[self.rows]

    def diagonal(self) -> Floats:
        return (self.whole.diagonal() - np.einsum("ij,ij->j", self.less, self.less))[self.rows]

    def block(self, some: Integers) -> Floats:
        """Its rows and columns for some of its gauges."""
        rows = self.rows[some]
        return self.whole[np.ix_(rows, rows)] - self.less[:, rows].T @ self.less[:, rows]

    def padded(self) -> Floats:
        """All of it, with zeros, to rounding, for the gauges that are left out."""
        return self.whole - self.less.T @ self.less if len(self.less) else self.whole
