"""Reads y, as labels or as counts, with each row's weight, and chooses the model's classes.

Any other label for each row, such as a group, a cluster or a stratum, is numbered as y's are.
"""

from collections.abc import Mapping
from decimal import Decimal
from itertools import compress
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ..errors import DROP_OR_FILL, RowError, listing, warn
from ..rows.rows import Targets
from ..types import Array
from .arguments import number
from .arrays import (
    as_array,
    as_matrix,
    is_blank,
    is_categorical,
    is_pandas,
    is_sparse,
    non_negative,
    positions_in,
    require_length,
)
from .remedies import padded_twins
from .tables import as_column, as_frame

_MOST_FRACTIONS = 3  # so many values from 0 to 1 may be labels, as 0, 0.5 and 1 are
# A light row still counts if the heavy ones are fitted to every digit, but no lighter than this.
NEGLIGIBLE_WEIGHT = np.finfo(float).eps ** 2
MAX_CLASSES = 100_000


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


def choose_classes(
    classes: Array, totals: Array, n_rows: int, class_weight: Any, is_matrix: bool
) -> tuple[Array, Array]:
    """The classes that have any weight, and the factor that `class_weight` gives each."""
    if n_rows == 0:
        raise ValueError("X has no rows. There is nothing to fit.")
    factors = class_factors(classes, totals, class_weight)
    empty_classes = classes[totals == 0]
    has_weight = (totals > 0) & (factors > 0)
    _require_usable(classes[has_weight], n_rows)
    if is_matrix and len(empty_classes):
        warn(
            f"y has columns that are zero in every row with any weight: {listing(empty_classes)}. "
            "Those classes are left out, so predictions have fewer columns than y: see "
            "`model.classes`."
        )
    # No error, as there is for X: labels are returned as given, and never matched by spelling.
    if twins := padded_twins([c for c in classes[has_weight].tolist() if isinstance(c, str)]):
        warn(
            f"y has labels that differ only in the spaces around them: {listing(twins, 4)}. Each "
            "is a class of its own. To join them, pass pandas.Series(y).str.strip()."
        )
    return classes[has_weight], factors[has_weight]


def _require_usable(classes: Array, n_rows: int) -> None:
    """There must be two classes, but not so many that y is surely something else."""
    if len(classes) == 0:
        raise ValueError("Every row's weight is zero. Check sample_weight, class_weight and y.")
    if len(classes) == 1:
        raise ValueError(
            f"y has only one class with any weight ({listing(classes)}). At least two are needed."
        )
    is_fractional = classes.dtype.kind == "f" and (classes % 1).any()
    if len(classes) > MAX_CLASSES or (is_fractional and len(classes) > max(n_rows / 2, 20)):
        raise ValueError(
            f"y has {len(classes):,} different values in {n_rows:,} rows, so it looks continuous "
            f"or like an identifier. Group it into classes; the limit is {MAX_CLASSES:,}."
        )


def class_factors(classes: Array, totals: Array, class_weight: Any) -> Array:
    """Each class's factor. "balanced" gives every class that has any weight the mean total."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        mean_total = totals.sum() / max(np.count_nonzero(totals), 1)
        return mean_total / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}.")
    known = set(classes)
    if unknown := [label for label in class_weight if label not in known]:
        raise ValueError(
            f"class_weight names {listing(unknown)}, but y's classes are {listing(classes)}."
        )
    return np.array([number(f"class_weight[{c}]", class_weight.get(c, 1)) for c in classes])


def as_indexable(name: str, values: Any) -> Any:
    """An array, a CSR array or a pandas object, whose values are not yet checked."""
    if is_sparse(values):
        return as_matrix(values, name)
    if not isinstance(values, np.ndarray):
        values = as_column(as_frame(values))
    if is_pandas(values, "Series", "DataFrame", "Index", "api.extensions.ExtensionArray"):
        return values
    return _as_labels(name, values)


def _as_labels(name: str, values: Any) -> Array:
    """An array in which each value keeps its type."""
    array = as_array(name, values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        objects = np.asarray(values, dtype=object)  # NumPy turns a stray 1 or NaN into text
        is_all_text = all(isinstance(value, str | bytes) for value in objects.flat)
        return array if is_all_text else objects
    if array.dtype.kind == "f" and isinstance(values, list | tuple) and array.ndim == 1:
        present = compress(values, ~np.isnan(array))
        if all(isinstance(value, Integral) for value in present):  # a NaN made them all floats
            return np.array(values, object)
    return array.astype(object) if array.dtype.kind == "T" else array  # NumPy 2's StringDType


def factorise(name: str, values: Any, n_rows: int, first_row: int = 0) -> tuple[Array, Array]:
    """The distinct values, sorted or in a categorical's order, and each row's position in them."""
    values = as_column(values)
    if is_categorical(values):
        categorical = getattr(values, "array", values)
        require_length(name, categorical.codes, n_rows)
        require_present(name, categorical.codes < 0, first_row)
        return categorical.categories.to_numpy(copy=True), categorical.codes.astype(np.intp)
    array = _as_labels(name, values)
    require_length(name, array, n_rows)
    if array.dtype.kind == "O":
        return _factorise_objects(name, array, first_row)
    if array.dtype.kind in "fcmM":
        require_present(name, ~np.isfinite(array), first_row)
    if array.dtype.kind == "i" and n_rows and array.min() >= 0 and array.max() <= n_rows:
        is_present = np.bincount(array) > 0  # much faster than sorting
        ranks = is_present.cumsum() - 1
        return np.flatnonzero(is_present).astype(array.dtype), ranks[array]
    distinct = np.unique(array)
    return distinct, np.searchsorted(distinct, array)


def _factorise_objects(name: str, array: Array, first_row: int) -> tuple[Array, Array]:
    import pandas as pd

    try:
        codes, distinct = pd.factorize(array)
        order = np.argsort(distinct)
    except TypeError as error:
        kinds = listing(sorted({type(value).__name__ for value in array}))
        raise ValueError(
            f"{name} holds values that cannot be sorted, of types {kinds}. Convert them to one "
            "type of number or text."
        ) from error
    require_present(name, codes < 0, first_row)
    return distinct[order], np.argsort(order)[codes]


def require_present(name: str, is_missing: Array, first_row: int = 0) -> None:
    if is_missing.any():
        row = first_row + is_missing.argmax()
        fault = f"{name} has a missing or infinite value in row"
        raise RowError(fault, row, "", DROP_OR_FILL, is_gap=True)


def factorise_labels(
    name: str, values: Any, n_rows: int, first_row: int = 0
) -> tuple[Array, Array]:
    """`factorise`, where blank text is a missing value too."""
    distinct, codes = factorise(name, values, n_rows, first_row)
    blanks = is_blank(distinct)
    if blanks.any() and blanks[codes].any():  # a category may have no rows
        row = first_row + blanks[codes].argmax()
        fault = f"{name} has a missing value (blank text) in row"
        raise RowError(fault, row, "", DROP_OR_FILL, is_gap=True)
    return distinct, codes
