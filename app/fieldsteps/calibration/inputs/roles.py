"""The roles of a bore's tables, and what a saved model remembers of them."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from fieldsteps.calibration.inputs.units import SUMMED
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import mostly_match, sample
from fieldsteps.files.formats import Format, built_in
from fieldsteps.files.names import matches, name_key, words
from fieldsteps.files.numbers import holds_numbers
from fieldsteps.files.roles import TIME, TIME_SETTINGS, Reader, Role
from fieldsteps.files.saved_input import open_saved
from fieldsteps.files.times import MOMENT
from fieldsteps.files.units import Quantity

MOST_MODEL_BYTES = 50_000_000
AIR_PRESSURE = "air pressure"
STATES = dict.fromkeys(["on", "true", "start", "started", "running"], 1.0)
STATES |= dict.fromkeys(["off", "false", "stop", "stopped"], 0.0)


def _holds_rates(column: pd.Series) -> bool:
    """A column called "well" or "pump" may instead hold the numbers of a few bores."""
    if not holds_numbers(column) or name_key(column.name) not in ("well", "pump"):
        return holds_numbers(column)
    values = pd.to_numeric(pd.Series(column.dropna().unique(), dtype=object), errors="coerce")
    return not (len(values) <= 20 and (values % 1 == 0).all() and (values > 0).all())


def _holds_bores(column: pd.Series) -> bool:
    return name_key(column.name) != "well" or not _holds_rates(column)


def _holds_levels(column: pd.Series) -> bool:
    """A river's file may hold its discharge, which is not its stage."""
    return holds_numbers(column) and {"discharge", "flow", "q"}.isdisjoint(words(column.name))


def _holds_states(column: pd.Series) -> bool:
    return {STATES.get(cell.lower()) for cell in sample(column).to_pylist()} == {0.0, 1.0}


def _holds_times(column: pd.Series) -> bool:
    return mostly_match(sample(column), rf"{MOMENT}|\d{{1,2}}:\d\d.*")


def _series(name: str, quantity: Quantity, **settings: str) -> Role:
    own = {"column": f"{name}_column", "unit": f"{name}_unit"} | settings
    if name in ("tmin", "tmax"):
        own = {"unit": "temperature_unit"}
    is_pumping = name == "pumping"
    return Role(
        name,
        own,
        {"volume": _holds_rates, "level": _holds_levels}.get(quantity, holds_numbers),
        quantity=quantity,
        many=is_pumping,
        wide=name not in ("head", "pumping"),
        names_files=True,
    )


BORES = Reader(
    "groundwater",
    [
        Role(TIME, TIME_SETTINGS, in_each=True),
        Role("start", kind=_holds_times),
        Role("end", kind=_holds_times),
        Role("member", {"column": "member_column"}),
        Role("scenario", {"column": "scenario_column"}),
        _series("head", "level", depth="head_is_depth"),
        _series("rain", "depth"),
        _series("evaporation", "depth"),
        _series("temperature", "temperature"),
        _series("tmin", "temperature"),
        _series("tmax", "temperature"),
        _series("river", "level"),
        _series("pumping", "volume", stamp="pumping_stamp"),
        Role("driver", {"column": "drivers"}, holds_numbers, many=True),
        Role("air_pressure", kind=holds_numbers),
        Role("switch", kind=_holds_states),
        Role("hours", kind=holds_numbers),
        Role("distance", kind=holds_numbers),
        Role("pump"),
        Role("bore", kind=_holds_bores, many=True),
    ],
)
#: The roles that hold a series of values.
SERIES = [role.name for role in BORES.roles if role.quantity] + ["driver", "air_pressure"]


def saved_key(role: str, name: str | None) -> str:
    """A series' key among a saved model's columns and units."""
    if role == "air_pressure":
        return f"driver:{AIR_PRESSURE}"
    return f"{role}:{name}" if name else role


class Remembered(NamedTuple):
    """How a saved model's own input was read, as ``model.json`` has it.

    A pump's key is like ``pumping:north``, and a driver's like ``driver:irrigation``.
    """

    columns: Mapping[str, str]
    units: Mapping[str, str]

    def names(self, role: str) -> list[str]:
        """The names of its pumps or its drivers."""
        return [key.partition(":")[2] for key in self.columns if key.startswith(f"{role}:")]

    @property
    def is_depth(self) -> bool:
        return "head_is_depth" in self.columns

    @property
    def is_mean(self) -> bool:
        return "head_is_mean" in self.columns

    def as_format(self) -> Format:
        roles: dict[str, list[dict[str, Any]]] = {}
        for key, column in self.columns.items():
            role, _, name = key.replace(f"driver:{AIR_PRESSURE}", "air_pressure").partition(":")
            said: dict[str, Any] = {"name": name or None}
            said["depth"] = (role == "head" and self.is_depth) or None
            if role in SERIES:
                listed = roles.setdefault(role, [])
                listed.append(said | {"column": column, "unit": self.units.get(key)})
                # Files that call their columns the same are told apart by their own names.
                listed[:0] = [said | {"column": name, "unit": self.units.get(key)}] if name else []
            # The unit holds for another column too, unless it came with an agency's layout.
            if role in ("head", *SUMMED) and not _is_agencys(role, column):
                listed.append(said | {"unit": self.units.get(key)})
        return Format.declared(roles)


def remembered(settings: CalibrationSettings) -> Remembered:
    """What the saved model, if any, says of its input. Its own reader reports a damaged file."""
    if settings.model is None:
        return Remembered({}, {})
    try:
        with open_saved(settings.model) as file:
            saved = json.loads(file.read(MOST_MODEL_BYTES))
        parts = ({k: str(v) for k, v in saved.get(p, {}).items()} for p in Remembered._fields)
        return Remembered(*parts)
    except (InputError, ValueError, AttributeError, RecursionError):
        return Remembered({}, {})


def _is_agencys(role: str, column: str) -> bool:
    *agencies, usual = built_in(BORES.field)
    is_usual = any(matches(column, name) for name in [*usual.column_names(role), "value"])
    listed = (name for format in agencies for name in format.column_names(role))
    return any(matches(column, name) for name in listed) and not (is_usual and column.islower())
