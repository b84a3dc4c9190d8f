"""Arguments, such as y="mode", that name columns of X in place of giving their values."""

from typing import Any

import numpy as np

from ..errors import listing
from .arguments import is_dask, is_pandas, refuse_unmade_table
from .frames import as_frame, column_names, has_names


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
        from .partitions import pinned

        X = pinned(X)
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
