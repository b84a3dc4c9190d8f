"""Sums over rows beside the gradient: column moments, and the gradient at a dual point."""

from .._machine.compile import Input, Output, parallel_kernel
from .._machine.simd import at, lanes, load, store, total, where, zeros
from .._machine.tiles import clear, transpose
from .blocks import ROWS, Task, block_starts, open_block
from .dense import PLAIN, SIZES, SQUARES
from .products import Stored, add_scores, add_sums, read_block
from .softmax import add_weighted_rows, errors, one_less, phi, score

_FLOOR = -0.9  # q stays clear of zero, so that it is positive whatever the rounding error


@parallel_kernel
def weighted_rows(
    part: int, thread: int, X: Stored, task: Task, factors: Input, n_powers: int, out: Output
) -> None:
    """out[:, k] += sum_i factors[i, k] x_i, and with two powers then the same of x_i^2."""
    sums = at(out, part * out.shape[1])
    for start in block_starts(task, part):
        block = open_block(task, thread, start)
        read_block(X, block)
        clear(block.by_row, ROWS * block.width)
        for k in range(block.n_classes):
            for i in range(block.count):
                block.by_row[i * block.width + k] = factors[start + i, k]
        add_sums(X, block, PLAIN, sums)
        if n_powers == 2:
            add_sums(X, block, SQUARES, at(sums, block.n_terms * block.width))


@parallel_kernel
def dual_gradient(
    part: int,
    thread: int,
    X: Stored,
    task: Task,
    step: Input,
    residuals: Output,
    divergences: Output,
    out: Output,
) -> None:
    """The gradient at q = p (1 + u), where u is the change in log p that `step` starts to make.

    `step` is laid out like theta, or is one row of changes to the intercepts. Where u is below
    `_FLOOR` it is raised. `divergences` gains sum_i w_i sum_k p u^2, which is at least the
    Kullback-Leibler divergence of q from p. If `out` has room, it also gains the size of what was
    added up, and if `residuals` has rows, they become w (q - indicator).
    """
    sums, K, stop = at(out, part * out.shape[1]), task.n_classes, task.n_classes * ROWS
    for start in block_starts(task, part):
        block = score(X, task, thread, start)
        phi(block)
        errors(block)
        moves, p, error, size = block.by_row, block.p, block.scores, block.n_terms * block.width
        clear(moves, ROWS * block.width)
        if len(step) == block.n_terms:
            add_scores(X, block, at(step, 0), step.shape[1])
        else:
            for i in range(block.count):
                for k in range(K):
                    moves[i * block.width + k] = step[0, k]
        u, divergence = block.spare, zeros(p)
        transpose(moves, block.width, u, ROWS, block.count, block.width)
        for i in range(0, block.count, lanes(p)):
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
                store(at(error, k), before + mass * change)
                extent = where(before < 0.0, 0.0 - before, before)
                store(at(u, k), extent + mass * one_less(load(at(p, k)), miss))
        divergences[part] += total(divergence)
        add_weighted_rows(X, block, error, PLAIN, sums)
        for i in range(block.count if len(residuals) else 0):
            for k in range(K):
                residuals[start + i, k] = error[k * ROWS + i]
        if out.shape[1] > size:
            add_weighted_rows(X, block, u, SIZES, at(sums, size))
