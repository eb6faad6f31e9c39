"""Reading delimited text, with every cell kept as it was typed."""

import csv
import gzip
import io
import math
import re
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fieldsteps.errors import InputError, counted
from fieldsteps.files.arrow import open_for_arrow
from fieldsteps.files.header import (
    SAMPLE_ROWS,
    Row,
    find_header,
    is_blank,
    is_comment,
    is_key_name,
    require_header,
    rows_of_units,
    usual_width,
)
from fieldsteps.files.source import Source
from fieldsteps.files.text_table import text_table

MOST_BYTES = 4 * 2**30
# The comma comes last, since it also turns up inside the numbers of the other kinds.
_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
#: A letter of UTF-8, or three accented ones in a row, as another alphabet has when read as cp1252.
_NOT_WESTERN = re.compile(rb"[\xc2-\xd7][\x80-\xbf]|[\xe0-\xff][\x80-\xff]{2}|[\xc0-\xff]{3}")
_SAMPLE_BYTES = 2**22
_SPACED_TIME = r"(?<!\S)\d+[-/.]\d+[-/.]\d+ \d\d?:\d\d[:.\d]*(?!\S)"


def read_delimited(path: Path, encoding: str | None = None) -> Source:
    """Read CSV and its relatives, plain or gzipped."""
    data = _read_bytes(path)
    # Plain ASCII needs no decoding. UTF-16 can pass for it, but is full of zeros.
    is_plain = encoding is None and data.isascii() and b"\0" not in data[:4096]
    data, warnings = (data, []) if is_plain else _as_utf8(data, encoding)
    lines = _first_lines(data)
    if _has_spaces_in_times(lines):
        data, is_plain = re.sub(_SPACED_TIME.encode(), rb'"\g<0>"', data), False
        lines = _first_lines(data)
    if not "".join(lines).translate(dict.fromkeys(map(ord, _SEPARATORS + '"'))).strip():
        raise InputError("it is empty")
    separator = _choose_separator(lines)
    rows, row_ends = _split(lines, separator)
    header = require_header(rows)
    units = rows_of_units(rows, header)
    width = usual_width(rows[header:])
    if not is_blank(rows[header][width:]):
        width = len(rows[header])  # the rows are short, which the parser reports
    title = lines[: row_ends[header - 1]] if header else []
    first_data = row_ends[max([header, *units])]
    start = len("".join(lines[:first_data]).encode())
    top = {line.rstrip("\r\n") for line in lines[:first_data]}
    line_end = b"\r" if lines[0].endswith("\r") else b"\n"
    # Fewer rows than lines mean that some quoted cell spans lines.
    most_rows = data.count(line_end, 0, -1) + 1 - first_data if b'"' in data else 0
    if separator == " ":
        body = pa.BufferReader(_single_spaced(memoryview(data)[start:]))
        top = {" ".join(line.split()) for line in top}
    else:
        # Reading the file again spares holding it beside its columns.
        is_as_stored = is_plain and path.suffix.lower() != ".gz"
        body = open_for_arrow(path) if is_as_stored else pa.BufferReader(data)
        body.seek(start)
    del data
    with body:
        columns, comments = _parse_body(body, separator, width, top)
    if len(columns[0]) < most_rows:
        _refuse_swallowed_rows(columns, separator)
    del body
    pa.default_memory_pool().release_unused()
    top_rows = [rows[number] for number in [header, *units]]
    if len(rows[header]) == width - 1 and columns[-1].null_count < len(columns[-1]):
        _require_row_names(rows[header], columns[0], lines[first_data:])
        top_rows = [["", *row] for row in top_rows]
    if comments:
        warnings.append(f"left out {counted(comments, 'line')} of comment among its rows")
    source = text_table(top_rows[0], top_rows[1:], columns, "".join(title), separator)
    return source.noting(*warnings)


def _read_bytes(path: Path) -> bytes:
    size, read = path.stat().st_size, path.read_bytes
    if path.suffix.lower() == ".gz":
        unzipped = io.BytesIO()
        with gzip.open(path) as file:
            while unzipped.tell() <= MOST_BYTES and unzipped.write(file.read(2**24)):
                pass
        size, read = unzipped.tell(), unzipped.getvalue
    refuse_too_large(size)
    return read()


def refuse_too_large(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"it holds more than {MOST_BYTES >> 30} GiB. Split it or use Parquet")


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[str]]:
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff").encode(), []
        except UnicodeError as error:
            raise InputError(
                f"it is not {encoding}, as the setting encoding says ({error})"
            ) from None
    # Judging by the look of a longer chunk, it can prefer cp1252 for valid UTF-8.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS
    ).best()
    if match is None or "\0" in str(match)[:4096]:
        raise InputError(
            "it is not text in UTF-8, UTF-16 or cp1252. Set encoding or, if it is another kind of "
            "file, give it its extension"
        )
    if match.encoding != "cp1252":
        return data if match.encoding == "utf_8" and not match.bom else str(match).encode(), []
    if _NOT_WESTERN.search(data):
        raise InputError(
            "it is in another encoding than UTF-8 or cp1252, or mixes them. Set encoding (such as "
            "cp1251), or save it as UTF-8"
        )
    return str(match).encode(), ["was read as cp1252. If its names look wrong, set encoding"]


def _first_lines(data: bytes) -> list[str]:
    text = io.TextIOWrapper(io.BytesIO(data[:_SAMPLE_BYTES]), "utf-8", "ignore", newline="")
    lines, plain = [], 0
    for line in text:
        # A lone quotation mark in a comment would swallow the header.
        is_note = line.startswith("#")
        lines.append(line.replace('"', "'") if is_note and line.count('"') % 2 else line)
        plain += not is_note
        if plain == SAMPLE_ROWS or len(lines) == 20 * SAMPLE_ROWS:
            break
    return lines


def _has_spaces_in_times(lines: list[str]) -> bool:
    """Whether spaces part the cells, and also a date from its time under one name, as R writes."""
    plain = [line for line in lines if line.strip() and not line.startswith("#")]
    if len(plain) < 2 or any(separator in plain[0] + plain[-1] for separator in _SEPARATORS):
        return False
    names = plain[0].replace('"', "").lower().split()
    if {"date", "time"} <= set(names) or len(names) >= len(plain[-1].split()):
        return False
    joined, times = re.subn(_SPACED_TIME, "time", plain[-1])
    return times > 0 and len(joined.split()) - len(names) in (0, 1)


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows in these lines, and the line on which each ends."""
    csv.field_size_limit(max(csv.field_size_limit(), _SAMPLE_BYTES))  # polygons as text are long
    if separator == " ":
        lines = [re.sub(r"^#\s+", "#", line.strip().replace("\t", " ")) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered = [(row, reader.line_num) for row in reader]
    return [row for row, _ in numbered], [end for _, end in numbered]


def _choose_separator(lines: list[str]) -> str:
    def fitness(separator: str) -> tuple[bool, bool, float, int]:
        rows, _ = _split(lines, separator)
        if (width := usual_width(rows)) == 1:
            return False, False, 0.0, 0
        header = find_header(rows)
        below = rows if header is None else rows[header + 1 :]
        table = [row for row in below if not is_blank(row) and not is_comment(row)]
        fits = header is not None and len(rows[header]) > 1
        even = sum(len(row) == width for row in table) / max(len(table), 1)
        return True, fits, even, len(table)

    scores = {separator: fitness(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    # Spaces turn up in every kind of table, so they part the cells only where nothing else does.
    if not scores[best][1]:
        _, fits, even, _ = fitness(" ")
        if fits and even > 0.9:
            return " "
    return best


def _single_spaced(body: memoryview) -> bytes:
    """Columns that were lined up with spaces, with one space between them."""
    pieces = bytes(body).split(b'"')
    pieces[::2] = [re.sub(rb"[ \t]{2,}|\t", b" ", outside) for outside in pieces[::2]]
    text = b'"'.join(pieces).replace(b"\n ", b"\n").replace(b" \r", b"\r").replace(b" \n", b"\n")
    return text.strip(b" ")


def _require_row_names(header: Row, first: pa.Array, lines: list[str]) -> None:
    """A header that is one name short is R's, if the first column is how R writes row names."""
    is_quoted = all(line.startswith('"') for line in lines[:1])
    numbers = [str(number) for number in range(1, min(len(first), SAMPLE_ROWS) + 1)]
    counts_rows = first[:SAMPLE_ROWS].to_pylist() == numbers and not is_key_name(header[0])
    if not (counts_rows or (is_quoted and pc.count_distinct(first).as_py() == len(first))):
        raise InputError(
            f"the header has {len(header)} names but the rows have {len(header) + 1} cells. Name "
            "every column"
        )


def _parse_body(
    body: pa.NativeFile, separator: str, width: int, top: set[str]
) -> tuple[list[pa.Array], int]:
    """The columns, and the number of comments: lines that start with #, or repeat the ``top``."""
    if body.tell() == body.size():
        return [pa.array([], pa.large_string())] * width, 0
    faulty, comments = [], []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip(" \t\x1a"):  # old loggers end with Ctrl-Z
            return "skip"
        is_note = row.text.startswith("# " if 2 * row.actual_columns > width else ("#", "%", "//"))
        if is_note or row.text in top:
            comments.append(row)
            return "skip"
        faulty.append(row)
        return "error"

    names = [str(column) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=names, block_size=_SAMPLE_BYTES),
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
    except pa.ArrowInvalid:
        if not faulty:
            raise
        raise InputError(
            f"the row {faulty[0].text[:120]!r} has {faulty[0].actual_columns} cells where the "
            f"table has {width}. Complete or remove that row; if it is the last, the file may "
            "have been cut short"
        ) from None
    # A row that was commented out has as many cells as the others.
    is_note = pc.starts_with(table.column(0), "# ").fill_null(False)
    if 0 < 2 * (notes := pc.sum(is_note).as_py() or 0) < len(table):
        return table.filter(pc.invert(is_note)).columns, len(comments) + notes
    return table.columns, len(comments)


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
