"""Estimates of each class's block of the Hessian, sum h x x^T, from a sample of the rows.

A row's chance is proportional to h |x|^2, the trace of what it would add.
"""

import numpy as np

from ...core.sampling import Sampling, add_sampled_grams
from ...machine.threads import thread_count
from ...types import Array
from ..basis import Basis
from ..batches import batches
from ..passes import CALL_WORK, Passes
from ..rows import Rows
from .diagonal import RowCurvatures, Run

_ROWS_AT_ONCE = 192  # of a sample, in one Gram matrix


def n_blocks(n_classes: int) -> int:
    """Return how many classes have blocks of their own. Two classes have the same one."""
    return 1 if n_classes == 2 else n_classes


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
