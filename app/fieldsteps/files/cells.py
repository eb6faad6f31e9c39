"""Cells as text: their type, what counts as missing, and where one came from."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

#: The type of every column read from text or a spreadsheet. Cells stay as they were typed (``007``,
#: ``NA``), and an app converts only the columns that it needs.
TEXT = pd.ArrowDtype(pa.large_string())

#: Spellings of "missing", in lower case.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "nil", "missing", "nodata"}
    | {"no data", "-", "--", "–", "—", ".", "?", "\\n"}
    | {"#n/a", "#na", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
)


def as_arrow_text(column: pd.Series) -> pa.Array:
    """The column's cells as Arrow text, with nulls where pandas has missing values."""
    if column.dtype == object and pd.api.types.infer_dtype(column) == "bytes":
        column = column.map(bytes.hex, na_action="ignore")
    if column.dtype != TEXT:
        column = column.astype(pd.StringDtype("pyarrow"))
    text = pa.array(column.array).cast(pa.large_string())
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def tidy(text: pa.Array) -> pa.Array:
    """Trim the cells, and make every spelling of "missing" null."""
    text = pc.utf8_trim_whitespace(text)
    missing = pc.is_in(pc.utf8_lower(text), pa.array(sorted(MISSING), text.type))
    return pc.if_else(missing, pa.scalar(None, text.type), text)


def all_match(text: pa.Array, pattern: str) -> bool:
    """Whether every cell that is not null is wholly of this pattern."""
    return first_mismatch(text[:100], pattern) is None and first_mismatch(text, pattern) is None


def first_mismatch(text: pa.Array, pattern: str) -> int | None:
    """The position of the first cell that is neither null nor wholly of this pattern."""
    position = pc.index(pc.match_substring_regex(text, f"^(?:{pattern})$"), False).as_py()
    return None if position < 0 else position


def place(column: pd.Series, position: int) -> str:
    """Say where a cell is, for a message: ``Column 'lon' of a.csv, data row 7,``."""
    label = column.index[position]
    if isinstance(label, int | np.integer):
        row = int(label)
        for name, rows in column.attrs.get("sources", ()):
            if row < rows:
                return f"Column {column.name!r} of {name}, data row {row + 1:,},"
            row -= rows
    return f"Column {column.name!r}, row {label},"
