"""Tables of any library as pandas, so that one reader serves them all, and their named columns.

`needs_levels` says whether a categorical column must keep its declared levels. A fit needs them.
A prediction does not, and for a few rows it would spend most of its time converting them.
"""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..errors import listing
from .arrays import is_dask, is_instance, is_pandas, refuse_unmade_table

_FEW_ROWS = 1000  # a factor's values then cost less than its levels may
NO_INDEX = "rows without labels"  # names the index given to a Polars or Arrow table


def is_table(value: Any) -> bool:
    """Whether `value` is in memory and has named columns."""
    if not hasattr(type(value), "columns"):  # a quick answer for arrays
        return False
    is_polars = is_instance(value, "polars", "DataFrame")
    return is_pandas(value, "DataFrame") or is_polars or _is_arrow(value)


def has_names(X: Any) -> bool:
    """Whether X has named columns, in memory or in Dask."""
    return is_table(X) or (is_dask(X) and hasattr(X, "columns"))


def column_names(table: Any) -> list[Any]:
    if _is_arrow(table):  # pandas stores an unnamed index so
        return [name for name in table.column_names if not name.startswith("__index_level_")]
    return list(table.columns) if isinstance(table.columns, list) else table.columns.tolist()


def take_columns(X: Any, **per_row: Any) -> tuple[Any, dict[str, Any]]:
    """Return X without the columns that arguments name, and the arguments with those in place.

    A Polars or Arrow X comes back as pandas, if any column is named.
    """
    refuse_unmade_table("X", X)
    named = {
        key: names for key, value in per_row.items() if (names := named_columns(key, value, X))
    }
    if not named:
        return X, per_row
    X = as_frame(X)
    for key, names in named.items():
        _require_columns(X, key, names)
    if is_dask(X):
        X = _pinned(X)
    for key, names in named.items():
        per_row[key] = X[names] if len(names) > 1 else X[names[0]]
    taken = {name for names in named.values() for name in names}
    if is_dask(X):
        return X.drop(columns=list(taken)), per_row
    others = [j for j, name in enumerate(X.columns.tolist()) if name not in taken]
    return X.take(others, axis=1), per_row


def _require_columns(X: Any, key: str, names: list[str]) -> None:
    """X must have exactly one column of each name that the argument `key` gives."""
    if not has_names(X):
        raise ValueError(
            f"{key} is {listing(names)}, but X is not a table with named columns: it is of "
            f"type {type(X).__name__}. Pass a DataFrame, or {key}'s value for each row."
        )
    present = X.columns.tolist()
    for name in names:
        if present.count(name) != 1:
            raise ValueError(
                f"{key} names {name!r}, which must be exactly one of X's columns: "
                f"{listing(present)}."
            )


def named_columns(key: str, value: Any, X: Any) -> list[str]:
    """Return the columns of X that the argument `key` names, if any.

    Any argument may name one. An offset, and y as counts, may list one for each class.
    """
    if isinstance(value, str):
        return [value]
    if key == "offset" and _is_list(value):
        return _as_names(value)
    if key == "y" and has_names(X) and _is_list(value) and len(value) <= len(X.columns):
        names = _as_names(value)
        return [] if _are_labels(names, X) else names
    return []


def _is_list(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, list | tuple) or is_pandas(value, "Index")


def _as_names(values: Any) -> list[str]:
    """The values if they are all text, and otherwise none."""
    is_text = all(isinstance(value, str) for value in values)
    return [str(value) for value in values] if is_text else []


def _are_labels(texts: list[str], X: Any) -> bool:
    """Tell a short list of labels from a list of X's columns, some of which may be misspelt."""
    if len(set(texts)) < len(texts):  # labels repeat
        return True
    n_known = len(set(texts) & set(column_names(X)))
    if n_known == len(texts):
        return False
    has_one_for_each_row = not is_dask(X) and len(texts) == len(X)
    return n_known == 0 or has_one_for_each_row


def _pinned(table: Any) -> Any:
    """The table, such that every choice of its columns comes from the same partition tasks.

    Otherwise Dask plans a join or a shuffle anew for each choice, and their rows come out in
    different orders.
    """
    import dask
    import dask.dataframe as dd

    parts = [
        dask.delayed(in_declared_order)(part, table.columns, i)
        for i, part in enumerate(table.to_delayed())
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, table._meta, verify_meta=False)


def in_declared_order(part: Any, names: Any, number: int) -> Any:
    """A partition with its columns in the order that the Dask DataFrame declares."""
    if names is None or part.columns.equals(names):
        return part
    odd = names.symmetric_difference(part.columns, sort=False)
    if len(odd) and len(part):
        raise ValueError(
            f"Partition {number} of X {'lacks' if odd[0] in names else 'has an undeclared'} "
            f"column {listing(odd[:1])}. Give every partition the same columns."
        )
    return part.reindex(columns=names)


def require_same_index(**values: Any) -> None:
    """Rows are paired by position, which is a mistake if pandas would pair them otherwise."""
    indexes = {name: value.index for name, value in values.items() if _has_row_labels(value)}
    if not indexes:
        return
    (first, expected), *others = indexes.items()
    for name, index in others:
        if len(index) == len(expected) and not index.equals(expected):
            raise ValueError(
                f"{first} and {name} have different indexes, so their rows may not match. Pass "
                f"{name}.loc[{first}.index] to pair by label, or {name}.to_numpy() by position."
            )


def _has_row_labels(value: Any) -> bool:
    if not hasattr(value, "iloc"):  # a quick answer for arrays
        return False
    return is_pandas(value, "Series", "DataFrame") and value.index.name != NO_INDEX


def how_to_run(table: Any) -> str:
    """Return what a user must know to run the remedies, if this table was not theirs in pandas."""
    if table.index.name != NO_INDEX:
        return ""
    return "The remedies are for pandas, so start with `X = X.to_pandas()`."


def as_frame(value: Any, wanted: Iterable[Any] | None = None, needs_levels: bool = True) -> Any:
    """A table as a pandas DataFrame, with at least the `wanted` columns. Anything else as it is."""
    if is_pandas(value, "DataFrame"):
        return _with_movable_rows(value)
    if not is_table(value):
        return value
    import pandas as pd

    index = pd.RangeIndex(len(value), name=NO_INDEX)
    names = column_names(value)
    if wanted is not None:
        wanted_names = {str(name) for name in wanted}
        names = [name for name in names if name in wanted_names]
    if _is_arrow(value) and names:
        return _from_arrow(value, set(names), needs_levels).set_axis(index)
    columns = {}
    for name in names:  # Polars' own to_pandas needs pyarrow
        cells = as_column(value[name], needs_levels)
        columns[name] = list(cells) if cells.ndim > 1 else cells
    return pd.DataFrame(columns, index)


def as_column(value: Any, needs_levels: bool = True) -> Any:
    """A Polars, Arrow or sparse column as a NumPy or pandas array. Anything else as it is.

    Integers beside a null stay integers: as floats, long codes would run together.
    """
    if is_pandas(value, "Series"):
        if is_pandas(value.dtype, "ArrowDtype"):
            return _from_arrow_column(value.array.__arrow_array__(), needs_levels)
        return value.to_numpy() if is_pandas(value.dtype, "SparseDtype") else value
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow_column(value, needs_levels)
    if is_instance(value, "polars", "Series"):
        return _from_polars_column(value, needs_levels)
    return value


def cells_of(series: Any, needs_levels: bool = True) -> Any:
    """A DataFrame's column as a bare array, which pandas works on far faster than on a Series."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM":
        return series.to_numpy()
    column = as_column(series, needs_levels)
    return column.array if is_pandas(column, "Series") else column


def _is_arrow(value: Any) -> bool:
    return is_instance(value, "pyarrow", "Table", "RecordBatch")


def _with_movable_rows(frame: Any) -> Any:
    """pandas cannot take rows of Arrow's views of text, nor pandas 2 of big-endian numbers."""
    for j, dtype in enumerate(frame.dtypes.tolist()):
        if isinstance(dtype, np.dtype):
            if dtype.isnative:
                continue
            cells = frame.iloc[:, j].to_numpy().astype(dtype.newbyteorder())
        elif is_pandas(dtype, "ArrowDtype") and _is_view(dtype.pyarrow_dtype):
            cells = as_column(frame.iloc[:, j])
        else:
            continue
        frame = frame.copy(deep=False)
        frame.isetitem(j, cells)
    return frame


def _from_arrow(whole: Any, names: set[str], needs_levels: bool) -> Any:
    """One call converts all the columns, which is far quicker than a call for each."""
    table = whole.select([j for j, name in enumerate(whole.column_names) if name in names])
    for j, field in enumerate(table.schema):
        if _is_dictionary(field.type):
            table = table.set_column(j, field.name, _plain_dictionary(table[j], needs_levels))
    frame = _without_stored_index(table).to_pandas(use_threads=len(table) > _FEW_ROWS)
    for j, column in enumerate(table.columns):
        if _has_integers_and_nulls(column):
            frame.isetitem(j, _from_arrow_column(column, needs_levels))
    return frame


def _without_stored_index(table: Any) -> Any:
    """Keep pandas from restoring an index: to Arrow, a named one is a column like any other.

    pyarrow 16 also describes some indexes in a way that it cannot read back.
    """
    description = table.schema.pandas_metadata
    if not description:
        return table
    description["index_columns"] = []
    return table.replace_schema_metadata({"pandas": json.dumps(description)})


def _from_arrow_column(column: Any, needs_levels: bool) -> Any:
    import pandas as pd

    if _is_dictionary(column.type):
        column = _plain_dictionary(column, needs_levels)
    if _has_integers_and_nulls(column):
        return pd.arrays.IntegerArray(np.array(column.fill_null(0)), np.array(column.is_null()))
    series = column.to_pandas()
    return series.array if series.dtype == "category" else series.to_numpy()


def _has_integers_and_nulls(column: Any) -> bool:
    import pyarrow as pa

    return column.null_count > 0 and pa.types.is_integer(column.type)


def _is_dictionary(arrow_type: Any) -> bool:
    return is_instance(arrow_type, "pyarrow", "DictionaryType")


def _is_view(arrow_type: Any) -> bool:
    return str(arrow_type) in ("string_view", "binary_view")


def _plain_dictionary(column: Any, needs_levels: bool) -> Any:
    """An Arrow dictionary column in types that Arrow can decode and can hand to pandas.

    A few rows are decoded, since their dictionary may be far longer than they are.
    """
    import pyarrow as pa

    value_type = column.type.value_type
    if _is_view(value_type):
        value_type = pa.large_string() if value_type == pa.string_view() else pa.large_binary()
    column = column.cast(pa.dictionary(pa.int32(), value_type, column.type.ordered))
    if not needs_levels and len(column) <= _FEW_ROWS:
        return column.cast(value_type)
    if any(chunk.dictionary.null_count for chunk in getattr(column, "chunks", [column])):
        return column.cast(value_type).dictionary_encode()  # pandas has no null among its levels
    return column


def _from_polars_column(series: Any, needs_levels: bool) -> Any:
    import pandas as pd

    if series.dtype.is_integer():
        return _from_polars_integers(series)
    is_categorical = is_instance(series.dtype, "polars", "Enum", "Categorical")
    if not is_categorical or (not needs_levels and len(series) <= _FEW_ROWS):
        return series.to_numpy()
    if is_instance(series.dtype, "polars", "Enum"):
        return pd.Categorical(series.to_numpy(), np.array(series.dtype.categories))
    return pd.Categorical(series.to_numpy())  # all of Polars' Categoricals share their levels


def _from_polars_integers(series: Any) -> Any:
    import pandas as pd

    if str(series.dtype) in ("Int128", "UInt128"):  # NumPy has no such types
        narrow = series.cast(int, strict=False)  # what does not fit becomes a null
        if narrow.null_count() > series.null_count():
            return np.array(series.to_list(), object)
        series = narrow
    if not series.null_count():
        return series.to_numpy()
    return pd.arrays.IntegerArray(np.array(series.fill_null(0)), np.array(series.is_null()))
