"""X, y and weights as the user gave them, turned into a problem."""

from typing import Any

from .._data.rows import Rows
from .arguments import is_dask, require_same_index
from .labels import choose_classes, read_labels
from .problem import Problem, pose
from .schema import read_features


def read_problem(X: Any, y: Any, sample_weight: Any, class_weight: Any = None) -> Problem:
    if is_dask(X):
        from .partitions import read_partitions

        return pose(*read_partitions(X, y, sample_weight, class_weight))
    require_same_index(X=X, y=y, sample_weight=sample_weight)
    schema, matrix = read_features(X)
    labels = read_labels(y, sample_weight, matrix.shape[0])
    classes, factors = choose_classes(
        labels.classes, labels.totals(), matrix.shape[0], class_weight
    )
    return pose(Rows(matrix, *labels.encode(classes, factors)), schema, classes)
