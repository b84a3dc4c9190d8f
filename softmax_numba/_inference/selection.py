"""The rows that count. The others are dropped before they are read, so they may hold anything."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd

from .._inputs.arguments import is_sparse, require_length
from .._inputs.labels import as_indexable
from .._types import Array

MOST_GROUPS = 1000
_ROW = re.compile(r"(?<= in row )\d+|(?<= at position )\d+")
_GAP = re.compile(r"has a missing|is nan")


def choose_rows(
    inputs: dict[str, Any], subset: Any, weights: Array | None, drops_gaps: bool
) -> tuple[Array | None, dict[str, int]]:
    """The rows that count, or None for all, and how many each reason leaves out.

    `inputs` are X, y and any offset.
    """
    y, reasons = as_indexable("y", inputs["y"]), {}
    has_counts = y.ndim == 2 and y.shape[1] > 1
    is_empty = np.ravel((y != 0).sum(axis=1) == 0) if has_counts else np.array(False)
    if subset is None and not (drops_gaps or is_empty.any()) and (weights is None or weights.all()):
        return None, {}
    inputs = {name: as_indexable(name, values) for name, values in inputs.items()}
    if len(lengths := {values.shape[:1] for values in inputs.values()}) > 1 or () in lengths:
        shapes = ", ".join(f"{name} is {values.shape}" for name, values in inputs.items())
        raise ValueError(f"The numbers of rows must match, but {shapes}.")
    if subset is not None:
        reasons["outside the subset"] = ~_read_subset(subset, y.shape[0])
    reasons["with weight zero"] = is_empty | (weights is not None and weights == 0)
    if drops_gaps:
        reasons["with missing values"] = np.any([*map(_has_gap, inputs.values())], axis=0)
    is_kept, counts = np.full(y.shape[0], True), {}
    for reason, is_out in reasons.items():
        counts[reason] = int(np.count_nonzero(is_kept & is_out))
        is_kept &= ~is_out
    counts = {reason: count for reason, count in counts.items() if count}
    if counts and not is_kept.any():
        raise ValueError(f"Every row is left out or its weight is zero: {describe_counts(counts)}.")
    return np.flatnonzero(is_kept) if counts else None, counts


def describe_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def take(name: str, values: Any, rows: Array | None) -> Any:
    if rows is None or values is None:
        return values
    values = as_indexable(name, values)
    return getattr(values, "iloc", values)[rows]


@contextmanager
def as_the_user_sees(rows: Array | None) -> Iterator[None]:
    """The readers know neither the kept rows' own numbers nor `infer`'s remedy for a gap."""
    try:
        yield
    except ValueError as error:
        message = str(error)
        if rows is not None:
            message = _ROW.sub(lambda row: str(rows[int(row[0])]), message, count=1)
        if _GAP.search(message):
            message = message.partition(" Drop that row")[0]
            message += " Fill it in, or pass missing='drop' to leave out rows with gaps."
        error.args = (message,)
        raise


def find_groups(table: pd.DataFrame, used: set[Any], rows: Array | None) -> dict[Any, Any]:
    """Copies of the other columns that could group these rows. The rest may name people."""
    groups = {}
    for name, column in table.items():
        if name not in used:
            cells = column.values if isinstance(column.dtype, np.dtype) else column.array
            values = cells if rows is None else cells[rows]
            first = values[: 2 * MOST_GROUPS]
            with suppress(TypeError, NotImplementedError):  # a column of lists cannot be hashed
                if 2 * len(pd.unique(first)) <= len(first):
                    groups[name] = values.copy()
    return groups


def _read_subset(subset: Any, n_rows: int) -> Array:
    values = np.asarray(as_indexable("subset", subset))
    require_length("subset", values, n_rows)
    if (is_wrong := ~pd.Series(values).isin([0, 1, False, True]).to_numpy()).any():
        raise ValueError(
            f"subset must be True or False in every row, but is {values[is_wrong][0]} in row "
            f"{is_wrong.argmax()}. Pass a comparison, such as (X['age'] > 65).fillna(False)."
        )
    return values.astype(bool)


def _has_gap(values: Any) -> Array:
    if is_sparse(values):
        return np.isnan(abs(values) @ np.ones(values.shape[1]))
    return np.asarray(pd.isna(values)).reshape(len(values), -1).sum(axis=1) > 0
