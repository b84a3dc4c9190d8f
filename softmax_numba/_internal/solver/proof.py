"""Proves how far a point is above the optimum, by weak duality. docs/internals.md derives it.

Let Q be any probabilities for the rows, and G the loss's gradient as if they were the model's.
With P the model's own, R the penalty and R* its convex conjugate,

    objective(theta) - optimum <= sum_i w_i KL(Q_i | P_i) + [R(theta) + R*(-G) + G . theta]

Neither part is negative. The bracket, the slack, is finite only if G is zero for every free term
and within a pure lasso's thresholds. So Q is P moved linearly along a Newton step: on the free
terms alone, or on all terms if the solver has one at hand. G is trusted to within rounding error,
and what that error can do to the objective is added to the gap.

The first part and G are summed by `add_dual_gradient` in core/dual.py, and the whole by
`bound_gap` in slack.py. `Goal` says how small a gap makes a `Solution` converged.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..rows.rows import Rows
from ..types import Array
from . import tuning
from .directions import BuildContext
from .lasso.active_set import ActiveSet
from .lasso.support import Support
from .methods import Method, Shape, exact_work, has_factor
from .objective import Objective, Point
from .ridge.curvature import Exact
from .slack import EPSILON, Distances, proof_slack, proven_gap

ROUNDING_GAP = 1e-12  # float64 cannot be relied on to prove less

PROOF_ALLOWANCE = 100  # a fit has converged once its gap is proven within this many times `tol`
_WORST_ROUNDING = 1e-8  # a larger gap is never put down to rounding error


class Proof(NamedTuple):
    """A lower bound on the optimum, and the dual point Q that gave it."""

    lower_bound: float
    theta: Array  # Q is the probabilities here...
    step: Array  # ...moved along this. It is shaped like theta, or is one row for the intercepts
    rounding: float = 0.0  # how much of the gap is an allowance for rounding error

    @classmethod
    def trivial(cls, point: Point) -> "Proof":
        """No objective is below zero."""
        return cls(0.0, point.theta, np.zeros((1, point.theta.shape[1])))

    def relative_gap(self, point: Point) -> float:
        """Return a bound on (value - optimum) / value, which is never below rounding level."""
        gap = 1 - self.lower_bound / point.value if point.value else 0.0
        return min(1.0, max(gap + ROUNDING_GAP / 2, ROUNDING_GAP))

    def or_better(self, other: "Proof") -> "Proof":
        return self if self.lower_bound > other.lower_bound else other


def is_provable(objective: Objective) -> bool:
    """Return whether the Newton step on the free terms, which a proof needs, is affordable."""
    n_free = int(np.count_nonzero(objective.penalty.is_free))
    return objective.is_convex and n_free * objective.shape[1] <= tuning.MAX_FACTOR_SIZE


def prove(objective: Objective, point: Point, chosen: Array | None = None) -> Proof:
    """Prove a bound from a Newton step on the chosen terms. By default those are the free ones."""
    if chosen is None:
        chosen = objective.penalty.is_free
    step = _newton_step(objective, point, chosen)
    moves_only_intercepts = len(step) < len(point.theta) or not objective.basis.n_columns
    return prove_along(objective, point, step, measures_noise=not moves_only_intercepts)


def prove_along(
    objective: Objective, point: Point, step: Array, measures_noise: bool = True
) -> Proof:
    """Prove a bound with the Q that this step makes. It costs one pass.

    With `measures_noise`, each entry of G is allowed the rounding error of its own sum. Otherwise
    only the intercepts' are allowed any, which saves a third of the pass.
    """
    penalty = objective.penalty
    theta = point.theta
    sums = objective.data.total(Rows.dual_gradient, objective.basis, theta, step, measures_noise)
    sizes = sums.sizes
    if not measures_noise:
        sizes = np.zeros((len(theta), 1))
        sizes[objective.basis.n_columns :] = sums.sizes.max()
    gap, rounding = proven_gap(
        theta.astype(float, copy=False),
        sums.gradient,
        sizes,
        sums.n_additions,
        penalty.strengths(theta),
        Distances(point.loss, sums.divergence, sums.chi_square),
    )
    lower_bound = point.value - gap if gap < point.value else 0.0  # the gap may be NaN
    return Proof(lower_bound, theta, step, rounding)


def forecast(objective: Objective, point: Point, chosen: Array) -> float:
    """Return about the gap that `prove` would find with these terms chosen. It costs no pass."""
    noise = np.where(chosen, np.inf, 0.0)[:, None]  # the Newton step would cancel their slopes
    distances = Distances(point.loss, 0.0, usual_chi_square(objective))
    theta = point.theta.astype(float, copy=False)
    gradient = point.gradient.astype(float, copy=False)
    slack, _ = proof_slack(theta, gradient, noise, point.penalty.strengths(theta), distances)
    return slack


def usual_chi_square(objective: Objective) -> float:
    """Return what the targets' chi-square from the model would be, on average, if it were true."""
    return objective.summary.weight * (objective.shape[1] - 1)


def weak_terms(objective: Objective, n_iterations: float) -> Array:
    """Choose the terms for the proof's own Newton step: the free ones, and those nearly so.

    The slack divides by the penalty, so a negligible one, as a timestamp has, would need a gradient
    below rounding error. The weakest are taken, up to a Hessian that costs this many iterations.
    """
    penalty = objective.penalty
    strengths = (penalty.ridge + penalty.lasso)[:, 0]
    weak = tuning.NEGLIGIBLE * objective.summary.weight
    if not penalty.is_smooth:  # the term that most oversteps its threshold sets a lasso's slack
        weak = max(weak, tuning.OUTLYING * np.median(strengths))
    is_weak = strengths < weak
    count = int(np.count_nonzero(is_weak))
    n_free = int(np.count_nonzero(penalty.is_free))
    while count > n_free:
        shape = Shape.of_dense_terms(objective, count)
        if has_factor(shape) and exact_work(shape) <= n_iterations * shape.iteration_work:
            is_weak[np.argsort(strengths, kind="stable")[count:]] = False
            return is_weak
        count = (count + n_free) // 2
    return penalty.is_free


def rounding_allowance(objective: Objective, theta: Array) -> float:
    """Return how far rounding each value of X could move the objective."""
    no_step = np.zeros((1, theta.shape[1]))
    sums = objective.data.total(Rows.dual_gradient, objective.basis, theta, no_step, True)
    return EPSILON * float(np.vdot(sums.sizes, np.abs(theta)))


def _newton_step(objective: Objective, point: Point, chosen: Array) -> Array:
    """Return Newton's step on the chosen terms: one row, if they are no more than the intercept."""
    penalty = objective.penalty
    K = point.theta.shape[1]
    if not chosen.any():
        return np.zeros((1, K))
    if penalty.lasso[chosen].any():
        support = Support.of(chosen[:, None].repeat(K, axis=1), penalty.grouped)
        active_set = ActiveSet(BuildContext(objective, point, support, damping=0.0))
        return active_set.minimiser(objective, point)
    hessian = Exact(objective.reduced_hessian(point.theta, None if chosen.all() else chosen))
    hessian.factorise(penalty.ridge[chosen])
    moves = -hessian.inverse_times(point.gradient[chosen])
    if not chosen[: objective.basis.n_columns].any():
        return moves
    step = np.zeros(point.theta.shape)
    step[chosen] = moves
    return step


class Goal(NamedTuple):
    tol: float
    max_iter: int
    floor: float = 0.0  # a value this low ends the search, unconverged
    pauses: bool = False  # return when a proof first fails, so that the caller can look for why
    is_rough: bool = False  # stop on the estimated gap, with no proof
    method: Method | None = None  # use this one throughout, whatever it costs

    @property
    def gap(self) -> float:
        """The relative gap to be proven."""
        return max(PROOF_ALLOWANCE * self.tol, ROUNDING_GAP)

    def after(self, n_iter: int) -> Self:
        """Return the goal with the iterations that are left after so many."""
        return self._replace(max_iter=self.max_iter - n_iter)

    def is_over(self, solution: "Solution") -> bool:
        """Return whether the steps are used up, or the floor is reached."""
        return solution.n_iter >= self.max_iter or solution.point.value <= self.floor

    def is_met(self, point: Point, proof: Proof) -> bool:
        """Return whether the proof is good enough for `Model.converged`.

        A `tol` that asks for more than float64 can show is met at rounding level.
        """
        rounding_level = 2 * proof.rounding / (point.value or 1.0) + ROUNDING_GAP
        return proof.relative_gap(point) <= max(self.gap, min(rounding_level, _WORST_ROUNDING))


class Solution(NamedTuple):
    point: Point
    n_iter: int
    converged: bool
    proof: Proof | None = None
    has_failed: bool = False  # it stopped for want of a good direction, and not for rounding error
    is_paused: bool = False  # as the goal asked; `Solver.resume` goes on
    terms: Array | None = None  # those that the point is on, if not all; the rest are zero
    last_direction: Array | None = None  # of a rough fit, which ends without taking it

    @property
    def theta(self) -> Array:
        """The point's, moved along any last direction: that gains digits, and needs no pass."""
        theta = self.point.theta.astype(float, copy=False)
        return theta if self.last_direction is None else theta + self.last_direction

    @property
    def gap(self) -> float:
        return math.inf if self.proof is None else self.proof.relative_gap(self.point)

    def after(self, n_iter: int) -> Self:
        """Return the solution with so many earlier iterations counted in."""
        return self._replace(n_iter=n_iter + self.n_iter)
