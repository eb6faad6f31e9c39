"""What holds at every gauge: fixed sums, as of shares, and orders, as of mfmin and mfmax."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from fieldsteps.arrays import Flags, Floats, Integers
from fieldsteps.divides.engine.kriging import gap_patterns

#: A sum is fixed if it varies this little beside its terms. That allows for rounded values.
_ROUNDING = 0.03
#: Shares with two decimals vary more. Among this many gauges, chance does not come even that close.
_COARSE_ROUNDING, _FEWEST_FOR_COARSE = 0.25, 12
#: At fewer gauges than these, chance alone would often give one.
_FEWEST_FOR_SUMS, _FEWEST_FOR_ORDERS = 3, 5
#: Ordered values stay apart by this share of their size, so that rounding cannot swap them.
_LEAST_GAP = 1e-3
#: Constraints that share a variable disturb each other, so they are imposed in turn this often.
_TURNS = 100


class FixedSum(NamedTuple):
    columns: Integers
    total: float


class Order(NamedTuple):
    lesser: int
    greater: int
    gap: float


class Constraints(NamedTuple):
    sums: list[FixedSum]
    #: By the mean of the lesser, so that a chain is in order.
    orders: list[Order]
    lowest: Floats
    highest: Floats

    @classmethod
    def find(cls, values: Floats, columns: Integers) -> Self:
        """Those among these columns of (gauges, variables)."""
        lowest, highest = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        columns = columns[(highest > lowest)[columns]]
        # The terms of a sum are given at the same gauges, or else have only a few gaps.
        is_common = np.isnan(values[:, columns]).mean(axis=0) <= 0.25
        groups = [columns[terms] for terms, _ in gap_patterns(values[:, columns])]
        groups += [columns[is_common]] if len(groups) > 1 else []
        sums = {(*each.columns,): each for terms in groups for each in _sums(values, terms)}
        return cls([*sums.values()], [*_orders(values, columns)], lowest, highest)

    def impose(self, values: Floats) -> None:
        """Move (rows, variables) until all of them hold, staying within the gauges' range."""
        terms = [column for each in self.sums for column in each.columns]
        terms += {column for each in self.orders for column in each[:2]}
        for _ in range(_TURNS if len(terms) > len({*terms}) else 1):
            if self.orders:
                self._put_in_order(values)
            for columns, total in self.sums:
                # Each term moves in proportion to its room.
                some = values[:, columns]
                lacking = total - some.sum(axis=1, keepdims=True)
                room = abs(
                    np.where(lacking > 0, self.highest[columns], self.lowest[columns]) - some
                )
                values[:, columns] += lacking * room / room.sum(axis=1, keepdims=True).clip(1e-300)

    def fit_around(self, values: Floats, is_given: Flags) -> Floats:
        """The values with only those moved that are not given."""
        moved = values.copy()
        for _ in range(_TURNS if self.sums or self.orders else 0):
            self.impose(moved)
            moved[is_given] = values[is_given]
        return moved

    def _put_in_order(self, values: Floats) -> None:
        """Go half way between raising the greater of each pair and lowering the lesser."""
        raised, lowered = values.copy(order="F"), values.copy(order="F")
        for lesser, greater, gap in self.orders:
            raised[:, greater] = np.maximum(raised[:, greater], raised[:, lesser] + gap)
        for lesser, greater, gap in reversed(self.orders):
            lowered[:, lesser] = np.minimum(lowered[:, lesser], lowered[:, greater] - gap)
        values[:] = ((raised + lowered) / 2).clip(self.lowest, self.highest)


def _orders(values: Floats, columns: Integers) -> Iterator[Order]:
    columns = columns[np.argsort(np.nanmean(values[:, columns], axis=0), kind="stable")]
    lowest, highest = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    for n, lesser in enumerate(columns):
        # Estimates stay within the gauges' range, which keeps any other pair in order.
        overlapping = columns[n + 1 :][lowest[columns[n + 1 :]] < highest[lesser]]
        gaps = values[:, overlapping] - values[:, [lesser]]
        least = _LEAST_GAP * float(np.nanmedian(abs(values[:, lesser])))
        holds = ((gaps >= 0).sum(axis=0) >= _FEWEST_FOR_ORDERS) & ~(gaps < 0).any(axis=0)
        for m in np.flatnonzero(holds & (gaps > 0).any(axis=0)):
            yield Order(int(lesser), int(overlapping[m]), least)


def _sums(given: Floats, columns: Integers) -> Iterator[FixedSum]:
    from scipy.optimize import nnls  # slow to import

    values = given[~np.isnan(given[:, columns]).any(axis=1)]
    if len(values) < _FEWEST_FOR_SUMS:
        return
    columns = columns[np.ptp(values[:, columns], axis=0) > 0]
    if len(columns) < 2:
        return
    values = values[:, columns]
    spreads = values.std(axis=0)
    scaled = np.linalg.qr((values - values.mean(axis=0)) / spreads, "r") / len(values) ** 0.5
    unexplained = 1 / np.linalg.inv(scaled.T @ scaled + 1e-4 * np.eye(len(columns))).diagonal()
    rounding = _ROUNDING if len(values) < _FEWEST_FOR_COARSE else _COARSE_ROUNDING
    for n in np.flatnonzero(unexplained < 0.01):
        # A term falls by what the others rise. Slopes of one sign find them even from few gauges.
        others = scaled * (np.arange(len(columns)) != n)
        slopes = nnls(others, -scaled[:, n], maxiter=100 * len(columns))[0] * spreads[n] / spreads
        slopes[n] = 1
        is_term = abs(slopes - 1) < 0.3
        for terms in map(np.flatnonzero, [is_term, is_term & (spreads > spreads[n] / 100)]):
            totals = given[:, columns[terms]].sum(axis=1)
            if np.nanstd(totals) < rounding * spreads[terms].min():
                yield FixedSum(columns[terms], float(np.nanmedian(totals)))
                break
