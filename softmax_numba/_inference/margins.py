"""Averages over the training rows, with variables set to chosen values.

Each comes as a (K, 1 + parameters) array: the value for each class, then its derivatives.
"""

import math
from collections.abc import Callable, Mapping
from itertools import product
from numbers import Real
from typing import Any, TypeAlias

import pandas as pd

from .._inputs.arguments import listing
from .._types import Array
from .effects import sum_probabilities, sum_slopes
from .estimate import Estimate

Setting: TypeAlias = dict[Any, Any]  # a value for some variables


class Margins:
    def __init__(self, estimate: Estimate) -> None:
        self._loss, self._theta = estimate.loss, estimate.mixing @ estimate.theta
        self._spans = {column.name: span for column, span in estimate.layout.spans}
        self.variables = {column.name: column for column, _ in estimate.layout.spans}

    def levels(self, name: Any) -> tuple[Any, ...] | None:
        """None for a numeric variable."""
        if name not in self.variables:
            raise ValueError(f"{name!r} is none of the variables: {listing(self.variables, 20)}.")
        return (False, True) if self.variables[name].is_boolean else self.variables[name].levels

    def grid(self, at: Mapping[Any, Any] | None) -> dict[Any, list[Any]]:
        """The distinct values that `at` gives each variable."""
        if not isinstance(at, Mapping | None):
            raise ValueError(f"at must be a dict, such as {{'age': [30, 60]}}, not {at!r}.")
        grid = {name: list(dict.fromkeys(as_list(given))) for name, given in (at or {}).items()}
        for name, values in grid.items():
            levels = self.levels(name)
            for value in values or [None]:
                is_number = isinstance(value, Real) and math.isfinite(value)
                if not (value in levels if levels else is_number):
                    wanted = f"one of {listing(levels)}" if levels else "a finite number"
                    raise ValueError(f"at sets {name!r} to {value!r}, but it must be {wanted}.")
        return grid

    def effects(self, setting: Setting) -> dict[str, Array]:
        slopes = self._slopes(setting, [name for name in self.variables if not self.levels(name)])
        effects = {}
        for name, column in self.variables.items():
            if not (levels := self.levels(name)):
                effects[str(name)] = slopes[name]
                continue
            before = self.probabilities(setting | {name: levels[0]})
            for level in levels[1:]:
                label = str(name) if column.is_boolean else f"{name}[{level}]"
                effects[label] = self.probabilities(setting | {name: level}) - before
        return effects

    def probabilities(self, setting: Setting) -> Array:
        return self._mean(sum_probabilities, self._fixed(setting))

    def _slopes(self, setting: Setting, names: list[Any]) -> dict[Any, Array]:
        columns = [self._spans[name].start for name in names]
        slopes = self._mean(sum_slopes, self._fixed(setting), columns)
        return dict(zip(names, slopes, strict=True))

    def _fixed(self, setting: Setting) -> dict[int, float]:
        fixed: dict[int, float] = {}
        for name, value in setting.items():
            levels = self.variables[name].levels
            values = [level == value for level in levels[1:]] if levels else [value]
            fixed.update(zip(self._spans[name], map(float, values), strict=True))
        return fixed

    def _mean(self, job: Callable[..., Array], *args: Any) -> Array:
        loss = self._loss
        return loss.data.total(job, loss.basis, self._theta, *args) / loss.summary.weight


def as_list(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]


def settings(grid: dict[Any, list[Any]]) -> list[Setting]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
