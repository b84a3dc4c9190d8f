"""Turns a pandas DataFrame's columns into a matrix: one feature a number, and one a level."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ..errors import DROP_OR_FILL, RowError
from ..types import Array, Matrix, Unseen
from .arguments import is_pandas
from .arrays import as_matrix
from .categories import blank_cells, is_categorical
from .columns import NUMBER_KINDS, Column, kind_of
from .frames import cells_of
from .levels import GAP, Levels
from .remedies import ColumnFault, bad_columns, fault_of_numbers, how_to_run


class Rules(NamedTuple):
    """What to do with a value of a factor that is none of its levels."""

    first_row: int = 0  # where these rows start in the user's data, for error messages
    unseen: Unseen = "error"
    keeps_gaps: bool = False  # a gap becomes NaN in the factor's first feature, and is no error


class TableEncoder:
    """Encodes tables that have exactly these columns, in this order."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._widths = [column.width for column in columns]
        self._starts = np.cumsum([0, *self._widths])
        self._n_features = int(self._starts[-1])
        # By each factor's position. They are kept, so that a row costs nothing for each level.
        self._levels = {
            j: Levels(column.name, column.levels)
            for j, column in enumerate(columns)
            if column.levels is not None
        }

    @property
    def has_factors(self) -> bool:
        return bool(self._levels)

    def encode(self, table: Any, types: list[Any], rules: Rules) -> Matrix:
        """Return a dense matrix if the factors are narrow and no column is sparse, or else CSR.

        `types` are the table's dtypes, which are slow to ask for twice.
        """
        number_types = {dtype for j, dtype in enumerate(types) if j not in self._levels}
        precision = _precision(number_types)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in number_types):
            if not self.has_factors:
                return as_matrix(table.to_numpy(precision))  # a view, if the table is one block
        else:
            pairs = zip(self._columns, types, strict=True)
            is_sparse = np.array([_is_sparse(table, column, dtype) for column, dtype in pairs])
            if is_sparse.any():
                return self._with_sparse_columns(table, is_sparse, precision, rules)
        if self._n_features <= 2 * len(self._columns) + 16:
            return self._as_dense(table, precision, rules)
        return self._as_csr(table, precision, rules)

    def _as_dense(self, table: Any, precision: type, rules: Rules) -> Array:
        matrix: Array = np.zeros((len(table), self._n_features), precision, order="F")
        for j, features, values in self._entries(table, rules):
            rows = np.arange(len(table)) if j in self._levels else slice(None)
            matrix[rows, features] = values
        return matrix

    def _as_csr(self, table: Any, precision: type, rules: Rules) -> Matrix:
        """Every row stores one value for each column."""
        from scipy import sparse

        n_rows, n_columns = table.shape
        values: Array = np.zeros((n_rows, n_columns), precision, order="F")
        index_type = np.int32 if values.size < 2**31 else np.int64
        indices = np.empty((n_rows, n_columns), index_type)
        for j, features, own_values in self._entries(table, rules):
            indices[:, j] = features
            values[:, j] = own_values
        row_starts = np.arange(n_rows + 1, dtype=index_type) * n_columns
        parts = values.ravel(), indices.ravel(), row_starts
        return sparse.csr_array(parts, shape=(n_rows, self._n_features))

    def _entries(self, table: Any, rules: Rules) -> Iterator[tuple[int, Array | int, Array]]:
        """Yield each column's position and its entries. One error names all that cannot be read."""
        faults = {}
        gaps = []
        for j, (name, series) in enumerate(table.items()):
            try:
                yield j, *self._entries_of(j, series, rules)
            except ColumnFault as fault:
                faults[name] = str(fault)
            except RowError as gap:
                gaps.append(gap)
        if faults:
            raise bad_columns(faults, how_to_run(table))
        if gaps:
            raise gaps[0]

    def _entries_of(self, j: int, series: Any, rules: Rules) -> tuple[Array | int, Array]:
        """Return the feature that column j sets in each row, and the value that it sets."""
        name = self._columns[j].name
        cells = cells_of(series, needs_levels=False)
        if j not in self._levels:
            return self._starts[j], _numbers(name, cells)
        codes = self._levels[j].codes(cells, rules.unseen)
        features = self._starts[j] + np.maximum(codes, 0)
        is_level = codes >= 0
        is_gap = codes == GAP
        if not is_gap.any():
            return features, is_level
        if rules.keeps_gaps:
            return features, np.where(is_gap, np.nan, is_level)
        row = rules.first_row + is_gap.argmax()
        where = f", column {name!r}"
        raise RowError("X has a missing value in row", row, where, DROP_OR_FILL, is_gap=True)

    def _with_sparse_columns(
        self, table: Any, is_sparse: Array, precision: type, rules: Rules
    ) -> Matrix:
        """Encode the other columns, join the sparse ones on, and restore the features' order."""
        from pandas import SparseDtype
        from scipy import sparse

        others = table.loc[:, ~is_sparse]
        encoder = TableEncoder(list(compress(self._columns, ~is_sparse)))
        left = encoder.encode(others, others.dtypes.tolist(), rules)
        right = table.loc[:, is_sparse].astype(SparseDtype(precision, 0)).sparse.to_coo()
        joined = sparse.hstack([left, right], "csr", precision)
        joined_features = np.argsort(np.repeat(is_sparse, self._widths), kind="stable")
        return as_matrix(joined[:, np.argsort(joined_features)])


def _precision(number_types: set[Any]) -> type:
    """float32 if every column of numbers is float32 or boolean, and otherwise float64."""
    scalar_types = {
        getattr(dtype, "numpy_dtype", dtype).type for dtype in number_types if dtype.kind != "b"
    }
    return np.float32 if scalar_types == {np.float32} else np.float64


def _is_sparse(table: Any, column: Column, dtype: Any) -> bool:
    """Whether a column holds numbers and leaves out its zeros."""
    if column.levels is not None or not is_pandas(dtype, "SparseDtype") or dtype.kind not in "biuf":
        return False
    if dtype.fill_value in {0}:  # `== 0` has no truth value for pandas.NA
        return True
    is_missing = table[column.name].isna()
    if is_missing.any():
        # pandas leaves out NaN by default, so these are more often zeros than true gaps.
        raise ValueError(
            f"X has a missing value in sparse column {column.name!r}, first at index "
            f"{is_missing.idxmax()}. If the values left out are zeros, pass X.fillna(0). If they "
            "are gaps to impute, make the column dense with .sparse.to_dense()."
        )
    return False


def _numbers(name: Any, cells: Any) -> Array:
    """A numeric column's values, with NaN for a gap."""
    import pandas as pd

    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        return cells
    if is_categorical(cells):
        cells = np.asarray(cells)
    kind, cells = ("floating", cells) if cells.dtype.kind in "biuf" else kind_of(cells)
    if kind in NUMBER_KINDS:
        return pd.Series(cells).to_numpy(dtype=float, na_value=np.nan)
    if (pd.isna(cells) | blank_cells(cells)).all():  # a reader may give an empty column any type
        return np.full(len(cells), np.nan)
    raise ColumnFault(fault_of_numbers(name, cells, kind))
