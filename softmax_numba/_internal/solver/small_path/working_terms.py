"""The compiled path's passes over its rows, with the terms that are in use brought to the front.

Each block of `core/` has scratch of its own. So X is read once, and the Hessian and the proof use
the probabilities that the last pass left there. A wide lasso needs few of its terms. A pass reads
only those, the working terms, and the others are looked at when a fit seems to be done.
"""

from typing import NamedTuple

from ...core.blocks import Block, Task, open_block
from ...core.dense import Dense
from ...core.hessian import Grams, Layout, add_hessian, fill_from_grams
from ...core.matrices import add_combinations, add_dots
from ...core.softmax import cost_and_errors, phi
from ...core.vectors import fill
from ...jit.compile import helper
from ...jit.signatures import Grid, Positions, Vector
from ..penalty import Strengths

INTERCEPT = 0  # its place among the working terms


class SmallRows(NamedTuple):
    """The rows, and scratch for their products and their Hessian."""

    X: Dense
    task: Task  # with a thread's scratch for each block
    theta: Grid  # as the products take it
    sums: Grid  # likewise
    scaled: Grid  # a line for each entry of a Hessian


class Iterate(NamedTuple):
    """The present point. Its terms are in the order of the blocks' lines."""

    theta: Grid  # (terms, K)
    gradient: Grid  # of the loss and the ridge; past the working terms, as it was last seen
    loss: Vector  # one number
    penalty: Strengths
    terms: Positions  # the term in each place
    n_working: Positions  # one number; the terms from there on are zero
    reference_class: int  # its intercept stands still: the heaviest, or the first of two


@helper
def nth_block(task: Task, number: int) -> Block:
    return open_block(task, number, number * task.block_length)


@helper
def _swap(first: Vector, second: Vector) -> None:
    for i in range(len(first)):
        first[i], second[i] = second[i], first[i]


@helper
def put_to_work(task: Task, point: Iterate, j: int) -> None:
    """Make the term in place j the last of the working terms."""
    end = point.n_working[0]
    point.n_working[0] = end + 1
    for number in range(len(task.terms)):
        _swap(task.terms[number, j], task.terms[number, end])
    _swap(point.theta[j], point.theta[end])
    _swap(point.gradient[j], point.gradient[end])
    _swap(point.penalty.ridge[j : j + 1], point.penalty.ridge[end:])
    _swap(point.penalty.lasso[j : j + 1], point.penalty.lasso[end:])
    point.terms[j], point.terms[end] = point.terms[end], point.terms[j]


@helper
def take_sums(sums: Grid, gradient: Grid) -> None:
    """Move the sums of a product into a (terms, K) array. Two classes' are opposite."""
    first_scored = gradient.shape[1] - len(sums)
    for j in range(len(gradient)):
        gradient[j, 0] = -sums[0, j]
        for k in range(len(sums)):
            gradient[j, first_scored + k] = sums[k, j]
            sums[k, j] = 0.0


@helper
def evaluate(rows: SmallRows, point: Iterate) -> None:
    """Fill the loss, and its gradient for the working terms."""
    theta = point.theta
    K = theta.shape[1]
    n_working = point.n_working[0]
    for j in range(n_working):
        if K == 2:
            rows.theta[0, j] = theta[j, 1] - theta[j, 0]
        else:
            for k in range(K):
                rows.theta[k, j] = theta[j, k]
    point.loss[0] = 0.0
    for number in range(len(rows.task.lines)):
        block = nth_block(rows.task, number)
        for k in range(K):
            fill(block.scores[k], 0.0)
        scores = block.scores[K - len(rows.theta) :]
        add_combinations(scores, rows.theta, block.terms, block.n_rows, n_working)
        phi(block)
        point.loss[0] += cost_and_errors(block)  # which take the scores' place
        add_dots(rows.sums, scores, block.terms, n_working, block.n_rows)
    take_sums(rows.sums, point.gradient[:n_working])


@helper
def look_at_the_rest(rows: SmallRows, point: Iterate) -> None:
    """Fill the gradient past the working terms, from the errors that the last pass left."""
    n_terms, K = point.theta.shape
    first = point.n_working[0]
    if first == n_terms:
        return
    for number in range(len(rows.task.lines)):
        block = nth_block(rows.task, number)
        errors = block.scores[K - len(rows.sums) :]
        add_dots(rows.sums, errors, block.terms[first:], n_terms - first, block.n_rows)
    take_sums(rows.sums, point.gradient[first:])


@helper
def add_penalty(point: Iterate) -> float:
    """Add the ridge's gradient to the loss's, and return the objective."""
    value = point.loss[0]
    for j in range(point.n_working[0]):
        for k in range(point.theta.shape[1]):
            x = point.theta[j, k]
            point.gradient[j, k] += point.penalty.ridge[j] * x
            value += point.penalty.ridge[j] * x * x / 2 + point.penalty.lasso[j] * abs(x)
    return value


@helper
def fill_hessian(rows: SmallRows, layout: Layout, grams: Grams, out: Grid) -> None:
    """Fill the loss's Hessian on some entries, where the last pass was."""
    size = len(layout.lines)
    for a in range(size):
        fill(grams.between[0, a, :size], 0.0)
        fill(grams.within[0, a, :size], 0.0)
    for number in range(len(rows.task.lines)):
        add_hessian(nth_block(rows.task, number), layout, rows.scaled, grams)
    fill_from_grams(grams, layout.starts, out)
