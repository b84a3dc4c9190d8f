"""Puts a matrix and its basis in the form that kernels take."""

import numpy as np

from ..core.dense import Dense
from ..core.products import Stored
from ..core.sparse import Sparse
from ..types import Array, Matrix
from .basis import Basis
from .padding import aligned_zeros, padded


def as_stored(X: Matrix, basis: Basis | None) -> Stored:
    """Return X's terms in a basis. With none, they are its columns and then a column of ones."""
    if isinstance(X, np.ndarray):
        return _dense(X, Basis.plain(X.shape[1], True) if basis is None else basis)
    return _sparse(X, basis)


def _dense(X: Array, basis: Basis) -> Dense:
    n_rows, n_columns = X.shape
    row_stride = padded(n_columns + 1, basis.precision)
    shift, scale = aligned_zeros(2, row_stride, basis.precision)
    shift[:n_columns] = basis.shift
    scale[:n_columns] = basis.scale
    if basis.has_intercept:  # (0 - shift) * scale is then one
        shift[n_columns] = -1
        scale[n_columns] = 1
    is_by_row = X.flags.c_contiguous
    return Dense(
        shift=shift,
        scale=scale,
        row_stride=row_stride,
        values=X if is_by_row else X.T,
        item_size=X.itemsize,
        n_columns=n_columns,
        column_stride=0 if is_by_row else n_rows,
        row_bytes=n_columns * X.itemsize if is_by_row else 0,
    )


def _sparse(X: Matrix, basis: Basis | None) -> Sparse:
    n_columns = X.shape[1]
    if n_columns >= 2**31:
        raise ValueError(
            f"X uses {n_columns:,} columns, and the limit is 2,147,483,647. Drop some."
        )
    precision = np.float64 if basis is None else basis.precision
    values = X.data
    if basis is not None and basis.shift.any():
        values = values - basis.shift[X.indices]
    if basis is not None and (basis.scale != 1).any():
        values = values * basis.scale.take(X.indices)
    return Sparse(
        values=values.astype(precision, copy=False),
        indices=X.indices.astype(np.int32, copy=False),
        indptr=X.indptr.astype(np.intp),
        n_values=len(values),
        n_columns=n_columns,
        row_stride=padded(n_columns + 1, precision),
    )
