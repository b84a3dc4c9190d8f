"""Search directions for a smooth objective: L-BFGS, starting from real curvature."""

import numpy as np

from ..core.algebra import combine, inner, plus, products
from ..types import Array
from . import tuning
from .curvature import Curvature
from .objective import Objective, Point
from .support import Site


def history_length(n_parameters: int) -> int:
    return tuning.SHORT_HISTORY if n_parameters > tuning.LARGE_MODEL else tuning.HISTORY


class LBFGS:
    """The two-loop recursion in matrix form (Byrd, Nocedal and Schnabel, 1994).

    With steps S, gradient changes Y and inverse curvature H, R is the upper triangle of S Y^T in
    order of age. Only H Y is kept of Y, so an iteration solves with H once and reads the history
    twice. The history is a ring.
    """

    def __init__(self, curvature: Curvature, site: Site) -> None:
        objective, point, _, damping = site
        self._curvature = curvature
        curvature.factorise(objective.penalty.ridge + damping)
        self._point, self._solved = point, self._curvature.solve(point.gradient)
        self._count = 0
        self._scale = 1.0

    def direction(self, objective: Objective, point: Point) -> Array | None:
        if point is not self._point:
            self._move_to(point)
        if self._count == 0:
            return -self._solved
        used = min(self._count, len(self._products))
        inverse, slopes = self._inverse[:used, :used], self._slopes
        alpha = inverse @ slopes[::2]
        seen = self._scale * (self._bends[:used, :used] @ alpha - slopes[1::2])
        mix = np.empty(2 * used + 1)
        mix[0], mix[2::2] = -self._scale, self._scale * alpha
        mix[1::2] = -(self._products[:used] * alpha + seen) @ inverse
        return combine(mix, self._solved, self._history[: 2 * used])

    def learn(self, before: Point, after: Point, length: float) -> None:
        if self._count == 0:
            self._allocate(before.gradient)
        new, earlier = self._count % len(self._products), self._slopes
        step, solved_change = self._history[2 * new : 2 * new + 2].reshape(2, *after.theta.shape)
        solved = self._curvature.solve(after.gradient)
        change = plus(after.gradient, -1, before.gradient)
        product = inner(plus(after.theta, -1, before.theta, step), change)
        bend = inner(plus(solved, -1, self._solved, solved_change), change)
        if not min(product, bend) > 1e-30 * after.value:  # rounding error has spoilt the history
            self._count = 0
            return
        self._count += 1
        self._move_to(after, solved)
        # Products with the gradient's change are the changes in the products with the gradient.
        differences = self._slopes[: len(earlier)] - earlier
        known = len(earlier) // 2
        self._inverse[new] = self._inverse[:, new] = 0
        self._inverse[:, new] = self._inverse[:, :known] @ differences[::2] / -product
        self._bends[new, :known] = self._bends[:known, new] = differences[1::2]
        self._inverse[new, new], self._bends[new, new] = 1 / product, bend
        self._products[new], self._scale = product, product / bend

    def _allocate(self, like: Array) -> None:
        length = history_length(like.size)
        self._history = np.empty((2 * length, like.size), like.dtype)  # each step, then its H y
        self._slopes = np.empty(0)  # the history's products with the gradient
        self._inverse = np.zeros((length, length))  # of R
        self._bends = np.zeros((length, length))  # Y H Y^T
        self._products = np.zeros(length)  # the diagonal of R

    def _move_to(self, point: Point, solved: Array | None = None) -> None:
        self._point = point
        self._solved = self._curvature.solve(point.gradient) if solved is None else solved
        if self._count:
            self._slopes = products(self._history[: 2 * self._count], point.gradient)
