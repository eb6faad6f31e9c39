"""Training the map, and keeping what is needed to cut it later without its divides."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsteps.arrays import Codes, Floats, Integers, Singles
from fieldsteps.divides.engine.best_match import match_exactly
from fieldsteps.divides.engine.som import FittedMap

#: How many training divides a map keeps, to score and refine its clusters on.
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


def train_map(
    fit: Callable[[Singles], FittedMap], rows: Singles, residuals: Floats, seed: int
) -> tuple[TrainedMap, Placed]:
    """Fit a map. ``residuals`` are the rows' squared distances from the components' space."""
    order = order_by_value(rows)
    codebook, matches, history = fit(rows[order])
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    placed = Placed(rows, matches.units[back], np.sqrt(matches.distances[back] ** 2 + residuals))

    means = codebook.reshape(-1, rows.shape[1]).copy()
    hits = np.bincount(placed.units, minlength=len(means))
    sums = np.column_stack([np.bincount(placed.units, each, len(means)) for each in rows.T])
    means[hits > 0] = sums[hits > 0] / hits[hits > 0, None]
    # The reach covers every training divide, and in the tests over 98% of similar ones.
    reach = np.full(len(means), 1.5 * np.quantile(placed.distances, 0.99) + 1e-3)
    np.maximum.at(reach, placed.units, 1.01 * placed.distances)
    sample = order[np.random.default_rng(seed).permutation(len(rows))[:SAMPLE_ROWS]]
    trained = TrainedMap(
        codebook=codebook,
        hits=hits,
        means=means,
        reach=reach.astype(np.float32),
        sample=rows[sample],
        sample_units=placed.units[sample],
        history=history,
    )
    return trained, placed


def place(trained: TrainedMap, rows: Singles, residuals: Floats) -> Placed:
    """Put other divides on a trained map."""
    matches = match_exactly(rows, trained.codebook)
    return Placed(rows, matches.units, np.sqrt(matches.distances**2 + residuals))


def order_by_value(rows: Singles) -> NDArray[np.intp]:
    """An order of the rows by their values, so that the order of a file changes nothing."""
    # With irrational weights, rows that differ almost never have the same sum.
    weights = 1 / np.sqrt(np.arange(rows.shape[1]) + np.pi)
    return np.argsort(np.einsum("ij,j->i", rows, weights))
