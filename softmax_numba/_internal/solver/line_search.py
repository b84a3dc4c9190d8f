"""How far to go along a direction."""

import math
from typing import NamedTuple, Self

from ..core.algebra import inner, plus
from ..types import Array
from . import tuning
from .objective import Objective, Point

_EASED = 0.9  # Wolfe's constant: the share of the first slope that may be left
_MOST_PROMISED = 10  # times the objective, that a first trial's slope may promise to gain


class Move(NamedTuple):
    """A direction, and what it promises."""

    direction: Array
    slope: float  # along it, with `lasso_change`
    lasso_change: float  # over the whole step
    estimated_gap: float  # half the Newton decrement, over the objective

    @classmethod
    def along(cls, direction: Array, objective: Objective, point: Point) -> Self:
        lasso_change = objective.penalty.lasso_change(point.theta, direction)
        slope = inner(point.gradient, direction) + lasso_change
        estimated_gap = max(abs(slope) / 2 / point.value, 1e-300)
        if not math.isfinite(estimated_gap):
            estimated_gap = 1.0
        return cls(direction, slope, lasso_change, estimated_gap)

    def slope_at(self, point: Point) -> float:
        return inner(point.gradient, self.direction) + self.lasso_change


class Step(NamedTuple):
    point: Point | None  # None if no length was lower enough
    length: float
    passes: int


def rounding_error(objective: Objective) -> float:
    """Return the relative error of the objective's value."""
    return 1e-7 if objective.is_float32 else 1e-13


def line_search(objective: Objective, start: Point, move: Move, trials: int = 30) -> Step:
    """Backtrack to a point that is lower enough, and where the slope has eased (Wolfe, 1969).

    Saturated probabilities make a flat stretch that ends in a wall. A step that stopped well short
    of the wall would teach the curvature nothing, and the next would hit it again.
    """
    # No objective falls below zero, so a step that promises far more came from saturated curvature.
    length = min(1.0, _MOST_PROMISED * start.value / (abs(move.slope) + 1e-300))
    best = Step(None, 0.0, 0)  # the longest that was lower enough
    too_far = 0.0  # the shortest that was not
    passes = 0
    while move.slope < 0 and passes < trials:
        passes += 1
        point = objective.evaluate(plus(start.theta, length, move.direction))
        if not _is_lower_enough(objective, start, point, move, length):
            too_far = length
        elif passes == 1 or move.slope_at(point) > _EASED * move.slope:
            return Step(point, length, passes)
        else:
            best = Step(point, length, passes)

        if best.point is None:
            length *= _shortening(point.value - start.value, move.slope * length)
        elif best.length > _EASED * too_far:
            break
        else:
            length = math.sqrt(best.length * too_far)
    return best._replace(passes=passes)


def _is_lower_enough(
    objective: Objective, start: Point, end: Point, move: Move, length: float
) -> bool:
    rise = end.value - start.value
    noise = 100 * rounding_error(objective) * start.value
    if -move.slope * length > noise:
        return rise <= tuning.SUFFICIENT * length * move.slope
    # Values this close are lost in rounding; slopes are not (Hager and Zhang, 2005).
    return rise <= noise and move.slope_at(end) <= -_EASED * move.slope


def _shortening(rise: float, promised_rise: float) -> float:
    """Return the share of a failed step to try next: near the bottom of the parabola through it."""
    if not math.isfinite(rise):
        return 1e-3
    if rise <= 0:
        return 0.5
    return min(0.5, max(0.1, -promised_rise / (2 * (rise - promised_rise))))
