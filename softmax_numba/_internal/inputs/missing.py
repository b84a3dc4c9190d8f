"""The rows that a fit or an inference leaves out, and the missing values that it lists or drops.

Rows are left out before they are read. So they may hold anything, and they add no level, class,
knot or mean. `inputs` are always X, y and any offset, by those names. Blank text is a gap in each.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..errors import RowError, listing
from ..jit.threads import batches
from ..types import Array
from .arrays import (
    as_floats,
    blank_cells,
    is_categorical,
    is_dask,
    is_pandas,
    is_sparse,
    positions_in,
    require_length,
    rows_of_entries,
)
from .labels import NEGLIGIBLE_WEIGHT, as_indexable, factorise, factorise_labels, refuse_shares
from .remedies import BadColumns
from .tables import cells_of

ZERO_WEIGHT = "with weight zero"
_GAPS = "with missing values"
DROPPING_ON_DASK = (
    r"as with X.dropna(). With blank text, that is `X.replace(r'^\s*$', pandas.NA, regex=True)"
    ".dropna()`."
)
_MOST_LISTED = 1000  # columns; a message about more would bury its own remedy
_VALUES_AT_ONCE = 1 << 20


class Selection(NamedTuple):
    kept: Array | None  # the positions of the rows that are used, or None for all
    left_out: dict[str, int]  # the number of rows, by the first reason that applies


def choose_rows(
    inputs: Mapping[str, Any],
    subset: Any,
    weights: Array | None,
    drops_gaps: bool,
    feature_names: Any = None,
) -> Selection:
    """Leave out rows that are outside `subset`, weigh nothing or, if it `drops_gaps`, have one."""
    row_totals = _count_totals(as_indexable("y", inputs["y"]))
    all_weights = [each for each in (weights, row_totals) if each is not None]
    has_zero_weights = any(_is_negligible(each, True).any() for each in all_weights)
    if subset is None and not drops_gaps and not has_zero_weights:
        return Selection(None, {})

    inputs = {name: as_indexable(name, values) for name, values in inputs.items()}
    n_rows = _common_length(inputs)
    if weights is not None:
        require_length("sample_weight", weights, n_rows)
    is_in_subset = np.full(n_rows, True) if subset is None else _read_subset(subset, n_rows)
    reasons = {
        "outside the subset": ~is_in_subset,
        ZERO_WEIGHT: np.any([_is_negligible(each, is_in_subset) for each in all_weights], axis=0),
    }
    if drops_gaps:
        reasons[_GAPS] = np.any([find_gaps(*each).in_row for each in inputs.items()], axis=0)

    is_kept = np.full(n_rows, True)
    left_out = {}
    for reason, is_out in reasons.items():
        if count := int(np.count_nonzero(is_kept & is_out)):
            left_out[reason] = count
        is_kept &= ~is_out
    if left_out and not is_kept.any():
        message = f"Every row is left out or its weight is zero: {describe_counts(left_out)}."
        if _GAPS in left_out:
            message += (
                f" So missing='drop' leaves none. {describe_gaps(inputs, feature_names)} Drop the "
                "worst columns, or to predict, use fit with missing='impute'."
            )
        raise ValueError(message)
    return Selection(np.flatnonzero(is_kept) if left_out else None, left_out)


def describe_counts(left_out: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())


def take_inputs(
    inputs: Mapping[str, Any], kept: Array | None, keeps_classes: bool = False
) -> dict[str, Any]:
    """Return the kept rows of each input.

    With `keeps_classes`, or an offset, y remembers a class whose rows are all left out.
    """
    taken = {name: take_rows(name, values, kept) for name, values in inputs.items()}
    if kept is not None and (keeps_classes or "offset" in inputs):
        taken["y"] = _with_all_classes(taken["y"], inputs["y"])
    return taken


def _with_all_classes(labels: Any, y: Any) -> Any:
    """Return some of y's labels as a categorical, whose categories are all of y's."""
    import pandas as pd

    if labels.ndim != 1 or is_categorical(labels):
        return labels
    labelled = take_rows("y", y, np.flatnonzero(~find_gaps("y", y).in_row))
    try:
        classes = factorise("y", labelled, len(labelled))[0]
        kept_classes, codes = factorise_labels("y", labels, len(labels))
    except ValueError:  # the reader will say what is wrong, if it is in a row that is kept
        return labels
    refuse_shares(labels, kept_classes)
    places = positions_in(classes.tolist(), kept_classes.tolist())
    return pd.Categorical.from_codes(places[codes], classes)


def _count_totals(y: Any) -> Array | None:
    """Return each row's total if y is a matrix of counts, and otherwise None."""
    if y.ndim != 2 or y.shape[1] < 2:
        return None
    try:
        counts = y if is_sparse(y) else as_floats("y", y)
    except ValueError:  # text, which is refused later if its row is used
        counts = y != 0
    return np.ravel(abs(counts).sum(axis=1))


def _is_negligible(weights: Array, is_in_subset: Array | bool) -> Array:
    """Tell which weights are zero, or as good as zero. SAS's files have 5.4e-79 for it."""
    largest = weights.max(initial=0, where=np.isfinite(weights) & is_in_subset)
    return weights <= NEGLIGIBLE_WEIGHT * float(largest)


def _common_length(inputs: dict[str, Any]) -> int:
    for name, values in inputs.items():
        if values.ndim == 0:
            raise ValueError(f"{name} must have a value for each row, but it is {values!r}.")
    if len({values.shape[0] for values in inputs.values()}) > 1:
        lengths = ", ".join(f"{name} has {values.shape[0]:,}" for name, values in inputs.items())
        raise ValueError(f"The numbers of rows must match, but {lengths}.")
    return inputs["y"].shape[0]


def _read_subset(subset: Any, n_rows: int) -> Array:
    import pandas as pd

    values = np.asarray(as_indexable("subset", subset))
    require_length("subset", values, n_rows)
    is_wrong = ~pd.Series(values).isin([0, 1, False, True]).to_numpy()
    if is_wrong.any():
        raise ValueError(
            f"subset must be True or False in every row, but is {values[is_wrong][0]} in row "
            f"{is_wrong.argmax()}. Pass a comparison, such as (X['age'] > 65).fillna(False)."
        )
    return values.astype(bool)


class Gaps(NamedTuple):
    """Where one input has missing values."""

    in_row: Array  # whether each row has any
    counts: dict[Any, int]  # for each column that has any, by name or else position


def describe_gaps(inputs: Mapping[str, Any], feature_names: Any = None) -> str:
    """Return a sentence that lists every column with gaps and counts them, or "" if none has any.

    `feature_names` are for an X that is an array.
    """
    labels = {} if feature_names is None else dict(enumerate(feature_names))
    entries = []
    for name, values in inputs.items():
        counts = _count_gaps(name, values)
        if name == "X":
            for column, count in counts.items():
                label = labels.get(column, column)
                entries.append(f"column {listing([label])} ({count:,})")
        elif counts:
            is_named = is_pandas(values, "Series") and values.name is not None
            label = f"{name}, which is {values.name!r}" if is_named else name
            entries.append(f"{label} ({counts.total():,})")
    if len(entries) > _MOST_LISTED:
        entries[_MOST_LISTED:] = [f"and {len(entries) - _MOST_LISTED:,} more"]
    return f"Missing values, and how many: {', '.join(entries)}." if entries else ""


def as_the_user_sees(
    error: RowError | BadColumns,
    kept: Array | None,
    inputs: Mapping[str, Any],
    advice: str,
    feature_names: Any = None,
) -> ValueError:
    """Restate a reader's error. Readers see only the `kept` rows, and stop at the first gap.

    The error gets the user's own row number. One about a gap lists them all, and gives `advice`.
    So does one about bad columns, so that a single error names all that must be mended.
    """
    if isinstance(error, BadColumns):
        listed = describe_gaps(inputs, feature_names)
        return BadColumns(f"{error}\n{listed} {advice}") if listed else error
    row = error.row if kept is None else kept[error.row]
    listed = describe_gaps(inputs, feature_names) if error.is_gap else ""
    return error.restated(row, f"{listed} {advice}" if listed else error.remedy)


def take_rows(name: str, values: Any, rows: Array | None) -> Any:
    """Return some rows of an input of any kind, by position. With `rows` None, return it whole."""
    if rows is None or values is None:
        return values
    values = as_indexable(name, values)
    return getattr(values, "iloc", values)[rows]


def find_gaps(name: str, values: Any) -> Gaps:
    """Search one input that is in memory."""
    values = as_indexable(name, values)
    if values.ndim == 0:
        raise ValueError(f"{name} must have a value for each row, but it is {values!r}.")
    if is_sparse(values):
        return _gaps_in_sparse(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return _gaps_in_numbers(values)
    in_row = np.zeros(len(values), bool)
    counts = {}
    for column, cells in _columns(values):
        is_gap = _is_missing(cells) | blank_cells(cells)
        if is_gap.any():
            in_row |= is_gap
            counts[column] = int(is_gap.sum())
    return Gaps(in_row, counts)


def _count_gaps(name: str, values: Any) -> Counter[Any]:
    if not is_dask(values):
        return Counter(find_gaps(name, values).counts)
    from .dask_partitions import on_each_partition

    return sum(on_each_partition(_count_gaps, name, values), Counter())


def _columns(values: Any) -> Iterator[tuple[Any, Any]]:
    """Each column's name or position, and its cells."""
    if is_pandas(values, "DataFrame"):
        return ((name, cells_of(series)) for name, series in values.items())
    if values.ndim == 1:
        return iter([(0, values)])
    return enumerate(_as_two_dimensional(values).T)


def _is_missing(cells: Any) -> Array:
    import pandas as pd

    if cells.dtype.kind == "f" and not isinstance(cells, np.ndarray):
        cells = cells.to_numpy(float, na_value=np.nan)  # a nullable float can hold NaN as well
    return np.asarray(pd.isna(cells))


def _gaps_in_numbers(array: Array) -> Gaps:
    matrix = _as_two_dimensional(array)
    n_rows, n_columns = matrix.shape
    in_row = np.zeros(n_rows, bool)
    counts = np.zeros(n_columns, int)
    for start, stop in batches(n_rows, _VALUES_AT_ONCE / max(n_columns, 1)):
        is_gap = np.isnan(matrix[start:stop])
        in_row[start:stop] = is_gap.any(axis=1)
        counts += is_gap.sum(axis=0)
    return Gaps(in_row, {int(j): int(counts[j]) for j in np.flatnonzero(counts)})


def _gaps_in_sparse(matrix: Any) -> Gaps:
    places = np.flatnonzero(np.isnan(matrix.data))
    in_row = np.zeros(matrix.shape[0], bool)
    in_row[rows_of_entries(matrix, places)] = True
    columns, counts = np.unique(matrix.indices[places], return_counts=True)
    return Gaps(in_row, dict(zip(columns.tolist(), counts.tolist(), strict=True)))


def _as_two_dimensional(array: Array) -> Array:
    return array.reshape(len(array), np.prod(array.shape[1:], dtype=int))
