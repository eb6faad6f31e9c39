"""The roles that a column can have, and the settings and saved choices that go with each."""

import json
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from fieldsteps.calibration.inputs.units import NAMES, TEMPERATURES
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.files.names import name_key

USUAL: dict[str, dict[str, list[str]]] = NAMES["series"]
LABELS = {kind: set(map(name_key, names)) for kind, names in NAMES["labels"].items()}
AIR_PRESSURE = "air pressure"
#: The ``Series.key`` of a long table of pumping, whose rows name their own bores.
LONG_TABLE = "pumping:"


class Series(NamedTuple):
    """A column with a role."""

    #: A series of ``names.toml``, or ``driver``.
    role: str
    column: Hashable
    #: A pump's or a driver's own name. It is empty for a long table of pumps.
    name: str = ""

    @property
    def key(self) -> str:
        """Its column in ``Source.typed``: ``rain``, ``pumping:north`` or ``driver:pressure``."""
        return f"{self.role}:{self.name}" if self.role in ("pumping", "driver") else self.role


def names_of(role: str, keys: Iterable[str]) -> dict[str, str]:
    """The ``Series.key`` of each pump or each driver among some keys, by its own name."""
    return {key.partition(":")[2]: key for key in keys if key.startswith(f"{role}:")}


class Earlier(NamedTuple):
    """How the table of a saved model was read, by ``Series.key``."""

    columns: Mapping[str, str]
    units: Mapping[str, str]


def earlier_choices(settings: CalibrationSettings) -> Earlier:
    """What the saved model, if any, says of its input. Its own reader reports a damaged file."""
    try:
        saved = json.loads(settings.model.read_bytes()) if settings.model else {}
        return Earlier(*({k: str(v) for k, v in saved.get(p, {}).items()} for p in Earlier._fields))
    except (OSError, ValueError, AttributeError, RecursionError):
        return Earlier({}, {})


def setting_of(role: str, kind: str) -> str:
    """The name of a series' ``column`` or ``unit`` setting."""
    return f"{'temperature' if role in TEMPERATURES else role}_{kind}"


def chosen_column(settings: CalibrationSettings, role: str) -> str | None:
    """The column that a setting names for a role. The word ``none`` comes back in lower case."""
    chosen = getattr(settings, setting_of(role, "column"))
    if chosen is not None and chosen.lower() == "none":
        return "none"
    return None if role in ("tmin", "tmax") else chosen


def chosen_drivers(settings: CalibrationSettings) -> list[str]:
    return [name for name in settings.drivers if name.lower() != "none"]


def are_rates(distinct: Any) -> bool:
    """Whether the values of a column called "well" are pumping, and not a few bores' numbers."""
    values = pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce").dropna()
    are_numbered = len(values) <= 20 and (values % 1 == 0).all() and (values > 0).all()
    return len(values) > 1 and not are_numbered
