"""What a model remembers of X's columns, so that it reads new data the same way.

The first release's pickles look for `Schema` and `Column` here.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ..errors import listing
from ..lazy import cached_property
from ..types import Array, Matrix, Unseen
from .arguments import is_pandas, positions_in, require_length
from .arrays import as_matrix
from .columns import NUMBER_KINDS, Column, kind_of, require_unique, settle_columns, survey_table
from .frames import as_frame, cells_of, is_table
from .levels import Levels


@dataclass(frozen=True)
class Schema:
    n_features: int
    columns: tuple[Column, ...] | None = None  # None for an array, whose columns have no names

    @classmethod
    def of(cls, columns: list[Column]) -> "Schema":
        return cls(sum(column.width for column in columns), tuple(columns))

    def of_columns(self, is_kept: Array) -> "Schema":
        """The schema of some of the columns. The latest is kept, with its tables of levels."""
        key = is_kept.tobytes()
        latest = vars(self).get("_latest_subset")
        if latest is None or latest[0] != key:
            latest = key, Schema.of(list(compress(self.columns or (), is_kept)))
            vars(self)["_latest_subset"] = latest
        return latest[1]

    def named(self, names: Any) -> "Schema":
        """An array's schema with the user's `feature_names`, if any."""
        if names is None:
            return self
        if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable):
            raise ValueError(f"feature_names must be a list, not a {type(names).__name__}.")
        names = np.array(names if hasattr(names, "__array__") else list(names), object)
        require_length("feature_names", names, self.n_features, "column of X")
        require_unique([*map(str, names)], "feature_names")
        return Schema(self.n_features, tuple(map(Column, names)))

    def spans(self) -> Iterator[tuple[Column, range]]:
        """Each column, and the features that it becomes."""
        start = 0
        for column in self.columns or (Column(f"x{j}") for j in range(self.n_features)):
            yield column, range(start, start + column.width)
            start += column.width

    @property
    def feature_names(self) -> list[str]:
        return [name for column, _ in self.spans() for name in column.feature_names]

    @property
    def given_names(self) -> list[str] | None:
        return None if self.columns is None else self.feature_names

    @property
    def is_level(self) -> Array:
        """For each feature, whether it is one level of a factor."""
        if self.columns is None:
            return np.zeros(self.n_features, bool)
        is_factor = np.array([column.levels is not None for column in self.columns], bool)
        return is_factor.repeat(np.diff(self._starts))

    def columns_of(self, features: Array) -> Array:
        """The position of the column that each of these features comes from."""
        if self.columns is None:
            return features
        return np.searchsorted(self._starts, features, side="right") - 1

    def sources(self, features: Array) -> list[Any]:
        """The columns of X that these features come from: names, or else positions."""
        places = np.unique(self.columns_of(features)).tolist()
        return places if self.columns is None else [self.columns[j].name for j in places]

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([0, *(column.width for column in self.columns or ())])

    @cached_property
    def _levels(self) -> dict[int, Levels]:
        """By each factor's position. They are kept, so that a row costs nothing for each level."""
        return {
            j: Levels(column.name, column.levels)
            for j, column in enumerate(self.columns or ())
            if column.levels is not None
        }

    def encode(self, X: Any, first_row: int = 0, unseen: Unseen = "error") -> Matrix:
        """X's features. Columns are matched by name if both X and the schema have names."""
        if is_table(X):
            if self.columns is not None:
                names = [column.name for column in self.columns]
                table = _select(as_frame(X, names, needs_levels=False), names)
                return self._encode_table(table, table.dtypes.tolist(), first_row, unseen)
            X = as_frame(X)
            if any(is_pandas(t, "SparseDtype") for t in set(X.dtypes)):  # NumPy would fill in zeros
                X = Schema.of([*map(Column, X.columns)]).encode(X)
        if self._levels:
            raise ValueError("X must be a DataFrame: the model has text or categorical columns.")
        matrix = as_matrix(X)
        if matrix.shape[1] != self.n_features:
            raise ValueError(
                f"X has {matrix.shape[1]:,} columns, but the model was fitted on "
                f"{self.n_features:,}. Pass the same columns, in the same order."
            )
        return matrix

    def _encode_table(self, table: Any, types: list[Any], first_row: int, unseen: Unseen) -> Matrix:
        """Dense if the factors are narrow and no column is sparse, else CSR."""
        columns, n = self.columns or (), len(table)
        numeric = {t for c, t in zip(columns, types, strict=True) if c.levels is None}
        kinds = {getattr(t, "numpy_dtype", t).type for t in numeric if t.kind != "b"}
        dtype = np.float32 if kinds == {np.float32} else np.float64
        if all(isinstance(t, np.dtype) and t.kind in "biuf" for t in numeric):
            if not self._levels:
                return as_matrix(table.to_numpy(dtype))  # a view, if the table is one block
        elif any(is_sparse := [_is_sparse(table, *p) for p in zip(columns, types, strict=True)]):
            return self._encode_sparse(table, np.array(is_sparse), dtype, first_row, unseen)
        is_dense = self.n_features <= 2 * len(columns) + 16
        values = np.zeros((n, self.n_features if is_dense else len(columns)), dtype, order="F")
        index_type = np.int32 if values.size < 2**31 else np.int64
        indices = np.empty((0 if is_dense else n, len(columns)), index_type)
        for j, (_, series) in enumerate(table.items()):
            cells, features = cells_of(series, needs_levels=False), self._starts[j]
            if j in self._levels:
                codes = self._levels[j].codes(cells, first_row, unseen)
                numbers, features = codes >= 0, features + np.maximum(codes, 0)
            else:
                numbers = _numbers(columns[j].name, cells)
            if is_dense:
                values[np.arange(n) if j in self._levels else slice(None), features] = numbers
            else:
                values[:, j], indices[:, j] = numbers, features
        if is_dense:
            return values
        from scipy import sparse

        parts = values.ravel(), indices.ravel(), np.arange(n + 1, dtype=index_type) * len(columns)
        return sparse.csr_array(parts, shape=(n, self.n_features))

    def _encode_sparse(
        self, table: Any, is_sparse: Array, dtype: type, first_row: int, unseen: Unseen
    ) -> Matrix:
        from pandas import SparseDtype
        from scipy import sparse

        others = Schema.of(list(compress(self.columns or (), ~is_sparse)))
        rest = others.encode(table, first_row, unseen)
        stored = table.loc[:, is_sparse].astype(SparseDtype(dtype, 0)).sparse.to_coo()
        features = np.argsort(np.repeat(is_sparse, np.diff(self._starts)), kind="stable")
        return as_matrix(sparse.hstack([rest, stored], "csr", dtype)[:, np.argsort(features)])


def read_features(X: Any) -> tuple[Schema, Matrix]:
    if is_table(X):
        X = X if is_pandas(X, "DataFrame") else as_frame(X)
        types = X.dtypes.tolist()  # a large part of the cost of a small table
        schema = Schema.of(settle_columns({0: survey_table(X, types)}))
        return schema, schema._encode_table(X, types, 0, "error")
    matrix = as_matrix(X)
    return Schema(matrix.shape[1]), matrix


def _select(table: Any, names: list[Any]) -> Any:
    present = table.columns.tolist()
    if present == names:
        return table
    places, wanted = positions_in(present, names), set(names)
    if missing := list(compress(names, places < 0)):
        raise ValueError(f"X lacks columns that the model needs: {listing(missing)}. Add them.")
    require_unique([name for name in present if name in wanted])
    return table.take(places, axis=1)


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


def _numbers(name: Any, values: Any) -> Array:
    import pandas as pd

    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values
    if values.dtype.kind not in "biuf" and kind_of(name, values) not in NUMBER_KINDS:
        raise ValueError(
            f"Column {name!r} held numbers when the model was fitted, but is now "
            f"{values.dtype}. Convert it with pandas.to_numeric."
        )
    return pd.Series(values).to_numpy(dtype=float, na_value=np.nan)
