"""A batch self-organizing map (Kohonen) on a rectangular, planar grid.

An epoch sums the rows of each neuron and smooths those sums over the grid. The map starts small, on
the plane of the first two principal components, and doubles until it has its size. That orders it
as a wide neighbourhood would, for a fraction of the work.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from fieldsteps.arrays import Codes, Floats, Singles
from fieldsteps.divides.engine.best_match import (
    Matches,
    match_densely,
    match_exactly,
    match_roughly,
)
from fieldsteps.divides.engine.kmeans import sum_by_group
from fieldsteps.progress import stage

# These constants and those of the schedule were tuned on 100,000 real divides, to match both errors
# of 500 plain epochs on a 100 × 100 map in the least time (benchmarks.divides engines).
#: The map starts with no side longer than this.
_SMALLEST_SIDE = 16
#: No epoch uses fewer rows, if there are that many.
_FEWEST_ROWS = 20_000
#: Errors during training are measured on this many rows.
_MONITORED_ROWS = 2000
#: Going this far along each batch update converges in far fewer epochs.
_OVERSHOOT = 1.8


class _Epoch(NamedTuple):
    shape: tuple[int, int]
    #: The Gaussian neighbourhood's σ in neurons or, when finishing, the weight of four neighbours.
    width: float
    finishing: bool
    #: The size of its sample. A wide neighbourhood pools many neurons' rows, so it needs few.
    rows_per_neuron: float
    step: float


class FittedMap(NamedTuple):
    #: (rows, columns, features)
    codebook: Singles
    #: The training samples' exact best matching units.
    matches: Matches
    #: (epoch, quantization error, topographic error), of which the last are exact.
    history: Floats

    @classmethod
    def of(
        cls, samples: Singles, codebook: Singles, history: ArrayLike, hints: Codes | None
    ) -> Self:
        """Measure a trained codebook. ``hints`` are the samples' latest units, if known."""
        matches, errors = match_exactly(samples, codebook, hints), np.array(history)
        errors[-1, 1:] = matches.errors()
        return cls(codebook, matches, errors)


def fit_map(samples: Singles, shape: tuple[int, int], seed: int, epochs: int | None) -> FittedMap:
    """Train a grid of this shape on (samples, features). The seed picks the early samples."""
    shuffled = np.random.default_rng(seed).permutation(len(samples))
    schedule = _schedule(shape, epochs)
    codebook = principal_plane(samples[shuffled[:_FEWEST_ROWS]], schedule[0].shape)
    used, monitored = samples[:0], samples[shuffled[:_MONITORED_ROWS]]
    hints, history = None, list[tuple[float, ...]]()
    with stage("Training the map", len(schedule)) as advance:
        for number, epoch in enumerate(schedule, 1):
            enough = max(_FEWEST_ROWS, epoch.rows_per_neuron * epoch.shape[0] * epoch.shape[1])
            count = int(min(len(samples), enough))
            if count != len(used) or epoch.shape != codebook.shape[:2]:
                used = samples if count == len(samples) else samples[np.sort(shuffled[:count])]
                codebook, hints = _resized(codebook, epoch.shape), None
            hints = match_roughly(used, codebook, hints).units
            codebook = _updated(codebook, used, hints, epoch)
            history.append((number, *match_densely(monitored, codebook).errors()))
            advance(1)
    return FittedMap.of(samples, codebook, history, hints)


def grid_shape(samples: int, neurons: int | None = None) -> tuple[int, int]:
    """A grid near to square with at least ``neurons``, or else one that suits the samples."""
    if neurons is None:
        # Over 5√n neurons, the usual rule, or one for 50 samples up to 100 × 100 if that is more.
        side = max(int((5 * samples**0.5) ** 0.5) + 1, min(100, round((samples / 50) ** 0.5)))
        return side, side
    heights = range(int(neurons**0.5), int(np.ceil((neurons / 2) ** 0.5)) - 1, -1)
    height = min(heights, key=lambda height: -neurons % height)
    return height, -(-neurons // height)


def principal_plane(samples: Singles, shape: tuple[int, int]) -> Singles:
    """A flat codebook over the first two principal components, the first on the longer side."""
    centre = samples.mean(axis=0, dtype=np.float64)
    centred = samples - centre
    variances, axes = np.linalg.eigh(np.einsum("ij,ik->jk", centred, centred) / len(samples))
    spans = (axes * np.sqrt(variances.clip(0))).T[::-1]
    first, second = spans[0], spans[1] if len(spans) > 1 else 0 * spans[0]
    down, along = (first, second) if shape[0] > shape[1] else (second, first)
    y, x = (np.linspace(-1, 1, side) for side in shape)
    return (centre + y[:, None, None] * down + x[:, None] * along).astype(np.float32)


def _schedule(shape: tuple[int, int], epochs: int | None) -> list[_Epoch]:
    shapes = [shape]
    while max(shapes[0]) > _SMALLEST_SIDE:
        shapes.insert(0, (-(-shapes[0][0] // 2), -(-shapes[0][1] // 2)))
    # The last width trades one error against the other. Small maps can afford a wider one.
    last_weight = float(np.interp(max(shape), [30, 100], [0.225, 0.173]))
    # Each phase: its grid, its usual epochs, and its first and last widths.
    phases = [(grid, 25, 1.6, 0.8) for grid in shapes[:-1]]
    phases += [(shape, 20, 1.6, 0.8), (shape, 15, 0.5, last_weight)]
    phases[0] = (shapes[0], 30, max(1.0, max(shapes[0]) / 4), phases[0][3])
    ends = np.cumsum([phase[1] for phase in phases])
    if epochs is not None:
        ends = np.append(ends[:-1] * epochs // ends[-1], epochs)

    schedule = []
    for phase, count in zip(phases, np.diff(ends, prepend=0), strict=True):
        grid, _, first, last = phase
        finishing = phase is phases[-1]
        for number, width in enumerate(np.geomspace(last, first, count)[::-1]):
            sample = 16 if not finishing else 30 if number < count * 2 // 3 else np.inf
            # A map that has just grown takes a plain step, and so does the very last epoch.
            is_plain = number == count - 1 if finishing else number == 0
            step = 1 if is_plain else _OVERSHOOT
            schedule.append(_Epoch(grid, width, finishing, sample, step))
    return schedule


def _resized(codebook: Singles, shape: tuple[int, int]) -> Singles:
    for axis, side in enumerate(shape):
        places = np.linspace(0, codebook.shape[axis] - 1, side)
        share = np.expand_dims(places % 1, (1 - axis, 2)).astype(np.float32)
        low, high = (codebook.take(way(places).astype(int), axis) for way in (np.floor, np.ceil))
        codebook = low + share * (high - low)
    return codebook


def _updated(codebook: Singles, rows: Singles, units: Codes, epoch: _Epoch) -> Singles:
    neurons = epoch.shape[0] * epoch.shape[1]
    sums = _smoothed(sum_by_group(rows, units, neurons).reshape(codebook.shape), epoch)
    hits = np.bincount(units, minlength=neurons).astype(np.float32)
    weights = _smoothed(hits.reshape(*epoch.shape, 1), epoch)
    # A neuron with no rows near it stays where it is.
    targets = np.divide(sums, weights, out=codebook.copy(), where=weights > 1e-12)
    return codebook + np.float32(epoch.step) * (targets - codebook)


def _smoothed(grid: Singles, epoch: _Epoch) -> Singles:
    if not epoch.finishing:
        return ndimage.gaussian_filter(grid, (epoch.width, epoch.width, 0), mode="constant")
    # Leaving out the diagonals lowers the quantization error at less cost to the topology.
    weights = [epoch.width, 0.5, epoch.width]
    down, along = (ndimage.correlate1d(grid, weights, axis, mode="constant") for axis in (0, 1))
    return down + along
