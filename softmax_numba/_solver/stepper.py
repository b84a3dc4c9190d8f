"""Takes one step after another, and keeps the curvature that they need."""

from collections.abc import Callable

import numpy as np

from .._types import Array
from .curvature import ClassBlocks, Diagonal, Exact, Sampled, Unformed
from .few_rows import FewRowsNewton
from .lbfgs import LBFGS
from .line_search import Move, Step, line_search, rounding_error
from .objective import Objective, Point
from .orthant import OrthantLBFGS
from .proximal import ProximalBFGS, ProximalNewton, is_near
from .schedule import Schedule

Report = Callable[[float], None]  # told the estimated relative gap once an iteration
Method = LBFGS | ProximalNewton | ProximalBFGS | OrthantLBFGS | FewRowsNewton

_PATIENCE = 8  # iterations without progress that mean rounding error has the last word
_LONG_PATIENCE = 32  # where rough curvature makes the estimate jump about
# The share of its threshold at which a zero group joins a Hessian: one that will be replaced at
# once, and one that should last through later steps and penalties.
_NEAR, _FAR = 0.9, 0.5
_SIGNS_SETTLED = 1e-5  # an estimate below which few of a lasso's signs still change
_MOST_UNSETTLED = 10  # times that this may prove false in one fit
_NEWTON_REACH = 3e-6  # an estimate from which a quasi-Newton step and a Newton step end a fit
_LASTING = 3  # iterations' worth of work
# Damping is curvature added to every term, as shares of the objective. Where every row is fitted
# with certainty a term has none of its own, yet a step meets some at once.
_LEAST_DAMPING = 1e-60  # keeps a step's square finite
_SATURATED = 1e-4  # on free terms, for the kinds of curvature that are not exact
_RETRY_DAMPING, _MOST_DAMPING = 1e-8, 1e-2  # after a direction that was of no use
_WILD = 0.02  # a step cut to less than this calls for damping
_RELAX = 0.03  # what a whole step leaves of the damping
_SETTLED = 1e-5  # an estimate below which none is left


class Stepper:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._schedule = Schedule()
        self._method: Method | None = None
        self.is_fresh = False  # whether the curvature is of the present point
        self._damping = 0.0
        self._lowest = self._last_estimate = np.inf  # when there was last progress
        self._idle = 0  # iterations since then
        self._n_unsettled = 0

    @property
    def is_newton(self) -> bool:
        return self.is_fresh and self._schedule.kind in (Exact, Unformed) and self._damping == 0

    def forget_curvature(self) -> None:
        self._method = None

    def begin(self, objective: Objective) -> None:
        """A new fit, whose terms are the last one's unless the curvature has been forgotten."""
        d, K = objective.shape
        self._schedule.restart()
        self._damping, self._last_estimate, self._n_unsettled = 0.0, np.inf, 0
        if objective.penalty.is_smooth:
            self._schedule.price(objective, d * (K - 1))
        # Smooth factors hold the old ridge, and cheap curvature is best taken anew.
        is_kept = isinstance(self._method, ProximalNewton | ProximalBFGS)
        if objective.penalty.is_smooth or not is_kept or self._schedule.exact_cost < 1:
            self._method = None

    def start_at(self, objective: Objective, theta: Array) -> Point:
        self.is_fresh, self._idle, self._lowest = False, 0, np.inf
        return objective.evaluate(theta)

    def propose(self, objective: Objective, point: Point) -> Move:
        direction = self._method.direction(objective, point) if self._method else None
        if direction is None:
            self._method, self.is_fresh = self._build(objective, point), True
            direction = self._method.direction(objective, point)
            assert direction is not None
        return Move.along(direction, objective, point)

    def advance(self, objective: Objective, point: Point, move: Move, aim: float) -> Point | None:
        """The next point, or None if nothing more can be gained. `aim` is the estimate to reach."""
        assert self._method is not None
        self._report(move.estimate)
        step, was_fresh = line_search(objective, point, move), self.is_fresh
        self.is_fresh, after = False, step.point
        if after is None or not self._is_moving(objective, after, move):
            has_hope = not was_fresh or self._unsettle() or self._schedule.spare_no_cost()
            self._method, has_hope = None, has_hope or self._retry(point, move)
            return point if has_hope else None
        self._schedule.record(move.estimate, step.passes)
        is_damped_anew = (was_fresh or step.length == 1) and self._adjust_damping(move, step)
        is_due = not isinstance(self._method, OrthantLBFGS) or self._schedule.has_better
        is_due = is_due and self._schedule.is_due(aim)
        if move.estimate < _NEWTON_REACH:
            is_due = self._schedule.finish_exactly(aim) or is_due
        if is_damped_anew or is_due or self._method.is_spent:
            self._method = None
        else:
            self._method.learn(objective, point, after)
        # Approximate curvature cannot see that a term may shift in every class at no loss.
        is_approximate = not (objective.penalty.is_smooth or issubclass(self._schedule.kind, Exact))
        return objective.recentre(after) if is_approximate and self._method is None else after

    def _is_moving(self, objective: Objective, after: Point, move: Move) -> bool:
        """Whether the value or the estimate has fallen of late."""
        self._idle += 1
        is_lower = after.value < self._lowest * (1 - rounding_error(objective))
        if is_lower or move.estimate < self._last_estimate / 2:
            self._lowest, self._last_estimate = min(after.value, self._lowest), move.estimate
            self._idle = 0
        is_noisy = not (objective.is_float32 or issubclass(self._schedule.kind, Exact))
        return self._idle < (_LONG_PATIENCE if is_noisy else _PATIENCE)

    def _unsettle(self) -> bool:
        """Go back to proximal steps, if it was too soon to take a lasso's zeros as settled."""
        if not isinstance(self._method, OrthantLBFGS) or self._n_unsettled == _MOST_UNSETTLED:
            return False
        self._last_estimate, self._n_unsettled = np.inf, self._n_unsettled + 1
        return True

    def _retry(self, point: Point, move: Move) -> bool:
        if move.estimate < _SETTLED or self._damping > _MOST_DAMPING * point.value:
            return False
        self._damping = max(self._damping / _RELAX**2, _RETRY_DAMPING * point.value)
        return True

    def _adjust_damping(self, move: Move, step: Step) -> bool:
        """Returns whether it has risen: to about what would have given the step that was taken."""
        if step.length < _WILD and issubclass(self._schedule.kind, Exact):
            squared = float(np.vdot(move.direction, move.direction))
            self._damping = max(self._damping, -move.slope / (step.length * squared))
            return self._schedule.exact_cost < _LASTING
        if step.length == 1:
            self._damping *= _RELAX if move.estimate > _SETTLED else 0.0
        return False

    def _build(self, objective: Objective, point: Point) -> Method:
        schedule, penalty, K = self._schedule, objective.penalty, point.theta.shape[1]
        if not penalty.is_smooth:
            is_moving, width = is_near(objective, point, _NEAR), K if penalty.grouped else 1
            schedule.price(objective, int(np.count_nonzero(is_moving)) * width)
        kind = schedule.build()
        damping: Array | float = max(self._damping, _LEAST_DAMPING * point.value)
        if not issubclass(kind, Exact):
            damping = damping + penalty.is_free[:, None] * (_SATURATED * point.value / K)
        if penalty.is_smooth:
            return LBFGS(kind(objective, point.theta), penalty.ridge + damping, point)
        if kind is Diagonal and self._last_estimate < _SIGNS_SETTLED:
            return OrthantLBFGS(
                objective, point, is_near(objective, point, _FAR), np.asarray(damping)
            )
        if not issubclass(kind, Exact):
            blocked = Diagonal if kind is Diagonal else ClassBlocks
            blocks, wider = (
                blocked(objective, point.theta).blocks(),
                is_near(objective, point, _FAR),
            )
            return ProximalBFGS(objective, point, wider, blocks, np.asarray(damping))
        if kind is Unformed:
            method = FewRowsNewton(objective, point, is_moving, float(damping))
            schedule.trusts_sweeps = method.has_settled
            return method
        if schedule.exact_cost > _LASTING:
            wider = is_near(objective, point, _FAR)
            is_moving = wider if wider.sum() < 1.5 * is_moving.sum() + 50 else is_moving
        share = Sampled.share(objective, int(is_moving.sum()) * width) if kind is Sampled else 1
        return ProximalNewton(objective, point, is_moving, share, float(damping))
