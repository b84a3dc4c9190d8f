"""The lasso's proximal step on one group, under a diagonal metric."""

import math

from ...core.vectors import dot, fill
from ...jit.compile import helper
from ...jit.signatures import Vector


@helper
def shrink(values: Vector, curvatures: Vector, threshold: float, norm_guess: float) -> None:
    """Replace `values` by the x that minimises sum(curvatures x^2 / 2 - values x) + threshold |x|.

    A good guess at |x| saves most of the work.
    """
    if len(values) == 1:
        excess = abs(values[0]) - threshold
        values[0] = math.copysign(excess, values[0]) / curvatures[0] if excess > 0 else 0.0
        return
    if math.sqrt(dot(values, values)) <= threshold:
        fill(values, 0.0)
        return
    added_curvature = 0.0
    if threshold > 0:
        added_curvature = threshold / _norm_of_solution(values, curvatures, threshold, norm_guess)
    for k in range(len(values)):
        values[k] /= curvatures[k] + added_curvature


@helper
def _norm_of_solution(values: Vector, curvatures: Vector, threshold: float, norm: float) -> float:
    """The solution is x = values r / (curvatures r + threshold), where r = |x|. Return r.

    Newton's method on r / |x|, which is nearly linear in r, lands below the root and climbs to it.
    """
    for _ in range(50):
        square = 0.0  # of |x| / r
        slope = 0.0
        for k in range(len(values)):
            inverse = 1 / (curvatures[k] * norm + threshold)
            part = (values[k] * inverse) * (values[k] * inverse)
            square += part
            slope += part * curvatures[k] * inverse
        step = (math.sqrt(square) - 1) * square / slope
        norm = norm + step if norm + step > 0 else 0.0
        if abs(step) <= 1e-8 * norm:
            break
    return norm
