"""Runs kernels over a matrix in parts, and adds up what the parts sum."""

from typing import Any, NamedTuple

import numpy as np

from ..core import algebra, softmax
from ..core.blocks import ROWS, Task, scratch_size
from ..machine.compile import Kernel
from ..machine.threads import thread_count
from ..types import Array, Matrix
from .basis import Basis
from .batches import batches
from .padding import aligned_empty, aligned_zeros, padded
from .storage import as_stored

CALL_WORK = 4e9  # multiply-adds in one kernel call: Python sees Ctrl-C only between calls
# Costs in multiply-adds of a dense product.
_SOFTMAX_COST = 40  # one row's softmax, for each class
_SPARSE_COST = 5  # one stored value, for each class
_UNPACK_COST = 6  # reading and centring a dense value, in classes

# A dense sum is split by the problem's size alone, so any thread count gives the same bits.
_LEAST_WORK_TO_SPLIT = 1e6
_MAX_PARTS = 128
_PART_ROWS = 10 * ROWS  # with fewer, clearing and adding a part's sum would show
_PARTS_BYTES = 16 << 20  # all parts' sums together, unless a sixteenth of X is more

NO_ROWS = np.empty((0, 0))  # for a kernel's array that will not be read


class Labels(NamedTuple):
    targets: Array  # as in `Targets.values`
    weights: Array


_NO_LABELS = Labels(targets=NO_ROWS, weights=NO_ROWS)


def row_work(X: Matrix, n_classes: int) -> float:
    """Return the multiply-adds, or their equivalent in time, for one row of a pass."""
    n_scores = 1 if n_classes == 2 else n_classes
    if isinstance(X, np.ndarray):
        products = 2 * X.shape[1] * (n_scores + _UNPACK_COST)
    else:
        lookup = 3 if n_scores == 1 else 12
        products = 2 * X.nnz / max(X.shape[0], 1) * (n_scores + lookup) * _SPARSE_COST
    return float(products + (n_classes + 4) * _SOFTMAX_COST)


def _power_of_two_up_to(limit: int) -> int:
    return 1 << (int(limit).bit_length() - 1)


class Passes:
    """Passes over X's terms in one basis, or over its plain columns, for K classes.

    With `has_one_score`, a row has one score and a term has one sum. Of two classes, that score is
    the second's less the first's.
    """

    def __init__(
        self,
        X: Matrix,
        basis: Basis | None,
        n_classes: int,
        *,
        has_one_score: bool = False,
        labels: Labels = _NO_LABELS,
        offset: Array | None = None,
    ) -> None:
        self.stored = as_stored(X, basis)
        self.is_dense = isinstance(X, np.ndarray)
        self.n_rows = X.shape[0]
        self.n_classes = n_classes
        self.precision = np.float64 if basis is None else basis.precision
        self.has_one_score = has_one_score
        padded_classes = padded(n_classes, self.precision)
        self.width = 1 if has_one_score else padded_classes
        self.row_work = row_work(X, n_classes)
        self._labels = labels
        self._offset = offset
        terms_size = min(ROWS, self.n_rows) * self.stored.row_stride if self.is_dense else 0
        self._scratch_size = scratch_size(padded_classes, terms_size)

    def loss_gradient(self, theta: Array) -> tuple[float, Array]:
        """Return the loss, summed over the rows, and its gradient."""
        sums = self.new_sums(len(theta) * self.width)
        loss = self.run(softmax.gradient, self.pad(theta), sums)
        gradient = self.add_parts(sums, len(theta))[0]
        return loss, self.with_signs(gradient)

    def pad(self, theta: Array) -> Array:
        """Return theta as a `Task` holds it."""
        if self.has_one_score:
            return (theta[:, 1:] - theta[:, :1]).astype(self.precision, copy=False)
        if not self.is_dense:
            return np.ascontiguousarray(theta, self.precision)
        result = aligned_zeros(len(theta), self.width, self.precision)
        result[:, : theta.shape[1]] = theta
        return result

    def threads(self, more_work: float = 0.0) -> int:
        """Return how many threads to use, if each row takes this much beside the usual pass."""
        return thread_count(self.n_rows * (self.row_work + more_work))

    def new_sums(self, size: int, more_work: float = 0.0) -> Array:
        """Return zeros, with a row of this size for each part."""
        n_parts = self._count_parts(size, more_work)
        n_threads = 1 if n_parts == 1 else thread_count(5 * n_parts * size)
        if n_threads == 1 or self.has_one_score:  # whose rows are not whole vectors
            return aligned_zeros(n_parts, size, self.precision)
        sums = aligned_empty(n_parts, size, self.precision)
        algebra.clear_parts(sums, size, n_parts=n_parts, n_threads=n_threads)
        return sums

    def _count_parts(self, size: int, more_work: float) -> int:
        work = self.n_rows * (self.row_work + more_work)
        if work < _LEAST_WORK_TO_SPLIT or self.n_rows < 2 * ROWS:
            return 1
        values = self.stored.values
        affordable = max(_PARTS_BYTES, values.nbytes // 16) // (8 * size + 1)
        most = min(_MAX_PARTS, self.n_rows // _PART_ROWS, affordable)
        if self.is_dense:
            return _power_of_two_up_to(max(2, most))
        # Clearing and adding a part costs as much as a pass over one stored value a column.
        values_a_column = len(values) // self.stored.row_stride
        for_threads = min(self.threads(more_work), max(2, values_a_column // 4))
        for_accuracy = _power_of_two_up_to(max(1, min(most, values_a_column // 32)))
        return max(for_threads, for_accuracy)

    def longest_sum(self, sums: Array) -> int:
        """Return the most additions that made one value of a part. Rounding error grows with it."""
        rows_a_part = self.n_rows // len(sums)
        return rows_a_part // ROWS if self.is_dense else rows_a_part

    def add_parts(self, sums: Array, n_terms: int) -> Array:
        """Return the sum of the parts, as a stack of one or two matrices shaped like theta."""
        K = self.n_classes
        n_parts, size = sums.shape
        n_matrices = size // (n_terms * self.width) if n_terms else 2  # both are empty
        if self.has_one_score:  # the same for both classes, until `with_signs`
            return sums.sum(axis=0).reshape(n_matrices, n_terms, 1).repeat(K, axis=2)
        if n_parts == 1 and size < algebra.RUN:
            return sums.reshape(n_matrices, n_terms, self.width)[:, :, :K].copy()
        out = np.empty((n_matrices, n_terms, K), sums.dtype)
        n_rows = n_matrices * n_terms
        algebra.add_parts(sums, n_parts, self.width, n_rows, K, out, **algebra.runs(n_rows, K))
        return out

    def with_signs(self, gradient: Array) -> Array:
        """Finish a gradient from `add_parts`, in place. Two classes' gradients are opposite."""
        if self.has_one_score:
            gradient[:, 0] *= -1
        return gradient

    def run(
        self, kernel: Kernel, theta: Array, sums: Array, *args: Any, more_work: float = 0.0
    ) -> float:
        """Call a kernel over all the rows, and return the sum of its results.

        theta comes from `pad`, and `sums` from `new_sums`. `args` follow the kernel's `Task`.
        """
        rows_a_call = max(CALL_WORK / (self.row_work + more_work), ROWS * len(sums))
        result = 0.0
        for start, stop in batches(self.n_rows, rows_a_call):
            result += self.run_rows(kernel, start, stop, theta, sums, *args, more_work=more_work)
        return result

    def run_rows(
        self,
        kernel: Kernel,
        start: int,
        stop: int,
        theta: Array,
        sums: Array,
        *args: Any,
        more_work: float = 0.0,
    ) -> float:
        """Do as `run` does for some of the rows, in one call."""
        n_parts, sums_size = sums.shape
        n_threads = 1 if n_parts == 1 else min(self.threads(more_work), n_parts)
        targets, weights = self._labels
        has_soft_labels = len(targets) > 1
        task = Task(
            theta=theta,
            n_terms=len(theta),
            theta_stride=theta.shape[1],
            start=start,
            stop=stop,
            n_parts=n_parts,
            scratch=np.empty((n_threads, self._scratch_size), self.precision),
            scratch_size=self._scratch_size,
            sums=sums,
            sums_size=sums_size,
            n_classes=self.n_classes,
            width=self.width,
            targets=targets,
            target_stride=self.n_rows if has_soft_labels else 0,
            weights=weights,
            n_weights=len(weights),
            offset=NO_ROWS if self._offset is None else self._offset,
            has_offset=self._offset is not None,
        )
        return kernel(self.stored, task, *args, n_parts=n_parts, n_threads=n_threads)
