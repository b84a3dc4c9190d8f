"""Decides whether a maximum-likelihood estimate exists.

It does not exactly when some direction v separates the classes (Albert and Anderson, 1984): under
v, no row scores another class above its own, and some row scores its own above another.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.basis import Basis
from .._data.rows import Rows
from .._errors import listing
from .._machine.threads import interruptibly
from .._types import Array
from .curvature import MAX_FACTOR_SIZE
from .minimise import Goal, Solver
from .objective import Objective, Point

_TIE = 1e-8  # a margin this small, for a direction of size one, counts as zero
_NEW_CONSTRAINTS = 300  # taken on in one round of the search
_MAX_ITER = 1000
_SLOW_EIGH = 500  # rows; a larger matrix would hold off Ctrl-C
_ROW_TIE = 1e-7  # the same as `_TIE`, relative to what a row's own margin adds up
_SUSPECT_PARAMETERS = 300  # examined when the whole model is too large to examine


class Separation(NamedTuple):
    direction: Array  # shaped like theta
    is_complete: bool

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
    head_start = (
        objective.data.total(_offset_range, combine=max) if objective.summary.has_offset else 0
    )
    return 1e-3 * objective.summary.lightest * math.exp(-head_start)


def find_separation(objective: Objective, point: Point) -> Separation | None:
    """`point` is the end of an unpenalised fit."""
    if objective.basis.n_columns == 0:
        return None
    if point.value < floor_of(objective) and _holds_on_every_row(objective, point.theta):
        return Separation(point.theta, is_complete=True)
    if point.theta.size > MAX_FACTOR_SIZE:
        suspects = _flattest_terms(objective, point.theta)
        is_smaller = len(suspects) * point.theta.shape[1] <= MAX_FACTOR_SIZE
        return find_separation_by(objective, suspects) if is_smaller else None
    sizes, axes = _eigh(objective.gram())
    independent = sizes > 1e-13 * sizes[-1]
    if not independent.any():
        return None
    whiten = axes[:, independent] / np.sqrt(sizes[independent])
    # Rounding error in the Hessian, as whitening magnifies it.
    noise = 1e-15 * sizes[-1] / sizes[independent][0] + 1e-10
    for attempt in range(2):
        if attempt:
            point = _near_optimum(objective, point.theta, 1e-12)
        white = _whitened(objective.hessian(point.theta), whiten)
        slopes = (point.gradient[:, 1:].T @ whiten).ravel()
        # A separating v has v'Hv <= (largest margin) |g'v|, and in whitened terms the largest
        # margin is at most |v| sqrt(2 / lightest weight). So its curvature is at most `flat` / 2.
        flat = max(4 * _decrement(white, slopes, 1e-15) / objective.summary.lightest, noise)
        if _decrement(white, slopes, -min(flat, 1.0)) < np.inf:
            return None
    curvatures, directions = _eigh(white)
    # Any separating direction lies very near the flat ones. Only the full search can rule one out.
    for count in sorted({int(np.count_nonzero(curvatures <= 1e3 * flat)), len(curvatures)}):
        space = np.zeros((count, *point.theta.shape))
        flattest = directions.T[:count].reshape(count, -1, whiten.shape[1])
        space[:, :, 1:] = whiten @ flattest.swapaxes(1, 2)
        direction = _search(objective, space * np.sqrt(objective.summary.weight))
        if direction is not None and _holds_on_every_row(objective, direction):
            return Separation(direction, is_complete=False)
    return None


def find_separation_by(objective: Objective, terms: Array) -> Separation | None:
    """Whether these terms alone, which include any intercept, separate the classes."""
    part = objective.restricted(terms)
    part = part.with_penalty(part.penalty.scaled(0))
    found = find_separation(part, _near_optimum(part, part.start(), 1e-8))
    if found is None:
        return None
    direction = np.zeros(objective.shape)
    direction[terms] = found.direction
    return found._replace(direction=direction)


def _near_optimum(objective: Objective, theta: Array, tol: float) -> Point:
    goal = Goal(tol, _MAX_ITER, floor_of(objective), is_hopeless=lambda _: True)
    return Solver().minimise(objective, theta, goal).point


def _eigh(matrix: Array) -> tuple[Array, Array]:
    job = partial(np.linalg.eigh, matrix)
    return interruptibly(job) if len(matrix) > _SLOW_EIGH else job()


def _decrement(hessian: Array, slopes: Array, rise: float) -> float:
    """g' (H + rise I)^-1 g, or infinity if that matrix is not positive definite."""
    from scipy.linalg import solve_triangular

    try:
        lower = np.linalg.cholesky(hessian + rise * np.eye(len(hessian)))
    except np.linalg.LinAlgError:
        return np.inf
    return float(np.sum(solve_triangular(lower, slopes, lower=True, check_finite=False) ** 2))


def _whitened(hessian: Array, whiten: Array) -> Array:
    """The Hessian over whitened terms, with class 0 held still."""
    size = (len(hessian) - 1) * whiten.shape[1]
    blocks = whiten.T @ hessian[1:, :, 1:].transpose(0, 2, 1, 3) @ whiten
    return blocks.transpose(0, 2, 1, 3).reshape(size, size)


def _flattest_terms(objective: Objective, theta: Array) -> Array:
    """The columns that have lost most of their curvature in some class, and any intercept."""
    d, K = objective.basis.n_columns, theta.shape[1]
    now, at_zero = objective.moments(theta)[1, :d], objective.moments(0 * theta)[1, :d]
    left = np.where(at_zero > 0, now / np.maximum(at_zero, 1e-300), np.inf).min(axis=1)
    flattest = np.argsort(left)[: max(1, _SUSPECT_PARAMETERS // K)]
    return np.append(np.sort(flattest), np.arange(d, len(theta)))


def _search(objective: Objective, space: Array) -> Array | None:
    """The mix of the directions in `space` with the largest total margin and no negative one.

    The linear programme has a constraint for each row and class. It starts with none, and takes
    on those that its answer breaks.
    """
    from scipy.optimize import linprog

    flat = space.reshape(len(space), -1)
    plain = replace(objective, data=objective.data.map(_without_offset))
    costs = flat @ plain.evaluate(np.zeros(objective.shape)).gradient.ravel()
    costs /= np.abs(costs).max() or 1.0
    constraints = np.zeros((1, len(space)))
    while True:
        limits = np.full(len(constraints), _TIE / 10)
        options = {"primal_feasibility_tolerance": _TIE / 10}
        result = linprog(costs, constraints, limits, bounds=(-1, 1), options=options)
        if result.x is None:
            raise ArithmeticError(f"The test for separation failed: {result.message}")
        # A true direction can be stretched until it meets the box, and so gains a real margin.
        if np.abs(result.x).max() < 0.5 or result.fun > -1e-6:
            return None
        direction: Array = np.tensordot(result.x, space, 1)
        broken = objective.data.total(_broken, objective.basis, direction, combine=_worst)
        if not len(broken):
            return direction
        own, rival = broken[:, 1].astype(int), broken[:, 2].astype(int)
        new = [
            (space[:, :, b] - space[:, :, a]) @ x
            for a, b, x in zip(own, rival, broken[:, 3:], strict=True)
        ]
        constraints = np.vstack([constraints, new])


def _offset_range(rows: Rows) -> float:
    return 0.0 if rows.offset is None else float(np.ptp(rows.offset, axis=1).max(initial=0))


def _without_offset(rows: Rows) -> Rows:
    return replace(rows, offset=None)


def _holds_on_every_row(objective: Objective, direction: Array) -> bool:
    """The search's ties are absolute, so one huge cell makes the rest of its column look tied."""
    size = np.abs(direction).max()
    relative = direction - direction[:, :1]
    cleaned = np.where(np.ptp(relative, axis=1, keepdims=True) > _ROW_TIE * size, relative, 0.0)
    return any(
        objective.data.total(_count_violations, objective.basis, candidate) == 0
        for candidate in (relative, cleaned)
    )


def _count_violations(rows: Rows, basis: Basis, direction: Array) -> int:
    count, spans = 0, np.ptp(direction, axis=1)
    for terms, _, targets, weights in rows.slabs(basis, direction, sum(direction.shape)):
        scores = terms @ direction
        own_scores = np.where(targets * weights[:, None] > 0, scores, np.inf).min(axis=1)
        count += int((scores.max(axis=1) - own_scores > _ROW_TIE * np.abs(terms) @ spans).sum())
    return count


def _broken(rows: Rows, basis: Basis, direction: Array) -> Array:
    """The rows that most prefer a rival class, as [margin, own class, rival class, terms...]."""
    found = np.empty((0, len(direction) + 3))
    for terms, _, targets, weights in rows.slabs(basis, direction, sum(direction.shape)):
        scores = terms @ direction  # without any offset
        is_own = targets * weights[:, None] > 0
        own_scores = np.where(is_own, scores, np.inf)
        margins = own_scores.min(axis=1) - scores.max(axis=1)
        table = np.column_stack([margins, own_scores.argmin(axis=1), scores.argmax(axis=1), terms])
        found = _worst(found, table[margins < -_TIE])
    return found


def _worst(left: Array, right: Array) -> Array:
    both = np.vstack([left, right])
    _, order = np.unique(both[:, 0], return_index=True)  # equal margins are mostly repeated rows
    return both[order[:_NEW_CONSTRAINTS]]
