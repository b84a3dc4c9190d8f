"""The options that `fit`, `fit_path` and `fit_cv` share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array
from .arguments import flag, integer, is_pandas, listing, non_negative, number, require_length
from .schema import Schema


@dataclass
class Options:
    l1_ratio: float
    grouped: bool
    penalty_factor: Any  # checked by `read_penalty_factors`, once the columns are known
    standardize: bool
    fit_intercept: bool
    tol: float
    max_iter: int
    n_threads: int | None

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
    """Each feature's factor, from a value for each feature or column, or from a dict by column."""
    if factors is None:
        return 1.0
    if is_pandas(factors, "Series") and schema.columns is not None:
        factors = factors.to_dict()
    if not isinstance(factors, Mapping):
        values = non_negative("penalty_factor", factors)
        if schema.columns is not None and values.shape == (len(schema.columns),):
            return np.repeat(values, [len(span) for _, span in schema.spans()])
        require_length("penalty_factor", values, schema.n_features, "feature")
        return values
    spans = {column.name: span for column, span in schema.spans()}
    values = np.ones(schema.n_features)
    for name, factor in factors.items():
        if name not in spans:
            raise ValueError(
                f"penalty_factor names {name!r}, but X's columns are {listing(spans)}."
            )
        values[spans[name]] = number(f"penalty_factor[{name!r}]", factor)
    return values
