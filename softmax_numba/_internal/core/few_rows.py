"""A grouped lasso's quadratic, with the Hessian left as the few rows that it is summed from.

A group then costs one sweep of those rows, however many other groups there are.
"""

from typing import NamedTuple

from ..machine.compile import Reals, kernel, routine
from ..machine.simd import at, lanes, least, load, store, total, zeros
from ..machine.tiles import add_multiple, clear, dot
from .factor import PANEL_ROWS, cholesky, solve_upper
from .quadratic import shrink

_MEMORY = 10  # sweeps that an extrapolation mixes
_LINE = 32  # of their Gram matrix: `_MEMORY`, padded
_ENOUGH = 1e-4  # a sweep that gains this share of the total may be the last
_MOST_SWEEPS = 300
WORK_ROWS, SPARE = 2 * _MEMORY + 2, (2 * _MEMORY + PANEL_ROWS + 1) * _LINE


class FewRows(NamedTuple):
    """A state holds the moves of the scores, (K, line); of their mean under p; and of x."""

    terms: Reals  # (groups, line)
    p: Reals  # (K, line)
    mass: Reals  # p times the rows' weights
    line: int  # the rows, padded with zeros to whole vectors
    x: Reals  # (groups, K)
    n_groups: int
    n_classes: int
    slopes: Reals  # shaped like x
    bounds: Reals  # the same; on a group, diag(bounds) is more than half the Hessian
    ridge: Reals  # for each group
    thresholds: Reals


@routine
def _sweep(rows: FewRows, state: Reals, pull: Reals) -> None:
    line, K, size = rows.line, rows.n_classes, lanes(state)
    mean, moves = at(state, K * line), at(state, (K + 1) * line)
    for g in range(rows.n_groups):
        term, square = at(rows.terms, g * line), 0.0
        for k in range(K):
            a, bend = g * K + k, zeros(state)
            for i in range(0, line, size):
                centred = load(at(state, k * line + i)) - load(at(mean, i))
                bend += load(at(term, i)) * load(at(rows.mass, k * line + i)) * centred
            slope = rows.slopes[a] + rows.ridge[g] * moves[a] + total(bend)
            value = rows.x[a] + moves[a]
            pull[k], square = rows.bounds[a] * value - slope, square + value * value
        shrink(pull, at(rows.bounds, g * K), K, rows.thresholds[g], square)
        for k in range(K):
            a, scores = g * K + k, at(state, k * line)
            change, moves[a] = pull[k] - rows.x[a] - moves[a], pull[k] - rows.x[a]
            for i in range(0, line if change != 0 else 0, size):
                move = load(at(term, i)) * change
                store(at(scores, i), load(at(scores, i)) + move)
                store(at(mean, i), load(at(mean, i)) + move * load(at(rows.p, k * line + i)))


@routine
def _gain(rows: FewRows, state: Reals) -> float:
    line, K, bend, gain = rows.line, rows.n_classes, zeros(state), 0.0
    mean, moves = at(state, K * line), at(state, (K + 1) * line)
    for k in range(0, K * line, line):
        for i in range(0, line, lanes(state)):
            centred = load(at(state, k + i)) - load(at(mean, i))
            bend += load(at(rows.mass, k + i)) * centred * centred
    for g in range(rows.n_groups):
        before, after, growth = 0.0, 0.0, 0.0
        for a in range(g * K, (g + 1) * K):
            x, move = rows.x[a], moves[a]
            gain -= move * (rows.slopes[a] + rows.ridge[g] * move / 2)
            before, after = before + x * x, after + (x + move) * (x + move)
            growth += move * (2 * x + move)
        gain -= rows.thresholds[g] * growth / (before**0.5 + after**0.5 + 1e-300)
    return gain - total(bend) / 2


@kernel
def descend_rows(_: int, __: int, rows: FewRows, limits: Reals, work: Reals, length: int) -> float:
    """Coordinate descent, extrapolated as by Bertrand and Massias (2021). Returns 1 if it settled.

    It settles on a sweep that gains less than limits[1], or sooner if the total exceeds limits[0].
    `work` is zeros: `WORK_ROWS` padded states of this length, the first being the result, and
    `SPARE` more.
    """
    state, mixed, size = work, at(work, length), rows.n_groups * rows.n_classes
    moves, gram = at(state, (rows.n_classes + 1) * rows.line), at(work, WORK_ROWS * length)
    factor, mix = at(gram, _MEMORY * _LINE), at(gram, 2 * _MEMORY * _LINE)
    for sweep in range(_MOST_SWEEPS):
        new, count = sweep % _MEMORY, least(sweep + 1, _MEMORY)
        change, result = at(work, (2 + new) * length), at(work, (2 + _MEMORY + new) * length)
        clear(change, size)
        add_multiple(change, -1.0, moves, size)
        _sweep(rows, state, mixed)
        for a in range(size):
            change[a] = (change[a] + moves[a]) * rows.bounds[a] ** 0.5
        for b in range(count):
            product = dot(change, at(work, (2 + b) * length), size)
            gram[new * _LINE + b] = gram[b * _LINE + new] = product
        latest, gained = gram[new * _LINE + new] / 2, _gain(rows, state)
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
        if sweep + 1 < _MOST_SWEEPS and _gain(rows, mixed) >= gained * (1 - 1e-9):
            clear(state, length)
            add_multiple(state, 1.0, mixed, length)
    return 0.0
