"""Rows that are ready to fit, and what their columns and classes are called."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..data.rows import Data, Rows
from ..data.summary import Summary, merge, summarise
from ..errors import require_memory
from ..lazy import cached_property
from ..types import Array
from .arrays import require_finite
from .labels import Labels
from .schema import Schema

BYTES_PER_PARAMETER = 200  # theta, gradients, history and curvature together
_WIDE = 4096  # columns; among fewer, the empty ones cost less than looking for them
_MOSTLY_USED = 0.9  # with more of the columns in use, a copy without the rest does not pay
_REMEDY = "Check that y holds classes and that no text column is an identifier."


@dataclass
class Problem:
    data: Data
    schema: Schema
    classes: Array
    features: Array | None = None  # the schema's features that are in `data`, if not all

    def __post_init__(self) -> None:
        self._require_memory(8, self.schema.n_features)

    def _require_memory(self, bytes_each: int, d: int) -> None:
        job = f"A model of {d:,} features by {len(self.classes):,} classes"
        require_memory(bytes_each * d * len(self.classes), job, _REMEDY)

    @cached_property
    def summary(self) -> Summary:
        """Making it checks X's values."""
        kept = range(self.schema.n_features) if self.features is None else self.features
        self._require_memory(BYTES_PER_PARAMETER, len(kept))
        summary = self.data.total(summarise, len(self.classes), combine=merge)
        if not np.isfinite(summary.spread).all():
            given = self.schema.given_names
            names = [given[j] for j in kept] if given else [*map(int, kept)]
            self.data.total(_require_finite, names)
            raise ValueError(
                f"Column {names[np.isfinite(summary.spread).argmin()]!r} of X has values, or "
                "weights, too large or too small to square (beyond about 1e140 or 1e-140). "
                "Rescale it."
            )
        return summary

    def without_idle_features(self, is_excluded: Array | bool) -> Self:
        """Leaves out the excluded features, and those that sparse rows never store."""
        d, is_kept = self.schema.n_features, ~np.asarray(is_excluded)
        if d > _WIDE:
            is_used = self.data.total(_is_used)  # the sum of booleans is their "or"
            is_kept = is_kept & (is_used if np.count_nonzero(is_used) < _MOSTLY_USED * d else True)
        if is_kept.all():
            return self
        features = np.flatnonzero(is_kept)
        return replace(self, data=self.data.columns(features), features=features)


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
    is_used = np.full(rows.X.shape[1], isinstance(rows.X, np.ndarray))
    if not isinstance(rows.X, np.ndarray):
        is_used[rows.X.indices] = True
    return is_used


def _require_finite(rows: Rows, names: list[str]) -> int:
    require_finite(rows.X, names, rows.first_row)
    return 0
