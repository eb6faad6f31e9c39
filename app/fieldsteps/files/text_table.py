"""Assembling columns of text, from CSV or a spreadsheet, into a table of data rows alone."""

import re
from collections.abc import Sequence
from itertools import filterfalse

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.cells import TEXT
from fieldsteps.files.formats import Format, stated_by
from fieldsteps.files.header import Row, Top, footer_length, plain_names
from fieldsteps.files.missing import MISSING
from fieldsteps.files.names import is_nameless, told_apart
from fieldsteps.files.numbers import settle_spelling
from fieldsteps.files.source import Source

#: A rule under the header, or the width and type that USGS gives each column.
_NO_UNIT = re.compile(r"[-=_]+|\d+[sdn]")
#: A footer can give the table's unit or zone, but "casing raised by 30 cm" does not.
_AMOUNT = re.compile(r"(?<![\w+:-])\d")
_LONGEST_FOOTER = 100


def text_table(
    top: Top,
    columns: list[pa.Array],
    preamble: str,
    separator: str,
    formats: Sequence[Format],
    decimal_mark: str | None,
) -> Source:
    """``separator`` is empty for a spreadsheet."""
    # A nameless column is called what pandas calls it.
    cells = [re.sub(r"^# *(?=\w)", "", top.names[0]), *top.names[1:]]
    cells += [""] * (len(columns) - len(cells))
    names = told_apart(cell.strip() or f"Unnamed: {n}" for n, cell in enumerate(cells))
    rows, warnings = len(columns[0]), []
    if top.passed_over:
        line = (separator or " ").join(top.passed_over[-1])[:80]
        warnings.append(
            f"left out {counted(len(top.passed_over), 'line')} above its table, down to {line!r}. "
            "To say how many lines are no part of it, give skip in the setting format"
        )
    columns = _without_repeats(columns, names, [top.names, *top.units])
    if repeats := rows - len(columns[0]):
        warnings.append(f"left out {counted(repeats, 'row')} repeating the header")
    last = (column[-_LONGEST_FOOTER:].fill_null("").to_pylist() for column in columns[:100])
    tail = list(zip(*last, strict=True))
    if length := footer_length(tail, top):
        columns = [column[:-length] for column in columns]
        text = " ".join(" ".join(cell for row in tail[-length:] for cell in row).split())
        warnings.append(f"left out the footer {text[:80]!r}")
        notes = (" ".join(row) for row in tail[-length:])
        preamble = "\n".join([preamble, *filterfalse(_AMOUNT.search, notes)])
    declared = stated_by(formats, "decimal_mark")
    spelling = settle_spelling(columns, separator, decimal_mark or declared)
    # A workbook's or a comma-separated file's own numbers have a point, whatever others have.
    is_told = declared or (decimal_mark and separator not in (",", ""))
    stated = zip(
        names, (cell.strip(" ()[]") for row in top.units[:1] for cell in row), strict=False
    )
    return Source(
        _frame(names, spelling.columns),
        units={
            name: unit
            for name, unit in stated
            if unit.lower() not in MISSING and not _NO_UNIT.fullmatch(unit)
        },
        preamble=preamble,
        doubtful=[names[n] for n in sorted(spelling.unproven if is_told else spelling.doubtful)],
        # Semicolons are usual where the comma marks decimals.
        unproven=[names[n] for n in sorted(spelling.unproven)] if separator == ";" else [],
        decimal_mark=decimal_mark or declared,
        shows_points=spelling.shows_points,
        warnings=warnings,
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
