"""Solve, then check that there was an optimum to find."""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..errors import ConvergenceWarning, warn
from ..lazy import cached_property
from ..types import Array
from . import tuning
from .minimise import Goal, Report, Solution, Solver
from .objective import Objective, Point
from .penalty import Penalty
from .proof import is_provable, prove
from .row_span import RowSpan, span_cost
from .separation import Separation, find_separation, find_separation_by, floor_of
from .whitened import minimise_whitened, needs_whitening
from .working_set import WorkingSet

_UNMIXED = 1e-3  # a gap past which whitening has failed


class Outcome(NamedTuple):
    theta: Array  # (terms, K)
    value: float
    gap: float
    n_iter: int
    converged: bool
    separation: Separation | None
    terms: Array | None = None  # those of theta's rows, if not all; the rest are zero
    has_failed: bool = False  # as in `Solution`

    @classmethod
    def of(cls, solution: Solution, separation: Separation | None) -> "Outcome":
        return cls(
            theta=solution.point.theta,
            value=solution.point.value,
            gap=solution.gap,
            n_iter=solution.n_iter,
            converged=solution.converged and not separation,
            separation=separation,
            has_failed=solution.has_failed,
        )

    def warn_if_short(self, advice: str) -> None:
        if not self.converged:
            bound = f"at most {self.gap:.1e} (relative)" if self.gap < 1 else "an unknown way"
            warn(
                f"The fit stopped after {self.n_iter} iterations, {bound} above the optimal "
                f"objective. {advice}",
                ConvergenceWarning,
            )


def solve(
    objective: Objective, theta: Array, tol: float, max_iter: int, report: Report = lambda _: None
) -> Outcome:
    """Minimise an unpenalised objective from `theta`."""
    if not objective.is_convex:
        return Outcome.of(Solver(report).minimise(objective, theta, Goal(tol, max_iter)), None)
    verdicts: list[Separation | None] = []

    def is_separated(point: Point) -> bool:
        if not verdicts:
            verdicts.append(find_separation(objective, point))
        return verdicts[0] is not None

    goal = Goal(tol, max_iter, floor_of(objective), is_separated)
    solution = _minimise(Solver(report), objective, theta, goal)
    if solution.point.value <= goal.floor and not any(verdicts):
        verdicts.clear()
    # A fit cut short says nothing of separation.
    if solution.converged or solution.n_iter < max_iter:
        is_separated(solution.point)
    return Outcome.of(solution, verdicts[0] if verdicts else None)


def _minimise(solver: Solver, objective: Objective, theta: Array | Point, goal: Goal) -> Solution:
    """Where nearly dependent terms foil the proof, start again from independent ones."""
    if not objective.penalty.is_smooth:
        return solver.minimise(objective, theta, goal)
    is_dependent = cache(partial(needs_whitening, objective))
    wary = goal._replace(is_hopeless=lambda point: goal.is_hopeless(point) or is_dependent())
    first = solver.minimise(objective, theta, wary)
    # Without a ridge, the slope along such a dependence can hide in the proof's rounding error.
    is_sure = (
        first.converged
        and objective.penalty.is_free.tolist().count(True) <= objective.basis.has_intercept
    )
    is_over = is_sure or first.n_iter >= goal.max_iter or first.point.value <= goal.floor
    if is_over or not is_dependent() or goal.is_hopeless(first.point):
        return first
    rest = goal.after(first.n_iter)._replace(is_hopeless=lambda _: False)
    second = minimise_whitened(objective, solver.report, rest)
    if second.gap > _UNMIXED:
        # A huge cell looks like dependence, and is better left unmixed.
        third = solver.minimise(objective, first.point.theta, rest.after(second.n_iter))
        second = third.after(second.n_iter)
    return second.after(first.n_iter)


class PathSolver:
    """Minimises loss + strength * unit for one strength after another, each from those before."""

    def __init__(self, loss: Objective, unit: Penalty, goal: Goal, report: Report) -> None:
        self._loss, self._unit, self._goal, self._report = loss, unit, goal, report
        self._solver = Solver(report)
        self._latest: Point | None = None
        self._is_wide = not unit.is_smooth and math.prod(loss.shape) > tuning.WORKING_SET_FROM
        self._working_set: WorkingSet | None = None
        self._span: tuple[RowSpan, PathSolver] | None = None
        self._passes_left = span_cost(loss, unit)

    def solve(self, strength: float, start: Array | None = None) -> Outcome:
        """`start` is for the first fit."""
        loss, goal = self._loss, self._goal
        if strength == 0 or not (self._unit.has_ridge or not self._unit.is_smooth):
            theta = loss.start() if start is None else start
            return solve(loss, theta, goal.tol, goal.max_iter, self._report)
        separation = self._separation_by_free_columns
        if separation:
            goal = goal._replace(floor=floor_of(loss), is_hopeless=lambda _: True)
        if not self._is_wide:
            return Outcome.of(self._minimise(strength, start, goal), separation)
        self._working_set = self._working_set or WorkingSet(loss, self._unit, self._solver, start)
        solution = self._working_set.solve(strength, goal)
        return Outcome.of(solution, separation)._replace(terms=self._working_set.terms)

    @property
    def span(self) -> RowSpan | None:
        """The span of the rows, once a fit has been solved in it."""
        return self._span[0] if self._span else None

    @cached_property
    def _separation_by_free_columns(self) -> Separation | None:
        is_free = self._unit.is_free
        if not is_free[: self._loss.basis.n_columns].any():
            return None
        return find_separation_by(self._loss, np.flatnonzero(is_free))

    def _minimise(self, strength: float, start: Array | None, goal: Goal) -> Solution:
        objective, n_iter = self._loss.with_penalty(self._unit.scaled(strength)), 0
        if self._passes_left > tuning.WIDE_RIDGE_PASSES or start is not None:
            theta = self._latest or (objective.start() if start is None else start)
            most = int(min(goal.max_iter, max(self._passes_left, 1)))
            solution = _minimise(self._solver, objective, theta, goal._replace(max_iter=most))
            self._latest = solution.point
            n_iter = solution.n_iter
            self._passes_left -= n_iter
            if solution.converged or n_iter >= goal.max_iter or self._passes_left == np.inf:
                return solution
        self._passes_left = 0
        return self._in_row_span(objective, strength, goal.after(n_iter)).after(n_iter)

    def _in_row_span(self, objective: Objective, strength: float, goal: Goal) -> Solution:
        if self._span is None:
            span = RowSpan(self._loss, self._unit)
            self._span = span, PathSolver(span.loss, span.unit, goal, self._report)
        span, inner = self._span
        small = inner._minimise(strength, None, goal)
        point = objective.evaluate(span.expand(small.point.theta))
        if is_provable(objective):
            proof = prove(objective, point)
            if goal.is_met(point, proof):
                return Solution(point, small.n_iter, True, proof)
        solution = self._solver.minimise(objective, point.theta, goal.after(small.n_iter))
        return solution.after(small.n_iter)
