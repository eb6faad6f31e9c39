"""What the team knows: its known sites, its log of visits and its patrol area."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fieldsteps.arrays import Floats
from fieldsteps.avian.engine.projection import DEGREES
from fieldsteps.avian.inputs.known_sites import (
    KnownSites,
    open_places,
    read_known_sites,
    read_places,
)
from fieldsteps.avian.inputs.positions import read_geometry
from fieldsteps.avian.inputs.roles import FIELD_LOG, PATROL_AREA, PLACE_ROLES
from fieldsteps.avian.inputs.times import DAY, as_ticks
from fieldsteps.avian.inputs.tracks import Tracks
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError
from fieldsteps.files.layout import HEADER, Choice
from fieldsteps.files.names import name_key
from fieldsteps.files.resolver import resolve
from fieldsteps.files.roles import TIME
from fieldsteps.files.row_times import read_times
from fieldsteps.files.source import Source
from fieldsteps.files.values import read_labels

# A finding is one of these as a whole, since "feeding on a dead cow" must retire no bird.
_RETIRES = ["dead", "found dead", "retired", "tag dropped", "tag lost", "tag recovered"]
_RETURNS = ["released", "redeployed", "alive"]
_CARCASS = ["carcass", "kill", "yes", "true", "1"]
_NO_CARCASS = [
    "nothing",
    "none",
    "no carcass",
    "no kill",
    "roost",
    "nest",
    "bed",
    "no",
    "false",
    "0",
]


class FieldNotes(NamedTuple):
    #: The known sites that have no date.
    known: KnownSites | None
    #: A row for each visit, the earliest first. It lasted from ``start`` to ``end``, which is a
    #: whole day if only the date is known, and was to a ``site``, ``lon`` and ``lat``, or ``bird``.
    checks: pd.DataFrame
    #: A shape in degrees, or None.
    patrol_area: Any
    sources: list[Source]


def read_field_notes(settings: AvianSettings, tracks: Tracks) -> FieldNotes:
    sources, area, checks = [], None, [_checks(_no_visits())]
    if known := read_known_sites(settings, tracks):
        with _about("known_sites"):
            known, visits = _without_dated_points(known)
        sources.append(known.source)
        checks.append(_checks(visits))
    if settings.field_log is not None:
        with _about("field_log"):
            source, visits = _read_log(settings)
        sources.append(source)
        checks.append(_checks(visits))
    if settings.patrol_area is not None:
        with _about("patrol_area"):
            source, area = _read_area(settings, tracks)
        sources.append(source)
    table = pd.concat(checks).sort_values("start", kind="stable", ignore_index=True)
    if settings.as_of is not None and not isinstance(settings.as_of, str):
        table = table[table["start"] <= as_ticks(settings.as_of)]
    return FieldNotes(known, table, area, sources)


@contextmanager
def _about(setting: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Setting {setting}: {error}") from None


def _no_visits() -> pd.DataFrame:
    return pd.DataFrame(columns=["start", "end", "label"])


def _checks(visits: pd.DataFrame) -> pd.DataFrame:
    """Give the visits every column, and say what their findings mean."""
    kinds: dict[str, Any] = {"start": np.int64, "end": np.int64, "lon": float, "lat": float}
    kinds |= dict.fromkeys(["label", "site", "bird", "finding"], object)
    visits = visits.reindex(columns=[*kinds]).astype(kinds)
    findings = visits.pop("finding").map(name_key, na_action="ignore")
    meanings = {name_key(word): float(word in _CARCASS) for word in [*_CARCASS, *_NO_CARCASS]}
    return visits.assign(
        retires=findings.isin([*map(name_key, _RETIRES)]),
        returns=findings.isin(_RETURNS),
        has_carcass=findings.map(meanings).astype(float),
    )


def _read_visits(source: Source, choice: Choice) -> tuple[pd.DataFrame, Choice]:
    """When the visit of each row that has a date was."""
    times, used, _ = read_times(source, choice)
    written = read_times(source, choice, "local").times
    start, is_date = times.view(np.int64), written.view(np.int64) % DAY == 0
    labels = written.astype("datetime64[D]").astype(str)
    visits = pd.DataFrame({"start": start, "end": start + is_date * (DAY - 1), "label": labels})
    return visits[~np.isnat(times)], used


def _without_dated_points(known: KnownSites) -> tuple[KnownSites, pd.DataFrame]:
    """A known site with a date is a visit, and says nothing of what came after it."""
    if (choice := known.source.layout.get("date")) is None:
        return known, _no_visits()
    choice.require_sound()
    alone = replace(known.source, frame=known.source.table[[choice.columns[0]]])
    dates = replace(choice, role=TIME, columns=choice.columns[:1], how=HEADER)
    try:
        visits = _read_visits(alone, dates)[0]
    except InputError as error:
        raise InputError(f"{error} If these are not dates of visits, rename the column.") from None
    places = pd.DataFrame({"lon": known.longitude, "lat": known.latitude}, known.rows)
    lasting = np.flatnonzero(~places.index.isin(visits.index))
    names = [known.names[point] for point in lasting]
    rest = known.longitude[lasting], known.latitude[lasting], known.rows[lasting]
    return KnownSites(names, *rest, known.source), visits.join(places, how="inner")


def _read_log(settings: AvianSettings) -> tuple[Source, pd.DataFrame]:
    source = open_places(FIELD_LOG, settings.field_log, settings)
    layout = source.layout
    if not len(source):
        return source.laid_out(layout.having([])), _no_visits()
    if layout.choices[0].problem:
        raise InputError(
            f"No single date was found: {source.outline}. Call its column date, or give time in "
            "the setting format, with this file's name as files."
        )
    visits, time = _read_visits(source, layout.choices[0])
    used, columns = [time.titled("visits")], dict[str, Any]()
    for choice in layout.every("site", "bird", "finding"):
        labels = read_labels(source, choice)
        columns[choice.role] = np.array([*labels.names, None], object)[labels.codes]
        used.append(choice.titled(f"their {choice.role}"))
    if layout.every(*PLACE_ROLES) or getattr(source.table, "active_geometry_name", None):
        longitude, latitude, choices = read_places(source, settings)
        is_placed = np.isfinite(longitude) & np.isfinite(latitude)
        columns |= {"lon": np.where(is_placed, longitude, np.nan)}
        columns |= {"lat": np.where(is_placed, latitude, np.nan)}
        used += [choice.titled("their places") for choice in choices]
    log = pd.DataFrame(columns, range(len(source)))
    has_subject = log.drop(columns="finding", errors="ignore").notna().any(axis=1)
    if (is_partial := has_subject != log.index.isin(visits.index)).any():
        raise InputError(
            f"{source.place(time.columns[0], int(is_partial.argmax()))} is of an incomplete visit. "
            "Each needs a date, and a site, a bird, or lon and lat."
        )
    return source.laid_out(layout.having(used)), visits.join(log)


def _read_area(settings: AvianSettings, tracks: Tracks) -> tuple[Source, Any]:
    import shapely

    [source] = resolve(PATROL_AREA, [PATROL_AREA.open(settings.patrol_area, settings)], settings)
    shapes = read_geometry(source, None)
    if shapes is not None:
        shapes = shapes[shapes.notna() & ~shapes.is_empty]
    if shapes is None or shapes.empty or not shapes.geom_type.str.endswith("Polygon").all():
        raise InputError(
            f"{source.name} must hold polygons and nothing else, as a GeoPackage, GeoJSON or "
            "shapefile can, or a column geometry of WKT."
        )
    choice = source.layout.get("geometry") or Choice("geometry", (shapes.name,), HEADER)
    if shapes.crs is None:
        bounds: Floats = np.abs(shapes.total_bounds)
        if (bounds > [180, 90, 180, 90]).any():
            raise InputError(
                f"{source.name} is not in degrees, and has no coordinate system. Give it one."
            )
        shapes = shapes.set_crs(DEGREES)
    area = shapely.union_all(shapely.make_valid(shapes.to_crs(DEGREES).to_numpy()))
    source = source.laid_out(source.layout.having([choice.titled("patrol area")]))
    if not shapely.intersects_xy(area, *tracks.some_degrees()).any() and len(tracks.x):
        source = source.noting("No track enters the patrol area. Check the shapes of patrol_area.")
    return source, area
