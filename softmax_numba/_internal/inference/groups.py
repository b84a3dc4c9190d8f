"""What `over` can group the rows by, apart from the model's own variables."""

import hashlib
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..inputs.arguments import NO_INDEX, is_pandas
from ..inputs.labels import as_indexable, is_blank
from ..types import Array

MOST_GROUPS = 1000


class GivenRows(NamedTuple):
    """The rows that `infer` was given, so that later values for them can be paired up."""

    is_used: Array
    index_digest: str | None  # of the used rows' pandas labels, which may themselves name people

    @classmethod
    def of(cls, X: Any, n_rows: int, kept: Array | None) -> "GivenRows":
        is_used = np.full(n_rows, kept is None)
        if kept is not None:
            is_used[kept] = True
        return cls(is_used, _index_digest(X, is_used))

    def used_values(self, values: Any) -> Any:
        """From a value for each row that was given, or for each that was used."""
        values = as_indexable("over", values)
        n_used = np.count_nonzero(self.is_used)
        if values.shape not in ((len(self.is_used),), (n_used,)):
            raise ValueError(
                f"over must be names, or have one value for each row that infer was given "
                f"({len(self.is_used):,}), but its shape is {values.shape}."
            )
        is_used = self.is_used if len(values) > n_used else np.full(n_used, True)
        digest = _index_digest(values, is_used)
        if digest and self.index_digest and digest != self.index_digest:
            raise ValueError(
                "X and over have different indexes, so their rows may not match. Pass "
                "over.loc[X.index] to pair by label, or over.to_numpy() by position."
            )
        return values[is_used]


def _index_digest(values: Any, is_used: Array) -> str | None:
    if not is_pandas(values, "Series", "DataFrame") or values.index.name == NO_INDEX:
        return None
    hashes = pd.util.hash_pandas_object(values.index[is_used], categorize=False)
    return hashlib.sha256(hashes.to_numpy().tobytes()).hexdigest()


def spare_columns(table: pd.DataFrame, used: set[Any], rows: Array | None) -> dict[Any, Any]:
    """Copies of the other columns that could group these rows: those whose values repeat."""
    columns = {}
    for name, column in table.items():
        if name not in used:
            cells = column.values if isinstance(column.dtype, np.dtype) else column.array
            values = cells if rows is None else cells[rows]
            first = values[: 2 * MOST_GROUPS]
            with suppress(TypeError, NotImplementedError):  # a column of lists cannot be hashed
                if 2 * len(pd.unique(first)) <= len(first):
                    columns[name] = values.copy()
    return columns


def number_groups(values: Any) -> tuple[Array, dict[Any, int]]:
    """Return each row's group, and each label's. The gaps are a last group."""
    codes, labels = pd.factorize(values, sort=True)
    is_gap = np.append(is_blank(np.asarray(labels)), True)[codes]
    numbers = {label: j for j, label in enumerate([*labels, np.nan])}
    return np.where(is_gap, len(labels), codes), numbers
