"""Runs kernels over a matrix in parts, and adds up what the parts sum."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core import algebra, softmax
from ..core.blocks import N_GRIDS, N_VECTORS, Task
from ..core.dense import Dense
from ..core.matrices import MANY_LINES
from ..core.products import Stored
from ..core.sparse import OCTET, Sparse, centre_and_scale
from ..jit.compile import Kernel
from ..jit.prefetch import CACHE_LINE
from ..jit.threads import batches, thread_count
from ..types import Array, Matrix
from .basis import Basis

CALL_WORK = 4e9  # multiply-adds in one kernel call: Python sees Ctrl-C only between calls
# Costs in multiply-adds of a dense product.
_SOFTMAX_COST = 40  # one row's softmax, for each class
_SPARSE_COST = 5  # one stored value, for each class
_UNPACK_COST = 6  # reading and centring a dense value, in classes

# A dense sum is split by the problem's size alone, so any thread count gives the same bits.
_LEAST_WORK_TO_SPLIT = 1e6
_MAX_PARTS = 128
_PART_ROWS = 500  # with fewer, clearing and adding a part's sum would show
_PARTS_BYTES = 16 << 20  # all parts' sums together, unless a sixteenth of X is more

_NARROW = 40  # terms; up to this many, loops along a row would be too short to be quick
_WIDE = 500  # terms; past this many, a block that is held by term is shortened to save memory
_VECTOR = 8  # values
_LONGEST_BLOCK = 256
_BLOCK_BYTES = 1 << 17

NO_ROWS = np.empty((0, 0))  # for a kernel's array that will not be read


class Labels(NamedTuple):
    targets: Array  # as in `Targets.values`
    weights: Array


_NO_LABELS = Labels(targets=NO_ROWS, weights=np.empty(0))


def row_work(X: Matrix, n_classes: int) -> float:
    """Return the multiply-adds, or their equivalent in time, for one row of a pass."""
    n_scores = 1 if n_classes == 2 else n_classes
    if isinstance(X, np.ndarray):
        products = 2 * X.shape[1] * (n_scores + _UNPACK_COST)
    else:
        lookup = 3 if n_scores == 1 else 12
        products = 2 * X.nnz / max(X.shape[0], 1) * (n_scores + lookup) * _SPARSE_COST
    return float(products + (n_classes + 4) * _SOFTMAX_COST)


class Blocks(NamedTuple):
    """How a pass holds its blocks."""

    X: Stored
    length: int
    n_unpacked: int = 0  # terms of sparse rows that need a line each


class Passes:
    """Passes over X's terms in one basis, for K classes.

    With `has_one_score`, a row has one score and a term has one sum. Of two classes, that score is
    the second's less the first's.
    """

    def __init__(
        self,
        X: Matrix,
        basis: Basis,
        n_classes: int,
        *,
        has_one_score: bool = False,
        labels: Labels = _NO_LABELS,
        offset: Array | None = None,
    ) -> None:
        self.is_dense = isinstance(X, np.ndarray)
        self.stored: Stored = _dense(X, basis) if self.is_dense else _sparse(X, basis)
        self.n_rows = X.shape[0]
        self.n_terms = basis.n_terms
        self.n_classes = n_classes
        self.n_scores = 1 if has_one_score else n_classes
        self.precision = basis.precision
        self._shape = self._padded_shape()
        self.row_work = row_work(X, n_classes)
        self.blocks = Blocks(self.stored, self._block_length())
        self._n_bytes = X.nbytes if self.is_dense else X.data.nbytes
        self._targets, self._weights = map(given, labels)
        self._offset = given(NO_ROWS if offset is None else offset)

    def _padded_shape(self) -> tuple[int, int]:
        """Return theta's, as the products take it. Zeros keep a long loop in whole vectors."""
        if isinstance(self.stored, Dense):
            padding = 0 if self.stored.is_by_term else -self.n_terms % _VECTOR
            return self.n_scores, self.n_terms + padding
        padding = 0 if self.n_scores == 1 else -self.n_scores % OCTET
        return self.n_terms, self.n_scores + padding

    def _block_length(self) -> int:
        """Return as many rows as stay in cache, but enough for the products to be quick."""
        values_a_row = self.n_terms * self.is_dense + 2 * self.n_classes
        in_cache = _BLOCK_BYTES // (values_a_row * np.dtype(self.precision).itemsize)
        is_by_row = isinstance(self.stored, Dense) and not self.stored.is_by_term
        least = 128
        if self.n_scores < MANY_LINES and self.is_dense:
            least = 16 if is_by_row else max(32, least * _WIDE // max(self.n_terms, _WIDE))
        return _power_of_two_up_to(min(max(in_cache, least), _LONGEST_BLOCK))

    def by_term(self, length: int, n_unpacked: int = 0) -> Blocks:
        """Return blocks of at least this length that are held term by term, however wide X is."""
        if isinstance(self.stored, Sparse):
            return Blocks(self.stored, length, n_unpacked)
        if self.stored.is_by_term and self.blocks.length >= length:
            return self.blocks
        return Blocks(self.stored._replace(is_by_term=True), length)

    def loss_gradient(self, theta: Array) -> tuple[float, Array]:
        """Return the loss, summed over the rows, and its gradient."""
        gradients = self.new_sums(self.count_parts())
        losses = np.zeros(len(gradients))
        self.run(softmax.gradient, len(gradients), self.arrange(theta), losses, gradients)
        return float(losses.sum()), self.add_parts(gradients, are_opposite=True)

    def probabilities(self, theta: Array, start: int, stop: int) -> Array:
        """Return those of some rows, as (rows, K). A score that is not finite makes NaN."""
        out = np.empty((stop - start, self.n_classes))
        theta = self.arrange(theta)
        for first, last in batches(len(out), CALL_WORK / self.row_work):
            task = self.task(self.blocks, start + first, start + last)
            softmax.h_theta(self.stored, task, theta, out[first:last])
        return out

    def arrange(self, theta: Array) -> Array:
        """Return a (terms, K) array as the products take it."""
        if self.n_scores < theta.shape[1]:
            theta = theta[:, 1:] - theta[:, :1]
        by_line = theta.T if self.is_dense else theta
        if by_line.shape == self._shape:
            return np.ascontiguousarray(by_line, self.precision)
        padded = self._aligned(np.empty, *self._shape)
        padded[:, by_line.shape[1] :] = 0
        padded[:, : by_line.shape[1]] = by_line
        return padded

    def new_sums(self, n_parts: int) -> Array:
        """Return zeros for each part, arranged like theta."""
        if self.is_dense:
            return np.zeros((n_parts, *self._shape), self.precision)
        return self._aligned(np.zeros, n_parts, *self._shape)

    def add_parts(self, sums: Array, are_opposite: bool = False) -> Array:
        """Return the sum of the parts as (terms, K). One score's serves both classes."""
        total = sums[0] if len(sums) == 1 else algebra.add_rows(sums)
        total = total[:, : self.n_terms].T if self.is_dense else total[:, : self.n_scores]
        if self.n_scores == self.n_classes:
            return np.ascontiguousarray(total)
        both = np.empty((self.n_terms, 2), total.dtype)
        both[:, 1:] = total
        both[:, :1] = -total if are_opposite else total
        return both

    def threads(self, more_work: float = 0.0) -> int:
        """Return how many threads to use, if each row takes this much beside the usual pass."""
        return thread_count(self.n_rows * (self.row_work + more_work))

    def count_parts(self, size: int = 0, more_work: float = 0.0) -> int:
        """Return how many parts to sum apart. Each has so many sums, or else as many as theta."""
        work = self.n_rows * (self.row_work + more_work)
        if work < _LEAST_WORK_TO_SPLIT or self.n_rows < 2 * self.blocks.length:
            return 1
        size = size or self.n_terms * self.n_scores
        affordable = max(_PARTS_BYTES, self._n_bytes // 16) // (8 * size + 1)
        most = min(_MAX_PARTS, self.n_rows // _PART_ROWS, affordable)
        if isinstance(self.stored, Dense):
            return _power_of_two_up_to(max(2, most))
        # Clearing and adding a part costs as much as a pass over one stored value a column.
        values_a_column = len(self.stored.values) // (self.stored.n_columns + 1)
        for_threads = min(self.threads(more_work), max(2, values_a_column // 4))
        for_accuracy = _power_of_two_up_to(max(1, min(most, values_a_column // 32)))
        return max(for_threads, for_accuracy)

    def longest_sum(self, n_parts: int) -> int:
        """Return about the most additions behind one sum. Rounding error grows with that."""
        rows_a_part = self.n_rows // n_parts
        if isinstance(self.stored, Sparse):
            return rows_a_part
        return rows_a_part // (self.blocks.length if self.stored.is_by_term else 4)

    def run(
        self,
        kernel: Kernel,
        n_parts: int,
        *args: Any,
        more_work: float = 0.0,
        blocks: Blocks | None = None,
    ) -> None:
        """Call a kernel over all the rows. `args` follow its X and its `Task`."""
        blocks = blocks or self.blocks
        n_threads = 1 if n_parts == 1 else min(self.threads(more_work), n_parts)
        rows_a_call = max(CALL_WORK / (self.row_work + more_work), blocks.length * n_parts)
        if n_parts == 1 and blocks is self.blocks and rows_a_call >= self.n_rows:
            # A small pass is quicker than making its task, so that is kept. It is taken out
            # meanwhile, because threads may share these passes.
            task = vars(self).pop("_small_task", None) or self.task(blocks, 0, self.n_rows)
            kernel(blocks.X, task, *args)
            self._small_task = task
            return
        for start, stop in batches(self.n_rows, rows_a_call):
            task = self.task(blocks, start, stop, n_parts, n_threads)
            kernel(blocks.X, task, *args, n_threads=n_threads)

    def task(
        self, blocks: Blocks, start: int, stop: int, n_parts: int = 1, n_threads: int = 1
    ) -> Task:
        n_rows = min(blocks.length, stop - start)
        n_lines = N_VECTORS + len(self._targets) + N_GRIDS * self.n_classes
        terms = self.scratch(n_threads, *self._terms_shape(blocks, n_rows))
        if isinstance(blocks.X, Dense):  # the column of ones, and any zeros after it
            by_term = terms if blocks.X.is_by_term else terms.swapaxes(1, 2)
            by_term[:, len(blocks.X.shift) : self.n_terms] = 1
            by_term[:, self.n_terms : self._shape[1]] = 0
        return Task(
            start=start,
            stop=stop,
            n_parts=n_parts,
            block_length=blocks.length,
            n_classes=self.n_classes,
            targets=self._targets,
            weights=self._weights,
            offset=self._offset,
            lines=self.scratch(n_threads, n_lines, n_rows),
            terms=terms,
            one_row=np.zeros((n_threads, self.n_classes + CACHE_LINE), self.precision),
        )

    def _terms_shape(self, blocks: Blocks, n_rows: int) -> tuple[int, int]:
        if isinstance(blocks.X, Sparse):
            return blocks.n_unpacked, n_rows
        width = self._shape[1]
        return (width, n_rows) if blocks.X.is_by_term else (n_rows, width)

    def scratch(self, n_threads: int, n_lines: int, length: int) -> Array:
        """Return lines of at least this length, each of which starts on a line of the cache.

        They are an odd number of those apart, or else they would evict each other.
        """
        a_cache_line = CACHE_LINE // (4 if self.precision is np.float32 else 8)
        stride = (-(-length // a_cache_line) | 1) * a_cache_line
        return self._aligned(np.empty, n_threads, n_lines, stride)

    def _aligned(self, new: Callable[..., Array], *shape: int) -> Array:
        """Return an array that starts on a line of the cache."""
        size = math.prod(shape)
        flat = new(size + CACHE_LINE, self.precision)
        first = -flat.ctypes.data % CACHE_LINE // flat.itemsize
        return flat[first : first + size].reshape(shape)


def _power_of_two_up_to(limit: int) -> int:
    return 1 << (int(limit).bit_length() - 1)


def _dense(X: Array, basis: Basis) -> Dense:
    is_transposed = not X.flags.c_contiguous
    return Dense(
        values=given(X.T if is_transposed else X),
        is_transposed=is_transposed,
        shift=basis.shift.astype(basis.precision),
        scale=basis.scale.astype(basis.precision),
        has_intercept=bool(basis.has_intercept),
        is_by_term=is_transposed or basis.n_terms <= _NARROW,
    )


def _sparse(X: Matrix, basis: Basis) -> Sparse:
    n_columns = X.shape[1]
    if n_columns >= 2**31:
        raise ValueError(
            f"X uses {n_columns:,} columns, and the limit is 2,147,483,647. Drop some."
        )
    indices = given(np.ascontiguousarray(X.indices, np.int32).view(np.uint32))
    values = np.ascontiguousarray(X.data)
    if values.dtype != basis.precision or basis.shift.any() or (basis.scale != 1).any():
        stored = given(values)
        values = np.empty(len(stored), basis.precision)
        centre_and_scale(stored, indices, basis.shift.copy(), basis.scale.copy(), values)
    return Sparse(
        values=given(values),
        indices=indices,
        indptr=X.indptr.astype(np.uintp),
        n_columns=int(n_columns),
        has_intercept=bool(basis.has_intercept),
    )


def given(array: Array) -> Array:
    """Return a read-only view, so that writable and read-only arrays share their machine code."""
    view = array.view()
    view.flags.writeable = False
    return view
