"""Products with a block of sparse rows, which are used where they lie.

`products.py` says what each function does, for this storage and for dense rows alike.
"""

from typing import NamedTuple

from ..machine.compile import Indices, Ints, Reals, inlined, storage
from ..machine.simd import at, lanes, least, load, load_some, prefetch, store
from ..machine.tiles import add_multiple, clear, dot
from .blocks import ROWS, Block
from .dense import PLAIN, SQUARES

_LOOKAHEAD = 16  # stored values between fetching a row of theta and using it


@storage
class Sparse(NamedTuple):
    """CSR rows, already centred and scaled. A term past the last column is the column of ones."""

    values: Reals
    indices: Indices
    indptr: Ints
    n_values: int
    n_columns: int
    row_stride: int  # of unpacked rows: the terms, padded to whole vectors


def read_rows(X: Sparse, start: int, count: int, out: Reals) -> None:
    clear(out, count * X.row_stride)
    for i in range(count):
        row = at(out, i * X.row_stride)
        row[X.n_columns] = 1
        for position in range(X.indptr[start + i], X.indptr[start + i + 1]):
            row[X.indices[position]] = X.values[position]


def add_scores(X: Sparse, block: Block, theta: Reals, theta_stride: int) -> None:
    indptr = at(X.indptr, block.start)
    has_intercept = block.n_terms > X.n_columns
    if block.width == 1:
        intercept = theta[X.n_columns] if has_intercept else 0.0
        for i in range(block.n_rows):
            score = intercept
            for position in range(indptr[i], indptr[i + 1]):
                score += X.values[position] * theta[X.indices[position]]
            block.by_row[i] += score
        return

    K = block.n_classes
    for i in range(block.n_rows):
        row = at(block.by_row, i * block.width)
        if has_intercept:
            add_multiple(row, 1.0, at(theta, X.n_columns * theta_stride), K)
        for k in range(0, K, lanes(row)):
            scores = load(at(row, k))
            for position in range(indptr[i], indptr[i + 1]):
                upcoming = X.indices[least(position + _LOOKAHEAD, X.n_values - 1)]
                prefetch(at(theta, upcoming * theta_stride + k))
                coefficients = at(theta, X.indices[position] * theta_stride + k)
                scores += load_some(coefficients, K - k, row) * X.values[position]
            store(at(row, k), scores)


@inlined
def _in_form(x: float, form: int) -> float:
    if form == PLAIN:
        return x
    return x * x if form == SQUARES else abs(x)


def add_sums(X: Sparse, block: Block, form: int, out: Reals) -> None:
    indptr = at(X.indptr, block.start)
    has_intercept = block.n_terms > X.n_columns
    width = block.width
    if width == 1:
        sum_of_factors = 0.0
        for i in range(block.n_rows):
            factor = block.by_row[i]
            sum_of_factors += factor
            for position in range(indptr[i], indptr[i + 1]):
                out[X.indices[position]] += factor * _in_form(X.values[position], form)
        if has_intercept:
            out[X.n_columns] += sum_of_factors
        return

    for i in range(block.n_rows):
        factors = at(block.by_row, i * width)
        if has_intercept:
            add_multiple(at(out, X.n_columns * width), 1.0, factors, width)
        for position in range(indptr[i], indptr[i + 1]):
            x = _in_form(X.values[position], form)
            sums = at(out, X.indices[position] * width)
            upcoming = at(out, X.indices[least(position + _LOOKAHEAD, X.n_values - 1)] * width)
            for k in range(0, width, lanes(out)):
                prefetch(at(upcoming, k))
                store(at(sums, k), load(at(sums, k)) + load(at(factors, k)) * x)


def read_columns(X: Sparse, block: Block, slots: Ints, out: Reals) -> None:
    intercept_slot = slots[X.n_columns] if block.n_terms > X.n_columns else -1
    for i in range(block.n_rows):
        if intercept_slot >= 0:
            out[intercept_slot * ROWS + i] = 1
        for position in range(X.indptr[block.start + i], X.indptr[block.start + i + 1]):
            slot = slots[X.indices[position]]
            if slot >= 0:
                out[slot * ROWS + i] = X.values[position]


def squared_norm(X: Sparse, block: Block, i: int) -> float:
    first = X.indptr[block.start + i]
    n_stored = X.indptr[block.start + i + 1] - first
    n_ones = block.n_terms - X.n_columns
    row = at(X.values, first)
    return dot(row, row, n_stored) + n_ones
