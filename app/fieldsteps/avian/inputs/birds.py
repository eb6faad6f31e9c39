"""Finding the column that names each fix's bird."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import pandas as pd

from fieldsteps.arrays import Times
from fieldsteps.avian.inputs.labels import NO_NAME, text_labels
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError
from fieldsteps.files.names import load_names
from fieldsteps.files.numbers import is_numbers
from fieldsteps.files.source import Source

_NAMES = load_names(__file__)["bird"]
_ANIMALS = _NAMES["movebank"] + _NAMES["animal"]


def bird_column(source: Source, settings: AvianSettings, times: Times) -> Hashable | None:
    """The chosen column, or the first listed one whose values fit, or None."""
    find = partial(source.find, chosen=settings.track_column, setting="track_column")
    names = ["track_id", *_ANIMALS, *_NAMES["track"]]
    found = find(names, fits=lambda column: not _numbers_rows(column.iloc[:10_000]))
    if found is None:
        found = _among_ambiguous(source, times)
        # In a tiny table each bird may have one fix.
        return find(names) if found is None else found
    is_free = settings.track_column is None and settings.rules != "r-app"
    if is_free and found in source.candidates(_NAMES["track"]):
        animal = source.find(_ANIMALS)
        if animal is not None and _joins_deployments(source, animal, found, times):
            return animal
    return found


def _numbers_rows(column: pd.Series) -> bool:
    return column.is_unique and is_numbers(column)


def _joins_deployments(source: Source, animal: Hashable, track: Hashable, times: Times) -> bool:
    """Whether ``animal`` names the bird of each track, and not its species or only some birds."""
    if animal in source.candidates(_NAMES["movebank"]):
        return True
    has_name = text_labels(source.column(animal), NO_NAME).codes >= 0
    has_track = text_labels(source.column(track), NO_NAME).codes >= 0
    return bool(has_name[has_track].all()) and not _lumps(source, animal, track, times)


def _among_ambiguous(source: Source, times: Times) -> Hashable | None:
    """A column such as ``name`` or ``id``, which may also hold a species or number the rows."""
    fitting = source.candidates(_NAMES["ambiguous"], partial(_names_birds, times))
    for other in fitting[1:]:
        if _lumps(source, fitting[0], other, times):
            raise InputError(
                f"In {source.name}, {fitting[0]!r} and {other!r} could each name the bird, and "
                "they disagree. Set track_column to the one to use."
            )
    return next(iter(fitting), None)


def _names_birds(times: Times, column: pd.Series) -> bool:
    """Whether the values repeat as names do. Row numbers repeat only where files were pasted."""
    labels = text_labels(column, NO_NAME)
    fixes = len(pd.DataFrame({"name": labels.codes, "time": times}).drop_duplicates())
    numbers = pd.to_numeric(pd.Series([*labels.names, None]), errors="coerce").to_numpy(float)
    if np.isnan(numbers).all():
        return len(labels.names) == 1 or fixes >= 1.5 * len(labels.names)
    counts_up = (np.diff(numbers[labels.codes]) == 1) & (times[1:] > times[:-1])
    is_row_number = 2 * counts_up.sum() > len(times) and len(labels.names) ** 2 > fixes
    return fixes >= 2 * len(labels.names) and not is_row_number


def _lumps(source: Source, coarse: Hashable, fine: Hashable, times: Times) -> bool:
    """Whether one name in ``coarse`` covers two in ``fine`` that were tracked at the same time."""
    groups, members = (text_labels(source.column(name), NO_NAME).codes for name in (coarse, fine))
    fixes = pd.DataFrame({"coarse": groups, "fine": members, "time": times})
    fixes = fixes[(groups >= 0) & (members >= 0)]
    spans = fixes.groupby(["coarse", "fine"])["time"].agg(["min", "max"]).sort_values("min")
    return bool((spans["min"] < spans.groupby("coarse")["max"].shift()).any())
