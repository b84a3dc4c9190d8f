"""Sums over rows that make the Hessian, or an estimate of its diagonal blocks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core import hessian
from ..core.blocks import ROWS
from ..core.sparse import Sparse
from ..machine.simd import CACHE_LINE, MAX_LANES
from ..machine.threads import for_each, thread_count
from ..plain.border import ScaledRows, add_border
from ..types import Array, Matrix
from .basis import Basis
from .batches import batches
from .passes import CALL_WORK, Passes, padded, zeros
from .rows import Rows

_CURVATURE_VALUES = 1 << 23  # rows x classes held at once for sampling
_UNSURE_CLASSES = 5  # of a row, on average: they hold nearly all of its curvature


class Entries(NamedTuple):
    """Some entries of theta, in order of class."""

    terms: Array
    classes: Array
    layout: hessian.Layout

    @classmethod
    def of(cls, is_chosen: Array) -> "Entries":
        """`is_chosen` is shaped like theta."""
        return _entries(is_chosen)


def _entries(is_chosen: Array) -> Entries:
    n_classes = is_chosen.shape[1]
    classes, terms = is_chosen.T.nonzero()
    is_used = is_chosen.any(axis=1)
    n_used, line = int(np.count_nonzero(is_used)), padded(len(terms), np.float32) + MAX_LANES
    slots, starts = is_used.cumsum() * is_used - 1, classes.searchsorted(np.arange(n_classes + 1))
    step = line + padded(n_used, np.float32)
    layout = hessian.Layout(slots, n_used, slots[terms], len(terms), starts, line, step)
    return Entries(terms, classes, layout)


def hessian_sums(
    rows: Rows, basis: Basis, theta: Array, entries: Entries, by_entries: bool = False
) -> tuple[Array, Array]:
    """The Hessian on some entries, with padded rows, and each class's sum of w p (1 - p).

    `by_entries` is for sparse rows that store few of the entries.
    """
    passes, layout, K = rows.passes(basis), entries.layout, theta.shape[1]
    size, more_work = len(entries.terms), len(entries.terms) * layout.step / 2
    sums = passes.new_sums(size * layout.step + padded(K, passes.precision), more_work)
    n_threads, start = min(len(sums), passes.threads(more_work)), (passes.pad(theta), sums, layout)
    if by_entries and not isinstance(rows.X, np.ndarray):
        entry_of, found = np.full(theta.shape, -1), np.empty((n_threads, layout.line), np.intp)
        entry_of[entries.terms, entries.classes] = np.arange(size)
        work: Array = np.empty(found.shape, passes.precision)
        passes.run(hessian.add_sparse_hessian, *start, work, entry_of, found, more_work=more_work)
    else:
        length = (layout.n_slots + 3 * layout.line) * ROWS + 2 * CACHE_LINE
        work = np.zeros((n_threads, length), passes.precision)
        passes.run(hessian.add_hessian, *start, work, length, more_work=more_work)
    out = zeros(size + K // layout.line + 1, layout.line, np.float64)
    hessian.assemble(sums, *sums.shape, layout, K, out)
    return out[:size], out[size:].ravel()[:K]


def gradient_and_hessian(rows: Rows, basis: Basis, theta: Array) -> tuple[Any, ...]:
    """`Rows.loss_gradient`, and then `hessian_sums` on every entry."""
    entries = Entries.of(np.ones(theta.shape, bool))
    return *rows.loss_gradient(basis, theta), *hessian_sums(rows, basis, theta, entries)


def moments(rows: Rows, basis: Basis, theta: Array) -> Array:
    """Sums of h x and of h x^2, (2, terms, K), where h = w p (1 - p)."""
    passes = rows.passes(basis)
    sums = passes.new_sums(2 * len(theta) * passes.width)
    nothing: Array = np.empty(0, basis.precision)
    passes.run(hessian.add_moments, passes.pad(theta), sums, 0, nothing, nothing)
    return passes.add_parts(sums, len(theta))


def n_blocks(n_classes: int) -> int:
    """Return how many classes have blocks of their own. Two classes have the same one."""
    return 1 if n_classes == 2 else n_classes


def class_blocks(rows: Rows, basis: Basis, theta: Array, share: float) -> tuple[Array, Array]:
    """Estimates of each class's sum of h x x^T, and the true diagonals, (terms, K).

    Each class samples about `share` of the rows, those with most h |x|^2 most often. The
    estimates are (K, terms, padded terms), and only their lower halves are complete.
    """
    passes, (n_terms, K) = rows.passes(basis), theta.shape
    sums, blocks = passes.new_sums(2 * n_terms * passes.width), _new_blocks(n_blocks(K), passes)
    distinct = slice(-len(blocks), None)
    for start, h, norms, rates in _curvatures(passes, theta, sums):
        rates *= share if share < 1 else np.inf
        _add_grams(passes, start, h[distinct], norms, rates[distinct], blocks, share)
    return blocks, passes.add_parts(sums, n_terms)[1]


def pooled_block(rows: Rows, basis: Basis, theta: Array, share: float) -> tuple[Array, Array]:
    """An estimate of the sum of `class_blocks` over the classes, and the true `moments`."""
    passes = rows.passes(basis)
    sums, block = passes.new_sums(2 * len(theta) * passes.width), _new_blocks(1, passes)
    for start, h, norms, _ in _curvatures(passes, theta, sums):
        pooled = h.sum(axis=0, keepdims=True)
        rate = share * len(norms) / np.maximum(pooled @ norms, 1e-100, dtype=float)
        _add_grams(passes, start, pooled, norms, rate if share < 1 else rate * np.inf, block, share)
    return _symmetric(block[0]), passes.add_parts(sums, len(theta))


def support_blocks(
    rows: Rows, basis: Basis, theta: Array, entries: Entries, share: float
) -> tuple[Matrix, Array]:
    """`class_blocks` on some entries, as one CSR matrix.

    A sample would miss a rare term of sparse rows. There each class takes the rows that it is least
    sure about, and the caller should put the true diagonal in.
    """
    from scipy import sparse

    runs, X = np.split(entries.terms, entries.layout.starts[1:-1]), rows.X
    if isinstance(X, np.ndarray):
        dense, diagonal = class_blocks(rows, basis, theta, share)
        blocks = [
            _symmetric(whole[run][:, run])
            for whole, run in zip(dense, runs[-len(dense) :], strict=True)
        ]
        return _block_diagonal([*map(sparse.csr_array, blocks)]), diagonal
    (terms, h, diagonal), (n, K) = _sparse_parts(rows, basis, theta), (X.shape[0], theta.shape[1])
    n_sure = max(0, int(n - n * _UNSURE_CLASSES / K))

    def block(k: int) -> Matrix:
        unsure = np.sort(np.argpartition(h[k], n_sure)[n_sure:])
        part = terms[unsure][:, runs[k]]
        part.data *= np.sqrt(h[k, unsure]).repeat(np.diff(part.indptr))
        return (part.T @ part).tocsr()

    return _block_diagonal(for_each(block, range(K), terms.nnz * K)), diagonal


def borders(rows: Rows, basis: Basis, theta: Array, common: Array) -> tuple[Array, Array]:
    """Each class's block of sparse rows in the columns of a few terms, and the whole diagonal."""
    passes = rows.passes(basis)
    stored = passes.stored
    assert isinstance(stored, Sparse)
    sums = passes.new_sums(2 * len(theta) * passes.width)
    h = np.hstack([h for _, h, _, _ in _curvatures(passes, theta, sums)])
    h = h[-n_blocks(len(h)) :]
    scaled = ScaledRows(np.array(stored.values, float), stored.indices.copy(), stored.indptr)
    places = np.full(basis.n_columns + 1, -1)
    places[common] = np.arange(len(common))
    result = np.zeros((len(h), len(places), len(common)))

    def add(k: int) -> None:
        add_border(scaled, h[k].astype(float), places, np.empty(len(common)), result[k])

    for_each(add, range(len(h)), stored.n_values * result[:, 0].size)
    return result, passes.add_parts(sums, len(theta))[1]


def _sparse_parts(rows: Rows, basis: Basis, theta: Array) -> tuple[Matrix, Array, Array]:
    """The terms and a column of ones, as a CSR matrix; h, (K, rows); and the sums of h x^2."""
    from scipy import sparse

    passes, X = rows.passes(basis), rows.X
    sums = passes.new_sums(2 * len(theta) * passes.width)
    h = np.hstack([h for _, h, _, _ in _curvatures(passes, theta, sums)])
    scaled = sparse.csr_array((passes.stored.values, X.indices, X.indptr), X.shape)
    terms = sparse.hstack(
        [scaled, sparse.csr_array(np.ones((X.shape[0], 1), h.dtype))], format="csr"
    )
    return terms, h, passes.add_parts(sums, len(theta))[1]


def _block_diagonal(blocks: list[Matrix]) -> Matrix:
    """SciPy's own goes through coordinates, which takes longer than making the blocks."""
    from scipy import sparse

    firsts = np.cumsum([0, *(block.shape[0] for block in blocks)]).tolist()
    shifted = [
        sparse.csr_array(
            (block.data, block.indices + first, block.indptr), (end - first, firsts[-1])
        )
        for block, first, end in zip(blocks, firsts, firsts[1:], strict=False)
    ]
    return sparse.vstack(shifted, format="csr")


def _curvatures(
    passes: Passes, theta: Array, sums: Array
) -> Iterator[tuple[int, Array, Array, Array]]:
    """Add the moments to `sums`, and yield runs of rows: the first, h (K, rows), |x|^2, and rates.

    For each class, rate * h * |x|^2 averages one over the run.
    """
    K = theta.shape[1]
    for start, stop in batches(
        passes.n_rows, min(_CURVATURE_VALUES / K, CALL_WORK / passes.row_work)
    ):
        norms: Array = np.empty(stop - start, passes.precision)
        h: Array = np.empty((K, stop - start), passes.precision)
        passes.run(
            hessian.add_moments, passes.pad(theta), sums, len(norms), norms, h, rows=(start, stop)
        )
        yield start, h, norms, len(norms) / np.maximum(h @ norms, 1e-100, dtype=float)


def gram(rows: Rows, basis: Basis, by_entries: bool = False) -> Array:
    """The sum of w x x^T: four times the Hessian of two classes that are equally likely."""
    pair = replace(rows, targets=rows.targets._replace(n_classes=2), offset=None)
    theta, second = np.zeros((basis.n_terms, 2)), np.tile([False, True], (basis.n_terms, 1))
    return 4 * hessian_sums(pair, basis, theta, Entries.of(second), by_entries)[0][:, : len(theta)]


def _symmetric(block: Array) -> Array:
    lower = np.tril(block[:, : len(block)]).astype(float)
    return lower + np.tril(lower, -1).T


def _new_blocks(count: int, passes: Passes) -> Array:
    assert passes.basis is not None
    size = passes.basis.n_terms
    return zeros(count * size, passes.line + MAX_LANES, passes.precision).reshape(count, size, -1)


def _add_grams(
    passes: Passes, start: int, weights: Array, norms: Array, rates: Array, out: Array, share: float
) -> None:
    K, size, line = out.shape
    class_work = len(norms) * (10 + min(share, 1) * size * line / 2)
    n_threads = thread_count(K * class_work)
    work = zeros(n_threads, 2 * hessian.SAMPLED_ROWS * line, passes.precision)
    for first, last in batches(K, n_threads * max(1, CALL_WORK // class_work)):
        sample = (
            len(norms),
            weights[first:last],
            norms,
            rates[first:last],
            size,
            line,
            work,
            out[first:last],
        )
        hessian.add_sampled_grams(
            passes.stored, start, *sample, n_parts=last - first, n_threads=n_threads
        )
