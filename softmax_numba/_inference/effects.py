"""Marginal effects and intervals for probabilities, by the delta method."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from .._data.basis import Basis
from .._data.rows import Rows
from .._types import Array
from .covariance import row_products, score_covariances


def sum_effects(
    rows: Rows, basis: Basis, theta: Array, factors: list[range]
) -> tuple[Array, Array]:
    """Weighted sums of each column's effect on each class, (K, columns), and of its Jacobian.

    `factors` lists the dummy columns of each factor or boolean. Their effect is the change from
    the reference level; any other column's is the derivative.
    """
    (d, K), n_columns = theta.shape, basis.n_columns
    effects, jacobian = np.zeros((K, n_columns)), np.zeros((K, n_columns, K, d))
    numeric = np.setdiff1d(np.arange(n_columns), [j for dummies in factors for j in dummies])
    off, on = -basis.shift * basis.scale, (1 - basis.shift) * basis.scale
    for terms, scores, _, weights in rows.slabs(basis, theta, theta.size):
        slopes, by_theta = _derivatives(terms, softmax(scores, axis=1), weights, theta, numeric)
        effects[:, numeric] += slopes * basis.scale[numeric]
        jacobian[:, numeric] += by_theta * basis.scale[numeric, None, None]
        for dummies in factors:
            changed = terms.copy()
            changed[:, dummies] = off[dummies]
            reference, reference_by_theta = _probabilities(changed, weights, theta)
            for j in dummies:
                changed[:, j] = on[j]
                level, level_by_theta = _probabilities(changed, weights, theta)
                effects[:, j] += level - reference
                jacobian[:, j] += level_by_theta - reference_by_theta
                changed[:, j] = off[j]
    return effects, jacobian


def _probabilities(terms: Array, weights: Array, theta: Array) -> tuple[Array, Array]:
    """The sum of p_k, and of its derivative by theta[l, c]: p_k (1{k = c} - p_c) x_l."""
    (d, K), p = theta.shape, softmax(terms @ theta, axis=1)
    weighted = p * weights[:, None]
    by_theta = -(weighted.T @ row_products(p, terms)).reshape(K, K, d)
    np.einsum("kkl->kl", by_theta)[:] += weighted.T @ terms
    return weighted.sum(axis=0), by_theta


def _derivatives(
    terms: Array, p: Array, weights: Array, theta: Array, columns: Array
) -> tuple[Array, Array]:
    """The sum of e_kj = p_k (theta_jk - p.theta_j), and of its derivative by theta[l, c]:

    (1{k = c} e_kj - e_kj p_c - e_cj p_k) x_l + 1{j = l} p_k (1{k = c} - p_c)
    """
    (d, K), m, weighted = theta.shape, len(columns), p * weights[:, None]
    e = weighted[:, :, None] * (theta[columns].T - (p @ theta[columns].T)[:, None, :])
    flat = e.reshape(len(e), K * m)
    crossed = (flat.T @ row_products(p, terms)).reshape(K, m, K, d)
    by_theta = -crossed - crossed.transpose(2, 1, 0, 3)
    np.einsum("kjkl->kjl", by_theta)[:] += (flat.T @ terms).reshape(K, m, d)
    by_theta[:, np.arange(m), :, columns] += np.diag(weighted.sum(axis=0)) - weighted.T @ p
    return e.sum(axis=0), by_theta


def probability_limits(terms: Array, theta: Array, covariance: Array, z: float) -> Array:
    """Lower and upper limits, (2, rows, K), found on the logit scale so as to stay in [0, 1]."""
    scores, own = terms @ theta, np.eye(theta.shape[1])
    others = np.where(own, -np.inf, scores[:, None, :])
    logits, by_scores = scores - logsumexp(others, axis=2), own - softmax(others, axis=2)
    variances = (by_scores @ score_covariances(terms, covariance) * by_scores).sum(axis=2)
    reach = z * np.sqrt(np.maximum(variances, 0))
    return expit(np.array([logits - reach, logits + reach]))
