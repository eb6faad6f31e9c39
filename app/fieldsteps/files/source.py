"""A table, with all that is known of where it came from."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from pathlib import PurePath
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats, Integers
from fieldsteps.errors import InputError, did_you_mean, listing
from fieldsteps.files.cells import TEXT, CellError, are_summaries, as_arrow_text, without_codes
from fieldsteps.files.formats import Format
from fieldsteps.files.geometry_text import with_shapes
from fieldsteps.files.layout import Layout
from fieldsteps.files.names import in_brackets, matches, name_key
from fieldsteps.files.numbers import as_numbers


class File(NamedTuple):
    """A file, or a layer of one, and the number of rows that it gave."""

    name: str
    rows: int


@dataclass(frozen=True, eq=False)
class Source:
    """A user's table. Its cells stay as they were given, and go unchanged into the output."""

    frame: pd.DataFrame
    #: The files whose rows follow one another in ``frame``. A join has no such order.
    files: tuple[File, ...] = ()
    #: For a part of a file, such as one group of a batch, each row's place in the whole.
    rows: Integers | None = None
    #: The columns that the file itself gives roles to, as a move2 object does to its time.
    stated: Mapping[str, Hashable] = field(default_factory=dict)
    #: The units that a row under the header gives, by column.
    units: Mapping[Hashable, str] = field(default_factory=dict)
    #: The title and comment lines above the header, and the notes under the table.
    preamble: str = ""
    #: Columns where ``1.234`` is likely to be thousands, and those where nothing shows otherwise.
    doubtful: Sequence[Hashable] = ()
    unproven: Sequence[Hashable] = ()
    #: What the user said of numbers that fit both ways, and what the file's other numbers show.
    decimal_mark: str | None = None
    shows_points: bool = False
    #: The order of day and month that the whole file shows, if this is only a part of it.
    date_order: str | None = None
    missing_values: Sequence[str] = ()
    #: For each column that was made from a grid of months, the file's columns that it holds.
    unpivoted: Mapping[Hashable, Sequence[Hashable]] = field(default_factory=dict)
    #: How this table was read, or each that it was made from, and any side tables.
    layouts: Sequence[Layout] = ()
    warnings: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The frame with any index that is data among its columns, and shapes where it has WKT."""
        return with_shapes(index_as_columns(self.frame))

    @property
    def layout(self) -> Layout:
        return self.layouts[0]

    @property
    def name(self) -> str:
        names = [file.name for file in self.files] or [x.file or "" for x in self.layouts]
        return listing(dict.fromkeys(filter(None, names))) or "the table"

    @property
    def stem(self) -> str:
        """The first file's name without its extensions; empty if there is no file."""
        name = self.files[0].name if self.files else ""
        return PurePath(re.sub(r"(?i)(\.[a-z]+)\.(gz|zip)$", r"\1", name)).stem

    def fits(self, format: Format) -> bool:
        return (
            format.suits_file(self.files[0].name if self.files else "")
            and format.suits_title(self.preamble)
            and format.suits_header([*self.table.columns, *chain(*self.unpivoted.values())])
        )

    def column(self, name: Hashable) -> pd.Series:
        """A column, with the codes for a missing value emptied."""
        return without_codes(self.table[name], self.missing_values)

    def numbers(
        self, name: Hashable, cells: pd.Series | None = None, large: bool = False
    ) -> Floats:
        """A column, or these ``cells`` of it, as numbers. ``large`` ones may well be thousands."""
        is_doubtful = name in self.doubtful or (large and name in self.unproven)
        mark = self.decimal_mark or ("point" if self.shows_points and not is_doubtful else None)
        with self.locating():
            return as_numbers(self.column(name) if cells is None else cells, mark, is_doubtful)

    def stated_units(self, name: Hashable) -> list[str]:
        """What the header says of a column, in brackets or in a row of units."""
        notes = [*in_brackets(name), *([self.units[name]] if name in self.units else [])]
        return [note for note in notes if not note.isdecimal()]

    def named(self, *wanted: str) -> list[Hashable]:
        """The columns with these names, whatever their case, punctuation or bracketed unit."""
        found = [
            name
            for one in wanted
            for name in (self.table if "*" in one else self._by_key.get(name_key(one) or one, []))
            if matches(name, one)
        ]
        return list(dict.fromkeys(found))

    @property
    def outline(self) -> str:
        """``a.csv has the columns x, y``, for a message."""
        return f"{self.name} has the columns {listing(self.table.columns, 20) or '(none)'}"

    def place(self, name: Hashable, row: int) -> str:
        """Say where a cell is, to start a message: ``Column 'lon' of a.csv, data row 7,``."""
        within = row
        for file in self.files:
            if within < file.rows:
                number = within if self.rows is None else self.rows[row]
                return f"Column {name!r} of {file.name}, data row {number + 1:,},"
            within -= file.rows
        return f"Column {name!r}, row {self.frame.index[row]},"

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Name the file in a ``CellError`` that one of this table's whole columns raises."""
        try:
            yield
        except CellError as error:
            raise InputError(f"{self.place(error.column, error.row)} {error.problem}") from None

    def noting(self, *warnings: str, layouts: Sequence[Layout] = ()) -> Self:
        """A copy with more to tell the user."""
        told = tuple(dict.fromkeys([*self.warnings, *warnings]))
        return replace(self, warnings=told, layouts=(*self.layouts, *layouts))

    def laid_out(self, layout: Layout) -> Self:
        return replace(self, layouts=(layout,))

    def facts(self) -> dict[str, Any]:
        """What the file said besides its cells, as plain lists and mappings."""
        names = {item.name for item in fields(self)} - {"frame", "rows", "layouts"}
        facts = {name: getattr(self, name) for name in sorted(names)}
        return facts | {"files": [list(file) for file in self.files]}

    @classmethod
    def from_facts(cls, frame: pd.DataFrame, facts: Mapping[str, Any]) -> Self:
        return cls(frame, **{**facts, "files": tuple(File(*file) for file in facts["files"])})

    @cached_property
    def _by_key(self) -> dict[Hashable, list[Hashable]]:
        names: dict[Hashable, list[Hashable]] = {}
        for name in self.table.columns:
            names.setdefault(name_key(name) or str(name), []).append(name)
        return names


def not_there(said: str, wanted: str, sources: Sequence[Source]) -> InputError:
    """The error for a column that the user named, as in ``said``, and that no table has."""
    columns = [name for source in sources for name in source.table.columns]
    advice = did_you_mean(wanted, columns, "Set it to one of those.")
    outlines = "; ".join(source.outline for source in sources[:3])
    return InputError(f"{said} {wanted!r}, but {outlines}. {advice}")


def without_totals(source: Source, name: Hashable) -> Source:
    """Leave out the last rows if this column labels them as totals or means."""
    if source.table[name].dtype.name == "geometry":
        return source
    labels = as_arrow_text(source.table[name])
    end = int(np.flatnonzero(~are_summaries(labels)).max(initial=-1)) + 1
    if end in (0, len(source)):
        return source
    left_out = listing(map(repr, labels[end:].to_pylist()))
    return replace(source, frame=source.table.iloc[:end]).noting(
        f"Left out {left_out} at the end of {source.name}, as a summary of the other rows."
    )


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
        units={name: unit for part in parts for name, unit in part.units.items()},
        doubtful=every("doubtful"),
        decimal_mark=next((part.decimal_mark for part in parts if part.doubtful), None),
        shows_points=all(part.shows_points for part in parts),
        missing_values=every("missing_values"),
        layouts=tuple(layout for part in parts for layout in part.layouts),
        warnings=every("warnings"),
    )
    return replace(source, **changes)


def stacked(parts: Sequence[Source]) -> Source:
    """Put tables one under another, remembering each row's file."""
    if len(parts) == 1:
        return parts[0]
    rows = None
    if any(part.rows is not None for part in parts):
        rows = np.concatenate([np.arange(len(x)) if x.rows is None else x.rows for x in parts])
    return joined(
        concatenated([part.table for part in parts]),
        parts,
        files=tuple(file for part in parts for file in part.files),
        rows=rows,
    )


def concatenated(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Like ``pd.concat``, but whole numbers and classes stay so, and mixed cells become text."""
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
