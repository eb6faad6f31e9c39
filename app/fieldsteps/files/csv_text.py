"""Writing CSV. Arrow's own writer quotes all text, and pandas's is many times slower."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.files.cells import TEXT, as_arrow_text
from fieldsteps.files.names import is_nameless
from fieldsteps.threads import thread_count, thread_map

_ROWS_PER_BLOCK = 25_000


def csv_blocks(frame: pd.DataFrame, for_spreadsheets: bool = False) -> Iterator[pa.Buffer]:
    """The table as UTF-8 CSV, in pieces, quoted only where it must be.

    ``for_spreadsheets`` puts an apostrophe before text that one would run as a formula.
    """
    names = ["" if is_nameless(name) else str(name) for name in frame.columns]
    yield _lines([pa.array([name], pa.large_string()) for name in names], for_spreadsheets)
    columns = [_writable(column) for _, column in frame.items()]

    def block(start: int) -> pa.Buffer:
        return _lines(
            [cells[start : start + _ROWS_PER_BLOCK] for cells in columns], for_spreadsheets
        )

    starts, at_once = range(0, len(frame), _ROWS_PER_BLOCK), thread_count()
    for first in range(0, len(starts), at_once):
        yield from thread_map(block, starts[first : first + at_once])


def _writable(column: pd.Series) -> pa.Array:
    if column.dtype == TEXT:
        return pa.array(column.array)  # in its pieces, since joining them would copy it
    if column.dtype.name == "geometry":
        import shapely

        wkt = shapely.to_wkt(column.to_numpy(), rounding_precision=-1)
        return pa.array(wkt, pa.large_string())
    if pd.api.types.is_datetime64_any_dtype(column):
        return times_as_text(column)
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        numbers = pa.array(column, from_pandas=True)
        if pa.types.is_float64(numbers.type):
            # Some files hold ids as floats, and those must not be written with an exponent.
            is_whole = pc.and_(
                pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**63)
            )
            if pc.all(is_whole).as_py():
                return numbers.cast(pa.int64(), safe=False)
        return numbers
    return as_arrow_text(column)


def times_as_text(column: pd.Series) -> pa.Array:
    """Times on their own clock, without the zeros that none of them needs."""
    moments = pd.DatetimeIndex(column)
    known = moments.dropna()
    if moments.tz is None and (known == known.normalize()).all():
        return pa.array(moments).cast(pa.date32())
    unit = next(unit for unit in ["s", "ms", "us", "ns"] if (known == known.as_unit(unit)).all())
    moments = moments.as_unit(unit)
    # Arrow would need a database of zones to print one, and Windows has none.
    shown = pa.array(moments.tz_localize(None)).cast(pa.large_string())
    if moments.tz is None:
        return shown
    minutes = (moments.tz_localize(None) - moments.tz_convert(None)).total_seconds() // 60
    if not minutes.dropna().any():
        return _join(shown, "Z")
    codes, distinct = pd.factorize(minutes.fillna(0).astype(int))
    offsets = [f"{'-' if n < 0 else '+'}{abs(n) // 60:02}:{abs(n) % 60:02}" for n in distinct]
    return _join(shown, pa.array(offsets, pa.large_string()).take(codes))


def _lines(columns: list[pa.Array], for_spreadsheets: bool) -> pa.Buffer:
    cells = [_cells(column, for_spreadsheets) for column in columns]
    cells[-1] = _join(cells[-1], "\n")
    return _characters(_join(*cells, between=","))


def _cells(column: pa.Array, for_spreadsheets: bool) -> pa.Array:
    text = column.cast(pa.large_string()).fill_null("")
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    if not pa.types.is_large_string(column.type):
        return text
    if for_spreadsheets:
        formula = pc.match_substring_regex(text, r"^\s*[-=+@]|^[\t\r]")
        number = pc.match_substring_regex(text, r"^[-+]?\d*\.?\d+([eE][-+]?\d+)?$")
        text = pc.if_else(pc.and_not(formula, number), _join("'", text), text)
    characters = _characters(text).to_pybytes()
    if any(special in characters for special in b'",\r\n'):
        quoted = _join('"', pc.replace_substring(text, '"', '""'), '"')
        text = pc.if_else(pc.match_substring_regex(text, '[",\r\n]'), quoted, text)
    return text


def _join(*parts: pa.Array | str, between: str = "") -> pa.Array:
    typed = [
        pa.scalar(part, pa.large_string()) if isinstance(part, str) else part
        for part in [*parts, between]
    ]
    return pc.binary_join_element_wise(*typed)


def _characters(text: pa.Array) -> pa.Buffer:
    """All the cells' bytes, end to end, which is how Arrow holds them."""
    _, offsets, characters = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]]
    return characters[ends[0] : ends[1]] if characters else pa.py_buffer(b"")
