"""Splitting a job's inputs by a column, once, so that each group reads only its own rows.

Cells are split as they were typed, so a bad one fails only its own group.
"""

import hashlib
import io
import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fieldsteps.arrays import Integers
from fieldsteps.errors import InputError, listing
from fieldsteps.files.arrow import with_geometry
from fieldsteps.files.formats import as_toml
from fieldsteps.files.groups import Grouped, share_out, thinned
from fieldsteps.files.layout import Layout
from fieldsteps.files.source import File, Source
from fieldsteps.files.writing import json_bytes
from fieldsteps.runners.apps import APPS, App
from fieldsteps.runners.batch.jobs import ANY_GROUP, MOST_JOBS, Job
from fieldsteps.runners.batch.names import checksum
from fieldsteps.runners.layouts import lay_out_leniently
from fieldsteps.settings import Settings

_FACTS = "facts.json"


class Piece(NamedTuple):
    """Some of a table's rows, on disk: their places in the whole, and then their cells."""

    path: Path

    def write(self, places: Integers, cells: pa.Table) -> None:
        parquet = pa.BufferOutputStream()
        pyarrow.parquet.write_table(cells, parquet, write_statistics=False)
        with self.path.open("wb") as file:
            np.save(file, places)
            file.write(parquet.getvalue())

    def fingerprint(self) -> str:
        """Places, counts and warnings are left out, since other groups' rows change them."""
        _, parquet, facts = self._load()
        facts |= {"files": [name for name, _ in facts["files"]], "warnings": None}
        return hashlib.sha256(parquet + json_bytes(facts)).hexdigest()

    def read(self) -> Source:
        places, parquet, facts = self._load()
        cells = pyarrow.parquet.ParquetFile(pa.BufferReader(parquet)).read()
        source = Source.from_facts(with_geometry(cells), facts)
        return replace(source, files=(File(source.name, len(source)),), rows=places)

    def _load(self) -> tuple[Integers, bytes, dict[str, Any]]:
        facts = json.loads(self.path.with_name(_FACTS).read_bytes())
        with self.path.open("rb") as file:
            return np.load(file), file.read(), facts


class GroupInputs(NamedTuple):
    """What one group reads: pieces, and the positions of inputs such as ``weather/{bore}.csv``."""

    parts: tuple[Piece | int, ...]

    def inputs(self, job: Job) -> list[Piece | Path]:
        return [Path(job.inputs[part]) if isinstance(part, int) else part for part in self.parts]


def split_inputs(job: Job, settings: Settings, folder: Path) -> dict[str, GroupInputs]:
    """Write each group's rows under ``folder``, and say what each group is to read."""
    app, column = APPS[job.app], str(job.group_by)
    shared = {n: Path(path) for n, path in enumerate(job.inputs) if ANY_GROUP not in path}
    sources = app.group_tables(list(shared.values()), settings, column)
    if not any(source.named(column) for source in sources):
        outlines = "; ".join(source.outline for source in sources)
        raise InputError(f"group_by is {column!r}, but {outlines}.")
    layouts = _layouts(app, sources, settings)
    tables = share_out(sources, layouts, column, "group_by", MOST_JOBS)
    if not any(table.groups for table in tables):
        raise InputError(f"There are no rows to group in {listing(shared.values())}.")
    common: dict[int, Piece | int] = {n: n for n in range(len(job.inputs)) if n not in shared}
    holders: dict[str, list[_Pieces]] = {}
    kinds: dict[object, _Pieces] = {}
    for table, position in zip(tables, shared, strict=True):
        pieces = _Pieces(table, position, folder / str(position))
        if table.column is None:
            common[position] = pieces.write("all", np.arange(len(table.source)))
        elif table.source.layouts:
            kinds.setdefault(pieces.kind, pieces)
        for group in table.groups:
            holders.setdefault(group, []).append(pieces)
    # A setting may be about any of the tables that the app laid out together. So a group gets
    # one of each kind, if only an empty one.
    empty = {pieces: pieces.write("none", np.arange(0)) for pieces in kinds.values()}
    shares = {}
    for group, held in holders.items():
        parts = common | {t.position: t.write(checksum(group, 32), t.groups[group]) for t in held}
        parts |= {t.position: empty[t] for t in empty if all(t.kind != h.kind for h in held)}
        shares[group] = GroupInputs(tuple(parts[position] for position in sorted(parts)))
    return shares


def _layouts(app: App, sources: list[Source], settings: Settings) -> list[Layout | None]:
    """Each table's layout, where there is one. A fault is left for the groups to report."""
    if all(source.layouts for source in sources):
        return [source.layout for source in sources]
    try:
        laid_out, _ = lay_out_leniently(app, thinned(sources), settings)
    except InputError:
        return [None] * len(sources)
    return [source.layout for source in laid_out[: len(sources)]]


class _Pieces:
    """One of a job's tables, whose pieces go in a folder of its own."""

    def __init__(self, table: Grouped, position: int, folder: Path) -> None:
        self.source, self.groups = table.source, table.groups
        self.position, self.folder = position, folder
        self.kind = (tuple(self.source.table.columns), table.layout and as_toml(table.layout.own))
        self._cells = _as_arrow(self.source.frame)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _FACTS).write_bytes(json_bytes(self.source.facts()))

    def write(self, name: str, rows: Integers) -> Piece:
        piece = Piece(self.folder / name)
        places = rows if self.source.rows is None else self.source.rows[rows]
        piece.write(places, self._cells.take(rows))
        return piece


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    """The frame with no trace of its length, so that new rows change only their own group."""
    has_index = not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None
    if getattr(frame, "active_geometry_name", None) is None:
        return pa.Table.from_pandas(frame, preserve_index=has_index).combine_chunks()
    file = io.BytesIO()
    frame.to_parquet(file, index=has_index, compression=None)
    table = pyarrow.parquet.read_table(file).combine_chunks()
    geo = json.loads(table.schema.metadata[b"geo"])
    for about in geo["columns"].values():
        about.pop("bbox", None)
    return table.replace_schema_metadata({**table.schema.metadata, b"geo": json.dumps(geo)})
