"""Products with a block of dense rows. X is centred and scaled as it is read, and never copied."""

from typing import NamedTuple

from numba import float32, float64

from ..machine.compile import Bytes, Ints, Reals, storage
from ..machine.simd import (
    address,
    at,
    lanes,
    load,
    load_some,
    prefetch,
    store,
    store_some,
    total,
    viewed,
    where,
    zeros,
)
from ..machine.tiles import Strided, add_product, dot
from .blocks import ROWS, Block

PLAIN, SQUARES, SIZES = range(3)  # a sum may be over x, x^2 or |x|


@storage
class Dense(NamedTuple):
    """The terms (value - shift) * scale, padded to `line`, a whole number of vectors.

    Values past the last column read as zero, so a shift of -1 there makes the column of ones.
    """

    shift: Reals
    scale: Reals
    line: int
    values: Bytes
    item_size: int  # 4 or 8
    n_columns: int
    column_step: int  # zero if the values are stored by row


def read_rows(X: Dense, start: int, count: int, out: Reals) -> None:
    singles, doubles = viewed(X.values, float32), viewed(X.values, float64)
    line, d, is_single = X.line, X.n_columns, X.item_size == 4
    for j in range(line if X.column_step else 0):
        first = j * X.column_step + start
        for i in range(count):
            prefetch(at(X.values, (first + i + ROWS) * X.item_size))
            out[i * line + j] = (
                0 if j >= d else singles[first + i] if is_single else doubles[first + i]
            )
    for i in range(count):
        first, target = (start + i) * d, at(out, i * line)
        for j in range(0, line, lanes(out)):
            if X.column_step:
                x = load(at(target, j))
            elif is_single:
                x = load_some(at(singles, first + j), d - j, out)
            else:
                x = load_some(at(doubles, first + j), d - j, out)
            store(at(target, j), (x - load(at(X.shift, j))) * load(at(X.scale, j)))


def add_scores(X: Dense, block: Block, theta: Reals, step: int) -> None:
    # Half of the next block is fetched now, and half by `add_sums`.
    row = (X.column_step == 0) * X.n_columns * X.item_size
    ahead, span = address(X.values) + (block.start + ROWS) * row, ROWS // 2 * row
    if block.width == 1:
        for i in range(block.n_rows):
            terms_of_row = at(block.terms, i * X.line)
            score = zeros(theta)
            for j in range(0, X.line, lanes(theta)):
                prefetch(at(X.values, (block.start + ROWS + i) * row + j * X.item_size))
                score += load(at(terms_of_row, j)) * load_some(
                    at(theta, j), block.n_terms - j, theta
                )
            block.by_row[i] += total(score)
        return
    scores, terms = Strided(block.by_row, block.width, 1), Strided(block.terms, X.line, 1)
    height, K, depth = block.n_rows, block.n_classes, block.n_terms
    add_product(scores, terms, Strided(theta, step, 1), height, K, depth, ahead, span)


def add_sums(X: Dense, block: Block, form: int, out: Reals) -> None:
    for j in range(0, 0 if form == PLAIN else block.n_rows * X.line, lanes(out)):
        x = load(at(block.terms, j))
        store(at(block.terms, j), x * x if form == SQUARES else where(x < 0.0, 0.0 - x, x))
    if block.width == 1:
        for j in range(0, block.n_terms, lanes(out)):
            added = zeros(out)
            for i in range(block.n_rows):
                added += load(at(block.terms, i * X.line + j)) * block.by_row[i]
            n_left = block.n_terms - j
            store_some(at(out, j), n_left, load_some(at(out, j), n_left, out) + added)
        return
    row = (X.column_step == 0) * X.n_columns * X.item_size
    ahead, span = address(X.values) + (block.start + ROWS + ROWS // 2) * row, ROWS // 2 * row
    sums, factors = Strided(out, block.width, 1), Strided(block.by_row, block.width, 1)
    height, K, depth = block.n_terms, block.n_classes, block.n_rows
    add_product(sums, Strided(block.terms, 1, X.line), factors, height, K, depth, ahead, span)


def read_columns(X: Dense, block: Block, slots: Ints, out: Reals) -> None:
    for j in range(block.n_terms):
        target = at(out, slots[j] * ROWS)
        for i in range(block.n_rows if slots[j] >= 0 else 0):
            target[i] = block.terms[i * X.line + j]


def squared_norm(X: Dense, block: Block, i: int) -> float:
    row = at(block.terms, i * X.line)
    return dot(row, row, block.n_terms)
