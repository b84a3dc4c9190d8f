"""The elastic-net penalty on theta, whose rows are terms and whose columns are classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._types import Array


@dataclass
class Penalty:
    """sum_j ridge_j |theta_j|_2^2 / 2 + lasso_j |theta_j|, the last norm L2 if grouped, else L1.

    All penalised terms have the same mix of the two.
    """

    ridge: Array  # (terms, 1)
    lasso: Array  # (terms, 1)
    grouped: bool = False

    def __post_init__(self) -> None:
        self.has_ridge = np.count_nonzero(self.ridge) > 0
        self.is_smooth = np.count_nonzero(self.lasso) == 0
        self.is_free = (self.ridge + self.lasso)[:, 0] == 0

    @classmethod
    def none(cls, n_terms: int) -> Self:
        return cls(np.zeros((n_terms, 1)), np.zeros((n_terms, 1)))

    def scaled(self, factor: float) -> Self:
        return type(self)(factor * self.ridge, factor * self.lasso, self.grouped)

    def select(self, terms: Array) -> Self:
        return type(self)(self.ridge[terms], self.lasso[terms], self.grouped)

    def sizes(self, values: Array) -> Array:
        """The magnitudes that the lasso weighs: one an entry, or one a term if grouped."""
        if self.grouped:
            return np.sqrt(np.einsum("jk,jk->j", values, values))[:, None]
        return np.abs(values)

    def lasso_value(self, theta: Array) -> float:
        return 0.0 if self.is_smooth else sum((self.lasso[:, 0] @ self.sizes(theta)).tolist())

    def lasso_change(self, theta: Array, step: Array) -> float:
        if self.is_smooth:
            return 0.0
        before, after = self.sizes(theta), self.sizes(theta + step)
        # |a| - |b| = (a - b).(a + b) / (|a| + |b|) keeps its digits for a tiny step.
        change = step * (2 * theta + step) / np.maximum(before + after, 1e-300)
        return sum((self.lasso[:, 0] @ change).tolist())

    def recentre(self, theta: Array) -> Array:
        """Shift each term by the same amount in every class, to where its penalty is least.

        No probability changes. The best shift is the median of the K values and of the K + 1
        points where the penalty's slope would vanish with 0, 1, ... K values below the shift.
        """
        K, shift = theta.shape[1], theta.mean(axis=1, keepdims=True)
        if not self.grouped and not self.is_smooth:
            terms = np.flatnonzero((self.lasso[:, 0] > 0) & theta.any(axis=1))
            ridge, lasso = self.ridge[terms], self.lasso[terms]
            offsets = lasso / np.maximum(ridge, 1e-200 * lasso) * (np.arange(K, -K - 1, -2) / K)
            stationary = np.where(ridge > 0, shift[terms], 0) + offsets
            shift[terms, 0] = np.partition(np.hstack([theta[terms], stationary]), K)[:, K]
        return theta - shift
