"""Sums over rows that make the Hessian, or an estimate of its diagonal blocks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._core import hessian
from .._core.blocks import ROWS
from .._machine.simd import CACHE_LINE, MAX_LANES
from .._machine.threads import thread_count
from .._types import Array
from .basis import Basis
from .batches import batches
from .passes import CALL_WORK, Passes, padded, zeros
from .rows import Rows

_CURVATURE_VALUES = 1 << 23  # rows x classes held at once for sampling


class Entries(NamedTuple):
    """Some entries of theta, in order of class."""

    terms: Array
    classes: Array
    layout: hessian.Layout

    @classmethod
    def of(cls, is_chosen: Array) -> "Entries":
        """`is_chosen` is shaped like theta."""
        classes, terms = is_chosen.T.nonzero()
        is_used = is_chosen.any(axis=1)
        counts = is_used.cumsum()
        slots, line = counts * is_used - 1, padded(len(terms), np.float32) + MAX_LANES
        starts = classes.searchsorted(np.arange(is_chosen.shape[1] + 1))
        step = line + padded(int(counts[-1]), np.float32)
        layout = hessian.Layout(
            slots, int(counts[-1]), slots[terms], len(terms), starts, line, step
        )
        return cls(terms, classes, layout)


def hessian_sums(rows: Rows, basis: Basis, theta: Array, entries: Entries) -> tuple[Array, Array]:
    """The Hessian on some entries, with padded rows, and each class's sum of w p (1 - p)."""
    passes, layout, K = rows.passes(basis), entries.layout, theta.shape[1]
    size, more_work = len(entries.terms), len(entries.terms) * layout.step / 2
    end = size * layout.step
    sums = passes.new_sums(end + padded(K, np.float32), more_work)
    length = (layout.n_slots + 3 * layout.line) * ROWS + 2 * CACHE_LINE
    work: Array = np.zeros((passes.threads(more_work), length), passes.precision)
    arguments = passes.pad(theta), sums, layout, work, length
    passes.run(hessian.add_hessian, *arguments, more_work=more_work)
    matrix = zeros(size, layout.line, np.float64)
    hessian.assemble(sums, *sums.shape, layout, K, matrix)
    return matrix, sums[:, end : end + K].sum(axis=0, dtype=float)


def moments(rows: Rows, basis: Basis, theta: Array) -> Array:
    """Sums of h x and of h x^2, (2, terms, K), where h = w p (1 - p)."""
    passes = rows.passes(basis)
    sums = passes.new_sums(2 * len(theta) * passes.width)
    nothing: Array = np.empty(0, basis.precision)
    passes.run(hessian.add_moments, passes.pad(theta), sums, 0, nothing, nothing)
    return passes.add_parts(sums, len(theta))


def class_blocks(rows: Rows, basis: Basis, theta: Array, share: float) -> tuple[Array, Array]:
    """Estimates of each class's sum of h x x^T, and the true diagonals, (terms, K).

    Each class samples about `share` of the rows, those with most h |x|^2 most often. The
    estimates are (K, terms, padded terms), and only their lower halves are complete.
    """
    passes, (n_terms, K) = rows.passes(basis), theta.shape
    sums, blocks = passes.new_sums(2 * n_terms * passes.width), _new_blocks(K, passes)
    for start, h, norms, rates in _curvatures(passes, theta, sums):
        rates *= share if share < 1 else np.inf
        _add_grams(passes, start, h, norms, rates, blocks, share)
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


def sparse_blocks(
    rows: Rows, basis: Basis, theta: Array, runs: list[tuple[int, Array]]
) -> tuple[Array, ...]:
    """For sparse rows, the sum of h x x^T for each (class, terms), and then the whole diagonal."""
    from scipy import sparse

    passes, X = rows.passes(basis), rows.X
    sums = passes.new_sums(2 * len(theta) * passes.width)
    h = np.hstack([h for _, h, _, _ in _curvatures(passes, theta, sums)], dtype=float)
    scaled = sparse.csr_array((passes.stored.values, X.indices, X.indptr), X.shape)
    terms = sparse.hstack([scaled, np.ones((passes.n_rows, 1))], format="csc", dtype=float)
    blocks = []
    for k, chosen in runs:
        part = terms[:, chosen]
        part.data *= np.sqrt(h[k])[part.indices]
        blocks.append((part.T @ part).toarray())
    return *blocks, passes.add_parts(sums, len(theta))[1]


def sampled_hessian_sums(
    rows: Rows, basis: Basis, theta: Array, entries: Entries, share: float
) -> tuple[Array, Array, Array]:
    """`hessian_sums` from about `share` of the rows, and then the true diagonal, (terms, K)."""
    passes, chances = rows.passes(basis), np.empty(len(rows.weights))
    sums = passes.new_sums(2 * len(theta) * passes.width)
    for start, h, norms, rates in _curvatures(passes, theta, sums):
        rates = np.minimum(rates * share / len(h), 1e30).astype(h.dtype)
        chances[start : start + len(norms)] = rates @ h * norms
    # A row is drawn each time that the running sum of the chances passes a whole number.
    np.minimum(chances, 1, out=chances)
    drawn = np.flatnonzero(np.diff((chances.cumsum() + 0.5).astype(np.intp), prepend=0))
    sample = rows.take(drawn)
    sample.weights /= chances[drawn]
    return *hessian_sums(sample, basis, theta, entries), passes.add_parts(sums, len(theta))[1]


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


def gram(rows: Rows, basis: Basis) -> Array:
    """The sum of w x x^T."""
    passes = rows.passes(basis)
    sums = _new_blocks(1, passes)
    for start, stop in batches(passes.n_rows, CALL_WORK / passes.line**2):
        weights = rows.weights[None, start:stop]
        _add_grams(passes, start, weights, np.ones(stop - start), np.full(1, np.inf), sums, 1.0)
    return _symmetric(sums[0])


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
