"""The elastic-net penalty on theta, whose rows are terms and whose columns are classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.algebra import add_ridge, runs
from ..data.basis import Basis
from ..plain import penalty as sums
from ..types import Array

_FEW_VALUES = 1000  # NumPy takes microseconds over so many, which spares compiling a kernel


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

    def has_free_columns(self, basis: Basis) -> bool:
        """Return whether any term but the intercept is unpenalised."""
        return bool(self.is_free[: basis.n_columns].any())

    def strengths(self, theta: Array) -> sums.Strengths:
        """Return the penalty as compiled code takes it."""
        width = theta.shape[1] if self.grouped else 1
        return sums.Strengths(self.ridge.ravel(), self.lasso.ravel(), width)

    def add_to(self, gradient: Array, theta: Array) -> float:
        """Add the ridge's gradient, and return the whole penalty's value."""
        value = 0.0
        if self.has_ridge and theta.size > _FEW_VALUES:
            value = add_ridge(theta, *theta.shape, self.ridge, gradient, **runs(*theta.shape))
        elif self.has_ridge:
            ridge_gradient = self.ridge * theta
            gradient += ridge_gradient
            value = float(np.vdot(ridge_gradient, theta)) / 2
        if not self.is_smooth:
            value += sums.lasso_value(theta, self.strengths(theta))
        return value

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
