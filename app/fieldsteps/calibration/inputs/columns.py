"""Finding the time, the heads and the forcing among a table's columns."""

import re
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from fieldsteps.arrays import Times
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.columns import find_column, name_key, require_column
from fieldsteps.files.numbers import as_numbers, is_numbers
from fieldsteps.files.times import as_times

_TIME = ["date", "datetime", "timestamp", "time", "dates", "datum", "peildatum", "yyyymmdd"]
_NAMELESS = ["Unnamed: 0", "index"]
_ADDED = ["head_sim", "head_lower", "head_upper", "residual"]
USUAL = {
    "head": "head heads groundwater_level gwl gw_level groundwater_head water_level level stand h",
    "rain": "rain precipitation rainfall precip prec prcp rr rd pr p",
    "evaporation": "evaporation evap pet et potential_evaporation evapotranspiration "
    "potential_evapotranspiration et0 eto etp ev24 pe e",
    "temperature": "temperature temp tg tmean tavg mean_temperature air_temperature tas t",
    "river": "river stage river_stage river_level",
    "pumping": "pumping extraction abstraction pumping_rate pump well",
    "least temperature": "tmin tn min_temperature temperature_min",
    "most temperature": "tmax tx max_temperature temperature_max",
}
#: A unit at the end of a name, as in ``Stage_m`` or ``rain mm/day``.
UNIT_SUFFIX = re.compile(
    r"[\s_.-]+(mm|cm|m|ft|in|inches|m3|m³|°?c|degc)(?:[\s_/]*(?:per[\s_])?d(?:ay)?)?\s*$", re.I
)


def find_series(
    frame: pd.DataFrame, role: str, settings: CalibrationSettings, required: bool = False
) -> Hashable | None:
    """The column that holds the heads or one series of the forcing."""
    setting = f"{role.split()[-1]}_column"
    chosen = getattr(settings, f"{role}_column", None)
    if chosen is not None and chosen.lower() == "none" and not required:
        return None
    usual = USUAL[role].split() + usually_named(frame, role)
    found = (require_column if required else find_column)(frame, usual, chosen, setting)
    if chosen is None and name_key(found) == "well" and not required:
        return found if is_rate(frame[found]) else None
    return found


def usually_named(frame: pd.DataFrame, role: str) -> list[str]:
    """The columns with one of a series' usual names, with or without a unit."""
    keys = set(map(name_key, USUAL[role].split()))
    return [str(n) for n in frame.columns if name_key(UNIT_SUFFIX.sub("", str(n))) in keys]


def is_rate(column: pd.Series) -> bool:
    """Whether a column called "well" holds pumping. As often, it holds a name or a number."""
    if not is_numbers(column):
        return False
    values = pd.Series(as_numbers(column)).dropna().unique()
    return len(values) > 2 or (len(values) == 2 and 0 in values)


def unknown_series(frame: pd.DataFrame, used: Collection[str]) -> list[Hashable]:
    """Columns of varying numbers that have no usual name and were not chosen."""
    known = {name_key(name) for names in USUAL.values() for name in names.split()}
    known |= set(map(name_key, [*_TIME, *_NAMELESS, *used, *_ADDED]))
    return [
        name
        for name, column in frame.items()
        if known.isdisjoint([name_key(name), name_key(UNIT_SUFFIX.sub("", str(name)))])
        and column.dtype.kind in "iufOU"
        and is_numbers(column)
        and column.nunique() > 2
    ]


def find_time(frame: pd.DataFrame, chosen: str | None) -> Hashable:
    return require_column(frame, _TIME + _NAMELESS, chosen, "time_column")


def read_times(frame: pd.DataFrame, settings: CalibrationSettings) -> tuple[pd.Series, Times]:
    """The column or index that holds the times, and its clock times."""
    chosen, index = settings.time_column, frame.index
    levels = {name_key(name): level for level, name in enumerate(index.names) if name is not None}
    wanted = _TIME if chosen is None else [chosen]
    level = next((levels[name_key(name)] for name in wanted if name_key(name) in levels), None)
    has_column = any(name_key(name) in map(name_key, wanted) for name in frame.columns)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if chosen is None and index.nlevels == 1 and not pd.api.types.is_numeric_dtype(index):
        level = 0
    if level is not None and (not has_column or isinstance(index, pd.DatetimeIndex)):
        column = pd.Series(index.get_level_values(level), name=index.names[level] or "index")
    else:
        column = frame[find_time(frame, chosen)]
    times = as_times(column, settings.date_order, "local")
    if chosen is None and np.isnat(times).any():
        # Merging tables whose time columns have different names leaves gaps in each.
        for name in frame.columns:
            if name != column.name and name_key(name) in map(name_key, _TIME + _NAMELESS[:1]):
                try:
                    other = as_times(frame[name], settings.date_order, "local")
                except InputError:
                    continue
                times = np.where(np.isnat(times), other, times)
    return column, times
