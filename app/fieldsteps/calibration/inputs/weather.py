"""Daily rain, evaporation and temperature, the last two worked out where they are absent."""

import numpy as np

from fieldsteps.calibration.engine.evaporation import hargreaves, oudin
from fieldsteps.calibration.inputs.plausible import require_possible
from fieldsteps.calibration.inputs.readings import (
    DAY,
    Daily,
    Readings,
    completed,
    daily_means,
    daily_totals,
)
from fieldsteps.calibration.inputs.table import Table
from fieldsteps.calibration.inputs.units import SUMMED, TEMPERATURES
from fieldsteps.errors import InputError, counted, listing


def read_weather(
    table: Table, found: dict[str, Readings], needs_temperature: bool
) -> dict[str, Daily]:
    """The weather among the series that were ``found``, in mm/d and °C. It may have gaps."""
    if "rain" not in found:
        raise table.absent("rain")
    weather = {role: _amounts(table, role, found[role]) for role in SUMMED if role in found}
    degrees = {}
    if needs_temperature or "evaporation" not in weather:
        has_extremes = "tmin" in found and "tmax" in found
        for role in TEMPERATURES if has_extremes else ["temperature"]:
            if role in found:
                require_possible(role, found[role])
                degrees[role] = daily_means(table.once(found[role]))
    table.used |= {*weather, *degrees}
    if "tmin" in degrees:
        least, most = degrees["tmin"], degrees["tmax"]
        dates, low, high = np.intersect1d(least.dates, most.dates, return_indices=True)
        degrees["tmin"] = least._replace(dates=dates, values=least.values[low])
        degrees["tmax"] = most._replace(dates=dates, values=most.values[high])
        columns = listing(map(repr, table.columns("tmin") + table.columns("tmax")))
        middle = (least.values[low] + most.values[high]) / 2
        between = Daily(f"The temperature (columns {columns})", dates, middle)
        degrees["temperature"] = completed(degrees.get("temperature"), between)
    if "evaporation" not in weather:
        weather["evaporation"] = _evaporation(table, degrees)
    if needs_temperature and "temperature" in degrees:
        weather["temperature"] = degrees["temperature"]
    return weather


def _amounts(table: Table, role: str, readings: Readings) -> Daily:
    readings = table.once(readings)
    daily, how = daily_totals(readings)
    if len(daily.dates) > 1 and (step := np.median(np.diff(daily.dates) // DAY)) > 1:
        raise InputError(f"{daily.label} has a value every {step:g} days. Forcing must be daily.")
    if how and all("/" in unit for unit in table.units(role)):
        daily = daily_means(readings)
    elif how == "summed":
        table.warnings.append(f"{daily.label} has several values a day, which were summed.")
    elif how == "copied":
        table.warnings.append(
            f"{daily.label} is the same on all rows of a day, and that value is taken as the "
            "day's total."
        )
    require_possible(role, daily)
    if len(negative := daily.dates[daily.values < 0]):
        table.warnings.append(
            f"{daily.label} is slightly negative on {counted(len(negative), 'day')}, first on "
            f"{negative[0]}, and counts as 0 there."
        )
    return daily._replace(values=daily.values.clip(0))


def _evaporation(table: Table, degrees: dict[str, Daily]) -> Daily:
    """Evaporation from temperature, by the formula that a saved model used or else the best."""
    saved, latitude = table.earlier.columns, table.settings.latitude
    if latitude is None and "latitude" in saved:
        latitude = float(saved["latitude"])
    if latitude is None or "temperature" not in degrees:
        raise table.absent("evaporation")
    if "tmin" in degrees and saved.get("evaporation_formula") != "Oudin":
        formula, (_, dates, least) = "Hargreaves", degrees["tmin"]
        values = hargreaves(dates, least, degrees["tmax"].values, latitude)
    else:
        formula, (_, dates, mean) = "Oudin", degrees["temperature"]
        values = oudin(dates, mean, latitude)
    table.choices |= {"latitude": str(latitude), "evaporation_formula": formula}
    differs = saved and saved.get("evaporation_formula") != formula
    table.warnings.append(
        f"Evaporation was computed from temperature by {formula}'s formula, at latitude "
        f"{latitude:g}°" + (", unlike the saved model's, so it may be biased." if differs else ".")
    )
    return Daily("The evaporation (from temperature)", dates, values)
