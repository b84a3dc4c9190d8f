"""Dask collections as partitions, each read by the code that reads data in memory."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask import delayed
from scipy import sparse

from .._data.cluster import PartitionedRows, Task
from .._data.rows import Rows
from .._types import Array
from .arguments import as_array, is_dask, is_pandas, is_sparse, require_same_index
from .labels import MAX_CLASSES, choose_classes, factorise, read_labels
from .offsets import read_offset
from .schema import Schema, read_features
from .tables import learn_schema


def read_partitions(
    X: Any, class_weight: Any, y: Any, sample_weight: Any, offset: Any
) -> tuple[PartitionedRows, Schema, Array]:
    parts = _partitions(X)
    lengths, schemas = zip(*dask.compute(*map(delayed(_survey), parts)), strict=True)
    edges = np.cumsum([0, *lengths]).tolist()
    spans = [(start, stop) for start, stop in pairwise(edges) if stop > start]
    if not spans:
        raise ValueError("X has no rows. There is nothing to fit.")
    parts = [part for part, length in zip(parts, lengths, strict=True) if length]
    schema = _merge_schemas([schema for schema in schemas if schema])
    weights = _cut("sample_weight", sample_weight, spans)
    labels = list(zip(_cut("y", y, spans), weights, spans, strict=True))
    tallies = dask.compute(*[delayed(_tally)(*pieces) for pieces in labels])
    all_classes, totals = _merge_tallies(tallies)
    classes, factors = choose_classes(all_classes, totals, edges[-1], class_weight)
    read = partial(_read_rows, schema, classes, all_classes, factors)
    offsets = _cut("offset", offset, spans)
    inputs = [(p, o, *pieces) for p, o, pieces in zip(parts, offsets, labels, strict=True)]
    return PartitionedRows(read, inputs), schema, classes


def pinned(table: Any) -> Any:
    """The table, such that every choice of its columns comes from the same partition tasks.

    Otherwise Dask plans a join or a shuffle anew for each choice, and their rows come out in
    different orders.
    """
    import dask.dataframe as dd

    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(table.to_delayed(), table._meta, verify_meta=False)


def map_partitions(X: Any, schema: Schema, predict: Callable[..., Array], *args: Any) -> Any:
    """`predict(partition, *args)` for each partition, as one lazy array."""
    parts, is_array = _partitions(X), isinstance(X, da.Array)
    lengths = X.chunks[0] if is_array else [np.nan] * len(parts)
    # Trying no rows finds a missing column now, and the type of the result.
    width = X.shape[1] if X.shape[1] >= 0 else schema.n_features
    empty = predict(np.empty((0, width)) if is_array else X._meta, *args)
    task = delayed(Task(_predict_partition, predict, args))
    blocks = [
        da.from_delayed(task.run(part, i), (length, *empty.shape[1:]), meta=empty)
        for i, (part, length) in enumerate(zip(parts, lengths, strict=True))
    ]
    return da.concatenate(blocks)


def _predict_partition(predict: Callable[..., Array], args: Any, part: Any, number: int) -> Array:
    try:
        return predict(part, *args)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from error


def _partitions(values: Any) -> list[Any]:
    """Delayed runs of whole rows."""
    blocks = values.to_delayed()
    if isinstance(blocks, list):  # a DataFrame's partitions
        return blocks
    if blocks.ndim > 2:
        raise ValueError(f"A Dask array of {blocks.ndim} dimensions cannot be used. Reshape it.")
    return [delayed(_join)(list(row), 1) for row in blocks.reshape(len(blocks), -1)]


def _join(pieces: list[Any], axis: int) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if is_pandas(pieces[0], "Series", "DataFrame"):
        return pd.concat(pieces)
    if is_sparse(pieces[0]):
        return (sparse.hstack if axis else sparse.vstack)(pieces, format="csr")
    return np.concatenate([as_array("A Dask block", piece) for piece in pieces], axis)


def _survey(part: Any) -> tuple[int, Schema | None]:
    if is_pandas(part, "DataFrame"):
        return len(part), learn_schema(part) if len(part) else None
    return part.shape[0], read_features(part)[0]


def _merge_schemas(schemas: list[Schema]) -> Schema:
    if all(schema == schemas[0] for schema in schemas):
        return schemas[0]
    columns = []
    for versions in zip(*[schema.columns or () for schema in schemas], strict=False):
        column, levels = versions[0], {version.levels for version in versions}
        if len(levels) > 1 and None not in levels:
            column = column._replace(levels=tuple(sorted({x for some in levels for x in some})))
        columns.append(column)
    return Schema.of(columns) if columns else schemas[0]  # other mismatches fail when read


def _cut(name: str, values: Any, spans: list[tuple[int, int]]) -> list[Any]:
    """Delayed pieces of `values` with the same rows as X's partitions."""
    if values is None:
        return [None] * len(spans)
    if is_dask(values):
        parts = _partitions(values)
        edges = np.cumsum([0, *dask.compute(*[part.shape[0] for part in parts])])
    else:
        values = values if hasattr(values, "shape") else as_array(name, values)
        parts, edges = [delayed(values)], np.array([0, values.shape[0] if values.ndim else 0])
    if edges[-1] != spans[-1][1]:
        raise ValueError(
            f"{name} has {edges[-1]:,} rows, but X has {spans[-1][1]:,}. They must match."
        )
    pieces = []
    for start, stop in spans:
        first, last = np.searchsorted(edges, [start, stop - 1], side="right") - 1
        joined = delayed(_join)(parts[first : last + 1], 0)
        pieces.append(delayed(_rows_between)(joined, start - edges[first], stop - edges[first]))
    return pieces


def _rows_between(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def _tally(y: Any, sample_weight: Any, span: tuple[int, int]) -> tuple[Array, Array]:
    labels = read_labels(y, sample_weight, span[1] - span[0], span[0])
    totals = labels.totals()
    # Past the limit y is refused anyway, and a continuous y would be gathered whole.
    kept = np.sort(np.argsort(totals == 0, kind="stable")[: MAX_CLASSES + 1])
    return labels.classes[kept], totals[kept]


def _merge_tallies(tallies: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    classes, totals = zip(*tallies, strict=True)
    if all(np.array_equal(some, classes[0]) for some in classes):  # keeps a categorical's order
        return classes[0], np.sum(totals, axis=0)
    every = np.concatenate(classes)
    distinct, codes = factorise("y", every, len(every))
    return distinct, np.bincount(codes, np.concatenate(totals))


def _read_rows(
    schema: Schema,
    classes: Array,
    all_classes: Array,
    factors: Array,
    X: Any,
    offset: Any,
    y: Any,
    sample_weight: Any,
    span: tuple[int, int],
) -> Rows:
    require_same_index(X=X, y=y, sample_weight=sample_weight, offset=offset)
    start = span[0]
    matrix = schema.encode(X, start)
    labels = read_labels(y, sample_weight, matrix.shape[0], start)
    offset = read_offset(offset, matrix.shape[0], classes, all_classes, start)
    return Rows(matrix, *labels.encode(classes, factors), start, offset)
