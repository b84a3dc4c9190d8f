"""Search directions for a lasso: the minimum of a quadratic model plus the penalty itself."""

import numpy as np

from .._types import Array
from .curvature import Curvature, positive
from .objective import Objective, Point
from .quadratic import Quadratic, dense_part, minimise_quadratic, times_blocks

_MAX_RANK = 40


class ProximalBFGS:
    """Models the loss's Hessian as real curvature plus BFGS corrections, U diag(signs) U^T.

    Vectors here are theta.T flattened. A group is one entry, or one term's K entries if grouped.
    """

    def __init__(self, objective: Objective, curvature: Curvature) -> None:
        self._blocks = curvature.blocks()
        self._corrections = np.empty((_MAX_RANK, objective.shape[0] * objective.shape[1]))
        self._signs = np.resize([1.0, -1.0], _MAX_RANK)
        self._rank = 0

    @property
    def is_full(self) -> bool:
        return self._rank == _MAX_RANK

    def learn(self, objective: Objective, before: Point, after: Point) -> None:
        step = after.theta - before.theta
        change = (after.gradient - before.gradient - objective.penalty.ridge * step).T.ravel()
        step, U = step.T.ravel(), self._corrections[: self._rank]
        expected = times_blocks(self._blocks, step) + (self._signs[: self._rank] * (U @ step)) @ U
        observed, modelled = step @ change, step @ expected
        if observed > 1e-8 * modelled > 0:
            self._corrections[self._rank] = change / np.sqrt(observed)
            self._corrections[self._rank + 1] = expected / np.sqrt(modelled)
            self._rank += 2

    def direction(self, objective: Objective, point: Point) -> Array:
        (d, K), penalty = objective.shape, objective.penalty
        # Screening: a zero group whose gradient is well inside its threshold sits this step out.
        is_near = penalty.sizes(point.gradient) >= 0.95 * penalty.lasso
        terms, classes = np.nonzero(is_near | (penalty.sizes(point.theta) > 0))
        entries = terms[:, None] + d * (np.arange(K) if penalty.grouped else classes[:, None])
        theta = point.theta.T.flatten()
        if len(terms):
            model = self._restrict(entries, penalty.ridge[terms, 0])
            slopes = point.gradient.T.ravel()[entries]
            theta[entries] = minimise_quadratic(
                model, penalty.lasso[terms, 0], theta[entries], slopes
            )
        return theta.reshape(K, d).T - point.theta

    def _restrict(self, entries: Array, ridge: Array) -> Quadratic:
        (n_blocks, size, line), (n_groups, width) = self._blocks.shape, entries.shape
        U = np.ascontiguousarray(self._corrections[: self._rank, entries.ravel()].T)
        signs = self._signs[: self._rank]
        diagonal = self._blocks.reshape(-1, line)[entries, entries % size]
        model = Quadratic(self._blocks, entries, ridge, diagonal, U, signs)
        # Bounds: a symmetric matrix is at most the diagonal of its rows' absolute sums.
        if n_blocks == 1:  # one small matrix can hold everything
            matrix = dense_part(model, np.arange(n_groups))
            own = np.einsum("gkgc->gkc", matrix.reshape(n_groups, width, n_groups, width))
            bounds, positions = np.abs(own).sum(axis=2), np.arange(entries.size).reshape(-1, width)
            model = Quadratic(
                matrix[None], positions, 0 * ridge, bounds, U[:, :0].copy(), signs[:0]
            )
        elif width == 1:
            bounds = diagonal + (U * U @ signs + ridge)[:, None]
        else:
            raising = np.abs(U[:, ::2]).reshape(n_groups, width, self._rank // 2)
            bounds = (
                np.einsum("gkr,gr->gk", raising, raising.sum(axis=1)) + diagonal + ridge[:, None]
            )
        return model._replace(bounds=positive(np.maximum(bounds, 1e-12 * diagonal)))
