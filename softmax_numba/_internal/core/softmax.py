"""The mathematics of `reference/softmax.py`, on a block of rows at a time.

    phi(k, theta, x)    exp(theta_k . x) / sum_j exp(theta_j . x)
    loss                -sum_i w_i sum_k indicator(y_i, k) log phi(k, theta, x_i)
    gradient_k          sum_i w_i x_i (phi(k, theta, x_i) - indicator(y_i, k))

Here theta is (terms, K), and `load` and `store` move a vector of rows. Each kernel does
one part of the rows. `run_parts`, the `@njit(parallel=True)` loop in `machine/parallel.py`, runs
the parts side by side. Each part has its own sum, so threads do not affect the result.
"""

import math

from ..machine.compile import Doubles, Reals, inlined, kernel, routine
from ..machine.elementary import exp, finite_below, log1p
from ..machine.simd import Lanes, at, lanes, load, load_some, store, total, where, zeros
from ..machine.tiles import clear, dot
from .blocks import (
    ROWS,
    Block,
    Task,
    add_by_row,
    first_row,
    open_block,
    turn_to_classes,
    turn_to_rows,
)
from .dense import PLAIN
from .products import Stored, add_scores, add_sums, read_block

SCORES, PROBABILITIES, LOG_PROBABILITIES = range(3)  # what `predict` can write


@routine
def score(X: Stored, task: Task, part: int, thread: int, start: int) -> Block:
    """Open a block, with scores[k, i] = theta_k . x_i + offset_ik."""
    block = open_block(task, part, thread, start)
    read_block(X, block)
    clear(block.by_row, (block.n_rows + lanes(block.p) - 1 & -lanes(block.p)) * block.width)
    if task.has_offset:
        add_by_row(block, at(task.offset, start * task.n_classes), task.n_classes)
    add_scores(X, block, task.theta, task.theta_step)
    turn_to_classes(block, block.scores)
    return block


@routine
def phi(block: Block) -> None:
    """Fill `p`. Each row's largest score is taken off its scores, so that exp cannot overflow.

    A score that is not finite makes its whole row NaN.
    """
    scores, p, stop = block.scores, block.p, block.n_classes * ROWS
    for i in range(0, block.n_rows, lanes(p)):
        largest, poison = load(at(scores, i)), zeros(p)
        for k in range(i, stop, ROWS):
            value = load(at(scores, k))
            largest = where(largest < value, value, largest)
            poison += value * 0.0
        largest += poison
        rest, ties = zeros(p), zeros(p)  # the sum less one keeps its digits when it is tiny
        for k in range(i, stop, ROWS):
            below = finite_below(load(at(scores, k)) - largest)
            value = exp(below)
            store(at(scores, k), below)
            store(at(p, k), value)
            rest += where(below == 0.0, 0.0, value)
            ties += where(below == 0.0, 1.0, 0.0)
        rest += ties - 1.0
        inverse = 1.0 / (1.0 + rest)
        for k in range(i, stop, ROWS):
            store(at(p, k), load(at(p, k)) * inverse)
        store(at(block.miss, i), rest * inverse)
        store(at(block.rest, i), rest)


@inlined
def one_less(p: Lanes, miss: Lanes) -> Lanes:
    """1 - p, without cancellation."""
    return where(p < 0.75, 1.0 - p, miss)


@routine
def errors(block: Block) -> float:
    """Replace the scores by weight * (phi - indicator), and return the block's loss."""
    scores, loss = block.scores, zeros(block.p)
    for i in range(0, block.n_rows, lanes(scores)):
        labels = load_some(at(block.targets, i), block.n_rows - i, scores)
        weight, miss, surprise = load(at(block.weights, i)), load(at(block.miss, i)), zeros(scores)
        label, others = zeros(scores), zeros(scores)  # the shares beside a dominant one
        for k in range(block.n_classes if block.target_step else 0):
            share = load_some(
                at(block.targets, k * block.target_step + i), block.n_rows - i, scores
            )
            others += where(share < 0.75, share, 0.0)
        for k in range(block.n_classes):
            if block.target_step:
                shares = at(block.targets, k * block.target_step + i)
                indicator = load_some(shares, block.n_rows - i, scores)
            else:
                indicator = where(labels == label, 1.0, 0.0)
            p, cell = load(at(block.p, k * ROWS + i)), at(scores, k * ROWS + i)
            surprise = surprise - indicator * load(cell)
            store(cell, weight * (one_less(indicator, others) * p - indicator * one_less(p, miss)))
            label += 1.0
        loss += weight * (surprise + log1p(load(at(block.rest, i))))
    return total(loss)


@routine
def add_weighted_rows(X: Stored, block: Block, factors: Reals, form: int, out: Reals) -> None:
    """out[:, k] += sum_i factors[k, i] x_i"""
    turn_to_rows(block, factors)
    add_sums(X, block, form, out)


@kernel
def gradient(part: int, thread: int, X: Stored, task: Task) -> float:
    """Returns the loss."""
    loss = 0.0
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        phi(block)
        loss += errors(block)
        add_weighted_rows(X, block, block.scores, PLAIN, block.sums)
    return loss


@kernel
def predict(
    part: int, thread: int, X: Stored, task: Task, output: int, first: int, out: Doubles
) -> None:
    """Fill `out`, (rows, K), which starts at row `first`. A score that is not finite makes the sum NaN."""
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block, K, poison = score(X, task, part, thread, start), task.n_classes, zeros(task.theta)
        for k in range(0, block.n_rows * block.width, lanes(task.theta)):
            poison += load(at(block.by_row, k)) * 0.0
        block.sums[0] += total(poison)
        if output != SCORES:
            phi(block)
        source = block.p if output == PROBABILITIES else block.scores
        for i in range(block.n_rows):
            less = math.log1p(block.rest[i]) if output == LOG_PROBABILITIES else 0.0
            for k in range(K):
                out[(start - first + i) * K + k] = source[k * ROWS + i] - less


@kernel
def descend(
    _: int, __: int, X: Stored, task: Task, columns: Reals, rates: Doubles, steps: int
) -> None:
    """Take steps theta_k -= rates[k] * gradient_k, in place, on an X too small to need tiles.

    `columns` is X transposed, with each row padded to whole blocks.
    """
    theta, K, line = task.theta, task.n_classes, first_row(task, 1)
    for _step in range(steps):
        clear(task.sums, task.sums_size)
        for start in range(0, line, ROWS):
            block = open_block(task, 0, 0, start)
            for i in range(0, block.n_rows, lanes(theta)):
                for k in range(K):
                    value = zeros(theta)
                    for j in range(task.n_terms):
                        value += load(at(columns, j * line + start + i)) * theta[j * K + k]
                    store(at(block.scores, k * ROWS + i), value)
            phi(block)
            for k in range(K):
                error = at(block.p, k * ROWS)
                for i in range(block.n_rows if rates[k] else 0):
                    error[i] -= block.targets[i] == k
                for j in range(task.n_terms if rates[k] else 0):
                    task.sums[j * K + k] += dot(at(columns, j * line + start), error, block.n_rows)
        for j in range(0, task.n_terms * K, K):
            for k in range(K):
                theta[j + k] -= rates[k] * task.sums[j + k]
