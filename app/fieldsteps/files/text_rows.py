"""Splitting the rows under a header into columns, whatever the length of each row."""

import csv
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fieldsteps.errors import InputError, counted
from fieldsteps.files.header import Top, is_captioned, is_filled, is_remark, is_value

_BLOCK_BYTES = 2**22


def parse_rows(
    body: pa.NativeFile, separator: str, top: Top, above: Sequence[str], ends_abruptly: bool
) -> tuple[list[pa.Array], list[str]]:
    """The columns, and notes for the user. Comments and repeats of the lines ``above`` go."""
    start, width = body.tell(), len(top.names)
    if start == body.size():
        return [pa.array([], pa.large_string())] * width, []
    repeats = {" ".join(line.split()) for line in above}
    uneven: list[pyarrow.csv.InvalidRow] = []

    def is_comment(row: pyarrow.csv.InvalidRow) -> bool:
        marks = "# " if 2 * row.actual_columns > width else ("#", "%", "//")
        return row.text.startswith(marks) or " ".join(row.text.split()) in repeats

    def is_empty(row: pyarrow.csv.InvalidRow) -> bool:
        return not row.text.replace(separator, "").strip(" \t\x1a")  # old loggers end with Ctrl-Z

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip" if row.number or is_empty(row) or is_comment(row) else "error"

    def parse(use_threads: bool) -> pa.Table:
        names = [str(column) for column in range(width)]
        return pyarrow.csv.read_csv(
            pa.BufferReader(whole) if not use_threads else body,
            pyarrow.csv.ReadOptions(
                use_threads=use_threads, block_size=_BLOCK_BYTES, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,  # decoding has checked it
            ),
        )

    try:
        table = parse(use_threads=True)
    except pa.ArrowInvalid:
        if not uneven:
            raise
        # Only on one thread does Arrow number the rows that it skips.
        whole, uneven = body.read_at(body.size() - start, start), []
        table = parse(use_threads=False)
    comments = sum(is_comment(row) and not is_empty(row) for row in uneven)
    notes: list[str] = []
    if ragged := [row for row in uneven if not is_empty(row) and not is_comment(row)]:
        total = len(table) + len(uneven)
        more, notes = _evened_rows(ragged, separator, top, total if ends_abruptly else None)
        even = np.delete(np.arange(total), [row.number - 1 for row in uneven])
        order = np.argsort(np.append(even, [row.number - 1 for row in ragged]))
        table = pa.concat_tables([table, more], promote_options="default").take(order)
    # A row that was commented out has as many cells as the others.
    is_note = pc.starts_with(table.column(0), "# ").fill_null(False)
    if 0 < 2 * (count := pc.sum(is_note).as_py() or 0) < len(table):
        table, comments = table.filter(pc.invert(is_note)), comments + count
    if comments:
        notes.append(f"left out {counted(comments, 'line')} of comment among its rows")
    return table.columns, notes


def _evened_rows(
    rows: list[pyarrow.csv.InvalidRow], separator: str, top: Top, unended: int | None
) -> tuple[pa.Table, list[str]]:
    """Rows of other lengths as a table, and notes. Row ``unended`` has no line end."""
    cells = [_evened(row.text, separator, top) for row in rows]
    short = [
        row
        for row, its_cells in zip(rows, cells, strict=True)
        if row.actual_columns < len(top.names) and not is_remark(its_cells, top.valued)
    ]
    if [row.number for row in short] == [unended]:
        raise InputError(
            f"its last row, {short[0].text[:120]!r}, is incomplete, so the file may have been "
            "cut short. Complete or remove that row"
        )
    notes = []
    if short:
        notes.append(f"has {counted(len(short), 'short row')}, whose last cells count as empty")
    if long := sum(bool(row[-1]) for row in cells):
        notes.append(f"has {counted(long, 'long row')}, whose last cells are in a column apart")
    columns = {
        str(number): pa.array([cell or None for cell in column], pa.large_string())
        for number, column in enumerate(zip(*cells, strict=True))
    }
    return pa.table(columns), notes


def _evened(text: str, separator: str, top: Top) -> list[str]:
    """A row's cells for each column and for one more, where only one reading is possible."""
    cells, width = next(csv.reader([text], delimiter=separator)), max(len(top.names), top.room)
    fits = len(cells) <= width and separator != " "
    if not fits and (is_remark(cells, top.valued) or (0 in top.valued and is_captioned(cells))):
        cells = [text]
    elif not fits:
        surplus = separator.join(cells[width:]).strip(separator + " ")
        # Unless every number is still in its column, a separator may have split one.
        is_aligned = len(cells) > width and all(
            is_value(cell) == (column in top.valued) or not is_filled(cell)
            for column, cell in enumerate(cells[:width])
        )
        may_be_digits = width - 1 in top.valued and surplus[:1].isdigit()
        if not is_aligned or may_be_digits or (surplus and not top.valued):
            raise InputError(
                f"the row {text[:120]!r} has {len(cells)} cells where the table has {width}. Mend "
                "that row or, if the table ends above it, give ends_before in the setting format"
            )
        cells[width:] = [surplus]
    return cells + [""] * (width + 1 - len(cells))


def with_lone_quotes_as_text(data: bytes, separator: str, first_lines: list[str]) -> bytes | None:
    """The file with its lone quotation marks quoted, if one of them would swallow rows."""
    mark, lines = re.escape(separator).encode(), data.splitlines(keepends=True)
    separators = min(line.count(separator) for line in first_lines[len(first_lines) // 2 :][:5])
    opening = re.compile(rb'(^|%s)"([^"%s\r\n]*)(?=[^"]*$)' % (mark, mark))
    is_inside, is_mended = False, False
    for number in (n for n, line in enumerate(lines) if line.count(b'"') % 2):
        if is_inside or not re.search(rb'(^|%s)"' % mark, lines[number]):
            is_inside = False
            continue
        # What follows in a note of several lines is words. After a lone mark it is a row.
        following = b"".join(lines[number + 1 : number + 2]).partition(b'"')[0]
        has_cells = len(re.findall(mark, following)) >= max(separators, 1)
        is_row = (has_cells and re.search(rb"\d", following)) or number + 1 == len(lines)
        is_inside = not is_row
        if is_row:
            lines[number], count = opening.subn(rb'\1"""\2"', lines[number], count=1)
            is_mended |= count > 0
    return b"".join(lines) if is_mended else None
