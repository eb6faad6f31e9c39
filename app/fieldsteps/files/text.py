"""Reading delimited text and spreadsheets, with every cell kept as text."""

import csv
import gzip
import io
import math
from datetime import date, time
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fieldsteps.errors import InputError
from fieldsteps.files.cells import TEXT
from fieldsteps.files.header import (
    SAMPLE_ROWS,
    column_names,
    find_header,
    header_or_first_row,
    is_blank,
    same_names,
    usual_width,
)
from fieldsteps.files.numbers import respell_decimal_commas

MOST_BYTES = 4 * 2**30
# The comma comes last, since it also turns up inside the numbers of the other kinds.
_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SAMPLE_BYTES = 2**22


def read_delimited(path: Path) -> pd.DataFrame:
    """Read CSV and its relatives, plain or gzipped."""
    data = _read_utf8(path)
    sample = io.TextIOWrapper(io.BytesIO(data[:_SAMPLE_BYTES]), "utf-8", "ignore", newline="")
    lines = list(islice(sample, SAMPLE_ROWS))
    if not "".join(lines).translate(dict.fromkeys(map(ord, _SEPARATORS + '"'))).strip():
        raise InputError("it is empty")
    separator = _choose_separator(lines)
    rows, row_ends = _split(lines, separator)
    header = header_or_first_row(rows)
    width = usual_width(rows[header:])
    if not is_blank(rows[header][width:]):
        width = len(rows[header])  # the rows are short, which the parser reports
    body_start = len("".join(lines[: row_ends[header]]).encode())
    columns = _parse_body(pa.py_buffer(data)[body_start:], separator, width)
    line_end = b"\r" if lines[0].endswith("\r") else b"\n"
    if data.count(line_end, body_start, -1) >= len(columns[0]):  # more lines than rows
        _refuse_swallowed_rows(columns, separator)
    del data
    pa.default_memory_pool().release_unused()
    if len(rows[header]) == width - 1 and columns[-1].null_count < len(columns[-1]):
        raise InputError(
            f"the header has {width - 1} names but the rows have {width} cells. Name every column "
            "(from R, write with row.names = FALSE)"
        )
    names, doubtful = column_names(rows[header], width), set[int]()
    if separator != ",":
        columns, doubtful = respell_decimal_commas(columns, comma_is_usual=separator == ";")
    frame = _frame(names, columns)
    if doubtful:
        frame.attrs["doubtful_numbers"] = [names[column] for column in sorted(doubtful)]
    return frame


def read_spreadsheet(path: Path) -> pd.DataFrame:
    """Read the longest sheet of a workbook; the others are usually notes."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise InputError(f"it is not a whole workbook ({error})") from None
    longest = max(sheets, key=lambda name: len(sheets[name]))
    rows = [[_spell(cell) for cell in row] for row in sheets[longest]]
    if all(is_blank(row) for row in rows):
        raise InputError("it is empty")
    header = header_or_first_row(rows[:SAMPLE_ROWS])
    for name, sheet in sheets.items():
        tops = [[_spell(cell) for cell in row] for row in sheet[:SAMPLE_ROWS]]
        is_table = len(sheet) > 20 and len(sheet[0]) > 2
        if name != longest and (any(same_names(row, rows[header]) for row in tops) or is_table):
            raise InputError(
                f"the sheets {longest!r} and {name!r} both hold a table. Save each table that "
                "you need as a file of its own"
            )
    columns = [
        pa.array([row[column] or None for row in rows[header + 1 :]], pa.large_string())
        for column in range(len(rows[header]))
    ]
    return _frame(column_names(rows[header], len(columns)), columns)


def _read_utf8(path: Path) -> bytes:
    size = path.stat().st_size
    if path.suffix.lower() == ".gz":
        unzipped = io.BytesIO()
        with gzip.open(path) as file:
            while unzipped.tell() <= MOST_BYTES and unzipped.write(file.read(2**24)):
                pass
        size, read = unzipped.tell(), unzipped.getvalue
    else:
        read = path.read_bytes
    if size > MOST_BYTES:
        raise InputError(
            f"it holds more than {MOST_BYTES >> 30} GiB of text. Split it or use Parquet"
        )
    # Left to rank them, the library can prefer cp1252 for valid UTF-8 with a few odd characters.
    matches = charset_normalizer.from_bytes(
        read(), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match)[:4096]:
        raise InputError("it is not text. If it is another kind of file, give it its extension")
    return bytes(match.raw) if match.encoding == "utf_8" and not match.bom else str(match).encode()


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows in these lines, and the line on which each ends."""
    csv.field_size_limit(max(csv.field_size_limit(), _SAMPLE_BYTES))  # polygons as text are long
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered = [(row, reader.line_num) for row in reader]
    return [row for row, _ in numbered], [end for _, end in numbered]


def _choose_separator(lines: list[str]) -> str:
    def fitness(separator: str) -> tuple[bool, bool, float, int]:
        rows, _ = _split(lines, separator)
        if (width := usual_width(rows)) == 1:
            return False, False, 0.0, 0
        header = find_header(rows)
        table = [row for row in rows[header:] if not is_blank(row)]
        fits = header is not None and len(rows[header]) > 1
        return True, fits, sum(len(row) == width for row in table) / len(table), len(table)

    return max(_SEPARATORS, key=fitness)


def _parse_body(body: pa.Buffer, separator: str, width: int) -> list[pa.Array]:
    if body.size == 0:
        return [pa.array([], pa.large_string())] * width
    faulty = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        is_comment = row.text.startswith("#") and 2 * row.actual_columns <= width
        if is_comment or not row.text.replace(separator, "").strip():
            return "skip"
        faulty.append(row)
        return "error"

    names = [str(column) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_SAMPLE_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        if not faulty:
            raise
        raise InputError(
            f"the row {faulty[0].text[:120]!r} has {faulty[0].actual_columns} cells where the "
            f"table has {width}. Complete or remove that row; if it is the last, the file may "
            "have been cut short"
        ) from None
    return table.columns


def _refuse_swallowed_rows(columns: list[pa.Array], separator: str) -> None:
    """A quotation mark that is never closed makes one cell of all the rows up to the next."""
    for column in columns:
        for cell in column.filter(pc.match_substring_regex(column, "[\r\n]")):
            first, *others = cell.as_py().splitlines()
            for line in others:
                if line.count(separator) >= len(columns) - 1 and any(map(str.isdigit, line)):
                    raise InputError(
                        f"the quotation mark before {first[:40]!r} is not closed, so that cell "
                        f"runs on into the row {line[:80]!r}. Close or remove it"
                    )


def _frame(names: list[str], columns: list[pa.Array]) -> pd.DataFrame:
    """Assemble the table without its empty rows and its empty, nameless columns."""
    table = pa.table(
        {
            name: column
            for name, column in zip(names, columns, strict=True)
            if column.null_count < len(column) or not name.startswith("Unnamed: ")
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


def _spell(cell: object) -> str:
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e17:
        return str(int(cell))
    return str(cell)
