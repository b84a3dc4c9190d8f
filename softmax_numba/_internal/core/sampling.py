"""Estimates each class's block of the Hessian from a sample of the rows."""

import math
from typing import NamedTuple

from numba import njit, prange

from ..jit import blas
from ..jit.compile import helper, kernel_in_both_precisions
from ..jit.signatures import RealGrid, RealStack, RealVector, Vector
from .products import Stored, read_row

_STEPS = 1 << 32  # between zero and one
_GOLDEN_RATIO = round(0.6180339887498949 * _STEPS)


class Sampling(NamedTuple):
    """Class k draws row `start` + i with chance rates[k] * curvatures[k, i] * norms[i]."""

    start: int
    curvatures: RealGrid  # (classes, rows)
    norms: RealVector
    rates: Vector


@helper
def _add_sampled_gram(
    X: Stored, sampling: Sampling, k: int, drawn: RealGrid, out: RealGrid
) -> None:
    """The lower half of out += an unbiased estimate of sum_i curvatures[k, i] x_i x_i^T.

    Each row that is drawn counts as one over its chance (Horvitz and Thompson, 1952).
    """
    curvatures = sampling.curvatures[k]
    norms = sampling.norms
    rate = sampling.rates[k]
    n_drawn = 0
    for i in range(len(norms)):
        # Thresholds spread evenly over (0, 1) stand in for random numbers.
        threshold = (((i + 1) * _GOLDEN_RATIO + _STEPS // 2) % _STEPS) / _STEPS
        chance = rate * curvatures[i] * norms[i]
        if chance > threshold:
            weight = curvatures[i] / (chance if chance < 1 else 1.0)
            read_row(X, sampling.start + i, math.sqrt(weight), drawn[n_drawn])
            n_drawn += 1
            if n_drawn == len(drawn):
                blas.add_gram_of_columns(out, drawn)
                n_drawn = 0
    blas.add_gram_of_columns(out, drawn[:n_drawn])


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def add_sampled_grams(X: Stored, sampling: Sampling, scratch: RealStack, out: RealStack) -> None:
    """Add to each class's block. Each thread has scratch for the rows that it has drawn."""
    n_threads = len(scratch)
    for thread in prange(n_threads):
        for k in range(thread, len(out), n_threads):
            _add_sampled_gram(X, sampling, k, scratch[thread], out[k])
