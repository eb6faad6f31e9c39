"""Finding each row's best matching unit without looking at most of the map.

A row's hint is a neuron that is probably near it, such as its best unit in the last epoch. Given a
hint c for the row x, a neuron w can be nearer than c only if ``|w − c| ≤ 2 |x − c|``, by the
triangle inequality. The map is cut into tiles of 4 × 4 neurons, and a tile is skipped when all of
it is too far from the hint. Rows are visited by hint, so that a block shares most of its tiles.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldsteps.arrays import Codes, Singles
from fieldsteps.compiled import kernel
from fieldsteps.divides.engine.simd import (
    BLOCK,
    LANES,
    Workspace,
    aligned,
    lowest_lane,
    scan_tiles,
    workspace,
)
from fieldsteps.threads import thread_map

_SIDE = 4
#: Used in place of the exact factor of 2 while training. It finds about 99.6% of the best units.
_TRAINING_REACH = 1.3
_ROWS_PER_JOB = 4096


class Matches(NamedTuple):
    #: Each row's best matching unit, numbered along the map's rows.
    units: Codes
    #: The second best, or −1 for one that is known only not to touch the best.
    seconds: Codes
    distances: Singles
    second_distances: Singles
    map_width: int

    def on_grid(self) -> Codes:
        """The best units as (row, column)."""
        return np.column_stack(np.divmod(self.units, self.map_width))

    def errors(self) -> tuple[float, float]:
        """The quantization error and the topographic error."""
        best, second = (np.divmod(units, self.map_width) for units in (self.units, self.seconds))
        is_apart = (abs(np.subtract(best, second)) > 1).any(axis=0) | (self.seconds < 0)
        return float(self.distances.mean(dtype=np.float64)), float(is_apart.mean())


class _Job(NamedTuple):
    """Rows that are sorted by their hints."""

    rows: Singles
    #: The squared radius to search around each row's hint.
    limits: Singles
    #: For each hint, the squared distance to each tile; and which line of that is each row's.
    gaps: Singles
    gap_lines: NDArray[np.intp]
    #: To be filled in: each row's two best units, and their squared distances.
    found: Codes
    squares: Singles


def match_roughly(rows: Singles, codebook: Singles, hints: Codes | None = None) -> Matches:
    """Nearly every row's best unit. ``hints`` are units that were best not long ago."""
    if hints is None:
        hints = _first_hints(rows, codebook)
    distances = np.empty(len(rows), np.float32)
    _measure(rows, codebook.reshape(-1, rows.shape[1]), hints, distances)
    return _search(rows, codebook, hints, _TRAINING_REACH * distances)


def match_exactly(rows: Singles, codebook: Singles, hints: Codes | None = None) -> Matches:
    """Every row's best and second best units. Hints change only the speed, even among ties."""
    rough = match_roughly(rows, codebook, hints)
    # Neither of the two best can be further from the hint than this. The 0.1% covers rounding.
    return _search(rows, codebook, rough.units, 1.001 * (rough.distances + rough.second_distances))


def match_densely(rows: Singles, codebook: Singles) -> Matches:
    """The exact answer without pruning, which is quicker for a few rows or a small map."""
    hints, radii = np.zeros(len(rows), np.int32), np.full(len(rows), np.inf, np.float32)
    return _search(rows, codebook, hints, radii)


def _first_hints(rows: Singles, codebook: Singles) -> Codes:
    """The best of one neuron from each tile."""
    height, width, features = codebook.shape
    units = np.arange(height * width, dtype=np.int32).reshape(height, width)
    few = units[min(1, height - 1) :: _SIDE, min(1, width - 1) :: _SIDE]
    return few.ravel()[match_densely(rows, codebook.reshape(-1, features)[few]).units]


def _search(rows: Singles, codebook: Singles, hints: Codes, radii: Singles) -> Matches:
    """Search, for each row, at least the neurons within its radius of its hint."""
    height, width, features = codebook.shape
    neurons = codebook.reshape(-1, features)
    members = _tile_members(height, width)
    padded = np.vstack([neurons, np.full((1, features), np.inf, np.float32)])[members]
    tiles = aligned(padded.transpose(0, 2, 1))
    # Here each lane is another tile, so that a scan gives the distances to 16 whole tiles.
    across = aligned(padded.reshape(-1, LANES, LANES, features).transpose(0, 2, 3, 1))
    across = across.reshape(tiles.shape)

    # Sorting (hint, rough radius, row) as one number is several times faster than argsort.
    upper = hints.astype(np.uint32) << 16 | radii.view(np.uint32) >> 16
    keys = upper.astype(np.uint64) << 32 | np.arange(len(rows), dtype=np.uint64)
    keys.sort()
    order = keys.astype(np.int32)

    found = np.empty((len(rows), 2), np.int32)
    squares = np.empty((len(rows), 2), np.float32)

    def run(start: int) -> None:
        some = order[start : start + _ROWS_PER_JOB]
        own = (keys[start : start + _ROWS_PER_JOB] >> 48).astype(np.intp)
        is_new = np.concatenate([[True], own[1:] != own[:-1]])
        gaps = np.empty((np.count_nonzero(is_new), len(tiles)), np.float32)
        _measure_gaps(neurons[own[is_new]], across, gaps, workspace(tiles))
        # Copying the rows together first is quicker than fetching each inside the search.
        job = _Job(
            rows=rows.take(some, axis=0),
            limits=radii.take(some) ** 2,
            gaps=gaps,
            gap_lines=is_new.cumsum() - 1,
            found=np.empty((len(some), 2), np.int32),
            squares=np.empty((len(some), 2), np.float32),
        )
        _search_rows(job, tiles, members, np.empty(len(tiles), np.uint8), workspace(tiles))
        # Each pair of 32-bit values is moved as one of 64 bits.
        found.view(np.int64).put(some, job.found.view(np.int64))
        squares.view(np.int64).put(some, job.squares.view(np.int64))

    thread_map(run, range(0, len(rows), _ROWS_PER_JOB))
    distances = np.sqrt(squares)
    return Matches(found[:, 0].copy(), found[:, 1], distances[:, 0], distances[:, 1], width)


def _tile_members(height: int, width: int) -> Codes:
    """The units of each tile, filled out with −1 to whole tiles and to a multiple of 16 tiles."""
    units = np.arange(height * width, dtype=np.int32).reshape(height, width)
    units = np.pad(units, [(0, -height % _SIDE), (0, -width % _SIDE)], constant_values=-1)
    tiles = units.reshape(len(units) // _SIDE, _SIDE, -1, _SIDE).swapaxes(1, 2).reshape(-1, LANES)
    return np.pad(tiles, [(0, -len(tiles) % LANES), (0, 0)], constant_values=-1)


@kernel(fastmath={"reassoc", "contract"})
def _measure(rows: Singles, neurons: Singles, units: Codes, distances: Singles) -> None:
    for row in range(len(rows)):
        total = np.float32(0)
        for feature in range(rows.shape[1]):
            step = rows[row, feature] - neurons[units[row], feature]
            total += step * step
        distances[row] = np.sqrt(total)


@kernel
def _measure_gaps(neurons: Singles, across: Singles, gaps: Singles, work: Workspace) -> None:
    """The squared distance from each of these neurons to the nearest neuron of every tile."""
    block, chosen, least, where = work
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
    job: _Job, tiles: Singles, members: Codes, wanted: NDArray[np.uint8], work: Workspace
) -> None:
    """Compare each block of rows with the tiles that are within the limit of any of them."""
    rows, limits, gaps, gap_lines, found, squares = job
    block, chosen, least, where = work
    for start in range(0, len(rows), BLOCK):
        size = min(BLOCK, len(rows) - start)
        for tile in range(len(tiles)):
            wanted[tile] = 0
        limit = np.float32(0)
        for row in range(size):
            for feature in range(rows.shape[1]):
                block[row, feature] = rows[start + row, feature]
            limit = max(limit, limits[start + row])
            if row == size - 1 or gap_lines[start + row] != gap_lines[start + row + 1]:
                own_gaps = gaps[gap_lines[start + row]]
                for tile in range(len(tiles)):
                    wanted[tile] |= np.uint8(own_gaps[tile] <= limit)
                limit = np.float32(0)
        count = np.uint64(0)
        for tile in range(len(tiles)):
            chosen[count] = tile
            count += wanted[tile]
        scan_tiles(block, tiles, chosen, count, least, where)

        for row in range(size):
            lane = lowest_lane(least, row)
            found[start + row, 0] = members[where[row, lane], lane]
            squares[start + row, 0] = least[0, row, lane]
            # The runner-up in this lane has the same place in another tile, so it is at least four
            # neurons from the best. If it comes second overall, −1 below says that they are apart.
            least[0, row, lane] = least[1, row, lane]
        for row in range(size):
            lane = lowest_lane(least, row)
            unit = members[where[row, lane], lane]
            found[start + row, 1] = -1 if unit == found[start + row, 0] else unit
            squares[start + row, 1] = least[0, row, lane]
