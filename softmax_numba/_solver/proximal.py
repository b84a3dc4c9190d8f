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

_MAX_UPDATES = 16  # BFGS corrections to blocks
_LONGEST_STEP = 3  # that blocks should suggest for a term whose mean square is one
_MOST_WAITING = 0.002  # groups outside that need to move, as a share of those inside
_MAX_ROUNDS = 30  # of coordinate descent, then Newton steps
_FEW_SWEEPS = 3  # enough to find most zeros
_MAX_SWEEPS = 50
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
        # A free term may shift in every class at no cost. Pinning its firmest class ends that.
        free = objective.penalty.is_free[entries.terms].nonzero()[0].reshape(K, -1)
        pinned = free[self._matrix[free, free].argmax(axis=0), range(free.shape[1])]
        self._pins = pinned, pinned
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
        matrix = matrix.copy()
        matrix[self._pins] *= 2
        if penalty.has_ridge:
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
        problem = Groups(x, len(x), x.shape[1], groups, thresholds), whole
        # Coordinate descent finds the zeros, but crawls along correlated columns.
        sweeps, gained, lost = _FEW_SWEEPS, 0.0, np.zeros(x.shape)
        for _ in range(_MAX_ROUNDS):
            n_zeros = x.size - np.count_nonzero(x)
            gain = descend_coordinates(*problem, sweeps, gradient, np.zeros(x.shape[1]))
            is_same = gained > 0 and x.size - np.count_nonzero(x) == n_zeros
            if is_same and gain < _NEGLIGIBLE * gained:
                break
            support = (x.any(axis=1) | (thresholds == 0)).nonzero()[0]
            moving = x[support]
            work = np.empty((moving.size + WORK_ROWS, line))
            work[: LOST + 1] = 0
            nonzero = Groups(moving, len(moving), x.shape[1], groups[support], thresholds[support])
            gained += gain + descend_support(nonzero, matrix, size, line, gradient, work)
            x[support], sweeps = moving, 1
            lost[support] += work[LOST, : moving.size].reshape(moving.shape)
            if gained == 0:
                break
        step = np.zeros(theta.shape)
        step.ravel()[cells] = x - start + lost * (x != 0)
        # Rounding error alone decides a move that is the same in every class.
        free = step[penalty.is_free]
        step[penalty.is_free] = free - free.sum(axis=1, keepdims=True) / free.shape[1]
        return step


class ProximalBFGS:
    """Diagonal blocks of curvature plus BFGS corrections, on some groups. Others stay at zero."""

    def __init__(
        self, objective: Objective, point: Point, is_moving: Array, blocks: Array, damping: Array
    ) -> None:
        (d, K), penalty, (_, size, line) = point.theta.shape, objective.penalty, blocks.shape
        self._is_still = ~is_moving
        terms, classes = is_moving.nonzero()
        classes = np.arange(K) if penalty.grouped else classes[:, None]
        self._terms, self._cells = terms, terms[:, None] * K + classes  # of theta, flattened
        self._entries = terms[:, None] + d * classes  # of theta.T, as the blocks are
        self._diagonal = blocks.reshape(-1, line)[self._entries, self._entries % size].astype(float)
        if size == 1:  # nothing couples the entries, so they can be packed together
            blocks = self._diagonal.reshape(-1, 1, 1)
            self._entries = np.arange(len(blocks)).reshape(self._entries.shape)
        self._blocks = blocks.astype(float, copy=False)
        # An entry with little curvature for its slope would leap to where there is much more.
        slopes = np.abs(point.gradient.take(self._cells)) + penalty.lasso[terms]
        wanted = (slopes / _LONGEST_STEP - self._diagonal).max(axis=1, initial=0)
        self._damping = np.maximum(damping[terms, 0], wanted)
        self._U = np.zeros((self._cells.size, 2, _MAX_UPDATES))  # raising, and lowering
        self._bounds, self._n_updates = self._diagonal.copy(), 0

    @property
    def is_spent(self) -> bool:
        return self._n_updates == _MAX_UPDATES

    def learn(self, objective: Objective, before: Point, after: Point) -> None:
        cells, (n_blocks, size, _) = self._cells, self._blocks.shape
        step = after.theta.take(cells) - before.theta.take(cells)
        change = after.gradient.take(cells) - before.gradient.take(cells)
        change -= objective.penalty.ridge[self._terms] * step
        expected = self._diagonal * step
        if size > 1:
            whole = np.zeros((n_blocks, size, 1))
            whole.ravel()[self._entries] = step
            expected = (self._blocks[:, :, :size] @ whole).take(self._entries)
        U = self._U.reshape(step.size, -1)
        expected += self._damping[:, None] * step
        expected += (U @ (step.ravel() @ U * np.repeat([1, -1], _MAX_UPDATES))).reshape(step.shape)
        observed, modelled = np.vdot(step, change), np.vdot(step, expected)
        if observed > 1e-8 * modelled > 0:
            raising, lowering = change / np.sqrt(observed), expected / np.sqrt(modelled)
            self._U[:, :, self._n_updates] = np.column_stack([raising.ravel(), lowering.ravel()])
            self._n_updates += 1
            # A symmetric matrix is at most the diagonal of its rows' absolute sums.
            self._bounds += np.abs(raising) * np.abs(raising).sum(axis=1, keepdims=True)
            self._bounds -= lowering**2 * (not objective.penalty.grouped)

    def direction(self, objective: Objective, point: Point) -> Array | None:
        """None if enough of the groups that stay at zero need to move."""
        penalty, (n_blocks, size, line) = objective.penalty, self._blocks.shape
        n_wanted = np.count_nonzero(
            (penalty.sizes(point.gradient) > penalty.lasso) & self._is_still
        )
        if n_wanted > _MOST_WAITING * len(self._terms):
            return None
        ridge, start = penalty.ridge[self._terms, 0] + self._damping, point.theta.take(self._cells)
        bounds = positive(np.maximum(self._bounds + ridge[:, None], 1e-12 * self._diagonal))
        x, gradient = start.copy(), np.zeros(n_blocks * size + MAX_LANES)
        gradient[self._entries] = point.gradient.take(self._cells)
        groups = Groups(x, len(x), x.shape[1], self._entries, penalty.lasso[self._terms, 0])
        matrix = Approximation(self._blocks, size, line, ridge, bounds, self._U, _MAX_UPDATES)
        work = np.zeros(x.shape[1] + 2 * _MAX_UPDATES + MAX_LANES)
        descend_coordinates(groups, matrix, _MAX_SWEEPS, gradient, work)
        step = np.zeros(point.theta.shape)
        step.ravel()[self._cells] = x - start
        return step
