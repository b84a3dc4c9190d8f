"""The data of `fit`, `fit_path` and `fit_cv`, read as `missing` says."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from ..errors import RowError
from ..rows.rows import Rows
from ..types import Array
from .arguments import choice
from .arrays import as_matrix, find_not_finite, is_dask, is_sparse, non_negative
from .imputation import ImputingSchema
from .missing import (
    DROPPING_ON_DASK,
    ZERO_WEIGHT,
    as_the_user_sees,
    choose_rows,
    find_gaps,
    take_inputs,
    take_rows,
)
from .problem import Problem, read_problem
from .remedies import BadColumns
from .schema import read_names
from .tables import require_same_index, take_columns

Missing: TypeAlias = Literal["error", "drop", "impute"]

_ADVICE = (
    "Pass missing='impute' to fill the gaps in X and mark them, or missing='drop' to leave out "
    "every row that has one."
)
_ADVICE_WHEN_IMPUTING = (
    "missing='impute' fills only X. Leave out the rows that lack y or an offset yourself, or pass "
    "missing='drop' to leave out every row with any gap."
)
_ADVICE_FOR_DASK = (
    "missing='drop' and missing='impute' need data in memory. Pass X.compute() if it fits, and "
    "otherwise fill the gaps in Dask, as with X.fillna(X.mean(numeric_only=True)), or drop their "
    f"rows, {DROPPING_ON_DASK}"
)


@dataclass(kw_only=True)
class Given:
    """The arguments that describe the data, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any
    class_weight: Any
    offset: Any
    feature_names: Any
    missing: Missing

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From the arguments of a public function, by name."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        choice("missing", self.missing, "error", "drop", "impute")
        if is_dask(self.X) and self.missing != "error":
            raise ValueError(f"X is a Dask collection, but {_ADVICE_FOR_DASK}")
        self.feature_names = read_names(self.feature_names, self.X)

    def with_columns_taken(self) -> Self:
        """With each column of X that another argument names moved to that argument."""
        X, taken = take_columns(
            self.X, y=self.y, sample_weight=self.sample_weight, offset=self.offset
        )
        return self if X is self.X else replace(self, X=X, **taken)

    @property
    def inputs(self) -> dict[str, Any]:
        """What may have gaps."""
        inputs = {"X": self.X, "y": self.y}
        return inputs if self.offset is None else inputs | {"offset": self.offset}


class Training:
    """A problem, and how its rows and values came from the user's.

    Attributes:
        problem: What is fitted.
        n_given: The number of rows that the user gave, if some were left out, and otherwise 0.
        kept: The user's position of each row of the problem, if some were left out.
        unfilled: The rows with their gaps, if `keeps_unfilled` and any mean was filled in.
    """

    def __init__(self, given: Given, keeps_unfilled: bool = False) -> None:
        self._given = given
        self.n_given = 0
        self.kept: Array | None = None
        self.unfilled: Rows | None = None
        data = given.with_columns_taken()
        if not is_dask(data.X):
            data = self._leave_rows_out(data)
        with self.restating_errors():
            self.problem = read_problem(
                data.X,
                data.y,
                data.sample_weight,
                data.class_weight,
                data.offset,
                data.feature_names,
                keeps_gaps=given.missing == "impute",
            )
        del data  # its X may be a copy, and filling makes another
        if given.missing == "impute":
            self._impute(keeps_unfilled)

    @property
    def rows(self) -> Rows:
        """The problem's rows, for data in memory."""
        assert isinstance(self.problem.data, Rows)
        return self.problem.data

    def in_given_rows(self, values: Array, dropped: float = np.nan) -> Array:
        """Spread values for the problem's rows over the user's, with `dropped` in the others."""
        if self.kept is None:
            return values
        spread = np.full((self.n_given, *values.shape[1:]), dropped)
        spread[self.kept] = values
        return spread

    @contextmanager
    def restating_errors(self) -> Iterator[None]:
        """For code that checks the values, as making a `Fitter` does."""
        try:
            yield
        except (RowError, BadColumns) as error:
            given = self._given
            inputs = given.with_columns_taken().inputs
            advice = _ADVICE_FOR_DASK if is_dask(given.X) else _ADVICE
            if given.missing == "drop":  # what is left is not a gap, such as an infinite label
                inputs = {}
            elif given.missing == "impute":
                del inputs["X"]
                advice = _ADVICE_WHEN_IMPUTING
            inputs = {name: take_rows(name, values, self.kept) for name, values in inputs.items()}
            raise as_the_user_sees(error, self.kept, inputs, advice, given.feature_names) from None

    def _leave_rows_out(self, data: Given) -> Given:
        require_same_index(**data.inputs, sample_weight=data.sample_weight)
        weights = data.sample_weight
        if weights is not None:  # a gap in a weight is an error in any row
            weights = non_negative("sample_weight", weights)
        drops_gaps = data.missing == "drop"
        has_labels = getattr(data.y, "ndim", None) == 1  # a row of counts may weigh nothing
        if has_labels and weights is None and not drops_gaps:
            return data
        kept, left_out = choose_rows(data.inputs, None, weights, drops_gaps, data.feature_names)
        if kept is None or (left_out.keys() == {ZERO_WEIGHT} and _is_plain_matrix(data)):
            return data
        self.kept = kept
        self.n_given = len(kept) + sum(left_out.values())
        keeps_classes = isinstance(data.class_weight, Mapping)  # it may name a class that goes
        taken = take_inputs(data.inputs, kept, keeps_classes)
        return replace(data, sample_weight=take_rows("sample_weight", weights, kept), **taken)

    def _impute(self, keeps_unfilled: bool) -> None:
        rows = self.rows
        schema = ImputingSchema.learned(self.problem.schema, rows.X, rows.weights)
        filled = schema.fill(rows.X)
        self.problem = Problem(replace(rows, X=filled), schema, self.problem.classes)
        if keeps_unfilled and _has_gap_in_numbers(schema, rows.X):
            self.unfilled = rows


def _is_plain_matrix(data: Given) -> bool:
    """Whether rows of weight zero can do no harm where they are, which saves a copy of X."""
    X = data.X
    holds_numbers = is_sparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf")
    if not holds_numbers or data.offset is not None:
        return False
    return not find_not_finite(as_matrix(X)) and not find_gaps("y", data.y).counts


def _has_gap_in_numbers(schema: ImputingSchema, X: Any) -> bool:
    """Whether a mean was filled in anywhere. A factor's gap needs nothing learned."""
    if isinstance(X, np.ndarray):
        features = np.flatnonzero(np.isnan(X.min(axis=0)))
    else:
        features = X.indices[np.isnan(X.data)]
    return not schema.plain.is_level[features].all()
