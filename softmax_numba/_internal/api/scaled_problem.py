"""A problem in the solver's units, and the way between those and the user's."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...model import Model, aligned_theta
from ..data.rows import Rows
from ..inputs.options import Options, read_penalty_factors
from ..inputs.problem import Problem
from ..lazy import cached_property
from ..model.state import State
from ..plain.small_path import Fits
from ..solver.driver import Outcome
from ..solver.objective import Objective
from ..solver.penalty import Penalty
from ..types import Array

_ORDINARY_WEIGHT = 1e20  # a total weight beyond this, or its reciprocal, is brought near one
_WIDEST_SCALES = 2.0**30  # times the median scale


class ScaledProblem:
    """The user's objective at a penalty is weight_unit * (loss + penalty / weight_unit * unit).

    Attributes:
        problem: The problem without its excluded features, and with weights over `weight_unit`.
        factors: Those features' penalty factors.
        loss: The loss, over centred and scaled terms.
        unit: The penalty at strength one, on the coefficients of those terms.
    """

    def __init__(self, problem: Problem, options: Options) -> None:
        factors = read_penalty_factors(options.penalty_factor, problem.schema)
        problem = problem.without_idle_features(np.isinf(factors))
        if problem.features is not None and isinstance(factors, np.ndarray):
            factors = factors[problem.features]
        self.weight_unit = 1.0
        if not 1 / _ORDINARY_WEIGHT < problem.summary.weight < _ORDINARY_WEIGHT:
            self.weight_unit = problem.summary.weight
            problem = replace(problem, data=problem.data.map(_reweighted, self.weight_unit))
        self.problem = problem
        self.factors = factors
        self.loss = Objective.unpenalised(problem.data, problem.summary, options.fit_intercept)
        if not options.standardize and np.min(factors, initial=1) > 0:
            self.loss = _with_bounded_scale(self.loss)
        self.unit = self._unit_penalty(options)

    @property
    def has_free_columns(self) -> bool:
        return self.unit.has_free_columns(self.loss.basis)

    @cached_property
    def deviations(self) -> Array:
        """What standardising divides each feature by.

        Levels and gap terms stay as they are. Scaled up, a rare one would be barely penalised.
        """
        problem = self.problem
        deviations = np.sqrt(problem.summary.spread / problem.summary.weight)
        is_level = problem.schema.is_level
        if problem.features is not None:
            is_level = is_level[problem.features]
        return np.where(is_level | (deviations == 0), 1.0, deviations)

    def _unit_penalty(self, options: Options) -> Penalty:
        basis = self.loss.basis
        # A term's coefficient times this is the coefficient that the user penalises.
        units = basis.scale * self.deviations if options.standardize else basis.scale
        ridge, lasso = np.zeros((2, basis.n_terms, 1))
        ridge[: basis.n_columns, 0] = (1 - options.l1_ratio) * self.factors * units**2
        lasso[: basis.n_columns, 0] = options.l1_ratio * self.factors * units
        if options.grouped and len(self.problem.classes) == 2:
            return Penalty.of(ridge, lasso / np.sqrt(2))  # |(-b, b)|_2 = |(-b, b)|_1 / sqrt 2
        return Penalty.of(ridge, lasso, options.grouped)

    def start_from(self, init: Model | None, strength: float) -> Array | None:
        """Return init's theta, or None if it is worse than the usual start."""
        if init is None:
            return None
        problem = self.problem
        objective = self.loss.with_penalty(self.unit.scaled(strength))
        theta = aligned_theta(init, problem.schema, problem.classes)
        if problem.features is not None:
            theta = theta[np.append(problem.features, -1)]
        with np.errstate(all="ignore"):
            warm = objective.penalty.recentre(objective.basis.from_user_units(theta))
            warm_value = objective.evaluate(warm).value
            cold_value = objective.evaluate(objective.start()).value
        return warm if warm_value <= cold_value else None

    def state_of(self, outcome: Outcome) -> State:
        """Return the general solver's fit in the user's units."""
        theta = outcome.theta
        basis = self.loss.basis
        features = self.problem.features
        is_free = self.unit.is_free
        if outcome.terms is not None:
            columns = outcome.terms[outcome.terms < basis.n_columns]
            basis = basis.select(columns)
            features = columns if features is None else features[columns]
            is_free = is_free[outcome.terms]
        if self.has_free_columns:  # of their many optima, the centred one
            theta = theta - is_free[:, None] * theta.mean(axis=1, keepdims=True)
        theta = basis.to_user_units(theta)
        intercepts = theta[-1]
        intercepts -= intercepts.mean()  # only their differences matter
        return State(
            theta=theta,
            classes=self.problem.classes,
            schema=self.problem.schema,
            objective=outcome.value * self.weight_unit,
            converged=outcome.converged,
            n_iter=outcome.n_iter,
            gap=outcome.gap,
            features=features,
            needs_offset=self.problem.summary.has_offset,
        )

    def states_of(self, fits: Fits) -> Iterator[State]:
        """Yield the compiled route's fits in the user's units."""
        thetas = self.loss.basis.to_user_units(fits.thetas)
        intercepts = thetas[:, -1]
        intercepts -= intercepts.mean(axis=1, keepdims=True)
        for theta, (objective, gap, n_steps) in zip(thetas, fits.endings.tolist(), strict=True):
            yield State(
                theta=theta,
                classes=self.problem.classes,
                schema=self.problem.schema,
                objective=objective * self.weight_unit,
                converged=True,  # that route yields only what it has proven
                n_iter=int(n_steps),
                gap=gap,
                features=self.problem.features,
                needs_offset=False,
            )


def _with_bounded_scale(loss: Objective) -> Objective:
    """Scaling up a column of dust, as embeddings have, would make its penalty overflow float32."""
    scale = loss.basis.scale
    if not len(scale) or scale.max() <= _WIDEST_SCALES * scale.min():
        return loss
    bounded = np.minimum(scale, _WIDEST_SCALES * np.sort(scale)[len(scale) // 2])
    return replace(loss, basis=loss.basis._replace(scale=bounded))


def _reweighted(rows: Rows, unit: float) -> Rows:
    return replace(rows, weights=rows.weights / unit)
