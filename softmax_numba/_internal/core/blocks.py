"""A pass takes the rows a block at a time, and finishes with each while it is in cache.

A thread's scratch holds one block, in this order. Each line here is `ROWS` values long, except in
`by_row` and `terms`, and "classes" means K rounded up to whole vectors.

                      row 0    row 1    ...   row 47
    weights          [ w_0      w_1     ...   w_47    ]
    one_less_max_p   [ .        .       ...   .       ]
    rest             [ .        .       ...   .       ]
    by_row           [ row 0's `width` values ][ row 1's ] ...
    scores  class 0  [ s_00     s_10    ...   s_47,0  ]
            class 1  [ s_01     s_11    ...   s_47,1  ]
            ...        <--- one vector --->
    p                (classes, ROWS), like `scores`
    spare            (classes, ROWS), like `scores`
    terms            [ row 0's terms, padded ][ row 1's ] ...      for dense X only

The softmax works on (classes, ROWS), so that vectors run across rows and no lane idles whatever K
is. Products with X work on `by_row`. The two `turn_` functions copy between those forms.

Two classes need only one score a row, the second's less the first's. Then `width` is 1: theta and
the sums have one value a term, and nothing needs transposing.
"""

from typing import NamedTuple

from ..machine.compile import Doubles, Reals, routine
from ..machine.simd import (
    CACHE_LINE,
    aligned,
    at,
    lanes,
    least,
    load,
    load_some,
    round_up,
    store,
    zeros,
)
from ..machine.tiles import transpose

ROWS = 48  # a multiple of a tile's height, and of any vector's width


class Task(NamedTuple):
    """What a pass reads and writes, apart from X."""

    theta: Reals  # (terms, K); to be multiplied with dense X, its rows are padded
    n_terms: int
    theta_stride: int  # between its rows
    start: int  # the rows to cover
    stop: int
    n_parts: int
    scratch: Reals  # `scratch_size` values for each thread
    scratch_size: int
    sums: Reals  # `sums_size` values for each part to add to
    sums_size: int
    n_classes: int
    width: int  # of a row of sums or of scores: the classes padded to whole vectors, or 1
    targets: Doubles  # (n,) class numbers or (K, n) probabilities
    target_stride: int  # between classes; zero for class numbers
    weights: Doubles
    n_weights: int  # n, or zero if there are no labels
    offset: Doubles  # (n, K)
    has_offset: int


class Block(NamedTuple):
    """One block's extent, and where its values are. The picture above shows them."""

    start: int
    n_rows: int
    n_terms: int
    n_classes: int
    width: int  # as in `Task`
    targets: Doubles  # from row `start` on
    target_stride: int
    sums: Reals  # this part's
    weights: Reals  # zero past the last row, so that those lanes add nothing
    one_less_max_p: Reals  # one less the largest probability, with all its digits
    rest: Reals  # sum_k exp(score_k - largest score), less one
    by_row: Reals
    scores: Reals
    p: Reals
    spare: Reals
    terms: Reals


def scratch_size(padded_classes: int, terms_size: int) -> int:
    """Return how many values a thread needs for a block, with room to align them."""
    return CACHE_LINE + ROWS * (3 + 4 * padded_classes) + terms_size


@routine
def first_row(task: Task, part: int) -> int:
    """Return the row at which a part's blocks start, and those of the part before it end."""
    n_blocks = (task.stop - task.start + ROWS - 1) // ROWS
    first_block = part * n_blocks // task.n_parts
    return task.start + first_block * ROWS


@routine
def open_block(task: Task, part: int, thread: int, start: int) -> Block:
    """Lay out a thread's scratch for the rows from `start`, and copy their weights in."""
    weights = aligned(at(task.scratch, thread * task.scratch_size))
    stop = least(task.stop, task.n_weights)
    for i in range(start, start + ROWS, lanes(weights)):
        store(at(weights, i - start), load_some(at(task.weights, i), stop - i, weights))
    by_row = at(weights, 3 * ROWS)
    size = ROWS * round_up(task.n_classes, lanes(weights))
    return Block(
        start=start,
        n_rows=least(ROWS, task.stop - start),
        n_terms=task.n_terms,
        n_classes=task.n_classes,
        width=task.width,
        targets=at(task.targets, start),
        target_stride=task.target_stride,
        sums=at(task.sums, part * task.sums_size),
        weights=weights,
        one_less_max_p=at(weights, ROWS),
        rest=at(weights, 2 * ROWS),
        by_row=by_row,
        scores=at(by_row, size),
        p=at(by_row, 2 * size),
        spare=at(by_row, 3 * size),
        terms=at(by_row, 4 * size),
    )


@routine
def add_by_row(block: Block, source: Doubles, stride: int) -> None:
    """Add K values to each row of `by_row`, from rows of `source` that are `stride` apart."""
    K = block.n_classes
    for i in range(block.n_rows):
        row = at(source, i * stride)
        if block.width == 1:
            block.by_row[i] += row[0] if K == 1 else row[1] - row[0]
        else:
            for k in range(0, K, lanes(block.by_row)):
                cell = at(block.by_row, i * block.width + k)
                store(cell, load(cell) + load_some(at(row, k), K - k, cell))


@routine
def turn_to_classes(block: Block, out: Reals) -> None:
    """Copy `by_row` to `out`, which is (classes, ROWS). With one score, class 0's is zero."""
    if block.width > 1:
        transpose(block.by_row, block.width, out, ROWS, block.n_rows, block.width)
        return
    for i in range(0, block.n_rows, lanes(out)):
        store(at(out, i), zeros(out))
        store(at(out, ROWS + i), load(at(block.by_row, i)))


@routine
def turn_to_rows(block: Block, values: Reals) -> None:
    """Copy `values`, which is (classes, ROWS), to `by_row`. With one score, only class 1's."""
    if block.width > 1:
        transpose(values, ROWS, block.by_row, block.width, block.width, block.n_rows)
        return
    for i in range(0, block.n_rows, lanes(values)):
        store(at(block.by_row, i), load(at(values, ROWS + i)))
