"""Products with a block of dense rows. X is centred and scaled as it is read, with no copy.

A loop is quick only along a long, contiguous line. So a block of narrow X is held term by term,
and one of wide X row by row. The same two products serve both, with their roles exchanged.
`products.py` says what each public function does.
"""

from typing import NamedTuple

from ..jit.compile import helper
from ..jit.prefetch import prefetch
from ..jit.signatures import GivenGrid, GivenShortGrid, Positions, RealGrid, RealVector
from .blocks import Block
from .matrices import add_combinations, add_dots
from .vectors import dot, fill


class Dense(NamedTuple):
    """Rows whose terms are (value - shift) * scale, and then maybe a one."""

    values: GivenGrid | GivenShortGrid
    is_transposed: bool  # the values are X.T, because X is in Fortran's order
    shift: RealVector
    scale: RealVector
    has_intercept: bool
    is_by_term: bool  # a block's `terms` is (terms, rows), and not (rows, terms)


def read_block(X: Dense, block: Block) -> None:
    """The scratch holds the ones already. Each step also asks memory for some of the next block."""
    values = X.values
    shift = X.shift
    scale = X.scale
    start = block.start
    n_rows = block.n_rows
    terms = block.terms
    n_columns = len(shift)
    if not X.is_by_term:
        for i in range(n_rows):
            prefetch(values, (start + n_rows + i) * n_columns, n_columns)
            x = values[start + i]
            row = terms[i]
            for j in range(n_columns):
                row[j] = (x[j] - shift[j]) * scale[j]
        return
    rows = values[start:]
    for j in range(n_columns):
        term = terms[j]
        centre = shift[j]
        unit = scale[j]
        if X.is_transposed:
            prefetch(values, j * values.shape[1] + start + n_rows, n_rows)
            column = values[j, start:]
            for i in range(n_rows):
                term[i] = (column[i] - centre) * unit
        else:
            prefetch(values, (start + n_rows) * n_columns + j * n_rows, n_rows)
            for i in range(n_rows):
                term[i] = (rows[i, j] - centre) * unit


def add_scores(X: Dense, block: Block, theta: RealGrid, out: RealGrid) -> None:
    scores = out[len(out) - len(theta) :]
    if X.is_by_term:
        add_combinations(scores, theta, block.terms, block.n_rows, theta.shape[1])
    else:
        add_dots(scores, theta, block.terms, block.n_rows, theta.shape[1])


def add_sums(X: Dense, block: Block, factors: RealGrid, out: RealGrid) -> None:
    scored = factors[len(factors) - len(out) :]
    if X.is_by_term:
        add_dots(out, scored, block.terms, out.shape[1], block.n_rows)
    else:
        add_combinations(out, scored, block.terms, out.shape[1], block.n_rows)


def add_sums_of_powers(
    X: Dense, block: Block, factors: RealGrid, power: int, out: RealGrid
) -> None:
    n_terms = out.shape[1]
    n_lines, length = (n_terms, block.n_rows) if X.is_by_term else (block.n_rows, n_terms)
    terms = block.terms
    for a in range(n_lines):
        for b in range(length):
            x = terms[a, b]
            terms[a, b] = x * x if power == 2 else abs(x)
    _add_sums(X, block, factors, out)


_add_sums = helper(add_sums)


def squared_norms(X: Dense, block: Block, out: RealVector) -> None:
    terms = block.terms
    n_terms = len(X.shift) + X.has_intercept
    if X.is_by_term:
        fill(out, 0.0)
        for j in range(n_terms):
            for i in range(len(out)):
                out[i] += terms[j, i] * terms[j, i]
    else:
        for i in range(len(out)):
            out[i] = dot(terms[i, :n_terms], terms[i])


def unpack_terms(X: Dense, block: Block, slots: Positions) -> None:
    """A block that is held by term has each in its own line already."""


def read_row(X: Dense, i: int, factor: float, out: RealVector) -> None:
    values = X.values
    shift = X.shift
    scale = X.scale
    multiple = out.dtype.type(factor)
    if X.is_transposed:
        for j in range(len(shift)):
            out[j] = (values[j, i] - shift[j]) * scale[j] * multiple
    else:
        row = values[i]
        for j in range(len(shift)):
            out[j] = (row[j] - shift[j]) * scale[j] * multiple
    if X.has_intercept:
        out[len(shift)] = multiple
