"""The first step at a new penalty of a ridge's path, guessed from the fits before it.

The optimum is smooth in the logarithm of the penalty, so the guess follows the parabola through the
last three. A lasso's path has kinks, which only its own tangent sees.
"""

import math

from ..types import Array
from .line_search import Move
from .objective import Objective, Point


class Predictor:
    def __init__(self) -> None:
        self._optima: dict[float, Array] = {}  # by log penalty, oldest first

    def remember(self, optimum: Point) -> None:
        if optimum.penalty.is_smooth and optimum.penalty.has_ridge:
            place = _log_strength(optimum)
            others = [item for item in self._optima.items() if item[0] != place]
            self._optima = dict([*others[-2:], (place, optimum.theta)])

    def improve(self, objective: Objective, point: Point, tangent: Move) -> Move:
        """Return the move to the guess, or the solver's own if no guess leads down."""
        if len(self._optima) < 2:
            return tangent
        wanted = _log_strength(point)
        direction = -point.theta
        for place, theta in self._optima.items():  # Lagrange's formula
            others = [other for other in self._optima if other != place]
            weight = math.prod((wanted - other) / (place - other) for other in others)
            direction = direction + weight * theta
        move = Move.along(direction.astype(point.theta.dtype, copy=False), objective, point)
        return move if move.slope < 0 else tangent


def _log_strength(point: Point) -> float:
    return math.log(point.penalty.ridge.max())
