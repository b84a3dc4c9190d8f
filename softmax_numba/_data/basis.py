"""A dense or CSR matrix in the form the kernels take, and the passes that need no labels."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._core import softmax
from .._core.storage import workspace_size
from .._machine.simd import VECTOR_BYTES
from .._machine.threads import thread_count
from .._types import Array, Matrix

# Multiply-adds in one kernel call. Python sees Ctrl-C only between calls.
CALL_WORK = 4e9
# Costs in multiply-adds of a dense product: one class's softmax, and one stored sparse value.
_SOFTMAX_COST, _SPARSE_COST = 50, 12
_UNPACK_COST = 10  # centring and transposing a dense value, in classes


class Basis(NamedTuple):
    """The terms a model is linear in: (column - shift) * scale, then maybe a column of ones.

    The arrays are padded for the kernels, and their type is the precision of the arithmetic.
    """

    shift: Array
    scale: Array
    n_columns: int
    n_terms: int

    @classmethod
    def of(cls, shift: Array, scale: Array, intercept: bool, dtype: Any = np.float64) -> Self:
        d, lanes = len(shift), VECTOR_BYTES // np.dtype(dtype).itemsize
        padded = np.zeros((2, (d // lanes + 1) * lanes), dtype)
        padded[0, :d], padded[1, :d] = shift, scale
        if intercept:
            padded[:, d] = -1, 1
        return cls(padded[0], padded[1], d, d + intercept)

    @classmethod
    def plain(cls, n_columns: int, intercept: bool, dtype: Any = np.float64) -> Self:
        return cls.of(np.zeros(n_columns), np.ones(n_columns), intercept, dtype)

    def select(self, columns: Any, dtype: Any = np.float64) -> Self:
        shift, scale = self.shift[: self.n_columns], self.scale[: self.n_columns]
        return self.of(shift[columns], scale[columns], self.n_terms > self.n_columns, dtype)

    def terms(self, X: Matrix) -> Array:
        """The terms of a few rows, as a dense float64 array."""
        values = np.zeros((X.shape[0], self.n_terms))
        values[:, : self.n_columns] = X if isinstance(X, np.ndarray) else X.toarray()
        return (values - self.shift[: self.n_terms]) * self.scale[: self.n_terms]


def for_kernels(X: Matrix, basis: Basis) -> tuple[Any, ...]:
    if not isinstance(X, np.ndarray):
        return basis.shift, basis.scale, X.data, X.indices, X.indptr, X.shape[1]
    if X.flags.c_contiguous:
        return basis.shift, basis.scale, X, False
    return basis.shift, basis.scale, X.T, True


def row_work(X: Matrix, n_classes: int) -> float:
    """Multiply-adds, or their equivalent in time, for one row of a pass."""
    if isinstance(X, np.ndarray):
        products = 2 * X.shape[1] * (n_classes + _UNPACK_COST)
    else:
        products = 2 * X.nnz / max(X.shape[0], 1) * (n_classes + 4) * _SPARSE_COST
    return products + (n_classes + 4) * _SOFTMAX_COST


def predict(X: Matrix, basis: Basis, theta: Array, kind: int) -> Array | None:
    """One of `softmax.predict`'s results for every row, or None if a score is not finite."""
    n, K = X.shape[0], theta.shape[1]
    cost = row_work(X, K)
    n_threads = thread_count(n * cost)
    out = np.empty((n, K))
    work = np.empty((n_threads, softmax.scores_size(K) + workspace_size(K)), theta.dtype)
    matrix, step = for_kernels(X, basis), int(CALL_WORK / cost) + 1
    for start in range(0, n, step):
        stop = min(start + step, n)
        if not softmax.predict(matrix, theta, kind, start, stop, out, work, n_threads=n_threads):
            return None
    return out
