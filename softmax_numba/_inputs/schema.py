"""What a model remembers of X's columns, so that it reads new data the same way.

The first release's pickles look for `Schema` and `Column` here.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Matrix, Unseen
from .arguments import is_pandas, require_length
from .arrays import as_matrix
from .columns import Column, require_unique, settle_columns, survey_table
from .frames import as_frame
from .tables import encode_table


@dataclass(frozen=True)
class Schema:
    n_features: int
    columns: tuple[Column, ...] | None = None  # None for an array, whose columns have no names

    @classmethod
    def of(cls, columns: list[Column]) -> "Schema":
        return cls(sum(column.width for column in columns), tuple(columns))

    def named(self, names: Any) -> "Schema":
        """An array's schema with the user's `feature_names`, if any."""
        if names is None:
            return self
        if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable):
            raise ValueError(f"feature_names must be a list, not a {type(names).__name__}.")
        names = np.array(names if hasattr(names, "__array__") else list(names), object)
        require_length("feature_names", names, self.n_features, "column of X")
        require_unique(map(str, names), "feature_names")
        return Schema(self.n_features, tuple(map(Column, names)))

    def spans(self) -> Iterator[tuple[Column, range]]:
        """Each column, and the features that it becomes."""
        start = 0
        for column in self.columns or (Column(f"x{j}") for j in range(self.n_features)):
            yield column, range(start, start + column.width)
            start += column.width

    @property
    def feature_names(self) -> list[str]:
        return [name for column, _ in self.spans() for name in column.feature_names]

    @property
    def given_names(self) -> list[str] | None:
        return None if self.columns is None else self.feature_names

    def encode(self, X: Any, first_row: int = 0, unseen: Unseen = "error") -> Matrix:
        """X's features. Columns are matched by name if both X and the schema have names."""
        columns = self.columns
        if type(X) is not np.ndarray:
            X = as_frame(X, columns and (column.name for column in columns))
            if is_pandas(X, "DataFrame"):
                if columns is None and any(is_pandas(t, "SparseDtype") for t in set(X.dtypes)):
                    columns = tuple(map(Column, X.columns))  # NumPy would fill in the zeros
                if columns is not None:
                    X, columns = encode_table(X, columns, first_row, unseen), None
        if columns and any(column.levels is not None for column in columns):
            raise ValueError("X must be a DataFrame: the model has text or categorical columns.")
        matrix = as_matrix(X)
        if matrix.shape[1] != self.n_features:
            raise ValueError(
                f"X has {matrix.shape[1]:,} columns, but the model was fitted on "
                f"{self.n_features:,}. Pass the same columns, in the same order."
            )
        return matrix

    def require_saveable(self) -> None:
        """A subclass that the file cannot describe raises ValueError here, with the reason."""


def read_features(X: Any) -> tuple[Schema, Matrix]:
    if type(X) is not np.ndarray and is_pandas(X := as_frame(X), "DataFrame"):
        schema = Schema.of(settle_columns({0: survey_table(X)}))
        return schema, schema.encode(X)
    matrix = as_matrix(X)
    return Schema(matrix.shape[1]), matrix
