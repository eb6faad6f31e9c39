"""A table, with all that is known of where it came from."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.errors import InputError, did_you_mean, listing
from fieldsteps.files.cells import TEXT, CellError, agree, as_arrow_text, has_values, without_codes
from fieldsteps.files.geometry_text import with_shapes
from fieldsteps.files.names import in_brackets, name_key
from fieldsteps.files.numbers import as_numbers

#: Says whether a column's values suit a role.
Fits = Callable[[pd.Series], bool]


class File(NamedTuple):
    """A file, or a layer of one, and the number of rows that it gave."""

    name: str
    rows: int
    #: False for one group of a batch, whose rows are not numbered as in the file.
    is_whole: bool = True


class Reading(NamedTuple):
    """Where one role, such as the time or the rain, was read from."""

    role: str
    #: None for a table that was given from Python.
    file: str | None
    column: str
    #: A unit, or the coordinate system of a position.
    unit: str | None = None
    zone: str | None = None


@dataclass(frozen=True, eq=False)
class Source:
    """A user's table. Its cells stay as they were given, and go unchanged into the output."""

    frame: pd.DataFrame
    #: The files whose rows follow one another in ``frame``. A join has no such order: see ``read``.
    files: tuple[File, ...] = ()
    #: Settings that the file itself states, such as the ``time_column`` of a move2 object.
    stated: Mapping[str, Any] = field(default_factory=dict)
    #: The units that a row under the header gives, by column.
    units: Mapping[Hashable, str] = field(default_factory=dict)
    #: The title and comment lines above the header.
    preamble: str = ""
    #: Columns where ``1.234`` could mean two things. ``numbers`` refuses them.
    doubtful: frozenset[Hashable] = frozenset()
    #: The user's own codes for a missing value.
    missing_values: tuple[str, ...] = ()
    #: What an app made of the rows while their file was still alone: numbers, times, flags or
    #: categories, in columns of the app's choosing. Its rows match ``frame`` by position.
    typed: pd.DataFrame | None = None
    read: tuple[Reading, ...] = ()
    #: Series that look like input but fill no role.
    unused: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The frame with any index that is data among its columns, and shapes where it has WKT."""
        return with_shapes(index_as_columns(self.frame))

    @property
    def name(self) -> str:
        return listing(file.name for file in self.files) or "the table"

    @property
    def stem(self) -> str:
        """The first file's name without its extensions; empty if there is no file."""
        name = self.files[0].name if self.files else ""
        return PurePath(re.sub(r"(?i)(\.[a-z]+)\.(gz|zip)$", r"\1", name)).stem

    def column(self, name: Hashable) -> pd.Series:
        """A column, with the user's codes for a missing value emptied."""
        return without_codes(self.table[name], self.missing_values)

    def numbers(self, name: Hashable) -> Floats:
        """A column as numbers, with NaN for what is missing."""
        column = self.column(name)
        with self.locating():
            if name in self.doubtful and not pd.api.types.is_numeric_dtype(column):
                has_point = column.str.contains(".", regex=False).fillna(False).to_numpy(bool)
                if has_point.any():
                    row = int(has_point.argmax())
                    raise CellError(
                        column,
                        row,
                        f"holds {column.iloc[row]!r}, where the point could mark decimals or "
                        "thousands. Save all numbers one way, without grouping.",
                    )
            return as_numbers(column)

    def stated_units(self, name: Hashable) -> list[str]:
        """What the header says of a column, in brackets or in a row of units."""
        return [*in_brackets(name), *([self.units[name]] if name in self.units else [])]

    def named(self, wanted: Hashable) -> list[Hashable]:
        """The columns with this name, whatever their case, punctuation or bracketed unit."""
        return self._by_key.get(name_key(wanted) or wanted, [])

    def candidates(self, usual: Sequence[str], fits: Fits | None = None) -> list[Hashable]:
        """The columns with one of these names, in that order, that hold values which fit."""
        names = dict.fromkeys(name for wanted in usual for name in self.named(wanted))
        return [name for name in names if self._suits(name, fits)]

    def find(
        self,
        usual: Sequence[str],
        chosen: str | None = None,
        setting: str = "",
        fits: Fits | None = None,
    ) -> Hashable | None:
        """The column for a role, or None.

        It is the one ``chosen`` by ``setting``, or else the one that the file states, or else the
        first of the ``usual`` names that is not empty and ``fits``. Two columns that share that
        name and disagree are an error, and so is a chosen name that is not there.
        """
        if chosen is not None:
            alike = self.named(chosen)
            found: list[Hashable] = [chosen] if chosen in alike else alike
            if not found:
                advice = did_you_mean(chosen, self.table.columns, "Set it to one of those.")
                raise InputError(f"Setting {setting} is {chosen!r}, but {self.outline}. {advice}")
            return self._only(found, chosen, setting)
        if setting in self.stated and self.stated[setting] in self.table:
            return self.stated[setting]
        for wanted in usual:
            if found := self.candidates([wanted], fits):
                return self._only(found, wanted, setting)
        return None

    def require(
        self, usual: Sequence[str], chosen: str | None, setting: str, fits: Fits | None = None
    ) -> Hashable:
        """Like :meth:`find`, for a column that the app cannot do without."""
        found = self.find(usual, chosen, setting, fits)
        if found is not None:
            return found
        for name in (name for wanted in usual for name in self.named(wanted)):
            fault = "holds something else" if has_values(self.column(name)) else "is empty"
            raise InputError(
                f"Column {name!r} of {self.name} {fault}. Set {setting} to the one to use."
            )
        raise InputError(
            f"No column is named {listing(usual[:4])} or the like: {self.outline}. "
            f"Set {setting} to the one to use."
        )

    @property
    def outline(self) -> str:
        """``a.csv has the columns x, y``, for a message."""
        return f"{self.name} has the columns {listing(self.table.columns, 20) or '(none)'}"

    def place(self, name: Hashable, row: int) -> str:
        """Say where a cell is, to start a message: ``Column 'lon' of a.csv, data row 7,``."""
        within = row
        for file in self.files:
            if within < file.rows:
                part = "" if file.is_whole else "this group of "
                return f"Column {name!r} of {part}{file.name}, data row {within + 1:,},"
            within -= file.rows
        return f"Column {name!r}, row {self.frame.index[row]},"

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Name the file in a ``CellError`` that one of this table's whole columns raises."""
        try:
            yield
        except CellError as error:
            raise InputError(f"{self.place(error.column, error.row)} {error.problem}") from None

    def reading(
        self, role: str, *columns: Hashable, unit: str | None = None, zone: str | None = None
    ) -> Reading:
        """The record that a role was read from these columns."""
        file = self.name if self.files else None
        return Reading(role, file, ", ".join(map(str, columns)), unit, zone)

    def noting(
        self, *warnings: str, read: Sequence[Reading] = (), unused: Sequence[str] = ()
    ) -> Self:
        """A copy with more to tell the user."""
        return replace(
            self,
            warnings=(*self.warnings, *warnings),
            read=(*self.read, *read),
            unused=(*self.unused, *unused),
        )

    def facts(self) -> dict[str, Any]:
        """All but the two tables, as plain lists and mappings."""
        facts = {item.name: getattr(self, item.name) for item in fields(self)}
        del facts["frame"], facts["typed"]
        for name in ["files", "read"]:
            facts[name] = [list(item) for item in facts[name]]
        return facts | {"doubtful": sorted(self.doubtful, key=str)}

    @classmethod
    def from_facts(
        cls, frame: pd.DataFrame, facts: Mapping[str, Any], typed: pd.DataFrame | None = None
    ) -> Self:
        lists = {name: tuple(facts[name]) for name in ["missing_values", "unused", "warnings"]}
        records = {
            "files": tuple(File(*file) for file in facts["files"]),
            "read": tuple(Reading(*reading) for reading in facts["read"]),
            "doubtful": frozenset(facts["doubtful"]),
        }
        return cls(frame, typed=typed, **{**facts, **lists, **records})

    @cached_property
    def _by_key(self) -> dict[Hashable, list[Hashable]]:
        names: dict[Hashable, list[Hashable]] = {}
        for name in self.table.columns:
            names.setdefault(name_key(name) or name, []).append(name)
        return names

    def _suits(self, name: Hashable, fits: Fits | None) -> bool:
        column = self.column(name)
        return column.empty or (has_values(column) and (fits is None or fits(column)))

    def _only(self, found: list[Hashable], wanted: str, setting: str) -> Hashable:
        first, *others = (self.column(name) for name in found)
        if all(agree(first, other) and first.count() >= other.count() for other in others):
            return found[0]
        advice = f"Set {setting} to one of them, or rename one." if setting else "Rename one."
        raise InputError(f"Columns {listing(map(repr, found))} could each be {wanted}. {advice}")


def index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Copy an index that is data into columns: one with a name, or an unnamed one of times."""
    index = frame.index
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex) and index.name is None:
        index = index.rename("timestamp")
    names = [name for name in index.names if name is not None and name not in frame]
    widened = frame.copy(deep=False) if names else frame
    for position, name in enumerate(names):
        widened.insert(position, name, index.get_level_values(name))
    return widened


def joined(frame: pd.DataFrame, parts: Sequence[Source], **changes: Any) -> Source:
    """The source of a table that was made from several. What each had to tell is carried over."""

    def every(items: str) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(item for part in parts for item in getattr(part, items)))

    source = Source(
        frame,
        stated=parts[0].stated,
        units={name: unit for part in parts for name, unit in part.units.items()},
        doubtful=frozenset(every("doubtful")),
        missing_values=parts[0].missing_values,
        read=every("read"),
        unused=every("unused"),
        warnings=every("warnings"),
    )
    return replace(source, **changes)


def stacked(parts: Sequence[Source]) -> Source:
    """Put tables one under another, with their typed columns, remembering each row's file."""
    if len(parts) == 1:
        return parts[0]
    typed = [part.typed for part in parts if part.typed is not None]
    return joined(
        _concatenated([part.table for part in parts]),
        parts,
        files=tuple(file for part in parts for file in part.files),
        typed=_concatenated(typed) if len(typed) == len(parts) else None,
    )


def _concatenated(frames: list[pd.DataFrame]) -> pd.DataFrame:
    kinds: dict[Hashable, list[Any]] = {}
    for frame in frames:
        for name, kind in frame.dtypes.items():
            kinds.setdefault(name, []).append(kind)
    common = {}
    for name, found in kinds.items():
        if all(isinstance(kind, pd.CategoricalDtype) for kind in found):
            classes = dict.fromkeys(value for kind in found for value in kind.categories)
            common[name] = pd.CategoricalDtype(list(classes))
        elif len(found) < len(frames) and len(set(found)) == 1:
            common[name] = nullable(found[0])
    alike = [frame.astype({n: common[n] for n in frame if n in common}) for frame in frames]
    table = pd.concat(alike, ignore_index=True)
    # Numbers from one format and text from another make a column that Arrow cannot store.
    for name, found in kinds.items():
        if len(set(found)) > 1 and table[name].dtype == object:
            table[name] = pd.array(as_arrow_text(table[name]), TEXT)
    return table


def nullable(kind: Any) -> Any:
    """A type that can hold gaps. pandas would use floats, which cannot tell long ids apart."""
    if not isinstance(kind, np.dtype) or kind.kind not in "iub":
        return kind
    return pd.array(np.zeros(0, kind)).dtype
