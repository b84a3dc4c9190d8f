"""The one iteration that every fit runs: a direction, a line search, and at last a proof."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Array
from .curvature import ClassBlocks, Diagonal, Exact, Sampled
from .lbfgs import LBFGS
from .line_search import line_search, rounding_error
from .objective import Objective, Point
from .proof import ROUNDING_GAP, Proof, forecast, is_provable, prove
from .proximal import ProximalBFGS, ProximalNewton, is_near
from .schedule import Schedule

Report = Callable[[float], None]  # told the estimated relative gap once an iteration

PROOF_ALLOWANCE = 100  # a fit has converged once its gap is proven within this many times `tol`
_FINEST_ESTIMATE = 1e-16  # a smaller `tol` asks for nothing more
_FINEST_IN_FLOAT32 = 1e-9
_UNPROVEN_MARGIN = 1e-4  # with no proof to come, the estimate must fall this far below `tol`
_NEWTON_HEAD_START = 30
_PATIENCE = 8  # iterations without progress that mean rounding error has the last word
# The share of its threshold at which a zero group joins a Hessian: one that will be replaced at
# once, and one that should last through later steps and penalties.
_NEAR, _FAR = 0.9, 0.5
_LASTING = 3  # iterations' worth of work


class Goal(NamedTuple):
    tol: float
    max_iter: int
    floor: float = 0.0  # a value this low ends the search, unconverged
    is_hopeless: Callable[[Point], bool] = lambda _: False  # asked when a proof fails

    @property
    def gap(self) -> float:
        return max(PROOF_ALLOWANCE * self.tol, ROUNDING_GAP)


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
    return min(1.0, max(1 - proof.lower_bound / (point.value or 1.0), 0.0) + 1e-15)


class Solver:
    """Minimises objectives that differ only in the penalty's strength, keeping what it learns."""

    def __init__(self, report: Report = lambda _: None) -> None:
        self._report = report
        self._schedule = Schedule()
        self._method: LBFGS | ProximalNewton | ProximalBFGS | None = None
        self._is_fresh = False  # whether the method's curvature is of the present point

    def forget_curvature(self) -> None:
        """The next objective has other terms."""
        self._method = None

    def minimise(self, objective: Objective, theta: Array, goal: Goal) -> Solution:
        if theta.size == 0:
            point = objective.evaluate(theta)
            return Solution(point, 0, True, Proof(point.value, theta, theta))
        self._restart(objective)
        narrow, n_iter = objective.in_float32_if_safe(), 0
        if narrow is not objective:  # float32 does most of the work, and float64 has the last word
            theta, n_iter = self._approach(narrow, theta, goal, max(goal.tol, _FINEST_IN_FLOAT32))
        return self._finish(objective, theta, goal, n_iter)

    def approach(self, objective: Objective, theta: Array, goal: Goal) -> tuple[Array, int]:
        """A theta whose estimated gap is below `tol`, with no proof, and the iterations taken."""
        self._restart(objective)
        return self._approach(objective, theta, goal, goal.tol)

    def _restart(self, objective: Objective) -> None:
        d, K = objective.shape
        self._schedule.restart()
        if objective.penalty.is_smooth:
            self._schedule.price(objective, d * (K - 1))
        # Smooth factors hold the old ridge, and cheap curvature is best taken anew.
        is_kept = isinstance(self._method, ProximalNewton | ProximalBFGS)
        if objective.penalty.is_smooth or not is_kept or self._schedule.exact_cost < 1:
            self._method = None

    def _approach(
        self, objective: Objective, theta: Array, goal: Goal, tol: float
    ) -> tuple[Array, int]:
        point, watch, self._is_fresh = objective.evaluate(theta), _Watch(objective), False
        for n_iter in range(goal.max_iter):
            move = self._propose(objective, point)
            if move.estimate <= tol:
                bound = forecast(objective, point) / point.value
                if bound <= PROOF_ALLOWANCE * tol or move.estimate <= tol * _UNPROVEN_MARGIN:
                    return point.theta + move.direction * objective.is_float32, n_iter
            after = self._advance(objective, point, move, watch, tol)
            if after is None:
                return point.theta, n_iter + 1
            point = after
        return point.theta, goal.max_iter

    def _finish(self, objective: Objective, theta: Array, goal: Goal, n_iter: int) -> Solution:
        point, watch, self._is_fresh = objective.evaluate(theta), _Watch(objective), False
        tol, can_prove = max(goal.tol, _FINEST_ESTIMATE), is_provable(objective)
        trigger = tol if can_prove else tol * _UNPROVEN_MARGIN
        best, is_polished = None, n_iter > 0
        while point.value > goal.floor:
            move, aim = self._propose(objective, point), trigger
            is_newton = self._is_fresh and self._schedule.kind is Exact
            if move.estimate <= trigger and not can_prove:
                if self._is_fresh:
                    return Solution(point, n_iter, True)
                self._method, trigger = None, tol
                continue
            # A last Newton step squares the gap, so it need only start near enough for the proof.
            if move.estimate <= trigger * (_NEWTON_HEAD_START if is_newton and can_prove else 1):
                shortfall = 0 if is_newton else forecast(objective, point) / point.value / goal.gap
                if shortfall <= 1:
                    is_polished = not is_newton and (is_polished or not objective.penalty.is_smooth)
                    last = point if is_polished else self._polish(objective, point, move)
                    proven = (point, move.direction) if is_newton else (last, None)
                    best = _better(best, prove(objective, *proven))
                    if relative_gap(last, best) <= goal.gap:
                        return Solution(last, n_iter, True, best)
                    if goal.is_hopeless(point):
                        break
                    aim = trigger = min(trigger, move.estimate / (1 if is_newton else 10))
                else:  # a lasso's slack falls only as the root of its gap
                    aim = move.estimate / shortfall ** (1 if objective.penalty.is_smooth else 2)
            if n_iter >= goal.max_iter:
                break
            n_iter, is_polished = n_iter + 1, False
            was_fresh, after = self._is_fresh, self._advance(objective, point, move, watch, aim)
            if after is None and was_fresh and not self._schedule.spare_no_cost():
                if not can_prove:
                    return Solution(point, n_iter, move.estimate <= tol)
                if is_newton:
                    best = _better(best, prove(objective, point, move.direction))
                break
            point = after or point
        if not can_prove:
            return Solution(point, n_iter, False)
        best = _better(best, prove(objective, point))
        return Solution(point, n_iter, relative_gap(point, best) <= goal.gap, best)

    def _propose(self, objective: Objective, point: Point) -> "_Move":
        direction = self._method and self._method.direction(objective, point)
        if direction is None:
            self._method, self._is_fresh = self._build(objective, point), True
            direction = self._method.direction(objective, point)
            assert direction is not None
        lasso_change = objective.penalty.lasso_change(point.theta, direction)
        slope = float(np.vdot(point.gradient, direction)) + lasso_change
        estimate = max(abs(slope) / 2 / point.value, 1e-300)
        return _Move(direction, slope, lasso_change, estimate if estimate < np.inf else 1.0)

    def _build(self, objective: Objective, point: Point) -> LBFGS | ProximalNewton | ProximalBFGS:
        schedule, penalty = self._schedule, objective.penalty
        if penalty.is_smooth:
            return LBFGS(objective, point, schedule.build())
        is_moving = is_near(objective, point, _NEAR)
        schedule.price(objective, np.count_nonzero(is_moving) * point.theta.size // is_moving.size)
        if not issubclass(schedule.build(), Exact):
            return ProximalBFGS(
                objective, point, Diagonal if schedule.kind is Diagonal else ClassBlocks
            )
        if schedule.exact_cost > _LASTING:
            wider = is_near(objective, point, _FAR)
            is_moving = wider if wider.sum() < 1.5 * is_moving.sum() + 50 else is_moving
        n_moving = np.count_nonzero(is_moving) * point.theta.size // is_moving.size
        share = Sampled.share(objective, n_moving) if schedule.kind is Sampled else 1.0
        return ProximalNewton(objective, point, is_moving, share)

    def _polish(self, objective: Objective, point: Point, move: "_Move") -> Point:
        """The direction is paid for, and near the optimum it gains several digits."""
        return line_search(objective, point, *move[:3], trials=1)[0] or point

    def _advance(
        self, objective: Objective, point: Point, move: "_Move", watch: "_Watch", aim: float
    ) -> Point | None:
        """The next point, or None if this curvature makes no progress."""
        assert self._method is not None
        self._report(move.estimate)
        after, passes = line_search(objective, point, *move[:3])
        self._is_fresh = False
        if after is None or not watch.is_moving(after.value, move.estimate):
            self._method = None
            return None
        self._schedule.record(move.estimate, passes)
        needs_recentring = isinstance(self._method, ProximalBFGS)
        if self._method.is_spent or self._schedule.is_due(max(aim / PROOF_ALLOWANCE, 1e-300)):
            self._method = None
        else:
            self._method.learn(objective, point, after)
        return objective.recentre(after) if needs_recentring else after


class _Move(NamedTuple):
    direction: Array
    slope: float  # along it, with `lasso_change`
    lasso_change: float  # over the whole step
    estimate: float  # of the relative gap: half the Newton decrement over the value


def _better(old: Proof | None, new: Proof) -> Proof:
    return old if old and old.lower_bound > new.lower_bound else new


class _Watch:
    """Notices when neither the value nor the estimated gap falls any more."""

    def __init__(self, objective: Objective) -> None:
        self._noise = rounding_error(objective)
        self._value = self._estimate = np.inf
        self._idle = 0

    def is_moving(self, value: float, estimate: float) -> bool:
        self._idle += 1
        if value < self._value * (1 - self._noise) or estimate < self._estimate / 2:
            self._value, self._estimate, self._idle = min(value, self._value), estimate, 0
        return self._idle < _PATIENCE
