"""What is known of a file before it is opened."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Self

from fieldsteps.errors import InputError, listing
from fieldsteps.files.formats import Format, is_among
from fieldsteps.files.names import NAMES, name_key


@dataclass(frozen=True)
class Options:
    #: The formats that it may be in, the user's first.
    formats: Sequence[Format] = ()
    encoding: str | None = None
    decimal_mark: str | None = None
    #: The layer of a GeoPackage or the sheet of a workbook.
    layer: str | None = None

    def for_file(self, name: str) -> Self:
        return replace(self, formats=[f for f in self.formats if f.suits_file(name)])

    def for_lines(self, lines: Sequence[str]) -> list[Format]:
        """The formats that a file's first lines bear out, before they are split into cells."""
        title = "\n".join(lines)
        keys = "\n".join(re.sub(r"[\W_]+", "", line[:5000]) for line in lines).casefold()

        def is_mentioned(format: Format) -> bool:
            wanted = [name_key(name) for name in format.recognised_by if "*" not in name]
            has_all = all(name in keys for name in wanted)
            return has_all and any(all(n in key for n in wanted) for key in keys.split("\n"))

        return [f for f in self.formats if f.suits_title(title) and is_mentioned(f)]

    def chosen_tables(self, names: Sequence[str]) -> list[str]:
        """The sheets, layers or members of a zip that the user or a format names."""
        if self.layer is not None and self.layer not in names:
            raise InputError(f"it has no {self.layer!r}, only {listing(names)}")
        if self.layer is not None:
            return [self.layer]
        chosen: list[str] = []
        for format in self.formats:
            found = [n for p in format.table for n in names if is_among(PurePath(n).name, [p])]
            if format.is_own or not chosen:
                chosen += found
            if format.table and format.is_own and not found:
                raise InputError(
                    f"the setting format names its table {listing(format.table)}, but it holds "
                    f"{listing(names)}"
                )
        return list(dict.fromkeys(chosen))

    @cached_property
    def known_names(self) -> frozenset[str]:
        """The names by which a header can be told from a title."""
        names = [name for format in self.formats for name in format.column_names()]
        names += NAMES["time"]["usual"]
        # A row of units may hold mm, or yyyy-mm-dd.
        return frozenset(key for key in map(name_key, names) if key.strip("ymdhs"))


class SeveralTablesError(InputError):
    """A file with several sheets, layers or members, none of which was chosen."""


def several_tables(names: Sequence[object]) -> InputError:
    return SeveralTablesError(
        f"it holds several tables ({listing(names)}). Save each as a file of its own or, if one "
        "is enough, name it as table in the setting format"
    )
