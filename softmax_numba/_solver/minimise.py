"""The one iteration that every fit runs: direction, stopping rule, line search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._errors import ConvergenceWarning, warn
from .._types import Array
from .lbfgs import LBFGS
from .line_search import line_search, rounding_error
from .objective import Objective, Point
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
        if theta.size == 0:
            return Solution(objective.evaluate(theta), 0.0, 0, True)
        self._schedule = self._schedule or Schedule(objective)
        self._schedule.restart()
        if objective.penalty.is_smooth or isinstance(self._model, LBFGS):
            self._model = None  # its factors hold the old ridge
        n_iter, narrow = 0, objective.in_float32_if_safe()
        if narrow is not objective:  # float32 does most of the work, and float64 has the last word
            rough = self._iterate(narrow, theta, max(tol, 1e-9), max_iter, floor, 0)
            theta, n_iter = rough.point.theta, rough.n_iter
        return self._iterate(objective, theta, tol, max_iter, floor, n_iter)

    def _iterate(
        self,
        objective: Objective,
        theta: Array,
        tol: float,
        max_iter: int,
        floor: float,
        n_iter: int,
    ) -> Solution:
        assert self._schedule
        schedule, watch = self._schedule, _Watch(rounding_error(objective))
        point, gap, is_fresh = objective.evaluate(theta), 1.0, False
        while point.value > floor:
            if self._model is None:
                method = LBFGS if objective.penalty.is_smooth else ProximalBFGS
                self._model = method(objective, schedule.build()(objective, point.theta))
                is_fresh = True
            direction = self._model.direction(objective, point)
            lasso_change = objective.penalty.lasso_change(point.theta, direction)
            slope = float(np.vdot(point.gradient, direction)) + lasso_change
            gap = estimate = max(abs(slope) / 2 / point.value, 1e-300)
            if estimate <= tol:
                proven = objective.gap_bound(point) / point.value
                gap = max(estimate, min(proven / _PROOF, estimate * _MARGIN))
            if gap <= tol and objective.penalty.is_smooth and not objective.is_float32:
                # The direction is paid for, and near the optimum it gains several digits.
                point = line_search(objective, point, direction, slope, 0.0, trials=1)[0] or point
            if gap <= tol or n_iter >= max_iter:
                break
            self._report(gap)
            n_iter += 1
            after, passes = line_search(objective, point, direction, slope, lasso_change)
            if after is not None and watch.is_moving(after.value, estimate):
                schedule.record(estimate, passes)
                if self._model.is_full or schedule.is_due(tol / _PROOF):
                    self._model = None
                else:
                    self._model.learn(objective, point, after)
                point = after if objective.penalty.is_smooth else objective.recentre(after)
                is_fresh = False
            elif is_fresh:
                gap = estimate  # no arithmetic can show more
                break
            else:
                self._model = None
        return Solution(point, gap, n_iter, gap <= tol)


class _Watch:
    """Notices when neither the value nor the estimated gap falls any more."""

    def __init__(self, noise: float) -> None:
        self._noise = noise
        self._value = self._estimate = np.inf
        self._idle = 0

    def is_moving(self, value: float, estimate: float) -> bool:
        self._idle += 1
        if value < self._value * (1 - self._noise) or estimate < self._estimate / 2:
            self._value, self._estimate = min(value, self._value), min(estimate, self._estimate)
            self._idle = 0
        return self._idle < _PATIENCE
