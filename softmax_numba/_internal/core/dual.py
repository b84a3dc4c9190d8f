"""The sums over rows that the proof needs at its dual point Q. `solver/proof.py` has the formula.

Q is the model's P, moved as a step in theta would start to move it:

    q_ik = p_ik (1 + u_ik),  where  u_ik = step_k . x_i - sum_c p_ic step_c . x_i

A u below `_FLOOR` is raised to it, and its row is made to add up to one again. Any probabilities
give a true bound, so that can only make a proof fail, and never make one wrong.
"""

from ..machine.compile import Doubles, Reals, float64_kernel, routine
from ..machine.simd import at, lanes, load, magnitude, store, total, where, zeros
from ..machine.tiles import clear
from .blocks import ROWS, Block, Task, add_by_row, first_row, turn_to_classes
from .dense import PLAIN, SIZES
from .products import Stored, add_scores
from .softmax import DOMINANT, add_weighted_rows, cost_and_errors, one_less, phi, score

_FLOOR = -0.9  # of u. So q stays clear of zero, and is positive whatever the rounding error


@routine
def _relative_changes(block: Block) -> None:
    """Turn the changes in the scores, which are in `spare`, into u."""
    p = block.p
    u = block.spare
    end = block.n_classes * ROWS
    for i in range(0, block.n_rows, lanes(p)):
        # 1. Measuring from a dominant class keeps the digits of that class's own tiny change.
        origin = zeros(p)
        for cell in range(i, end, ROWS):
            origin += where(load(at(p, cell)) < DOMINANT, 0.0, load(at(u, cell)))
        mean = zeros(p)
        for cell in range(i, end, ROWS):
            mean += load(at(p, cell)) * (load(at(u, cell)) - origin)

        # 2. Centre the changes under p, and raise any that is below the floor.
        added_mass = zeros(p)
        for cell in range(i, end, ROWS):
            change = load(at(u, cell)) - origin - mean
            added_mass += where(change < _FLOOR, load(at(p, cell)) * (_FLOOR - change), 0.0)
            store(at(u, cell), where(change < _FLOOR, _FLOOR, change))

        # 3. Divide 1 + u by 1 + added_mass, so that q adds up to one again.
        inverse = 1.0 / (1.0 + added_mass)
        for cell in range(i, end, ROWS):
            store(at(u, cell), (load(at(u, cell)) - added_mass) * inverse)


@routine
def _move_errors(block: Block, chi_square: Doubles) -> float:
    """Turn the errors w (p - y) into w (q - y), and return the divergence sum w p u^2.

    `chi_square` gains sum w (p - y)^2 / p. Each u is replaced by w |p - y| + w p (1 - p), the size
    to which the error's own rounding error is proportional.
    """
    errors = block.scores
    divergence = zeros(errors)
    misfit = zeros(errors)
    for i in range(0, block.n_rows, lanes(errors)):
        weight = load(at(block.weights, i))
        one_less_max_p = load(at(block.one_less_max_p, i))
        for cell in range(i, block.n_classes * ROWS, ROWS):
            p = load(at(block.p, cell))
            u = load(at(block.spare, cell))
            error = load(at(errors, cell))
            mass = weight * p
            divergence += mass * u * u
            misfit += error / (mass + 1e-300) * error
            store(at(errors, cell), error + mass * u)
            store(at(block.spare, cell), magnitude(error) + mass * one_less(p, one_less_max_p))
    chi_square[0] += total(misfit)
    return total(divergence)


@float64_kernel
def add_dual_gradient(
    part: int,
    thread: int,
    X: Stored,
    task: Task,
    step: Reals,
    n_step_rows: int,
    residuals: Doubles,
    n_residuals: int,
    chi_squares: Doubles,
) -> float:
    """Sum w_i (q_ik - y_ik) x_i. Return sum w p u^2, which is at least sum w KL(Q | P).

    `step` is laid out like theta, or is one row of changes to the intercepts. If the sums have
    room for a second matrix, it gains the sizes of what was added up. If there are `residuals`,
    (n, K), they become w (q - y). `chi_squares` has a value for each part.
    """
    K = task.n_classes
    matrix_size = task.n_terms * task.width
    divergence = 0.0
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        phi(block)
        cost_and_errors(block)

        clear(block.by_row, ROWS * block.width)
        if n_step_rows == block.n_terms:
            add_scores(X, block, step, task.theta_stride)
        else:
            add_by_row(block, step, 0)
        turn_to_classes(block, block.spare)
        _relative_changes(block)
        divergence += _move_errors(block, at(chi_squares, part))

        errors = block.scores
        add_weighted_rows(X, block, errors, PLAIN, block.sums)
        if n_residuals > 0:
            for i in range(block.n_rows):
                for k in range(K):
                    residuals[(start + i) * K + k] = errors[k * ROWS + i]
        if task.sums_size > matrix_size:
            add_weighted_rows(X, block, block.spare, SIZES, at(block.sums, matrix_size))
    return divergence
