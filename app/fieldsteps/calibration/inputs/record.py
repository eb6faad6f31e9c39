"""From a typed table to one bore's heads and daily forcing."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Integers, Times
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.inputs.bores import own_name, read_pumps
from fieldsteps.calibration.inputs.forcing import MOST_DAYS, WEATHER, aligned
from fieldsteps.calibration.inputs.heads import Heads, read_heads
from fieldsteps.calibration.inputs.one_file import typed
from fieldsteps.calibration.inputs.plausible import require_possible
from fieldsteps.calibration.inputs.readings import Daily, daily_means
from fieldsteps.calibration.inputs.roles import USUAL, chosen_column, earlier_choices
from fieldsteps.calibration.inputs.table import Table
from fieldsteps.calibration.inputs.units import SUMMED
from fieldsteps.calibration.inputs.weather import read_weather
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, did_you_mean
from fieldsteps.files.source import Source

__all__ = ["MOST_DAYS", "WEATHER", "Record", "read_record"]


class EnsembleMember(NamedTuple):
    forcing: Forcing
    rows: Integers


@dataclass(frozen=True)
class Record:
    """What the model needs of a table."""

    #: The table, with what was read from it and the warnings about that.
    source: Source
    #: Each row's time.
    times: Times
    heads: Heads
    #: From the rows that belong to no member of an ensemble or, if those have no weather, from
    #: the first member.
    forcing: Forcing
    #: The series of that forcing which starts last, and so decides its first day.
    latest: Daily
    members: dict[str, EnsembleMember]
    #: What a saved model keeps, so that a later table is read in the same way.
    columns: dict[str, str]
    units: dict[str, str]
    #: The days in short gaps of the forcing, summed over its series.
    days_filled: int

    @cached_property
    def dates(self) -> Times:
        return self.times.astype("datetime64[D]")


def read_record(
    source: Source,
    settings: CalibrationSettings,
    needed: Collection[str] = ("head", *SUMMED),
    history: Forcing | None = None,
) -> Record:
    """Read the heads and the forcing. ``needed`` names the series that must be there.

    With the ``history`` of a saved model only those are read, and the pumps take its names.
    """
    source = typed(source, settings) if source.typed is None else source
    table = Table(source, settings, earlier_choices(settings))
    _require_chosen_columns(table)
    if "head" in needed and "head" not in table.keys:
        raise table.absent("head")
    heads = read_heads(table)
    first_head = next(iter(heads.readings.times.astype("datetime64[D]")), None)
    shared, own = _rows_by_member(table)
    found = {}
    for name, rows in own.items():
        try:
            found[name] = _forcing(table, rows, shared, needed, history, first_head)
        except InputError as error:
            raise InputError(f"In member {name}: {error}") from None
    if not own or not np.isnan(table.values["rain"][shared]).all():
        forcing, latest = _forcing(table, shared, shared[:0], needed, history, first_head)
    elif history is None:
        raise InputError(
            f"Column {table.columns('member')[0]!r} splits all the weather into members. Give the "
            "observed weather in rows without a member, or run the ensemble with a saved model."
        )
    else:
        forcing, latest = next(iter(found.values()))
    members = {name: EnsembleMember(found[name][0], rows) for name, rows in own.items()}
    columns, units = _choices(table)
    units["head"], filled = heads.scale.unit, sum(table.days_filled.values())
    return Record(
        table.told(), table.times, heads, forcing, latest, members, columns, units, filled
    )


def _require_chosen_columns(table: Table) -> None:
    settings, source = table.settings, table.source
    found = {item.role.partition(":")[0] for item in source.read}
    chosen = [(f"{r}_column", chosen_column(settings, r)) for r in USUAL if r not in found]
    chosen += [("member_column", settings.member_column)] if "member" not in found else []
    chosen += [("drivers", name) for name in settings.drivers if f"driver:{name}" not in table.keys]
    for setting, name in chosen:
        if name not in (None, "none"):
            advice = did_you_mean(name, source.table.columns, "Set it to one of those.")
            raise InputError(f"Setting {setting} names {name!r}, but {source.outline}. {advice}")


def _rows_by_member(table: Table) -> tuple[Integers, dict[str, Integers]]:
    """The rows that all members of an ensemble share, and each one's own."""
    if "member" not in table.typed or table.typed["member"].nunique() < 2:
        return table.all_rows, {}
    codes, names = pd.factorize(table.typed["member"])
    order = np.argsort(codes, kind="stable")
    shared, *own = np.split(order, np.searchsorted(codes[order], np.arange(len(names))))
    table.used.add("member")
    return shared, dict(zip(map(str, names), own, strict=True))


def _forcing(
    table: Table,
    rows: Integers,
    shared: Integers,
    needed: Collection[str],
    history: Forcing | None,
    first_head: np.datetime64 | None,
) -> tuple[Forcing, Daily]:
    """The forcing of some rows. The ``shared`` rows serve until each series' own begin."""
    found = {}
    for key in table.keys:
        own = rows[~np.isnan(table.values[key][rows])]
        earlier = shared[table.times[shared] < table.times[own].min()] if len(own) else shared
        if key != "head" and len(readings := table.readings(key, np.append(earlier, own))):
            found[key] = readings
    is_open = history is None
    may_snow = "temperature" in needed or (is_open and table.settings.structure == "auto")
    daily = read_weather(table, found, may_snow)
    if "river" in found and (is_open or "river" in needed):
        require_possible("river", found["river"])
        daily["river"] = daily_means(table.once(found["river"]))
        table.used.add("river")
    saved = None if history is None else {n: d for n, d in history.pumps.items() if n in needed}
    pumps, distances = read_pumps(table, found, daily["rain"], saved)
    drivers = {}
    for key in found:
        name = own_name(key.removeprefix("driver:"), "driver")
        if key.startswith("driver:") and (is_open or name in needed):
            drivers[name] = daily_means(table.once(found[key]))
            table.used.add(key)
    daily |= pumps | drivers
    for name in needed:
        if name not in {"head", *daily} and not (name == "pumping" and pumps):
            raise table.absent(name)
    series, last, latest = aligned(daily, pumps, first_head, table)
    return Forcing(series, last, distances, tuple(drivers)), latest


def _choices(table: Table) -> tuple[dict[str, str], dict[str, str]]:
    """The column and the unit of each series that was used."""
    columns = {key: table.columns(key)[0] for key in table.keys if key in table.used}
    units = {key: table.units(key)[0] for key in columns if not key.startswith("driver:")}
    units |= {role: units.get(role, "mm").partition("/")[0] for role in SUMMED}
    for key, column in columns.items():
        if table.earlier.columns.get(key, column) not in table.columns(key):
            table.warnings.append(
                f"The {key.partition(':')[0]} is from {column!r}; the saved model's was from "
                f"{table.earlier.columns[key]!r}."
            )
    columns.pop("pumping:", None)
    return columns | table.choices, units
