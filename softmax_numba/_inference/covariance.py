"""The covariance of the estimates."""

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array
from scipy.special import softmax

from .._data.basis import Basis
from .._data.rows import Rows
from .._types import Array


def invert(hessian: Array) -> tuple[Array, float]:
    """The inverse with one class held still, and the log-determinant.

    Raises LinAlgError if there is none. No result depends on which class it is, so it is the one
    that loses fewest digits.
    """
    K, d = hessian.shape[:2]
    moving = np.repeat(np.arange(K) != np.einsum("kjkj->k", hessian).argmax(), d)
    cells = np.ix_(moving, moving)
    lower = np.linalg.cholesky(hessian.reshape(K * d, K * d)[cells])
    half = lapack.dpotri(lower, lower=True)[0]
    inverse = np.zeros((K * d, K * d))
    inverse[cells] = half + np.tril(half, -1).T
    return inverse.reshape(hessian.shape), 2 * float(np.log(lower.diagonal()).sum())


def sandwich(inverse: Array, meat: Array) -> Array:
    bread = inverse.reshape(meat.shape)
    return (bread @ meat @ bread).reshape(inverse.shape)


def row_products(per_class: Array, terms: Array) -> Array:
    """Each row's Kronecker product, (rows, K * terms)."""
    return (per_class[:, :, None] * terms[:, None, :]).reshape(len(terms), -1)


def score_covariances(terms: Array, covariance: Array) -> Array:
    """For each row, the (K, K) covariance of its scores."""
    K, d = covariance.shape[:2]
    halfway = terms @ covariance.transpose(1, 0, 2, 3).reshape(d, -1)
    return (halfway.reshape(len(terms), K * K, d) @ terms[:, :, None]).reshape(-1, K, K)


def independent_meat(rows: Rows, basis: Basis, theta: Array) -> Array:
    """The sum over observations of gradient gradient^T. Each count is one observation."""
    (d, K), meat = theta.shape, np.zeros((theta.size, theta.size))
    for terms, scores, targets, weights in rows.slabs(basis, theta, theta.size):
        terms = terms * np.sqrt(weights)[:, None]
        gradients = row_products(softmax(scores, axis=1) - targets, terms)
        meat += gradients.T @ gradients
        if rows.targets.is_soft:  # a row's observations also differ among themselves
            spread = row_products(targets, terms)
            meat -= spread.T @ spread
            own_blocks = np.einsum("kjkl->kjl", meat.reshape(K, d, K, d))
            own_blocks += (spread.T @ terms).reshape(K, d, d)
    return meat


def clustered_meat(rows: Rows, basis: Basis, theta: Array, clusters: Array) -> Array:
    """The same with gradients summed within clusters, times G / (G - 1) for G clusters."""
    order = np.argsort(clusters, kind="stable")
    clusters, start = clusters[order], 0
    meat, unfinished = np.zeros((theta.size, theta.size)), np.zeros(theta.size)
    for terms, scores, targets, weights in rows.take(order).slabs(basis, theta, theta.size):
        gradients = row_products((softmax(scores, axis=1) - targets) * weights[:, None], terms)
        n = len(weights)
        # Position 0 is the cluster that the last slab ended in.
        previous = clusters[max(start - 1, 0)]
        positions = np.cumsum(np.diff(clusters[start : start + n], prepend=previous) > 0)
        sums = csr_array((np.ones(n), (positions, np.arange(n)))) @ gradients
        sums[0] += unfinished
        meat += sums[:-1].T @ sums[:-1]
        unfinished, start = sums[-1], start + n
    n_clusters = len(np.unique(clusters[rows.weights[order] > 0]))
    return (meat + np.outer(unfinished, unfinished)) * n_clusters / (n_clusters - 1)
