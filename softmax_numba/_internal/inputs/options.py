"""The options that `fit`, `fit_path` and `fit_cv` share."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..errors import listing
from ..types import Array
from .arguments import as_floats, flag, integer, is_pandas, number, require_length
from .schema import Schema

PenaltyFactor: TypeAlias = ArrayLike | Mapping[Any, float]


@dataclass
class Options:
    l1_ratio: float
    grouped: bool
    penalty_factor: PenaltyFactor | None  # checked by `read_penalty_factors`, given the columns
    standardize: bool
    fit_intercept: bool
    tol: float
    max_iter: int
    n_threads: int | None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From the arguments of a public function, by name."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        self.l1_ratio = number("l1_ratio", self.l1_ratio, 1)
        self.grouped = flag("grouped", self.grouped)
        self.standardize = flag("standardize", self.standardize)
        self.fit_intercept = flag("fit_intercept", self.fit_intercept)
        self.tol = number("tol", self.tol, 1, exclusive=True)
        self.max_iter = integer("max_iter", self.max_iter, 1)
        if self.n_threads is not None:
            self.n_threads = integer("n_threads", self.n_threads, 1)


def read_penalty_factors(factors: Any, schema: Schema) -> Array | float:
    """Each feature's factor, from a value for each feature or column, or from a dict by column.

    A gap term that has no value of its own takes its column's.
    """
    if factors is None:
        return 1.0
    if is_pandas(factors, "Series") and schema.columns is not None:
        factors = factors.to_dict()
    if isinstance(factors, Mapping):
        return _factors_by_name(factors, schema)[schema.origins]
    values = np.array(as_floats("penalty_factor", factors), float, ndmin=1)
    is_valid = values >= 0
    if not is_valid.all():
        place = np.argwhere(~is_valid)[0]
        raise ValueError(
            f"penalty_factor is {values[tuple(place)]} at position {place[0]}. "
            "Every value must be 0 or more, or infinity to exclude the column."
        )
    if schema.columns is not None and values.shape == (len(schema.columns),):
        return values[schema.columns_of(np.arange(schema.n_features))]
    if values.shape == (schema.n_plain_features,):
        return values[schema.origins]
    require_length("penalty_factor", values, schema.n_features, "feature")
    return values


def _factors_by_name(factors: Mapping[Any, Any], schema: Schema) -> Array:
    """A factor for each plain feature."""
    spans = {column.name: span for column, span in schema.spans()}
    values = np.ones(schema.n_plain_features)
    for name, factor in factors.items():
        if name not in spans:
            raise ValueError(
                f"penalty_factor names {name!r}, but X's columns are {listing(spans)}."
            )
        is_excluded = isinstance(factor, float | np.floating) and factor == np.inf
        values[spans[name]] = factor if is_excluded else number(f"penalty_factor[{name!r}]", factor)
    return values
