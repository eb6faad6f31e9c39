"""Finding each row's position: in its geometry, or in a pair of columns."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyproj import CRS
from pyproj.exceptions import CRSError

from fieldsteps.arrays import Flags, Floats
from fieldsteps.avian.engine.projection import DEGREES
from fieldsteps.avian.inputs.hemispheres import EAST_WEST, NORTH_SOUTH, signed
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import TEXT, any_match, as_arrow_text, sample, tidy
from fieldsteps.files.labels import text_labels
from fieldsteps.files.layout import USUAL_NAME, Choice, Layout
from fieldsteps.files.missing import MAYBE_NO_DATA, NO_DATA
from fieldsteps.files.names import COORDINATES, name_key
from fieldsteps.files.source import Source
from fieldsteps.files.values import read_numbers

_METRES = {"m": 1.0, "km": 1000.0, "ft": 0.3048, "feet": 0.3048}
#: Degrees as they are typed: 19.2°, or 19.2 S.
_MARKED = r"(?i)^\s*([-+−]?[\d.,]+)\s*°?\s*([NSEW]?)\s*$"
#: Or with minutes and perhaps seconds: 19°12'30"S, or S19°12.5'.
_WITH_MINUTES = re.compile(
    r"(?i)^\s*([NSEW]?)\s*([-+−]?)(\d+)\s*[°º]\s*([0-5]?\d(?:[.,]\d+)?)\s*"
    r"(?:['′’]\s*(?:([0-5]?\d(?:[.,]\d+)?)\s*[\"″”'′’]*)?)?\s*([NSEW]?)\s*$"
)

Pair = tuple[Choice, Choice]


class Positions(NamedTuple):
    """A position for every row; NaN or infinity where there is none."""

    x: Floats
    y: Floats
    crs: CRS
    #: Where they came from: a geometry, or a pair of columns.
    choices: list[Choice]


class Remedies(NamedTuple):
    """How the user names a table's coordinates, and their system."""

    columns: str = "set x_column and y_column"
    crs: str = "set crs"


def find_positions(
    source: Source, crs_text: str | None, remedies: Remedies, usual_crs: str | None = None
) -> Positions:
    """``crs_text`` is the setting. A format may give a system too, and ``usual_crs`` comes last."""
    angular, planar = _pair(source, "longitude", "latitude"), _pair(source, "easting", "northing")
    declared = (pair for pair in [planar, angular] if pair and any(c.is_users for c in pair))
    chosen = _pair(source, "x", "y") or next(declared, None)
    said = "Setting crs is" if crs_text else "Setting format gives the crs"
    crs_text = crs_text or _declared_crs(source.layout)
    crs = _parse_crs(crs_text or usual_crs, said)
    is_projected = crs is not None and crs.is_projected
    geometry = None if chosen else read_geometry(source, planar if is_projected else angular)
    own_crs = getattr(geometry, "crs", None)
    if geometry is not None and (crs is None or own_crs in (None, crs)):
        x, y = _point_coordinates(source, geometry)
        choice = Choice("geometry", (geometry.name,), USUAL_NAME)
        return _checked(source, Positions(x, y, own_crs or crs or DEGREES, [choice]), remedies)
    if own_crs is not None and not planar and (is_projected or not angular):
        raise InputError(
            f"{said} {crs_text}, but the table's geometry is in {own_crs.name}. Clear it."
        )
    pair = chosen or (planar or angular if is_projected else angular or planar)
    pair = pair or _empty(source, remedies)
    if pair is planar and crs is None:
        raise InputError(
            f"Columns {pair[0].label} and {pair[1].label} of {source.name} do not say what system "
            f"they are in. {remedies.crs.capitalize()} to EPSG:4326 for degrees, or for instance "
            "to EPSG:32733 for UTM zone 33 south."
        )
    crs = crs or DEGREES
    if is_projected and pair is not angular:
        _require_utm_zone(source, crs, has_degrees=angular is not None)
    (x, east), (y, north) = (_coordinate(source, choice, crs) for choice in pair)
    signs: list[Choice] = []
    if not crs.is_projected:
        x = signed(source, pair, x, east, EAST_WEST, remedies.columns, signs)
        y = signed(source, pair[::-1], y, north, NORTH_SOUTH, remedies.columns, signs)
    positions = _checked(source, Positions(x, y, crs, [*pair]), remedies)
    return positions._replace(choices=positions.choices + signs)


def _declared_crs(layout: Layout) -> str | None:
    """The system that a format gives to the coordinates, whether or not it names their columns."""
    roles = ["x", "y", *COORDINATES]
    stated = [choice.terms for choice in layout.every(*roles)]
    stated += [t for f in layout.own for r in roles for t in f.roles.get(r, ()) if not t.column]
    return next((terms.crs for terms in stated if terms.crs), None)


def _parse_crs(text: str | None, said: str) -> CRS | None:
    try:
        return None if text is None else CRS(int(text) if text.isdecimal() else text)
    except CRSError:
        raise InputError(
            f"{said} {text!r}, which is no known coordinate system. Give a code such as EPSG:32733."
        ) from None


def _pair(source: Source, x_role: str, y_role: str) -> Pair | None:
    x, y = source.layout.get(x_role), source.layout.get(y_role)
    if x and y:
        return x, y
    if (alone := x or y) and alone.is_users:
        raise InputError(
            f"Column {alone.label} of {source.name} is given as the {alone.role}, but it has no "
            f"{y_role if x else x_role}. Give both, in the setting format if the files differ."
        )
    return None


def _empty(source: Source, remedies: Remedies) -> Pair:
    """A tag that got no fix leaves its columns empty, and they are still the position."""
    for roles in [("longitude", "latitude"), ("easting", "northing")]:
        x, y = (Choice(r, tuple(source.named(*COORDINATES[r])[:1]), USUAL_NAME) for r in roles)
        if x.columns and y.columns:
            return x, y
    raise InputError(
        f"No position was found: {source.outline}. Name the coordinates lon and lat, "
        f"or {remedies.columns}. Unless they are degrees, {remedies.crs} too."
    )


def _coordinate(source: Source, choice: Choice, crs: CRS) -> tuple[Floats, pd.Series | None]:
    """A column in the unit of ``crs``, and any letters that follow its numbers."""
    name, letters = choice.columns[0], None
    cells = source.column(name)
    if cells.dtype.kind not in "iuf" and any_match(sample(cells), r"(?i)\d\s*([°º]|[NSEW]$)"):
        choice.require_sound()
        text = as_arrow_text(cells)
        if any_match(text, r"[°º]\s*\d"):
            typed = text.to_pylist()
            text = pa.array([x and _WITH_MINUTES.sub(_in_degrees, x) for x in typed], text.type)
        cells, letters = (
            pd.Series(pc.replace_substring_regex(text, _MARKED, part), cells.index, TEXT, name)
            for part in (r"\1", r"\2")
        )
        values = source.numbers(name, cells)
    else:
        values = read_numbers(source, choice)
    unit = choice.terms.unit
    known = [*_METRES] if crs.is_projected else ["degrees", "rad"]
    if unit and unit not in known:
        raise InputError(
            f"Setting format gives {choice.role} the unit {unit!r}, but in {crs.name} it must be "
            f"one of {listing(known)}."
        )
    words = re.findall(r"[a-z]+", unit or " ".join(source.stated_units(name)).lower())
    if crs.is_projected:
        metres = next((_METRES[word] for word in words if word in _METRES), None)
        # Feet come in two lengths, and the system knows which it means.
        factor = metres / crs.axis_info[0].unit_conversion_factor if metres else 1
        return values if abs(factor - 1) < 1e-3 else values * factor, letters
    return np.degrees(values) if {"rad", "radians"} & set(words) else values, letters


def _in_degrees(angle: re.Match[str]) -> str:
    before, sign, *parts, after = angle.groups("0")
    degrees = sum(float(part.replace(",", ".")) / 60**n for n, part in enumerate(parts))
    return f"{sign}{degrees:.8f}{before}{after}"


def _require_utm_zone(source: Source, crs: CRS, has_degrees: bool) -> None:
    """Stop unless every zone that the rows state is that of ``crs``."""
    if crs.utm_zone is None or (name := source.layout.column("utm_zone")) is None:
        return
    zones = [zone.upper() for zone in text_labels(source.column(name)).names]
    numbers = {zone.rstrip("CDEFGHJKLMNPQRSTUVWX ").lstrip("0") for zone in zones}
    # After the number, N and S are hemispheres. Other letters are bands, which share a grid.
    # S is also a northern band, so alone it counts against crs only where there are degrees too.
    halves = {zone[-1] for zone in zones} & {"N", "S"}
    may_be_band = halves == {"S"} and not has_degrees
    if numbers != {crs.utm_zone[:-1]} or not (halves <= {crs.utm_zone[-1]} or may_be_band):
        advice = "Set crs to that zone or, if there are several, save longitude and latitude."
        if has_degrees:
            advice = "Clear crs, x_column and y_column, so that longitude and latitude are used."
        raise InputError(
            f"Column {name!r} of {source.name} gives {listing(zones)}, but crs is {crs.name}. "
            + advice
        )


def read_geometry(source: Source, columns: Pair | None) -> pd.Series | None:
    frame, choice = source.table, source.layout.get("geometry")
    is_declared = choice is not None and choice.is_users
    name = getattr(frame, "active_geometry_name", None)
    if name is not None and name in frame and not is_declared:
        return frame[name]
    # A saved GeoDataFrame has its points as text or bytes. Columns of numbers are quicker to read.
    if (columns and not is_declared) or (name := source.layout.column("geometry")) is None:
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


def _checked(source: Source, positions: Positions, remedies: Remedies) -> Positions:
    """Empty the codes for a failed fix, and refuse coordinates that cannot be in their system."""
    x, y, crs, choices = positions
    columns = [choice.columns[0] for choice in choices]
    if not (crs.is_projected or crs.is_geographic):
        raise InputError(f"{crs.name} is neither a map projection nor longitude and latitude.")
    if (has_failed := _failed_fixes(x, y, crs)).any():
        x = np.where(has_failed, np.nan, x)
    known = np.isfinite(x) & np.isfinite(y)
    is_longitude, is_latitude = (x >= -180) & (x <= 360), np.abs(y) <= 90
    if crs.is_geographic and (wrong := known & ~(is_longitude & is_latitude)).any():
        row = int(wrong.argmax())
        if np.abs(x[known]).max() <= 90 and np.abs(y[known]).max() <= 360 and wrong.mean() > 0.01:
            advice = f"Longitude and latitude seem to be swapped. If so, {remedies.columns}."
        else:
            advice = (
                "Correct the row, or give a failed fix's code in missing_values. If the "
                f"coordinates are not degrees, {remedies.crs}."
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
                f"Column {columns[0]!r} of {source.name} holds degrees, but its system is given as "
                f"{crs.name}, which is projected. Distances are true without a projection, so "
                f"{remedies.crs} to EPSG:4326. Files in several systems each need their crs in "
                "the setting format."
            )
    choices = [replace(choice, title="position", shown=crs.name) for choice in choices]
    if crs != DEGREES or choices[0].role == "easting":
        choices[0] = choices[0].saying(USUAL_NAME, crs=crs.to_string())
    return Positions(x, y, crs, choices)


def _failed_fixes(x: Floats, y: Floats, crs: CRS) -> Flags:
    """The rows that hold what loggers write when they get no fix."""
    has_failed = x == y
    has_failed[has_failed] = np.isin(x[has_failed], NO_DATA)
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
