"""Reading each input file alone, and stacking them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fieldsteps.avian.engine.projection import DEGREES, reproject
from fieldsteps.avian.inputs.bird_names import (
    EACH_FILE,
    filled_down,
    require_filled,
    with_bird_stated,
)
from fieldsteps.avian.inputs.file_birds import with_file_birds
from fieldsteps.avian.inputs.roles import TRACKS
from fieldsteps.avian.inputs.summer_time import require_settled_clock
from fieldsteps.avian.inputs.tracks import Tracks, read_tracks
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.files.formats import NONE
from fieldsteps.files.labels import NO_NAME, one_label, stacked_labels, text_labels
from fieldsteps.files.layout import Choice
from fieldsteps.files.resolver import resolve
from fieldsteps.files.source import Source, stacked

READER = TRACKS


def read(inputs: Sequence[object], settings: AvianSettings) -> Tracks:
    """Read files and frames as one table of fixes."""
    return stacked_tracks(_read_each(lay_out(inputs, settings), settings))


def lay_out(inputs: Sequence[object], settings: AvianSettings) -> list[Source]:
    sources = [with_bird_stated(TRACKS.open(given, settings), settings) for given in inputs]
    if _wants_files(settings, sources):
        settings = settings.model_copy(update={"track_column": NONE})
    return [filled_down(source) for source in resolve(TRACKS, sources, settings)]


def group_tables(inputs: Sequence[object], settings: AvianSettings, column: str) -> list[Source]:
    """Each input with a batch's ``column``, if that is what the stacked table calls its birds."""
    sources = lay_out(inputs, settings)
    lacking = [number for number, source in enumerate(sources) if not source.named(column)]
    birds = [source.layout.column("bird") for source in sources]
    for source, bird in zip(sources, birds, strict=True):
        if bird in source.named(column):
            require_filled(source, text_labels(source.column(bird), NO_NAME))
    is_birds = any(bird in s.named(column) for bird, s in zip(birds, sources, strict=True))
    if len(sources) == 1 or not (is_birds or column == "track_id" or len(lacking) < len(sources)):
        return sources
    cells: dict[int, object] = dict.fromkeys(lacking)
    if is_birds or column == "track_id":
        cells |= {n: sources[n].table[birds[n]] for n in lacking if birds[n] is not None}
        if nameless := [number for number in lacking if birds[number] is None]:
            parts = _read_each(sources, settings)
            cells |= {n: next(iter(parts[n].birds.names), None) for n in nameless}
    for number in lacking:
        frame = sources[number].table.assign(**{column: cells[number]})
        sources[number] = replace(sources[number], frame=frame)
    return sources


def _read_each(sources: Sequence[Source], settings: AvianSettings) -> list[Tracks]:
    parts = [read_tracks(source, settings) for source in sources]
    for part in parts:
        require_settled_clock(part)
    return with_file_birds(parts, _wants_files(settings, sources))


def _wants_files(settings: AvianSettings, sources: Sequence[Source]) -> bool:
    is_said = (settings.track_column or "").lower() == EACH_FILE
    return is_said and not any(source.named(EACH_FILE) for source in sources)


def stacked_tracks(parts: list[Tracks]) -> Tracks:
    if len(parts) == 1:
        return parts[0]
    crs = parts[0].crs if all(part.crs == parts[0].crs for part in parts) else DEGREES
    places = [(p.x, p.y) if p.crs == crs else reproject(p.x, p.y, p.crs, crs) for p in parts]
    first, *others = _with_one_geometry(parts)
    sizes = [len(part.source) for part in parts]
    behaviours = [p.behaviours or one_label(None, n) for p, n in zip(parts, sizes, strict=True)]
    speeds = [
        np.full(len(p.x), np.nan, np.float32) if p.speeds is None else p.speeds for p in parts
    ]
    return Tracks(
        stacked([first, *(_spelt_like(first, source) for source in others)]),
        np.concatenate([part.times for part in parts]),
        np.concatenate([x for x, _ in places]),
        np.concatenate([y for _, y in places]),
        crs,
        stacked_labels([part.birds for part in parts]),
        np.concatenate([part.identity for part in parts]),
        np.concatenate([part.marks for part in parts]),
        stacked_labels(behaviours) if any(part.behaviours for part in parts) else None,
        np.concatenate(speeds) if any(part.speeds is not None for part in parts) else None,
        stacked_labels([part.mortality for part in parts]),
        next((part.name_column for part in parts if part.name_column), None),
        infers=any(part.infers for part in parts),
    )


def _with_one_geometry(parts: list[Tracks]) -> list[Source]:
    """If any table has geometry, give it to all, under one name and in one system."""
    sources = [part.source for part in parts]
    names = [getattr(source.table, "active_geometry_name", None) for source in sources]
    if not any(names):
        return sources
    import geopandas

    model = next(source.table for source, name in zip(sources, names, strict=True) if name)
    placed = []
    for part, name in zip(parts, names, strict=True):
        points = part.source.table.geometry if name else part.points()
        if model.crs and points.crs:
            points = points.to_crs(model.crs)
        frame = pd.DataFrame(part.source.table).rename(columns={name: model.geometry.name})
        frame[model.geometry.name] = points.set_crs(model.crs, allow_override=True).array
        frame = geopandas.GeoDataFrame(frame, geometry=model.geometry.name)
        placed.append(replace(part.source, frame=frame))
    return placed


def _spelt_like(first: Source, source: Source) -> Source:
    """Give a table the first one's names for the same columns.

    One thing under two names would leave each column of the output half empty.
    """

    def meaning(choice: Choice) -> tuple[object, ...]:
        axis = {"x": "longitude", "y": "latitude"}.get(choice.role, choice.role)
        # An empty table, as a batch may give, shows no zone.
        shown = choice.shown if len(first) and len(source) else None
        return axis, choice.terms.unit, shown, len(choice.columns)

    frame = source.table
    spelling = {str(name).lower(): name for name in first.table.columns}
    names: dict[Hashable, Hashable] = {n: spelling.get(str(n).lower(), n) for n in frame.columns}
    theirs = {meaning(choice): choice.columns for choice in first.layout.choices}
    for choice in source.layout.choices:
        names |= dict(zip(choice.columns, theirs.get(meaning(choice), ()), strict=False))
    names = {old: new for old, new in names.items() if new not in frame}
    names = {old: new for new, old in {new: old for old, new in names.items()}.items()}
    return replace(source, frame=frame.rename(columns=names))
