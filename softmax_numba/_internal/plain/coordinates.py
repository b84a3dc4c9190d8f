"""Coordinate descent on a sparse quadratic plus a lasso (Tseng and Yun, 2009)."""

import math
from typing import NamedTuple

from ..machine.arrays import Grid, Positions, ShortPositions, ShortVector, Vector
from ..machine.compile import helper, kernel
from .shrink import shrink

_SETTLED = 1e-2  # the share of the gain that may be left


class Couplings(NamedTuple):
    """A symmetric matrix in sorted CSR form. Its diagonal is not used."""

    values: ShortVector
    indices: ShortPositions
    indptr: Positions


class SparseQuadratic(NamedTuple):
    """As `Quadratic`: group g holds the entries g, g + n_groups, ..."""

    diagonal: Vector
    couplings: Couplings
    n_groups: int
    x: Vector
    slopes: Vector  # of the smooth part, at x
    thresholds: Vector


@helper
def _add_row(slopes: Vector, factor: float, couplings: Couplings, row: int) -> None:
    """slopes += factor * that row of the couplings."""
    values = couplings.values[couplings.indptr[row] : couplings.indptr[row + 1]]
    columns = couplings.indices[couplings.indptr[row] :]
    count = len(values)
    if count > 0 and columns[count - 1] - columns[0] < count:  # no gaps, so vectors can be used
        run = slopes[columns[0] :]
        for b in range(count):
            run[b] += factor * values[b]
    else:
        for b in range(count):
            slopes[columns[b]] += factor * values[b]


@kernel
def descend_coordinates(q: SparseQuadratic, first: int, stop: int, sweeps: int, work: Grid) -> None:
    """Minimise over one group at a time, from `first` to `stop`. `work` is (2, a group's width)."""
    values = work[0]
    curvatures = work[1]
    total_gain = 0.0
    last_gain = 0.0
    for sweep in range(sweeps):
        gain = 0.0
        for group in range(first, stop):
            square = 0.0
            for k in range(len(values)):
                a = group + k * q.n_groups
                square += q.x[a] * q.x[a]
                values[k] = q.diagonal[a] * q.x[a] - q.slopes[a]
                curvatures[k] = q.diagonal[a]
            shrink(values, curvatures, q.thresholds[group], math.sqrt(square))
            for k in range(len(values)):
                a = group + k * q.n_groups
                change = values[k] - q.x[a]
                if change != 0:
                    q.x[a] = values[k]
                    gain += q.diagonal[a] * change * change
                    own_slope = q.slopes[a] + q.diagonal[a] * change
                    _add_row(q.slopes, change, q.couplings, a)
                    q.slopes[a] = own_slope
        total_gain += gain
        if gain <= 1e-9 * total_gain:
            break
        # If gains go on shrinking at this rate, gain * rate / (1 - rate) is left.
        rate = gain / last_gain if sweep > 0 else 1.0
        if gain * rate <= _SETTLED * (1 - rate) * total_gain:
            break
        last_gain = gain
