"""The pumped bores: which there are, what they are called, and when they run."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.calibration.engine.model.forcing import RESERVED
from fieldsteps.calibration.inputs.forcing import LONGEST_GAP, WEATHER
from fieldsteps.calibration.inputs.plausible import require_possible
from fieldsteps.calibration.inputs.pump_columns import short_name
from fieldsteps.calibration.inputs.pumping import Pump, daily_pumping
from fieldsteps.calibration.inputs.readings import (
    DAY,
    Daily,
    Readings,
    alternate_series,
    label_columns,
    when,
)
from fieldsteps.calibration.inputs.roles import LABELS, LONG_TABLE, names_of
from fieldsteps.calibration.inputs.table import Table
from fieldsteps.calibration.inputs.units import METRES, words
from fieldsteps.errors import InputError, did_you_mean, listing
from fieldsteps.files.names import name_key

Distances = Mapping[str, float | None]


class _Bore(NamedTuple):
    key: str
    readings: Readings


def own_name(name: str, kind: str) -> str:
    """A pump's or a driver's name, unless the model has a series of that name."""
    return f"{name} {kind}" if name in {*RESERVED, *WEATHER, "pumping"} else name


def read_pumps(
    table: Table, found: dict[str, Readings], rain: Daily, saved: Distances | None
) -> tuple[dict[str, Daily], Distances]:
    """Each bore's daily pumping and its distance, by name. A lone one is called ``pumping``.

    ``saved`` holds the pumps of a saved model, which are then the ones to read.
    """
    settings, bores = table.settings, _chosen(table, _bores(table, found), saved)
    distances = settings.pumps if saved is None else saved
    if settings.pumping_distance and saved is None:
        if len(bores) > 1:
            table.warnings.append(
                f"pumping_distance is taken for each of {listing(bores)}. If they lie at "
                "different distances, give those in pumps."
            )
        distances = dict.fromkeys(bores, settings.pumping_distance)
    pumps, apart = {}, {}
    for name, (key, readings) in bores.items():
        table.used |= {key, "pump"} if key == LONG_TABLE else {key}
        once, ends = table.once(readings), table.typed.get(f"{key} end")
        _refuse_several_pumps(once, table)
        ends = None if ends is None else ends.to_numpy("datetime64[us]")[once.rows]
        pump = daily_pumping(once, ends, table.units(key), settings.pumping_stamp, table.warnings)
        require_possible("pumping", pump.daily)
        called = "pumping" if len(bores) == 1 else own_name(name, "bore")
        pumps[called], apart[called] = pump, distances.get(name)
        if key == LONG_TABLE:
            table.choices[key + name] = name
            if saved is None and apart[called] is None:
                apart[called] = _stated_distance(table, once)
    for how in dict.fromkeys(pump.how for pump in pumps.values() if pump.how):
        whose = listing(name for name, pump in pumps.items() if pump.how == how)
        table.warnings.append(
            f"The pumping{f' of {whose}' if len(pumps) > 1 else ''} is not daily. Each value is "
            f"taken as {how}; pumping_unit and pumping_stamp can say otherwise."
        )
    return _with_idle_days(pumps, rain, table.warnings), apart


def _chosen(table: Table, bores: dict[str, _Bore], saved: Distances | None) -> dict[str, _Bore]:
    """The bores that the saved model or the setting ``pumps`` asks for, or else all of them."""
    wanted = table.settings.pumps if saved is None else saved
    # A lone bore may also go by its column's name.
    is_lone = len(wanted) == 1 == len(bores)
    if is_lone and (saved or next(iter(wanted)) in table.columns(LONG_TABLE)):
        return dict(zip(wanted, bores.values(), strict=True))
    # A model with one pump calls it "pumping", and keeps the bore's own name with its columns.
    if saved and list(saved) == ["pumping"]:
        if not bores:
            raise table.absent("pumping")
        names = list(names_of("pumping", table.earlier.columns) or saved)
        return {"pumping": _listed(table, names, bores)[names[0]]}
    return _listed(table, wanted, bores) if wanted or saved is not None else bores


def _bores(table: Table, found: dict[str, Readings]) -> dict[str, _Bore]:
    bores = {name: _Bore(key, found[key]) for name, key in names_of("pumping", found).items()}
    if (long := bores.pop("", None)) is None:
        return bores
    names = table.typed["pump"].iloc[long.readings.rows]
    if (nameless := names.isna().to_numpy()).any():
        moment = when(long.readings.times[nameless][0])
        raise InputError(f"{long.readings.label} names no bore on {moment}. Fill that in.")
    for name, rows in names.groupby(names, observed=True, sort=False).indices.items():
        if name in bores:
            raise InputError(f"The pumping of {name} is given twice. Leave one file out.")
        bores[name] = _Bore(long.key, replace(long.readings[rows], label=f"The pumping of {name}"))
    return bores


def _stated_distance(table: Table, readings: Readings) -> float | None:
    """A bore's distance in metres, if a column of its long table gives it."""
    sizes = METRES | {"km": 1000.0, "": 1.0}
    for name, column in table.labels.items():
        first, *rest = words(name) or [""]
        if first in LABELS["distance"] and (size := sizes.get("".join(rest))):
            stated = pd.to_numeric(column.iloc[readings.rows], errors="coerce").dropna().unique()
            if len(stated) == 1 and stated[0] > 0:
                table.warnings.append(f"The pumped bores' distances are from column {name!r}.")
                return float(stated[0] * size)
    return None


def _refuse_several_pumps(readings: Readings, table: Table) -> None:
    """Refuse the rows of several bores that share no time, such as on/off logs in one table."""
    is_off = readings.values == 0
    for name, codes, bores in label_columns(table.labels, readings):
        # One pump's log alternates between on and off. Several pumps' do so only bore by bore.
        in_turn = [
            np.diff(is_off[codes == code]).mean() for code in range(2) if (codes == code).sum() > 9
        ]
        are_logs = len(in_turn) == 2 and min(in_turn) > 0.95 > np.diff(is_off).mean()
        if are_logs or (not is_off.any() and alternate_series(readings.values, codes)):
            raise InputError(
                f"Column {name!r} names several pumped bores ({listing(bores, 4)}). List them in "
                "pumps, or call that column bore."
            )


def _listed(table: Table, wanted: Collection[str], bores: dict[str, _Bore]) -> dict[str, _Bore]:
    """The bores that the setting ``pumps`` or the saved model lists, under those names."""
    lister = "the saved model" if table.settings.model else "the setting pumps"
    short = Counter(map(short_name, bores))
    spellings = {name_key(short_name(n)): n for n in bores if short[short_name(n)] == 1}
    spellings |= {name_key(s): name for name in bores for s in [own_name(name, "bore"), name]}
    for name in wanted:
        if name_key(name) not in spellings:
            files = [PurePath(item.file).stem for item in table.source.read if item.file]
            advice = did_you_mean(name, [*bores, *table.labels.columns, *files])
            raise InputError(
                f"The input has no pumping for {name!r}, which {lister} lists. {advice}"
            )
    matches = {name: name if name in bores else spellings[name_key(name)] for name in wanted}
    if left := [name for name in bores if name not in matches.values()]:
        table.warnings.append(f"The pumping of {listing(left)} is not used, as {lister} lacks it.")
    return {name: bores[match] for name, match in matches.items()}


def _with_idle_days(pumps: dict[str, Pump], rain: Daily, warnings: list[str]) -> dict[str, Daily]:
    """Each pump, with zeros for the days beyond its record on which it must be off.

    It is off before its record if that is an on/off log, or if another bore's record is older.
    It stays off after a closing 0, if that ends a log or another bore's record goes on.
    """
    padded = {}
    for name, ((label, dates, values), is_log, _) in pumps.items():
        start = min(pump.daily.dates[0] for pump in pumps.values())
        end = max(pump.daily.dates[-1] for pump in pumps.values())
        if is_log:
            start, end = min(start, rain.dates[0]), max(end, rain.dates[-1])
        elif dates[0] <= start + LONGEST_GAP * DAY:
            start = dates[0]
        before = np.arange(start, dates[0])
        after = np.arange(dates[-1] + DAY, end + DAY) if values[-1] == 0 else dates[:0]
        if len(before) and values[0]:
            warnings.append(f"{label} starts on {dates[0]}, and is taken as 0 until then.")
        if len(after):
            warnings.append(f"{label} ends with 0 on {dates[-1]}, and is taken to stay so.")
        days = np.concatenate([before, dates, after])
        padded[name] = Daily(label, days, np.pad(values, (len(before), len(after))))
    return padded
