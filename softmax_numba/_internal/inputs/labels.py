"""What a row has beside its features: its label or counts, its weight and its offset."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..data.targets import Targets
from ..errors import DROP_OR_FILL, RowError, listing, warn
from ..types import Array
from .arguments import (
    as_array,
    as_floats,
    is_pandas,
    is_sparse,
    non_negative,
    number,
    positions_in,
    require_length,
)
from .arrays import as_matrix
from .frames import as_column, as_frame

MAX_CLASSES = 100_000
_MOST_FRACTIONS = 3  # so many values from 0 to 1 may be labels, as 0, 0.5 and 1 are
# A light row still counts if the heavy ones are fitted to every digit, but no lighter than this.
NEGLIGIBLE_WEIGHT = np.finfo(float).eps ** 2


class Labels(NamedTuple):
    classes: Array
    targets: Targets
    weights: Array

    def totals(self) -> Array:
        """The weight of each class."""
        return self.targets.totals(self.weights)

    def encode(self, classes: Array, factors: Array) -> tuple[Targets, Array]:
        """Targets and weights over `classes`, each weighted by its factor."""
        K, positions = len(classes), np.arange(len(classes))
        if classes is not self.classes:
            positions = positions_in(classes.tolist(), self.classes.tolist())
        elif (factors == 1).all():
            return self.targets, self.weights
        scales = np.where(positions >= 0, factors[positions], 0.0)
        if not self.targets.is_soft:
            labels = self.targets.labels()
            targets = Targets.of_labels(np.maximum(positions, 0)[labels], K)
            return targets, self.weights * scales[labels]
        counts = np.zeros((K, len(self.weights)))
        counts[positions[positions >= 0]] = (self.targets.values * scales[:, None])[positions >= 0]
        return _from_counts(counts, self.weights)


def _from_counts(counts: Array, weights: Array) -> tuple[Targets, Array]:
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


def as_indexable(name: str, values: Any) -> Any:
    """An array, a CSR array or a pandas object, whose values are not yet checked."""
    if type(values) is not np.ndarray:
        values = as_matrix(values, name) if is_sparse(values) else as_column(as_frame(values))
    is_ready = is_sparse(values) or is_pandas(values, "Series", "DataFrame", "Categorical", "Index")
    return values if is_ready else _as_labels(name, values)


def _as_labels(name: str, values: Any) -> Array:
    array = as_array(name, values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        objects = np.asarray(values, dtype=object)  # NumPy turns a stray 1 or NaN into text
        return array if all(isinstance(v, str | bytes) for v in objects.flat) else objects
    return array.astype(object) if array.dtype.kind == "T" else array


def factorise(name: str, values: Any, n_rows: int, first_row: int = 0) -> tuple[Array, Array]:
    """The distinct values, sorted or in a categorical's order, and each row's position in them."""
    values = values if type(values) is np.ndarray else as_column(values)
    if is_categorical(values):
        categorical = getattr(values, "array", values)
        distinct, codes = categorical.categories.to_numpy(copy=True), categorical.codes
        require_length(name, codes, n_rows)
        require_present(name, codes < 0, first_row)
        return distinct, codes.astype(np.intp)
    array = _as_labels(name, values)
    require_length(name, array, n_rows)
    if array.dtype.kind == "O":
        return _factorise_objects(name, array, first_row)
    if array.dtype.kind in "fcmM":
        require_present(name, ~np.isfinite(array), first_row)
    if array.dtype.kind == "i" and n_rows and array.min() >= 0 and array.max() <= n_rows:
        is_present = np.bincount(array) > 0  # much faster than sorting
        return np.flatnonzero(is_present).astype(array.dtype), (is_present.cumsum() - 1)[array]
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
        raise RowError(
            f"{name} has a missing or infinite value in row", row, "", DROP_OR_FILL, True
        )


def is_blank(values: Array) -> Array:
    """Which values are text with nothing but spaces. Stata's files mark their gaps so."""
    if values.dtype.kind not in "OSU":
        return np.zeros(len(values), bool)
    return np.array([isinstance(v, str | bytes) and not v.strip() for v in values.tolist()], bool)


def factorise_labels(
    name: str, values: Any, n_rows: int, first_row: int = 0
) -> tuple[Array, Array]:
    """`factorise`, where blank text is a missing value too."""
    distinct, codes = factorise(name, values, n_rows, first_row)
    if (blanks := is_blank(distinct)).any() and blanks[codes].any():
        row = first_row + blanks[codes].argmax()
        raise RowError(
            f"{name} has a missing value (blank text) in row", row, "", DROP_OR_FILL, True
        )
    return distinct, codes


def refuse_shares(y: Any, classes: Array) -> None:
    """Refuse a column of proportions, each of which would become a class of its own."""
    if len(classes) <= _MOST_FRACTIONS or is_categorical(y) or classes.dtype.kind not in "fO":
        return
    if all(
        isinstance(label, Real | Decimal) and 0 <= float(label) <= 1 for label in classes.tolist()
    ):
        raise ValueError(
            f"y has {len(classes):,} different values from 0 to 1 ({listing(classes, 4)}), so it "
            "looks continuous, like shares. Give shares as two columns, "
            "numpy.column_stack([1 - y, y]), with any numbers of trials as sample_weight. "
            "If the values are classes, pass pandas.Categorical(y)."
        )


def is_categorical(values: Any) -> bool:
    return getattr(getattr(values, "dtype", None), "name", "") == "category"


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
    empty = classes[totals == 0] if is_matrix else ()
    if not (has_weight := (totals > 0) & (factors > 0)).all():
        classes, factors = classes[has_weight], factors[has_weight]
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
    if len(empty):
        warn(
            f"y has columns that are zero in every row with any weight: {listing(empty)}. Those "
            "classes are left out, so predictions have fewer columns than y: see `model.classes`."
        )
    return classes, factors


def class_factors(classes: Array, totals: Array, class_weight: Any) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / max(np.count_nonzero(totals), 1) / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}.")
    known = set(classes)
    if unknown := [label for label in class_weight if label not in known]:
        raise ValueError(
            f"class_weight names {listing(unknown)}, but y's classes are {listing(classes)}."
        )
    return np.array([number(f"class_weight[{c}]", class_weight.get(c, 1)) for c in classes])


def read_offset(
    offset: Any, n_rows: int, classes: Array, all_classes: Array, first_row: int = 0
) -> Array | None:
    """A column for each of `classes`. `all_classes` also has those left out for want of weight."""
    if offset is None:
        return None
    values = as_floats("offset", _by_class(as_frame(offset), classes, all_classes))
    if values.shape == (n_rows, len(all_classes)) and len(all_classes) > len(classes):
        values = values[:, positions_in(all_classes.tolist(), classes.tolist())]
    if values.shape != (n_rows, len(classes)):
        raise ValueError(
            f"offset must have a row for each row of X ({n_rows:,}) and a column for each class "
            f"({listing(all_classes)}), but its shape is {values.shape}."
        )
    if not np.isfinite(values).all():
        row, k = np.argwhere(~np.isfinite(values))[0]
        wrong = values[row, k]
        where = f", for class {listing(classes[k : k + 1])}"
        remedy = "Every value must be finite."
        raise RowError(f"offset is {wrong} in row", first_row + row, where, remedy, np.isnan(wrong))
    return np.require(values, float, ["C", "A"])


def _by_class(offset: Any, classes: Array, all_classes: Array) -> Any:
    """A table's columns in the order of `classes`, if they are named after them."""
    if not is_pandas(offset, "DataFrame"):
        return offset
    names = offset.columns.tolist()
    if names == list(range(len(names))) and set(names) != set(all_classes):
        return offset  # pandas numbered these columns
    # Polars and Arrow can only spell them as text.
    as_text = positions_in(map(str, names), map(str, classes))
    places = np.maximum(positions_in(names, classes), as_text)
    if (places < 0).all():
        return offset
    if (places < 0).any() or len(set(names)) < len(names):
        raise ValueError(
            f"offset's columns are {listing(names)}, but the classes are {listing(classes)}. "
            "Name one column after each class, or pass an array in the classes' order."
        )
    return offset.iloc[:, places]
