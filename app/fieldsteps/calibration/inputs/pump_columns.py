"""The columns of a file of pumping: which hold rates, and when the pump ran."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.calibration.inputs.roles import LABELS, USUAL
from fieldsteps.calibration.inputs.units import NAMES, convert, parse_unit, split_unit, words
from fieldsteps.errors import InputError
from fieldsteps.files.cells import sample
from fieldsteps.files.names import name_key
from fieldsteps.files.source import Source

_WORDS = NAMES["pumping"]
_USUAL = set(map(name_key, USUAL["pumping"]["usual"]))
_STATES = dict.fromkeys(_WORDS["on"], 1.0) | dict.fromkeys(_WORDS["off"], 0.0)


def has_word(name: Hashable, kind: str) -> bool:
    """Whether a name has a word of one of the lists under ``[pumping]`` in ``names.toml``."""
    return any(word in _WORDS[kind] for word in words(name))


def pump_name(column: Hashable) -> str:
    return split_unit(column, "pumping")[0] or str(column)


def short_name(name: str) -> str:
    """``north`` for ``pumping_north``."""
    return " ".join(word for word in words(name) if word not in _USUAL)


def is_named_like_pump(column: Hashable, any_ending: bool = False) -> bool:
    parts = re.findall(r"[^\W\d_]+|\d+", pump_name(column).casefold()) or [""]
    is_series = any_ending or LABELS["other"].isdisjoint(parts)
    return is_series and not _USUAL.isdisjoint([parts[0], parts[-1]])


def names_wells(column: Hashable) -> bool:
    key = name_key(column)
    return key in LABELS["pump"] or (key in LABELS["bore"] and key.startswith(("bore", "well")))


def is_switch(column: pd.Series) -> bool:
    """Whether a column says on or off."""
    if column.dtype.kind in "iufM" or column.dtype.name == "geometry":
        return False
    return {_STATES.get(cell.lower()) for cell in sample(column).to_pylist()} == {0.0, 1.0}


def without_totals(source: Source, pumps: list[Hashable]) -> list[Hashable]:
    """Leave out a column that only adds up the others, or copies one under a plain name."""
    if len(pumps) < 2:
        return pumps
    rates = {}
    for name in pumps:
        stated = [parse_unit(note, "pumping") for note in source.stated_units(name)]
        unit = next(filter(None, [*stated, split_unit(name, "pumping")[1]]), "m3/d")
        rates[name] = convert(np.nan_to_num(source.numbers(name)), "pumping", unit)
    total = np.sum(list(rates.values()), axis=0)
    running = sum(rate.any() for rate in rates.values())
    for name in pumps[::-1]:
        # Two bores may well run at the same rate.
        may_be_total = running > 2 or name_key(pump_name(name)) in _USUAL
        if may_be_total and np.allclose(rates[name], total - rates[name], rtol=0.01):
            return [other for other in pumps if other != name]
    return pumps


def pumped_amounts(source: Source, name: Hashable, is_alone: bool) -> Floats:
    """A pump's numbers. If it ``is_alone`` in the file, they are 0 where a column says off."""
    if is_switch(source.column(name)):
        return _states(source.column(name))
    values = source.numbers(name)
    switches = [
        column
        for other, column in source.table.items()
        if is_alone and has_word(other, "switch") and is_switch(column)
    ]
    # Numbers that have zeros of their own already allow for the stops.
    if len(switches) != 1 or (values == 0).any():
        return values
    return np.where(_states(switches[0]) == 0, 0.0, values)


def refuse_running_times(source: Source, name: Hashable, unit: str) -> None:
    """Refuse a rate that may hold only for the hours in another column."""
    hours = [x for x in source.table.columns if x != name and has_word(x, "running_time")]
    if hours and unit.partition("/")[2] in ("s", "min", "h"):
        raise InputError(
            f"In {source.name}, the rate {name!r} may hold only for the time in {hours[0]!r}. "
            "Multiply them to give a volume or, if the rate is the period's mean, remove "
            f"{hours[0]!r}."
        )


def _states(column: pd.Series) -> Floats:
    texts = column.astype("string").str.strip().str.lower()
    return texts.map(_STATES).to_numpy(float, na_value=np.nan)
