"""From a network's tables to the outcome. One bore's table goes to the analysis of one bore."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.arrays import Integers
from fieldsteps.calibration import analysis
from fieldsteps.calibration.inputs.combine import BoreTable
from fieldsteps.calibration.network.artifacts import list_artifacts
from fieldsteps.calibration.network.bore import BoreJob, BoreRun
from fieldsteps.calibration.network.locations import Place, pump_key
from fieldsteps.calibration.network.neighbours import Neighbourhood
from fieldsteps.calibration.network.result import NetworkResult
from fieldsteps.calibration.network.saved import SavedNetwork
from fieldsteps.calibration.network.tables import NetworkTable
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.groups import group_names
from fieldsteps.files.layout import Layout
from fieldsteps.files.names import matches
from fieldsteps.files.source import Source, concatenated, joined
from fieldsteps.files.units import METRES
from fieldsteps.outcome import Outcome
from fieldsteps.processes import attempt, run_parts
from fieldsteps.progress import stage
from fieldsteps.threads import one_blas_thread

#: A saved network hands all its settings to a new bore but these, and those to a saved bore.
_NOT_SAVED = {"calibration_start", "calibration_end", "steps", "bore_column", "cuts"}
_FOR_SAVED_BORES = ["outlook", "keep_outliers", "fill_gaps", "missing_values"]


def analyse(table: BoreTable | NetworkTable, settings: CalibrationSettings) -> Outcome[Any]:
    if isinstance(table, BoreTable):
        return analysis.analyse(table, settings)
    names, before = table.names, table.saved.bores if table.saved else {}
    done = run_parts(_jobs(table, settings), len(names), "Working through the bores")
    runs = {
        name: BoreRun(str(run)) if isinstance(run, InputError) else run
        for name, run in zip(names, done, strict=True)
    }
    if not any(run.added for run in runs.values()):
        raise _all_failed({name: run.reason for name, run in runs.items() if run.reason})
    # Shared files need not be enough for a bore that was not read.
    if unmoved := [name for name in names if runs[name].reason and name not in table.own]:
        table.warnings.append(
            f"Bores without new rows are kept as they were ({listing(unmoved, 4)}), since the "
            f"shared files do not move them on. {runs[unmoved[0]].reason}"
        )
        runs |= {name: BoreRun() for name in unmoved}
    places = _places(table)
    _fill_from_neighbours(runs, places)
    bores = {name: saved for name, run in runs.items() if (saved := run.saved or before.get(name))}
    network = SavedNetwork(table.column, _lasting_settings(table, settings), places, bores)
    frame, added = _rows(table, runs)
    kinds = dict.fromkeys(kind for run in runs.values() for kind in run.tables)
    result = NetworkResult(
        network,
        {name: run.reason for name, run in runs.items()},
        [name for name in bores if name not in before],
        {x: {name: run.tables[x] for name, run in runs.items() if x in run.tables} for x in kinds},
        len(frame),
    )
    source = _told(table, frame, [layout for run in runs.values() for layout in run.layouts])
    return Outcome("calibrate", settings, source, added, result, list_artifacts)


def read_series(table: BoreTable | NetworkTable, settings: CalibrationSettings) -> Source:
    """Read all that a run would, without fitting or simulating."""
    if isinstance(table, BoreTable):
        return analysis.read_series(table, settings)
    jobs = zip(table.names, _jobs(table, settings), strict=True)
    found = {name: attempt(job.check) for name, job in jobs if job.inputs}
    reasons = {name: str(x) for name, x in found.items() if isinstance(x, InputError)}
    if not (read := [source for source in found.values() if isinstance(source, Source)]):
        raise _all_failed(reasons)
    told = _told(table, table.source.frame, [layout for x in read for layout in x.layouts])
    return told.noting(*(f"{name!r} would fail. {reason}" for name, reason in reasons.items()))


def _all_failed(reasons: Mapping[str, str]) -> InputError:
    name, reason = next(iter(reasons.items()), ("", "The input has no rows of the saved bores."))
    return InputError(f"No bore could be run. The first is {name!r}: {reason}" if name else reason)


def _lasting_settings(table: NetworkTable, settings: CalibrationSettings) -> dict[str, Any]:
    left_out = {*_NOT_SAVED, *settings.file_fields()}
    given = settings.model_dump(mode="json", exclude_defaults=True, exclude=left_out)
    return {**table.saved.settings, **given} if table.saved else given


def _places(table: NetworkTable) -> dict[str, Place]:
    return {**(table.saved.places if table.saved else {}), **table.locations.places}


def _jobs(table: NetworkTable, settings: CalibrationSettings) -> Iterator[BoreJob]:
    lasting = _lasting_settings(table, settings)
    inherited = CalibrationSettings(**lasting)
    plain = settings.model_copy(update=dict.fromkeys(["bore_column", "locations", "model"]))
    for_new = plain.model_copy(update={name: getattr(inherited, name) for name in lasting})
    for_saved = plain.model_copy(update={x: getattr(inherited, x) for x in _FOR_SAVED_BORES})
    names, places = set(table.names), _places(table)
    pumps = {name: place for name, place in places.items() if name not in names}
    pumps = {name: place for name, place in pumps.items() if pump_key(name) in table.pumps}
    time_column = None if table.rows else settings.time_column or "time"
    for name in table.names:
        saved, inputs = table.saved.bores.get(name) if table.saved else None, table.inputs_of(name)
        own = for_saved if saved else for_new
        if name not in table.own:  # the shared weather moves it on
            own = own.model_copy(update={"head_column": None})
        if table.declared.isdisjoint(inputs):
            own = own.model_copy(update={"format": None})
        if name in places and own.latitude is None and not saved:
            own = own.model_copy(update={"latitude": places[name][1]})
        distances = {} if saved else table.locations.distances_of(name, places.get(name), pumps)
        yield BoreJob(
            [*inputs.values()], own, saved, distances, table.column, time_column, bool(table.saved)
        )


def _fill_from_neighbours(runs: Mapping[str, BoreRun], places: Mapping[str, Place]) -> None:
    known = {name: run.hydrograph for name, run in runs.items() if run.hydrograph}
    if len(known) < 2 or not any(run.unread.any() for run in runs.values()):
        return
    where = np.array([places.get(name, (np.nan, np.nan)) for name in known])
    with one_blas_thread(), stage("Asking the neighbours", len(known)) as advance:
        neighbourhood = Neighbourhood([*known.values()], where)
        for number, run in enumerate(runs[name] for name in known):
            assert run.saved is not None
            metres = METRES[run.saved.summary.unit] * (-1 if run.saved.summary.is_depth else 1)
            correction = neighbourhood.correction(number, run.unread_days)
            run.added["head_filled"][run.unread] += correction / metres
            advance(1)


def _rows(table: NetworkTable, runs: Mapping[str, BoreRun]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """One long table as it came, or else each bore's joined files in turn; and the new columns."""
    frame, rows = (table.source.frame, table.rows) if table.rows else _stacked(table, runs)
    added: dict[str, Any] = {}
    for name, run in runs.items():
        for column, values in run.added.items():
            if column not in added:
                added[column] = np.full(len(frame), np.nan)
            is_flag = isinstance(values, pd.arrays.BooleanArray)
            added[column][rows[name]] = (
                values.to_numpy(float, na_value=np.nan) if is_flag else values
            )
    added["outlier"] = added["outlier"] == 1
    if (flags := added.get("outside_band")) is not None:
        added["outside_band"] = pd.arrays.BooleanArray(flags == 1, np.isnan(flags))
    return frame, added


def _stacked(
    table: NetworkTable, runs: Mapping[str, BoreRun]
) -> tuple[pd.DataFrame, dict[str, Integers]]:
    """The bores' frames under one column of their names, and each bore's rows."""
    frames = {}
    for name, run in runs.items():
        if run.frame is not None:
            frames[name] = run.frame
        elif name in table.own:  # files that could not be joined keep their own rows
            frames[name] = concatenated([x.table for x in table.own[name].values()])
    if table.nameless:
        frames[""] = concatenated([x.table for x in table.nameless])
    for name, frame in frames.items():
        alike = [column for column in frame if matches(column, table.column)]
        own = [
            column
            for column in alike
            if {*group_names(frame[column].drop_duplicates())} <= {name, ""}
        ]
        frames[name] = frame.drop(columns=own)
    sizes = [len(frame) for frame in frames.values()]
    # Any column that is left with this name lists pumps.
    whole = concatenated([*frames.values()]).rename(
        columns={table.column: f"{table.column} (pump)"}
    )
    whole.insert(0, table.column, pd.array([x or None for x in frames], "string").repeat(sizes))
    return whole, dict(zip(frames, np.split(np.arange(len(whole)), np.cumsum(sizes)), strict=False))


def _told(table: NetworkTable, frame: pd.DataFrame, layouts: list[Layout]) -> Source:
    """The output's source, with how each file was read, and the network's warnings."""
    by_file: dict[object, list[Layout]] = {}
    for layout in layouts:
        by_file.setdefault((layout.file, layout.header), []).append(layout)
    told = [*map(_merged, by_file.values()), *table.layouts, *table.locations.layouts]
    source = joined(frame, table.sources, layouts=told)
    places = _places(table)
    unplaced = [repr(name) for name in table.names if name not in places]
    warnings = [*table.warnings, *table.locations.warnings[:5]]
    if places and unplaced:
        warnings.append(f"Setting locations has no position for {listing(unplaced, 4)}.")
    return source.noting(*warnings)


def _merged(layouts: list[Layout]) -> Layout:
    """One file's layout, with every column that any of its bores used."""
    choices = {(c.role, c.columns, c.terms.unit): c for layout in layouts for c in layout.choices}
    used = {column for choice in choices.values() for column in choice.columns}
    unused = dict.fromkeys(x for layout in layouts for x in layout.unused if x not in used)
    return layouts[0].having(choices.values(), unused)
