"""Where the divides are: from their geometry, or else from columns of coordinates."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.divides.inputs import names
from fieldsteps.errors import InputError
from fieldsteps.files.missing import NO_DATA
from fieldsteps.files.names import name_key
from fieldsteps.files.source import Source


class Places(NamedTuple):
    """A point for each row, NaN where there is none."""

    x: Floats
    y: Floats
    #: ``degree``, ``metre`` and so on; empty if not known.
    unit: str
    shapes: np.ndarray | None = None
    columns: tuple[Hashable, ...] = ()


def find_places(source: Source) -> Places | None:
    shapes = [name for name, kind in source.table.dtypes.items() if kind.name == "geometry"]
    if not shapes or source.table[shapes[0]].isna().all():
        return _from_columns(source)
    geometry = source.table[shapes[0]].array
    west, south, east, north = geometry.bounds.T
    x, y = (west + east) / 2, (south + north) / 2
    unit = geometry.crs.axis_info[0].unit_name if geometry.crs else ""
    return Places(x, y, unit, geometry.to_numpy(), (shapes[0],))


def why_no_places(source: Source) -> list[str]:
    """A warning, if a table without places has coordinates that cannot be read."""
    try:
        for columns in _pairs(source):
            for name in columns:
                source.numbers(name)
    except InputError as error:
        return [f"The divides have no places, and so no map. {error}"]
    return []


def is_geometry(source: Source, name: Hashable) -> bool:
    """Whether a column holds shapes or, like ``geometry_crs`` in CSV, has become part of them."""
    return name not in source.table or source.table[name].dtype.name == "geometry"


def point_maker(places: Places | None) -> Callable[[], pd.Series] | None:
    """For a table with coordinates and no geometry, a function that gives it points."""
    if places is None or places.shapes is not None:
        return None

    def make_points() -> pd.Series:
        import geopandas

        crs = "EPSG:4326" if places.unit == "degree" else "EPSG:5070"
        points = geopandas.GeoSeries(geopandas.points_from_xy(places.x, places.y, crs=crs))
        return points.where(np.isfinite(places.x + places.y))

    return make_points if places.unit else None


def _from_columns(source: Source) -> Places | None:
    """The pair of coordinates that places the most divides. Longitude and latitude win a tie."""
    best, most = None, 0
    for columns in _pairs(source):
        try:
            x, y = (source.numbers(name) for name in columns)
        except InputError:
            if source.doubtful.intersection(columns):
                raise
            continue  # such as degrees and minutes; the clusters do not depend on the map
        is_known = np.isfinite(x) & np.isfinite(y) & ~np.isin(x, NO_DATA) & ~np.isin(y, NO_DATA)
        if np.count_nonzero(is_known) <= most:
            continue
        unit = ""
        if abs(x[is_known]).max() <= 360 and abs(y[is_known]).max() <= 90:
            unit = "degree"
        elif names.plain_name(columns[0]) == "centroid_x" and source.named("vpuid"):
            unit = "metre"  # version 2.2 of CONUS, in EPSG:5070
        x, y = np.where(is_known, x, np.nan), np.where(is_known, y, np.nan)
        best, most = Places(x, y, unit, columns=columns), int(np.count_nonzero(is_known))
    return best


def _pairs(source: Source) -> Iterator[tuple[Hashable, Hashable]]:
    """Coordinates whose names differ only in the axis, such as ``LNG_GAGE`` and ``LAT_GAGE``."""
    coordinates = {
        name_key(name): name
        for name in source.frame.columns
        if names.why_not_an_attribute(name) == names.COORDINATE
    }
    # A centroid says more about a divide than its outlet does.
    keys = sorted(coordinates, key=lambda key: "cen" not in key)
    for across, up in names.AXES:
        for key in keys:
            if across in key and (other := key.replace(across, up)) in coordinates:
                yield coordinates[key], coordinates[other]
