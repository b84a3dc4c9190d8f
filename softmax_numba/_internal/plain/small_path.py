"""A whole path of penalties for a small problem, with its proofs, without returning to Python.

The method is the general solver's for a lasso: proximal Newton steps (Lee, Sun and Saunders, 2014)
on the active set of `active_set.py`, with a BFGS update after each. A ridge is the case where every
entry is active. It has no remedy for any trouble: it stops, and the general solver takes over.
"""

import math
from typing import NamedTuple

from ..machine.lapack import factorise_upper
from ..machine.ordinary import Grid, Positions, Stack, Vector, compiled, helper, summing
from . import cholesky
from .active_set import NOT_STARTED, OPTIMAL, minimise_quadratic
from .penalty import Distances, Strengths, bound_slack
from .quadratic import Quadratic, learn
from .small_pass import SmallRows, fill_gradient, fill_hessian, phi
from .vectors import add_multiple, dot, fill

OBJECTIVE, GAP, N_STEPS = range(3)  # the columns of `Fits.endings`

# The places in `memory`, which lasts from one penalty to the next: the loss at the present point,
# the number of candidates, and the steps since their Hessian was built.
_LOSS, _SIZE, _AGE = range(3)

_NO_PROOF = math.inf
_RISE = 1e-11  # of the diagonal; rounding error would make dependent entries' curvature negative
_SHORTEST_STEP = 1e-4
_MOST_ACTIVE_SET_STEPS = 200


class Limits(NamedTuple):
    """What each fit must reach, and when to give up."""

    gap: float  # to be proven, as a share of the objective
    n_steps: int  # at one penalty
    candidate: float  # a zero whose slope is this share of its threshold may leave zero soon
    usual_chi_square: float  # see `Distances`
    loss_rounding: float  # how far out the loss may be


class Iterate(NamedTuple):
    """The present point. All three arrays are (terms, K), apart from `noise`."""

    theta: Grid
    gradient: Grid  # of the loss and the ridge
    dual_gradient: Grid  # scratch for the proof
    noise: Grid  # (terms, 1): how far out a gradient may be
    penalty: Strengths
    reference_class: int  # its intercept stands still: the heaviest, or the first of two


class Candidates(NamedTuple):
    """The entries of theta that may move, in order of class, and room for their quadratic."""

    terms: Positions
    classes: Positions
    quadratic: Quadratic  # with room for as many candidates as this route is worth
    step: Vector
    slope_change: Vector
    scaled: Grid  # scratch for `fill_hessian`


class Intercepts(NamedTuple):
    """The K - 1 intercepts that move, and scratch for the proof's Newton step on them."""

    terms: Positions
    classes: Positions
    hessian: Grid
    step: Vector
    scaled: Grid


class Fits(NamedTuple):
    """A run of penalties, and room for the result at each."""

    strengths: Vector  # the penalties to solve for
    thetas: Stack
    endings: Grid


@helper
def _add_penalty(point: Iterate) -> float:
    """Add the ridge's gradient to the loss's, and return the penalty's value."""
    value = 0.0
    for j in range(len(point.theta)):
        for k in range(point.theta.shape[1]):
            x = point.theta[j, k]
            point.gradient[j, k] += point.penalty.ridge[j] * x
            value += point.penalty.ridge[j] * x * x / 2 + point.penalty.lasso[j] * abs(x)
    return value


@summing
def _chi_square(indicator: Vector, p: Vector, weights: Vector) -> float:
    """Return one class's sum of w (y - p)^2 / p."""
    total = 0.0
    for i in range(len(p)):
        total += weights[i] * (indicator[i] - p[i]) * (indicator[i] - p[i]) / (p[i] + 1e-300)
    return total


@helper
def _proven_gap(rows: SmallRows, point: Iterate, intercepts: Intercepts, loss: float) -> float:
    """Return a bound on objective - optimum, by the formula in `solver/proof.py`.

    Q is P moved along Newton's step on the intercepts: q_ik = p_ik (1 + u_ik), where
    u_ik = step_k - p_i . step. That makes the intercepts' G zero.
    """
    n_terms, K = point.theta.shape
    step = intercepts.step
    fill_hessian(rows, intercepts.terms, intercepts.classes, intercepts.scaled, intercepts.hessian)
    if not factorise_upper(intercepts.hessian, K - 1):
        return _NO_PROOF
    for a in range(K - 1):
        step[a] = -point.gradient[n_terms - 1, intercepts.classes[a]]
    cholesky.solve(intercepts.hessian, K - 1, step)
    mean_step = rows.work[1]
    fill(mean_step, 0.0)
    for a in range(K - 1):
        if not abs(step[a]) < 0.4:  # Q might not be probabilities
            return _NO_PROOF
        add_multiple(mean_step, step[a], rows.p[intercepts.classes[a]])

    divergence = 0.0  # sum w p u^2, which is at least sum w KL(Q | P)
    chi_square = 0.0
    u = rows.work[0]
    weighted_change = rows.work[2]  # w (q - p)
    for k in range(K):
        own_step = 0.0
        if k != point.reference_class:
            own_step = step[k if k < point.reference_class else k - 1]
        p = rows.p[k]
        for i in range(len(p)):
            u[i] = own_step - mean_step[i]
            weighted_change[i] = rows.weights[i] * p[i] * u[i]
        divergence += dot(weighted_change, u)
        chi_square += _chi_square(rows.indicator[k], p, rows.weights)
        for j in range(n_terms):
            point.dual_gradient[j, k] = point.gradient[j, k] + dot(weighted_change, rows.terms[j])
    distances = Distances(loss, divergence, chi_square)
    slack, rounding = bound_slack(
        point.theta, point.dual_gradient, point.noise, point.penalty, distances
    )
    return divergence + slack + rounding


@helper
def _forecast_gap(point: Iterate, loss: float, chi_square: float) -> float:
    """Return about what `_proven_gap` would, without reading the rows."""
    noise = point.noise[-1, 0]
    point.noise[-1, 0] = math.inf  # the proof's own step deals with the intercepts
    distances = Distances(loss=loss, divergence=0.0, chi_square=chi_square)
    slack, _ = bound_slack(point.theta, point.gradient, point.noise, point.penalty, distances)
    point.noise[-1, 0] = noise
    return slack


@helper
def _choose_candidates(point: Iterate, candidates: Candidates, share: float) -> int:
    """List the entries that are nonzero, free or near their thresholds. Return 0 if too many."""
    n_terms, K = point.theta.shape
    size = 0
    for k in range(1 if K == 2 else 0, K):  # the first of two classes mirrors the second
        for j in range(n_terms):
            is_near = abs(point.gradient[j, k]) >= share * point.penalty.lasso[j]
            stands_still = j == n_terms - 1 and k == point.reference_class
            if (is_near or point.theta[j, k] != 0) and not stands_still:
                if size == len(candidates.terms):
                    return 0
                candidates.terms[size] = j
                candidates.classes[size] = k
                size += 1
    return size


@helper
def _lacks_candidates(point: Iterate, candidates: Candidates, size: int) -> bool:
    """Return whether an entry that is no candidate is steeper than its threshold."""
    n_terms, K = point.theta.shape
    a = 0  # the next candidate; they are in the order of these loops
    for k in range(1 if K == 2 else 0, K):
        for j in range(n_terms):
            if a < size and candidates.terms[a] == j and candidates.classes[a] == k:
                a += 1
            elif abs(point.gradient[j, k]) > point.penalty.lasso[j] > 0:
                return True
    return False


@helper
def _build_hessian(rows: SmallRows, point: Iterate, candidates: Candidates, size: int) -> None:
    """Fill the Hessian of the loss and the ridge on the candidates, and discard its old factor."""
    hessian = candidates.quadratic.hessian
    terms = candidates.terms[:size]
    fill_hessian(rows, terms, candidates.classes, candidates.scaled, hessian)
    for a in range(size):
        if point.theta.shape[1] == 2:  # both classes move
            add_multiple(hessian[a, :size], 1.0, hessian[a])
        hessian[a, a] += _RISE * hessian[a, a] + point.penalty.ridge[terms[a]] + 1e-100
    candidates.quadratic.n_active[0] = 0


@helper
def _centred_quadratic(point: Iterate, candidates: Candidates, size: int) -> Quadratic:
    """Return the candidates' quadratic about the present point."""
    room = candidates.quadratic
    for a in range(size):
        j = candidates.terms[a]
        k = candidates.classes[a]
        room.start[a] = point.theta[j, k]
        room.move[a] = 0.0
        room.slopes[a] = point.gradient[j, k]
        room.thresholds[a] = point.penalty.lasso[j]
    return Quadratic(
        hessian=room.hessian,
        n_groups=size,
        start=room.start[:size],
        move=room.move[:size],
        slopes=room.slopes[:size],
        thresholds=room.thresholds[:size],
        factor=room.factor,
        active=room.active,
        n_active=room.n_active,
        work=room.work,
    )


@helper
def _move(point: Iterate, candidates: Candidates, size: int, length: float) -> None:
    """Set theta this share of the way along the quadratic's move."""
    q = candidates.quadratic
    for a in range(size):
        j = candidates.terms[a]
        candidates.step[a] = length * q.move[a]
        point.theta[j, candidates.classes[a]] = q.start[a] + candidates.step[a]
        if point.theta.shape[1] == 2:
            point.theta[j, 0] = 0.0 - point.theta[j, 1]


@helper
def _solve_one_penalty(
    rows: SmallRows,
    point: Iterate,
    candidates: Candidates,
    intercepts: Intercepts,
    limits: Limits,
    memory: Vector,
    ending: Vector,
) -> bool:
    """Move the point to the optimum, and fill `ending`. Return False on any trouble."""
    n_terms, K = point.theta.shape
    n_rows = len(rows.weights)
    loss = memory[_LOSS]
    size = int(memory[_SIZE])
    value = loss + _add_penalty(point)
    is_stale = size == 0
    was_near = False
    for n_steps in range(limits.n_steps + 1):
        # 1. Stop if the optimality conditions promise a proof, and the proof agrees.
        allowed_gap = limits.gap * value - limits.loss_rounding
        forecast = _forecast_gap(point, loss, limits.usual_chi_square)
        is_near = forecast <= 0.8 * allowed_gap
        # A ridge's bound is tight, so one more step is worth the digits that it gives to theta.
        wants_digits = point.penalty.ridge[0] > 0 and not was_near and forecast > allowed_gap / 100
        was_near = is_near
        if is_near and not wants_digits:
            gap = _proven_gap(rows, point, intercepts, loss)
            if gap <= allowed_gap:
                ending[OBJECTIVE] = value
                ending[GAP] = (gap + limits.loss_rounding) / value
                ending[N_STEPS] = n_steps
                memory[_LOSS] = loss
                memory[_SIZE] = size
                return True

        # 2. Build the Hessian if it lacks an entry, or if the steps since have cost twice as much.
        step_work = n_rows * K * (2 * n_terms + 15) + 8 * size * size
        hessian_work = size * (size / 2 + 15) * (n_rows + size)
        is_old = n_steps >= 2 and memory[_AGE] * step_work >= 2 * hessian_work
        if is_stale or is_old or _lacks_candidates(point, candidates, size):
            size = _choose_candidates(point, candidates, limits.candidate)
            if size == 0:
                return False
            _build_hessian(rows, point, candidates, size)
            memory[_AGE] = 0
        memory[_AGE] += 1

        # 3. Minimise the quadratic model plus the lasso.
        q = _centred_quadratic(point, candidates, size)
        slope_change = candidates.slope_change[:size]
        for a in range(size):
            slope_change[a] = -q.slopes[a]
        if minimise_quadratic(q, NOT_STARTED, _MOST_ACTIVE_SET_STEPS) != OPTIMAL:
            return False

        # 4. Shorten the step until the objective is no higher, to within its rounding error.
        length = 1.0
        ceiling = value + limits.loss_rounding
        while True:
            _move(point, candidates, size, length)
            loss = phi(rows, point.theta)
            fill_gradient(rows, point.gradient)
            value = loss + _add_penalty(point)
            if value <= ceiling:
                break
            length *= 0.3
            if length < _SHORTEST_STEP:
                return False
        is_stale = length < 1

        # 5. Teach the Hessian what the step showed.
        for a in range(size):
            slope_change[a] += point.gradient[candidates.terms[a], candidates.classes[a]]
        learn(q, candidates.step[:size], slope_change)
    return False


@compiled
def follow_path(
    rows: SmallRows,
    point: Iterate,
    candidates: Candidates,
    intercepts: Intercepts,
    unit: Strengths,
    limits: Limits,
    fits: Fits,
    memory: Vector,
) -> int:
    """Fill `fits` for each strength times the `unit` penalty. Return how many were proven.

    `memory` starts as zeros, and lets the next call go on where this one ended.
    """
    n_terms, K = point.theta.shape
    memory[_LOSS] = phi(rows, point.theta)
    fill_gradient(rows, point.gradient)
    for place in range(len(fits.strengths)):
        for j in range(n_terms):
            point.penalty.ridge[j] = fits.strengths[place] * unit.ridge[j]
            point.penalty.lasso[j] = fits.strengths[place] * unit.lasso[j]
        if unit.ridge[0] > 0:  # the Hessian holds the last penalty's ridge
            memory[_SIZE] = 0
        ending = fits.endings[place]
        if not _solve_one_penalty(rows, point, candidates, intercepts, limits, memory, ending):
            return place
        for j in range(n_terms):
            for k in range(K):
                fits.thetas[place, j, k] = point.theta[j, k]
                point.gradient[j, k] -= point.penalty.ridge[j] * point.theta[j, k]
    return len(fits.strengths)
