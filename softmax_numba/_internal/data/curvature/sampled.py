"""Estimates of each class's block of the Hessian, sum h x x^T, from a sample of the rows.

A row's chance is proportional to h |x|^2, the trace of what it would add.
"""

import numpy as np

from ...core.sampling import SAMPLED_ROWS, Sampling, add_sampled_grams
from ...machine.simd import MAX_LANES
from ...machine.threads import thread_count
from ...types import Array
from ..basis import Basis
from ..batches import batches
from ..padding import aligned_zeros
from ..passes import CALL_WORK, Passes
from ..rows import Rows
from .diagonal import RowCurvatures, Run


def n_blocks(n_classes: int) -> int:
    """Return how many classes have blocks of their own. Two classes have the same one."""
    return 1 if n_classes == 2 else n_classes


def class_blocks(rows: Rows, basis: Basis, theta: Array, share: float) -> tuple[Array, Array]:
    """Return estimates of the classes' blocks, and their true diagonals as (terms, K).

    Each class samples about `share` of the rows. The estimates are (blocks, terms, padded terms),
    and only their lower halves are complete.
    """
    passes = rows.passes(basis)
    n_terms, K = theta.shape
    blocks = _new_blocks(passes, n_blocks(K), n_terms)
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
    blocks = _new_blocks(passes, 1, len(theta))
    runs = RowCurvatures(passes, theta)
    for run in runs:
        pooled = run._replace(curvatures=run.curvatures.sum(axis=0, keepdims=True))
        n_wanted = share * len(run.norms) if share < 1 else np.inf
        _add_grams(passes, pooled, n_wanted / _traces(pooled), share, blocks)
    return symmetric(blocks[0]), runs.moments()


def symmetric(block: Array) -> Array:
    """Return the float64 matrix whose lower half is a padded block's."""
    lower = np.tril(block[:, : len(block)]).astype(float)
    return lower + np.tril(lower, -1).T


def _traces(run: Run) -> Array:
    """Return each class's sum of h |x|^2, kept above zero."""
    return np.maximum(run.curvatures @ run.norms, 1e-100, dtype=float)


def _new_blocks(passes: Passes, count: int, n_terms: int) -> Array:
    row_stride = passes.stored.row_stride + MAX_LANES
    flat = aligned_zeros(count * n_terms, row_stride, passes.precision)
    return flat.reshape(count, n_terms, row_stride)


def _add_grams(passes: Passes, run: Run, rates: Array, share: float, blocks: Array) -> None:
    """Add a sample of the run to each block, with as many blocks to a call as Ctrl-C allows."""
    count, n_terms, row_stride = blocks.shape
    n_rows = len(run.norms)
    block_work = n_rows * (10 + min(share, 1) * n_terms * row_stride / 2)
    n_threads = thread_count(count * block_work)
    scratch = aligned_zeros(n_threads, 2 * SAMPLED_ROWS * row_stride, passes.precision)
    for first, stop in batches(count, n_threads * max(1, CALL_WORK // block_work)):
        sampling = Sampling(
            start=run.start,
            n_rows=n_rows,
            curvatures=run.curvatures[first:stop],
            norms=run.norms,
            rates=rates[first:stop],
        )
        add_sampled_grams(
            passes.stored,
            sampling,
            n_terms,
            row_stride,
            scratch,
            blocks[first:stop],
            n_parts=stop - first,
            n_threads=n_threads,
        )
