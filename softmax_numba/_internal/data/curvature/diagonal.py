"""Each row's curvature h = w p (1 - p), and the sums of h x and h x^2 that it gives."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.moments import curvature_moments
from ...types import Array
from ..basis import Basis
from ..batches import batches
from ..passes import CALL_WORK, Passes
from ..rows import Rows

_CURVATURE_VALUES = 1 << 23  # rows x classes held at once


def moments(rows: Rows, basis: Basis, theta: Array) -> Array:
    """Return the sums of h x and of h x^2, as (2, terms, K). The last is the Hessian's diagonal."""
    passes = rows.passes(basis)
    n_parts = passes.count_parts(2 * len(theta) * passes.n_scores)
    sums, squares = passes.new_sums(n_parts), passes.new_sums(n_parts)
    nothing: Array = np.empty((0, 0), basis.precision)
    theta = passes.arrange(theta)
    passes.run(curvature_moments, n_parts, theta, sums, squares, nothing.ravel(), nothing)
    return np.array([passes.add_parts(sums), passes.add_parts(squares)])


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
        n_parts = passes.count_parts(2 * len(theta) * passes.n_scores)
        self._sums = passes.new_sums(n_parts)
        self._squares = passes.new_sums(n_parts)

    def __iter__(self) -> Iterator[Run]:
        passes = self._passes
        theta = passes.arrange(self._theta)
        n_parts = len(self._sums)
        n_threads = min(passes.threads(), n_parts)
        run_length = min(_CURVATURE_VALUES / passes.n_classes, CALL_WORK / passes.row_work)
        for start, stop in batches(passes.n_rows, run_length):
            count = stop - start
            norms: Array = np.empty(count, passes.precision)
            h: Array = np.empty((passes.n_classes, count), passes.precision)
            task = passes.task(passes.blocks, start, stop, n_parts, n_threads)
            curvature_moments(
                passes.stored, task, theta, self._sums, self._squares, norms, h, n_threads=n_threads
            )
            yield Run(start, h, norms)

    def of_all_rows(self) -> Array:
        """Make the pass, and return h as (K, rows)."""
        return np.hstack([run.curvatures for run in self])

    def moments(self) -> Array:
        """Return what `moments` would, once the pass has been made."""
        return np.array([self._passes.add_parts(self._sums), self.diagonal()])

    def diagonal(self) -> Array:
        """Return the sums of h x^2, once the pass has been made."""
        return self._passes.add_parts(self._squares)
