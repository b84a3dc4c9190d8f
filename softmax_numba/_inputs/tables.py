"""A table's values as a matrix."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from .._errors import listing
from .._types import Array, Matrix, Unseen
from .arguments import is_pandas, positions_in
from .arrays import as_matrix
from .columns import NUMBER_KINDS, Column, kind_of, require_unique
from .frames import as_column


def encode_table(table: Any, columns: Sequence[Column], first_row: int, unseen: Unseen) -> Matrix:
    """Dense if the factors are narrow and no column is sparse, else CSR."""
    table, n = _select(table, [column.name for column in columns]), len(table)
    types, widths = table.dtypes.tolist(), [column.width for column in columns]
    numeric = {t for c, t in zip(columns, types, strict=True) if c.levels is None}
    is_narrow = {getattr(t, "numpy_dtype", t).type is np.float32 for t in numeric if t.kind != "b"}
    dtype = np.float32 if is_narrow == {True} else np.float64
    is_plain = all(isinstance(t, np.dtype) and t.kind in "biuf" for t in numeric)
    if is_plain and all(column.levels is None for column in columns):
        return as_matrix(table.to_numpy(dtype))  # a view, if the table is one block
    from pandas import SparseDtype
    from scipy import sparse

    is_sparse = np.array([_is_sparse(table, *pair) for pair in zip(columns, types, strict=True)])
    if is_sparse.any():
        rest = encode_table(table, list(compress(columns, ~is_sparse)), first_row, unseen)
        stored = table.loc[:, is_sparse].astype(SparseDtype(dtype, 0)).sparse.to_coo()
        features = np.argsort(np.repeat(is_sparse, widths), kind="stable")
        return as_matrix(sparse.hstack([rest, stored], "csr", dtype)[:, np.argsort(features)])
    starts = np.cumsum([0, *widths])
    is_dense = starts[-1] <= 2 * len(columns) + 16
    values = np.zeros((n, starts[-1] if is_dense else len(columns)), dtype, order="F")
    index_type = np.int32 if values.size < 2**31 else np.int64
    indices = np.empty((0 if is_dense else n, len(columns)), index_type)
    for position, column in enumerate(columns):
        series, features = as_column(table.iloc[:, position]), starts[position]
        if column.levels is None:
            numbers = _numbers(column, series)
        else:
            codes = _codes(column, series, first_row, unseen)
            numbers, features = codes >= 0, features + codes.clip(0)
        if not is_dense:
            values[:, position], indices[:, position] = numbers, features
        else:
            values[slice(None) if column.levels is None else np.arange(n), features] = numbers
    if is_dense:
        return values
    pointers = np.arange(n + 1, dtype=index_type) * len(columns)
    return sparse.csr_array((values.ravel(), indices.ravel(), pointers), shape=(n, starts[-1]))


def _select(table: Any, names: list[Any]) -> Any:
    present = table.columns.tolist()
    if present == names:
        return table
    places, wanted = positions_in(present, names), set(names)
    if missing := list(compress(names, places < 0)):
        raise ValueError(f"X lacks columns that the model needs: {listing(missing)}. Add them.")
    require_unique([name for name in present if name in wanted])
    return table.iloc[:, places]


def _is_sparse(table: Any, column: Column, dtype: Any) -> bool:
    """Whether a column holds numbers and leaves out its zeros."""
    if column.levels is not None or not is_pandas(dtype, "SparseDtype") or dtype.kind not in "biuf":
        return False
    if dtype.fill_value not in {0} and (is_missing := table[column.name].isna()).any():
        raise ValueError(
            f"X has a missing value in sparse column {column.name!r}, first at index "
            f"{is_missing.idxmax()}. If the values left out are zeros, pass X.fillna(0)."
        )
    return dtype.fill_value in {0}


def _numbers(column: Column, values: Any) -> Array:
    import pandas as pd

    if values.dtype.kind not in "biuf" and kind_of(column.name, values) not in NUMBER_KINDS:
        raise ValueError(
            f"Column {column.name!r} held numbers when the model was fitted, but is now "
            f"{values.dtype}. Convert it with pandas.to_numeric."
        )
    series = pd.Series(values) if isinstance(values, np.ndarray) else values
    return series.to_numpy(dtype=float, na_value=np.nan)


def _codes(column: Column, values: Any, first_row: int, unseen: Unseen) -> Array:
    """Each row's position in the levels, or -1 for an ignored level."""
    import pandas as pd

    codes, seen = pd.factorize(values)
    if (codes < 0).any():
        raise ValueError(
            f"X has a missing value in row {first_row + codes.argmin()}, column {column.name!r}. "
            "Drop that row or fill in the value."
        )
    places = positions_in(column.levels or (), seen)
    if unseen == "error" and (places < 0).any():
        raise ValueError(
            f"Column {column.name!r} has levels that the model was not fitted on: "
            f"{listing(seen[places < 0])}. Map them to a known level "
            f"({listing(column.levels or ())}), or predict with unseen='ignore'."
        )
    return places[codes]
