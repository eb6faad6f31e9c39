"""From a table to a label for each divide: by training a model, or by applying a saved one."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from fieldsteps.arrays import Codes, Flags, Floats
from fieldsteps.divides.engine.encodings import Attribute, fit_encodings
from fieldsteps.divides.engine.features import Recipe, fit_recipe
from fieldsteps.divides.engine.kmeans import Points
from fieldsteps.divides.engine.som import fit_map, grid_shape
from fieldsteps.divides.engine.somoclu import fit_with_somoclu, load_somoclu
from fieldsteps.divides.engine.sweep import Cut, Request, cut_map
from fieldsteps.divides.engine.trained_map import Placed, TrainedMap, place, train_map
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import InputError
from fieldsteps.progress import stage

#: Among fewer divides than this, the scores cannot tell groups from chance.
FEWEST_DIVIDES = 10


@dataclass(frozen=True)
class Divides:
    """A table's divides, as far as they are known. Arrays have an entry for each of its rows."""

    ids: pa.Array
    #: Rows of totals or means. They are no divides, and have no attributes.
    is_summary: Flags
    attributes: list[Attribute]
    #: Why each other column is not used.
    unused: dict[Hashable, str]
    #: Model scores and flow signatures. They are summarised by cluster, and shape none.
    outcomes: list[Attribute]

    @cached_property
    def gaps(self) -> Codes:
        """How many attributes each divide lacks."""
        return sum((np.isnan(a.values) for a in self.attributes), np.zeros(len(self.ids), np.int32))

    @cached_property
    def is_usable(self) -> Flags:
        """Whether a divide has a quarter of the attributes. With fewer, medians would decide."""
        return 4 * self.gaps <= 3 * len(self.attributes)

    @cached_property
    def columns(self) -> list[Floats]:
        """The attributes' values for the usable divides."""
        rows = slice(None) if self.is_usable.all() else self.is_usable
        return [attribute.values[rows] for attribute in self.attributes]

    def spread(self, values: NDArray, otherwise: Any) -> NDArray:
        """The usable divides' values, spread over all the rows."""
        everywhere = np.full(len(self.ids), otherwise, values.dtype)
        everywhere[self.is_usable] = values
        return everywhere


class Model(NamedTuple):
    """All that is needed to label other divides, or to cut the map anew."""

    recipe: Recipe
    map: TrainedMap
    cut: Cut
    scores: pd.DataFrame


@dataclass(frozen=True)
class Clustering:
    """A model and the divides that it labelled. Arrays cover only the usable divides."""

    divides: Divides
    model: Model
    placed: Placed
    #: Which divides are unlike anything in training. None if these are the training.
    is_unfamiliar: Flags | None = None
    #: Whether a saved map was cut into other clusters than it came with.
    is_cut_anew: bool = False

    @cached_property
    def labels(self) -> Codes:
        """Each divide's cluster, from 0."""
        return self.model.cut.label(Points(self.placed.rows), self.placed.units)

    @property
    def count(self) -> int:
        return len(self.model.cut.centres)

    @cached_property
    def members(self) -> list[NDArray[np.intp]]:
        """The divides of each cluster."""
        return [np.flatnonzero(self.labels == label) for label in range(self.count)]


def train(divides: Divides, settings: DivideSettings) -> Clustering:
    if settings.som_engine == "somoclu":
        load_somoclu()  # fails before any training
    if not divides.is_usable.any():
        raise InputError(
            "No divide has values for a quarter of the attributes. Set features to those that the "
            "same divides have."
        )
    with stage("Preparing the attributes"):
        recipe = fit_recipe(fit_encodings(divides.attributes), divides.columns, settings.components)
        rows, residuals = recipe.project(divides.columns)
    pa.default_memory_pool().release_unused()  # the columns that were read and left out
    shape = grid_shape(len(rows), settings.neurons)
    fit = partial(fit_map, shape=shape, seed=settings.seed, epochs=settings.epochs)
    if settings.som_engine == "somoclu":
        fit = partial(fit_with_somoclu, shape=shape, epochs=settings.epochs)
    trained, placed = train_map(fit, rows, residuals, settings.seed)
    request = _request(settings)
    if len(rows) < FEWEST_DIVIDES and not 1 < (request.clusters or 1) <= np.sum(trained.hits > 0):
        request = request._replace(clusters=1)
    cut, scores = cut_map(trained, rows, request)
    return Clustering(divides, Model(recipe, trained, cut, scores), placed)


def apply(divides: Divides, model: Model, settings: DivideSettings) -> Clustering:
    """Label with a saved model, cutting it anew if the settings' k or algorithm is not its own."""
    encodings, trained = model.recipe.encodings, model.map
    if not divides.is_usable.any():
        raise InputError(
            "No divide has values for the model's columns, so none can be labelled. Clear model to "
            "train on the columns that they have."
        )
    with stage("Placing the divides on the map"):
        placed = place(trained, *model.recipe.project(divides.columns))
    is_unfamiliar = placed.distances > trained.reach[placed.units]
    for encoding, values in zip(encodings, divides.columns, strict=True):
        is_unfamiliar |= encoding.is_strange(values)
    if (settings.clusters, settings.algorithm) == (len(model.cut.centres), model.cut.algorithm):
        return Clustering(divides, model, placed, is_unfamiliar)

    # The clusters must come from the training divides, whichever divides are being labelled.
    hits = np.bincount(placed.units, minlength=len(trained.hits))
    training_rows = placed.rows if np.array_equal(hits, trained.hits) else None
    model = Model(model.recipe, trained, *cut_map(trained, training_rows, _request(settings)))
    return Clustering(divides, model, placed, is_unfamiliar, is_cut_anew=True)


def _request(settings: DivideSettings) -> Request:
    algorithm = settings.algorithm or "kmeans"
    return Request(algorithm, settings.clusters, settings.max_clusters, settings.seed)
