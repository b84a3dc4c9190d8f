"""Tables: their columns' names, and Polars and Arrow as pandas, so that one reader serves all."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .arguments import NO_INDEX, is_dask, is_instance, is_pandas

_FEW_ROWS = 1000  # a factor's values then cost less than its levels may


def is_table(value: Any) -> bool:
    """Whether `value` is in memory and has named columns."""
    return hasattr(type(value), "columns") and (
        is_pandas(value, "DataFrame")
        or is_instance(value, "polars", "DataFrame")
        or _is_arrow(value)
    )


def _is_arrow(value: Any) -> bool:
    return is_instance(value, "pyarrow", "Table", "RecordBatch")


def column_names(table: Any) -> list[Any]:
    if _is_arrow(table):  # pandas stores an unnamed index so
        return [name for name in table.column_names if not name.startswith("__index_level_")]
    return list(table.columns) if isinstance(table.columns, list) else table.columns.tolist()


def named_columns(key: str, value: Any, X: Any) -> list[str]:
    """The columns of X that an argument names, if any. A name is text."""
    if value is None or isinstance(value, str):
        return [] if value is None else [value]
    if key != "offset" and not (key == "y" and has_names(X)):
        return []
    is_list = isinstance(value, list | tuple) or is_pandas(value, "Index")
    is_list = is_list or (isinstance(value, np.ndarray) and value.ndim == 1)
    is_text = is_list and (key == "offset" or len(value) <= len(X.columns))
    names = [*map(str, value)] if is_text and all(isinstance(v, str) for v in value) else []
    if key == "offset" or not names:
        return names
    # Labels are text too, but they repeat. A misspelt name is told from a label by their number.
    n_known = len(set(names) & set(column_names(X))) if len(set(names)) == len(names) else 0
    is_short = n_known and (is_dask(X) or len(names) != len(X))
    return names if n_known == len(names) or is_short else []


def has_names(X: Any) -> bool:
    return is_table(X) or (is_dask(X) and hasattr(X, "columns"))


def as_frame(value: Any, wanted: Iterable[Any] | None = None, needs_levels: bool = True) -> Any:
    """A table as a pandas DataFrame, with at least the `wanted` columns. Anything else as it is."""
    if is_pandas(value, "DataFrame"):  # pandas 2 cannot rearrange big-endian columns
        swapped = {t for t in value.dtypes.tolist() if isinstance(t, np.dtype) and not t.isnative}
        if not swapped:
            return value
        return value.astype({n: t.newbyteorder() for n, t in value.dtypes.items() if t in swapped})
    if not is_table(value):
        return value
    import pandas as pd

    index, names = pd.RangeIndex(len(value), name=NO_INDEX), column_names(value)
    kept = set(names if wanted is None else map(str, wanted))
    if _is_arrow(value) and kept.intersection(names):
        places = [j for j, name in enumerate(value.column_names) if name in kept]
        table = value.select(places)
        for j, field in enumerate(() if needs_levels else table.schema):
            if (plain := _decoded(column := table[j])) is not column:
                table = table.set_column(j, field.name, plain)
        frame = table.to_pandas(use_threads=len(table) > _FEW_ROWS)
        for place, j in enumerate(places):
            if (name := value.field(j).name) in frame.index.names:  # to Arrow it is a column
                frame.insert(place, name, frame.index.get_level_values(name))
        return frame.set_axis(index)
    # Polars' own to_pandas needs pyarrow.
    columns = {name: as_column(value[name], needs_levels) for name in names if name in kept}
    return pd.DataFrame({name: list(c) if c.ndim > 1 else c for name, c in columns.items()}, index)


def _decoded(column: Any) -> Any:
    """A short Arrow column without its dictionary."""
    is_coded = len(column) <= _FEW_ROWS and is_instance(column.type, "pyarrow", "DictionaryType")
    return column.cast(column.type.value_type) if is_coded else column


def as_column(value: Any, needs_levels: bool = True) -> Any:
    """A Polars, Arrow or sparse column as an array or a Categorical. Anything else as it is."""
    if is_pandas(value, "Series"):
        if not is_pandas(value.dtype, "ArrowDtype"):
            return value.to_numpy() if is_pandas(value.dtype, "SparseDtype") else value
        value = value.array.__arrow_array__()
    if is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        series = (value if needs_levels else _decoded(value)).to_pandas()
        return series.array if series.dtype == "category" else series.to_numpy()
    if not is_instance(value, "polars", "Series"):
        return value
    is_plain = not needs_levels and len(value) <= _FEW_ROWS
    if is_plain or not is_instance(value.dtype, "polars", "Enum", "Categorical"):
        return value.to_numpy()
    import pandas as pd

    # Only an Enum has levels of its own: all Categoricals share theirs.
    has_own = is_instance(value.dtype, "polars", "Enum")
    return pd.Categorical(value.to_numpy(), np.array(value.dtype.categories) if has_own else None)


def cells_of(series: Any, needs_levels: bool = True) -> Any:
    """A DataFrame's column as a bare array, which pandas works on far faster than on a Series."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM":
        return series.to_numpy()
    column = as_column(series, needs_levels)
    return column.array if column is series else column
