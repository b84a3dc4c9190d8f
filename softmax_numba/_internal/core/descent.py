"""The reference's `gradient_descent`, many steps to a call, on an X too small to need tiles."""

from ..machine.compile import Doubles, Reals, float64_kernel, routine
from ..machine.simd import at, lanes, load, store, zeros
from ..machine.tiles import clear, dot
from .blocks import ROWS, Block, Task, first_row, open_block
from .dense import Dense
from .softmax import phi


@routine
def _score_by_columns(block: Block, theta: Reals, columns: Reals, column_stride: int) -> None:
    """Fill the block's scores: s_ik = theta_k . x_i."""
    K = block.n_classes
    for i in range(0, block.n_rows, lanes(theta)):
        for k in range(K):
            score = zeros(theta)
            for j in range(block.n_terms):
                score += load(at(columns, j * column_stride + block.start + i)) * theta[j * K + k]
            store(at(block.scores, k * ROWS + i), score)


@routine
def _add_class_gradient(block: Block, k: int, columns: Reals, column_stride: int) -> None:
    """sums[:, k] += sum_i (p_ik - 1{y_i = k}) x_i. Class k's p is spoilt."""
    errors = at(block.p, k * ROWS)
    for i in range(block.n_rows):
        errors[i] -= 1.0 if block.targets[i] == k else 0.0
    for j in range(block.n_terms):
        column = at(columns, j * column_stride + block.start)
        block.sums[j * block.n_classes + k] += dot(column, errors, block.n_rows)


@float64_kernel
def descend(
    part: int, thread: int, X: Dense, task: Task, columns: Reals, rates: Doubles, n_steps: int
) -> None:
    """Take steps theta_k -= rates[k] * gradient_k, in place. There is one part.

    `columns` is X transposed, with each of its rows padded to whole blocks.
    """
    K = task.n_classes
    padded_rows = first_row(task, part + 1)
    for _ in range(n_steps):
        clear(task.sums, task.sums_size)
        for start in range(0, padded_rows, ROWS):
            block = open_block(task, part, thread, start)
            _score_by_columns(block, task.theta, columns, padded_rows)
            phi(block)
            for k in range(K):
                if rates[k] != 0:
                    _add_class_gradient(block, k, columns, padded_rows)
        for j in range(task.n_terms):
            for k in range(K):
                task.theta[j * K + k] -= rates[k] * task.sums[j * K + k]
