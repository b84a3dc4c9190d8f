"""Minimises a quadratic plus a lasso exactly, keeping one Cholesky factor of the nonzero groups.

Coordinate descent lets groups in, and Newton steps on the active set take them out: an active-set
method after Osborne, Presnell and Turlach (2000). Group g holds the entries g, g + n_groups, ...
"""

from typing import NamedTuple

from ..machine.compile import Ints, Reals, kernel, routine
from ..machine.simd import at, lanes, load, store
from ..machine.tiles import add_multiple, clear, dot
from .factor import PANEL_ROWS, append, cholesky, delete, solve_upper, update
from .penalty import Strengths
from .quadratic import shrink

WORK_ROWS = 4 + PANEL_ROWS
_TIE = 1 + 1e-9  # a slope this near its threshold is level with it, as a duplicate column's is
_SINGULAR = 1e-8  # a step that is cut to this ran along dependent entries; its rest is noise
_REFACTOR = 8  # changing one entry in this many costs as much as factorising anew
_QUICK = 0.1  # while each step on groups gains less than this share of the last, its factor serves
_SETTLED = 1e-17  # a share of the objective that is never worth another step
_GROUP_STEPS = 30  # in one round, beside those that drop a group


class Quadratic(NamedTuple):
    """slopes . d + d . matrix d / 2 + sum_g thresholds[g] |x[g] + d[g]|, where x = start + move.

    Rows and vectors are `line` long. `move` is kept apart from x, which would lose its digits.
    """

    matrix: Reals
    size: int
    line: int
    n_groups: int
    start: Reals
    move: Reals
    slopes: Reals
    thresholds: Reals  # for each entry; zero if it is free
    factor: Reals
    order: Ints  # the factor's entries, group by group; order[size] is how many there are
    work: Reals  # `WORK_ROWS` rows


@routine
def _norm(q: Quadratic, entry: int) -> float:
    """Of x, on the entry's group."""
    if q.n_groups == q.size:
        return abs(q.start[entry] + q.move[entry])
    square = 0.0
    for a in range(entry % q.n_groups, q.size, q.n_groups):
        square += (q.start[a] + q.move[a]) * (q.start[a] + q.move[a])
    return square**0.5


@routine
def _read_column(q: Quadratic, place: int, out: Reals) -> None:
    """The Hessian between one of the factor's entries and those up to it."""
    a, width = q.order[place], q.size // q.n_groups
    row = at(q.matrix, a * q.line)
    for i in range(place + 1):
        out[i] = row[q.order[i]]
    if width > 1 and q.thresholds[a] > 0:  # a norm bends across its own direction
        norm = _norm(q, a)
        for i in range(place - place % width, place + 1):
            b = q.order[i]
            along = (q.start[a] + q.move[a]) / norm * (q.start[b] + q.move[b]) / norm
            out[i] += q.thresholds[a] / norm * ((a == b) - along)


@routine
def _fit_factor(q: Quadratic) -> int:
    """Make the factor that of the groups that are nonzero or free. Returns its size."""
    order, is_held, spare, panel = q.order, q.work, at(q.work, q.line), at(q.work, 4 * q.line)
    before, count = order[q.size], 0
    for a in range(q.size):
        is_held[a] = -1.0 if q.thresholds[a] == 0 or _norm(q, a) > 0 else 0.0
        count += is_held[a] != 0
    kept = 0
    for i in range(before):
        kept += is_held[order[i]] != 0
    if _REFACTOR * (before + count - 2 * kept) > count:
        before, kept = 0, 0
    for i in range(before - 1, -1, -1):
        if is_held[order[i]] == 0:
            delete(q.factor, q.line, before, i, spare)
            before -= 1
            for later in range(i, before):
                order[later] = order[later + 1]
        else:
            is_held[order[i]] = 1.0
    for g in range(q.n_groups):
        for a in range(g, q.size if is_held[g] < 0 else 0, q.n_groups):
            order[before] = a
            _read_column(q, before, spare if kept else at(q.factor, before * q.line))
            if kept:
                append(q.factor, q.line, before, spare)
            before += 1
    if not kept:
        cholesky(q.factor, q.line, count, panel)
    order[q.size] = count
    return count


@routine
def _sweep(q: Quadratic) -> int:
    """Minimise over each zero entry in turn, or over every group. Returns how many left zero."""
    pull, bounds, width, n_entered = q.work, at(q.work, q.line), q.size // q.n_groups, 0
    for g in range(q.n_groups):
        norm, steepness = _norm(q, g), 0.0
        for a in range(g, q.size, q.n_groups):
            steepness += (q.slopes[a] / q.thresholds[g]) ** 2
        if q.thresholds[g] == 0 or (width == 1 if norm > 0 else steepness <= _TIE):
            continue
        for k in range(width):
            a, bounds[k] = g + k * q.n_groups, 0.0
            for b in range(g, q.size, q.n_groups):  # these sums bound the group's block
                bounds[k] += abs(q.matrix[a * q.line + b])
            pull[k] = bounds[k] * (q.start[a] + q.move[a]) - q.slopes[a]
        shrink(pull, bounds, width, q.thresholds[g], norm * norm)
        for k in range(width):
            a = g + k * q.n_groups
            change, q.move[a] = pull[k] - q.start[a] - q.move[a], pull[k] - q.start[a]
            add_multiple(q.slopes, change, at(q.matrix, a * q.line), q.size)
        n_entered += norm == 0
    return n_entered


@routine
def _step_entries(q: Quadratic, may_enter: int) -> int:
    """One Newton step for groups of one. Returns 0 at the minimum, 1 if some left, and else 2.

    The step follows its projection: an entry that reaches zero stays there, and the rest go on for
    as long as that gains.
    """
    if may_enter and _sweep(q) == 0 and may_enter == 2:
        return 0
    count, order, n_dropped = _fit_factor(q), q.order, 0
    step, slopes, bends = q.work, at(q.work, q.line), at(q.work, 2 * q.line)
    moved = at(q.work, 3 * q.line)
    clear(moved, q.size)
    for i in range(count):
        a = order[i]
        slopes[i] = q.slopes[a] + (1 if q.start[a] + q.move[a] > 0 else -1) * q.thresholds[a]
        step[i] = bends[i] = -slopes[i]
    solve_upper(q.factor, q.line, count, step)
    length = 0.0
    while True:
        slope, bend = dot(slopes, step, count), dot(bends, step, count)
        if not (slope < 0 and bend > 0):
            break
        length, blocking = -slope / bend, -1
        for i in range(count):
            x = q.start[order[i]] + q.move[order[i]]
            if q.thresholds[order[i]] > 0 and step[i] * (x + length * step[i]) > 0 > x * step[i]:
                length, blocking = -x / step[i], i
        for i in range(count):
            q.move[order[i]] += length * step[i]
            moved[order[i]] += length * step[i]
            slopes[i] += length * bends[i]
        if blocking < 0:
            break
        a = order[blocking]
        for i in range(count):
            bends[i] -= step[blocking] * q.matrix[a * q.line + order[i]]
        q.move[a], step[blocking], n_dropped = -q.start[a], 0.0, n_dropped + 1
        if length < _SINGULAR:
            break
    # After a whole step the active entries' slopes are known, so their rows need not be read.
    clear(step, q.size)
    for i in range(0 if n_dropped else count):
        step[order[i]], q.slopes[order[i]] = 1.0, q.slopes[order[i]] + length * bends[i]
    for a in range(q.size):
        if step[a] == 0:
            q.slopes[a] += dot(at(q.matrix, a * q.line), moved, q.size)
    return 1 if n_dropped else 2


@routine
def _try_groups(q: Quadratic, step: Reals, length: float, blocking: int) -> float:
    """The gain from a step that stops at zero each group that would pass it.

    Rows 1 and 2 of `work` become the moves, and the changes in the slopes.
    """
    moves, changes, gain = at(q.work, q.line), at(q.work, 2 * q.line), 0.0
    clear(moves, 2 * q.line)
    for g in range(q.n_groups):
        norm, inward, after, growth = _norm(q, g), 0.0, 0.0, 0.0
        for a in range(g, q.size, q.n_groups):
            inward -= length * step[a] * (q.start[a] + q.move[a])
        is_dropped = q.thresholds[g] > 0 and (g == blocking or inward >= norm * norm)
        for a in range(g, q.size, q.n_groups):
            x = q.start[a] + q.move[a]
            moves[a] = -x if is_dropped else length * step[a]
            after, growth = after + (x + moves[a]) ** 2, growth + moves[a] * (2 * x + moves[a])
            if moves[a] != 0:
                add_multiple(changes, moves[a], at(q.matrix, a * q.line), q.size)
        gain -= q.thresholds[g] * growth / (norm + after**0.5 + 1e-300)
    return gain - dot(moves, q.slopes, q.size) - dot(moves, changes, q.size) / 2


@routine
def _step_groups(q: Quadratic, may_enter: int, gains: Reals) -> int:
    """One Newton step for larger groups, with the results of `_step_entries`.

    A group that reaches zero stays there until the rest have settled: a sweep would revive it, and
    zigzag. `gains` holds the gain so far, the last step's, the steps since a sweep, and one over
    the objective. A direction that gains much need not be exact (Eisenstat and Walker, 1996).
    """
    if may_enter:
        gains[1], gains[2] = 1e300, 0
        if _sweep(q) == 0 and may_enter == 2:
            return 0
    count, order = _fit_factor(q), q.order
    step, moves, changes = q.work, at(q.work, q.line), at(q.work, 2 * q.line)
    for i in range(count):
        a = order[i]
        bend = q.thresholds[a] / _norm(q, a) if q.thresholds[a] > 0 else 0.0
        moves[i] = -q.slopes[a] - bend * (q.start[a] + q.move[a])
    solve_upper(q.factor, q.line, count, moves)
    clear(step, q.size)
    for i in range(count):
        step[order[i]] = moves[i]
    shortest, blocking = 1.0, -1
    for g in range(q.n_groups):
        inward, square = 0.0, _norm(q, g) ** 2
        for a in range(g, q.size, q.n_groups):
            inward -= step[a] * (q.start[a] + q.move[a])
        if q.thresholds[g] > 0 and inward * shortest > square:
            shortest, blocking = square / inward, g
    # If a group would pass zero, first try longer steps that stop each such group there.
    length, gain = 1.0, 0.0
    for trial in range(40):
        gain = _try_groups(q, step, length, blocking)
        if gain > 0:
            break
        if length > shortest:
            length = length / 4 if trial < 2 and length / 4 > shortest else shortest
        else:
            length, blocking = length / 2, -1
    if not gain > 0:
        return 2
    add_multiple(q.slopes, 1.0, changes, q.size)
    for a in range(q.size):
        is_dropped = moves[a] == -(q.start[a] + q.move[a])
        q.move[a] = -q.start[a] if is_dropped else q.move[a] + moves[a]
    is_slow = length < 1 or gain > _QUICK * gains[1]
    gains[0], gains[1] = gains[0] + gain, gain if blocking < 0 else 1e300
    gains[2] += blocking < 0
    if blocking < 0 and (
        gain * gains[3] < _SETTLED + (gains[0] * gains[3]) ** 2 or gains[2] == _GROUP_STEPS
    ):
        return 2
    if blocking < 0 and is_slow:
        order[q.size] = 0  # the norms' bends have changed since the factor was made
    return 1


@kernel
def start_from(
    _: int, __: int, q: Quadratic, theta: Reals, gradient: Reals, penalty: Strengths, cells: Ints
) -> None:
    """Centre the quadratic on a point, whose entries are at `cells`."""
    for a in range(q.size):
        q.start[a], q.move[a], q.slopes[a] = theta[cells[a]], 0.0, gradient[cells[a]]
        q.thresholds[a] = penalty.lasso[cells[a] // penalty.n_classes]


@kernel
def descend_entries(_: int, __: int, q: Quadratic, state: Reals, n_steps: int) -> float:
    """Take up to this many steps. Returns 0 at the minimum, and else should be called again.

    `state` is the last step's result, at first zero, and then what `_step_groups` keeps.
    """
    for _step in range(n_steps):
        state[0] = _step_entries(q, 0 if state[0] == 1 else 2 if state[0] == 2 else 1)
        if state[0] == 0:
            break
    return state[0]


@kernel
def descend_groups(_: int, __: int, q: Quadratic, state: Reals, n_steps: int) -> float:
    for _step in range(n_steps):
        state[0] = _step_groups(q, 0 if state[0] == 1 else 2 if state[0] == 2 else 1, at(state, 1))
        if state[0] == 0:
            break
    return state[0]


@kernel
def bfgs_update(_: int, __: int, q: Quadratic, step: Reals, observed: Reals) -> None:
    """Make the matrix, and its factor, take a step to the change in slopes that it made."""
    expected = q.slopes
    clear(expected, q.size)
    for a in range(q.size):
        add_multiple(expected, step[a], at(q.matrix, a * q.line), q.size * (step[a] != 0))
    seen, modelled = dot(step, observed, q.size), dot(step, expected, q.size)
    if not seen > 1e-8 * modelled > 0:
        return
    plus, minus = q.work, at(q.work, q.line)
    clear(plus, 2 * q.line)
    add_multiple(plus, seen**-0.5, observed, q.size)
    add_multiple(minus, modelled**-0.5, expected, q.size)
    for a in range(q.size):
        row, raising, lowering = at(q.matrix, a * q.line), plus[a], minus[a]
        for b in range(0, q.size, lanes(row)):
            change = load(at(plus, b)) * raising - load(at(minus, b)) * lowering
            store(at(row, b), load(at(row, b)) + change)
    count, added, taken = q.order[q.size], at(q.work, 2 * q.line), at(q.work, 3 * q.line)
    for i in range(count):
        added[i], taken[i] = plus[q.order[i]], minus[q.order[i]]
    q.order[q.size] = count * update(q.factor, q.line, count, added, taken)
