"""Finding each row's time, and the times that are clock faults."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fieldsteps.arrays import Flags, Integers, Times
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import counted
from fieldsteps.files.cells import as_arrow_text, tidy
from fieldsteps.files.columns import name_key, require_column
from fieldsteps.files.times import as_times

DAY = 86_400_000_000
TIMES = ["timestamp", "timestamp_utc", "utc_timestamp", "datetime_utc", "utc_datetime", "datetime"]
TIMES += ["acquisition_time", "utc_date", "date_utc", "gmt_date", "date", "time", "t", "Unnamed: 0"]
_STRAY_GAP = 3650 * DAY
_SUSPECT_GAP = 365 * DAY


def time_columns(frame: pd.DataFrame, settings: AvianSettings) -> list[Hashable]:
    """The column of times or, as many loggers have it, a date's and a time of day's."""
    name = require_column(frame, TIMES, settings.time_column, "time_column")
    key = name_key(name)
    if "date" not in key or "time" in key or _mostly(frame[name], r":\d?[1-9]|[1-9]\d?:"):
        return [name]
    twin = key.replace("date", "time")
    others = [n for n in frame.columns if "time" in name_key(n) or name_key(n) == "hour"]
    for other in sorted(others, key=lambda other: name_key(other) != twin):
        if _mostly(frame[other], r"^\d{1,2}:\d\d"):
            return [name, other]
        is_whole = name_key(other) in (twin, "gmttime", "utctime", "timeutc")
        if is_whole and not settings.time_column and _mostly(frame[other], r"\d[T ]\d{1,2}:\d\d"):
            return [other]
    return [name]


def read_times(frame: pd.DataFrame, settings: AvianSettings) -> tuple[Times, list[str]]:
    """Each row's time in UTC, and what to tell the user about them."""
    name, *time_of_day = time_columns(frame, settings)
    times = as_times(frame[name], settings.date_order, "local" if time_of_day else "utc")
    if time_of_day:
        of_day = tidy(as_arrow_text(frame[time_of_day[0]])).to_pandas().astype("string").array
        on_day_zero = pd.Series("1970-01-01 " + of_day, frame.index, name=time_of_day[0])
        on_day_zero.attrs = frame.attrs
        return times.astype("datetime64[D]") + (as_times(on_day_zero) - np.datetime64(0, "us")), []
    known = times[~np.isnat(times)].view(np.int64)
    if len(known) > 2 and not (known % DAY).any():
        return times, [f"Column {name!r} has no time of day. If another has, set time_column."]
    return times, []


def find_strays(ticks: Integers, usable: Flags, settings: AvianSettings) -> tuple[Flags, list[str]]:
    """A few fixes far from the rest in time would shift every window, or close every cluster."""
    known = ticks[usable]
    if len(known) < 5 or np.ptp(known) <= _SUSPECT_GAP:
        return np.zeros(len(ticks), bool), []
    known.sort()
    few = max(2, len(known) // 1000)
    after_gaps = np.flatnonzero(np.diff(known) > _STRAY_GAP) + 1
    first = max(after_gaps[after_gaps <= few], default=0)
    stop = min(after_gaps[after_gaps >= len(known) - few], default=len(known))
    early = (ticks < known[first]) & (settings.clusterstart is None)
    stray = usable & (early | ((ticks > known[stop - 1]) & (settings.clusterend is None)))
    notes = []
    if stray.any():
        notes.append(
            f"{counted(int(stray.sum()), 'fix', 'fixes')} more than ten years from the rest (such "
            f"as {clock(ticks[stray][0])[:10]}) stayed unlabelled as clock faults. To keep them, "
            "set clusterstart or clusterend to their time."
        )
    last_few = known[:stop][-5 * few :]
    if settings.clusterend is None and np.diff(last_few).max() > _SUSPECT_GAP:
        before = clock(last_few[np.diff(last_few).argmax()])[:10]
        notes.append(
            f"The last few fixes come over a year after {before}, so earlier sites count as "
            "closed. If they are clock faults, set clusterend."
        )
    return stray, notes


def clock(ticks: int) -> str:
    """Microseconds as a UTC time to the second."""
    return str(np.datetime64(int(ticks), "us").astype("datetime64[s]")).replace("T", " ")


def _mostly(column: pd.Series, pattern: str) -> bool:
    """Whether most of the first cells hold this pattern."""
    cells = tidy(as_arrow_text(column.dropna().iloc[:100])).drop_null()
    return len(cells) > 0 and pc.mean(pc.match_substring_regex(cells, pattern)).as_py() > 0.5
