"""Finding each row's best matching unit without looking at most of the map.

Given a hint c for the row x, a neuron w can be nearer than c only if ``|w − c| ≤ 2 |x − c|``, by
the triangle inequality. The map is cut into tiles of 4 × 4 neurons, and a tile is skipped when all
of it is too far from the hint. Rows are visited by hint, so that a block shares most of its tiles.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsteps.compiled import kernel
from fieldsteps.divides.lanes import BLOCK, LANES, scan_tiles
from fieldsteps.threads import thread_map

Floats = NDArray[np.float32]
Units = NDArray[np.int32]

_SIDE = 4
#: Used in place of the exact factor of 2 while training. It finds over 99.5% of the best units.
_TRAINING_REACH = 1.3
_ROWS_PER_JOB = 4096


class Matches(NamedTuple):
    #: Each row's best matching unit, numbered along the map's rows.
    units: Units
    distances: Floats
    second_distances: Floats
    #: Whether the second best unit is not one of the eight around the best.
    folded: NDArray[np.bool_]

    @property
    def quantization_error(self) -> float:
        return float(self.distances.mean(dtype=np.float64))

    @property
    def topographic_error(self) -> float:
        return float(self.folded.mean())


def match_roughly(rows: Floats, codebook: Floats, hints: Units | None = None) -> Matches:
    """Nearly every row's best unit. ``hints`` are units that were best not long ago."""
    if hints is None:
        hints = _first_hints(rows, codebook)
    distances = np.empty(len(rows), np.float32)
    _measure(rows, codebook.reshape(-1, rows.shape[1]), hints, distances)
    return _search(rows, codebook, hints, _TRAINING_REACH * distances)


def match_exactly(rows: Floats, codebook: Floats, hints: Units | None = None) -> Matches:
    """Every row's best and second best units. Hints change only the speed, even among ties."""
    rough = match_roughly(rows, codebook, hints)
    # The margin covers rounding.
    return _search(rows, codebook, rough.units, 1.001 * (rough.distances + rough.second_distances))


def _first_hints(rows: Floats, codebook: Floats) -> Units:
    """The best of one neuron from each tile."""
    height, width, features = codebook.shape
    units = np.arange(height * width, dtype=np.int32).reshape(height, width)
    few = units[min(1, height - 1) :: _SIDE, min(1, width - 1) :: _SIDE]
    anywhere = np.zeros(len(rows), np.int32), np.full(len(rows), np.inf, np.float32)
    return few.ravel()[_search(rows, codebook.reshape(-1, features)[few], *anywhere).units]


def _search(rows: Floats, codebook: Floats, hints: Units, radii: Floats) -> Matches:
    """Search, for each row, at least the neurons within its radius of its hint."""
    height, width, features = codebook.shape
    neurons = codebook.reshape(-1, features)
    members = _tile_members(height, width)
    padded = np.vstack([neurons, np.full((1, features), np.inf, np.float32)])[members]
    tiles = _aligned(padded.transpose(0, 2, 1))
    # Here each lane is another tile, so that a scan gives the distances to 16 whole tiles.
    across = _aligned(padded.reshape(-1, LANES, LANES, features).transpose(0, 2, 3, 1))
    across = across.reshape(tiles.shape)

    # Sorting (hint, rough radius, row) as one number is several times faster than argsort.
    keys = (hints.astype(np.uint32) << 16 | radii.view(np.uint32) >> 16).astype(np.uint64)
    keys = keys << 32 | np.arange(len(rows), dtype=np.uint64)
    keys.sort()
    order = keys.astype(np.int32)

    units, seconds = np.empty((2, len(rows)), np.int32)
    distances = np.empty((2, len(rows)), np.float32)

    def run(start: int) -> None:
        job = order[start : start + _ROWS_PER_JOB]
        own = hints[job]
        is_new = np.concatenate([[True], own[1:] != own[:-1]])
        gaps = np.empty((np.count_nonzero(is_new), len(tiles)), np.float32)
        _measure_gaps(neurons[own[is_new]], across, gaps, *_workspace(tiles))
        slots = is_new.cumsum() - 1
        _search_rows(
            rows, job, slots, radii[job] ** 2, gaps, tiles, members, units, seconds, distances,
            np.empty(len(tiles), np.bool_), *_workspace(tiles),
        )  # fmt: skip

    thread_map(run, range(0, len(rows), _ROWS_PER_JOB))
    apart = np.maximum(abs(units // width - seconds // width), abs(units % width - seconds % width))
    return Matches(units, distances[0], distances[1], (apart > 1) | (seconds < 0))


def _tile_members(height: int, width: int) -> Units:
    """The units of each tile, filled out with −1 to whole tiles and to a multiple of 16 tiles."""
    units = np.arange(height * width, dtype=np.int32).reshape(height, width)
    units = np.pad(units, [(0, -height % _SIDE), (0, -width % _SIDE)], constant_values=-1)
    tiles = units.reshape(len(units) // _SIDE, _SIDE, -1, _SIDE).swapaxes(1, 2).reshape(-1, LANES)
    return np.pad(tiles, [(0, -len(tiles) % LANES), (0, 0)], constant_values=-1)


def _aligned(values: Floats) -> Floats:
    """A copy in which no vector straddles two cache lines."""
    space = np.empty(values.size + LANES, np.float32)
    copy = space[-space.ctypes.data % 64 // 4 :][: values.size].reshape(values.shape)
    copy[:] = values
    return copy


def _workspace(tiles: Floats) -> tuple[Floats, Units, Floats, Units]:
    """Arrays for ``scan_tiles``. Kernels that allocate nothing compile much faster."""
    return (
        np.empty((BLOCK, tiles.shape[1]), np.float32),
        np.empty(len(tiles) + 1, np.int32),
        np.empty((2, BLOCK, LANES), np.float32),
        np.empty((BLOCK, LANES), np.int32),
    )


@kernel(fastmath={"reassoc", "contract"})
def _measure(rows: Floats, neurons: Floats, units: Units, distances: Floats) -> None:
    for row in range(len(rows)):
        total = np.float32(0)
        for feature in range(rows.shape[1]):
            step = rows[row, feature] - neurons[units[row], feature]
            total += step * step
        distances[row] = np.sqrt(total)


@kernel
def _measure_gaps(
    neurons: Floats, across: Floats, gaps: Floats,
    block: Floats, chosen: Units, least: Floats, where: Units,
) -> None:  # fmt: skip
    """The squared distance from each of these neurons to the nearest neuron of every tile."""
    for start in range(0, len(neurons), BLOCK):
        size = min(BLOCK, len(neurons) - start)
        for row in range(size):
            for feature in range(neurons.shape[1]):
                block[row, feature] = neurons[start + row, feature]
        for first in range(0, len(across), LANES):
            for lane in range(LANES):
                chosen[lane] = first + lane
            scan_tiles(block, across, chosen, LANES, least, where)
            for row in range(size):
                for lane in range(LANES):
                    gaps[start + row, first + lane] = least[0, row, lane]


@kernel
def _search_rows(
    rows: Floats, job: Units, slots: NDArray[np.intp], limits: Floats, gaps: Floats,
    tiles: Floats, members: Units, units: Units, seconds: Units, distances: Floats,
    wanted: NDArray[np.bool_], block: Floats, chosen: Units, least: Floats, where: Units,
) -> None:  # fmt: skip
    for start in range(0, len(job), BLOCK):
        size = min(BLOCK, len(job) - start)
        for tile in range(len(tiles)):
            wanted[tile] = False
        for row in range(size):
            source, slot, limit = job[start + row], slots[start + row], limits[start + row]
            for feature in range(rows.shape[1]):
                block[row, feature] = rows[source, feature]
            for tile in range(len(tiles)):
                wanted[tile] |= gaps[slot, tile] <= limit
        count = 0
        for tile in range(len(tiles)):
            chosen[count] = tile
            count += wanted[tile]
        scan_tiles(block, tiles, chosen, count, least, where)

        for row in range(size):
            best, second = np.float32(np.inf), np.float32(np.inf)
            best_lane = second_lane = 0
            for lane in range(LANES):
                distance = least[0, row, lane]
                if distance < best:
                    best, best_lane, second, second_lane = distance, lane, best, best_lane
                elif distance < second:
                    second, second_lane = distance, lane
            target = job[start + row]
            units[target] = members[where[row, best_lane], best_lane]
            seconds[target] = members[where[row, second_lane], second_lane]
            if least[1, row, best_lane] < second:
                # The same lane of another tile, which is never a neighbour.
                second, seconds[target] = least[1, row, best_lane], -1
            distances[0, target], distances[1, target] = np.sqrt(best), np.sqrt(second)
