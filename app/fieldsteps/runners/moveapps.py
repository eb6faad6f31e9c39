"""An app as a step in a MoveApps workflow: tracks and settings in, tracks and artifacts out."""

import gc
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from fieldsteps import __version__
from fieldsteps.errors import InputError
from fieldsteps.files.destinations import SUMMARY, Destinations
from fieldsteps.files.tracks.collection import as_tracks, is_collection, with_columns
from fieldsteps.outcome import Outcome
from fieldsteps.runners.apps import APPS, App
from fieldsteps.runners.appspec import TABLES, labelled
from fieldsteps.runners.job import run_job
from fieldsteps.settings import Settings

log = logging.getLogger("fieldsteps")


class Platform(Protocol):
    """What MoveApps gives an app as ``moveapps_io``."""

    def create_artifacts_file(self, name: str, /) -> str: ...

    def get_auxiliary_file_path(self, setting_id: str, /) -> str | None: ...


def run_step(name: str, data: Any, config: Mapping[str, Any], platform: Platform) -> Any:
    """Run an app, and return the TrajectoryCollection for the next step."""
    app = APPS[name]
    with explained(app), _with_labels(app), _collecting_rarely():
        if not is_collection(data):
            kind = "nothing" if data is None else f"a {type(data).__name__}"
            raise InputError(
                f"{app.title} needs a TrajectoryCollection, but the step before it gave {kind}. "
                "Check that step's output and settings."
            )
        settings = step_settings(app, config, platform)
        if app.takes_tracks and not data.trajectories:
            log.warning("There are no tracks, so %s passes its input on as it is.", app.title)
            return data
        folder = Path(platform.create_artifacts_file(SUMMARY)).parent
        destinations = Destinations(settings, [], None, folder)
        with destinations.claimed():
            inputs = [as_tracks(data)] if app.takes_tracks else _uploads(app, platform)
            given = app.read(inputs, settings)
        if not app.takes_tracks:
            has_geometry = getattr(given.source.table, "active_geometry_name", None) is not None
            table = "annotated.gpkg" if has_geometry else "annotated.csv"
            destinations = replace(destinations, output=folder / table)

        columns: dict[str, np.ndarray] = {}

        def review(outcome: Outcome) -> Outcome:
            if app.takes_tracks:
                columns.update({name: _for_r(outcome.frame[name]) for name in outcome.added})
            return replace(outcome, reword=partial(labelled, app))

        run_job(app, lambda _: given, destinations, review).announce()
        return with_columns(data, columns) if app.takes_tracks else data


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Any step may compile its kernels, and Python's usual garbage collection slows that."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def step_settings(app: App, config: Mapping[str, Any], platform: Platform) -> Settings:
    """Settings from the platform's formats. What ``config`` says of an upload is undefined."""
    values = {name: None if value == {} else value for name, value in config.items()}
    values |= {name: platform.get_auxiliary_file_path(name) for name in app.settings.file_fields()}
    return app.settings.parse({name: values[name] for name in values if name not in TABLES})


def uploaded_tables(platform: Platform) -> list[Path]:
    return [Path(path) for name in TABLES if (path := platform.get_auxiliary_file_path(name))]


@contextmanager
def explained(app: App) -> Iterator[None]:
    """Give every error a text that stands alone, because users see nothing else of it."""
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{app.title} ran out of memory. Give it a smaller input.") from None
    except Exception as error:
        raise RuntimeError(
            f"{app.title} {__version__} stopped at a fault of its own, {type(error).__name__}: "
            f"{error}. Please send this message and the log to its maintainers."
        ) from error


@contextmanager
def _with_labels(app: App) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(labelled(app, str(error))) from None


def _uploads(app: App, platform: Platform) -> list[Path]:
    if not (paths := uploaded_tables(platform)):
        raise InputError(
            f"{app.title} works on an uploaded file, not on the tracks, and none was found. "
            f"Upload one file in the setting {TABLES[0]}."
        )
    return paths


def _for_r(labels: pd.Series) -> np.ndarray:
    """Text that survives CSV and R's ``read.csv``, where an empty cell would not be ``NA``."""
    distinct = pd.Series(labels.dropna().unique(), dtype=object)
    numbers = pd.to_numeric(distinct, errors="coerce")
    if numbers.notna().all() and numbers.duplicated().any():
        first, second, *_ = distinct[numbers == numbers[numbers.duplicated()].iloc[0]]
        raise InputError(
            f"A later step in R would read the IDs {first} and {second} as one number. Start the "
            "ID prefix with a letter, or clear it."
        )
    return labels.to_numpy(object, na_value="NA")
