"""Potential evaporation from air temperature, in mm/d. Latitudes are in degrees north."""

import numpy as np

from fieldsteps.arrays import Floats, Times

#: In MJ/m²/min and MJ/kg.
_SOLAR_CONSTANT, _LATENT_HEAT = 0.0820, 2.45


def extraterrestrial_radiation(dates: Times, latitude: float) -> Floats:
    """In MJ/m²/d: equations 21 to 25 of Allen et al. (1998), FAO paper 56."""
    day_of_year = (dates - dates.astype("datetime64[Y]")) / np.timedelta64(1, "D") + 1
    season, north = 2 * np.pi * day_of_year / 365, np.radians(latitude)
    nearness, declination = 1 + 0.033 * np.cos(season), 0.409 * np.sin(season - 1.39)
    # Beyond the polar circles the sun may never rise, or never set.
    sunset = np.arccos(np.clip(-np.tan(north) * np.tan(declination), -1, 1))
    exposure = sunset * np.sin(north) * np.sin(declination)
    exposure += np.cos(north) * np.cos(declination) * np.sin(sunset)
    return 24 * 60 / np.pi * _SOLAR_CONSTANT * nearness * exposure


def hargreaves(dates: Times, least: Floats, most: Floats, latitude: float) -> Floats:
    """From each day's lowest and highest temperature in °C: equation 52 of FAO paper 56."""
    radiation = extraterrestrial_radiation(dates, latitude) / _LATENT_HEAT
    warmth = np.maximum((least + most) / 2 + 17.8, 0)
    return 0.0023 * warmth * np.sqrt(np.maximum(most - least, 0)) * radiation


def oudin(dates: Times, mean: Floats, latitude: float) -> Floats:
    """From each day's mean temperature in °C: Oudin et al. (2005), J. Hydrology 303, 290."""
    radiation = extraterrestrial_radiation(dates, latitude) / _LATENT_HEAT
    return radiation * np.maximum(mean + 5, 0) / 100
