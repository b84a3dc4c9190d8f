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
        return _in_native_byte_order(value)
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
    """A Polars, Arrow or sparse column as an array or a Categorical. Anything else as it is."""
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


def _in_native_byte_order(frame: Any) -> Any:
    """pandas 2 cannot rearrange big-endian columns."""
    swapped = {t for t in frame.dtypes.tolist() if isinstance(t, np.dtype) and not t.isnative}
    if not swapped:
        return frame
    native = {name: t.newbyteorder() for name, t in frame.dtypes.items() if t in swapped}
    return frame.astype(native)


def _from_arrow(whole: Any, names: set[str], needs_levels: bool) -> Any:
    table = whole.select([j for j, name in enumerate(whole.column_names) if name in names])
    if not needs_levels:
        for j, field in enumerate(table.schema):
            if _is_worth_decoding(table[j]):
                table = table.set_column(j, field.name, table[j].cast(field.type.value_type))
    return _without_stored_index(table).to_pandas(use_threads=len(table) > _FEW_ROWS)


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
    if not needs_levels and _is_worth_decoding(column):
        column = column.cast(column.type.value_type)
    series = column.to_pandas()
    return series.array if series.dtype == "category" else series.to_numpy()


def _is_worth_decoding(column: Any) -> bool:
    """Whether an Arrow column has a dictionary that may be far longer than itself."""
    return len(column) <= _FEW_ROWS and is_instance(column.type, "pyarrow", "DictionaryType")


def _from_polars_column(series: Any, needs_levels: bool) -> Any:
    import pandas as pd

    is_categorical = is_instance(series.dtype, "polars", "Enum", "Categorical")
    if not is_categorical or (not needs_levels and len(series) <= _FEW_ROWS):
        return series.to_numpy()
    if is_instance(series.dtype, "polars", "Enum"):
        return pd.Categorical(series.to_numpy(), np.array(series.dtype.categories))
    return pd.Categorical(series.to_numpy())  # all of Polars' Categoricals share their levels
