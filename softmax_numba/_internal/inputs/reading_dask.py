"""Reads training data from Dask collections, each partition by the code for data in memory.

Two passes find what all partitions must agree on: the columns' levels, and then the classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
from dask import delayed

from ..data.cluster import UNSTEADY, PartitionedRows
from ..data.rows import Rows
from ..types import Array
from .arguments import is_pandas, require_same_index
from .categories import factorise, is_categorical
from .classes import MAX_CLASSES, choose_classes
from .columns import Survey, settle_columns, survey_table
from .labels import NEGLIGIBLE_WEIGHT, read_labels, refuse_shares
from .offsets import read_offset
from .partitions import Span, cut, in_declared_order, partitions
from .remedies import ON_DASK
from .schema import Schema, read_features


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
