"""The columns of each class's Hessian that belong to a few common terms of sparse rows."""

from numba import njit, prange

from ..core.sparse import Sparse
from ..core.vectors import add_multiple, fill
from ..machine.arrays import Grid, Positions, RealGrid, RealVector, Stack, Vector
from ..machine.compile import helper, kernel_in_both_precisions


@helper
def _add_border(X: Sparse, h: RealVector, places: Positions, common: Vector, border: Grid) -> None:
    """border[j, c] += sum_i h_i x_ij x_ic, where c is a common term's place in `places`.

    `places` is negative for the other terms. It and `border` end with the column of ones.
    `common` is scratch, for one row's common terms.
    """
    values, indices, indptr = X.values, X.indices, X.indptr
    ones = len(border) - 1
    for i in range(len(h)):
        fill(common, 0.0)
        if places[ones] >= 0:
            common[places[ones]] = h[i]
        for position in range(indptr[i], indptr[i + 1]):
            place = places[indices[position]]
            if place >= 0:
                common[place] = h[i] * values[position]
        for position in range(indptr[i], indptr[i + 1]):
            add_multiple(border[indices[position]], values[position], common)
        add_multiple(border[ones], 1.0, common)


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def add_borders(X: Sparse, h: RealGrid, places: Positions, scratch: Grid, borders: Stack) -> None:
    for k in prange(len(h)):
        _add_border(X, h[k], places, scratch[k, : borders.shape[2]], borders[k])
