"""Reading Parquet and Feather, and turning Arrow's tables into pandas's without loss."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fieldsteps.errors import InputError
from fieldsteps.files.source import nullable

MOST_ROWS = 50_000_000
PARQUET = {".parquet", ".geoparquet", ".pq"}


def read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    with open_for_arrow(path) as file:
        parquet = pyarrow.parquet.ParquetFile(file)
        refuse_too_many(parquet.metadata.num_rows)
        return with_geometry(parquet.read())


def read_feather(path: Path) -> pd.DataFrame:
    import pyarrow.feather

    with open_for_arrow(path) as file:
        table = pyarrow.feather.read_table(file)
    refuse_too_many(len(table))
    return with_geometry(table)


def open_for_arrow(path: Path, mode: str = "rb") -> pa.NativeFile:
    """Given a name, Arrow would take some for addresses, and refuse one that is not UTF-8."""
    return pa.OSFile(os.fsencode(path.absolute()), mode)


def from_arrow(table: pa.Table) -> pd.DataFrame:
    frame = table.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_nested(kind) else None
    )
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count and name in frame:
            frame[name] = nullable(np.dtype(str(column.type))).__from_arrow__(column)
    return frame


def refuse_too_many(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"it has {rows:,} rows, and the limit is {MOST_ROWS:,}")


def with_geometry(table: pa.Table) -> pd.DataFrame:
    """Like :func:`from_arrow`, with the shapes that GeoParquet's metadata describes."""
    frame = from_arrow(table)
    geo = json.loads((table.schema.metadata or {}).get(b"geo", "null"))
    if geo is None:
        return frame
    import geopandas

    for name, about in geo["columns"].items():
        # GeoParquet's default, when the key is absent, is longitude and latitude.
        crs = about.get("crs", "OGC:CRS84")
        if about["encoding"] == "WKB":
            frame[name] = geopandas.array.from_wkb(frame[name], crs=crs)
        else:
            tag = {"ARROW:extension:name": f"geoarrow.{about['encoding']}"}
            schema = pa.schema([table.field(name).with_metadata(tag)])
            shapes = geopandas.GeoDataFrame.from_arrow(pa.table([table[name]], schema=schema))
            frame[name] = shapes.set_crs(crs).geometry.array if crs else shapes.geometry.array
    return geopandas.GeoDataFrame(frame, geometry=geo["primary_column"])
