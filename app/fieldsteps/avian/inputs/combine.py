"""Reading each input file alone, and stacking them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fieldsteps.avian.inputs.fixes import typed_source
from fieldsteps.avian.inputs.labels import one_label
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import counted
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
    """Name the bird of each file that names none, in the output too."""
    columns = [_bird_column(source) for source in sources]
    column = next(filter(None, columns), "track_id")
    stems = Counter(source.stem for source in sources)
    named, fixes = list(sources), []
    for number, source in enumerate(sources):
        if columns[number] is None and source.typed is not None:
            name = source.stem if stems[source.stem] == 1 else f"{source.stem} ({number + 1})"
            named[number] = replace(
                source,
                frame=source.table.assign(**{column: name}),
                typed=source.typed.assign(bird=one_label(name, len(source))),
                read=(*source.read, source.reading("bird", "file name")),
            )
            fixes.append(source.typed[["time", "x", "y"]].dropna().drop_duplicates())
    if fixes and (shared := int(pd.concat(fixes).duplicated().sum())):
        named[0] = named[0].noting(
            f"Each file without a bird's name counts as one bird, yet they have "
            f"{counted(shared, 'fix', 'fixes')} in common. If they are downloads of one logger, "
            "give them a column named bird."
        )
    return named


def _bird_column(source: Source) -> str | None:
    return next((reading.column for reading in source.read if reading.role == "bird"), None)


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
