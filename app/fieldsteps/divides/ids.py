"""Finding the column that names the divides, and comparing ids however they were stored."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.divides.schema import ID_NAMES, plain_name
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.cells import as_arrow_text, tidy
from fieldsteps.files.columns import find_column


def find_id_column(frame: pd.DataFrame, chosen: str | None) -> Hashable | None:
    """The chosen column, one with a usual name, or else a column of ids that never repeat."""
    found = find_column(frame, ID_NAMES, chosen, "id_column")
    if found is not None:
        return found
    candidates = [name for name in frame.columns if plain_name(name).endswith("_id")]
    candidates += [name for name in frame.columns[:1] if _looks_like_labels(frame[name])]
    return next((name for name in candidates if frame[name].is_unique), None)


def divide_ids(frame: pd.DataFrame, chosen: str | None) -> tuple[Hashable | None, pa.Array]:
    """The id column and the ids as text. Without such a column, the index names the divides."""
    in_index = chosen in frame.index.names and chosen is not None and chosen not in frame
    name = None if in_index else find_id_column(frame, chosen)
    if name is not None:
        return name, unique_ids(frame[name])
    index = frame.index.get_level_values(chosen) if in_index else frame.index.to_flat_index()
    is_id = in_index or plain_name(index.name) in ID_NAMES
    return None, (unique_ids if is_id else _as_text)(index.to_series())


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
