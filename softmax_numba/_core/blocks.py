"""A pass takes the rows a block at a time, and finishes with each while it is in cache.

Values for a block's rows and classes are held (classes, ROWS), so that vectors run across rows
and no lane idles whatever K is. They are turned to (ROWS, classes) to be multiplied with X.
"""

from typing import NamedTuple

from .._machine.compile import Doubles, Input, Reals, inlined, routine
from .._machine.simd import CACHE_LINE, aligned, at, lanes, least, load_some, store

ROWS = 48  # a multiple of a tile's height, and of any vector's width


class Task(NamedTuple):
    """What a pass reads, apart from X."""

    theta: Input  # (terms, K); for dense X, each row is padded to whole vectors
    n_classes: int
    targets: Input  # (1, n) class numbers, or (K, n) probabilities
    weights: Input
    offset: Input  # (n, K), or empty
    start: int
    stop: int
    n_parts: int
    work: Input  # a row of `work_size` or more for each thread


class Block(NamedTuple):
    """One block's extent, and where a thread keeps its values."""

    start: int
    count: int
    n_terms: int
    n_classes: int
    width: int  # the classes, padded to whole vectors
    targets: Doubles  # from `start`
    target_step: int  # between classes; zero for class numbers
    weights: Reals
    miss: Reals  # one less the largest probability, with all its digits
    log_total: Reals  # log sum_k exp(score_k - largest score)
    by_row: Reals  # (ROWS, width)
    scores: Reals  # (width, ROWS)
    p: Reals  # (width, ROWS)
    spare: Reals  # (width, ROWS)
    terms: Reals  # dense X only: (count, padded terms)


def work_size(width: int, terms_size: int) -> int:
    return CACHE_LINE + ROWS * (3 + 4 * width) + terms_size


@inlined
def block_starts(task: Task, part: int) -> range:
    """The first row of each block in one part."""
    n_blocks = (task.stop - task.start + ROWS - 1) // ROWS
    first, last = part * n_blocks // task.n_parts, (part + 1) * n_blocks // task.n_parts
    return range(task.start + first * ROWS, task.start + last * ROWS, ROWS)


@routine
def open_block(task: Task, thread: int, start: int) -> Block:
    weights, K = aligned(at(task.work, thread * task.work.shape[1])), task.n_classes
    count, width = least(ROWS, task.stop - start), (K + lanes(weights) - 1) & -lanes(weights)
    present = count if task.weights.size else 0
    for i in range(0, ROWS, lanes(weights)):
        store(at(weights, i), load_some(at(task.weights, start + i), present - i, weights))
    by_row, size = at(weights, 3 * ROWS), ROWS * width
    return Block(
        start,
        count,
        task.theta.shape[0],
        K,
        width,
        at(task.targets, start),
        task.targets.shape[1] * (task.targets.shape[0] > 1),
        weights,
        at(weights, ROWS),
        at(weights, 2 * ROWS),
        by_row,
        at(by_row, size),
        at(by_row, 2 * size),
        at(by_row, 3 * size),
        at(by_row, 4 * size),
    )
