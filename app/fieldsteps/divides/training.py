"""Training the map, and keeping what is needed to cut it later without its divides."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsteps.arrays import Codes, Floats, Integers, Singles
from fieldsteps.divides.engine.som import SelfOrganizingMap, grid_shape, sum_by_group
from fieldsteps.divides.engine.somoclu import SomocluMap
from fieldsteps.divides.settings import DivideSettings

SAMPLE_ROWS = 10_000


class TrainedMap(NamedTuple):
    #: (rows, columns, components)
    codebook: Singles
    #: For each neuron, the number of its divides and their mean (the neuron itself if none).
    hits: Integers
    means: Singles
    #: For each neuron, the distance beyond which a divide is unlike anything in training.
    reach: Singles
    #: Some training divides in random order (all, if they are few), and their neurons.
    sample: Singles
    sample_units: Codes
    #: (epoch, quantization error, topographic error), of which the last are exact.
    history: Floats


class Placed(NamedTuple):
    """Divides on a map."""

    rows: Singles
    units: Codes
    #: To the best matching unit, counting what the principal components leave out.
    distances: NDArray[np.floating]


def train_map(rows: Singles, rests: NDArray, settings: DivideSettings) -> tuple[TrainedMap, Placed]:
    """``rests`` are the rows' squared distances from the space of the components."""
    order = settled_order(rows)
    engine = SomocluMap if settings.som_engine == "somoclu" else SelfOrganizingMap
    som = engine(*grid_shape(len(rows), settings.neurons), settings.seed, settings.epochs)
    matches = som.fit(rows[order]).matches_
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    placed = Placed(rows, matches.units[back], np.sqrt(matches.distances[back] ** 2 + rests))

    means = som.codebook_.reshape(-1, rows.shape[1]).copy()
    hits = np.bincount(placed.units, minlength=len(means))
    sums = sum_by_group(rows.astype(np.float64), placed.units, len(means))
    means[hits > 0] = sums[hits > 0] / hits[hits > 0, None]
    reach = np.full(len(means), 1.5 * np.quantile(placed.distances, 0.99) + 1e-3)
    np.maximum.at(reach, placed.units, 1.01 * placed.distances)
    sample = order[np.random.default_rng(settings.seed).permutation(len(rows))[:SAMPLE_ROWS]]
    trained = TrainedMap(
        som.codebook_, hits, means, reach.astype(np.float32), rows[sample], placed.units[sample],
        som.history_,
    )  # fmt: skip
    return trained, placed


def settled_order(rows: Singles) -> NDArray[np.intp]:
    """An order of the rows by their values, so that the order of a file changes nothing."""
    return np.argsort(np.einsum("ij,j->i", rows, 1 / np.sqrt(np.arange(rows.shape[1]) + np.pi)))
