"""Reading a table from a file of any supported kind."""

import csv
import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fieldsteps.errors import InputError, listing
from fieldsteps.files.columns import require_table
from fieldsteps.files.source import File, Source
from fieldsteps.files.text import read_delimited, read_spreadsheet
from fieldsteps.files.tracks.collection import PICKLES, read_collection
from fieldsteps.settings import Settings

MOST_ROWS = 50_000_000
_DELIMITED = {".csv", ".tsv", ".tab", ".txt", ".dat", ".gz", ""}
_SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods"}
PARQUET = {".parquet", ".geoparquet", ".pq"}


def read_table(path: str | PathLike[str], *, layer: str | None = None) -> pd.DataFrame:
    """Read CSV (also gzipped), a spreadsheet, Parquet, GeoParquet, a GeoPackage or move2's .rds.

    The extension tells which. Cells of CSV files and spreadsheets stay text, as typed; the apps
    convert the columns that they use. A file with geometry gives a GeoDataFrame. ``layer`` is
    needed when a GeoPackage has several.
    """
    path = Path(path)
    kind = path.suffix.lower()
    with reading(path):
        if kind in _DELIMITED:
            frame = read_delimited(path)
        elif kind in _SPREADSHEETS:
            frame = read_spreadsheet(path)
        elif kind in PARQUET:
            frame = _read_parquet(path)
        elif kind == ".gpkg":
            frame = _read_layer(path, layer)
        elif kind == ".rds":
            from fieldsteps.files.tracks.move2 import read_move2  # rdata is slow to import

            frame = read_move2(path)
        elif kind in PICKLES:
            frame = read_collection(path)
        else:
            raise InputError(
                f"{kind} is not a known kind of table. Use .csv, .csv.gz, .xlsx, .parquet, .gpkg "
                "or .rds"
            )
    frame.attrs["sources"] = [(path.name, len(frame))]
    return frame


def list_layers(path: Path) -> dict[str, str | None]:
    """A GeoPackage's layers, each with its kind of geometry (None for a plain table)."""
    with reading(path), _gdal_errors():
        import pyogrio

        return dict(pyogrio.list_layers(path.resolve()))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into a message that names it."""
    try:
        if not path.is_file():
            raise InputError("it is a folder" if path.is_dir() else "there is no such file")
        yield
    except MemoryError:
        raise
    except InputError as error:
        if str(error).startswith("Cannot read "):
            raise
        raise InputError(f"Cannot read {path}: {error}.") from None
    except PermissionError:
        raise InputError(f"Cannot read {path}: permission is denied.") from None
    except (OSError, EOFError, zlib.error, csv.Error, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {path}: it is damaged, cut short or not a {path.suffix} file ({error})."
        ) from None


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Put tables that were read from files one under another, remembering each row's file."""
    if len(frames) == 1:
        return frames[0]
    # A column that one table lacks would become floats, which cannot tell long ids apart.
    nullable = [
        frame.astype(
            {
                name: _nullable(kind.name)
                for name, kind in frame.dtypes.items()
                if isinstance(kind, np.dtype)
                and kind.kind in "iu"
                and not all(name in f for f in frames)
            }
        )
        for frame in frames
    ]
    stacked = pd.concat(nullable, ignore_index=True)
    sources = [source for frame in frames for source in frame.attrs["sources"]]
    stacked.attrs = frames[0].attrs | {"sources": sources}
    stacked.attrs["doubtful_numbers"] = doubtful_numbers(frames)
    return stacked


def doubtful_numbers(frames: Sequence[pd.DataFrame]) -> list[str]:
    """The columns where ``1.234`` could mean two things. Joining tables must pass them on."""
    return [name for frame in frames for name in frame.attrs.get("doubtful_numbers", ())]


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        _refuse_too_many(file.metadata.num_rows)
        table = file.read()
    frame = _from_arrow(table)
    geo = json.loads((table.schema.metadata or {}).get(b"geo", "null"))
    if geo is None:
        return frame
    import geopandas

    if any(column["encoding"] != "WKB" for column in geo["columns"].values()):
        return geopandas.read_parquet(path)
    for name, column in geo["columns"].items():
        # GeoParquet's default, when the key is absent, is longitude and latitude.
        frame[name] = geopandas.array.from_wkb(frame[name], crs=column.get("crs", "OGC:CRS84"))
    return geopandas.GeoDataFrame(frame, geometry=geo["primary_column"])


def _read_layer(path: Path, layer: str | None) -> pd.DataFrame:
    import pyogrio

    layers = [name for name in list_layers(path) if name != "layer_styles"]  # QGIS adds that one
    if layer not in layers and (layer is not None or len(layers) != 1):
        raise InputError(f"it has the layers {listing(layers)}. Save the one to use on its own")
    with _gdal_errors():
        _refuse_too_many(pyogrio.read_info(path.resolve(), layer=layer or layers[0])["features"])
        about, table = pyogrio.read_arrow(path.resolve(), layer=layer or layers[0])
    if about["geometry_type"] is None:
        return _from_arrow(table)
    import geopandas

    name = about["geometry_name"] or "wkb_geometry"
    shapes = geopandas.array.from_wkb(table[name].to_numpy(), crs=about["crs"])
    frame = _from_arrow(table.drop_columns(name))
    name = name if "geometry" in frame else "geometry"
    return geopandas.GeoDataFrame(frame.assign(**{name: shapes}), geometry=name)


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        # pandas would hold these as floats, which cannot tell long ids apart.
        if pa.types.is_integer(column.type) and column.null_count and name in frame:
            frame[name] = _nullable(str(column.type)).__from_arrow__(column)
    return frame


def _nullable(integer: str) -> Any:
    return pd.api.types.pandas_dtype(integer.replace("int", "Int").replace("u", "U"))


@contextmanager
def _gdal_errors() -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        yield
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error).split(";")[0]) from None


def _refuse_too_many(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"it has {rows:,} rows, and the limit is {MOST_ROWS:,}")


def read_source(path: Path, settings: Settings | None = None, layer: str | None = None) -> Source:
    """Read one file, with the settings ``encoding`` and ``missing_values``."""
    return as_source(read_table(path, layer=layer), settings)


def as_source(table: object, settings: Settings | None = None) -> Source:
    """Wrap what a user gave from Python: a pandas or polars frame, or a file's path."""
    if isinstance(table, str | PathLike):
        return read_source(Path(table), settings)
    if type(table).__module__.startswith("polars"):
        table = _from_arrow(table.lazy().collect().to_arrow())  # type: ignore[attr-defined]
    require_table(table)
    assert isinstance(table, pd.DataFrame)
    frame, told = table.copy(deep=False), table.attrs
    frame.attrs = {}
    return Source(
        frame,
        tuple(File(*file) for file in told.get("sources", ())),
        told.get("stated", {}),
        doubtful=frozenset(told.get("doubtful_numbers", ())),
        missing_values=tuple(getattr(settings, "missing_values", ())),
    )
