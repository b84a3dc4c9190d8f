"""Turns a pandas DataFrame's columns into a matrix: one feature a number, and one a level.

A factor's values are matched with the levels that the model was fitted on.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, islice
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from ..errors import DROP_OR_FILL, RowError, listing
from ..jit.threads import cached_property
from ..types import Array, Matrix, Unseen
from .arrays import as_matrix, blank_cells, is_blank, is_categorical, is_pandas
from .columns import NUMBER_KINDS, Column, kind_of
from .remedies import (
    LONGEST_EXACT,
    ColumnFault,
    bad_columns,
    fault_of_numbers,
    fault_of_type,
    spelling,
)
from .tables import cells_of, how_to_run

UNSEEN = -1  # the code of a level that the model was not fitted on
GAP = -2  # the code of a missing value
_MOST_RENAMED = 1000  # in a message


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
        every_row = np.arange(len(table))
        for j, features, values in self._entries(table, rules):
            rows = every_row if j in self._levels else slice(None)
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

    def _entries(
        self, table: Any, rules: Rules
    ) -> Iterator[tuple[int, Array | int, Array | float]]:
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

    def _entries_of(self, j: int, series: Any, rules: Rules) -> tuple[Array | int, Array | float]:
        """Return the feature that column j sets in each row, and the value that it sets."""
        name = self._columns[j].name
        cells = cells_of(series, needs_levels=False)
        if j not in self._levels:
            return self._starts[j], _numbers(name, cells)
        codes = self._levels[j].codes(cells, rules.unseen)
        if codes.min(initial=0) >= 0:
            return self._starts[j] + codes, 1.0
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


class Levels:
    """One factor's levels."""

    def __init__(self, name: Any, levels: tuple[Any, ...]) -> None:
        self._name = name
        self._places = {level: place for place, level in enumerate(levels)}

    def codes(self, values: Any, unseen: Unseen) -> Array:
        """Return each value's position among the levels, or UNSEEN, or GAP."""
        import pandas as pd

        if is_categorical(values) and self._are_declared_by(values):
            return np.where(values.codes < 0, GAP, values.codes.astype(np.intp))
        try:
            codes, distinct = pd.factorize(values)
        except TypeError:  # lists cannot be hashed
            raise ColumnFault(fault_of_type(self._name, values, "mixed")) from None
        self._refuse_rounded(np.asarray(distinct))
        levels = distinct.tolist()
        places = np.array([*(self._places.get(level, UNSEEN) for level in levels), GAP], np.intp)
        if UNSEEN in places:
            if not self._has_blank_level:
                places[:-1][is_blank(np.fromiter(levels, object))] = GAP
            self._check_new_levels([levels[i] for i in np.flatnonzero(places == UNSEEN)], unseen)
        return places[codes]  # pandas codes a gap as -1, the last

    def _are_declared_by(self, categorical: Any) -> bool:
        """Whether its categories are these levels. With fewer rows, looking would cost too much."""
        categories = categorical.categories
        return len(categories) <= len(categorical) and categories.tolist() == list(self._places)

    def _refuse_rounded(self, distinct: Array) -> None:
        """Long codes that have passed through floats would match the wrong level, or none."""
        if distinct.dtype.kind != "f":
            return
        long = distinct[np.abs(distinct) >= 2.0 ** (np.finfo(distinct.dtype).nmant + 1)]
        for level in self._places if len(long) else ():
            if isinstance(level, int):
                rounded = distinct.dtype.type(level)
                if float(rounded) != level and rounded in long:
                    raise ColumnFault(
                        f"now holds floats, which have lost the last digits of codes such as "
                        f"{level}. pandas does that to integers beside a gap. Read the column "
                        "again, with dtype='Int64', or from records with dtype=object."
                    )

    def _check_new_levels(self, new_levels: list[Any], unseen: Unseen) -> None:
        """The text "1.0" is no new level beside "1" or 1. To ignore it would lose the column."""
        spellings = {level: spelling(level) for level in new_levels}
        known = self._by_spelling
        respelled = {level: known[each] for level, each in spellings.items() if each in known}
        retyped = [level for level in new_levels if _type_in_words(level) not in self._types]
        retyped += [new for new, old in respelled.items() if not _are_both_text(new, old)]
        column = f"X[{self._name!r}]"
        renaming = dict(islice(respelled.items(), _MOST_RENAMED))
        rename = f"`{column} = {column}.astype(object).replace({renaming})`"
        if retyped:
            raise ColumnFault(
                f"now holds {_type_in_words(retyped[0])}, such as {retyped[0]!r}, but the model "
                f"was fitted on levels of another type: {listing(self._places, 4)}. Read it as it "
                f"was read for the fit, or convert it with {rename if respelled else 'astype'}."
            )
        if respelled:
            raise ColumnFault(
                f"has known levels in another spelling: {listing(respelled, 4)} for "
                f"{listing(respelled.values(), 4)}. Read it as it was read for the fit, or spell "
                f"them as the model does, with {rename}. If they are new, give them other names."
            )
        if new_levels and unseen == "error":
            raise ColumnFault(
                f"has levels that the model was not fitted on: {listing(new_levels)}. Map them to "
                f"a known level ({listing(self._places)}), or predict with unseen='ignore'."
            )

    @cached_property
    def _has_blank_level(self) -> bool:
        """Only a model that was stored before blank text became a gap can have one."""
        return bool(is_blank(np.fromiter(self._places, object)).any())

    @cached_property
    def _types(self) -> set[str]:
        return set(map(_type_in_words, self._places))

    @cached_property
    def _by_spelling(self) -> dict[Any, Any]:
        """Each level by its `spelling`, and a long code also by that of the nearest float."""
        levels = {spelling(level): level for level in self._places}
        levels.pop("", None)  # a stored model's blank level
        for number, level in list(levels.items()):
            if isinstance(number, int) and abs(number) >= LONGEST_EXACT:
                levels[spelling(float(number))] = level
        return levels


def _are_both_text(first: Any, second: Any) -> bool:
    return isinstance(first, str) and isinstance(second, str)


def _type_in_words(level: Any) -> str:
    if isinstance(level, bool | np.bool_):
        return "booleans"
    if isinstance(level, Number):
        return "numbers"
    if isinstance(level, str):
        return "text"
    if hasattr(level, "tzinfo"):
        return "times without a zone" if level.tzinfo is None else "times with a zone"
    return f"values of type {type(level).__name__}"
