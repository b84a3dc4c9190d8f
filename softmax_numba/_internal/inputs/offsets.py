"""Reads an offset, the known part of each row's scores, in the order of the classes."""

from typing import Any

import numpy as np

from ..errors import RowError, listing
from ..types import Array
from .arrays import as_floats, is_pandas, positions_in
from .tables import as_frame


def read_offset(
    offset: Any, n_rows: int, classes: Array, all_classes: Array, first_row: int = 0
) -> Array | None:
    """Return the offset with a column for each of `classes`, or None.

    `all_classes` also has those that are left out for want of weight, whose columns may be given.
    For two classes, one value a row is the second's log-odds.
    """
    if offset is None:
        return None
    values = as_floats("offset", _by_class(as_frame(offset), classes, all_classes))
    if len(classes) == 2 and values.shape in ((n_rows,), (n_rows, 1)):
        values = np.column_stack([np.zeros(n_rows), values])
    if values.shape == (n_rows, len(all_classes)) and len(all_classes) > len(classes):
        values = values[:, positions_in(all_classes.tolist(), classes.tolist())]
    if values.shape != (n_rows, len(classes)):
        advice = "Only with two classes may it be one value a row."
        if len(classes) == 2:
            advice = f"It may also be {n_rows:,} values: the log-odds of {listing(classes[1:])}."
        raise ValueError(
            f"offset must have a row for each row of X ({n_rows:,}) and a column for each class "
            f"({listing(all_classes)}), but its shape is {values.shape}. {advice}"
        )
    if not np.isfinite(values).all():
        row, k = np.argwhere(~np.isfinite(values))[0]
        wrong = values[row, k]
        where = f", for class {listing(classes[k : k + 1])}"
        remedy = "Every value must be finite."
        raise RowError(f"offset is {wrong} in row", first_row + row, where, remedy, np.isnan(wrong))
    return np.require(values, float, ["C", "A"])


def _by_class(offset: Any, classes: Array, all_classes: Array) -> Any:
    """A table's columns in the order of `classes`, if they are named after them."""
    if not is_pandas(offset, "DataFrame"):
        return offset
    names = offset.columns.tolist()
    if names == list(range(len(names))) and set(names) != set(all_classes):
        return offset  # pandas numbered these columns
    places_by_value = positions_in(names, classes)
    places_by_text = positions_in(
        map(str, names), map(str, classes)
    )  # as Polars and Arrow name them
    places = np.maximum(places_by_value, places_by_text)
    if (places < 0).all():
        return offset
    if len(names) == 1 and len(classes) == 2 and places[1] == 0:  # the second class's log-odds
        return offset
    if (places < 0).any() or len(set(names)) < len(names):
        raise ValueError(
            f"offset's columns are {listing(names)}, but the classes are {listing(classes)}. "
            "Name one column after each class, or pass an array in the classes' order."
        )
    return offset.iloc[:, places]
