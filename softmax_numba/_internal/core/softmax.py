"""The mathematics of `reference/softmax.py`, on a block of rows at a time.

    reference            here               formula
    indicator            indicator          1{y_i = k}
    _scores              score              s_ik = theta_k . x_i + offset_ik
    phi                  phi                p_ik = exp(s_ik) / sum_j exp(s_ij)
    cost                 cost_and_errors    -sum_i w_i sum_k 1{y_i = k} log p_ik
    gradient             gradient           sum_i w_i (p_ik - 1{y_i = k}) x_i

The reference takes means, and these are weighted sums. theta is (terms, K), its transpose.

Where the reference has one number for one row, this has a vector of numbers for neighbouring rows.
`load(at(p, k * ROWS + i))` reads class k's p for rows i, i + 1, ..., and `lanes(p)` says how many
that is. `blocks.py` has a picture. `plain/small_pass.py` is the same mathematics without vectors.

A kernel does one part of the rows. `run_parts`, the `@njit(parallel=True)` loop in
`machine/parallel.py`, runs the parts side by side. Each has its own sum, so threads do not affect
the result.
"""

from ..machine.compile import Reals, inlined, kernel, routine
from ..machine.elementary import exp, finite_below, log1p
from ..machine.simd import Lanes, at, lanes, load, load_some, round_up, store, total, where, zeros
from ..machine.tiles import clear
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

DOMINANT = 0.75  # only a row's largest probability can reach this; above it, 1 - p loses digits


@inlined
def indicator(labels: Lanes, k: int) -> Lanes:
    """1{label = k}"""
    return where(labels == k, 1.0, 0.0)


@inlined
def one_less(p: Lanes, one_less_max_p: Lanes) -> Lanes:
    """1 - p, without cancellation."""
    return where(p < DOMINANT, 1.0 - p, one_less_max_p)


@routine
def score(X: Stored, task: Task, part: int, thread: int, start: int) -> Block:
    """Open the block at row `start`, and fill its `scores`: s_ik = theta_k . x_i + offset_ik."""
    block = open_block(task, part, thread, start)
    read_block(X, block)
    clear(block.by_row, round_up(block.n_rows, lanes(block.p)) * block.width)
    if task.has_offset:
        add_by_row(block, at(task.offset, start * task.n_classes), task.n_classes)
    add_scores(X, block, task.theta, task.theta_stride)
    turn_to_classes(block, block.scores)
    return block


@routine
def phi(block: Block) -> None:
    """Fill `p`: p_ik = exp(s_ik) / sum_j exp(s_ij).

    As in the reference, each row's scores lose their largest, so that exp cannot overflow. A score
    that is not finite makes its whole row NaN.
    """
    scores = block.scores
    p = block.p
    end = block.n_classes * ROWS
    for i in range(0, block.n_rows, lanes(p)):
        # 1. largest = max_k s_ik. These rows' cells, one for each class, are ROWS apart.
        largest = load(at(scores, i))
        nan_unless_finite = zeros(p)
        for cell in range(i, end, ROWS):
            s = load(at(scores, cell))
            largest = where(largest < s, s, largest)
            nan_unless_finite += s * 0.0
        largest += nan_unless_finite

        # 2. The denominator is sum_k exp(s_ik - largest) = 1 + rest. The largest score gives the
        # one, which is kept apart so that a tiny rest keeps its digits.
        rest = zeros(p)
        n_largest = zeros(p)
        for cell in range(i, end, ROWS):
            s = finite_below(load(at(scores, cell)) - largest)
            numerator = exp(s)
            store(at(scores, cell), s)
            store(at(p, cell), numerator)
            rest += where(s == 0.0, 0.0, numerator)
            n_largest += where(s == 0.0, 1.0, 0.0)
        rest += n_largest - 1.0

        # 3. p_ik = numerator / denominator
        max_p = 1.0 / (1.0 + rest)
        for cell in range(i, end, ROWS):
            store(at(p, cell), load(at(p, cell)) * max_p)
        store(at(block.one_less_max_p, i), rest * max_p)
        store(at(block.rest, i), rest)


@routine
def cost_and_errors(block: Block) -> float:
    """Return the block's loss, and replace its scores by the errors w_i (p_ik - y_ik).

    y_ik is the indicator, or a soft label's share for class k. `phi` must come first.
    """
    has_soft_labels = block.target_stride > 0
    loss = zeros(block.p)
    for i in range(0, block.n_rows, lanes(block.p)):
        n_left = block.n_rows - i
        labels = load_some(at(block.targets, i), n_left, block.p)
        weight = load(at(block.weights, i))
        one_less_max_p = load(at(block.one_less_max_p, i))
        one_less_max_y = zeros(block.p)  # the shares beside a dominant one
        if has_soft_labels:
            for k in range(block.n_classes):
                y = load_some(at(block.targets, k * block.target_stride + i), n_left, block.p)
                one_less_max_y += where(y < DOMINANT, y, 0.0)

        # log p_ik = s_ik - log(1 + rest), so a row's loss is log(1 + rest) - sum_k y_ik s_ik.
        row_loss = zeros(block.p)
        for k in range(block.n_classes):
            if has_soft_labels:
                y = load_some(at(block.targets, k * block.target_stride + i), n_left, block.p)
            else:
                y = indicator(labels, k)
            p = load(at(block.p, k * ROWS + i))
            cell = at(block.scores, k * ROWS + i)
            row_loss = row_loss - y * load(cell)
            # p - y, in a form that keeps its digits when both are nearly one.
            error = one_less(y, one_less_max_y) * p - y * one_less(p, one_less_max_p)
            store(cell, weight * error)
        loss += weight * (row_loss + log1p(load(at(block.rest, i))))
    return total(loss)


@routine
def add_weighted_rows(X: Stored, block: Block, factors: Reals, form: int, out: Reals) -> None:
    """out[:, k] += sum_i factors[k, i] x_i"""
    turn_to_rows(block, factors)
    add_sums(X, block, form, out)


@kernel
def gradient(part: int, thread: int, X: Stored, task: Task) -> float:
    """Add sum_i w_i (p_ik - y_ik) x_i to the part's sums, and return the part's loss."""
    loss = 0.0
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        phi(block)
        loss += cost_and_errors(block)
        errors = block.scores
        add_weighted_rows(X, block, errors, PLAIN, block.sums)
    return loss
