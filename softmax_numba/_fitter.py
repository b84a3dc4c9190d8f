"""What `fit`, `fit_path` and `fit_cv` share: their options, and a problem solved at each penalty."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ._errors import SeparationWarning, warn
from ._inputs.arguments import (
    flag,
    integer,
    is_pandas,
    listing,
    non_negative,
    number,
    require_length,
)
from ._inputs.problem import Problem
from ._inputs.schema import Schema
from ._model import Model
from ._objective import Objective
from ._penalty import Penalty
from ._progress import Progress
from ._separation import Separation, find_separation, find_separation_by, floor_of
from ._solvers.minimise import Solution, Solver
from ._solvers.working_set import WorkingSetSolver
from ._storage import State
from ._types import Array


@dataclass
class Options:
    l1_ratio: float
    grouped: bool
    penalty_factor: Any
    standardize: bool
    fit_intercept: bool
    tol: float
    max_iter: int
    n_threads: int | None

    def __post_init__(self) -> None:
        self.l1_ratio = number("l1_ratio", self.l1_ratio, 1)
        self.grouped = flag("grouped", self.grouped)
        self.standardize = flag("standardize", self.standardize)
        self.fit_intercept = flag("fit_intercept", self.fit_intercept)
        self.tol = number("tol", self.tol, 1, exclusive=True)
        self.max_iter = integer("max_iter", self.max_iter, 1)
        if self.n_threads is not None:
            self.n_threads = integer("n_threads", self.n_threads, 1)


class Fitter:
    def __init__(self, problem: Problem, options: Options, progress: Progress) -> None:
        self._problem, self._options, self._progress = problem, options, progress
        self._loss = Objective.unpenalised(problem.data, problem.summary, options.fit_intercept)
        self._unit = self._unit_penalty()
        self._solver = WorkingSetSolver(options.tol, options.max_iter, progress.iteration)

    def fit(self, penalty: float, init: Model | None = None) -> Model:
        return next(self.path(np.array([penalty]), init))

    def path(self, penalties: Array, init: Model | None = None) -> Iterator[Model]:
        """A model for each penalty, each started from those before it."""
        recent: list[Array] = []
        for i, penalty in enumerate(penalties):
            objective = self._loss.with_penalty(self._unit.scaled(penalty))
            if not recent:
                theta = self._first_start(objective, init)
            else:
                theta = _extrapolate(recent, penalties[max(i - 2, 0) : i + 1])
            solution = self._solve(objective, objective.penalty.recentre(theta))
            recent = [*recent[-1:], solution.point.theta]
            self._progress.finished_fit()
            theta, problem = objective.to_user_units(solution.point.theta), self._problem
            outcome = solution.point.value, solution.converged, solution.n_iter
            yield Model(State(theta, problem.classes, problem.schema, *outcome))

    def largest_penalty(self) -> float:
        """Where the lasso zeroes every penalised coefficient, or the ridge halves the firmest."""
        theta, unit, is_free = self._loss.start(), self._unit, self._unit.is_free
        if is_free.all():
            raise ValueError(
                "There is nothing to penalise: X has no columns, or penalty_factor is all zero."
            )
        if self._has_free_columns:
            free = self._loss.restricted(np.flatnonzero(is_free))
            theta[is_free] = (
                Solver().minimise(free, free.start(), 1e-14, 200, floor_of(free)).point.theta
            )
        if unit.is_smooth:
            sizes, weights = self._loss.moments(theta)[1], unit.ridge
        else:
            sizes, weights = unit.sizes(self._loss.evaluate(theta).gradient), unit.lasso
        slack = 1e-5 if self._loss.is_float32 else 1e-9  # rounding must not let a term in
        return float((sizes[~is_free] / weights[~is_free]).max()) * (1 + slack) or 1.0

    def check_init(self, init: Any) -> None:
        if init is None:
            return
        if not isinstance(init, Model):
            raise ValueError(f"init must be a Model or None, not {type(init).__name__}.")
        classes, schema = self._problem.classes, self._problem.schema
        if init.classes.tolist() != classes.tolist():
            raise ValueError(
                f"init has classes {listing(init.classes)}, but y has {listing(classes)}."
            )
        if init.coef.shape[1] != schema.n_features:
            raise ValueError(
                f"init has {init.coef.shape[1]:,} features, but X has {schema.n_features:,}."
            )

    def _unit_penalty(self) -> Penalty:
        """The penalty at strength one, for coefficients of the scaled terms."""
        options, summary, basis = self._options, self._problem.summary, self._loss.basis
        factors, units = np.zeros((2, basis.n_terms, 1))
        factors[: basis.n_columns, 0] = _penalty_factors(
            options.penalty_factor, self._problem.schema
        )
        units[: basis.n_columns, 0] = basis.scale[: basis.n_columns]
        if options.standardize:
            deviation = np.sqrt(summary.spread / summary.weight)
            units[: basis.n_columns, 0] *= np.where(deviation > 0, deviation, 1.0)
        ratio = options.l1_ratio
        return Penalty((1 - ratio) * factors * units**2, ratio * factors * units, options.grouped)

    def _first_start(self, objective: Objective, init: Model | None) -> Array:
        cold, schema = objective.start(), self._problem.schema
        if init is None:
            return cold
        self.check_init(init)
        coef, names = init.coef, schema.given_names
        if names and sorted(names) == sorted(init.feature_names):
            coef = coef[:, np.argsort(init.feature_names)[np.argsort(np.argsort(names))]]
        warm = objective.from_user_units(coef, init.intercept)
        with np.errstate(all="ignore"):
            return (
                warm if objective.evaluate(warm).value <= objective.evaluate(cold).value else cold
            )

    @property
    def _has_free_columns(self) -> bool:
        return bool(self._unit.is_free[: self._loss.basis.n_columns].any())

    @cached_property
    def _separation_by_free_columns(self) -> Separation | None:
        if not self._has_free_columns:
            return None
        return find_separation_by(self._loss, np.flatnonzero(self._unit.is_free))

    def _solve(self, objective: Objective, theta: Array) -> Solution:
        if objective.penalty.is_free.all():
            solution = self._solver.minimise(objective, theta, floor_of(objective))
            # A fit cut short says nothing of separation, and gets its own warning.
            is_cut_short = solution.n_iter == self._options.max_iter and not solution.converged
            separation = None if is_cut_short else find_separation(objective, solution.point)
        else:
            separation = self._separation_by_free_columns
            solution = self._solver.minimise(
                objective, theta, floor_of(objective) if separation else 0.0
            )
        if separation:
            cause = separation.describe(self._problem.classes, self._problem.schema.feature_names)
            advice = "Their coefficients are arbitrary. Use a penalty above zero on those columns."
            warn(f"{cause} {advice}", SeparationWarning)
            return solution._replace(converged=False)
        advice = (
            "Rounding error stops it: raise tol or the penalty, or drop near-duplicate columns."
        )
        if solution.n_iter >= self._options.max_iter:
            advice = "Raise max_iter, or continue from this model with init=."
        solution.warn_if_short(advice)
        return solution


def _penalty_factors(factors: Any, schema: Schema) -> Array | float:
    if factors is None:
        return 1.0
    if is_pandas(factors, "Series") and schema.columns is not None:
        factors = factors.to_dict()
    if not isinstance(factors, Mapping):
        values = non_negative("penalty_factor", factors)
        if schema.columns is not None and values.shape == (len(schema.columns),):
            return np.repeat(values, [len(span) for _, span in schema.spans()])
        require_length("penalty_factor", values, schema.n_features, "feature")
        return values
    spans, values = (
        {column.name: span for column, span in schema.spans()},
        np.ones(schema.n_features),
    )
    for name, factor in factors.items():
        if name not in spans:
            raise ValueError(
                f"penalty_factor names {name!r}, but X's columns are {listing(spans)}."
            )
        values[spans[name]] = number(f"penalty_factor[{name!r}]", factor)
    return values


def _extrapolate(recent: list[Array], penalties: Array) -> Array:
    """Continue the path in a straight line, on a log scale, stopping coefficients at zero."""
    if len(recent) < 2 or not penalties.all():
        return recent[-1]
    (before, last), (previous, upcoming) = recent, np.diff(np.log(penalties))
    if not 0 < upcoming / (previous or np.inf) < 2:
        return last
    guess = last + upcoming / previous * (last - before)
    return np.where(guess * last > 0, guess, 0.0)
