"""Reading a workbook's one table, with every cell kept as text."""

from datetime import date, time
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from fieldsteps.errors import InputError, listing
from fieldsteps.files.header import (
    SAMPLE_ROWS,
    holds_table,
    is_blank,
    plain_names,
    require_header,
    rows_of_units,
)
from fieldsteps.files.source import Source
from fieldsteps.files.text_table import text_table


def read_spreadsheet(path: Path, sheet: str | None = None) -> Source:
    """Read the named sheet, or else the only one that holds a table."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
                for name in book.sheet_names
                if sheet in (None, name)
            }
            if not sheets:
                raise InputError(f"it has the sheets {listing(book.sheet_names)}")
    except CalamineError as error:
        raise InputError(f"it is not a whole workbook ({error})") from None
    tops = {name: _as_text(rows[:SAMPLE_ROWS]) for name, rows in sheets.items()}
    tops = {name: rows for name, rows in tops.items() if not all(map(is_blank, rows))}
    if not tops:
        raise InputError("it is empty")
    tables = [name for name in tops if holds_table(tops[name])]
    chosen = max(tables or tops, key=lambda name: len(sheets[name]))
    top = tops.pop(chosen)
    header = require_header(top)
    for name, rows in tops.items():
        is_longer = len(sheets[name]) > max(len(sheets[chosen]), SAMPLE_ROWS)
        if name in tables or is_longer or plain_names(top[header]) in map(plain_names, rows):
            raise InputError(
                f"the sheets {chosen!r} and {name!r} both hold a table. Save each table that "
                "you need as a file of its own"
            )
    units = rows_of_units(top, header)
    data = _as_text(sheets[chosen][max([header, *units]) + 1 :])
    columns = [
        pa.array([row[column] or None for row in data], pa.large_string())
        for column in range(len(top[header]))
    ]
    preamble = "\n".join(" ".join(row).strip() for row in top[:header])
    source = text_table(top[header], [top[n] for n in units], columns, preamble, separator="")
    if tops:
        return source.noting(f"read the sheet {chosen!r}, and not {listing(map(repr, tops))}")
    return source


def _as_text(rows: list[list]) -> list[list[str]]:
    return [[_spell(cell) for cell in row] for row in rows]


def _spell(cell: object) -> str:
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e17:
        return str(int(cell))
    return str(cell)
