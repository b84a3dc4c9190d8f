"""Products with a block of dense rows. X is centred and scaled as it is read, and never copied."""

from typing import NamedTuple

from .._machine.compile import Input, Ints, Reals
from .._machine.simd import at, lanes, load, load_some, prefetch, store, where
from .._machine.tiles import Strided, add_product, address, dot
from .blocks import ROWS, Block

PLAIN, SQUARES, SIZES = range(3)  # a sum may be over x, x^2 or |x|


class Dense(NamedTuple):
    """The terms (value - shift) * scale, in the precision of `shift`, padded to whole vectors.

    Values past the last column read as zero, so a shift of -1 there makes the column of ones.
    """

    shift: Input
    values: Input
    scale: Input
    is_transposed: bool


def read_rows(X: Dense, start: int, count: int, out: Reals) -> None:
    (n_lines, length), line = X.values.shape, len(X.shift)
    shift, scale = at(X.shift, 0), at(X.scale, 0)
    if X.is_transposed:
        for j in range(line):
            source = at(X.values, j * length + start)
            for i in range(count):
                out[i * line + j] = source[i] if j < n_lines else 0
                prefetch(at(source, i + ROWS))
    for i in range(count):
        source, target = at(X.values, (start + i) * length), at(out, i * line)
        for j in range(0, line, lanes(out)):
            x = (
                load(at(target, j))
                if X.is_transposed
                else load_some(at(source, j), length - j, out)
            )
            store(at(target, j), (x - load(at(shift, j))) * load(at(scale, j)))


def add_scores(X: Dense, block: Block, theta: Reals, step: int) -> None:
    # Half of the next block is fetched now, and half by `add_sums`.
    half = 0 if X.is_transposed else ROWS // 2 * X.values.strides[0]
    ahead = address(at(X.values, (block.start + ROWS) * X.values.shape[1]))
    scores, terms = Strided(block.by_row, block.width, 1), Strided(block.terms, len(X.shift), 1)
    height, K, depth = block.count, block.n_classes, block.n_terms
    add_product(scores, terms, Strided(theta, step, 1), height, K, depth, ahead, half)


def add_sums(X: Dense, block: Block, form: int, out: Reals) -> None:
    if form != PLAIN:
        for j in range(0, block.count * len(X.shift), lanes(out)):
            x = load(at(block.terms, j))
            store(at(block.terms, j), x * x if form == SQUARES else where(x < 0.0, 0.0 - x, x))
    half = 0 if X.is_transposed else ROWS // 2 * X.values.strides[0]
    ahead = address(at(X.values, (block.start + ROWS) * X.values.shape[1])) + half
    sums, factors = Strided(out, block.width, 1), Strided(block.by_row, block.width, 1)
    height, K, depth = block.n_terms, block.n_classes, block.count
    add_product(sums, Strided(block.terms, 1, len(X.shift)), factors, height, K, depth, ahead, half)


def read_columns(X: Dense, block: Block, slots: Ints, out: Reals) -> None:
    for j in range(block.n_terms):
        if slots[j] >= 0:
            for i in range(block.count):
                out[slots[j] * ROWS + i] = block.terms[i * len(X.shift) + j]


def squared_norm(X: Dense, block: Block, i: int) -> float:
    row = at(block.terms, i * len(X.shift))
    return dot(row, row, block.n_terms)
