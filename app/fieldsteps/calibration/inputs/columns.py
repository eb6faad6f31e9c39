"""Which series each column of one file holds, and in what unit."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.arrays import Times
from fieldsteps.calibration.inputs.pump_columns import (
    has_word,
    is_named_like_pump,
    is_switch,
    names_wells,
    pump_name,
    without_totals,
)
from fieldsteps.calibration.inputs.roles import (
    AIR_PRESSURE,
    LABELS,
    USUAL,
    Earlier,
    Series,
    are_rates,
    chosen_column,
    chosen_drivers,
    names_of,
    setting_of,
)
from fieldsteps.calibration.inputs.units import (
    NAMES,
    is_some_unit,
    parse_unit,
    split_unit,
    unit_like_ending,
    words,
)
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import agree, has_values, mostly_match, sample
from fieldsteps.files.names import in_brackets, is_nameless, name_key
from fieldsteps.files.numbers import WITH_COMMA, WITH_POINT
from fieldsteps.files.source import Source

_KEYS = {
    choice: {role: set(map(name_key, names.get(choice, []))) for role, names in USUAL.items()}
    for choice in ["usual", "second_choice", "depth"]
}
#: Such as ``3.2 mm`` or ``<0.1``.
_WITH_A_MARK = r"[<>~]? ?-?\d+(?:[.,]\d+)?(?: [^\d\s]\S*)?"
#: The columns that a calibration adds, which come back when an output is used as an input.
_ADDED = {"head_sim", "head_lower", "head_upper", "residual", "head_filled", "outlier"}


@dataclass
class Columns:
    """The roles of one file's columns.

    A role goes to the first of: the column that a setting names; the saved model's column; an
    agency's; a usual name; the file's own name, if that is a series'; a second-choice name.
    """

    source: Source
    settings: CalibrationSettings
    earlier: Earlier
    times: Times
    #: The columns that hold the time, and then every other that is spoken for.
    taken: set[Hashable]
    series: list[Series] = field(default_factory=list)
    member: Hashable | None = None
    #: In a long table of pumping, the column that names each row's bore.
    pump: Hashable | None = None

    def __post_init__(self) -> None:
        self.member = self._member()
        self.taken.add(self.member)
        self._take_drivers()
        self._take_pumps(self._chosen_pumps())
        self._fill(self._chosen, when_chosen=True)
        self._fill(self._earlier)
        if self.settings.head_is_depth:
            self._fill(partial(self._usual, choice="depth"))
        self._fill(self._agency)
        self._fill(self._usual)
        self._take_by_file_name()
        self._fill(partial(self._usual, choice="second_choice"))
        self._fill(partial(self._usual, choice="depth"))
        self._fill(self._switch)
        self._find_pump_label()
        self._take_air_pressure()

    def has(self, role: str) -> bool:
        return any(series.role == role for series in self.series)

    def unused(self) -> list[Hashable]:
        """The columns without a role that vary or, like a steady pump, are named as a series."""
        return [
            name
            for name in self._free()
            if is_named_like_pump(name) or len(sample(self.source.column(name)).unique()) > 2
        ]

    def agency_entry(self, series: Series) -> dict[str, Any]:
        """What ``names.toml`` says of an agency's column: its unit, and codes for missing."""
        for entry in self._agency_entries:
            if entry["series"] == series.role and re.fullmatch(
                entry["name"], _plain(series.column)
            ):
                return entry
        return {}

    def stated_unit(self, series: Series) -> str | None:
        """The unit in the header, a column or the file's name. An unknown one is an error."""
        role, column = series.role, series.column
        notes = [*self.source.stated_units(column), *self._unit_column(series)]
        stated = [parse_unit(note, role) for note in notes]
        stated += [self.agency_entry(series).get("unit"), split_unit(column, role)[1]]
        if self._file_role() == role:
            stated.append(split_unit(self.source.stem, role)[1])
        if unit := next(filter(None, stated), None):
            return str(unit)
        # No size betrays a wrong unit of pumping, so there any remark is taken for one.
        for note in notes + (unit_like_ending(column) if role == "pumping" else []):
            if note.strip("() ") and (is_some_unit(note, role) or role == "pumping"):
                raise InputError(
                    f"Column {column!r} of {self.source.name} is in {note!r}, which is no known "
                    f"unit of {role}. Convert it, or set {setting_of(role, 'unit')} to the real "
                    f"unit, or {setting_of(role, 'column')} to another column."
                )
        return None

    def _unit_column(self, series: Series) -> list[str]:
        """What a column called "unit" says, if the file has only one kind of series."""
        names = [name for name in self.source.table.columns if name_key(name) in LABELS["unit"]]
        if not names or any(other.role != series.role for other in self.series):
            return []
        cells = self.source.column(names[0])[self.source.column(series.column).notna()]
        # A hydrogeological unit is no unit of measure.
        texts = [x for x in map(str, cells.dropna().unique()) if is_some_unit(x, series.role)]
        if len({parse_unit(text, series.role) for text in texts}) > 1:
            raise InputError(
                f"Column {names[0]!r} of {self.source.name} mixes {listing(texts, 4)}. Convert "
                "the rows to one unit, or give a file for each."
            )
        return texts[:1]

    def _fill(self, finder: Callable[[str], list[Hashable]], when_chosen: bool = False) -> None:
        for role in USUAL:
            chosen = chosen_column(self.settings, role)
            if chosen != "none" and (chosen is not None) == when_chosen and not self.has(role):
                self._take(role, [name for name in finder(role) if name not in self.taken])

    def _take(self, role: str, found: list[Hashable]) -> None:
        if role == "pumping":
            bores = without_totals(self.source, found)
            self._take_pumps([Series(role, name, pump_name(name)) for name in bores])
        elif found:
            fullest = max(found, key=lambda name: self.source.column(name).count())
            if not all(agree(*map(self.source.column, [fullest, name])) for name in found):
                raise InputError(
                    f"In {self.source.name}, columns {listing(map(repr, found))} could each be "
                    f"the {role}, and they disagree. Set {setting_of(role, 'column')} to one."
                )
            self._add(Series(role, fullest))

    def _add(self, series: Series) -> None:
        self.series.append(series)
        self.taken.add(series.column)

    def _take_pumps(self, pumps: list[Series]) -> None:
        for pump in pumps:
            twins = [other.column for other in self.series if other.key == pump.key]
            if twins:
                raise InputError(
                    f"In {self.source.name}, columns {twins[0]!r} and {pump.column!r} could each "
                    "be one bore's pumping. Set pumping_column to one, or rename them."
                )
            if pump.column not in self.taken:
                self._add(pump)

    def _take_drivers(self) -> None:
        columns = self.earlier.columns
        saved = {name: columns[key] for name, key in names_of("driver", columns).items()}
        for name in chosen_drivers(self.settings) or saved.keys() - {AIR_PRESSURE}:
            found = self._called(name) or self._called(saved.get(name, name))
            if not found and name_key(self.source.stem) == name_key(name):
                found = self._free()
            if len(found) == 1:
                self._add(Series("driver", found[0], name))

    def _take_air_pressure(self) -> None:
        is_open = (
            not (self.settings.drivers or self.settings.model) and self.settings.structure == "auto"
        )
        if not is_open and f"driver:{AIR_PRESSURE}" not in self.earlier.columns:
            return
        names = NAMES["air_pressure"]
        usual = names["usual"] + (names["second_choice"] if self.has("rain") else [])
        heads = [self.source.numbers(x.column) for x in self.series if x.role == "head"]
        for column in (c for name in usual for c in self.source.named(name) if c in self._free()):
            pressure = pd.Series(self.source.numbers(column))
            # The air's pressure varies by about 1%, and the water's follows the head.
            is_air = 0 < pressure.std() < 0.03 * pressure.mean()
            if is_air and not any(pressure.corr(pd.Series(x)) > 0.5 for x in heads):
                self._add(Series("driver", column, AIR_PRESSURE))
                return

    def _chosen_pumps(self) -> list[Series]:
        if chosen_column(self.settings, "pumping") == "none":
            return []
        saved = names_of("pumping", self.earlier.columns)
        pumps = []
        for name in self.settings.pumps or filter(None, saved):
            found = self._called(name) or [c for c in self._free() if pump_name(c) == name]
            if not found and name_key(self.source.stem) == name_key(name):
                found = self._usual("pumping") or self._free()
            pumps += [Series("pumping", column, name) for column in found]
        return pumps

    def _chosen(self, role: str) -> list[Hashable]:
        chosen = chosen_column(self.settings, role)
        # heads.csv and rain.csv may both call their column after the site.
        is_others = self._file_role(whole=True) not in (None, role) and (
            len(self._free()) == 1 or chosen == self._setting_of_file_role()
        )
        return self._called(chosen) if chosen and not is_others else []

    def _setting_of_file_role(self) -> str | None:
        role = self._file_role(whole=True)
        return chosen_column(self.settings, role) if role else None

    def _earlier(self, role: str) -> list[Hashable]:
        name = self.earlier.columns.get(role)
        is_others = self._file_role(whole=True) not in (None, role)
        return [column for column in self._free() if str(column) == name and not is_others]

    def _agency(self, role: str) -> list[Hashable]:
        for entry in self._agency_entries:
            found = [name for name in self._free() if re.fullmatch(entry["name"], _plain(name))]
            if entry["series"] == role and found:
                return found
        return []

    def _usual(self, role: str, choice: str = "usual") -> list[Hashable]:
        keys = _KEYS[choice][role]
        found = [n for n in self._numeric if name_key(split_unit(n, role)[0]) in keys]
        if role == "pumping" and choice == "usual":
            found = [n for n in self._free() if n in found or is_named_like_pump(n)]
        if role == "pumping":
            found = [n for n in found if not self._is_label(n)]
        return found

    def _switch(self, role: str) -> list[Hashable]:
        """A log of when a pump went on and off serves where there is no rate."""
        if role != "pumping":
            return []
        is_log = self._file_role() == role
        names = [n for n in self.source.table.columns if is_log or is_named_like_pump(n, True)]
        return [name for name in names if is_switch(self.source.column(name))]

    def _take_by_file_name(self) -> None:
        role, free = self._file_role(), self._free()
        amounts = [name for name in free if has_word(name, "amount") and not self._is_label(name)]
        # Wells have a rate or a volume only if they are pumped. A station's may be a river's.
        has_heads = self._usual("head", "second_choice") or self._usual("head", "depth")
        has_wells = any(map(names_wells, self.source.table.columns))
        if role is None and amounts and has_wells and not has_heads:
            role = "pumping"
        if role is None or self.series or chosen_column(self.settings, role) is not None:
            return
        if len(free) > 1:
            free = [name for name in free if not self._is_label(name)]
        if role == "pumping":
            free = amounts or free
        if role == "river":  # its discharge is no stage
            free = [name for name in free if name not in amounts]
        if role == "pumping" and len(free) == 1:
            self._add(Series(role, free[0], self.source.stem))
        elif role == "pumping" or len(free) == 1:
            self._take(role, free)

    def _file_role(self, whole: bool = False) -> str | None:
        """The series that the file's name is, or unless ``whole`` has among its words."""
        parts = [word for word in words(self.source.stem) if not word.isdigit()]
        spans = [(a, b) for b in range(len(parts) + 1) for a in range(b)]
        phrases = {"".join(parts[a:b]) for a, b in spans if not whole or b - a == len(parts)}
        # A file named after a well is as likely to hold its heads.
        phrases = {phrase for phrase in phrases if len(phrase) > 2} - {"well"}
        for keys in _KEYS.values():
            if roles := [role for role in keys if phrases & keys[role]]:
                return roles[0] if len(roles) == 1 else None
        return None

    def _find_pump_label(self) -> None:
        """A long table has one column of pumping, and one that says whose each row is."""
        pumps = [series for series in self.series if series.role == "pumping"]
        if len(pumps) > 1 or chosen_column(self.settings, "pumping") == "none":
            return
        for name in self.source.table.columns:
            rates = [pump.column for pump in pumps] or [
                other for other in self._free() if other != name and not self._is_label(other)
            ]
            if len(rates) == 1 and name not in self.taken and self._names_pumps(name, pumps):
                self.series = [series for series in self.series if series not in pumps]
                self._add(Series("pumping", rates[0]))
                self.pump = name
                self.taken.add(name)
                return

    def _names_pumps(self, name: Hashable, pumps: list[Series]) -> bool:
        """Whether a column has the bores of ``pumps``, or is named or acts like their label."""
        column, key = self.source.column(name), name_key(name)
        is_measured = name in self._numeric and key not in LABELS["pump"] | LABELS["bore"]
        if is_measured or column.dtype.kind == "M" or not has_values(column) or is_switch(column):
            return False
        codes, labels = pd.factorize(column.astype("string"))
        if not set(map(name_key, self.settings.pumps)).isdisjoint(map(name_key, labels[:1000])):
            return True
        if len(pumps) < len(self.series) or not pumps:
            return bool(pumps) and key in LABELS["pump"]
        if key in LABELS["pump"] | LABELS["bore"]:
            return True
        times_repeat = len(np.unique(self.times)) < 0.75 * len(codes)
        tells_apart = not pd.MultiIndex.from_arrays([self.times, codes]).has_duplicates
        return times_repeat and tells_apart and len(labels) < len(codes) / 4

    def _member(self) -> Hashable | None:
        chosen = self.settings.member_column
        if chosen is not None:
            return next(iter(self.source.named(chosen)), None)
        return self.source.find(NAMES["labels"]["member"], setting="member_column")

    def _called(self, wanted: str) -> list[Hashable]:
        """The free columns that a setting names. ``temperature (logger)`` also names the file."""
        names = [name for name in self.source.table.columns if name not in self.taken]
        spellings = {name: [str(name), f"{name} ({self.source.stem})"] for name in names}
        exact = [name for name in names if wanted in spellings[name]]
        if exact or in_brackets(wanted):
            folded = wanted.casefold()
            return exact or [n for n in names if folded in map(str.casefold, spellings[n])]
        return [name for name in self.source.named(wanted) if name in names]

    def _free(self) -> list[Hashable]:
        return [name for name in self._numeric if name not in self.taken]

    def _is_label(self, name: Hashable) -> bool:
        """Whether a column of numbers names or places bores. "Well" may also hold their rates."""
        if name_key(name) not in ("well", "pump"):
            is_named = any(name_key(name) in LABELS[kind] for kind in ["bore", "pump"])
            return is_named or not LABELS["other"].isdisjoint(words(split_unit(name, "head")[0]))
        return not are_rates(self.source.column(name).dropna().unique())

    @cached_property
    def _numeric(self) -> list[Hashable]:
        return [
            name
            for name in self.source.table.columns
            if name not in _ADDED
            and not is_nameless(name)
            and _is_numeric(self.source.column(name))
        ]

    @cached_property
    def _agency_entries(self) -> list[dict[str, Any]]:
        return [
            entry | {"missing": agency.get("missing", [])}
            for agency in NAMES["agency"]
            if all(map(self.source.named, agency["marks"]))
            for entry in agency["columns"]
        ]


def is_agency_name(name: str) -> bool:
    entries = (entry for agency in NAMES["agency"] for entry in agency["columns"])
    return any(re.fullmatch(entry["name"], _plain(name)) for entry in entries)


def _plain(name: Hashable) -> str:
    return str(name).strip("# ")


def _is_numeric(column: pd.Series) -> bool:
    """Whether most cells are numbers. Reading the column then points at any that is not."""
    if column.dtype.kind in "iuf":
        return has_values(column)
    if column.dtype.kind in "bMm" or column.dtype.name == "geometry":
        return False
    return mostly_match(sample(column), f"{WITH_POINT}|{WITH_COMMA}|{_WITH_A_MARK}")
