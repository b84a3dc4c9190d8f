"""X, y, weights and offsets as the user gave them, turned into a problem."""

from ..data.rows import Rows
from ..types import ClassWeight, Features, Names, Offset, PerRow, Response
from .arguments import is_dask, require_same_index
from .classes import choose_classes
from .labels import read_labels
from .naming import take_columns
from .offsets import read_offset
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
        from .reading_dask import read_partitions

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
