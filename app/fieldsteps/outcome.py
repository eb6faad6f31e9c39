"""What every app returns to whichever runner called it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from fieldsteps import __version__
from fieldsteps.files.writing import json_bytes, write_folder
from fieldsteps.progress import stage
from fieldsteps.settings import Settings

ArtifactFolder = str | PathLike[str] | None
log = logging.getLogger("fieldsteps")


@dataclass(frozen=True)
class Outcome:
    """An annotated table, with the story of how it came about."""

    app: str
    settings: Settings
    frame: pd.DataFrame
    #: One sentence for a person: what was found.
    headline: str
    counts: dict[str, int]
    #: Headline results. Those that are plain numbers or text also go into a batch's table.
    results: dict[str, Any]
    warnings: list[str]
    #: Makes the app's own artifacts, ``report.html`` among them, by file name. It is called only
    #: when they are wanted.
    make_artifacts: Callable[["Outcome"], dict[str, bytes]]
    #: Makes a GeoSeries for a table that has coordinates but no geometry, to write a GeoPackage.
    make_geometry: Callable[[], pd.Series] | None = None

    def summary(self) -> dict[str, Any]:
        """The content of ``summary.json``."""
        return {
            "app": self.app,
            "version": __version__,
            "headline": self.headline,
            "settings": self.settings.model_dump(mode="json"),
            "counts": self.counts,
            "results": self.results,
            "warnings": self.warnings,
        }

    def artifacts(self) -> dict[str, bytes]:
        """Every artifact's content, by file name."""
        with stage("Making the report"):
            return self.make_artifacts(self) | {"summary.json": json_bytes(self.summary())}

    def deliver(self, artifacts: ArtifactFolder) -> pd.DataFrame:
        """Log the warnings, write the artifacts if a folder is given, and return the table."""
        for warning in self.warnings:
            log.warning(warning)
        if artifacts is not None:
            write_folder(Path(artifacts), self.artifacts())
        return self.frame
