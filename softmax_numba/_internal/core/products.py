"""All that a pass asks of X. The storage picks the version when a kernel is compiled."""

from typing import TypeAlias

from ..machine.compile import routine
from . import dense, sparse
from .blocks import Block

Stored: TypeAlias = dense.Dense | sparse.Sparse

# (X, start, count, out): out (count, X.line) = those rows
read_rows = routine(dense.read_rows, sparse.read_rows)
# The rest come after `read_block`.
# (X, block, theta, step): block.by_row += rows @ theta, whose rows are `step` apart
add_scores = routine(dense.add_scores, sparse.add_scores)
# (X, block, form, out): out (terms, width) += rows.T @ block.by_row. Only PLAIN can be repeated.
add_sums = routine(dense.add_sums, sparse.add_sums)
# (X, block, slots, out): row slots[j] of out, which is zero, = term j, unless slots[j] is negative
read_columns = routine(dense.read_columns, sparse.read_columns)
# (X, block, i): |row i|^2
squared_norm = routine(dense.squared_norm, sparse.squared_norm)


def _unpack(X: dense.Dense, block: Block) -> None:
    read_rows(X, block.start, block.n_rows, block.terms)


def _leave_packed(X: sparse.Sparse, block: Block) -> None:
    """Sparse rows are used where they lie."""


read_block = routine(_unpack, _leave_packed)
