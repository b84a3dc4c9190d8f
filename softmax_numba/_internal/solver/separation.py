"""Decides whether a maximum-likelihood estimate exists.

It does not exactly when some direction v separates the classes (Albert and Anderson, 1984): under
v, no row scores another class above its own, and some row scores its own above another.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.basis import Basis
from ..data.batches import batches
from ..data.rows import Rows
from ..errors import listing
from ..machine.threads import interruptibly
from ..types import Array
from .minimise import Goal, Solver
from .objective import Objective, Point
from .tuning import MAX_FACTOR_SIZE

_TIE = 1e-8  # a margin this small, for scores of size one, counts as zero
_ROW_TIE = 1e-7  # the same, relative to what a row's own margin adds up
_AT_ONCE = 300  # the constraints or parameters to take on, where all would cost too much


class Separation(NamedTuple):
    direction: Array  # shaped like theta
    is_complete: bool = False

    def describe(self, classes: Array, feature_names: list[str]) -> str:
        relative = self.direction - self.direction[:, :1]
        relative = np.round(relative / np.abs(relative).max(), 5)
        moving = [name for name, row in zip(feature_names, relative, strict=False) if row.any()]
        _, group, sizes = np.unique(relative, axis=1, return_inverse=True, return_counts=True)
        apart = classes[group.ravel() != sizes.argmax()]
        who = f"Classes {listing(classes)} are {'completely ' * self.is_complete}separated"
        if sizes.max() > 1:
            verb = "Class {} is" if len(apart) == 1 else "Classes {} are"
            who = f"{verb.format(listing(apart))} separated from the others"
        return f"{who} by {listing(moving)}, so no maximum-likelihood estimate exists."


def floor_of(objective: Objective) -> float:
    """A loss this low means that every row is classified rightly: complete separation."""
    head_start = 0.0
    if objective.summary.has_offset:
        head_start = objective.data.total(lambda r: np.ptp(r.offset, 1).max(initial=0), combine=max)
    return 1e-3 * objective.summary.lightest * math.exp(-head_start)


def find_separation(objective: Objective, point: Point) -> Separation | None:
    """`point` is the end of an unpenalised fit. The cheapest tests come first."""
    from scipy.linalg import lapack

    if objective.basis.n_columns == 0:
        return None
    if found := find_separating_columns(objective):
        return found
    if point.value < floor_of(objective) and _holds_on_every_row(objective, point.theta):
        return Separation(point.theta, is_complete=True)
    if point.theta.size > MAX_FACTOR_SIZE:
        return _among_flattest_columns(objective, point.theta)
    # Any intercept is the first pivot, lest a factor be named for doing its work.
    gram, priority = objective.gram(), np.append(np.ones(len(point.theta) - 1), 2.0)
    size = np.linalg.norm(gram)
    whiten = priority[:, None] * _whitening(gram * np.outer(priority, priority), 1e-13 * size)[0]
    if whiten.shape[1] <= objective.basis.has_intercept:
        return None
    noise = 1e-15 * size * (whiten**2).sum(axis=0).max() + 1e-10  # in the whitened Hessian
    possible = np.eye(whiten.shape[1] * (objective.shape[1] - 1))
    if objective.summary.has_soft_labels:
        # A separating direction keeps each row's own classes tied. That often leaves none.
        own_classes = replace(objective, data=objective.data.map(_among_own_classes))
        possible = _flat_directions(own_classes, whiten, noise)
        if not possible.size:
            return None
    for attempt in range(2):
        if attempt:  # with exact curvature at any cost, as partial curvature stalls on separation
            point = _near_optimum(objective, point.theta, 1e-12, exactly=True)
        hessian = _whitened_hessian(objective, point.theta, whiten)
        slopes = (point.gradient[:, 1:].T @ whiten).ravel()
        # A separating v has v'Hv <= (largest margin) |g'v|, and in whitened terms the largest
        # margin is at most |v| sqrt(2 / lightest weight). So its curvature is at most `flat` / 2.
        step, failed = lapack.dposv(hessian + 1e-15 * np.eye(len(slopes)), slopes)[1:]
        flat = 1.0 if failed else max(4 * slopes @ step / objective.summary.lightest, noise)
        if not lapack.dpotrf(hessian - min(flat, 1.0) * np.eye(len(slopes)))[1]:
            return None
    # A separating direction should keep each row tied with the classes that the fit has not beaten.
    ties = objective.data.map(_with_ties, objective.basis, point.theta, math.log(min(flat, 1)) / 2)
    space = _flat_directions(replace(objective, data=ties), whiten, noise)
    heading = ((point.theta[:, 1:] - point.theta[:, :1]).T @ gram @ whiten).ravel()
    search = partial(_search, objective, whiten * math.sqrt(objective.summary.weight), heading)
    return search(space) or search(possible)


def find_separating_columns(objective: Objective) -> Separation | None:
    """Without a fit: columns with a value that no class straddles, like a level lacking a class."""
    basis, direction = objective.basis, np.zeros(objective.shape)
    highs, negated_lows = objective.data.total(_extremes, combine=lambda a, b: np.maximum(a, b))
    for sign, high, low in (1, highs, -negated_lows), (-1, negated_lows, -highs):
        cut = high.min(axis=0) * basis.has_intercept
        below = high <= cut
        below &= (below | (low >= cut)).all(axis=0) & ~below.all(axis=0)
        if below.any():  # the other sign would name the other level of a pair too
            direction[: len(cut)] = -sign * below.T
            direction[len(cut) :] = below @ ((cut - sign * basis.shift) * basis.scale)
            return Separation(direction, len(high) == 2 and bool((high < low[::-1])[below].any()))
    return None


def find_separation_by(objective: Objective, terms: Array) -> Separation | None:
    """Whether these terms alone, which include any intercept, separate the classes."""
    part, direction = objective.restricted(terms), np.zeros(objective.shape)
    if found := find_separation(part, _near_optimum(part, part.start(), 1e-8)):
        direction[terms] = found.direction
    return found and found._replace(direction=direction)


def _extremes(rows: Rows) -> Array:
    """The largest x and -x by class and column. A column is read only until its classes overlap."""
    extremes, n = np.full((2, rows.targets.n_classes, rows.X.shape[1]), -np.inf), len(rows.weights)
    for start, stop in batches(n, 2**17 * n / (rows.X.size + 1)):
        if len(columns := np.flatnonzero(extremes.min(axis=1).sum(axis=0) <= 0)):
            part = rows.take(slice(start, stop)).columns(columns)
            is_own = part.targets.probabilities().T * part.weights > 0
            for k in np.flatnonzero(is_own.any(axis=1)):
                for known, X in zip(
                    extremes[:, k], (part.X[is_own[k]], -part.X[is_own[k]]), strict=True
                ):
                    high = X.max(axis=0) if isinstance(X, np.ndarray) else X.max(axis=0).toarray()
                    known[columns] = np.maximum(known[columns], high.ravel())
    return extremes


def _near_optimum(objective: Objective, theta: Array, tol: float, exactly: bool = False) -> Point:
    goal = Goal(tol, 1000, floor_of(objective), is_hopeless=lambda _: True, always_exact=exactly)
    return Solver().minimise(objective, theta, goal).point


def _among_flattest_columns(objective: Objective, theta: Array) -> Separation | None:
    """Of a model too large to examine whole, those that have lost most curvature in some class."""
    d, K = objective.basis.n_columns, theta.shape[1]
    now, at_zero = objective.moments(theta)[1, :d], objective.moments(0 * theta)[1, :d]
    left = np.where(at_zero > 0, now / np.maximum(at_zero, 1e-300), np.inf).min(axis=1)
    terms = np.append(np.sort(np.argsort(left)[: 1 + _AT_ONCE // K]), np.arange(d, len(theta)))
    return find_separation_by(objective, terms) if len(terms) * K <= MAX_FACTOR_SIZE else None


def _whitened_hessian(objective: Objective, theta: Array, whiten: Array) -> Array:
    """With class 0 held still."""
    blocks = whiten.T @ objective.hessian(theta)[1:, :, 1:].transpose(0, 2, 1, 3) @ whiten
    return blocks.transpose(0, 2, 1, 3).reshape(len(blocks) * whiten.shape[1], -1)


def _whitening(matrix: Array, tol: float) -> tuple[Array, Array]:
    """W with W' matrix W = I, on independent rows alone, and the other rows' unit vectors."""
    from scipy.linalg import lapack, solve_triangular

    upper, pivots, rank, _ = lapack.dpstrf(matrix, tol)
    rank *= matrix.max() > tol  # LAPACK takes the first pivot, however small
    kept, others = np.hsplit(np.eye(len(matrix))[:, pivots - 1], [rank])
    return solve_triangular(upper[:rank, :rank], kept.T, "T").T if rank else kept, others


def _flat_directions(objective: Objective, whiten: Array, noise: float) -> Array:
    """An orthonormal basis of the directions without curvature at theta = 0, in whitened terms."""
    hessian = _whitened_hessian(objective, np.zeros(objective.shape), whiten)
    firm, idle = _whitening(hessian, noise)
    return np.linalg.qr(idle - firm @ (firm.T @ (hessian @ idle)))[0]


def _among_own_classes(rows: Rows) -> Rows:
    """An offset leaves no curvature for a class that has no share of the row's label."""
    is_foreign = rows.targets.probabilities() == 0
    return replace(rows, offset=np.ascontiguousarray(-100.0 * is_foreign))


def _with_ties(rows: Rows, basis: Basis, theta: Array, least: float) -> Rows:
    """An offset leaves no curvature for a class that trails the row's own by over `-least`."""
    scores = rows.X @ (user := basis.to_user_units(theta))[:-1] + user[-1]
    own = np.where(rows.targets.probabilities() > 0, scores, np.inf).min(axis=1, keepdims=True)
    return replace(rows, offset=np.ascontiguousarray(-100.0 * (scores - own < least)))


def _search(objective: Objective, whiten: Array, heading: Array, space: Array) -> Separation | None:
    """Tries the fit's heading within `space`, then the direction with the largest total margin.

    That linear programme has a constraint for each row and class, but takes on only broken ones.
    """
    from scipy.optimize import linprog

    plain = replace(objective, data=objective.data.map(partial(replace, offset=None)))
    costs = (plain.evaluate(np.zeros(objective.shape)).gradient[:, 1:].T @ whiten).ravel() @ space
    costs /= np.abs(costs).max(initial=1e-300)
    mix = heading @ space / (np.linalg.norm(heading @ space) or 1.0)
    constraints, solved = [0 * mix], None
    solve = partial(linprog, bounds=(-1, 1), options={"primal_feasibility_tolerance": _TIE / 10})
    # A true direction can be stretched until it meets the box, and so gains a real margin.
    while len(mix) and (not solved or (np.abs(mix).max() > 0.5 and solved.fun < -1e-6)):
        direction = np.insert(whiten @ (space @ mix).reshape(-1, whiten.shape[1]).T, 0, 0, axis=1)
        broken = _broken(objective, direction)
        if not len(broken) and (solved or mix.any()):
            return Separation(direction) if _holds_on_every_row(objective, direction) else None
        own, rival = np.eye(objective.shape[1])[broken[:, 1:3].T.astype(int), 1:]
        leads = (rival - own)[:, :, None] * (broken[:, 3:] @ whiten)[:, None]
        constraints += list(leads.reshape(-1, len(space)) @ space)
        solved = interruptibly(partial(solve, costs, constraints, [_TIE / 10] * len(constraints)))
        if (mix := solved.x) is None:
            raise ArithmeticError(f"The test for separation failed: {solved.message}")
    return None


def _holds_on_every_row(objective: Objective, direction: Array) -> bool:
    """Where ties are absolute, one huge cell makes the rest of its column look tied."""
    spans = np.ptp(direction, axis=1, keepdims=True)
    cleaned = direction * (spans > _ROW_TIE * np.abs(direction).max())
    return any(not len(_broken(objective, v, is_relative=True)) for v in (direction, cleaned))


def _broken(objective: Objective, direction: Array, is_relative: bool = False) -> Array:
    """The rows that most prefer a rival class, as [margin, own class, rival class, terms...]."""
    arguments = objective.basis, direction - direction[:, :1], is_relative
    return objective.data.total(_broken_rows, *arguments, combine=_worst)


def _broken_rows(rows: Rows, basis: Basis, direction: Array, is_relative: bool) -> Array:
    found = np.empty((0, len(direction) + 3))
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
    _, order = np.unique(both[:, 0], return_index=True)  # equal margins are mostly repeated rows
    return both[order[:_AT_ONCE]]
