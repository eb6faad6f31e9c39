"""Groundwater calibration, from what was read to the outcome."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Integers
from fieldsteps.calibration.assessment.scores import HeadSet
from fieldsteps.calibration.engine.candidates import look_like_means
from fieldsteps.calibration.engine.ensemble import FittedModel, Simulation
from fieldsteps.calibration.engine.filling import filled_heads
from fieldsteps.calibration.engine.model.structure import drivers_of, parse_structure
from fieldsteps.calibration.engine.objective import Task
from fieldsteps.calibration.engine.scenarios import changed_series
from fieldsteps.calibration.engine.spans import Spans
from fieldsteps.calibration.inputs.bore import BoreRecord, read_record
from fieldsteps.calibration.inputs.combine import BoreTable
from fieldsteps.calibration.inputs.forcing import bridged, longest_gap
from fieldsteps.calibration.inputs.heads import MID_MONTH
from fieldsteps.calibration.inputs.outliers import (
    Screened,
    in_calibration,
    positions,
    require_enough,
    require_upright,
    screen,
)
from fieldsteps.calibration.inputs.series import DAY, Daily, daily_means
from fieldsteps.calibration.method import run_calibration
from fieldsteps.calibration.report.artifacts import list_artifacts
from fieldsteps.calibration.result import CalibrationResult, Trigger
from fieldsteps.calibration.saved import read_model
from fieldsteps.calibration.scenarios import (
    AS_GIVEN,
    Scenarios,
    make_plans,
    median_simulation,
    simulate_plans,
)
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.source import Source
from fieldsteps.outcome import Outcome


def analyse(table: BoreTable, settings: CalibrationSettings) -> Outcome[CalibrationResult]:
    saved = read_model(settings.model) if settings.model else None
    return analyse_record(table, record_of(table, settings, saved), settings, saved)


def analyse_record(
    table: BoreTable, record: BoreRecord, settings: CalibrationSettings, saved: FittedModel | None
) -> Outcome[CalibrationResult]:
    """``record`` is the table's, to which a network may have added what it saved."""
    warnings: list[str] = []
    if saved is None:
        if record.heads.may_be_means:
            _require_readings(record, settings, warnings)
        result = _fit(record, settings, warnings)
    else:
        result = _simulate(record, saved, settings, warnings)
    model, heads = result.model, result.screened.daily
    observed = None if result.is_what_if else (heads.dates, heads.values)
    # A calibration's own simulation must not see the later heads, but a forecast should.
    ahead = result.simulation
    if result.calibration and heads.dates[-1] > model.datum.last:
        ahead = model.simulate(record.forcing, observed)
    last_head = max([model.datum.last, *heads.dates[-1:]])
    plans = make_plans(record, model, settings, last_head, result.is_what_if, warnings)
    is_plain = sum(map(len, plans.values())) == 1
    scenarios = Scenarios(plans, {"": [ahead]})
    if not is_plain:
        scenarios = simulate_plans(plans, model, observed, record.forcing.dates[0])
    if record.is_only_ensemble:
        ahead = median_simulation(next(iter(scenarios.runs.values())))
        result = replace(result, simulation=ahead)
    trigger = _trigger(settings.trigger_level, record)
    if trigger or settings.model or not is_plain:
        result = replace(
            result,
            forecasts=scenarios.forecasts(_forecast_start(record, heads, settings, last_head)),
        )
    if trigger and not result.forecasts:
        warnings.append(
            "The forcing ends with the heads, so there is no forecast for trigger_level. Set "
            "outlook to the months to forecast."
        )
    if len(plans) > 1 and not model.parameter_errors:
        warnings.append(
            "The saved model is from an earlier release, and gives the scenarios' differences no "
            "range. Calibrate again for one."
        )
    result = replace(
        result,
        differences=scenarios.differences(model),
        has_classes=bool(settings.outlook),
        trigger=trigger,
        run_warnings=warnings,
    )
    added = _added_columns(result, ahead, scenarios.runs, settings.keep_outliers)
    return Outcome("calibrate", settings, record.source, added, result, list_artifacts)


def read_series(table: BoreTable, settings: CalibrationSettings) -> Source:
    """Read all that a run would, without fitting or simulating."""
    return record_of(table, settings, read_model(settings.model) if settings.model else None).source


def record_of(
    table: BoreTable, settings: CalibrationSettings, saved: FittedModel | None
) -> BoreRecord:
    if saved is not None:
        return read_record(table, settings, saved.series, saved.history)
    structure = frozenset() if settings.structure == "auto" else parse_structure(settings.structure)
    return read_record(table, settings, {"head", *drivers_of(structure)})


def _require_readings(
    record: BoreRecord, settings: CalibrationSettings, warnings: list[str]
) -> None:
    """Stop at monthly heads that are dated as means often are, and behave as means."""
    label, dates, heads = daily_means(record.heads.readings)
    forcing = record.forcing
    days, is_used = positions(dates, forcing.dates)
    is_used &= in_calibration(dates, settings)
    require_enough(days[is_used], heads[is_used], record)
    # Upside-down means fit neither way, and can pass for levels while dated before their rain.
    middles = dates.astype("datetime64[M]").astype(dates.dtype) + MID_MONTH
    later, is_covered = positions(np.maximum(dates, middles), forcing.dates)
    require_upright(later[is_used & is_covered], heads[is_used & is_covered], record, [])
    if look_like_means(Task(forcing, days[is_used], heads[is_used], {})):
        raise InputError(
            f"{label} fits far better as each month's mean than as read on its dates. Set "
            "head_is_mean if it holds monthly means, or set that to false if it does not."
        )
    warnings.append(
        f"{label} is taken as read on its dates. If it holds monthly means, set head_is_mean."
    )


def _trigger(level: float | None, record: BoreRecord) -> Trigger | None:
    if level is None:
        return None
    scale = record.heads.scale
    text = f"{'a depth of ' if scale.is_depth else ''}{level:g} {scale.unit}"
    return Trigger(level * scale.metres, text)


def _fit(
    record: BoreRecord, settings: CalibrationSettings, warnings: list[str]
) -> CalibrationResult:
    forcing, readings = record.forcing, record.heads.readings
    dates = readings.times.astype("datetime64[D]")
    calibrated = dates[in_calibration(dates, settings)]
    if len(calibrated) and calibrated[0] < forcing.dates[0]:
        raise InputError(
            f"{record.latest.label} starts on {forcing.dates[0]}, after the first head on "
            f"{calibrated[0]}. Give earlier forcing, correct that date, or set calibration_start "
            "to a later day."
        )
    screened = screen(record, settings, warnings)
    result = _fit_heads(record, screened, settings, warnings)
    # A dry reading says only "at most", so it counts just where the model would lie above it.
    if (more := screened.with_dry_below(result.simulation)) is not screened:
        return _fit_heads(record, more, settings, [])
    return result


def _fit_heads(
    record: BoreRecord, screened: Screened, settings: CalibrationSettings, warnings: list[str]
) -> CalibrationResult:
    forcing, inside = record.forcing, in_calibration(screened.daily.dates, settings)
    sets = _head_sets(screened, record, inside, warnings)
    used = sets.get("calibration", HeadSet(np.zeros(0, int), np.zeros(0)))
    require_enough(used.days, used.heads, record)
    require_upright(used.days, used.heads, record, warnings)
    task = Task(
        forcing,
        used.days,
        used.heads,
        settings.parameters,
        settings.objective == "noise-weighted",
        tuple(np.array(settings.steps, "datetime64[D]")),
        are_means=used.are_means,
    )
    calibration = run_calibration(task.first(len(used.days)), settings)
    model = calibration.model(forcing, record.units, record.columns)
    model = replace(model, last_read=screened.daily.dates[-1])
    return CalibrationResult(record, screened, model, model.simulate(forcing), sets, calibration)


def _simulate(
    record: BoreRecord, model: FittedModel, settings: CalibrationSettings, warnings: list[str]
) -> CalibrationResult:
    forcing, changed = record.forcing, changed_series(record.forcing, model)
    history = bridged(model.history, forcing.dates[0], longest_gap(settings), warnings)
    model = replace(model, history=history, reads_means=record.heads.are_means)
    whole = forcing.after(history)
    screened = screen(record, settings, warnings)
    if changed:
        warnings.append(
            f"The past forcing ({listing(changed)}) is not the one that the model was calibrated "
            "with. So this run is a what-if, and no head tests the model."
        )
        simulation = model.simulate(whole).last_days(forcing.days)
        return CalibrationResult(record, screened, model, simulation, {}, None, is_what_if=True)
    if len(screened.dry.dates):
        screened = screened.with_dry_below(model.simulate(whole))
    heads = screened.daily
    sets = _head_sets(screened, record, model.has_seen(heads.dates), warnings)
    simulation = model.simulate(whole, (heads.dates, heads.values)).last_days(forcing.days)
    return CalibrationResult(record, screened, model, simulation, sets, None)


def _head_sets(
    screened: Screened, record: BoreRecord, is_calibration: Flags, warnings: list[str]
) -> dict[str, HeadSet]:
    heads = screened.daily
    days, covered = positions(heads.dates, record.forcing.dates)
    if not covered.all():
        warnings.append(
            f"Heads on {counted(int((~covered).sum()), 'day')}, first {heads.dates[~covered][0]}, "
            "lie outside the forcing and are not used to fit or test the model."
        )
    is_used = covered & ~np.isin(heads.dates, screened.doubted)
    chosen = {"calibration": is_used & is_calibration, "evaluation": is_used & ~is_calibration}
    return {
        name: HeadSet(days[x], heads.values[x], record.heads.are_means)
        for name, x in chosen.items()
        if x.any()
    }


def _forecast_start(
    record: BoreRecord, heads: Daily, settings: CalibrationSettings, last_head: np.datetime64
) -> np.datetime64:
    """The day after the last head, but not before the members' or the scenarios' own rows."""
    start = heads.dates[-1] + DAY if len(heads.dates) else record.forcing.dates[0]
    if settings.outlook or settings.cuts:
        start = last_head + DAY
    members = [member for plan in record.plans.values() for member in plan.values()]
    if not len(rows := np.concatenate([member.rows for member in members])):
        return start
    own = record.dates[rows].min()
    return max(start, own) if start <= members[0].forcing.last or settings.outlook else own


def _simulations_of_rows(
    result: CalibrationResult, ahead: Simulation, runs: dict[str, list[Simulation]]
) -> Iterator[tuple[Integers, Simulation, Simulation]]:
    """Rows, their simulation, and one that has seen the last head. Later ones overrule."""
    record = result.record
    yield np.arange(len(record.times)), result.simulation, ahead
    for name, members in record.plans.items():
        # The table's own plan may have been named since, or stand beside the calibrated one.
        own = runs.get(name) or runs.get(AS_GIVEN) or next(iter(runs.values()))
        if name:
            median = median_simulation(own)
            yield record.scenario_rows[name], median, median
        if record.members:
            yield from ((x.rows, run, run) for x, run in zip(members.values(), own, strict=True))


def _added_columns(
    result: CalibrationResult,
    ahead: Simulation,
    runs: dict[str, list[Simulation]],
    keep_outliers: bool,
) -> dict[str, Any]:
    record, daily = result.record, result.screened.daily
    observed, scale = record.heads.of_rows, record.heads.scale
    head, lower, upper, filled = columns = np.full((4, len(observed)), np.nan)
    for rows, simulation, informed in _simulations_of_rows(result, ahead, runs):
        read_on, is_read = positions(daily.dates, simulation.dates)
        days, covered = positions(record.dates[rows], simulation.dates)
        gapless = informed.head
        if is_read.any() and days.min() <= read_on.max():
            gapless = filled_heads(gapless, read_on[is_read], daily.values[is_read])
        series = np.array([simulation.head, simulation.lower, simulation.upper, gapless])
        columns[:, rows] = np.where(covered, series[:, days], np.nan)
        has_head = covered & ~np.isnan(observed[rows])
        spans = Spans.of(days[has_head], simulation.dates, record.heads.are_means)
        columns[:, rows[has_head]] = spans.pick(series)
    is_outlier = np.isin(record.times, result.screened.outliers.times) & ~np.isnan(observed)
    is_kept = ~np.isnan(observed) & (~is_outlier | keep_outliers)
    added: dict[str, Any] = {"head_sim": head / scale.metres}
    added["head_lower"], added["head_upper"] = scale.band(lower, upper)
    added["residual"] = (observed - head) / scale.metres
    if result.calibration is None:
        outside = (observed < lower) | (observed > upper)
        is_untested = np.isnan(observed - head) | result.is_what_if
        added["outside_band"] = pd.arrays.BooleanArray(outside, is_untested)
    added["outlier"] = is_outlier
    is_dry = np.isin(record.dates, result.screened.dry.dates) & is_outlier
    filled = np.where(is_dry, np.minimum(filled, observed), filled)
    # Rounding undoes the trip through metres, so that a reading comes back as it was written.
    added["head_filled"] = np.where(
        is_kept, (observed / scale.metres).round(10), filled / scale.metres
    )
    return added
