"""What `fit`, `fit_path` and `fit_cv` share: one problem, solved at each penalty."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._errors import SeparationWarning, warn
from .._inputs.options import Options, read_penalty_factors
from .._inputs.problem import Problem
from .._model.align import aligned_theta
from .._model.file import State
from .._model.model import Model
from .._solver.minimise import Solution, Solver
from .._solver.objective import Objective
from .._solver.penalty import Penalty
from .._solver.separation import Separation, find_separation, find_separation_by, floor_of
from .._solver.working_set import WorkingSetSolver
from .._types import Array
from .progress import Progress


class Fitter:
    def __init__(self, problem: Problem, options: Options, progress: Progress) -> None:
        self._problem, self._options, self._progress = problem, options, progress
        self.loss = Objective.unpenalised(problem.data, problem.summary, options.fit_intercept)
        self.unit = self._unit_penalty()
        self._solver = WorkingSetSolver(options.tol, options.max_iter, progress.iteration)

    def fit(self, penalty: float, init: Model | None = None) -> Model:
        return next(self.path(np.array([penalty]), init))

    def path(self, penalties: Array, init: Model | None = None) -> Iterator[Model]:
        """A model for each penalty, each started from those before it."""
        recent: list[Array] = []
        for i, penalty in enumerate(penalties):
            objective = self.loss.with_penalty(self.unit.scaled(penalty))
            if not recent:
                theta = self._first_start(objective, init)
            else:
                theta = _extrapolate(recent, penalties[max(i - 2, 0) : i + 1])
            solution = self._solve(objective, objective.penalty.recentre(theta))
            recent = [*recent[-1:], solution.point.theta]
            self._progress.finished_fit()
            theta, problem = objective.to_user_units(solution.point.theta), self._problem
            theta[-1] -= theta[-1].mean()  # only differences of intercepts matter
            outcome = solution.point.value, solution.converged, solution.n_iter, solution.gap
            yield Model(State(theta, problem.classes, problem.schema, *outcome))

    def largest_penalty(self) -> float:
        """Where the lasso zeroes every penalised coefficient, or the ridge halves the firmest."""
        theta, unit, is_free = self.loss.start(), self.unit, self.unit.is_free
        if is_free.all():
            raise ValueError(
                "There is nothing to penalise: X has no columns, or penalty_factor is all zero."
            )
        if self._has_free_columns:
            free = self.loss.restricted(np.flatnonzero(is_free))
            solution = Solver().minimise(free, free.start(), 1e-14, 200, floor_of(free))
            theta[is_free] = solution.point.theta
        if unit.is_smooth:
            sizes, weights = self.loss.moments(theta)[1], unit.ridge
        else:
            sizes, weights = unit.sizes(self.loss.evaluate(theta).gradient), unit.lasso
        # The slack keeps rounding error from letting a term in.
        return float((sizes[~is_free] / weights[~is_free]).max()) * (1 + 1e-9) or 1.0

    def check_init(self, init: Model | None) -> None:
        if init is not None:
            aligned_theta(init, self._problem.schema, self._problem.classes)

    def _unit_penalty(self) -> Penalty:
        """The penalty at strength one, for coefficients of the scaled terms."""
        options, summary, basis = self._options, self._problem.summary, self.loss.basis
        d, (factors, units) = basis.n_columns, np.zeros((2, basis.n_terms, 1))
        factors[:d, 0] = read_penalty_factors(options.penalty_factor, self._problem.schema)
        units[:d, 0] = basis.scale[:d]
        if options.standardize:
            deviation = np.sqrt(summary.spread / summary.weight)
            units[:d, 0] *= np.where(deviation > 0, deviation, 1.0)
        ratio = options.l1_ratio
        return Penalty((1 - ratio) * factors * units**2, ratio * factors * units, options.grouped)

    def _first_start(self, objective: Objective, init: Model | None) -> Array:
        cold, schema = objective.start(), self._problem.schema
        if init is None:
            return cold
        theta = aligned_theta(init, schema, self._problem.classes)
        warm = objective.from_user_units(theta[:-1].T, theta[-1])
        with np.errstate(all="ignore"):
            is_better = objective.evaluate(warm).value <= objective.evaluate(cold).value
        return warm if is_better else cold

    @property
    def _has_free_columns(self) -> bool:
        return bool(self.unit.is_free[: self.loss.basis.n_columns].any())

    @cached_property
    def _separation_by_free_columns(self) -> Separation | None:
        if not self._has_free_columns:
            return None
        return find_separation_by(self.loss, np.flatnonzero(self.unit.is_free))

    def _solve(self, objective: Objective, theta: Array) -> Solution:
        if objective.penalty.is_free.all():
            solution = self._solver.minimise(objective, theta, floor_of(objective))
            # A fit cut short says nothing of separation, and gets its own warning.
            is_cut_short = solution.n_iter == self._options.max_iter and not solution.converged
            separation = None if is_cut_short else find_separation(objective, solution.point)
        else:
            separation = self._separation_by_free_columns
            floor = floor_of(objective) if separation else 0.0
            solution = self._solver.minimise(objective, theta, floor)
        if separation:
            cause = separation.describe(self._problem.classes, self._problem.schema.feature_names)
            advice = "Their coefficients are arbitrary. Use a penalty above zero on those columns."
            warn(f"{cause} {advice}", SeparationWarning)
            return solution._replace(converged=False)
        advice = "Rounding error stops it: raise tol or the penalty, or drop near-duplicate terms."
        if solution.n_iter >= self._options.max_iter:
            advice = "Raise max_iter, or continue from this model with init=."
        solution.warn_if_short(advice)
        return solution


def _extrapolate(recent: list[Array], penalties: Array) -> Array:
    """Continue the path in a straight line, on a log scale, stopping coefficients at zero."""
    if len(recent) < 2 or not penalties.all():
        return recent[-1]
    (before, last), (previous, upcoming) = recent, np.diff(np.log(penalties))
    if not 0 < upcoming / (previous or np.inf) < 2:
        return last
    guess = last + upcoming / previous * (last - before)
    return np.where(guess * last > 0, guess, 0.0)
