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

from .._data.rows import Rows
from .._types import Array
from .curvature import MAX_FACTOR_SIZE, Exact
from .objective import Objective, Point
from .penalty import Penalty

ROUNDING_GAP = 1e-12  # float64 cannot be relied on to prove less
_EPSILON = 2.0**-53
_SUM_ROUNDING = 1e-14  # the error in G, relative to the sizes that were added up
_INTERCEPT_ROUNDING = 1e-13  # the same relative to the objective, which bounds an intercept's


class Proof(NamedTuple):
    lower_bound: float  # on the optimum
    theta: Array  # these two make Q
    step: Array  # shaped like theta, or one row for the intercepts
    rounding: float = 0.0  # how much of the gap is an allowance for rounding error


def is_provable(objective: Objective) -> bool:
    n_free = int(np.count_nonzero(objective.penalty.is_free))
    return objective.is_convex and n_free * objective.shape[1] <= MAX_FACTOR_SIZE


def forecast(objective: Objective, point: Point) -> float:
    """What `prove` would find without a Newton step, if the free terms are right. Costs no pass."""
    return _slack(objective.penalty, point, point.gradient)


def prove(objective: Objective, point: Point, newton_step: Array | None = None) -> Proof:
    penalty, theta, basis = objective.penalty, point.theta, objective.basis
    is_free = penalty.is_free
    n_free, step = int(np.count_nonzero(is_free)), newton_step
    is_thorough = step is not None or n_free > basis.has_intercept
    if step is None and n_free:
        free = Exact(objective, theta, None if n_free == len(theta) else is_free)
        free.factorise(np.zeros((n_free, 1)))
        step = -free.solve(point.gradient[is_free])
        if is_thorough:
            step, moves = np.zeros(theta.shape), step
            step[is_free] = moves
    elif step is None:
        step = np.zeros((1, theta.shape[1]))
    with np.errstate(all="ignore"):  # a wild step proves nothing, and needs no warning
        divergence, sums = objective.data.total(Rows.dual_gradient, basis, theta, step, is_thorough)
        gradient, noise, rounding = sums[0], _INTERCEPT_ROUNDING * point.value, 0.0
        if penalty.has_ridge:
            gradient += penalty.ridge * theta
        if is_thorough:
            noise = _SUM_ROUNDING * sums[1]
            error = gradient + _subgradient(penalty, theta, gradient)
            forgiven = np.minimum(np.maximum(error, -noise), noise)
            gradient -= forgiven
            doubt = (np.abs(forgiven) + _EPSILON * sums[1]).sum(axis=1)
            rounding = 2 * float(doubt @ np.abs(theta).max(axis=1))
        is_feasible = (np.abs(gradient[is_free]) <= (0 if is_thorough else noise)).all()
        gap = divergence + rounding + _slack(penalty, point, gradient) if is_feasible else np.inf
    return Proof(point.value - gap if gap < point.value else 0.0, theta, step, rounding)


def rounding_allowance(objective: Objective, theta: Array) -> float:
    """How far rounding each value of X could move the objective."""
    no_step = np.zeros((1, theta.shape[1]))
    sizes = objective.data.total(Rows.dual_gradient, objective.basis, theta, no_step, True)[1][1]
    return _EPSILON * float(np.vdot(sizes, np.abs(theta)))


def _subgradient(penalty: Penalty, theta: Array, gradient: Array) -> Array | float:
    """The lasso's subgradient that comes nearest to cancelling the gradient."""
    if penalty.is_smooth:
        return 0.0
    sizes = penalty.sizes(theta)
    within = np.fmin(1, penalty.lasso / penalty.sizes(gradient))
    return np.where(sizes > 0, theta / sizes * penalty.lasso, -gradient * within)


def _slack(penalty: Penalty, point: Point, gradient: Array) -> float:
    """Over the penalised terms. `gradient` is G plus the ridge's gradient."""
    is_free, theta = penalty.is_free, point.theta
    if penalty.is_smooth:
        squares = np.einsum("jk,jk->j", gradient, gradient)
        return float(squares @ (0.5 / np.where(is_free, np.inf, penalty.ridge[:, 0])))
    pull = penalty.ridge * theta - gradient
    pull[is_free] = 0
    sizes, work = penalty.sizes(pull), float(np.vdot(pull, theta))
    value = penalty.lasso_value(theta)
    if penalty.has_ridge:
        value += float(np.vdot(penalty.ridge * theta, theta)) / 2
    # Moving Q a share of the way to the targets brings G within the thresholds. The divergence
    # is convex, so it gains at most that share of the loss.
    kept = 1 / max(1.0, float((sizes / (penalty.lasso + is_free[:, None])).max()))
    slack = value - kept * work + (1 - kept) * (point.value - value)
    if penalty.has_ridge:
        beyond = np.maximum(sizes - penalty.lasso, 0)
        conjugate = float(np.vdot(beyond, beyond / (penalty.ridge + is_free[:, None]))) / 2
        slack = min(slack, value - work + conjugate)
    return max(slack, 0.0)
