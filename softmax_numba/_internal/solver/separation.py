"""Decides whether a maximum-likelihood estimate exists.

It does not exactly when some direction v separates the classes (Albert and Anderson, 1984): under
v, no row scores another class above its own, and some row scores its own above another.

The last means of finding one is a linear programme. A row's margin is its own class's score less
the best score of any class. Maximise the total margin, with no margin below zero (Konis, 2007).
There is a constraint for each row and class, but only those that a trial direction breaks are used.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import listing
from ..jit.threads import batches, interruptibly
from ..rows.basis import Basis
from ..rows.rows import Rows
from ..types import Array
from .loop import Solver
from .methods import EXACT_HESSIAN, Method
from .objective import Objective, Point
from .proof import Goal
from .tuning import CRAWL, MAX_FACTOR_SIZE

_RULED_OUT = -100.0  # an offset that leaves a class no probability, and so no curvature
_BATCH_VALUES = 1 << 17
_AT_ONCE = 300  # the constraints or parameters to take on, where all would cost too much
_TIE = 1e-8  # a margin this small, for scores of size one, counts as zero
_ROW_TIE = 1e-7  # the same, relative to what a row's own margin adds up
# The columns of a table of broken rows. The row's terms follow them.
_MARGIN, _OWN_CLASS, _RIVAL_CLASS, _FIRST_TERM = range(4)
# A search's limits. A step of the simplex method costs about constraints x variables.
_MOST_ROUNDS = 50
_MOST_SIMPLEX_WORK = 4e9  # a few seconds
_STEPS_TO_SET_UP = 50
_OUT_OF_STEPS = 1  # SciPy's status


class _UndecidedError(Exception):
    """The search has neither found a direction nor ruled one out. The message says why."""


class Separation(NamedTuple):
    direction: Array  # shaped like theta
    is_complete: bool = False  # no row is left tied

    def describe(self, classes: Array, feature_names: list[str]) -> str:
        """Return a sentence that names the classes and the columns."""
        relative = self.direction - self.direction[:, :1]
        relative = np.round(relative / np.abs(relative).max(), 5)
        moving = [name for name, row in zip(feature_names, relative, strict=False) if row.any()]
        # Classes that move together form a group. The largest group is "the others".
        _, group, sizes = np.unique(relative, axis=1, return_inverse=True, return_counts=True)
        apart = classes[group.ravel() != sizes.argmax()]
        if sizes.max() == 1:
            how = "completely separated" if self.is_complete else "separated"
            who = f"Classes {listing(classes)} are {how}"
        elif len(apart) == 1:
            who = f"Class {listing(apart)} is separated from the others"
        else:
            who = f"Classes {listing(apart)} are separated from the others"
        return f"{who} by {listing(moving)}, so no maximum-likelihood estimate exists."


class Finding(NamedTuple):
    """What the test for separation found. With neither field, the classes overlap."""

    separation: Separation | None = None
    doubt: str = ""  # why the question stays open, if it does


def floor_of(objective: Objective) -> float:
    """Return a loss so low that every row is classified rightly: complete separation."""
    head_start = 0.0
    if objective.summary.has_offset:
        head_start = objective.data.total(_widest_offset, combine=max)
    return 1e-3 * objective.summary.lightest * math.exp(-head_start)


def _widest_offset(rows: Rows) -> float:
    assert rows.offset is not None
    return np.ptp(rows.offset, axis=1).max(initial=0)


def find_separation(objective: Objective, point: Point) -> Finding:
    """Examine the end of an unpenalised fit. The cheapest tests come first."""
    if objective.basis.n_columns == 0:
        return Finding()
    if found := find_separating_columns(objective):
        return Finding(found)
    if point.value < floor_of(objective) and _holds_on_every_row(objective, point.theta):
        return Finding(Separation(point.theta, is_complete=True))
    if point.theta.size > MAX_FACTOR_SIZE:
        return _among_flattest_columns(objective, point.theta)
    try:
        direction = _among_all_directions(objective, point)
    except _UndecidedError as error:
        return Finding(doubt=str(error))
    return Finding(None if direction is None else Separation(direction))


def find_separation_by(objective: Objective, terms: Array) -> Finding:
    """Find whether these terms alone, which include any intercept, separate the classes."""
    part = objective.restricted(terms)
    finding = find_separation(part, _near_optimum(part, part.start(), 1e-8))
    if finding.separation is None:
        return finding
    direction = np.zeros(objective.shape)
    direction[terms] = finding.separation.direction
    return Finding(finding.separation._replace(direction=direction))


def find_separating_columns(objective: Objective) -> Separation | None:
    """Find, with no fit, columns with a value that no class straddles: a level lacking a class."""
    basis = objective.basis
    highs, negated_lows = objective.data.total(_extremes, combine=_larger)
    is_constant = (objective.summary.spread == 0) & basis.has_intercept  # but for rounding error
    for sign, high, low in (1, highs, -negated_lows), (-1, negated_lows, -highs):
        cut = high.min(axis=0) * basis.has_intercept
        is_below = high <= cut  # (classes, columns)
        is_unstraddled = (is_below | (low >= cut)).all(axis=0)
        is_below &= is_unstraddled & ~is_below.all(axis=0) & ~is_constant
        if is_below.any():  # the other sign would name the other level of a pair too
            direction = np.zeros(objective.shape)
            direction[: len(cut)] = -sign * is_below.T
            direction[len(cut) :] = is_below @ ((cut - sign * basis.shift) * basis.scale)
            is_complete = len(high) == 2 and bool((high < low[::-1])[is_below].any())
            return Separation(direction, is_complete)
    return None


def _larger(left: Array, right: Array) -> Array:
    return np.maximum(left, right)


def _extremes(rows: Rows) -> Array:
    """Return the largest x, and the largest -x, by class and column."""
    n_rows, n_columns = rows.X.shape
    extremes = np.full((2, rows.targets.n_classes, n_columns), -np.inf)
    highs, negated_lows = extremes
    for start, stop in batches(n_rows, _BATCH_VALUES * n_rows / (rows.X.size + 1)):
        # A column is read only until its classes overlap.
        undecided = np.flatnonzero(highs.min(axis=0) + negated_lows.min(axis=0) <= 0)
        if len(undecided) == 0:
            break
        part = rows.take(slice(start, stop)).columns(undecided)
        is_own = part.targets.probabilities().T * part.weights > 0
        for k in np.flatnonzero(is_own.any(axis=1)):
            own_rows = part.X[is_own[k]]
            for known, X in (highs[k], own_rows), (negated_lows[k], -own_rows):
                largest = X.max(axis=0) if isinstance(X, np.ndarray) else X.max(axis=0).toarray()
                known[undecided] = np.maximum(known[undecided], largest.ravel())
    return extremes


def _among_flattest_columns(objective: Objective, theta: Array) -> Finding:
    """Of a model too large to examine whole, try the columns that have lost most curvature."""
    d = objective.basis.n_columns
    K = theta.shape[1]
    now = objective.moments(theta)[1, :d]
    at_zero = objective.moments(np.zeros_like(theta))[1, :d]
    share_left = np.where(at_zero > 0, now / np.maximum(at_zero, 1e-300), np.inf).min(axis=1)
    flattest = np.argsort(share_left)[: 1 + _AT_ONCE // K]
    terms = np.append(np.sort(flattest), np.arange(d, len(theta)))
    return find_separation_by(objective, terms) if len(terms) * K <= MAX_FACTOR_SIZE else Finding()


def _among_all_directions(objective: Objective, point: Point) -> Array | None:
    """Rule separation out by the curvature at the fit, or else search the flat directions."""
    gram = objective.gram()
    size = np.linalg.norm(gram)
    # Any intercept is the first pivot, lest a factor be named for doing its work.
    priority = np.append(np.ones(len(gram) - 1), 2.0)
    whiten, _ = _whitening(gram * np.outer(priority, priority), 1e-13 * size)
    whiten = priority[:, None] * whiten
    if whiten.shape[1] <= objective.basis.has_intercept:
        return None
    noise = 1e-15 * size * (whiten**2).sum(axis=0).max() + 1e-10  # in the whitened Hessian

    possible = np.eye(whiten.shape[1] * (objective.shape[1] - 1))
    if objective.summary.has_soft_labels:
        # A separating direction keeps each row's own classes tied. That often leaves none.
        own_classes = replace(objective, data=objective.data.map(_among_own_classes))
        possible = _flat_directions(own_classes, whiten, noise)
        if possible.size == 0:
            return None

    if _flatness(objective, point, whiten, noise) is None:
        return None
    # Partial curvature stalls on separation, so look again after steps with the exact one.
    point = _near_optimum(objective, point.theta, 1e-12, EXACT_HESSIAN)
    flatness = _flatness(objective, point, whiten, noise)
    if flatness is None:
        return None

    # A separating direction should keep each row tied with the classes that the fit has not beaten.
    ties = objective.data.map(_with_ties, objective.basis, point.theta, math.log(flatness) / 2)
    likely = _flat_directions(replace(objective, data=ties), whiten, noise)
    heading = ((point.theta[:, 1:] - point.theta[:, :1]).T @ gram @ whiten).ravel()
    to_unit_scores = whiten * math.sqrt(objective.summary.weight)
    with suppress(_UndecidedError):  # the larger space holds this one
        direction = _search_space(objective, to_unit_scores, heading, likely)
        if direction is not None:
            return direction
    return _search_space(objective, to_unit_scores, heading, possible)


def _flatness(objective: Objective, point: Point, whiten: Array, noise: float) -> float | None:
    """Return the most curvature that a separating direction could have, or None if all have more.

    A separating v has v'Hv <= (largest margin) |g'v|, and in whitened terms the largest margin is
    at most |v| sqrt(2 / lightest weight). So its curvature is at most 2 g'H^-1 g / lightest weight.
    """
    from scipy.linalg import lapack

    hessian = _whitened_hessian(objective, point.theta, whiten)
    slopes = (point.gradient[:, 1:].T @ whiten).ravel()
    identity = np.eye(len(slopes))
    _, step, is_singular = lapack.dposv(hessian + 1e-15 * identity, slopes)
    flatness = 1.0
    if not is_singular:
        twice_the_bound = 4 * slopes @ step / objective.summary.lightest
        flatness = min(max(twice_the_bound, noise), 1.0)
    _, has_flatter_direction = lapack.dpotrf(hessian - flatness * identity)
    return flatness if has_flatter_direction else None


def _near_optimum(
    objective: Objective, theta: Array, tol: float, method: Method | None = None
) -> Point:
    goal = Goal(tol, 3 * CRAWL if method else 1000, floor_of(objective), pauses=True, method=method)
    return Solver().minimise(objective, theta, goal).point


def _whitened_hessian(objective: Objective, theta: Array, whiten: Array) -> Array:
    """Return the Hessian over [class, whitened term] flattened, with class 0 held still."""
    by_classes = objective.hessian(theta)[1:, :, 1:].transpose(0, 2, 1, 3)
    blocks = whiten.T @ by_classes @ whiten
    return blocks.transpose(0, 2, 1, 3).reshape(len(blocks) * whiten.shape[1], -1)


def _whitening(matrix: Array, tol: float) -> tuple[Array, Array]:
    """Return W with W' matrix W = I, on independent rows, and the other rows' unit vectors."""
    from scipy.linalg import lapack, solve_triangular

    upper, pivots, rank, _ = lapack.dpstrf(matrix, tol)
    if matrix.max() <= tol:
        rank = 0  # LAPACK takes the first pivot, however small
    independent, others = np.hsplit(np.eye(len(matrix))[:, pivots - 1], [rank])
    if rank == 0:
        return independent, others
    return solve_triangular(upper[:rank, :rank], independent.T, "T").T, others


def _flat_directions(objective: Objective, whiten: Array, noise: float) -> Array:
    """Return an orthonormal basis of the directions, in whitened terms, that are flat at zero."""
    hessian = _whitened_hessian(objective, np.zeros(objective.shape), whiten)
    curved, others = _whitening(hessian, noise)
    flat = others - curved @ (curved.T @ (hessian @ others))
    return np.linalg.qr(flat)[0]


def _among_own_classes(rows: Rows) -> Rows:
    """Rule out, in each row, the classes that have no share of its label."""
    is_foreign = rows.targets.probabilities() == 0
    return replace(rows, offset=np.ascontiguousarray(_RULED_OUT * is_foreign))


def _with_ties(rows: Rows, basis: Basis, theta: Array, least_lead: float) -> Rows:
    """Rule out, in each row, the classes whose score less the row's own is below `least_lead`."""
    coefficients = basis.to_user_units(theta)
    scores = rows.X @ coefficients[:-1] + coefficients[-1]
    own = np.where(rows.targets.probabilities() > 0, scores, np.inf).min(axis=1, keepdims=True)
    is_beaten = scores - own < least_lead
    return replace(rows, offset=np.ascontiguousarray(_RULED_OUT * is_beaten))


# The linear programme.


def _search_space(
    objective: Objective, whiten: Array, heading: Array, space: Array
) -> Array | None:
    """Return a separating direction, shaped like theta, or None if `space` holds none.

    The columns of `space` are directions in whitened terms, with class 0 held still. `heading` is
    where the fit was going, in the same terms. It is tried first. Raise _UndecidedError if
    the work runs out, or the linear programme fails.
    """
    from scipy.optimize import linprog

    if space.shape[1] == 0:
        return None
    costs = _total_margin_costs(objective, whiten) @ space
    costs /= np.abs(costs).max(initial=1e-300)
    mix = heading @ space  # how much of each column of `space` to take
    mix /= np.linalg.norm(mix) or 1.0
    constraints = [np.zeros_like(mix)]
    slack = _TIE / 10
    work_left = _MOST_SIMPLEX_WORK
    for _ in range(_MOST_ROUNDS):
        by_class = whiten @ (space @ mix).reshape(-1, whiten.shape[1]).T
        direction = np.insert(by_class, 0, 0, axis=1)
        broken = _broken(objective, direction)
        if len(broken) == 0 and mix.any():
            return direction if _holds_on_every_row(objective, direction) else None
        constraints += list(_rival_leads(broken, whiten, objective.shape[1]) @ space)
        step_work = len(constraints) * len(mix)
        most_steps = min(int(work_left / step_work), 20 * (len(constraints) + len(mix)))
        if work_left < _STEPS_TO_SET_UP * step_work:
            break
        options = {"primal_feasibility_tolerance": slack, "maxiter": most_steps}
        limits = [slack] * len(constraints)
        solve = partial(linprog, costs, constraints, limits, bounds=(-1, 1), options=options)
        solved = interruptibly(solve)
        if solved.status == _OUT_OF_STEPS:
            break
        if not solved.success:
            raise _UndecidedError(f"its linear programme failed: {solved.message.rstrip('.')}")
        work_left -= (solved.nit + _STEPS_TO_SET_UP) * step_work
        mix = solved.x
        # A true direction can be stretched until it meets the box, and so gains a real margin.
        if np.abs(mix).max() <= 0.5 or solved.fun >= -1e-6:
            return None
    raise _UndecidedError("its linear programme reached its limit of work")


def _holds_on_every_row(objective: Objective, direction: Array) -> bool:
    """Return whether no row prefers a rival, judging ties by each row's own size.

    Where ties are absolute, one huge cell makes the rest of its column look tied.
    """
    if len(_broken(objective, direction, is_relative=True)) == 0:
        return True
    spans = np.ptp(direction, axis=1, keepdims=True)
    without_noise = np.where(spans > _ROW_TIE * np.abs(direction).max(), direction, 0.0)
    return len(_broken(objective, without_noise, is_relative=True)) == 0


def _total_margin_costs(objective: Objective, whiten: Array) -> Array:
    """Return the gradient at zero, which falls along any direction that raises the total margin."""
    without_offset = replace(objective, data=objective.data.map(partial(replace, offset=None)))
    gradient = without_offset.evaluate(np.zeros(objective.shape)).gradient
    return (gradient[:, 1:].T @ whiten).ravel()


def _rival_leads(broken: Array, whiten: Array, n_classes: int) -> Array:
    """Return, for each broken row, its rival's lead as a linear function of a direction."""
    indicators = np.eye(n_classes)[:, 1:]
    own = indicators[broken[:, _OWN_CLASS].astype(int)]
    rival = indicators[broken[:, _RIVAL_CLASS].astype(int)]
    terms = broken[:, _FIRST_TERM:] @ whiten
    leads = (rival - own)[:, :, None] * terms[:, None]
    return leads.reshape(len(broken), (n_classes - 1) * whiten.shape[1])


def _broken(objective: Objective, direction: Array, is_relative: bool = False) -> Array:
    """Return a table of the rows that most prefer a rival class."""
    relative = direction - direction[:, :1]
    return objective.data.total(
        _broken_rows, objective.basis, relative, is_relative, combine=_worst
    )


def _broken_rows(rows: Rows, basis: Basis, direction: Array, is_relative: bool) -> Array:
    found = np.empty((0, _FIRST_TERM + len(direction)))
    for terms, _, targets, weights in rows.slabs(basis, direction, sum(direction.shape)):
        scores = terms @ direction  # without any offset
        own = np.where(targets * weights[:, None] > 0, scores, np.inf)
        margins = own.min(axis=1) - scores.max(axis=1)
        tie = _ROW_TIE * np.abs(terms) @ np.ptp(direction, axis=1) if is_relative else _TIE
        table = np.column_stack([margins, own.argmin(axis=1), scores.argmax(axis=1), terms])
        found = _worst(found, table[margins < -tie])
    return found


def _worst(left: Array, right: Array) -> Array:
    both = np.vstack([left, right])
    _, order = np.unique(both[:, _MARGIN], return_index=True)  # equal ones are mostly repeats
    return both[order[:_AT_ONCE]]
