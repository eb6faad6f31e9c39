"""One series as it was read: its values in order of time, their repeats, and their days."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats, Integers, Times
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.cells import is_plain
from fieldsteps.files.labels import text_labels

DAY = np.timedelta64(1, "D")


def when(moment: Any) -> str:
    return str(pd.Timestamp(moment)).removesuffix(" 00:00:00")


class Daily(NamedTuple):
    """A series with at most one value a day. Days may be missing."""

    #: ``The rain (column 'rr')``, to start a message.
    label: str
    dates: Times
    values: Floats


@dataclass(frozen=True)
class Readings:
    label: str
    times: Times
    values: Floats
    #: Each reading's row in the table.
    rows: Integers
    #: When each reading's period ends, if the rows say so.
    ends: Times | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: Any) -> Self:
        ends = None if self.ends is None else self.ends[chosen]
        times, values, rows = self.times[chosen], self.values[chosen], self.rows[chosen]
        return type(self)(self.label, times, values, rows, ends)

    @property
    def dates(self) -> Times:
        return self.times.astype("datetime64[D]")

    @property
    def step(self) -> float:
        """The usual time from one reading to the next, in days."""
        return float(np.median(np.diff(self.times) / DAY)) if len(self) > 1 else 1.0

    def in_order(self) -> Self:
        """By time, and without the empty ones."""
        kept = np.flatnonzero(~np.isnan(self.values))
        return self[kept[np.argsort(self.times[kept], kind="stable")]]


class Runs(NamedTuple):
    """Summaries of the values that share a time or a day."""

    starts: Integers
    sizes: Integers
    sums: Floats
    ranges: Floats


def runs(keys: Times, values: Floats) -> Runs:
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
    ranges = np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)
    return Runs(starts, np.diff(starts, append=len(keys)), np.add.reduceat(values, starts), ranges)


def averaged(readings: Readings) -> Readings:
    """One reading for each time."""
    same = runs(readings.times, readings.values)
    first = readings[same.starts]
    return replace(first, values=np.where(same.ranges > 0, same.sums / same.sizes, first.values))


def contradictions(readings: Readings) -> Times:
    """The times that have different values, if they are too many to be repeated readings.

    Differences under a twentieth of the series' standard deviation pass as rounding.
    """
    same = runs(readings.times, readings.values)
    differs = same.ranges > 0.05 * readings.values.std() + 1e-9
    times, repeated = len(same.starts), (same.sizes > 1).sum()
    is_many = differs.sum() > max(10, repeated / 20) or (2 * repeated > times and differs.sum() > 1)
    return readings.times[same.starts[differs & is_many]]


def without_repeats(
    readings: Readings, table: pd.DataFrame, advice: str, warnings: list[str]
) -> Readings:
    """Average a few repeated readings, and refuse rows that are of different series."""
    if not (readings.times[1:] == readings.times[:-1]).any():
        return readings
    if len(differing := contradictions(readings)):
        culprit = ""
        for name, codes, labels in label_columns(table, readings):
            if not pd.MultiIndex.from_arrays([readings.times, codes]).has_duplicates:
                culprit = f" Column {name!r} tells them apart ({listing(labels, 4)})."
                break
        raise InputError(
            f"{readings.label} has different values for the same time on "
            f"{counted(len(differing), 'date')}, first {when(differing[0])}.{culprit} {advice}"
        )
    same = runs(readings.times, readings.values)
    repeated, unequal = same.starts[same.sizes > 1], int((same.ranges > 0).sum())
    ending = f"; {unequal:,} with different values were averaged." if unequal else "."
    warnings.append(
        f"{readings.label} repeats {counted(len(repeated), 'date')}, first "
        f"{when(readings.times[repeated[0]])}. Each counts once{ending}"
    )
    return averaged(readings)


def label_columns(table: pd.DataFrame, readings: Readings) -> Iterator[tuple[Any, Integers, Any]]:
    """The columns that sort the readings into groups: each one's name, codes and labels."""
    for name, column in table.items():
        if column.dtype.kind == "M" or column.dtype.name == "geometry":
            continue
        cells = column.iloc[readings.rows]
        if not is_plain(cells):
            text = text_labels(cells)
            cells = pd.Series([*text.names, None]).take(text.codes)
        codes, labels = pd.factorize(cells.astype(str) if cells.dtype == object else cells)
        if 1 < len(labels) <= len(readings) / 4 and not _are_measured(labels):
            yield name, codes, labels


def _are_measured(labels: Any) -> bool:
    """Many different fractions are a series, such as another bore's heads, and no names."""
    numbers = pd.to_numeric(pd.Series(labels[:100], dtype=object), errors="coerce")
    return bool((numbers % 1 > 0).sum() > 10)


def alternate_series(values: Floats, codes: Integers) -> bool:
    """Whether the two largest groups of readings are two series that were read in turn.

    Within one series a reading is most like the one just before it, whatever its label. If it is
    nearly always more like the last one with its own label, the labels name different series.
    """
    largest = np.argsort(np.bincount(codes + 1)[1:])[-2:]
    values, codes = values[np.isin(codes, largest)], codes[np.isin(codes, largest)]
    for code in largest:
        own = np.flatnonzero(codes == code)
        follows_other = np.diff(own) > 1
        this, last_own = own[1:][follows_other], own[:-1][follows_other]
        to_other, to_own = (abs(values[this] - values[last]) for last in [this - 1, last_own])
        if len(this) < 8 or (to_other > to_own).mean() < 0.75:
            return False
    return len(largest) == 2


def daily_means(readings: Readings) -> Daily:
    dates = readings.dates
    days = runs(dates, readings.values)
    return Daily(readings.label, dates[days.starts], days.sums / days.sizes)


def daily_totals(readings: Readings) -> tuple[Daily, str]:
    """Each day's rain or evaporation, and how several readings in a day were taken, if any."""
    dates = readings.dates
    days = runs(dates, readings.values)
    if (days.sizes == 1).all():
        return Daily(readings.label, dates, readings.values), ""
    # A daily value is often copied to each of that day's rows of heads.
    if not days.ranges.any():
        return Daily(readings.label, dates[days.starts], readings.values[days.starts]), "copied"
    # A day that lacks readings becomes a gap; one in 24 may be lost to daylight saving. Each day
    # is compared with its week, since a gauge may go from daily to hourly readings.
    usual = pd.Series(days.sizes).rolling(7, center=True, min_periods=1).median().to_numpy()
    whole = days.sizes >= 0.9 * usual
    return Daily(readings.label, dates[days.starts[whole]], days.sums[whole]), "summed"


def completed(series: Daily | None, stand_in: Daily) -> Daily:
    """A series, with another's values on the days that it lacks."""
    if series is None:
        return stand_in
    dates, first = np.unique(np.append(series.dates, stand_in.dates), return_index=True)
    return Daily(series.label, dates, np.append(series.values, stand_in.values)[first])
