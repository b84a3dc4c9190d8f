"""Writes out each row's scores or probabilities: the reference's `h_theta`, for many rows."""

import math

from ..machine.compile import Doubles, kernel
from ..machine.simd import at, lanes, load, total, zeros
from .blocks import ROWS, Task, first_row
from .products import Stored
from .softmax import phi, score

SCORES, PROBABILITIES, LOG_PROBABILITIES = range(3)  # what can be written


@kernel
def write_predictions(
    part: int, thread: int, X: Stored, task: Task, output: int, first: int, out: Doubles
) -> None:
    """Fill `out`, which is (rows, K) and starts at row `first`.

    The part's one sum stays zero, unless a score is not finite. Then it becomes NaN.
    """
    K = task.n_classes
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        nan_unless_finite = zeros(block.p)
        for cell in range(0, block.n_rows * block.width, lanes(block.p)):
            nan_unless_finite += load(at(block.by_row, cell)) * 0.0
        block.sums[0] += total(nan_unless_finite)

        if output != SCORES:
            phi(block)
        source = block.p if output == PROBABILITIES else block.scores
        for i in range(block.n_rows):
            # log p_ik = s_ik - log(1 + rest)
            subtracted = math.log1p(block.rest[i]) if output == LOG_PROBABILITIES else 0.0
            row = at(out, (start - first + i) * K)
            for k in range(K):
                row[k] = source[k * ROWS + i] - subtracted
