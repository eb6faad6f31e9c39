"""Writing the annotated table in each format, so that it reads back as it went in."""

import gzip
import re
import shutil
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.errors import InputError, listing
from fieldsteps.files.arrow import PARQUET, open_for_arrow
from fieldsteps.files.cells import TEXT, all_match, any_match, as_arrow_text, is_nested
from fieldsteps.files.csv_text import csv_blocks, times_as_text
from fieldsteps.files.geometry_text import with_crs_column, with_shapes
from fieldsteps.files.source import index_as_columns
from fieldsteps.threads import thread_map

_DECIMAL = r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d\d?)?"
#: What programs write for a gap. A word that a person typed, such as "none", may mean more.
_GAPS = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"]
_LABEL_NAME = re.compile(
    r"(?i)(^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(id|identifier|code|name|no|nr|ring|band|tag|collar|track|bird|animal|individual|site|bore)$"
)
#: The description of a GeoPackage's layer, by which a later run knows that it may replace it.
_OUR_LAYER = "Written by fieldsteps"


def table_writer(path: Path) -> Callable[[pd.DataFrame, Path], None]:
    """The writer for the format that a path's extension names. It is given a draft to write."""
    name = path.name.lower()
    if name.endswith((".csv", ".csv.gz")):
        return partial(_write_csv, zipped=name.endswith(".gz"))
    if path.suffix.lower() in PARQUET:
        return _write_parquet
    if name.endswith(".gpkg"):
        return partial(_write_geopackage, final=path)
    raise InputError(f"Cannot write {path}: end its name in .csv, .csv.gz, .parquet or .gpkg.")


def _write_csv(frame: pd.DataFrame, path: Path, zipped: bool) -> None:
    with gzip.open(path, "wb", compresslevel=1) if zipped else path.open("wb") as file:
        for block in csv_blocks(with_crs_column(index_as_columns(frame))):
            file.write(block)


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    frame = _typed(frame)
    for name, kind in frame.dtypes.items():
        if isinstance(kind, pd.ArrowDtype) and is_nested(frame[name]):
            # pandas cannot read back a file that names such a type, but Arrow's cells keep it.
            cells = (cell if cell.is_valid else None for cell in pa.array(frame[name].array))
            frame[name] = np.fromiter(cells, object, len(frame))
    with open_for_arrow(path, "wb") as file:
        frame.to_parquet(file)


def _write_geopackage(frame: pd.DataFrame, path: Path, final: Path) -> None:
    import pyogrio

    from fieldsteps.files.gdal import gdal_errors, layer_name

    frame = _typed(index_as_columns(frame))
    geometry = getattr(frame, "active_geometry_name", None)
    for name, column in list(frame.items()):
        if (plain := _for_geopackage(column, geometry)) is not None:
            frame[name] = plain
    taken = pd.Index([name.lower() for name in frame.columns])
    if taken.has_duplicates:
        raise InputError(
            f"A GeoPackage cannot tell columns apart by case, and two are named "
            f"{taken[taken.duplicated()][0]!r}. Rename one, or write Parquet or CSV."
        )
    # GDAL would take a user's column named fid for the row number, and reorder by it.
    options = {"FID": _unused("fid", taken), "GEOMETRY_NAME": _unused("geom", taken)}
    options["DESCRIPTION"] = _OUR_LAYER
    layer = layer_name(final)
    others = _tables_of_users(final) - {layer.lower()}
    with _writable_by_gdal(path) as draft, gdal_errors():
        if others:
            shutil.copyfile(final, draft)
        pyogrio.write_dataframe(
            frame, draft, layer=layer, driver="GPKG", use_arrow=True, layer_options=options
        )
        if lost := others and others - _tables_of_users(draft):
            raise InputError(f"Writing {final} would lose {listing(lost)}. Choose another name.")


def _for_geopackage(column: pd.Series, geometry: Hashable) -> Any:
    """A stand-in for a column that GDAL would refuse or change; None for any other."""
    if column.dtype.name == "geometry":  # a layer has one
        return None if column.name == geometry else column.to_wkt(rounding_precision=-1)
    if isinstance(column.dtype, pd.DatetimeTZDtype) and str(column.dt.tz) != "UTC":
        return pd.StringDtype("pyarrow").__from_arrow__(times_as_text(column))
    is_unsigned = column.dtype.kind == "u" and column.dtype.itemsize == 8
    if is_unsigned and not (column >= 2**63).any():
        return column.astype("Int64")
    is_exact = column.dtype == object and pd.api.types.infer_dtype(column) == "decimal"
    is_span = column.dtype.kind == "m" or isinstance(column.dtype, pd.PeriodDtype)
    if is_unsigned or is_exact or is_span or is_nested(column):
        return pd.StringDtype("pyarrow").__from_arrow__(as_arrow_text(column))
    return None


def _tables_of_users(path: Path) -> set[str]:
    """The layers and other tables of a GeoPackage, if there is one."""
    names = _query(path, "select lower(name) from sqlite_master where type in ('table', 'view')")
    return {name for name in names if not name.startswith(("gpkg_", "rtree_", "sqlite_"))}


def refuse_users_layer(path: Path) -> None:
    """In a GeoPackage of several layers, the one with the file's name may be the user's own."""
    if path.suffix.lower() != ".gpkg" or len(tables := _tables_of_users(path)) < 2:
        return
    from fieldsteps.files.gdal import STYLES, layer_name

    layer = layer_name(path).lower()
    marked = f"select lower(table_name) from gpkg_contents where description = '{_OUR_LAYER}'"
    if tables - {STYLES} > {layer} and layer not in _query(path, marked):
        raise InputError(
            f"Writing {path} would replace its layer {layer!r}, which fieldsteps did not write. "
            "Rename that layer, or choose another file."
        )


def _query(path: Path, query: str) -> set[str]:
    """The first column of a GeoPackage's answer; empty if there is no such file."""
    import sqlite3

    if path.is_file():
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as base:
            return {value for (value,) in base.execute(query)}
    return set()


@contextmanager
def _writable_by_gdal(path: Path) -> Iterator[Path]:
    from fieldsteps.files.gdal import suits_gdal

    if suits_gdal(path) and path.suffix.lower() == ".gpkg":
        yield path
        return
    with TemporaryDirectory() as folder:
        yield Path(folder, "draft.gpkg")
        shutil.copyfile(Path(folder, "draft.gpkg"), path)


def _unused(name: str, taken: Iterable[str]) -> str:
    return next(name + "_" * n for n in count() if name + "_" * n not in taken)


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Give types to the columns that were read as text, where that loses nothing."""
    typed = with_shapes(frame).rename(columns=str)
    typed.attrs = {}
    names = [name for name, column in typed.items() if column.dtype == TEXT or _is_mixed(column)]
    columns = thread_map(lambda name: _typed_column(name, as_arrow_text(typed[name])), names)
    for name, column in zip(names, columns, strict=True):
        typed[name] = column
    return typed


def _is_mixed(column: pd.Series) -> bool:
    """Whether a column has text among other things, as stacking two formats can leave it."""
    is_mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    return is_mixed and any(isinstance(cell, str) for cell in column)


def _typed_column(name: str, text: pa.Array) -> Any:
    cells = pc.utf8_trim_whitespace(text)
    cells = pc.if_else(pc.is_in(cells, pa.array(_GAPS, text.type)), None, cells)
    # Leading zeros mark a code, and a float cannot hold more than 15 whole digits.
    has_values = cells.null_count < len(cells)
    if has_values and all_match(cells, r"0|-?[1-9]\d*"):
        with suppress(pa.ArrowInvalid):
            whole = cells.cast(pa.int64())
            return pd.Int64Dtype().__from_arrow__(whole) if whole.null_count else whole.to_numpy()
    elif has_values and all_match(cells, _DECIMAL) and not _are_codes(name, cells):
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return pd.StringDtype("pyarrow").__from_arrow__(text)


def _are_codes(name: str, cells: pa.Array) -> bool:
    """Whether these are labels, like the birds 4.1 and 4.10, that would change as numbers."""
    is_label = _LABEL_NAME.search(name) is not None
    if not is_label and len(pc.unique(cells[:: len(cells) // 1000 + 1])) > 300:
        return False
    distinct = pc.unique(cells).drop_null()
    if len(pc.unique(distinct.cast(pa.float64()))) < len(distinct):
        return True
    recur = len(distinct) <= min(20, len(cells) / 4) and all_match(distinct, r"[1-9]\d*\.\d\d?")
    return (is_label or recur) and any_match(distinct, r"\.\d*[1-9]0+$")
