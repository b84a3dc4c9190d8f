"""Reads y, as labels or as counts, and the weight of each row."""

from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..data.targets import Targets
from ..errors import listing
from ..types import Array
from .arguments import (
    is_pandas,
    is_sparse,
    non_negative,
    positions_in,
    require_length,
)
from .categories import as_indexable, factorise_labels, is_categorical

_MOST_FRACTIONS = 3  # so many values from 0 to 1 may be labels, as 0, 0.5 and 1 are
# A light row still counts if the heavy ones are fitted to every digit, but no lighter than this.
NEGLIGIBLE_WEIGHT = np.finfo(float).eps ** 2


class Labels(NamedTuple):
    """y as it was read. A row of counts is its shares, with its total in its weight."""

    classes: Array
    targets: Targets
    weights: Array

    def totals(self) -> Array:
        """The weight of each class."""
        return self.targets.totals(self.weights)

    def encode(self, classes: Array, class_factors: Array) -> tuple[Targets, Array]:
        """Return targets over `classes`, and weights multiplied by each class's factor.

        The weight of any other class becomes zero.
        """
        if (class_factors == 1).all() and np.array_equal(classes, self.classes):
            return self.targets, self.weights
        places = positions_in(classes.tolist(), self.classes.tolist())
        is_kept = places >= 0
        factors = np.where(is_kept, class_factors[places], 0.0)
        if not self.targets.is_soft:
            labels = self.targets.labels()
            new_labels = np.where(is_kept, places, 0)[labels]
            return Targets.of_labels(new_labels, len(classes)), self.weights * factors[labels]
        counts = np.zeros((len(classes), len(self.weights)))
        counts[places[is_kept]] = self.targets.values[is_kept] * factors[is_kept, None]
        return _from_counts(counts, self.weights)


def _from_counts(counts: Array, weights: Array) -> tuple[Targets, Array]:
    """Turn (classes, rows) counts into shares, and multiply the weights by the rows' totals."""
    totals = counts.sum(axis=0)
    shares = np.divide(counts, np.where(totals > 0, totals, 1), order="C")
    return Targets(shares, len(counts)), weights * totals


def read_weights(sample_weight: Any, n_rows: int, first_row: int = 0) -> Array:
    """Return a new array with each row's weight."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = non_negative("sample_weight", sample_weight, first_row)
    require_length("sample_weight", weights, n_rows)
    zero_negligible(weights, NEGLIGIBLE_WEIGHT)
    return weights


def read_labels(y: Any, sample_weight: Any, n_rows: int, first_row: int = 0) -> Labels:
    """Read y, as a label for each row or a matrix of counts, and each row's weight."""
    weights = read_weights(sample_weight, n_rows, first_row)
    y = as_indexable("y", y.toarray() if is_sparse(y) else y)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y.iloc[:, 0] if is_pandas(y, "DataFrame") else y[:, 0]
    if y.ndim != 2:
        classes, labels = factorise_labels("y", y, n_rows, first_row)
        refuse_shares(y, classes)
        return Labels(classes, Targets.of_labels(labels, len(classes)), weights)
    if len(y) != n_rows:
        raise ValueError(f"y has {len(y):,} rows, but X has {n_rows:,}. They must match.")
    classes = y.columns.to_numpy(copy=True) if is_pandas(y, "DataFrame") else np.arange(y.shape[1])
    if len(set(classes)) < len(classes):
        raise ValueError("y has duplicate column names. Each column must be a different class.")
    counts = non_negative("y, a matrix of counts,", y, first_row, nan_is_gap=True)
    targets, weights = _from_counts(counts.T, weights)
    zero_negligible(weights, NEGLIGIBLE_WEIGHT)
    return Labels(classes, targets, weights)


def refuse_shares(y: Any, classes: Array) -> None:
    """Refuse a column of proportions, each of which would become a class of its own."""
    if len(classes) <= _MOST_FRACTIONS or is_categorical(y) or classes.dtype.kind not in "fO":
        return
    if all(_is_share(label) for label in classes.tolist()):
        raise ValueError(
            f"y has {len(classes):,} different values from 0 to 1 ({listing(classes, 4)}), so it "
            "looks continuous, like shares. Give shares as two columns, "
            "numpy.column_stack([1 - y, y]), with any numbers of trials as sample_weight. "
            "If the values are classes, pass pandas.Categorical(y)."
        )


def _is_share(label: Any) -> bool:
    return isinstance(label, Real | Decimal) and 0 <= float(label) <= 1


def zero_negligible(weights: Array, share: float) -> None:
    """Zero the weights that are below this share of the largest. SAS writes zero as 5.4e-79."""
    weights[weights < share * weights.max(initial=0)] = 0
