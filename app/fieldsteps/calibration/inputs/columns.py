"""Which series each column of one file holds, and in what unit."""

import json
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from fieldsteps.calibration.inputs.units import (
    NAMES,
    TEMPERATURES,
    is_some_unit,
    parse_unit,
    split_unit,
    words,
)
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import agree, has_values, mostly_match, sample
from fieldsteps.files.names import in_brackets, is_nameless, name_key
from fieldsteps.files.source import Source
from fieldsteps.files.times import NUMBER

USUAL: dict[str, dict[str, list[str]]] = NAMES["series"]
LABELS = {kind: set(map(name_key, names)) for kind, names in NAMES["labels"].items()}
_KEYS = {
    choice: {role: set(map(name_key, names.get(choice, []))) for role, names in USUAL.items()}
    for choice in ["usual", "second_choice"]
}
#: The columns that a calibration adds, which come back when an output is used as an input.
_ADDED = {"head_sim", "head_lower", "head_upper", "residual", "head_filled", "outlier"}


class Series(NamedTuple):
    """A column with a role."""

    #: A series of ``names.toml``, or ``driver``.
    role: str
    column: Hashable
    #: A pump's or a driver's own name. It is empty for a long table of pumps.
    name: str = ""

    @property
    def key(self) -> str:
        """Its column in ``Source.typed``: ``rain``, ``pumping:north`` or ``driver:pressure``."""
        return f"{self.role}:{self.name}" if self.role in ("pumping", "driver") else self.role


class Earlier(NamedTuple):
    """How the table of a saved model was read, by ``Series.key``."""

    columns: Mapping[str, str]
    units: Mapping[str, str]


def earlier_choices(settings: CalibrationSettings) -> Earlier:
    """What the saved model, if any, says of its input. Its own reader reports a damaged file."""
    try:
        saved = json.loads(settings.model.read_bytes()) if settings.model else {}
        return Earlier(*({k: str(v) for k, v in saved.get(p, {}).items()} for p in Earlier._fields))
    except (OSError, ValueError, AttributeError, RecursionError):
        return Earlier({}, {})


def setting_of(role: str, kind: str) -> str:
    """The name of a series' ``column`` or ``unit`` setting."""
    return f"{'temperature' if role in TEMPERATURES else role}_{kind}"


def chosen_column(settings: CalibrationSettings, role: str) -> str | None:
    """The column that a setting names for a role. The word ``none`` comes back in lower case."""
    chosen = getattr(settings, setting_of(role, "column"))
    if chosen is not None and chosen.lower() == "none":
        return "none"
    return None if role in ("tmin", "tmax") else chosen


@dataclass
class Columns:
    """The roles of one file's columns.

    A role goes to the first of: the column that a setting names; the saved model's column; an
    agency's; a usual name; the file's own name, if that is a series'; a second-choice name.
    """

    source: Source
    settings: CalibrationSettings
    earlier: Earlier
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
        for finder in [self._chosen, self._earlier, self._agency, self._usual]:
            self._fill(finder)
        self._take_by_file_name()
        self._fill(lambda role: self._usual(role, "second_choice"))
        self._find_pump_label()

    def has(self, role: str) -> bool:
        return any(series.role == role for series in self.series)

    def unused(self) -> list[Hashable]:
        """The columns of varying numbers that have no role."""
        return [name for name in self._free() if len(sample(self.source.column(name)).unique()) > 2]

    def agency_entry(self, series: Series) -> dict[str, Any]:
        """What ``names.toml`` says of an agency's column: its unit, and codes for missing."""
        for entry in self._agency_entries:
            if entry["series"] == series.role and re.fullmatch(
                entry["name"], _plain(series.column)
            ):
                return entry
        return {}

    def stated_unit(self, series: Series) -> str | None:
        """The unit that the header or the agency gives. One that cannot be used is an error."""
        role, column = series.role, series.column
        notes = self.source.stated_units(column)
        stated = [parse_unit(note, role) for note in notes]
        stated += [self.agency_entry(series).get("unit"), split_unit(column, role)[1]]
        if unit := next(filter(None, stated), None):
            return str(unit)
        # No size betrays a wrong unit of pumping, so there any remark is taken for one.
        for note in notes:
            if note.strip("() ") and (is_some_unit(note) or role == "pumping"):
                raise InputError(
                    f"Column {column!r} of {self.source.name} is in {note!r}, which is no known "
                    f"unit of {role}. Convert it, or set {setting_of(role, 'unit')} to the real "
                    f"unit, or {setting_of(role, 'column')} to another column."
                )
        return None

    def _fill(self, finder: Any) -> None:
        for role in USUAL:
            chosen = chosen_column(self.settings, role)
            is_open = chosen is None or (chosen != "none" and finder == self._chosen)
            if is_open and not self.has(role):
                self._take(role, [name for name in finder(role) if name not in self.taken])

    def _take(self, role: str, found: list[Hashable]) -> None:
        if role == "pumping":
            self._take_pumps([Series(role, name, _pump_name(name)) for name in found])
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
        saved = {key[7:]: c for key, c in self.earlier.columns.items() if key.startswith("driver:")}
        for name in self.settings.drivers or saved:
            found = self._called(name) or self._called(saved.get(name, name))
            if not found and name_key(self.source.stem) == name_key(name):
                found = self._free()
            if len(found) == 1:
                self._add(Series("driver", found[0], name))

    def _chosen_pumps(self) -> list[Series]:
        if chosen_column(self.settings, "pumping") == "none":
            return []
        saved = [key[8:] for key in self.earlier.columns if key.startswith("pumping:")]
        pumps = []
        for name in self.settings.pumps or filter(None, saved):
            found = self._called(name) or [c for c in self._free() if _pump_name(c) == name]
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
            found = [n for n in self._free() if n in found or _starts_like_a_pump(n)]
        if role == "pumping":
            found = [n for n in found if not self._is_label(n)]
        return found

    def _take_by_file_name(self) -> None:
        role, free = self._file_role(), self._free()
        if role is None or self.series or chosen_column(self.settings, role) is not None:
            return
        free = [name for name in free if not self._is_label(name)]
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
        wanted = set(map(name_key, self.settings.pumps))
        pumps = [series for series in self.series if series.role == "pumping"]
        only_pumping = len(self.series) == len(pumps)
        if len(pumps) > 1 or chosen_column(self.settings, "pumping") == "none":
            return
        for name in self.source.table.columns:
            if name in self.taken or not has_values(self.source.column(name)):
                continue
            is_listed = bool(wanted) and not wanted.isdisjoint(self._labels(name))
            is_label = name_key(name) in LABELS["pump"] or (
                only_pumping and name_key(name) in LABELS["bore"]
            )
            values = [pump.column for pump in pumps] or [
                other for other in self._free() if other != name and not self._is_label(other)
            ]
            if len(values) == 1 and (is_listed or (is_label and pumps)):
                self.series = [series for series in self.series if series not in pumps]
                self._add(Series("pumping", values[0]))
                self.pump = name
                self.taken.add(name)
                return

    def _labels(self, name: Hashable) -> Iterator[str]:
        labels = self.source.column(name).dropna().astype(str).unique()
        return map(name_key, labels if 2 * len(labels) <= len(self.source) else [])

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


def are_rates(distinct: Any) -> bool:
    """Whether the values of a column called "well" are pumping, and not a few bores' numbers."""
    values = pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce").dropna()
    are_numbered = len(values) <= 20 and (values % 1 == 0).all() and (values > 0).all()
    return len(values) > 1 and not are_numbered


def _plain(name: Hashable) -> str:
    return str(name).strip("# ")


def _is_numeric(column: pd.Series) -> bool:
    """Whether most cells are numbers. Reading the column then points at any that is not."""
    if column.dtype.kind in "iuf":
        return has_values(column)
    if column.dtype.kind in "bMm" or column.dtype.name == "geometry":
        return False
    return mostly_match(sample(column), rf"{NUMBER}|[-+−]?[\d.,' ]+(?:[eE][-+]?\d+)?")


def _pump_name(column: Hashable) -> str:
    return split_unit(column, "pumping")[0] or str(column)


def _starts_like_a_pump(column: Hashable) -> bool:
    first, *others = re.findall(r"[^\W\d_]+|\d+", _pump_name(column).casefold()) or [""]
    return first in _KEYS["usual"]["pumping"] and LABELS["other"].isdisjoint(others)
