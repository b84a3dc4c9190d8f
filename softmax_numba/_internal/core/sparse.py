"""Products with a block of sparse rows, which are used where they lie.

`products.py` says what each public function does.
"""

from typing import NamedTuple

from ..jit.compile import helper, inlined
from ..jit.prefetch import prefetch
from ..jit.signatures import GivenIndices, GivenRealVector, Indices, Positions, RealGrid, RealVector
from .blocks import Block
from .vectors import fill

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


@helper
def _fetch_row(X: Sparse, i: int, by_term: RealGrid) -> None:
    """Start fetching what row i, if there is one, will need of a (terms, scores) array."""
    if i + 1 < len(X.indptr):
        n_scores = by_term.shape[1]
        for column in X.indices[X.indptr[i] : X.indptr[i + 1]]:
            prefetch(by_term, column * n_scores, n_scores)


def add_scores(X: Sparse, block: Block, theta: RealGrid, out: RealGrid) -> None:
    values, indices, indptr = X.values, X.indices, X.indptr[block.start :]
    n_scores = theta.shape[1]
    zero = theta.dtype.type(0)
    if n_scores == 1:
        coefficients, scores = theta.reshape(len(theta)), out[len(out) - 1]
        intercept = coefficients[X.n_columns] if X.has_intercept else zero
        for i in range(block.n_rows):
            score = intercept
            for position in range(indptr[i], indptr[i + 1]):
                score += values[position] * coefficients[indices[position]]
            scores[i] += score
        return

    row = block.one_row
    for i in range(block.n_rows):
        first, stop = indptr[i], indptr[i + 1]
        if theta.nbytes > _IN_CACHE:
            _fetch_row(X, block.start + i + 1, theta)
        for k in range(n_scores):
            row[k] = theta[X.n_columns, k] if X.has_intercept else zero
        x, columns = values[first:stop], indices[first:stop]
        n_in_fours = len(x) - len(x) % 4  # four values at a time share their loads of the row
        for a in range(0, n_in_fours, 4):
            x0, x1, x2, x3 = x[a], x[a + 1], x[a + 2], x[a + 3]
            c0, c1 = theta[columns[a]], theta[columns[a + 1]]
            c2, c3 = theta[columns[a + 2]], theta[columns[a + 3]]
            for k in range(n_scores):
                row[k] += x0 * c0[k] + x1 * c1[k] + x2 * c2[k] + x3 * c3[k]
        for a in range(n_in_fours, len(x)):
            x0, c0 = x[a], theta[columns[a]]
            for k in range(n_scores):
                row[k] += x0 * c0[k]
        for k in range(n_scores):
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
    values, indices, indptr = X.values, X.indices, X.indptr[block.start :]
    n_scores = out.shape[1]
    if n_scores == 1:
        sums, scored = out.reshape(len(out)), factors[len(factors) - 1]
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
        if out.nbytes > _IN_CACHE:
            _fetch_row(X, block.start + i + 1, out)
        for k in range(n_scores):
            row[k] = factors[k, i]
        for position in range(indptr[i], indptr[i + 1]):
            x, sums = _raised(values[position], power), out[indices[position]]
            for k in range(n_scores):
                sums[k] += x * row[k]
        if X.has_intercept:
            sums = out[X.n_columns]
            for k in range(n_scores):
                sums[k] += row[k]


_add_sums_of_powers = helper(add_sums_of_powers)


def squared_norms(X: Sparse, block: Block, out: RealVector) -> None:
    values, indptr = X.values, X.indptr[block.start :]
    for i in range(len(out)):
        square = out.dtype.type(X.has_intercept)
        for position in range(indptr[i], indptr[i + 1]):
            square += values[position] * values[position]
        out[i] = square


def unpack_terms(X: Sparse, block: Block, slots: Positions) -> None:
    values, indices, indptr = X.values, X.indices, X.indptr[block.start :]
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
