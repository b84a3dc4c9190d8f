"""Confidence limits for single rows' probabilities."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from ...jit.threads import batches
from ...types import Array, Matrix
from ..estimate import Estimate
from ..result_tables import critical_value
from ..variance.covariance import score_covariances

_VALUES_AT_ONCE = 1e6


def probability_intervals(
    estimate: Estimate, features: Matrix, scores: Array, level: float
) -> Array:
    """Return lower and upper limits, (2, rows, K), from rows' features and scores."""
    z = critical_value(level, estimate.df)
    limits = np.empty((2, *scores.shape))
    values_per_row = estimate.theta.size * len(estimate.classes)
    for start, stop in batches(len(scores), _VALUES_AT_ONCE / values_per_row):
        estimated = features[start:stop][:, estimate.columns.features]
        terms = estimate.basis.terms(estimated) @ estimate.mixing
        limits[:, start:stop] = _limits(estimate, terms, scores[start:stop], z)
    return limits


def _limits(estimate: Estimate, terms: Array, scores: Array, z: float) -> Array:
    """Find the limits on the logit scale, so that they stay in [0, 1].

    logit(p_k) is class k's score less the log-sum-exp of the other classes'.
    """
    identity = np.eye(scores.shape[1])
    of_others = np.where(identity, -np.inf, scores[:, None, :])
    logits = scores - logsumexp(of_others, axis=2)
    jacobians = identity - softmax(of_others, axis=2)
    variances = (jacobians @ score_covariances(terms, estimate.covariance) * jacobians).sum(axis=2)
    if blind := estimate.blind_spots:
        by_theta = terms[:, None]  # each class's logit moves with the terms alike
        is_zero = blind.are_zero(by_theta, variances.T).T
        variances = blind.hide(variances, blind.are_in(by_theta)[:, None] | is_zero)
    reach = z * np.sqrt(np.maximum(variances, 0))
    return expit(np.array([logits - reach, logits + reach]))
