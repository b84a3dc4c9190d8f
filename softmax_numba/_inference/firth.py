"""Firth's bias reduction: the loss less half the log-determinant of its Hessian."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from .._data.basis import Basis
from .._data.rows import Rows
from .._solver.objective import Objective, Point
from .._types import Array
from .covariance import invert, score_covariances


@dataclass
class FirthObjective(Objective):
    """The determinant is always the whole model's, so that tests compare like with like."""

    whole: Objective
    terms: Array  # of the whole model, that this one may move
    ceiling: float  # above any log-determinant; it keeps the value positive

    @classmethod
    def of(cls, loss: Objective) -> Self:
        d, K = loss.shape
        ceiling = (K - 1) * (np.linalg.slogdet(loss.gram())[1] + 1)
        return cls(loss.data, loss.summary, loss.basis, loss.penalty, loss, np.arange(d), ceiling)

    @property
    def is_convex(self) -> bool:
        return False

    def restricted(self, terms: Array) -> Self:
        part = self.whole.restricted(terms)
        return type(self)(
            part.data, part.summary, part.basis, part.penalty, self.whole, terms, self.ceiling
        )

    def evaluate(self, theta: Array) -> Point:
        loss, whole_theta = super().evaluate(theta), np.zeros(self.whole.shape)
        whole_theta[self.terms] = theta
        try:
            inverse, log_determinant = invert(self.whole.hessian(whole_theta))
        except np.linalg.LinAlgError:  # a trial step has made some probabilities vanish
            return loss._replace(value=np.inf)
        slope = self.whole.data.total(_determinant_gradient, self.whole.basis, whole_theta, inverse)
        value = loss.value + (self.ceiling - log_determinant) / 2
        return Point(theta, value, loss.gradient - slope[self.terms] / 2)


def _determinant_gradient(rows: Rows, basis: Basis, theta: Array, inverse: Array) -> Array:
    """d log det H = sum_i w_i tr(A_i dW_i), with W = diag(p) - p p^T and A the scores' covariance.

    Along score k that trace is p_k (u_k - p.u), where u = diag(A) - 2 A p.
    """
    gradient = np.zeros(theta.shape)
    for terms, scores, _, weights in rows.slabs(basis, theta, theta.size * theta.shape[1]):
        p, A = softmax(scores, axis=1), score_covariances(terms, inverse)
        u = np.einsum("ikk->ik", A) - 2 * np.einsum("ikc,ic->ik", A, p)
        gradient += terms.T @ (weights[:, None] * p * (u - (p * u).sum(axis=1, keepdims=True)))
    return gradient
