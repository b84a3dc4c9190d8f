"""Minimises a quadratic plus a lasso exactly, by an active-set method.

Coordinate steps let entries in, and Newton steps on the active set take them out, after Osborne,
Presnell and Turlach (2000). `active_groups.py` does the same for a grouped lasso.
"""

from ..core.factor import solve
from ..core.vectors import add_multiple, dot, fill
from ..machine.arrays import Vector
from ..machine.compile import helper, kernel
from .quadratic import Quadratic, update_factor

# What the last step did.
NOT_STARTED = 0
DROPPED_AN_ENTRY = 1  # so the others have yet to settle
FULL_STEP = 2  # the active entries are at their best
OPTIMAL = 3

TIE = 1 + 5e-10  # a slope this near its threshold is level with it, as a duplicate column's is
_SINGULAR = 1e-8  # a step that is cut to this ran along dependent entries; its rest is noise


@helper
def _admit_kkt_violators(q: Quadratic) -> int:
    """Minimise over each zero entry that is steeper than its threshold. Return how many were."""
    n_admitted = 0
    for a in range(len(q.start)):
        threshold = q.thresholds[a]
        is_held_at_zero = threshold > 0 and q.start[a] + q.move[a] == 0
        if is_held_at_zero and abs(q.slopes[a]) > TIE * threshold:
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
        if outcome != DROPPED_AN_ENTRY:
            n_admitted = _admit_kkt_violators(q)
            if outcome == FULL_STEP and n_admitted == 0:
                return OPTIMAL
        outcome = _newton_step_on_active_set(q)
    return outcome


descend_entries = kernel(minimise_quadratic)
