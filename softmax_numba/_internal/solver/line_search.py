"""How far to go along a direction."""

import math
from typing import NamedTuple

from ..core.algebra import inner, plus
from ..types import Array
from . import tuning
from .objective import Objective, Point

_EASED = 0.9  # Wolfe's constant: the share of the first slope that may be left
_MOST_PROMISED = 10  # times the objective, that a first trial's slope may promise to gain


class Move(NamedTuple):
    direction: Array
    slope: float  # along it, with `lasso_change`
    lasso_change: float  # over the whole step
    estimate: float  # of the relative gap: half the Newton decrement over the value

    @classmethod
    def along(cls, direction: Array, objective: Objective, point: Point) -> "Move":
        lasso_change = objective.penalty.lasso_change(point.theta, direction)
        slope = inner(point.gradient, direction) + lasso_change
        estimate = max(abs(slope) / 2 / point.value, 1e-300)
        return cls(direction, slope, lasso_change, estimate if estimate < math.inf else 1.0)


class Step(NamedTuple):
    point: Point | None  # None if no length was lower enough
    length: float
    passes: int


def rounding_error(objective: Objective) -> float:
    """The relative error of the objective's value."""
    return 1e-7 if objective.is_float32 else 1e-13


def line_search(objective: Objective, start: Point, move: Move, trials: int = 30) -> Step:
    """Backtrack to a point that is lower enough, and where the slope has eased (Wolfe, 1969).

    Saturated probabilities make a flat stretch that ends in a wall. A step that stopped well short
    of the wall would teach the curvature nothing, and the next would hit it again.
    """
    direction, slope = move.direction, move.slope
    # No objective falls below zero, so a step that promises far more came from saturated curvature.
    length, passes = min(1.0, _MOST_PROMISED * start.value / (abs(slope) + 1e-300)), 0
    noise = 100 * rounding_error(objective) * start.value
    best, reached, too_far = None, 0.0, 0.0
    while slope < 0 and passes < trials:
        passes += 1
        point = objective.evaluate(plus(start.theta, length, direction))
        rise = point.value - start.value
        # Values this close are lost in rounding; slopes are not (Hager and Zhang, 2005).
        is_blurred = -slope * length <= noise
        if passes > 1 or is_blurred:
            end_slope = inner(point.gradient, direction) + move.lasso_change
        if is_blurred:
            is_lower = rise <= noise and end_slope <= -_EASED * slope
        else:
            is_lower = rise <= tuning.SUFFICIENT * length * slope
        if not is_lower:
            too_far = length
        elif passes == 1 or end_slope > _EASED * slope:
            return Step(point, length, passes)
        else:
            best, reached = point, length
        if best:
            if reached > _EASED * too_far:
                break
            length = math.sqrt(reached * too_far)
            continue
        parabola = -slope * length / (2 * (rise - slope * length)) if rise > 0 else 0.5
        length *= min(0.5, max(0.1, parabola)) if math.isfinite(rise) else 1e-3
    return Step(best, reached, passes)
