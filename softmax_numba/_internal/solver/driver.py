"""The way into the general solver. It picks the route, and checks that an optimum exists."""

import math
from typing import NamedTuple, Self

import numpy as np

from ..errors import ConvergenceWarning, warn
from ..lazy import cached_property
from ..types import Array
from . import tuning
from .goal import Goal, Solution
from .minimise import Report, Solver
from .objective import Objective, Point
from .penalty import Penalty
from .proof import is_provable, prove
from .remedies import minimise_with_remedies
from .row_span import RowSpan, span_cost
from .separation import Separation, find_separation, find_separation_by, floor_of
from .working_set import WorkingSet


class Outcome(NamedTuple):
    """A solution, as the layers above need it."""

    theta: Array  # (terms, K)
    value: float
    gap: float
    n_iter: int
    converged: bool
    separation: Separation | None
    terms: Array | None = None  # those of theta's rows, if not all; the rest are zero
    has_failed: bool = False  # as in `Solution`

    @classmethod
    def of(cls, solution: Solution, separation: Separation | None) -> Self:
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


def maximise_likelihood(
    objective: Objective, theta: Array, tol: float, max_iter: int, report: Report = lambda _: None
) -> Outcome:
    """Minimise an unpenalised objective from `theta`. If the classes are separated, say so."""
    if not objective.is_convex:
        return Outcome.of(Solver(report).minimise(objective, theta, Goal(tol, max_iter)), None)
    test = _SeparationTest(objective)
    goal = Goal(tol, max_iter, floor_of(objective), test.is_separated)
    solution = minimise_with_remedies(Solver(report), objective, theta, goal)
    if solution.point.value <= goal.floor and not test.found:  # that is new evidence
        test = _SeparationTest(objective)
    if solution.converged or solution.n_iter < max_iter:  # a fit cut short says nothing of it
        test.is_separated(solution.point)
    return Outcome.of(solution, test.found)


class _SeparationTest:
    """Looks for separation once, from the first point that it is asked about."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._is_done = False
        self.found: Separation | None = None

    def is_separated(self, point: Point) -> bool:
        if not self._is_done:
            self.found = find_separation(self._objective, point)
            self._is_done = True
        return self.found is not None


class PathSolver:
    """Minimises loss + strength * unit for one strength after another, each from those before."""

    def __init__(self, loss: Objective, unit: Penalty, goal: Goal, report: Report) -> None:
        self._loss = loss
        self._unit = unit
        self._goal = goal
        self._report = report
        self._solver = Solver(report)
        self._latest: Point | None = None
        self._working_set: WorkingSet | None = None
        self.span: RowSpan | None = None  # once a fit has been solved in it
        self._solver_in_span: PathSolver | None = None
        self._passes_before_span = span_cost(loss, unit)  # infinite if there can be no span

    def fit_at(self, strength: float, start: Array | None = None) -> Outcome:
        """Return the fit at one strength. `start` is a theta for the first."""
        loss = self._loss
        goal = self._goal
        if strength == 0 or self._unit.is_free.all():
            theta = loss.start() if start is None else start
            return maximise_likelihood(loss, theta, goal.tol, goal.max_iter, self._report)

        separation = self._separation_by_free_columns
        if separation:
            goal = goal._replace(floor=floor_of(loss), is_hopeless=lambda _: True)
        if self._unit.is_smooth or math.prod(loss.shape) <= tuning.SMALL_MODEL:
            return Outcome.of(self._fit_on_all_terms(strength, start, goal), separation)
        if self._working_set is None:
            self._working_set = WorkingSet(loss, self._unit, self._solver, start)
        solution = self._working_set.fit_on_few_terms(strength, goal)
        return Outcome.of(solution, separation)._replace(terms=self._working_set.terms)

    @cached_property
    def _separation_by_free_columns(self) -> Separation | None:
        if not self._unit.has_free_columns(self._loss.basis):
            return None
        return find_separation_by(self._loss, np.flatnonzero(self._unit.is_free))

    def _fit_on_all_terms(self, strength: float, start: Array | None, goal: Goal) -> Solution:
        """Solve on X itself, until that has cost as much as setting up its row span would."""
        objective = self._loss.with_penalty(self._unit.scaled(strength))
        n_iter = 0
        if self._passes_before_span > tuning.WIDE_RIDGE_PASSES or start is not None:
            first = self._latest or (objective.start() if start is None else start)
            allowed = min(goal.max_iter, max(self._passes_before_span, 1))
            limited = goal._replace(max_iter=int(allowed))
            solution = minimise_with_remedies(self._solver, objective, first, limited)
            self._latest = solution.point
            n_iter = solution.n_iter
            self._passes_before_span -= n_iter
            if solution.converged or n_iter >= goal.max_iter or self._passes_before_span == np.inf:
                return solution
        self._passes_before_span = 0
        return self._fit_in_row_span(objective, strength, goal.after(n_iter)).after(n_iter)

    def _fit_in_row_span(self, objective: Objective, strength: float, goal: Goal) -> Solution:
        if self.span is None or self._solver_in_span is None:
            self.span = RowSpan(self._loss, self._unit)
            self._solver_in_span = PathSolver(self.span.loss, self.span.unit, goal, self._report)
        in_span = self._solver_in_span._fit_on_all_terms(strength, None, goal)
        point = objective.evaluate(self.span.expand(in_span.point.theta))
        if is_provable(objective):
            proof = prove(objective, point)
            if goal.is_met(point, proof):
                return Solution(point, in_span.n_iter, True, proof)
        polished = self._solver.minimise(objective, point.theta, goal.after(in_span.n_iter))
        return polished.after(in_span.n_iter)
