"""Coordinates in which straight-line distances are true metres, wherever the birds are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS, Transformer

from fieldsteps.arrays import Floats

DEGREES = CRS.from_epsg(4326)
#: A projected system is used as given while its distances are this true at every fix. That is
#: 2.5 m in the default d, less than a GPS fix's own error.
TOLERANCE = 0.005
# A UTM zone that we choose must be truer: this holds to about 400 km from its central meridian.
_ZONE_TOLERANCE = 0.002
# WGS 84
_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.006_694_379_990_14


@dataclass(frozen=True)
class Space:
    """A map plane, or earth-centred coordinates if ``plane`` is None."""

    plane: CRS | None

    @property
    def name(self) -> str:
        return "the WGS 84 ellipsoid" if self.plane is None else self.plane.name

    def to_degrees(self, points: Floats) -> tuple[Floats, Floats]:
        """The longitudes and latitudes of points."""
        if self.plane is not None:
            return reproject(points[:, 0], points[:, 1], self.plane, DEGREES)
        x, y, z = points.T
        latitude = np.arctan2(z, (1 - _ECCENTRICITY_SQUARED) * np.hypot(x, y))
        return np.degrees(np.arctan2(y, x)), np.degrees(latitude)


def true_metres(x: Floats, y: Floats, crs: CRS) -> tuple[Space, Floats]:
    """Choose a space, and put the fixes in it. One that is off the globe gets NaN or infinity.

    In order of preference: the given projection; the UTM zone that holds all the fixes, which is
    what the R app uses in its own region; earth-centred coordinates.
    """
    if len(x) == 0:
        return Space(None), np.empty((0, 3))
    probes = _probes(x, y)
    if crs.is_projected and _distortion(x[probes], y[probes], crs) <= TOLERANCE:
        return Space(crs), np.column_stack([x, y, np.zeros(len(x))])
    # Rounded to 0.1 mm, so that a projection's last digits cannot decide between equal distances.
    longitude, latitude = (angle.round(9) for angle in reproject(x, y, crs, DEGREES))
    if np.isfinite(longitude).all():
        number = int((np.median(longitude) + 180) % 360 // 6) + 1
        zone = CRS.from_epsg((32600 if np.median(latitude) >= 0 else 32700) + number)
        in_zone = reproject(longitude[probes], latitude[probes], DEGREES, zone)
        if _distortion(*in_zone, zone) <= _ZONE_TOLERANCE and _spans_little(longitude, latitude):
            flat = reproject(longitude, latitude, DEGREES, zone)
            return Space(zone), np.column_stack([*flat, np.zeros(len(x))])
    return Space(None), earth_centred(longitude, latitude)


def reproject(x: Floats, y: Floats, source: CRS, target: CRS) -> tuple[Floats, Floats]:
    if source == target:
        return x, y
    # pyproj takes an array of one value for a scalar, so two dummy points are added.
    transformer = Transformer.from_crs(source, target, always_xy=True)
    new_x, new_y = transformer.transform(np.append(x, [0, 0]), np.append(y, [0, 0]), inplace=True)
    return new_x[:-2], new_y[:-2]


def earth_centred(longitude: Floats, latitude: Floats) -> Floats:
    """Points on the ellipsoid, in metres from the earth's centre."""
    with np.errstate(invalid="ignore"):
        east, north = np.radians(longitude), np.radians(latitude)
        sine = np.sin(north)
        normal = _RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * sine**2)
        ring = normal * np.cos(north)
        height = normal * (1 - _ECCENTRICITY_SQUARED) * sine
        return np.column_stack([ring * np.cos(east), ring * np.sin(east), height])


def _spans_little(longitude: Floats, latitude: Floats) -> bool:
    """Whether the fixes keep to one side of the globe. UTM looks true on the far side as well."""
    return bool(np.ptp(longitude) < 30 and np.abs(latitude).max() <= 84)


def _probes(x: Floats, y: Floats) -> NDArray[np.intp]:
    """The outermost fixes and an even sample. Distortion changes slowly, so these bound it."""
    extremes = [pick(along) for along in (x, y, x + y, x - y) for pick in (np.argmin, np.argmax)]
    return np.append(np.arange(0, len(x), 1 + len(x) // 500), extremes)


def _distortion(x: Floats, y: Floats, crs: CRS) -> float:
    """The largest relative error of a short distance, in any direction, at these places.

    It is measured, since PROJ's own scale factors take Web Mercator's earth for a sphere.
    """
    stepped = reproject(
        np.concatenate([x, x + 10, x]), np.concatenate([y, y, y + 10]), crs, DEGREES
    )
    here, east, north = np.split(earth_centred(*stepped), 3)
    stretch = np.stack([east - here, north - here], axis=-1) / 10
    if not np.isfinite(stretch).all():
        return np.inf
    with np.errstate(divide="ignore"):
        return float(np.abs(1 / np.linalg.svd(stretch, compute_uv=False) - 1).max())
