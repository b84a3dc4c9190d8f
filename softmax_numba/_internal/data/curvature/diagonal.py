"""Each row's curvature h = w p (1 - p), and the sums of h x and h x^2 that it gives."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.moments import add_curvature_moments
from ...types import Array
from ..basis import Basis
from ..batches import batches
from ..passes import CALL_WORK, Passes
from ..rows import Rows

_CURVATURE_VALUES = 1 << 23  # rows x classes held at once


def moments(rows: Rows, basis: Basis, theta: Array) -> Array:
    """Return the sums of h x and of h x^2, as (2, terms, K). The last is the Hessian's diagonal."""
    passes = rows.passes(basis)
    sums = passes.new_sums(2 * len(theta) * passes.width)
    nothing: Array = np.empty(0, basis.precision)
    passes.run(add_curvature_moments, passes.pad(theta), sums, 0, nothing, nothing)
    return passes.add_parts(sums, len(theta))


class Run(NamedTuple):
    """Some neighbouring rows."""

    start: int
    curvatures: Array  # (K, rows): h
    norms: Array  # |x|^2


class RowCurvatures:
    """One pass that yields the rows' curvatures, a `Run` at a time, and sums their moments."""

    def __init__(self, passes: Passes, theta: Array) -> None:
        self._passes = passes
        self._theta = theta
        self._sums = passes.new_sums(2 * len(theta) * passes.width)

    def __iter__(self) -> Iterator[Run]:
        passes = self._passes
        theta = passes.pad(self._theta)
        run_length = min(_CURVATURE_VALUES / passes.n_classes, CALL_WORK / passes.row_work)
        for start, stop in batches(passes.n_rows, run_length):
            count = stop - start
            norms: Array = np.empty(count, passes.precision)
            h: Array = np.empty((passes.n_classes, count), passes.precision)
            passes.run_rows(add_curvature_moments, start, stop, theta, self._sums, count, norms, h)
            yield Run(start, h, norms)

    def of_all_rows(self) -> Array:
        """Make the pass, and return h as (K, rows)."""
        return np.hstack([run.curvatures for run in self])

    def moments(self) -> Array:
        """Return what `moments` would, once the pass has been made."""
        return self._passes.add_parts(self._sums, len(self._theta))

    def diagonal(self) -> Array:
        """Return the sums of h x^2, once the pass has been made."""
        return self.moments()[1]
