"""Reading the command's files, and joining them by id."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.divides.inputs.hydrofabric import ID_NAMES, RESULTS
from fieldsteps.divides.inputs.ids import find_id_column, join_keys, shared_id_name
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.cells import TEXT, as_arrow_text
from fieldsteps.files.columns import index_as_columns, name_key, require_column
from fieldsteps.files.reading import doubtful_numbers, list_layers, read_table

_LAYERS = ("divides", "divideattributes", "modelattributes", "cfenoahowpattributes")


class _Table(NamedTuple):
    source: str
    frame: pd.DataFrame
    id_column: Hashable
    keys: pa.Array


def read_inputs(paths: Sequence[Path], settings: DivideSettings) -> pd.DataFrame:
    """One row for each divide. What the join has to say is left in ``attrs["notes"]``."""
    frames = [frame for path in paths for frame in _read_layers(path)]
    if len(frames) == 1:
        return frames[0]
    chosen = settings.id_column
    if chosen is None and "id" in [name_key(find_id_column(frame, None)) for frame in frames]:
        chosen = shared_id_name(frames)
    has_chosen = [name_key(chosen) in map(name_key, frame.columns) for frame in frames]
    # Files may name their ids differently, so id_column is for those that have it.
    tables = [
        _keyed(frame, chosen if has or not any(has_chosen) else None)
        for frame, has in zip(frames, has_chosen, strict=True)
    ]
    notes: list[str] = []
    joined = tables[0]
    for table in tables[1:]:
        joined = _join(joined, table, notes)
    frame = joined.frame
    if chosen is not None and name_key(chosen) not in map(name_key, frame.columns):
        frame[chosen] = frame[joined.id_column]  # the first file calls its ids something else
    doubtful = doubtful_numbers(frames)
    del frames, tables, table  # making a GeoDataFrame copies, and CONUS is large
    pa.default_memory_pool().release_unused()
    if shapes := [name for name, kind in frame.dtypes.items() if kind.name == "geometry"]:
        import geopandas

        frame = geopandas.GeoDataFrame(frame, geometry=shapes[0])
    frame.attrs = {"notes": notes, "stated": {"id_column": joined.id_column}}
    frame.attrs["doubtful_numbers"] = doubtful
    return frame


def _read_layers(path: Path) -> list[pd.DataFrame]:
    """A hydrofabric's polygons and attributes, or any other file's one table."""
    layers = list_layers(path) if path.suffix.lower() == ".gpkg" else {}
    wanted = [layer for key in _LAYERS for layer in layers if name_key(layer) == key]
    frames = [read_table(path, layer=layer) for layer in wanted]
    for frame, layer in zip(frames, wanted, strict=True):
        frame.attrs["sources"] = [(f"{path.name}, layer {layer}", len(frame))]
    return frames or [read_table(path)]


def _keyed(frame: pd.DataFrame, chosen: str | None) -> _Table:
    frame = index_as_columns(frame)
    name = find_id_column(frame, chosen) or require_column(frame, ID_NAMES, None, "id_column")
    source, keys = frame.attrs["sources"][0][0], join_keys(frame[name])
    return _Table(source, pd.DataFrame(frame).reset_index(drop=True), name, keys)


def _join(left: _Table, right: _Table, notes: list[str]) -> _Table:
    """Keep the divides of both, unless the right is a far larger table to look polygons up in."""
    in_left = _positions(right.keys, left.keys)
    extra = np.flatnonzero(in_left < 0)
    shared = len(in_left) - len(extra)
    other = right.frame.drop(columns=[right.id_column, *RESULTS], errors="ignore")
    other = other.rename(columns=_spelt_as(left.frame.columns, other.columns))
    if not shared and 2 * other.columns.isin(left.frame.columns).sum() <= other.shape[1]:
        raise InputError(
            f"{left.source} and {right.source} have no id in common: {left.id_column!r} holds "
            f"{listing(left.keys[:2]) or 'nothing'} and {right.id_column!r} holds "
            f"{listing(right.keys[:2]) or 'nothing'}. Give files of the same divides, or set "
            "id_column."
        )
    if shared and len(extra) > len(left.keys) and _has_shapes(left) and not _has_shapes(right):
        notes.append(
            f"{right.source} has {counted(len(extra), 'more divide')} than there are polygons, "
            "and they were left out. To cluster them too, give that file first."
        )
        extra = extra[:0]
    elif shared and len(extra):
        notes.append(
            f"{right.source} adds {counted(len(extra), 'divide')} not in {left.source}, "
            f"such as {listing(right.keys.take(extra[:3]))}."
        )
    elif len(extra):
        notes.append(f"{right.source} has no id in common with {left.source}, so it was stacked.")

    from_right = np.append(_positions(left.keys, right.keys), extra)
    is_new = np.arange(len(from_right)) >= len(left.keys)
    joined = _rows(left.frame, np.where(is_new, -1, np.arange(len(is_new))))
    ids = left.frame[left.id_column]
    joined[left.id_column] = _stacked(ids, right.frame[right.id_column].iloc[extra])
    for name, column in _rows(other, from_right).items():
        if name not in joined:
            joined[name] = column
        elif column.dtype.name == "geometry" == joined[name].dtype.name:
            shapes, own = column.array, joined[name].array
            shapes = shapes.to_crs(own.crs) if shapes.crs and own.crs else shapes
            joined[name] = own.fillna(shapes)
        elif _agree(joined[name], column):
            both = _stacked(joined[name], column)
            rows = np.arange(len(joined)) + len(joined) * joined[name].isna().to_numpy()
            joined[name] = both.array.take(rows)
        else:
            joined[f"{name} ({right.source})"] = column
            notes.append(f"Column {name!r} differs in {right.source}, so both were kept.")
    keys = pa.concat_arrays([left.keys, right.keys.take(extra)])
    return left._replace(frame=joined, keys=keys)


def _spelt_as(known: pd.Index, names: pd.Index) -> dict[Hashable, Hashable]:
    """The known name for each one that differs from it only in case or stray spaces."""
    spare = {str(name).strip().casefold(): name for name in known if name not in names}
    return {n: spare.pop(str(n).strip().casefold(), n) for n in names if n not in known}


def _positions(keys: pa.Array, among: pa.Array) -> np.ndarray:
    return pc.index_in(keys, among, skip_nulls=True).fill_null(-1).to_numpy()


def _has_shapes(table: _Table) -> bool:
    return any(kind.name == "geometry" for kind in table.frame.dtypes)


def _rows(frame: pd.DataFrame, positions: np.ndarray) -> pd.DataFrame:
    """These rows, with empty ones for −1. Whole numbers stay whole."""
    if np.array_equal(positions, np.arange(len(frame))):
        return frame.copy(deep=False)
    if (positions < 0).any():
        nullable = {"i": "Int64", "u": "UInt64", "b": "boolean"}
        kinds = {name: kind.kind for name, kind in frame.dtypes.items()}
        frame = frame.astype({n: nullable[kind] for n, kind in kinds.items() if kind in nullable})
    return frame.reindex(positions).reset_index(drop=True)


def _stacked(first: pd.Series, second: pd.Series) -> pd.Series:
    """One column under another, as text unless both are numbers or of one type."""
    parts = [first, second] if len(second) else [first]
    if len({part.dtype for part in parts}) > 1 and any(p.dtype.kind not in "iuf" for p in parts):
        parts = [pd.Series(as_arrow_text(part), dtype=TEXT) for part in parts]
    return pd.concat(parts, ignore_index=True)


def _agree(first: pd.Series, second: pd.Series) -> bool:
    """Whether two columns are the same wherever both have a value."""
    both = first.notna() & second.notna()
    first, second = first[both], second[both]
    try:
        return np.allclose(first.astype(float), second.astype(float), rtol=1e-6, atol=0)
    except (TypeError, ValueError):
        return as_arrow_text(first).equals(as_arrow_text(second))
