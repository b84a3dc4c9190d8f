"""Tables of any library as pandas, so that one reader serves them all.

`needs_levels` says whether a categorical column must keep its declared levels. A fit needs them.
A prediction does not, and for a few rows it would spend most of its time converting them.
"""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from .arguments import NO_INDEX, is_dask, is_instance, is_pandas

_FEW_ROWS = 1000  # a factor's values then cost less than its levels may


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
