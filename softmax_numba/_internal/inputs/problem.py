"""Rows that are ready to fit, with what their columns and classes are called, and their reader."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..jit.threads import cached_property
from ..rows.rows import Data, Rows
from ..rows.summary import Summary, merge, summarise
from ..types import Array, ClassWeight, Features, Names, Offset, PerRow, Response
from .arguments import require_memory
from .arrays import is_dask, require_finite
from .labels import Labels, choose_classes, read_labels
from .offsets import read_offset
from .schema import Schema, read_features, read_names

BYTES_PER_PARAMETER = 200  # theta, gradients, history and curvature together
_WIDE = 4096  # columns; among fewer, the empty ones cost less than looking for them
_MOSTLY_USED = 0.9  # with more of the columns in use, a copy without the rest does not pay
_REMEDY = "Check that y holds classes and that no text column is an identifier."


@dataclass
class Problem:
    """All that a fit needs to know of the data."""

    data: Data
    schema: Schema
    classes: Array
    features: Array | None = None  # the schema's features that are in `data`, if not all

    def __post_init__(self) -> None:
        self._require_memory(8, self.schema.n_features)

    def _require_memory(self, bytes_per_parameter: int, n_features: int) -> None:
        job = f"A model of {n_features:,} features by {len(self.classes):,} classes"
        require_memory(bytes_per_parameter * n_features * len(self.classes), job, _REMEDY)

    @cached_property
    def summary(self) -> Summary:
        """The columns' means and spreads, from one pass that also checks X's values."""
        kept = range(self.schema.n_features) if self.features is None else self.features
        self._require_memory(BYTES_PER_PARAMETER, len(kept))
        summary = self.data.total(summarise, len(self.classes), combine=merge)
        is_usable = np.isfinite(summary.spread)
        if is_usable.all():
            return summary
        given_names = self.schema.given_names
        labels = [given_names[j] if given_names else int(j) for j in kept]
        self.data.total(_require_finite, labels)
        raise ValueError(
            f"Column {labels[is_usable.argmin()]!r} of X has values, or weights, too large or too "
            "small to square (beyond about 1e140 or 1e-140). Rescale it."
        )

    def without_idle_features(self, is_excluded: Array | bool) -> Self:
        """Leave out the excluded features, and those that sparse rows never store."""
        n_features = self.schema.n_features
        is_kept = np.logical_not(is_excluded)
        if n_features > _WIDE:
            is_used = self.data.total(_is_used)  # the sum of booleans is their "or"
            if np.count_nonzero(is_used) < _MOSTLY_USED * n_features:
                is_kept = is_kept & is_used
        if is_kept.all():
            return self
        features = np.flatnonzero(is_kept)
        return replace(self, data=self.data.columns(features), features=features)


def read_problem(
    X: Features,
    y: Response,
    sample_weight: PerRow | None,
    class_weight: ClassWeight | str | None = None,
    offset: Offset | None = None,
    feature_names: Names | None = None,
    keeps_gaps: bool = False,
) -> Problem:
    """Read data that has been through `take_columns` and, in memory, `require_same_index`.

    With `keeps_gaps`, a gap in a factor becomes NaN, as one in a number does, to be filled.
    """
    names = read_names(feature_names, X)
    if is_dask(X):
        from .dask_partitions import read_partitions

        data, schema, classes = read_partitions(X, class_weight, y, sample_weight, offset)
        return Problem(data, schema.named(names), classes)
    schema, matrix = read_features(X, keeps_gaps)
    n_rows = matrix.shape[0]
    labels = read_labels(y, sample_weight, n_rows)
    classes, class_factors = choose_classes(
        labels.classes, labels.totals(), n_rows, class_weight, labels.targets.is_soft
    )
    targets, weights = labels.encode(classes, class_factors)
    offsets = None if offset is None else read_offset(offset, n_rows, classes, labels.classes)
    return Problem(Rows(matrix, targets, weights, offset=offsets), schema.named(names), classes)


def without_absent_classes(rows: Rows) -> tuple[Rows, Array]:
    """Return the rows with only the classes that have weight in them, and those classes' places."""
    labels = Labels(np.arange(rows.targets.n_classes), rows.targets, rows.weights)
    present = np.flatnonzero(labels.totals())
    if not 1 < len(present) < len(labels.classes):
        return rows, present
    targets, weights = labels.encode(present, np.ones(len(present)))
    offset = None if rows.offset is None else rows.offset.take(present, axis=1)
    return Rows(rows.X, targets, weights, offset=offset), present


def _is_used(rows: Rows) -> Array:
    """For each feature, whether any of these rows stores a value for it."""
    if isinstance(rows.X, np.ndarray):
        return np.ones(rows.X.shape[1], bool)
    is_used = np.zeros(rows.X.shape[1], bool)
    is_used[rows.X.indices] = True
    return is_used


def _require_finite(rows: Rows, labels: list[Any]) -> int:
    require_finite(rows.X, labels, rows.first_row)
    return 0  # `total` adds up what its job returns
