"""Assembling columns of text, from CSV or a spreadsheet, into a table of data rows alone."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.cells import TEXT
from fieldsteps.files.header import Row, column_names, plain_names
from fieldsteps.files.missing import MISSING
from fieldsteps.files.names import is_nameless
from fieldsteps.files.numbers import settle_spelling
from fieldsteps.files.source import Source

#: A rule under the header, or the width and type that USGS gives each column.
_NO_UNIT = re.compile(r"[-=_]+|\d+[sdn]")


def text_table(
    header: Row, units: Sequence[Row], columns: list[pa.Array], preamble: str, separator: str
) -> Source:
    """``units`` are the rows between the header and the data. The first of them gives the units."""
    names = column_names(header, len(columns))
    rows = len(columns[0])
    columns = _without_repeats(columns, names, [header, *units])
    repeats = rows - len(columns[0])
    columns, doubtful = settle_spelling(columns, separator)
    stated = dict(
        zip(names, (cell.strip(" ()[]") for row in units[:1] for cell in row), strict=False)
    )
    return Source(
        _frame(names, columns),
        units={
            name: unit
            for name, unit in stated.items()
            if unit.lower() not in MISSING and not _NO_UNIT.fullmatch(unit)
        },
        preamble=preamble,
        doubtful=frozenset(names[column] for column in doubtful),
        warnings=(f"left out {counted(repeats, 'row')} repeating the header",) if repeats else (),
    )


def _without_repeats(columns: list[pa.Array], names: list[str], top: list[Row]) -> list[pa.Array]:
    """Drop the header and its units where files that were pasted together repeat them."""
    header = plain_names(top[0])
    known = [(plain_names(row) + [""] * len(names))[: len(names)] for row in top]
    # One column finds the suspects, so that a large file is not searched whole.
    probe = next((n for n in range(len(names))[::-1] if all(row[n] for row in known)), 0)
    spellings = {*top[0], *names, *(row[probe] for row in top if probe < len(row))} - {""}
    spellings |= {change(name) for name in spellings for change in (str.lower, str.upper)}
    suspects = np.flatnonzero(pc.is_in(columns[probe], pa.array(spellings, pa.large_string())))
    if not len(suspects):
        return columns
    is_data = np.ones(len(columns[0]), bool)
    cells = zip(
        *(column.take(suspects).fill_null("").to_pylist() for column in columns), strict=True
    )
    for number, row in zip(suspects, map(plain_names, cells), strict=True):
        is_data[number] = row not in known
        if is_data[number] and len(header) > 1 and sorted(row) == sorted(header):
            raise InputError(
                f"data row {number + 1:,} starts a second table, with its columns in another "
                f"order ({listing(row, 4)}). Give each table as a file of its own"
            )
    return [column.filter(is_data) for column in columns]


def _frame(names: list[str], columns: list[pa.Array]) -> pd.DataFrame:
    """Assemble the table without its empty rows and its empty, nameless columns."""
    table = pa.table(
        {
            name: column
            for name, column in zip(names, columns, strict=True)
            if column.null_count < len(column) or not is_nameless(name)
        }
    )
    filled = pa.scalar(False)
    for column in table.columns:
        has_text = pc.and_kleene(pc.is_valid(column), pc.invert(pc.utf8_is_space(column)))
        filled = pc.or_(filled, has_text)
        if pc.all(filled).as_py():
            break
    else:
        table = table.filter(filled) if table.num_columns else table
    return table.to_pandas(types_mapper=lambda _: TEXT)
