"""Matrix product and transpose for blocks that are already in cache."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compile import helper
from .simd import (
    CONTRACT,
    I32,
    VECTOR_REGISTERS,
    Vector,
    at,
    emit_broadcast,
    emit_convert,
    emit_load,
    emit_store,
    lanes,
)

ROWS = 64  # data rows in a block: a multiple of every tile's width

# A tile's sums, one row of B and one value of A together fill the registers.
_HEIGHT = 6
_VECTORS = VECTOR_REGISTERS // 8


def _emit_tile(builder: Any, vector: Vector, height: int, n_vectors: int, args: Any) -> None:
    C, c_row, A, a_row, a_column, B, b_row, depth = args

    def address(base: Any, step: Any, row: int, column: int = 0) -> Any:
        offset = builder.mul(step, step.type(row))
        return builder.gep(base, [builder.add(offset, step.type(column * vector.lanes))])

    cells = product(range(height), range(n_vectors))
    sums = {cell: cgutils.alloca_once_value(builder, vector.ir(None)) for cell in cells}
    with cgutils.for_range(builder, depth) as loop:
        a = builder.gep(A, [builder.mul(loop.index, a_column)])
        b = builder.gep(B, [builder.mul(loop.index, b_row)])
        right = [
            emit_load(builder, address(b, b_row, 0, v), vector.lanes) for v in range(n_vectors)
        ]
        for row in range(height):
            left = emit_broadcast(builder, builder.load(address(a, a_row, row)), vector.lanes)
            for v in range(n_vectors):
                term = builder.fmul(left, right[v], flags=CONTRACT)
                running = builder.load(sums[row, v])
                builder.store(builder.fadd(running, term, flags=CONTRACT), sums[row, v])
    for cell, running in sums.items():
        target = address(C, c_row, *cell)
        term = emit_convert(builder, builder.load(running), C.type.pointee)
        emit_store(builder, target, builder.fadd(emit_load(builder, target, vector.lanes), term))


@intrinsic
def _add_tile(_: Any, height: Any, is_wide: Any, operands: Any) -> Any:
    """Jump to the unrolled loop for one tile shape."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        values = cgutils.unpack_tuple(builder, args[2])
        done = builder.append_basic_block()
        switch = builder.switch(builder.select(args[1], builder.neg(args[0]), args[0]), done)
        for rows, wide in product(range(1, _HEIGHT + 1), (False, True)):
            case = builder.append_basic_block()
            switch.add_case(-rows if wide else rows, case)
            builder.position_at_end(case)
            _emit_tile(builder, Vector(operands[5].dtype), rows, _VECTORS if wide else 1, values)
            builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.intp, types.boolean, operands), emit


@helper
def add_product(
    C: Any, c_row: int, A: Any, a_steps: Any, B: Any, b_row: int, shape: tuple[int, int, int]
) -> None:
    """C += A @ B, where `shape` is C's height and width and then the depth of the sum.

    A may have any (row, column) steps. Rows of B and C are padded to whole vectors.
    C may be float64 when A and B are float32.
    """
    height, width, depth = shape
    a_row, a_column = a_steps
    n_tiles = (height + _HEIGHT - 1) // _HEIGHT
    tallest = (height + n_tiles - 1) // n_tiles  # 10 rows run faster as 5 + 5 than as 6 + 4
    column = 0
    while column < width:
        is_wide = width - column > (_VECTORS - 1) * lanes(B)
        row = 0
        while row < height:
            c, a, b = at(C, row * c_row + column), at(A, row * a_row), at(B, column)
            rows = tallest if row + tallest < height else height - row
            _add_tile(rows, is_wide, (c, c_row, a, a_row, a_column, b, b_row, depth))
            row += rows
        column += lanes(B) * (_VECTORS if is_wide else 1)


@intrinsic
def transpose_square(_: Any, source: Any, source_row: Any, target: Any, target_row: Any) -> Any:
    """Transpose a square one vector wide, in registers."""
    size = Vector(source.dtype).lanes

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        def line(base: Any, step: Any, index: int) -> Any:
            return builder.gep(base, [builder.mul(step, step.type(index))])

        lines = [emit_load(builder, line(args[0], args[1], i), size) for i in range(size)]
        # Each round exchanges one bit of the row number with that bit of the column number.
        for bit in (1 << power for power in range(size.bit_length() - 1)):
            low = [size + j - bit if j & bit else j for j in range(size)]
            high = [size + j if j & bit else j + bit for j in range(size)]
            for i in (i for i in range(size) if not i & bit):
                lines[i], lines[i + bit] = [
                    builder.shuffle_vector(lines[i], lines[i + bit], ir.VectorType(I32, size)(pick))
                    for pick in (low, high)
                ]
        for i, value in enumerate(lines):
            emit_store(builder, line(args[2], args[3], i), value)

    return types.void(source, types.intp, target, types.intp), emit
