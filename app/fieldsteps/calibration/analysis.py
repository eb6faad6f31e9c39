"""The entry function of groundwater calibration."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.calibration.checks import HEADS, PASS, verdict
from fieldsteps.calibration.engine.ensemble import FittedModel
from fieldsteps.calibration.engine.model.simulation import Forcing
from fieldsteps.calibration.engine.model.structure import DRIVERS, drivers_of, parse_structure
from fieldsteps.calibration.engine.objective import Task
from fieldsteps.calibration.inputs.record import Record, read_record
from fieldsteps.calibration.inputs.units import METRES, when
from fieldsteps.calibration.method import run_calibration
from fieldsteps.calibration.result import Findings
from fieldsteps.calibration.saved import read_model
from fieldsteps.calibration.scores import HeadSet
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, counted
from fieldsteps.outcome import ArtifactFolder, Outcome, legacy_outcome

FEWEST_HEADS = 20


def calibrate(
    frame: pd.DataFrame,
    settings: CalibrationSettings | Mapping[str, Any] | None = None,
    artifacts: ArtifactFolder = None,
) -> pd.DataFrame:
    """Fit a groundwater model, and return ``frame`` with the simulated heads.

    The table has a time (a column or the index), heads (empty where none was read), and daily rain
    and potential evaporation; temperature, river stage and pumping are used if they are there.
    The columns added are ``head_sim``, the 95% band ``head_lower`` to ``head_upper``, and
    ``residual`` (observed less simulated), all in the unit of the heads. They run to the end of
    the forcing. With the setting ``model`` nothing is fitted, heads are optional, and
    ``outside_band`` flags those that the band misses. If ``artifacts`` names a folder, the
    parameters, the saved model and the report are written there.
    """
    return analyse(frame, CalibrationSettings.parse(settings)).deliver(artifacts)


def analyse(frame: pd.DataFrame, settings: CalibrationSettings) -> Outcome:
    findings = _simulate(frame, settings) if settings.model else _fit(frame, settings)
    counts = {"rows": len(frame), "days_simulated": len(findings.simulation.dates)}
    counts |= {f"{name}_heads": len(heads.days) for name, heads in findings.head_sets.items()}
    doubts = [c.finding for c in findings.checks if c.result != PASS and c.concerns == HEADS]
    return legacy_outcome(
        "calibrate",
        settings,
        _annotate(frame, findings),
        _headline(findings),
        counts,
        findings.results(),
        findings.record.notes + doubts,
        partial(_artifacts, findings),
    )


def _fit(frame: pd.DataFrame, settings: CalibrationSettings) -> Findings:
    if settings.structure == "auto":
        record = read_record(frame, settings, ["head", "rain", "evaporation"], DRIVERS.values())
    else:
        record = read_record(
            frame, settings, {"head", *drivers_of(parse_structure(settings.structure))}
        )
    dates, forcing = pd.DatetimeIndex(record.heads.index), record.forcing
    inside = np.ones(len(dates), bool)
    if settings.calibration_start:
        inside &= dates.date >= settings.calibration_start.date()
    if settings.calibration_end:
        inside &= dates.date <= settings.calibration_end.date()
    if inside.any() and dates[inside][0] < forcing.dates[0]:
        role = record.latest
        raise InputError(
            f"The {role} (column {record.columns[role]!r}) starts on {forcing.dates[0]}, after the "
            f"first head on {when(dates[inside][0])}. Give earlier forcing, correct that date, or "
            "set calibration_start to a later day."
        )
    sets = _head_sets(record, {"calibration": inside, "evaluation": ~inside})
    used = sets.get("calibration", HeadSet(np.zeros(0, int), np.zeros(0)))
    _require_enough(used, record)
    task = Task(
        forcing.until(forcing.dates[used.days[-1]]),
        used.days,
        used.heads,
        settings.parameters,
        settings.objective == "noise-weighted",
        settings.pumping_distance,
    )
    calibration = run_calibration(task, settings)
    model = FittedModel(calibration.members, calibration.band, forcing, record.units)
    return Findings(record, model, model.simulate(forcing), sets, calibration)


def _simulate(frame: pd.DataFrame, settings: CalibrationSettings) -> Findings:
    assert settings.model is not None
    model = read_model(settings.model)
    drivers = {role for member in model.members for role in drivers_of(member.structure)}
    record = read_record(frame, settings, drivers, earlier_units=model.units)
    forcing, history = record.forcing, model.history
    if forcing.dates[0] > history.last + 1:
        record.notes.append(
            f"The forcing starts on {forcing.dates[0]}, and the saved model's ends on "
            f"{history.last}. So the simulation starts from average conditions; fill the gap, or "
            "give it time to warm up."
        )
    simulation = model.simulate(forcing.after(history)).last_days(forcing.days)
    sets = _head_sets(record, {"evaluation": np.ones(len(record.heads), bool)})
    return Findings(record, model, simulation, sets, None)


def _positions(dates: Any, forcing: Forcing) -> tuple[np.ndarray, np.ndarray]:
    """Each date's place among the simulated days, and whether it has one."""
    days = (np.asarray(dates, "datetime64[D]") - forcing.dates[0]).astype(np.int64)
    return days, (days >= 0) & (days < forcing.days)


def _head_sets(record: Record, members: dict[str, np.ndarray]) -> dict[str, HeadSet]:
    days, covered = _positions(record.heads.index, record.forcing)
    if not covered.all():
        record.notes.append(
            f"Heads on {counted(int((~covered).sum()), 'day')}, first "
            f"{when(record.heads.index[~covered][0])}, lie outside the forcing and are not used."
        )
    heads = record.heads.to_numpy()
    chosen = {name: rows & covered for name, rows in members.items()}
    return {name: HeadSet(days[rows], heads[rows]) for name, rows in chosen.items() if rows.any()}


def _require_enough(used: HeadSet, record: Record) -> None:
    dates, column = record.forcing.dates, f"The heads (column {record.columns['head']!r})"
    if len(used.days) < FEWEST_HEADS:
        raise InputError(
            f"{column} are too few: {counted(len(used.days), 'day')} with a head in the "
            f"calibration period and the forcing ({dates[0]} to {dates[-1]}), and "
            f"{FEWEST_HEADS} are needed."
        )
    if np.ptp(used.heads) < 1e-6:
        raise InputError(
            f"{column} are constant from {dates[used.days[0]]} to {dates[used.days[-1]]}, so "
            "there is nothing to fit."
        )
    if not record.forcing.series["rain"].any():
        raise InputError(f"The rain (column {record.columns['rain']!r}) is 0 on every day.")


def _annotate(frame: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    record, simulation = findings.record, findings.simulation
    days, covered = _positions(record.row_dates, record.forcing)
    days, per_unit = np.where(covered, days, 0), METRES[record.units["head"]]
    head, lower, upper = (
        np.where(covered, series[days] / per_unit, np.nan)
        for series in [simulation.head, simulation.lower, simulation.upper]
    )
    residual = record.row_heads - head
    added: dict[str, Any] = {"head_sim": head, "head_lower": lower, "head_upper": upper}
    added["residual"] = residual
    if findings.calibration is None:
        outside = (record.row_heads < lower) | (record.row_heads > upper)
        added["outside_band"] = pd.arrays.BooleanArray(outside, np.isnan(residual))
    return frame.assign(**added)


def _headline(findings: Findings) -> str:
    scores, calibration = findings.scores, findings.calibration
    if calibration is None:
        dates = findings.simulation.dates
        start = f"Simulated {dates[0]} to {dates[-1]} with the saved model"
        if "evaluation" not in scores:
            return f"{start}."
        heads = findings.head_sets["evaluation"]
        missed = int(heads.outside_band(findings.simulation).sum())
        return f"{start}; the band misses {missed:,} of {counted(len(heads.days), 'daily head')}."
    figures = [
        f"NSE {scores['calibration']['nse']:.2f} in calibration",
        f"{calibration.cross_validated_nse:.2f} cross-validated",
    ]
    if np.isfinite(nse := scores.get("evaluation", {}).get("nse", np.nan)):
        figures.append(f"{nse:.2f} in evaluation")
    names = findings.structures
    model = f"structure {names[0]}" if len(names) == 1 else f"the mean of {len(names)} structures"
    return f"{', '.join(figures)}, with {model}. {verdict(findings.checks)[1]}"


def _artifacts(findings: Findings, outcome: Outcome) -> dict[str, bytes]:
    from fieldsteps.calibration.report.artifacts import (
        make_artifacts,  # matplotlib is slow to import
    )

    return make_artifacts(findings, outcome)
