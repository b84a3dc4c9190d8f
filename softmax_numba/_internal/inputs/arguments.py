"""The arguments that are not data: checks for single values, and the options that all fits share.

A check takes the argument's name, for its error, and returns the value in the form that is needed.
"""

import math
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..errors import listing
from ..types import Array
from .arrays import as_floats, is_pandas, require_length
from .schema import Schema

PenaltyFactor: TypeAlias = ArrayLike | Mapping[Any, float]

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def number(name: str, value: Any, high: float = math.inf, *, exclusive: bool = False) -> float:
    """A finite number from 0 to `high`, or with `exclusive` strictly between them."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        result = float(value)
        is_in_range = 0 < result < high if exclusive else 0 <= result <= high
        if is_in_range:
            return result
    if high < math.inf:
        wanted = f"a number {'strictly ' if exclusive else ''}between 0 and {high:g}"
    else:
        wanted = f"a finite number {'above 0' if exclusive else 'that is 0 or more'}"
    raise ValueError(f"{name} must be {wanted}, not {value!r}.")


def integer(name: str, value: Any, low: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < low:
        raise ValueError(f"{name} must be a whole number, at least {low}, not {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: Any, *options: str) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {listing(options)}, not {value!r}.")
    return value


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


@cache
def _memory() -> float:
    """In bytes, the least of the machine's memory and the container's and process's limits."""
    if sys.platform == "win32":  # where a large allocation fails by itself
        return math.inf
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(file).read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise ValueError if the job cannot fit. Otherwise the system might kill the process."""
    if n_bytes > _memory():
        raise ValueError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and this process may use "
            f"{_memory() / 1e9:,.1f} GB. {remedy}"
        )
