"""Reading layers through GDAL: GeoPackage, GeoJSON, shapefile, GPX and KML."""

import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from shapely.errors import GEOSException

from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.arrow import from_arrow, refuse_too_many
from fieldsteps.files.options import Options, several_tables
from fieldsteps.files.source import Source, concatenated
from fieldsteps.files.text import refuse_too_large

#: QGIS keeps its styles in this table of a GeoPackage.
STYLES = "layer_styles"
#: GDAL's fields for how Google Earth draws a placemark.
_KML_LOOKS = ["tessellate", "extrude", "visibility", "altitudeMode", "drawOrder", "icon"]


def read_layer(path: Path, options: Options) -> Source:
    """The named layer, or else the only one, or else the one that is named after the file."""
    kind = path.suffix.lower()
    if kind == ".shp" and not any(path.with_suffix(end).exists() for end in [".shx", ".SHX"]):
        raise InputError("a shapefile has several files, and its .shx is missing. Zip them all")
    with _readable(path) as plain:
        layers = [name for name, _ in pyogrio.list_layers(plain) if name != STYLES]
        named = options.chosen_tables(layers)
        if len(named) > 1 and any(format.is_own and format.table for format in options.formats):
            raise several_tables(named)
        layer = next(iter(named), None)
        if layer is None and kind == ".gpx":
            return _read_gpx(plain)
        if layer is None and kind in (".kml", ".kmz"):
            return _read_kml(plain, layers)
        chosen = layer or (layers[0] if len(layers) == 1 else layer_name(path))
        if chosen not in layers:
            raise several_tables(layers)
        # GDAL would turn GeoJSON's times into UTC, and local midnights into other days.
        as_text = {"DATE_AS_STRING": "YES"} if kind.endswith("json") else {}
        source = Source(_read(plain, chosen, **as_text))
    pa.default_memory_pool().release_unused()  # GDAL's copy of the table
    if layer is None and (others := [name for name in layers if name != chosen]):
        return source.noting(f"read the layer {chosen!r}, and not {listing(map(repr, others))}")
    return source


def read_without_shapes(path: Path, layer: str) -> pd.DataFrame:
    with _readable(path) as plain:
        return from_arrow(pyogrio.read_arrow(plain, layer=layer, read_geometry=False)[1])


def layer_kinds(path: Path) -> dict[str, str | None]:
    with _readable(path) as plain:
        return dict(pyogrio.list_layers(plain))


def layer_name(path: Path) -> str:
    """The name of the layer that we write in a GeoPackage: the file's, where that is allowed."""
    name = path.stem.encode(errors="replace").decode()
    is_allowed = re.match(rf"(?i)(?!gpkg|sqlite_|rtree_|{STYLES}$)\w", name)
    return name if is_allowed else f"table_{name}"


def suits_gdal(path: Path) -> bool:
    """pyogrio reads a path as an address, in which ``!`` and ``;`` mean something."""
    return not re.search(r"[!;?\t\r\n\ud800-\udfff]|^/vsi", str(path))


@contextmanager
def gdal_errors() -> Iterator[None]:
    try:
        yield
    except (DataSourceError, DataLayerError, GEOSException, ElementTree.ParseError) as error:
        raise OSError(str(error).split(";")[0]) from None


@contextmanager
def _readable(path: Path) -> Iterator[Path]:
    path = path.resolve()
    with gdal_errors():
        if suits_gdal(path):
            yield path
            return
        with TemporaryDirectory() as folder:
            for part in path.parent.iterdir():  # a shapefile is several files
                if part.stem == path.stem and part.is_file():
                    shutil.copyfile(part, Path(folder, f"layer{part.suffix}"))
            yield Path(folder, f"layer{path.suffix}")


def _read(path: Path, layer: str, **options: Any) -> pd.DataFrame:
    info = pyogrio.read_info(path, layer=layer, **options)
    refuse_too_many(info["features"])
    key = info["fid_column"] if info["driver"] == "GPKG" else ""
    # GDAL would call a GeoPackage's times UTC even where they state no zone, or another.
    about, table = pyogrio.read_arrow(
        path, layer=layer, return_fids=bool(key), datetime_as_string=True, **options
    )
    for field, kind in zip(info["fields"], info["dtypes"], strict=True):
        if kind == "datetime64[ms]":
            table = table.set_column(table.column_names.index(field), field, _times(table[field]))
    if key and _only_counts_rows(key, table[key]):
        table = table.drop_columns(key)
    name = about["geometry_type"] and (about["geometry_name"] or "wkb_geometry")
    wkb = table[name].to_numpy() if name else None
    # Combining copies the columns. Text that pandas kept would else hold all of GDAL's memory.
    table = table.drop_columns(name or []).combine_chunks()
    frame = from_arrow(table)
    del table
    if wkb is None:
        return frame
    import geopandas

    shapes = geopandas.array.from_wkb(wkb, crs=about["crs"])
    name = name if "geometry" in frame else "geometry"
    return geopandas.GeoDataFrame(frame.assign(**{name: shapes}), geometry=name)


def _times(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Times without a zone, or in UTC. Those with offsets stay text, which keeps their clock."""
    is_utc = pc.all(pc.ends_with(text, "Z")).as_py()
    try:
        return text.cast(pa.timestamp("ms", "UTC" if is_utc else None))
    except pa.ArrowInvalid:
        return text


def _only_counts_rows(name: str, key: pa.ChunkedArray) -> bool:
    """Whether a primary key is the one that GDAL makes up for a layer that has none."""
    return name.rstrip("_") == "fid" and np.array_equal(key, np.arange(1, len(key) + 1))


def _read_gpx(path: Path) -> Source:
    """The points of the tracks, each with its track's name, or else the waypoints or routes."""
    points, waypoints = _read(path, "track_points"), _read(path, "waypoints")
    if points.empty:
        points = waypoints if len(waypoints) else _read(path, "route_points")
        return Source(_without_empty_columns(points))
    names = pyogrio.read_dataframe(path, layer="tracks", read_geometry=False)["name"]
    # Nameless tracks that follow one another are the sessions of one logger.
    is_one_log = names.isna().all() and points["time"].is_monotonic_increasing
    if len(names) > 1 and not is_one_log:
        names = names.fillna(pd.Series([f"track {n + 1}" for n in range(len(names))]))
    points.insert(0, "track", names.array.take(points["track_fid"].to_numpy()))
    counters = ["track_fid", "track_seg_id", "track_seg_point_id"]
    source = Source(_without_empty_columns(points.drop(columns=counters)))
    if len(waypoints):
        return source.noting(f"read its tracks, and not its {counted(len(waypoints), 'waypoint')}")
    return source


def _read_kml(path: Path, folders: list[str]) -> Source:
    """The placemarks of every folder. Where there are points, the lines that join them go."""
    frames = {name: frame for name in folders if len(frame := _read(path, name))}
    if not frames:
        raise InputError("it has no placemarks")
    if any("begin" in frame and frame["begin"].notna().any() for frame in frames.values()):
        tracks = _timed_tracks(path)
        if len(tracks):
            others = sum(int((frame.geom_type == "Point").sum()) for frame in frames.values())
            note = f"read its tracks, and not its {counted(others, 'point')}"
            return Source(tracks, warnings=(note,) if others else ())
    if len(frames) > 1:
        frames = {name: frame.assign(track=name) for name, frame in frames.items()}
    frame = concatenated(list(frames.values()))
    frame = frame.drop(columns=_KML_LOOKS, errors="ignore")
    is_line = frame.geom_type.str.contains("LineString").fillna(False).to_numpy(bool)
    if is_line.all() or not is_line.any():
        return Source(_without_empty_columns(frame))
    source = Source(_without_empty_columns(frame[~is_line].reset_index(drop=True)))
    return source.noting(f"read its points, and not its {counted(int(is_line.sum()), 'line')}")


def _timed_tracks(path: Path) -> pd.DataFrame:
    """The points of KML's ``gx:Track``, of which GDAL makes a line without their times."""
    import geopandas

    if path.suffix.lower() == ".kmz":
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".kml")]
            refuse_too_large(members[0].file_size)
            document = ElementTree.fromstring(archive.read(members[0]))
    else:
        document = ElementTree.parse(path).getroot()
    rows = [
        (placemark.findtext("{*}name"), when.text, *(place.text or "").split()[:2])
        for placemark in document.iterfind(".//{*}Placemark")
        for track in placemark.iterfind(".//{*}Track")
        for when, place in zip(track.findall("{*}when"), track.findall("{*}coord"), strict=False)
    ]
    table = pd.DataFrame(rows).reindex(columns=range(4))
    x, y = (pd.to_numeric(table[column], errors="coerce") for column in (2, 3))
    points = geopandas.points_from_xy(x, y, crs="EPSG:4326")
    return geopandas.GeoDataFrame({"track": table[0], "time": table[1]}, geometry=points)


def _without_empty_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """GDAL gives a column for everything that the format could hold."""
    return frame.dropna(axis=1, how="all") if len(frame) else frame
