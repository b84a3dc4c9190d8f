"""What kind of object a user passed, and any that is not a table as an array of numbers.

A function that can refuse a value takes the argument's name, for its error.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np

from ..errors import DROP_OR_FILL, RowError, listing
from ..jit.threads import batches
from ..types import Array, Matrix

_VALUES_AT_ONCE = 1 << 20


def is_instance(value: Any, package: str, *kinds: str) -> bool:
    """isinstance, without importing a package for users who have not."""
    module = sys.modules.get(package)
    return module is not None and isinstance(value, attrgetter(*kinds)(module))


def is_pandas(value: Any, *kinds: str) -> bool:
    return is_instance(value, "pandas", *kinds)


def is_sparse(value: Any) -> bool:
    return is_instance(value, "scipy.sparse", "sparray", "spmatrix")


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(value, "to_delayed")


def is_categorical(values: Any) -> bool:
    return is_pandas(getattr(values, "dtype", None), "CategoricalDtype")


def is_blank(values: Array) -> Array:
    """Which values are text with nothing but spaces. Arrow and Stata give a gap in text so."""
    if values.dtype.kind not in "OSU":
        return np.zeros(len(values), bool)
    return np.array([isinstance(v, str | bytes) and not v.strip() for v in values.tolist()], bool)


def blank_cells(cells: Any) -> Array:
    """Return which of a column's cells are blank text."""
    import pandas as pd

    if cells.dtype.kind not in "OSU":
        return np.zeros(len(cells), bool)
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, NotImplementedError):  # such as lists, which are refused when they are read
        return np.zeros(len(cells), bool)
    is_blank_by_code = np.append(is_blank(np.asarray(distinct)), False)  # a missing cell's is -1
    return is_blank_by_code[codes]


def positions_in(known: Iterable[Any], wanted: Iterable[Any]) -> Array:
    """Where each wanted value is among the known, or -1."""
    places = {value: place for place, value in enumerate(known)}
    return np.array([places.get(value, -1) for value in wanted], np.intp)


def refuse_unmade_table(name: str, value: Any) -> None:
    """Say how to make a table of a query, or of records, which NumPy would take for objects."""
    if is_instance(value, "polars", "LazyFrame"):
        raise ValueError(f"{name} is a LazyFrame. Pass `{name}.collect()`.")
    if isinstance(value, Mapping) and not is_sparse(value):  # SciPy's DOK format is a dict
        has_columns = any(np.ndim(each) for each in value.values())
        rows = name if has_columns else f"[{name}]"
        raise ValueError(f"{name} is a dict. Pass `pandas.DataFrame({rows})`.")
    is_list = isinstance(value, list | tuple) and len(value) > 0
    is_structured = isinstance(value, np.ndarray) and value.dtype.names
    if is_structured or (is_list and isinstance(value[0], Mapping)):
        raise ValueError(f"{name} holds records. Pass `pandas.DataFrame({name})`.")


def as_array(name: str, value: Any) -> Array:
    """np.asarray, except where that would drop a mask, gather a Dask collection or never end."""
    array = value if type(value) is np.ndarray else _converted(name, value)
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # such as bfloat16
        return array.astype(np.float32)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _converted(name: str, value: Any) -> Array:
    """Anything but a plain array as one, or an error that says how to convert it."""
    if isinstance(value, np.ma.MaskedArray):
        raise ValueError(
            f"{name} is a masked array, and its mask would be ignored. "
            "Drop or fill the masked entries, and pass a plain array."
        )
    if is_dask(value):
        raise ValueError(
            f"{name} is a Dask collection, which cannot be used here. "
            f"If it fits in memory, pass {name}.compute()."
        )
    refuse_unmade_table(name, value)
    refusal = f"{name} is of type {type(value).__name__}, which NumPy cannot read"
    is_readable = hasattr(value, "__array__") or isinstance(value, memoryview)
    if hasattr(value, "shape") and not is_readable:  # NumPy would take it apart row by row
        raise ValueError(f"{refusal}. Pass the array that it holds, such as an AnnData's .X.")
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        if not is_readable:
            raise ValueError(f"{name} must be rectangular: its rows differ in length.") from error
        raise ValueError(
            f"{refusal} ({error}). Convert it, such as by tensor.detach().float().cpu().numpy()."
        ) from error


def as_floats(name: str, value: Any) -> Array:
    """A float32 or float64 array, copied only if it is neither."""
    if is_instance(value, "polars", "Series") and value.dtype.is_integer():
        value = value.cast(float)  # NumPy has no integers of 128 bits
    array = as_array(name, value)
    kind = array.dtype.kind
    if kind == "O" and "pandas" in sys.modules:
        array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
    if kind in "biufO":
        is_narrow = kind == "f" and array.itemsize <= 4
        with suppress(TypeError, ValueError):
            return array.astype(np.float32 if is_narrow else np.float64, copy=False)
        with suppress(TypeError, ValueError):  # looking for blanks is slow, so it comes second
            is_gap = is_blank(array.ravel()).reshape(array.shape)
            return np.where(is_gap, np.nan, array).astype(float)
    raise ValueError(
        f"{name} must hold real numbers, not values of type {array.dtype}. Convert them. A table, "
        "such as a pandas.DataFrame, may hold text; numpy.stack makes a matrix of a column of "
        "vectors."
    )


def non_negative(name: str, value: Any, first_row: int = 0, nan_is_gap: bool = False) -> Array:
    """A new float64 array of finite numbers, none negative.

    `nan_is_gap` says that `missing="drop"` would have left out a row with NaN.
    """
    array = np.array(as_floats(name, value), dtype=float, ndmin=1)
    if array.size and not (array.min() >= 0 and array.max() < np.inf):
        place = np.argwhere(~((array >= 0) & (array < np.inf)))[0]
        wrong = array[tuple(place)]
        remedy = "Every value must be finite and not negative."
        row = first_row + place[0]
        is_gap = nan_is_gap and np.isnan(wrong)
        raise RowError(f"{name} is {wrong} at position", row, "", remedy, is_gap)
    return array


def require_length(name: str, array: Array, length: int, each: str = "row of X") -> None:
    if array.shape != (length,):
        raise ValueError(
            f"{name} must have one value for each {each} ({length:,}), "
            f"but its shape is {array.shape}."
        )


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
