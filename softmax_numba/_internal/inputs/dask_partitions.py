"""Reads Dask collections to fit or to predict, each partition by the code for data in memory.

For a fit, two passes find what all partitions must agree on: the levels, and then the classes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any, NamedTuple, TypeAlias

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask import delayed
from scipy import sparse

from ..rows.cluster import UNSTEADY, OpaqueJob, PartitionedRows
from ..rows.rows import Rows
from ..types import Array
from .arrays import as_array, is_categorical, is_dask, is_pandas, is_sparse
from .columns import Survey, settle_columns, survey_table
from .labels import (
    MAX_CLASSES,
    NEGLIGIBLE_WEIGHT,
    choose_classes,
    factorise,
    read_labels,
    refuse_shares,
)
from .offsets import read_offset
from .remedies import ON_DASK
from .schema import Schema, read_features
from .tables import as_column, as_frame, in_declared_order, named_columns, require_same_index

Span: TypeAlias = tuple[int, int]  # a partition's first row, and the row after its last


def read_partitions(
    X: Any, class_weight: Any, y: Any, sample_weight: Any, offset: Any
) -> tuple[PartitionedRows, Schema, Array]:
    """Return the rows, which are read again in each pass, their schema and the classes."""
    schema, parts, spans = _survey_partitions(X)
    labels = cut("y", y, spans)
    weights = cut("sample_weight", sample_weight, spans)
    tasks = [delayed(_tally)(*pieces) for pieces in zip(labels, weights, spans, strict=True)]
    tally = _merge_tallies(dask.compute(*tasks))
    n_rows = spans[-1][1]
    classes, factors = choose_classes(
        tally.classes, tally.totals, n_rows, class_weight, tally.is_matrix
    )
    offsets = cut("offset", offset, spans)
    arguments = list(zip(parts, offsets, labels, weights, spans, strict=True))
    return PartitionedRows(_Reader(schema, tally, classes, factors), arguments), schema, classes


def _survey_partitions(X: Any) -> tuple[Schema, list[Any], list[Span]]:
    """Return X's schema, the partitions that have rows, and which rows those are."""
    parts = partitions(X)
    names = getattr(X, "columns", None)
    tasks = [delayed(_survey)(part, names, number) for number, part in enumerate(parts)]
    lengths, surveys = zip(*dask.compute(*tasks), strict=True)
    if not any(lengths):
        raise ValueError("X has no rows. There is nothing to fit.")
    by_number = dict(compress(enumerate(surveys), lengths))
    first = next(iter(by_number.values()))
    schema = first if isinstance(first, Schema) else Schema.of(settle_columns(by_number, ON_DASK))
    spans = pairwise(np.cumsum([0, *lengths]).tolist())
    return schema, list(compress(parts, lengths)), list(compress(spans, lengths))


def _survey(part: Any, names: Any, number: int) -> tuple[int, Survey | Schema]:
    """Return a partition's length, and a table's survey or an array's schema."""
    if not is_pandas(part, "DataFrame"):
        return part.shape[0], read_features(part)[0]
    if not len(part):
        return 0, {}
    return len(part), survey_table(in_declared_order(part, names, number))


class Tally(NamedTuple):
    """What some partitions show of y and the weights."""

    classes: Array
    totals: Array  # the weight of each class
    heaviest_row: float
    is_matrix: bool
    is_categorical: bool


def _tally(y: Any, sample_weight: Any, span: Span) -> Tally:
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

    def __call__(self, X: Any, offset: Any, y: Any, sample_weight: Any, span: Span) -> Rows:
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
