"""The general solver's one loop. `policy.py` says what each turn does, and this does it."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..types import Array
from . import tuning
from .directions import BuildContext, Directions
from .lasso.support import Support
from .line_search import Move, line_search, rounding_error
from .methods import ACTIVE_SET, Method, Prices, Shape, price
from .objective import Objective, Point
from .policy import CurvatureRecord, Decision, Ending, SolverState, choose, decide
from .proof import Goal, Proof, Solution, forecast, is_provable, prove, prove_along, weak_terms

Report = Callable[[float], None]  # told the estimated relative gap once an iteration

log = logging.getLogger("softmax_numba")

# The limits of floating point. A smaller `tol` asks for nothing more.
_FINEST_TOL = 1e-16
_FINEST_TOL_IN_FLOAT32 = 1e-9
_LEAST_DAMPING = 1e-130  # as a share of the objective; it keeps a step's square finite

# A loose fit comes after a long stride, in which a lasso's exact steps move hundreds of entries in
# and out of their factor. It has no use for the last digits that would repay them.
_LOOSE_TOL = 1e-4
_LONG_STRIDE_COST = 10


class _Run(NamedTuple):
    """Where the loop stands, between two turns."""

    objective: Objective
    goal: Goal
    state: SolverState
    point: Point
    move: Move | None
    proof: Proof  # the best so far
    n_earlier: int  # iterations that `state` and `goal` do not count


class Solver:
    """Minimises objectives that differ only in the penalty's strength, keeping its curvature."""

    def __init__(self, report: Report = lambda _: None) -> None:
        self.report = report
        self._curvature = CurvatureRecord()
        self._directions: Directions | None = None
        self._last_built: Method | None = None
        self._shape: Shape | None = None  # at the last build, if that was for this objective
        self._paused: _Run | None = None

    def forget_curvature(self) -> None:
        """The next objective has other terms."""
        self._curvature.method = None

    def minimise(self, objective: Objective, start: Array | Point, goal: Goal) -> Solution:
        """`start` is a theta, or a point of this objective at any penalty."""
        self._paused = None
        n_iter = 0
        with np.errstate(all="ignore"):  # trial steps may overflow, and are then refused
            narrow = objective.in_float32()
            if narrow is not None:  # float32 does most of the work; float64 has the last word
                rough = goal._replace(tol=max(goal.tol, _FINEST_TOL_IN_FLOAT32), is_rough=True)
                solution = self._iterate(self._begin(narrow, start, rough, 0))
                if goal == rough:
                    return solution
                start = solution.theta if objective.penalty.is_smooth else solution.point.theta
                n_iter = solution.n_iter
            return self._iterate(self._begin(objective, start, goal.after(n_iter), n_iter))

    def resume(self, n_spent: int = 0) -> Solution:
        """Go on from a pause to the end. `n_spent` iterations have gone elsewhere meanwhile."""
        run = self._paused
        assert run is not None
        self._paused = None
        run.state.max_iter -= n_spent
        goal = run.goal._replace(pauses=False)
        with np.errstate(all="ignore"):
            return self._iterate(run._replace(goal=goal, n_earlier=run.n_earlier + n_spent))

    def _iterate(self, run: _Run) -> Solution:
        objective, goal, state, point, move, proof, n_earlier = run
        while point.value > goal.floor and point.theta.size:
            # 1. Take a direction from the present curvature.
            if move is None and state.curvature.method:
                move = self._propose(objective, point, goal, state)
            # 2. Ask the policy what to do with it.
            decision = decide(state)
            _log_decision(state, decision, point)
            if not (decision.prove or decision.step or decision.build):
                break
            # 3. Do that.
            if decision.prove and move:
                last, new_proof = self._try_proof(objective, point, move, state)
                proof = proof.or_better(new_proof)
                if goal.is_met(last, proof):
                    return Solution(last, n_earlier + state.n_iter, True, proof)
                state.record_failed_proof(new_proof.relative_gap(last))
                if goal.pauses:
                    self._paused = run._replace(point=point, move=move, proof=proof)
                    return Solution(point, n_earlier + state.n_iter, False, proof, is_paused=True)
            if decision.step and move:
                point = self._step(objective, point, move, state, learns=not decision.build)
                move = None
            if decision.build:
                point = self._build(objective, point, goal, state, decision.exactly)
                move = None
        return self._conclude(objective, point, goal, state, move, proof).after(n_earlier)

    def _begin(
        self, objective: Objective, start: Array | Point, goal: Goal, n_earlier: int
    ) -> _Run:
        point = objective.point_at(start)
        ending = Ending.PROOF if is_provable(objective) else Ending.ESTIMATE
        if goal.is_rough:
            ending = Ending.ROUGH
        log.debug("new objective of shape %s, to end on %s", point.theta.shape, ending.value)
        self._shape = None
        if self._curvature.method and self._directions:
            self._directions.resume(point)
        state = SolverState(
            ending=ending,
            max_iter=goal.max_iter,
            tol=max(goal.tol, _FINEST_TOL),
            advance=tuning.ADVANCE if objective.penalty.is_smooth else tuning.LASSO_ADVANCE,
            curvature=self._curvature,
            milestone_value=point.value,
        )
        return _Run(objective, goal, state, point, None, Proof.trivial(point), n_earlier)

    def _propose(
        self, objective: Objective, point: Point, goal: Goal, state: SolverState
    ) -> Move | None:
        """Return a direction, or None if the curvature must be built again first."""
        assert self._directions is not None
        direction = self._directions.direction(objective, point, state.is_fresh)
        if direction is None:
            state.record_no_direction()
            return None
        move = Move.along(direction, objective, point)
        provable_at = _provable_at(objective, point, goal, state, move.estimated_gap)
        state.record_direction(move.estimated_gap, provable_at)
        return move

    def _try_proof(
        self, objective: Objective, point: Point, move: Move, state: SolverState
    ) -> tuple[Point, Proof]:
        """Return a proof, and the best point to apply it to.

        The direction is paid for, and gains digits, so that is the point after it. But a lasso's
        slack depends on its exact zeros, which only Newton's direction is sure to keep. And a start
        that is already provable, as float32 hands over, has had its last step.
        """
        last = point
        if state.is_newton or (objective.penalty.is_smooth and state.n_iter > 0):
            last = line_search(objective, point, move, trials=1).point or point
        if state.is_newton:
            proof = prove_along(objective, point, move.direction)
        else:
            proof = prove(objective, last, _terms_for_proof(objective, state))
        log.debug("proven gap %.1e", proof.relative_gap(last))
        return last, proof

    def _step(
        self, objective: Objective, point: Point, move: Move, state: SolverState, learns: bool
    ) -> Point:
        step = line_search(objective, point, move)
        self.report(move.estimated_gap)
        log.debug("step length %.2g", step.length)
        if step.point is None:
            state.record_step(step.passes, None, rounding_error(objective))
            return point
        curvature_met = 0.0
        if step.length < 1:  # this much would have made the step that was taken a whole one
            squared_length = float(np.vdot(move.direction, move.direction))
            curvature_met = -move.slope / (step.length * squared_length)
        state.record_step_length(step.length, curvature_met)
        state.record_step(step.passes, step.point.value, rounding_error(objective))
        if learns and self._directions:
            self._directions.learn(point, step.point, step.length)
        return step.point

    def _build(
        self, objective: Objective, point: Point, goal: Goal, state: SolverState, exactly: bool
    ) -> Point:
        """Build new curvature. Return the point, which may have been recentred."""
        # A term may shift in every class at no loss. A lasso's partial curvature cannot see that,
        # and a ridge's centred steps cannot undo a shift that rounding error has made.
        penalty = objective.penalty
        has_stalled = penalty.has_ridge and state.idle_steps >= tuning.PATIENCE
        if has_stalled or not (penalty.is_smooth or state.spans_classes):
            point = objective.recentre(point)

        support = None if penalty.is_smooth else Support.at(objective, point)
        if support is not None or self._shape is None:
            self._shape = Shape.of(objective, support)
        shape = self._shape
        prices = _prices(shape, self._last_built, goal)
        method = choose(state, prices, exactly)
        cost = prices.costs[method]
        log.debug(
            "building %s on %d entries, for %.3g iterations' work",
            method.name,
            shape.n_entries,
            cost,
        )
        if method != self._last_built:  # costs are in iterations of the method in use
            prices = _prices(shape, method, goal)
        state.record_build(method, prices, least_budget=cost if exactly else 0)

        damping = max(state.damping, _LEAST_DAMPING * point.value)
        self._directions = None  # or the old curvature would take memory beside the new
        self._directions = method.build(BuildContext(objective, point, support, damping))
        self._last_built = method
        return point

    def _conclude(
        self,
        objective: Objective,
        point: Point,
        goal: Goal,
        state: SolverState,
        move: Move | None,
        proof: Proof,
    ) -> Solution:
        """Say what is known of a point where the loop has stopped without a proof."""
        # Rounding error is to blame only if the last direction promised a gain too small to see.
        # Newton's own is right in exact arithmetic, so it is excused anywhere near the end.
        method = state.curvature.method
        has_failed = False
        if move is not None and method is not None:
            excusable = tuning.ROUGH_TOL if method.is_exact else 100 * rounding_error(objective)
            has_failed = move.estimated_gap > excusable

        if state.ending is Ending.ROUGH and move and state.is_near_enough:
            return Solution(point, state.n_iter, True, last_direction=move.direction)
        if state.ending is not Ending.PROOF:
            is_near = state.is_fresh and move is not None and move.estimated_gap <= goal.tol
            return Solution(point, state.n_iter, is_near, None, has_failed)
        if move and state.is_newton:
            proof = proof.or_better(prove_along(objective, point, move.direction))
        proof = proof.or_better(prove(objective, point, _terms_for_proof(objective, state)))
        return Solution(point, state.n_iter, goal.is_met(point, proof), proof, has_failed)


def _prices(shape: Shape, present: Method | None, goal: Goal) -> Prices:
    if goal.method is not None:
        return Prices({goal.method: goal.method.build_work(shape) / shape.iteration_work}, 1.0)
    prices = price(shape, present)
    is_large_lasso = ACTIVE_SET in prices.costs and shape.n_entries > tuning.SMALL_MODEL
    if is_large_lasso and goal.tol >= _LOOSE_TOL:
        prices.costs[ACTIVE_SET] *= _LONG_STRIDE_COST
    return prices


def _provable_at(
    objective: Objective, point: Point, goal: Goal, state: SolverState, estimated_gap: float
) -> float:
    """Return the estimated gap at which a proof without a Newton step should succeed."""
    is_smooth = objective.penalty.is_smooth
    if state.ending is Ending.ESTIMATE:
        return state.tol * tuning.UNPROVEN_MARGIN
    if goal.is_rough and not is_smooth:
        return state.tol
    # A ridge's slack falls as its gap does, but a lasso's only as the root of it.
    if estimated_gap > state.tol or state.is_newton:
        return state.tol if is_smooth else min(state.tol, goal.gap**2)
    slack = forecast(objective, point, _terms_for_proof(objective, state)) / point.value
    times_too_large = min(max(slack / goal.gap, 1e-20), 1e20)
    fall = times_too_large if is_smooth else times_too_large**2
    return min(state.tol, max(estimated_gap / fall, 1e-300))


def _terms_for_proof(objective: Objective, state: SolverState) -> Array:
    return weak_terms(objective, n_iterations=tuning.ADVANCE + state.passes)


def _log_decision(state: SolverState, decision: Decision, point: Point) -> None:
    if not log.isEnabledFor(logging.DEBUG):
        return
    method = state.curvature.method
    actions = [name for name in ("prove", "step", "build") if getattr(decision, name)]
    log.debug(
        "objective %.12g, estimate %.1e, %d nonzeros, %s: %s, because %s",
        point.value,
        state.estimated_gaps[-1] if state.estimated_gaps else math.nan,
        np.count_nonzero(point.theta),
        method.name if method else "no method",
        " and ".join(actions) or "stop",
        decision.reason,
    )
