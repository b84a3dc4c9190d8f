"""The covariance of the estimates: the information's inverse, and the sandwich's meat.

The gradient of a row's log-likelihood is s = (y - p) (x) x, by class and then term. Statisticians
call it the score, but in this package a score is a class's linear predictor.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve, khatri_rao
from scipy.special import softmax

from ...jit.threads import batches, interruptibly
from ...rows.basis import Basis
from ...rows.rows import Rows, Slab
from ...types import Array
from .sampling_design import Sampling
from .shares import Shares, observations

_COLUMNS_AT_ONCE = 256  # of an inverse: SciPy holds the GIL, so Ctrl-C waits for each call
_QUICK = 1e7  # multiply-adds: a smaller product need not be interruptible
_SPARSE_SHARE = 0.05  # of a matrix's entries; with fewer nonzeros a sparse product is quicker


class Inverse(NamedTuple):
    matrix: Array  # [class, term, class, term], with zeros for the reference class
    log_determinant: float  # of what was inverted


def invert(hessian: Array) -> Inverse:
    """Invert the Hessian without one reference class. Raise LinAlgError if it is singular.

    No result depends on which class that is, so it is the one that loses fewest digits.
    """
    K, d = hessian.shape[:2]
    reference = np.einsum("kjkj->k", hessian).argmax()
    is_free = np.repeat(np.arange(K) != reference, d)
    free = np.ix_(is_free, is_free)
    factorise = partial(np.linalg.cholesky, hessian.reshape(K * d, K * d)[free])
    lower = interruptibly(factorise) if K * d > _COLUMNS_AT_ONCE else factorise()
    # The inverse is symmetric, and its lower triangle needs only the factor's trailing rows.
    triangle = np.zeros_like(lower)
    for start, stop in batches(len(lower), _COLUMNS_AT_ONCE):
        identity = np.eye(len(lower) - start, stop - start)
        triangle[start:, start:stop] = cho_solve((lower[start:, start:], True), identity)
    inverse = np.zeros((K * d, K * d))
    inverse[free] = np.tril(triangle) + np.tril(triangle, -1).T
    return Inverse(inverse.reshape(hessian.shape), 2 * float(np.log(lower.diagonal()).sum()))


def multiply(left: Array, right: Array) -> Array:
    """Return left @ right. `left` may be mostly zeros, as a level's effect involves few terms."""
    if left.size * right.shape[1] < _QUICK:
        return left @ right
    is_sparse = np.count_nonzero(left) < _SPARSE_SHARE * left.size
    return interruptibly(lambda: (sparse.csr_array(left) if is_sparse else left) @ right)


def row_gradients(rows: Rows, basis: Basis, theta: Array) -> Array:
    """Return each row's s, for one observation: (rows, classes x terms)."""
    return np.vstack([_gradients(slab) for slab in rows.slabs(basis, theta, theta.size)])


def _gradients(slab: Slab) -> Array:
    residuals = slab.targets - softmax(slab.scores, axis=1)
    return (residuals[:, :, None] * slab.terms[:, None]).reshape(len(residuals), -1)


def independent_meat(rows: Rows, basis: Basis, theta: Array, shares: Shares | None) -> Array:
    """Return the sum of s s^T over observations. Each count is one, and so is a row of shares."""
    d, K = theta.shape
    meat = np.zeros((theta.size, theta.size))
    sizes, is_count = observations(rows, shares)
    for slab in replace(rows, weights=rows.weights * sizes).slabs(basis, theta, theta.size):
        terms = slab.terms * np.sqrt(slab.weights)[:, None]
        gradients = _gradients(slab._replace(terms=terms))
        meat += gradients.T @ gradients
    if rows.targets.is_soft and is_count.any():
        # A row's counts also differ among themselves: add (diag(y) - y y^T) (x) x x^T.
        for slab in replace(rows, weights=rows.weights * is_count).slabs(basis, theta, theta.size):
            terms = slab.terms * np.sqrt(slab.weights)[:, None]
            by_share = khatri_rao(slab.targets.T, terms.T)
            meat -= by_share @ by_share.T
            diagonal_blocks = np.einsum("kjkl->kjl", meat.reshape(K, d, K, d))  # a view
            diagonal_blocks += (by_share @ terms).reshape(K, d, d)
    return meat


def sampled_meat(rows: Rows, basis: Basis, theta: Array, sampling: Sampling) -> Array:
    """Return the meat under clusters or a design.

    With u a unit's total of w s, a stratum of n units adds
        (n sum(u u^T) - sum(u) sum(u)^T) / (n - 1)
    Without a design, sum(u) is the gradient at the optimum, so it is left out.
    """
    for_strata = rows.weights / np.sqrt(np.maximum(sampling.n_peers - 1, 1))
    for_units = for_strata * np.sqrt(sampling.n_peers)
    meat = _squared_totals(replace(rows, weights=for_units), basis, theta, sampling.units)
    if sampling.strata is not None:
        meat -= _squared_totals(replace(rows, weights=for_strata), basis, theta, sampling.strata)
    return meat


def _squared_totals(rows: Rows, basis: Basis, theta: Array, owners: Array) -> Array:
    """Return the sum of u u^T, where u is the total of w s over the rows of one owner."""
    meat = np.zeros((theta.size, theta.size))
    for totals in _owner_totals(rows, basis, theta, owners):
        meat += totals.T @ totals
    return meat


def _owner_totals(rows: Rows, basis: Basis, theta: Array, owners: Array) -> Iterator[Array]:
    """Yield each owner's total of w s, for a few owners at a time."""
    order = np.argsort(owners, kind="stable")
    sorted_owners = owners[order]
    starts_owner = np.diff(sorted_owners, prepend=sorted_owners[0]) > 0
    unfinished = np.zeros(theta.size)
    start = 0
    for slab in rows.take(order).slabs(basis, theta, theta.size):
        n_rows = len(slab.weights)
        # Position 0 is for the owner that the last slab ended in.
        positions = np.cumsum(starts_owner[start : start + n_rows])
        totals = sparse.csr_array((slab.weights, (positions, np.arange(n_rows)))) @ _gradients(slab)
        totals[0] += unfinished
        yield totals[:-1]
        unfinished = totals[-1]
        start += n_rows
    yield unfinished[None]


def score_covariances(terms: Array, covariance: Array) -> Array:
    """Return, for each row of terms, the (K, K) covariance of its scores."""
    K, d = covariance.shape[:2]
    halfway = terms @ covariance.transpose(1, 0, 2, 3).reshape(d, -1)
    return (halfway.reshape(len(terms), K * K, d) @ terms[:, :, None]).reshape(-1, K, K)
