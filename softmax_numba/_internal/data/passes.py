"""Puts a matrix in the form that kernels take, and runs them over it in parts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import algebra
from ..core.blocks import ROWS, work_size
from ..core.dense import Dense
from ..core.products import Stored
from ..core.sparse import Sparse
from ..machine.compile import Kernel
from ..machine.simd import CACHE_LINE, VECTOR_BYTES
from ..machine.threads import thread_count
from ..types import Array, Matrix
from .basis import Basis

CALL_WORK = 4e9  # multiply-adds in one kernel call: Python sees Ctrl-C only between calls
# Costs in multiply-adds of a dense product.
_SOFTMAX_COST = 40  # one row's softmax, for each class
_SPARSE_COST = 5  # one stored value, for each class
_UNPACK_COST = 6  # reading and centring a dense value, in classes

# A dense sum is split by the problem's size alone, so any thread count gives the same bits.
_MAX_PARTS = 128
_PART_ROWS = 10 * ROWS  # with fewer, clearing and adding a part's sum would show
_PARTS_BYTES = 16 << 20  # all parts' sums together, unless a sixteenth of X is more

NO_ROWS = np.empty((0, 0))


def padded(count: int, precision: type) -> int:
    """`count`, rounded up to whole vectors."""
    lanes = VECTOR_BYTES // (4 if precision is np.float32 else 8)
    return -(-count // lanes) * lanes


def zeros(n_rows: int, length: int, precision: type) -> Array:
    """A matrix that starts on a cache line."""
    return _aligned(np.zeros, n_rows, length, precision)


def _aligned(new: Callable[..., Array], n_rows: int, length: int, precision: type) -> Array:
    flat = new(n_rows * length + CACHE_LINE, precision)
    first = -flat.ctypes.data % CACHE_LINE // flat.itemsize
    return flat[first : first + n_rows * length].reshape(n_rows, length)


def _power_of_two_up_to(limit: int) -> int:
    return 1 << (int(limit).bit_length() - 1)


def row_work(X: Matrix, n_classes: int) -> float:
    """Multiply-adds, or their equivalent in time, for one row of a pass."""
    n_scores = 1 if n_classes == 2 else n_classes
    if isinstance(X, np.ndarray):
        products = 2 * X.shape[1] * (n_scores + _UNPACK_COST)
    else:
        lookup = 3 if n_scores == 1 else 12
        products = 2 * X.nnz / max(X.shape[0], 1) * (n_scores + lookup) * _SPARSE_COST
    return float(products + (n_classes + 4) * _SOFTMAX_COST)


def _pad_basis(basis: Basis) -> tuple[Array, Array]:
    d = basis.n_columns
    shift, scale = zeros(2, padded(d + 1, basis.precision), basis.precision)
    shift[:d], scale[:d] = basis.shift, basis.scale
    shift[d], scale[d] = -1, basis.has_intercept
    return shift, scale


def _stored(X: Matrix, basis: Basis | None) -> Stored:
    d = X.shape[1]
    if isinstance(X, np.ndarray):
        shift, scale = _pad_basis(Basis.plain(d, True) if basis is None else basis)
        values, column_step = (X, 0) if X.flags.c_contiguous else (X.T, len(X))
        return Dense(shift, scale, len(shift), values, X.itemsize, d, column_step)
    if d >= 2**31:
        raise ValueError(f"X uses {d:,} columns, and the limit is 2,147,483,647. Drop some.")
    values, precision = X.data, np.float64 if basis is None else basis.precision
    if basis is not None and basis.shift.any():
        values = values - basis.shift[X.indices]
    if basis is not None and (basis.scale != 1).any():
        values = values * basis.scale.take(X.indices)
    indices = X.indices.astype(np.int32, copy=False)
    values, indptr = values.astype(precision, copy=False), X.indptr.astype(np.intp)
    return Sparse(values, indices, indptr, len(values), d, padded(d + 1, precision))


class Passes:
    """Passes over X's terms in one basis, or over its plain columns, for K classes."""

    def __init__(
        self,
        X: Matrix,
        basis: Basis | None,
        n_classes: int,
        targets: Array = NO_ROWS,
        weights: Array = NO_ROWS,
        offset: Array | None = None,
    ) -> None:
        self.basis, self.stored, self.n_rows = basis, _stored(X, basis), X.shape[0]
        self.precision = np.float64 if basis is None else basis.precision
        self.n_classes = n_classes
        self.has_one_score = n_classes == 1 or (n_classes == 2 and targets is not NO_ROWS)
        self.width = 1 if self.has_one_score else padded(n_classes, self.precision)
        self.line = self.stored.line
        self.row_work = row_work(X, n_classes)
        target_step = self.n_rows * (len(targets) > 1)
        offsets = (NO_ROWS, 0) if offset is None else (offset, 1)
        self._labels = n_classes, self.width, targets, target_step, weights, len(weights), *offsets
        self._is_dense = isinstance(X, np.ndarray)
        self._work_size = work_size(
            padded(n_classes, self.precision), self._is_dense * min(ROWS, self.n_rows) * self.line
        )

    def pad(self, theta: Array) -> Array:
        """theta as a `Task` holds it."""
        if self.has_one_score:
            return (theta[:, 1:] - theta[:, :1]).astype(self.precision, copy=False)
        if not self._is_dense:
            return np.ascontiguousarray(theta, self.precision)
        result = zeros(len(theta), self.width, self.precision)
        result[:, : theta.shape[1]] = theta
        return result

    def threads(self, more_work: float = 0.0) -> int:
        """How many threads to use, if each row takes this much beside the usual pass."""
        return thread_count(self.n_rows * (self.row_work + more_work))

    def new_sums(self, size: int, more_work: float = 0.0) -> Array:
        """Zeros, with a row of this size for each part."""
        if self.n_rows * (self.row_work + more_work) < 1e6 or self.n_rows < 2 * ROWS:
            return zeros(1, size, self.precision)  # too little for any thread
        values = self.stored.values
        affordable = max(_PARTS_BYTES, values.nbytes // 16) // (8 * size + 1)
        most = min(_MAX_PARTS, self.n_rows // _PART_ROWS, affordable)
        if self._is_dense:
            n_parts = _power_of_two_up_to(max(2, most))
        else:  # clearing and adding a part costs as much as a pass over one value a column
            values_a_column = len(values) // self.line
            for_threads = min(self.threads(more_work), max(2, values_a_column // 4))
            for_accuracy = _power_of_two_up_to(max(1, min(most, values_a_column // 32)))
            n_parts = max(for_threads, for_accuracy)
        n_threads = thread_count(5 * n_parts * size)
        if n_threads == 1 or self.has_one_score:  # whose rows are not whole vectors
            return zeros(n_parts, size, self.precision)
        sums = _aligned(np.empty, n_parts, size, self.precision)
        algebra.clear_parts(sums, size, n_parts=n_parts, n_threads=n_threads)
        return sums

    def longest_sum(self, sums: Array) -> int:
        """The most additions that made any one value of a part. Rounding error grows with it."""
        rows_a_part = self.n_rows // len(sums)
        return rows_a_part // ROWS if self._is_dense else rows_a_part

    def add_parts(self, sums: Array, n_terms: int) -> Array:
        """The sum of the parts, as (any number of) arrays shaped like theta."""
        count, K = sums.shape[1] // (n_terms * self.width) if n_terms else 2, self.n_classes
        if self.has_one_score:  # the same for both classes; `gradient_of` gives them their signs
            return sums.sum(axis=0).reshape(count, n_terms, 1).repeat(K, axis=2)
        if len(sums) == 1 and sums.size < algebra.RUN:
            return sums.reshape(count, n_terms, self.width)[:, :, :K].copy()
        out, shape = np.empty((count, n_terms, K), sums.dtype), (count * n_terms, K)
        algebra.add_parts(sums, len(sums), self.width, *shape, out, **algebra.runs(*shape))
        return out

    def gradient_of(self, added: Array) -> Array:
        """Finish, in place, a gradient from `add_parts`."""
        if self.has_one_score:
            added[:, 0] *= -1
        return added

    def run(
        self,
        kernel: Kernel,
        theta: Array,
        sums: Array,
        *args: Any,
        more_work: float = 0.0,
        rows: tuple[int, int] | None = None,
    ) -> float:
        """Call a kernel over all the rows, or over (start, stop) in one call, and sum its results.

        theta is padded, and `sums` has a row for each part.
        """
        n_parts, size = sums.shape
        n_threads = 1 if n_parts == 1 else min(self.threads(more_work), n_parts)
        work: Array = np.empty((n_threads, self._work_size), self.precision)
        (start, last), result = rows or (0, self.n_rows), 0.0
        step = last if rows else max(int(CALL_WORK / (self.row_work + more_work)), ROWS * n_parts)
        while start < last:
            stop = min(start + step, last)
            # A `Task`'s fields. Making the record itself would show in a small fit.
            task: Any = theta, *theta.shape, start, stop, n_parts, work, self._work_size, sums, size
            task += self._labels
            result += kernel(self.stored, task, *args, n_parts=n_parts, n_threads=n_threads)
            start = stop
        return result
