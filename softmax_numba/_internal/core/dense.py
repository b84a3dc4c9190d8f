"""Products with a block of dense rows. X is centred and scaled as it is read, and never copied.

`products.py` says what each function does, for this storage and for sparse rows alike.
"""

from typing import NamedTuple

from numba import float32, float64

from ..machine.compile import AnyReals, Ints, Reals, storage
from ..machine.simd import (
    address,
    at,
    lanes,
    load,
    load_some,
    magnitude,
    prefetch,
    store,
    store_some,
    total,
    viewed,
    zeros,
)
from ..machine.tiles import Ahead, Strided, add_product, dot
from .blocks import ROWS, Block

PLAIN, SQUARES, SIZES = range(3)  # a sum may be over x, x^2 or |x|


@storage
class Dense(NamedTuple):
    """Rows whose terms are (value - shift) * scale.

    Values past the last column read as zero, so a shift of -1 there makes the column of ones.
    """

    shift: Reals
    scale: Reals
    row_stride: int  # of unpacked rows: the terms, padded to whole vectors
    values: AnyReals
    item_size: int  # 4 or 8
    n_columns: int
    column_stride: int  # zero if the values are stored by row
    row_bytes: int  # zero if they are stored by column, when there is no next row to fetch


def read_rows(X: Dense, start: int, count: int, out: Reals) -> None:
    singles = viewed(X.values, float32)
    doubles = viewed(X.values, float64)
    is_single = X.item_size == 4
    is_column_major = X.column_stride > 0
    if is_column_major:  # gather the rows first
        for j in range(X.row_stride):
            first = j * X.column_stride + start
            for i in range(count):
                prefetch(at(X.values, (first + i + ROWS) * X.item_size))
                value = 0.0
                if j < X.n_columns:
                    value = singles[first + i] if is_single else doubles[first + i]
                out[i * X.row_stride + j] = value

    for i in range(count):
        first = (start + i) * X.n_columns
        row = at(out, i * X.row_stride)
        for j in range(0, X.row_stride, lanes(out)):
            if is_column_major:
                x = load(at(row, j))
            elif is_single:
                x = load_some(at(singles, first + j), X.n_columns - j, out)
            else:
                x = load_some(at(doubles, first + j), X.n_columns - j, out)
            store(at(row, j), (x - load(at(X.shift, j))) * load(at(X.scale, j)))


def add_scores(X: Dense, block: Block, theta: Reals, theta_stride: int) -> None:
    next_block = at(X.values, (block.start + ROWS) * X.row_bytes)
    if block.width == 1:
        for i in range(block.n_rows):
            row = at(block.terms, i * X.row_stride)
            score = zeros(theta)
            for j in range(0, X.row_stride, lanes(theta)):
                prefetch(at(next_block, i * X.row_bytes + j * X.item_size))
                score += load(at(row, j)) * load_some(at(theta, j), block.n_terms - j, theta)
            block.by_row[i] += total(score)
        return
    # Half of the next block is fetched now, and half by `add_sums`.
    first_half = Ahead(address(next_block), ROWS // 2 * X.row_bytes)
    scores = Strided(block.by_row, block.width, 1)
    terms = Strided(block.terms, X.row_stride, 1)
    weights = Strided(theta, theta_stride, 1)
    add_product(scores, terms, weights, block.n_rows, block.n_classes, block.n_terms, first_half)


def add_sums(X: Dense, block: Block, form: int, out: Reals) -> None:
    if form != PLAIN:
        for j in range(0, block.n_rows * X.row_stride, lanes(out)):
            x = load(at(block.terms, j))
            store(at(block.terms, j), x * x if form == SQUARES else magnitude(x))
    if block.width == 1:
        for j in range(0, block.n_terms, lanes(out)):
            added = zeros(out)
            for i in range(block.n_rows):
                added += load(at(block.terms, i * X.row_stride + j)) * block.by_row[i]
            n_left = block.n_terms - j
            store_some(at(out, j), n_left, load_some(at(out, j), n_left, out) + added)
        return
    middle_of_next = at(X.values, (block.start + ROWS + ROWS // 2) * X.row_bytes)
    last_half = Ahead(address(middle_of_next), ROWS // 2 * X.row_bytes)
    sums = Strided(out, block.width, 1)
    transposed = Strided(block.terms, 1, X.row_stride)
    factors = Strided(block.by_row, block.width, 1)
    add_product(sums, transposed, factors, block.n_terms, block.n_classes, block.n_rows, last_half)


def read_columns(X: Dense, block: Block, slots: Ints, out: Reals) -> None:
    for j in range(block.n_terms):
        if slots[j] >= 0:
            column = at(out, slots[j] * ROWS)
            for i in range(block.n_rows):
                column[i] = block.terms[i * X.row_stride + j]


def squared_norm(X: Dense, block: Block, i: int) -> float:
    row = at(block.terms, i * X.row_stride)
    return dot(row, row, block.n_terms)
