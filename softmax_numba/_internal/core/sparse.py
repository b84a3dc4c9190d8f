"""Products with a block of sparse rows, which are used where they lie.

`products.py` says what each public function does. With several scores, theta and the sums are
padded with zeros to whole octets. A loop over a few classes would cost more to start than to run,
but an octet's eight values stay in one vector register while a row is walked.
"""

from typing import NamedTuple, TypeAlias

from ..jit.compile import helper, inlined, kernel_in_both_precisions
from ..jit.prefetch import prefetch
from ..jit.signatures import (
    GivenIndices,
    GivenRealVector,
    GivenShortVector,
    GivenVector,
    Indices,
    Positions,
    RealGrid,
    RealVector,
    Vector,
)
from .blocks import Block
from .vectors import fill

_IN_CACHE = 1 << 20  # bytes; a pass would wait for the lines of a larger theta

OCTET = 8
_Octet: TypeAlias = tuple[float, float, float, float, float, float, float, float]


class Sparse(NamedTuple):
    """CSR rows, already centred and scaled. A term past the last column is the column of ones."""

    values: GivenRealVector
    indices: GivenIndices
    indptr: Indices
    n_columns: int
    has_intercept: bool


@kernel_in_both_precisions
def centre_and_scale(
    values: GivenVector | GivenShortVector,
    indices: GivenIndices,
    shift: Vector,
    scale: Vector,
    out: RealVector,
) -> None:
    """Turn the stored values of columns into those of terms."""
    for position in range(len(out)):
        j = indices[position]
        out[position] = (values[position] - shift[j]) * scale[j]


def read_block(X: Sparse, block: Block) -> None:
    """There is nothing to do."""


@inlined
def _octet(x: RealVector) -> _Octet:
    return x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]


@inlined
def _store(x: RealVector, octet: _Octet) -> None:
    x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7] = octet


@inlined
def _plus(a: _Octet, factor: float, b: _Octet) -> _Octet:
    return (
        a[0] + factor * b[0],
        a[1] + factor * b[1],
        a[2] + factor * b[2],
        a[3] + factor * b[3],
        a[4] + factor * b[4],
        a[5] + factor * b[5],
        a[6] + factor * b[6],
        a[7] + factor * b[7],
    )


@helper
def _fetch_row(X: Sparse, i: int, by_term: RealGrid) -> None:
    """Start fetching what a later row, if there is one, will need of a (terms, scores) array."""
    if by_term.nbytes > _IN_CACHE and i + 1 < len(X.indptr):
        for position in range(X.indptr[i], X.indptr[i + 1]):
            prefetch(by_term, X.indices[position] * by_term.shape[1], by_term.shape[1])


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
            other = zero
            for position in range(indptr[i], indptr[i + 1]):
                # Two sums take turns, so that no addition waits for the one before.
                score, other = other, score + values[position] * coefficients[indices[position]]
            scores[i] += score + other
        return

    octets = theta.reshape(len(theta), n_scores // OCTET, OCTET)
    row = block.one_row
    row_octets = row[:n_scores].reshape(n_scores // OCTET, OCTET)
    zeros = (zero, zero, zero, zero, zero, zero, zero, zero)
    for i in range(block.n_rows):
        _fetch_row(X, block.start + i + 1, theta)
        for c in range(len(row_octets)):
            total = _octet(octets[X.n_columns, c]) if X.has_intercept else zeros
            for position in range(indptr[i], indptr[i + 1]):
                total = _plus(total, values[position], _octet(octets[indices[position], c]))
            _store(row_octets[c], total)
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
    one = out.dtype.type(1)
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

    octets = out.reshape(len(out), n_scores // OCTET, OCTET)
    row = block.one_row
    row_octets = row[:n_scores].reshape(n_scores // OCTET, OCTET)
    for i in range(block.n_rows):
        _fetch_row(X, block.start + i + 1, out)
        for k in range(len(factors)):
            row[k] = factors[k, i]
        for c in range(len(row_octets)):
            octet = _octet(row_octets[c])
            for position in range(indptr[i], indptr[i + 1]):
                sums = octets[indices[position], c]
                _store(sums, _plus(_octet(sums), _raised(values[position], power), octet))
            if X.has_intercept:
                sums = octets[X.n_columns, c]
                _store(sums, _plus(_octet(sums), one, octet))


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
