"""Arrays and SciPy matrices as the kernels need them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.batches import batches
from ..errors import DROP_OR_FILL, RowError
from ..types import Matrix
from .arguments import as_floats, is_sparse


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """Shares X's memory whenever it can. Values are not yet checked to be finite."""
    if type(X) is not np.ndarray or X.dtype != np.float64:
        X = X if is_sparse(X) else as_floats(name, X)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must have rows and columns, but its shape is {X.shape}. For one row use "
            "reshape(1, -1) or iloc[[i]]; for one column use reshape(-1, 1) or to_frame()."
        )
    if not isinstance(X, np.ndarray):
        return _as_csr(X, name)
    flags = X.flags
    return X if flags.forc and flags.aligned else np.array(X, order="C")


def _as_csr(X: Any, name: str) -> Matrix:
    from scipy import sparse

    try:
        # SciPy converts without checking indices, and its checks modify: check a new wrapper.
        if X.format == "coo":
            X = sparse.coo_array((X.data, (X.row, X.col)), shape=X.shape)
        X = X if X.format in ("csr", "csc", "bsr") else X.tocsr()
        parts = [np.require(part, None, ["C", "A"]) for part in (X.data, X.indices, X.indptr)]
        X = type(X)(tuple(parts), shape=X.shape)
        X.check_format(full_check=True)
        if (X.indptr[1:] < X.indptr[:-1]).any():
            raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}. Rebuild it.") from error
    X = sparse.csr_array(X)
    X.data = as_floats(name, X.data)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def some_columns(X: Matrix, columns: Any) -> Matrix:
    """X[:, columns] for sorted columns, at a cost that does not grow with a sparse X's width."""
    if isinstance(X, np.ndarray):
        return X.take(columns, axis=1) if X.flags.c_contiguous else as_matrix(X[:, columns])
    if X.nnz > X.shape[1]:  # SciPy's way is faster, but builds a table as wide as X
        return X[:, columns]
    places = np.searchsorted(columns, X.indices).astype(X.indices.dtype)
    is_kept = np.append(columns, -1)[places] == X.indices
    starts = np.append(0, is_kept.cumsum())[X.indptr].astype(X.indptr.dtype)
    return type(X)((X.data[is_kept], places[is_kept], starts), shape=(X.shape[0], len(columns)))


def find_not_finite(X: Matrix) -> tuple[int, int] | None:
    """The row and column of the first value that is not finite."""
    values = X if isinstance(X, np.ndarray) else X.data[:, None]
    for start, stop in batches(len(values), 1e6 / max(values.shape[1], 1)):
        is_finite = np.isfinite(values[start:stop])
        if not is_finite.all():
            row, column = np.argwhere(~is_finite)[0] + (start, 0)
            if values is not X:
                row, column = np.searchsorted(X.indptr, row, side="right") - 1, X.indices[row]
            return int(row), int(column)
    return None


def require_finite(X: Matrix, names: Sequence[str] | None = None, first_row: int = 0) -> None:
    """Name the first value that is not finite. A pass has usually shown that there is one."""
    if place := find_not_finite(X):
        row, column = place
        is_gap = np.isnan(X[place])
        fault = "a missing value (NaN)" if is_gap else "an infinite value"
        where = f", column {repr(names[column]) if names else column}"
        raise RowError(f"X has {fault} in row", first_row + row, where, DROP_OR_FILL, is_gap)
