"""Finding each row's position: in its geometry, or in a pair of columns."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pyproj import CRS
from pyproj.exceptions import CRSError

from fieldsteps.arrays import Flags, Floats
from fieldsteps.avian.engine.projection import DEGREES
from fieldsteps.avian.inputs.labels import text_labels
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import all_match, as_arrow_text, has_values, sample, tidy
from fieldsteps.files.missing import MAYBE_NO_DATA, NO_DATA
from fieldsteps.files.names import COORDINATES, load_names, name_key
from fieldsteps.files.source import Source

_NAMES = load_names(__file__)["position"]
_METRES = {"m": 1.0, "km": 1000.0, "ft": 0.3048, "feet": 0.3048}

Pair = tuple[Hashable, Hashable]


class Positions(NamedTuple):
    """A position for every row; NaN or infinity where there is none."""

    x: Floats
    y: Floats
    crs: CRS
    #: Where they came from: a geometry, or a pair of columns.
    columns: list[Hashable]
    warnings: tuple[str, ...] = ()


def find_positions(source: Source, settings: AvianSettings) -> Positions:
    crs = _parse_crs(settings.crs)
    is_projected = crs is not None and crs.is_projected
    geometry = None if settings.x_column else _geometry(source, is_projected)
    own_crs = getattr(geometry, "crs", None)
    if geometry is not None and (crs is None or own_crs in (None, crs)):
        x, y = _point_coordinates(source, geometry)
        return _checked(source, Positions(x, y, own_crs or crs or DEGREES, [geometry.name]))

    def read(pair: Pair, system: CRS, *warnings: str) -> Positions:
        x = _coordinate(source, pair[0], system, "w(est)?", _NAMES["east_or_west"])
        y = _coordinate(source, pair[1], system, "s(outh)?", _NAMES["north_or_south"])
        return _checked(source, Positions(x, y, system, [*pair], warnings))

    planar = _pair(source, "easting", "northing", settings)
    if crs is not None and is_projected and planar:
        if (zones := _other_utm_zones(source, crs)) is None:
            return read(planar, crs)
        if (angular := _pair(source, "longitude", "latitude", AvianSettings())) is None:
            raise InputError(f"{zones} Save longitude and latitude instead of eastings.")
        return read(angular, DEGREES, f"{zones} Longitude and latitude were used instead.")
    angular = _pair(source, "longitude", "latitude", settings)
    if own_crs is not None and not planar and (is_projected or not angular):
        raise InputError(
            f"Setting crs is {settings.crs}, but the table's geometry is in {own_crs.name}. "
            "Clear the setting."
        )
    if angular and (planar is None or has_values(source.column(angular[0]))):
        return read(angular, crs or DEGREES)
    if planar is None:
        raise InputError(
            f"No position was found: {source.outline}. Name the coordinates lon and lat, "
            "or set x_column and y_column (and crs, unless they are degrees)."
        )
    if crs is None:
        raise InputError(
            f"Columns {planar[0]!r} and {planar[1]!r} do not say what system they are in. Set crs: "
            "EPSG:4326 for degrees, or for instance EPSG:32733 for UTM zone 33 south."
        )
    return read(planar, crs)


def _parse_crs(text: str | None) -> CRS | None:
    try:
        return None if text is None else CRS(int(text) if text.isdecimal() else text)
    except CRSError:
        raise InputError(
            f"Setting crs is {text!r}, which is no known coordinate system. Give a code such as "
            "EPSG:32733."
        ) from None


def _pair(source: Source, x_role: str, y_role: str, settings: AvianSettings) -> Pair | None:
    def find(role: str, chosen: str | None, setting: str) -> Hashable | None:
        found = source.find(COORDINATES[role], chosen, setting)
        # A tag that got no fix leaves its columns empty, and they are still the position.
        empty = (name for usual in COORDINATES[role] for name in source.named(usual))
        return next(empty, None) if found is None else found

    x, y = find(x_role, settings.x_column, "x_column"), find(y_role, settings.y_column, "y_column")
    return None if x is None or y is None else (x, y)


def _coordinate(source: Source, name: Hashable, crs: CRS, minus: str, signs: list[str]) -> Floats:
    """A column in the unit of ``crs``, and negative where the header or a column says ``minus``."""
    values = source.numbers(name)
    words = re.findall(r"[a-z]+", " ".join(source.stated_units(name)).lower())
    if crs.is_projected:
        metres = next((_METRES[word] for word in words if word in _METRES), None)
        # Feet come in two lengths, and the system knows which it means.
        factor = metres / crs.axis_info[0].unit_conversion_factor if metres else 1
        return values if abs(factor - 1) < 1e-3 else values * factor
    if {"rad", "radians"} & set(words):
        values = np.degrees(values)
    if re.fullmatch(rf"(deg(rees?)?)?{minus}", "".join(words)):
        return -abs(values)
    if (sign := source.find(signs)) is not None:
        letters = text_labels(source.column(sign))
        is_minus = letters.among(*(w for w in letters.names if re.fullmatch(minus, w.lower())))
        return np.where(is_minus, -abs(values), values)
    return values


def _other_utm_zones(source: Source, crs: CRS) -> str | None:
    """A sentence on the zones that the rows state, unless they are all the zone of ``crs``."""
    # A column that is only called zone may hold habitats, or their numbers.
    name = source.find(_NAMES["utm_zone"]) or source.find(
        ["zone"], fits=lambda column: all_match(sample(column), r"\d\d? ?[C-X]")
    )
    if name is None or crs.utm_zone is None:
        return None
    zones = [zone.upper() for zone in text_labels(source.column(name)).names]
    numbers = {zone.rstrip("CDEFGHJKLMNPQRSTUVWX ").lstrip("0") for zone in zones}
    # After the number, N and S are hemispheres. Other letters are bands, which share a grid.
    # S is also a northern band, so alone it counts against crs only where there are degrees too.
    halves = {zone[-1] for zone in zones} & {"N", "S"}
    may_be_band = halves == {"S"} and not source.candidates(COORDINATES["longitude"])
    if numbers == {crs.utm_zone[:-1]} and (halves <= {crs.utm_zone[-1]} or may_be_band):
        return None
    return f"Column {name!r} of {source.name} gives {listing(zones)}, but crs is {crs.name}."


def _geometry(source: Source, is_projected: bool) -> pd.Series | None:
    frame = source.table
    name = getattr(frame, "active_geometry_name", None)
    if name is not None and name in frame:
        return frame[name]
    # A saved GeoDataFrame has its points as text or bytes. Columns of numbers are quicker to read.
    if source.candidates(COORDINATES["easting" if is_projected else "longitude"]):
        return None
    if (name := source.find(COORDINATES["geometry"])) is None:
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
            f"{source.place(name, row)} holds {cells[row][:60]!r}, which is not a point like "
            "POINT (13.9 -19.1). Save longitude and latitude as columns of their own."
        )
    return geopandas.GeoSeries(shapes, frame.index, name=name)


def _point_coordinates(source: Source, geometry: pd.Series) -> tuple[Floats, Floats]:
    import shapely

    shapes = geometry.to_numpy()
    is_other = (shapely.get_type_id(shapes) > 0) & ~shapely.is_empty(shapes)
    if is_other.any():
        row = int(is_other.argmax())
        raise InputError(
            f"{source.place(geometry.name, row)} holds a {shapes[row].geom_type}. Each row must "
            "be one point."
        )
    left, bottom, _, _ = shapely.bounds(shapes).T  # unlike get_x, this allows an empty point
    return left, bottom


def _checked(source: Source, positions: Positions) -> Positions:
    """Empty the codes for a failed fix, and refuse coordinates that cannot be in their system."""
    x, y, crs, columns, _ = positions
    if not (crs.is_projected or crs.is_geographic):
        raise InputError(f"{crs.name} is neither a map projection nor longitude and latitude.")
    if (has_failed := _failed_fixes(x, y, crs)).any():
        x = np.where(has_failed, np.nan, x)
    known = np.isfinite(x) & np.isfinite(y)
    is_longitude, is_latitude = (x >= -180) & (x <= 360), np.abs(y) <= 90
    if crs.is_geographic and (wrong := known & ~(is_longitude & is_latitude)).any():
        row = int(wrong.argmax())
        if np.abs(x[known]).max() <= 90 and np.abs(y[known]).max() <= 360 and wrong.mean() > 0.01:
            advice = "Longitude and latitude seem to be swapped; x_column and y_column choose them."
        else:
            advice = (
                "Correct the row, or give a failed fix's code in missing_values, or set crs if "
                "the coordinates are not degrees."
            )
        raise InputError(
            f"{source.place(columns[-1 if is_longitude[row] else 0], row)} is out of range: "
            f"longitude {x[row]:.10g}, latitude {y[row]:.10g}. {advice}"
        )
    if crs.is_projected and known.any() and (is_longitude & is_latitude)[known].all():
        # A local grid can have metres this small, but its values would then spread from zero.
        is_degrees = (x[known] % 1).any() and abs(x[known].mean()) > 3 * x[known].std() > 0
        if is_degrees or name_key(columns[0]) in map(name_key, COORDINATES["longitude"]):
            raise InputError(
                f"Column {columns[0]!r} holds degrees, but its system is given as {crs.name}, "
                "which is projected. Use EPSG:4326: distances are true without a projection."
            )
    return positions._replace(x=x)


def _failed_fixes(x: Floats, y: Floats, crs: CRS) -> Flags:
    """The rows that hold what loggers write when they get no fix."""
    has_failed = (x == y) & np.isin(x, NO_DATA)
    if crs.is_geographic:
        wrong = np.flatnonzero((np.abs(y) >= 90) | (x < -180) | (x > 360))
        east, north = x[wrong], y[wrong]
        is_code = np.isin([east, north], NO_DATA + MAYBE_NO_DATA).all(axis=0) | (east == north)
        # The corner of the map, 180 and 90, or just past it, as in ships' AIS.
        is_corner = np.isin(np.abs(east), [180, 181]) & (np.abs(east) - np.abs(north) == 90)
        # One impossible pair among sound fixes is a code too, and so is the very pole.
        is_impossible = (np.abs(north) > 90) & ((east < -180) | (east >= 360))
        is_one_pair = len(np.unique(east[is_impossible])) == 1
        is_code |= is_impossible & is_one_pair & (len(wrong) < np.isfinite(x).sum())
        has_failed[wrong] = is_code | is_corner | ((east == 0) & (np.abs(north) == 90))
    if (is_zero := (x == 0) & (y == 0)).any():
        # 0, 0 is a real place only if other fixes lie within a degree, or 100 km, of it.
        is_near = np.hypot(x, y) <= (1 if crs.is_geographic else 100_000)
        if not (is_near & ~is_zero).any():
            has_failed |= is_zero
    return has_failed
