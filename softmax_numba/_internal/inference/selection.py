"""The rows that count. The others are dropped before they are read, so they may hold anything."""

from typing import Any

import numpy as np
import pandas as pd

from ..inputs.arguments import is_pandas, require_length
from ..inputs.gaps import blank_cells, rows_with_gaps
from ..inputs.labels import as_indexable, is_blank
from ..types import Array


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
        reasons["with missing values"] = rows_with_gaps(inputs)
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


def blanks_as_gaps(table: Any) -> Any:
    """The table with its blank text missing. Anything but a pandas DataFrame stays as it is."""
    if not is_pandas(table, "DataFrame"):
        return table
    for j, dtype in enumerate(table.dtypes.tolist()):
        if dtype.kind in "OU" and (blanks := blank_cells(table.iloc[:, j])).any():
            column = table.iloc[:, j].mask(blanks)
            if is_pandas(dtype, "CategoricalDtype"):
                blank_levels = dtype.categories[is_blank(dtype.categories.to_numpy())]
                column = column.cat.remove_categories(blank_levels)
            table = table.copy(deep=False)
            table.isetitem(j, column)
    return table


def _read_subset(subset: Any, n_rows: int) -> Array:
    values = np.asarray(as_indexable("subset", subset))
    require_length("subset", values, n_rows)
    if (is_wrong := ~pd.Series(values).isin([0, 1, False, True]).to_numpy()).any():
        raise ValueError(
            f"subset must be True or False in every row, but is {values[is_wrong][0]} in row "
            f"{is_wrong.argmax()}. Pass a comparison, such as (X['age'] > 65).fillna(False)."
        )
    return values.astype(bool)
