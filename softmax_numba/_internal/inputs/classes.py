"""Which classes a model has, and the factor by which `class_weight` multiplies their rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import listing, warn
from ..types import Array
from .arguments import (
    number,
)

MAX_CLASSES = 100_000


def choose_classes(
    classes: Array, totals: Array, n_rows: int, class_weight: Any, is_matrix: bool
) -> tuple[Array, Array]:
    """The classes that have any weight, and the factor that `class_weight` gives each."""
    if n_rows == 0:
        raise ValueError("X has no rows. There is nothing to fit.")
    factors = class_factors(classes, totals, class_weight)
    empty_classes = classes[totals == 0]
    has_weight = (totals > 0) & (factors > 0)
    _require_usable(classes[has_weight], n_rows)
    if is_matrix and len(empty_classes):
        warn(
            f"y has columns that are zero in every row with any weight: {listing(empty_classes)}. "
            "Those classes are left out, so predictions have fewer columns than y: see "
            "`model.classes`."
        )
    return classes[has_weight], factors[has_weight]


def _require_usable(classes: Array, n_rows: int) -> None:
    """There must be two classes, but not so many that y is surely something else."""
    if len(classes) == 0:
        raise ValueError("Every row's weight is zero. Check sample_weight, class_weight and y.")
    if len(classes) == 1:
        raise ValueError(
            f"y has only one class with any weight ({listing(classes)}). At least two are needed."
        )
    is_fractional = classes.dtype.kind == "f" and (classes % 1).any()
    if len(classes) > MAX_CLASSES or (is_fractional and len(classes) > max(n_rows / 2, 20)):
        raise ValueError(
            f"y has {len(classes):,} different values in {n_rows:,} rows, so it looks continuous "
            f"or like an identifier. Group it into classes; the limit is {MAX_CLASSES:,}."
        )


def class_factors(classes: Array, totals: Array, class_weight: Any) -> Array:
    """Each class's factor. "balanced" gives every class that has any weight the mean total."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        mean_total = totals.sum() / max(np.count_nonzero(totals), 1)
        return mean_total / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}.")
    known = set(classes)
    if unknown := [label for label in class_weight if label not in known]:
        raise ValueError(
            f"class_weight names {listing(unknown)}, but y's classes are {listing(classes)}."
        )
    return np.array([number(f"class_weight[{c}]", class_weight.get(c, 1)) for c in classes])
