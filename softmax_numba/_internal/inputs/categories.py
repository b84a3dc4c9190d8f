"""Numbers the distinct values of a label for each row: y, groups, folds, clusters or strata."""

from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import DROP_OR_FILL, RowError, listing
from ..types import Array
from .arguments import as_array, is_blank, is_pandas, is_sparse, require_length
from .arrays import as_matrix
from .frames import as_column, as_frame


def as_indexable(name: str, values: Any) -> Any:
    """An array, a CSR array or a pandas object, whose values are not yet checked."""
    if is_sparse(values):
        return as_matrix(values, name)
    if not isinstance(values, np.ndarray):
        values = as_column(as_frame(values))
    if is_pandas(values, "Series", "DataFrame", "Index", "api.extensions.ExtensionArray"):
        return values
    return _as_labels(name, values)


def _as_labels(name: str, values: Any) -> Array:
    """An array in which each value keeps its type."""
    array = as_array(name, values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        objects = np.asarray(values, dtype=object)  # NumPy turns a stray 1 or NaN into text
        is_all_text = all(isinstance(value, str | bytes) for value in objects.flat)
        return array if is_all_text else objects
    if array.dtype.kind == "f" and isinstance(values, list | tuple) and array.ndim == 1:
        present = compress(values, ~np.isnan(array))
        if all(isinstance(value, Integral) for value in present):  # a NaN made them all floats
            return np.array(values, object)
    return array.astype(object) if array.dtype.kind == "T" else array  # NumPy 2's StringDType


def factorise(name: str, values: Any, n_rows: int, first_row: int = 0) -> tuple[Array, Array]:
    """The distinct values, sorted or in a categorical's order, and each row's position in them."""
    values = as_column(values)
    if is_categorical(values):
        categorical = getattr(values, "array", values)
        require_length(name, categorical.codes, n_rows)
        require_present(name, categorical.codes < 0, first_row)
        return categorical.categories.to_numpy(copy=True), categorical.codes.astype(np.intp)
    array = _as_labels(name, values)
    require_length(name, array, n_rows)
    if array.dtype.kind == "O":
        return _factorise_objects(name, array, first_row)
    if array.dtype.kind in "fcmM":
        require_present(name, ~np.isfinite(array), first_row)
    if array.dtype.kind == "i" and n_rows and array.min() >= 0 and array.max() <= n_rows:
        is_present = np.bincount(array) > 0  # much faster than sorting
        ranks = is_present.cumsum() - 1
        return np.flatnonzero(is_present).astype(array.dtype), ranks[array]
    distinct = np.unique(array)
    return distinct, np.searchsorted(distinct, array)


def _factorise_objects(name: str, array: Array, first_row: int) -> tuple[Array, Array]:
    import pandas as pd

    try:
        codes, distinct = pd.factorize(array)
        order = np.argsort(distinct)
    except TypeError as error:
        kinds = listing(sorted({type(value).__name__ for value in array}))
        raise ValueError(
            f"{name} holds values that cannot be sorted, of types {kinds}. Convert them to one "
            "type of number or text."
        ) from error
    require_present(name, codes < 0, first_row)
    return distinct[order], np.argsort(order)[codes]


def require_present(name: str, is_missing: Array, first_row: int = 0) -> None:
    if is_missing.any():
        row = first_row + is_missing.argmax()
        fault = f"{name} has a missing or infinite value in row"
        raise RowError(fault, row, "", DROP_OR_FILL, is_gap=True)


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


def factorise_labels(
    name: str, values: Any, n_rows: int, first_row: int = 0
) -> tuple[Array, Array]:
    """`factorise`, where blank text is a missing value too."""
    distinct, codes = factorise(name, values, n_rows, first_row)
    blanks = is_blank(distinct)
    if blanks.any() and blanks[codes].any():  # a category may have no rows
        row = first_row + blanks[codes].argmax()
        fault = f"{name} has a missing value (blank text) in row"
        raise RowError(fault, row, "", DROP_OR_FILL, is_gap=True)
    return distinct, codes


def is_categorical(values: Any) -> bool:
    return getattr(getattr(values, "dtype", None), "name", "") == "category"
