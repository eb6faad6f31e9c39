"""Reading the command's input files, and stacking them."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import pandas as pd

from fieldsteps.avian.fixes import TIMES, TRACKS
from fieldsteps.avian.positions import find_positions
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError
from fieldsteps.files.columns import find_column
from fieldsteps.files.reading import read_table, stack


def read_inputs(paths: Sequence[Path], settings: AvianSettings) -> pd.DataFrame:
    frames = [read_table(path) for path in paths]
    if len(frames) == 1:
        return frames[0]
    # One thing under two names would leave each column half empty, and those fixes unlabelled.
    wanted = _roles(frames[0], settings)
    for number, frame in enumerate(frames[1:], 1):
        found = _roles(frame, settings)
        for role in wanted:
            is_taken = any(name in frame and name not in found[role] for name in wanted[role])
            if is_taken or len(found[role]) != len(wanted[role]):
                raise InputError(
                    f"{paths[0]} and {paths[number]} cannot be stacked: they do not hold the "
                    f"{role} in the same way. Give them the same columns."
                )
            frame = frame.rename(columns=dict(zip(found[role], wanted[role], strict=True)))
        if len(wanted["position"]) == 1 and (crs := getattr(frames[0], "crs", None)) is not None:
            frame = frame.set_geometry(wanted["position"][0]).to_crs(crs)
        frames[number] = frame
    return stack(frames)


def _roles(frame: pd.DataFrame, settings: AvianSettings) -> dict[str, list[Hashable]]:
    """The columns that clustering would use."""
    found = {
        "time": [find_column(frame, TIMES, settings.time_column, "time_column")],
        "track": [find_column(frame, TRACKS, settings.track_column, "track_column")],
        "behaviour": [find_column(frame, ["behav"])] if settings.behavsystem else [],
        "position": [source.name for source in find_positions(frame.iloc[:0], settings).sources],
    }
    return {role: [name for name in names if name is not None] for role, names in found.items()}
