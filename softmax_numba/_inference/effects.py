"""Marginal effects and intervals for probabilities, by the delta method."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logsumexp, softmax

from .._data.basis import Basis
from .._data.rows import Rows
from .._types import Array
from .covariance import row_products, score_covariances


def sum_probabilities(rows: Rows, basis: Basis, theta: Array, fixed: dict[int, float]) -> Array:
    """The weighted sum of p_k, then of its derivative by theta[l, c]: p_k (1{k = c} - p_c) x_l.

    The result is (K, 1 + K * terms). In every row, the `fixed` columns take the given values.
    """
    d, K = theta.shape
    sums, by_theta = np.zeros(K), np.zeros((K, K, d))
    for terms, p, weighted in _slabs(rows, basis, theta, fixed):
        sums += weighted.sum(axis=0)
        by_theta -= (weighted.T @ row_products(p, terms)).reshape(K, K, d)
        np.einsum("kkl->kl", by_theta)[:] += weighted.T @ terms
    return np.column_stack([sums, by_theta.reshape(K, -1)])


def sum_slopes(
    rows: Rows, basis: Basis, theta: Array, fixed: dict[int, float], columns: list[int]
) -> Array:
    """The same, for each column j, of e_kj = p_k (theta_jk - p.theta_j), whose derivative is

    (1{k = c} e_kj - e_kj p_c - e_cj p_k) x_l + 1{j = l} p_k (1{k = c} - p_c)
    """
    (d, K), m = theta.shape, len(columns)
    sums, by_theta = np.zeros((K, m, 1)), np.zeros((K, m, K, d))
    for terms, p, weighted in _slabs(rows, basis, theta, fixed):
        e = weighted[:, :, None] * (theta[columns].T - (p @ theta[columns].T)[:, None, :])
        sums[:, :, 0] += e.sum(axis=0)
        flat = e.reshape(len(e), K * m)
        crossed = (flat.T @ row_products(p, terms)).reshape(K, m, K, d)
        by_theta -= crossed + crossed.transpose(2, 1, 0, 3)
        np.einsum("kjkl->kjl", by_theta)[:] += (flat.T @ terms).reshape(K, m, d)
        by_theta[:, np.arange(m), :, columns] += np.diag(weighted.sum(axis=0)) - weighted.T @ p
    both = np.dstack([sums, by_theta.reshape(K, m, K * d)])
    return both.swapaxes(0, 1) * basis.scale[columns, None, None]


def _slabs(
    rows: Rows, basis: Basis, theta: Array, fixed: dict[int, float]
) -> Iterator[tuple[Array, Array, Array]]:
    """Terms, probabilities, and weighted probabilities."""
    columns = list(fixed)
    values = (np.array(list(fixed.values())) - basis.shift[columns]) * basis.scale[columns]
    for terms, offset, _, weights in rows.slabs(basis, 0 * theta, theta.size):
        terms[:, columns] = values
        p = softmax(terms @ theta + offset, axis=1)
        yield terms, p, p * weights[:, None]


def probability_limits(terms: Array, scores: Array, covariance: Array, z: float) -> Array:
    """Lower and upper limits, (2, rows, K), found on the logit scale so as to stay in [0, 1]."""
    own = np.eye(scores.shape[1])
    others = np.where(own, -np.inf, scores[:, None, :])
    logits, by_scores = scores - logsumexp(others, axis=2), own - softmax(others, axis=2)
    variances = (by_scores @ score_covariances(terms, covariance) * by_scores).sum(axis=2)
    reach = z * np.sqrt(np.maximum(variances, 0))
    return expit(np.array([logits - reach, logits + reach]))
