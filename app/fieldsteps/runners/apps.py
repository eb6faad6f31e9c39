"""The table of apps. Runners know the apps through it alone."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from fieldsteps.files.roles import Reader
    from fieldsteps.files.source import Source
    from fieldsteps.outcome import Outcome
    from fieldsteps.settings import Settings


class Input(Protocol):
    """What an app's reader returns. Each app has its own kind, with its series in it."""

    @property
    def source(self) -> Source: ...


class App(NamedTuple):
    """An app is a folder with ``settings.py``, ``inputs/combine.py`` and ``analysis.py``."""

    name: str
    title: str
    purpose: str
    folder: str
    settings_name: str
    #: What becomes of several input files.
    several_inputs: str
    #: On MoveApps, an app that takes no tracks reads uploaded files.
    takes_tracks: bool = False
    #: What MoveApps finds it by.
    keywords: tuple[str, ...] = ()
    #: The modules that read and analyse.
    reading: str = "inputs.combine"
    analysing: str = "analysis"

    @property
    def settings(self) -> type[Settings]:
        return getattr(self._module("settings"), self.settings_name)

    @property
    def reader(self) -> Reader:
        """The roles of its input tables."""
        return self._module("inputs.combine").READER

    def read(self, inputs: Sequence[object], settings: Settings) -> Input:
        """Read files and frames into the one table that the app takes."""
        return self._module(self.reading).read(inputs, settings)

    def lay_out(self, inputs: Sequence[object], settings: Settings) -> list[Source]:
        """Open each input, and then any side table, and give each its layout."""
        return self._module(self.reading).lay_out(inputs, settings)

    def group_tables(
        self, inputs: Sequence[object], settings: Settings, column: str
    ) -> list[Source]:
        """A table for each input, to split by ``column``. One without it serves every group."""
        return self._module("inputs.combine").group_tables(inputs, settings, column)

    def read_series(self, given: Input, settings: Settings) -> Source:
        """Make every check of the input that a run would, and analyse nothing."""
        return self._module(self.analysing).read_series(given, settings)

    def analyse(self, given: Input, settings: Settings) -> Outcome:
        return self._module(self.analysing).analyse(given, settings)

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
            takes_tracks=True,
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
            reading="network.tables",
            analysing="network.analysis",
        ),
    ]
}
