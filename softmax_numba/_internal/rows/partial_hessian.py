"""The Hessian's diagonal, and estimates of each class's block of it from a sample of the rows.

A row's curvature in class k is h = w p (1 - p). The diagonal is sum h x^2, and a block is
sum h x x^T. A row's chance to be drawn is proportional to h |x|^2, the trace of what it would add.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.moments import curvature_moments
from ..core.sampling import Sampling, add_sampled_grams
from ..jit.threads import batches, thread_count
from ..types import Array
from .basis import Basis
from .exact_hessian import n_blocks
from .passes import CALL_WORK, Passes
from .rows import Rows

_CURVATURE_VALUES = 1 << 23  # rows x classes held at once

_ROWS_AT_ONCE = 192  # of a sample, in one Gram matrix


def moments(rows: Rows, basis: Basis, theta: Array) -> Array:
    """Return the sums of h x and of h x^2, as (2, terms, K). The last is the Hessian's diagonal."""
    passes = rows.passes(basis)
    n_parts = passes.count_parts(2 * len(theta) * passes.n_scores)
    sums = passes.new_sums(n_parts)
    squares = passes.new_sums(n_parts)
    nothing: Array = np.empty((0, 0), basis.precision)
    theta = passes.arrange(theta)
    passes.run(curvature_moments, n_parts, theta, sums, squares, nothing.ravel(), nothing)
    return np.array([passes.add_parts(sums), passes.add_parts(squares)])


class Run(NamedTuple):
    """Some neighbouring rows."""

    start: int
    curvatures: Array  # (K, rows): h
    norms: Array  # |x|^2


class RowCurvatures:
    """One pass that yields the rows' curvatures, a `Run` at a time, and sums their moments."""

    def __init__(self, passes: Passes, theta: Array) -> None:
        self._passes = passes
        self._theta = theta
        n_parts = passes.count_parts(2 * len(theta) * passes.n_scores)
        self._sums = passes.new_sums(n_parts)
        self._squares = passes.new_sums(n_parts)

    def __iter__(self) -> Iterator[Run]:
        passes = self._passes
        theta = passes.arrange(self._theta)
        n_parts = len(self._sums)
        n_threads = min(passes.threads(), n_parts)
        run_length = min(_CURVATURE_VALUES / passes.n_classes, CALL_WORK / passes.row_work)
        for start, stop in batches(passes.n_rows, run_length):
            count = stop - start
            norms: Array = np.empty(count, passes.precision)
            h: Array = np.empty((passes.n_classes, count), passes.precision)
            task = passes.task(passes.blocks, start, stop, n_parts, n_threads)
            curvature_moments(
                passes.stored, task, theta, self._sums, self._squares, norms, h, n_threads=n_threads
            )
            yield Run(start, h, norms)

    def of_all_rows(self) -> Array:
        """Make the pass, and return h as (K, rows)."""
        return np.hstack([run.curvatures for run in self])

    def moments(self) -> Array:
        """Return what `moments` would, once the pass has been made."""
        return np.array([self._passes.add_parts(self._sums), self.diagonal()])

    def diagonal(self) -> Array:
        """Return the sums of h x^2, once the pass has been made."""
        return self._passes.add_parts(self._squares)


def class_blocks(rows: Rows, basis: Basis, theta: Array, share: float) -> tuple[Array, Array]:
    """Return estimates of the classes' blocks, and their true diagonals as (terms, K).

    Each class samples about `share` of the rows. The estimates are (blocks, terms, terms),
    and only their lower halves are complete.
    """
    passes = rows.passes(basis)
    n_terms, K = theta.shape
    blocks: Array = np.zeros((n_blocks(K), n_terms, n_terms), passes.precision)
    runs = RowCurvatures(passes, theta)
    for run in runs:
        # At these rates, a class's chances would average one.
        rates = len(run.norms) / _traces(run)
        rates *= share if share < 1 else np.inf
        distinct = run._replace(curvatures=run.curvatures[-len(blocks) :])
        _add_grams(passes, distinct, rates[-len(blocks) :], share, blocks)
    return blocks, runs.diagonal()


def pooled_block(rows: Rows, basis: Basis, theta: Array, share: float) -> tuple[Array, Array]:
    """Return an estimate of the sum of all the classes' blocks, and the true `moments`."""
    passes = rows.passes(basis)
    blocks: Array = np.zeros((1, len(theta), len(theta)), passes.precision)
    runs = RowCurvatures(passes, theta)
    for run in runs:
        pooled = run._replace(curvatures=run.curvatures.sum(axis=0, keepdims=True))
        n_wanted = share * len(run.norms) if share < 1 else np.inf
        _add_grams(passes, pooled, n_wanted / _traces(pooled), share, blocks)
    return symmetric(blocks[0]), runs.moments()


def symmetric(block: Array) -> Array:
    """Return the float64 matrix whose lower half is a block's."""
    lower = np.tril(block).astype(float)
    return lower + np.tril(lower, -1).T


def _traces(run: Run) -> Array:
    """Return each class's sum of h |x|^2, kept above zero."""
    return np.maximum(run.curvatures @ run.norms, 1e-100, dtype=float)


def _add_grams(passes: Passes, run: Run, rates: Array, share: float, blocks: Array) -> None:
    """Add a sample of the run to each block, with as many blocks to a call as Ctrl-C allows."""
    count, n_terms, _ = blocks.shape
    n_rows = len(run.norms)
    block_work = n_rows * (10 + min(share, 1) * n_terms * n_terms / 2)
    n_threads = min(thread_count(count * block_work), count)
    scratch: Array = np.empty((n_threads, min(_ROWS_AT_ONCE, n_rows), n_terms), passes.precision)
    for first, stop in batches(count, n_threads * max(1, CALL_WORK // block_work)):
        sampling = Sampling(run.start, run.curvatures[first:stop], run.norms, rates[first:stop])
        add_sampled_grams(passes.stored, sampling, scratch, blocks[first:stop], n_threads=n_threads)
