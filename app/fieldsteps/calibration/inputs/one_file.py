"""Typing one file alone: its times, and its series' numbers and units.

``Source.typed`` gets ``time``; each series as it was written, under its ``Series.key``; each
row's unit under ``KEY unit``; and ``member`` and ``pump`` where rows belong to one of several.
Pumping whose rows state their periods has the ends of those under ``KEY end``.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats, Times
from fieldsteps.calibration.inputs.columns import Columns, is_agency_name
from fieldsteps.calibration.inputs.plausible import checked_unit
from fieldsteps.calibration.inputs.pump_columns import (
    has_word,
    pumped_amounts,
    refuse_running_times,
)
from fieldsteps.calibration.inputs.readings import DAY, Readings
from fieldsteps.calibration.inputs.roles import (
    Series,
    chosen_column,
    earlier_choices,
    setting_of,
)
from fieldsteps.calibration.inputs.units import (
    NAMES,
    SUMMED,
    TEMPERATURES,
    convert,
    parse_unit,
    words,
)
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import mostly_match, sample
from fieldsteps.files.names import name_key
from fieldsteps.files.source import Source
from fieldsteps.files.time_columns import FoundTimes, find_times
from fieldsteps.files.time_layouts import time_like_columns
from fieldsteps.files.times import MOMENT

MOST_ROWS = 10_000_000
#: Follows the unit of heads that an agency gives as depths to water.
DEEP = " deep"


def typed(source: Source, settings: CalibrationSettings) -> Source:
    """Find one table's time and series, and read their numbers and units."""
    if not 0 < len(source) <= MOST_ROWS:
        raise InputError(
            f"There are {len(source):,} rows in {source.name}; give 1 to {MOST_ROWS:,}."
        )
    found, ends = _times(source, settings)
    taken = {*found.columns, *time_like_columns(source)}
    columns = Columns(source, settings, earlier_choices(settings), found.times, taken)
    numbers = {
        series: _numbers(columns, series, found.times, found.columns[0])
        for series in columns.series
    }
    warnings, unused = list(found.warnings), columns.unused()
    if water := _water_temperature(numbers, found.times, settings):
        del numbers[water]
        unused.append(water.column)
    table: dict[str, object] = {"time": found.times}
    read = [source.reading("time", *found.columns, zone=found.zone)]
    for series, values in numbers.items():
        table[series.key], unit = values, None
        if series.role != "driver":
            of_file = f" of {source.name}" if source.files else ""
            label = f"The {series.role} (column {series.column!r}{of_file})"
            readings = Readings.in_order(label, found.times, values, np.arange(len(values)))
            unit = _unit(columns, series, readings, warnings)
            if series.role == "pumping" and ends is None:
                refuse_running_times(source, series.column, unit)
            table[f"{series.key} unit"] = pd.Categorical.from_codes(
                np.zeros(len(values), np.int8), [unit]
            )
        if ends is not None and series.role == "pumping":
            table[f"{series.key} end"] = ends
        read.append(source.reading(series.key, series.column, unit=unit))
    for role, name in [("member", columns.member), ("pump", columns.pump)]:
        if name is not None:
            table[role] = as_labels(source.column(name))
            read.append(source.reading(role, name))
    place = f" ({source.name})" if source.files else ""
    source = replace(source, typed=pd.DataFrame(table))
    return source.noting(*warnings, read=read, unused=[f"{name}{place}" for name in unused])


def series_keys(source: Source) -> list[str]:
    """The series that have a value in a typed source."""
    assert source.typed is not None
    return [str(k) for k, x in source.typed.items() if x.dtype.kind == "f" and x.notna().any()]


def in_model_units(source: Source, key: str) -> Floats:
    """A typed series in mm, °C, m or m³, with rates as amounts a day. Depths stay depths."""
    assert source.typed is not None
    values = source.typed[key].to_numpy(float, copy=True)
    if (units := source.typed.get(f"{key} unit")) is not None:
        for unit in units.dropna().unique():
            rows = (units == unit).to_numpy()
            values[rows] = convert(values[rows], key.partition(":")[0], unit.removesuffix(DEEP))
    return values


def _times(source: Source, settings: CalibrationSettings) -> tuple[FoundTimes, Times | None]:
    """Each row's time and, if the rows state periods that start then, their ends."""

    def read(chosen: str | None) -> FoundTimes:
        return find_times(source, chosen, settings.date_order, settings.time_zone, "local")

    def bounds(pattern: str) -> list[Hashable | None]:
        def fits(column: pd.Series) -> bool:
            return mostly_match(sample(column), pattern)

        return [source.find(NAMES["periods"][side], fits=fits) for side in ["start", "end"]]

    chosen, usual = settings.time_column, time_like_columns(source)
    start, end = bounds(r"\d{1,2}:\d\d.*" if usual else MOMENT)
    if start is not None and end is not None:
        date = f"{usual[0]}," if usual else ""
        found, ends = read(f"{date}{start}"), read(f"{date}{end}").times
        return found, np.where(bool(usual) & (ends < found.times), ends + DAY, ends)
    # Files may call their times different things, and the setting may suit only one of them.
    if chosen and source.files and usual and not source.named(chosen.split(",")[0]):
        chosen = None
    return read(chosen), None


def _numbers(columns: Columns, series: Series, times: Times, time_column: Hashable) -> Floats:
    source = columns.source
    if series.role == "pumping":
        is_alone = sum(other.role == "pumping" for other in columns.series) == 1
        values = pumped_amounts(source, series.column, is_alone)
    else:
        values = source.numbers(series.column)
    values = np.where(
        np.isin(values, columns.agency_entry(series).get("missing", [])), np.nan, values
    )
    if (timeless := ~np.isnan(values) & np.isnat(times)).any():
        raise InputError(
            f"{source.place(time_column, int(timeless.argmax()))} has no time, but the row has a "
            f"value for {series.column!r}. Fill in the time or remove the row."
        )
    return values


def _water_temperature(
    numbers: dict[Series, Floats], times: Times, settings: CalibrationSettings
) -> Series | None:
    """The column called temperature, if it is a logger's and not the air's."""
    roles = {series.role: series for series in numbers}
    if "temperature" not in roles or chosen_column(settings, "temperature"):
        return None
    series, values = roles["temperature"], numbers[roles["temperature"]]
    has_weather = not roles.keys().isdisjoint(SUMMED)
    if "air" in name_key(series.column) or (has_weather and "head" not in roles):
        return None
    if "head" in roles and not has_weather:
        return series
    known = ~np.isnan(values)
    if "tmin" in roles and "tmax" in roles:
        outside = (values < numbers[roles["tmin"]]) | (values > numbers[roles["tmax"]])
        return series if outside.sum() > known.sum() / 4 else None
    # Only in the tropics is the air as steady as groundwater.
    has_seasons = known.any() and np.ptp(times[known]) >= np.timedelta64(365, "D")
    return (
        series if has_seasons and values[known].std() < 1.5 and values[known].mean() < 18 else None
    )


def _unit(columns: Columns, series: Series, readings: Readings, warnings: list[str]) -> str:
    role, settings, earlier = series.role, columns.settings, columns.earlier
    setting = setting_of(role, "unit")
    chosen = parse_unit(getattr(settings, setting), role, alone=True)
    try:
        stated = columns.stated_unit(series)
    except InputError:
        if chosen is None:
            raise
        stated = None
    if chosen and stated and role == "pumping":
        chosen = stated  # The setting serves the bores whose header is silent.
    elif chosen and stated and chosen != stated.removesuffix("/d"):
        warnings.append(
            f"{readings.label} states {stated}, and is read in {chosen} as {setting} says."
        )
    is_same_column = earlier.columns.get(series.key) == str(series.column)
    # The saved model's unit holds for another column too, unless an agency's layout gave it.
    is_general = role in ("head", *SUMMED) and not is_agency_name(earlier.columns.get(role, ""))
    saved = earlier.units.get(series.key) if is_general or is_same_column else None
    given = chosen or stated or (saved and parse_unit(saved, role, alone=True))
    if not given and role == "pumping" and has_word(series.column, "total"):
        given = None if "rate" in words(series.column) else "m3"
    unit = checked_unit(role, readings, given, chosen is not None, settings.model is not None)
    if not given and unit in ("m", "K") and role in (*SUMMED, *TEMPERATURES):
        change = "kelvin" if unit == "K" else "m/d to mm/d"
        warnings.append(f"{readings.label} was converted from {change}.")
    return unit + DEEP if columns.agency_entry(series).get("depth") else unit


def as_labels(column: pd.Series) -> pd.Categorical:
    codes, labels = pd.factorize(column)
    texts = [f"{x:.15g}" if isinstance(x, float) else str(x).strip() for x in labels]
    names = pd.Categorical(
        [text or None for text in texts] + [None], [*filter(None, dict.fromkeys(texts))]
    )
    return names[codes]
