"""Reading each input file alone, and stacking them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fieldsteps.avian.inputs.fixes import typed_source
from fieldsteps.avian.inputs.labels import one_label
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.files.reading import read_source
from fieldsteps.files.source import Source, stacked


def read_file(path: Path, settings: AvianSettings) -> list[Source]:
    return [typed_source(read_source(path, settings), settings)]


def combine(sources: Sequence[Source], settings: AvianSettings) -> Source:
    """Stack the files. One that names no bird is a logger's own file, and is named after it."""
    if len(sources) == 1:
        return sources[0]
    first, *others = _with_birds(sources)
    return stacked([first, *(_spelt_like(first, source) for source in others)])


def _with_birds(sources: Sequence[Source]) -> list[Source]:
    """Name the nameless. Files that share a fix are downloads of one logger, and share a name."""
    nameless = {
        number: source.typed
        for number, source in enumerate(sources)
        if source.typed is not None and all(reading.role != "bird" for reading in source.read)
    }
    named = list(sources)
    if not nameless:
        return named
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    fixes = pd.concat(typed[["time", "x", "y"]].assign(file=n) for n, typed in nameless.items())
    fixes = fixes.dropna()
    earliest = fixes.groupby(["time", "x", "y"], sort=False)["file"].transform("first")
    shared = coo_array((np.ones(len(fixes)), (earliest, fixes["file"])), (len(sources),) * 2)
    loggers = connected_components(shared.tocsr(), directed=False)[1]
    columns = (reading.column for s in sources for reading in s.read if reading.role == "bird")
    column = next(columns, "track_id")
    names: dict[int, str] = {}
    for number in sorted(nameless, key=lambda number: sources[number].stem):
        source = sources[number]
        name = source.stem if source.stem not in names.values() else f"{source.stem} ({number + 1})"
        birds = one_label(names.setdefault(loggers[number], name), len(source))
        named[number] = replace(
            source,
            frame=source.table.assign(**{column: np.asarray(birds)}),
            typed=nameless[number].assign(bird=birds),
            read=(*source.read, source.reading("bird", "the file's name")),
        )
    return named


def _spelt_like(first: Source, source: Source) -> Source:
    """Give a table the first one's names for the same columns, and its geometry's system.

    One thing under two names would leave each column of the output half empty.
    """
    frame = source.table
    spelling = {str(name).lower(): name for name in first.table.columns}
    names: dict[Hashable, Hashable] = {n: spelling.get(str(n).lower(), n) for n in frame.columns}
    theirs = {(reading.role, reading.unit, reading.zone): reading for reading in first.read}
    for reading in source.read:
        if match := theirs.get((reading.role, reading.unit, reading.zone)):
            own, wanted = _columns(source, reading.column), _columns(first, match.column)
            if len(own) == len(wanted):
                names |= dict(zip(own, wanted, strict=True))
    names = {old: new for old, new in names.items() if new not in frame}
    names = {old: new for new, old in {new: old for old, new in names.items()}.items()}
    geometry = getattr(frame, "active_geometry_name", None)
    if geometry is not None and getattr(first.table, "active_geometry_name", None) is not None:
        frame = frame.to_crs(first.table.crs) if frame.crs and first.table.crs else frame
    frame = frame.rename(columns=names)
    return replace(
        source, frame=frame.set_geometry(names[geometry]) if geometry in names else frame
    )


def _columns(source: Source, listed: str) -> list[Hashable]:
    """The columns that a reading lists."""
    return [name for name in listed.split(", ") if name in source.table]
