"""The proof's slack, and its one allowance for rounding error. `proof.py` has the formula."""

import math
from typing import NamedTuple

from ..jit.compile import helper, kernel
from ..jit.signatures import Grid
from .penalty import Strengths, group_size

# How many roundings of its parts a sum is allowed to be out by. One is usual, and exp, the products
# and the additions make several. The rest is a margin, chosen by testing in long double.
NOISE_IN_EPSILONS = 90
EPSILON = 2.0**-53


class Distances(NamedTuple):
    """Weighted sums over the rows, between the model's P, the proof's Q and the targets Y."""

    loss: float  # at least KL(Y | P)
    divergence: float  # chi-square of Q from P, which is at least KL(Q | P)
    chi_square: float  # of Y from P


@helper
def _cost_of_moving(share: float, distances: Distances) -> float:
    """Return a bound on what the divergence gains when Q moves this share of the way to Y."""
    by_convexity = share * distances.loss
    # The root of chi-square is a norm, so the triangle inequality applies.
    moved = share * math.sqrt(distances.chi_square)
    by_triangle = moved * (moved + 2 * math.sqrt(distances.divergence))
    return by_triangle if by_triangle < by_convexity else by_convexity


@helper
def bound_slack(
    theta: Grid, gradient: Grid, noise: Grid, penalty: Strengths, distances: Distances
) -> tuple[float, float]:
    """Return a bound on the slack of `solver/proof.py`, and an allowance for rounding error.

    The slack is R(theta) + R*(-G) + G . theta. `gradient` is G plus the ridge's gradient. Each of
    its entries may be out by its `noise`, which is shaped like theta or has one value a term. So
    much is forgiven, and the allowance is what it could do to the objective on the way to the
    optimum, supposing that no entry there is larger than its term's largest here.
    """
    K = theta.shape[1]
    width = penalty.width
    smooth_slack = 0.0  # of the terms that have no lasso
    # These are of the terms that have one.
    value = 0.0  # R(theta)
    conjugate = 0.0  # R*(-G)
    g_dot_theta = 0.0
    largest_kkt_ratio = 1.0
    rounding = 0.0

    for j in range(len(theta)):
        ridge = penalty.ridge[j]
        threshold = penalty.lasso[j]
        doubt = 0.0  # in this term's G
        largest_entry = 0.0
        for first in range(0, K, width):
            norm = group_size(theta, j, first, width)
            steepness = group_size(gradient, j, first, width)
            g_square = 0.0
            for k in range(first, first + width):
                # The gradient plus the subgradient that comes nearest to cancelling it.
                kkt_error = 0.0
                if threshold == 0:
                    kkt_error = gradient[j, k]
                elif norm > 0:
                    kkt_error = gradient[j, k] + threshold / norm * theta[j, k]
                elif steepness > threshold:
                    kkt_error = gradient[j, k] * (1 - threshold / steepness)
                limit = noise[j, k if noise.shape[1] > 1 else 0]
                forgiven = math.copysign(limit, kkt_error) if abs(kkt_error) > limit else kkt_error
                usual_error = limit * (1 / NOISE_IN_EPSILONS)  # even a G that looks right has this
                doubt += abs(forgiven) + usual_error
                if abs(theta[j, k]) > largest_entry:
                    largest_entry = abs(theta[j, k])

                slope = gradient[j, k] - forgiven
                if threshold > 0:
                    G = slope - ridge * theta[j, k]
                    g_square += G * G
                    g_dot_theta += G * theta[j, k]
                elif slope != 0:
                    # With ridge r, r theta^2 / 2 + G^2 / 2r + G theta = (G + r theta)^2 / 2r.
                    # That is infinite for a free term, as it should be.
                    smooth_slack += slope * slope / (2 * ridge)

            if threshold > 0:
                value += threshold * norm + ridge * norm * norm / 2
                g_norm = math.sqrt(g_square)
                if not g_norm <= threshold:
                    conjugate += (g_norm - threshold) * (g_norm - threshold) / (2 * ridge)
                    if not g_norm <= largest_kkt_ratio * threshold:
                        largest_kkt_ratio = g_norm / threshold
        rounding += doubt * 2 * largest_entry  # an entry may go from one extreme to the other

    # Two bounds on the lasso terms' slack are valid, so take the smaller.
    # 1. The slack at G itself. Without a ridge, R* is infinite if any threshold is passed.
    at_gradient = value + conjugate + g_dot_theta
    # 2. Move Q part of the way to the targets. That scales G into the thresholds, where R* is zero.
    # All penalised terms have one mix, so beside a lasso the smooth terms are free: G stays zero.
    scale = 1 / largest_kkt_ratio
    at_scaled = value + scale * g_dot_theta + _cost_of_moving(1 - scale, distances)
    lasso_slack = at_gradient if at_gradient < at_scaled else at_scaled
    slack = smooth_slack + lasso_slack
    if slack < 0:  # only rounding error can make it so
        slack = 0.0
    return slack, rounding


@helper
def bound_gap(
    theta: Grid, G: Grid, sizes: Grid, n_additions: int, penalty: Strengths, distances: Distances
) -> tuple[float, float]:
    """Return a bound on objective - optimum, and how much of it allows for rounding error.

    `sizes` says how much was added up for each entry of G, or for each term's. A size of zero
    forgives nothing, which can only make a proof fail. G and `sizes` are spoilt.
    """
    # Adding m numbers can be out by m roundings (Higham, 2002), and nearly is if they are alike.
    relative_noise = (NOISE_IN_EPSILONS + n_additions) * EPSILON
    noise = sizes
    for j in range(len(theta)):
        for k in range(noise.shape[1]):
            noise[j, k] *= relative_noise
        for k in range(theta.shape[1]):
            G[j, k] += penalty.ridge[j] * theta[j, k]
    slack, rounding = bound_slack(theta, G, noise, penalty, distances)
    return distances.divergence + slack + rounding, rounding


proven_gap = kernel(bound_gap)
proof_slack = kernel(bound_slack)
