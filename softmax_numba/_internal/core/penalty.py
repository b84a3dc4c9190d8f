"""Sums of the penalty over theta, which is (terms, K). A group is `width` neighbouring values."""

import math
from typing import NamedTuple

from ..machine.compile import Doubles, Reals, kernel
from ..machine.simd import at, lanes, load_some, store_some, total, zeros
from .algebra import first_of_run

NOISE_IN_EPSILONS = 90  # how many roundings of its parts a long sum is allowed to be out by


class Strengths(NamedTuple):
    ridge: Doubles  # for each term
    lasso: Doubles
    n_terms: int
    n_classes: int
    width: int


@kernel
def add_ridge(
    part: int, _: int, theta: Reals, n_terms: int, K: int, ridge: Doubles, gradient: Reals
) -> float:
    """Add the ridge's gradient, and return its value."""
    value = 0.0
    for j in range(first_of_run(part, n_terms, K), first_of_run(part + 1, n_terms, K)):
        squares = zeros(theta)
        for a in range(j * K, (j + 1) * K, lanes(theta)):
            left = (j + 1) * K - a
            x, slope = load_some(at(theta, a), left, theta), load_some(at(gradient, a), left, theta)
            store_some(at(gradient, a), left, slope + x * ridge[j])
            squares += x * x
        value += ridge[j] * total(squares)
    return value / 2


@kernel
def lasso_change(_: int, __: int, theta: Reals, step: Reals, penalty: Strengths) -> float:
    """From theta to theta + step."""
    K, width, change = penalty.n_classes, penalty.width, 0.0
    for j in range(penalty.n_terms):
        for first in range(j * K, (j + 1) * K, width):
            before, after, growth = 0.0, 0.0, 0.0
            for a in range(first, first + width):
                before += theta[a] * theta[a]
                after += (theta[a] + step[a]) * (theta[a] + step[a])
                growth += step[a] * (2 * theta[a] + step[a])
            if growth != 0:  # |a| - |b| = (a - b).(a + b) / (|a| + |b|) keeps a tiny step's digits
                change += penalty.lasso[j] * growth / (before**0.5 + after**0.5)
    return change


@kernel
def lasso_value(_: int, __: int, theta: Reals, penalty: Strengths) -> float:
    K, width, value = penalty.n_classes, penalty.width, 0.0
    for j in range(penalty.n_terms):
        row, size = at(theta, j * K), 0.0
        for k in range(K):
            size += abs(row[k]) if width == 1 else row[k] * row[k]
        value += penalty.lasso[j] * (size if width == 1 else size**0.5)
    return value


@kernel
def find_pulls(
    _: int, __: int, theta: Reals, gradient: Reals, penalty: Strengths, pulls: Reals
) -> float:
    """For each entry, its group's slope over its threshold, or infinity if it is nonzero or free.

    Returns how many are infinite. The first of two classes only mirrors the second, and gets zero.
    """
    K, width, n_held = penalty.n_classes, penalty.width, 0
    for j in range(penalty.n_terms):
        pulls[j * K] = 0
        for first in range(j * K + (K == 2), (j + 1) * K, width):
            is_held, square = penalty.lasso[j] == 0, 0.0
            for a in range(first, first + width):
                is_held |= theta[a] != 0
                square += (gradient[a] / penalty.lasso[j]) ** 2
            for a in range(first, first + width):
                pulls[a] = math.inf if is_held else square**0.5
            n_held += width * is_held
    return n_held


@kernel
def slack(
    part: int,
    _: int,
    theta: Reals,
    gradient: Reals,
    noise: Doubles,
    step: int,
    penalty: Strengths,
    out: Doubles,
) -> None:
    """The sums that make R(theta) + R*(-G) + G . theta, as `solver/proof.py` defines them.

    `gradient` is G plus the ridge's gradient. Each entry may be out by its `noise`, which is shaped
    like theta if `step` is 1, and has one value a term if it is 0. Each part fills a row of `out`:
    the slack of the terms with no lasso; R, -G . theta and R* of the others; what the noise can do
    to the objective; and the most by which G passes a threshold, as a ratio.
    """
    d, K = penalty.n_terms, penalty.n_classes
    exact, value, work, conjugate, rounding, excess = 0.0, 0.0, 0.0, 0.0, 0.0, 1.0
    for j in range(first_of_run(part, d, K), first_of_run(part + 1, d, K)):
        ridge, threshold, doubt, largest = penalty.ridge[j], penalty.lasso[j], 0.0, 0.0
        width = penalty.width if threshold > 0 else K  # a ridge's slack needs no groups
        for first in range(j * K, (j + 1) * K, width):
            square, steepness, size = 0.0, 0.0, 0.0
            for a in range(first, first + width):
                square, steepness = square + theta[a] * theta[a], steepness + gradient[a] ** 2
            # The subgradient that comes nearest to cancelling the gradient is this times theta,
            outward = threshold / square**0.5 if square > 0 else 0.0
            within = 0.0 if square > 0 else threshold / steepness**0.5  # less this times it.
            for a in range(first, first + width):
                error = gradient[a] * (1 - within if within < 1 else 0.0) + outward * theta[a]
                limit = noise[a if step else j]
                forgiven = limit if error > limit else -limit if error < -limit else error
                doubt += abs(forgiven) + limit / NOISE_IN_EPSILONS
                largest = abs(theta[a]) if abs(theta[a]) > largest else largest
                pull = (ridge * theta[a] if threshold > 0 else 0.0) - (gradient[a] - forgiven)
                size, work = size + pull * pull, work + (threshold > 0) * pull * theta[a]
            if threshold == 0:
                exact += size / (2 * ridge) if size != 0 else 0.0
                continue
            value += threshold * square**0.5 + ridge * square / 2
            if not size**0.5 <= threshold:
                excess = excess if excess * threshold >= size**0.5 else size**0.5 / threshold
                conjugate += (size**0.5 - threshold) ** 2 / (2 * ridge)
        rounding += 2 * doubt * largest
    row = at(out, 6 * part)
    row[0], row[1], row[2] = exact, value, work
    row[3], row[4], row[5] = conjugate, rounding, excess
