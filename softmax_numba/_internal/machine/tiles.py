"""Matrix products and transposes for blocks that are already in cache."""

from itertools import product
from typing import NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compile import Reals, routine
from .simd import (
    CONTRACT,
    I32,
    POINTER,
    VECTOR_REGISTERS,
    Ir,
    Typed,
    Vector,
    address,
    at,
    emit_broadcast,
    emit_load,
    emit_prefetch,
    emit_store,
    lanes,
    least,
    load,
    load_some,
    store,
    total,
    zeros,
)
from .unstable import alloca_once_value, for_range, unpack_tuple

# A tile's sums, one row of B and one value of A together fill the registers.
TILE_HEIGHT = 6
_WIDTHS = (4, 2, 1) if VECTOR_REGISTERS == 32 else (2, 1)  # in vectors
_WIDEST = _WIDTHS[0]
_STRIP = 2 * TILE_HEIGHT  # rows of a triangle done at a time


class Strided(NamedTuple):
    """A matrix whose entry (i, j) is `row` * i + `column` * j places past `start`."""

    start: Reals
    row: int
    column: int


class Ahead(NamedTuple):
    """Memory to fetch into the cache during a product, so that memory does not stand idle."""

    address: int
    n_bytes: int


def _emit_tile(builder: Ir, vector: Vector, n_vectors: int, operands: Ir) -> None:
    """C += A @ B, on up to `TILE_HEIGHT` rows and `n_vectors` vectors, summed in registers."""
    C, c_row, A, a_row, a_column, B, b_row, height, depth, upcoming, fetch_stride = operands
    word = height.type

    def past(base: Ir, step: Ir, count: Ir) -> Ir:
        return builder.gep(base, [builder.mul(step, count)], source_etype=vector.element)

    cells = product(range(TILE_HEIGHT), range(n_vectors))
    sums = {cell: alloca_once_value(builder, vector.ir(None)) for cell in cells}
    # One shape serves every height: rows past the last repeat the first, and are not stored.
    exists = [builder.icmp_signed("<", word(row), height) for row in range(TILE_HEIGHT)]
    rows = [past(A, a_row, builder.select(e, word(r), word(0))) for r, e in enumerate(exists)]
    with for_range(builder, depth) as loop:
        ahead = builder.add(upcoming, builder.mul(fetch_stride, loop.index))
        emit_prefetch(builder, builder.inttoptr(ahead, POINTER), level=2)
        b = past(B, b_row, loop.index)
        right = [
            emit_load(builder, past(b, word(v), word(vector.lanes)), vector.ir)
            for v in range(n_vectors)
        ]
        for row, start in enumerate(rows):
            left = emit_load(builder, past(start, a_column, loop.index), vector.element)
            left = emit_broadcast(builder, left, vector.lanes)
            for v in range(n_vectors):
                term = builder.fmul(left, right[v], flags=CONTRACT)
                running = emit_load(builder, sums[row, v], vector.ir)
                builder.store(builder.fadd(running, term, flags=CONTRACT), sums[row, v])
    for row in range(TILE_HEIGHT):
        with builder.if_then(exists[row], likely=True):
            for v in range(n_vectors):
                target = past(past(C, c_row, word(row)), word(v), word(vector.lanes))
                both = [emit_load(builder, source, vector.ir) for source in (target, sums[row, v])]
                emit_store(builder, target, builder.fadd(*both))


@intrinsic
def _add_tile(_: Typed, n_vectors: Typed, operands: Typed) -> Typed:
    """Jump to the unrolled loop for one width."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> None:
        values = unpack_tuple(builder, args[1])
        done = builder.append_basic_block()
        switch = builder.switch(args[0], done)
        for width in _WIDTHS:
            case = builder.append_basic_block()
            switch.add_case(width, case)
            builder.position_at_end(case)
            _emit_tile(builder, Vector(operands[0].dtype), width, values)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.intp, operands), emit


@routine
def add_product(
    C: Strided, A: Strided, B: Strided, height: int, width: int, depth: int, ahead: Ahead
) -> None:
    """C += A @ B, where C is (height, width). The rows of B and C are whole, contiguous vectors."""
    n_lanes = lanes(B.start)
    n_tiles = (height // TILE_HEIGHT + 1) * ((width - 1) // (_WIDEST * n_lanes) + 1)
    # Each step of each tile fetches one address, and together they cover `ahead`.
    upcoming = ahead.address
    fetch_stride = ahead.n_bytes // (n_tiles * depth + 1) + least(ahead.n_bytes, 1)
    column = 0
    n_vectors = _WIDEST
    while column < width:
        while width - column <= (n_vectors - 1) * n_lanes:
            n_vectors //= 2
        b = at(B.start, column)
        for row in range(0, height, TILE_HEIGHT):
            c = at(C.start, row * C.row + column)
            a = at(A.start, row * A.row)
            n_left = height - row
            tile = c, C.row, a, A.row, A.column, b, B.row, n_left, depth, upcoming, fetch_stride
            _add_tile(n_vectors, tile)
            upcoming += fetch_stride * depth
        column += n_vectors * n_lanes


@routine
def add_triangle(C: Strided, A: Strided, B: Strided, size: int, depth: int) -> None:
    """The lower half of C += A @ B. What lies above the diagonal is spoiled."""
    nothing = Ahead(address(B.start), 0)
    for row in range(0, size, _STRIP):
        height = least(_STRIP, size - row)
        c = Strided(at(C.start, row * C.row), C.row, C.column)
        a = Strided(at(A.start, row * A.row), A.row, A.column)
        add_product(c, a, B, height, row + height, depth, nothing)


@intrinsic
def _transpose_square(
    _: Typed, source: Typed, source_stride: Typed, target: Typed, target_stride: Typed
) -> Typed:
    """Transpose a square one vector wide, in registers."""
    vector = Vector(source.dtype)
    size = vector.lanes

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> None:
        def row(base: Ir, stride: Ir, index: int) -> Ir:
            offset = builder.mul(stride, stride.type(index))
            return builder.gep(base, [offset], source_etype=vector.element)

        rows = [emit_load(builder, row(args[0], args[1], i), vector.ir) for i in range(size)]
        # Each round exchanges one bit of the row number with that bit of the column number.
        for bit in (1 << power for power in range(size.bit_length() - 1)):
            low = [size + j - bit if j & bit else j for j in range(size)]
            high = [size + j if j & bit else j + bit for j in range(size)]
            for i in (i for i in range(size) if not i & bit):
                rows[i], rows[i + bit] = [
                    builder.shuffle_vector(rows[i], rows[i + bit], ir.VectorType(I32, size)(pick))
                    for pick in (low, high)
                ]
        for i, value in enumerate(rows):
            emit_store(builder, row(args[2], args[3], i), value)

    return types.void(source, types.intp, target, types.intp), emit


@routine
def transpose(
    source: Reals, source_stride: int, target: Reals, target_stride: int, height: int, width: int
) -> None:
    """target = source.T, where the source is (height, width). Both are padded to whole vectors."""
    for i in range(0, height, lanes(source)):
        for j in range(0, width, lanes(source)):
            square = at(source, i * source_stride + j)
            mirrored = at(target, j * target_stride + i)
            _transpose_square(square, source_stride, mirrored, target_stride)


@routine
def clear(target: Reals, count: int) -> None:
    """Zero `count` values, rounded up to whole vectors."""
    for i in range(0, count, lanes(target)):
        store(at(target, i), zeros(target))


@routine
def dot(x: Reals, y: Reals, count: int) -> float:
    """Return x . y. Two running sums let one addition start before the last has ended."""
    even = zeros(x)
    odd = zeros(x)
    for i in range(0, count, 2 * lanes(x)):
        j = i + lanes(x)
        even += load_some(at(x, i), count - i, x) * load_some(at(y, i), count - i, x)
        odd += load_some(at(x, j), count - j, x) * load_some(at(y, j), count - j, x)
    return total(even + odd)


@routine
def add_multiple(y: Reals, factor: float, x: Reals, count: int) -> None:
    """y += factor * x. y is padded by a vector, whose values stay as they are."""
    for i in range(0, count, lanes(y)):
        store(at(y, i), load(at(y, i)) + load_some(at(x, i), count - i, y) * factor)
