"""Times as microseconds since 1970 in UTC, and the times that are faults of a tag's clock."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from fieldsteps.arrays import Codes, Flags, Integers
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import counted

HOUR = 3_600_000_000
DAY = 24 * HOUR
_YEAR = 365 * DAY
#: GPS counts weeks in ten bits, so an old receiver's date can jump by this much.
_ROLLOVER = 1024 * 7 * DAY
#: A receiver that has lost the date counts up from GPS's first day.
_GPS_EPOCH = int(np.datetime64("1980-01-06", "us").astype(np.int64))
#: A break this long in the fixes of all birds ends a season of tracking.
_BREAK = 60 * DAY
#: A season of fewer fixes than this may be stray.
_FEW = 10
#: After the last season, a break this long is enough to doubt a lone fix.
_SHORT_BREAK = 3 * DAY


def as_ticks(moment: datetime) -> int:
    """A time in UTC, as microseconds."""
    return int(np.datetime64(moment.replace(tzinfo=None), "us").astype(np.int64))


def ticks_of(column: pd.Series) -> Integers:
    """A column of times in UTC, as microseconds."""
    return column.to_numpy("datetime64[us]").view(np.int64)


def as_timestamps(ticks: Integers) -> pd.DatetimeIndex:
    return pd.to_datetime(ticks.astype("datetime64[us]"), utc=True)


def now() -> int:
    return as_ticks(datetime.now(UTC))


def clock(ticks: int) -> str:
    """Microseconds as a UTC time to the second."""
    return str(np.datetime64(int(ticks), "us").astype("datetime64[s]")).replace("T", " ")


def span(ticks: int) -> str:
    """A length of time in words."""
    if ticks < HOUR:
        return "under an hour"
    return counted(ticks // HOUR, "hour") if ticks < 2 * DAY else counted(ticks // DAY, "day")


def are_dates(ticks: Integers) -> bool:
    """Whether these seem to have no time of day."""
    return len(ticks) > 2 and not (ticks[:100] % DAY).any() and not (ticks % DAY).any()


def find_clock_faults(times: Integers, birds: Codes, settings: AvianSettings) -> Flags:
    """Which fixes, sorted by bird and time, have a time that cannot be right.

    One such fix would shift every window, or close every site. Times before or after all the rest
    are trusted if ``clusterstart`` or ``clusterend`` reaches out to them.
    """
    if settings.rules == "r-app":
        # The R app takes every time as it is, so only those a decade from the rest are left out.
        is_faulty = _strays(times, 10 * _YEAR)
    else:
        # A day's grace allows for a local time that was taken for UTC.
        is_faulty = (times > now() + DAY) | (times < _YEAR)
        is_faulty |= (times >= _GPS_EPOCH - DAY) & (times < _GPS_EPOCH + 30 * DAY)
        is_faulty[~is_faulty] = _rolled_over(times[~is_faulty], birds[~is_faulty])
        gap = max(_BREAK, settings.clusterwindow * DAY)
        others = times[~is_faulty]
        is_stray = _strays(others, gap, believes_resumed=True)
        # A daily run judges its last fixes once they have joined the earlier ones.
        is_faulty[~is_faulty] = is_stray | (settings.previous is None and lone_at_end(others))
    sound = times[~is_faulty]
    if settings.clusterstart:
        is_early = times < sound.min(initial=np.iinfo(np.int64).max)
        is_faulty &= ~(is_early & (times >= as_ticks(settings.clusterstart)))
    if settings.clusterend:
        is_late = times > sound.max(initial=np.iinfo(np.int64).min)
        is_faulty &= ~(is_late & (times <= as_ticks(settings.clusterend)))
    return is_faulty


def _strays(times: Integers, gap: int, believes_resumed: bool = False) -> Flags:
    """The fixes of each season that has only a few, and at most half as many as the largest."""
    if len(times) == 0 or np.ptp(times) <= gap:
        return np.zeros(len(times), bool)
    season = _seasons(times, gap)
    sizes = np.bincount(season)
    is_stray = (sizes < _FEW) & (2 * sizes <= sizes.max())
    for later in np.flatnonzero(is_stray) if believes_resumed else []:
        is_stray[later] = later < sizes.argmax() or _is_lone(times[season == later])
    return is_stray[season]


def lone_at_end(times: Integers) -> Flags:
    """The lone fixes that follow all the rest, after a break that is long for these tags."""
    is_lone = np.zeros(len(times), bool)
    if len(times) == 0 or np.ptp(times) <= _SHORT_BREAK:
        return is_lone
    waits = np.diff(np.flatnonzero(np.bincount((times - times.min()) // DAY)))
    usual = np.quantile(waits, 0.9, method="lower") if len(waits) > 1 else 1
    season = _seasons(times, max(_SHORT_BREAK, 2 * int(usual) * DAY))
    sizes = np.bincount(season)
    for last in range(len(sizes) - 1, 0, -1):
        if (
            sizes[last] >= _FEW
            or 2 * sizes[last] > sizes.max()
            or not _is_lone(times[season == last])
        ):
            break
        is_lone |= season == last
    return is_lone


def _is_lone(times: Integers) -> bool:
    """Whether these are too few or too brief to show a tag that keeps its schedule again."""
    return len(times) < 3 or bool(np.ptp(times) < HOUR)


def _seasons(times: Integers, gap: int) -> Codes:
    """Number the stretches between breaks that are longer than ``gap``."""
    hours = (times - times.min()) // HOUR
    used = np.flatnonzero(np.bincount(hours))
    season = np.zeros(used[-1] + 1, np.int32)
    season[used[1:]] = np.cumsum(np.diff(used) > gap // HOUR)
    return season[hours]


def _rolled_over(times: Integers, birds: Codes) -> Flags:
    """The fixes before a ten-year gap that would join the later ones if moved on by 1024 weeks.

    The gap may be in one bird's record, or in that of all birds together.
    """
    is_rolled = np.zeros(len(times), bool)
    if len(times) == 0 or np.ptp(times) < 10 * _YEAR:
        return is_rolled
    starts = np.flatnonzero(np.diff(birds)) + 1
    for rows in [*np.split(np.arange(len(times)), starts), np.argsort(times, kind="stable")]:
        record = times[rows]
        for gap in np.flatnonzero(np.diff(record) > 10 * _YEAR) + 1:
            moved = record[:gap] + _ROLLOVER
            if moved[-1] >= record[gap] - _BREAK and moved[0] <= record[-1] + _BREAK:
                is_rolled[rows[:gap]] = True
    return is_rolled
