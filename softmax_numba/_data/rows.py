"""Labelled rows in memory, and the sums over them that the solvers need."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from .._core import grams, softmax
from .._core.storage import workspace_size
from .._machine.simd import MAX_LANES
from .._machine.threads import thread_count
from .._types import Array, Matrix
from .basis import CALL_WORK, Basis, for_kernels, predict, row_work
from .batches import batches
from .targets import Targets

T = TypeVar("T")

# A dense sum is split by the problem's size alone, so any thread count gives the same bits.
_MAX_PARTS = 128
_MIN_PART_ROWS, _MIN_WIDE_PART_ROWS = 512, 128
_WIDE = 2048  # columns; a few such rows are worth a thread
_PARTS_BYTES = 32 << 20  # all parts' sums together, unless an eighth of X is more
_SLAB_VALUES = 1 << 19
_CURVATURE_VALUES = 1 << 23  # rows x classes held at once for sampling


def add(left: Any, right: Any) -> Any:
    """The sum of two results, which may be tuples."""
    return tuple(map(operator.add, left, right)) if type(left) is tuple else left + right


class Slab(NamedTuple):
    terms: Array  # (rows, terms)
    scores: Array  # (rows, K)
    targets: Array  # (rows, K)
    weights: Array


class Data(Protocol):
    """All that the layers above know of where rows live."""

    def total(self, job: Callable[..., T], *args: Any, combine: Callable[[T, T], T] = add) -> T:
        """Combine `job(rows, *args)` over every in-memory piece, in a fixed order."""

    def columns(self, columns: Array) -> "Data":
        """The same rows with only these columns."""

    def map(self, change: Callable[..., "Rows"], *args: Any) -> "Data":
        """The data with each in-memory piece replaced by `change(rows, *args)`."""


@dataclass
class Rows:
    X: Matrix
    targets: Targets
    weights: Array
    first_row: int = 0  # where these rows start in the user's data, for error messages
    offset: Array | None = None  # (n, K), C-ordered float64: a known part of the scores

    def total(self, job: Callable[..., T], *args: Any, combine: Callable[[T, T], T] = add) -> T:
        return job(self, *args)

    def columns(self, columns: Array) -> Self:
        return replace(self, X=_contiguous(self.X[:, columns]))

    def map(self, change: Callable[..., "Rows"], *args: Any) -> "Rows":
        return change(self, *args)

    def take(self, rows: Any) -> Self:
        X, offset = _contiguous(self.X[rows]), None if self.offset is None else self.offset[rows]
        return type(self)(X, self.targets.take(rows), self.weights[rows], offset=offset)

    def slabs(self, basis: Basis, theta: Array, width: int) -> Iterator["Slab"]:
        """The rows a few at a time, for NumPy sums that need `width` values a row."""
        for start, stop in batches(len(self.weights), _SLAB_VALUES / width):
            part = self.take(slice(start, stop))
            terms = basis.terms(part.X)
            scores = terms @ theta if part.offset is None else terms @ theta + part.offset
            yield Slab(terms, scores, part.targets.probabilities(), part.weights)

    def loss_gradient(self, basis: Basis, theta: Array) -> tuple[float, Array]:
        loss, (gradient,) = self._term_sums(softmax.GRADIENT, basis, theta, 1)
        return loss, gradient

    def moments(self, basis: Basis, theta: Array) -> Array:
        """Sums of h x and of h x^2, (2, terms, K), where h = weight * p * (1 - p)."""
        return self._term_sums(softmax.MOMENTS, basis, theta, 2)[1]

    def pair_grams(self, basis: Basis, theta: Array) -> Array:
        """Sums of weight * p_k p_c x x^T for classes c < k: (terms, pairs, terms), lower halves."""
        (d, K), line = theta.shape, len(basis.shift)
        n_pairs = K * (K - 1) // 2
        _, sums = self._sweep(softmax.HESSIAN, basis, theta, d * n_pairs * line)
        return sums.reshape(d, n_pairs, line)[:, :, :d]

    def class_grams(self, basis: Basis, theta: Array, rates: Array) -> Array:
        """Estimates of the sums of h x x^T: (K, terms, padded terms), lower halves.

        Class k samples each row with chance rates[k] * h * |x|^2.
        """
        (d, K), n, line = theta.shape, len(self.weights), len(basis.shift)
        dtype, matrix = basis.shift.dtype, for_kernels(self.X, basis)
        norms = predict(self.X, basis, np.ones((d, 1), dtype), softmax.SCORES_OF_SQUARES)
        assert norms is not None
        out, cost = np.zeros((K, d, line)), row_work(self.X, K)
        for start, stop in batches(n, min(_CURVATURE_VALUES / K, CALL_WORK / cost)):
            n_threads = thread_count((stop - start) * cost)
            h = np.empty((K, stop - start))
            inputs = self._inputs(basis, theta, softmax.CURVATURE)
            outputs = np.zeros(n_threads), h, workspace(n_threads, basis, K, softmax.CURVATURE)
            softmax.sweep(*inputs, start, stop, *outputs, n_threads=n_threads)
            sizes = norms[start:stop, 0]
            class_work = (
                stop - start + min(np.mean(rates * (h @ sizes)), stop - start) * d * line / 2
            )
            n_threads = thread_count(K * class_work)
            for first, last in batches(K, n_threads * max(1, CALL_WORK // class_work)):
                work = np.empty((last - first, grams.gram_workspace_size(line)), dtype)
                sample = h[first:last], sizes, rates[first:last], out[first:last], work
                grams.add_sampled_grams(matrix, start, *sample, n_threads=n_threads)
        return out

    def _term_sums(self, job: int, basis: Basis, theta: Array, count: int) -> tuple[float, Array]:
        """The loss, and `count` sums shaped like theta."""
        (d, K), line = theta.shape, len(basis.shift)
        if isinstance(self.X, np.ndarray):
            loss, sums = self._sweep(job, basis, theta, count * K * line)
            return loss, sums.reshape(count, K, line)[:, :, :d].transpose(0, 2, 1).copy()
        # A sparse pass waits on memory, so its parts are no wider than its arithmetic.
        size = count * (d * K + MAX_LANES)
        loss, sums = self._sweep(job, basis, theta, size, basis.shift.dtype)
        return loss, sums.reshape(count, -1)[:, : d * K].reshape(count, d, K)

    def _inputs(self, basis: Basis, theta: Array, job: int) -> tuple[Any, ...]:
        theta = np.ascontiguousarray(theta, basis.shift.dtype)
        return for_kernels(self.X, basis), theta, self.targets.values, self.weights, job

    def _sweep(
        self, job: int, basis: Basis, theta: Array, size: int, dtype: Any = float
    ) -> tuple[float, Array]:
        n, K = len(self.weights), theta.shape[1]
        cost = row_work(self.X, K) + (size / 2 if job == softmax.HESSIAN else 0)
        n_threads = thread_count(n * cost)
        n_parts = self._count_parts(size + softmax.scores_size(K), n_threads)
        losses, out = np.zeros(n_parts), np.zeros((n_parts, size), dtype)
        inputs, work = self._inputs(basis, theta, job), workspace(n_parts, basis, K, job)
        step = max(int(CALL_WORK / cost), 64 * n_parts)
        for start in range(0, n, step):
            stop = min(start + step, n)
            softmax.sweep(
                *inputs, start, stop, losses, out, work, n_threads=min(n_threads, n_parts)
            )
        for part in out[1:]:
            out[0] += part
        return sum(losses.tolist()), out[0].astype(float, copy=n_parts > 1)

    def _count_parts(self, size: int, n_threads: int) -> int:
        n, d = self.X.shape
        fewest = _MIN_WIDE_PART_ROWS if d >= _WIDE else _MIN_PART_ROWS
        if n < 2 * fewest:
            return 1
        if isinstance(self.X, np.ndarray):
            affordable = max(_PARTS_BYTES, self.X.nbytes // 8) // (8 * size)
            most = max(2, min(_MAX_PARTS, n // fewest, affordable))
            return 1 << (most.bit_length() - 1)
        # Clearing and adding a part costs as much as a pass over one value a column.
        return min(n_threads, max(2, self.X.nnz // (4 * d + 1)))


def workspace(n_parts: int, basis: Basis, n_classes: int, job: int) -> Array:
    size = workspace_size(n_classes)
    if job == softmax.HESSIAN:
        size = max(size, grams.gram_workspace_size(len(basis.shift)))
    return np.empty((n_parts, softmax.scores_size(n_classes) + size), basis.shift.dtype)


def _contiguous(X: Matrix) -> Matrix:
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) and not X.flags.forc else X
