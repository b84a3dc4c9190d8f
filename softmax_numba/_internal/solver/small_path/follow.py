"""A whole path of penalties for a small problem, with its proofs, without returning to Python.

The method is the general solver's for a lasso: proximal Newton steps (Lee, Sun and Saunders, 2014)
on the active set of `lasso/active_set.py`, with a BFGS update after each. A ridge is the case where
every entry is active. It has no remedy for any trouble: it stops, and the general solver goes on.
"""

import math
from typing import NamedTuple

from ...core.dual import CHI_SQUARE, DIVERGENCE, FIRST_SIZE, add_dual_gradient
from ...core.factor import factorise, solve
from ...core.hessian import Grams, Layout
from ...core.products import read_block
from ...core.vectors import add_multiple, dot, fill
from ...jit.compile import by_first_argument, helper, kernel
from ...jit.signatures import Grid, Stack, Vector
from ..lasso.active_set import minimise_quadratic
from ..lasso.quadratic import NOT_STARTED, OPTIMAL, Quadratic, learn
from ..penalty import Strengths
from ..slack import Distances, bound_gap, bound_slack
from .candidates import (
    Candidates,
    build_hessian,
    centred_quadratic,
    choose_candidates,
    has_other_ridge,
    lacks_candidates,
    move,
)
from .working_terms import (
    INTERCEPT,
    Iterate,
    SmallRows,
    add_penalty,
    evaluate,
    fill_hessian,
    look_at_the_rest,
    nth_block,
    put_to_work,
    take_sums,
)

OBJECTIVE, GAP, N_STEPS = range(3)  # the columns of `Fits.endings`

# A far weaker lasso is reached by way of stronger ones, or else steps would saturate the rows.
_STAGE_FALL = 0.25
_STAGE_GAP = 0.3
_FARTHEST = 200  # times the strength; a column in large units would add many useless stages

_SHORTEST_STEP = 1e-4
_MOST_ACTIVE_SET_STEPS = 200


class Limits(NamedTuple):
    """What each fit must reach, and when to give up."""

    gap: float  # as a share of the objective
    is_rough: bool  # a forecast of that gap will do, with no proof
    n_steps: int  # at one penalty
    usual_chi_square: float  # see `Distances`
    rounding: float  # the relative error of the objective
    payback: float  # a Hessian is old once the steps since have cost this many times as much
    n_last_steps: int  # that a ridge takes for theta's digits, when a proof would already hold


class Ridge(NamedTuple):
    """`Strengths` with no lasso. For this type, a first fit need not compile the active set."""

    ridge: Vector
    lasso: Vector  # zeros


class ProofScratch(NamedTuple):
    """For Newton's step on the K - 1 intercepts that move, and for the sums at Q."""

    intercepts: Layout
    grams: Grams
    hessian: Grid
    step: Vector
    totals: Vector
    gradient: Grid  # (terms, K)
    noise: Grid  # (terms, 1)


class Fits(NamedTuple):
    """A run of penalties, and room for the result at each."""

    strengths: Vector  # the penalties to solve for
    thetas: Stack
    endings: Grid


@helper
def _proven_gap(rows: SmallRows, point: Iterate, proof: ProofScratch) -> float:
    """Return a bound on objective - optimum, as `solver/proof.py` does from the intercepts."""
    n_terms, K = point.theta.shape
    reference = point.reference_class
    step = proof.step
    fill_hessian(rows, proof.intercepts, proof.grams, proof.hessian)
    factorise(proof.hessian, K - 1, step)
    for a in range(K - 1):
        step[a] = -point.gradient[INTERCEPT, a if a < reference else a + 1]
    solve(proof.hessian, K - 1, step)
    for k in range(K - 1, reference, -1):  # give each class its own place
        step[k] = step[k - 1]
    step[reference] = 0.0

    task = rows.task
    totals = proof.totals
    fill(totals, 0.0)
    no_other_step = rows.theta[:0]
    for number in range(len(task.lines)):
        add_dual_gradient(rows.X, nth_block(task, number), step, no_other_step, totals, rows.sums)
    take_sums(rows.sums, proof.gradient)
    n_counted = point.n_working[0]  # a term of zeros that is within its threshold adds no slack
    for j in range(point.n_working[0], n_terms):
        for k in range(K):
            point.gradient[j, k] = proof.gradient[j, k]  # Q is near enough for a look at the rest
            if not abs(proof.gradient[j, k]) <= point.penalty.lasso[j]:
                n_counted = j + 1

    sizes = proof.noise
    sizes[INTERCEPT, 0] = 0.0
    for size in totals[FIRST_SIZE:]:
        sizes[INTERCEPT, 0] = size if size > sizes[INTERCEPT, 0] else sizes[INTERCEPT, 0]
    distances = Distances(point.loss[0], totals[DIVERGENCE], totals[CHI_SQUARE])
    n_additions = task.block_length // 32 + len(task.lines)  # in a vector's lane, and then blocks
    theta = point.theta[:n_counted]
    return bound_gap(theta, proof.gradient, sizes, n_additions, point.penalty, distances)[0]


@helper
def _forecast_gap(point: Iterate, noise: Grid, chi_square: float) -> float:
    """Return about what `_proven_gap` would, from the working terms, without reading the rows."""
    noise[INTERCEPT, 0] = math.inf  # the proof's own step deals with the intercepts
    distances = Distances(loss=point.loss[0], divergence=0.0, chi_square=chi_square)
    theta = point.theta[: point.n_working[0]]
    return bound_slack(theta, point.gradient, noise, point.penalty, distances)[0]


def _minimise_with_lasso(unit: Strengths, q: Quadratic) -> bool:
    return minimise_quadratic(q, NOT_STARTED, _MOST_ACTIVE_SET_STEPS) == OPTIMAL


def _minimise_with_ridge(unit: Ridge, q: Quadratic) -> bool:
    """Every entry is active, so the move is Newton's step."""
    size = len(q.start)
    if q.n_active[0] == 0:
        for a in range(size):
            q.active[a] = a
            for b in range(a + 1):
                q.factor[a, b] = q.hessian[a, b]
        factorise(q.factor, size, q.move)
        q.n_active[0] = size
    for a in range(size):
        q.move[a] = -q.slopes[a]
    solve(q.factor, size, q.move)
    return True


# _minimise(unit, q) fills the quadratic's move, and returns whether that is its minimum.
_minimise = by_first_argument(_minimise_with_lasso, _minimise_with_ridge)


@helper
def _solve_one_penalty(
    rows: SmallRows,
    point: Iterate,
    candidates: Candidates,
    proof: ProofScratch,
    unit: Strengths | Ridge,
    limits: Limits,
    is_stage: bool,
    ending: Vector,
) -> bool:
    """Move the point to the optimum, and fill `ending`. Return False on any trouble.

    A stage is only on the way to a weaker penalty. Its steps count towards that one's.
    """
    K = point.theta.shape[1]
    n_rows = rows.task.stop
    size = int(candidates.starts[K])
    value = add_penalty(point)
    is_ridge = point.penalty.lasso[INTERCEPT + 1] == 0
    is_stale = size == 0 or has_other_ridge(point, candidates)
    n_near = 0
    last_fall = 0.01**limits.n_last_steps
    for n_steps in range(int(ending[N_STEPS]), limits.n_steps + 1):
        # 1. Stop if the optimality conditions promise a proof, and the proof agrees.
        allowed_gap = (_STAGE_GAP if is_stage else limits.gap) * value
        gap = _forecast_gap(point, proof.noise, limits.usual_chi_square)
        is_near = gap <= 0.8 * allowed_gap
        n_near += is_near
        # A ridge's bound is tight, so each of its last steps should cut the gap a hundredfold.
        has_digits = n_near > limits.n_last_steps or gap <= allowed_gap * last_fall
        if is_near and (has_digits or not is_ridge):
            if limits.is_rough or is_stage:
                look_at_the_rest(rows, point)
                gap = math.inf if lacks_candidates(point, candidates, size) else gap
            else:
                gap = _proven_gap(rows, point, proof)
            if gap <= allowed_gap:
                ending[OBJECTIVE] = value
                ending[GAP] = gap / value
                ending[N_STEPS] = n_steps
                return True

        # 2. Build the Hessian if it lacks an entry, or is old.
        step_work = n_rows * K * (2 * point.n_working[0] + 15) + 8 * size * size
        hessian_work = size * (size / 2 + 15) * (n_rows + size)
        is_old = n_steps >= 2 and candidates.age[0] * step_work >= limits.payback * hessian_work
        if is_stale or is_old or lacks_candidates(point, candidates, size):
            if n_steps > 0:
                look_at_the_rest(rows, point)
            size = choose_candidates(rows, point, candidates)
            if size == 0:
                return False
            build_hessian(rows, point, candidates, size)
        candidates.age[0] += 1

        # 3. Minimise the quadratic model plus the lasso.
        q = centred_quadratic(point, candidates, size)
        slope_change = candidates.slope_change[:size]
        for a in range(size):
            slope_change[a] = -q.slopes[a]
        if not _minimise(unit, q):
            return False

        # 4. Shorten the step until the objective is no higher, to within its rounding error.
        length = 1.0
        ceiling = value * (1 + limits.rounding)
        while True:
            move(point, candidates, size, length)
            evaluate(rows, point)
            value = add_penalty(point)
            if value <= ceiling:
                break
            length *= 0.3
            if length < _SHORTEST_STEP:
                return False
        is_stale = length < 1

        # 5. Teach the Hessian what the step showed.
        for a in range(size):
            slope_change[a] += point.gradient[candidates.places[a], candidates.classes[a]]
        learn(q, candidates.step[:size], slope_change)
    return False


@helper
def _critical_strength(point: Iterate, unit_lasso: Vector, most: float) -> float:
    """Return the strength whose lasso balances the loss's steepest slope, or zero for a ridge."""
    largest = 0.0
    for j in range(len(point.theta)):
        threshold = unit_lasso[point.terms[j]]
        for k in range(point.theta.shape[1]):
            slope = abs(point.gradient[j, k])
            if slope > largest * threshold and threshold > 0:
                largest = slope / threshold
    return largest if largest < most else most


@kernel
def follow_path(
    rows: SmallRows,
    point: Iterate,
    candidates: Candidates,
    proof: ProofScratch,
    unit: Strengths | Ridge,
    limits: Limits,
    fits: Fits,
) -> int:
    """Fill `fits` for each strength times the `unit` penalty. Return how many were solved.

    The next call goes on where this one ended.
    """
    n_terms, K = point.theta.shape
    if point.n_working[0] == 0:  # this is the first call
        for number in range(len(rows.task.lines)):
            read_block(rows.X, nth_block(rows.task, number))
        put_to_work(rows.task, point, n_terms - 1)  # the intercept
        for j in range(INTERCEPT + 1, n_terms):
            if unit.lasso[point.terms[j]] == 0 or dot(point.theta[j], point.theta[j]) > 0:
                put_to_work(rows.task, point, j)
        evaluate(rows, point)
        look_at_the_rest(rows, point)

    for i in range(len(fits.strengths)):
        ending = fits.endings[i]
        ending[N_STEPS] = 0
        strength = _critical_strength(point, unit.lasso, _FARTHEST * fits.strengths[i])
        is_stage = True
        while is_stage:
            strength *= _STAGE_FALL
            is_stage = strength > fits.strengths[i]
            strength = strength if is_stage else fits.strengths[i]
            for j in range(n_terms):
                point.penalty.ridge[j] = strength * unit.ridge[point.terms[j]]
                point.penalty.lasso[j] = strength * unit.lasso[point.terms[j]]
            if not _solve_one_penalty(
                rows, point, candidates, proof, unit, limits, is_stage, ending
            ):
                return i
            for j in range(point.n_working[0]):  # leave the loss's own gradient
                add_multiple(point.gradient[j], -point.penalty.ridge[j], point.theta[j])
        for j in range(n_terms):
            for k in range(K):
                fits.thetas[i, point.terms[j], k] = point.theta[j, k]
    return len(fits.strengths)
