"""All that a pass asks of X. Its storage picks the version.

theta and the sums are (scores, terms) for dense rows, and (terms, scores) for sparse ones. If there
is one score for two classes, it is the second's.
"""

from typing import TypeAlias

from ..jit.compile import by_first_argument
from . import dense, sparse

Stored: TypeAlias = dense.Dense | sparse.Sparse

# read_block(X, block) makes a block's rows ready for the next five functions.
read_block = by_first_argument(dense.read_block, sparse.read_block)

# add_scores(X, block, theta, out) does out[k, i] += theta_k . x_i
add_scores = by_first_argument(dense.add_scores, sparse.add_scores)

# add_sums(X, block, factors, out) does out_k += sum_i factors[k, i] x_i
add_sums = by_first_argument(dense.add_sums, sparse.add_sums)

# add_sums_of_powers(X, block, factors, power, out) does the same with |x_i| or x_i^2. It may spoil
# the block's terms, so it comes last.
add_sums_of_powers = by_first_argument(dense.add_sums_of_powers, sparse.add_sums_of_powers)

# squared_norms(X, block, out) does out[i] = |x_i|^2
squared_norms = by_first_argument(dense.squared_norms, sparse.squared_norms)

# unpack_terms(X, block, slots) sees that each term j in use is line slots[j] of `block.terms`.
unpack_terms = by_first_argument(dense.unpack_terms, sparse.unpack_terms)

# read_row(X, i, factor, out) does out = factor * x_i, for any row of X.
read_row = by_first_argument(dense.read_row, sparse.read_row)
