"""A pass takes the rows a block at a time, and finishes with each while it is in cache.

The rows are split into parts, each with its own sums, and each thread takes some whole parts.
"""

from typing import NamedTuple

from ..jit.compile import helper
from ..jit.signatures import GivenGrid, GivenVector, RealGrid, RealStack, RealVector

DOMINANT = 0.75  # only a row's largest probability can reach this; above it, 1 - p loses digits
# A block's scratch is its targets, so many single lines, and so many grids of a line a class.
N_VECTORS = 6
N_GRIDS = 3


class Task(NamedTuple):
    """The rows that a pass covers, what is known of them beside X, and each thread's scratch."""

    start: int
    stop: int
    n_parts: int
    block_length: int
    n_classes: int
    targets: GivenGrid  # (1, n) class numbers, (K, n) soft labels, or empty
    weights: GivenVector
    offset: GivenGrid  # (n, K), or empty
    lines: RealStack
    terms: RealStack
    one_row: RealGrid


class Block(NamedTuple):
    """Some neighbouring rows. Row i has place i in each line, and class k has line k of a grid.

    Kernels give a field a local name before a loop, which would otherwise read it at every turn.
    """

    start: int
    n_rows: int
    part: int
    weights: RealVector
    targets: RealGrid  # as in `Task`
    one_less_max_y: RealVector  # a soft label's shares beside a dominant one
    scores: RealGrid
    p: RealGrid
    rest: RealVector  # sum_k exp(score_k - largest score), less one
    one_less_max_p: RealVector  # with all its digits
    work: RealGrid  # two lines of scratch
    changes: RealGrid  # scratch for the proof
    terms: RealGrid  # of dense rows
    one_row: RealVector  # scratch for a sparse row's classes


@helper
def block_starts(task: Task, thread: int) -> range:
    """Return the first row of each block in a thread's parts."""
    n_threads = len(task.lines)
    n_blocks = -((task.start - task.stop) // task.block_length)
    first_part = thread * task.n_parts // n_threads
    stop_part = (thread + 1) * task.n_parts // n_threads
    # Block b is in part b * n_parts // n_blocks.
    first_block = -(-first_part * n_blocks // task.n_parts)
    stop_block = -(-stop_part * n_blocks // task.n_parts)
    length = task.block_length
    return range(task.start + first_block * length, task.start + stop_block * length, length)


@helper
def open_block(task: Task, thread: int, start: int) -> Block:
    """Lay out a thread's scratch for the rows from `start`, with their labels and weights."""
    K = task.n_classes
    n_blocks = -((task.start - task.stop) // task.block_length)
    lines = task.lines[thread]
    first_score = N_VECTORS + len(task.targets)
    block = Block(
        start=start,
        n_rows=task.block_length if start + task.block_length < task.stop else task.stop - start,
        part=(start - task.start) // task.block_length * task.n_parts // n_blocks,
        weights=lines[0],
        one_less_max_y=lines[1],
        rest=lines[2],
        one_less_max_p=lines[3],
        work=lines[4:N_VECTORS],
        targets=lines[N_VECTORS:first_score],
        scores=lines[first_score : first_score + K],
        p=lines[first_score + K : first_score + 2 * K],
        changes=lines[first_score + 2 * K :],
        terms=task.terms[thread],
        one_row=task.one_row[thread],
    )
    _copy_labels(task, block)
    return block


@helper
def _copy_labels(task: Task, block: Block) -> None:
    """Copy the block's weights and targets, in the precision of the pass."""
    if len(task.targets) == 0:
        return
    n_rows = block.n_rows
    given_weights = task.weights[block.start :]
    weights = block.weights
    one_less_max_y = block.one_less_max_y
    for i in range(n_rows):
        weights[i] = given_weights[i]
        one_less_max_y[i] = 0
    is_soft = len(task.targets) > 1
    for k in range(len(task.targets)):
        given_targets = task.targets[k, block.start :]
        targets = block.targets[k]
        for i in range(n_rows):
            targets[i] = given_targets[i]
            if is_soft and targets[i] < DOMINANT:
                one_less_max_y[i] += targets[i]
