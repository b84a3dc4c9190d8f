"""The rows that are used. The rest are dropped before they are read, so may hold anything."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..inputs.arguments import is_pandas, is_sparse, require_length
from ..inputs.categories import as_indexable, is_blank
from ..inputs.gaps import blank_cells, rows_with_gaps
from ..types import Array

_NEGLIGIBLE = np.finfo(float).eps / 2  # a weight so far below the largest adds nothing to it


class Selection(NamedTuple):
    kept: Array | None  # the positions of the rows that are used, or None for all
    left_out: dict[str, int]  # the number of rows, by the first reason that applies


def choose_rows(
    inputs: dict[str, Any], subset: Any, weights: Array | None, drops_gaps: bool
) -> Selection:
    """`inputs` are X, y and any offset, by those names."""
    row_totals = _count_totals(as_indexable("y", inputs["y"]))
    all_weights = [each for each in (weights, row_totals) if each is not None]
    has_zero_weights = any(_is_negligible(each, True).any() for each in all_weights)
    if subset is None and not drops_gaps and not has_zero_weights:
        return Selection(None, {})

    inputs = {name: as_indexable(name, values) for name, values in inputs.items()}
    n_rows = _common_length(inputs)
    is_in_subset = np.full(n_rows, True) if subset is None else _read_subset(subset, n_rows)
    reasons = {
        "outside the subset": ~is_in_subset,
        "with weight zero": np.any([_is_negligible(each, is_in_subset) for each in all_weights], 0),
    }
    if drops_gaps:
        reasons["with missing values"] = rows_with_gaps(inputs)

    is_kept = np.full(n_rows, True)
    left_out = {}
    for reason, is_out in reasons.items():
        if count := int(np.count_nonzero(is_kept & is_out)):
            left_out[reason] = count
        is_kept &= ~is_out
    if left_out and not is_kept.any():
        counts = describe_counts(left_out)
        raise ValueError(f"Every row is left out or its weight is zero: {counts}.")
    return Selection(np.flatnonzero(is_kept) if left_out else None, left_out)


def describe_counts(left_out: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())


def _count_totals(y: Any) -> Array | None:
    """Return each row's total if y is a matrix of counts, and otherwise None."""
    if y.ndim != 2 or y.shape[1] < 2:
        return None
    try:
        counts = y if is_sparse(y) else np.where(pd.isna(y), np.nan, y).astype(float)
    except (TypeError, ValueError):  # text, which is refused later if its row is used
        counts = y != 0
    return np.ravel(abs(counts).sum(axis=1))


def _is_negligible(weights: Array, is_in_subset: Array | bool) -> Array:
    """Tell which weights are zero, or as good as zero. SAS's files have 5.4e-79 for it."""
    largest = weights.max(initial=0, where=np.isfinite(weights) & is_in_subset)
    return weights <= _NEGLIGIBLE * largest


def _common_length(inputs: dict[str, Any]) -> int:
    lengths = {values.shape[:1] for values in inputs.values()}
    if len(lengths) > 1 or () in lengths:
        shapes = ", ".join(f"{name} is {values.shape}" for name, values in inputs.items())
        raise ValueError(f"The numbers of rows must match, but {shapes}.")
    return inputs["y"].shape[0]


def _read_subset(subset: Any, n_rows: int) -> Array:
    values = np.asarray(as_indexable("subset", subset))
    require_length("subset", values, n_rows)
    is_wrong = ~pd.Series(values).isin([0, 1, False, True]).to_numpy()
    if is_wrong.any():
        raise ValueError(
            f"subset must be True or False in every row, but is {values[is_wrong][0]} in row "
            f"{is_wrong.argmax()}. Pass a comparison, such as (X['age'] > 65).fillna(False)."
        )
    return values.astype(bool)


def blanks_as_gaps(table: Any) -> Any:
    """Return a pandas table with its blank text missing, and anything else as it is."""
    if not is_pandas(table, "DataFrame"):
        return table
    for j, dtype in enumerate(table.dtypes.tolist()):
        if dtype.kind not in "OU":
            continue
        is_blank_cell = blank_cells(table.iloc[:, j])
        if not is_blank_cell.any():
            continue
        column = table.iloc[:, j].mask(is_blank_cell)
        if is_pandas(dtype, "CategoricalDtype"):
            blank_levels = dtype.categories[is_blank(dtype.categories.to_numpy())]
            column = column.cat.remove_categories(blank_levels)
        table = table.copy(deep=False)
        table.isetitem(j, column)
    return table
