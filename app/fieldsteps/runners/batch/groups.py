"""Splitting a job's inputs by a column, once, so that each group reads only its own rows.

Each file is typed whole before it is split, so a group is read as the app's command would read it.
"""

import io
import json
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fieldsteps.errors import InputError, listing
from fieldsteps.files.arrow import open_for_arrow, with_geometry
from fieldsteps.files.cells import as_arrow_text
from fieldsteps.files.source import File, Source
from fieldsteps.files.writing import json_bytes
from fieldsteps.runners.apps import APPS
from fieldsteps.runners.batch.jobs import ANY_GROUP, MOST_JOBS, Job
from fieldsteps.runners.batch.names import checksum, file_names
from fieldsteps.settings import Settings

_FACTS = b"fieldsteps source"
#: Starts the name of each typed column in a group's file. No user's column has this character.
_TYPED = "\ue001"


class Split(NamedTuple):
    """Where the groups' rows were put."""

    folder: Path
    #: The positions of the inputs that were split. Every group reads the others whole.
    inputs: tuple[int, ...]

    def paths(self, job: Job) -> list[Path]:
        """The files that a group reads: its own rows, and the inputs that were not split."""
        paths = [
            _piece(self.folder, position, str(job.group)) if position in self.inputs else Path(path)
            for position, path in enumerate(job.inputs)
        ]
        return [path for path in paths if path.parent != self.folder or path.exists()]

    def read(self, job: Job, settings: Settings) -> Source:
        app, sources = APPS[job.app], []
        for path in self.paths(job):
            is_piece = path.parent == self.folder
            sources += [_read_piece(path)] if is_piece else app.read_file(path, settings)
        return app.combine(sources, settings)


def split_inputs(job: Job, settings: Settings, folder: Path) -> tuple[Split, dict[str, str]]:
    """Write each group's rows under ``folder``. Also give the groups, with their file names."""
    app, column = APPS[job.app], str(job.group_by)
    shared = {n: Path(path) for n, path in enumerate(job.inputs) if ANY_GROUP not in path}
    groups: dict[str, None] = {}
    split: list[int] = []
    lacking, holders = [], []
    folder.mkdir(parents=True, exist_ok=True)
    for positions in [[n] for n in shared] if app.splits_each_file else [list(shared)]:
        sources = [source for n in positions for source in app.read_file(shared[n], settings)]
        is_alone = app.splits_each_file and len(sources) == 1
        source = sources[0] if is_alone else app.combine(sources, settings)
        if source.named(column):
            holders.append((positions, source, source.find([], column, "group_by")))
        else:
            lacking.append(source.outline)
    for positions, source, name in sorted(holders, key=lambda held: _names_pumps(*held[1:])):
        pieces: Iterable[tuple[str, pa.Table]] = _groups(source, source.table[name])
        # Pumped bores may be listed under the same header as the observed ones, and affect all.
        if groups and _names_pumps(source, name):
            pieces = list(pieces)
            if not any(group in groups for group, _ in pieces):
                continue
        split += positions
        for group, rows in pieces:
            groups[group] = None
            with open_for_arrow(_piece(folder, positions[0], group), "wb") as file:
                pyarrow.parquet.write_table(rows, file, write_statistics=False)
    if not split:
        raise InputError(f"group_by is {column!r}, but {'; '.join(lacking)}.")
    if not groups:
        raise InputError(f"There are no rows to group in {listing(shared.values())}.")
    return Split(folder, tuple(split)), dict(zip(groups, file_names([*groups]), strict=True))


def _names_pumps(source: Source, column: Hashable) -> bool:
    return any(item.role == "pump" and item.column == str(column) for item in source.read)


def _groups(source: Source, column: pd.Series) -> Iterator[tuple[str, pa.Table]]:
    """Each value's rows, in their order. Rows without a value are a group too."""
    values = pc.utf8_trim_whitespace(as_arrow_text(column)).fill_null("").dictionary_encode()
    if len(values.dictionary) > MOST_JOBS:
        raise InputError(
            f"Column {column.name!r} has {len(values.dictionary):,} different values, and a batch "
            f"is limited to {MOST_JOBS:,} jobs. Check group_by, or split the table."
        )
    codes = values.indices.to_numpy()
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    table = _as_arrow(source).take(order)
    for value, size, end in zip(values.dictionary.to_pylist(), sizes, sizes.cumsum(), strict=True):
        yield value, table.slice(end - size, size)


def _as_arrow(source: Source) -> pa.Table:
    """The source with no trace of its length, so that new rows change only their own group."""
    frame = source.frame
    typed = pd.DataFrame() if source.typed is None else source.typed
    # A category's list of names would tie each group to all the others.
    categories = [name for name, kind in typed.dtypes.items() if kind.name == "category"]
    typed = typed.astype(dict.fromkeys(categories, object))
    frame = frame.assign(**{f"{_TYPED}{name}": column.array for name, column in typed.items()})
    has_index = not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None
    if getattr(frame, "active_geometry_name", None) is None:
        table = pa.Table.from_pandas(frame, preserve_index=has_index)
    else:
        file = io.BytesIO()
        frame.to_parquet(file, index=has_index, compression=None)
        table = pyarrow.parquet.read_table(file)
    facts = replace(source, files=(File(source.name, 0, is_whole=False),)).facts()
    about = json_bytes({"facts": facts, "categories": categories})
    return table.replace_schema_metadata({**table.schema.metadata, _FACTS: about})


def _read_piece(path: Path) -> Source:
    with open_for_arrow(path) as file:
        table = pyarrow.parquet.ParquetFile(file).read()
    about, frame = json.loads(table.schema.metadata[_FACTS]), with_geometry(table)
    names = {name: name[1:] for name in frame.columns if str(name).startswith(_TYPED)}
    typed = pd.DataFrame(frame[list(names)]).rename(columns=names).reset_index(drop=True)
    typed = typed.astype(dict.fromkeys(about["categories"], "category"))
    source = Source.from_facts(frame.drop(columns=list(names)), about["facts"], typed)
    return replace(source, files=(source.files[0]._replace(rows=len(frame)),))


def _piece(folder: Path, position: int, group: str) -> Path:
    return folder / f"{position}-{checksum(group, 32)}.parquet"
