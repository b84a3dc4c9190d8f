"""What a model remembers of X's columns, so that it reads new data the same way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from ..errors import listing
from ..jit.threads import cached_property
from ..types import Array, Matrix, Unseen
from .arrays import as_matrix, is_pandas, positions_in, refuse_unmade_table, require_length
from .columns import Column, require_unique, settle_columns, survey_table
from .encoding import Rules, TableEncoder
from .tables import as_frame, how_to_run, is_table


@dataclass(frozen=True)
class Schema:
    """X's columns. Each becomes one feature or, if it is a factor, one for each level."""

    has_formula: ClassVar[bool] = False
    n_features: int
    columns: tuple[Column, ...] | None = None  # None for an array, whose columns have no names

    @classmethod
    def of(cls, columns: list[Column]) -> "Schema":
        return cls(sum(column.width for column in columns), tuple(columns))

    def of_columns(self, is_kept: Array) -> "Schema":
        """The schema of some of the columns. The latest is kept, with its tables of levels."""
        key = is_kept.tobytes()
        latest_key, subset = vars(self).get("_latest_subset", (None, None))
        if key != latest_key:
            subset = Schema.of(list(compress(self.columns or (), is_kept)))
            vars(self)["_latest_subset"] = key, subset
        return subset

    @property
    def n_plain_features(self) -> int:
        """How many features are X's own numbers and levels. Any others follow them."""
        return self.n_features

    @property
    def origins(self) -> Array:
        """For each feature, the plain feature that it is, or whose gaps it marks."""
        return np.arange(self.n_features)

    def named(self, names: Array | None) -> "Schema":
        """An array's schema with the user's `feature_names`, if any, from `read_names`."""
        if names is None:
            return self
        require_length("feature_names", names, self.n_features, "column of X")
        require_unique([str(name) for name in names], "feature_names")
        return Schema(self.n_features, tuple(Column(name) for name in names))

    def spans(self) -> Iterator[tuple[Column, range]]:
        """Each column, and the plain features that it becomes."""
        unnamed = (Column(f"x{j}") for j in range(self.n_plain_features))
        start = 0
        for column in self.columns or unnamed:
            yield column, range(start, start + column.width)
            start += column.width

    @property
    def feature_names(self) -> list[str]:
        return [name for column, _ in self.spans() for name in column.feature_names]

    @property
    def given_names(self) -> list[str] | None:
        return None if self.columns is None else self.feature_names

    @property
    def has_factors(self) -> bool:
        return self._encoder.has_factors

    @property
    def is_level(self) -> Array:
        """For each feature, whether it is one level of a factor, or marks a gap."""
        if self.columns is None:
            return np.zeros(self.n_features, bool)
        is_factor = np.array([column.levels is not None for column in self.columns], bool)
        return is_factor.repeat(np.diff(self._starts))

    def columns_of(self, features: Array) -> Array:
        """The position of the column that each of these features comes from."""
        if self.columns is None:
            return features
        return np.searchsorted(self._starts, features, side="right") - 1

    def sources(self, features: Array) -> list[Any]:
        """The columns of X that these features come from: names, or else positions."""
        places = np.unique(self.columns_of(features)).tolist()
        return places if self.columns is None else [self.columns[j].name for j in places]

    def places_in(self, init: "Schema") -> Array:
        """Where each feature is among those of the model `init`, or -1.

        Features are matched by name or, if they share none, by position.
        """
        if self.columns is not None:
            places = positions_in(init.feature_names, self.feature_names)
            if (places >= 0).any():
                return places
        n_plain = self.n_plain_features
        if init.n_plain_features != n_plain:
            raise ValueError(
                f"init has {init.n_plain_features:,} features, but X has {n_plain:,}, and they "
                "share no names. Pass a model of the same columns, or no init."
            )
        gap_terms = positions_in(init.origins[n_plain:], self.origins[n_plain:])
        return np.append(np.arange(n_plain), np.where(gap_terms < 0, -1, n_plain + gap_terms))

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([0, *(column.width for column in self.columns or ())])

    @cached_property
    def _encoder(self) -> TableEncoder:
        return TableEncoder(self.columns or ())

    def encode(self, X: Any, first_row: int = 0, unseen: Unseen = "error") -> Matrix:
        """X's features. Columns are matched by name if both X and the schema have names."""
        return self.encode_by(X, Rules(first_row, unseen))

    def encode_by(self, X: Any, rules: Rules) -> Matrix:
        """`encode`, with every choice in `rules`."""
        if is_table(X) and self.columns is not None:
            names = [column.name for column in self.columns]
            table = _select(as_frame(X, names, needs_levels=False), names)
            return self._encoder.encode(table, table.dtypes.tolist(), rules)
        refuse_unmade_table("X", X)
        if self.has_factors:
            raise ValueError("X must be a DataFrame: the model has text or categorical columns.")
        matrix = _by_position(as_frame(X)) if is_table(X) else as_matrix(X)
        if matrix.shape[1] != self.n_features:
            raise ValueError(
                f"X has {matrix.shape[1]:,} columns, but the model was fitted on "
                f"{self.n_features:,}. Pass the same columns, in the same order."
            )
        return matrix


def read_features(X: Any, keeps_gaps: bool = False) -> tuple[Schema, Matrix]:
    """Return the schema of training data, and its features. `Rules` explains `keeps_gaps`."""
    if not is_table(X):
        matrix = as_matrix(X)
        return Schema(matrix.shape[1]), matrix
    table = X if is_pandas(X, "DataFrame") else as_frame(X)
    types = table.dtypes.tolist()  # a large part of the cost of a small table
    schema = Schema.of(settle_columns({0: survey_table(table, types)}, how_to_run(table)))
    return schema, schema._encoder.encode(table, types, Rules(keeps_gaps=keeps_gaps))


def read_names(names: Any, X: Any) -> Array | None:
    """Return the argument `feature_names` as an array, or None."""
    if names is None:
        return None
    if hasattr(type(X), "columns"):
        raise ValueError("feature_names is for arrays, and X is a table. Rename its columns.")
    if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable):
        raise ValueError(f"feature_names must be a list, not a {type(names).__name__}.")
    return np.array(names if hasattr(names, "__array__") else list(names), object)


def _select(table: Any, names: list[Any]) -> Any:
    """The table's columns of these names, in this order."""
    present = table.columns.tolist()
    if present == names:
        return table
    places = positions_in(present, names)
    if lacking := list(compress(names, places < 0)):
        raise ValueError(f"X lacks columns that the model needs: {listing(lacking)}. Add them.")
    wanted = set(names)
    require_unique([name for name in present if name in wanted])
    return table.take(places, axis=1)


def _by_position(table: Any) -> Matrix:
    """A table read as NumPy would read it, except that sparse columns stay sparse."""
    if any(is_pandas(dtype, "SparseDtype") for dtype in set(table.dtypes)):
        return Schema.of([Column(name) for name in table.columns]).encode(table)
    return as_matrix(table)
