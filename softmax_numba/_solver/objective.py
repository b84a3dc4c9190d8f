"""Loss plus penalty, over centred and scaled terms. Solvers see this and never the data."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from .._data.basis import Basis
from .._data.rows import Data, Rows
from .._data.summary import Summary
from .._types import Array
from .penalty import Penalty

_FLOAT32_WORK = 1e7  # a pass with less work than this gains nothing from float32


class Point(NamedTuple):
    theta: Array  # (terms, K)
    value: float
    gradient: Array  # of the loss and the ridge


@dataclass
class Objective:
    data: Data
    summary: Summary
    basis: Basis
    penalty: Penalty

    @classmethod
    def unpenalised(cls, data: Data, summary: Summary, fit_intercept: bool) -> Self:
        """The loss alone, over terms whose weighted mean square is about one."""
        shift = np.where(summary.is_full & fit_intercept, summary.mean, 0.0)
        size = np.hypot(np.sqrt(summary.spread / summary.weight), summary.mean - shift)
        # Short binary fractions give the same terms in float32 as in float64.
        scale = np.ldexp(1.0, -np.frexp(np.where(size > 1e-150, size * 0.7, 0.7))[1])
        shift = np.where(size > 0, np.round(shift * scale * 1024) / 1024 / scale, shift)
        basis = Basis.of(shift, scale, fit_intercept)
        return cls(data, summary, basis, Penalty.none(basis.n_terms))

    @property
    def shape(self) -> tuple[int, int]:
        return self.basis.n_terms, len(self.summary.class_weights)

    @property
    def is_convex(self) -> bool:
        """Whether this is the plain loss plus a penalty, whose optimum can be proven."""
        return True

    @property
    def has_intercept(self) -> bool:
        return self.basis.n_terms > self.basis.n_columns

    @property
    def is_float32(self) -> bool:
        return bool(self.basis.shift.dtype == np.float32)

    def in_float32_if_safe(self) -> Self:
        """About twice as fast. Safe where the ridge outweighs the curvature's rounding error."""
        d, summary = self.basis.n_columns, self.summary
        if summary.pass_work < _FLOAT32_WORK or not self.penalty.is_smooth or d == 0:
            return self
        shift, scale = self.basis.shift[:d], self.basis.scale[:d]
        magnitudes = np.append(scale, [summary.lightest, summary.weight])
        is_safe = (
            self.penalty.ridge[:d].min() > 1e-7 * summary.weight
            and np.abs(shift * scale).max() < 100
            and np.abs(np.log10(magnitudes)).max() < 12
        )
        return replace(self, basis=self.basis.select(slice(None), np.float32)) if is_safe else self

    def in_float64(self) -> Self:
        return replace(self, basis=self.basis.select(slice(None)))

    def with_penalty(self, penalty: Penalty) -> Self:
        return replace(self, penalty=penalty)

    def restricted(self, terms: Array) -> Self:
        """The objective with only these terms, which are sorted and include any intercept."""
        columns, summary = terms[terms < self.basis.n_columns], self.summary
        share = (len(columns) + 25) / (self.basis.n_columns + 25)
        return type(self)(
            self.data.columns(columns),
            summary._replace(pass_work=share * summary.pass_work),
            self.basis.select(columns),
            self.penalty.select(terms),
        )

    def start(self) -> Array:
        """The best theta without coefficients."""
        theta = np.zeros(self.shape)
        if self.has_intercept:
            log_weights = np.log(self.summary.class_weights)
            theta[-1] = log_weights - log_weights.mean()
        return theta

    def to_user_units(self, theta: Array) -> Array:
        """Coefficients of the user's columns, then a row of intercepts. Linear in theta."""
        d = self.basis.n_columns
        result = np.zeros((d + 1, theta.shape[1]))
        result[: len(theta)] = theta
        result[:d] *= self.basis.scale[:d, None]
        result[d] -= self.basis.shift[:d] @ result[:d]
        return result

    def from_user_units(self, coef: Array, intercept: Array) -> Array:
        d, theta = self.basis.n_columns, np.empty(self.shape)
        theta[:d] = (coef / self.basis.scale[:d]).T
        theta[d:] = intercept + coef @ self.basis.shift[:d]
        return theta

    def evaluate(self, theta: Array) -> Point:
        return self.point(theta, *self.data.total(Rows.loss_gradient, self.basis, theta))

    def point(self, theta: Array, loss: float, loss_gradient: Array) -> Point:
        gradient = self.penalty.ridge * theta
        value = loss + float(np.vdot(gradient, theta)) / 2 + self.penalty.lasso_value(theta)
        gradient += loss_gradient
        return Point(theta, value, gradient)

    def recentre(self, point: Point) -> Point:
        """The point with the same probabilities and the least penalty. Costs no pass."""
        penalty = self.point(point.theta, 0.0, np.zeros(self.shape))
        loss, loss_gradient = point.value - penalty.value, point.gradient - penalty.gradient
        return self.point(self.penalty.recentre(point.theta), loss, loss_gradient)

    def gap_bound(self, point: Point) -> float:
        """How far above the optimum the point can be, given the ridge's curvature alone."""
        d = self.basis.n_columns
        ridge, gradient = self.penalty.ridge[:d, 0], point.gradient[:d]
        if not self.penalty.is_smooth or not ridge.all():
            return np.inf
        return float(np.einsum("jk,jk->j", gradient, gradient) @ (0.5 / ridge))

    def moments(self, theta: Array) -> Array:
        """The loss Hessian's entries (term, intercept) and (term, term), for each class."""
        return self.data.total(Rows.moments, self.basis, theta)

    def class_blocks(self, theta: Array, sample_size: int) -> Array:
        """The lower half of each class's block of the loss Hessian, from a sample of rows."""
        diagonal = self.moments(theta)[1]
        rates = sample_size / np.maximum(diagonal.sum(axis=0), 1e-100)
        if self.summary.n_rows <= sample_size:
            rates[:] = 1e100
        blocks = self.data.total(Rows.class_grams, self.basis, theta, rates)
        # A term that the sample all but missed would look flat, and invite a huge step.
        sampled = np.einsum("kjj->jk", blocks[:, :, : len(theta)])
        np.copyto(sampled, diagonal, where=sampled < diagonal / 4)
        return blocks

    def hessian(self, theta: Array) -> Array:
        """The loss Hessian, indexed [class, term, class, term].

        diag(p) - p p^T is the sum over pairs of p_k p_c (e_k - e_c)(e_k - e_c)^T. So a pair's
        sum, negated, is an off-diagonal block, and each row of blocks adds up to zero.
        """
        is_lower, pair_of, classes = _hessian_layout(*theta.shape)
        pairs = self.data.total(Rows.pair_grams, self.basis, theta).transpose(1, 0, 2)
        blocks = np.where(is_lower, pairs, pairs.transpose(0, 2, 1))[pair_of]
        blocks[classes, classes] = 0
        blocks[classes, classes] = -blocks.sum(axis=1)
        return np.negative(blocks.transpose(0, 2, 1, 3), order="C")

    def gram(self) -> Array:
        """The weighted sum of x x^T."""
        return 4 * self.hessian(np.zeros((self.basis.n_terms, 2)))[0, :, 0]


@lru_cache(maxsize=4)
def _hessian_layout(n_terms: int, n_classes: int) -> tuple[Array, Array, Array]:
    classes = np.arange(n_classes)
    high, low = np.maximum.outer(classes, classes), np.minimum.outer(classes, classes)
    pair_of = np.where(high > low, high * (high - 1) // 2 + low, 0)
    return np.tri(n_terms, dtype=bool), pair_of, classes
