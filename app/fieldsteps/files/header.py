"""Finding the header among a file's first rows: below any title, and above any row of units."""

import re
from collections import Counter
from collections.abc import Sequence

from fieldsteps.errors import InputError, listing
from fieldsteps.files.missing import MISSING

Row = Sequence[str]

#: The header is looked for among this many rows, comments aside.
SAMPLE_ROWS = 200
#: More rows than this that look like the data are data, never details in a title block.
_MOST_DETAILS = 2
_MOST_COLUMNS_JUDGED = 100
_KEY_NAME = re.compile(r"(?i)^(date|datum|time)|(^|[-_ ])id$")
_VALUE = re.compile(r"[-+−]?[.,]?\d[-+\d.,:/ eETZ]*([AaPp][Mm])?")
#: What a row of units has under a column of text: a rule, brackets, a type, or USGS's ``15s``.
_NO_UNIT = re.compile(
    r"(?i)[-=_# ]*|n/?a|[(\[].*[)\]]|\d*[sdn]|text|string|id|name|units?|unitless|[ymdhs/.: -]+"
)


def is_blank(row: Row) -> bool:
    return not any(cell.strip() for cell in row)


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith("#")


def plain_names(row: Row) -> list[str]:
    return [cell.strip(" #\ufeff").lower() for cell in row]


def is_key_name(cell: str) -> bool:
    return _KEY_NAME.search(cell.strip()) is not None


def usual_width(rows: Sequence[Row]) -> int:
    """The number of cells in the rows of data."""
    widths = Counter(len(row) for row in _body(rows))
    return max(widths, key=lambda width: (widths[width], width))


def find_header(rows: Sequence[Row]) -> int | None:
    """The number of the row that has names over the columns of numbers and dates, if one has."""
    width, valued = usual_width(rows), _valued_columns(rows)
    filled = max(_extent(row) for row in _body(rows) if len(row) == width)

    # A first column of dates or row numbers often has no name.
    wanted = [column for column in valued if column > 0] or valued or range(filled)
    wanted = wanted[:: len(wanted) // _MOST_COLUMNS_JUDGED + 1]

    def could_be_header(row: Row) -> bool:
        # R gives its column of row names no place in the header.
        cells = ["", *row] if len(row) == width - 1 else row
        covered = sum(column < len(cells) and _is_name(cells[column]) for column in wanted)
        return (
            2 * covered > len(wanted)
            and filled - 1 <= _extent(row) <= width
            and not (row[0].rstrip().endswith(":") or _is_value(row[0]))
        )

    candidates = [number for number, row in enumerate(rows) if row and could_be_header(row)]
    if not candidates:
        return None
    header = candidates[0]
    for later in candidates[1:]:
        between = rows[header + 1 : later]
        data_rows = sum(
            len(row) == width and all(_is_value(row[column]) for column in valued)
            for row in between
        )
        is_repeat = plain_names(rows[later]) == plain_names(rows[header])
        if data_rows > _MOST_DETAILS or (is_repeat and not is_comment(rows[header])):
            break
        is_title = is_comment(rows[header]) or len(rows[header]) < len(rows[later]) == width
        set_apart = between and is_blank(between[-1])
        has_key = any(map(is_key_name, rows[later])) and not any(map(is_key_name, rows[header]))
        if valued and (is_title or set_apart or has_key):
            header = later
    return header


def require_header(rows: Sequence[Row]) -> int:
    """The header's number. Its names may be numbers, such as years, if they count up."""
    if (header := find_header(rows)) is not None:
        return header
    width = usual_width(rows)
    header = next(n for n, row in enumerate(rows) if not is_blank(row) and len(row) == width)
    first, *others = (cell.strip() for cell in rows[header])
    counts_up = len(others) > 2 and all(map(str.isdecimal, others))
    counts_up = counts_up and [int(n) - int(others[0]) for n in others] == [*range(len(others))]
    if _valued_columns(rows) and first and not is_key_name(first) and not counts_up:
        raise InputError(
            f"it has no header: its first row ({listing(rows[header], 4)}) holds values. Add a "
            "row that names the columns"
        )
    return header


def rows_of_units(rows: Sequence[Row], header: int) -> list[int]:
    """The rows just under the header that describe the columns and hold no values."""
    valued, found = _valued_columns(rows[header:]), []
    for number in range(header + 1, len(rows) - 1):
        row = rows[number]
        if is_blank(row):
            continue
        text = [cell.strip() for column, cell in enumerate(row) if column not in valued]
        if not valued or any(map(_is_value, row)) or not all(map(_NO_UNIT.fullmatch, text)):
            break
        found.append(number)
    return found


def holds_table(rows: Sequence[Row]) -> bool:
    """Whether these rows have a header over a column that is all numbers or dates."""
    if all(map(is_blank, rows)) or (header := find_header(rows)) is None:
        return False
    skipped = rows_of_units(rows, header)
    data = [row for n, row in enumerate(rows) if n > header and n not in skipped]
    columns = [[cell for cell in cells if _is_filled(cell)] for cells in zip(*data, strict=False)]
    return any(len(cells) > 1 and all(map(_is_value, cells)) for cells in columns)


def column_names(header: Row, width: int) -> list[str]:
    """Trim the names, and call a nameless column what pandas does."""
    cells = [re.sub(r"^# *(?=\w)", "", header[0]), *header[1:], *[""] * width][:width]
    names = [cell.strip() or f"Unnamed: {column}" for column, cell in enumerate(cells)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {listing(map(repr, repeated))}")
    return names


def _body(rows: Sequence[Row]) -> list[Row]:
    """The later half of the rows, which are surely data."""
    filled = [row for row in rows if not is_blank(row)]
    plain = [row for row in filled if not is_comment(row)]
    filled = plain if len(plain) > 1 else filled
    return filled[len(filled) // 2 :]


def _valued_columns(rows: Sequence[Row]) -> list[int]:
    body = _body(rows)
    counts = Counter(column for row in body for column, cell in enumerate(row) if _is_value(cell))
    return [column for column, count in counts.items() if 2 * count >= len(body)]


def _extent(row: Row) -> int:
    return max((column + 1 for column, cell in enumerate(row) if cell.strip()), default=0)


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell.strip()) is not None


def _is_filled(cell: str) -> bool:
    return cell.strip().lower() not in MISSING


def _is_name(cell: str) -> bool:
    return _is_filled(cell) and not _is_value(cell)
