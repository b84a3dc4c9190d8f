"""Search directions for a lasso: the minimum of a quadratic approximation plus the penalty itself.

A group is one entry of theta, or one term's K entries if the lasso is grouped.
"""

import numpy as np

from .._core.quadratic import (
    LOST,
    WORK_ROWS,
    Approximation,
    Groups,
    descend_coordinates,
    descend_support,
)
from .._data.curvature import Entries
from .._machine.simd import MAX_LANES
from .._types import Array
from .curvature import positive
from .objective import Objective, Point

_MAX_RANK = 40  # of the BFGS corrections to blocks
_MAX_ROUNDS = 30  # of coordinate descent, then Newton steps
_FEW_SWEEPS = 3  # enough to find most zeros
_MAX_SWEEPS = 300
_NEGLIGIBLE = 1e-8  # share of a step's gain that is not worth another round
_NO_CORRECTIONS = np.empty((0, 0))


def is_near(objective: Objective, point: Point, share: float) -> Array:
    """Which groups are nonzero, or have a gradient of at least this share of their threshold."""
    penalty = objective.penalty
    is_steep = penalty.sizes(point.gradient) >= share * penalty.lasso
    return is_steep | (
        point.theta.any(axis=1, keepdims=True) if penalty.grouped else point.theta != 0
    )


class ProximalNewton:
    """The exact Hessian on some groups, then its BFGS updates. Other groups stay at zero."""

    is_spent = False

    def __init__(
        self, objective: Objective, point: Point, is_moving: Array, share: float, damping: float
    ) -> None:
        K, self._is_still = point.theta.shape[1], ~is_moving
        width = K if objective.penalty.grouped else 1
        entries = Entries.of(is_moving.repeat(width, axis=1))
        self._matrix = objective.hessian_on(point.theta, entries, share)[0]
        self._matrix.ravel()[:: self._matrix.shape[1] + 1] += damping
        self._cells = entries.terms * K + entries.classes  # of theta, flattened
        self._groups = np.arange(len(self._cells)).reshape(width, -1).T.copy()
        self._terms = entries.terms[: len(self._groups)].copy()
        self._is_updated = False

    def learn(self, objective: Objective, before: Point, after: Point) -> None:
        step, size = after.theta - before.theta, len(self._cells)
        change = (after.gradient - before.gradient - objective.penalty.ridge * step).take(
            self._cells
        )
        step = step.take(self._cells)
        expected = step @ self._matrix
        observed, modelled = step @ change, step @ expected[:size]
        if observed > 1e-8 * modelled > 0:
            right = np.array([expected, expected])
            right[0, :size] = change
            self._matrix += (right[:, :size].T / [observed, -modelled]) @ right
        self._is_updated = True

    def direction(self, objective: Objective, point: Point) -> Array | None:
        """None if a group that stays at zero needs to move."""
        penalty, groups, matrix = objective.penalty, self._groups, self._matrix
        if self._is_updated and (is_near(objective, point, 1.0) & self._is_still).any():
            return None
        theta, (size, line) = point.theta, matrix.shape
        if size == 0:
            return 0 * theta
        if penalty.has_ridge:
            matrix = matrix.copy()
            matrix.ravel()[groups * (line + 1)] += penalty.ridge[self._terms]
        # A symmetric matrix is at most the diagonal of its rows' absolute sums.
        bounds = np.abs(matrix[groups[:, :, None], groups[:, None, :]]).sum(axis=2)
        cells, thresholds = self._cells[groups], penalty.lasso.take(self._terms)
        start, gradient = theta.take(cells), np.zeros(line)
        x = start.copy()
        gradient[:size] = point.gradient.take(self._cells)
        whole = Approximation(
            matrix, size, line, np.zeros(len(x)), positive(bounds), _NO_CORRECTIONS, 0
        )
        problem = Groups(x, *x.shape, groups, thresholds), whole
        # Coordinate descent finds the zeros, but crawls along correlated columns. An updated
        # matrix is not worth an exact answer, so there it may take as long as a Newton step would.
        sweeps, gained, lost = _FEW_SWEEPS + self._is_updated * size // 10, 0.0, np.zeros(x.shape)
        for _ in range(_MAX_ROUNDS):
            n_zeros = x.size - np.count_nonzero(x)
            gain = descend_coordinates(*problem, sweeps, gradient, np.zeros(x.shape[1]))
            is_same = gained > 0 and x.size - np.count_nonzero(x) == n_zeros
            if (self._is_updated and gain >= 0) or (is_same and abs(gain) < _NEGLIGIBLE * gained):
                break
            support = (x.any(axis=1) | (thresholds == 0)).nonzero()[0]
            moving = x[support]
            work = np.empty((moving.size + WORK_ROWS, line))
            work[: LOST + 1] = 0
            nonzero = Groups(moving, *moving.shape, groups[support], thresholds[support])
            gained += abs(gain) + descend_support(nonzero, matrix, size, line, gradient, work)
            x[support], sweeps = moving, 1
            lost[support] += work[LOST, : moving.size].reshape(moving.shape)
            if gained == 0:
                break
        step = np.zeros(theta.shape)
        step.ravel()[cells] = x - start + lost * (x != 0)
        # Rounding error alone decides a move that is the same in every class.
        step[penalty.is_free] -= step[penalty.is_free].sum(axis=1, keepdims=True) / step.shape[1]
        return step


class ProximalBFGS:
    """Diagonal blocks of curvature plus BFGS corrections. Vectors here are theta.T flattened."""

    def __init__(self, blocks: Array, damping: Array | float, point: Point) -> None:
        self._blocks, self._damping = blocks, damping
        self._corrections = np.empty((_MAX_RANK, point.theta.size))  # raising, lowering, raising...
        self._rank = 0

    @property
    def is_spent(self) -> bool:
        return self._rank == _MAX_RANK

    def learn(self, objective: Objective, before: Point, after: Point) -> None:
        step, size = after.theta - before.theta, self._blocks.shape[1]
        change = (after.gradient - before.gradient - objective.penalty.ridge * step).T.ravel()
        step, U = step.T.ravel(), self._corrections[: self._rank]
        if size == 1:
            expected = self._blocks.ravel() * step
        else:
            expected = (self._blocks[:, :, :size] @ step.reshape(-1, size, 1)).ravel()
        expected += (np.resize([1, -1], self._rank) * (U @ step)) @ U
        observed, modelled = step @ change, step @ expected
        if observed > 1e-8 * modelled > 0:
            self._corrections[self._rank] = change / np.sqrt(observed)
            self._corrections[self._rank + 1] = expected / np.sqrt(modelled)
            self._rank += 2

    def direction(self, objective: Objective, point: Point) -> Array:
        (d, K), penalty, (_, size, line) = objective.shape, objective.penalty, self._blocks.shape
        terms, classes = is_near(objective, point, 0.95).nonzero()
        entries = terms[:, None] + d * (np.arange(K) if penalty.grouped else classes[:, None])
        ridge = (penalty.ridge + self._damping)[terms, 0]
        U = np.ascontiguousarray(self._corrections[: self._rank, entries.ravel()].T)
        diagonal = self._blocks.reshape(-1, line)[entries, entries % size]
        if penalty.grouped:
            raising = np.abs(U[:, ::2]).reshape(*entries.shape, self._rank // 2)
            corrections = np.einsum("gkr,gr->gk", raising, raising.sum(axis=1))
        else:
            corrections = (U * U @ np.resize([1.0, -1.0], self._rank))[:, None]
        bounds = positive(np.maximum(diagonal + corrections + ridge[:, None], 1e-12 * diagonal))
        theta = point.theta.T.flatten()
        x, gradient = theta[entries], np.append(point.gradient.T, np.zeros(MAX_LANES))
        groups = Groups(x, *x.shape, entries, penalty.lasso[terms, 0])
        matrix = Approximation(self._blocks, size, line, ridge, bounds, U, self._rank)
        descend_coordinates(groups, matrix, _MAX_SWEEPS, gradient, np.zeros(K + self._rank))
        theta[entries] = x
        return np.subtract(theta.reshape(K, d).T, point.theta, order="C")
