"""Loops over model-sized arrays: triangular solves and coordinate descent."""

from typing import Any

from numba import prange

from .._machine.compile import helper, inlined, kernel
from .._machine.simd import at, lanes, load, load_some, store, store_some, total, zeros


@inlined
def _dot(x: Any, y: Any, count: int) -> float:
    whole, sums = count - count % lanes(y), zeros(y)
    for i in range(0, whole, lanes(y)):
        sums += load(at(x, i)) * load(at(y, i))
    left = count - whole
    return total(sums + load_some(at(x, whole), left, y) * load_some(at(y, whole), left, y))


@inlined
def _add_multiple(y: Any, factor: float, x: Any, count: int) -> None:
    whole = count - count % lanes(y)
    for i in range(0, whole, lanes(y)):
        store(at(y, i), load(at(y, i)) + load(at(x, i)) * factor)
    x, y, left = at(x, whole), at(y, whole), count - whole
    store_some(y, left, load_some(y, left, y) + load_some(x, left, y) * factor)


@kernel(n_outputs=1)
def solve_cholesky(factors: Any, vectors: Any) -> None:
    """Replace each vectors[g] by (L L^T)^-1 vectors[g], where L is the lower half of factors[g]."""
    _, size, line = factors.shape
    for g in prange(len(factors)):
        lower, x = at(factors, g * size * line), at(vectors, g * size)
        for i in range(size):
            x[i] = (x[i] - _dot(at(lower, i * line), x, i)) / lower[i * line + i]
        for i in range(size - 1, -1, -1):
            x[i] /= lower[i * line + i]
            _add_multiple(x, -x[i], at(lower, i * line), i)


@helper
def _shrink(pull: Any, bounds: Any, count: int, threshold: float) -> None:
    """Replace `pull` by the x that minimises sum(bounds x^2 / 2 - pull x) + threshold |x|_2."""
    strength = _dot(pull, pull, count) ** 0.5 if count > 1 else abs(pull[0])
    if strength <= threshold:
        for k in range(count):
            pull[k] = 0.0
    elif count == 1 or threshold == 0:
        for k in range(count):
            pull[k] *= (1 - threshold / strength) / bounds[k]
    else:
        # x = pull r / (bounds r + threshold), where r = |x|. Newton's method on the reciprocal
        # of |x| / r, which is nearly linear in r, climbs to the root from below.
        radius = 0.0
        for _ in range(50):
            square, slope = 0.0, 0.0
            for k in range(count):
                inverse = 1 / (bounds[k] * radius + threshold)
                square += (pull[k] * inverse) ** 2
                slope += (pull[k] * inverse) ** 2 * bounds[k] * inverse
            step = (square**0.5 - 1) * square / slope
            radius += step
            if step <= 1e-9 * radius:
                break
        for k in range(count):
            pull[k] *= radius / (bounds[k] * radius + threshold)


@kernel(n_outputs=5)
def descend_coordinates(
    model: Any,
    thresholds: Any,
    sweeps: int,
    x: Any,
    gradient: Any,
    projection: Any,
    gained: Any,
    work: Any,
) -> bool:
    """Minimise a quadratic plus sum_g thresholds[g] |x[g]|_2, one group x[g] at a time.

    The quadratic's matrix is block-diagonal, plus a ridge, plus U diag(signs) U^T. x holds the
    coordinates `entries` of the whole vector. On a group, diag(bounds) is at least the matrix.
    The whole gradient is `gradient` + U `projection`; both are kept up to date.
    gained[0] adds up the progress. Returns True once little is left to gain, and False once it
    is clear that `sweeps` will not be enough.
    """
    blocks, entries, ridge, bounds, U, signs = model
    (n_groups, width), (_, size, line), rank = x.shape, blocks.shape, len(signs)
    previous = 0.0
    for sweep in range(sweeps):
        gain = 0.0
        for g in range(n_groups):
            for k in range(width):
                low_rank = (
                    _dot(at(U, (g * width + k) * rank), at(projection, 0), rank) if rank else 0.0
                )
                work[k] = bounds[g, k] * x[g, k] - gradient[entries[g, k]] - low_rank
            _shrink(at(work, 0), at(bounds, g * width), width, thresholds[g])
            for k in range(width):
                change, entry = work[k] - x[g, k], entries[g, k]
                if change != 0:
                    x[g, k] = work[k]
                    gain += bounds[g, k] * change * change / 2
                    block = at(gradient, entry - entry % size)
                    _add_multiple(block, change, at(blocks, entry * line), size)
                    gradient[entry] += change * ridge[g]
                    for r in range(rank):
                        projection[r] += change * signs[r] * U[g * width + k, r]
        gained[0] += gain
        # If gains go on shrinking at this rate, gain / (1 - rate) is left.
        rate, previous = gain / previous, gain
        if gain <= 1e-9 * gained[0] or (sweep > 1 and gain <= 3e-4 * (1 - rate) * gained[0]):
            return True
        if sweep > 7 and gain * rate ** float(sweeps - sweep) > 3e-3 * (1 - rate) * gained[0]:
            return False
    return False
