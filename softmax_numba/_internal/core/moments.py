"""Weighted sums of each term and of its square: the columns' moments, or the Hessian's diagonal."""

from numba import njit, prange

from ..jit.compile import helper, kernel, kernel_in_both_precisions
from ..jit.signatures import GivenGrid, RealGrid, RealStack, RealVector
from .blocks import Block, Task, block_starts, open_block
from .products import Stored, add_sums, add_sums_of_powers, read_block, squared_norms
from .softmax import one_less, phi, score
from .vectors import copy


@helper
def _read_factors(block: Block, factors: GivenGrid) -> None:
    rows = factors[block.start :]
    lines = block.scores
    for k in range(len(lines)):
        for i in range(block.n_rows):
            lines[k, i] = rows[i, k]


@kernel
@njit(parallel=True, nogil=True)
def weighted_moments(
    X: Stored, task: Task, factors: GivenGrid, sums: RealStack, squares: RealStack
) -> None:
    """Add up factors[i, k] x_i and, unless `squares` is empty, factors[i, k] x_i^2."""
    for thread in prange(len(task.lines)):
        for start in block_starts(task, thread):
            block = open_block(task, thread, start)
            read_block(X, block)
            _read_factors(block, factors)
            add_sums(X, block, block.scores, sums[block.part])
            if len(squares) > 0:
                add_sums_of_powers(X, block, block.scores, 2, squares[block.part])


@helper
def _fill_curvatures(
    X: Stored, block: Block, place: int, norms: RealVector, kept: RealGrid
) -> None:
    """Replace the scores by h. Unless `norms` is empty, keep h and |x|^2, from this place on."""
    h = block.scores
    p = block.p
    weights = block.weights
    one_less_max_p = block.one_less_max_p
    n_rows = block.n_rows
    for k in range(len(p)):
        for i in range(n_rows):
            h[k, i] = weights[i] * p[k, i] * one_less(p[k, i], one_less_max_p[i])
    if len(norms) > 0:
        squared_norms(X, block, norms[place : place + n_rows])
        for k in range(len(p)):
            copy(kept[k, place : place + n_rows], h[k])


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def curvature_moments(
    X: Stored,
    task: Task,
    theta: RealGrid,
    sums: RealStack,
    squares: RealStack,
    norms: RealVector,
    curvatures: RealGrid,
) -> None:
    """Add up h_ik x_i and h_ik x_i^2, where the curvature h_ik is w_i p_ik (1 - p_ik).

    Unless they are empty, `norms` gets each of the task's rows' |x|^2, and `curvatures` its h.
    """
    for thread in prange(len(task.lines)):
        for start in block_starts(task, thread):
            block = open_block(task, thread, start)
            read_block(X, block)
            score(X, task, block, theta)
            phi(block)
            _fill_curvatures(X, block, start - task.start, norms, curvatures)
            add_sums(X, block, block.scores, sums[block.part])
            add_sums_of_powers(X, block, block.scores, 2, squares[block.part])
