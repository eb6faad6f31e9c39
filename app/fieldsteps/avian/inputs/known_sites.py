"""The user's own points: nests, feeding stations and the like."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Flags, Floats, Integers
from fieldsteps.avian.engine.projection import DEGREES, reproject
from fieldsteps.avian.inputs.positions import Remedies, find_positions
from fieldsteps.avian.inputs.roles import KNOWN_SITES
from fieldsteps.avian.inputs.tracks import Tracks
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.formats import Format
from fieldsteps.files.layout import Choice
from fieldsteps.files.names import COORDINATES
from fieldsteps.files.resolver import resolve
from fieldsteps.files.roles import Reader
from fieldsteps.files.source import Source, without_totals
from fieldsteps.files.values import read_labels

#: A site this many degrees beyond all the fixes can be near none.
_FAR = 1.0
#: One this far beyond may have lost its sign.
_ASTRAY = 10.0
#: The settings for columns and systems describe the tracks, and a format may describe this file.
_REMEDIES = Remedies(
    "give x and y in the setting format, with this file's name as files",
    "set the crs of x (in the setting format, with this file's name as files)",
)


class KnownSites(NamedTuple):
    names: list[str]
    longitude: Floats
    latitude: Floats
    #: Where each is in the table.
    rows: Integers
    source: Source


def read_known_sites(settings: AvianSettings, tracks: Tracks) -> KnownSites | None:
    """Read the setting ``known_sites``. A point without a name is called by its row."""
    if settings.known_sites is None:
        return None
    try:
        source = open_places(KNOWN_SITES, settings.known_sites, settings)
        source = without_totals(source, source.layout.column("site") or source.table.columns[0])
        longitude, latitude, choices = read_places(source, settings)
    except InputError as error:
        raise InputError(f"Setting known_sites: {error}") from None
    used = [choice.titled("known sites") for choice in choices]
    used += [choice.titled("their checks") for choice in source.layout.every("date")]
    names = [f"in row {row + 1}" for row in range(len(source))]
    if choice := source.layout.get("site"):
        labels = read_labels(source, choice)
        names = [labels.names[c] if c >= 0 else names[row] for row, c in enumerate(labels.codes)]
        used.append(choice.titled("their names"))
    source = source.laid_out(source.layout.having(used))
    placed = np.flatnonzero(np.isfinite(longitude) & np.isfinite(latitude))
    if lost := len(source) - len(placed):
        source = source.noting(
            f"Setting known_sites has {counted(lost, 'row')} without a position."
        )
    names = [names[row] for row in placed]
    known = KnownSites(names, longitude[placed], latitude[placed], placed, source)
    return _near_the_tracks(known, tracks)


def open_places(reader: Reader, table: object, settings: AvianSettings) -> Source:
    """Open a side table that may have positions, and give it its layout."""
    source = reader.open(table, settings)
    borrows = settings.x_column and not _states_its_positions(source)
    listed = Format.declared({"x": settings.x_column, "y": settings.y_column}) if borrows else None
    return resolve(reader, [source], settings, listed=listed)[0]


def read_places(source: Source, settings: AvianSettings) -> tuple[Floats, Floats, list[Choice]]:
    """Each row's longitude and latitude, and the columns that gave them."""
    crs = None if _states_its_positions(source) else settings.crs
    positions = find_positions(source, None, _REMEDIES, crs)
    return *reproject(positions.x, positions.y, positions.crs, DEGREES), positions.choices


def _states_its_positions(source: Source) -> bool:
    """The tracks' system and column names serve only a table that says nothing of its own."""
    return bool(getattr(source.frame, "crs", None) or source.named(*COORDINATES["longitude"]))


def _near_the_tracks(known: KnownSites, tracks: Tracks) -> KnownSites:
    east, north = tracks.some_degrees()
    if not len(east) or not known.names:
        return known

    def is_near(longitude: Floats, latitude: Floats, reach: float = _FAR) -> Flags:
        within = (longitude - east.min() + reach) % 360 <= np.ptp(east) + 2 * reach
        return within & (abs(latitude - latitude.clip(north.min(), north.max())) <= reach)

    if is_near(known.longitude, known.latitude).any():
        is_astray = ~is_near(known.longitude, known.latitude, _ASTRAY)
        astray = listing(compress(known.names, is_astray), 4)
        warning = f"Known sites that lie far beyond the tracks: {astray}. Check their coordinates."
        return known._replace(source=known.source.noting(warning)) if astray else known
    if is_near(known.latitude, known.longitude).any():
        raise InputError(
            f"Setting known_sites: no point of {known.source.name} is near the tracks, but they "
            "would be with longitude and latitude swapped. Swap those columns' names, or "
            f"{_REMEDIES.columns}."
        )
    warning = "No known site is within 100 km of the tracks. Check the coordinates of known_sites."
    return known._replace(source=known.source.noting(warning))
