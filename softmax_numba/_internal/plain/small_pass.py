"""The mathematics of `reference/softmax.py`, compiled. Read the two side by side.

    phi(k, theta, x)    exp(theta_k . x) / sum_j exp(theta_j . x)
    loss                -sum_i w_i sum_k indicator(y_i, k) log phi(k, theta, x_i)
    gradient_k          sum_i w_i x_i (phi(k, theta, x_i) - indicator(y_i, k))
    hessian_kc          sum_i w_i x_i x_i^T phi_ik (indicator(k, c) - phi_ic)

The reference takes one sample at a time. Here the loop over samples is innermost, so that the
compiler can do several at once, and theta is (terms, K). `core/softmax.py` is the same again, for
data too large for the cache.
"""

import math
from typing import NamedTuple

from ..machine.elementary import exp, log1p
from ..machine.lapack import set_gram
from ..machine.ordinary import Grid, Positions, Vector, helper
from .vectors import add_multiple, dot, fill


class SmallRows(NamedTuple):
    """The rows of a small problem, transposed, and what a pass over them leaves."""

    terms: Grid  # (terms, rows), centred and scaled; the last is the column of ones
    indicator: Grid  # (K, rows): 1 for a row's class, or its soft label
    weights: Vector
    p: Grid  # (K, rows): phi at the last theta
    work: Grid  # (3, rows)


@helper
def _fill_scores(rows: SmallRows, theta: Grid) -> None:
    """p[k, i] = theta_k . x_i. Two classes have opposite coefficients, so one score serves both."""
    n_terms, K = theta.shape
    for k in range(K):
        fill(rows.p[k], 0.0)
    for j in range(n_terms):
        for k in range(1 if K == 2 else 0, K):
            if theta[j, k] != 0:
                add_multiple(rows.p[k], theta[j, k], rows.terms[j])
    if K == 2:
        add_multiple(rows.p[0], -1.0, rows.p[1])


@helper
def phi(rows: SmallRows, theta: Grid) -> float:
    """Fill `p` with each class's probability for each row, and return the loss."""
    K, n_rows = rows.p.shape
    largest = rows.work[0]
    total = rows.work[1]
    losses = rows.work[2]
    _fill_scores(rows, theta)

    # Each row's largest score is taken off its scores, so that exp cannot overflow.
    fill(largest, -math.inf)
    for k in range(K):
        scores = rows.p[k]
        for i in range(n_rows):
            largest[i] = scores[i] if scores[i] > largest[i] else largest[i]

    # -log phi = log(total) - score
    fill(total, 0.0)
    fill(losses, 0.0)
    for k in range(K):
        p = rows.p[k]
        indicator = rows.indicator[k]
        for i in range(n_rows):
            score = p[i] - largest[i]
            losses[i] -= indicator[i] * score
            p[i] = exp(score)
            total[i] += p[i]
    for i in range(n_rows):
        losses[i] += log1p(total[i] - 1)
        total[i] = 1 / total[i]
    for k in range(K):
        p = rows.p[k]
        for i in range(n_rows):
            p[i] *= total[i]
    return dot(rows.weights, losses)


@helper
def fill_gradient(rows: SmallRows, gradient: Grid) -> None:
    """Fill the loss's gradient, at the theta of the last call of `phi`."""
    K, n_rows = rows.p.shape
    errors = rows.work[0]
    for j in range(len(gradient)):
        gradient[j, 0] = 0.0
    for k in range(1, K):
        p = rows.p[k]
        indicator = rows.indicator[k]
        for i in range(n_rows):
            errors[i] = rows.weights[i] * (p[i] - indicator[i])
        for j in range(len(gradient)):
            gradient[j, k] = dot(errors, rows.terms[j])
            gradient[j, 0] -= gradient[j, k]  # a row's errors add up to zero over the classes


@helper
def fill_hessian(
    rows: SmallRows, terms: Positions, classes: Positions, scaled: Grid, out: Grid
) -> None:
    """Fill the loss's Hessian on some entries of theta, which are in order of class.

    `scaled` is scratch, with a row for each entry.
    """
    size = len(terms)
    if classes[0] != classes[size - 1]:
        # Between two classes, the sum is of -(x p sqrt w) (x p sqrt w)^T.
        _scale_terms(rows, terms, classes, False, scaled)
        set_gram(out, 0, size, -1.0, scaled)
    # Within a class, it is of (x sqrt(w p (1 - p))) (x sqrt(w p (1 - p)))^T.
    _scale_terms(rows, terms, classes, True, scaled)
    first = 0
    for a in range(1, size + 1):
        if a == size or classes[a] != classes[first]:
            set_gram(out, first, a, 1.0, scaled)
            first = a
    for a in range(size):
        for b in range(a):
            out[a, b] = out[b, a]


@helper
def _scale_terms(
    rows: SmallRows, terms: Positions, classes: Positions, is_within_class: bool, scaled: Grid
) -> None:
    """Give each entry the row x sqrt(w p (1 - p)) if within a class, or else x p sqrt(w)."""
    factors = rows.work[0]
    for a in range(len(terms)):
        if a == 0 or classes[a] != classes[a - 1]:
            p = rows.p[classes[a]]
            for i in range(len(p)):
                other = 1 - p[i] if is_within_class else p[i]
                factors[i] = math.sqrt(rows.weights[i] * p[i] * other)
        term = rows.terms[terms[a]]
        target = scaled[a]
        for i in range(len(term)):
            target[i] = factors[i] * term[i]
