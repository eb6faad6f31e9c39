"""Reading a table from a file of any supported kind, or taking one from Python."""

import csv
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa

from fieldsteps.errors import InputError, listing
from fieldsteps.files.arrow import PARQUET, from_arrow, read_feather, read_parquet
from fieldsteps.files.formats import FIELDS, built_in, read_formats
from fieldsteps.files.names import told_apart
from fieldsteps.files.options import Options, SeveralTablesError, several_tables
from fieldsteps.files.source import File, Source
from fieldsteps.files.text import read_delimited, refuse_too_large
from fieldsteps.files.tracks.collection import PICKLES, read_collection

_DELIMITED = {".csv", ".tsv", ".tab", ".txt", ".dat", ".rdb", ".prn", ".mon", ".gz", ""}
_SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods"}
_FEATHER = {".feather", ".arrow"}
_LAYERS = {".gpkg", ".geojson", ".json", ".shp", ".gpx", ".kml", ".kmz"}
_TABLES = PARQUET | _DELIMITED | _SPREADSHEETS | _FEATHER | _LAYERS | {".rds"}
#: What an archive holds besides its data.
_PAPERWORK = re.compile(
    r"(?i)(read.?me|about|notes?\.|citation|terms.of.use|metadata|reference.data|licen[cs]e\b)[^/]*$"
    r"|(^|/)(\.[^/.]|__MACOSX)"
)
#: ``read_table`` returns a plain frame, so it leaves what the file stated under this key of attrs.
_STATED = "_fieldsteps"


def read_table(
    path: str | PathLike[str],
    *,
    layer: str | None = None,
    encoding: str | None = None,
    format: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Read a table as the command does.

    Parameters
    ----------
    path
        Text (also gzipped), a workbook, Parquet, Feather, a GeoPackage, GeoJSON, a shapefile, GPX,
        KML, move2's ``.rds``, or a zip that holds one of these. The extension tells which.
    layer
        The layer of a GeoPackage or the sheet of a workbook, where there are several.
    encoding
        Needed only for text that is not UTF-8, UTF-16 or cp1252.
    format
        A TOML file that declares where the table starts and ends, or names its columns.

    Returns
    -------
    pandas.DataFrame
        A GeoDataFrame if the file has geometry. Cells of text files and workbooks stay text, as
        typed; the apps convert the columns that they use.
    """
    formats = read_formats(None if format is None else Path(format))
    formats += [known for field in FIELDS for known in built_in(field)]
    source = as_source(path, Options(formats, encoding, layer=layer))
    frame = source.frame
    frame.attrs[_STATED] = source.facts()
    return frame


def as_source(table: Any, options: Options | None = None) -> Source:
    """Open a file, or wrap a pandas or polars frame."""
    if isinstance(table, Source):
        return table
    if isinstance(table, str | PathLike):
        return _read(Path(table), options or Options())
    if type(table).__module__.startswith("polars") and hasattr(table, "lazy"):
        table = from_arrow(table.lazy().collect().to_arrow())
    if not isinstance(table, pd.DataFrame):
        kind = f"{type(table).__module__.partition('.')[0]}.{type(table).__name__}"
        raise InputError(
            "The input must be a pandas DataFrame, a polars frame or a file's path, not "
            f"{kind.removeprefix('builtins.')}."
        )
    if table.columns.has_duplicates:
        table = table.set_axis(told_apart(table.columns), axis=1)
    if _STATED not in table.attrs:
        return Source(table)
    frame = table.copy(deep=False)
    frame.attrs = {key: value for key, value in table.attrs.items() if key != _STATED}
    source = Source.from_facts(frame, table.attrs[_STATED])
    # The user may have dropped or sorted rows since, and then the file's row numbers are wrong.
    is_as_read = frame.index.equals(pd.RangeIndex(sum(file.rows for file in source.files)))
    return source if is_as_read else replace(source, files=())


def list_layers(path: Path) -> dict[str, str | None]:
    """A GeoPackage's layers, each with its kind of geometry (None for a plain table)."""
    from fieldsteps.files.gdal import layer_kinds

    with reading(path):
        return layer_kinds(path)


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
        error.args = (f"Cannot read {path}: {error}.",)
        raise
    except PermissionError:
        raise InputError(f"Cannot read {path}: permission is denied.") from None
    except (
        OSError,
        EOFError,
        zlib.error,
        zipfile.BadZipFile,
        csv.Error,
        pa.ArrowException,
    ) as error:
        raise InputError(
            f"Cannot read {path}: it is damaged, cut short or not a {path.suffix} file ({error})."
        ) from None


def _read(path: Path, options: Options) -> Source:
    with reading(path):
        source = _read_kind(path, options.for_file(path.name))
    name = path.name.encode(errors="replace").decode()
    warnings = tuple(f"{name}: {warning}." for warning in source.warnings)
    return replace(source, files=(File(name, len(source)),), warnings=warnings)


def _read_kind(path: Path, options: Options) -> Source:
    """Each format's library is imported only for a file of that format."""
    kind = path.suffix.lower()
    if kind in PARQUET:
        return Source(read_parquet(path))
    if kind in _FEATHER:
        return Source(read_feather(path))
    if kind in PICKLES:
        return read_collection(path)
    if kind == ".zip":
        with TemporaryDirectory() as folder:
            table, others = _unzip(path, Path(folder), replace(options, layer=None))
            inside = [format.model_copy(update={"table": ()}) for format in options.formats]
            try:
                source = _read_kind(table, replace(options, formats=inside))
            except SeveralTablesError:
                raise InputError(
                    f"its {table.suffix} file has several tables. Unzip it, and give that file"
                ) from None
        return source.noting(f"did not read {listing(others)}") if others else source
    if kind in _SPREADSHEETS:
        from fieldsteps.files.spreadsheet import read_spreadsheet

        return read_spreadsheet(path, options)
    if kind in _LAYERS:
        from fieldsteps.files.gdal import read_layer

        return read_layer(path, options)
    if kind == ".rds":
        from fieldsteps.files.tracks.move2 import read_move2

        return read_move2(path)
    return read_delimited(path, options)


def _unzip(path: Path, folder: Path, options: Options) -> tuple[Path, list[str]]:
    """Unpack an archive's one table, with the other files of its name, as a shapefile has.

    Also returns the files that could be tables, and were taken for descriptions.
    """
    with zipfile.ZipFile(path) as archive:
        members = {
            PurePosixPath(member.filename): member
            for member in archive.infolist()
            if not member.is_dir()
        }
        files = [name for name in members if name.suffix.lower() in _TABLES]
        tables = [*map(PurePosixPath, options.chosen_tables([*map(str, members)]))] or [
            name for name in files if not _PAPERWORK.search(str(name))
        ]
        if len(tables) != 1:
            raise several_tables(tables) if tables else InputError("it holds no table")
        parts = [name for name in members if name.with_suffix("") == tables[0].with_suffix("")]
        refuse_too_large(sum(members[name].file_size for name in parts))
        for name in parts:
            try:
                packed = archive.open(members[name])
            except RuntimeError as error:  # a password, or an unusual compression
                raise InputError(f"it cannot be unpacked here ({error})") from None
            suffix = re.sub(r"[^\w.]", "", name.suffix)
            with packed, (folder / f"table{suffix}").open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
    others = [n for n in files if n not in parts and n.suffix.lower() not in (".txt", "")]
    return folder / f"table{tables[0].suffix}", [n.name for n in others if n.name[0] != "."]
