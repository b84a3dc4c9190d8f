"""What a result keeps of the rows that `infer` was given: which it used, and spare columns."""

import hashlib
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..inputs.arrays import is_pandas
from ..inputs.labels import as_indexable
from ..inputs.tables import NO_INDEX
from ..rows.rows import Data, Rows
from ..types import Array

MOST_GROUPS = 1000


class GivenRows(NamedTuple):
    """The rows that `infer` was given, so that later values for them can be paired up."""

    is_used: Array
    index_digest: str | None  # of the used rows' pandas labels, which may themselves name people

    @classmethod
    def of(cls, X: Any, n_rows: int, kept: Array | None) -> Self:
        """`kept` has the positions of the rows that were used, or is None if all were."""
        is_used = np.full(n_rows, kept is None)
        if kept is not None:
            is_used[kept] = True
        return cls(is_used, _index_digest(X, is_used))

    def used_values(self, values: Any) -> Any:
        """Return the used rows' values, from one for each row that was given or that was used."""
        values = as_indexable("over", values)
        n_given = len(self.is_used)
        n_used = np.count_nonzero(self.is_used)
        if values.shape not in ((n_given,), (n_used,)):
            raise ValueError(
                f"over must be names, or have one value for each row that infer was given "
                f"({n_given:,}), but its shape is {values.shape}."
            )
        is_used = self.is_used if len(values) == n_given else np.full(n_used, True)
        digest = _index_digest(values, is_used)
        if digest and self.index_digest and digest != self.index_digest:
            raise ValueError(
                "X and over have different indexes, so their rows may not match. Pass "
                "over.loc[X.index] to pair by label, or over.to_numpy() by position."
            )
        return values[is_used]


def rows_used(given_rows: GivenRows | None, data: Data) -> Array:
    """Return a new boolean for each row that `infer` was given."""
    if given_rows is not None:
        return given_rows.is_used.copy()
    if not data.is_in_memory:  # Dask data keeps its rows of weight zero, and has lost no others
        return data.total(has_weight, combine=np.append)
    raise AttributeError(
        "rows_used is unknown: this result was stored without a record of which rows it left out. "
        "Fit it again."
    )


def has_weight(rows: Rows) -> Array:
    return rows.weights > 0


def _index_digest(values: Any, is_used: Array) -> str | None:
    if not is_pandas(values, "Series", "DataFrame") or values.index.name == NO_INDEX:
        return None
    hashes = pd.util.hash_pandas_object(values.index[is_used], categorize=False)
    return hashlib.sha256(hashes.to_numpy().tobytes()).hexdigest()


def spare_columns(table: pd.DataFrame, used: set[Any], kept: Array | None) -> dict[Any, Any]:
    """Copy the unused columns that could group the kept rows: those whose values repeat."""
    columns = {}
    for name, column in table.items():
        if name in used:
            continue
        cells = column.values if isinstance(column.dtype, np.dtype) else column.array
        values = cells if kept is None else cells[kept]
        sample = values[: 2 * MOST_GROUPS]
        with suppress(TypeError, NotImplementedError):  # a column of lists cannot be hashed
            if 2 * len(pd.unique(sample)) <= len(sample):
                columns[name] = values.copy()
    return columns
