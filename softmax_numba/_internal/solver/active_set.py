"""Proximal Newton directions for a lasso (Lee, Sun and Saunders, 2014).

Each minimises the Hessian's quadratic plus the penalty itself, exactly. The Hessian and its factor
last through many steps and penalties, with a BFGS update after each step. At a new penalty the
first direction is therefore the tangent to the path.
"""

from contextlib import suppress

import numpy as np

from ..core import active_set
from ..data.passes import CALL_WORK
from ..types import Array
from .curvature import cholesky_cost, sample_size
from .objective import Objective, Point
from .support import Site

_RISE = 1e-12  # of the diagonal; rounding error would make dependent entries' curvature negative
_MOST_STEPS = 1000  # tens are usual, and only rounding error can cause this many


class ActiveSet:
    def __init__(self, site: Site, sampled: bool = False) -> None:
        objective, point, support, damping = site
        assert support is not None
        penalty, (terms, classes, _), size = objective.penalty, support.entries, len(support.cells)
        n_rows = sample_size(size) if sampled else None
        matrix, firmness = objective.hessian_on(point.theta, support.entries, n_rows)
        line = matrix.shape[1]
        diagonal = matrix.ravel()[:: line + 1]
        is_free = penalty.is_free.take(terms)
        if len(firmness) == 2:
            matrix *= 2  # both classes move
        else:  # a free term may shift in every class at no cost, until its firmest class is pinned
            diagonal[is_free & (classes == firmness.argmax())] *= 2
        diagonal *= np.where(is_free, 1, 1 + _RISE)
        diagonal += penalty.ridge.take(terms) + damping if penalty.has_ridge else damping
        space = np.zeros((size + 4 + active_set.WORK_ROWS, line))
        order = np.zeros(size + 1, np.intp)
        self._move = space[1, :size]
        self._quadratic = active_set.Quadratic(
            *(matrix, size, line, size // support.width),
            *(space, space[1], space[2], space[3], space[4:], order, space[4 + size :]),
        )
        self._support, self._point = support, point

    def direction(self, objective: Objective, point: Point) -> Array | None:
        support, q = self._support, self._quadratic
        if point is not self._point and support.lacks_entries(point):
            return None
        strengths = objective.penalty.strengths(point.theta)
        active_set.start_from(q, point.theta, point.gradient, strengths, support.cells)
        descend = active_set.descend_entries if support.width == 1 else active_set.descend_groups
        state = np.array([0, 0, 0, 0, 1 / point.value])
        n_steps = min(int(CALL_WORK / (cholesky_cost(q.size) + 1)) + 1, _MOST_STEPS)
        for _ in range(0, _MOST_STEPS, n_steps):
            if not descend(q, state, n_steps):
                break
        if support.width > 1:  # those steps are iterative, and a proof needs free entries exact
            free = np.flatnonzero(q.thresholds[: q.size] == 0)
            with suppress(np.linalg.LinAlgError):
                self._move[free] -= np.linalg.solve(q.matrix[free][:, free], q.slopes[free])
        return support.unpack(self._move)

    def learn(self, before: Point, after: Point, length: float) -> None:
        cells = self._support.cells
        step, change = after.theta - before.theta, after.gradient - before.gradient
        active_set.bfgs_update(self._quadratic, step.take(cells), change.take(cells))
