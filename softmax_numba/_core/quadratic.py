"""Minimises a quadratic plus sum_g thresholds[g] |x[g]|_2: the inner problem of a lasso's step.

x is (groups, width), and holds the coordinates `entries` of the vector that the matrix acts on.
`slopes` is the quadratic's gradient, with a vector to spare, and is kept up to date.
"""

from typing import NamedTuple

from .._machine.compile import Ints, Reals, kernel, routine
from .._machine.simd import at
from .._machine.tiles import add_multiple, clear, dot
from .algebra import PANEL_ROWS, cholesky, solve_upper

_SETTLED = 3e-4  # the share of the gain that coordinate descent may leave
LOST = 4
WORK_ROWS = LOST + 1 + PANEL_ROWS
_QUICK = 0.1  # while each step gains less than this share of the last, its factor serves again
_GROUP_STEPS = 30  # Newton steps on groups, beside those that drop one


class Groups(NamedTuple):
    x: Reals
    n_groups: int
    width: int
    entries: Ints  # shaped like x
    thresholds: Reals


class Approximation(NamedTuple):
    """Symmetric diagonal blocks, plus a ridge, plus A A^T - B B^T."""

    blocks: Reals
    size: int  # of a block
    line: int  # between its rows
    ridge: Reals  # for each group
    bounds: Reals  # shaped like x; on a group, diag(bounds) is at least the matrix
    U: Reals  # for each value of x, its row of A and then of B
    rank: int  # of each


@routine
def shrink(pull: Reals, bounds: Reals, count: int, threshold: float, guess: float) -> None:
    """Replace `pull` by the x that minimises sum(bounds x^2 / 2 - pull x) + threshold |x|_2.

    `guess` is of |x|^2. A good one saves most of the work.
    """
    if count == 1:
        beyond = abs(pull[0]) - threshold
        pull[0] = (beyond if pull[0] > 0 else -beyond) / bounds[0] if beyond > 0 else 0.0
        return
    strength, radius = dot(pull, pull, count) ** 0.5, guess**0.5
    if strength <= threshold:
        for k in range(count):
            pull[k] = 0.0
        return
    # x = pull r / (bounds r + threshold), where r = |x|. Newton's method on the reciprocal of
    # |x| / r, which is nearly linear in r, lands below the root and then climbs to it.
    for _ in range(50 if threshold > 0 else 0):
        square, slope = 0.0, 0.0
        for k in range(count):
            inverse = 1 / (bounds[k] * radius + threshold)
            part = pull[k] * inverse * pull[k] * inverse
            square += part
            slope += part * bounds[k] * inverse
        step = (square**0.5 - 1) * square / slope
        radius = radius + step if radius + step > 0 else 0.0
        if abs(step) <= 1e-8 * radius:
            break
    for k in range(count):
        pull[k] /= bounds[k] + (threshold / radius if threshold > 0 else 0.0)


@kernel
def descend_coordinates(
    _: int, __: int, groups: Groups, matrix: Approximation, sweeps: int, slopes: Reals, work: Reals
) -> float:
    """Move one group at a time. Returns the gain.

    U's share of the gradient stays in `work`: `width` + 2 `rank` zeros, and a vector more.
    """
    values, n_groups, width, places, thresholds = groups
    blocks, size, line, ridge, firm, U, rank = matrix
    pull, projection = work, at(work, width)
    gained, previous = 0.0, 0.0
    for sweep in range(sweeps):
        gain = 0.0
        for g in range(n_groups):
            first, square = g * width, 0.0
            for i in range(first, first + width):
                square += values[i] * values[i]
                low_rank = dot(at(U, 2 * i * rank), projection, 2 * rank) if rank else 0.0
                pull[i - first] = firm[i] * values[i] - slopes[places[i]] - low_rank
            shrink(pull, at(firm, first), width, thresholds[g], square)
            for i in range(first, first + width):
                change, entry = pull[i - first] - values[i], places[i]
                if change != 0:
                    values[i] = pull[i - first]
                    gain += firm[i] * change * change / 2
                    if size > 1:
                        block = at(slopes, entry - entry % size)
                        add_multiple(block, change, at(blocks, entry * line), size)
                    slopes[entry] += change * (ridge[g] + (size == 1) * blocks[entry * line])
                    if rank:
                        add_multiple(projection, change, at(U, 2 * i * rank), rank)
                        add_multiple(at(projection, rank), -change, at(U, (2 * i + 1) * rank), rank)
        gained += gain
        # If gains go on shrinking at this rate, gain / (1 - rate) is left.
        rate, previous = gain / previous, gain
        if gain <= 1e-9 * gained or (sweep > 1 and gain <= _SETTLED * (1 - rate) * gained):
            break
    return gained


@routine
def _factor_support(
    matrix: Reals, line: int, chosen: Ints, size: int, width: int, x: Reals, bends: Reals, U: Reals
) -> None:
    """Factorise the matrix on the chosen coordinates. A norm bends across its own direction."""
    for a in range(size):
        source, row = at(matrix, chosen[a] * line), at(U, a * line)
        for b in range(a + 1):
            row[b] = source[chosen[b]]
        first = a - a % width
        if width > 1 and bends[a] > 0:
            square = dot(at(x, first), at(x, first), width)
            for b in range(first, a + 1):
                row[b] += bends[a] * ((a == b) - x[a] * x[b] / square)
    cholesky(U, line, size, at(U, size * line))


@routine
def _delete(U: Reals, line: int, size: int, dropped: int) -> None:
    """Take one coordinate out of a factor, by rotating its row into the rows below."""
    spare = at(U, dropped * line)
    for i in range(dropped):
        U[i * line + dropped] = 0
    for i in range(dropped + 1, size):
        row = at(U, i * line)
        inverse = (row[i] * row[i] + spare[i] * spare[i]) ** -0.5
        cosine, sine = row[i] * inverse, spare[i] * inverse
        for j in range(i, size):
            row[j], spare[j] = cosine * row[j] + sine * spare[j], cosine * spare[j] - sine * row[j]
        spare[i] = 0
    spare[dropped] = 1


@kernel
def descend_support(
    _: int,
    __: int,
    groups: Groups,
    matrix: Reals,
    n_entries: int,
    line: int,
    slopes: Reals,
    work: Reals,
) -> float:
    """Newton steps on groups that are nonzero or free. Returns the gain.

    A group that reaches zero stays there: coordinate descent would revive it, and zigzag.
    `work` has `WORK_ROWS` and one for each value of x. Its row `LOST` starts at zero, and gains the
    part of each move that x is too coarse to hold.
    """
    values, n_groups, width, places, weights = groups
    size = n_groups * width
    step, move, bends, change = work, at(work, line), at(work, 2 * line), at(work, 3 * line)
    U, gained, steps_left = at(work, (LOST + 1) * line), 0.0, _GROUP_STEPS
    is_stale, previous = True, 1e300
    while steps_left > 0:
        for g in range(n_groups):
            norm = dot(at(values, g * width), at(values, g * width), width) ** 0.5
            for a in range(g * width, (g + 1) * width):
                bends[a] = weights[g] / norm if norm > 0 else 0.0
                is_dropped = norm == 0 and weights[g] > 0
                step[a] = 0.0 if is_dropped else -slopes[places[a]] - bends[a] * values[a]
        if is_stale:
            _factor_support(matrix, line, places, size, width, values, bends, U)
        for a in range(size):
            if bends[a] == 0 and weights[a // width] > 0 and (is_stale or U[a * line + a] != 1):
                _delete(U, line, size, a)
        solve_upper(U, line, size, step)
        length, blocking = 1.0, -1
        for g in range(n_groups):
            here = at(values, g * width)
            inward, square = -dot(here, at(step, g * width), width), dot(here, here, width)
            if weights[g] > 0 and inward * length > square:
                length, blocking = square / inward, g
        # If a group would pass zero, first try longer steps that stop each such group there.
        shortest, length = length, 1.0
        for _trial in range(40):
            clear(change, n_entries)
            for g in range(n_groups):
                here = at(values, g * width)
                is_past = -length * dot(here, at(step, g * width), width) >= dot(here, here, width)
                is_dropped = g == blocking or (weights[g] > 0 and is_past)
                for a in range(g * width, (g + 1) * width):
                    move[a] = -values[a] if is_dropped else length * step[a]
                    if move[a] != 0:
                        add_multiple(change, move[a], at(matrix, places[a] * line), n_entries)
            gain = 0.0
            for g in range(n_groups):
                before, after, growth = 0.0, 0.0, 0.0
                for a in range(g * width, (g + 1) * width):
                    gain -= move[a] * (slopes[places[a]] + change[places[a]] / 2)
                    before += values[a] * values[a]
                    after += (values[a] + move[a]) * (values[a] + move[a])
                    growth += move[a] * (2 * values[a] + move[a])
                gain -= weights[g] * growth / (before**0.5 + after**0.5 + 1e-300)
            if gain > 0 or (width == 1 and length == shortest):
                break
            if length > shortest:
                length = length / 4 if _trial < 2 and length / 4 > shortest else shortest
            else:
                length, blocking = length / 2, -1
        if not (gain > 0 or (width == 1 and blocking >= 0)):
            break
        gained += abs(gain) + 1e-300
        add_multiple(slopes, 1.0, change, n_entries)
        for a in range(size):
            work[LOST * line + a] += move[a] - ((values[a] + move[a]) - values[a])
            values[a] += move[a]
        if blocking < 0:
            steps_left = 0 if width == 1 or gain < 1e-12 * gained else steps_left - 1
            is_stale, previous = length < 1 or gain > _QUICK * previous, gain
        else:
            is_stale, previous = False, 1e300
    return gained
