"""The first step at a new penalty of a path, guessed from the fits before it."""

import math
from collections.abc import Callable

import numpy as np

from ..types import Array
from . import tuning
from .line_search import Move
from .objective import Objective, Point


class Predictor:
    def __init__(self) -> None:
        self._optima: list[tuple[float, Array]] = []  # a ridge's latest, by log penalty
        self._tangent: tuple[Array, float] | None = None  # where a lasso's led, and its estimate

    def change_terms(self, moved: Callable[[Array], Array]) -> None:
        self._tangent = self._tangent and (moved(self._tangent[0]), self._tangent[1])

    def remember(self, point: Point) -> None:
        if point.penalty.is_smooth and point.penalty.has_ridge:
            place = _log_strength(point)
            others = [optimum for optimum in self._optima if optimum[0] != place]
            self._optima = [*others[-2:], (place, point.theta)]

    def improve(
        self, objective: Objective, point: Point, tangent: Move, spans_classes: bool
    ) -> Move:
        """At a new penalty, the solver's own direction is about the tangent to the path."""
        if objective.penalty.is_smooth:
            direction = self._extrapolated(point)
        else:
            direction = self._bent(point, tangent, spans_classes)
        move = tangent if direction is None else Move.along(direction, objective, point)
        return move if move.slope < 0 else tangent

    def _extrapolated(self, point: Point) -> Array | None:
        """A ridge's path is smooth in the log penalty: follow the last three fits' parabola."""
        if len(self._optima) < 2:
            return None
        place, places = _log_strength(point), [known for known, _ in self._optima]
        direction = -point.theta
        for known, theta in self._optima:
            weight = math.prod((place - x) / (known - x) for x in places if x != known)
            direction = direction + weight * theta
        return direction.astype(point.theta.dtype, copy=False)

    def _bent(self, point: Point, tangent: Move, spans_classes: bool) -> Array | None:
        """A lasso's path has kinks, which its tangent sees. Bend that as the last one was bent."""
        earlier, target = self._tangent, point.theta + tangent.direction
        self._tangent = target, tangent.estimate
        if earlier is None or not spans_classes:
            return None
        bend = (point.theta - earlier[0]) * min(1, tangent.estimate / earlier[1])  # less if shorter
        bend *= target * point.theta > 0
        most = tuning.MOST_BEND**2 * np.vdot(tangent.direction, tangent.direction)
        return tangent.direction + bend if np.vdot(bend, bend) <= most else None


def _log_strength(point: Point) -> float:
    return math.log(point.penalty.ridge.max())
