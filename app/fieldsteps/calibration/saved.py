"""``model.json``: a fitted model as plain data."""

import json
from datetime import date
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fieldsteps import __version__
from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.band import Band
from fieldsteps.calibration.engine.ensemble import FittedModel, Member
from fieldsteps.calibration.engine.model.bounds import parameters_of
from fieldsteps.calibration.engine.model.parameters import PARAMETERS
from fieldsteps.calibration.engine.model.simulation import Forcing
from fieldsteps.calibration.engine.model.structure import (
    drivers_of,
    parse_structure,
    structure_name,
)
from fieldsteps.calibration.engine.objective import Task
from fieldsteps.calibration.inputs.record import MOST_DAYS, WEATHER
from fieldsteps.calibration.inputs.units import METRES, MILLIMETRES
from fieldsteps.errors import InputError
from fieldsteps.files.reading import reading
from fieldsteps.files.writing import json_bytes

FORMAT, FORMAT_VERSION = "fieldsteps calibration model", 1
_MOST_BYTES = 50_000_000
_Draws = Annotated[list[float], Field(min_length=1, max_length=1000)]


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class _Member(_Part):
    structure: str
    values: dict[str, _Draws]
    anchors: dict[str, _Draws]


class _File(_Part):
    units: dict[str, str]
    band_levels: _Draws
    band_half_widths: _Draws
    members: Annotated[list[_Member], Field(min_length=1, max_length=20)]
    history_end: date
    history: dict[str, Annotated[list[float], Field(min_length=1, max_length=MOST_DAYS)]]


def model_bytes(model: FittedModel) -> bytes:
    members = [
        {"structure": structure_name(m.structure), "values": m.values, "anchors": m.anchors}
        for m in model.members
    ]
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "fieldsteps_version": __version__,
        "units": model.units,
        "members": members,
        "band_levels": model.band.levels,
        "band_half_widths": model.band.half_widths,
        "history_end": str(model.history.last),
        "history": model.history.series,
    }
    return json_bytes(content, indent=None)


def read_model(path: Path) -> FittedModel:
    """Read a saved model. A truncated, foreign or newer file is an ``InputError``."""
    advice = "Use the model.json among the artifacts of a calibration"
    with reading(path):
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"it is too large to be a saved model. {advice}")
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            raise InputError(f"it is cut short, or not JSON. {advice}") from None
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise InputError(f"it is not a saved calibration model. {advice}")
        version = content.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"it has the newer format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade fieldsteps"
            )
        _require(version == FORMAT_VERSION, "format_version")
        try:
            return _model(_File.model_validate(content))
        except ValidationError as error:
            raise _damaged(".".join(map(str, error.errors()[0]["loc"]))) from None


def _model(file: _File) -> FittedModel:
    known = {"head": METRES, "rain": MILLIMETRES, "evaporation": MILLIMETRES}
    _require(all(file.units.get(role) in units for role, units in known.items()), "units")
    band = Band(np.array(file.band_levels), np.array(file.band_half_widths))
    is_ordered = (np.diff(band.levels) >= 0).all() and (band.half_widths >= 0).all()
    _require(len(band.levels) == len(band.half_widths) and bool(is_ordered), "band")
    history = Forcing(_arrays(file.history), np.datetime64(file.history_end, "D"))
    lengths = {len(x) for role, x in history.series.items() if role in WEATHER}
    _require(len(lengths) == 1, "history")
    return FittedModel([_member(m, history) for m in file.members], band, history, file.units)


def _member(saved: _Member, history: Forcing) -> Member:
    structure = parse_structure(saved.structure)
    _require(drivers_of(structure) <= history.series.keys(), "history")
    values, anchors = _arrays(saved.values), _arrays(saved.anchors)
    _require(len({len(x) for x in [*values.values(), *anchors.values()]}) == 1, "members")
    for name in parameters_of(structure):
        least, most = PARAMETERS[name].possible
        _require(name in values, name)
        # A value on a bound may have passed it by a rounding error.
        _require(np.allclose(values[name], np.clip(values[name], least, most), atol=0), name)
    # Anchoring one draw afresh tells which anchors the structure needs.
    task = Task(history, np.zeros(1, int), np.zeros(1), {})
    probe = Member.anchored(structure, {name: x[:1] for name, x in values.items()}, task)
    _require(probe.anchors.keys() <= anchors.keys(), "anchors")
    return Member(structure, values, anchors)


def _arrays(lists: dict[str, list[float]]) -> dict[str, Floats]:
    return {name: np.array(numbers) for name, numbers in lists.items()}


def _require(is_sound: bool, part: str) -> None:
    if not is_sound:
        raise _damaged(part)


def _damaged(part: str) -> InputError:
    return InputError(f"the saved model is damaged: {part} is missing or wrong. Calibrate again")
