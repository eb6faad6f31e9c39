"""The user's own points: nests, feeding stations and sites already checked."""

from typing import NamedTuple

import numpy as np

from fieldsteps.arrays import Floats
from fieldsteps.avian.engine.projection import DEGREES, reproject
from fieldsteps.avian.inputs.columns import NAMES
from fieldsteps.avian.inputs.labels import NO_NAME, text_labels
from fieldsteps.avian.inputs.positions import find_positions
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError, counted
from fieldsteps.files.names import COORDINATES
from fieldsteps.files.reading import as_source
from fieldsteps.files.source import Reading


class KnownSites(NamedTuple):
    names: list[str]
    longitude: Floats
    latitude: Floats
    read: list[Reading]
    warnings: list[str]


def read_known_sites(settings: AvianSettings) -> KnownSites | None:
    """Read the setting ``known_sites``. A point without a name is called by its row."""
    if settings.known_sites is None:
        return None
    try:
        source = as_source(settings.known_sites, settings)
        # The tracks' system and column names serve only a table that says nothing of its own.
        speaks = getattr(source.frame, "crs", None) or source.candidates(COORDINATES["longitude"])
        borrowed = {} if speaks else {"crs": settings.crs}
        if not speaks and settings.x_column and source.named(settings.x_column):
            borrowed |= {"x_column": settings.x_column, "y_column": settings.y_column}
        positions = find_positions(source, AvianSettings.parse(borrowed))
        column = source.find(NAMES["known_site"]["name"])
    except InputError as error:
        raise InputError(f"Setting known_sites: {error}") from None
    read = [source.reading("known sites", *positions.columns, unit=positions.crs.name)]
    names = [f"in row {row + 1}" for row in range(len(source))]
    if column is not None:
        labels = text_labels(source.column(column), NO_NAME)
        names = [labels.names[c] if c >= 0 else names[row] for row, c in enumerate(labels.codes)]
        read.append(source.reading("their names", column))
    longitude, latitude = reproject(positions.x, positions.y, positions.crs, DEGREES)
    placed = np.flatnonzero(np.isfinite(longitude) & np.isfinite(latitude))
    warnings = []
    if lost := len(source) - len(placed):
        warnings.append(f"Setting known_sites has {counted(lost, 'row')} without a position.")
    names = [names[row] for row in placed]
    return KnownSites(names, longitude[placed], latitude[placed], read, warnings)
