"""A lasso's quadratic model, with one Cholesky factor that lasts through steps and penalties."""

import math
from typing import NamedTuple

from ...core.factor import factorise
from ...core.vectors import add_multiple, dot, fill
from ...jit.compile import helper, kernel
from ...jit.signatures import Grid, Positions, Vector
from . import cholesky

# What the last step did.
NOT_STARTED = 0
DROPPED_AN_ENTRY = 1  # so the others have yet to settle
FULL_STEP = 2  # the active entries are at their best
OPTIMAL = 3

TIE = 1 + 5e-10  # a slope this near its threshold is level with it, as a duplicate column's is
WORK_ROWS = 4
_REFACTOR = 8  # changing one entry in this many costs as much as factorising anew


class Quadratic(NamedTuple):
    """With x = start + move, the model to minimise over the move is

        (first slopes) . move + move . hessian move / 2 + sum_g thresholds[g] |x_g|

    Group g holds the entries g, g + n_groups, ..., so a plain lasso has as many groups as entries.
    The vectors have a value for each entry, and the matrices may have room for more.
    """

    hessian: Grid
    n_groups: int
    start: Vector
    move: Vector  # kept apart from x, in which it would lose its digits
    slopes: Vector  # of the smooth part, at x
    thresholds: Vector  # zero for a free entry
    factor: Grid  # of the Hessian on the active entries: those of nonzero or free groups
    active: Positions  # the factor's entries, group by group
    n_active: Positions  # one number: how many there are. Setting it to zero discards the factor
    work: Grid  # `WORK_ROWS` rows of scratch


@helper
def group_norm(q: Quadratic, entry: int) -> float:
    """Return |x| over the entry's group."""
    if q.n_groups == len(q.start):
        return abs(q.start[entry] + q.move[entry])
    square = 0.0
    for a in range(entry % q.n_groups, len(q.start), q.n_groups):
        x = q.start[a] + q.move[a]
        square += x * x
    return math.sqrt(square)


@helper
def _read_row(q: Quadratic, place: int, out: Vector) -> None:
    """Fill `out` with the curvature between the active entry at `place` and each up to it.

    Beside the Hessian, a group's norm curves across its own direction u: (I - u u^T) / |x|.
    """
    a = q.active[place]
    for i in range(place + 1):
        out[i] = q.hessian[a, q.active[i]]
    width = len(q.start) // q.n_groups
    if width > 1 and q.thresholds[a] > 0:
        norm = group_norm(q, a)
        group_start = place - place % width
        for i in range(group_start, place + 1):
            b = q.active[i]
            identity = 1.0 if a == b else 0.0
            along = (q.start[a] + q.move[a]) / norm * (q.start[b] + q.move[b]) / norm
            out[i] += q.thresholds[a] / norm * (identity - along)


@helper
def update_factor(q: Quadratic) -> int:
    """Make the factor that of the groups that are now nonzero or free. Return its size."""
    size = len(q.start)
    is_wanted = q.work[0]  # 1 for an entry that the factor should hold, and does not yet
    spare = q.work[1]
    n_wanted = 0
    for a in range(size):
        is_wanted[a] = 0.0
        if q.thresholds[a] == 0 or group_norm(q, a) > 0:
            is_wanted[a] = 1.0
            n_wanted += 1
    n_active = q.n_active[0]
    n_staying = 0
    for i in range(n_active):
        if is_wanted[q.active[i]]:
            n_staying += 1
    n_changes = (n_active - n_staying) + (n_wanted - n_staying)
    starts_afresh = _REFACTOR * n_changes > n_wanted
    if starts_afresh:
        n_active = 0

    for i in range(n_active - 1, -1, -1):
        if is_wanted[q.active[i]]:
            is_wanted[q.active[i]] = 0.0
        else:
            cholesky.delete(q.factor, n_active, i, spare)
            n_active -= 1
            for later in range(i, n_active):
                q.active[later] = q.active[later + 1]
    for group in range(q.n_groups):
        if is_wanted[group]:
            for a in range(group, size, q.n_groups):
                q.active[n_active] = a
                if not starts_afresh:
                    _read_row(q, n_active, spare)
                    cholesky.append(q.factor, n_active, spare)
                n_active += 1
    if starts_afresh:
        for i in range(n_active):
            _read_row(q, i, q.factor[i])
        factorise(q.factor, n_active, spare)
    q.n_active[0] = n_active
    return n_active


@helper
def learn(q: Quadratic, step: Vector, change: Vector) -> None:
    """Give the Hessian and its factor a BFGS update, from a step s and its change in slopes y.

    H += y y^T / (s . y) - (H s) (H s)^T / (s . H s)
    """
    size = len(q.start)
    expected = q.work[0, :size]
    fill(expected, 0.0)
    for a in range(size):
        if step[a] != 0:
            add_multiple(expected, step[a], q.hessian[a])
    observed_curvature = dot(step, change)
    expected_curvature = dot(step, expected)
    if not observed_curvature > 1e-8 * expected_curvature > 0:
        return

    plus = q.work[1]
    minus = expected
    for a in range(size):
        plus[a] = change[a] / math.sqrt(observed_curvature)
        minus[a] = expected[a] / math.sqrt(expected_curvature)
    for a in range(size):
        row = q.hessian[a]
        raising = plus[a]
        lowering = minus[a]
        for b in range(size):
            row[b] += raising * plus[b] - lowering * minus[b]

    active_plus = q.work[2]
    active_minus = q.work[3]
    for i in range(q.n_active[0]):
        active_plus[i] = plus[q.active[i]]
        active_minus[i] = minus[q.active[i]]
    if not cholesky.update(q.factor, q.n_active[0], active_plus, active_minus):
        q.n_active[0] = 0


bfgs_update = kernel(learn)
