"""What a model remembers of X's columns, so that it reads new data the same way."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._types import Matrix
from .arguments import is_pandas
from .arrays import as_matrix


class Column(NamedTuple):
    name: Any
    levels: tuple[Any, ...] | None = None  # for a factor, which becomes one feature a level
    is_boolean: bool = False

    @property
    def feature_names(self) -> list[str]:
        if self.levels is None:
            return [str(self.name)]
        return [f"{self.name}[{level}]" for level in self.levels]


@dataclass(frozen=True)
class Schema:
    n_features: int
    columns: tuple[Column, ...] | None = None  # None for an array, whose columns have no names

    @classmethod
    def of(cls, columns: list[Column]) -> "Schema":
        return cls(sum(1 if c.levels is None else len(c.levels) for c in columns), tuple(columns))

    def spans(self) -> Iterator[tuple[Column, range]]:
        """Each column, and the features that it becomes."""
        start = 0
        for column in self.columns or (Column(f"x{j}") for j in range(self.n_features)):
            stop = start + (1 if column.levels is None else len(column.levels))
            yield column, range(start, stop)
            start = stop

    @property
    def feature_names(self) -> list[str]:
        return [name for column, _ in self.spans() for name in column.feature_names]

    @property
    def given_names(self) -> list[str] | None:
        return None if self.columns is None else self.feature_names

    def encode(self, X: Any, first_row: int = 0) -> Matrix:
        if self.columns is not None:
            if is_pandas(X, "DataFrame"):
                from .tables import encode_table

                return encode_table(X, self, first_row)
            if self.n_features != len(self.columns) or any(c.levels for c in self.columns):
                raise ValueError(
                    "X must be a DataFrame: the model has text or categorical columns."
                )
        matrix = as_matrix(X)
        if matrix.shape[1] != self.n_features:
            raise ValueError(
                f"X has {matrix.shape[1]:,} columns, but the model was fitted on "
                f"{self.n_features:,}. Pass the same columns, in the same order."
            )
        return matrix


def read_features(X: Any) -> tuple[Schema, Matrix]:
    if is_pandas(X, "DataFrame"):
        from .tables import learn_schema

        schema = learn_schema(X)
        return schema, schema.encode(X)
    matrix = as_matrix(X)
    return Schema(matrix.shape[1]), matrix
