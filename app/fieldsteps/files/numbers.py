"""Numbers as people type them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.arrays import Floats
from fieldsteps.files.cells import (
    CellError,
    all_match,
    any_match,
    as_arrow_text,
    first_mismatch,
    tidy,
)


def _number(decimal: str, grouping: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} '’\x{{a0}}\x{{202f}}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"[-+−]?(?:{digits}(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


WITH_POINT = _number(".", ",")
WITH_COMMA = _number(",", ".")
_GROUPED = r"-?[1-9]\d{0,2}\.\d{3}"
_NO_GROUP = re.compile(r"\.(\d{4}|\d\d?\b)")
_WHOLE_OR_GROUPED = rf"-?\d{{1,3}}|{_GROUPED}"


def as_numbers(column: pd.Series) -> Floats:
    """Read a column as float64, with NaN for what is missing. Infinities are kept.

    Raises ``InputError`` at a cell that is no number, or when ``1,234`` could mean two things.
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    text = as_arrow_text(column)
    try:
        # A cast that fails is slow, so a few cells go first.
        _floats(text[:100])
        return _floats(text)
    except pa.ArrowInvalid:
        text = tidy(text)
    no_point, no_comma = first_mismatch(text, WITH_POINT), first_mismatch(text, WITH_COMMA)
    if no_point is not None and no_comma is not None:
        worst = max(no_point, no_comma)
        raise CellError(
            column,
            worst,
            f"holds {text[worst].as_py()!r}, which is not a number written "
            "like the others. Correct the cell or leave it empty.",
        )
    comma = first_mismatch(text, "[^,]*")
    if no_point is None and no_comma is None and comma is not None:
        raise CellError(
            column,
            comma,
            f"holds {text[comma].as_py()!r}, where the comma could mark "
            "decimals or thousands. Save the numbers with a decimal point and no grouping.",
        )
    return _floats(plain_spelling(text, decimal="." if no_point is None else ","))


def is_numbers(column: pd.Series) -> bool:
    """Whether every cell is a number or missing."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    text = tidy(as_arrow_text(column))
    return all_match(text, WITH_POINT) or all_match(text, WITH_COMMA)


def plain_spelling(text: pa.Array, decimal: str) -> pa.Array:
    """Respell numbers with a decimal point and no grouping."""
    grouping = "," if decimal == "." else "."
    text = pc.replace_substring_regex(text, rf"[{grouping} '’\x{{a0}}\x{{202f}}]|^\+", "")
    return pc.replace_substring(pc.replace_substring(text, "−", "-"), decimal, ".")


def settle_spelling(columns: list[pa.Array], separator: str) -> tuple[list[pa.Array], set[int]]:
    """Give decimal points to a file with decimal commas, and find the columns left in doubt.

    The whole file is the evidence, since ``1,234`` or ``1.234`` alone fits both ways. In a
    comma-separated file or a spreadsheet, whose ``separator`` is empty, every cell stays as typed.
    """
    respells = separator not in (",", "")
    samples = [_spread(column) for column in columns]
    with_commas = (tidy(sample) for sample in samples if _has_byte(sample, b","))
    if not any(all_match(sample, WITH_COMMA) for sample in with_commas):
        doubtful = {n for n, sample in enumerate(samples) if _looks_grouped(sample)}
        return columns, {n for n in doubtful if all_match(tidy(columns[n]), _WHOLE_OR_GROUPED)}
    marked = {n: tidy(column) for n, column in enumerate(columns) if any_match(column, "[.,]")}
    commas = {n for n, text in marked.items() if all_match(text, WITH_COMMA)}
    points = {n for n, text in marked.items() if all_match(text, WITH_POINT)}
    # A column that fits both ways follows the rest of the file.
    if points - commas:
        chosen = commas - points
    elif commas - points or separator == ";":
        chosen = commas
    else:
        chosen = set()
    # A column that is all like 1.234 may be codes, such as a collar's frequency.
    unclear = _GROUPED if respells else _WHOLE_OR_GROUPED
    doubtful = {n for n in chosen if all_match(marked[n], unclear)}
    doubtful |= {n for n in commas - chosen if _looks_grouped(samples[n])}
    respelled = list(columns)
    for n in chosen - doubtful if respells else ():
        respelled[n] = pc.coalesce(plain_spelling(marked[n], ","), columns[n])
    return respelled, doubtful


def _looks_grouped(sample: pa.Array) -> bool:
    """Whether a column like 508, 1.392 and 2.338 is likelier to be whole numbers."""
    if not _has_byte(sample, b".") or _NO_GROUP.search(
        " ".join(sample[:20].drop_null().to_pylist())
    ):
        return False
    sample = tidy(sample)
    if not (all_match(sample, _WHOLE_OR_GROUPED) and any_match(sample, r"\.")):
        return False
    values = abs(_floats(sample.drop_null()))
    has_point = np.asarray(pc.match_substring(sample.drop_null(), "."))
    whole = values[~has_point & (values > 0)]
    return len(whole) > 0 and bool(np.median(whole) > 2 * np.median(values[has_point]))


def _spread(column: pa.Array) -> pa.Array:
    """Up to 2,000 of a column's filled cells, from all along it."""
    filled = column.drop_null() if 2 * column.null_count > len(column) else column
    chunks = filled.chunks if isinstance(filled, pa.ChunkedArray) else [filled]
    step = len(filled) // 2000 + 1
    some = [chunk.take(np.arange(0, len(chunk), step)) if step > 1 else chunk for chunk in chunks]
    return pa.concat_arrays([pa.array([], column.type), *some])


def _has_byte(text: pa.Array, byte: bytes) -> bool:
    """A quick first look, which matters for a table with thousands of columns."""
    characters = text.buffers()[2]
    return characters is not None and byte in characters.to_pybytes()


def _floats(text: pa.Array) -> Floats:
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
