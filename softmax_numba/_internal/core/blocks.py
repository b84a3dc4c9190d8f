"""A pass takes the rows a block at a time, and finishes with each while it is in cache.

Values for a block's rows and classes are held (classes, ROWS), so that vectors run across rows
and no lane idles whatever K is. They are turned to (ROWS, classes) to be multiplied with X.

Two classes need only one score a row, the second's less the first's. Then `width` is 1: theta and
the sums have one value a term, and nothing needs turning.
"""

from typing import NamedTuple

from ..machine.compile import Doubles, Reals, routine
from ..machine.simd import CACHE_LINE, aligned, at, lanes, least, load, load_some, store, zeros
from ..machine.tiles import transpose

ROWS = 48  # a multiple of a tile's height, and of any vector's width


class Task(NamedTuple):
    """What a pass reads, apart from X."""

    theta: Reals  # (terms, K); to be multiplied with dense X, its rows are padded
    n_terms: int
    theta_step: int  # between its rows
    start: int  # the rows to cover
    stop: int
    n_parts: int
    work: Reals  # `work_size` values for each thread
    work_size: int
    sums: Reals  # `sums_size` values for each part to add to
    sums_size: int
    n_classes: int
    width: int  # of a row of sums or of scores: the classes padded to whole vectors, or 1
    targets: Doubles  # (n,) class numbers or (K, n) probabilities
    target_step: int  # between classes; zero for class numbers
    weights: Doubles
    n_weights: int  # n, or zero if there are no labels
    offset: Doubles  # (n, K)
    has_offset: int


class Block(NamedTuple):
    """One block's extent, and where a thread keeps its values."""

    start: int
    n_rows: int
    n_terms: int
    n_classes: int
    width: int  # as in `Task`
    targets: Doubles  # from `start`
    target_step: int
    sums: Reals  # this part's
    weights: Reals
    miss: Reals  # one less the largest probability, with all its digits
    rest: Reals  # sum_k exp(score_k - largest score), less one
    by_row: Reals  # (ROWS, width)
    scores: Reals  # (width, ROWS)
    p: Reals  # (width, ROWS)
    spare: Reals  # (width, ROWS)
    terms: Reals  # dense X only: (n_rows, padded terms)


def work_size(width: int, terms_size: int) -> int:
    return CACHE_LINE + ROWS * (3 + 4 * width) + terms_size


@routine
def first_row(task: Task, part: int) -> int:
    """Where a part's blocks start, or the one before's end."""
    n_blocks = (task.stop - task.start + ROWS - 1) // ROWS
    return task.start + part * n_blocks // task.n_parts * ROWS


@routine
def open_block(task: Task, part: int, thread: int, start: int) -> Block:
    weights, K = aligned(at(task.work, thread * task.work_size)), task.n_classes
    present = least(task.stop, task.n_weights)
    for i in range(start, start + ROWS, lanes(weights)):
        store(at(weights, i - start), load_some(at(task.weights, i), present - i, weights))
    by_row, size = at(weights, 3 * ROWS), ROWS * ((K + lanes(weights) - 1) & -lanes(weights))
    return Block(
        start,
        least(ROWS, task.stop - start),
        task.n_terms,
        K,
        task.width,
        at(task.targets, start),
        task.target_step,
        at(task.sums, part * task.sums_size),
        weights,
        at(weights, ROWS),
        at(weights, 2 * ROWS),
        by_row,
        at(by_row, size),
        at(by_row, 2 * size),
        at(by_row, 3 * size),
        at(by_row, 4 * size),
    )


@routine
def add_by_row(block: Block, source: Doubles, step: int) -> None:
    """block.by_row += K values for each row, from rows that are `step` apart."""
    if block.width == 1:
        for i in range(block.n_rows):
            row = at(source, i * step)
            block.by_row[i] += row[0] if block.n_classes == 1 else row[1] - row[0]
        return
    for i in range(block.n_rows):
        for k in range(0, block.n_classes, lanes(block.by_row)):
            cell = at(block.by_row, i * block.width + k)
            store(cell, load(cell) + load_some(at(source, i * step + k), block.n_classes - k, cell))


@routine
def turn_to_classes(block: Block, out: Reals) -> None:
    """Copy `by_row` to `out`, which is (classes, ROWS)."""
    if block.width > 1:
        transpose(block.by_row, block.width, out, ROWS, block.n_rows, block.width)
        return
    for i in range(0, block.n_rows, lanes(out)):
        store(at(out, i), zeros(out))
        store(at(out, ROWS + i), load(at(block.by_row, i)))


@routine
def turn_to_rows(block: Block, values: Reals) -> None:
    """Copy `values`, which is (classes, ROWS), to `by_row`. Of two classes, the second's."""
    if block.width > 1:
        transpose(values, ROWS, block.by_row, block.width, block.width, block.n_rows)
        return
    for i in range(0, block.n_rows, lanes(values)):
        store(at(block.by_row, i), load(at(values, ROWS + i)))
