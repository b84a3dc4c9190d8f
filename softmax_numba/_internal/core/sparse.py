"""Products with a block of sparse rows, which are used where they lie.

`products.py` says what each public function does. theta and the sums may be padded with zeros.
"""

from typing import NamedTuple

import numpy as np

from ..jit.compile import helper, inlined
from ..jit.prefetch import prefetch
from ..jit.signatures import GivenIndices, GivenRealVector, Indices, Positions, RealGrid, RealVector
from .blocks import Block
from .vectors import fill

_LOOKAHEAD = 16  # stored values
_IN_CACHE = 1 << 20  # bytes; a pass would wait for the lines of a larger theta


class Sparse(NamedTuple):
    """CSR rows, already centred and scaled. A term past the last column is the column of ones."""

    values: GivenRealVector
    indices: GivenIndices
    indptr: Indices
    n_columns: int
    has_intercept: bool


def read_block(X: Sparse, block: Block) -> None:
    """There is nothing to do."""


@inlined
def _fetch_ahead(indices: GivenIndices, position: int | np.intp, by_term: RealGrid) -> None:
    """Start fetching what a later stored value will need of a (terms, scores) array."""
    later = position + _LOOKAHEAD
    if by_term.nbytes > _IN_CACHE and later < len(indices):
        prefetch(by_term, indices[later] * by_term.shape[1], by_term.shape[1])


def add_scores(X: Sparse, block: Block, theta: RealGrid, out: RealGrid) -> None:
    values = X.values
    indices = X.indices
    indptr = X.indptr[block.start :]
    n_scores = theta.shape[1]
    zero = theta.dtype.type(0)
    if n_scores == 1:
        coefficients = theta.reshape(len(theta))
        scores = out[len(out) - 1]
        intercept = coefficients[X.n_columns] if X.has_intercept else zero
        for i in range(block.n_rows):
            score = intercept
            for position in range(indptr[i], indptr[i + 1]):
                score += values[position] * coefficients[indices[position]]
            scores[i] += score
        return

    row = block.one_row
    for i in range(block.n_rows):
        for k in range(n_scores):
            row[k] = theta[X.n_columns, k] if X.has_intercept else zero
        first = np.intp(indptr[i])
        stop = np.intp(indptr[i + 1])
        for position in range(first, stop, 2):  # two values share their loads of the row
            second = position + 1 if position + 1 < stop else position
            _fetch_ahead(indices, position, theta)
            _fetch_ahead(indices, second, theta)
            x0 = values[position]
            x1 = values[second] if second > position else zero
            c0 = theta[indices[position]]
            c1 = theta[indices[second]]
            for k in range(n_scores):
                row[k] += x0 * c0[k] + x1 * c1[k]
        for k in range(len(out)):
            out[k, i] += row[k]


@inlined
def _raised(x: float, power: int) -> float:
    """Return |x| to the power of one or two; or for zero, x itself."""
    if power == 0:
        return x
    return x * x if power == 2 else abs(x)


def add_sums(X: Sparse, block: Block, factors: RealGrid, out: RealGrid) -> None:
    _add_sums_of_powers(X, block, factors, 0, out)


def add_sums_of_powers(
    X: Sparse, block: Block, factors: RealGrid, power: int, out: RealGrid
) -> None:
    values = X.values
    indices = X.indices
    indptr = X.indptr[block.start :]
    n_scores = out.shape[1]
    if n_scores == 1:
        sums = out.reshape(len(out))
        scored = factors[len(factors) - 1]
        sum_of_factors = out.dtype.type(0)
        for i in range(block.n_rows):
            factor = scored[i]
            sum_of_factors += factor
            for position in range(indptr[i], indptr[i + 1]):
                sums[indices[position]] += factor * _raised(values[position], power)
        if X.has_intercept:
            sums[X.n_columns] += sum_of_factors
        return

    row = block.one_row
    for i in range(block.n_rows):
        for k in range(len(factors)):
            row[k] = factors[k, i]
        for position in range(indptr[i], indptr[i + 1]):
            _fetch_ahead(indices, np.intp(position), out)
            x = _raised(values[position], power)
            sums = out[indices[position]]
            for k in range(n_scores):
                sums[k] += x * row[k]
        if X.has_intercept:
            sums = out[X.n_columns]
            for k in range(n_scores):
                sums[k] += row[k]


_add_sums_of_powers = helper(add_sums_of_powers)


def squared_norms(X: Sparse, block: Block, out: RealVector) -> None:
    values = X.values
    indptr = X.indptr[block.start :]
    for i in range(len(out)):
        square = out.dtype.type(X.has_intercept)
        for position in range(indptr[i], indptr[i + 1]):
            square += values[position] * values[position]
        out[i] = square


def unpack_terms(X: Sparse, block: Block, slots: Positions) -> None:
    values = X.values
    indices = X.indices
    indptr = X.indptr[block.start :]
    terms = block.terms
    intercept_slot = slots[X.n_columns] if X.has_intercept else -1
    for slot in range(len(terms)):
        fill(terms[slot], 1.0 if slot == intercept_slot else 0.0)
    for i in range(block.n_rows):
        for position in range(indptr[i], indptr[i + 1]):
            slot = slots[indices[position]]
            if slot >= 0:
                terms[slot, i] = values[position]


def read_row(X: Sparse, i: int, factor: float, out: RealVector) -> None:
    fill(out, 0.0)
    for position in range(X.indptr[i], X.indptr[i + 1]):
        out[X.indices[position]] = factor * X.values[position]
    if X.has_intercept:
        out[X.n_columns] = factor
