"""Minimises a quadratic plus a grouped lasso, by the method of `active_set.py`.

A group's norm is curved, so Newton's steps on the active set must be repeated until they settle.
"""

import math

from ...core.factor import solve
from ...core.vectors import add_multiple, dot, fill
from ...jit.compile import helper, kernel
from ...jit.signatures import Vector
from .quadratic import (
    DROPPED_AN_ENTRY,
    FULL_STEP,
    OPTIMAL,
    TIE,
    Quadratic,
    group_norm,
    update_factor,
)
from .shrink import shrink

UNSETTLED = DROPPED_AN_ENTRY  # a group was dropped, or the last step still gained much

# The places in `gains`, which lasts from one call to the next. Gains are shares of the objective.
TOTAL_GAIN, LAST_GAIN, STEPS_SINCE_SWEEP = range(3)

_QUICK = 0.1  # while each step gains less than this share of the last, its factor serves
_SETTLED = 1e-17  # a gain that is never worth another step
_MOST_STEPS = 30  # between sweeps, beside those that drop a group
_NO_GROUP = -1


@helper
def _sweep(q: Quadratic) -> int:
    """Lower the model over each penalised group in turn. Return how many left zero."""
    size = len(q.start)
    width = size // q.n_groups
    values = q.work[0, :width]
    bounds = q.work[1, :width]  # the sums of a block's rows bound its curvature (Gershgorin)
    n_admitted = 0
    for group in range(q.n_groups):
        threshold = q.thresholds[group]
        if threshold == 0:
            continue
        norm = group_norm(q, group)
        squared_kkt_ratio = 0.0
        for a in range(group, size, q.n_groups):
            squared_kkt_ratio += (q.slopes[a] / threshold) * (q.slopes[a] / threshold)
        if norm == 0:
            if squared_kkt_ratio <= TIE * TIE:
                continue
            n_admitted += 1
        for k in range(width):
            a = group + k * q.n_groups
            bounds[k] = 0.0
            for b in range(group, size, q.n_groups):
                bounds[k] += abs(q.hessian[a, b])
            values[k] = bounds[k] * (q.start[a] + q.move[a]) - q.slopes[a]
        shrink(values, bounds, threshold, norm)
        for k in range(width):
            a = group + k * q.n_groups
            move = values[k] - q.start[a]
            add_multiple(q.slopes, move - q.move[a], q.hessian[a])
            q.move[a] = move
    return n_admitted


@helper
def _newton_direction(q: Quadratic, step: Vector) -> None:
    """Fill `step`, for every entry, with Newton's direction on the active groups."""
    n_active = update_factor(q)
    packed = q.work[1]
    for i in range(n_active):
        a = q.active[i]
        packed[i] = -q.slopes[a]
        if q.thresholds[a] > 0:
            packed[i] -= q.thresholds[a] / group_norm(q, a) * (q.start[a] + q.move[a])
    solve(q.factor, n_active, packed)
    fill(step, 0.0)
    for i in range(n_active):
        step[q.active[i]] = packed[i]


@helper
def _length_to_zero(q: Quadratic, step: Vector, group: int) -> float:
    """Return how far along the step a penalised group passes zero, or infinity if it never does."""
    inward = 0.0
    square = 0.0
    for a in range(group, len(q.start), q.n_groups):
        x = q.start[a] + q.move[a]
        inward -= step[a] * x
        square += x * x
    return square / inward if inward > 0 and q.thresholds[group] > 0 else math.inf


@helper
def _try_step(q: Quadratic, step: Vector, length: float, blocking: int) -> float:
    """Return the gain from a step that stops at zero `blocking`, and each group that would pass it.

    Rows 1 and 2 of `work` become the moves, and the changes in the slopes.
    """
    size = len(q.start)
    moves = q.work[1, :size]
    changes = q.work[2, :size]
    fill(changes, 0.0)
    lasso_change = 0.0
    for group in range(q.n_groups):
        is_dropped = group == blocking or length >= _length_to_zero(q, step, group)
        square_after = 0.0
        growth = 0.0  # of the square, with the digits of a tiny step
        for a in range(group, size, q.n_groups):
            x = q.start[a] + q.move[a]
            moves[a] = -x if is_dropped else length * step[a]
            square_after += (x + moves[a]) * (x + moves[a])
            growth += moves[a] * (2 * x + moves[a])
            if moves[a] != 0:
                add_multiple(changes, moves[a], q.hessian[a])
        both_norms = group_norm(q, group) + math.sqrt(square_after)
        lasso_change += q.thresholds[group] * growth / (both_norms + 1e-300)
    return -(dot(moves, q.slopes) + dot(moves, changes) / 2 + lasso_change)


@helper
def _newton_step(q: Quadratic, gains: Vector, objective: float) -> int:
    """Take one step on the active groups. Return FULL_STEP if they have settled, or UNSETTLED."""
    size = len(q.start)
    step = q.work[0, :size]
    _newton_direction(q, step)
    shortest = 1.0
    blocking = _NO_GROUP
    for group in range(q.n_groups):
        reach = _length_to_zero(q, step, group)
        if reach < shortest:
            shortest = reach
            blocking = group

    # If a group would pass zero, first try longer steps that stop each such group there.
    length = 1.0
    gain = 0.0
    for trial in range(40):
        gain = _try_step(q, step, length, blocking) / objective
        if gain > 0:
            break
        if length <= shortest:
            length /= 2
            blocking = _NO_GROUP
        elif trial < 2 and length / 4 > shortest:
            length /= 4
        else:
            length = shortest
    if not gain > 0:
        return FULL_STEP

    moves = q.work[1]
    add_multiple(q.slopes, 1.0, q.work[2])
    for a in range(size):
        is_dropped = moves[a] == -(q.start[a] + q.move[a])
        q.move[a] = -q.start[a] if is_dropped else q.move[a] + moves[a]

    gains[TOTAL_GAIN] += gain
    if blocking != _NO_GROUP:
        gains[LAST_GAIN] = math.inf
        return UNSETTLED
    is_slow = length < 1 or gain > _QUICK * gains[LAST_GAIN]
    gains[LAST_GAIN] = gain
    gains[STEPS_SINCE_SWEEP] += 1
    # A direction that gains much need not be exact (Eisenstat and Walker, 1996).
    if gain < _SETTLED + gains[TOTAL_GAIN] ** 2 or gains[STEPS_SINCE_SWEEP] == _MOST_STEPS:
        return FULL_STEP
    if is_slow:
        q.n_active[0] = 0  # the norms' curvature has changed since the factor was made
    return UNSETTLED


@kernel
def descend_groups(
    q: Quadratic, outcome: int, n_steps: int, gains: Vector, objective: float
) -> int:
    """Take up to this many steps after one with this outcome. Return the last one's.

    A group that reaches zero stays there until the rest have settled: a sweep would revive it, and
    zigzag.
    """
    for _ in range(n_steps):
        if outcome != UNSETTLED:
            gains[LAST_GAIN] = math.inf
            gains[STEPS_SINCE_SWEEP] = 0
            n_admitted = _sweep(q)
            if outcome == FULL_STEP and n_admitted == 0:
                return OPTIMAL
        outcome = _newton_step(q, gains, objective)
    return outcome
