"""Units, and values that cannot be right. The model works in mm/d, °C, m and m³/d."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from fieldsteps.calibration.inputs.columns import UNIT_SUFFIX
from fieldsteps.errors import InputError

MILLIMETRES = {"mm": 1.0, "0.1mm": 0.1, "cm": 10.0, "m": 1000.0, "in": 25.4}
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
# In "(in millimetres)" the first word is no unit.
_IN_BRACKETS = re.compile(
    r"[(\[]\s*(?:in )?(0[.,]1 ?mm|mm|cm|m|ft|feet|inch|inches|in(?! (?!per\b|d\b|day\b)\w)"
    r"|(?:milli|centi)?met(?=(?:re|er)s?\b))(?:res?|ers?)?\b",
    re.I,
)
_SPELLINGS = {"feet": "ft", "inch": "in", "inches": "in"}
_SPELLINGS |= {"met": "m", "centimet": "cm", "millimet": "mm"}
_CUBIC_METRES = {"m3": 1.0, "m³": 1.0, "l": 0.001, "kl": 1.0, "ml": 1000.0}
_IN_A_DAY = {"s": 86_400, "min": 1440, "h": 24, "d": 1}
_RATE = re.compile(
    r"(?<![a-z])(m3|m³|[km]?l)[\s_/]+(?:per[\s_])?(s|min|h|d)(?:ec|r|our|ay)?(?![a-z])", re.I
)
_FAHRENHEIT = re.compile(r"(?<![a-z])(?:(?:deg)?f|fahrenheit)(?![a-z])", re.I)
_DEPTH = re.compile(
    r"(?<![a-z])(?:(?:m|ft)?b(?:gl|gs|toc)|below|depth|dtw|t\.o\.v\. m[vp])(?![a-z])", re.I
)
_CODES = [-99.9, -99.99] + [s * x for s in (-1, 1) for x in (999, 999.9, 999.99, 9999, 99999)]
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
    spelling = found[1].lower().replace(" ", "").replace(",", ".") if found else ""
    unit = _SPELLINGS.get(spelling, spelling)
    return unit if unit in known else None


def pumping_factor(name: Hashable) -> float:
    """What turns the rate in a name like ``pumping (L/s)`` into m³/d. ML is megalitres."""
    found = _RATE.search(str(name))
    return _CUBIC_METRES[found[1].lower()] * _IN_A_DAY[found[2].lower()] if found else 1.0


def is_fahrenheit(name: Hashable) -> bool:
    return _FAHRENHEIT.search(str(name)) is not None


def refuse_depths(heads: pd.Series) -> None:
    """Depths to water move the wrong way. Negative ones have been turned round already."""
    if _DEPTH.search(str(heads.name)) and heads.median() > 0:
        raise InputError(
            f"{label('head', heads)} is named like a depth to water, which falls as the head "
            "rises. Subtract it from the level it was measured from, and call the result head."
        )


def depth_unit(role: str, daily: pd.Series, earlier: str | None) -> str:
    """The unit of rain or evaporation that no setting gives: from its name, or else its size.

    A scenario may be as dry or as short as it likes, so it keeps the ``earlier`` unit of its saved
    model unless its values rule that out.
    """
    named, mean, largest = unit_in_name(daily.name, MILLIMETRES), daily.mean(), daily.max()
    looks_like_metres = 0 < largest < 1 and mean < 0.03
    unit = named or earlier or ("m" if looks_like_metres else "mm")
    if earlier is None:
        least, most = np.divide(_USUAL_MEAN[role], MILLIMETRES[unit])
        in_tenths = mean > 5 and largest > 300 and (daily % 1 == 0).all()
        # A desert has little rain, but even there some days have several millimetres.
        is_likely = mean >= least or largest * MILLIMETRES[unit] > 12
        is_likely &= named is not None or (mean <= most and not in_tenths)
    elif unit == "m":
        is_likely = largest <= 0 or looks_like_metres or named is not None
    else:
        is_likely = not (looks_like_metres and largest < 0.2 and (daily > 0).sum() >= 5)
        is_likely |= named in ("cm", "in")
    if is_likely:
        return unit
    doubt = unit if named or not earlier else f"{unit}, the unit of the saved model's input"
    raise InputError(
        f"{label(role, daily)} averages {mean:.3g} a day and reaches {largest:.3g}, which is "
        f"unlikely in {doubt}. Set {role}_unit to one of {', '.join(MILLIMETRES)}."
    )


def refuse_shares(role: str, each_row: pd.Series, summed: pd.Series) -> None:
    """Rows of a day that are all equal may each hold its total, or an even share of it."""
    unit = unit_in_name(each_row.name, MILLIMETRES) or "mm"
    least = _USUAL_MEAN[role][0] / MILLIMETRES[unit]
    if each_row.mean() < least <= summed.mean():
        raise InputError(
            f"{label(role, each_row)} is the same on all rows of a day, and small enough to be a "
            f"share of the day's total. Give one value a day or, if each row holds the total, set "
            f"{role}_unit."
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
        raise _impossible(role, series, int(wrong.argmax()), unit)


def refuse_codes(role: str, readings: pd.Series) -> None:
    """Refuse a code for missing that stands apart, before a mean or a unit disguises it."""
    # Single precision, since -999.9 may have been stored in it.
    values = readings.to_numpy().clip(-1e30, 1e30).astype(np.float32)
    is_code = np.isin(values, np.array(_CODES, np.float32))
    if role == "pumping":  # a pump may well run at 999
        is_code &= values < 0
    if is_code.any() and not is_code.all():
        low, high = values[~is_code].min(), values[~is_code].max()
        reach = max(high - low, 20)
        if (wrong := is_code & ((values < low - reach) | (values > high + reach))).any():
            raise _impossible(role, readings, int(wrong.argmax()))


def _impossible(role: str, series: pd.Series, position: int, unit: str = "") -> InputError:
    return InputError(
        f"{label(role, series)} is {series.iloc[position]:g}{unit} on "
        f"{when(series.index[position])}, which cannot be right. Check its unit and sign or, if "
        "that is a code for a missing value, leave the cell empty."
    )
