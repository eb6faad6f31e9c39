"""Splitting a job's inputs by a column, once, so that each group reads only its own rows."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import as_arrow_text
from fieldsteps.files.columns import columns_of, find_column, name_key
from fieldsteps.files.reading import read_table
from fieldsteps.runners.apps import APPS
from fieldsteps.runners.batch.jobs import ANY_GROUP, MOST_JOBS, Job
from fieldsteps.runners.batch.names import checksum, file_names
from fieldsteps.settings import Settings


class Split(NamedTuple):
    """Where the groups' rows were put."""

    folder: Path
    #: The positions of the inputs that were split. Every group reads the others whole.
    inputs: tuple[int, ...]
    #: What joining the inputs had to say.
    notes: list[str]

    def paths(self, job: Job) -> dict[Path, Path]:
        """The files that a group reads, each with the input that it stands for."""
        paths = {}
        for position, path in enumerate(map(Path, job.inputs)):
            if position not in self.inputs:
                paths[path] = path
            elif (piece := _piece(self.folder, position, path, str(job.group))).exists():
                paths[piece] = path
        return paths


def split_inputs(job: Job, settings: Settings, folder: Path) -> tuple[Split, dict[str, str]]:
    """Write each group's rows under ``folder``. Also give the groups, with their file names."""
    app, column = APPS[job.app], str(job.group_by)
    shared = {n: Path(path) for n, path in enumerate(job.inputs) if ANY_GROUP not in path}
    # Bores have their dates in common, so their files must be split before they are joined.
    joins_later = app.several_inputs == "joined by time"
    parts = [[n] for n in shared] if joins_later else [list(shared)]
    groups: dict[str, None] = {}
    split: list[int] = []
    notes, lacking = [], []
    for positions in parts:
        paths = [shared[n] for n in positions]
        frame = read_table(paths[0]) if joins_later else app.read(paths, settings)
        if column in frame.index.names and column not in frame:
            frame = frame.reset_index(column)
        if column not in frame and name_key(column) not in set(map(name_key, frame)) - {""}:
            lacking.append(columns_of(frame))
            continue
        split += positions
        notes += frame.attrs.get("notes", [])
        for group, rows in _groups(frame, frame[find_column(frame, [], column, "group_by")]):
            groups[group] = None
            piece = _piece(folder, positions[0], paths[0], group)
            piece.parent.mkdir(parents=True, exist_ok=True)
            pyarrow.parquet.write_table(rows, piece, write_statistics=False)
    if not split:
        raise InputError(f"group_by is {column!r}, but {'; '.join(lacking)}.")
    if not groups:
        raise InputError(f"There are no rows to group in {listing(shared.values())}.")
    return Split(folder, tuple(split), notes), dict(zip(groups, file_names([*groups]), strict=True))


def _groups(frame: pd.DataFrame, column: pd.Series) -> Iterator[tuple[str, pa.Table]]:
    """Each value's rows, in their order. Rows without a value are a group too."""
    values = pc.utf8_trim_whitespace(as_arrow_text(column)).fill_null("").dictionary_encode()
    if len(values.dictionary) > MOST_JOBS:
        raise InputError(
            f"Column {column.name!r} has {len(values.dictionary):,} different values, and a batch "
            f"is limited to {MOST_JOBS:,} jobs. Check group_by, or split the table."
        )
    codes = values.indices.to_numpy()
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    table = _as_arrow(frame).take(order)
    for value, size, end in zip(values.dictionary.to_pylist(), sizes, sizes.cumsum(), strict=True):
        yield value, table.slice(end - size, size)


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    """The table with no trace of its length, so that new rows change only their own group."""
    frame.attrs = {}
    has_index = not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None
    if getattr(frame, "active_geometry_name", None) is None:
        return pa.Table.from_pandas(frame, preserve_index=has_index)
    file = io.BytesIO()
    frame.to_parquet(file, index=has_index, compression=None)
    return pyarrow.parquet.read_table(file)


def _piece(folder: Path, position: int, source: Path, group: str) -> Path:
    # It keeps the input's name, from which an app may name a column.
    return folder / f"{position}-{checksum(group, 32)}" / f"{source.stem}.parquet"
