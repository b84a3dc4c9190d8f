"""Proximal Newton directions for a lasso (Lee, Sun and Saunders, 2014).

Each minimises the Hessian's quadratic plus the penalty itself, exactly. Coordinate steps let
entries in, and Newton steps on the active set take them out, after Osborne, Presnell and Turlach
(2000). `active_groups.py` does the same for a grouped lasso.

The Hessian and its factor last through many steps and penalties, with a BFGS update after each
step. At a new penalty the first direction is therefore the tangent to the path.
"""

from contextlib import suppress

import numpy as np

from ...core.factor import solve
from ...core.vectors import add_multiple, copy, dot, fill
from ...jit.compile import helper, kernel
from ...jit.signatures import Vector
from ...rows.passes import CALL_WORK
from ...types import Array
from ..directions import BuildContext, Directions
from ..objective import Objective, Point
from ..ridge.curvature import cholesky_cost
from .active_groups import descend_groups
from .quadratic import (
    DROPPED_AN_ENTRY,
    FULL_STEP,
    NOT_STARTED,
    OPTIMAL,
    TIE,
    WORK_ROWS,
    Quadratic,
    bfgs_update,
    update_factor,
)

_SINGULAR = 1e-8  # a step that is cut to this ran along dependent entries; its rest is noise

_RISE = 1e-12  # of the diagonal; rounding error would make dependent entries' curvature negative
_MOST_STEPS = 1000  # tens are usual, and only rounding error can cause this many


@helper
def _admit_kkt_violators(q: Quadratic) -> int:
    """Minimise over each zero entry that is steeper than its threshold. Return how many were.

    One that only these moves make too steep must wait. It is often the twin of an active entry, and
    would take a whole Newton step to drop again.
    """
    first_slopes = q.work[0, : len(q.start)]
    copy(first_slopes, q.slopes)
    n_admitted = 0
    for a in range(len(q.start)):
        threshold = q.thresholds[a]
        is_held_at_zero = threshold > 0 and q.start[a] + q.move[a] == 0
        is_steep = abs(first_slopes[a]) > TIE * threshold and abs(q.slopes[a]) > TIE * threshold
        if is_held_at_zero and is_steep:
            excess = q.slopes[a] - threshold if q.slopes[a] > 0 else q.slopes[a] + threshold
            x = -excess / q.hessian[a, a]
            q.move[a] += x
            add_multiple(q.slopes, x, q.hessian[a])
            n_admitted += 1
    return n_admitted


@helper
def _newton_step_on_active_set(q: Quadratic) -> int:
    """Take Newton's step with the signs fixed. Return DROPPED_AN_ENTRY or FULL_STEP.

    The step follows its projection: an entry that reaches zero stays there, and the rest go on for
    as long as that gains.
    """
    n_active = update_factor(q)
    active = q.active
    step = q.work[0, :n_active]
    slopes = q.work[1, :n_active]  # with the lasso's
    hessian_times_step = q.work[2, :n_active]
    moved = q.work[3, : len(q.start)]
    fill(moved, 0.0)
    for i in range(n_active):
        a = active[i]
        sign = 1.0 if q.start[a] + q.move[a] > 0 else -1.0
        slopes[i] = q.slopes[a] + sign * q.thresholds[a]
        step[i] = -slopes[i]
        hessian_times_step[i] = -slopes[i]
    solve(q.factor, n_active, step)

    outcome = FULL_STEP
    while True:
        slope = dot(slopes, step)
        curvature = dot(hessian_times_step, step)
        if not (slope < 0 and curvature > 0):
            break
        length = -slope / curvature
        blocking = -1  # the first entry to reach zero
        for i in range(n_active):
            x = q.start[active[i]] + q.move[active[i]]
            passes_zero = x * step[i] < 0 < (x + length * step[i]) * step[i]
            if passes_zero and q.thresholds[active[i]] > 0:
                length = -x / step[i]
                blocking = i
        for i in range(n_active):
            q.move[active[i]] += length * step[i]
            moved[active[i]] += length * step[i]
            slopes[i] += length * hessian_times_step[i]
        if blocking < 0:
            break
        dropped = active[blocking]
        for i in range(n_active):
            hessian_times_step[i] -= step[blocking] * q.hessian[dropped, active[i]]
        q.move[dropped] = -q.start[dropped]
        step[blocking] = 0.0
        outcome = DROPPED_AN_ENTRY
        if length < _SINGULAR:
            break
    _update_slopes(q, moved, outcome)
    return outcome


@helper
def _update_slopes(q: Quadratic, moved: Vector, outcome: int) -> None:
    """After a full step each active entry's slope cancels its lasso's, so its row is not read."""
    for a in range(len(q.start)):
        x = q.start[a] + q.move[a]
        if outcome == FULL_STEP and x != 0:
            q.slopes[a] = -q.thresholds[a] if x > 0 else q.thresholds[a]
        else:
            q.slopes[a] += dot(moved, q.hessian[a])


@helper
def minimise_quadratic(q: Quadratic, outcome: int, n_steps: int) -> int:
    """Take up to this many steps after one with this outcome. Return the last one's."""
    for _ in range(n_steps):
        if outcome == FULL_STEP and _admit_kkt_violators(q) == 0:
            return OPTIMAL
        outcome = _newton_step_on_active_set(q)
    return outcome


descend_entries = kernel(minimise_quadratic)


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
