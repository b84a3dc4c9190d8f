"""A whole path of penalties for a small problem, with its proofs, without returning to Python.

The method is the general solver's for a lasso: proximal Newton steps (Lee, Sun and Saunders, 2014)
on the active set of `lasso/active_set.py`, with a BFGS update after each. A ridge is the case where
every entry is active. It has no remedy for any trouble: it stops, and the general solver goes on.

All the rows make one block of `core/`, so X is read once, and the Hessian and the proof use the
probabilities that the last pass left there.
"""

import math
from typing import NamedTuple

from ...core.blocks import Block, Task, open_block
from ...core.dense import Dense
from ...core.dual import CHI_SQUARE, DIVERGENCE, FIRST_SIZE, add_dual_gradient
from ...core.factor import factorise, solve
from ...core.hessian import Grams, Layout, add_hessian, fill_from_grams
from ...core.products import read_block
from ...core.softmax import add_gradient
from ...core.vectors import add_multiple, fill
from ...jit.compile import helper, kernel
from ...jit.signatures import Grid, Positions, Stack, Vector
from ..lasso.active_set import minimise_quadratic
from ..lasso.quadratic import NOT_STARTED, OPTIMAL, Quadratic, learn
from ..penalty import Strengths
from ..slack import Distances, bound_gap, bound_slack

OBJECTIVE, GAP, N_STEPS = range(3)  # the columns of `Fits.endings`

_RISE = 1e-11  # of the diagonal; rounding error would make dependent entries' curvature negative
_SHORTEST_STEP = 1e-4
_MOST_ACTIVE_SET_STEPS = 200


class Limits(NamedTuple):
    """What each fit must reach, and when to give up."""

    gap: float  # to be proven, as a share of the objective
    n_steps: int  # at one penalty
    candidate: float  # a zero whose slope is this share of its threshold may leave zero soon
    usual_chi_square: float  # see `Distances`
    rounding: float  # the relative error of the objective
    payback: float  # a Hessian is old once the steps since have cost this many times as much
    n_last_steps: int  # that a ridge takes for theta's digits, when a proof would already hold


class SmallRows(NamedTuple):
    """The rows, and scratch for their products and their Hessian."""

    X: Dense
    task: Task
    theta: Grid  # as the products take it
    sums: Grid  # likewise
    scaled: Grid  # a line for each entry of a Hessian
    grams: Grams


class Iterate(NamedTuple):
    """The present point."""

    theta: Grid  # (terms, K)
    gradient: Grid  # of the loss and the ridge
    penalty: Strengths
    reference_class: int  # its intercept stands still: the heaviest, or the first of two


class Candidates(NamedTuple):
    """The entries of theta that may move, in order of class, and room for their quadratic."""

    terms: Positions
    classes: Positions
    starts: Positions  # each class's first, and then how many there are
    quadratic: Quadratic  # with room for as many candidates as this route is worth
    age: Positions  # one number: the steps since their Hessian was built
    step: Vector
    slope_change: Vector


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
def _add_penalty(point: Iterate) -> float:
    """Add the ridge's gradient to the loss's, and return the penalty's value."""
    value = 0.0
    for j in range(len(point.theta)):
        for k in range(point.theta.shape[1]):
            x = point.theta[j, k]
            point.gradient[j, k] += point.penalty.ridge[j] * x
            value += point.penalty.ridge[j] * x * x / 2 + point.penalty.lasso[j] * abs(x)
    return value


@helper
def _take_sums(rows: SmallRows, gradient: Grid) -> None:
    """Move the sums of a product into a (terms, K) array. Two classes' are opposite."""
    sums = rows.sums
    first_scored = gradient.shape[1] - len(sums)
    for j in range(len(gradient)):
        gradient[j, 0] = -sums[0, j]
        for k in range(len(sums)):
            gradient[j, first_scored + k] = sums[k, j]
            sums[k, j] = 0.0


@helper
def _evaluate(rows: SmallRows, block: Block, point: Iterate) -> float:
    """Fill the loss's gradient, and return the loss."""
    theta = point.theta
    n_terms, K = theta.shape
    for j in range(n_terms):
        if K == 2:
            rows.theta[0, j] = theta[j, 1] - theta[j, 0]
        else:
            for k in range(K):
                rows.theta[k, j] = theta[j, k]
    loss = add_gradient(rows.X, rows.task, block, rows.theta, rows.sums)
    _take_sums(rows, point.gradient)
    return loss


@helper
def _fill_hessian(rows: SmallRows, block: Block, layout: Layout, grams: Grams, out: Grid) -> None:
    size = len(layout.lines)
    for a in range(size):
        fill(grams.between[0, a, :size], 0.0)
        fill(grams.within[0, a, :size], 0.0)
    add_hessian(block, layout, rows.scaled, grams)
    fill_from_grams(grams, layout.starts, out)


@helper
def _proven_gap(
    rows: SmallRows, block: Block, point: Iterate, proof: ProofScratch, loss: float
) -> float:
    """Return a bound on objective - optimum, as `solver/proof.py` does from the intercepts."""
    n_terms, K = point.theta.shape
    reference = point.reference_class
    step = proof.step
    _fill_hessian(rows, block, proof.intercepts, proof.grams, proof.hessian)
    factorise(proof.hessian, K - 1, step)
    for a in range(K - 1):
        step[a] = -point.gradient[n_terms - 1, a if a < reference else a + 1]
    solve(proof.hessian, K - 1, step)
    for k in range(K - 1, reference, -1):  # give each class its own place
        step[k] = step[k - 1]
    step[reference] = 0.0

    totals = proof.totals
    fill(totals, 0.0)
    no_other_step = rows.theta[:0]
    add_dual_gradient(rows.X, block, step, no_other_step, totals, rows.sums)
    _take_sums(rows, proof.gradient)
    sizes = proof.noise
    sizes[-1, 0] = 0.0
    for size in totals[FIRST_SIZE:]:
        sizes[-1, 0] = size if size > sizes[-1, 0] else sizes[-1, 0]
    distances = Distances(loss, totals[DIVERGENCE], totals[CHI_SQUARE])
    n_additions = block.n_rows // 32  # in each of the vectors' lanes
    return bound_gap(point.theta, proof.gradient, sizes, n_additions, point.penalty, distances)[0]


@helper
def _forecast_gap(point: Iterate, noise: Grid, loss: float, chi_square: float) -> float:
    """Return about what `_proven_gap` would, without reading the rows."""
    noise[-1, 0] = math.inf  # the proof's own step deals with the intercepts
    distances = Distances(loss=loss, divergence=0.0, chi_square=chi_square)
    return bound_slack(point.theta, point.gradient, noise, point.penalty, distances)[0]


@helper
def _choose_candidates(point: Iterate, candidates: Candidates, share: float) -> int:
    """List the entries that are nonzero, free or near their thresholds. Return 0 if too many."""
    n_terms, K = point.theta.shape
    size = 0
    for k in range(1 if K == 2 else 0, K):  # the first of two classes mirrors the second
        candidates.starts[k] = size
        for j in range(n_terms):
            is_near = abs(point.gradient[j, k]) >= share * point.penalty.lasso[j]
            stands_still = j == n_terms - 1 and k == point.reference_class
            if (is_near or point.theta[j, k] != 0) and not stands_still:
                if size == len(candidates.terms):
                    return 0
                candidates.terms[size] = j
                candidates.classes[size] = k
                size += 1
    candidates.starts[K] = size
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
def _build_hessian(
    rows: SmallRows, block: Block, point: Iterate, candidates: Candidates, size: int
) -> None:
    """Fill the Hessian of the loss and the ridge on the candidates, and discard its old factor."""
    hessian = candidates.quadratic.hessian
    terms = candidates.terms[:size]
    _fill_hessian(rows, block, Layout(terms, candidates.starts), rows.grams, hessian)
    for a in range(size):
        if point.theta.shape[1] == 2:  # both classes move
            add_multiple(hessian[a, :size], 1.0, hessian[a])
        hessian[a, a] += _RISE * hessian[a, a] + point.penalty.ridge[terms[a]] + 1e-100
    candidates.quadratic.n_active[0] = 0
    candidates.age[0] = 0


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
    block: Block,
    point: Iterate,
    loss: float,
    candidates: Candidates,
    proof: ProofScratch,
    limits: Limits,
    ending: Vector,
) -> float:
    """Move the point to the optimum, and fill `ending`. Return the loss, or NaN on any trouble."""
    n_terms, K = point.theta.shape
    n_rows = block.n_rows
    size = int(candidates.starts[K])
    value = loss + _add_penalty(point)
    is_stale = size == 0 or point.penalty.ridge[0] > 0  # the Hessian holds the last ridge
    n_near = 0
    last_fall = 0.01**limits.n_last_steps
    for n_steps in range(limits.n_steps + 1):
        # 1. Stop if the optimality conditions promise a proof, and the proof agrees.
        allowed_gap = limits.gap * value
        forecast = _forecast_gap(point, proof.noise, loss, limits.usual_chi_square)
        is_near = forecast <= 0.8 * allowed_gap
        n_near += is_near
        # A ridge's bound is tight, so each of its last steps should cut the gap a hundredfold.
        has_digits = n_near > limits.n_last_steps or forecast <= allowed_gap * last_fall
        if is_near and (has_digits or point.penalty.ridge[0] == 0):
            gap = _proven_gap(rows, block, point, proof, loss)
            if gap <= allowed_gap:
                ending[OBJECTIVE] = value
                ending[GAP] = gap / value
                ending[N_STEPS] = n_steps
                return loss

        # 2. Build the Hessian if it lacks an entry, or is old.
        step_work = n_rows * K * (2 * n_terms + 15) + 8 * size * size
        hessian_work = size * (size / 2 + 15) * (n_rows + size)
        is_old = n_steps >= 2 and candidates.age[0] * step_work >= limits.payback * hessian_work
        if is_stale or is_old or _lacks_candidates(point, candidates, size):
            size = _choose_candidates(point, candidates, limits.candidate)
            if size == 0:
                return math.nan
            _build_hessian(rows, block, point, candidates, size)
        candidates.age[0] += 1

        # 3. Minimise the quadratic model plus the lasso.
        q = _centred_quadratic(point, candidates, size)
        slope_change = candidates.slope_change[:size]
        for a in range(size):
            slope_change[a] = -q.slopes[a]
        if minimise_quadratic(q, NOT_STARTED, _MOST_ACTIVE_SET_STEPS) != OPTIMAL:
            return math.nan

        # 4. Shorten the step until the objective is no higher, to within its rounding error.
        length = 1.0
        ceiling = value * (1 + limits.rounding)
        while True:
            _move(point, candidates, size, length)
            loss = _evaluate(rows, block, point)
            value = loss + _add_penalty(point)
            if value <= ceiling:
                break
            length *= 0.3
            if length < _SHORTEST_STEP:
                return math.nan
        is_stale = length < 1

        # 5. Teach the Hessian what the step showed.
        for a in range(size):
            slope_change[a] += point.gradient[candidates.terms[a], candidates.classes[a]]
        learn(q, candidates.step[:size], slope_change)
    return math.nan


@kernel
def follow_path(
    rows: SmallRows,
    point: Iterate,
    candidates: Candidates,
    proof: ProofScratch,
    unit: Strengths,
    limits: Limits,
    fits: Fits,
) -> int:
    """Fill `fits` for each strength times the `unit` penalty. Return how many were proven.

    The next call goes on where this one ended.
    """
    n_terms, K = point.theta.shape
    block = open_block(rows.task, 0, 0)
    read_block(rows.X, block)
    loss = _evaluate(rows, block, point)
    for place in range(len(fits.strengths)):
        for j in range(n_terms):
            point.penalty.ridge[j] = fits.strengths[place] * unit.ridge[j]
            point.penalty.lasso[j] = fits.strengths[place] * unit.lasso[j]
        ending = fits.endings[place]
        loss = _solve_one_penalty(rows, block, point, loss, candidates, proof, limits, ending)
        if math.isnan(loss):
            return place
        for j in range(n_terms):
            for k in range(K):
                fits.thetas[place, j, k] = point.theta[j, k]
                point.gradient[j, k] -= point.penalty.ridge[j] * point.theta[j, k]
    return len(fits.strengths)
