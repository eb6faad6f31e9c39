"""The observed heads of one bore."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.inputs.one_file import DEEP
from fieldsteps.calibration.inputs.plausible import require_possible
from fieldsteps.calibration.inputs.readings import Readings, alternate_series, label_columns, when
from fieldsteps.calibration.inputs.roles import LABELS, are_rates
from fieldsteps.calibration.inputs.table import Table
from fieldsteps.calibration.inputs.units import METRES, is_named_like_depth
from fieldsteps.errors import InputError, listing
from fieldsteps.files.names import name_key

_ONE_AT_A_TIME = "Calibrate one bore at a time, or use fieldsteps batch."


class HeadScale(NamedTuple):
    """How the user's heads relate to the model's, which are in metres and rise with the water."""

    unit: str
    is_depth: bool

    @property
    def metres(self) -> float:
        """The model's head for a reading of 1."""
        return -METRES[self.unit] if self.is_depth else METRES[self.unit]

    def band(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """A band in the user's terms, with the smaller number first."""
        lower, upper = lower / self.metres, upper / self.metres
        return (upper, lower) if self.is_depth else (lower, upper)


class Heads(NamedTuple):
    #: In metres, one for each time, whether or not the forcing covers it.
    readings: Readings
    #: Each row's head in metres.
    of_rows: Floats
    scale: HeadScale


def read_heads(table: Table) -> Heads:
    """The table's heads, of which there may be none."""
    settings = table.settings
    is_depth = settings.head_is_depth or "head_is_depth" in table.earlier.columns
    if "head" not in table.keys:
        unit = (
            table.earlier.units.get("head", "m")
            if settings.head_unit == "auto"
            else settings.head_unit
        )
        nothing = Readings("", table.times[:0], np.zeros(0), table.all_rows[:0])
        return Heads(nothing, np.full(len(table.times), np.nan), HeadScale(unit, is_depth))
    readings, units = table.readings("head", table.all_rows), table.units("head")
    if len({unit.endswith(DEEP) for unit in units}) > 1:
        raise InputError(f"{readings.label} mixes levels and depths to water. Give one kind.")
    scale = HeadScale(units[0].removesuffix(DEEP), is_depth or units[0].endswith(DEEP))
    header = " ".join(
        f"{name} {table.source.units.get(name, '')}" for name in table.columns("head")
    )
    # Negative depths have been turned round already.
    if not scale.is_depth and is_named_like_depth(header) and np.median(readings.values) > 0:
        raise InputError(
            f"{readings.label} is named like a depth to water, which falls as the head rises. "
            "Set head_is_depth, or rename the column if it is a level."
        )
    table.used.add("head")
    if scale.is_depth:
        table.choices["head_is_depth"] = "true"
    sign = np.sign(scale.metres)
    readings = replace(readings, values=sign * readings.values)
    _refuse_several_bores(readings, table)
    require_possible("head", readings)
    return Heads(table.once(readings, _ONE_AT_A_TIME), sign * table.values["head"], scale)


def _refuse_several_bores(heads: Readings, table: Table) -> None:
    """Refuse bores that were read over one period, under whatever name their column has.

    Bores that follow one another pass, as when a new one replaces the old.
    """
    for name, codes, bores in label_columns(table.labels, heads):
        is_named = name_key(name) in LABELS["bore"] and not (
            name_key(name) == "well" and are_rates(bores)
        )
        known = codes >= 0
        changes = np.flatnonzero(np.diff(codes[known]))
        at_once = (np.diff(heads.times[known])[changes] == np.timedelta64(0, "s")).any()
        in_turn = at_once or len(changes) >= len(bores)
        if (is_named and in_turn) or alternate_series(heads.values, codes):
            raise InputError(
                f"Column {name!r} names several bores ({listing(bores, 4)}). {_ONE_AT_A_TIME}"
            )
        if is_named:
            table.warnings.append(
                f"Column {name!r} goes from one bore to the next ({listing(bores, 4)}), first on "
                f"{when(heads.times[known][changes[0] + 1])}. They are fitted as one record; list "
                "such a date in steps if their levels differ."
            )
