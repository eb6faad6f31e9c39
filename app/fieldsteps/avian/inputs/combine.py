"""Reading the command's input files, and stacking them."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import pandas as pd

from fieldsteps.avian.inputs.fixes import track_column
from fieldsteps.avian.inputs.positions import find_positions
from fieldsteps.avian.inputs.times import time_columns
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError
from fieldsteps.files.columns import find_column, index_as_columns
from fieldsteps.files.reading import read_table, stack


def read_inputs(paths: Sequence[Path], settings: AvianSettings) -> pd.DataFrame:
    if len(paths) == 1:
        return read_table(paths[0])
    first, *others = (index_as_columns(read_table(path)) for path in paths)
    return stack([first, *(_like(first, frame, settings) for frame in others)])


def _like(first: pd.DataFrame, frame: pd.DataFrame, settings: AvianSettings) -> pd.DataFrame:
    """Give a table the first one's column names and coordinate system.

    One thing under two names would leave each column half empty, and those fixes unlabelled.
    """
    spelling = {str(name).lower(): name for name in first.columns}
    names = {name: spelling.get(str(name).lower(), name) for name in frame.columns}
    frame = _renamed(frame, {old: new for old, new in names.items() if new not in frame})
    wanted, found = _roles(first, settings), _roles(frame, settings)
    for role in wanted:
        is_taken = any(name in frame and name not in found[role] for name in wanted[role])
        if is_taken or len(found[role]) != len(wanted[role]):
            raise _unlike(first, frame, role)
        frame = _renamed(frame, dict(zip(found[role], wanted[role], strict=True)))
    crs, own_crs = (find_positions(table.iloc[:1], settings).crs for table in (first, frame))
    if crs == own_crs:
        return frame
    if not all(hasattr(table, "to_crs") and table.crs for table in (first, frame)):
        raise _unlike(first, frame, "coordinate system")
    return frame.to_crs(crs)


def _renamed(frame: pd.DataFrame, names: dict[Hashable, Hashable]) -> pd.DataFrame:
    geometry = getattr(frame, "active_geometry_name", None)
    frame = frame.rename(columns=names)
    return frame.set_geometry(names[geometry]) if geometry in names else frame


def _unlike(first: pd.DataFrame, frame: pd.DataFrame, role: str) -> InputError:
    names = " and ".join(table.attrs["sources"][0][0] for table in (first, frame))
    return InputError(f"{names} cannot be stacked: they do not give the {role} in the same way.")


def _roles(frame: pd.DataFrame, settings: AvianSettings) -> dict[str, list[Hashable]]:
    """The columns that clustering would use."""
    found = {
        "time": time_columns(frame, settings),
        "track": [track_column(frame, settings)],
        "behaviour": [find_column(frame, ["behav"])] if settings.behavsystem else [],
        "position": [source.name for source in find_positions(frame.iloc[:0], settings).sources],
    }
    return {role: [name for name in names if name is not None] for role, names in found.items()}
