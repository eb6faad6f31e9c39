"""Cells as text: their type, which of them are missing, and errors that point at one."""

import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.arrays import Flags
from fieldsteps.errors import InputError
from fieldsteps.files.missing import MISSING
from fieldsteps.files.names import NAMES

#: The type of every column read from text or a spreadsheet. Cells stay as they were typed (``007``,
#: ``NA``), and an app converts only the columns that it needs.
TEXT = pd.ArrowDtype(pa.large_string())
_MISSING = pa.array(sorted(MISSING), pa.large_string())
_NESTED = (list, tuple, dict, np.ndarray)


class CellError(InputError):
    """A cell that cannot be read. ``Source.locating`` adds its file to the message."""

    def __init__(self, column: pd.Series, row: int, problem: str) -> None:
        super().__init__(f"Column {column.name!r}, row {column.index[row]}, {problem}")
        self.column, self.row, self.problem = column.name, row, problem


def as_arrow_text(column: pd.Series) -> pa.Array:
    """The column's cells as Arrow text, with nulls where pandas has missing values."""
    if _holds_bytes(column):
        column = column.astype(object).map(bytes.hex, na_action="ignore")
    elif is_nested(column):
        column = pd.Series([_as_json(cell) for cell in column.tolist()], dtype=object)
    if column.dtype != TEXT:
        column = column.astype(pd.StringDtype("pyarrow"))
    text = pa.array(column.array).cast(pa.large_string())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def text_in_chunks(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    """Like :func:`as_arrow_text`, but a file's column is not copied into one piece."""
    return pa.array(column.array) if column.dtype == TEXT else as_arrow_text(column)


def is_plain(column: pd.Series) -> bool:
    """Whether the cells are single values, and no shapes, lists, mappings or bytes."""
    if column.dtype.name == "geometry" or is_nested(column):
        return False
    return not _holds_bytes(column)


def _holds_bytes(column: pd.Series) -> bool:
    cells = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pd.api.types.infer_dtype(cells) == "bytes"


def is_nested(column: pd.Series) -> bool:
    """Whether the cells are lists or mappings."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return pa.types.is_nested(column.dtype.pyarrow_dtype)
    is_mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    return is_mixed and any(isinstance(cell, _NESTED) for cell in column)


def _as_json(cell: object) -> object:
    if not isinstance(cell, _NESTED):
        return cell

    def plain(value: object) -> object:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    return json.dumps(cell, default=plain, ensure_ascii=False)


def tidy(text: pa.Array) -> pa.Array:
    """Trim the cells, and make every spelling of "missing" null."""
    text = pc.utf8_trim_whitespace(text)
    missing = pc.is_in(pc.utf8_lower(text), _MISSING)
    return pc.if_else(missing, pa.scalar(None, text.type), text)


def sample(column: pd.Series, size: int = 200) -> pa.Array:
    """Some of a column's filled cells as text, spread over its length. Empty if none is filled."""
    step = len(column) // size + 1
    if column.dtype == TEXT:
        spread = tidy(every_nth(text_in_chunks(column), step)).drop_null()
    else:
        spread = tidy(as_arrow_text(column.iloc[::step])).drop_null()
    if 10 * len(spread) >= min(size, len(column)):
        return spread
    return tidy(as_arrow_text(column.dropna())).drop_null()[:size]


def every_nth(cells: pa.Array | pa.ChunkedArray, step: int) -> pa.Array:
    """Like ``cells[::step]``, which would first copy all the chunks into one."""
    some, start = [pa.array([], cells.type)], 0
    for chunk in cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]:
        some.append(chunk.take(np.arange(-start % step, len(chunk), step)) if step > 1 else chunk)
        start += len(chunk)
    return pa.concat_arrays(some)


def has_values(column: pd.Series) -> bool:
    """Whether any cell is not missing."""
    if column.dtype.kind in "iufbM" or column.dtype.name == "geometry":
        return bool(column.notna().any())
    return len(sample(column)) > 0


def without_codes(column: pd.Series, codes: Sequence[str]) -> pd.Series:
    """Empty the cells that hold one of these codes.

    ``-99`` also stands for ``-99.0``, and ``low*`` for whatever starts with ``low``.
    """
    if not codes or column.dtype.kind in "bM" or column.dtype.name == "geometry":
        return column
    numbers = pd.to_numeric(pd.Series(codes), errors="coerce").dropna().to_numpy(float)
    if column.dtype.kind in "iuf":
        is_single = column.dtype.kind == "f" and column.dtype.itemsize == 4
        is_code = column.isin(numbers.astype(np.float32) if is_single else numbers).to_numpy(bool)
    else:
        text = pc.utf8_lower(pc.utf8_trim_whitespace(as_arrow_text(column)))
        bare = pc.replace_substring_regex(text, r"^(-?\d+)(?:\.0*|(\.\d*?[1-9])0+)$", r"\1\2")
        spellings = [code.lower() for code in codes] + [f"{number:.15g}" for number in numbers]
        is_code = np.asarray(pc.is_in(bare, pa.array(spellings, text.type)))
        for start in (code[:-1].lower() for code in codes if code[1:].endswith("*")):
            is_code = is_code | np.asarray(pc.starts_with(text, start).fill_null(False))
    return column.mask(is_code) if is_code.any() else column


def agree(first: pd.Series, second: pd.Series, tolerance: float = 0) -> bool:
    """Whether two columns are the same wherever both have a value.

    Fractions may differ in the seventh digit, as when one was stored in single precision. Whole
    numbers may be ids or dates, and must be equal.
    """
    one, other = (tidy(as_arrow_text(column)) for column in (first, second))
    differs = pc.not_equal(one, other).fill_null(False)
    one, other = one.filter(differs), other.filter(differs)
    with suppress(pa.ArrowInvalid):
        x, y = (np.asarray(text.cast(pa.float64())) for text in (one, other))
        is_whole = (x % 1 == 0) & (y % 1 == 0)
        is_equal = (x == y) & (abs(x) < 2**53)
        is_close = np.isclose(x, y, rtol=1e-6, atol=tolerance)
        return bool(np.where(is_whole, is_equal, is_close).all())
    return False


def are_summaries(labels: pa.Array, more: Sequence[str] = ()) -> Flags:
    """Which labels are like ``Total``, ``Mean:`` or ``Total (n = 30)``, or like one of ``more``."""
    words = "|".join([*NAMES["words"]["summaries"], *more])
    pattern = rf"(?i)^\s*({words})[\s:.]*(\(.*\))?[\s:]*$"
    return np.array(pc.match_substring_regex(labels, pattern).fill_null(False))


def all_match(text: pa.Array, pattern: str) -> bool:
    """Whether every cell that is not null is wholly of this pattern."""
    return first_mismatch(text[:100], pattern) is None and first_mismatch(text, pattern) is None


def any_match(text: pa.Array, pattern: str) -> bool:
    """Whether this pattern is anywhere in any cell."""
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def mostly_match(text: pa.Array, pattern: str) -> bool:
    """Whether over half of the cells are wholly of this pattern."""
    return 2 * (pc.sum(pc.match_substring_regex(text, f"^(?:{pattern})$")).as_py() or 0) > len(text)


def first_mismatch(text: pa.Array, pattern: str) -> int | None:
    """The position of the first cell that is neither null nor wholly of this pattern."""
    position = pc.index(pc.match_substring_regex(text, f"^(?:{pattern})$"), False).as_py()
    return None if position < 0 else position
