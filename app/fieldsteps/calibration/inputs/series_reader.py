"""Taking each series from a bore's files in the model's unit, and noting what was used."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.calibration.inputs.combine import BoreTable, Part
from fieldsteps.calibration.inputs.layouts import pumped, unread_series
from fieldsteps.calibration.inputs.plausible import (
    DEFAULT_UNITS,
    checked_unit,
    refuse_codes,
    wrong_unit,
)
from fieldsteps.calibration.inputs.roles import BORES, SERIES, Remembered, saved_key
from fieldsteps.calibration.inputs.series import (
    Readings,
    alternate_series,
    contradictions,
    when,
    without_repeats,
)
from fieldsteps.calibration.inputs.units import SUMMED, TEMPERATURES, convert
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.layout import (
    ASSUMED,
    HEADER,
    OWN_FORMAT,
    SAVED_MODEL,
    SETTING,
    VALUES,
    Choice,
)
from fieldsteps.files.source import Source
from fieldsteps.files.terms import hinted_units
from fieldsteps.files.values import marked_rows, read_labels, read_numbers

_ONE_SERIES = (
    "Give one value for each time, from one station. For a forecast ensemble set member_column, "
    "for plans scenario_column, and for several pumped bores list them in pumps."
)
#: The part of a structure that takes each optional series.
_PARTS = {"pumping": "hantush", "river": "river"} | dict.fromkeys(TEMPERATURES, "snow")


class Share(NamedTuple):
    """What one file gives of a series."""

    part: Part
    choice: Choice
    readings: Readings


class Series(NamedTuple):
    """One series from every file that has it, in the model's unit."""

    shares: list[Share]
    readings: Readings

    @property
    def choices(self) -> list[Choice]:
        return [share.choice for share in self.shares]

    @property
    def units(self) -> list[str]:
        return list(dict.fromkeys(str(choice.terms.unit) for choice in self.choices))

    @property
    def has_stated_unit(self) -> bool:
        return all(choice.said_by["unit"] != ASSUMED for choice in self.choices)


#: Gives a series by its role and name, for one member of an ensemble or for the rows of none.
Finder = Callable[..., Series | None]


@dataclass
class SeriesReader:
    table: BoreTable
    settings: CalibrationSettings
    remembered: Remembered
    warnings: list[str] = field(default_factory=list)
    days_filled: dict[str, int] = field(default_factory=dict)
    #: What was assumed of pumps before their records, for the checks to repeat.
    assumed_pumping: list[str] = field(default_factory=list)
    #: The series that the model got, by role and name.
    used: dict[tuple[str, str | None], Series] = field(default_factory=dict)
    #: What a saved model must keep besides the columns, such as the latitude.
    to_remember: dict[str, str] = field(default_factory=dict)
    _long_tables: dict[int, pd.Categorical] = field(default_factory=dict)

    def names(self, role: str) -> list[str]:
        """The pumps or the drivers that the files have."""
        names = (name for part in self.table.parts for _, name in self._columns(part, role))
        return [name for name in dict.fromkeys(names) if name]

    def has(self, role: str) -> bool:
        return any(part.source.layout.get(role) for part in self.table.parts)

    def read(self, role: str, name: str | None = None) -> Series | None:
        """A series, which then counts as used. None if no file has a value of it."""
        if (role, name) not in self.used:
            shares = [
                self._share(part, choice, name)
                for part in self.table.parts
                for choice, own in self._columns(part, role)
                if own == name
            ]
            if not (shares := [share for share in shares if len(share.readings)]):
                return None
            self.used[role, name] = Series(shares, self._pooled(role, shares))
        return self.used[role, name]

    def leave_out(self, role: str) -> None:
        """Warn of a stress that the input has, and the model has no part for."""
        if self.has(role):
            self.warnings.append(f"The {role} is not used. {self._how_to_use(role)}.")

    def once(self, readings: Readings, advice: str = _ONE_SERIES) -> Readings:
        """One reading for each time."""
        return without_repeats(readings, self.labels, advice, self.warnings)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The columns that could tell one bore or station from another."""
        layouts = [part.source.layout for part in self.table.parts]
        choices = [c for x in layouts for c in x.every(*SERIES, "hours", "switch")]
        series = {name for choice in choices for name in choice.columns}
        cells = self.table.source.table
        return cells[[name for name in cells.columns if name not in series]]

    def absent(self, role: str) -> InputError:
        """The error for a series that is needed and not there."""
        outline = "; ".join(part.source.outline for part in self.table.parts[:4])
        if role not in SERIES:
            return InputError(f"The saved model needs the series {role!r}, but {outline}.")
        advice = f"Set {role}_column to the one to use"
        if role == "evaporation":
            advice += ", or give air temperature and set latitude to have it computed"
        usual = [name for name in BORES.usual_names(role) if "*" not in name]
        if empty := self.table.source.named(*usual[:8]):
            return InputError(f"Column {empty[0]!r} gives no numbers for the {role}. {advice}.")
        return InputError(
            f"No column is named {listing(usual[:4])} or the like: {outline}. {advice}."
        )

    def told(self) -> Source:
        """The table, with the warnings, and with each file's layout as it was used."""
        shares = [share for series in self.used.values() for share in series.shares]
        layouts = []
        for part in self.table.parts:
            used = {_identity(s.choice): s.choice for s in shares if s.part is part}
            if not used and not self._was_tried(part):
                raise self._unused_file(part)
            has_pumping = any(role == "pumping" for role, *_ in used)
            choices, unused = [], unread_series(part.source)
            for choice in part.source.layout.choices:
                if _identity(choice) in used:
                    choices.append(used[_identity(choice)])
                elif choice.role in SERIES and choice.columns:
                    unused += choice.columns
                elif choice.role != "bore" and (has_pumping or choice.role != "pump"):
                    choices.append(choice)
            if missed := self._like_pumps(part, unread_series(part.source)):
                self.warnings.append(
                    f"Not taken as pumping in {part.source.name}: {listing(map(repr, missed))}. "
                    "If a bore is missed, list all the bores in pumps."
                )
            layouts.append(part.source.layout.having(choices, unused))
        return replace(self.table.source, layouts=layouts).noting(*self.warnings)

    def _like_pumps(self, part: Part, unread: list[Hashable]) -> list[Hashable]:
        """Unread series that may be bores: those in a file of pumping, and those named like one."""
        if self.settings.pumps or self.settings.pumping_column or not self.has("pumping"):
            return []
        if {choice.role for choice in part.series} == {"pumping"}:
            return unread
        named = part.source.named(*BORES.usual_names("pumping", vague=False))
        return [name for name in unread if name in named]

    def _unused_file(self, part: Part) -> InputError:
        source = part.source
        if not part.series:
            return InputError(
                f"No series is known in {source.name}, which would not be used: {source.outline}. "
                "Name its column in head_column, rain_column, evaporation_column, river_column, "
                "pumping_column, pumps or drivers, or leave the file out."
            )
        first = part.series[0]
        return InputError(
            f"{source.name} would not be used, since it gives only the "
            f"{first.role.replace('_', ' ')} ({first.label}). {self._how_to_use(first.role)}, or "
            "leave the file out."
        )

    def _how_to_use(self, role: str) -> str:
        if self.settings.model:
            return "To use it, calibrate a model with it"
        structure = self.settings.structure.replace("theis", "hantush")
        if role in _PARTS and structure != "auto" and _PARTS[role] not in structure:
            return f"To use it, add +{_PARTS[role]} to the structure"
        if role == "pumping" and self.settings.pumps:
            return "To use it, list its bores in pumps"
        return "To use it, list its column in drivers"

    def _was_tried(self, part: Part) -> bool:
        """Whether the saved model's calibration had these series too, and found no use for them."""
        roles = {choice.role for choice in part.series}
        keys = {saved_key(role, name) for role in roles for _, name in self._columns(part, role)}
        tried = self.remembered.columns.keys() - {"head", *SUMMED}
        return bool(keys) and keys <= tried

    def _columns(self, part: Part, role: str) -> Iterator[tuple[Choice, str | None]]:
        """A file's columns of a role, each with its own name. A long table has one for many."""
        label = part.source.layout.get("pump") if role == "pumping" else None
        for choice in part.source.layout.every(role):
            names = self._pumps(part).categories if label else [choice.terms.name]
            yield from ((choice, name) for name in names)

    def _pumps(self, part: Part) -> pd.Categorical:
        """Whose pumping each row of a long table is. The bores are in order of first date."""
        if id(part) not in self._long_tables:
            labels = read_labels(part.source, part.source.layout.every("pump")[0])
            # "North" and "NORTH" are one bore, under the spelling that comes first.
            keys = [normalize("NFKC", name).casefold() for name in labels.names]
            by_time = labels.codes[np.argsort(part.times[: len(part.source)], kind="stable")]
            spelling: dict[str, str] = {}
            for code in pd.unique(by_time[by_time >= 0]):
                spelling.setdefault(keys[code], labels.names[code])
            codes = np.append(pd.Index([*spelling]).get_indexer(keys), -1)[labels.codes]
            self._long_tables[id(part)] = pd.Categorical.from_codes(codes, [*spelling.values()])
        return self._long_tables[id(part)]

    def _share(self, part: Part, choice: Choice, name: str | None) -> Share:
        source, role = part.source, choice.role
        of_file = f" of {source.name}" if source.files else ""
        label = f"The {role.replace('_', ' ')} (column {choice.label}{of_file})"
        values = self._numbers(part, choice, label)
        if role == "pumping" and (pump := source.layout.get("pump")):
            if (nameless := ~np.isnan(values) & self._pumps(part).isna()).any():
                place = source.place(pump.columns[0], int(nameless.argmax()))
                raise InputError(f"{place} names no bore. Fill that in.")
            values = np.where(self._pumps(part) == name, values, np.nan)
            label = f"The pumping of {name}"
        if (timeless := ~np.isnan(values) & np.isnat(part.times)).any():
            time = source.layout.every("time", "start")[0].columns[0]
            raise InputError(
                f"{source.place(time, int(timeless.argmax()) % len(source))} has no time, but the "
                f"row has a value for {choice.label}. Fill in the time or remove the row."
            )
        ends = part.ends if role != "head" else None
        readings = Readings(label, part.times, values, part.rows, ends).in_order()
        if not len(readings):
            if role != "head" and choice.is_users:
                raise InputError(
                    f"{label} is empty. {BORES.role(role).advice('column', 'another')}."
                )
            return Share(part, choice, readings)
        refuse_codes(role, readings)
        if BORES.role(role).quantity:
            _refuse_hinted_unit(part, choice, label)
            choice, readings = self._in_model_unit(choice, readings)
        return Share(part, choice, readings)

    def _numbers(self, part: Part, choice: Choice, label: str) -> Floats:
        source = part.source
        if choice.role == "pumping":
            values = np.tile(pumped(source, choice), part.copies)
        elif choice.terms.members:
            each = (replace(choice, columns=(name,)) for name in choice.columns)
            values = np.concatenate([read_numbers(source, member) for member in each])
        else:
            values = np.tile(read_numbers(source, choice), part.copies)
        for reason, rows in marked_rows(source).items():
            if count := int((~np.isnan(values) & (rows := np.tile(rows, part.copies))).sum()):
                self.warnings.append(f"{label} has {counted(count, 'value')} left out as {reason}.")
                values = np.where(rows, np.nan, values)
        return values

    def _in_model_unit(self, choice: Choice, readings: Readings) -> tuple[Choice, Readings]:
        role, given, values = choice.role, choice.terms.unit, readings.values
        said_by = choice.said_by.get("unit")
        is_set = said_by in (SETTING, OWN_FORMAT)
        is_agencys = not is_set and said_by not in (HEADER, SAVED_MODEL)
        if is_agencys and str(given).startswith("0.1") and (values % 1).any():
            raise wrong_unit(
                role, f"{readings.label} has decimals", f"{given}, as {said_by} has it"
            )
        if _is_counted_negative(choice, readings):
            readings = replace(readings, values=-values)
            if role == "evaporation":
                self.warnings.append(
                    f"{readings.label} is negative, and its sign was turned round."
                )
        unit = checked_unit(role, readings, given, is_set, self.settings.model is not None)
        if not given:
            is_converted = unit in ("m", "K") and role in (*SUMMED, *TEMPERATURES)
            choice = choice.saying(VALUES if is_converted else ASSUMED, unit=unit)
            if is_converted:
                change = "kelvin" if unit == "K" else "m/d to mm/d"
                self.warnings.append(f"{readings.label} was converted from {change}.")
        return choice, replace(readings, values=convert(readings.values, role, unit))

    def _pooled(self, role: str, shares: list[Share]) -> Readings:
        """Several files may share a series only as parts of one record."""
        if len(shares) == 1:
            return shares[0].readings
        _refuse_assumed_part(role, shares)
        each = [share.readings for share in shares]
        columns = listing(dict.fromkeys(share.choice.label for share in shares), 3)
        ends = [x.ends for x in each if x.ends is not None]
        pooled = Readings(
            f"The {role} (column {columns})",
            np.concatenate([x.times for x in each]),
            np.concatenate([x.values for x in each]),
            np.concatenate([x.rows for x in each]),
            np.concatenate(ends) if len(ends) == len(each) else None,
        )
        files = np.repeat(range(len(each)), [len(x) for x in each])
        is_shared = (self.table.members.codes < 0) & (self.table.scenarios.codes < 0)
        shared = replace(pooled, rows=files)[is_shared[pooled.rows]].in_order()
        # Repeats within one file are judged later, with a message of their own.
        once = ~pd.MultiIndex.from_arrays([shared.times, shared.rows]).duplicated()
        differing = contradictions(shared[once]) if len(shared) else shared.times
        if len(differing) or (role == "head" and alternate_series(shared.values, shared.rows)):
            raise _rivals(
                role, shares, f", first on {when(differing[0])}" if len(differing) else ""
            )
        return pooled.in_order()


def _is_counted_negative(choice: Choice, readings: Readings) -> bool:
    """Weather models count water that leaves the ground as negative, and so do aquifer models."""
    values, meaning = readings.values, choice.terms.negative
    if choice.role == "evaporation":  # dew cannot fall all day on nearly every day
        return bool(values.mean() < 0 and (values > 0).mean() <= 0.1)
    if choice.role != "pumping":
        return False
    if meaning is None and values.mean() < 0:
        raise InputError(
            f"{readings.label} is mostly negative. If that is water taken out, put pumping = "
            '{ negative = "extraction" } in the setting format. If it is water put in, give '
            '"injection" instead.'
        )
    if meaning == "extraction" and values.mean() > 0 and choice.how != OWN_FORMAT:
        raise InputError(
            f"{readings.label} is mostly positive, though the setting format says that negative "
            "is extraction. If it is water put in, name each pump's column there. If not, keep "
            "that format to the other files with files, or to the other pumps with column."
        )
    return meaning == "extraction"


def _refuse_hinted_unit(part: Part, choice: Choice, label: str) -> None:
    """A unit that is only assumed must not contradict one that the file mentions."""
    role, said_by = BORES.role(choice.role), choice.said_by.get("unit")
    if role.quantity in (None, "temperature") or said_by not in (None, SAVED_MODEL):
        return
    assumed = choice.terms.unit or DEFAULT_UNITS[role.name]
    is_alone = len({series.role for series in part.series}) == 1
    for unit in hinted_units(part.source, choice, role.quantity, is_alone):
        # Beside the weather, mm is the rain's.
        is_rains = role.quantity == "level" and unit == "mm" and not is_alone
        is_levels = role.quantity == "depth" and unit == "ft"
        if not (is_rains or is_levels or _are_alike(role.name, unit, assumed)):
            raise InputError(
                f"{label} would be read in {assumed}, but its file mentions {unit}. "
                f"{role.advice('unit', 'the right one')}."
            )


def _are_alike(role: str, one: str, other: str) -> bool:
    return bool(np.isclose(*(convert(np.ones(1), role, unit)[0] for unit in (one, other))))


def _refuse_assumed_part(role: str, shares: list[Share]) -> None:
    """Stop if a part without a unit would fit the others better in theirs."""
    stated = [x for x in shares if x.choice.said_by.get("unit") not in (None, ASSUMED)]
    for share in (x for x in shares if stated and x.choice.said_by.get("unit") == ASSUMED):
        unit, usual = str(stated[0].choice.terms.unit), stated[0].readings.values.mean()
        as_read = share.readings.values.mean(keepdims=True)
        if abs(convert(as_read, role, unit) - usual) < abs(as_read - usual):
            raise InputError(
                f"{share.readings.label} states no unit, and {stated[0].part.source.name} is in "
                f"{unit}. {BORES.role(role).advice('unit', unit)} if both are, or else give each "
                "file's unit in the setting format."
            )


def _identity(choice: Choice) -> tuple[object, ...]:
    return choice.role, choice.columns, choice.terms.name


def _rivals(role: str, shares: list[Share], since: str) -> InputError:
    sources = [share.part.source for share in shares]
    names = [f"{share.choice.columns[0]} ({share.part.source.stem})" for share in shares]
    advice = "Leave a file out."
    if role == "head":
        advice = f"Leave a file out or, if one is a river's, set river_column as in {names[-1]!r}."
    if role == "pumping":
        bores = [source.stem for source in sources]
        if len(set(bores)) < len(bores):
            bores = [str(share.choice.columns[0]) for share in shares]
        advice = f"If they are different bores, set pumps to {','.join(bores)}."
    elif any(len(share.part.series) > 1 for share in shares):
        choose = BORES.role(role).advice("column", f"one of {listing(map(repr, names))}")
        advice = f"{choose}, and leave out any file that gives nothing else."
    return InputError(
        f"{listing(source.name for source in sources)} each give the {role} for the same period, "
        f"and they disagree{since}. {advice}"
    )
