"""How far to go along a direction."""

import math

import numpy as np

from .._types import Array
from .objective import Objective, Point

_MOST_PROMISED = 10  # times the objective, that a first trial's slope may promise to gain
_SUFFICIENT = 1e-4  # the share of its promise that a step must keep (Armijo's rule)


def rounding_error(objective: Objective) -> float:
    """The relative error of the objective's value."""
    return 1e-7 if objective.is_float32 else 1e-13


def line_search(
    objective: Objective,
    start: Point,
    direction: Array,
    slope: float,
    lasso_change: float,
    trials: int = 60,
) -> tuple[Point | None, int]:
    """Backtrack to a point that is lower enough. Returns it, or None, and the passes used.

    `slope` includes `lasso_change`, the lasso's rise over the whole step.
    """
    # No objective falls below zero, so a step that promises far more came from saturated curvature.
    length, passes = min(1.0, _MOST_PROMISED * start.value / (abs(slope) + 1e-300)), 0
    step = direction if length == 1 else length * direction
    noise = 100 * rounding_error(objective) * start.value
    while slope < 0 and passes < trials:
        passes += 1
        with np.errstate(over="ignore", invalid="ignore"):
            point = objective.evaluate(start.theta + step)
            rise = point.value - start.value
            if -slope * length > noise:
                is_lower = rise <= _SUFFICIENT * length * slope
            else:  # values this close are lost in rounding; slopes are not (Hager and Zhang, 2005)
                end_slope = float(np.vdot(point.gradient, direction)) + lasso_change
                is_lower = rise <= noise and end_slope <= -0.9 * slope
        if is_lower:
            return point, passes
        parabola = -slope * length / (2 * (rise - slope * length)) if rise > 0 else 0.5
        length *= min(0.5, max(0.1, parabola)) if math.isfinite(rise) else 1e-3
        step = length * direction
    return None, passes
