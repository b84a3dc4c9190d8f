"""Each class's block of the Hessian on only some terms: a lasso's support, or the common ones."""

from itertools import pairwise

import numpy as np
from numba import njit, prange

from ..core.sparse import Sparse
from ..core.vectors import add_multiple, fill
from ..jit.compile import helper, kernel_in_both_precisions
from ..jit.signatures import Grid, Positions, RealGrid, RealVector, Stack, Vector
from ..jit.threads import batches, for_each, thread_count
from ..types import Array, Matrix
from .basis import Basis
from .exact_hessian import Entries, n_blocks
from .partial_hessian import RowCurvatures, class_blocks, symmetric
from .passes import CALL_WORK
from .rows import Rows

_UNSURE_CLASSES = 5  # of a row, on average: they hold nearly all of its curvature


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


def support_blocks(
    rows: Rows, basis: Basis, theta: Array, entries: Entries, share: float
) -> tuple[Matrix, Array]:
    """Return `class_blocks` on some entries as one CSR matrix, and the true diagonal on all.

    A sample would miss a rare term of sparse rows. There each class takes the rows that it is least
    sure about, and the caller should put the true diagonal in.
    """
    from scipy import sparse

    terms_by_class = np.split(entries.terms, entries.starts[1:-1])
    if not isinstance(rows.X, np.ndarray):
        return _blocks_of_unsure_rows(rows, basis, theta, terms_by_class)
    whole_blocks, diagonal = class_blocks(rows, basis, theta, share)
    # Two classes have only the second's block.
    blocks = [
        sparse.csr_array(symmetric(whole[terms][:, terms]))
        for whole, terms in zip(whole_blocks, terms_by_class[-len(whole_blocks) :], strict=True)
    ]
    return _block_diagonal(blocks), diagonal


def _blocks_of_unsure_rows(
    rows: Rows, basis: Basis, theta: Array, terms_by_class: list[Array]
) -> tuple[Matrix, Array]:
    from scipy import sparse

    passes = rows.passes(basis)
    runs = RowCurvatures(passes, theta)
    h = runs.of_all_rows()
    K, n_rows = h.shape
    assert isinstance(passes.stored, Sparse)
    columns = sparse.csr_array((passes.stored.values, rows.X.indices, rows.X.indptr), rows.X.shape)
    ones = sparse.csr_array(np.ones((n_rows, 1), h.dtype))
    terms = sparse.hstack([columns, ones], format="csr")
    # Each class leaves out the rows that are surest about it. With few classes, that is none.
    n_sure = max(0, int(n_rows - n_rows * _UNSURE_CLASSES / K))

    def block(k: int) -> Matrix:
        unsure = np.sort(np.argpartition(h[k], n_sure)[n_sure:])
        weighted = terms[unsure][:, terms_by_class[k]]
        weighted.data *= np.sqrt(h[k, unsure]).repeat(np.diff(weighted.indptr))
        return (weighted.T @ weighted).tocsr()

    return _block_diagonal(for_each(block, range(K), terms.nnz * K)), runs.diagonal()


def _block_diagonal(blocks: list[Matrix]) -> Matrix:
    """Join CSR blocks. SciPy's own way goes through coordinates, and is slower than making them."""
    from scipy import sparse

    ends = np.cumsum([0, *(block.shape[0] for block in blocks)]).tolist()
    bands = []
    for block, (first, stop) in zip(blocks, pairwise(ends), strict=True):
        shifted = block.data, block.indices + first, block.indptr
        bands.append(sparse.csr_array(shifted, (stop - first, ends[-1])))
    return sparse.vstack(bands, format="csr")


def borders(rows: Rows, basis: Basis, theta: Array, common: Array) -> tuple[Array, Array]:
    """Return each block of sparse rows in the columns of a few terms, and the whole diagonal.

    The first is (blocks, columns + 1, common terms).
    """
    passes = rows.passes(basis)
    stored = passes.stored
    assert isinstance(stored, Sparse)
    runs = RowCurvatures(passes, theta)
    h = runs.of_all_rows()[-n_blocks(passes.n_classes) :]  # of two classes, only the second
    places = np.full(basis.n_columns + 1, -1)
    places[common] = np.arange(len(common))
    result = np.zeros((len(h), len(places), len(common)))
    scratch = np.empty((len(h), len(common) + 16))  # so that threads share no line of the cache
    work = len(stored.values) * len(common) + 1
    n_threads = min(thread_count(len(h) * work), len(h))
    for first, stop in batches(len(h), n_threads * max(1, CALL_WORK // work)):
        add_borders(stored, h[first:stop], places, scratch, result[first:stop], n_threads=n_threads)
    return result, runs.diagonal()
