"""One bore's record: from its share of the network's files, and from what was saved of it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fieldsteps.calibration.engine.ensemble import FittedModel
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.inputs.bore import BoreRecord
from fieldsteps.calibration.inputs.combine import BoreTable, Part
from fieldsteps.calibration.inputs.forcing import bridged, longest_gap
from fieldsteps.calibration.inputs.layouts import unread_series
from fieldsteps.calibration.inputs.series import DAY, Readings
from fieldsteps.calibration.network.locations import pump_key
from fieldsteps.calibration.network.saved import State
from fieldsteps.calibration.network.status import RECENT
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import has_values


def own_table(
    table: BoreTable, model: FittedModel | None, bore_column: str, notes: list[str]
) -> BoreTable:
    """A network's files serve many bores, so one that this bore has no use for is no mistake."""
    lacked: set[str] = set()
    if model is not None:
        has = {"river": "river" in model.series, "pumping": bool(model.history.pumps)}
        has |= dict.fromkeys(["air_pressure", "driver"], bool(model.history.drivers))
        lacked = {role for role in has if not has[role]}
        if {choice.role for part in table.parts for choice in part.series} == {"head"}:
            raise InputError(
                f"There are heads, but no forcing. Give that since {model.history.last} too, or "
                "name its columns, as in rain_column."
            )
        for source in (part.source for part in table.parts):
            # A month's only cell may be a word, and then nothing shows that the column holds heads.
            for name in set(source.named(model.columns["head"])) & set(source.layout.left_over):
                source.numbers(name)
    idle = [part for part in table.parts if _is_idle(part, lacked, bore_column)]
    parts = [part for part in table.parts if all(part is not other for other in idle)]
    notes += [
        f"The {choice.role.replace('_', ' ')} is not used, since the bore's model lacks it."
        for part in idle
        for choice in part.series
        if choice.role in lacked
    ]
    return replace(table, parts=parts or table.parts)


def _is_idle(part: Part, lacked: set[str], bore_column: str) -> bool:
    """Whether a file's series are empty for this bore, or are only those that its model lacks."""
    source = part.source
    if part.series:
        needed = (choice.columns[0] for choice in part.series if choice.role not in lacked)
        return not any(has_values(source.column(name)) for name in needed)
    has_empty = not all(has_values(source.column(name)) for name in source.layout.left_over)
    return has_empty and set(unread_series(source, 0)) <= set(source.named(bore_column))


def with_distances(
    settings: CalibrationSettings, record: BoreRecord, known: Mapping[str, float], notes: list[str]
) -> CalibrationSettings:
    """The settings with this bore's distances, which overrule those given for all."""
    pumps = dict(record.forcing.pumps)
    # A lone pump is called "pumping", and keeps its own name among the columns.
    own = [key.partition(":")[2] for key in record.columns if key.startswith("pumping:")]
    for name in pumps:
        keys = [pump_key(name)] if len(pumps) > 1 else [*map(pump_key, own), ""]
        pumps[name] = next((known[key] for key in keys if key in known), pumps[name])
        if pumps[name] is None:
            notes.append(f"Setting locations gives no distance to the pump {name!r}.")
    if len(pumps) == 1:
        return settings.model_copy(update={"pumping_distance": pumps["pumping"]})
    return settings.model_copy(update={"pumps": pumps, "pumping_distance": None})


def continued(
    record: BoreRecord, state: State, settings: CalibrationSettings, notes: list[str]
) -> BoreRecord:
    """The record as if the table also held all that was saved. Where both have a day, it counts."""
    first, longest = record.forcing.dates[0], longest_gap(settings)
    if first > state.forcing.last + (longest + 1) * DAY:
        raise InputError(
            f"The forcing starts on {first}, and the saved network's ends on {state.forcing.last}. "
            "Give the days between."
        )
    forcing = record.forcing.after(bridged(state.forcing, first, longest, notes))
    new, (label, dates, values) = record.heads.readings, state.heads
    is_kept = ~np.isin(dates, new.dates)
    readings = Readings(
        new.label or label,
        np.append(dates[is_kept].astype(new.times.dtype), new.times),
        np.append(values[is_kept], new.values),
        np.append(np.full(is_kept.sum(), -1), new.rows),
    )
    plans = {
        name: {key: x._replace(forcing=x.forcing.after(forcing)) for key, x in members.items()}
        for name, members in record.plans.items()
    }
    heads = record.heads._replace(readings=readings.in_order())
    return replace(record, forcing=forcing, heads=heads, plans=plans)


def without_slips(record: BoreRecord, state: State | None, notes: list[str]) -> BoreRecord:
    """A reading with a mistyped date would stay the bore's newest until that day comes.

    Weather may reach an agency months after the readings do, so those that keep their pace stay.
    """
    readings = record.heads.readings
    last = max(record.forcing.last, state.forcing.last) if state else record.forcing.last
    due = np.maximum(readings.dates[:-1] + round(readings.step) * DAY, last)
    is_slip = np.logical_or.accumulate(np.append(False, readings.dates[1:] > due + RECENT.days))
    if not is_slip.any():
        return record
    notes.append(
        f"The heads from {readings.dates[is_slip][0]} on lie long after the others and the "
        f"forcing, which ends on {last}, and are not used. Check their dates, or give later "
        "forcing."
    )
    return replace(record, heads=record.heads._replace(readings=readings[~is_slip]))


def renewed(saved: Forcing, given: Forcing) -> Forcing:
    """The forcing as given, and then any later days of the saved one."""
    if (later := int((saved.last - given.last) // DAY)) <= 0:
        return given
    series = {name: np.append(x, saved.series[name][-later:]) for name, x in given.series.items()}
    return replace(saved, series=series)
