"""Where the divides are: from their geometry, or else from columns of coordinates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.divides.inputs.hydrofabric import COORDINATES, NO_DATA, plain_name
from fieldsteps.errors import InputError
from fieldsteps.files.source import Source


class Places(NamedTuple):
    """A point for each row, NaN where there is none."""

    x: Floats
    y: Floats
    #: ``degree``, ``metre`` and so on; empty if not known.
    unit: str
    shapes: np.ndarray | None = None


def find_places(source: Source) -> Places | None:
    geometry = _geometry(source.frame)
    if geometry is None or geometry.isna().all():
        return _from_columns(source)
    west, south, east, north = geometry.bounds.T
    x, y = (west + east) / 2, (south + north) / 2
    unit = geometry.crs.axis_info[0].unit_name if geometry.crs else ""
    return Places(x, y, unit, geometry.to_numpy())


def point_maker(source: Source) -> Callable[[], pd.Series] | None:
    """For a table with coordinates and no geometry, a function that gives it points."""
    if _geometry(source.frame) is not None or (places := _from_columns(source)) is None:
        return None

    def make_points() -> pd.Series:
        import geopandas

        crs = "EPSG:4326" if places.unit == "degree" else "EPSG:5070"
        points = geopandas.GeoSeries(geopandas.points_from_xy(places.x, places.y, crs=crs))
        return points.where(np.isfinite(places.x + places.y))

    return make_points if places.unit else None


def _geometry(frame: pd.DataFrame) -> pd.api.extensions.ExtensionArray | None:
    names = [name for name, kind in frame.dtypes.items() if kind.name == "geometry"]
    return frame[names[0]].array if names else None


def _from_columns(source: Source) -> Places | None:
    named = {plain_name(name): name for name in source.frame.columns}
    for pair in COORDINATES:
        try:
            x, y = (source.numbers(named[name]) for name in pair)
        except (KeyError, InputError):  # a map is not worth failing for
            continue
        is_known = np.isfinite(x) & np.isfinite(y) & ~np.isin(x, NO_DATA) & ~np.isin(y, NO_DATA)
        if not is_known.any():
            continue
        unit = ""
        if abs(x[is_known]).max() <= 360 and abs(y[is_known]).max() <= 90:
            unit = "degree"
        elif pair[0] == "centroid_x" and "vpuid" in named:
            unit = "metre"  # version 2.2 of CONUS, in EPSG:5070
        return Places(np.where(is_known, x, np.nan), np.where(is_known, y, np.nan), unit)
    return None
