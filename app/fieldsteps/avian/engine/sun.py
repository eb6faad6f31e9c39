"""Solar time and the length of the day, which need no time zone."""

from typing import NamedTuple

import numpy as np
from pyorbital.astronomy import gmst, sun_ra_dec

from fieldsteps.arrays import Floats, Integers
from fieldsteps.compiled import kernel

_DAY = 86_400_000_000
#: At sunrise the sun's centre is 0.833 degrees below the horizon, by refraction and its own radius.
_SINE_AT_SUNRISE = np.sin(np.radians(-0.833))


class Sun(NamedTuple):
    """The sun as it was at each of some fixes."""

    #: Days since 1970 by the sundial: whole at solar midnight, and a half at noon.
    days: Floats
    #: Days from sunrise to noon: 0 in the polar night, and a half under the midnight sun.
    half_daylight: Floats

    @property
    def from_noon(self) -> Floats:
        """Days before or after solar noon."""
        return np.abs(self.days - np.floor(self.days) - 0.5)


def sun_at(times: Integers, place_of: Integers, longitude: Floats, latitude: Floats) -> Sun:
    """The sun at each time (microseconds, UTC), seen from one of some places (degrees).

    ``place_of`` gives each time's place; where it is -1 the result is NaN. The sun's own position
    changes slowly, so it is computed once a day and interpolated.
    """
    if not len(times):
        return Sun(np.empty(0), np.empty(0))
    first = times.min() // _DAY
    midnights = np.arange(first, times.max() // _DAY + 2).astype("datetime64[D]")
    right_ascension, declination = sun_ra_dec(midnights.astype("datetime64[us]"))
    hour_angle = gmst(midnights.astype("datetime64[us]")) - right_ascension
    equation_of_time = hour_angle / (2 * np.pi) % 1 - 0.5
    daily = np.column_stack([equation_of_time, np.sin(declination), np.cos(declination)])
    north = np.radians(latitude)
    places = np.column_stack([longitude / 360, np.sin(north), np.cos(north)])
    sun = Sun(np.full(len(times), np.nan), np.full(len(times), np.nan))
    _interpolate(times, place_of, places, daily, first, sun)
    return sun


@kernel(_nrt=False)
def _interpolate(
    times: Integers, place_of: Integers, places: Floats, daily: Floats, first: int, sun: Sun
) -> None:
    days, half_daylight = sun
    for fix, place in enumerate(place_of):
        if place < 0:
            continue
        day, part = times[fix] // _DAY - first, times[fix] % _DAY / _DAY
        equation_of_time = daily[day, 0] + part * (daily[day + 1, 0] - daily[day, 0])
        sine = daily[day, 1] + part * (daily[day + 1, 1] - daily[day, 1])
        cosine = daily[day, 2] + part * (daily[day + 1, 2] - daily[day, 2])
        days[fix] = times[fix] / _DAY + places[place, 0] + equation_of_time
        # The sunrise equation gives the cosine of the hour angle at sunrise.
        at_sunrise = (_SINE_AT_SUNRISE - places[place, 1] * sine) / (places[place, 2] * cosine)
        half_daylight[fix] = np.arccos(min(max(at_sunrise, -1.0), 1.0)) / (2 * np.pi)
