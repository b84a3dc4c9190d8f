"""The way into the general solver: a ridge's path, a lasso's, or the likelihood alone."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from ..errors import ConvergenceWarning, warn
from ..jit.threads import cached_property
from ..rows.rows import Rows
from ..types import Array
from . import tuning
from .fallbacks import finish_ridge, minimise_lasso
from .lasso.working_set import WorkingSet
from .loop import Report, Solver
from .objective import Objective, Point
from .penalty import Penalty
from .proof import Goal, Solution, is_provable, prove
from .ridge.predictor import Predictor
from .ridge.row_span import RowSpan
from .separation import Finding, Separation, find_separation, find_separation_by, floor_of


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
    doubt: str = ""  # as in `Finding`

    @classmethod
    def of(cls, solution: Solution, finding: Finding) -> Self:
        return cls(
            theta=solution.theta,
            value=solution.point.value,
            gap=solution.gap,
            n_iter=solution.n_iter,
            converged=solution.converged and not (finding.separation or finding.doubt),
            separation=finding.separation,
            terms=solution.terms,
            has_failed=solution.has_failed,
            doubt=finding.doubt,
        )

    def warn_if_short(self, advice: str) -> None:
        if self.converged:
            return
        bound = f"at most {self.gap:.1e} (relative)" if self.gap < 1 else "an unknown way"
        message = (
            f"The fit stopped after {self.n_iter} iterations, {bound} above the optimal objective."
        )
        if self.doubt:
            message += (
                " The classes are separated or nearly so, and there may be no optimum. The test "
                f"for separation could not tell, because {self.doubt}."
            )
        warn(f"{message} {advice}", ConvergenceWarning)


def maximise_likelihood(
    objective: Objective, theta: Array, tol: float, max_iter: int, report: Report = lambda _: None
) -> Outcome:
    """Minimise an unpenalised objective from `theta`. If the classes are separated, say so."""
    solver = Solver(report)
    if not objective.is_convex:
        return Outcome.of(solver.minimise(objective, theta, Goal(tol, max_iter)), Finding())

    # 1. Step until a proof is first tried. A fit that is cut short says nothing of separation.
    goal = Goal(tol, max_iter, floor_of(objective))
    first = solver.minimise(objective, theta, goal._replace(pauses=True))
    if first.n_iter >= max_iter and not (first.converged or first.is_paused):
        return Outcome.of(first, Finding())

    # 2. Test for separation.
    finding = find_separation(objective, first.point)
    if finding.separation:
        return Outcome.of(first, finding)

    # 3. Finish as a ridge would. A loss that then falls to the floor is new evidence.
    solution = finish_ridge(solver, objective, first, goal)
    if solution.point.value <= goal.floor < first.point.value:
        finding = find_separation(objective, solution.point)
    return Outcome.of(solution, finding)


class PathSolver:
    """Minimises loss + strength * unit for one strength after another, each from those before."""

    def __init__(
        self,
        loss: Objective,
        unit: Penalty,
        solver: Solver,
        start: Array | None,
        optima: Mapping[float, Array],
    ) -> None:
        """`optima` are thetas that are already fitted, by strength."""
        self._loss = loss
        self._unit = unit
        self._solver = solver
        self._start = start
        self._optima = optima

    @cached_property
    def route(self) -> "RidgePath | LassoPath | WorkingSet":
        """The one place where the penalty's kind picks the way."""
        if self._unit.is_smooth:
            return RidgePath(self._loss, self._unit, self._solver, self._start, self._optima)
        if math.prod(self._loss.shape) <= tuning.SMALL_MODEL:
            return LassoPath(self._loss, self._unit, self._solver, self._start)
        return WorkingSet(self._loss, self._unit, self._solver, self._start)

    @property
    def span(self) -> RowSpan | None:
        """The row span, once a ridge has been solved in it."""
        route = vars(self).get("route")
        return route.span if isinstance(route, RidgePath) else None

    def fit_at(self, strength: float, goal: Goal) -> Outcome:
        loss = self._loss
        if strength == 0 or self._unit.is_free.all():
            theta = loss.start() if self._start is None else self._start
            return maximise_likelihood(loss, theta, goal.tol, goal.max_iter, self._solver.report)
        finding = self._separation_by_free_columns
        if not self._unit.is_smooth:  # a lasso's estimate can hide a term that should enter
            goal = goal._replace(is_rough=False)
        if finding.separation:  # there is no optimum to prove
            goal = goal._replace(floor=floor_of(loss), pauses=True)
        return Outcome.of(self.route.fit_at(strength, goal), finding)

    @cached_property
    def _separation_by_free_columns(self) -> Finding:
        if not self._unit.has_free_columns(self._loss.basis):
            return Finding()
        return find_separation_by(self._loss, np.flatnonzero(self._unit.is_free))


class LassoPath:
    """A small lasso, solved on all its terms."""

    def __init__(self, loss: Objective, unit: Penalty, solver: Solver, start: Array | None) -> None:
        self._loss = loss
        self._unit = unit
        self._solver = solver
        self._latest: Array | Point = loss.start() if start is None else start

    def fit_at(self, strength: float, goal: Goal) -> Solution:
        objective = self._loss.with_penalty(self._unit.scaled(strength))
        solution = minimise_lasso(self._solver, objective, self._latest, goal)
        self._latest = solution.point
        return solution


class RidgePath:
    """A ridge, solved on X itself until that has cost as much as setting up its row span would."""

    def __init__(
        self,
        loss: Objective,
        unit: Penalty,
        solver: Solver,
        start: Array | None,
        optima: Mapping[float, Array],
    ) -> None:
        self._loss = loss
        self._unit = unit
        self._solver = solver
        self._latest: Array | Point = loss.start() if start is None else start
        self._predictor = Predictor(optima)
        self._is_warm = start is not None  # then the first fit may need only a step or two on X
        self._passes_before_span = span_cost(loss, unit)  # infinite if there can be no span
        self.span: RowSpan | None = None
        self._path_in_span: RidgePath | None = None

    def fit_at(self, strength: float, goal: Goal) -> Solution:
        objective = self._loss.with_penalty(self._unit.scaled(strength))
        n_iter = 0
        if self._passes_before_span > tuning.WIDE_RIDGE_PASSES or self._is_warm:
            self._is_warm = False
            allowed = min(goal.max_iter, max(self._passes_before_span, 1))
            solution = self._fit_on_X(objective, strength, goal._replace(max_iter=int(allowed)))
            self._latest = solution.point
            self._predictor.remember(strength, solution.theta)
            n_iter = solution.n_iter
            self._passes_before_span -= n_iter
            if solution.converged or n_iter >= goal.max_iter or self._passes_before_span == np.inf:
                return solution
        self._passes_before_span = 0
        return self._fit_in_row_span(objective, strength, goal.after(n_iter)).after(n_iter)

    def _start_for(self, objective: Objective, strength: float) -> Array | Point:
        """Return the predictor's guess, unless the latest fit is the lower."""
        guess = self._predictor.guess(strength)
        if guess is None:
            return self._latest
        first = objective.in_float32() or objective  # as the solver begins, so no pass is repeated
        with np.errstate(all="ignore"):
            guessed = first.evaluate(guess)
            latest = first.point_at(self._latest)
        return guessed if guessed.value < latest.value else latest

    def _fit_on_X(self, objective: Objective, strength: float, goal: Goal) -> Solution:
        start = self._start_for(objective, strength)
        n_iter = 0
        if quick_goal := _without_fallbacks(objective, goal):
            quick = self._solver.minimise(objective, start, quick_goal)
            if quick.converged:
                return quick
            start = quick.point
            n_iter = quick.n_iter
        goal = goal.after(n_iter)._replace(is_rough=False)
        first = self._solver.minimise(objective, start, goal._replace(pauses=True))
        return finish_ridge(self._solver, objective, first, goal).after(n_iter)

    def _fit_in_row_span(self, objective: Objective, strength: float, goal: Goal) -> Solution:
        if self.span is None or self._path_in_span is None:
            self.span = RowSpan(self._loss, self._unit)
            solver = Solver(self._solver.report)
            self._path_in_span = RidgePath(self.span.loss, self.span.unit, solver, None, {})
        goal = goal._replace(is_rough=False)
        in_span = self._path_in_span.fit_at(strength, goal)
        point = objective.evaluate(self.span.expand(in_span.point.theta))
        if is_provable(objective):
            proof = prove(objective, point)
            if goal.is_met(point, proof):
                return Solution(point, in_span.n_iter, True, proof)
        polished = self._solver.minimise(objective, point.theta, goal.after(in_span.n_iter))
        return polished.after(in_span.n_iter)


def _without_fallbacks(objective: Objective, goal: Goal) -> Goal | None:
    """Return a goal for the loop alone to try first, if the fit is a rough or a loose one."""
    if goal.is_rough and objective.is_firmly_penalised:
        return goal
    if goal.gap < tuning.ROUGH_TOL or objective.has_free_columns:
        return None
    # Far from the optimum, a proof that fails says nothing of the columns.
    return goal._replace(is_rough=False, max_iter=min(goal.max_iter, tuning.PATIENCE))


def span_cost(loss: Objective, unit: Penalty) -> float:
    """Return the work of setting up the span and fitting in it once, in passes over X."""
    d, K = loss.shape
    n = loss.summary.n_rows
    is_wide_ridge = unit.is_smooth and np.count_nonzero(unit.ridge) >= 1.5 * n
    if not (is_wide_ridge and isinstance(loss.data, Rows)) or n > tuning.MAX_FACTOR_SIZE:
        return np.inf
    if not isinstance(loss.data.X, np.ndarray) and n * d > tuning.DENSE_VALUES:
        return np.inf
    return n * n * (d / 2 + n / 3 + tuning.WIDE_RIDGE_PASSES * K) / loss.summary.pass_work
