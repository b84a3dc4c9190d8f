"""Proximal Newton directions for a lasso (Lee, Sun and Saunders, 2014).

Each minimises the Hessian's quadratic plus the penalty itself, exactly. The Hessian and its factor
last through many steps and penalties, with a BFGS update after each step. At a new penalty the
first direction is therefore the tangent to the path.
"""

from contextlib import suppress

import numpy as np

from ..data.passes import CALL_WORK
from ..plain.active_groups import descend_groups
from ..plain.active_set import NOT_STARTED, OPTIMAL, descend_entries
from ..plain.quadratic import WORK_ROWS, Quadratic, bfgs_update
from ..types import Array
from .curvature import cholesky_cost
from .directions import BuildContext, Directions
from .objective import Objective, Point

_RISE = 1e-12  # of the diagonal; rounding error would make dependent entries' curvature negative
_MOST_STEPS = 1000  # tens are usual, and only rounding error can cause this many


def new_quadratic(hessian: Array, n_groups: int) -> Quadratic:
    """Return a quadratic with an entry for each row of the Hessian, and no factor yet."""
    size = len(hessian)
    start, move, slopes, thresholds = np.zeros((4, size))
    return Quadratic(
        hessian=hessian,
        n_groups=n_groups,
        start=start,
        move=move,
        slopes=slopes,
        thresholds=thresholds,
        factor=np.empty(hessian.shape),
        active=np.zeros(size, np.intp),
        n_active=np.zeros(1, np.intp),
        work=np.zeros((WORK_ROWS, size)),
    )


class ActiveSet(Directions):
    """Directions from the whole Hessian of a lasso's support."""

    def __init__(self, context: BuildContext) -> None:
        objective, point, support, damping = context
        assert support is not None
        entries = support.entries
        hessian, class_curvatures = objective.hessian_on(point.theta, entries)
        diagonal = np.einsum("aa->a", hessian)
        is_free = objective.penalty.is_free[entries.terms]
        if len(class_curvatures) == 2:
            hessian *= 2  # both classes move
        else:  # a free term may shift in every class at no cost, until one class is pinned
            diagonal[is_free & (entries.classes == class_curvatures.argmax())] *= 2
        diagonal[~is_free] *= 1 + _RISE
        diagonal += objective.penalty.ridge[entries.terms, 0] + damping
        self._quadratic = new_quadratic(hessian, n_groups=len(hessian) // support.width)
        self._support = support

    def direction(self, objective: Objective, point: Point, is_fresh: bool) -> Array | None:
        if not is_fresh and self._support.lacks_entries(point):
            return None
        return self.minimiser(objective, point)

    def minimiser(self, objective: Objective, point: Point) -> Array:
        """Return the step to the minimum of the quadratic about this point, plus the lasso."""
        support = self._support
        q = self._quadratic
        q.start[:] = point.theta.take(support.cells)
        q.move[:] = 0
        q.slopes[:] = point.gradient.take(support.cells)
        q.thresholds[:] = objective.penalty.lasso.take(support.entries.terms)

        outcome = NOT_STARTED
        gains = np.zeros(3)
        steps_a_call = min(int(CALL_WORK / (cholesky_cost(len(q.start)) + 1)) + 1, _MOST_STEPS)
        for _ in range(0, _MOST_STEPS, steps_a_call):
            if support.width == 1:
                outcome = descend_entries(q, outcome, steps_a_call)
            else:
                outcome = descend_groups(q, outcome, steps_a_call, gains, point.value)
            if outcome == OPTIMAL:
                break
        if support.width > 1:  # those steps are iterative, and a proof needs free entries exact
            free = np.flatnonzero(q.thresholds == 0)
            with suppress(np.linalg.LinAlgError):
                q.move[free] -= np.linalg.solve(q.hessian[free][:, free], q.slopes[free])
        return support.unpack(q.move)

    def learn(self, before: Point, after: Point, length: float) -> None:
        cells = self._support.cells
        step = (after.theta - before.theta).take(cells)
        change = (after.gradient - before.gradient).take(cells)
        bfgs_update(self._quadratic, step, change)
