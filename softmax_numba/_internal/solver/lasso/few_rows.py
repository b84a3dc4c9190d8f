"""Newton directions for a grouped lasso, with the Hessian left as the few rows that it sums.

If a move changes row i's scores by s_i, its curvature is sum_ik w_i p_ik (s_ik - p_i . s_i)^2. So a
group costs one sweep of the rows, however many other groups there are.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.factor import solve
from ...core.vectors import add_multiple, copy, dot, fill
from ...jit.blas import factorise_upper
from ...jit.compile import helper, inlined, kernel, summing
from ...jit.signatures import Grid, Vector
from ...rows.rows import Rows
from ...types import Array
from ..directions import BuildContext, Directions
from ..objective import Objective, Point
from ..ridge.curvature import positive
from .shrink import shrink

MEMORY = 10  # sweeps that an extrapolation mixes
_ENOUGH = 1e-4  # a sweep that gains this share of the total may be the last
_MOST_SWEEPS = 300

# Both are shares of the objective.
_LARGE_GAIN = 1e-6  # a step that gains more is not the last, so it need not be exact
_LEAST_GAIN = 1e-16  # the last step must settle to this, for a proof to succeed


class FewRows(NamedTuple):
    """The quadratic. A state of its minimisation is one vector, so that states can be mixed.

    That holds the moves of x, then each class's changes in the scores, then their mean under p.
    """

    terms: Grid  # (groups, rows)
    p: Grid  # (K, rows)
    weighted_p: Grid
    x: Grid  # (groups, K)
    slopes: Grid  # shaped like x
    bounds: Grid  # the same; on a group, diag(bounds) is more than half the Hessian
    ridge: Vector  # for each group
    thresholds: Vector


class History(NamedTuple):
    """The last `MEMORY` sweeps, as a ring, and scratch for mixing them."""

    results: Grid  # the state after each
    changes: Grid  # in the moves, weighted by the roots of the bounds
    gram: Grid  # of the changes
    factor: Grid
    shares: Vector
    mixed: Vector  # a state


@inlined
def _scores_start(rows: FewRows, k: int) -> int:
    """Return where class k's part of a state starts. After the last class comes the mean."""
    return rows.x.size + k * rows.p.shape[1]


@summing
def _product(x: Vector, weights: Vector, scores: Vector, mean: Vector) -> float:
    """Return sum_i x_i weights_i (scores_i - mean_i)."""
    total = 0.0
    for i in range(len(x)):
        total += x[i] * weights[i] * (scores[i] - mean[i])
    return total


@helper
def _sweep(rows: FewRows, state: Vector, values: Vector) -> None:
    """Lower the model over each group in turn. `values` is scratch, for one group."""
    n_groups, K = rows.x.shape
    mean = state[_scores_start(rows, K) :]
    for group in range(n_groups):
        term = rows.terms[group]
        moves = state[group * K :]
        square = 0.0
        for k in range(K):
            slope = rows.slopes[group, k] + rows.ridge[group] * moves[k]
            slope += _product(
                term,
                rows.weighted_p[k],
                state[_scores_start(rows, k) : _scores_start(rows, k + 1)],
                mean,
            )
            x = rows.x[group, k] + moves[k]
            values[k] = rows.bounds[group, k] * x - slope
            square += x * x
        shrink(values, rows.bounds[group], rows.thresholds[group], math.sqrt(square))
        for k in range(K):
            move = values[k] - rows.x[group, k]
            change = move - moves[k]
            if change != 0:
                moves[k] = move
                scores = state[_scores_start(rows, k) :]
                p = rows.p[k]
                for i in range(len(term)):
                    scores[i] += change * term[i]
                    mean[i] += change * term[i] * p[i]


@helper
def _gain(rows: FewRows, state: Vector) -> float:
    """Return how much lower the model is in this state than with no move."""
    n_groups, K = rows.x.shape
    mean = state[_scores_start(rows, K) :]
    rise = 0.0
    for k in range(K):
        scores = state[_scores_start(rows, k) : _scores_start(rows, k + 1)]
        # The deviations average zero under p, so one of the two need not be centred.
        rise += _product(scores, rows.weighted_p[k], scores, mean) / 2
    for group in range(n_groups):
        square_before = 0.0
        square_after = 0.0
        growth = 0.0  # of the square, with the digits of a tiny move
        for k in range(K):
            x = rows.x[group, k]
            move = state[group * K + k]
            rise += move * (rows.slopes[group, k] + rows.ridge[group] * move / 2)
            square_before += x * x
            square_after += (x + move) * (x + move)
            growth += move * (2 * x + move)
        both_norms = math.sqrt(square_before) + math.sqrt(square_after)
        rise += rows.thresholds[group] * growth / (both_norms + 1e-300)
    return -rise


@helper
def _extrapolate(history: History, count: int) -> bool:
    """Mix the last results so that the same mix of their changes is least. Say if that worked."""
    shares = history.shares[:count]
    for b in range(count):
        copy(history.factor[b], history.gram[b])
        history.factor[b, b] *= 1 + 1e-13
    if not factorise_upper(history.factor, count):
        return False
    fill(shares, 1.0)
    solve(history.factor, count, shares)
    whole = 0.0
    for b in range(count):
        whole += shares[b]
    fill(history.mixed, 0.0)
    for b in range(count):
        add_multiple(history.mixed, shares[b] / whole, history.results[b])
    return True


@kernel
def descend_rows(
    rows: FewRows, state: Vector, history: History, large_gain: float, least_gain: float
) -> bool:
    """Coordinate descent, extrapolated as by Bertrand and Massias (2021). Say if it settled.

    It settles on a sweep that gains under `least_gain`, or sooner if the total is a `large_gain`.
    """
    n_groups, K = rows.x.shape
    for sweep in range(_MOST_SWEEPS):
        new = sweep % MEMORY
        count = sweep + 1 if sweep < MEMORY else MEMORY
        change = history.changes[new]
        copy(change, state)
        _sweep(rows, state, history.mixed[:K])
        for group in range(n_groups):
            for k in range(K):
                a = group * K + k
                change[a] = (state[a] - change[a]) * math.sqrt(rows.bounds[group, k])
        for b in range(count):
            history.gram[new, b] = dot(change, history.changes[b])
            history.gram[b, new] = history.gram[new, b]

        latest_gain = history.gram[new, new] / 2
        total_gain = _gain(rows, state)
        is_small = latest_gain <= _ENOUGH * abs(total_gain)
        if is_small and (total_gain > large_gain or latest_gain <= least_gain):
            return True

        copy(history.results[new], state)
        is_last = sweep + 1 == _MOST_SWEEPS  # only a sweep leaves exact zeros
        is_mixed = not is_last and _extrapolate(history, count)
        if is_mixed and _gain(rows, history.mixed) >= total_gain * (1 - 1e-9):
            copy(state, history.mixed)
    return False


class FewRowsNewton(Directions):
    """One direction, at the point where it is built. Only the intercept may be free."""

    def __init__(self, context: BuildContext) -> None:
        assert context.support is not None
        point = context.point
        is_moving = context.support.is_chosen[:, 0]
        quadratic = _quadratic(context, is_moving)
        K, n_rows = quadratic.p.shape
        n_entries = quadratic.x.size
        state = np.zeros(n_entries + (K + 1) * n_rows)
        history = History(
            results=np.empty((MEMORY, len(state))),
            changes=np.empty((MEMORY, n_entries)),
            gram=np.zeros((MEMORY, MEMORY)),
            factor=np.empty((MEMORY, MEMORY)),
            shares=np.empty(MEMORY),
            mixed=np.empty(len(state)),
        )
        self.has_settled = descend_rows(
            quadratic, state, history, _LARGE_GAIN * point.value, _LEAST_GAIN * point.value
        )

        step = np.zeros(point.theta.shape)
        step[is_moving] = state[:n_entries].reshape(quadratic.x.shape)
        if context.objective.basis.has_intercept:  # a proof needs its equations solved exactly
            scores = state[n_entries:].reshape(K + 1, n_rows)
            deviations = scores[:K] - scores[K]
            slopes = point.gradient[-1] + np.einsum("ki,ki->k", quadratic.weighted_p, deviations)
            step[-1] -= np.linalg.solve(_intercepts_hessian(quadratic), slopes)
        self._step = step

    def direction(self, objective: Objective, point: Point, is_fresh: bool) -> Array | None:
        return self._step if is_fresh else None


def _quadratic(context: BuildContext, is_moving: Array) -> FewRows:
    point = context.point
    rows = context.objective.data
    assert isinstance(rows, Rows)
    K = point.theta.shape[1]
    all_terms = context.objective.basis.terms(rows.X)
    probabilities = rows.passes(context.objective.basis).probabilities(
        point.theta, 0, len(all_terms)
    )
    terms = np.ascontiguousarray(all_terms.T[is_moving])
    p = np.ascontiguousarray(probabilities.T)
    weighted_p = p * rows.weights
    ridge = point.penalty.ridge[is_moving] + context.damping
    # A group's Hessian is at most twice its diagonal, and usually near K / (K - 1) times.
    diagonal = terms**2 @ (weighted_p * (1 - p)).T
    return FewRows(
        terms=terms,
        p=p,
        weighted_p=weighted_p,
        x=point.theta[is_moving],
        slopes=point.gradient[is_moving],
        bounds=positive(diagonal * (K / (K - 1)) + ridge),
        ridge=ridge.ravel(),
        thresholds=point.penalty.lasso[is_moving].ravel(),
    )


def _intercepts_hessian(quadratic: FewRows) -> Array:
    """With the class of most curvature pinned, since all may shift together at no cost."""
    hessian = -quadratic.weighted_p @ quadratic.p.T
    diagonal = np.einsum("kk->k", hessian)
    diagonal[:] = 0  # each row adds up to zero, and p - p^2 would lose digits
    diagonal[:] = positive(-hessian.sum(axis=1)) * (1 + 1e-14)
    diagonal[diagonal.argmax()] *= 2
    return hessian
