"""Estimates each class's block of the Hessian from a sample of the rows."""

from typing import NamedTuple

from ..machine.compile import Doubles, Reals, kernel
from ..machine.simd import at, lanes, load, store
from ..machine.tiles import Strided, add_triangle
from .blocks import ROWS
from .products import Stored, read_rows

SAMPLED_ROWS = 2 * ROWS  # multiplied at a time
_GOLDEN_RATIO = 0.6180339887498949


class Sampling(NamedTuple):
    """Class k draws row `start` + i with chance rates[k] * curvatures[k, i] * norms[i]."""

    start: int
    n_rows: int
    curvatures: Reals  # (classes, n_rows)
    norms: Reals
    rates: Doubles


@kernel
def add_sampled_grams(
    k: int,
    thread: int,
    X: Stored,
    sampling: Sampling,
    n_terms: int,
    row_stride: int,
    scratch: Reals,
    out: Reals,
) -> None:
    """The lower half of out[k] += an unbiased estimate of sum_i curvatures[k, i] x_i x_i^T.

    A part is one class. Each row that is drawn counts as one over its chance (Horvitz and
    Thompson, 1952). A thread's scratch is the rows drawn so far, then the same times their weights.
    """
    rows = at(scratch, thread * 2 * SAMPLED_ROWS * row_stride)
    weighted = at(rows, SAMPLED_ROWS * row_stride)
    curvatures = at(sampling.curvatures, k * sampling.n_rows)
    gram = Strided(at(out, k * n_terms * row_stride), row_stride, 1)
    n_drawn = 0
    threshold = 0.5
    for i in range(sampling.n_rows):
        # Thresholds spread evenly over (0, 1) stand in for random numbers.
        threshold += _GOLDEN_RATIO
        threshold -= 1.0 if threshold >= 1 else 0.0
        chance = sampling.rates[k] * curvatures[i] * sampling.norms[i]
        if chance > threshold:
            first = n_drawn * row_stride
            read_rows(X, sampling.start + i, 1, at(rows, first))
            weight = curvatures[i] / (chance if chance < 1 else 1.0)
            for j in range(first, first + n_terms, lanes(rows)):
                store(at(weighted, j), load(at(rows, j)) * weight)
            n_drawn += 1
        is_last = i == sampling.n_rows - 1
        if n_drawn == SAMPLED_ROWS or (is_last and n_drawn > 0):
            transposed = Strided(weighted, 1, row_stride)
            add_triangle(gram, transposed, Strided(rows, row_stride, 1), n_terms, n_drawn)
            n_drawn = 0
