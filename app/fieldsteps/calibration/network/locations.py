"""The setting ``locations``: where each bore is, and how far from each pump."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.inputs.pumps import metres_in
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.formats import Format
from fieldsteps.files.groups import group_names
from fieldsteps.files.layout import HEADER, Choice, Layout
from fieldsteps.files.names import words
from fieldsteps.files.resolver import resolve
from fieldsteps.files.roles import Reader, Role
from fieldsteps.files.source import Source

LOCATIONS = Reader(
    "groundwater",
    [Role(name) for name in ["site", "longitude", "latitude", "easting", "northing"]],
    is_side_table=True,
)
#: A longitude and a latitude.
Place = tuple[float, float]
#: A shapefile cuts pumping_distance short, to pumping_di.
_DISTANCE = re.compile(r"\b(distance|dist|pumping di)\b")
#: These say nothing of which pump is meant.
_PLAIN_WORDS = {"to", "from", "pumping", "pump", "m", "km", "ft"}


@dataclass
class Locations:
    places: dict[str, Place] = field(default_factory=dict)
    #: Each bore's metres from each pump, by ``pump_key``.
    distances: dict[str, dict[str, float]] = field(default_factory=dict)
    layouts: list[Layout] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def distances_of(
        self, bore: str, place: Place | None, pumps: Mapping[str, Place]
    ) -> dict[str, float]:
        """The stated distances, and those to the other ``pumps`` that have a place."""
        found = {}
        if pumps and place:
            from pyproj import Geod

            here, there = np.tile(place, (len(pumps), 1)), np.array([*pumps.values()])
            metres = np.atleast_1d(Geod(ellps="WGS84").inv(*here.T, *there.T)[2])
            found = {pump_key(name): x for name, x in zip(pumps, metres.tolist(), strict=True) if x}
        return found | self.distances.get(bore, {})


def pump_key(name: Hashable) -> str:
    """``north`` for ``pumping_north`` and ``distance to North (km)``. A lone pump needs none."""
    rest = _DISTANCE.sub("", " ".join(words(name))).split()
    return "".join(word for word in rest if word not in _PLAIN_WORDS)


def open_locations(settings: CalibrationSettings, column: str | None = None) -> Source:
    listed = Format.declared({"site": column or settings.bore_column or "bore"})
    source = LOCATIONS.open(settings.locations, settings)
    return resolve(LOCATIONS, [source], settings, listed=listed)[0]


def read_locations(settings: CalibrationSettings, column: str) -> Locations:
    if settings.locations is None:
        return Locations()
    try:
        return _read(open_locations(settings, column))
    except InputError as error:
        raise InputError(f"Setting locations: {error}") from None


def _read(source: Source) -> Locations:
    if (site := source.layout.column("site")) is None:
        raise InputError(f"no column names the bores: {source.outline}. Call that one bore.")
    found, names = Locations(), group_names(source.table[site])
    stated = [name for name in source.layout.left_over if _DISTANCE.search(" ".join(words(name)))]
    positions = _positions(source, found.warnings)
    if positions is None and not stated:
        raise InputError(f"{source.outline}, but neither lon and lat nor a distance.")
    for name, (east, north) in zip(names, [] if positions is None else positions, strict=False):
        if abs(north) > 90 or abs(east) > 360:
            found.warnings.append(f"Setting locations puts {name!r} at no place on earth.")
        elif np.isfinite(east + north):
            place = (float(east) - 360 * bool(east > 180), float(north))
            if found.places.setdefault(name, place) != place:
                found.warnings.append(f"Setting locations has {name!r} twice. The first counts.")
    for column in stated:
        endings = filter(metres_in, words(column)[-1:])
        if (size := metres_in(*source.stated_units(column), *endings)) is None:
            raise InputError(f"column {column!r} must be in m, km or ft.")
        for name, metres in zip(names, _numbers(source, column, found.warnings), strict=True):
            if metres > 0:
                found.distances.setdefault(name, {})[pump_key(column)] = float(metres * size)
    choices = [choice.titled("locations") for choice in source.layout.choices]
    choices += [Choice("distances", tuple(stated), HEADER)]
    found.layouts.append(source.layout.having(choices))
    found.warnings[:] = dict.fromkeys(found.warnings)
    return found


def _positions(source: Source, warnings: list[str]) -> Floats | None:
    """Each row's longitude and latitude, from those columns, a geometry or a declared system."""
    layout = source.layout
    degrees, metres = layout.every("longitude", "latitude"), layout.every("easting", "northing")
    if len(degrees) == 2:
        columns = [layout.column(choice.role) for choice in degrees]
        return np.column_stack([_numbers(source, name, warnings) for name in columns])
    if getattr(source.table, "active_geometry_name", None) is not None:
        points = source.table.geometry.representative_point()
        x, y, crs = points.x.to_numpy(), points.y.to_numpy(), points.crs or "EPSG:4326"
    elif len(metres) == 2:
        x, y = (_numbers(source, choice.columns[0], warnings) for choice in metres)
        if (crs := metres[0].terms.crs or metres[1].terms.crs) is None:
            raise InputError(
                f"columns {listing(choice.label for choice in metres)} do not say what system they "
                "are in. Give lon and lat, or give easting a crs in the setting format, with this "
                "file's name as files."
            )
    else:
        return None
    from pyproj import Transformer
    from pyproj.exceptions import CRSError

    try:
        return np.column_stack(Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y))
    except CRSError:
        raise InputError(f"{crs!r} is no known system. Give a code such as EPSG:28992.") from None


def _numbers(source: Source, column: Hashable, warnings: list[str]) -> Floats:
    """A column's numbers. A bad cell costs only its own row's."""
    try:
        return source.numbers(column)
    except InputError:
        if len(source) == 1 or column in source.doubtful:
            raise
    found = np.full(len(source), np.nan)
    for row in range(len(source)):
        files = tuple(file._replace(rows=1) for file in source.files[:1])
        one = replace(source, frame=source.frame[row : row + 1], files=files, rows=np.array([row]))
        try:
            found[row] = one.numbers(column)[0]
        except InputError as error:
            warnings.append(f"Setting locations: {error}")
    return found
