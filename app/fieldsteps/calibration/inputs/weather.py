"""Daily rain, evaporation and temperature, the last two worked out where they are absent."""

import numpy as np

from fieldsteps.calibration.engine.evaporation import hargreaves, oudin
from fieldsteps.calibration.inputs.periods import spread
from fieldsteps.calibration.inputs.plausible import YEARLY_MEANS, require_possible, wrong_unit
from fieldsteps.calibration.inputs.series import (
    DAY,
    Daily,
    Readings,
    completed,
    daily_means,
    daily_totals,
)
from fieldsteps.calibration.inputs.series_reader import Finder, Series, SeriesReader
from fieldsteps.calibration.inputs.units import SUMMED, TEMPERATURES
from fieldsteps.errors import InputError, counted


def read_weather(reader: SeriesReader, find: Finder, needs_temperature: bool) -> dict[str, Daily]:
    """The weather in mm/d and °C. It may have gaps."""
    weather = {role: _amounts(reader, role, x) for role in SUMMED if (x := find(role))}
    if "rain" not in weather:
        raise reader.absent("rain")
    degrees = {}
    is_declined = any(part.source.layout.is_declined("temperature") for part in reader.table.parts)
    if (needs_temperature or "evaporation" not in weather) and not is_declined:
        has_extremes = reader.has("tmin") and reader.has("tmax")
        for role in TEMPERATURES if has_extremes else ["temperature"]:
            if series := find(role):
                require_possible(role, series.readings)
                degrees[role] = daily_means(reader.once(series.readings))
    if "tmin" in degrees and "tmax" in degrees:
        least, most = degrees["tmin"], degrees["tmax"]
        dates, low, high = np.intersect1d(least.dates, most.dates, return_indices=True)
        degrees["tmin"] = least._replace(dates=dates, values=least.values[low])
        degrees["tmax"] = most._replace(dates=dates, values=most.values[high])
        middle = (least.values[low] + most.values[high]) / 2
        between = Daily("The temperature (from tmin and tmax)", dates, middle)
        degrees["temperature"] = completed(degrees.get("temperature"), between)
    if (series := reader.used.get(("temperature", None))) and series.choices[0].terms.vague:
        _refuse_water_temperature(series.readings, degrees)
    if "evaporation" not in weather:
        weather["evaporation"] = _evaporation(reader, degrees)
    if needs_temperature and "temperature" in degrees:
        weather["temperature"] = degrees["temperature"]
    return weather


def _refuse_water_temperature(readings: Readings, degrees: dict[str, Daily]) -> None:
    """Only in the tropics is the air as steady as groundwater, and it lies between its extremes."""
    values, has_seasons = readings.values, np.ptp(readings.times) >= 365 * DAY
    is_waters = has_seasons and values.std() < 1.5 and values.mean() < 18
    if "tmin" in degrees and "tmax" in degrees and len(degrees["tmin"].dates):
        days = readings.times.astype("datetime64[D]").astype(int)
        least, most = (
            np.interp(days, degrees[x].dates.astype(int), degrees[x].values)
            for x in TEMPERATURES[1:]
        )
        is_waters = ((values < least) | (values > most)).mean() > 0.25
    if is_waters:
        raise InputError(
            f"{readings.label} looks like the water's, and not the air's. If it is the air's, set "
            "temperature_column to that column. If not, set it to none, and leave out any file "
            "that gives nothing else."
        )


def _amounts(reader: SeriesReader, role: str, series: Series) -> Daily:
    readings = reader.once(series.readings)
    daily, how = daily_totals(readings)
    step = np.median(np.diff(daily.dates) // DAY) if len(daily.dates) > 1 else 1
    if role == "evaporation" and (step >= 7 or readings.ends is not None):
        daily = _spread_evaporation(reader, series, readings)
    elif step > 1:
        raise InputError(
            f"{daily.label} has a value every {step:g} days, and must be daily, since recharge "
            "depends on how much falls at once. If dry days were left out, add them as 0. If "
            "these are totals, use a daily record instead, such as a nearby gauge's."
        )
    elif how and all("/" in unit for unit in series.units):
        daily = daily_means(readings)
    elif how == "summed":
        reader.warnings.append(f"{daily.label} has several values a day, which were summed.")
    elif how == "copied":
        reader.warnings.append(
            f"{daily.label} is the same on all rows of a day, and that value is taken as the "
            "day's total."
        )
    require_possible(role, daily)
    if len(negative := daily.dates[daily.values < 0]):
        reader.warnings.append(
            f"{daily.label} is slightly negative on {counted(len(negative), 'day')}, first on "
            f"{negative[0]}, and counts as 0 there."
        )
    return daily._replace(values=daily.values.clip(0))


def _spread_evaporation(reader: SeriesReader, series: Series, readings: Readings) -> Daily:
    if not series.has_stated_unit or len(series.units) > 1:
        raise InputError(
            f"{readings.label} is not daily, and its unit is not clear. Set evaporation_unit to mm "
            "if each value is its period's total, or to mm/d if it is a mean rate."
        )
    [unit], stamp = series.units, series.choices[0].terms.stamp
    remedy = "In the setting format, give evaporation the stamp"
    daily, _, how = spread(readings, unit.partition("/")[2], stamp, remedy)
    least, _, most = YEARLY_MEANS["evaporation"]
    mean = daily.values.mean()
    if mean > most or (len(daily.dates) >= 365 and mean < least):
        raise wrong_unit("evaporation", f"{daily.label} comes to {mean:.3g} mm a day", unit)
    if how:
        reader.warnings.append(f"{daily.label} is not daily. Each value is taken as {how}.")
    return daily


def _evaporation(reader: SeriesReader, degrees: dict[str, Daily]) -> Daily:
    """Evaporation from temperature, by the formula that a saved model used or else the best."""
    saved, latitude = reader.remembered.columns, reader.settings.latitude
    if latitude is None and "latitude" in saved:
        latitude = float(saved["latitude"])
    if latitude is None or "temperature" not in degrees:
        raise reader.absent("evaporation")
    if {"tmin", "tmax"} <= degrees.keys() and saved.get("evaporation_formula") != "Oudin":
        formula, (_, dates, least) = "Hargreaves", degrees["tmin"]
        values = hargreaves(dates, least, degrees["tmax"].values, latitude)
    else:
        formula, (_, dates, mean) = "Oudin", degrees["temperature"]
        values = oudin(dates, mean, latitude)
    reader.to_remember |= {"latitude": str(latitude), "evaporation_formula": formula}
    differs = saved and saved.get("evaporation_formula") != formula
    reader.warnings.append(
        f"Evaporation was computed from temperature by {formula}'s formula, at latitude "
        f"{latitude:g}°" + (", unlike the saved model's, so it may be biased." if differs else ".")
    )
    return Daily("The evaporation (from temperature)", dates, values)
