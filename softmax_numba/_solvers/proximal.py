"""Search directions for a lasso: the minimum of a quadratic model plus the penalty itself."""

from typing import NamedTuple

import numpy as np

from .._kernels.algebra import descend_coordinates, solve_cholesky
from .._objective import Objective, Point
from .._types import Array
from .curvature import Curvature, cholesky, cholesky_cost, positive

MAX_RANK = 40
_MAX_SUPPORT = 2000  # nonzero coefficients that a Newton step inside the model may move
_MAX_ROUNDS = 30


class _Quadratic(NamedTuple):
    """The model's matrix on the groups in play, as `descend_coordinates` takes it."""

    blocks: Array
    entries: Array
    ridge: Array
    bounds: Array
    U: Array
    signs: Array


class ProximalBFGS:
    """Models the loss's Hessian as real curvature plus BFGS corrections, U diag(signs) U^T.

    Vectors here are theta.T flattened. A group is one entry, or one term's K entries if grouped.
    """

    def __init__(self, objective: Objective, curvature: Curvature) -> None:
        self._blocks = curvature.blocks()
        self._corrections = np.empty((MAX_RANK, objective.shape[0] * objective.shape[1]))
        self._signs = np.resize([1.0, -1.0], MAX_RANK)
        self._rank = 0

    @property
    def is_full(self) -> bool:
        return self._rank == MAX_RANK

    def learn(self, objective: Objective, before: Point, after: Point) -> None:
        step = after.theta - before.theta
        change = (after.gradient - before.gradient - objective.penalty.ridge * step).T.ravel()
        step = step.T.ravel()
        U = self._corrections[: self._rank]
        expected = self._times_blocks(step) + (self._signs[: self._rank] * (U @ step)) @ U
        observed, modelled = step @ change, step @ expected
        if not self.is_full and observed > 1e-8 * modelled > 0:
            self._corrections[self._rank] = change / np.sqrt(observed)
            self._corrections[self._rank + 1] = expected / np.sqrt(modelled)
            self._rank += 2

    def direction(self, objective: Objective, point: Point) -> Array:
        (d, K), penalty = objective.shape, objective.penalty
        # Screening: a zero group whose gradient is inside the threshold sits this step out.
        in_play = (penalty.sizes(point.theta) > 0) | (
            penalty.sizes(point.gradient) >= penalty.lasso
        )
        terms, classes = np.nonzero(in_play)
        entries = terms[:, None] + d * (np.arange(K) if penalty.grouped else classes[:, None])
        model = self._restrict(entries, penalty.ridge[terms, 0])
        theta, thresholds = point.theta.T.flatten(), penalty.lasso[terms, 0]
        x, gradient, projection = theta[entries], point.gradient.T.flatten(), np.zeros(self._rank)
        # Descend for about as long as a Newton step would take, then take one.
        support = min(entries.size, _MAX_SUPPORT)
        sweep_cost = 4 * entries.size * (self._blocks.shape[1] + 2 * self._rank + 50) + 1
        sweeps = 10 + int((cholesky_cost(support) + 4e6) / sweep_cost)
        for _ in range(_MAX_ROUNDS):
            outputs = x, gradient, projection, np.empty(K)
            if descend_coordinates(tuple(model), thresholds, min(sweeps, 1000), *outputs):
                break
            slopes = gradient[entries] + (model.U @ projection).reshape(x.shape)
            moved = _newton_on_support(model, thresholds, x, slopes)
            if moved is None:
                break
            step = np.zeros(d * K)
            step[entries] = moved - x
            gradient += self._times_blocks(step) + np.tile(penalty.ridge[:, 0], K) * step
            projection += model.signs * ((moved - x).ravel() @ model.U)
            x = moved
        theta[entries] = x
        return theta.reshape(K, d).T - point.theta

    def _times_blocks(self, vector: Array) -> Array:
        size = self._blocks.shape[1]
        if size == 1:
            return self._blocks.ravel() * vector
        return (self._blocks[:, :, :size] @ vector.reshape(-1, size, 1)).ravel()

    def _restrict(self, entries: Array, ridge: Array) -> _Quadratic:
        n_blocks, size, line = self._blocks.shape
        U = np.ascontiguousarray(self._corrections[: self._rank, entries.ravel()].T)
        signs = self._signs[: self._rank]
        diagonal = self._blocks.reshape(-1, line)[entries, entries % size]
        if entries.shape[1] == 1:
            bounds = diagonal + (U * U @ signs)[:, None]
        else:
            # A symmetric matrix is at most the diagonal of its rows' absolute sums. Within
            # one term, the exact Hessian's sums are twice its diagonal.
            raising = np.abs(U[:, ::2]).reshape(*entries.shape, self._rank // 2)
            bounds = np.einsum("gkr,gr->gk", raising, raising.sum(axis=1))
            bounds += diagonal * (2 if n_blocks == 1 else 1)
        bounds = positive(np.maximum(bounds, 1e-12 * diagonal) + ridge[:, None])
        return _Quadratic(self._blocks, entries, ridge, bounds, U, signs)


def _newton_on_support(
    model: _Quadratic, thresholds: Array, x: Array, slopes: Array
) -> Array | None:
    """Move the nonzero groups together: coordinate descent crawls along correlated columns.

    Returns the new x, or None if there are too many of them.
    """
    groups = np.flatnonzero(x.any(axis=1) | (thresholds == 0))
    n_groups, width = len(groups), x.shape[1]
    if not 0 < n_groups * width <= _MAX_SUPPORT:
        return None
    start, slopes, thresholds = x[groups], slopes[groups], thresholds[groups]
    matrix = _dense(model, groups)
    norms = np.maximum(np.linalg.norm(start, axis=1, keepdims=True), 1e-150)
    units, bent = start / norms, matrix.copy()
    across = np.eye(width) - units[:, :, None] * units[:, None, :]  # a norm bends across itself
    own = np.einsum("gkgc->gkc", bent.reshape(n_groups, width, n_groups, width))
    own += (thresholds[:, None] / norms)[:, :, None] * across
    step = -(slopes + thresholds[:, None] * units)
    solve_cholesky(cholesky(bent[None]), step)

    # Try several lengths, among them the first at which a group reaches zero, and stop
    # each group there. Keep the best.
    rates = np.where(thresholds > 0, -(units * step).sum(axis=1) / norms[:, 0], 0.0)
    first = 1 / max(rates.max(), 1.0)
    lengths = np.append([0.0, 1e-3 * first], np.geomspace(first, 1, 8))[:, None, None]
    moves = np.where(lengths * rates[:, None] > 1 - 1e-12, -start, lengths * step)
    flat = moves.reshape(len(moves), -1)
    growth = (moves * (2 * start + moves)).sum(axis=2)
    growth /= np.linalg.norm(start + moves, axis=2) + norms[:, 0]
    values = ((flat @ matrix / 2 + slopes.ravel()) * flat).sum(axis=1) + growth @ thresholds
    moved = x.copy()
    moved[groups] += moves[values.argmin()]
    return moved


def _dense(model: _Quadratic, groups: Array) -> Array:
    """The model's matrix on some groups."""
    (n_blocks, size, line), width = model.blocks.shape, model.entries.shape[1]
    entries = model.entries[groups].ravel()
    matrix = model.blocks.reshape(-1, line)[entries].take(entries % size, axis=1)
    if n_blocks > 1:
        matrix *= np.equal.outer(entries // size, entries // size)
    U = model.U[(groups[:, None] * width + np.arange(width)).ravel()]
    matrix += U * model.signs @ U.T
    np.einsum("ii->i", matrix)[:] += np.repeat(model.ridge[groups], width)
    return matrix
