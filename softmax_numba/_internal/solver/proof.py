"""Proves how far a point is above the optimum, by weak duality.

Let Q be any probabilities for the rows, and G the loss's gradient as if they were the model's.
With P the model's own, R the penalty and R* its convex conjugate,

    objective(theta) - optimum <= sum_i w_i KL(Q_i | P_i) + [R(theta) + R*(-G) + G . theta]

Neither part is negative. The bracket, the slack, is finite only if G is zero for every free term
and within a pure lasso's thresholds. So Q is P moved linearly along a Newton step: on the free
terms alone, or on all terms if the solver has one at hand. G is trusted to within rounding error,
and what that error can do to the objective is added to the gap.
"""

from typing import NamedTuple

import numpy as np

from ..data.rows import Rows
from ..plain.penalty import NOISE_IN_EPSILONS, Distances, proof_slack
from ..types import Array
from . import tuning
from .active_set import ActiveSet
from .curvature import Exact
from .methods import Shape, exact_work, has_factor
from .objective import Objective, Point
from .support import Site, Support

ROUNDING_GAP = 1e-12  # float64 cannot be relied on to prove less
EPSILON = 2.0**-53
_INTERCEPT_SIZE = 10  # a bound on what an intercept's G adds up, over the objective


class Proof(NamedTuple):
    lower_bound: float  # on the optimum
    theta: Array  # these two make Q
    step: Array  # shaped like theta, or one row for the intercepts
    rounding: float = 0.0  # how much of the gap is an allowance for rounding error

    def relative_gap(self, point: Point) -> float:
        """The value is itself rounded, so no gap is reported as below rounding level."""
        shortfall = 1 - self.lower_bound / point.value if point.value else 0.0
        return min(1.0, max(shortfall + ROUNDING_GAP / 2, ROUNDING_GAP))

    def or_better(self, other: "Proof") -> "Proof":
        return self if self.lower_bound > other.lower_bound else other


def is_provable(objective: Objective) -> bool:
    n_free = int(np.count_nonzero(objective.penalty.is_free))
    return objective.is_convex and n_free * objective.shape[1] <= tuning.MAX_FACTOR_SIZE


def weak_terms(objective: Objective, n_iterations: float) -> Array:
    """The terms for the proof's own Newton step: the free ones, and those that are nearly so.

    The slack divides by the penalty, so a negligible one, as a timestamp has, would need a gradient
    below rounding error. The weakest are taken, up to a Hessian that costs this many iterations.
    """
    penalty, K = objective.penalty, objective.shape[1]
    strengths = (penalty.ridge + penalty.lasso)[:, 0]
    is_weak = strengths < tuning.NEGLIGIBLE * objective.summary.weight
    count, n_free = int(np.count_nonzero(is_weak)), int(np.count_nonzero(penalty.is_free))
    while count > n_free:
        shape = Shape.of(objective)._replace(n_entries=count * K, sparse_share=1.0)
        if has_factor(shape) and exact_work(shape) <= n_iterations * shape.iteration_work:
            is_weak[np.argsort(strengths, kind="stable")[count:]] = False
            return is_weak
        count = (count + n_free) // 2
    return penalty.is_free


def usual_chi_square(objective: Objective) -> float:
    """Return what the targets' chi-square from the model would be, on average, if it were true."""
    return objective.summary.weight * (objective.shape[1] - 1)


def forecast(objective: Objective, point: Point, chosen: Array) -> float:
    """Return about what `prove` would find with a step on these terms alone. It costs no pass."""
    noise = np.where(chosen, np.inf, 0.0)[:, None]
    distances = Distances(point.loss, 0.0, usual_chi_square(objective))
    return _slack(point, point.gradient, noise, distances)[0]


def _newton_step(objective: Objective, point: Point, chosen: Array) -> Array:
    """On the chosen terms, or one row if they are no more than the intercept."""
    penalty, theta, count = objective.penalty, point.theta, np.count_nonzero(chosen)
    if count == 0:
        return np.zeros((1, theta.shape[1]))
    if not penalty.is_smooth and chosen is not penalty.is_free:
        support = Support.of(chosen[:, None].repeat(theta.shape[1], axis=1), penalty.grouped)
        step = ActiveSet(Site(objective, point, support, 0.0)).direction(objective, point)
        assert step is not None
        return step
    hessian = Exact(objective, theta, None if count == len(theta) else chosen)
    hessian.factorise(penalty.ridge[chosen])
    moves = -hessian.solve(point.gradient[chosen])
    if count == objective.basis.has_intercept:
        return moves
    step = np.zeros(theta.shape)
    step[chosen] = moves
    return step


def prove(
    objective: Objective, point: Point, step: Array | None = None, chosen: Array | None = None
) -> Proof:
    """From a Newton step on all the terms, or else from one on those chosen."""
    penalty, theta, basis = objective.penalty, point.theta, objective.basis
    is_free, is_thorough = penalty.is_free, step is not None
    if step is None:
        step = _newton_step(objective, point, is_free if chosen is None else chosen)
        is_thorough = len(step) > 1 or not (basis.has_intercept or basis.n_columns > 1)
    sums = objective.data.total(Rows.dual_gradient, basis, theta, step, is_thorough)
    gradient = sums.gradient + penalty.ridge * theta if penalty.has_ridge else sums.gradient
    distances = Distances(point.loss, sums.divergence, sums.chi_square)
    # Adding m numbers can be out by m roundings (Higham, 2002), and nearly is if they are alike.
    n_roundings = NOISE_IN_EPSILONS + sums.n_additions
    if is_thorough:
        slack, rounding = _slack(point, gradient, n_roundings * EPSILON * sums.sizes, distances)
    else:
        noise = n_roundings * EPSILON * _INTERCEPT_SIZE * point.value * is_free
        slack = _slack(point, gradient, noise[:, None], distances)[0]
        rounding = 0.0
    gap = sums.divergence + rounding + slack
    return Proof(point.value - gap if gap < point.value else 0.0, theta, step, rounding)


def rounding_allowance(objective: Objective, theta: Array) -> float:
    """How far rounding each value of X could move the objective."""
    no_step = np.zeros((1, theta.shape[1]))
    sizes = objective.data.total(Rows.dual_gradient, objective.basis, theta, no_step, True).sizes
    return EPSILON * float(np.vdot(sizes, np.abs(theta)))


def _slack(
    point: Point, gradient: Array, noise: Array, distances: Distances
) -> tuple[float, float]:
    """The slack, and the allowance for rounding. `noise` has a value for each entry or term."""
    theta = point.theta.astype(float, copy=False)
    gradient = gradient.astype(float, copy=False)
    return proof_slack(theta, gradient, noise, point.penalty.strengths(theta), distances)
