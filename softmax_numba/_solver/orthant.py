"""Search directions for a large lasso whose signs have settled, and which is therefore smooth.

A proof needs every entry's gradient to six digits. Proximal steps on a diagonal would crawl there.
"""

import numpy as np

from .._data.batches import batches
from .._types import Array
from .curvature import positive
from .lbfgs import LBFGS
from .objective import Objective, Point

_BLOCK_VALUES = 4e7  # that the blocks may hold in all
_LARGEST_BLOCK = 3000
_RISE = 1 + 1e-6  # on the diagonal, for words that only ever come together


class _SupportBlocks:
    """Each class's exact curvature on its nonzero entries if X is sparse, and else a diagonal."""

    def __init__(self, objective: Objective, theta: Array, terms: Array, classes: Array) -> None:
        support, self._runs = np.flatnonzero(theta[terms, classes]), []
        size = min(_LARGEST_BLOCK, _BLOCK_VALUES / (len(support) + 1))
        if objective.summary.is_sparse:
            for run in np.split(support, np.flatnonzero(np.diff(classes[support])) + 1):
                self._runs += [run[start:stop] for start, stop in batches(len(run), size)]
            runs = [(int(classes[run[0]]), terms[run]) for run in self._runs]
            *self._blocks, diagonal = objective.sparse_blocks(theta, runs)
        else:
            self._blocks, diagonal = [], objective.moments(theta)[1]
        self._diagonal = diagonal[terms, classes]

    def factorise(self, ridge: Array) -> None:
        from scipy.linalg import cho_factor

        self._diagonal = positive(self._diagonal + ridge)
        for block, run in zip(self._blocks, self._runs, strict=True):
            np.fill_diagonal(block, positive(block.diagonal() + ridge[run]) * _RISE)
        self._factors = [
            cho_factor(b.T, overwrite_a=True, check_finite=False)[0] for b in self._blocks
        ]

    def solve(self, gradient: Array) -> Array:
        from scipy.linalg.blas import dtrsv

        step = gradient / self._diagonal
        for factor, run in zip(self._factors, self._runs, strict=True):
            step[run] = dtrsv(factor, dtrsv(factor, gradient[run], trans=1))
        return step


class OrthantLBFGS:
    """L-BFGS on some entries, none of which may change sign in a step. Others stay at zero."""

    def __init__(
        self, objective: Objective, point: Point, is_moving: Array, damping: Array
    ) -> None:
        classes, self._terms = is_moving.T.nonzero()
        self._cells, self._is_still = self._terms * point.theta.shape[1] + classes, ~is_moving
        blocks = _SupportBlocks(objective, point.theta, self._terms, classes)
        self._latest = point, self._packed(objective, point)
        ridge = (objective.penalty.ridge + damping)[self._terms, 0]
        self._lbfgs = LBFGS(blocks, ridge, self._latest[1])

    @property
    def is_spent(self) -> bool:
        return self._lbfgs.is_spent

    def direction(self, objective: Objective, point: Point) -> Array | None:
        """None if an entry that stays at zero needs to move."""
        if ((np.abs(point.gradient) > objective.penalty.lasso) & self._is_still).any():
            return None
        if point is not self._latest[0]:
            self._latest = point, self._packed(objective, point)
        x, _, slopes = packed = self._latest[1]
        moves, step = self._lbfgs.direction(objective, packed), np.zeros(point.theta.shape)
        is_free = objective.penalty.is_free[self._terms]
        keeps_sign = (x + moves) * np.where(x == 0, -slopes, x) > 0
        step.ravel()[self._cells] = np.where(keeps_sign | is_free, moves, -x)
        return step

    def learn(self, objective: Objective, before: Point, after: Point) -> None:
        earlier, self._latest = self._latest[1], (after, self._packed(objective, after))
        if np.array_equal(earlier.theta == 0, self._latest[1].theta == 0):  # no kink was met
            self._lbfgs.learn(objective, earlier, self._latest[1])

    def _packed(self, objective: Objective, point: Point) -> Point:
        """The point on our entries, with the least subgradient of the whole objective."""
        x, slopes = point.theta.take(self._cells), point.gradient.take(self._cells)
        lasso = objective.penalty.lasso.take(self._terms)
        slopes += np.where(x == 0, -np.clip(slopes, -lasso, lasso), np.sign(x) * lasso)
        return Point(x, point.value, slopes)
