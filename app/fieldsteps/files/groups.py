"""Sharing tables' rows out by a column, for a batch's groups and for a network's bores."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fieldsteps.arrays import Integers
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import as_arrow_text
from fieldsteps.files.layout import Layout
from fieldsteps.files.roles import TIME
from fieldsteps.files.source import Source
from fieldsteps.files.times import order_shown

_ROWS_TO_LAY_OUT = 100_000


class Grouped(NamedTuple):
    """A table, and whose rows it holds."""

    #: With the order of day and month that all its dates show, since a group's may fit both.
    source: Source
    layout: Layout | None
    #: None if the whole table serves every group.
    column: Hashable | None
    #: Each group's rows, in their order. Rows without a value are the group "".
    groups: Mapping[str, Integers]

    @property
    def names_pumps(self) -> bool:
        pump = self.layout and self.layout.get("pump")
        return bool(pump and self.column in pump.columns)


def thinned(sources: Sequence[Source]) -> list[Source]:
    """Enough of each table's rows to lay it out."""
    return [replace(s, frame=s.frame[:: len(s) // _ROWS_TO_LAY_OUT + 1]) for s in sources]


def share_out(
    sources: Sequence[Source],
    layouts: Sequence[Layout | None],
    column: str,
    setting: str,
    most: int,
) -> list[Grouped]:
    """Split each table that has ``column``, which ``setting`` named, into ``most`` or fewer."""
    tables = []
    for source, layout in zip(sources, layouts, strict=True):
        own = _group_column(source, column, setting)
        groups = {} if own is None else _groups(source.table[own], setting, most)
        time = layout and layout.get(TIME)
        order = order_shown(pd.Series(source.table[time.columns[0]].unique())) if time else None
        tables.append(Grouped(replace(source, date_order=order), layout, own, groups))
    names = {name for table in tables if not table.names_pumps for name in table.groups}
    for number, table in enumerate(tables):
        if table.names_pumps and _affects_all(table, names):
            tables[number] = table._replace(column=None, groups={})
        names |= tables[number].groups.keys()
    return tables


def _affects_all(pumps: Grouped, bores: Collection[str]) -> bool:
    """Whether a table lists pumped bores under the same header as the observed ones."""
    if not bores or set(bores) == set(pumps.groups):
        return False
    is_declared = pumps.layout and pumps.layout.every("pump")[0].is_users
    if not is_declared and not set(bores).isdisjoint(pumps.groups):
        raise InputError(
            f"Column {pumps.column!r} of {pumps.source.name} names some of the groups, but not "
            f'just those. For that file, put pump = "{pumps.column}" in the setting format if '
            'its bores affect every group, or pump = "none" if each has its own pumping.'
        )
    return True


def _group_column(source: Source, wanted: str, setting: str) -> Hashable | None:
    found = [wanted] if wanted in source.table else source.named(wanted)
    if len(found) > 1:
        raise InputError(
            f"In {source.name}, {listing(map(repr, found))} could each be {wanted!r}. Set "
            f"{setting} to the one to use."
        )
    return found[0] if found else None


def group_names(column: pd.Series) -> list[str]:
    """Each row's group, spelt as the groups' own names are."""
    return pc.utf8_trim_whitespace(as_arrow_text(column)).fill_null("").to_pylist()


def _groups(column: pd.Series, setting: str, most: int) -> dict[str, Integers]:
    values = pc.utf8_trim_whitespace(as_arrow_text(column)).fill_null("").dictionary_encode()
    if len(values.dictionary) > most:
        raise InputError(
            f"Column {column.name!r} has {len(values.dictionary):,} different values, and the "
            f"limit is {most:,}. Check {setting}, or split the table."
        )
    codes = values.indices.to_numpy()
    rows = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())
    return dict(zip(values.dictionary.to_pylist(), rows, strict=False))
