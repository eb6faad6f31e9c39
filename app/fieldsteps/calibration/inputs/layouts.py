"""Each file's layout: the resolver's, with what only a bore's tables need."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.calibration.inputs.grids import with_row_for_each_month
from fieldsteps.calibration.inputs.roles import BORES, SERIES, STATES, remembered
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import sample
from fieldsteps.files.formats import NONE, Format
from fieldsteps.files.labels import text_labels
from fieldsteps.files.layout import USUAL_NAME, Choice
from fieldsteps.files.names import is_nameless, name_key, words
from fieldsteps.files.numbers import holds_numbers
from fieldsteps.files.resolver import resolve
from fieldsteps.files.source import Source
from fieldsteps.files.table_roles import describes
from fieldsteps.files.time_columns import every_way
from fieldsteps.files.units import split_unit
from fieldsteps.files.values import read_numbers

MOST_ROWS = 10_000_000
#: The columns that a calibration adds, which come back when an output is used as an input.
_ADDED = ["head_sim", "head_lower", "head_upper", "residual", "head_filled", "outlier"]


def lay_out(inputs: Sequence[object], settings: CalibrationSettings) -> list[Source]:
    known = BORES.options(settings).formats
    sources = [with_row_for_each_month(BORES.open(given, settings), known) for given in inputs]
    for source in sources:
        if not 0 < len(source) <= MOST_ROWS:
            raise InputError(
                f"There are {len(source):,} rows in {source.name}; give 1 to {MOST_ROWS:,}."
            )
    saved = remembered(settings)
    listed: dict[str, object] = {"pumping": [{"column": n, "name": n} for n in settings.pumps]}
    if (settings.temperature_column or "").lower() == NONE:
        listed |= {"tmin": NONE, "tmax": NONE}
    formats = saved.as_format(), Format.declared(listed)
    laid_out = resolve(BORES, sources, settings, *formats)
    pumps = set(map(name_key, settings.pumps or saved.names("pumping")))
    if pumps and any(stated := [_long_table(source, pumps) for source in laid_out]):
        sources = [
            replace(source, stated={**source.stated, **roles})
            for source, roles in zip(sources, stated, strict=True)
        ]
        laid_out = resolve(BORES, sources, settings, *formats)
    return [_with_pumps(source) for source in laid_out]


def unread_series(source: Source, more_than: int = 2) -> list[Hashable]:
    """The columns without a role that hold numbers, with ``more_than`` so many values."""
    times = {name for way in every_way(source) for name in way.columns.values()}
    return [
        name
        for name in source.layout.left_over
        if not (name in _ADDED or name in times or is_nameless(name))
        and (name in source.unpivoted or not source.unpivoted)
        and holds_numbers(column := source.column(name))
        and len(sample(column).unique()) > more_than
    ]


def _with_pumps(source: Source) -> Source:
    """Name each pump, and drop the roles that describe no pump's rows."""
    layout = source.layout
    choices = list(layout.choices)
    pumps = [choice for choice in choices if choice.role == "pumping" and choice.columns]
    # A log of when a pump went on and off serves where there is no rate.
    if (switch := layout.get("switch")) and not pumps and not layout.is_declined("pumping"):
        is_pumps = any(word.startswith("pump") for word in words(switch.columns[0]))
        if is_pumps or layout.file_role == "pumping" or switch.is_users:
            pumps = [replace(switch, role="pumping")]
            choices += pumps
    if len(pumps) > 1 and any(choice.is_users for choice in layout.every("pump")):
        raise InputError(
            f"In {source.name}, a column names each row's pump, but {len(pumps)} columns hold "
            "pumping. Set pumping_column to the one to use."
        )
    idle = ["pump", "distance"] if pumps else ["pump", "distance", "switch", "hours"]
    if len(pumps) != 1:
        choices = [c for c in choices if c.role not in idle or (pumps and c.is_users)]
    if not (layout.get("start") and layout.get("end") and layout.every(*SERIES)):
        choices = [choice for choice in choices if choice.role not in ("start", "end")]
    named = [_named(choice) if choice.columns else choice for choice in choices]
    return source.laid_out(layout.having(named))


def _long_table(source: Source, listed: Collection[str]) -> dict[str, Hashable]:
    """A column that holds the names of the listed pumps says whose pumping each row is."""
    layout = source.layout
    has_others = layout.every(*SERIES) and not layout.get("pumping")
    if has_others or layout.get("pump") or layout.is_declined("pump"):
        return {}
    for name in [*layout.left_over, *(choice.columns[0] for choice in layout.every("bore"))]:
        labels = text_labels(source.column(name)).names
        if any(name_key(label) in listed for label in labels[:1000]):
            rates = [x for x in unread_series(source, 0) if x != name and not describes(x)]
            if layout.get("pumping") or len(rates) != 1:
                return {"pump": name}
            return {"pump": name, "pumping": rates[0]}
    return {}


def _named(choice: Choice) -> Choice:
    column = choice.columns[0]
    if choice.role in ("pumping", "driver") and not choice.terms.name:
        name = split_unit(column, "volume" if choice.role == "pumping" else None)[0]
        choice = choice.saying(USUAL_NAME, name=name or str(column))
    return choice


def short_name(name: str) -> str:
    """``north`` for ``pumping_north``, and nothing for ``pumping``."""
    usual = BORES.usual_names("pumping", vague=False)
    return "".join(word for word in words(name) if word not in usual)


def pumped(source: Source, choice: Choice) -> Floats:
    """A pump's numbers, allowing for columns that say when it was off or how long it ran."""
    switch, hours = source.layout.get("switch"), source.layout.get("hours")
    if switch and switch.columns == choice.columns:
        return _states(source, switch)
    values = read_numbers(source, choice, large=True)
    are_several = len(source.layout.every("pumping")) > 1
    # Numbers that have zeros of their own already allow for the stops.
    if switch and not (values == 0).any():
        if are_several and not switch.is_users:
            raise InputError(
                f"In {source.name}, {switch.label} says when a pump was off, but not which of "
                "them. Give a file for each pump or, in the setting format, give switch one column "
                "for all, or none if the rates allow for the stops."
            )
        values = np.where(_states(source, switch) == 0, 0.0, values)
    if hours and hours.is_users:
        if (is_long := (running := read_numbers(source, hours)) > 25).any():
            place = source.place(hours.columns[0], int(is_long.argmax()))
            raise InputError(f"{place} has more hours than a day. Give each period's volume.")
        return values * running / 24
    is_momentary = str(choice.terms.unit).partition("/")[2] in ("s", "min", "h")
    if hours and is_momentary and not source.layout.get("start"):
        raise InputError(
            f"In {source.name}, the rate {choice.label} may hold only for the time in "
            f"{hours.label}. In the setting format, give hours that column if it has the hours "
            "pumped in each day, or none if the rate is the period's mean."
            + " Pumps with different hours need a file each."
            * are_several
        )
    return values


def _states(source: Source, switch: Choice) -> Floats:
    switch.require_sound()
    cells = source.column(switch.columns[0]).astype("string").str.strip().str.lower()
    return cells.map(STATES).to_numpy(float, na_value=np.nan)
