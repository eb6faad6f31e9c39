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
from fieldsteps.calibration.engine.model.forcing import Forcing
from fieldsteps.calibration.engine.outlook import past_years
from fieldsteps.calibration.engine.scenarios import changed_series
from fieldsteps.calibration.inputs.bore import BoreRecord
from fieldsteps.calibration.inputs.combine import BoreTable, Part, read
from fieldsteps.calibration.inputs.forcing import bridged, longest_gap
from fieldsteps.calibration.inputs.series import DAY, Daily, Readings, completed, daily_means
from fieldsteps.calibration.network.locations import pump_key
from fieldsteps.calibration.network.neighbours import Hydrograph, hydrograph_of
from fieldsteps.calibration.network.resumed import resumed
from fieldsteps.calibration.network.saved import SavedBore, State, unpacked
from fieldsteps.calibration.network.summary import summarise, what_was_fitted
from fieldsteps.calibration.report import tables
from fieldsteps.calibration.result import CalibrationResult
from fieldsteps.calibration.scenarios import make_plans
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import has_values
from fieldsteps.files.layout import Layout
from fieldsteps.files.resolver import require_format_used
from fieldsteps.files.source import Source
from fieldsteps.processes import attempt

#: The months of a network's outlook, unless the settings say otherwise.
OUTLOOK = 3
#: A few months' heads vary too little for their NSE to judge a model by.
_DAYS_TO_JUDGE = 365
#: Weather may reach an agency some months after the readings do.
_MOST_DAYS_AHEAD = 180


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
    #: What the joined table calls its times. None if the output needs no such table.
    time_column: str | None

    def __call__(self) -> BoreRun:
        if not self.inputs:
            return BoreRun(saved=self.saved)
        state, model = unpacked(self.saved.state) if self.saved else (None, None)
        settings = self.settings.model_copy(update={"model": state and state.json})
        table = read(self.inputs, settings)
        run = attempt(partial(self._analyse, table, settings, state, model))
        run = BoreRun(str(run)) if isinstance(run, InputError) else run
        if self.time_column is not None:
            run.frame = _joined(table, self.time_column)
        return run

    def check(self) -> Source:
        """Read all that a run would."""
        state, model = unpacked(self.saved.state) if self.saved else (None, None)
        settings = self.settings.model_copy(update={"model": state and state.json})
        return _record(read(self.inputs, settings), settings, model).source

    def _analyse(
        self,
        table: BoreTable,
        settings: CalibrationSettings,
        state: State | None,
        model: FittedModel | None,
    ) -> BoreRun:
        record, notes = _record(table, settings, model), list[str]()
        if state is None:
            record = _with_distances(record, self.distances, notes)
        else:
            record = _continued(record, state, settings, notes)
        record = _without_slips(record, notes)
        settings = _for_record(settings, record, model, notes)
        outcome = analyse_record(record, settings, model and _quick(model, record, settings))
        result = _weekly(outcome.result)
        if state is None:
            fitted = what_was_fitted(result)
            state = State(State.json_of(result), result.model.history, _daily_heads(result))
        else:
            assert self.saved is not None
            fitted, result = self.saved.summary.fitted, _judged_when_due(result)
            if not (result.is_what_if or record.is_only_ensemble):
                state = State(
                    state.json, _renewed(state.forcing, record.forcing), _daily_heads(result)
                )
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
        if not (result.is_what_if or record.is_only_ensemble):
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


def _record(
    table: BoreTable, settings: CalibrationSettings, model: FittedModel | None
) -> BoreRecord:
    """A network's files serve many bores, so one that this bore has no use for is no mistake."""
    unused: set[str] = set()
    if model is not None:
        unused = {"river", "air_pressure", "driver"} - {*model.series}
        unused -= {"air_pressure", "driver"} if model.history.drivers else set()
        unused |= set() if model.history.pumps else {"pumping"}

    def is_of_use(part: Part) -> bool:
        needed = (choice for choice in part.series if choice.role not in unused)
        if not part.series and has_values(part.source.table.iloc[:, -1]) and model is None:
            return True  # the reader says what is wrong with it
        return any(has_values(part.source.column(choice.columns[0])) for choice in needed)

    parts = [part for part in table.parts if is_of_use(part)]
    return record_of(replace(table, parts=parts or table.parts), settings, model)


def _with_distances(record: BoreRecord, known: Mapping[str, float], notes: list[str]) -> BoreRecord:
    pumps = dict(record.forcing.pumps)
    # A lone pump is called "pumping", and keeps its own name among the columns.
    own = [key.partition(":")[2] for key in record.columns if key.startswith("pumping:")]
    for name in pumps:
        keys = [pump_key(name)] if len(pumps) > 1 else [*map(pump_key, own), ""]
        pumps[name] = next((known[key] for key in keys if key in known), pumps[name])
        if known and pumps[name] is None:
            notes.append(f"Setting locations gives no distance to the pump {name!r}.")
    return replace(record, forcing=replace(record.forcing, pumps=pumps))


def _continued(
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


def _without_slips(record: BoreRecord, notes: list[str]) -> BoreRecord:
    """A reading with a mistyped year would stay the bore's newest for years."""
    readings = record.heads.readings
    is_slip = readings.dates > record.forcing.last + _MOST_DAYS_AHEAD * DAY
    if not is_slip.any() or is_slip.all():
        return record
    notes.append(
        f"The heads from {readings.dates[is_slip][0]} on lie long after the forcing, which ends on "
        f"{record.forcing.last}, and are not used. Check their dates, or give later forcing."
    )
    return replace(record, heads=record.heads._replace(readings=readings[~is_slip]))


def _renewed(saved: Forcing, given: Forcing) -> Forcing:
    """The forcing as given, and then any later days of the saved one."""
    if (later := int((saved.last - given.last) // DAY)) <= 0:
        return given
    series = {name: np.append(x, saved.series[name][-later:]) for name, x in given.series.items()}
    return replace(saved, series=series)


def _for_record(
    settings: CalibrationSettings, record: BoreRecord, model: FittedModel | None, notes: list[str]
) -> CalibrationSettings:
    """The settings with an outlook, and without what this bore cannot give."""
    months = settings.outlook if record.members else settings.outlook or OUTLOOK
    try:
        past_years(record.forcing, 31 * (months or 0), {})
    except InputError as error:
        notes += [f"There is no outlook. {error}"] * bool(months)
        months = None
    has_pumps = model.history.pumps if model else record.forcing.varying().pumps
    cuts = settings.cuts if has_pumps and (months or record.members) else []
    return settings.model_copy(update={"outlook": months, "cuts": cuts})


def _quick(model: FittedModel, record: BoreRecord, settings: CalibrationSettings) -> FittedModel:
    """The model resumed, if the run is a plain update with an outlook."""
    has_plans = record.members or record.scenario_rows or changed_series(record.forcing, model)
    if has_plans or not settings.outlook:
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


def _judged_when_due(result: CalibrationResult) -> CalibrationResult:
    new = result.head_sets.get("evaluation")
    if new is None or np.ptp(new.days) >= _DAYS_TO_JUDGE:
        return result
    return replace(result, head_sets={})


def _daily_heads(result: CalibrationResult) -> Daily:
    """Outliers are saved too, since later readings may show that they were none."""
    return completed(result.screened.daily, daily_means(result.screened.outliers))
