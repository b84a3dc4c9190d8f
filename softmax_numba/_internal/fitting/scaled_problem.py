"""A problem in the solver's units, and the way between those and the user's."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import groupby

import numpy as np

from ...model import Model, aligned_theta
from ..inputs.arguments import Options, read_penalty_factors
from ..inputs.problem import Problem
from ..jit.threads import cached_property
from ..results.state import State
from ..rows.basis import Basis
from ..rows.repeats import merge_repeats
from ..rows.rows import Rows
from ..rows.summary import summarise
from ..solver.dependence import Dependences, dependences_beyond, is_unheld, with_constants_settled
from ..solver.objective import Objective
from ..solver.penalty import Penalty
from ..solver.proof import EPSILON, Goal
from ..solver.routes import Outcome
from ..solver.small_path.follow import Fits
from ..types import Array

_ORDINARY_WEIGHT = 1e20  # a total weight beyond this, or its reciprocal, is brought near one
_WIDEST_SCALES = 2.0**30  # times the median scale
_UNSEEN = 1e-9  # a change in the scores that no objective or gap can show
_LARGE_SCORE = 1e9  # a sum of scores that reaches this may lose digits that matter


class ScaledProblem:
    """The user's objective at a penalty is weight_unit * (loss + penalty / weight_unit * unit).

    Attributes:
        problem: The problem without its excluded features, and with weights over `weight_unit`.
        factors: Those features' penalty factors.
        loss: The loss, over centred and scaled terms. A constant column's term is zero.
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
        summary = with_constants_settled(problem.data, problem.summary)
        self.loss = Objective.unpenalised(problem.data, summary, options.fit_intercept)
        if not options.standardize and (options.penalty_factor is None or np.all(factors)):
            self.loss = _with_bounded_scale(self.loss)
        self.unit = self._unit_penalty(options)
        self._whole_basis = self.loss.basis
        if options.fit_intercept and not summary.spread.all():
            self.loss = self.loss.without_columns(np.flatnonzero(summary.spread == 0))

    @cached_property
    def merged_loss(self) -> Objective:
        """The same function as `loss`, over fewer rows if most of them repeat. Solvers take this.

        Any rule that counts or samples the rows must read `loss`, which keeps them as given.
        """
        loss = self.loss
        merged = merge_repeats(loss.data) if isinstance(loss.data, Rows) else None
        if merged is None:
            return loss
        sizes = summarise(merged, len(self.problem.classes))
        summary = loss.summary._replace(
            n_rows=sizes.n_rows,
            n_stored=sizes.n_stored,
            pass_work=sizes.pass_work,
            n_bytes=sizes.n_bytes,
        )
        return replace(loss, data=merged, summary=summary)

    @property
    def has_free_columns(self) -> bool:
        return self.unit.has_free_columns(self.loss.basis)

    @cached_property
    def deviations(self) -> Array:
        """What standardising divides each feature by.

        Levels and gap terms stay as they are. Scaled up, a rare one would be barely penalised.
        """
        problem = self.problem
        deviations = np.sqrt(self.loss.summary.spread / self.loss.summary.weight)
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

    def runs(self, strengths: Array) -> Iterator[tuple[Array, Dependences]]:
        """Split a path into runs of strengths, each with the dependences that it must leave out."""
        weakest = self.unit.scaled(strengths.min())
        found = dependences_beyond(weakest, self.loss)
        if len(found.columns) == 0:
            yield strengths, found
            return

        def unheld(strength: float) -> list[bool]:
            return is_unheld(found, self.unit.scaled(strength), self.loss.summary).tolist()

        for which, run in groupby(strengths, key=unheld):
            yield np.array(list(run)), found.select(np.array(which))

    def start_from(
        self, init: Model | None, strength: float, left_out: Dependences
    ) -> Array | None:
        """Return init's theta, or None if it is worse than the usual start."""
        if init is None:
            return None
        objective = self.merged_loss.without_columns(left_out.columns)
        objective = objective.with_penalty(self.unit.scaled(strength))
        coefficients = aligned_theta(init, self.problem.schema, self.problem.classes)
        with np.errstate(all="ignore"):
            warm = objective.penalty.recentre(self.theta_of(coefficients, left_out))
            warm_value = objective.evaluate(warm).value
            cold_value = objective.evaluate(objective.start()).value
        return warm if warm_value <= cold_value else None

    def theta_of(self, theta: Array, left_out: Dependences) -> Array:
        """Return a theta with the scores of one in the user's units."""
        problem = self.problem
        if problem.features is not None:
            theta = theta[np.append(problem.features, -1)]
        with np.errstate(all="ignore"):
            theta = self._whole_basis.from_user_units(theta)
            if len(left_out.columns):  # the other columns take over from these
                own_shares = left_out.combinations[left_out.columns]
                amounts = np.linalg.solve(own_shares, theta[left_out.columns])
                theta -= left_out.combinations @ amounts
        theta[left_out.columns] = 0
        theta[np.flatnonzero(self.loss.basis.scale == 0)] = 0
        return theta

    def as_returned(
        self, outcome: Outcome, strength: float, left_out: Dependences, goal: Goal
    ) -> Outcome:
        """Return a fit on all the terms that a model in the user's units can hold exactly."""
        if len(left_out.blurred):
            outcome = outcome._replace(converged=False, gap=1.0)
        if len(left_out.columns) == 0 and not self.loses_digits(outcome.theta, outcome.terms):
            return outcome
        theta = np.zeros(self.loss.shape)
        theta[slice(None) if outcome.terms is None else outcome.terms] = outcome.theta
        theta[left_out.columns] = 0
        theta = self._shared(theta, self.unit.scaled(strength), left_out)
        outcome = outcome._replace(theta=theta, terms=None)
        if not self.loses_digits(theta):
            return outcome

        # Centring and the intercepts will be rounded, so evaluate the model that they then make.
        basis = self.loss.basis
        returned = self._in_user_units(theta, basis, self.unit.is_free)
        rounded = self._whole_basis.from_user_units(returned)
        shifted = np.flatnonzero(basis.shift)
        if len(shifted):
            exact = np.vectorize(Fraction, [object])
            intercepts = exact(returned[-1]) + exact(basis.shift[shifted]) @ exact(
                returned[shifted]
            )
            rounded[-1] = intercepts - intercepts.mean()
        value = self.loss.with_penalty(self.unit.scaled(strength)).evaluate(rounded).value
        gap = max(outcome.gap, 1 - (1 - outcome.gap) * outcome.value / (value or 1.0))
        converged = outcome.converged and gap <= max(goal.gap, 2 * outcome.gap)
        return outcome._replace(value=value, gap=gap, converged=converged)

    def loses_digits(self, thetas: Array, terms: Array | None = None) -> bool:
        """Return whether some scores are so large that rounding could change their differences.

        So it is for a column that is far from zero, or that has one huge value.
        """
        sizes = self._sizes if terms is None else self._sizes[terms]
        return bool((sizes @ np.abs(thetas)).max(initial=0) > _LARGE_SCORE)

    @cached_property
    def _sizes(self) -> Array:
        """About how large each term's values were, before they were centred."""
        basis = self.loss.basis
        sizes = np.ones(basis.n_terms)
        sizes[: basis.n_columns] += np.abs(basis.shift * basis.scale)
        return sizes

    def _shared(self, theta: Array, penalty: Penalty, left_out: Dependences) -> Array:
        """Share coefficients among free columns that are exactly dependent, as a faint ridge would.

        Then no level of a factor is a reference, and the order of the columns does not matter.
        """
        basis = self.loss.basis
        is_penalised = (penalty.ridge + penalty.lasso) > 0
        is_free = ~(is_penalised & (left_out.combinations != 0)).any(axis=0)
        shared = left_out.select(left_out.is_exact & is_free)
        summary = self.loss.summary
        squares = summary.spread / summary.weight + (0 if basis.has_intercept else summary.mean**2)
        columns = np.flatnonzero(shared.combinations[: basis.n_columns].any(axis=1))
        sizes = (np.sqrt(squares) * basis.scale)[columns, None]
        directions = sizes * shared.combinations[columns]
        amounts = np.linalg.lstsq(directions, sizes * theta[columns], None)[0]
        score_changes = np.maximum(shared.sizes, EPSILON) @ np.abs(amounts)
        return theta - shared.combinations @ amounts if score_changes.max() < _UNSEEN else theta

    def _in_user_units(self, theta: Array, basis: Basis, is_free: Array) -> Array:
        if self.has_free_columns:  # of their many optima, the centred one
            theta = theta - is_free[:, None] * theta.mean(axis=1, keepdims=True)
        theta = basis.to_user_units(theta)
        intercepts = theta[-1]
        intercepts -= intercepts.mean()  # only their differences matter
        return theta

    def state_of(self, outcome: Outcome) -> State:
        """Return the general solver's fit in the user's units."""
        basis = self.loss.basis
        features = self.problem.features
        is_free = self.unit.is_free
        if outcome.terms is not None:
            columns = outcome.terms[outcome.terms < basis.n_columns]
            basis = basis.select(columns)
            features = columns if features is None else features[columns]
            is_free = is_free[outcome.terms]
        return State(
            theta=self._in_user_units(outcome.theta, basis, is_free),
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
