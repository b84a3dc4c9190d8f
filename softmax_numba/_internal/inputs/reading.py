"""X, y, weights and offsets as the user gave them, turned into a problem."""

from typing import Any

from ..data.rows import Rows
from ..errors import listing
from ..types import ClassWeight, Features, Names, Offset, PerRow, Response
from .arguments import is_dask, require_same_index
from .frames import as_frame, has_names, named_columns
from .labels import choose_classes, read_labels, read_offset
from .problem import Problem
from .schema import read_features


def read_problem(
    X: Features,
    y: Response,
    sample_weight: PerRow | None,
    class_weight: ClassWeight | str | None = None,
    offset: Offset | None = None,
    feature_names: Names | None = None,
) -> Problem:
    X, per_row = take_columns(X, y=y, sample_weight=sample_weight, offset=offset)
    if feature_names is not None and hasattr(X, "columns"):
        raise ValueError("feature_names is for arrays, and X is a table. Rename its columns.")
    if is_dask(X):
        from .partitions import read_partitions

        data, schema, classes = read_partitions(X, class_weight, **per_row)
        return Problem(data, schema.named(feature_names), classes)
    require_same_index(X=X, **per_row)
    schema, matrix = read_features(X)
    n = matrix.shape[0]
    labels = read_labels(per_row["y"], per_row["sample_weight"], n)
    is_matrix = labels.targets.is_soft
    classes, factors = choose_classes(labels.classes, labels.totals(), n, class_weight, is_matrix)
    known = read_offset(per_row["offset"], n, classes, labels.classes)
    rows = Rows(matrix, *labels.encode(classes, factors), offset=known)
    return Problem(rows, schema.named(feature_names), classes)


def take_columns(X: Any, **per_row: Any) -> tuple[Any, dict[str, Any]]:
    """X without the columns that arguments name, and the arguments with those columns in place.

    A Polars or Arrow X comes back as pandas.
    """
    named = {key: names for key, v in per_row.items() if (names := named_columns(key, v, X))}
    if not named:
        return X, per_row
    X = as_frame(X)
    for key, names in named.items():
        if not has_names(X):
            raise ValueError(
                f"{key} is {listing(names)}, but X is not a table with named columns: it is of "
                f"type {type(X).__name__}. Pass a DataFrame, or {key}'s value for each row."
            )
        present = X.columns.tolist()
        if wrong := [name for name in names if present.count(name) != 1]:
            raise ValueError(
                f"{key} names {wrong[0]!r}, which must be exactly one of X's columns: "
                f"{listing(present)}."
            )
    if is_lazy := is_dask(X):
        from .partitions import pinned

        X = pinned(X)
    per_row |= {key: X[names if len(names) > 1 else names[0]] for key, names in named.items()}
    taken = {name for names in named.values() for name in names}
    if is_lazy:
        return X.drop(columns=list(taken)), per_row
    return X.take([j for j, name in enumerate(present) if name not in taken], axis=1), per_row
