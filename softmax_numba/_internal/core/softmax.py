"""The mathematics of `reference/softmax.py`, compiled and in parallel. Read the two side by side.

    score             s_ik = theta_k . x_i
    phi               p_ik = exp(s_ik) / sum_j exp(s_ij)
    cost_and_errors   -sum_i w_i sum_k indicator(y_i, k) log p_ik
    gradient          sum_i w_i (p_ik - indicator(y_i, k)) x_i

The reference takes one sample at a time, and returns means. These take a block of rows, with the
loop over rows innermost so that the compiler does several at once, and return weighted sums.
"""

import numpy as np
from numba import njit, prange

from ..jit.compile import helper, inlined, kernel, kernel_in_both_precisions
from ..jit.signatures import Grid, RealGrid, RealStack, Vector
from .blocks import DOMINANT, Block, Task, block_starts, open_block
from .dense import Dense
from .exp import exp, log1p
from .products import Stored, add_scores, add_sums, read_block
from .vectors import dot, fill


@inlined
def indicator(label: float, k: int) -> float:
    """1{label = k}, in the label's precision."""
    real = type(label)
    return real(1) if label == real(k) else real(0)


@inlined
def one_less(p: float, one_less_max_p: float) -> float:
    """1 - p, without cancellation."""
    return type(p)(1) - p if p < type(p)(DOMINANT) else one_less_max_p


@helper
def score(X: Stored, task: Task, block: Block, theta: RealGrid) -> None:
    """scores[k, i] = theta_k . x_i + offset_ik

    Two classes need only the difference of their scores, so theta may then have just that one.
    """
    for k in range(task.n_classes):
        scores = block.scores[k, : block.n_rows]
        fill(scores, 0.0)
        if len(task.offset) > 0:
            for i in range(len(scores)):
                scores[i] = task.offset[block.start + i, k]
    add_scores(X, block, theta, block.scores)


@helper
def phi(block: Block) -> None:
    """p[k, i] = exp(scores[k, i]) / sum_j exp(scores[j, i])

    As in the reference, each row's scores lose their largest, so that exp cannot overflow. A score
    that is not finite makes its whole row NaN.
    """
    scores = block.scores
    p = block.p
    rest = block.rest
    n_classes = len(scores)
    n_rows = block.n_rows
    if n_classes == 2:
        _phi_of_two(block)
        return
    real = p.dtype.type
    zero = real(0)
    one = real(1)
    lowest = np.finfo(real).min

    largest = block.work[0]
    n_ties = block.work[1]
    for i in range(n_rows):
        largest[i] = lowest
        n_ties[i] = -one
        rest[i] = zero
    for k in range(n_classes):
        for i in range(n_rows):
            s = scores[k, i]
            largest[i] = (s if s > largest[i] else largest[i]) + zero * s  # NaN unless s is finite

    # The denominator is 1 + rest. The largest score gives the one, which is kept apart so that a
    # tiny rest keeps its digits.
    for k in range(n_classes):
        for i in range(n_rows):
            s = scores[k, i] - largest[i]
            numerator = exp(s)
            scores[k, i] = lowest if s < lowest else s
            p[k, i] = numerator
            rest[i] += zero if s == zero else numerator
            n_ties[i] += one if s == zero else zero

    max_p = largest
    one_less_max_p = block.one_less_max_p
    for i in range(n_rows):
        rest[i] += n_ties[i]
        max_p[i] = one / (one + rest[i])
        one_less_max_p[i] = rest[i] * max_p[i]
    for k in range(n_classes):
        for i in range(n_rows):
            p[k, i] *= max_p[i]


@helper
def _phi_of_two(block: Block) -> None:
    """The same for two classes, with one exp a row."""
    scores = block.scores
    p = block.p
    rest = block.rest
    one_less_max_p = block.one_less_max_p
    real = p.dtype.type
    zero = real(0)
    one = real(1)
    lowest = np.finfo(real).min
    for i in range(block.n_rows):
        first = scores[0, i]
        second = scores[1, i]
        lower = -abs(second - first) + zero * first + zero * second
        lower = lowest if lower < lowest else lower
        odds = exp(lower)
        max_p = one / (one + odds)
        min_p = odds * max_p
        second_wins = second > first
        scores[0, i] = lower if second_wins else zero
        scores[1, i] = zero if second_wins else lower
        p[0, i] = min_p if second_wins else max_p
        p[1, i] = max_p if second_wins else min_p
        rest[i] = odds
        one_less_max_p[i] = min_p


@helper
def cost_and_errors(block: Block) -> float:
    """Return the block's loss after `phi`, and replace its scores by the errors w_i (p_ik - y_ik).

    y_ik is indicator(y_i, k), or a soft label's share for class k.
    """
    scores = block.scores
    p = block.p
    weights = block.weights
    one_less_max_p = block.one_less_max_p
    one_less_max_y = block.one_less_max_y
    has_soft_labels = len(block.targets) > 1

    # log p_ik = s_ik - log(1 + rest), so a row's loss is log(1 + rest) - sum_k y_ik s_ik.
    losses = block.work[0, : block.n_rows]
    rest = block.rest
    for i in range(len(losses)):
        losses[i] = log1p(rest[i])
    for k in range(len(scores)):
        targets = block.targets[k if has_soft_labels else 0]
        for i in range(len(losses)):
            y = targets[i] if has_soft_labels else indicator(targets[i], k)
            losses[i] -= y * scores[k, i]
            # p - y, in a form that keeps its digits when both are nearly one.
            error = p[k, i] * one_less(y, one_less_max_y[i])
            error -= y * one_less(p[k, i], one_less_max_p[i])
            scores[k, i] = weights[i] * error
    return dot(losses, weights)


@helper
def add_gradient(X: Stored, task: Task, block: Block, theta: RealGrid, out: RealGrid) -> float:
    """Add a block's sum of w_i (p_ik - y_ik) x_i to `out`, and return its loss."""
    score(X, task, block, theta)
    phi(block)
    loss = cost_and_errors(block)
    add_sums(X, block, block.scores, out)
    return loss


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def gradient(X: Stored, task: Task, theta: RealGrid, losses: Vector, gradients: RealStack) -> None:
    """Add up the loss and its gradient. Each part of the rows has its own sums, for one thread.

    theta is (classes, terms), as in the reference, or its transpose if X is sparse. A small input
    runs on one thread, through this same source.
    """
    for thread in prange(len(task.lines)):
        for start in block_starts(task, thread):
            block = open_block(task, thread, start)
            read_block(X, block)
            losses[block.part] += add_gradient(X, task, block, theta, gradients[block.part])


@kernel_in_both_precisions
def h_theta(X: Stored, task: Task, theta: RealGrid, out: Grid) -> None:
    """Fill a row of `out` with the probabilities of each of the task's rows."""
    for start in block_starts(task, 0):
        block = open_block(task, 0, start)
        read_block(X, block)
        score(X, task, block, theta)
        phi(block)
        for i in range(block.n_rows):
            for k in range(task.n_classes):
                out[start - task.start + i, k] = block.p[k, i]


@kernel
def gradient_descent(
    X: Dense, task: Task, theta: Grid, rates: Vector, n_steps: int, slopes: Grid
) -> None:
    """Repeat theta_k -= rates[k] * gradient_k, on rows that make one block."""
    block = open_block(task, 0, 0)
    read_block(X, block)
    for _ in range(n_steps):
        for k in range(len(theta)):
            fill(slopes[k], 0.0)
        add_gradient(X, task, block, theta, slopes)
        for k in range(len(theta)):
            for j in range(theta.shape[1]):
                theta[k, j] -= rates[k] * slopes[k, j]
