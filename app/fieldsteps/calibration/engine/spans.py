"""The days that each head stands for: the one it was read on, or all those of its month."""

from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers, Times


class Spans(NamedTuple):
    #: Every head's days, end to end, as positions among some daily dates.
    days: Integers
    #: Where each head's start in ``days``. None if each has only one.
    starts: Integers | None = None

    @classmethod
    def of(cls, days: Integers, dates: Times, are_means: bool) -> "Spans":
        """For heads at the positions ``days``. A month is cut short where the ``dates`` end."""
        if not are_means or not len(days):
            return cls(days)
        months = dates[days].astype("datetime64[M]")
        first, end = (np.searchsorted(dates, x.astype(dates.dtype)) for x in [months, months + 1])
        lengths = end - first
        starts = lengths.cumsum() - lengths
        return cls(np.arange(lengths.sum()) + np.repeat(first - starts, lengths), starts)

    def average(self, rows: Floats) -> Floats:
        """A value for each head, from rows with one for each of ``days``."""
        if self.starts is None:
            return rows
        lengths = np.diff(self.starts, append=len(self.days))
        return np.add.reduceat(rows, self.starts, axis=-1) / lengths

    def pick(self, daily: Floats) -> Floats:
        """A value for each head, from rows with one for each of the dates."""
        return self.average(daily[..., self.days])
