"""All that a pass asks of X. The storage picks the version when a kernel is compiled."""

from typing import TypeAlias

from ..machine.compile import routine
from . import dense, sparse
from .blocks import Block

Stored: TypeAlias = dense.Dense | sparse.Sparse

# read_rows(X, start, count, out) fills out, which is (count, X.row_stride), with those rows' terms.
read_rows = routine(dense.read_rows, sparse.read_rows)


def _unpack(X: dense.Dense, block: Block) -> None:
    read_rows(X, block.start, block.n_rows, block.terms)


def _leave_packed(X: sparse.Sparse, block: Block) -> None:
    """Sparse rows are used where they lie."""


# read_block(X, block) makes a block's rows ready for the four functions below.
read_block = routine(_unpack, _leave_packed)

# add_scores(X, block, theta, theta_stride) does block.by_row += rows @ theta.
add_scores = routine(dense.add_scores, sparse.add_scores)

# add_sums(X, block, form, out) does out += rows.T @ block.by_row, where out is (terms, width).
# A form other than PLAIN squares the rows or takes their sizes in place, so it must come last.
add_sums = routine(dense.add_sums, sparse.add_sums)

# read_columns(X, block, slots, out) copies term j to row slots[j] of out, unless that is negative.
# out is (slots, ROWS), and starts at zero.
read_columns = routine(dense.read_columns, sparse.read_columns)

# squared_norm(X, block, i) returns |row i|^2.
squared_norm = routine(dense.squared_norm, sparse.squared_norm)
