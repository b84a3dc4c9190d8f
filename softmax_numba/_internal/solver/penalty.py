"""The elastic-net penalty on theta, whose rows are terms and whose columns are classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core import penalty as sums
from ..core.algebra import runs
from ..types import Array


@dataclass
class Penalty:
    """sum_j ridge_j |theta_j|_2^2 / 2 + lasso_j |theta_j|, the last norm L2 if grouped, else L1.

    All penalised terms have the same mix of the two.
    """

    ridge: Array  # (terms, 1)
    lasso: Array  # (terms, 1)
    grouped: bool
    has_ridge: bool
    is_smooth: bool
    is_free: Array  # for each term

    @classmethod
    def of(cls, ridge: Array, lasso: Array | None = None, grouped: bool = False) -> Self:
        lasso = np.zeros(ridge.shape) if lasso is None else lasso
        kind = bool(np.count_nonzero(ridge)), not np.count_nonzero(lasso)
        return cls(ridge, lasso, grouped, *kind, (ridge + lasso).ravel() == 0)

    def scaled(self, factor: float) -> Self:
        """By a factor above zero."""
        kind = self.grouped, self.has_ridge, self.is_smooth, self.is_free
        return type(self)(factor * self.ridge, factor * self.lasso, *kind)

    def select(self, terms: Array) -> Self:
        return self.of(self.ridge[terms], self.lasso[terms], self.grouped)

    def sizes(self, values: Array) -> Array:
        """The magnitudes that the lasso weighs: one an entry, or one a term if grouped."""
        if self.grouped:
            return np.sqrt(np.einsum("jk,jk->j", values, values))[:, None]
        return np.abs(values)

    def strengths(self, theta: Array) -> tuple[Array, Array, int, int, int]:
        """The fields of the kernels' `Strengths`."""
        d, K = theta.shape
        return self.ridge, self.lasso, d, K, K if self.grouped else 1

    def add_to(self, gradient: Array, theta: Array) -> float:
        """Add the ridge's gradient, and return the whole penalty's value."""
        shape, value = theta.shape, 0.0
        if self.has_ridge:
            value = sums.add_ridge(theta, *shape, self.ridge, gradient, **runs(*shape))
        return value if self.is_smooth else value + sums.lasso_value(theta, self.strengths(theta))

    def lasso_change(self, theta: Array, step: Array) -> float:
        return 0.0 if self.is_smooth else sums.lasso_change(theta, step, self.strengths(theta))

    def recentre(self, theta: Array) -> Array:
        """Shift each term by the same amount in every class, to where its penalty is least.

        No probability changes. The best shift is the median of the K values and of the K + 1
        points where the penalty's slope would vanish with 0, 1, ... K values below the shift.
        """
        K, shift = theta.shape[1], theta.mean(axis=1, keepdims=True)
        if K > 2 and not self.grouped and not self.is_smooth:
            terms = np.flatnonzero((self.lasso[:, 0] > 0) & theta.any(axis=1))
            ridge, lasso = self.ridge[terms], self.lasso[terms]
            offsets = lasso / np.maximum(ridge, 1e-200 * lasso) * (np.arange(K, -K - 1, -2) / K)
            stationary = np.where(ridge > 0, shift[terms], 0) + offsets
            shift[terms, 0] = np.partition(np.hstack([theta[terms], stationary]), K)[:, K]
        return theta - shift
