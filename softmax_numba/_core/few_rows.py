"""The problem of `quadratic`, with the Hessian left as the few rows that it is summed from.

A coordinate then costs one sweep of those rows, however many other coordinates there are.
"""

from typing import NamedTuple

from .._machine.compile import Ints, Reals, kernel, routine
from .._machine.simd import at, lanes, least, load, store, total, zeros
from .._machine.tiles import add_multiple, clear, dot
from .algebra import PANEL_ROWS, cholesky, solve_upper
from .quadratic import Groups, shrink

_MEMORY = 10  # sweeps that an extrapolation mixes
_LINE = 32  # of their Gram matrix: `_MEMORY`, padded
_ENOUGH = 1e-4  # a sweep that gains this share of the total may be the last
WORK_ROWS, SPARE = 2 * _MEMORY + 2, (2 * _MEMORY + PANEL_ROWS + 1) * _LINE


class FewRows(NamedTuple):
    """The quadratic at `Groups.x`, whose `entries` are classes.

    A state holds the moves of the scores, (K, line); of their mean under p, (line,); and of x.
    """

    terms: Reals  # (groups, line)
    p: Reals  # (K, line)
    mass: Reals  # p times the rows' weights
    n_classes: int
    line: int  # the rows, padded with zeros to whole vectors
    slopes: Reals  # shaped like x
    bounds: Reals  # the same; on a group, diag(bounds) is more than half the Hessian
    ridge: Reals  # for each group
    term_of: Ints  # the same


@routine
def _sweep(groups: Groups, rows: FewRows, state: Reals, pull: Reals) -> None:
    start, n_groups, width, classes, thresholds = groups
    line, size = rows.line, lanes(state)
    mean, moves = at(state, rows.n_classes * line), at(state, (rows.n_classes + 1) * line)
    for g in range(n_groups):
        first, x, square = g * width, at(rows.terms, rows.term_of[g] * line), 0.0
        for a in range(first, first + width):
            k, bend = classes[a] * line, zeros(state)
            for i in range(0, line, size):
                centred = load(at(state, k + i)) - load(at(mean, i))
                bend += load(at(x, i)) * load(at(rows.mass, k + i)) * centred
            slope = rows.slopes[a] + rows.ridge[g] * moves[a] + total(bend)
            value = start[a] + moves[a]
            pull[a - first], square = rows.bounds[a] * value - slope, square + value * value
        shrink(pull, at(rows.bounds, first), width, thresholds[g], square)
        for a in range(first, first + width):
            k, change = classes[a] * line, pull[a - first] - start[a] - moves[a]
            moves[a] = pull[a - first] - start[a]
            for i in range(0, line if change != 0 else 0, size):
                move = load(at(x, i)) * change
                store(at(state, k + i), load(at(state, k + i)) + move)
                store(at(mean, i), load(at(mean, i)) + move * load(at(rows.p, k + i)))


@routine
def _gain(groups: Groups, rows: FewRows, state: Reals) -> float:
    line, bend, gain = rows.line, zeros(state), 0.0
    mean, moves = at(state, rows.n_classes * line), at(state, (rows.n_classes + 1) * line)
    for k in range(0, rows.n_classes * line, line):
        for i in range(0, line, lanes(state)):
            centred = load(at(state, k + i)) - load(at(mean, i))
            bend += load(at(rows.mass, k + i)) * centred * centred
    for g in range(groups.n_groups):
        before, after, growth = 0.0, 0.0, 0.0
        for a in range(g * groups.width, (g + 1) * groups.width):
            x, move = groups.x[a], moves[a]
            gain -= move * (rows.slopes[a] + rows.ridge[g] * move / 2)
            before, after = before + x * x, after + (x + move) * (x + move)
            growth += move * (2 * x + move)
        gain -= groups.thresholds[g] * growth / (before**0.5 + after**0.5 + 1e-300)
    return gain - total(bend) / 2


@kernel
def descend_rows(
    _: int,
    __: int,
    groups: Groups,
    rows: FewRows,
    sweeps: int,
    limits: Reals,
    work: Reals,
    length: int,
) -> float:
    """Coordinate descent, with Anderson's extrapolation. Returns 1 if it settled, and else 0.

    It settles on a sweep that gains less than limits[1], or sooner if the total exceeds limits[0].
    `work` is zeros: `WORK_ROWS` padded states of this length, the first being the result, and
    `SPARE` more.
    """
    state, mixed, size = work, at(work, length), groups.n_groups * groups.width
    moves, gram = at(state, (rows.n_classes + 1) * rows.line), at(work, WORK_ROWS * length)
    factor, mix = at(gram, _MEMORY * _LINE), at(gram, 2 * _MEMORY * _LINE)
    for sweep in range(sweeps):
        new, count = sweep % _MEMORY, least(sweep + 1, _MEMORY)
        change, result = at(work, (2 + new) * length), at(work, (2 + _MEMORY + new) * length)
        clear(change, size)
        add_multiple(change, -1.0, moves, size)
        _sweep(groups, rows, state, mixed)
        for a in range(size):
            change[a] = (change[a] + moves[a]) * rows.bounds[a] ** 0.5
        for b in range(count):
            product = dot(change, at(work, (2 + b) * length), size)
            gram[new * _LINE + b] = gram[b * _LINE + new] = product
        latest, gained = gram[new * _LINE + new] / 2, _gain(groups, rows, state)
        if latest <= _ENOUGH * abs(gained) and (gained > limits[0] or latest <= limits[1]):
            return 1.0
        # Mix the last few results so that the same mix of their changes is least.
        clear(result, length)
        add_multiple(result, 1.0, state, length)
        clear(factor, (_MEMORY + 1) * _LINE)
        add_multiple(factor, 1.0, gram, _MEMORY * _LINE)
        for b in range(count):
            mix[b] = 1.0
        cholesky(factor, _LINE, count, at(mix, _LINE))
        solve_upper(factor, _LINE, count, mix)
        whole = 0.0
        for b in range(count):
            whole += mix[b]
        clear(mixed, length)
        for b in range(count):
            add_multiple(mixed, mix[b] / whole, at(work, (2 + _MEMORY + b) * length), length)
        if sweep + 1 < sweeps and _gain(groups, rows, mixed) >= gained * (1 - 1e-9):
            clear(state, length)
            add_multiple(state, 1.0, mixed, length)
    return 0.0
