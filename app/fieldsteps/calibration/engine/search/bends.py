"""Jumps that follow a bent ridge, by a quadratic transport map (Parno and Marzouk 2018).

Straight jumps seldom reach the ends of such a ridge, so the chains agree on a spread that is too
small. Here a parameter that varies with the squares of others has that part taken off before the
jump, and put back after it. This keeps volumes, so the jumps stay symmetric.
"""

import numpy as np

from fieldsteps.arrays import Floats

#: Squares must cut a parameter's unexplained variance to this share, which chance seldom does.
_LEFT_UNEXPLAINED = 0.5
_POINTS_PER_PARAMETER = 20


class BendGuide:
    """A guide for any density. It offers no jumps if the archive shows no bend."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random = random

    def learn(self, archive: Floats) -> bool:
        self._centre, self._spread = archive.mean(axis=0), archive.std(axis=0) + 1e-300
        self._straight = (archive - self._centre) / self._spread
        #: Each bent parameter, and the coefficients of the others' squares in it.
        self._bends: dict[int, Floats] = {}
        if len(archive) < _POINTS_PER_PARAMETER * archive.shape[1]:
            return False
        while True:
            left, coefficients = _regress_on_squares(self._straight)
            left[list(self._bends)] = 1
            if left[bent := int(left.argmin())] > _LEFT_UNEXPLAINED:
                return bool(self._bends)
            self._bends[bent] = coefficients[bent]
            self._straight[:, bent] -= self._straight**2 @ coefficients[bent]

    def propose(self, points: Floats) -> tuple[Floats, Floats]:
        count, size = points.shape
        trial = (points - self._centre) / self._spread
        for bent, coefficients in self._bends.items():
            trial[:, bent] -= trial**2 @ coefficients
        first, second = self._straight[self._random.integers(len(self._straight), size=(2, count))]
        rates = 2.38 / np.sqrt(2 * size) * self._random.uniform(0.2, 1.4, (count, 1))
        trial += rates * (first - second)
        for bent, coefficients in reversed(self._bends.items()):
            trial[:, bent] += trial**2 @ coefficients
        return self._centre + self._spread * trial, np.zeros(count)


def _regress_on_squares(points: Floats) -> tuple[Floats, Floats]:
    """Regress each parameter on the others and their squares.

    Returns the variance that is left, as a share of what the others alone leave, and a row of the
    squares' coefficients for each parameter.
    """
    size = points.shape[1]
    own, square = np.arange(size), size + np.arange(size)
    covariance = np.cov(np.hstack([points, points**2]).T) + 1e-9 * np.eye(2 * size)
    # A row of the inverse is one variable's regression on all the rest. Eliminating the row of
    # its own square leaves that out of the regression.
    inverse = np.linalg.inv(covariance)
    rows = (
        inverse[own] - (inverse[own, square] / inverse[square, square])[:, None] * inverse[square]
    )
    rows[own, square] = 0
    linear = np.linalg.inv(covariance[:size, :size]).diagonal()
    return linear / rows[own, own], -rows[:, size:] / rows[own, own, None]
