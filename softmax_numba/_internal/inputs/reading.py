"""X, y, weights and offsets as the user gave them, turned into a problem."""

from typing import Any

from ..data.rows import Rows
from ..errors import listing
from ..types import ClassWeight, Features, Names, Offset, PerRow, Response
from .arguments import is_dask, require_same_index
from .frames import as_frame, has_names, named_columns
from .labels import choose_classes, read_labels, read_offset
from .problem import Problem
from .schema import read_features, read_names


def read_problem(
    X: Features,
    y: Response,
    sample_weight: PerRow | None,
    class_weight: ClassWeight | str | None = None,
    offset: Offset | None = None,
    feature_names: Names | None = None,
    keeps_gaps: bool = False,
) -> Problem:
    """With `keeps_gaps`, a gap in a factor becomes NaN, as one in a number does, to be filled."""
    X, per_row = take_columns(X, y=y, sample_weight=sample_weight, offset=offset)
    names = read_names(feature_names, X)
    if is_dask(X):
        from .partitions import read_partitions

        data, schema, classes = read_partitions(X, class_weight, **per_row)
        return Problem(data, schema.named(names), classes)
    require_same_index(X=X, **per_row)
    schema, matrix = read_features(X, keeps_gaps)
    n_rows = matrix.shape[0]
    labels = read_labels(per_row["y"], per_row["sample_weight"], n_rows)
    classes, class_factors = choose_classes(
        labels.classes, labels.totals(), n_rows, class_weight, labels.targets.is_soft
    )
    targets, weights = labels.encode(classes, class_factors)
    offsets = read_offset(per_row["offset"], n_rows, classes, labels.classes)
    return Problem(Rows(matrix, targets, weights, offset=offsets), schema.named(names), classes)


def take_columns(X: Any, **per_row: Any) -> tuple[Any, dict[str, Any]]:
    """Return X without the columns that arguments name, and the arguments with those in place.

    A Polars or Arrow X comes back as pandas, if any column is named.
    """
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
