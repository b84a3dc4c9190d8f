"""Finds missing values in the data as the user gave it, to leave their rows out or to list them.

`inputs` are always X, y and any offset, by those names. Blank text is a gap only in y.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..data.batches import batches
from ..errors import RowError, listing
from ..types import Array
from .arguments import is_dask, is_pandas, is_sparse, positions_in
from .arrays import rows_of_entries
from .categories import as_indexable, factorise, factorise_labels, is_blank, is_categorical
from .frames import cells_of
from .labels import refuse_shares

_MOST_LISTED = 1000  # columns; a message about more would bury its own remedy
_VALUES_AT_ONCE = 1 << 20


class Gaps(NamedTuple):
    """Where one input has missing values."""

    in_row: Array  # whether each row has any
    counts: dict[Any, int]  # for each column that has any, by name or else position


def rows_with_gaps(inputs: Mapping[str, Any]) -> Array:
    """Return whether each row has a gap in any input."""
    in_rows = {name: find_gaps(name, values).in_row for name, values in inputs.items()}
    if len({len(in_row) for in_row in in_rows.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(in_row):,}" for name, in_row in in_rows.items())
        raise ValueError(f"The numbers of rows must match, but {lengths}.")
    return np.any(list(in_rows.values()), axis=0)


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
    error: RowError,
    kept: Array | None,
    inputs: Mapping[str, Any],
    advice: str,
    feature_names: Any = None,
) -> RowError:
    """Restate a reader's error. Readers see only the `kept` rows, and stop at the first gap.

    The error gets the user's own row number. One about a gap lists them all, and gives `advice`.
    """
    row = error.row if kept is None else kept[error.row]
    listed = describe_gaps(inputs, feature_names) if error.is_gap else ""
    return error.restated(row, f"{listed} {advice}" if listed else error.remedy)


def take_labels(y: Any, kept: Array) -> Any:
    """Return some rows of y, as a categorical that remembers the classes of the others.

    An offset may have a column for a class whose rows are all left out.
    """
    import pandas as pd

    labels = take_rows("y", y, kept)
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
        is_gap = _is_missing(cells)
        if name == "y":
            is_gap = is_gap | blank_cells(cells)
        if is_gap.any():
            in_row |= is_gap
            counts[column] = int(is_gap.sum())
    return Gaps(in_row, counts)


def blank_cells(cells: Any) -> Array:
    """Return which of a column's cells are blank text."""
    import pandas as pd

    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, NotImplementedError):  # such as lists, which are refused when they are read
        return np.zeros(len(cells), bool)
    is_blank_by_code = np.append(is_blank(np.asarray(distinct)), False)  # a missing cell's is -1
    return is_blank_by_code[codes]


def _count_gaps(name: str, values: Any) -> Counter[Any]:
    if not is_dask(values):
        return Counter(find_gaps(name, values).counts)
    from .partitions import on_each_partition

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
