"""From a bore's table to its heads and daily forcing."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats, Integers, Times
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.inputs.combine import BoreTable
from fieldsteps.calibration.inputs.drivers import read_drivers
from fieldsteps.calibration.inputs.forcing import aligned, days_after
from fieldsteps.calibration.inputs.heads import Heads, read_heads
from fieldsteps.calibration.inputs.members import SHARED, Members
from fieldsteps.calibration.inputs.plausible import require_possible
from fieldsteps.calibration.inputs.pumps import Distances, read_pumps, unread_pumps, unused_pumps
from fieldsteps.calibration.inputs.roles import remembered, saved_key
from fieldsteps.calibration.inputs.series import Daily, daily_means
from fieldsteps.calibration.inputs.series_reader import Finder, SeriesReader
from fieldsteps.calibration.inputs.units import SUMMED
from fieldsteps.calibration.inputs.weather import read_weather
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.resolver import require_format_used
from fieldsteps.files.source import Source


class MemberForcing(NamedTuple):
    forcing: Forcing
    #: The series that starts last, and so decides the first day.
    latest: Daily
    #: The pumps' rates on the days after the forcing ends.
    planned: dict[str, Floats]
    rows: Integers = np.zeros(0, int)


@dataclass(frozen=True)
class BoreRecord:
    """What the model needs of a table."""

    #: The table, with what was read from it and the warnings about that.
    source: Source
    #: Each row's time. That of a monthly mean head is the middle of its month.
    times: Times
    heads: Heads
    #: From the rows that belong to no member of an ensemble. If those have no weather, the table
    #: ``is_only_ensemble`` and this is the first member's.
    forcing: Forcing
    #: The series of that forcing which starts last, and so decides its first day.
    latest: Daily
    #: Each scenario's members. A lone scenario or member has no name.
    plans: dict[str, dict[str, MemberForcing]]
    #: Each named scenario's rows.
    scenario_rows: dict[str, Integers]
    is_only_ensemble: bool
    #: What a saved model keeps, so that a later table is read in the same way.
    columns: dict[str, str]
    units: dict[str, str]
    #: The days in gaps of the forcing, summed over its series.
    days_filled: int
    assumed_pumping: list[str]
    #: The pumps that were not read, though a saved model or a comparison of plans needs them.
    unread_pumps: list[str]

    @property
    def members(self) -> dict[str, MemberForcing]:
        """The first scenario's, if the table has an ensemble."""
        return {name: x for name, x in next(iter(self.plans.values())).items() if name}

    def rates(self, pump: str) -> Floats:
        """A pump's rates in every plan and member, with those beyond the forcing, end to end."""
        members = (x for plan in self.plans.values() for x in plan.values())
        return np.concatenate([np.append(x.forcing.series[pump], x.planned[pump]) for x in members])

    @cached_property
    def dates(self) -> Times:
        return self.times.astype("datetime64[D]")


def read_record(
    table: BoreTable,
    settings: CalibrationSettings,
    needed: Collection[str] = ("head", *SUMMED),
    history: Forcing | None = None,
) -> BoreRecord:
    """Read the heads and the forcing. ``needed`` names the series that must be there.

    A named structure, or a saved model with its ``history``, reads no other stress.
    """
    reader = SeriesReader(table, settings, remembered(settings))
    if "head" in needed and reader.read("head") is None:
        raise reader.absent("head")
    heads, members = read_heads(reader), Members(reader)
    first_head = next(iter(heads.readings.dates), None)

    @cache
    def forcing_of(scenario: int, member: int) -> MemberForcing:
        find = partial(members.find, scenario, member)
        found = _forcing(reader, find, needed, history, first_head)
        return found._replace(rows=members.rows(scenario, member))

    plans = _plans(members, forcing_of)
    unshared = members.unshared()
    if history is None and (split := unshared & {*SUMMED, "pumping"}):
        raise InputError(
            f"A series of {listing(sorted(split))} is all split into members or scenarios. Give "
            "its past, if only 0, in rows without either, or run them with a saved model."
        )
    is_only_ensemble = history is not None and bool(unshared)
    first = next(iter(next(iter(plans.values())).values()))
    forcing, latest, *_ = first if is_only_ensemble else forcing_of(SHARED, SHARED)
    for plan in plans.values():
        for member, own in plan.items():
            series = {name: own.forcing.series[name] for name in forcing.series}
            whole = replace(forcing, series=series, last=own.forcing.last)
            plan[member] = own._replace(forcing=whole)
    columns, units = _to_remember(reader)
    source = reader.told()
    return BoreRecord(
        source.noting(*require_format_used(settings, source.layouts)),
        heads.times,
        heads,
        forcing,
        latest,
        plans,
        members.scenarios.rows,
        is_only_ensemble,
        columns,
        units | {"head": heads.scale.unit},
        sum(reader.days_filled.values()),
        list(dict.fromkeys(reader.assumed_pumping)),
        unread_pumps(reader, compares=bool(settings.cuts) or len(plans) > 1),
    )


def _plans(
    members: Members, forcing_of: Callable[[int, int], MemberForcing]
) -> dict[str, dict[str, MemberForcing]]:
    scenarios, described = members.scenarios.numbered, {}
    plans: dict[str, dict[str, MemberForcing]] = {name: {} for name in scenarios}
    for scenario, member in product(scenarios, numbers := members.members.numbered):
        names = {"scenario": scenario, "member": member}
        which = ", ".join(f"{kind} {name}" for kind, name in names.items() if name)
        try:
            described[which] = forcing_of(scenarios[scenario], numbers[member])
        except InputError as error:
            raise InputError(f"In {which}: {error}" if which else str(error)) from None
        plans[scenario][member] = described[which]
    _require_same_days(described, members.reader)
    return plans


def _forcing(
    reader: SeriesReader,
    find: Finder,
    needed: Collection[str],
    history: Forcing | None,
    first_head: np.datetime64 | None,
) -> MemberForcing:
    is_auto = history is None and reader.settings.structure == "auto"
    daily = read_weather(reader, find, is_auto or "temperature" in needed)
    rain = daily["rain"]
    if not (is_auto or "river" in needed):
        reader.leave_out("river")
    elif river := find("river"):
        require_possible("river", river.readings)
        daily["river"] = daily_means(reader.once(river.readings))
    pumps: dict[str, Daily] = {}
    distances: Distances = {}
    if is_auto or not {"pumping", *(history.pumps if history else ())}.isdisjoint(needed):
        pumps, distances = read_pumps(reader, find, rain, history, first_head)
    else:
        reader.leave_out("pumping")
    drivers = read_drivers(reader, find, rain, needed, history)
    daily |= pumps | drivers
    for name in needed:
        if name not in {"head", *daily} and not (name == "pumping" and pumps):
            raise reader.absent(name)
    series, last, latest = aligned(daily, pumps, first_head, reader)
    planned = {name: days_after(pump, last) for name, pump in pumps.items()}
    return MemberForcing(Forcing(series, last, distances, tuple(drivers)), latest, planned)


def _require_same_days(members: dict[str, MemberForcing], reader: SeriesReader) -> None:
    spans = {(str(m.forcing.dates[0]), str(m.forcing.last)): name for name, m in members.items()}
    if len(spans) > 1:
        covers = (f"{name} covers {first} to {last}" for (first, last), name in spans.items())
        raise InputError(
            f"Members and scenarios must cover the same days, but {listing(covers, 2)}."
        )
    for forcing, *_, rows in members.values():
        own = reader.table.times[rows].astype("datetime64[D]")
        if len(own) and forcing.last < own.min() and not reader.settings.outlook:
            raise InputError(
                f"Some of the forcing ({listing(forcing.series)}) ends on {forcing.last}, before "
                "the members or scenarios start. Give each series for the days to come, or set "
                "outlook."
            )


def _to_remember(reader: SeriesReader) -> tuple[dict[str, str], dict[str, str]]:
    """The column and the unit of each series that was used, as ``Remembered`` has them."""
    columns, units = {}, dict.fromkeys(SUMMED, "mm")
    for (role, name), series in reader.used.items():
        key = saved_key(role, name)
        if series.choices[0].terms.members:
            continue
        is_long = role == "pumping" and series.shares[0].part.source.layout.get("pump")
        own = [str(name if is_long else x) for choice in series.choices for x in choice.columns]
        columns[key] = own[0]
        if series.choices[0].terms.unit:
            units[key] = series.units[0].partition("/")[0] if role in SUMMED else series.units[0]
        if (earlier := reader.remembered.columns.get(key, own[0])) not in own:
            reader.warnings.append(
                f"The {role} is from {own[0]!r}; the saved model's was from {earlier!r}."
            )
    return columns | reader.to_remember | unused_pumps(reader), units
