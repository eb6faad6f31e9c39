"""The entry function of groundwater calibration."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Integers, Times
from fieldsteps.calibration.engine import screening
from fieldsteps.calibration.engine.ensemble import Simulation
from fieldsteps.calibration.engine.filling import filled_heads
from fieldsteps.calibration.engine.forecast import Forecast
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.model.structure import drivers_of, parse_structure
from fieldsteps.calibration.engine.objective import Task
from fieldsteps.calibration.inputs.readings import DAY, Daily, daily_means, when
from fieldsteps.calibration.inputs.record import Record, read_record
from fieldsteps.calibration.method import run_calibration
from fieldsteps.calibration.result import Findings
from fieldsteps.calibration.run import Run, Screened, Trigger
from fieldsteps.calibration.saved import read_model
from fieldsteps.calibration.scores import HeadSet
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.source import Source
from fieldsteps.outcome import ArtifactFolder, Outcome, run_function

FEWEST_HEADS = 20
#: The 95% band is this many standard deviations to either side.
_Z = 1.96


def calibrate(
    frame: pd.DataFrame | str | PathLike[str],
    settings: CalibrationSettings | Mapping[str, Any] | None = None,
    artifacts: ArtifactFolder = None,
) -> pd.DataFrame:
    """Fit a groundwater time-series model to a bore's heads, or run a saved one.

    The model is the transfer-function noise model of Peterson and Western [1]_.

    Parameters
    ----------
    frame : DataFrame or path
        A pandas or polars table, or a file. It has a time (a column or the index), heads in m
        (empty where none was read), and daily rain and potential evaporation in mm. Air
        temperature (°C), river stage (m) and pumping (m³/d) are used if they are there. A header
        or a setting may give other units.
    settings : CalibrationSettings or mapping, optional
        With ``model`` nothing is fitted, and heads are optional.
    artifacts : path, optional
        A folder for the report, the saved model, the contributions and the forecast.

    Returns
    -------
    DataFrame
        The table with, in the unit of its heads: ``head_sim``; the 95% band ``head_lower`` to
        ``head_upper``; ``residual`` (observed less simulated); and ``head_filled``, the readings
        with their gaps filled. ``outlier`` flags spikes, and with a saved model ``outside_band``
        flags the heads that the band misses.

    References
    ----------
    .. [1] Peterson, T. J. and Western, A. W. (2014). Nonlinear time-series modeling of unconfined
       groundwater head. Water Resources Research 50, doi:10.1002/2013WR014800.

    Examples
    --------
    >>> fitted = calibrate("data/bore.csv", {"structure": "soil"})
    >>> bool(fitted["residual"].abs().mean() < 0.2)
    True
    """
    return run_function(analyse, frame, CalibrationSettings.parse(settings), artifacts)


def analyse(source: Source, settings: CalibrationSettings) -> Outcome[Run]:
    cautions: list[str] = []
    step = _simulate if settings.model else _fit
    findings, screened = step(source, settings, cautions)
    record = findings.record
    members = _simulate_members(findings, screened.daily)
    trigger = None
    if (level := settings.trigger_level) is not None:
        scale = record.heads.scale
        text = f"{'a depth of ' if scale.is_depth else ''}{level:g} {scale.unit}"
        trigger = Trigger(level * scale.metres, text)
    forecast = _forecast(findings, screened.daily, members, settings)
    if trigger and forecast is None:
        cautions.append(
            "The forcing ends with the heads, so there is no forecast for trigger_level."
        )
    run = Run(findings, screened, forecast, trigger, cautions)
    added = _added_columns(run, members, settings.keep_outliers)
    return Outcome("calibrate", settings, record.source, added, run, _artifacts)


def _fit(
    source: Source, settings: CalibrationSettings, cautions: list[str]
) -> tuple[Findings, Screened]:
    structure = frozenset() if settings.structure == "auto" else parse_structure(settings.structure)
    record = read_record(source, settings, {"head", *drivers_of(structure)})
    forcing, readings = record.forcing, record.heads.readings
    dates = readings.times.astype("datetime64[D]")
    calibrated = dates[_in_calibration(dates, settings)]
    if len(calibrated) and calibrated[0] < forcing.dates[0]:
        raise InputError(
            f"{record.latest.label} starts on {forcing.dates[0]}, after the first head on "
            f"{calibrated[0]}. Give earlier forcing, correct that date, or set calibration_start "
            "to a later day."
        )
    screened = _screen(record, settings, cautions)
    inside = _in_calibration(screened.daily.dates, settings)
    sets = _head_sets(
        screened.daily, forcing, {"calibration": inside, "evaluation": ~inside}, cautions
    )
    used = sets.get("calibration", HeadSet(np.zeros(0, int), np.zeros(0)))
    _require_enough(used, record)
    _require_upright(used, record, settings, cautions)
    task = Task(
        forcing.until(forcing.dates[used.days[-1]]),
        used.days,
        used.heads,
        settings.parameters,
        settings.objective == "noise-weighted",
        tuple(np.array(settings.steps, "datetime64[D]")),
    )
    calibration = run_calibration(task, settings)
    model = calibration.model(forcing, record.units, record.columns)
    return Findings(record, model, model.simulate(forcing), sets, calibration), screened


def _simulate(
    source: Source, settings: CalibrationSettings, cautions: list[str]
) -> tuple[Findings, Screened]:
    assert settings.model is not None
    model = read_model(settings.model)
    record = read_record(source, settings, model.series, model.history)
    forcing, history = record.forcing, model.history
    if forcing.dates[0] > history.last + DAY:
        cautions.append(
            f"The forcing starts on {forcing.dates[0]}, and the saved model's ends on "
            f"{history.last}. So the simulation starts from average conditions; fill the gap, or "
            "give it time to warm up."
        )
    screened = _screen(record, settings, cautions)
    every = np.ones(len(screened.daily.dates), bool)
    sets = _head_sets(screened.daily, forcing, {"evaluation": every}, cautions)
    simulation = model.simulate(forcing.after(history), screened.daily[1:]).last_days(forcing.days)
    return Findings(record, model, simulation, sets, None), screened


def _in_calibration(dates: Times, settings: CalibrationSettings) -> Flags:
    inside = np.ones(len(dates), bool)
    if settings.calibration_start:
        inside &= dates >= np.datetime64(settings.calibration_start.date())
    if settings.calibration_end:
        inside &= dates <= np.datetime64(settings.calibration_end.date())
    return inside


def _positions(dates: Times, simulated: Times) -> tuple[Integers, Flags]:
    """Each date's place among the simulated days, and whether it has one."""
    covered = (dates >= simulated[0]) & (dates <= simulated[-1])
    return (np.where(covered, dates, simulated[0]) - simulated[0]) // DAY, covered


def _screen(record: Record, settings: CalibrationSettings, cautions: list[str]) -> Screened:
    """Find the spikes. The evaluation heads have no say in which calibration heads are kept."""
    readings, forcing = record.heads.readings, record.forcing
    dates = readings.times.astype("datetime64[D]")
    inside = _in_calibration(dates, settings)
    is_spike = np.zeros(len(readings), bool)
    for period in filter(np.any, [inside, ~inside]):
        _, day, count = np.unique(dates[period], return_inverse=True, return_counts=True)
        if count.max() > 2:
            is_spike[period] = screening.logger_spikes(readings.values[period]) & (count[day] > 2)
        daily = daily_means(readings[period & ~is_spike])
        days, covered = _positions(daily.dates, forcing.dates)
        found = screening.spikes(forcing, days[covered], daily.values[covered])
        is_spike |= np.isin(dates, daily.dates[covered][found])
    if is_spike.any():
        fate = (
            "They stay in"
            if settings.keep_outliers
            else "They are left out; set keep_outliers to use them"
        )
        cautions.append(
            f"{readings.label} has {counted(int(is_spike.sum()), 'spike')}, flagged in 'outlier': "
            f"{listing(map(when, readings.times[is_spike]), 6)}. {fate}."
        )
    kept = readings if settings.keep_outliers else readings[~is_spike]
    return Screened(daily_means(kept), readings[is_spike])


def _head_sets(
    heads: Daily, forcing: Forcing, sets: dict[str, Flags], cautions: list[str]
) -> dict[str, HeadSet]:
    days, covered = _positions(heads.dates, forcing.dates)
    if not covered.all():
        cautions.append(
            f"Heads on {counted(int((~covered).sum()), 'day')}, first {heads.dates[~covered][0]}, "
            "lie outside the forcing and are not used."
        )
    chosen = {name: rows & covered for name, rows in sets.items()}
    return {name: HeadSet(days[x], heads.values[x]) for name, x in chosen.items() if x.any()}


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


def _require_upright(
    used: HeadSet, record: Record, settings: CalibrationSettings, cautions: list[str]
) -> None:
    """Stop at heads that fall after rain, unless the user has said which way up they are."""
    if not screening.looks_upside_down(record.forcing, used.days, used.heads):
        return
    label = record.heads.readings.label
    if record.heads.scale.is_depth:
        raise InputError(
            f"{label} grows after rain, like a level and unlike a depth to water, so it would be "
            "fitted upside down. Turn head_is_depth off."
        )
    problem = f"{label} falls after rain, and looks upside down, like a depth to water."
    if "head_is_depth" not in settings.model_fields_set:
        raise InputError(f"{problem} Set head_is_depth or, if it is a level, set that to false.")
    cautions.append(f"{problem} If it is one, set head_is_depth.")


def _simulate_members(findings: Findings, heads: Daily) -> list[Simulation]:
    """Each ensemble member's simulation, over the days that its rows cover."""
    members, model = findings.record.members, findings.model
    spans = {(str(m.forcing.dates[0]), str(m.forcing.last)): name for name, m in members.items()}
    if len(spans) > 1:
        covers = (f"{name} covers {first} to {last}" for (first, last), name in spans.items())
        raise InputError(f"The members must cover the same days, but {listing(covers, 2)}.")
    forcings = [member.forcing for member in members.values()]
    observed = None if findings.calibration else heads[1:]
    runs = model.simulate_ensemble([x.after(model.history) for x in forcings], observed)
    return [run.last_days(forcing.days) for run, forcing in zip(runs, forcings, strict=True)]


def _forecast(
    findings: Findings, heads: Daily, members: list[Simulation], settings: CalibrationSettings
) -> Forecast | None:
    """The days after the last head, for an ensemble, a saved model or a trigger level."""
    if not members and settings.model is None and settings.trigger_level is None:
        return None
    record, simulations = findings.record, members or [findings.simulation]
    dates = simulations[0].dates
    ahead = dates > heads.dates[-1] if len(heads.dates) else np.ones(len(dates), bool)
    if members:
        own = dates >= min(record.dates[member.rows].min() for member in record.members.values())
        ahead = ahead & own if (ahead & own).any() else own
    if not ahead.any():
        return None
    middle = np.array([one.head[ahead] for one in simulations])
    upper = np.array([one.upper[ahead] for one in simulations])
    return Forecast(dates[ahead], middle, np.maximum((upper - middle) / _Z, 1e-6))


def _added_columns(run: Run, members: list[Simulation], keep_outliers: bool) -> dict[str, Any]:
    record, daily = run.findings.record, run.screened.daily
    observed, scale = record.heads.of_rows, record.heads.scale
    head, lower, upper, filled = columns = np.full((4, len(observed)), np.nan)
    own_rows = [member.rows for member in record.members.values()]
    for rows, simulation in zip(
        [np.arange(len(observed)), *own_rows], [run.findings.simulation, *members], strict=True
    ):
        read_on, is_read = _positions(daily.dates, simulation.dates)
        gapless = simulation.head
        if is_read.any():
            gapless = filled_heads(simulation.head, read_on[is_read], daily.values[is_read])
        days, covered = _positions(record.dates[rows], simulation.dates)
        series = np.array([simulation.head, simulation.lower, simulation.upper, gapless])
        columns[:, rows] = np.where(covered, series[:, days], np.nan)
    is_outlier = np.isin(record.times, run.screened.outliers.times) & ~np.isnan(observed)
    is_kept = ~np.isnan(observed) & (~is_outlier | keep_outliers)
    added: dict[str, Any] = {"head_sim": head / scale.metres}
    added["head_lower"], added["head_upper"] = scale.band(lower, upper)
    added["residual"] = (observed - head) / scale.metres
    if run.findings.calibration is None:
        outside = (observed < lower) | (observed > upper)
        added["outside_band"] = pd.arrays.BooleanArray(outside, np.isnan(observed - head))
    added["outlier"] = is_outlier
    # Rounding undoes the trip through metres, so that a reading comes back as it was written.
    added["head_filled"] = np.where(
        is_kept, (observed / scale.metres).round(10), filled / scale.metres
    )
    return added


def _artifacts(outcome: Outcome[Run]) -> dict[str, bytes]:
    # matplotlib is slow to import.
    from fieldsteps.calibration.report.artifacts import make_artifacts

    return make_artifacts(outcome.result.findings, outcome)
