"""What `fit`, `fit_path` and `fit_cv` share: one problem, solved at each penalty."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...model import Model, aligned_theta
from ..data.rows import Rows
from ..errors import SeparationWarning, warn
from ..inputs.options import Options, read_penalty_factors
from ..inputs.problem import Problem
from ..lazy import cached_property
from ..model.state import State
from ..plain.small_path import Fits
from ..solver.driver import Outcome, PathSolver, solve
from ..solver.minimise import Goal
from ..solver.objective import Objective, Point
from ..solver.penalty import Penalty
from ..solver.row_span import RowSpan, span_cost
from ..solver.small_path import follow_small_path, is_small
from ..types import Array
from .progress import Progress
from .scales import FeatureScales

_ORDINARY_WEIGHT = 1e20  # a total weight beyond this, or its reciprocal, is brought near one
_WIDEST_SCALES = 2.0**30  # times the median scale
_SLACK = 1 + 1e-9  # keeps rounding error from letting a term in at the largest penalty
_SOLVED_SLACK = 1 + 1e-5  # the same for the solver's error, where the free terms have no formula
_FIRST_GAIN = 0.01  # the share of the loss that the largest ridge lets the columns remove
_LAST_RIDGE = 1e-4  # the smallest ridge, as a share of one typical row's curvature


class Fitter:
    """Translates between the user's units and the solver's."""

    def __init__(self, problem: Problem, options: Options, progress: Progress) -> None:
        factors = read_penalty_factors(options.penalty_factor, problem.schema)
        problem = problem.without_idle_features(np.isinf(factors))
        if problem.features is not None and isinstance(factors, np.ndarray):
            factors = factors[problem.features]
        self._weight_unit = 1.0
        if not 1 / _ORDINARY_WEIGHT < problem.summary.weight < _ORDINARY_WEIGHT:
            self._weight_unit = problem.summary.weight
            problem = replace(problem, data=problem.data.map(_reweighted, self._weight_unit))
        self._problem, self._options, self._progress = problem, options, progress
        self._loss = Objective.unpenalised(problem.data, problem.summary, options.fit_intercept)
        if not options.standardize and np.min(factors, initial=1) > 0:
            self._loss = _with_bounded_scale(self._loss)
        self._factors = factors
        self._unit = self._unit_penalty(factors)
        self._has_free_columns = bool(self._unit.is_free[: self._loss.basis.n_columns].any())
        self._span: RowSpan | None = None

    def fit(self, penalty: float, init: Model | None = None) -> Model:
        return next(self.path(np.array([penalty]), init))

    def path(self, penalties: Array, init: Model | None = None) -> Iterator[Model]:
        """A model for each penalty, each started from those before it."""
        goal = Goal(self._options.tol, self._options.max_iter)
        strengths = penalties / self._weight_unit
        start = self._start(init, strengths[0])
        n_solved = 0
        if len(strengths) > 1 and is_small(self._loss, self._unit):
            first = self._loss.start() if start is None else start
            for fits in follow_small_path(self._loss, self._unit, goal, strengths, first):
                for state in self._states_of_small_path(fits):
                    self._progress.finished_fit()
                    yield Model(state)
                n_solved += len(fits.thetas)
                start = fits.thetas[-1] if len(fits.thetas) else start

        solver = PathSolver(self._loss, self._unit, goal, self._progress.iteration)
        for strength in strengths[n_solved:].tolist():
            outcome = solver.solve(strength, start)
            start = None
            self._span = solver.span
            self._warn_if_short(outcome)
            self._progress.finished_fit()
            yield Model(self._state(outcome))

    @property
    def may_have_stand_in(self) -> bool:
        return not self._options.standardize and span_cost(self._loss, self._unit) < np.inf

    def stand_in(self) -> Array | None:
        """Fewer columns that can replace X and the penalty factors, if a path has found them."""
        # Each fold standardises by its own rows.
        return self._span.stand_in if self._span and not self._options.standardize else None

    def largest_penalty(self) -> float:
        """Where the lasso zeroes every penalised coefficient, or a ridge nearly does."""
        unit, point = self._unit, self._free_fit
        is_penalised = ~unit.is_free
        if unit.is_smooth:
            # Far out, the fit gains |gradient|^2 / (2 ridge), and a coefficient is shrunk by the
            # ratio of its ridge to its curvature.
            gain = (point.gradient[is_penalised] ** 2 / unit.ridge[is_penalised]).sum() / 2
            largest = max(gain / (_FIRST_GAIN * point.value), 10 * self._curvatures.max())
        else:
            largest = (unit.sizes(point.gradient)[is_penalised] / unit.lasso[is_penalised]).max()
        slack = _SOLVED_SLACK if self._free_fit_needs_solver else _SLACK
        return float(largest) * slack * self._weight_unit or 1.0

    def feature_scales(self) -> FeatureScales:
        """What decides where a default grid ends."""
        problem, summary = self._problem, self._problem.summary
        factors = np.broadcast_to(self._factors, summary.spread.shape)
        kept = np.flatnonzero((factors > 0) & (summary.spread > 0))
        features = kept if problem.features is None else problem.features[kept]
        critical_penalties = np.zeros(len(kept))
        if not self._unit.is_smooth:
            slopes = self._unit.sizes(self._free_fit.gradient[kept]).max(axis=1)
            critical_penalties = slopes / self._unit.lasso[kept, 0] * self._weight_unit
        return FeatureScales(
            options=self._options,
            summary=summary,
            weight_unit=self._weight_unit,
            columns=problem.schema.columns_of(features),
            is_level=problem.schema.is_level[features],
            spreads=summary.spread[kept],
            deviations=self._deviations[kept],
            factors=factors[kept],
            critical_penalties=critical_penalties,
        )

    def smallest_ridge(self) -> float:
        """Where a ridge barely acts on tall data, and wide data is nearly interpolated.

        The best ridge follows the size of the true coefficients, so does not grow with the rows.
        """
        curvatures = self._curvatures.sum(axis=1) / self._problem.summary.n_rows
        varying = curvatures[curvatures > 0]
        row = np.median(varying) * len(varying) if len(varying) else 1.0  # robust to columns' units
        return float(_LAST_RIDGE * row * self._weight_unit)

    @cached_property
    def _deviations(self) -> Array:
        """What standardising divides each feature by.

        A factor's levels stay as they are. Scaled up, a rare one would be barely penalised.
        """
        problem = self._problem
        deviations = np.sqrt(problem.summary.spread / problem.summary.weight)
        is_level = problem.schema.is_level
        if problem.features is not None:
            is_level = is_level[problem.features]
        return np.where(is_level | (deviations == 0), 1.0, deviations)

    @property
    def _free_fit_needs_solver(self) -> bool:
        return self._has_free_columns or self._loss.summary.has_offset

    @cached_property
    def _free_fit(self) -> Point:
        """The optimum with every penalised coefficient at zero."""
        loss, is_free = self._loss, self._unit.is_free
        if is_free.all():
            raise ValueError(
                "There is nothing to penalise: X has no columns, or penalty_factor is all zero."
            )
        theta = loss.start()
        if self._free_fit_needs_solver:
            free = loss.restricted(np.flatnonzero(is_free))
            theta[is_free] = solve(free, free.start(), 1e-14, 200).theta
        return loss.evaluate(theta)

    @cached_property
    def _curvatures(self) -> Array:
        """Each penalised coefficient's, over its ridge."""
        is_penalised = ~self._unit.is_free
        return (
            (self._loss.moments(self._free_fit.theta)[1])[is_penalised]
            / self._unit.ridge[is_penalised]
        )

    def _unit_penalty(self, factors: Array | float) -> Penalty:
        """The penalty at strength one, for coefficients of the scaled terms."""
        options, summary, basis = self._options, self._problem.summary, self._loss.basis
        units, (ridge, lasso) = basis.scale, np.zeros((2, basis.n_terms, 1))
        if options.standardize:
            units = units * self._deviations
        ridge[: len(units), 0] = (1 - options.l1_ratio) * factors * units**2
        lasso[: len(units), 0] = options.l1_ratio * factors * units
        if options.grouped and len(summary.class_weights) == 2:
            return Penalty.of(ridge, lasso / np.sqrt(2))  # |(-b, b)|_2 = |(-b, b)|_1 / sqrt 2
        return Penalty.of(ridge, lasso, options.grouped)

    def _start(self, init: Model | None, strength: float) -> Array | None:
        """init's theta, unless it is worse than none."""
        if init is None:
            return None
        problem, objective = self._problem, self._loss.with_penalty(self._unit.scaled(strength))
        theta = aligned_theta(init, problem.schema, problem.classes)
        if problem.features is not None:
            theta = theta[np.append(problem.features, -1)]
        with np.errstate(all="ignore"):
            warm = objective.penalty.recentre(objective.basis.from_user_units(theta))
            is_better = (
                objective.evaluate(warm).value <= objective.evaluate(objective.start()).value
            )
        return warm if is_better else None

    def _state(self, outcome: Outcome) -> State:
        problem, basis, features = self._problem, self._loss.basis, self._problem.features
        theta, is_free = outcome.theta, self._unit.is_free
        if self._has_free_columns:  # of their many optima, the centred one
            is_free = is_free if outcome.terms is None else is_free[outcome.terms]
            theta = theta - is_free[:, None] * theta.mean(axis=1, keepdims=True)
        if outcome.terms is not None:
            columns = outcome.terms[: len(outcome.terms) - basis.has_intercept]
            basis, features = (
                basis.select(columns),
                columns if features is None else features[columns],
            )
        theta = basis.to_user_units(theta)
        intercepts = theta[-1]
        intercepts -= sum(intercepts.tolist()) / len(intercepts)  # only their differences matter
        ending = outcome.value * self._weight_unit, outcome.converged, outcome.n_iter, outcome.gap
        return State(
            theta, problem.classes, problem.schema, *ending, features, problem.summary.has_offset
        )

    def _states_of_small_path(self, fits: Fits) -> Iterator[State]:
        thetas = self._loss.basis.to_user_units(fits.thetas)
        thetas[:, -1] -= thetas[:, -1].mean(axis=1, keepdims=True)
        for theta, (objective, gap, n_steps) in zip(thetas, fits.endings.tolist(), strict=True):
            yield State(
                theta=theta,
                classes=self._problem.classes,
                schema=self._problem.schema,
                objective=objective * self._weight_unit,
                converged=True,
                n_iter=int(n_steps),
                gap=gap,
                features=self._problem.features,
                needs_offset=False,
            )

    def _warn_if_short(self, outcome: Outcome) -> None:
        problem = self._problem
        if outcome.separation:
            names = problem.schema.feature_names
            names = names if problem.features is None else [names[j] for j in problem.features]
            advice = "Their coefficients are arbitrary. Use a penalty above zero on those columns."
            warn(
                f"{outcome.separation.describe(problem.classes, names)} {advice}", SeparationWarning
            )
        elif outcome.n_iter >= self._options.max_iter:
            outcome.warn_if_short("Raise max_iter, or continue from this model with init=.")
        elif outcome.has_failed:
            outcome.warn_if_short(
                "The solver found no direction that lowers the objective further. A stronger "
                "penalty, or some ridge beside a lasso, makes the problem easier."
            )
        else:
            outcome.warn_if_short(
                "Rounding error stops it: raise tol or the penalty, or drop near-duplicate terms "
                "and extreme values."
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
