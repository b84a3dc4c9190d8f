"""Tiled Cholesky factorisation of large blocks, several at once, and solving with the factors."""

from ..machine.compile import Reals, kernel, routine
from ..machine.simd import MAX_LANES, address, at, lanes, least
from ..machine.tiles import TILE_HEIGHT, Strided, add_multiple, add_product, clear, dot

PANEL_ROWS = TILE_HEIGHT + 1  # the rows of scratch that `cholesky` needs


@routine
def cholesky(matrix: Reals, line: int, size: int, work: Reals) -> None:
    """Write U above the diagonal and on it, where U^T U is the matrix whose lower half was there.

    The diagonal is raised as little as works. The rise is relative, so units do not matter.
    Rows are `line` apart: whole vectors, with one to spare.
    """
    is_narrow = lanes(matrix) == MAX_LANES
    rise, tiny = (1e-6, 1e-30) if is_narrow else (4e-15, 1e-290)
    diagonal, first = at(work, TILE_HEIGHT * line), 0
    for i in range(size):
        # A term with no curvature has no gradient either, so any positive value serves.
        diagonal[i] = matrix[i * line + i] if matrix[i * line + i] > tiny else 1.0
    while first < size:
        height = least(TILE_HEIGHT, size - first)
        clear(work, TILE_HEIGHT * line)
        left, right = Strided(at(matrix, first), 1, line), Strided(at(matrix, first), line, 1)
        add_product(
            Strided(work, line, 1), left, right, height, size - first, first, address(work), 0
        )
        for i in range(first, first + height):
            known, row = at(work, (i - first) * line - first), at(matrix, i * line)
            for above in range(first, i):
                source = at(matrix, above * line + i)
                add_multiple(at(known, i), 1.0 * source[0], source, size - i)
            pivot = diagonal[i] * (1 + rise) - known[i]
            if not pivot > diagonal[i] * rise / 4 and rise < size:
                rise, first = 30 * rise, -height
                break
            row[i] = pivot**0.5
            inverse = 1 / row[i]
            for j in range(i + 1, size):
                row[j] = (matrix[j * line + i] - known[j]) * inverse
        first += height


@routine
def _solve_lower(U: Reals, line: int, size: int, x: Reals) -> None:
    for i in range(size):
        x[i] /= U[i * line + i]
        add_multiple(at(x, i + 1), -1.0 * x[i], at(U, i * line + i + 1), size - i - 1)


@routine
def solve_upper(U: Reals, line: int, size: int, x: Reals) -> None:
    """Replace x by (U^T U)^-1 x."""
    _solve_lower(U, line, size, x)
    for i in range(size - 1, -1, -1):
        x[i] = (x[i] - dot(at(U, i * line + i + 1), at(x, i + 1), size - i - 1)) / U[i * line + i]


@kernel
def factorise(part: int, thread: int, matrices: Reals, size: int, line: int, work: Reals) -> None:
    cholesky(at(matrices, part * size * line), line, size, at(work, thread * PANEL_ROWS * line))


@kernel
def solve_factors(part: int, _: int, factors: Reals, size: int, line: int, vectors: Reals) -> None:
    solve_upper(at(factors, part * size * line), line, size, at(vectors, part * line))
