"""The covariance of the estimates."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import cho_solve, khatri_rao
from scipy.sparse import csr_array
from scipy.special import expit, logsumexp, softmax

from ..data.basis import Basis
from ..data.batches import batches
from ..data.rows import Rows
from ..machine.threads import interruptibly
from ..types import Array
from .study import Sampling

_COLUMNS_AT_ONCE = 256  # of an inverse: SciPy holds the GIL, so Ctrl-C waits for each call


def invert(hessian: Array) -> tuple[Array, float]:
    """The inverse with one class held still, and the log-determinant.

    Raises LinAlgError if there is none. No result depends on which class it is, so it is the one
    that loses fewest digits.
    """
    K, d = hessian.shape[:2]
    moving = np.repeat(np.arange(K) != np.einsum("kjkj->k", hessian).argmax(), d)
    cells = np.ix_(moving, moving)
    factorise = partial(np.linalg.cholesky, hessian.reshape(K * d, K * d)[cells])
    lower = interruptibly(factorise) if K * d > _COLUMNS_AT_ONCE else factorise()
    half, inverse = np.zeros_like(lower), np.zeros((K * d, K * d))
    for start, stop in batches(len(lower), _COLUMNS_AT_ONCE):
        identity = np.eye(len(lower) - start, stop - start)
        half[start:, start:stop] = cho_solve((lower[start:, start:], True), identity)
    inverse[cells] = np.tril(half) + np.tril(half, -1).T
    return inverse.reshape(hessian.shape), 2 * float(np.log(lower.diagonal()).sum())


def score_covariances(terms: Array, covariance: Array) -> Array:
    """For each row, the (K, K) covariance of its scores."""
    K, d = covariance.shape[:2]
    halfway = terms @ covariance.transpose(1, 0, 2, 3).reshape(d, -1)
    return (halfway.reshape(len(terms), K * K, d) @ terms[:, :, None]).reshape(-1, K, K)


def row_scores(rows: Rows, basis: Basis, theta: Array) -> Array:
    """Each row's derivative of its log-likelihood, (y - p) (x) x: (rows, classes x terms)."""
    scores = [
        khatri_rao((slab.targets - softmax(slab.scores, axis=1)).T, slab.terms.T).T
        for slab in rows.slabs(basis, theta, theta.size)
    ]
    return np.vstack(scores)


def independent_meat(rows: Rows, basis: Basis, theta: Array) -> Array:
    """The sum over observations of gradient gradient^T. Each count is one observation."""
    (d, K), meat = theta.shape, np.zeros((theta.size, theta.size))
    for terms, scores, targets, weights in rows.slabs(basis, theta, theta.size):
        terms = terms * np.sqrt(weights)[:, None]
        gradients = khatri_rao((softmax(scores, axis=1) - targets).T, terms.T)
        meat += gradients @ gradients.T
        if rows.targets.is_soft:  # a row's observations also differ among themselves
            spread = khatri_rao(targets.T, terms.T)
            meat -= spread @ spread.T
            own_blocks = np.einsum("kjkl->kjl", meat.reshape(K, d, K, d))
            own_blocks += (spread @ terms).reshape(K, d, d)
    return meat


def sampled_meat(rows: Rows, basis: Basis, theta: Array, sampling: Sampling) -> Array:
    """Over strata of m units with gradients u: the sum of m / (m - 1) (u - mean)(u - mean)^T."""
    weights = rows.weights / np.sqrt(np.maximum(sampling.n_peers - 1, 1))
    scaled = replace(rows, weights=weights * np.sqrt(sampling.n_peers))
    meat = _clustered_meat(scaled, basis, theta, sampling.units)
    if sampling.strata is not None:
        meat -= _clustered_meat(replace(rows, weights=weights), basis, theta, sampling.strata)
    return meat


def _clustered_meat(rows: Rows, basis: Basis, theta: Array, clusters: Array) -> Array:
    """The sum over clusters of gradient gradient^T."""
    order = np.argsort(clusters, kind="stable")
    clusters, start = clusters[order], 0
    meat, unfinished = np.zeros((theta.size, theta.size)), np.zeros(theta.size)
    for terms, scores, targets, weights in rows.take(order).slabs(basis, theta, theta.size):
        gradients = khatri_rao((softmax(scores, axis=1) - targets).T, terms.T).T
        n = len(weights)
        # Position 0 is the cluster that the last slab ended in.
        previous = clusters[max(start - 1, 0)]
        positions = np.cumsum(np.diff(clusters[start : start + n], prepend=previous) > 0)
        sums = csr_array((weights, (positions, np.arange(n)))) @ gradients
        sums[0] += unfinished
        meat += sums[:-1].T @ sums[:-1]
        unfinished, start = sums[-1], start + n
    return meat + np.outer(unfinished, unfinished)


def probability_limits(terms: Array, scores: Array, covariance: Array, z: float) -> Array:
    """Lower and upper limits, (2, rows, K), found on the logit scale so as to stay in [0, 1]."""
    own = np.eye(scores.shape[1])
    others = np.where(own, -np.inf, scores[:, None, :])
    logits, by_scores = scores - logsumexp(others, axis=2), own - softmax(others, axis=2)
    variances = (by_scores @ score_covariances(terms, covariance) * by_scores).sum(axis=2)
    reach = z * np.sqrt(np.maximum(variances, 0))
    return expit(np.array([logits - reach, logits + reach]))
