"""The table of apps. Runners know the apps through it alone."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

    from fieldsteps.outcome import Outcome
    from fieldsteps.settings import Settings


class App(NamedTuple):
    """An app is a folder with ``settings.py``, ``inputs.py`` and ``analysis.py``."""

    name: str
    title: str
    purpose: str
    folder: str
    settings_name: str
    #: What becomes of several input files.
    several_inputs: str
    #: The text columns that it adds to tracks. An app with none takes no tracks: on MoveApps it
    #: reads uploaded files.
    track_columns: tuple[str, ...] = ()
    #: What MoveApps finds it by.
    keywords: tuple[str, ...] = ()

    @property
    def settings(self) -> type[Settings]:
        return getattr(self._module("settings"), self.settings_name)

    def read(self, paths: Sequence[Path], settings: Settings) -> pd.DataFrame:
        """Read the input files into the one table that the app takes."""
        inputs = self._module("inputs.combine")
        if not hasattr(inputs, "combine"):
            return inputs.read_inputs(paths, settings)
        return inputs.combine([s for p in paths for s in inputs.read_file(p, settings)], settings)

    def analyse(self, frame: pd.DataFrame, settings: Settings) -> Outcome:
        from fieldsteps.files.reading import as_source
        from fieldsteps.files.source import Source

        if hasattr(self._module("inputs.combine"), "combine") and not isinstance(frame, Source):
            frame = as_source(frame, settings)
        return self._module("analysis").analyse(frame, settings)

    def _module(self, name: str) -> Any:
        return import_module(f"fieldsteps.{self.folder}.{name}")


APPS = {
    app.name: app
    for app in [
        App(
            "avian",
            "Avian Clustering",
            "Find where tracked birds gather, such as carcasses and roosts.",
            "avian",
            "AvianSettings",
            "stacked",
            track_columns=("clust_id",),
            keywords=("clustering", "vultures", "carcass detection", "roosts"),
        ),
        App(
            "divides",
            "Divide Clustering",
            "Group catchments by their attributes.",
            "divides",
            "DivideSettings",
            "joined by id",
            keywords=("clustering", "catchments", "hydrofabric", "self-organising map"),
        ),
        App(
            "calibrate",
            "Groundwater Calibration",
            "Fit a groundwater time-series model to an observed hydrograph.",
            "calibration",
            "CalibrationSettings",
            "joined by time",
            keywords=("calibration", "groundwater", "hydrograph", "time series"),
        ),
    ]
}
