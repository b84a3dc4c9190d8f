"""What `fit`, `fit_path` and `fit_cv` share: one problem, solved at each penalty."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np

from ...model import Model
from ..errors import SeparationWarning, listing, warn
from ..inputs.arguments import Options
from ..inputs.problem import Problem
from ..jit.threads import cached_property
from ..results.state import State
from ..solver.dependence import BLURRED, Dependences, dependences_beyond
from ..solver.loop import Solver
from ..solver.objective import Point
from ..solver.proof import Goal
from ..solver.ridge.row_span import RowSpan
from ..solver.routes import Outcome, PathSolver, maximise_likelihood, span_cost
from ..solver.small_path.prepare import follow_small_path, is_small
from ..solver.tuning import SMALL_MODEL
from ..types import Array
from .progress import Progress
from .scaled_problem import ScaledProblem
from .scales import FeatureScales

_MARGIN = 1 + 1e-9  # keeps rounding error from letting a term in at the largest penalty
_SOLVED_MARGIN = 1 + 1e-5  # the same for the solver's error, where the free terms have no formula
_FIRST_GAIN = 0.01  # the share of the loss that the largest ridge lets the columns remove
_LAST_RIDGE = 1e-4  # the smallest ridge, as a share of one typical row's curvature
# Signs that classes are nearly separated.
_LITTLE_LEFT = 0.15  # of the loss that the intercepts alone have
_STEEP = 100  # in a score, for one standard deviation of a column


class Fitter:
    """Makes models of one problem, and says which penalties are worth trying."""

    def __init__(self, problem: Problem, options: Options, progress: Progress) -> None:
        self._scaled = ScaledProblem(problem, options)
        self._options = options
        self._progress = progress
        self._span: RowSpan | None = None
        self._kept_solver = Solver(progress.iteration)
        self.tol = options.tol  # a survey may loosen it between two fits of a path
        self.quiet_gap = 0.0  # a fit that misses `tol` gives no warning if it is proven this near
        self.needs_proofs = True  # a fold's fits do not: they give only scores
        self.offers_standardize = True  # whether the caller has that argument, for advice

    def path(self, penalties: Array, init: Model | None = None) -> Iterator[Model]:
        """Yield a model for each penalty, each started from those before it."""
        return map(Model, chain.from_iterable(self.batches(penalties, init)))

    def batches(
        self, penalties: Array, init: Model | None = None, fitted: Mapping[float, State] = {}
    ) -> Iterator[list[State]]:
        """Yield the same fits as plain states, in lists of those that were solved together.

        `fitted` are fits of this problem at penalties near these, and take the place of `init`.
        """
        scaled = self._scaled
        known = {penalty / scaled.weight_unit: state for penalty, state in fitted.items()}
        for strengths, left_out in scaled.runs(penalties / scaled.weight_unit):
            loss = scaled.merged_loss.without_columns(left_out.columns)
            if known:
                nearest = min(known, key=lambda strength: abs(math.log(strength / strengths[0])))
                start: Array | None = scaled.theta_of(known[nearest].full_theta(), left_out)
            else:
                start = scaled.start_from(init, strengths[0], left_out)
            init = None

            # A small problem is solved in compiled code, for as long as that goes well.
            n_solved = 0
            if is_small(loss, scaled.unit) and not len(left_out.blurred):
                for fits in follow_small_path(loss, scaled.unit, self._goal, strengths, start):
                    if scaled.loses_digits(fits.thetas):
                        break
                    states = list(scaled.states_of(fits))
                    self._progress.iteration(states[-1].gap, states[-1].n_iter)
                    self._progress.finished_fit(len(states))
                    yield states
                    n_solved += len(fits.thetas)
                    start = fits.thetas[-1]
            if n_solved == len(strengths):
                continue

            optima = {
                strength: scaled.theta_of(state.full_theta(), left_out)
                for strength, state in known.items()
            }
            solver = PathSolver(loss, scaled.unit, self._solver_for(left_out), start, optima)
            for strength in strengths[n_solved:].tolist():
                outcome = solver.fit_at(strength, self._goal)
                outcome = scaled.as_returned(outcome, strength, left_out, self._goal)
                self._span = solver.span
                self._warn_if_short(outcome, strength, left_out.blurred)
                self._progress.finished_fit()
                yield [scaled.state_of(outcome)]

    def _solver_for(self, left_out: Dependences) -> Solver:
        """A ridge's curvature serves a search's later paths too, if it is small enough to keep."""
        scaled = self._scaled
        is_kept = scaled.unit.is_smooth and math.prod(scaled.loss.shape) <= SMALL_MODEL
        if is_kept and len(left_out.columns) == 0:
            return self._kept_solver
        return Solver(self._progress.iteration)

    @property
    def _goal(self) -> Goal:
        return Goal(self.tol, self._options.max_iter, is_rough=not self.needs_proofs)

    def _warn_if_short(self, outcome: Outcome, strength: float, blurred: Array) -> None:
        """The advice must suit every caller: `fit`, a fold, and scikit-learn's estimators."""
        if len(blurred):
            names = np.array(self._feature_names, object)
            outcome.warn_if_short(f"Columns {listing(names[blurred])} {BLURRED}")
        elif outcome.separation:
            finding = outcome.separation.describe(self._scaled.problem.classes, self._feature_names)
            advice = "Their coefficients are arbitrary. Use a penalty above zero on those columns."
            warn(f"{finding} {advice}", SeparationWarning)
        elif outcome.doubt:
            outcome.warn_if_short("Use a penalty above zero on every column.")
        elif outcome.converged or outcome.gap <= self.quiet_gap:
            return
        elif outcome.n_iter >= self._options.max_iter and self._is_nearly_separated(outcome):
            advice = "The classes are nearly separated, which makes steps slow. "
            advice += "Use a stronger penalty"
            if strength > 0 and not self._options.standardize:
                scaling = "standardize=True" if self.offers_standardize else "a StandardScaler"
                advice += f", or {scaling}: large units weaken the penalty"
            outcome.warn_if_short(f"{advice}.")
        elif outcome.n_iter >= self._options.max_iter:
            advice = f"Raise max_iter above {self._options.max_iter}."
            if self._options.l1_ratio == 1:
                advice += " A stronger penalty, or an l1_ratio below 1, needs fewer steps."
            outcome.warn_if_short(advice)
        elif outcome.has_failed:
            outcome.warn_if_short(
                "The solver found no direction that lowers the objective further. A stronger "
                "penalty, or some ridge beside a lasso, makes the problem easier."
            )
        else:
            outcome.warn_if_short(
                "Rounding error stops it: use a stronger penalty, or drop near-duplicate terms and "
                "extreme values."
            )

    @property
    def _feature_names(self) -> list[str]:
        """Of the features that are fitted."""
        problem = self._scaled.problem
        names = problem.schema.feature_names
        return names if problem.features is None else [names[j] for j in problem.features]

    def _is_nearly_separated(self, outcome: Outcome) -> bool:
        """Return whether the fit has left little of the loss, or has saturated some rows."""
        loss = self._scaled.loss
        is_steep = np.abs(outcome.theta).max(initial=0) > _STEEP
        return is_steep or outcome.value < _LITTLE_LEFT * loss.evaluate(loss.start()).value

    @property
    def may_have_stand_in(self) -> bool:
        """Whether `stand_in` could come to give columns."""
        has_span = span_cost(self._scaled.loss, self._scaled.unit) < np.inf
        return has_span and not self._options.standardize

    def stand_in(self) -> Array | None:
        """Return fewer columns that can replace X and the penalty factors, if a path found them."""
        # Each fold standardises by its own rows, and takes them from those that were given.
        is_merged = self._scaled.merged_loss is not self._scaled.loss
        if self._span is None or self._options.standardize or is_merged:
            return None
        return self._span.stand_in

    def largest_penalty(self) -> float:
        """Return where the lasso zeroes every penalised coefficient, or a ridge nearly does."""
        unit = self._scaled.unit
        point = self._free_fit
        is_penalised = ~unit.is_free
        gradient = point.gradient[is_penalised]
        if unit.is_smooth:
            # Far out, the fit gains |gradient|^2 / (2 ridge), and a coefficient is shrunk by the
            # ratio of its ridge to its curvature.
            gain = (gradient**2 / unit.ridge[is_penalised]).sum() / 2
            largest = max(gain / (_FIRST_GAIN * point.value), 10 * self._curvatures.max())
        else:
            largest = (unit.sizes(gradient) / unit.lasso[is_penalised]).max()
        margin = _SOLVED_MARGIN if self._free_fit_needs_solver else _MARGIN
        return float(largest) * margin * self._scaled.weight_unit or 1.0

    def smallest_ridge(self) -> float:
        """Return where a ridge barely acts on tall data, and wide data is nearly interpolated.

        The best ridge follows the size of the true coefficients, so does not grow with the rows.
        """
        curvatures = self._curvatures.sum(axis=1) / self._scaled.problem.summary.n_rows
        varying = curvatures[curvatures > 0]
        row = np.median(varying) * len(varying) if len(varying) else 1.0  # robust to columns' units
        return float(_LAST_RIDGE * row * self._scaled.weight_unit)

    def feature_scales(self) -> FeatureScales:
        """Return what decides where a default grid ends."""
        scaled = self._scaled
        problem = scaled.problem
        summary = scaled.loss.summary
        factors = np.broadcast_to(scaled.factors, summary.spread.shape)
        kept = np.flatnonzero((factors > 0) & (summary.spread > 0))
        features = kept if problem.features is None else problem.features[kept]
        critical_penalties = np.zeros(len(kept))
        if not scaled.unit.is_smooth:
            slopes = scaled.unit.sizes(self._free_fit.gradient[kept]).max(axis=1)
            critical_penalties = slopes / scaled.unit.lasso[kept, 0] * scaled.weight_unit
        return FeatureScales(
            options=self._options,
            summary=summary,
            weight_unit=scaled.weight_unit,
            columns=problem.schema.columns_of(features),
            is_level=problem.schema.is_level[features],
            spreads=summary.spread[kept],
            n_stored=summary.n_stored[kept],
            deviations=scaled.deviations[kept],
            factors=factors[kept],
            critical_penalties=critical_penalties,
        )

    @property
    def _free_fit_needs_solver(self) -> bool:
        return self._scaled.has_free_columns or self._scaled.loss.summary.has_offset

    @cached_property
    def _free_fit(self) -> Point:
        """The optimum with every penalised coefficient at zero."""
        loss = self._scaled.loss
        is_free = self._scaled.unit.is_free
        if is_free.all():
            raise ValueError(
                "There is nothing to penalise: X has no columns, or penalty_factor is all zero."
            )
        theta = loss.start()
        if self._free_fit_needs_solver:
            free = loss.restricted(np.flatnonzero(is_free))
            free = free.without_columns(dependences_beyond(free.penalty, free).columns)
            theta[is_free] = maximise_likelihood(free, free.start(), tol=1e-14, max_iter=200).theta
        return loss.evaluate(theta)

    @cached_property
    def _curvatures(self) -> Array:
        """Each penalised coefficient's curvature at `_free_fit`, over its ridge."""
        unit = self._scaled.unit
        _, diagonal = self._scaled.loss.moments(self._free_fit.theta)
        return diagonal[~unit.is_free] / unit.ridge[~unit.is_free]
