"""Numbers as people type them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.arrays import Floats
from fieldsteps.files.cells import CellError, all_match, as_arrow_text, first_mismatch, tidy


def _number(decimal: str, grouping: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} '’\x{{a0}}\x{{202f}}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"[-+−]?(?:{digits}(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


WITH_POINT = _number(".", ",")
WITH_COMMA = _number(",", ".")


def as_numbers(column: pd.Series) -> Floats:
    """Read a column as float64, with NaN for what is missing. Infinities are kept.

    Raises ``InputError`` at a cell that is no number, or when ``1,234`` could mean two things.
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if column.name in column.attrs.get("doubtful_numbers", ()) and column.notna().any():
        row = int(column.notna().argmax())
        raise CellError(
            column,
            row,
            f"holds {column.iloc[row]!r} among decimal commas, so the "
            "point could mark decimals or thousands. Save all numbers one way, without grouping.",
        )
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


def respell_decimal_commas(
    columns: list[pa.Array], comma_is_usual: bool
) -> tuple[list[pa.Array], set[int]]:
    """Give decimal points to a file that has decimal commas.

    The whole file is the evidence, since a column of ``1,234`` or ``1.234`` alone fits both ways.
    ``comma_is_usual`` settles a file that holds nothing else. A column that is all like ``1.234``
    among decimal commas may be codes or thousands: it is left as typed, and returned as doubtful.
    """
    marked = {
        number: tidy(column)
        for number, column in enumerate(columns)
        if pc.any(pc.match_substring_regex(column, "[.,]")).as_py()
    }
    commas = {number for number, text in marked.items() if all_match(text, WITH_COMMA)}
    points = {number for number, text in marked.items() if all_match(text, WITH_POINT)}
    with_comma = {number for number in commas if not all_match(marked[number], "[^,]*")}
    if points - commas:
        chosen = commas - points
    elif commas - points or (comma_is_usual and with_comma):
        chosen = commas
    else:
        chosen = set()
    doubtful = {number for number in chosen if all_match(marked[number], r"-?\d+\.\d{3}")}
    respelled = list(columns)
    for number in chosen - doubtful:
        respelled[number] = pc.coalesce(plain_spelling(marked[number], ","), columns[number])
    return respelled, doubtful


def _floats(text: pa.Array) -> Floats:
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
