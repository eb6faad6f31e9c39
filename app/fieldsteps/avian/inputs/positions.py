"""Finding each row's position: in its geometry, or in a pair of columns."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pyproj import CRS
from pyproj.exceptions import CRSError

from fieldsteps.arrays import Floats
from fieldsteps.avian.engine.projection import DEGREES
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import as_arrow_text, place, tidy
from fieldsteps.files.columns import CRS_COLUMN, columns_of, find_column, name_key
from fieldsteps.files.numbers import as_numbers

LONGITUDES = [
    "location-long",
    "longitude",
    "lon",
    "long",
    "lng",
    "location-lon",
    "decimalLongitude",
]
LATITUDES = ["location-lat", "latitude", "lat", "decimalLatitude"]
EASTINGS = ["x", "easting", "utm-easting", "utm_x", "coords_x"]
NORTHINGS = ["y", "northing", "utm-northing", "utm_y", "coords_y"]


class Positions(NamedTuple):
    """A position for every row; NaN or infinity where there is none."""

    x: Floats
    y: Floats
    crs: CRS
    #: Where they came from: a geometry, or a pair of columns.
    sources: list[pd.Series]


def find_positions(frame: pd.DataFrame, settings: AvianSettings) -> Positions:
    crs = _parse_crs(settings.crs)
    is_projected = crs is not None and crs.is_projected
    geometry = _geometry(frame, is_projected)
    own_crs = getattr(geometry, "crs", None)
    if (
        settings.x_column is None
        and geometry is not None
        and (crs is None or own_crs in (None, crs))
    ):
        return _checked(*_point_coordinates(geometry), own_crs or crs, [geometry])

    planar = _pair(frame, EASTINGS, NORTHINGS, settings)
    angular = None if is_projected else _pair(frame, LONGITUDES, LATITUDES, settings)
    if not (pair := angular or planar):
        if own_crs is not None:
            raise InputError(
                f"Setting crs is {settings.crs}, but the table's geometry is in {own_crs.name}. "
                "Clear the setting."
            )
        if (pair := _pair(frame, LONGITUDES, LATITUDES, settings)) is None:
            raise InputError(
                f"No position was found: {columns_of(frame)}. Name the coordinates lon and lat, "
                "or set x_column and y_column (and crs, unless they are degrees)."
            )
    elif angular is None and crs is None:
        raise InputError(
            f"Columns {pair[0]!r} and {pair[1]!r} do not say what system they are in. Set crs: "
            "EPSG:4326 for degrees, or for instance EPSG:32733 for UTM zone 33 south."
        )
    x, y = frame[pair[0]], frame[pair[1]]
    return _checked(as_numbers(x), as_numbers(y), crs, [x, y])


def _parse_crs(text: str | None) -> CRS | None:
    try:
        return None if text is None else CRS(int(text) if text.isdecimal() else text)
    except CRSError:
        raise InputError(
            f"Setting crs is {text!r}, which is no known coordinate system. Give a code such as "
            "EPSG:32733."
        ) from None


def _pair(
    frame: pd.DataFrame, usual_x: list[str], usual_y: list[str], settings: AvianSettings
) -> tuple[Hashable, Hashable] | None:
    x = find_column(frame, usual_x, settings.x_column, "x_column")
    y = find_column(frame, usual_y, settings.y_column, "y_column")
    return None if x is None or y is None else (x, y)


def _geometry(frame: pd.DataFrame, is_projected: bool) -> pd.Series | None:
    name = getattr(frame, "active_geometry_name", None)
    if name is not None and name in frame:
        return frame[name]
    # A saved GeoDataFrame has its points as text or bytes. Columns of numbers are quicker to read.
    name = find_column(frame, ["geometry", "geom", "wkt"])
    if name is None or find_column(frame, EASTINGS if is_projected else LONGITUDES) is not None:
        return None
    import geopandas
    import shapely

    column = frame[name]
    kind = pd.api.types.infer_dtype(column)
    if column.dtype.name == "geometry" or kind not in ("string", "bytes"):
        return geopandas.GeoSeries(column)
    if kind == "bytes":
        cells = column.to_numpy(object, na_value=None)
        shapes = shapely.from_wkb(cells, on_invalid="ignore")
    else:
        cells = tidy(as_arrow_text(column)).to_numpy(zero_copy_only=False)
        shapes = shapely.from_wkt(cells, on_invalid="ignore")
    if (unread := pd.notna(cells) & shapely.is_missing(shapes)).any():
        row = int(unread.argmax())
        raise InputError(
            f"{place(column, row)} holds {cells[row][:60]!r}, which is not a point like "
            "POINT (13.9 -19.1). Save longitude and latitude as columns of their own."
        )
    crs = _parse_crs(str(frame[CRS_COLUMN].iloc[0])) if CRS_COLUMN in frame and len(frame) else None
    points = geopandas.GeoSeries(shapes, frame.index, crs, name=name)
    points.attrs = frame.attrs
    return points


def _point_coordinates(geometry: pd.Series) -> tuple[Floats, Floats]:
    import shapely

    shapes = geometry.to_numpy()
    is_other = (shapely.get_type_id(shapes) > 0) & ~shapely.is_empty(shapes)
    if is_other.any():
        row = int(is_other.argmax())
        raise InputError(
            f"{place(geometry, row)} holds a {shapes[row].geom_type}. Avian clustering needs one "
            "point for each fix."
        )
    left, bottom, _, _ = shapely.bounds(shapes).T  # unlike get_x, this allows an empty point
    return left, bottom


def _checked(x: Floats, y: Floats, crs: CRS | None, sources: list[pd.Series]) -> Positions:
    x_source, y_source = sources[0], sources[-1]
    crs = crs or DEGREES
    if not (crs.is_projected or crs.is_geographic):
        raise InputError(f"{crs.name} is neither a map projection nor longitude and latitude.")
    known = np.isfinite(x) & np.isfinite(y)
    is_longitude, is_latitude = (x >= -180) & (x <= 360), np.abs(y) <= 90
    if crs.is_geographic and (wrong := known & ~(is_longitude & is_latitude)).any():
        row = int(wrong.argmax())
        if np.abs(x[known]).max() <= 90 and np.abs(y[known]).max() <= 360 and wrong.mean() > 0.01:
            advice = "Longitude and latitude seem to be swapped; x_column and y_column choose them."
        else:
            advice = "Correct or remove the row, or set crs if the coordinates are not degrees."
        raise InputError(
            f"{place(y_source if is_longitude[row] else x_source, row)} is out of range: longitude "
            f"{x[row]:.10g}, latitude {y[row]:.10g}. {advice}"
        )
    if crs.is_projected and known.any() and (is_longitude & is_latitude)[known].all():
        # Metres this small are possible, but not as fractions that all keep away from zero.
        is_degrees = (x[known] % 1).any() and abs(x[known].mean()) > 3 * x[known].std() > 0
        if is_degrees or name_key(x_source.name) in map(name_key, LONGITUDES):
            raise InputError(
                f"Column {x_source.name!r} holds degrees, but its system is given as {crs.name}, "
                "which is projected. Use EPSG:4326: distances are true without a projection."
            )
    if crs.is_geographic and (is_zero := (x == 0) & (y == 0)).any():
        # Loggers write a failed fix as 0, 0. It is a real place only if birds were near it.
        others = known & ~is_zero
        if others.any() and np.hypot(x[others], y[others]).min() > 1:
            x = np.where(is_zero, np.nan, x)
    return Positions(x, y, crs, sources)
