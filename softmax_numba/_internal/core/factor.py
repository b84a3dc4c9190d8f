"""Tiled Cholesky factorisation of large blocks, several at once, and solving with the factors.

A matrix's rows are `row_stride` apart: whole vectors, with one to spare. Its lower half holds A,
and the factor U, with U^T U = A, is written on and above the diagonal:

    known_ij = sum_{r < i} U_ri U_rj
    U_ii = sqrt(A_ii - known_ii)
    U_ij = (A_ji - known_ij) / U_ii
"""

from numba import float64

from ..machine.compile import Reals, kernel, routine
from ..machine.simd import MAX_LANES, address, at, lanes, least
from ..machine.tiles import TILE_HEIGHT, Ahead, Strided, add_multiple, add_product, clear, dot

PANEL_ROWS = TILE_HEIGHT + 1  # of a thread's scratch: `known` for a tile's rows, and A's diagonal


@routine
def _factorise_rows(matrix: Reals, row_stride: int, size: int, rise: float, scratch: Reals) -> int:
    """Write U for A with its diagonal times 1 + rise. Return how many rows had a sound pivot."""
    diagonal = at(scratch, TILE_HEIGHT * row_stride)
    panel = Strided(scratch, row_stride, 1)
    for first in range(0, size, TILE_HEIGHT):
        # What the rows above this tile add to `known` is one matrix product.
        height = least(TILE_HEIGHT, size - first)
        clear(scratch, TILE_HEIGHT * row_stride)
        above = Strided(at(matrix, first), row_stride, 1)
        transposed = Strided(at(matrix, first), 1, row_stride)
        nothing = Ahead(address(scratch), 0)
        add_product(panel, transposed, above, height, size - first, first, nothing)

        for i in range(first, first + height):
            known = at(scratch, (i - first) * row_stride - first)
            for r in range(first, i):
                earlier = at(matrix, r * row_stride + i)
                add_multiple(at(known, i), float64(earlier[0]), earlier, size - i)
            pivot = diagonal[i] * (1 + rise) - known[i]
            can_rise = rise < size  # by then only NaN can fail
            if can_rise and not pivot > diagonal[i] * rise / 4:
                return i
            row = at(matrix, i * row_stride)
            row[i] = pivot**0.5
            inverse = 1 / row[i]
            for j in range(i + 1, size):
                row[j] = (matrix[j * row_stride + i] - known[j]) * inverse
    return size


@kernel
def factorise(
    part: int, thread: int, matrices: Reals, size: int, row_stride: int, scratch: Reals
) -> None:
    """Factorise matrix number `part`, with its diagonal raised as little as works.

    The rise is relative, so units do not matter.
    """
    matrix = at(matrices, part * size * row_stride)
    own_scratch = at(scratch, thread * PANEL_ROWS * row_stride)
    is_float32 = lanes(matrix) == MAX_LANES
    tiny = 1e-30 if is_float32 else 1e-290
    diagonal = at(own_scratch, TILE_HEIGHT * row_stride)
    for i in range(size):
        # A term with no curvature has no gradient either, so any positive value serves.
        value = matrix[i * row_stride + i]
        diagonal[i] = value if value > tiny else 1.0
    rise = 1e-6 if is_float32 else 4e-15
    while _factorise_rows(matrix, row_stride, size, rise, own_scratch) < size:
        rise *= 30


@kernel
def solve_factors(
    part: int, _: int, factors: Reals, size: int, row_stride: int, vectors: Reals
) -> None:
    """Replace x, which is vector number `part`, by (U^T U)^-1 x."""
    U = at(factors, part * size * row_stride)
    x = at(vectors, part * row_stride)
    for i in range(size):  # x = U^-T x
        row = at(U, i * row_stride + i)
        x[i] /= row[0]
        add_multiple(at(x, i + 1), -float64(x[i]), at(row, 1), size - i - 1)
    for i in range(size - 1, -1, -1):  # x = U^-1 x
        row = at(U, i * row_stride + i)
        x[i] = (x[i] - dot(at(row, 1), at(x, i + 1), size - i - 1)) / row[0]
