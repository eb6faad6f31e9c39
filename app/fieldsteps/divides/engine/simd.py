"""The innermost loop of the map's search and of k-means, in explicit vectors.

numba does not keep a block of sums in vector registers by itself, so this one loop is written in
LLVM's terms. LLVM fits the vectors to whichever processor runs it. After a change here, delete
``__pycache__``: numba will not notice that the kernels that use it are stale.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fieldsteps.arrays import Codes, Singles

#: Neurons compared at once: a tile.
LANES = 16
#: Rows compared at once.
BLOCK = 8

# numba supplies an intrinsic's first argument, which type checkers do not know.
_inlined: Any = intrinsic
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


def aligned(values: Singles) -> Singles:
    """A copy in which no vector straddles two cache lines."""
    space = np.empty(values.size + LANES, np.float32)
    copy = space[-space.ctypes.data % 64 // 4 :][: values.size].reshape(values.shape)
    copy[:] = values
    return copy


class Workspace(NamedTuple):
    """The arrays that :func:`scan_tiles` works in. Kernels that allocate compile slowly."""

    block: Singles
    chosen: Codes
    least: Singles
    where: Codes


def workspace(tiles: Singles) -> Workspace:
    """A workspace in which every tile is chosen."""
    return Workspace(
        block=np.empty((BLOCK, tiles.shape[1]), np.float32),
        chosen=np.arange(len(tiles) + 1, dtype=np.int32),
        least=np.empty((2, BLOCK, LANES), np.float32),
        where=np.empty((BLOCK, LANES), np.int32),
    )


@_inlined
def scan_tiles(
    _: Any, block: Any, tiles: Any, chosen: Any, count: Any, least: Any, where: Any
) -> Any:
    """Compare ``block`` (BLOCK, features) with the first ``count`` of the ``chosen`` tiles.

    ``tiles`` is (tiles, features, LANES). For each row and lane, ``least`` (2, BLOCK, LANES) gets
    the two smallest squared distances, and ``where`` (BLOCK, LANES) the first tile that gave the
    smallest. Arrays are contiguous, of float32 or int32.
    """
    return types.void(block, tiles, chosen, types.intp, least, where), _generate_scan


@_inlined
def lowest_lane(_: Any, least: Any, row: Any) -> Any:
    """The first lane that holds the smallest of ``least[0, row]``."""
    return types.intp(least, types.intp), _generate_lowest


def _generate_lowest(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    least = context.make_array(signature.args[0])(context, builder, values[0])
    # Floats that are not negative sort in the same order as their bits do when read as integers,
    # and the smallest integer is quicker to find.
    bits = builder.load(_vector_at(builder, least, values[1], _INTEGERS), align=4)
    minimum = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(_INTEGERS.element, [_INTEGERS]),
        f"llvm.vector.reduce.umin.v{LANES}i32",
    )
    lowest = _in_every_lane(builder, builder.call(minimum, [bits]), _INTEGERS)
    mask = builder.bitcast(builder.icmp_unsigned("==", bits, lowest), ir.IntType(LANES))
    return builder.zext(builder.cttz(mask, cgutils.false_bit), values[1].type)


def _generate_scan(context: Any, builder: Any, signature: Any, values: Any) -> None:
    block, tiles, chosen, least, where = (
        context.make_array(signature.args[n])(context, builder, values[n]) for n in (0, 1, 2, 4, 5)
    )
    features = builder.extract_value(block.shape, 1)
    number = features.type

    vector_at, in_every_lane = partial(_vector_at, builder), partial(_in_every_lane, builder)

    def smaller(a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), a, b)

    def variables(start: Any) -> list[Any]:
        return [cgutils.alloca_once_value(builder, start) for _ in range(BLOCK)]

    far = _FLOATS([float("inf")] * LANES)
    best, second, best_tile = variables(far), variables(far), variables(_INTEGERS(None))
    with cgutils.for_range(builder, values[3]) as turn:
        tile = builder.load(builder.gep(chosen.data, [turn.index]))
        start = builder.mul(builder.sext(tile, number), features)
        sums = variables(_FLOATS(None))
        with cgutils.for_range(builder, features) as feature:
            neurons = builder.load(vector_at(tiles, builder.add(start, feature.index)), align=4)
            for row, total in enumerate(sums):
                cell = builder.add(builder.mul(number(row), features), feature.index)
                value = in_every_lane(builder.load(builder.gep(block.data, [cell])), _FLOATS)
                step = builder.fsub(neurons, value)
                square = builder.fmul(step, step, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), square, flags=["contract"]), total)
        tile = in_every_lane(tile, _INTEGERS)
        for row in range(BLOCK):
            new, old = builder.load(sums[row]), builder.load(best[row])
            wins = builder.fcmp_ordered("<", new, old)
            loser = builder.select(wins, old, new)
            builder.store(smaller(loser, builder.load(second[row])), second[row])
            builder.store(builder.select(wins, new, old), best[row])
            builder.store(builder.select(wins, tile, builder.load(best_tile[row])), best_tile[row])
    for row, variable in enumerate(best + second):
        builder.store(builder.load(variable), vector_at(least, number(row)), align=4)
    for row, variable in enumerate(best_tile):
        builder.store(builder.load(variable), vector_at(where, number(row), _INTEGERS), align=4)


def _vector_at(builder: Any, array: Any, position: Any, kind: Any = _FLOATS) -> Any:
    return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [position])


def _in_every_lane(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), value, _INTEGERS.element(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))
