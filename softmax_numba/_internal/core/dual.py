"""The sums over rows that the proof needs at its dual point Q. `solver/proof.py` has the formula.

Q is the model's P, moved as a step in theta would start to move it:

    q_ik = p_ik (1 + u_ik),  where  u_ik = step_k . x_i - sum_c p_ic step_c . x_i

A u below `_FLOOR` is raised to it, and its row is made to add up to one again. Any probabilities
give a true bound, so that can only make a proof fail, and never make one wrong.
"""

from numba import njit, prange

from ..jit.compile import helper, kernel, summing
from ..jit.signatures import Grid, Stack, Vector
from .blocks import DOMINANT, Block, Task, block_starts, open_block
from .products import Stored, add_scores, add_sums, add_sums_of_powers, read_block
from .softmax import cost_and_errors, one_less, phi, score
from .vectors import fill

_FLOOR = -0.9  # of u. So q stays clear of zero, and is positive whatever the rounding error

# The places in `totals`: sum w p u^2, which is at least sum w KL(Q | P); sum w (p - y)^2 / p; and
# from there on, the size of what each class's errors add up.
DIVERGENCE, CHI_SQUARE, FIRST_SIZE = range(3)


@helper
def _relative_changes(block: Block) -> None:
    """Turn the changes in the scores into u."""
    p = block.p
    u = block.changes
    n_rows = block.n_rows
    origin = block.work[0, :n_rows]
    mean = block.work[1, :n_rows]

    # 1. Measuring from a dominant class keeps the digits of that class's own tiny change.
    fill(origin, 0.0)
    fill(mean, 0.0)
    for k in range(len(p)):
        for i in range(n_rows):
            origin[i] += 0.0 if p[k, i] < DOMINANT else u[k, i]
    for k in range(len(p)):
        for i in range(n_rows):
            u[k, i] -= origin[i]
            mean[i] += p[k, i] * u[k, i]

    # 2. Centre the changes under p, and raise any that is below the floor.
    added_mass = origin
    fill(added_mass, 0.0)
    n_raised = 0
    for k in range(len(p)):
        for i in range(n_rows):
            change = u[k, i] - mean[i]
            raised = _FLOOR if change < _FLOOR else change
            n_raised += 1 if change < _FLOOR else 0
            added_mass[i] += p[k, i] * (raised - change)
            u[k, i] = raised

    # 3. Divide 1 + u by 1 + added_mass, so that q adds up to one again.
    if n_raised > 0:
        for k in range(len(p)):
            for i in range(n_rows):
                u[k, i] = (u[k, i] - added_mass[i]) / (1 + added_mass[i])


@helper
def _fill_sizes(block: Block, k: int, out: Vector) -> None:
    """Fill w |p - y| + w p (1 - p), to which an error's own rounding error is proportional."""
    errors = block.scores[k]
    p = block.p[k]
    weights = block.weights
    one_less_max_p = block.one_less_max_p
    for i in range(block.n_rows):
        out[i] = abs(errors[i]) + weights[i] * p[i] * one_less(p[i], one_less_max_p[i])


@summing
def _move_errors(block: Block, totals: Vector) -> None:
    """Replace each u by the error w (q - y), and add to the totals."""
    weights = block.weights
    sizes = block.work[0]
    for k in range(len(block.p)):
        errors = block.scores[k]
        p = block.p[k]
        u = block.changes[k]
        _fill_sizes(block, k, sizes)
        divergence = chi_square = size = 0.0
        for i in range(block.n_rows):
            mass = weights[i] * p[i]
            divergence += mass * u[i] * u[i]
            chi_square += errors[i] / (mass + 1e-300) * errors[i]
            size += sizes[i]
            u[i] = errors[i] + mass * u[i]
        totals[DIVERGENCE] += divergence
        totals[CHI_SQUARE] += chi_square
        totals[FIRST_SIZE + k] += size


@helper
def add_dual_gradient(
    X: Stored, block: Block, intercepts_step: Vector, step: Grid, totals: Vector, out: Grid
) -> None:
    """Add a block's sum of w_i (q_ik - y_ik) x_i to `out`, after `cost_and_errors`.

    The step is a change in each class's intercept, plus `step` unless that is empty.
    """
    for k in range(len(block.p)):
        fill(block.changes[k, : block.n_rows], intercepts_step[k])
    if step.size > 0:
        add_scores(X, block, step, block.changes)
    _relative_changes(block)
    _move_errors(block, totals)
    add_sums(X, block, block.changes, out)


@helper
def _add_by_row(X: Stored, block: Block, residuals: Grid, sizes: Stack) -> None:
    """Write the errors w (q - y) to `residuals`, and add up `sizes`, unless those are empty."""
    K = len(block.p)
    if len(residuals) > 0:
        for i in range(block.n_rows):
            for k in range(K):
                residuals[block.start + i, k] = block.changes[k, i]
    if len(sizes) > 0:
        for k in range(K):
            _fill_sizes(block, k, block.changes[k])
        add_sums_of_powers(X, block, block.changes, 1, sizes[block.part])


@kernel
@njit(parallel=True, nogil=True)
def dual_gradient(
    X: Stored,
    task: Task,
    theta: Grid,
    intercepts_step: Vector,
    step: Grid,
    totals: Grid,
    gradients: Stack,
    sizes: Stack,
    residuals: Grid,
) -> None:
    """Add up each part's totals and gradient at Q, and the sizes of what that gradient adds up."""
    for thread in prange(len(task.lines)):
        for start in block_starts(task, thread):
            block = open_block(task, thread, start)
            read_block(X, block)
            score(X, task, block, theta)
            phi(block)
            cost_and_errors(block)
            part = block.part
            add_dual_gradient(X, block, intercepts_step, step, totals[part], gradients[part])
            _add_by_row(X, block, residuals, sizes)
