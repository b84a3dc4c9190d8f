"""Proves how far a point is above the optimum, by weak duality. docs/internals.md derives it.

Let Q be any probabilities for the rows, and G the loss's gradient as if they were the model's.
With P the model's own, R the penalty and R* its convex conjugate,

    objective(theta) - optimum <= sum_i w_i KL(Q_i | P_i) + [R(theta) + R*(-G) + G . theta]

Neither part is negative. The bracket, the slack, is finite only if G is zero for every free term
and within a pure lasso's thresholds. So Q is P moved linearly along a Newton step: on the free
terms alone, or on all terms if the solver has one at hand. G is trusted to within rounding error,
and what that error can do to the objective is added to the gap.

The first part and G are summed by `add_dual_gradient` in core/dual.py, and the whole by
`bound_gap` in plain/penalty.py.
"""

from typing import NamedTuple

import numpy as np

from ..data.rows import Rows
from ..plain.penalty import EPSILON, Distances, proof_slack, proven_gap
from ..types import Array
from . import tuning
from .active_set import ActiveSet
from .curvature import Exact
from .directions import BuildContext
from .methods import Shape, exact_work, has_factor
from .objective import Objective, Point
from .support import Support

ROUNDING_GAP = 1e-12  # float64 cannot be relied on to prove less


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
    hessian = Exact(objective, point.theta, None if chosen.all() else chosen)
    hessian.factorise(penalty.ridge[chosen])
    moves = -hessian.inverse_times(point.gradient[chosen])
    if not chosen[: objective.basis.n_columns].any():
        return moves
    step = np.zeros(point.theta.shape)
    step[chosen] = moves
    return step
