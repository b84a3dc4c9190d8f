"""Takes Dask collections apart into partitions of whole rows, and predicts on them."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeAlias

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask import delayed
from scipy import sparse

from ..data.cluster import OpaqueJob
from ..errors import listing
from ..types import Array
from .arguments import as_array, is_dask, is_pandas, is_sparse
from .frames import as_column, as_frame
from .naming import named_columns

Span: TypeAlias = tuple[int, int]  # a partition's first row, and the row after its last


def predict_lazily(
    predict: Callable[..., Array], X: Any, offset: Any, n_columns: int, n_classes: int
) -> Any:
    """Return a Dask array of `predict(partition, its offset)` for each partition of X.

    `n_columns` is what the model expects of an array.
    """
    parts = partitions(X)
    offsets = [offset] * len(parts)  # none, or names of X's columns
    empty_offset = offset
    if offset is not None and not named_columns("offset", offset, X):
        offsets = cut("offset", offset, list(pairwise(_edges_of(X, parts))))
        empty_offset = np.empty((0, n_classes))
    if isinstance(X, da.Array):
        lengths = X.chunks[0]
        no_rows = np.empty((0, n_columns if np.isnan(X.shape[1]) else X.shape[1]))
    else:
        lengths = [np.nan] * len(parts)
        no_rows = X._meta
    # Trying no rows finds a missing column now, and the type of the result.
    empty = predict(no_rows, empty_offset)
    task = delayed(OpaqueJob(_predict_partition, predict))
    blocks = []
    for number, length in enumerate(lengths):
        block = task.run(number, parts[number], offsets[number])
        blocks.append(da.from_delayed(block, (length, *empty.shape[1:]), meta=empty))
    return da.concatenate(blocks)


def _predict_partition(predict: Callable[..., Array], number: int, X: Any, offset: Any) -> Array:
    try:
        return predict(X, offset)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from error


def pinned(table: Any) -> Any:
    """The table, such that every choice of its columns comes from the same partition tasks.

    Otherwise Dask plans a join or a shuffle anew for each choice, and their rows come out in
    different orders.
    """
    import dask.dataframe as dd

    parts = [
        delayed(in_declared_order)(part, table.columns, i)
        for i, part in enumerate(partitions(table))
    ]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, table._meta, verify_meta=False)


def partitions(values: Any) -> list[Any]:
    """Delayed runs of whole rows."""
    blocks = values.to_delayed()
    if isinstance(blocks, list):  # a DataFrame's partitions
        return blocks
    if blocks.ndim > 2:
        raise ValueError(f"A Dask array of {blocks.ndim} dimensions cannot be used. Reshape it.")
    return [delayed(_join)(list(row), 1) for row in blocks.reshape(len(blocks), -1)]


def on_each_partition(job: Callable[[str, Any], Any], name: str, values: Any) -> tuple[Any, ...]:
    """Compute `job(name, partition)` for each partition of the argument called `name`."""
    return dask.compute(*[delayed(job)(name, part) for part in partitions(values)])


def _join(pieces: list[Any], axis: int) -> Any:
    """Join computed blocks, of any one kind, end to end (axis 0) or side by side (axis 1)."""
    if len(pieces) == 1:
        return pieces[0]
    if is_pandas(pieces[0], "Series", "DataFrame"):
        return pd.concat(pieces)
    if is_sparse(pieces[0]):
        return (sparse.hstack if axis else sparse.vstack)(pieces, format="csr")
    return np.concatenate([as_array("A Dask block", piece) for piece in pieces], axis)


def in_declared_order(part: Any, names: Any, number: int) -> Any:
    """A partition with its columns in the order that the Dask DataFrame declares."""
    if names is None or part.columns.equals(names):
        return part
    odd = names.symmetric_difference(part.columns, sort=False)
    if len(odd) and len(part):
        raise ValueError(
            f"Partition {number} of X {'lacks' if odd[0] in names else 'has an undeclared'} "
            f"column {listing(odd[:1])}. Give every partition the same columns."
        )
    return part.reindex(columns=names)


def _edges_of(values: Any, parts: list[Any]) -> Array:
    """The row at which each partition starts, then their total. Unknown lengths cost a pass."""
    lengths = values.chunks[0] if isinstance(values, da.Array) else [np.nan]
    if np.isnan(lengths).any():
        lengths = dask.compute(*[part.shape[0] for part in parts])
    return np.cumsum([0, *lengths])


def cut(name: str, values: Any, spans: list[Span]) -> list[Any]:
    """Return delayed pieces of `values`, one with the same rows as each of X's partitions."""
    if values is None:
        return [None] * len(spans)
    if is_dask(values):
        parts = partitions(values)
        edges = _edges_of(values, parts)
    else:
        values = _as_sliceable(name, values)
        parts = [delayed(values)]
        edges = np.array([0, values.shape[0] if values.ndim else 0])
    n_rows = spans[-1][1]
    if edges[-1] != n_rows:
        raise ValueError(
            f"{name} has {edges[-1]:,} rows, but X has {n_rows:,}. They must match; "
            "if the rows are drawn at random, persist them first."
        )
    pieces = []
    for start, stop in spans:
        last_row = max(start, stop - 1)
        first, last = np.searchsorted(edges[:-1], [start, last_row], side="right") - 1
        joined = delayed(_join)(parts[first : last + 1], 0)
        pieces.append(delayed(_rows_between)(joined, start - edges[first], stop - edges[first]))
    # Values in memory go to the workers now, and not again inside the graph of every pass.
    return pieces if is_dask(values) else list(dask.persist(*pieces))


def _as_sliceable(name: str, values: Any) -> Any:
    values = as_frame(values)
    if not is_pandas(values, "Series"):  # which keeps its index, to be checked against X's
        values = as_column(values)
    return values if hasattr(values, "shape") else as_array(name, values)


def _rows_between(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]
