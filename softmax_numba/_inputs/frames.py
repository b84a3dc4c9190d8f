"""Polars and Arrow data as pandas data, so that one reader serves all three."""

from typing import Any

from .arguments import is_dask, is_instance, is_pandas


def is_table(value: Any) -> bool:
    """Whether `value` is in memory and has named columns."""
    return is_pandas(value, "DataFrame") or _is_polars_table(value) or _is_arrow_table(value)


def _is_polars_table(value: Any) -> bool:
    return is_instance(value, "polars", "DataFrame")


def _is_arrow_table(value: Any) -> bool:
    return is_instance(value, "pyarrow", "Table", "RecordBatch")


def column_names(value: Any) -> list[Any] | None:
    """None for anything but a table or a Dask DataFrame."""
    if _is_arrow_table(value):
        return value.column_names
    has_names = is_table(value) or (is_dask(value) and hasattr(value, "columns"))
    return list(value.columns) if has_names else None


def select(table: Any, names: list[Any]) -> Any:
    """These columns, in a table of the same kind."""
    return table.select(names) if _is_arrow_table(table) else table[names]
