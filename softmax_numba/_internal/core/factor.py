"""Cholesky factors by LAPACK, of matrices that may be singular. A factor is U, with U^T U = A."""

from numba import njit, prange

from ..jit import blas
from ..jit.compile import helper, kernel_in_both_precisions
from ..jit.signatures import RealGrid, RealStack, RealVector
from .matrices import mirror

LEAST_PIVOT = 4e-15  # as a share of its diagonal entry; a smaller one is only rounding error


@helper
def factorise(matrix: RealGrid, size: int, diagonal: RealVector) -> None:
    """Write U on and above the diagonal, for the A that is on and below it. `diagonal` is scratch.

    A's diagonal is raised as little as works. The rise is relative, so units do not matter.
    """
    is_float32 = matrix.itemsize == 4
    tiny = 1e-30 if is_float32 else 1e-290
    for i in range(size):
        # An entry with no curvature has no slope either, so any positive value serves.
        diagonal[i] = matrix[i, i] if matrix[i, i] > tiny else 1.0
    rise = 1e-6 if is_float32 else LEAST_PIVOT
    is_sound = False
    while not is_sound and rise < 30 * size:  # by then only NaN can fail
        for i in range(size):
            matrix[i, i] = diagonal[i] * (1 + rise)
        mirror(matrix, size)
        is_sound = blas.factorise_upper(matrix, size)
        for i in range(size):
            if not matrix[i, i] * matrix[i, i] > diagonal[i] * rise / 4:
                is_sound = False
        rise *= 30


@helper
def solve(U: RealGrid, size: int, x: RealVector) -> None:
    """Replace x by (U^T U)^-1 x."""
    blas.solve_upper(U, size, x, True)
    blas.solve_upper(U, size, x, False)


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def factorise_each(matrices: RealStack, scratch: RealGrid) -> None:
    for k in prange(len(matrices)):
        factorise(matrices[k], matrices.shape[1], scratch[k])


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def solve_each(factors: RealStack, vectors: RealGrid) -> None:
    for k in prange(len(factors)):
        solve(factors[k], factors.shape[1], vectors[k])
