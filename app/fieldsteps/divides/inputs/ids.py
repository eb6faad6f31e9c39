"""Finding the column that names the divides, and comparing ids however they were stored."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.divides.inputs.hydrofabric import ID_NAMES, may_be_id
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.cells import as_arrow_text, tidy
from fieldsteps.files.columns import find_column, name_key

_ID_KEYS = [name_key(name) for name in ID_NAMES]
_SUMMARIES = ["total", "totals", "grand total", "subtotal", "sum", "mean", "average", "median"]


def find_id_column(frame: pd.DataFrame, chosen: str | None) -> Hashable | None:
    """The chosen column, one with a usual name, or else a column of ids that never repeat."""
    found = find_column(frame, ID_NAMES, chosen, "id_column")
    if found is not None:
        return found
    candidates = [name for name in frame.columns if may_be_id(name)]
    candidates += [name for name in frame.columns[:1] if _looks_like_labels(frame[name])]
    unique = [name for name in candidates if frame[name].is_unique]
    # A first column of ids with a few repeats is still the id, so that they are reported.
    first = [n for n in frame.columns[:1] if may_be_id(n) and _names_rows(frame, n)]
    return next(iter(unique + first), None)


def divide_ids(frame: pd.DataFrame, chosen: str | None) -> tuple[Hashable | None, pa.Array]:
    """The id column and the ids as text. Without such a column, the index names the divides."""
    level = _id_level(frame, chosen)
    if level is not None:
        return None, unique_ids(frame.index.get_level_values(level).to_series())
    name = find_id_column(frame, chosen)
    if name is not None:
        return name, unique_ids(frame[name])
    return None, _as_text(frame.index.to_flat_index().to_series())


def shared_id_name(frames: Sequence[pd.DataFrame]) -> str | None:
    """A usual id that every table has, to be preferred to ``id``, which often just counts rows."""
    for name in ID_NAMES:
        if name != "id" and all(_names_rows(frame, find_column(frame, [name])) for frame in frames):
            return name
    return None


def summary_rows(frame: pd.DataFrame, ids: pa.Array) -> np.ndarray:
    """Which rows are a spreadsheet's "Total" or the like: by their id, or else their first cell."""
    if ids.null_count and any(map(pd.api.types.is_string_dtype, frame.dtypes.iloc[:1])):
        ids = pc.coalesce(ids, as_arrow_text(frame.iloc[:, 0]))
    labels = pc.utf8_lower(pc.utf8_trim(ids, " :"))
    return np.asarray(pc.is_in(labels, pa.array(_SUMMARIES, labels.type)))


def unique_ids(column: pd.Series) -> pa.Array:
    """The ids as text, null where there is none. Raises ``InputError`` if one repeats."""
    ids = _as_text(column)
    tally = pc.value_counts(ids.drop_null())
    repeated = tally.field("values").filter(pc.greater(tally.field("counts"), 1))
    if len(repeated):
        source = "".join(f" of {name}" for name, _ in column.attrs.get("sources", ()))
        raise InputError(
            f"Column {column.name!r}{source} has {counted(len(repeated), 'repeated id')}: "
            f"{listing(repeated[:5].to_pylist())}. Keep one row for each divide, or set id_column "
            "to the column that names them."
        )
    return ids


def join_keys(column: pd.Series) -> pa.Array:
    """Ids in a form that survives a spreadsheet: ``01013500``, ``1013500.0`` and 1013500 agree."""
    ids = unique_ids(column)
    if not pc.any(pc.or_(pc.starts_with(ids, "0"), pc.ends_with(ids, ".0"))).as_py():
        return ids
    keys = pc.replace_substring_regex(ids, r"^0*(\d+?)(\.0)?$", r"\1")
    return keys if pc.count_distinct(keys) == pc.count_distinct(ids) else ids


def _id_level(frame: pd.DataFrame, chosen: str | None) -> Hashable | None:
    """The level of the index that holds the ids, unless a column has as good a name."""
    columns = set(map(name_key, frame.columns))
    levels = {name_key(name): name for name in frame.index.names if name is not None}
    for key in _ID_KEYS if chosen is None else [name_key(chosen)]:
        if key in columns or key in levels:
            return None if key in columns else levels[key]
    return None


def _names_rows(frame: pd.DataFrame, name: Hashable | None) -> bool:
    """Whether there is such a column, and it differs in nearly every row."""
    return name is not None and frame[name].nunique() > 0.8 * len(frame)


def _as_text(column: pd.Series) -> pa.Array:
    if pd.api.types.is_float_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        known = values[~np.isnan(values)]
        if (abs(known) < 2**63).all() and (known % 1 == 0).all():
            whole = np.nan_to_num(values).astype(np.int64)
            return pa.array(whole, mask=np.isnan(values)).cast(pa.large_string())
    elif isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        return pa.array(column.to_numpy()).cast(pa.large_string())
    return tidy(as_arrow_text(column))


def _looks_like_labels(column: pd.Series) -> bool:
    """Whether the cells are words or codes with leading zeros, rather than amounts."""
    if not pd.api.types.is_string_dtype(column):
        return False
    cells = tidy(as_arrow_text(column.iloc[:1000]))
    return bool(pc.any(pc.match_substring_regex(cells, r"^0\d|^\pL")).as_py())
