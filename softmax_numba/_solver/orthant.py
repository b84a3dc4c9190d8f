"""Search directions for a large lasso whose zeros have settled, and which is therefore smooth.

A proof needs every entry's gradient to six digits. Proximal steps on a diagonal would crawl there.
Points here are packed: a row for each group that may move.
"""

import numpy as np

from .._types import Array
from .lbfgs import LBFGS
from .objective import Objective, Point
from .support import ClassSupports, GroupDiagonal


class OrthantLBFGS:
    """L-BFGS on some groups, none of which may pass through zero in a step. Others stay at zero."""

    def __init__(
        self, objective: Objective, point: Point, is_moving: Array, damping: Array
    ) -> None:
        penalty, K = objective.penalty, point.theta.shape[1]
        classes, terms = is_moving.T.nonzero()
        self._cells = terms[:, None] * K + (np.arange(K) if penalty.grouped else classes[:, None])
        self._thresholds, self._is_still = penalty.lasso[terms], ~is_moving
        self._latest = point, (packed := self._packed(point))
        self._curvature: ClassSupports | GroupDiagonal
        if objective.summary.is_sparse and not penalty.grouped:
            self._curvature = ClassSupports(objective, point.theta, terms, classes)
        else:
            diagonal = objective.moments(point.theta)[1].take(self._cells)
            self._curvature = GroupDiagonal(diagonal, packed.theta, self._thresholds)
        self._lbfgs = LBFGS(self._curvature, (penalty.ridge + damping)[terms], packed)
        self._first_zeros, self._age = _lengths(packed.theta) == 0, 0

    @property
    def is_spent(self) -> bool:
        is_changed = (self._first_zeros != (_lengths(self._latest[1].theta) == 0)).any()
        return self._lbfgs.is_spent or bool(is_changed and self._age >= self._curvature.life)

    def direction(self, objective: Objective, point: Point) -> Array | None:
        """None if a group that stays at zero needs to move."""
        penalty = objective.penalty
        if ((penalty.sizes(point.gradient) > penalty.lasso) & self._is_still).any():
            return None
        if point is not self._latest[0]:
            self._latest = point, self._packed(point)
        x, _, slopes = packed = self._latest[1]
        outward = np.where(_lengths(x) > 0, x, -slopes)  # zero for a group that should stay there
        is_free = self._thresholds == 0
        moves = self._curvature.confine(
            self._lbfgs.direction(objective, packed), x, outward, is_free
        )
        stays_out = np.einsum("gk,gk->g", x + moves, outward)[:, None] > 0
        step = np.zeros(point.theta.shape)
        step.put(self._cells, np.where(stays_out | is_free, moves, -x))
        return step

    def learn(self, objective: Objective, before: Point, after: Point) -> None:
        earlier, later = self._latest[1], self._packed(after)
        self._latest, self._age = (after, later), self._age + 1
        if np.array_equal(earlier.theta == 0, later.theta == 0):  # no kink was met
            self._lbfgs.learn(objective, earlier, later)

    def _packed(self, point: Point) -> Point:
        """The point on our groups, with the least subgradient of the whole objective."""
        x, slopes = point.theta.take(self._cells), point.gradient.take(self._cells)
        lengths, thresholds = _lengths(x), self._thresholds
        slopes *= np.where(lengths > 0, 1, np.fmax(1 - thresholds / _lengths(slopes), 0))
        slopes += x * (thresholds / np.where(lengths > 0, lengths, 1))
        return Point(x, point.value, slopes)


def _lengths(groups: Array) -> Array:
    return np.sqrt(np.einsum("gk,gk->g", groups, groups))[:, None]
