"""One bore's part of the work, which may run in another process or on another machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.arrays import Flags, Integers
from fieldsteps.calibration.analysis import analyse_record, record_of
from fieldsteps.calibration.engine.ensemble import FittedModel
from fieldsteps.calibration.engine.outlook import past_years
from fieldsteps.calibration.engine.scenarios import changed_series
from fieldsteps.calibration.inputs.bore import BoreRecord
from fieldsteps.calibration.inputs.combine import BoreTable, read
from fieldsteps.calibration.inputs.heads import one_a_month
from fieldsteps.calibration.inputs.parts import head_times
from fieldsteps.calibration.inputs.series import DAY, Daily, completed, daily_means
from fieldsteps.calibration.network.neighbours import Hydrograph, hydrograph_of
from fieldsteps.calibration.network.record import (
    continued,
    own_table,
    renewed,
    with_distances,
    without_slips,
)
from fieldsteps.calibration.network.resumed import resumed
from fieldsteps.calibration.network.saved import SavedBore, State, unpacked
from fieldsteps.calibration.network.summary import summarise, what_was_fitted
from fieldsteps.calibration.report import tables
from fieldsteps.calibration.result import CalibrationResult
from fieldsteps.calibration.scenarios import make_plans
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.layout import Layout
from fieldsteps.files.resolver import require_format_used
from fieldsteps.files.source import Source
from fieldsteps.processes import attempt

#: The months of a network's outlook, unless the settings say otherwise.
OUTLOOK = 3


@dataclass
class BoreRun:
    """What became of a bore. If it failed, there is a ``reason``, and perhaps nothing else."""

    reason: str = ""
    #: Its files joined by time, and the columns added to those rows.
    frame: pd.DataFrame | None = None
    added: dict[str, Any] = field(default_factory=dict)
    saved: SavedBore | None = None
    #: Its rows of ``forecast.csv`` and ``scenarios.csv``.
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    layouts: Sequence[Layout] = ()
    #: What its neighbours can use; and the rows that they may correct, with those rows' days.
    hydrograph: Hydrograph | None = None
    unread: Flags = field(default_factory=lambda: np.zeros(0, bool))
    unread_days: Integers = field(default_factory=lambda: np.zeros(0, int))


@dataclass(frozen=True)
class BoreJob:
    inputs: list[Source]
    settings: CalibrationSettings
    saved: SavedBore | None
    #: In metres, by ``pump_key``.
    distances: Mapping[str, float]
    #: The column that names the bores.
    column: str
    #: What the joined table calls its times. None if the output needs no such table.
    time_column: str | None
    #: Whether the network was saved before.
    is_update: bool

    def __call__(self) -> BoreRun:
        if not self.inputs:
            return BoreRun(saved=self.saved)
        table, settings, state, model = self._opened()
        run = attempt(partial(self._analyse, table, settings, state, model))
        run = BoreRun(str(run)) if isinstance(run, InputError) else run
        if self.time_column is not None:
            run.frame = _joined(table, self.time_column)
        return run

    def check(self) -> Source:
        """Read all that a run would."""
        table, settings, _, model = self._opened()
        return record_of(own_table(table, model, self.column, []), settings, model).source

    def _opened(self) -> tuple[BoreTable, CalibrationSettings, State | None, FittedModel | None]:
        state, model = unpacked(self.saved.state) if self.saved else (None, None)
        settings = self.settings.model_copy(update={"model": state and state.json})
        table = read(self.inputs, settings)
        # A network may have loggers beside monthly means. A saved bore knows which it is.
        if settings.head_is_mean and (state or not one_a_month(head_times(table.parts).to_numpy())):
            settings = settings.model_copy(update={"head_is_mean": None})
        return table, settings, state, model

    def _analyse(
        self,
        table: BoreTable,
        settings: CalibrationSettings,
        state: State | None,
        model: FittedModel | None,
    ) -> BoreRun:
        notes: list[str] = []
        table = own_table(table, model, self.column, notes)
        record = record_of(table, settings, model)
        if state is not None:
            record = continued(record, state, settings, notes)
        elif self.is_update and record.forcing.days < 365:
            # A fit to one month's rows would stay the bore's model for good.
            raise InputError(
                "It is not in the saved network, and the forcing covers under a year. Give its "
                "whole record, and forcing for that."
            )
        elif self.distances and record.forcing.pumps:
            settings = with_distances(settings, record, self.distances, notes)
            record = record_of(table, settings, None)
        record = without_slips(record, state, notes)
        settings = _for_record(settings, record, model, notes)
        outcome = analyse_record(table, record, settings, model and _quick(model, record, settings))
        result, record = _weekly(outcome.result), outcome.result.record
        is_actual = not (result.is_what_if or record.is_only_ensemble)
        if state is None:
            fitted = what_was_fitted(result)
            state = State(State.json_of(result), result.model.history, _daily_heads(result))
        else:
            assert self.saved is not None
            fitted = self.saved.summary.fitted
            forcing = renewed(state.forcing, record.forcing) if is_actual else state.forcing
            state = State(state.json, forcing, _daily_heads(result))
        run = BoreRun(added=dict(outcome.added), layouts=record.source.layouts)
        if result.forecast is not None:
            run.tables["forecast"] = tables.forecast(result)
        if result.differences:
            run.tables["scenarios"] = tables.scenarios(result)
        forecast = next(iter(result.forecast_tables.values()), None)
        # A format may be about the network's other files.
        idle = require_format_used(settings, run.layouts)
        notes = [x for x in [*record.source.warnings, *notes, *result.warnings] if x not in idle]
        run.saved = SavedBore(summarise(result, fitted, forecast, notes), state.packed())
        if is_actual:
            run.hydrograph = hydrograph_of(result)
            is_shared = (table.members.codes < 0) & (table.scenarios.codes < 0)
            is_known = np.isin(
                record.dates, completed(result.screened.daily, result.screened.dry).dates
            )
            run.unread = is_shared & ~is_known & ~np.isnan(run.added["head_filled"])
            run.unread_days = record.dates[run.unread].astype(int)
        return run


def _joined(table: BoreTable, time_column: str) -> pd.DataFrame:
    """The bore's rows. A lone file gets the column of times that a join would have given it."""
    frame, (first, *others) = table.source.table.reset_index(drop=True), table.parts
    own = first.source.layout.choices[0].columns
    frame = frame.drop(columns=frame.columns[:1] if others or first.copies > 1 else list(own))
    frame.insert(0, time_column, table.times, allow_duplicates=True)
    return frame


def _for_record(
    settings: CalibrationSettings, record: BoreRecord, model: FittedModel | None, notes: list[str]
) -> CalibrationSettings:
    """The settings with an outlook, and without what this bore cannot give."""
    months = settings.outlook if record.members else settings.outlook or OUTLOOK
    try:
        if months:
            past_years(record.forcing, 31 * months, {})
            if (record.heads.readings.dates >= record.forcing.last + 28 * months * DAY).any():
                raise InputError(
                    f"The forcing ends on {record.forcing.last}, long before the heads."
                )
    except InputError as error:
        notes.append(f"There is no outlook. {error}")
        months = None
    has_pumps = (
        model.history.pumps
        if model
        else any(np.ptp(record.forcing.series[name]) for name in record.forcing.pumps)
    )
    cuts = settings.cuts if has_pumps and (months or record.members) else []
    return settings.model_copy(update={"outlook": months, "cuts": cuts})


def _quick(model: FittedModel, record: BoreRecord, settings: CalibrationSettings) -> FittedModel:
    """The model resumed, if the run is a plain update with an outlook."""
    has_plans = record.members or record.scenario_rows or changed_series(record.forcing, model)
    if has_plans or not settings.outlook or record.forcing.last < model.history.last:
        return model
    last_head = max(model.datum.last, record.heads.readings.dates[-1])
    plain = settings.model_copy(update={"cuts": []})
    ahead = make_plans(record, model, plain, last_head, False, [])[""][0]
    return resumed(model, ahead, int((ahead.last - min(last_head, record.forcing.last)) // DAY))


def _weekly(result: CalibrationResult) -> CalibrationResult:
    """The result with its forecasts in classes, on their last day and every seventh before it."""

    def days(dates: np.ndarray) -> Integers:
        # An ended record's forecast may reach back for years.
        is_ahead = dates > min(result.record.forcing.last, dates[-1] - 92 * DAY)
        return np.flatnonzero(is_ahead)[::-7][::-1]

    forecasts = {}
    for name, x in result.forecasts.items():
        at = days(x.dates)
        forecasts[name] = x._replace(
            dates=x.dates[at], heads=x.heads[:, at], deviations=x.deviations[:, at]
        )
    return replace(result, forecasts=forecasts, has_classes=True)


def _daily_heads(result: CalibrationResult) -> Daily:
    """Outliers are saved too, since later readings may show that they were none."""
    return completed(result.screened.daily, daily_means(result.screened.outliers))
