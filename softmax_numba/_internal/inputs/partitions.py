"""Dask collections as partitions, each read or predicted by the code for data in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask import delayed
from scipy import sparse

from ..data.cluster import UNSTEADY, PartitionedRows, Task
from ..data.rows import Rows
from ..errors import listing
from ..types import Array
from .arguments import as_array, is_dask, is_pandas, is_sparse, require_same_index
from .columns import Survey, settle_columns, survey_table
from .frames import as_column, as_frame, named_columns
from .labels import (
    MAX_CLASSES,
    NEGLIGIBLE_WEIGHT,
    choose_classes,
    factorise,
    is_categorical,
    read_labels,
    read_offset,
    refuse_shares,
)
from .schema import Schema, read_features


def read_partitions(
    X: Any, class_weight: Any, y: Any, sample_weight: Any, offset: Any
) -> tuple[PartitionedRows, Schema, Array]:
    parts, names = partitions(X), getattr(X, "columns", None)
    lengths, surveys = zip(
        *dask.compute(*[delayed(_survey)(part, names, i) for i, part in enumerate(parts)]),
        strict=True,
    )
    edges = np.cumsum([0, *lengths]).tolist()
    spans = [(start, stop) for start, stop in pairwise(edges) if stop > start]
    if not spans:
        raise ValueError("X has no rows. There is nothing to fit.")
    parts = list(compress(parts, lengths))
    found = dict(compress(enumerate(surveys), lengths))
    first = next(iter(found.values()))
    schema = first if isinstance(first, Schema) else Schema.of(settle_columns(found))
    weights = cut("sample_weight", sample_weight, spans)
    labels = list(zip(cut("y", y, spans), weights, spans, strict=True))
    tallies = dask.compute(*[delayed(_tally)(*pieces) for pieces in labels])
    tally = _merge_tallies(tallies)
    classes, factors = choose_classes(
        tally.classes, tally.totals, edges[-1], class_weight, tally.is_matrix
    )
    read = _Reader(schema, tally, classes, factors)
    offsets = cut("offset", offset, spans)
    inputs = [(p, o, *pieces) for p, o, pieces in zip(parts, offsets, labels, strict=True)]
    return PartitionedRows(read, inputs), schema, classes


def predict_lazily(predict: Callable[..., Array], X: Any, offset: Any, d: int, K: int) -> Any:
    """`predict(partition, its offset)` for each partition of X, by d features and K classes."""
    parts, is_array = partitions(X), isinstance(X, da.Array)
    lengths = X.chunks[0] if is_array else [np.nan] * len(parts)
    offsets, no_offset = [offset] * len(parts), offset
    if offset is not None and not named_columns("offset", offset, X):
        offsets = cut("offset", offset, list(pairwise(edges_of(X, parts))))
        no_offset = np.empty((0, K))
    # Trying no rows finds a missing column now, and the type of the result.
    width = X.shape[1] if X.shape[1] >= 0 else d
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


def pinned(table: Any) -> Any:
    """The table, such that every choice of its columns comes from the same partition tasks.

    Otherwise Dask plans a join or a shuffle anew for each choice, and their rows come out in
    different orders.
    """
    import dask.dataframe as dd

    parts = [delayed(_by_name)(part, table.columns, i) for i, part in enumerate(partitions(table))]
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
    if len(pieces) == 1:
        return pieces[0]
    if is_pandas(pieces[0], "Series", "DataFrame"):
        return pd.concat(pieces)
    if is_sparse(pieces[0]):
        return (sparse.hstack if axis else sparse.vstack)(pieces, format="csr")
    return np.concatenate([as_array("A Dask block", piece) for piece in pieces], axis)


def _by_name(part: Any, names: Any, number: int) -> Any:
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


def _survey(part: Any, names: Any, number: int) -> tuple[int, Survey | Schema]:
    if is_pandas(part, "DataFrame"):
        return len(part), survey_table(_by_name(part, names, number)) if len(part) else {}
    return part.shape[0], read_features(part)[0]


def edges_of(values: Any, parts: list[Any]) -> Array:
    """The row at which each partition starts, then their total. Unknown lengths cost a pass."""
    lengths = values.chunks[0] if isinstance(values, da.Array) else [np.nan]
    if np.isnan(lengths).any():
        lengths = dask.compute(*[part.shape[0] for part in parts])
    return np.cumsum([0, *lengths])


def cut(name: str, values: Any, spans: list[tuple[int, int]]) -> list[Any]:
    """Delayed pieces of `values` with the same rows as X's partitions."""
    if values is None:
        return [None] * len(spans)
    if is_dask(values):
        parts = partitions(values)
        edges = edges_of(values, parts)
    else:
        values = as_frame(values)
        values = values if is_pandas(values, "Series") else as_column(values)
        values = values if hasattr(values, "shape") else as_array(name, values)
        parts, edges = [delayed(values)], np.array([0, values.shape[0] if values.ndim else 0])
    if edges[-1] != spans[-1][1]:
        raise ValueError(
            f"{name} has {edges[-1]:,} rows, but X has {spans[-1][1]:,}. They must match; "
            "if the rows are drawn at random, persist them first."
        )
    pieces = []
    for start, stop in spans:
        first, last = np.searchsorted(edges[:-1], [start, max(start, stop - 1)], side="right") - 1
        joined = delayed(_join)(parts[first : last + 1], 0)
        pieces.append(delayed(_rows_between)(joined, start - edges[first], stop - edges[first]))
    # Values in memory go to the workers now, and not again inside the graph of every pass.
    return pieces if is_dask(values) else list(dask.persist(*pieces))


def _rows_between(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


class Tally(NamedTuple):
    """What some partitions show of y and the weights."""

    classes: Array
    totals: Array  # the weight of each class
    heaviest_row: float
    is_matrix: bool
    is_categorical: bool


def _tally(y: Any, sample_weight: Any, span: tuple[int, int]) -> Tally:
    start, stop = span
    labels = read_labels(y, sample_weight, stop - start, start)
    totals = labels.totals()
    # Past the limit y is refused anyway, and a continuous y would be gathered whole.
    kept = np.sort(np.argsort(totals == 0, kind="stable")[: MAX_CLASSES + 1])
    return Tally(
        classes=labels.classes[kept],
        totals=totals[kept],
        heaviest_row=labels.weights.max(),
        is_matrix=labels.targets.is_soft,
        is_categorical=is_categorical(y.iloc[:, 0] if is_pandas(y, "DataFrame") else y),
    )


def _merge_tallies(tallies: Sequence[Tally]) -> Tally:
    """Add the tallies up, and make the checks that one partition alone cannot."""
    first = tallies[0]
    if all(np.array_equal(tally.classes, first.classes) for tally in tallies):
        classes = first.classes  # keeps a categorical's order
        totals = np.sum([tally.totals for tally in tallies], axis=0)
    else:
        every = np.concatenate([tally.classes for tally in tallies])
        classes, codes = factorise("y", every, len(every))
        totals = np.bincount(codes, np.concatenate([tally.totals for tally in tallies]))
    if not (first.is_matrix or first.is_categorical):
        refuse_shares(classes, classes)
    heaviest_row = max(tally.heaviest_row for tally in tallies)
    totals[totals < NEGLIGIBLE_WEIGHT * heaviest_row] = 0
    return first._replace(classes=classes, totals=totals, heaviest_row=heaviest_row)


@dataclass(frozen=True)
class _Reader:
    """What a task must know of all the partitions to read its own."""

    schema: Schema
    tally: Tally
    classes: Array  # those of the tally that have any weight
    class_factors: Array

    def __call__(
        self, X: Any, offset: Any, y: Any, sample_weight: Any, span: tuple[int, int]
    ) -> Rows:
        start, stop = span
        n_rows = stop - start
        if X.shape[0] != n_rows:
            raise ValueError(UNSTEADY)
        require_same_index(X=X, y=y, sample_weight=sample_weight, offset=offset)
        matrix = self.schema.encode(X, start)
        labels = read_labels(y, sample_weight, n_rows, start)
        labels.weights[labels.weights < NEGLIGIBLE_WEIGHT * self.tally.heaviest_row] = 0
        targets, weights = labels.encode(self.classes, self.class_factors)
        offset = read_offset(offset, n_rows, self.classes, self.tally.classes, start)
        return Rows(matrix, targets, weights, start, offset)
