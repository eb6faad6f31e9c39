"""Writing tables and artifacts, whole or not at all."""

import gzip
import json
import math
import os
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fieldsteps.errors import InputError
from fieldsteps.files.cells import TEXT, all_match, as_arrow_text, tidy
from fieldsteps.files.columns import CRS_COLUMN, index_as_columns
from fieldsteps.files.csv_text import csv_blocks
from fieldsteps.files.reading import PARQUET

#: A file's bytes, or a function that writes them to the path it is given.
Content = bytes | Callable[[Path], None]
#: Files being written start with this, until they are whole.
UNFINISHED = ".unfinished-"
_DECIMAL = r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d\d?)?"


def write_files(files: Mapping[Path, Content]) -> None:
    """Write every file under a hidden name, and give them their names once all are whole."""
    drafts = {
        path: path.with_name(f"{UNFINISHED}{uuid.uuid4().hex[:8]}-{path.name}") for path in files
    }
    try:
        for path, content in files.items():
            prepare_folder(path.parent)
            if path.is_dir():
                raise InputError(f"Cannot write {path}: it is a folder.")
            if isinstance(content, bytes):
                drafts[path].write_bytes(content)
            else:
                content(drafts[path])
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {reason}.") from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    write_files({folder / name: content for name, content in files.items()})


def prepare_folder(folder: Path) -> None:
    """Make a folder if it is missing, and check that it can be written to."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write in the folder {folder}: permission is denied.")


def table_writer(path: Path) -> Callable[[pd.DataFrame, Path], None]:
    """The writer for the format that a path's extension names."""
    name = path.name.lower()
    if name.endswith((".csv", ".csv.gz")):
        return _write_csv
    if path.suffix.lower() in PARQUET:
        return _write_parquet
    if name.endswith(".gpkg"):
        return partial(_write_geopackage, layer=path.stem)
    raise InputError(f"Cannot write {path}: end its name in .csv, .csv.gz, .parquet or .gpkg.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    write_files({path: partial(table_writer(path), frame)})


def csv_bytes(frame: pd.DataFrame, for_spreadsheets: bool = True) -> bytes:
    """A summary table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    return b"".join(csv_blocks(frame, for_spreadsheets))


def json_bytes(value: Any, indent: int | None = 2) -> bytes:
    """Strict JSON: numpy values become plain ones, and NaN becomes null."""
    return json.dumps(_plain(value), indent=indent, ensure_ascii=False).encode() + b"\n"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    zipped = path.suffix.lower() == ".gz"
    with gzip.open(path, "wb", compresslevel=1) if zipped else path.open("wb") as file:
        for block in csv_blocks(_with_crs(index_as_columns(frame))):
            file.write(block)


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    _typed(frame).to_parquet(path)


def _write_geopackage(frame: pd.DataFrame, path: Path, layer: str) -> None:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    frame = _typed(index_as_columns(frame))
    for name, column in list(frame.items()):
        if column.dtype.name == "geometry" and name != frame.active_geometry_name:
            frame[name] = column.to_wkt(rounding_precision=-1)  # a layer has one geometry
    taken = pd.Index([name.lower() for name in frame.columns])
    if taken.has_duplicates:
        raise InputError(
            f"A GeoPackage cannot tell columns apart by case, and two are named "
            f"{taken[taken.duplicated()][0]!r}. Rename one, or write Parquet or CSV."
        )
    # GDAL would take a user's column named fid for the row number, and reorder by it.
    options = {"FID": _unused("fid", taken), "GEOMETRY_NAME": _unused("geom", taken)}
    try:
        pyogrio.write_dataframe(
            frame, path.resolve(), layer=layer, use_arrow=True, layer_options=options
        )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(str(error)) from None


def _unused(name: str, taken: Iterable[str]) -> str:
    return next(name + "_" * n for n in count() if name + "_" * n not in taken)


def _with_crs(frame: pd.DataFrame) -> pd.DataFrame:
    """Points as text need their system beside them, unless it is longitude and latitude."""
    if getattr(frame, "active_geometry_name", None) is None or frame.crs is None:
        return frame
    if frame.crs.is_geographic or not (frame.geom_type.dropna() == "Point").all():
        return frame
    return frame.assign(**{CRS_COLUMN: frame.crs.to_string()})


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    """Give types to the columns that were read as text, where that loses nothing."""
    typed = frame.rename(columns=str)
    typed.attrs = {}
    names = [name for name, column in typed.items() if column.dtype == TEXT]
    mixed = [
        name
        for name, column in typed.items()
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
        and any(isinstance(cell, str) for cell in column)
    ]  # fmt: skip
    for name in names + mixed:
        typed[name] = _typed_column(as_arrow_text(typed[name]))
    return typed


def _typed_column(text: pa.Array) -> Any:
    cells = tidy(text)
    # Leading zeros mark a code, and a float cannot hold more than 15 whole digits.
    has_values = cells.null_count < len(cells)
    if has_values and all_match(cells, r"0|-?[1-9]\d*"):
        with suppress(pa.ArrowInvalid):
            whole = cells.cast(pa.int64())
            return pd.Int64Dtype().__from_arrow__(whole) if whole.null_count else whole.to_numpy()
    elif has_values and all_match(cells, _DECIMAL) and not _are_codes(cells):
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return pd.StringDtype("pyarrow").__from_arrow__(text)


def _are_codes(cells: pa.Array) -> bool:
    """Whether a few values recur, of which two differ as text alone: birds 1.1 and 1.10."""
    if len(cells) > 2000 and len(pc.unique(cells[:: len(cells) // 1000])) > 500:
        return False
    distinct = pc.unique(cells)
    return len(pc.unique(distinct.cast(pa.float64()))) < len(distinct)
