"""Weighted sums of each term and of its square: the columns' moments, or the Hessian's diagonal."""

from ..machine.compile import Doubles, Reals, kernel
from ..machine.simd import at, lanes, load, store
from ..machine.tiles import clear
from .blocks import ROWS, Task, add_by_row, first_row, open_block
from .dense import PLAIN, SQUARES
from .products import Stored, add_sums, read_block, squared_norm
from .softmax import add_weighted_rows, one_less, phi, score


@kernel
def add_weighted_moments(part: int, thread: int, X: Stored, task: Task, factors: Doubles) -> None:
    """Sum factors[i, k] x_i and then, if the sums have room, factors[i, k] x_i^2."""
    K = task.n_classes
    matrix_size = task.n_terms * task.width
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = open_block(task, part, thread, start)
        read_block(X, block)
        clear(block.by_row, ROWS * block.width)
        add_by_row(block, at(factors, start * K), K)
        add_sums(X, block, PLAIN, block.sums)
        if task.sums_size > matrix_size:
            add_sums(X, block, SQUARES, at(block.sums, matrix_size))


@kernel
def add_curvature_moments(
    part: int, thread: int, X: Stored, task: Task, n_kept: int, norms: Reals, curvatures: Reals
) -> None:
    """Sum h_ik x_i and then h_ik x_i^2, where the curvature h_ik is w_i p_ik (1 - p_ik).

    `n_kept` is zero, or the number of the task's rows. Then `norms` gets their |x|^2, and
    `curvatures`, which is (K, n_kept), their h.
    """
    for start in range(first_row(task, part), first_row(task, part + 1), ROWS):
        block = score(X, task, part, thread, start)
        phi(block)
        h = block.scores
        for i in range(0, block.n_rows, lanes(h)):
            weight = load(at(block.weights, i))
            one_less_max_p = load(at(block.one_less_max_p, i))
            for cell in range(i, block.n_classes * ROWS, ROWS):
                p = load(at(block.p, cell))
                store(at(h, cell), weight * p * one_less(p, one_less_max_p))
        if n_kept > 0:
            for i in range(block.n_rows):
                place = start - task.start + i
                norms[place] = squared_norm(X, block, i)
                for k in range(block.n_classes):
                    curvatures[k * n_kept + place] = h[k * ROWS + i]
        add_weighted_rows(X, block, h, PLAIN, block.sums)
        add_sums(X, block, SQUARES, at(block.sums, block.n_terms * block.width))
