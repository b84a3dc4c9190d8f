"""Firth's bias reduction: the loss less half the log-determinant of its Hessian (Firth, 1993)."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.special import softmax

from ..data.basis import Basis
from ..data.rows import Rows
from ..solver.objective import Objective, Point
from ..types import Array
from .covariance import invert, score_covariances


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
    """Return the gradient of log det H.

    d log det H = sum_i w_i tr(A_i dW_i), with W = diag(p) - p p^T and A the covariance of the
    row's scores. Along score k that trace is p_k (u_k - p.u), where
    u = diag(A) - 2 A p.
    """
    gradient = np.zeros(theta.shape)
    for slab in rows.slabs(basis, theta, theta.size * theta.shape[1]):
        p = softmax(slab.scores, axis=1)
        A = score_covariances(slab.terms, inverse)
        u = np.einsum("ikk->ik", A) - 2 * np.einsum("ikc,ic->ik", A, p)
        traces = p * (u - (p * u).sum(axis=1, keepdims=True))
        gradient += slab.terms.T @ (slab.weights[:, None] * traces)
    return gradient
