"""Sums over rows beside the gradient: column moments, and the gradient at a dual point."""

from ..machine.compile import Doubles, Reals, kernel
from ..machine.simd import at, lanes, load, store, total, where, zeros
from ..machine.tiles import clear
from .blocks import ROWS, Task, add_by_row, first_row, open_block, turn_to_classes
from .dense import PLAIN, SIZES, SQUARES
from .products import Stored, add_scores, add_sums, read_block
from .softmax import add_weighted_rows, errors, one_less, phi, score

_FLOOR = -0.9  # q stays clear of zero, so that it is positive whatever the rounding error


@kernel
def weighted_rows(part: int, thread: int, X: Stored, task: Task, factors: Doubles) -> None:
    """Sum factors[i, k] x_i and then, if the sums have room, factors[i, k] x_i^2."""
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block, K = open_block(task, part, thread, start), task.n_classes
        read_block(X, block)
        clear(block.by_row, ROWS * block.width)
        add_by_row(block, at(factors, start * K), K)
        add_sums(X, block, PLAIN, block.sums)
        if task.sums_size > block.n_terms * block.width:
            add_sums(X, block, SQUARES, at(block.sums, block.n_terms * block.width))


@kernel
def dual_gradient(
    part: int,
    thread: int,
    X: Stored,
    task: Task,
    step: Reals,
    n_steps: int,
    residuals: Doubles,
    n_residuals: int,
    chi_squares: Doubles,
) -> float:
    """The gradient at q = p (1 + u), where u is the change in log p that `step` starts to make.

    `step` is laid out like theta, or is one row of changes to the intercepts. Where u is below
    `_FLOOR` it is raised. It returns sum_i w_i sum_k p u^2, which is at least the
    Kullback-Leibler divergence of q from p. If the sums have room, they also gain the size of what
    was added up, and if there are `residuals`, (n, K), they become w (q - indicator).
    """
    K, stop, bound = task.n_classes, task.n_classes * ROWS, 0.0
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        phi(block)
        errors(block)
        moves, p, error, size = block.by_row, block.p, block.scores, block.n_terms * block.width
        clear(moves, ROWS * block.width)
        if n_steps == block.n_terms:
            add_scores(X, block, step, task.theta_step)
        else:
            add_by_row(block, step, 0)
        u, divergence = block.spare, zeros(p)
        chi_square = zeros(p)
        turn_to_classes(block, u)
        for i in range(0, block.n_rows, lanes(p)):
            weight, miss = load(at(block.weights, i)), load(at(block.miss, i))
            # Measuring from a dominant class keeps the digits of that class's own tiny change.
            origin, mean, raised = zeros(p), zeros(p), zeros(p)
            for k in range(i, stop, ROWS):
                origin += where(load(at(p, k)) < 0.75, 0.0, load(at(u, k)))
            for k in range(i, stop, ROWS):
                mean += load(at(p, k)) * (load(at(u, k)) - origin)
            for k in range(i, stop, ROWS):
                change = load(at(u, k)) - origin - mean
                raised += where(change < _FLOOR, load(at(p, k)) * (_FLOOR - change), 0.0)
                store(at(u, k), where(change < _FLOOR, _FLOOR, change))
            inverse = 1.0 / (1.0 + raised)
            for k in range(i, stop, ROWS):
                mass, change = weight * load(at(p, k)), (load(at(u, k)) - raised) * inverse
                divergence += mass * change * change
                before = load(at(error, k))
                chi_square += before / (mass + 1e-300) * before
                store(at(error, k), before + mass * change)
                extent = where(before < 0.0, 0.0 - before, before)
                store(at(u, k), extent + mass * one_less(load(at(p, k)), miss))
        bound += total(divergence)
        chi_squares[part] += total(chi_square)
        add_weighted_rows(X, block, error, PLAIN, block.sums)
        for i in range(block.n_rows if n_residuals else 0):
            for k in range(K):
                residuals[(start + i) * K + k] = error[k * ROWS + i]
        if task.sums_size > size:
            add_weighted_rows(X, block, u, SIZES, at(block.sums, size))
    return bound
