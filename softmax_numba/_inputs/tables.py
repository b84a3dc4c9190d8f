"""pandas tables as numbers."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from .._types import Array, Matrix
from .arguments import listing
from .arrays import as_matrix
from .schema import Column, Schema

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIME_KINDS = {"datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period"}

# Numbers as spreadsheets write them ("1,5", "$1 200", "(3.5%)"), and dates.
_NUMBER_LIKE = re.compile(
    r"[-+\N{MINUS SIGN}(<>$€£¥\s.,]*\d[\d\s.,'/:TZ+-]*([eE][-+]?\d+)?[%)$€£\s]*"
)
_MOST_CODES = 12  # up to this many whole numbers written as text are taken as category codes


def learn_schema(table: pd.DataFrame) -> Schema:
    _require_unique(list(table.columns))
    columns = [
        Column(name, None, dtype.kind == "b") if dtype.kind in "biuf" else _learn(name, table[name])
        for name, dtype in table.dtypes.items()
    ]
    schema = Schema.of(columns)
    _require_unique(schema.feature_names)
    return schema


def _require_unique(names: list[Any]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"X has duplicate column names: {listing(repeated)}. Rename or drop them.")


def _kind(name: Any, values: pd.Series) -> str:
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind in _TIME_KINDS:
        raise ValueError(
            f"Column {name!r} holds dates or times. Turn it into numbers, such as days since "
            "a start date, or into categories, such as the month."
        )
    return kind


def _learn(name: Any, values: pd.Series) -> Column:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return Column(name, tuple(values.cat.categories.tolist()))
    kind = _kind(name, values)
    if kind in _NUMBER_KINDS:
        return Column(name, None, kind == "boolean")
    if kind != "string":
        raise ValueError(
            f"Column {name!r} is neither all real numbers nor all text ({kind}). Convert it with "
            "pandas.to_numeric, or with astype('category') if its values are categories."
        )
    levels = sorted(values.dropna().unique())
    numbers = [level for level in levels if _NUMBER_LIKE.fullmatch(level)]
    are_codes = len(numbers) <= _MOST_CODES and all(level.isdecimal() for level in numbers)
    if 2 * len(numbers) > len(levels) and not are_codes:
        others = sorted(set(levels) - set(numbers))
        raise ValueError(
            f"Column {name!r} is text that looks like numbers or dates ({listing(numbers, 3)}"
            f"{'; but also ' + listing(others, 3) if others else ''}). Convert it with "
            "pandas.to_numeric, or read it with the right decimal= and na_values=. "
            "If its values are categories, say so with astype('category')."
        )
    return Column(name, tuple(levels))


def encode_table(table: pd.DataFrame, schema: Schema, first_row: int) -> Matrix:
    """Dense if the factors are narrow, else CSR with one stored value for each cell."""
    columns, n = schema.columns or (), len(table)
    table = _select(table, [column.name for column in columns])
    dtypes = set(table.dtypes)
    has_factors = any(column.levels is not None for column in columns)
    if not has_factors and all(isinstance(t, np.dtype) and t.kind == "f" for t in dtypes):
        return as_matrix(table.to_numpy())  # a view, if the table is one block
    numeric = [t for c, t in zip(columns, table.dtypes, strict=True) if c.levels is None]
    narrow = [str(t).lower() in ("float32", "float[pyarrow]") for t in numeric if t.kind != "b"]
    dtype = np.float32 if narrow and all(narrow) else np.float64
    is_dense = schema.n_features <= 2 * len(columns) + 16
    values = np.zeros((n, schema.n_features if is_dense else len(columns)), dtype, order="F")
    index_type = np.int32 if values.size < 2**31 else np.int64
    indices = np.empty((0 if is_dense else n, len(columns)), index_type)
    for position, (column, span) in enumerate(schema.spans()):
        series = table.iloc[:, position]
        numbers: Any = 1
        features: Any = span.start
        if column.levels is None:
            numbers = _numbers(column, series)
        else:
            features += _codes(column, series, first_row)
        if not is_dense:
            values[:, position], indices[:, position] = numbers, features
        else:
            values[slice(None) if column.levels is None else np.arange(n), features] = numbers
    if is_dense:
        return values
    from scipy.sparse import csr_array

    starts = np.arange(n + 1, dtype=index_type) * len(columns)
    return csr_array((values.ravel(), indices.ravel(), starts), shape=(n, schema.n_features))


def _select(table: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    present = table.columns.tolist()
    if present == names:
        return table
    positions, wanted = {name: j for j, name in enumerate(present)}, set(names)
    missing = [name for name in names if name not in positions]
    if missing:
        raise ValueError(f"X lacks columns that the model needs: {listing(missing)}. Add them.")
    _require_unique([name for name in present if name in wanted])
    return table.iloc[:, [positions[name] for name in names]]


def _numbers(column: Column, values: pd.Series) -> Array:
    if values.dtype.kind not in "biuf" and _kind(column.name, values) not in _NUMBER_KINDS:
        raise ValueError(
            f"Column {column.name!r} held numbers when the model was fitted, but is now "
            f"{values.dtype}. Convert it with pandas.to_numeric."
        )
    return values.to_numpy(dtype=float, na_value=np.nan)


def _codes(column: Column, values: pd.Series, first_row: int) -> Array:
    codes, seen = pd.factorize(values)
    if (codes < 0).any():
        raise ValueError(
            f"X has a missing value in row {first_row + codes.argmin()}, column {column.name!r}. "
            "Drop that row or fill in the value."
        )
    known = {level: code for code, level in enumerate(column.levels or ())}
    unseen = [level for level in seen if level not in known]
    if unseen:
        raise ValueError(
            f"Column {column.name!r} has levels that the model was not fitted on: "
            f"{listing(unseen)}. Map them to a known level ({listing(known)}) or drop those rows."
        )
    return np.array([known[level] for level in seen], dtype=np.intp)[codes]
