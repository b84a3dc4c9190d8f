"""Products with a block of sparse rows."""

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
    line: int  # the terms, padded to whole vectors


def read_rows(X: Sparse, start: int, count: int, out: Reals) -> None:
    clear(out, count * X.line)
    for i in range(count):
        out[i * X.line + X.n_columns] = 1
        for position in range(X.indptr[start + i], X.indptr[start + i + 1]):
            out[i * X.line + X.indices[position]] = X.values[position]


def add_scores(X: Sparse, block: Block, theta: Reals, step: int) -> None:
    values, indices, indptr = X.values, X.indices, at(X.indptr, block.start)
    last, K = X.n_values - 1, block.n_classes
    if block.width == 1:
        intercept = theta[X.n_columns] if block.n_terms > X.n_columns else 0.0
        for i in range(block.n_rows):
            score = intercept
            for position in range(indptr[i], indptr[i + 1]):
                score += values[position] * theta[indices[position]]
            block.by_row[i] += score
        return
    for i in range(block.n_rows):
        row = at(block.by_row, i * block.width)
        if block.n_terms > X.n_columns:
            add_multiple(row, 1.0, at(theta, X.n_columns * step), K)
        for k in range(0, K, lanes(row)):
            scores = load(at(row, k))
            for position in range(indptr[i], indptr[i + 1]):
                prefetch(at(theta, indices[least(position + _LOOKAHEAD, last)] * step + k))
                source = at(theta, indices[position] * step + k)
                scores += load_some(source, K - k, row) * values[position]
            store(at(row, k), scores)


@inlined
def _in_form(x: float, form: int) -> float:
    if form == PLAIN:
        return x
    return x * x if form == SQUARES else abs(x)


def add_sums(X: Sparse, block: Block, form: int, out: Reals) -> None:
    values, indices, indptr = X.values, X.indices, at(X.indptr, block.start)
    last, width = X.n_values - 1, block.width
    if width == 1:
        of_ones = 0.0
        for i in range(block.n_rows):
            factor = block.by_row[i]
            of_ones += factor
            for position in range(indptr[i], indptr[i + 1]):
                out[indices[position]] += factor * _in_form(values[position], form)
        if block.n_terms > X.n_columns:
            out[X.n_columns] += of_ones
        return
    for i in range(block.n_rows):
        row = at(block.by_row, i * width)
        if block.n_terms > X.n_columns:
            add_multiple(at(out, X.n_columns * width), 1.0, row, width)
        for position in range(indptr[i], indptr[i + 1]):
            x, target = values[position], at(out, indices[position] * width)
            x = _in_form(x, form)
            soon = at(out, indices[least(position + _LOOKAHEAD, last)] * width)
            for k in range(0, width, lanes(row)):
                prefetch(at(soon, k))
                store(at(target, k), load(at(target, k)) + load(at(row, k)) * x)


def read_columns(X: Sparse, block: Block, slots: Ints, out: Reals) -> None:
    ones = slots[X.n_columns] if block.n_terms > X.n_columns else -1
    for i in range(block.n_rows):
        if ones >= 0:
            out[ones * ROWS + i] = 1
        for position in range(X.indptr[block.start + i], X.indptr[block.start + i + 1]):
            if slots[X.indices[position]] >= 0:
                out[slots[X.indices[position]] * ROWS + i] = X.values[position]


def squared_norm(X: Sparse, block: Block, i: int) -> float:
    first, stop = X.indptr[block.start + i], X.indptr[block.start + i + 1]
    row = at(X.values, first)
    return dot(row, row, stop - first) + (block.n_terms - X.n_columns)
