"""``model.json``: a fitted model as plain data."""

import json
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fieldsteps import __version__
from fieldsteps.arrays import Floats
from fieldsteps.calibration.engine.band import Band
from fieldsteps.calibration.engine.datum import Datum
from fieldsteps.calibration.engine.ensemble import FittedModel, FittedStructure, Verdict
from fieldsteps.calibration.engine.estimates import ParameterErrors
from fieldsteps.calibration.engine.model.bounds import parameters_of
from fieldsteps.calibration.engine.model.fluxes import Means
from fieldsteps.calibration.engine.model.forcing import RESERVED, Forcing
from fieldsteps.calibration.engine.model.parameters import describe
from fieldsteps.calibration.engine.model.simulation import Simulator, pick
from fieldsteps.calibration.engine.model.structure import (
    Structure,
    drivers_of,
    parse_structure,
    structure_name,
)
from fieldsteps.calibration.engine.short_range import REACH, WINDOWS, Residuals, ShortRange
from fieldsteps.calibration.inputs.forcing import MOST_DAYS, WEATHER
from fieldsteps.calibration.inputs.roles import MOST_MODEL_BYTES
from fieldsteps.calibration.inputs.units import MILLIMETRES
from fieldsteps.calibration.result import CalibrationResult
from fieldsteps.errors import InputError
from fieldsteps.files.saved import BLANK_CHECKSUM, SavedFormat, verify_checksum, with_checksum
from fieldsteps.files.saved_input import open_saved
from fieldsteps.files.units import METRES
from fieldsteps.files.writing import json_bytes
from fieldsteps.settings import SavedInMemory

FORMAT = SavedFormat(
    "fieldsteps calibration model", 3, "a saved calibration model. Use a calibration's model.json"
)
_Draws = Annotated[list[float], Field(min_length=1, max_length=1000)]
_Positive = Annotated[float, Field(ge=0)]
_NEEDED_MEANS: dict[tuple[object, ...], set[str]] = {}


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class _Errors(_Part):
    values: dict[str, _Draws]
    products: list[_Draws]


class _ShortRange(_Part):
    leads: Annotated[list[Annotated[float, Field(gt=0, lt=REACH)]], Field(min_length=1)]
    weights: list[_Draws]
    deviations: list[tuple[_Positive, _Positive]]
    recent: Annotated[dict[date, float], Field(min_length=1)]


class _Structure(_Part):
    structure: str
    values: dict[str, _Draws]
    means: dict[str, _Draws]
    #: The size of each of the datum's terms.
    datum: dict[str, _Draws]
    #: Since version 3, like ``short_range``.
    errors: _Errors | None = None


class _Verdict(_Part):
    word: Literal["good", "fair", "poor"]
    sentence: str


class _File(_Part):
    units: dict[str, str]
    columns: dict[str, str]
    verdict: _Verdict | None
    members: Annotated[list[_Structure], Field(min_length=1, max_length=20)]
    first_head: date
    last_head: date
    last_read: date | None = None
    trend: bool
    steps: list[date]
    drifts: bool
    residuals: dict[date, float]
    band_levels: _Draws
    band_half_widths: _Draws
    band_growth: _Positive
    band_extrapolation: _Positive
    short_range: _ShortRange | None = None
    pumps: dict[str, Annotated[float, Field(gt=0)] | None]
    drivers: list[str]
    history_end: date
    history: dict[str, Annotated[list[float], Field(min_length=1, max_length=MOST_DAYS)]]


def model_bytes(result: CalibrationResult) -> bytes:
    model, datum, soon = result.model, result.model.datum, result.model.short_range
    members = [
        {
            "structure": structure_name(member.structure),
            "values": member.values,
            "means": member.means,
            "datum": dict(zip(datum.names, member.datum_sizes.T.tolist(), strict=True)),
            "errors": member.errors and member.errors._asdict(),
        }
        for member in model.members
    ]
    content = {
        "format": FORMAT.name,
        "format_version": FORMAT.version,
        "fieldsteps_version": __version__,
        "units": model.units,
        "columns": model.columns,
        "verdict": result.verdict and result.verdict._asdict(),
        "members": members,
        "first_head": str(datum.first),
        "last_head": str(datum.last),
        "last_read": model.last_read and str(model.last_read),
        "trend": datum.trend,
        "steps": list(map(str, datum.steps)),
        "drifts": model.drifts,
        "residuals": _by_date(model.residuals),
        **{f"band_{name}": x for name, x in vars(model.band).items()},
        "short_range": soon and vars(soon) | {"recent": _by_date(soon.recent)},
        "pumps": model.history.pumps,
        "drivers": model.history.drivers,
        "history_end": str(model.history.last),
        "history": model.history.series,
        "checksum": BLANK_CHECKSUM,
    }
    return with_checksum(json_bytes(content, indent=None))


def _by_date(residuals: Residuals) -> dict[str, float]:
    return {str(day): x for day, x in zip(*residuals, strict=True)}


def read_model(saved: Path | SavedInMemory) -> FittedModel:
    """Read a saved model. A truncated, foreign or newer file is an ``InputError``."""
    with open_saved(saved) as file:
        if len(text := file.read(MOST_MODEL_BYTES + 1)) > MOST_MODEL_BYTES:
            raise FORMAT.foreign()
        try:
            content = json.loads(text)
        except (ValueError, RecursionError):
            raise InputError(
                "it is cut short, or not JSON. Use a calibration's model.json"
            ) from None
        if not isinstance(content, dict):
            raise FORMAT.foreign()
        if FORMAT.check(content.get("format"), content.get("format_version")) == 1:
            content = _from_version_1(content)
        try:
            model = _model(_File.model_validate(content))
        except ValidationError as error:
            raise _damaged(".".join(map(str, error.errors()[0]["loc"]))) from None
        try:
            verify_checksum(text)
        except InputError:  # an editor or git may have changed only the spacing
            verify_checksum(json_bytes(content, indent=None))
        return model


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had at most one pump, a constant datum and a band that did not grow."""
    try:
        members = []
        for member in old["members"]:
            means = dict(member["anchors"])
            datum = means.pop("datum")
            means["threshold head"] = [0] * len(datum)
            members.append(member | {"means": means, "datum": {"datum": datum}})
        pumps = {"pumping": None} if "pumping" in old["history"] else {}
        ends = dict.fromkeys(["first_head", "last_head"], old["history_end"])
    except (KeyError, TypeError, ValueError):
        raise _damaged("members or history") from None
    new: dict[str, Any] = {
        "members": members,
        "columns": {},
        "verdict": None,
        "pumps": pumps,
        "drivers": [],
    }
    new |= {"trend": False, "steps": [], "drifts": False, "residuals": {}}
    return old | new | ends | {"band_growth": 0, "band_extrapolation": 0.3}


def _model(file: _File) -> FittedModel:
    known = {"head": METRES, "rain": MILLIMETRES, "evaporation": MILLIMETRES}
    _require(all(file.units.get(role) in units for role, units in known.items()), "units")
    levels, half_widths = np.array(file.band_levels), np.array(file.band_half_widths)
    is_ordered = (np.diff(levels) >= 0).all() and (half_widths >= 0).all()
    _require(len(levels) == len(half_widths) and bool(is_ordered), "band")
    band = Band(levels, half_widths, file.band_growth, file.band_extrapolation)

    end, first, last, *steps = np.array(
        [file.history_end, file.first_head, file.last_head, *file.steps], "datetime64[D]"
    )
    history = Forcing(_arrays(file.history), end, file.pumps, tuple(file.drivers))
    lengths = {len(x) for role, x in history.series.items() if role in WEATHER}
    stresses = {*file.pumps, *file.drivers}
    _require(len(lengths) == 1 and stresses <= history.series.keys() - RESERVED, "history")
    datum, residuals = Datum(first, last, file.trend, tuple(steps)), _residuals(file.residuals)
    _require(bool(file.residuals) or not file.drifts, "residuals")
    soon = _short_range(file.short_range) if file.short_range else None
    members = [_member(member, history, datum) for member in file.members]
    verdict = Verdict(file.verdict.word, file.verdict.sentence) if file.verdict else None
    return FittedModel(
        members,
        datum,
        residuals,
        file.drifts,
        band,
        history,
        file.units,
        file.columns,
        verdict,
        soon,
        last_read=np.datetime64(file.last_read) if file.last_read else None,
    )


def _residuals(saved: dict[date, float]) -> Residuals:
    dates = sorted(saved)
    return Residuals(np.array(dates, "datetime64[D]"), np.array([saved[day] for day in dates]))


def _short_range(saved: _ShortRange) -> ShortRange:
    is_whole = len(saved.leads) == len(saved.weights) == len(saved.deviations)
    _require(is_whole and all(len(x) == len(WINDOWS) for x in saved.weights), "short_range")
    leads, weights, deviations = map(np.array, [saved.leads, saved.weights, saved.deviations])
    return ShortRange(leads, weights, deviations, _residuals(saved.recent))


def _errors(saved: _Errors, values: dict[str, Floats]) -> ParameterErrors:
    free = len(saved.products)
    lengths = {*map(len, saved.products), *(len(x) - 1 for x in saved.values.values())}
    _require(lengths == {free} and saved.values.keys() == values.keys(), "errors")
    return ParameterErrors(_arrays(saved.values), np.reshape(saved.products, (free, free)))


def _member(saved: _Structure, history: Forcing, datum: Datum) -> FittedStructure:
    structure = parse_structure(saved.structure)
    given = {*history.series, *(["pumping"] if history.pumps else [])}
    _require(drivers_of(structure) <= given, "history")
    values, means, sizes = map(_arrays, [saved.values, saved.means, saved.datum])
    _require(sizes.keys() == set(datum.names), "datum")
    _require(
        len({len(x) for part in [values, means, sizes] for x in part.values()}) == 1, "members"
    )
    for name in parameters_of(structure, history):
        least, most = describe(name).possible
        _require(name in values, name)
        # A value on a bound may have passed it by a rounding error.
        _require(np.allclose(values[name], np.clip(values[name], least, most), atol=0), name)
    _require(_needed_means(structure, history, values) <= means.keys(), "means")
    errors = _errors(saved.errors, values) if saved.errors else None
    return FittedStructure(
        structure, values, means, np.column_stack([sizes[x] for x in datum.names]), errors
    )


def _needed_means(structure: Structure, history: Forcing, values: dict[str, Floats]) -> set[str]:
    """Simulating one draw afresh tells them. A network's bores share a few structures."""
    if (key := (structure, *history.pumps, None, *history.drivers)) not in _NEEDED_MEANS:
        needed = Means()
        Simulator(structure, history).effects(pick(values, np.zeros(1, int)), needed)
        _NEEDED_MEANS[key] = set(needed)
    return _NEEDED_MEANS[key]


def _arrays(lists: dict[str, list[float]]) -> dict[str, Floats]:
    return {name: np.array(numbers) for name, numbers in lists.items()}


def _require(is_sound: bool, part: str) -> None:
    if not is_sound:
        raise _damaged(part)


def _damaged(part: str) -> InputError:
    return InputError(f"the saved model is damaged: {part} is missing or wrong. Calibrate again")
