"""Units, and values that cannot be right. The model works in mm/d, °C, m and m³/d."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from fieldsteps.calibration.columns import UNIT_SUFFIX
from fieldsteps.errors import InputError

MILLIMETRES = {"mm": 1.0, "0.1mm": 0.1, "cm": 10.0, "m": 1000.0, "in": 25.4}
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
_IN_BRACKETS = re.compile(r"[(\[]\s*(?:in )?(0\.1 ?mm|mm|cm|m|ft|feet|in|inch|inches)\b", re.I)
_SPELLINGS = {"0.1 mm": "0.1mm", "feet": "ft", "inch": "in", "inches": "in"}
#: The long-term mean, in mm/d, that needs no second thought.
_USUAL_MEAN = {"rain": (0.3, 12.0), "evaporation": (0.3, 9.0)}
#: What a day can have. Small negative amounts, from dew or a code for a trace, count as 0.
_POSSIBLE: dict[str, tuple[float, float]] = {
    "rain": (-0.11, 2000),
    "evaporation": (-2, 40),
    "temperature": (-80, 55),
}
_UNITS = {"rain": "mm", "evaporation": "mm", "temperature": "°C"}


def label(role: str, series: pd.Series) -> str:
    """``The rain (column 'rr')``, to start a message."""
    return f"The {role} (column {series.name!r})"


def when(moment: object) -> str:
    return str(pd.Timestamp(moment)).removesuffix(" 00:00:00")


def unit_in_name(name: Hashable, known: dict[str, float]) -> str | None:
    found = _IN_BRACKETS.search(str(name)) or UNIT_SUFFIX.search(str(name))
    unit = _SPELLINGS.get(found[1].lower(), found[1].lower()) if found else None
    return unit if unit in known else None


def depth_unit(role: str, daily: pd.Series, earlier: str | None) -> str:
    """The unit of rain or evaporation that no setting gives: from its name, or else its size.

    A scenario may be as dry or as short as it likes, so it keeps the ``earlier`` unit of its saved
    model unless its values rule that out.
    """
    if named := unit_in_name(daily.name, MILLIMETRES):
        return named
    mean, largest = daily.mean(), daily.max()
    looks_like_metres = 0 < largest < 1 and mean < 0.03
    if earlier is not None:
        if earlier == "m":
            is_ruled_out = largest > 0 and not looks_like_metres
        else:
            is_ruled_out = looks_like_metres and largest < 0.2 and (daily > 0).sum() >= 5
        if not is_ruled_out:
            return earlier
    elif looks_like_metres:
        return "m"
    else:
        least, most = _USUAL_MEAN[role]
        in_tenths = mean > 5 and largest > 300 and (daily % 1 == 0).all()
        # A desert has little rain, but even there some days have several millimetres.
        if (mean >= least or largest > 12) and mean <= most and not in_tenths:
            return "mm"
    doubt = "mm" if earlier is None else f"{earlier}, the unit of the saved model's input"
    raise InputError(
        f"{label(role, daily)} averages {mean:.3g} a day and reaches {largest:.3g}, which is "
        f"unlikely in {doubt}. Set {role}_unit to one of {', '.join(MILLIMETRES)}."
    )


def require_possible(role: str, series: pd.Series) -> None:
    """Refuse values that no climate has, and codes for missing such as -9999."""
    least: float
    most: float
    if role in _POSSIBLE:
        (least, most), unit = _POSSIBLE[role], f" {_UNITS[role]}"
    elif role == "pumping":
        least, most, unit = -1e9, 1e9, ""
        if (series < 0).mean() < 0.5 and series.min() in (-999, -9999, -99999):
            least = series.min() + 1
    else:
        low, high = np.percentile(series, [10, 90], method="nearest")
        reach = max(30 * (high - low), 50)
        least, most, unit = low - reach, high + reach, ""
        if series.min() in (-999, -9999, -99999, -999.9, -999.99):
            least = max(least, series.min() + 1)
    wrong = ((series < least) | (series > most)).to_numpy()
    if wrong.any():
        raise InputError(
            f"{label(role, series)} is {series.iloc[wrong.argmax()]:g}{unit} on "
            f"{when(series.index[wrong.argmax()])}, which cannot be right. Check its unit and "
            "sign or, if that is a code for a missing value, leave the cell empty."
        )
