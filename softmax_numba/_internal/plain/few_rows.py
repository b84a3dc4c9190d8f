"""A grouped lasso's quadratic, with the Hessian left as the few rows that it is summed from.

If a move changes row i's scores by s_i, its curvature is sum_ik w_i p_ik (s_ik - p_i . s_i)^2. So a
group costs one sweep of the rows, however many other groups there are.
"""

import math
from typing import NamedTuple

from ..core.factor import solve
from ..core.vectors import add_multiple, copy, dot, fill
from ..machine.arrays import Grid, Vector
from ..machine.blas import factorise_upper
from ..machine.compile import helper, kernel, summing
from .shrink import shrink

MEMORY = 10  # sweeps that an extrapolation mixes
_ENOUGH = 1e-4  # a sweep that gains this share of the total may be the last
_MOST_SWEEPS = 300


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


@helper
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
                add_multiple(
                    state[_scores_start(rows, k) : _scores_start(rows, k + 1)], change, term
                )
                p = rows.p[k]
                for i in range(len(term)):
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
