"""The level about which the components move the head, and the changes that they do not explain."""

from dataclasses import dataclass

import numpy as np

from fieldsteps.arrays import Floats, Times

YEAR = 365.25
#: Saved models rely on these two. Knots two years apart follow a drift, but not the seasons.
_KNOT_SPACING = 2 * YEAR
#: A move from one knot to the next costs as much as a residual of that size for so many years.
_STIFFNESS = 0.3


@dataclass(frozen=True)
class Datum:
    """A sum of terms, each a known shape times a size. It is held before and after the record."""

    first: np.datetime64
    last: np.datetime64
    trend: bool = False
    #: The first day after each step.
    steps: tuple[np.datetime64, ...] = ()

    @property
    def span(self) -> int:
        return max(int((self.last - self.first).astype(int)), 1)

    @property
    def names(self) -> list[str]:
        return ["datum"] + ["trend"] * self.trend + [f"step {date}" for date in self.steps]

    def elapsed(self, dates: Times) -> Floats:
        """The share of the record that has passed."""
        return np.clip((dates - self.first).astype(int) / self.span, 0, 1)

    def shapes(self, dates: Times) -> Floats:
        """Terms by dates. Each but the constant rises from 0 to 1, so its size is in metres."""
        rows = [np.ones(len(dates))] + [self.elapsed(dates)] * self.trend
        return np.array(rows + [dates >= step for step in self.steps])

    def drift(self, residuals: Floats, read: Times, dates: Times) -> Floats:
        """The slow part of residuals that were read on some days, on other dates.

        It is a penalised random walk, drawn as straight lines between knots. Residuals may have
        several rows.
        """
        moves = round(self.span / _KNOT_SPACING)

        def ramps(some: Times) -> Floats:
            return np.clip(self.elapsed(some) * moves - np.arange(-1, moves)[:, None], 0, 1)

        shapes = ramps(read)
        penalties = np.diag([0] + [_STIFFNESS * YEAR * len(read) / self.span] * moves)
        return np.linalg.solve(shapes @ shapes.T + penalties, shapes @ residuals.T).T @ ramps(dates)
