"""Coordinate descent on a block-diagonal quadratic plus a lasso (Tseng and Yun, 2009)."""

from typing import NamedTuple

from ..machine.compile import Indices, Ints, Reals, Singles, kernel, routine
from ..machine.simd import at
from ..machine.tiles import dot

_SETTLED = 1e-2  # the share of the gain that coordinate descent may leave


class Blocks(NamedTuple):
    """A block-diagonal matrix. Group g holds the entries g, g + n_groups, ..."""

    values: Singles  # in sorted CSR form; those on the diagonal are not used
    indices: Indices
    indptr: Ints
    n_groups: int
    width: int


@routine
def shrink(pull: Reals, bounds: Reals, count: int, threshold: float, guess: float) -> None:
    """Replace `pull` by the x that minimises sum(bounds x^2 / 2 - pull x) + threshold |x|_2.

    `guess` is of |x|^2. A good one saves most of the work.
    """
    if count == 1:
        beyond = abs(pull[0]) - threshold
        pull[0] = (beyond if pull[0] > 0 else -beyond) / bounds[0] if beyond > 0 else 0.0
        return
    strength, radius = dot(pull, pull, count) ** 0.5, guess**0.5
    if strength <= threshold:
        for k in range(count):
            pull[k] = 0.0
        return
    # x = pull r / (bounds r + threshold), where r = |x|. Newton's method on the reciprocal of
    # |x| / r, which is nearly linear in r, lands below the root and then climbs to it.
    for _ in range(50 if threshold > 0 else 0):
        square, slope = 0.0, 0.0
        for k in range(count):
            inverse = 1 / (bounds[k] * radius + threshold)
            part = pull[k] * inverse * pull[k] * inverse
            square += part
            slope += part * bounds[k] * inverse
        step = (square**0.5 - 1) * square / slope
        radius = radius + step if radius + step > 0 else 0.0
        if abs(step) <= 1e-8 * radius:
            break
    for k in range(count):
        pull[k] /= bounds[k] + (threshold / radius if threshold > 0 else 0.0)


@kernel
def descend_coordinates(
    part: int,
    _: int,
    diagonal: Reals,
    blocks: Blocks,
    parts: Ints,
    x: Reals,
    slopes: Reals,
    thresholds: Reals,
    work: Reals,
    sweeps: int,
) -> None:
    """Move one group of x at a time, keeping the quadratic's `slopes` up to date.

    A part's groups start at parts[part], and share no block with another's.
    """
    values, indices, indptr, n_groups, width = blocks
    gained, previous = 0.0, 0.0
    pull, bounds = at(work, 2 * part * width), at(work, (2 * part + 1) * width)
    for sweep in range(sweeps):
        gain = 0.0
        for g in range(parts[part], parts[part + 1]):
            square = 0.0
            for k in range(width):
                a = g + k * n_groups
                square += x[a] * x[a]
                pull[k], bounds[k] = diagonal[a] * x[a] - slopes[a], diagonal[a]
            shrink(pull, bounds, width, thresholds[g], square)
            for k in range(width):
                a = g + k * n_groups
                change, x[a] = pull[k] - x[a], pull[k]
                gain += diagonal[a] * change * change
                own = slopes[a] + diagonal[a] * change
                row, columns = at(values, indptr[a]), at(indices, indptr[a])
                count = indptr[a + 1] - indptr[a] if change != 0 else 0
                if count > 0 and columns[count - 1] - columns[0] < count:  # no gaps: use vectors
                    run = at(slopes, columns[0])
                    for b in range(count):
                        run[b] += change * row[b]
                else:
                    for b in range(count):
                        slopes[columns[b]] += change * row[b]
                slopes[a] = own
        gained += gain
        # If gains go on shrinking at this rate, gain * rate / (1 - rate) is left.
        rate, previous = gain / previous, gain
        if gain <= 1e-9 * gained or (sweep > 0 and gain * rate <= _SETTLED * (1 - rate) * gained):
            break
