"""Firth's bias reduction: the loss less half the log-determinant of its Hessian (Firth, 1993)."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from ..rows.basis import Basis
from ..rows.rows import Rows, Slab, Targets
from ..solver.objective import Objective, Point
from ..types import Array
from .variance.covariance import independent_meat, invert, score_covariances
from .variance.shares import Shares, observations


@dataclass(kw_only=True)
class FirthObjective(Objective):
    """The determinant is always the whole model's, so that tests compare like with like."""

    whole: Objective
    embedding: Array  # turns this model's theta into the whole model's
    ceiling: float  # above any log-determinant; it keeps the value positive

    @classmethod
    def of(cls, part: Objective, whole: Objective, embedding: Array) -> Self:
        """`part` is the loss of the model that is fitted, which may have only some of the terms."""
        # For each class but the reference, the Hessian is at most the Gram matrix.
        ceiling = (whole.shape[1] - 1) * (np.linalg.slogdet(whole.gram())[1] + 1)
        inherited = {f.name: getattr(part, f.name) for f in fields(Objective) if f.init}
        return cls(**inherited, whole=whole, embedding=embedding, ceiling=ceiling)

    @property
    def is_convex(self) -> bool:
        return False

    def evaluate(self, theta: Array) -> Point:
        loss = super().evaluate(theta)
        whole_theta = self.embedding @ theta
        try:
            inverse, log_determinant = invert(self.whole.hessian(whole_theta))
        except np.linalg.LinAlgError:  # a trial step has made some probabilities vanish
            return loss._replace(value=np.inf)
        slope = self.whole.data.total(_determinant_gradient, self.whole.basis, whole_theta, inverse)
        value = loss.value + (self.ceiling - log_determinant) / 2
        return loss._replace(value=value, gradient=loss.gradient - self.embedding.T @ slope / 2)


def _determinant_gradient(rows: Rows, basis: Basis, theta: Array, inverse: Array) -> Array:
    """Return the gradient of log det H: twice that of the added counts' log-likelihood."""
    gradient = np.zeros(theta.shape)
    for slab in rows.slabs(basis, theta, theta.size * theta.shape[1]):
        p = softmax(slab.scores, axis=1)
        counts = _added_counts(slab, p, inverse)
        gradient += 2 * slab.terms.T @ (counts - p * counts.sum(axis=1, keepdims=True))
    return gradient


def _added_counts(slab: Slab, p: Array, inverse: Array) -> Array:
    """Return the (rows, K) fractions of observations that pull on theta just as the penalty does.

    d log det H = sum_i w_i tr(A_i dW_i), with W = diag(p) - p p^T and A the covariance of the
    row's scores. By the scores, that trace has the gradient sum_k p_k r_k (e_k - p), where
    r_k = (e_k - p)^T A (e_k - p). And e_k - p is the gradient of an observation of class k.
    """
    A = score_covariances(slab.terms, inverse)
    Ap = np.einsum("ikc,ic->ik", A, p)
    r = np.einsum("ikk->ik", A) - 2 * Ap + (p * Ap).sum(axis=1, keepdims=True)
    return slab.weights[:, None] * p * r / 2


def added_meat(
    rows: Rows, basis: Basis, theta: Array, inverse: Array, shares: Shares | None
) -> Array:
    """Return the sandwich's meat of the counts that Firth's penalty adds to the rows.

    A level that lacks a class has residuals near zero, so its own rows show no uncertainty. The
    half an observation that it is given does. Among heavier observations, that is as heavy.
    """
    slabs = rows.slabs(basis, theta, theta.size * theta.shape[1])
    parts = [_added_counts(slab, softmax(slab.scores, axis=1), inverse) for slab in slabs]
    counts = np.vstack(parts).clip(np.finfo(float).tiny)
    totals = counts.sum(axis=1)
    targets = Targets(np.ascontiguousarray(counts.T / totals), theta.shape[1])
    weights = totals * np.maximum(observations(rows, shares).sizes, 1)
    return independent_meat(replace(rows, targets=targets, weights=weights), basis, theta, None)
