"""One run from files to files, which the command, the container and a batch all share."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from fieldsteps.errors import InputError
from fieldsteps.files.writing import Content, prepare_folder, table_writer, write_files
from fieldsteps.outcome import Outcome
from fieldsteps.progress import stage
from fieldsteps.runners.apps import App
from fieldsteps.settings import Settings


def run_job(
    app: App, inputs: Sequence[Path], settings: Settings, output: Path, artifacts: Path | None
) -> Outcome:
    """Read, analyse and write. Destinations are checked first, so that no work is wasted."""
    check_destinations(inputs, output, artifacts)
    with stage("Reading"):
        frame = app.read(inputs, settings)
    outcome = app.analyse(frame, settings)
    save_outcome(outcome, inputs, output, artifacts)
    return outcome


def check_destinations(inputs: Sequence[Path], output: Path, artifacts: Path | None) -> None:
    """Refuse an output that cannot be written or would replace an input. Make missing folders."""
    table_writer(output)
    if output.is_dir():
        raise InputError(f"The output {output} is a folder. Name a file.")
    refuse_to_replace(inputs, output)
    for folder in [output.parent, *([artifacts] if artifacts else [])]:
        prepare_folder(folder)


def save_outcome(
    outcome: Outcome, inputs: Sequence[Path], output: Path, artifacts: Path | None
) -> list[Path]:
    """Write the table and the artifacts, all of them or none, and return their paths."""
    files: dict[Path, Content] = {}
    if artifacts is not None:
        files = {artifacts / name: content for name, content in outcome.artifacts().items()}
    for path in files:
        refuse_to_replace(inputs, path)
        if path.resolve() == output.resolve():
            raise InputError(f"The output {output} has an artifact's name. Choose another.")
    files[output] = partial(table_writer(output), _table_for(outcome, output))
    with stage("Writing"):
        write_files(files)
    return list(files)


def refuse_to_replace(inputs: Sequence[Path], target: Path) -> None:
    if target.exists() and any(path.exists() and path.samefile(target) for path in inputs):
        raise InputError(f"Writing {target} would replace an input. Choose another name or folder.")


def _table_for(outcome: Outcome, output: Path) -> pd.DataFrame:
    if outcome.make_geometry is None or output.suffix.lower() not in {".gpkg", ".geoparquet"}:
        return outcome.frame
    import geopandas

    name = "geom" if "geometry" in outcome.frame else "geometry"
    placed = outcome.frame.assign(**{name: outcome.make_geometry().array})
    return geopandas.GeoDataFrame(placed, geometry=name)
