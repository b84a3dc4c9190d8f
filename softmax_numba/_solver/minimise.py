"""The one iteration that every fit runs: a direction, a line search, and at last a proof."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Array
from .line_search import line_search
from .objective import Objective, Point
from .proof import ROUNDING_GAP, Proof, forecast, is_provable, prove
from .stepper import Report, Stepper

PROOF_ALLOWANCE = 100  # a fit has converged once its gap is proven within this many times `tol`
_FINEST_ESTIMATE = 1e-16  # a smaller `tol` asks for nothing more
_WORST_ROUNDING = 1e-8  # a larger gap is never put down to rounding error
_FINEST_IN_FLOAT32 = 1e-9
_UNPROVEN_MARGIN = 1e-4  # with no proof to come, the estimate must fall this far below `tol`
# A last Newton step squares the gap, so it need only start near enough for the proof.
_NEWTON_HEAD_START = 30
_CRAWL, _CRAWL_GAIN = 40, 1e-3  # this many Newton steps should gain this share, or be converging


class Goal(NamedTuple):
    tol: float
    max_iter: int
    floor: float = 0.0  # a value this low ends the search, unconverged
    is_hopeless: Callable[[Point], bool] = lambda _: False  # asked when a proof fails

    @property
    def gap(self) -> float:
        return max(PROOF_ALLOWANCE * self.tol, ROUNDING_GAP)

    def is_met(self, point: Point, proof: Proof) -> bool:
        """A `tol` that asks for more than these numbers can show is met at rounding level."""
        rounding = min(2 * proof.rounding / (point.value or 1.0) + ROUNDING_GAP, _WORST_ROUNDING)
        return relative_gap(point, proof) <= max(self.gap, rounding)


class Solution(NamedTuple):
    point: Point
    n_iter: int
    converged: bool
    proof: Proof | None = None

    @property
    def gap(self) -> float:
        return np.inf if self.proof is None else relative_gap(self.point, self.proof)

    def after(self, n_iter: int) -> "Solution":
        """With earlier iterations counted in."""
        return self._replace(n_iter=n_iter + self.n_iter)


def relative_gap(point: Point, proof: Proof) -> float:
    """The value is itself rounded, so no gap is reported as zero."""
    shortfall = 1 - proof.lower_bound / point.value if point.value else 0.0
    return min(1.0, max(shortfall, 0.0) + ROUNDING_GAP / 2)


class Solver:
    """Minimises objectives that differ only in the penalty's strength, keeping what it learns."""

    def __init__(self, report: Report = lambda _: None) -> None:
        self._stepper = Stepper(report)

    def forget_curvature(self) -> None:
        """The next objective has other terms."""
        self._stepper.forget_curvature()

    def minimise(self, objective: Objective, theta: Array, goal: Goal) -> Solution:
        if theta.size == 0:
            point = objective.evaluate(theta)
            return Solution(point, 0, True, Proof(point.value, theta, theta))
        self._stepper.begin(objective)
        narrow, n_iter = objective.in_float32_if_safe(), 0
        finish = self._prove_optimum if is_provable(objective) else self._estimate_optimum
        with np.errstate(all="ignore"):  # trial steps may overflow, and are then refused
            if narrow is not objective:  # float32 does most of the work; float64 has the last word
                rough = goal._replace(tol=max(goal.tol, _FINEST_IN_FLOAT32))
                theta, n_iter = self._approach(narrow, theta, rough)
            return finish(objective, self._stepper.start_at(objective, theta), goal, n_iter)

    def approach(self, objective: Objective, theta: Array, goal: Goal) -> tuple[Array, int]:
        """A theta whose estimated gap is below `tol`, with no proof, and the iterations taken."""
        self._stepper.begin(objective)
        with np.errstate(all="ignore"):
            return self._approach(objective, theta, goal)

    def _approach(self, objective: Objective, theta: Array, goal: Goal) -> tuple[Array, int]:
        stepper = self._stepper
        point = stepper.start_at(objective, theta)
        for n_iter in range(goal.max_iter):
            if point.value == 0:  # an offset can fit every row to within underflow
                return point.theta, n_iter
            move = stepper.propose(objective, point)
            if move.estimate <= goal.tol and (
                not objective.penalty.is_smooth
                or forecast(objective, point) <= goal.gap * point.value
                or move.estimate <= goal.tol * _UNPROVEN_MARGIN
            ):
                return point.theta + move.direction * objective.is_float32, n_iter
            after = stepper.advance(objective, point, move, goal.tol / PROOF_ALLOWANCE)
            if after is None:
                return point.theta, n_iter + 1
            point = after
        return point.theta, goal.max_iter

    def _prove_optimum(
        self, objective: Objective, point: Point, goal: Goal, n_iter: int
    ) -> Solution:
        """Step until the estimate suggests a proof. If that fails, step on and try again."""
        stepper, is_smooth = self._stepper, objective.penalty.is_smooth
        trigger, best, history = max(goal.tol, _FINEST_ESTIMATE), None, _NewtonHistory()
        first_iter = n_iter
        while point.value > goal.floor:
            move = stepper.propose(objective, point)
            aim = trigger if is_smooth else min(trigger, goal.gap**2)
            is_newton = stepper.is_newton
            if move.estimate <= trigger * (_NEWTON_HEAD_START if is_newton else 1):
                shortfall = 0 if is_newton else forecast(objective, point) / point.value / goal.gap
                if shortfall <= 1:
                    last = point
                    # The direction is paid for, and gains digits, unless float32 has just taken it.
                    if is_newton or (is_smooth and not 0 < first_iter == n_iter):
                        last = line_search(objective, point, move, trials=1).point or point
                    dual = (point, move.direction) if is_newton else (last, None)
                    best = _better(best, prove(objective, *dual))
                    if goal.is_met(last, best):
                        return Solution(last, n_iter, True, best)
                    if goal.is_hopeless(point):
                        break
                    aim = trigger = min(trigger, move.estimate / (1 if is_newton else 10))
                else:  # a lasso's slack falls only as the root of its gap
                    aim = move.estimate / min(shortfall, 1e20) ** (1 if is_smooth else 2)
            if n_iter >= goal.max_iter or (is_newton and history.is_crawling(point, move.estimate)):
                break
            n_iter += 1
            after = stepper.advance(objective, point, move, max(aim / PROOF_ALLOWANCE, 1e-300))
            if after is None:
                best = _better(best, prove(objective, point, move.direction)) if is_newton else best
                break
            point = after
        best = _better(best, prove(objective, point))
        return Solution(point, n_iter, goal.is_met(point, best), best)

    def _estimate_optimum(
        self, objective: Objective, point: Point, goal: Goal, n_iter: int
    ) -> Solution:
        """With no proof in reach, the estimate must fall far, and hold again on fresh curvature."""
        stepper, tol = self._stepper, max(goal.tol, _FINEST_ESTIMATE)
        trigger = tol * _UNPROVEN_MARGIN
        while point.value > goal.floor:
            move = stepper.propose(objective, point)
            if move.estimate <= trigger:
                if stepper.is_fresh:
                    return Solution(point, n_iter, True)
                stepper.forget_curvature()
                trigger = tol
            elif n_iter >= goal.max_iter:
                break
            else:
                n_iter += 1
                after = stepper.advance(objective, point, move, trigger)
                if after is None:
                    return Solution(point, n_iter, move.estimate <= tol)
                point = after
        return Solution(point, n_iter, False)


def _better(old: Proof | None, new: Proof) -> Proof:
    return old if old and old.lower_bound > new.lower_bound else new


class _NewtonHistory:
    def __init__(self) -> None:
        self._values: list[float] = []
        self._estimates: list[float] = []

    def is_crawling(self, point: Point, estimate: float) -> bool:
        """Newton's method is this slow only where rounding error has spoiled its Hessian."""
        self._values.append(point.value)
        self._estimates.append(estimate)
        earlier, later = self._estimates[-2 * _CRAWL : -_CRAWL], self._estimates[-_CRAWL:]
        if len(earlier) < _CRAWL or min(later) < min(earlier) / 10:
            return False
        return point.value > self._values[-_CRAWL] * (1 - _CRAWL_GAIN)
