"""The one iteration that every fit runs: direction, line search, stopping rule."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._errors import ConvergenceWarning, warn
from .._objective import Objective, Point
from .._types import Array
from .lbfgs import LBFGS
from .proximal import ProximalBFGS
from .schedule import Schedule

Report = Callable[[float], None]  # told the estimated relative gap once an iteration

# The decrement misses a direction in which the model overstates the curvature. So it counts only
# if the ridge proves the gap to be within _PROOF times the tolerance, or if it is _MARGIN times
# below the tolerance.
_PROOF, _MARGIN = 1e2, 1e4
_PATIENCE = 8  # iterations without progress that mean rounding error has the last word


class Solution(NamedTuple):
    point: Point
    gap: float  # estimated (value - optimum) / value
    n_iter: int
    converged: bool

    def warn_if_short(self, advice: str) -> None:
        if not self.converged:
            warn(
                f"The fit stopped after {self.n_iter} iterations, an estimated {self.gap:.1e} "
                f"(relative) above the optimal objective. {advice}",
                ConvergenceWarning,
            )


class Solver:
    """Minimises objectives that differ only in the penalty's strength, keeping what it learns."""

    def __init__(self, report: Report = lambda _: None) -> None:
        self._report = report
        self._schedule: Schedule | None = None
        self._model: LBFGS | ProximalBFGS | None = None

    def minimise(
        self, objective: Objective, theta: Array, tol: float, max_iter: int, floor: float = 0.0
    ) -> Solution:
        """Start from `theta`. A value below `floor` ends the search, unconverged."""
        schedule = self._schedule = self._schedule or Schedule(objective)
        schedule.restart()
        if objective.penalty.is_smooth or isinstance(self._model, LBFGS):
            self._model = None  # its factors hold the old ridge
        point, watch = objective.evaluate(theta), _Progress()
        gap, n_iter, is_fresh = 1.0, 0, False
        while point.value > floor and theta.size:
            if self._model is None:
                method = LBFGS if objective.penalty.is_smooth else ProximalBFGS
                self._model = method(objective, schedule.build()(objective, point.theta))
                is_fresh = True
            direction = self._model.direction(objective, point)
            lasso_change = objective.penalty.lasso_change(point.theta, direction)
            slope = float(np.vdot(point.gradient, direction)) + lasso_change
            estimate = max(abs(slope) / 2 / point.value, 1e-300)
            gap = estimate
            if estimate <= tol:
                gap = max(
                    estimate,
                    min(objective.gap_bound(point) / point.value / _PROOF, estimate * _MARGIN),
                )
            if gap <= tol or n_iter == max_iter:
                break
            self._report(gap)
            n_iter += 1
            after, passes = _line_search(objective, point, direction, slope, lasso_change)
            if after is not None and watch.is_moving(objective, after.value, estimate):
                schedule.record(estimate, passes)
                if self._model.is_full or schedule.is_due(tol / _PROOF):
                    self._model = None
                else:
                    self._model.learn(objective, point, after)
                point = after if objective.penalty.is_smooth else objective.recentre(after)
                is_fresh = False
            elif objective.is_float32:
                objective, self._model, watch = objective.in_float64(), None, _Progress()
                point = objective.evaluate(point.theta)
            elif not is_fresh:
                self._model = None
            else:
                gap = estimate  # no arithmetic can show more
                break
        gap = gap if theta.size else 0.0
        return Solution(point, gap, n_iter, gap <= tol)


class _Progress:
    """Notices when neither the value nor the estimated gap falls any more."""

    def __init__(self) -> None:
        self._value = self._estimate = np.inf
        self._idle = 0

    def is_moving(self, objective: Objective, value: float, estimate: float) -> bool:
        self._idle += 1
        if value < self._value * (1 - _noise(objective)) or estimate < self._estimate / 2:
            self._value, self._estimate = min(value, self._value), min(estimate, self._estimate)
            self._idle = 0
        return self._idle < _PATIENCE


def _noise(objective: Objective) -> float:
    """The relative rounding error of the objective's value."""
    return 1e-7 if objective.is_float32 else 1e-13


def _line_search(
    objective: Objective, start: Point, direction: Array, slope: float, lasso_change: float
) -> tuple[Point | None, int]:
    """Backtrack to a point that is lower enough. Returns it, or None, and the passes used."""
    length, passes = 1.0, 0
    while slope < 0 and passes < 60:
        with np.errstate(over="ignore", invalid="ignore"):
            point = objective.evaluate(
                start.theta + (direction if passes == 0 else length * direction)
            )
            end_slope = np.vdot(point.gradient, direction) + lasso_change
        passes += 1
        rise, noise = point.value - start.value, _noise(objective) * start.value
        if -slope * length > 100 * noise:
            if rise <= 1e-4 * length * slope:
                return point, passes
        # Values this close are lost in rounding, but slopes are not (Hager and Zhang, 2005).
        elif end_slope <= -0.9 * slope and rise <= 100 * noise:
            return point, passes
        parabola = -slope * length / (2 * (rise - slope * length)) if rise > 0 else 0.5
        length *= min(0.5, max(0.1, parabola)) if np.isfinite(rise) else 1e-3
    return None, passes
