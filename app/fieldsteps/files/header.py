"""Finding the header among a file's first rows, below any title."""

import re
from collections import Counter
from collections.abc import Sequence

from fieldsteps.errors import InputError, listing
from fieldsteps.files.missing import MISSING

Row = Sequence[str]

#: The header is looked for among this many rows.
SAMPLE_ROWS = 200
#: More rows than this that look like the data are data, never details in a title block.
_MOST_DETAILS = 2
_KEY_NAME = re.compile(r"(?i)^(date|datum|time)|(^|[-_ ])id$")
_VALUE = re.compile(r"[-+−]?[.,]?\d[-+\d.,:/ eETZ]*([AaPp][Mm])?")


def is_blank(row: Row) -> bool:
    return not any(cell.strip() for cell in row)


def same_names(one: Row, other: Row) -> bool:
    return [cell.strip().lower() for cell in one] == [cell.strip().lower() for cell in other]


def usual_width(rows: Sequence[Row]) -> int:
    """The number of cells in the rows of data."""
    widths = Counter(len(row) for row in _body(rows))
    return max(widths, key=lambda width: (widths[width], width))


def find_header(rows: Sequence[Row]) -> int | None:
    """The number of the row that has names over the columns of numbers and dates, if one has."""
    width, body = usual_width(rows), _body(rows)
    counts = Counter(column for row in body for column, cell in enumerate(row) if _is_value(cell))
    valued = [column for column, count in counts.items() if 2 * count >= len(body)]
    filled = max(_extent(row) for row in body if len(row) == width)

    def could_be_header(row: Row) -> bool:
        named = {column for column, cell in enumerate(row) if _is_name(cell)}
        # A first column of dates or row numbers often has no name.
        wanted = [column for column in valued if column > 0] or valued or range(filled)
        covered = sum(column in named for column in wanted)
        return (
            2 * covered > len(wanted)
            and filled - 1 <= _extent(row) <= width
            and not (row[0].rstrip().endswith(":") or _is_value(row[0]))
        )

    candidates = [number for number, row in enumerate(rows) if row and could_be_header(row)]
    if not candidates:
        return None
    header = candidates[0]
    for later in candidates[1:] if valued else []:
        between = rows[header + 1 : later]
        data_rows = sum(
            len(row) == width and all(_is_value(row[column]) for column in valued)
            for row in between
        )
        if data_rows > _MOST_DETAILS or same_names(rows[later], rows[header]):
            break
        set_apart = (between and is_blank(between[-1])) or rows[header][0].startswith("#")
        if set_apart or (_has_key_name(rows[later]) and not _has_key_name(rows[header])):
            header = later
    return header


def header_or_first_row(rows: Sequence[Row]) -> int:
    header = find_header(rows)
    return next(n for n, row in enumerate(rows) if not is_blank(row)) if header is None else header


def column_names(header: Row, width: int) -> list[str]:
    """Trim the names, and call a nameless column what pandas does."""
    cells = [*header, *[""] * width][:width]
    names = [cell.strip() or f"Unnamed: {column}" for column, cell in enumerate(cells)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {listing(map(repr, repeated))}")
    return names


def _body(rows: Sequence[Row]) -> list[Row]:
    filled = [row for row in rows if not is_blank(row)]
    return filled[len(filled) // 2 :]


def _extent(row: Row) -> int:
    return max((column + 1 for column, cell in enumerate(row) if cell.strip()), default=0)


def _has_key_name(row: Row) -> bool:
    return any(_KEY_NAME.search(cell.strip()) for cell in row)


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell.strip()) is not None


def _is_name(cell: str) -> bool:
    return cell.strip().lower() not in MISSING and not _is_value(cell)
