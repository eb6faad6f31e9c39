"""Units: how headers spell them, and their size in the model's mm/d, °C, m and m³/d."""

import re
from collections.abc import Hashable
from functools import cache

from fieldsteps.arrays import Floats
from fieldsteps.files.names import load_names

NAMES = load_names(__file__)
_SPELLINGS, _WORDS = NAMES["units"], NAMES["words"]

METRES = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "0.1mm": 1e-4, "ft": 0.3048, "in": 0.0254}
MILLIMETRES = {unit: round(1000 * size, 9) for unit, size in METRES.items()}
_US_GALLON = 0.003785411784
CUBIC_METRES = {"m3": 1.0, "1000m3": 1e3, "Mm3": 1e6, "L": 1e-3, "ML": 1e3, "ft3": 0.3048**3}
CUBIC_METRES |= {"gal": _US_GALLON, "kgal": 1e3 * _US_GALLON, "Mgal": 1e6 * _US_GALLON}
CUBIC_METRES |= {"igal": 0.00454609, "acre-ft": 43_560 * 0.3048**3}
DAYS = {"s": 1 / 86_400, "min": 1 / 1440, "h": 1 / 24, "d": 1.0, "week": 7.0}
DAYS |= {"month": 365.25 / 12, "quarter": 365.25 / 4, "year": 365.25}
#: The factor and then the offset that give °C.
_CELSIUS = {"C": (1.0, 0.0), "0.1C": (0.1, 0.0), "F": (1 / 1.8, -32 / 1.8), "K": (1.0, -273.15)}

#: Words that can stand before a period in a pump's name, and are no unit.
_NO_AMOUNTS = {"per", "rate", "bore", "well", "pump", "total", "volume"}

SUMMED = ("rain", "evaporation")
TEMPERATURES = ("temperature", "tmin", "tmax")
_DIMENSIONS = dict.fromkeys(["head", "river", *SUMMED], "length") | {"pumping": "volume"}
_DIMENSIONS |= dict.fromkeys(TEMPERATURES, "temperature")


def words(text: Hashable) -> list[str]:
    """The words of a name, in lower case: ``["rain", "mm", "d"]`` for ``Rain_mm/d``."""
    plain = str(text).casefold().translate(str.maketrans("²³", "23"))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])\^?[-−]1(?!\d)|⁻¹|⁻|\bper\b", " ", plain))


def parse_unit(text: str, role: str, alone: bool = False) -> str | None:
    """The unit that a text gives for a series, such as ``ft`` or ``L/s``, or None.

    Unless it must stand ``alone``, other words may surround it, as in ``cm above the datum``.
    """
    plain = " ".join(word for word in words(text) if word != "per")
    if role == "pumping":
        plain, alone = re.sub(r"^(?:in|total|mean) ", "", plain), True
        if plain in _SPELLINGS["rates"]:
            return str(_SPELLINGS["rates"][plain])
    found = _pattern(role).fullmatch(plain) if alone else _pattern(role).search(plain)
    # A factor before it, as in 0.01 m, makes it another unit.
    if found is None or plain[: found.start()].rstrip()[-1:].isdigit():
        return None
    names = [*_SPELLINGS[_DIMENSIONS[role]], *_SPELLINGS["period"]]
    return "/".join(name for name, group in zip(names, found.groups(), strict=False) if group)


@cache
def _pattern(role: str) -> re.Pattern[str]:
    def one_of(kind: str) -> str:
        return "|".join(f"({spelling})" for spelling in _SPELLINGS[kind].values())

    ending = ""
    if role in (*SUMMED, "pumping"):
        ending = f"(?: ?(?:{one_of('period')}))?"
    elif role in ("head", "river"):
        ending = f"(?: ?(?:{_WORDS['datum']}))?"
    return re.compile(rf"\b(?:{one_of(_DIMENSIONS[role])}){ending}\b(?! [23]\b)")


def is_some_unit(text: str, role: str) -> bool:
    """Whether a text in a header is meant as a unit, and not as a remark such as ``logger``."""
    plain = " ".join(words(text))
    is_known = any(parse_unit(text, other, alone=True) for other in ["rain", "pumping"])
    is_known |= _pattern(role).search(plain) is not None
    return is_known or bool(re.search("[/%°]", text) or re.fullmatch(_WORDS["other_units"], plain))


def unit_like_ending(name: Hashable) -> list[str]:
    """The end of a name if it reads as an amount for each period, as ``bbl_d`` does."""
    found = re.search(
        r"(?i)[^\W\d_][\W_]+([a-z]{2,})(?:[\W_]+per)?[\W_]+(d|day|hr|hour|min)$", str(name)
    )
    return [f"{found[1]}/{found[2]}"] if found and found[1].lower() not in _NO_AMOUNTS else []


def split_unit(name: Hashable, role: str) -> tuple[str, str | None]:
    """A name without its brackets or a trailing unit, and that unit: ``Stage_m`` has ``m``."""
    bare = re.sub(r"\(.*?\)|\[.*?\]", " ", str(name)).strip()
    for gap in re.finditer(r"(?<=[^\W_])[\s_.,-]+", bare):
        start, end = bare[: gap.start()], bare[gap.end() :]
        # "pump L" is more likely a bore than litres.
        if end.lower() != "l" and (unit := parse_unit(end, role, alone=True)):
            return start, unit
    return bare, None


def is_named_like_depth(header: str) -> bool:
    return re.search(rf"\b(?:{_WORDS['depth']})\b", " ".join(words(header))) is not None


def convert(values: Floats, role: str, unit: str) -> Floats:
    """Values in the model's unit. A rate becomes one a day, and an amount stays an amount."""
    if role in TEMPERATURES:
        factor, offset = _CELSIUS[unit]
        return values * factor + offset
    amount, _, period = unit.partition("/")
    sizes = MILLIMETRES if role in SUMMED else CUBIC_METRES if role == "pumping" else METRES
    return values * sizes[amount] / DAYS.get(period, 1.0)
