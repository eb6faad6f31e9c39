"""Reading a workbook's one table, with every cell kept as text."""

from dataclasses import replace
from datetime import date, time
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from fieldsteps.errors import InputError, listing
from fieldsteps.files.formats import stated_by
from fieldsteps.files.header import SAMPLE_ROWS, find_top, holds_table, is_blank, plain_names
from fieldsteps.files.options import Options, several_tables
from fieldsteps.files.source import Source
from fieldsteps.files.text_table import text_table


def read_spreadsheet(path: Path, options: Options) -> Source:
    """Read the sheet that is named, or else the only one that holds a table."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets, margins = {}, {}
            for name in options.chosen_tables(book.sheet_names) or book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                sheets[name], margins[name] = sheet.to_python(), (sheet.start or (0, 0))[0]
    except CalamineError as error:
        raise InputError(f"it is not a whole workbook ({error})") from None
    tops = {name: _as_text(rows[:SAMPLE_ROWS]) for name, rows in sheets.items()}
    tops = {name: rows for name, rows in tops.items() if not all(map(is_blank, rows))}
    if not tops:
        raise InputError("it is empty")
    tables = [name for name in tops if holds_table(tops[name])]
    chosen = max(tables or tops, key=lambda name: len(sheets[name]))
    source = _read_sheet(_as_text(sheets[chosen]), margins[chosen], options)
    # A sheet's name can give the unit, as a title can.
    source = replace(source, preamble=f"{source.preamble}\n{chosen}")
    del tops[chosen]
    header = plain_names(list(source.frame))
    for name, rows in tops.items():
        is_longer = len(sheets[name]) > max(len(sheets[chosen]), SAMPLE_ROWS)
        if name in tables or is_longer or header in map(plain_names, rows):
            raise several_tables([chosen, name])
    if tops:
        return source.noting(f"read the sheet {chosen!r}, and not {listing(map(repr, tops))}")
    return source


def _read_sheet(rows: list[list[str]], margin: int, options: Options) -> Source:
    """The sheet has a ``margin`` of empty rows above ``rows``, and ``skip`` counts them too."""
    lines = [" ".join(row).strip() for row in rows[:SAMPLE_ROWS]]
    formats = options.for_lines(lines)
    start = stated_by(formats, "skip") or 0
    if mark := stated_by(formats, "starts_after"):
        start += next(number for number, line in enumerate(lines, 1) if mark in line)
    else:
        start = max(start - margin, 0)
    if all(map(is_blank, sample := rows[start : start + SAMPLE_ROWS])):
        raise InputError("it is empty")
    top = find_top(sample, formats, options.known_names)
    data, end, is_inside = [], stated_by(formats, "ends_before"), True
    for row in rows[start + top.first_data :]:
        is_inside = not (end and row[0].startswith(end)) and (is_inside or row == top.names)
        data += [row] * is_inside
    columns = [
        pa.array([(row[n] if n < len(row) else "") or None for row in data], pa.large_string())
        for n in range(len(top.names))
    ]
    preamble = "\n".join(lines[: start + top.header])
    return text_table(top, columns, preamble, "", formats, options.decimal_mark)


def _as_text(rows: list[list]) -> list[list[str]]:
    return [[_spell(cell) for cell in row] for row in rows]


def _spell(cell: object) -> str:
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e17:
        return str(int(cell))
    return str(cell)
