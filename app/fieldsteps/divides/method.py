"""From a table to a label for each divide: by training a model, or by applying a saved one."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fieldsteps.arrays import Codes, Flags, Floats
from fieldsteps.divides.engine.best_match import match_exactly
from fieldsteps.divides.engine.features import (
    ClassEncoding,
    Encoding,
    NumberEncoding,
    fit_encodings,
    fit_recipe,
)
from fieldsteps.divides.engine.kmeans import Points
from fieldsteps.divides.engine.sweep import cut_map
from fieldsteps.divides.inputs import hydrofabric
from fieldsteps.divides.inputs.attributes import Attribute, AttributeReader
from fieldsteps.divides.inputs.columns import choose_attributes
from fieldsteps.divides.saved import Model
from fieldsteps.divides.settings import FEWEST_DIVIDES, DivideSettings
from fieldsteps.divides.training import Placed, train_map
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.progress import stage
from fieldsteps.threads import thread_map


@dataclass(frozen=True)
class Divides:
    """A table's divides, as far as they are known."""

    ids: pa.Array
    attributes: list[Attribute]
    #: Why each other column is not used.
    unused: dict[Hashable, str]

    @cached_property
    def gaps(self) -> Codes:
        """How many attributes each divide lacks."""
        return sum((np.isnan(a.values) for a in self.attributes), np.zeros(len(self.ids), np.int32))

    @cached_property
    def is_usable(self) -> Flags:
        """With under a quarter of its attributes, a divide's label would be the medians'."""
        return 4 * self.gaps <= 3 * len(self.attributes)

    @cached_property
    def columns(self) -> list[Floats]:
        """The attributes' values for the usable divides."""
        rows = slice(None) if self.is_usable.all() else self.is_usable
        return [attribute.values[rows] for attribute in self.attributes]


@dataclass(frozen=True)
class Clustering:
    """A model and the divides that it labelled. Arrays cover only the usable divides."""

    divides: Divides
    model: Model
    placed: Placed
    #: Which divides are unlike anything in training. None if these are the training.
    is_unfamiliar: Flags | None = None

    @cached_property
    def labels(self) -> Codes:
        return self.model.cut.label(Points(self.placed.rows), self.placed.units)

    @property
    def count(self) -> int:
        return len(self.model.cut.centres)

    @cached_property
    def members(self) -> list[NDArray[np.intp]]:
        """The divides of each cluster."""
        return [np.flatnonzero(self.labels == label) for label in range(self.count)]


def train(
    frame: pd.DataFrame, id_column: Hashable | None, ids: pa.Array, settings: DivideSettings
) -> Clustering:
    _require_enough(len(frame), "")
    with stage("Preparing the attributes"):
        divides = Divides(ids, *choose_attributes(frame, id_column, settings))
        _require_enough(len(divides.columns[0]), " with enough attributes")
        recipe = fit_recipe(fit_encodings(divides.attributes), divides.columns, settings.components)
        rows, rests = recipe.project(divides.columns)
    trained, placed = train_map(rows, rests, settings)
    return Clustering(divides, Model(recipe, trained, *cut_map(trained, rows, settings)), placed)


def apply(frame: pd.DataFrame, ids: pa.Array, model: Model, settings: DivideSettings) -> Clustering:
    """Label with a saved model, cutting it anew if the settings' k or algorithm is not its own."""
    if not len(frame):
        raise InputError("The input has no rows.")
    encodings, trained = model.recipe.encodings, model.map
    with stage("Preparing the attributes"):
        attributes = _read_as_trained(frame, encodings)
        used = {attribute.column for attribute in attributes}
        unused = {name: "not used by the model" for name in frame.columns if name not in used}
        divides = Divides(ids, attributes, unused)
        if not divides.is_usable.any():
            raise InputError(
                "No divide has values for the model's columns, so none can be labelled."
            )
        rows, rests = model.recipe.project(divides.columns)
    with stage("Placing the divides on the map"):
        matches = match_exactly(rows, trained.codebook)
    placed = Placed(rows, matches.units, np.sqrt(matches.distances**2 + rests))
    is_unfamiliar = placed.distances > trained.reach[placed.units]
    for encoding, values in zip(encodings, divides.columns, strict=True):
        is_unfamiliar |= encoding.is_strange(values)
    if (settings.clusters, settings.algorithm) != (len(model.cut.centres), model.cut.algorithm):
        # The clusters must come from the training divides, whichever divides are being labelled.
        hits = np.bincount(placed.units, minlength=len(trained.hits))
        training_rows = rows if np.array_equal(hits, trained.hits) else None
        model = Model(model.recipe, trained, *cut_map(trained, training_rows, settings))
    return Clustering(divides, model, placed, is_unfamiliar)


def _require_enough(count: int, which: str) -> None:
    if count < FEWEST_DIVIDES:
        raise InputError(
            f"There are too few rows: {counted(count, 'divide')}{which}, and clustering needs at "
            f"least {FEWEST_DIVIDES}. To label so few, set model to one trained on a larger region."
        )


def _find_columns(frame: pd.DataFrame, wanted: Sequence[str]) -> dict[str, Hashable | None]:
    """Each column by its name, or else by another spelling that states no other unit."""
    spare = {str(name): name for name in frame.columns}
    found = {column: spare.pop(column, None) for column in wanted}
    keys = {name: hydrofabric.matching_key(name) for name in spare}
    for column in [column for column in wanted if found[column] is None]:
        key, unit = hydrofabric.matching_key(column), hydrofabric.bracketed(column)
        for name in [name for name in spare if keys[name] == key]:
            if not unit or hydrofabric.bracketed(name) in {unit, ""}:
                found[column] = spare.pop(name)
                break
    return found


def _read_as_trained(frame: pd.DataFrame, encodings: Sequence[Encoding]) -> list[Attribute]:
    kinds = {encoding.column: encoding.kind for encoding in encodings}
    seen = {e.column: e.extremes for e in encodings if isinstance(e, NumberEncoding)}
    found = _find_columns(frame, list(kinds))
    if missing := [column for column, name in found.items() if name is None]:
        raise InputError(
            f"The input is missing {counted(len(missing), 'column')} that the model needs: "
            f"{listing(missing)}. Give the same kinds of table that the model was trained on."
        )
    reader = AttributeReader(frame)
    parts = thread_map(lambda c: reader.read(found[c], kinds[c], seen.get(c)), kinds)
    read = {
        column + attribute.name.removeprefix(str(found[column])): attribute
        for column, attributes in zip(kinds, parts, strict=True)
        for attribute in attributes
    }
    if unknown := [encoding.name for encoding in encodings if encoding.name not in read]:
        raise InputError(f"The model is damaged: no column gives {listing(unknown)}.")
    attributes = [read[encoding.name] for encoding in encodings]
    for encoding, attribute in zip(encodings, attributes, strict=True):
        attribute.steps.append("encoded as in training")
        if isinstance(encoding, ClassEncoding):
            encoding.recode(attribute)
    return attributes
