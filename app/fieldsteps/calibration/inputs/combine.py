"""Typing each file alone, and joining the files by time.

``Source.typed`` gets ``time``; each series as it was written, under its ``Series.key``; the unit
of each row under ``KEY unit``; and ``member`` and ``pump`` where rows belong to one of several.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats, Times
from fieldsteps.calibration.inputs.columns import (
    Columns,
    Series,
    chosen_column,
    earlier_choices,
    setting_of,
)
from fieldsteps.calibration.inputs.plausible import checked_unit
from fieldsteps.calibration.inputs.readings import Readings, alternate_series, contradictions, when
from fieldsteps.calibration.inputs.units import SUMMED, TEMPERATURES, convert, parse_unit
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.names import name_key
from fieldsteps.files.reading import read_source
from fieldsteps.files.source import Source, joined, nullable, stacked
from fieldsteps.files.time_columns import find_times, time_like_columns

MOST_ROWS = 10_000_000
#: Follows the unit of heads that an agency gives as depths to water.
DEEP = " deep"
_LABELS = ["member", "pump"]


def read_file(path: Path, settings: CalibrationSettings) -> list[Source]:
    return [typed(read_source(path, settings), settings)]


def typed(source: Source, settings: CalibrationSettings) -> Source:
    """Find one table's time and series, and read their numbers and units."""
    if not 0 < len(source) <= MOST_ROWS:
        raise InputError(
            f"There are {len(source):,} rows in {source.name}; give 1 to {MOST_ROWS:,}."
        )
    # Files may call their times different things, and the setting may suit only one of them.
    chosen = settings.time_column
    if chosen and source.files and not source.named(chosen.split(",")[0]):
        chosen = None if time_like_columns(source) else chosen
    found = find_times(source, chosen, settings.date_order, settings.time_zone, "local")
    taken = {*found.columns, *time_like_columns(source)}
    columns = Columns(source, settings, earlier_choices(settings), taken)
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
            table[f"{series.key} unit"] = pd.Categorical.from_codes(
                np.zeros(len(values), np.int8), [unit]
            )
        read.append(source.reading(series.key, series.column, unit=unit))
    for role, name in [("member", columns.member), ("pump", columns.pump)]:
        if name is not None:
            table[role] = _labels(source.column(name))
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


def _numbers(columns: Columns, series: Series, times: Times, time_column: Hashable) -> Floats:
    source = columns.source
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
    if "air" in name_key(series.column) or "head" not in roles:
        return None
    if roles.keys().isdisjoint(SUMMED):
        return series
    known = ~np.isnan(values)
    if "tmin" in roles and "tmax" in roles:
        outside = (values < numbers[roles["tmin"]]) | (values > numbers[roles["tmax"]])
        return series if outside.sum() > known.sum() / 4 else None
    # Only in the tropics is the air as steady as groundwater.
    has_seasons = np.ptp(times[known]) >= np.timedelta64(365, "D")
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
    saved = earlier.units.get(series.key) if role in ("head", *SUMMED) or is_same_column else None
    given = chosen or stated or (saved and parse_unit(saved, role, alone=True))
    unit = checked_unit(role, readings, given, chosen is not None, settings.model is not None)
    if not given and unit in ("m", "K") and role in (*SUMMED, *TEMPERATURES):
        change = "kelvin" if unit == "K" else "m/d to mm/d"
        warnings.append(f"{readings.label} was converted from {change}.")
    return unit + DEEP if columns.agency_entry(series).get("depth") else unit


def _labels(column: pd.Series) -> pd.Categorical:
    codes, labels = pd.factorize(column)
    texts = [f"{x:.15g}" if isinstance(x, float) else str(x).strip() for x in labels]
    names = pd.Categorical(
        [text or None for text in texts] + [None], [*filter(None, dict.fromkeys(texts))]
    )
    return names[codes]


def combine(sources: Sequence[Source], settings: CalibrationSettings) -> Source:
    """One file as it is, or several with a row for each time in any of them.

    Files that hold the same series are parts of one record, and go one under another. No row is
    lost: a time that comes twice in a record gets two rows.
    """
    if len(sources) == 1:
        return sources[0]
    records: list[list[Source]] = []
    for source in _with_pumps_apart(sources):
        keys = set(series_keys(source))
        sharing = [r for r in records if any(keys.intersection(series_keys(part)) for part in r)]
        records = [record for record in records if record not in sharing]
        records.append([*(part for record in sharing for part in record), source])
    records.sort(key=lambda parts: [s.files for s in sources].index(parts[0].files))
    for parts in records:
        _refuse_rivals(parts)
    return _joined_by_time(records, settings.time_column or "time")


def _pooled(parts: Sequence[Source], key: str) -> tuple[Readings, np.ndarray]:
    """One series' readings from several files, and the file of each. Labelled rows are left out."""
    tables = [part.typed for part in parts if part.typed is not None]
    times = np.concatenate([table["time"].to_numpy() for table in tables])
    values = np.concatenate([in_model_units(part, key) for part in parts])
    labelled = np.concatenate(
        [t[t.columns.intersection(_LABELS)].notna().any(axis=1) for t in tables]
    )
    readings = Readings.in_order(key, times, values, np.flatnonzero(~labelled))
    return readings, np.repeat(np.arange(len(parts)), [len(part) for part in parts])[readings.rows]


def _with_pumps_apart(sources: Sequence[Source]) -> list[Source]:
    """Files that call their pumping the same, and differ over one period, are different bores."""
    sources = list(sources)
    for key in {key for source in sources for key in series_keys(source)} - {"pumping:"}:
        numbers = [n for n, source in enumerate(sources) if key in series_keys(source)]
        if not key.startswith("pumping:") or len(numbers) < 2:
            continue
        readings, files = _pooled([sources[n] for n in numbers], key)
        is_alone = np.append(True, np.diff(readings.times) > np.timedelta64(0, "s"))
        in_turn = is_alone.mean() > 0.9 and (np.diff(files[is_alone]) != 0).sum() > 4 * len(numbers)
        if len(readings) and (in_turn or len(contradictions(readings))):
            for n in numbers:
                sources[n] = _renamed(sources[n], key, f"pumping:{sources[n].stem}")
    return sources


def _renamed(source: Source, old: str, new: str) -> Source:
    assert source.typed is not None
    table = source.typed.rename(columns={old: new, f"{old} unit": f"{new} unit"})
    read = tuple(item._replace(role=new) if item.role == old else item for item in source.read)
    return replace(source, typed=table, read=read)


def _refuse_rivals(parts: list[Source]) -> None:
    """Two files may share a series only as parts of one record."""
    for key, count in Counter(key for part in parts for key in series_keys(part)).items():
        holders = [part for part in parts if key in series_keys(part)]
        if count < 2 or not len((pool := _pooled(holders, key))[0]):
            continue
        readings, files = pool
        # Repeats within one file are judged later, with a message of their own.
        once = ~pd.MultiIndex.from_arrays([readings.times, files]).duplicated()
        differing = contradictions(readings[once])
        if len(differing) or (key == "head" and alternate_series(readings.values, files)):
            role = key.partition(":")[0]
            names = [f"{r.column} ({p.stem})" for p in holders for r in p.read if r.role == key]
            since = f", first on {when(differing[0])}" if len(differing) else ""
            setting = "drivers" if role == "driver" else setting_of(role, "column")
            raise InputError(
                f"{listing(part.name for part in holders)} each give the {role} for the same "
                f"period, and they disagree{since}. Set {setting} to one of "
                f"{listing(map(repr, names))}, or leave a file out."
            )


def _joined_by_time(records: list[list[Source]], time_name: str) -> Source:
    parts = [stacked([_without_times(part) for part in record]) for record in records]
    keys, shared = [], {}
    for part in parts:
        assert part.typed is not None
        member = part.typed["member"].astype(object).fillna("") if "member" in part.typed else ""
        key = pd.DataFrame({"member": member, "time": part.typed["time"]})
        key["repeat"] = key.groupby(["member", "time"], dropna=False).cumcount()
        keys.append(key)
        if "member" in part.typed:
            shared |= {item.column: item.role for item in part.read if item.role == "member"}
    every = pd.concat(keys, ignore_index=True)
    every["order"] = pd.factorize(every["member"])[0] * (every["member"] != "") - (
        every["member"] == ""
    )
    rows = every.groupby(["order", "time", "repeat"], dropna=False).ngroup().to_numpy()
    index = pd.RangeIndex(rows.max() + 1)
    first = every.iloc[np.unique(rows, return_index=True)[1]].set_axis(index)
    # A name that different records share gets each one's file, so that no column is lost.
    uses = Counter(key for part in parts for key in set(map(name_key, part.frame.columns)))
    uses[name_key(time_name)] += 1
    frames, tables = [first["time"].rename(time_name)], [first["time"]]
    if shared:
        members = _labels(first["member"])
        frames.append(pd.Series(members, name=next(iter(shared))).astype("string"))
        tables.append(pd.Series(members, name="member"))
    for part, own in zip(parts, np.split(rows, np.cumsum([len(p) for p in parts])), strict=False):
        assert part.typed is not None
        frame = part.frame.drop(columns=[name for name in shared if name in part.frame])
        frame.columns = [f"{n} ({part.stem})" if uses[name_key(n)] > 1 else n for n in frame]
        frames.append(
            frame.astype(frame.dtypes.map(nullable).to_dict()).set_axis(own).reindex(index)
        )
        table = part.typed.drop(columns=["time", "member"], errors="ignore")
        tables.append(table.set_axis(own).reindex(index))
    return joined(pd.concat(frames, axis=1), parts, typed=pd.concat(tables, axis=1))


def _without_times(source: Source) -> Source:
    """The source without its time columns, for which the join has one."""
    time = next(item.column for item in source.read if item.role == "time")
    names = [name for name in source.table.columns if f", {name}, " in f", {time}, "]
    return replace(source, frame=source.table.drop(columns=names).reset_index(drop=True))
