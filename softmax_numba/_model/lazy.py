"""Predictions for a Dask collection, as a lazy array."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from .._data.cluster import Task
from .._inputs.partitions import cut, edges_of, partitions
from .._inputs.reading import named_columns
from .._types import Array
from .state import State


def predict_lazily(predict: Callable[..., Array], state: State, X: Any, offset: Any) -> Any:
    """`predict(partition, its offset)` for each partition of X."""
    parts, is_array = partitions(X), isinstance(X, da.Array)
    lengths = X.chunks[0] if is_array else [np.nan] * len(parts)
    offsets, no_offset = [offset] * len(parts), offset
    if offset is not None and not named_columns("offset", offset, X):
        offsets = cut("offset", offset, list(pairwise(edges_of(X, parts))))
        no_offset = np.empty((0, len(state.classes)))
    # Trying no rows finds a missing column now, and the type of the result.
    width = X.shape[1] if X.shape[1] >= 0 else state.schema.n_features
    empty = predict(np.empty((0, width)) if is_array else X._meta, no_offset)
    task = delayed(Task(_predict_partition, predict))
    blocks = [
        da.from_delayed(task.run(i, parts[i], offsets[i]), (length, *empty.shape[1:]), meta=empty)
        for i, length in enumerate(lengths)
    ]
    return da.concatenate(blocks)


def _predict_partition(predict: Callable[..., Array], number: int, X: Any, offset: Any) -> Array:
    try:
        return predict(X, offset)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from error
