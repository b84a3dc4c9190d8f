"""An offset: a known part of each row's scores."""

from typing import Any

import numpy as np

from .._types import Array
from .arguments import as_floats, listing
from .frames import column_names, select


def read_offset(
    offset: Any, n_rows: int, classes: Array, all_classes: Array, first_row: int = 0
) -> Array | None:
    """A column for each of `classes`. `all_classes` also has those left out for want of weight."""
    if offset is None:
        return None
    values = as_floats("offset", _by_class(offset, classes, all_classes))
    if values.shape == (n_rows, len(all_classes)) and len(all_classes) > len(classes):
        position = {label: k for k, label in enumerate(all_classes.tolist())}
        values = values[:, [position[label] for label in classes.tolist()]]
    if values.shape != (n_rows, len(classes)):
        raise ValueError(
            f"offset must have a row for each row of X ({n_rows:,}) and a column for each class "
            f"({listing(all_classes)}), but its shape is {values.shape}."
        )
    if not np.isfinite(values).all():
        row, k = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(
            f"offset is {values[row, k]} in row {first_row + row}, for class "
            f"{listing(classes[k : k + 1])}. Every value must be finite."
        )
    return np.require(values, float, ["C", "A"])


def _by_class(offset: Any, classes: Array, all_classes: Array) -> Any:
    """A table's columns in the order of `classes`, if they are named after them."""
    names = column_names(offset)
    if names is None:
        return offset
    if names == list(range(len(names))) and set(names) != set(all_classes):
        return offset  # pandas numbered these columns
    # Polars and Arrow can only spell a class as text.
    by_name = {spelling: name for name in names for spelling in (str(name), name)}
    found = [by_name.get(label, by_name.get(str(label))) for label in classes]
    missing = [label for label, name in zip(classes, found, strict=True) if name is None]
    if len(missing) == len(classes):
        return offset
    if missing or len(set(names)) < len(names):
        raise ValueError(
            f"offset's columns are {listing(names)}, but the classes are {listing(classes)}. "
            "Name one column after each class, or pass an array in the classes' order."
        )
    return select(offset, found)
