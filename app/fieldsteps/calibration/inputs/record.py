"""From a typed table to one bore's heads and daily forcing."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Integers, Times
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.inputs.bores import Distances, own_name, read_pumps
from fieldsteps.calibration.inputs.forcing import MOST_DAYS, WEATHER, aligned
from fieldsteps.calibration.inputs.heads import Heads, read_heads
from fieldsteps.calibration.inputs.one_file import typed
from fieldsteps.calibration.inputs.plausible import require_possible
from fieldsteps.calibration.inputs.readings import Daily, Readings, completed, daily_means
from fieldsteps.calibration.inputs.roles import (
    AIR_PRESSURE,
    LONG_TABLE,
    USUAL,
    chosen_column,
    chosen_drivers,
    earlier_choices,
)
from fieldsteps.calibration.inputs.table import Table
from fieldsteps.calibration.inputs.units import SUMMED
from fieldsteps.calibration.inputs.weather import read_weather
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, counted, did_you_mean, listing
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
    #: From the rows that belong to no member of an ensemble. If those have no weather, the table
    #: ``is_only_ensemble`` and this is the first member's.
    forcing: Forcing
    #: The series of that forcing which starts last, and so decides its first day.
    latest: Daily
    members: dict[str, EnsembleMember]
    is_only_ensemble: bool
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
    unshared = {
        key for key in table.used & {*table.keys} if np.isnan(table.values[key][shared]).all()
    }
    is_only_ensemble = bool(unshared & set(SUMMED) if history is None else unshared - {"head"})
    if not is_only_ensemble:
        forcing, latest = _forcing(table, shared, shared[:0], needed, history, first_head)
    elif history is None:
        raise InputError(
            f"Column {table.columns('member')[0]!r} splits all the weather into members. Give the "
            "observed weather in rows without a member, or run the ensemble with a saved model."
        )
    else:
        forcing, latest = next(iter(found.values()))
    members = {}
    for name, (whole, _) in found.items():
        series = {key: whole.series[key] for key in forcing.series}
        members[name] = EnsembleMember(replace(forcing, series=series, last=whole.last), own[name])
    _require_same_days(members, table.times)
    columns, units = _choices(table)
    units["head"], filled = heads.scale.unit, sum(table.days_filled.values())
    return Record(
        table.told(),
        table.times,
        heads,
        forcing,
        latest,
        members,
        is_only_ensemble,
        columns,
        units,
        filled,
    )


def _require_chosen_columns(table: Table) -> None:
    settings, source = table.settings, table.source
    found = {item.role.partition(":")[0] for item in source.read}
    chosen = [(f"{r}_column", chosen_column(settings, r)) for r in USUAL if r not in found]
    chosen += [("member_column", settings.member_column)] if "member" not in found else []
    chosen += [
        ("drivers", name) for name in chosen_drivers(settings) if f"driver:{name}" not in table.keys
    ]
    for item in source.read:
        if item.role in table.typed and table.typed[item.role].isna().all():
            table.warnings.append(f"Column {item.column!r} is empty, and is not used.")
    for setting, name in chosen:
        if name not in (None, "none"):
            advice = did_you_mean(name, source.table.columns, "Set it to one of those.")
            raise InputError(f"Setting {setting} names {name!r}, but {source.outline}. {advice}")


def _rows_by_member(table: Table) -> tuple[Integers, dict[str, Integers]]:
    """The rows that all members of an ensemble share, and each one's own.

    A label whose period is no other's, such as ``historical``, names no member.
    """
    if "member" not in table.typed:
        return table.all_rows, {}
    times = table.typed.groupby("member", observed=True, sort=False)["time"]
    first, last = times.min(), times.max()
    own = {
        str(name): times.indices[name]
        for name in first.index
        if ((first <= last[name]) & (last >= first[name])).sum() > 1
    }
    if own:
        table.used.add("member")
    return np.setdiff1d(table.all_rows, np.concatenate([*own.values(), []])), own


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
    is_auto = history is None and table.settings.structure == "auto"
    daily = read_weather(table, found, is_auto or "temperature" in needed)
    rain, drivers = daily["rain"], _drivers(table, found, daily["rain"], needed, history)
    pumps: dict[str, Daily] = {}
    distances: Distances = {}
    # A named structure may leave the river or the pumps out. The model still gets them, to say
    # so, unless they would stop or shorten the run.
    if "river" in found and (history is None or "river" in needed):
        with _unless_needed(table, "river", is_auto or "river" in needed) as require_cover:
            require_possible("river", found["river"])
            river = daily_means(table.once(found["river"]))
            require_cover([river], rain)
            daily["river"] = river
            table.used.add("river")
    saved = None if history is None else {n: d for n, d in history.pumps.items() if n in needed}
    with _unless_needed(
        table, "pumping", is_auto or bool(saved) or "pumping" in needed
    ) as require_cover:
        pumping, apart = read_pumps(table, found, rain, saved)
        require_cover(pumping.values(), rain)
        pumps, distances = pumping, apart
    daily |= pumps | drivers
    for name in needed:
        if name not in {"head", *daily} and not (name == "pumping" and pumps):
            raise table.absent(name)
    series, last, latest = aligned(daily, pumps, first_head, table)
    return Forcing(series, last, distances, tuple(drivers)), latest


@contextmanager
def _unless_needed(table: Table, role: str, is_needed: bool) -> Iterator[Callable[..., None]]:
    """Leave a series unused, and go on, if it is not needed and has a fault or lacks some days."""

    def require_cover(series: Iterable[Daily], rain: Daily) -> None:
        if not is_needed and not all(np.isin(rain.dates, x.dates).all() for x in series):
            raise InputError(f"The {role} lacks some days.")

    used, warned = set(table.used), len(table.warnings)
    try:
        yield require_cover
    except InputError:
        if is_needed:
            raise
        table.used = used
        part = "hantush" if role == "pumping" else role
        table.warnings[warned:] = [
            f"The {role} is not used. To use it, add +{part} to the structure."
        ]


def _drivers(
    table: Table,
    found: dict[str, Readings],
    rain: Daily,
    needed: Collection[str],
    history: Forcing | None,
) -> dict[str, Daily]:
    drivers = {}
    for key in found:
        name = own_name(key.removeprefix("driver:"), "driver")
        if key.startswith("driver:") and (history is None or name in needed):
            drivers[name] = daily_means(table.once(found[key]))
            table.used.add(key)
    if AIR_PRESSURE in {*drivers, *needed} and not table.settings.drivers:
        # Nobody asked for it, and forecasts seldom have it, so its gaps must not stop a run.
        _, dates, values = drivers.get(AIR_PRESSURE, Daily("", rain.dates[:0], np.zeros(0)))
        usual = (values if history is None else history.series[AIR_PRESSURE]).mean()
        if len(values) and abs(values.mean() / usual - 1) > 0.1:
            raise InputError(
                f"The air pressure averages {values.mean():.4g}, and the saved model's averaged "
                f"{usual:.4g}. Give it in the same unit, or leave it out."
            )
        means = Daily("The air pressure", rain.dates, np.full(len(rain.dates), usual))
        drivers[AIR_PRESSURE] = completed(Daily(means.label, dates, values), means)
        if lacking := len(drivers[AIR_PRESSURE].dates) - len(dates):
            table.warnings.append(
                f"The air pressure is taken at its mean on {counted(lacking, 'day')} without one."
            )
    return drivers


def _require_same_days(members: dict[str, EnsembleMember], times: Times) -> None:
    spans = {(str(m.forcing.dates[0]), str(m.forcing.last)): name for name, m in members.items()}
    if len(spans) > 1:
        covers = (f"{name} covers {first} to {last}" for (first, last), name in spans.items())
        raise InputError(f"The members must cover the same days, but {listing(covers, 2)}.")
    for forcing, rows in members.values():
        if forcing.last < times[rows].min().astype("datetime64[D]"):
            raise InputError(
                f"Some of the forcing ({listing(forcing.series)}) ends on {forcing.last}, before "
                "the members start. Give each series for the days to come, too."
            )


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
    columns.pop(LONG_TABLE, None)
    return columns | table.choices, units
