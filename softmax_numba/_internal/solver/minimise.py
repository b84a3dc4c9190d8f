"""The one loop that every fit runs. `decide` says what each turn does, and this does it."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..types import Array
from . import tuning
from .decide import PROOF_ALLOWANCE, Decision, Ending, Progress, choose, decide
from .line_search import Move, line_search, rounding_error
from .methods import Costs, Directions, Method, Shape, price
from .objective import Objective, Point
from .predictor import Predictor
from .proof import ROUNDING_GAP, Proof, forecast, is_provable, prove, weak_terms
from .support import Site, Support

Report = Callable[[float], None]  # told the estimated relative gap once an iteration

log = logging.getLogger("softmax_numba")

# The limits of floating point.
_FINEST_ESTIMATE, _FINEST_IN_FLOAT32 = 1e-16, 1e-9  # a smaller `tol` asks for nothing more
_WORST_ROUNDING = 1e-8  # a larger gap is never put down to rounding error
_LEAST_DAMPING = 1e-60  # as a share of the objective; it keeps a step's square finite


class Goal(NamedTuple):
    tol: float
    max_iter: int
    floor: float = 0.0  # a value this low ends the search, unconverged
    is_hopeless: Callable[[Point], bool] = lambda _: False  # asked when a proof fails
    is_rough: bool = False  # stop on the estimate, with no proof
    always_exact: bool = False  # use the exact Hessian throughout, whatever it costs

    @property
    def gap(self) -> float:
        return max(PROOF_ALLOWANCE * self.tol, ROUNDING_GAP)

    def after(self, n_iter: int) -> "Goal":
        """With the iterations that are left."""
        return self._replace(max_iter=self.max_iter - n_iter)

    def is_met(self, point: Point, proof: Proof) -> bool:
        """A `tol` that asks for more than these numbers can show is met at rounding level."""
        rounding = min(2 * proof.rounding / (point.value or 1.0) + ROUNDING_GAP, _WORST_ROUNDING)
        return proof.relative_gap(point) <= max(self.gap, rounding)


class Solution(NamedTuple):
    point: Point
    n_iter: int
    converged: bool
    proof: Proof | None = None
    has_failed: bool = False  # it stopped for want of a good direction, and not for rounding error

    @property
    def gap(self) -> float:
        return math.inf if self.proof is None else self.proof.relative_gap(self.point)

    def after(self, n_iter: int) -> "Solution":
        """With earlier iterations counted in."""
        return self._replace(n_iter=n_iter + self.n_iter)


class Solver:
    """Minimises objectives that differ only in the penalty's strength, keeping its curvature."""

    def __init__(self, report: Report = lambda _: None) -> None:
        self.report, self._progress = report, Progress()
        self._directions: Directions | None = None
        self._last_built: Method | None = None
        self._costs: Costs = {}
        self._predictor = Predictor()
        self._priced: object = None  # what the costs are for

    def change_terms(self, moved: Callable[[Array], Array]) -> None:
        """The next objective has other terms, and `moved` takes a theta to them."""
        self._progress.method = None
        self._predictor.change_terms(moved)

    def minimise(self, objective: Objective, start: Array | Point, goal: Goal) -> Solution:
        """`start` is a theta, or a point of this objective at any penalty."""
        narrow, n_iter = objective.in_float32_if_safe(), 0
        with np.errstate(all="ignore"):  # trial steps may overflow, and are then refused
            if narrow is not objective:  # float32 does most of the work; float64 has the last word
                rough = goal._replace(tol=max(goal.tol, _FINEST_IN_FLOAT32), is_rough=True)
                solution = self._iterate(narrow, narrow.start_at(start), rough)
                if goal.is_rough:
                    return solution
                start, n_iter = solution.point.theta, solution.n_iter
                goal = goal.after(n_iter)
            solution = self._iterate(objective, objective.start_at(start), goal)
        self._predictor.remember(solution.point)
        return solution.after(n_iter)

    def _iterate(self, objective: Objective, point: Point, goal: Goal) -> Solution:
        progress = self._begin(objective, point, goal)
        move, proof = None, Proof(0.0, point.theta, 0 * point.theta[:1])
        while point.value > goal.floor and point.theta.size:
            if move is None and progress.method:
                move = self._propose(objective, point, goal)
                if move and not progress.fit_passes and move.estimate > tuning.NEWTON_REACH:
                    move = self._predictor.improve(objective, point, move, self._spans_classes)
            decision = decide(progress, self._costs)
            if log.isEnabledFor(logging.DEBUG):
                _log(progress, decision, point)
            if decision.prove and move:
                last, proof = self._try_proof(objective, point, move, proof)
                if goal.is_met(last, proof):
                    return Solution(last, progress.n_iter, True, proof)
                if goal.is_hopeless(point):
                    break
            if decision.step and move:
                point, move = self._step(objective, point, move, learns=not decision.build), None
            if decision.build:
                point, move = self._build(objective, point, decision.exactly), None
            if not (decision.prove or decision.step or decision.build):
                break

        n_iter = progress.n_iter
        has_failed = self._has_failed(objective, move)
        if progress.ending != "proof":
            is_near = progress.is_fresh and move is not None and move.estimate <= goal.tol
            return Solution(point, n_iter, is_near, has_failed=has_failed)
        if move and progress.is_newton:
            proof = proof.or_better(prove(objective, point, move.direction))
        proof = proof.or_better(prove(objective, point, chosen=self._weak_terms(objective)))
        return Solution(point, n_iter, goal.is_met(point, proof), proof, has_failed)

    def _has_failed(self, objective: Objective, move: Move | None) -> bool:
        """Whether the last direction promised a gain that float64 could show, and gave none.

        Newton's own direction can fail only by rounding error, whatever it promised.
        """
        method = self._progress.method
        if move is None or method is None or method.is_exact:
            return False
        return move.estimate > 100 * rounding_error(objective)

    def _begin(self, objective: Objective, point: Point, goal: Goal) -> Progress:
        ending: Ending = "proof" if is_provable(objective) else "estimate"
        old = self._progress
        self._progress = Progress(
            "rough" if goal.is_rough else ending,
            tol=max(goal.tol, _FINEST_ESTIMATE),
            max_iter=goal.max_iter,
            advance=tuning.ADVANCE if objective.penalty.is_smooth else tuning.LASSO_ADVANCE,
            always_exact=goal.always_exact,
            method=old.method,
            age=old.age,
            passes=old.passes,
            worth=old.worth,
        )
        log.debug("new objective of %s, to end on: %s", point.theta.shape, self._progress.ending)
        self._milestone = point.value, math.inf  # the value and estimate when either last fell
        return self._progress

    def _propose(self, objective: Objective, point: Point, goal: Goal) -> Move | None:
        """A direction, and what it says of how far there is to go."""
        progress, is_smooth = self._progress, objective.penalty.is_smooth
        direction = self._directions.direction(objective, point) if self._directions else None
        if direction is None:
            assert not progress.is_fresh, "new curvature must give a direction"
            progress.method = None
            return None
        move = Move.along(direction, objective, point)
        progress.estimates.append(move.estimate)
        progress.least_estimate = min(progress.least_estimate, move.estimate)
        progress.aim = progress.tol
        if progress.ending == "estimate":
            progress.aim *= tuning.UNPROVEN_MARGIN
        elif is_smooth or not goal.is_rough:
            # A ridge's slack falls as its gap does, but a lasso's only as the root of it.
            progress.aim = min(progress.tol, math.inf if is_smooth else goal.gap**2)
            if move.estimate <= progress.tol and not progress.is_newton:
                slack = forecast(objective, point, self._weak_terms(objective)) / point.value
                shortfall = min(max(slack / goal.gap, 1e-20), 1e20) ** (1 if is_smooth else 2)
                progress.aim = min(progress.tol, max(move.estimate / shortfall, 1e-300))
        return move

    def _try_proof(
        self, objective: Objective, point: Point, move: Move, best: Proof
    ) -> tuple[Point, Proof]:
        """The direction is paid for, and gains digits, so the proof is of the point after it."""
        progress, last = self._progress, point
        if progress.is_newton or objective.penalty.is_smooth:
            last = line_search(objective, point, move, trials=1).point or point
        if progress.is_newton:
            proof = prove(objective, point, move.direction)
        else:
            proof = prove(objective, last, chosen=self._weak_terms(objective))
        log.debug("proven gap %.1e", proof.relative_gap(last))
        progress.is_tried = True
        progress.empty_proofs += proof.relative_gap(last) > tuning.ROUGH_TOL
        progress.tol = min(progress.tol, move.estimate / (1 if progress.is_newton else 10))
        return last, best.or_better(proof)

    def _step(self, objective: Objective, point: Point, move: Move, learns: bool) -> Point:
        progress, step = self._progress, line_search(objective, point, move)
        self.report(move.estimate)
        log.debug("step length %.2g", step.length)
        progress.n_iter += 1
        progress.n_steps += 1
        progress.age += step.passes
        progress.passes += step.passes
        progress.fit_passes += step.passes
        value, estimate = self._milestone
        if step.point is None:
            progress.idle = math.inf
            return point
        progress.idle += 1
        if (
            step.point.value < value * (1 - rounding_error(objective))
            or move.estimate < estimate / 2
        ):
            progress.idle, self._milestone = 0, (min(step.point.value, value), move.estimate)
        if step.length == 1:
            progress.damping = 0.0
        elif step.length < tuning.OVERSHOOT and progress.is_fresh and self._spans_classes:
            squared = float(np.vdot(move.direction, move.direction))
            # About the curvature that would have given the step that was taken.
            progress.damping = max(progress.damping, -move.slope / (step.length * squared))
        progress.is_fresh = progress.is_tried = False
        if learns and self._directions:
            self._directions.learn(point, step.point, step.length)
        return step.point

    def _build(self, objective: Objective, point: Point, exactly: bool) -> Point:
        progress = self._progress
        # A term may shift in every class at no loss. Partial curvature cannot see that, and
        # a ridge's centred steps cannot undo a shift that rounding error has made.
        has_stalled = objective.penalty.has_ridge and progress.idle >= tuning.PATIENCE
        if has_stalled or not (objective.penalty.is_smooth or self._spans_classes):
            point = objective.recentre(point)
        support = None if objective.penalty.is_smooth else Support.at(objective, point)
        method = choose(progress, self._price(objective, support), exactly)
        if exactly:  # do not fall back to a cheaper method
            progress.passes = max(progress.passes, math.ceil(self._costs[method]))
        progress.method = self._last_built = method
        log.debug("building %s, at the cost of %.3g iterations", method.name, self._costs[method])
        self._price(objective, support)  # again, as costs are in the iterations of the new method
        damping = max(progress.damping, _LEAST_DAMPING * point.value)
        self._directions = None  # or the old curvature would take memory beside the new
        self._directions = method.build(Site(objective, point, support, damping))
        progress.is_fresh, progress.is_tried = True, False
        progress.age, progress.n_steps, progress.estimates = 0, 0, []
        return point

    def _price(self, objective: Objective, support: Support | None) -> Costs:
        key = objective.shape, support and len(support.cells), self._last_built
        if key != self._priced:
            shape, self._priced = Shape.of(objective, support), key
            self._costs, self._progress.worth = price(shape, self._last_built)
        return self._costs

    @property
    def _spans_classes(self) -> bool:
        return bool(self._progress.method and self._progress.method.spans_classes)

    def _weak_terms(self, objective: Objective) -> Array:
        return weak_terms(objective, tuning.ADVANCE + self._progress.fit_passes)


def _log(progress: Progress, decision: Decision, point: Point) -> None:
    actions = [name for name in ("prove", "step", "build") if getattr(decision, name)]
    log.debug(
        "objective %.12g, estimate %.1e, %d nonzeros, %s: %s, because %s",
        point.value,
        progress.estimates[-1] if progress.estimates else math.nan,
        np.count_nonzero(point.theta),
        progress.method.name if progress.method else "no method",
        " and ".join(actions) or "stop",
        decision.reason,
    )
