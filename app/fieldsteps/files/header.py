"""Finding where a table starts and ends: its header below any title, its units, and any footer."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.formats import Format, stated_by
from fieldsteps.files.missing import MISSING
from fieldsteps.files.names import MONTH_NAMES, NAMES, name_key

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
#: A day or a month, in digits or with the month's name.
_DATE = re.compile(
    r"(?i)\d{1,4}([-/.])\d\d?\1\d+.*|(19|20)\d\d[-/](0\d|1[0-2])|\d\d?/(19|20)\d\d"
    rf"|(\d+[-/. ]*)?({'|'.join(MONTH_NAMES)})[-/. ]+\d\d.*"
)
_TIME_NAMES = set(map(name_key, [*NAMES["time"]["usual"], *NAMES["date_parts"]["year"]]))
#: A label, or a closing line such as ``(12 rows)``.
_NOTE = re.compile(r":(?!\S)|^\W|^(END|EOF)\b")
_STATISTIC = re.compile(
    r"(?i)(grand |\d{4} )?((total|sum|mean|average|avg|median|min|max|count|std)\w{0,4}|n|sd)\b.*"
)
#: A line that says when the file was made. It has a date, and is still no row of data.
_STAMP = re.compile(r"(?i)(\w+ )?(exported|generated|downloaded|printed|created|retrieved)\b.*")


class Top(NamedTuple):
    """The head of a table."""

    #: A name, perhaps empty, for each column.
    names: list[str]
    units: list[Row]
    #: The rows on which the header and the data start.
    header: int
    first_data: int
    #: The columns that hold numbers or dates.
    valued: list[int]
    #: The header's cells, with any nameless last ones that most rows leave off.
    room: int = 0
    #: The lines above the table that were left out, though they might be part of it.
    passed_over: Sequence[Row] = ()


class NoHeaderError(InputError):
    """A table whose columns have no names. ``format`` is a declaration that gives them some."""

    def __init__(self, message: str, format: Format) -> None:
        super().__init__(message)
        self.format = format


def is_blank(row: Row) -> bool:
    return not any(cell.strip() for cell in row)


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith("#")


def plain_names(row: Row) -> list[str]:
    return [cell.strip(" #\ufeff").lower() for cell in row]


def usual_width(rows: Sequence[Row]) -> int:
    """The number of cells in the rows of data."""
    widths = Counter(len(row) for row in _body(rows))
    return max(widths, key=lambda width: (widths[width], width))


def find_top(
    rows: Sequence[Row],
    formats: Sequence[Format],
    known: Collection[str],
    separator: str = "",
    is_quoted: bool = False,
) -> Top:
    """``formats`` may name the columns, or put the header first. ``known`` are the usual names."""
    is_placed = any(format.starts_after or format.skip is not None for format in formats)
    top_row = next(number for number, row in enumerate(rows) if not is_blank(row))
    header = top_row if is_placed else _recognised(rows, formats)
    if end := stated_by(formats, "ends_before"):
        below = range((header or top_row) + 1, len(rows))
        rows = rows[: next((n for n in below if "".join(rows[n][:1]).startswith(end)), len(rows))]
    width, valued = usual_width(rows), _valued_columns(rows)
    full = [n for n, row in enumerate(rows) if len(row) == width and not is_blank(row)]
    # A spreadsheet pads its title with empty cells.
    first = next((n for n in full if _extent(rows[n]) > 1), full[0])
    header = find_header(rows, known) if header is None else header
    is_unique = [rows[n][0] for n in full].count(rows[first][0]) == 1
    if header is None and is_unique and _is_familiar(rows[first][0], known):
        header = first
    if declared := stated_by(formats, "columns"):
        start = top_row if is_placed else _first_data(rows, header, full[0], valued, known)
        above = [row for row in rows[:start] if not is_blank(row) and not is_comment(row)]
        names = [*declared, *[""] * (width - len(declared))]
        return Top(names, [], start, start, valued, passed_over=above)
    if header is None and valued and not _could_be_years(rows[first]):
        raise _no_header(
            f"it has no header: its first row ({listing(rows[first], 4)}) holds values",
            width,
            ". If that row is the header, give the number of lines above it instead: skip = 0",
        )
    header = (first if valued else full[0]) if header is None else header
    units = rows_of_units(rows, header)
    first_data, width = max([header, *units]) + 1, usual_width(rows[header:])
    names, data = [*rows[header]], [row for row in rows[first_data:] if len(row) == width]
    top = [names, *(rows[number] for number in units)]
    if len(names) < width and not all(is_blank(row[len(names) :]) for row in data):
        # The name that is missing may be any column's, unless values pin the others in place.
        is_pinned = 0 in valued or _is_familiar(names[0], known)
        if len(names) == width - 1 and _has_row_names(names, data, is_quoted):
            top = [["", *row] for row in top]
        elif separator == " " or not is_pinned or max(valued, default=width) >= len(names):
            found = f"{counted(len(names), 'name')} ({listing(names, 4)})"
            raise _no_header(f"its header has {found} but its rows have {width} cells", width)
    names = [*top[0], *[""] * width][: max(width, _extent(top[0]))]
    # Where no name is familiar, a full line above the header could as well be the header.
    is_sure = is_placed or any(_is_familiar(name, known) for name in names)
    above = [row for row in rows[:header][-1:] if _extent(row) == width and not is_comment(row)]
    valued = _valued_columns(rows[header:])
    return Top(names, top[1:], header, first_data, valued, len(top[0]), () if is_sure else above)


def _first_data(
    rows: Sequence[Row], header: int | None, full: int, valued: list[int], known: Collection[str]
) -> int:
    """Where the data start, if a format names the columns. ``full`` is the first whole row."""
    if header is not None and valued and not _is_row_of_words(rows, header, valued, known):
        return header + 1
    for number, row in enumerate(rows[:full]):
        if len(row) > 1 and not is_comment(row) and 2 * _values(row, valued) >= len(valued):
            return number
    return full


def _is_row_of_words(
    rows: Sequence[Row], number: int, valued: Sequence[int], known: Collection[str]
) -> bool:
    """Whether a row such as ``Upper,granite,nd,nd`` is data: its words come again, unlike names."""
    row = rows[number]
    codes = [row[n] for n in valued if n < len(row) and _is_name(row[n])]
    below = {cell for other in rows[number + 1 :] if other != row for cell in enumerate(other)}
    recurs = any(_is_name(cell) and (n, cell) in below for n, cell in enumerate(row))
    is_known = any(_is_familiar(cell, known) for cell in row)
    return not is_known and (recurs or len(set(codes)) < len(codes))


def _recognised(rows: Sequence[Row], formats: Sequence[Format]) -> int | None:
    """The first row that is a format's header."""
    for format in (format for format in formats if format.recognised_by):
        for number, row in enumerate(rows):
            if len(row) > 1 and not any(map(is_value, row)) and format.suits_header(row):
                return number
    return None


def _no_header(problem: str, width: int, otherwise: str = "") -> NoHeaderError:
    return NoHeaderError(
        f"{problem}. Name every column, in the file or as columns in the setting format; "
        f"fieldsteps inspect can write that{otherwise}",
        Format(columns=tuple(f"column {n + 1}" for n in range(width))),
    )


def find_header(rows: Sequence[Row], known: Collection[str] = ()) -> int | None:
    """The number of the row that has names over the columns of numbers and dates, if one has."""
    width, valued = usual_width(rows), _valued_columns(rows)
    filled = max(_extent(row) for row in _body(rows) if len(row) == width)

    # A first column of dates or row numbers often has no name.
    wanted = [column for column in valued if column > 0] or valued or range(filled)
    wanted = wanted[:: len(wanted) // _MOST_COLUMNS_JUDGED + 1]

    def familiar(row: Row) -> int:
        return sum(_is_familiar(cell, known) for cell in row)

    def is_data(row: Row) -> bool:
        return len(row) == width and all(is_value(row[column]) for column in valued)

    def could_be_header(row: Row) -> bool:
        if row[0].rstrip().endswith(":") or is_value(row[0]):
            return False
        # R gives its column of row names no place in the header.
        cells = ["", *row] if len(row) == width - 1 else row
        covered = sum(column < len(cells) and _is_name(cells[column]) for column in wanted)
        if 2 * covered > len(wanted) and filled - 1 <= _extent(row) <= width:
            return True
        # Some columns may have no name, and the last may be left off in most rows.
        is_wide = len(row) >= width and covered > 0 and sum(map(_is_name, row)) > 1
        return is_wide and bool(valued) and not any(map(is_value, row))

    candidates = [number for number, row in enumerate(rows) if row and could_be_header(row)]
    if not candidates:
        return None
    header = candidates[0]
    # In a table without a header, a row with words such as "no fix" has data above it.
    if valued and any(map(is_value, rows[header])) and any(map(is_data, rows[:header])):
        return None
    for later in candidates[1:]:
        between, first, second = rows[header + 1 : later], rows[header], rows[later]
        is_repeat = plain_names(second) == plain_names(first) and not is_comment(first)
        if sum(map(is_data, between)) > _MOST_DETAILS or is_repeat or not valued:
            break
        set_apart = is_comment(first) or (
            between and is_blank(between[-1]) and not is_comment(second)
        )
        is_better = familiar(second) > familiar(first) or (
            familiar(second) == familiar(first)
            and (len(first) != len(second) == width or not (between or _is_units(second, valued)))
        )
        if (set_apart or is_better) and (
            is_comment(first) or not _is_row_of_words(rows, later, valued, known)
        ):
            header = later
    return header


def _could_be_years(row: Row) -> bool:
    """Whether a row of numbers is a header after all: they count up, or follow no name."""
    first, *others = (cell.strip() for cell in row)
    counts_up = len(others) > 2 and all(map(str.isdecimal, others))
    counts_up = counts_up and [int(n) - int(others[0]) for n in others] == [*range(len(others))]
    return counts_up or not first


def _has_row_names(header: Row, data: Sequence[Row], is_quoted: bool) -> bool:
    """Whether the first column is R's row names: numbers from 1, or distinct cells in quotes."""
    firsts = [row[0] for row in data]
    counts_rows = firsts == [str(n + 1) for n in range(len(data))] and not _is_key_name(header[0])
    return counts_rows or (is_quoted and len(set(firsts)) == len(firsts))


def rows_of_units(rows: Sequence[Row], header: int) -> list[int]:
    """The rows just under the header that describe the columns and hold no values."""
    valued, found = _valued_columns(rows[header:]), []
    # A column that is mostly empty, as one of dips is beside daily rain, has a unit too.
    if valued:
        dense, below = set(valued), enumerate(zip_longest(*_body(rows[header:]), fillvalue=""))
        valued = [n for n, cells in below if n in dense or not any(map(_is_name, cells))]
    for number in range(header + 1, len(rows) - 1):
        if not is_blank(rows[number]):
            if not _is_units(rows[number], valued):
                break
            found.append(number)
    return found


def _is_units(row: Row, valued: Sequence[int]) -> bool:
    text = [cell.strip() for column, cell in enumerate(row) if column not in valued]
    # A short name such as "Dy" with no values beside it is a row of data.
    is_bare = is_blank([row[n] for n in valued if n < len(row)]) and any(map(str.isalpha, text))
    is_plain = all(map(_NO_UNIT.fullmatch, text)) and not is_bare
    return bool(valued) and not any(map(is_value, row)) and is_plain


def is_remark(row: Row, valued: Sequence[int]) -> bool:
    """Whether a row is words, such as a note on the source, where the others have values."""
    values = _values(row, valued)
    return 2 * values < len(valued) and (values == 0 or is_captioned(row))


def is_captioned(row: Row) -> bool:
    """Whether a row starts like ``Source: `` or ``Total``."""
    return _is_labelled(row) or bool(_STATISTIC.fullmatch(row[0]))


def _values(row: Row, columns: Sequence[int]) -> int:
    return sum(is_value(row[column]) for column in columns if column < len(row))


def footer_length(tail: Sequence[Row], top: Top) -> int:
    """How many of a table's last rows are notes or, under a table of dates, statistics."""
    if not tail:
        return 0
    valued, dated = top.valued, [n for n, x in enumerate(tail[0]) if _DATE.fullmatch(x.strip())]
    # Only its name tells a column of years, or of dates like 20240131, from one of ids.
    if not dated and name_key(top.names[0]) in _TIME_NAMES and tail[0][0][:1].isdigit():
        dated = [0]
    measured, length = [column for column in valued if column not in dated], 0
    # Where the rows start with a bird or a bore, the same few names come again and again.
    owners = [row[0] for row in tail if dated and _DATE.fullmatch(row[dated[0]].strip())]
    has_owners = 0 not in valued and 0 < 2 * len(set(owners)) <= len(owners)
    wordiest = max((_small_words(row[0]) for row in tail if _values(row, valued)), default=0)
    for count, row in enumerate(reversed(tail[1:]), 1):
        if is_blank(row):
            continue
        first, *others = (cell.strip() for cell in row if cell.strip())
        is_apart = is_blank(tail[-count - 1])
        is_words = 0 in dated or is_apart or _is_prose(row, 0 in valued, wordiest)
        is_like_data = not all(map(is_filled, others)) or (
            _is_labelled(row) and _is_labelled(tail[0])
        )
        is_note = is_remark(row, valued) and is_words and not is_like_data
        is_undated = dated and not any(re.search(r"\d", row[column]) for column in dated)
        is_summary = (is_undated and 0 in dated and row[0]) or (
            (is_undated or 0 in dated) and _STATISTIC.fullmatch(first)
        )
        is_stranger = has_owners and row[0] not in ("", *owners) and not _values(row, measured)
        has_date = any(_DATE.fullmatch(row[column].strip()) for column in dated)
        is_stamp = has_date and _STAMP.fullmatch(first) and len(others) < 2
        is_stamp = is_stamp and not _values(row, measured)
        is_remarked = not has_date and (is_note or is_summary or is_stranger)
        if not _is_name(first) or not (is_stamp or is_remarked):
            break
        length = count
    return length


def _is_prose(row: Row, under_numbers: bool, wordiest: int) -> bool:
    """Whether a row reads as a note. ``Bear Creek`` and ``A123,New site`` only lack values.

    ``wordiest`` is the most words in lower case that a row of data starts with.
    """
    first, *others = (cell for cell in row if cell.strip())
    # In a sentence, a space follows each comma.
    is_one_text = all(cell.startswith(" ") for cell in others)
    if under_numbers and (len(first.split()) > 1 or (is_one_text and first.strip().isalpha())):
        return True
    is_sentence = is_one_text and _small_words(first) > wordiest + 2
    is_stamp = _STAMP.fullmatch(first) and re.search(r"\d{4}", " ".join(row))
    return bool(_NOTE.search(first.strip()) or is_stamp) or is_sentence


def _small_words(cell: str) -> int:
    return sum(word[0].islower() for word in cell.split())


def _is_labelled(row: Row) -> bool:
    """Whether a row starts like ``Source: ``."""
    first = next((cell.strip() for cell in row if cell.strip()), "")
    return re.match(r"[^\W\d][\w ]*:(?!\S)", first) is not None


def holds_table(rows: Sequence[Row]) -> bool:
    """Whether these rows have a header over a column that is all numbers or dates."""
    if all(map(is_blank, rows)) or (header := find_header(rows)) is None:
        return False
    skipped = rows_of_units(rows, header)
    data = [row for n, row in enumerate(rows) if n > header and n not in skipped]
    columns = [[cell for cell in cells if is_filled(cell)] for cells in zip(*data, strict=False)]
    return any(len(cells) > 1 and all(map(is_value, cells)) for cells in columns)


def _body(rows: Sequence[Row]) -> list[Row]:
    """The later half of the rows, which are surely data."""
    filled = [row for row in rows if not is_blank(row)]
    plain = [row for row in filled if not is_comment(row)]
    filled = plain if len(plain) > 1 else filled
    # A short table may have more lines of notes under it than it has rows.
    wide = [n for n, row in enumerate(filled) if len(row) > 1 and any(map(is_value, row))]
    if len(wide) > _MOST_DETAILS and all(len(row) == 1 for row in filled[wide[-1] + 1 :]):
        filled = filled[: wide[-1] + 1]
    return filled[len(filled) // 2 :]


def _valued_columns(rows: Sequence[Row]) -> list[int]:
    body = _body(rows)
    counts = Counter(column for row in body for column, cell in enumerate(row) if is_value(cell))
    return [column for column, count in counts.items() if 2 * count >= len(body)]


def _extent(row: Row) -> int:
    return max((column + 1 for column, cell in enumerate(row) if cell.strip()), default=0)


@lru_cache(maxsize=2**12)
def is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell.strip()) is not None


def is_filled(cell: str) -> bool:
    return cell.strip().lower() not in MISSING


def _is_name(cell: str) -> bool:
    return is_filled(cell) and not is_value(cell)


def _is_familiar(cell: str, known: Collection[str]) -> bool:
    return name_key(cell) in known or _is_key_name(cell)


def _is_key_name(cell: str) -> bool:
    return _KEY_NAME.search(cell.strip()) is not None
