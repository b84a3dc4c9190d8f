"""Arrays and SciPy matrices as the kernels need them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.batches import batches
from ..errors import DROP_OR_FILL, RowError, listing
from ..types import Matrix
from .arguments import as_floats, is_sparse

_VALUES_AT_ONCE = 1 << 20


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """X as a contiguous array or a CSR array, of floats that are not yet checked to be finite.

    It shares X's memory whenever it can.
    """
    if not is_sparse(X):
        X = as_floats(name, X)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must have rows and columns, but its shape is {X.shape}. For one row use "
            "reshape(1, -1) or iloc[[i]]; for one column use reshape(-1, 1) or to_frame()."
        )
    if not isinstance(X, np.ndarray):
        return _as_csr(X, name)
    return X if X.flags.forc and X.flags.aligned else np.array(X, order="C")


def _as_csr(X: Any, name: str) -> Matrix:
    """Any sparse matrix as a CSR array of floats, with sorted indices and no duplicates."""
    from scipy import sparse

    try:
        X = sparse.csr_array(_with_checked_indices(X))
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}. Rebuild it.") from error
    X.data = as_floats(name, X.data)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _with_checked_indices(X: Any) -> Any:
    """Return a new wrapper of X's arrays, having checked that no index is out of bounds.

    SciPy converts without checking, and its checks would modify the user's own object.
    """
    from scipy import sparse

    if X.format == "coo":
        X = sparse.coo_array((X.data, (X.row, X.col)), shape=X.shape)
    if X.format not in ("csr", "csc", "bsr"):
        X = X.tocsr()
    parts = [np.require(part, None, ["C", "A"]) for part in (X.data, X.indices, X.indptr)]
    X = type(X)(tuple(parts), shape=X.shape)
    X.check_format(full_check=True)
    if (X.indptr[1:] < X.indptr[:-1]).any():
        raise ValueError("indptr must not decrease")
    return X


def some_columns(X: Matrix, columns: Any) -> Matrix:
    """X[:, columns] for sorted columns, at a cost that does not grow with a sparse X's width."""
    if isinstance(X, np.ndarray):
        return X.take(columns, axis=1) if X.flags.c_contiguous else as_matrix(X[:, columns])
    if X.nnz > X.shape[1]:  # SciPy's way is faster, but builds a table as wide as X
        return X[:, columns]
    places = np.searchsorted(columns, X.indices).astype(X.indices.dtype)
    is_kept = np.append(columns, -1)[places] == X.indices  # a place may be past the last column
    n_kept_before = np.append(0, is_kept.cumsum())
    row_starts = n_kept_before[X.indptr].astype(X.indptr.dtype)
    parts = X.data[is_kept], places[is_kept], row_starts
    return type(X)(parts, shape=(X.shape[0], len(columns)))


def rows_of_entries(X: Matrix, entries: Any) -> Any:
    """The row that each of these positions in a CSR array's `data` belongs to."""
    return np.searchsorted(X.indptr, entries, side="right") - 1


def find_not_finite(X: Matrix) -> tuple[int, int] | None:
    """The row and column of the first value that is not finite, if there is one."""
    if not isinstance(X, np.ndarray):
        place = find_not_finite(X.data[:, None])
        if place is None:
            return None
        entry = place[0]
        return int(rows_of_entries(X, entry)), int(X.indices[entry])
    for start, stop in batches(len(X), _VALUES_AT_ONCE / max(X.shape[1], 1)):
        is_finite = np.isfinite(X[start:stop])
        if not is_finite.all():
            row, column = np.argwhere(~is_finite)[0]
            return int(start + row), int(column)
    return None


def require_finite(X: Matrix, names: Sequence[str] | None = None, first_row: int = 0) -> None:
    """Name the first value that is not finite. A pass has usually shown that there is one."""
    place = find_not_finite(X)
    if place is None:
        return
    row, column = place
    is_gap = np.isnan(X[place])
    fault = "a missing value (NaN)" if is_gap else "an infinite value"
    label = repr(names[column]) if names else column
    where = f", column {label}"
    others = [] if is_gap else [j for j in _infinite_columns(X) if j != column]
    if others:
        labels = [names[j] for j in others] if names else others
        where += f", and others in columns {listing(labels, 100)}"
    raise RowError(f"X has {fault} in row", first_row + row, where, DROP_OR_FILL, is_gap)


def _infinite_columns(X: Matrix) -> list[int]:
    if not isinstance(X, np.ndarray):
        return np.unique(X.indices[np.isinf(X.data)]).tolist()
    return np.flatnonzero(np.isinf(np.fmax.reduce(X)) | np.isinf(np.fmin.reduce(X))).tolist()
