"""Finding the column that names the divides, and comparing ids however they were stored."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.arrays import Flags
from fieldsteps.divides.inputs.names import ID_NAMES, may_be_id
from fieldsteps.divides.inputs.summaries import summary_rows
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.cells import TEXT, as_arrow_text, tidy
from fieldsteps.files.source import Source, nullable


def with_ids(source: Source, chosen: str | None) -> Source:
    """Type a table: ``typed`` gets each row's ``id`` as text, and ``is_summary``.

    Without an id column, the index names the divides.
    """
    name = _find_id_column(source, chosen)
    if name is None:
        index = source.frame.index
        ids = as_text(index.to_flat_index().to_series())
        if index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))):
            source = source.noting(
                "No column holds ids, so the divides are named by their row numbers, from 0. "
                "Set id_column if one does."
            )
    else:
        ids = as_text(source.table[name])
        source = source.noting(read=[source.reading("id", name)])
    typed = {"id": pd.Series(ids, dtype=TEXT), "is_summary": summary_rows(source, ids)}
    return replace(source, typed=pd.DataFrame(typed), stated={**source.stated, "id_column": name})


def id_column(source: Source) -> Hashable | None:
    """The column that gave a typed source its ids."""
    return source.stated["id_column"]


def file_names(source: Source) -> str:
    """The file that a typed source came from, or those that were joined to make it."""
    joined = dict.fromkeys(reading.file for reading in source.read if reading.file)
    return listing(joined) if joined and not source.files else source.name


def typed_ids(source: Source) -> tuple[pa.Array, Flags]:
    """The ids, null where there is none, and which rows are summaries. No id may repeat."""
    assert source.typed is not None
    ids, is_summary = as_arrow_text(source.typed["id"]), source.typed["is_summary"].to_numpy(bool)
    if is_summary.any():
        ids = pc.if_else(is_summary, None, ids)
    if id_column(source) is not None:
        tally = pc.value_counts(ids.drop_null())
        repeated = tally.field("values").filter(pc.greater(tally.field("counts"), 1))
        if len(repeated):
            raise InputError(
                f"Column {id_column(source)!r} of {source.name} has "
                f"{counted(len(repeated), 'repeated id')}: {listing(repeated[:5].to_pylist())}. "
                "Keep one row for each divide, or set id_column to the column that names them."
            )
    return ids, is_summary


def for_reading(source: Source) -> Source:
    """The source with its rows of totals emptied, to read attributes from."""
    assert source.typed is not None
    ids, is_summary = source.typed["id"].array, source.typed["is_summary"].to_numpy(bool)
    if not source.files and any(reading.file for reading in source.read):
        # A join's rows have no place in one file, so messages name a row by its id.
        source = replace(source, frame=source.frame.set_axis(pd.Index(ids)))
    if not is_summary.any():
        return source
    frame = take_rows(source.frame, np.where(is_summary, -1, np.arange(len(source))))
    return replace(source, frame=frame.set_axis(source.frame.index))


def take_rows(frame: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    """These rows, with empty ones for −1. Whole numbers stay whole."""
    frame = pd.DataFrame(frame.copy(deep=False))
    frame.index = pd.RangeIndex(len(frame))
    if np.array_equal(positions, frame.index):
        return frame
    if (positions < 0).any():
        frame = frame.astype({name: nullable(kind) for name, kind in frame.dtypes.items()})
    return frame.reindex(positions).reset_index(drop=True)


def shared_id_name(sources: Sequence[Source]) -> str | None:
    """A usual id that every table has, to be preferred to ``id``, which often just counts rows."""
    for name in ID_NAMES:
        if name != "id" and all(_names_rows(source, source.find([name])) for source in sources):
            return name
    return None


def as_text(column: pd.Series) -> pa.Array:
    """Ids as text, null where there is none. A whole number stored as a fraction loses its .0."""
    if pd.api.types.is_float_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        known = values[~np.isnan(values)]
        if (abs(known) < 2**63).all() and (known % 1 == 0).all():
            whole = np.nan_to_num(values).astype(np.int64)
            return pa.array(whole, mask=np.isnan(values)).cast(pa.large_string())
    elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        return pa.array(column.to_numpy()).cast(pa.large_string())
    return tidy(as_arrow_text(column))


def without_zeros(ids: pa.Array) -> pa.Array:
    """Ids in a form that survives a spreadsheet: ``01013500``, ``1013500.0`` and 1013500 agree."""
    if not pc.any(pc.or_(pc.starts_with(ids, "0"), pc.ends_with(ids, ".0"))).as_py():
        return ids
    keys = pc.replace_substring_regex(ids, r"^0*(\d+?)(\.0)?$", r"\1")
    return keys if pc.count_distinct(keys) == pc.count_distinct(ids) else ids


def _find_id_column(source: Source, chosen: str | None) -> Hashable | None:
    """The chosen column, one with a usual name, or else a column of ids that never repeat."""
    found = source.find(ID_NAMES, chosen, "id_column")
    if found is not None:
        return found
    table = source.table
    candidates = [name for name in table.columns if may_be_id(name)]
    candidates += [name for name in table.columns[:1] if _looks_like_labels(table[name])]
    unique = [name for name in candidates if table[name].is_unique]
    # A first column of ids with a few repeats is still the id, so that they are reported.
    first = [name for name in table.columns[:1] if may_be_id(name) and _names_rows(source, name)]
    return next(iter(unique + first), None)


def _names_rows(source: Source, name: Hashable | None) -> bool:
    """Whether there is such a column, and it differs in nearly every row."""
    return name is not None and source.table[name].nunique() > 0.8 * len(source)


def _looks_like_labels(column: pd.Series) -> bool:
    """Whether the cells are words or codes with leading zeros, rather than amounts."""
    if not pd.api.types.is_string_dtype(column):
        return False
    cells = tidy(as_arrow_text(column.iloc[:1000]))
    return bool(pc.any(pc.match_substring_regex(cells, r"^0\d|^\pL")).as_py())
