"""Geometry in a table of text: WKT, with its coordinate system in a column beside it."""

import numpy as np
import pandas as pd

from fieldsteps.errors import InputError
from fieldsteps.files.cells import CellError, as_arrow_text, mostly_match, sample, tidy

CRS_COLUMN = "geometry_crs"
_WKT = r"(?is)(multi)?(point|linestring|polygon)\b.*|geometrycollection\b.*"


def with_crs_column(frame: pd.DataFrame) -> pd.DataFrame:
    """Name the system of a table's geometry, unless that is points in WGS 84 degrees."""
    if getattr(frame, "active_geometry_name", None) is None or frame.crs is None:
        return frame
    is_usual = frame.crs.equals("EPSG:4326", ignore_axis_order=True)
    if is_usual and (frame.geom_type.dropna() == "Point").all():
        return frame
    return frame.assign(**{CRS_COLUMN: frame.crs.to_string()})


def with_shapes(frame: pd.DataFrame) -> pd.DataFrame:
    """Undo :func:`with_crs_column`. Rows in several systems are all moved to the first."""
    if CRS_COLUMN not in frame or getattr(frame, "active_geometry_name", None) is not None:
        return frame
    texts = [name for name in frame if frame[name].dtype.kind not in "iufbM"]
    names = [name for name in texts if mostly_match(sample(frame[name], 20), _WKT)]
    if not names:
        return frame
    import geopandas
    import shapely
    from pyproj.exceptions import CRSError

    name = "geometry" if "geometry" in names else names[0]
    cells = tidy(as_arrow_text(frame[name])).to_numpy(zero_copy_only=False)
    shapes = shapely.from_wkt(cells, on_invalid="ignore")
    systems = tidy(as_arrow_text(frame[CRS_COLUMN])).dictionary_encode()
    codes = systems.indices.fill_null(-1).to_numpy()
    if (faulty := pd.notna(cells) & (shapely.is_missing(shapes) | (codes < 0))).any():
        problem = f"is not whole WKT, such as POINT (13.9 -19.1), with its system in {CRS_COLUMN}."
        raise CellError(frame[name], int(faulty.argmax()), problem)
    first, *others = systems.dictionary.to_pylist()
    try:
        for code, crs in enumerate(others, 1):
            moved = geopandas.array.from_shapely(shapes[codes == code], crs).to_crs(first)
            shapes[codes == code] = np.asarray(moved)
        placed = frame.drop(columns=CRS_COLUMN)
        placed[name] = geopandas.array.from_shapely(shapes, first)
    except CRSError as error:
        raise InputError(f"Column {CRS_COLUMN} names an unknown system. {error}") from None
    return geopandas.GeoDataFrame(placed, geometry=name)
