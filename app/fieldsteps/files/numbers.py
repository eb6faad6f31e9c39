"""Numbers as people type them."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.arrays import Floats
from fieldsteps.files.cells import (
    CellError,
    all_match,
    any_match,
    every_nth,
    first_mismatch,
    has_values,
    mostly_match,
    sample,
    text_in_chunks,
    tidy,
)


def _number(decimal: str, grouping: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} '’\x{{a0}}\x{{202f}}]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"[-+−]?(?:{digits}(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


WITH_POINT = _number(".", ",")
WITH_COMMA = _number(",", ".")
#: An amount, even if it cannot be read: ``<0.1``, ``(3.5)`` and ``12 mm`` are no words.
AMOUNT = (
    rf"[<>≤≥~(]?\s*(?:{WITH_POINT}|{WITH_COMMA})"
    r"(?:\s*(?:%|°[CF]?|[mck]?m[2²]?|ft|in|ha|[-)])| [^\d\s]\S{0,4})?"
)
_GROUPED = r"-?[1-9]\d{0,2}\.\d{3}"
_NO_GROUP = re.compile(r"\.(\d{4}|\d\d?\b)")
_WHOLE_OR_GROUPED = rf"-?\d{{1,3}}|{_GROUPED}"
_ADVICE = "Set decimal_mark to point if it is {0}, or to comma if it is {1}."


class Spelling(NamedTuple):
    """What a whole file shows of its numbers. ``Source`` explains the last three."""

    columns: list[pa.Array]
    doubtful: set[int]
    unproven: set[int]
    shows_points: bool


def as_numbers(column: pd.Series, mark: str | None = None, is_doubtful: bool = False) -> Floats:
    """Read a column as float64, with NaN for what is missing. Infinities are kept.

    The decimal ``mark`` settles ``1,234`` and, in a column that ``is_doubtful``, ``1.234``.
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    text = text_in_chunks(column)
    if not is_doubtful:
        with suppress(pa.ArrowInvalid):
            # A cast that fails is slow, so a few cells go first.
            _floats(text[:100])
            return _floats(text)
    text = tidy(text)
    no_point, no_comma = first_mismatch(text, WITH_POINT), first_mismatch(text, WITH_COMMA)
    if no_point is not None and no_comma is not None:
        worst = max(no_point, no_comma)
        raise CellError(
            column,
            worst,
            f"holds {text[worst].as_py()!r}, which is not a number written like the others. "
            "Correct the cell or, if it means that there is no value, add it to missing_values.",
        )
    has_points = no_point is None
    row = first_mismatch(text, "[^,.]*" if is_doubtful else "[^,]*")
    if no_point is None and no_comma is None and row is not None:
        if mark is None:
            cell = text[row].as_py()
            advice = _ADVICE.format(cell.replace(",", ""), cell.replace(".", "").replace(",", "."))
            problem = f"holds {cell!r}, where the mark could be for decimals or thousands."
            raise CellError(column, row, f"{problem} {advice}")
        has_points = mark == "point"
    return _floats(plain_spelling(text, decimal="." if has_points else ","))


def holds_numbers(column: pd.Series) -> bool:
    """Whether most cells are numbers. Reading the column then points at any that is not."""
    if column.dtype.kind in "iuf":
        return has_values(column)
    if column.dtype.kind in "bMm" or column.dtype.name == "geometry":
        return False
    return mostly_match(sample(column), AMOUNT)


def plain_spelling(text: pa.Array, decimal: str) -> pa.Array:
    """Respell numbers with a decimal point and no grouping."""
    grouping = "," if decimal == "." else "."
    text = pc.replace_substring_regex(text, rf"[{grouping} '’\x{{a0}}\x{{202f}}]|^\+", "")
    return pc.replace_substring(pc.replace_substring(text, "−", "-"), decimal, ".")


def settle_spelling(columns: list[pa.Array], separator: str, mark: str | None) -> Spelling:
    """Give decimal points to a file with decimal commas, and find the columns left in doubt.

    The whole file is the evidence, since ``1,234`` or ``1.234`` alone fits both ways. In a
    comma-separated file or a spreadsheet, whose ``separator`` is empty, every cell stays as typed.
    """
    respells = separator not in (",", "")
    samples = [_spread(column) for column in columns]
    with_commas = (tidy(cells) for cells in samples if _has_byte(cells, b","))
    if not any(all_match(cells, WITH_COMMA) for cells in with_commas):
        unclear = {n for n, cells in enumerate(samples) if _fits_both_ways(cells)}
        unclear = {n for n in unclear if all_match(tidy(columns[n]), _WHOLE_OR_GROUPED)}
        doubtful = {n for n in unclear if _looks_grouped(samples[n], respells)}
        return Spelling(columns, doubtful, unclear, False)
    marked = {n: tidy(column) for n, column in enumerate(columns) if any_match(column, "[.,]")}
    commas = {n for n, text in marked.items() if all_match(text, WITH_COMMA)}
    points = {n for n, text in marked.items() if all_match(text, WITH_POINT)}
    # A column that fits both ways follows the mark that was given, or else the rest of the file.
    follows_commas = mark == "comma" if mark else commas > points
    chosen = commas if follows_commas else commas - points
    # A column that is all like 1.234 may be codes, such as a collar's frequency.
    pattern = _GROUPED if respells else _WHOLE_OR_GROUPED
    doubtful = {n for n in chosen if all_match(marked[n], pattern)}
    unclear = {n for n in commas - chosen if _fits_both_ways(samples[n])}
    doubtful |= {n for n in unclear if _looks_grouped(samples[n], respells)}
    respelled = list(columns)
    for n in chosen - doubtful if respells else ():
        respelled[n] = pc.coalesce(plain_spelling(marked[n], ","), columns[n])
    return Spelling(respelled, doubtful, unclear | doubtful, bool(points - commas) and not chosen)


def _fits_both_ways(cells: pa.Array) -> bool:
    """Whether every point in a column could be for thousands."""
    if not _has_byte(cells, b".") or _NO_GROUP.search(" ".join(cells[:20].drop_null().to_pylist())):
        return False
    return all_match(tidy(cells), _WHOLE_OR_GROUPED) and any_match(cells, r"\.")


def _looks_grouped(cells: pa.Array, may_have_commas: bool) -> bool:
    """Whether a column like 508, 1.392 and 2.338 is likelier to be whole numbers."""
    cells = tidy(cells).drop_null()
    values, has_point = abs(_floats(cells)), np.asarray(pc.match_substring(cells, "."))
    # A program that pads 5.280 with a zero would write 0.000 too.
    if may_have_commas and not has_point.all() and any_match(cells, r"\.\d\d0$"):
        return True
    whole = values[~has_point & (values > 0)]
    # The whole numbers lie nearer to 1,392 than to 1.392, on a logarithmic scale.
    return len(whole) > 0 and bool(np.median(whole) > 1000**0.5 * np.median(values[has_point]))


def _spread(column: pa.Array) -> pa.Array:
    """Up to 2,000 of a column's filled cells, from all along it."""
    filled = column.drop_null() if 2 * column.null_count > len(column) else column
    return every_nth(filled, len(filled) // 2000 + 1)


def _has_byte(text: pa.Array, byte: bytes) -> bool:
    """A quick first look, which matters for a table with thousands of columns."""
    characters = text.buffers()[2]
    return characters is not None and byte in characters.to_pybytes()


def _floats(text: pa.Array) -> Floats:
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
