"""Finds missing values in the data as the user gave it, to leave their rows out or to list them.

`inputs` are always X, y and any offset, by those names. Blank text is a gap in each.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..data.batches import batches
from ..errors import RowError, listing
from ..types import Array
from .arguments import is_dask, is_pandas, is_sparse
from .arrays import rows_of_entries
from .categories import as_indexable, blank_cells
from .frames import cells_of
from .remedies import BadColumns

DROPPING_ON_DASK = (
    r"as with X.dropna(). With blank text, that is `X.replace(r'^\s*$', pandas.NA, regex=True)"
    ".dropna()`."
)
_MOST_LISTED = 1000  # columns; a message about more would bury its own remedy
_VALUES_AT_ONCE = 1 << 20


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
