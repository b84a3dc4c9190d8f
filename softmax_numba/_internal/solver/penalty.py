"""The elastic-net penalty on theta, whose rows are terms and whose columns are classes."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..core.algebra import add_ridge
from ..jit.compile import inlined, kernel
from ..jit.signatures import Grid, Vector
from ..rows.basis import Basis
from ..types import Array


class Strengths(NamedTuple):
    """A `Penalty`, as compiled code takes it. A group is `width` neighbouring values of a row."""

    ridge: Vector  # for each term
    lasso: Vector
    width: int


@inlined
def group_size(values: Grid, j: int, first: int, width: int) -> float:
    """Return the 2-norm of values[j, first : first + width]."""
    if width == 1:
        return abs(values[j, first])
    square = 0.0
    for k in range(first, first + width):
        square += values[j, k] * values[j, k]
    return math.sqrt(square)


@kernel
def lasso_value(theta: Grid, penalty: Strengths) -> float:
    """Return sum_j lasso_j sum_g |theta_jg|."""
    value = 0.0
    for j in range(len(theta)):
        for first in range(0, theta.shape[1], penalty.width):
            value += penalty.lasso[j] * group_size(theta, j, first, penalty.width)
    return value


@kernel
def lasso_change(theta: Grid, step: Grid, penalty: Strengths) -> float:
    """Return the lasso's change from theta to theta + step.

    |a| - |b| = (a - b) . (a + b) / (|a| + |b|) keeps the digits of a tiny step.
    """
    change = 0.0
    for j in range(len(theta)):
        for first in range(0, theta.shape[1], penalty.width):
            square_after = 0.0
            growth = 0.0
            for k in range(first, first + penalty.width):
                square_after += (theta[j, k] + step[j, k]) * (theta[j, k] + step[j, k])
                growth += step[j, k] * (2 * theta[j, k] + step[j, k])
            if growth != 0:
                both_norms = group_size(theta, j, first, penalty.width) + math.sqrt(square_after)
                change += penalty.lasso[j] * growth / both_norms
    return change


@kernel
def find_kkt_ratios(theta: Grid, gradient: Grid, penalty: Strengths, ratios: Grid) -> None:
    """Give each entry its group's slope over its threshold, or infinity if it is nonzero or free.

    A zero group is optimal where that ratio is at most one.
    """
    width = penalty.width
    for j in range(len(theta)):
        for first in range(0, theta.shape[1], width):
            ratio = math.inf
            if penalty.lasso[j] > 0 and group_size(theta, j, first, width) == 0:
                ratio = group_size(gradient, j, first, width) / penalty.lasso[j]
            for k in range(first, first + width):
                ratios[j, k] = ratio


@dataclass(frozen=True)
class Penalty:
    """sum_j ridge_j |theta_j|_2^2 / 2 + lasso_j |theta_j|, the last norm L2 if grouped, else L1.

    All penalised terms have the same mix of the two.
    """

    ridge: Array  # (terms, 1)
    lasso: Array  # (terms, 1)
    grouped: bool
    has_ridge: bool
    is_smooth: bool  # it has no lasso
    is_free: Array  # for each term: it has no penalty

    @classmethod
    def of(cls, ridge: Array, lasso: Array | None = None, grouped: bool = False) -> Self:
        if lasso is None:
            lasso = np.zeros(ridge.shape)
        return cls(
            ridge=ridge,
            lasso=lasso,
            grouped=grouped,
            has_ridge=bool(ridge.any()),
            is_smooth=not lasso.any(),
            is_free=(ridge + lasso).ravel() == 0,
        )

    def scaled(self, factor: float) -> Self:
        """Return the penalty times a factor above zero."""
        return replace(self, ridge=factor * self.ridge, lasso=factor * self.lasso)

    def select(self, terms: Array) -> Self:
        return self.of(self.ridge[terms], self.lasso[terms], self.grouped)

    def has_free_columns(self, basis: Basis) -> bool:
        """Return whether any term but the intercept is unpenalised."""
        return bool(self.is_free[: basis.n_columns].any())

    def sizes(self, values: Array) -> Array:
        """Return the magnitudes that the lasso weighs: one an entry, or one a term if grouped."""
        if self.grouped:
            return np.sqrt(np.einsum("jk,jk->j", values, values))[:, None]
        return np.abs(values)

    def strengths(self, theta: Array) -> Strengths:
        """Return the penalty as compiled code takes it."""
        width = theta.shape[1] if self.grouped else 1
        return Strengths(self.ridge.ravel(), self.lasso.ravel(), width)

    def add_to(self, gradient: Array, theta: Array) -> float:
        """Add the ridge's gradient, and return the whole penalty's value."""
        value = add_ridge(theta, self.ridge, gradient) if self.has_ridge else 0.0
        if not self.is_smooth:
            value += lasso_value(theta, self.strengths(theta))
        return value

    def lasso_change(self, theta: Array, step: Array) -> float:
        """Return the change in the lasso's value from theta to theta + step."""
        return 0.0 if self.is_smooth else lasso_change(theta, step, self.strengths(theta))

    def recentre(self, theta: Array) -> Array:
        """Shift each term by the same amount in every class, to where its penalty is least.

        No probability changes. For a ridge or a group the best shift is the mean. For a plain lasso
        it is the median of the K values and of the K + 1 points where the penalty's slope would
        vanish with 0, 1, ... K values below the shift.
        """
        K = theta.shape[1]
        shift = theta.mean(axis=1, keepdims=True)
        if K > 2 and not self.grouped and not self.is_smooth:
            terms = np.flatnonzero((self.lasso[:, 0] > 0) & theta.any(axis=1))
            ridge = self.ridge[terms]
            lasso = self.lasso[terms]
            above_less_below = np.arange(K, -K - 1, -2)
            offsets = lasso / np.maximum(ridge, 1e-200 * lasso) * (above_less_below / K)
            stationary = np.where(ridge > 0, shift[terms], 0) + offsets
            shift[terms, 0] = np.partition(np.hstack([theta[terms], stationary]), K)[:, K]
        return theta - shift
