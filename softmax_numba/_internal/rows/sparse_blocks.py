"""Each class's block of the Hessian on only some terms: a lasso's support, or the common ones."""

from itertools import pairwise

import numpy as np
from numba import njit, prange

from ..core.sparse import Sparse
from ..jit.compile import helper, kernel_in_both_precisions
from ..jit.prefetch import CACHE_LINE
from ..jit.signatures import Grid, Lookups, Positions, RealGrid, Stack, Vector
from ..jit.threads import batches, for_each, thread_count
from ..types import Array, Matrix
from .basis import Basis
from .exact_hessian import Entries, n_blocks
from .partial_hessian import RowCurvatures, class_blocks, symmetric
from .passes import CALL_WORK
from .rows import Rows

_UNSURE_CLASSES = 5  # of a row, on average: they hold nearly all of its curvature


@helper
def _add_rows_to_borders(
    X: Sparse, rows: range, h: RealGrid, places: Positions, borders: Stack, scaled: Vector
) -> None:
    """borders[c, j, k] += sum_i h_ki x_ij x_ic, where c is a common term's place in `places`.

    `places` is negative for the other terms. It ends with the column of ones, and so do the terms.
    """
    values = X.values
    indices = X.indices
    indptr = X.indptr
    ones = X.n_columns
    n_blocks = len(h)
    for i in rows:
        x = values[indptr[i] : indptr[i + 1]]
        columns = indices[indptr[i] : indptr[i + 1]]
        for a in range(len(x) + 1):
            is_stored = a < len(x)  # or else it is the one
            place = places[columns[a]] if is_stored else places[ones]
            if place < 0:
                continue
            border = borders[place]
            for k in range(n_blocks):
                scaled[k] = h[k, i] * x[a] if is_stored else h[k, i]
                border[ones, k] += scaled[k]
            for b in range(len(x)):
                sums = border[columns[b]]
                value = x[b]
                for k in range(n_blocks):
                    sums[k] += value * scaled[k]


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def add_borders(
    X: Sparse,
    start: int,
    stop: int,
    h: RealGrid,
    places: Lookups,
    borders: Stack,
    scratch: Grid,
) -> None:
    """Each thread walks the rows for the common terms that its own line of `places` has."""
    for thread in prange(len(places)):
        _add_rows_to_borders(X, range(start, stop), h, places[thread], borders, scratch[thread])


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
    work = 10 * len(stored.values) * len(h)
    n_threads = min(thread_count(work), len(common))
    places = np.full((n_threads, basis.n_columns + 1), -1)
    each_place = np.arange(len(common))
    places[each_place % n_threads, common] = each_place
    result = np.zeros((len(common), basis.n_columns + 1, len(h)))
    scratch = np.empty((n_threads, len(h) + CACHE_LINE))  # so that threads share no line of it
    for start, stop in batches(passes.n_rows, passes.n_rows * CALL_WORK / (10 * work + 1)):
        add_borders(stored, start, stop, h, places, result, scratch, n_threads=n_threads)
    return result.T.copy(), runs.diagonal()
