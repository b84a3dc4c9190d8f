"""Averages over the training rows, with variables set to chosen values.

Each comes as a (K, 1 + parameters) array: the value for each class, then its derivatives.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
import pandas as pd

from .._data.rows import Data, Rows
from .._errors import listing, warn
from .._types import Array
from .effects import sum_probabilities, sum_slopes
from .estimate import Estimate
from .layout import Term

if TYPE_CHECKING:
    from .formula import FormulaSchema

Setting: TypeAlias = dict[Any, Any]  # a value for some variables

_STEP = 1e-5  # of a central difference, relative to the value: it balances rounding and curvature


class Margins:
    """For a model whose variables are X's columns."""

    def __init__(self, estimate: Estimate) -> None:
        self._loss, self._theta = estimate.loss, estimate.mixing @ estimate.theta
        self._spans = {column.name: span for column, span in estimate.layout.spans}
        self.variables = {column.name: column for column, _ in estimate.layout.spans}
        self._references: Setting = {}
        self.terms = [Term(str(name), list(span)) for name, span in self._spans.items()]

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
            reference = self._references.get(name, levels[0])
            before = self.probabilities(setting | {name: reference})
            for level in (level for level in levels if level != reference):
                label = str(name) if column.is_boolean else f"{name}[{level}]"
                effects[label] = self.probabilities(setting | {name: level}) - before
        return effects

    def probabilities(self, setting: Setting) -> Array:
        return self._mean(sum_probabilities, self._loss.data, self._fixed(setting))

    def extent(self, name: Any) -> tuple[float, float]:
        """A numeric variable's least and greatest values."""
        column = self._loss.data.columns(np.array(self._spans[name]))
        lowest, highest = column.total(_extremes, combine=lambda a, b: np.maximum(a, b))
        return -lowest, highest

    def _slopes(self, setting: Setting, names: list[Any]) -> dict[Any, Array]:
        columns = [self._spans[name].start for name in names]
        slopes = self._mean(sum_slopes, self._loss.data, self._fixed(setting), columns)
        return dict(zip(names, slopes, strict=True))

    def _fixed(self, setting: Setting) -> dict[int, float]:
        fixed: dict[int, float] = {}
        for name, value in setting.items():
            levels = self.variables[name].levels
            values = [level == value for level in levels[1:]] if levels else [value]
            fixed.update(zip(self._spans[name], map(float, values), strict=True))
        return fixed

    def _mean(self, job: Callable[..., Array], data: Data, *args: Any) -> Array:
        return data.total(job, self._loss.basis, self._theta, *args) / self._loss.summary.weight


class FormulaMargins(Margins):
    """A variable acts through every term that holds it, so each setting is expanded afresh."""

    def __init__(self, estimate: Estimate) -> None:
        super().__init__(estimate)
        self._schema = schema = cast("FormulaSchema", estimate.layout.schema)
        self._table, self._rows = cast(pd.DataFrame, estimate.table), cast(Rows, estimate.loss.data)
        self.variables = {column.name: column for column, _ in schema.variables.spans()}
        self._references, self.terms = schema.references, schema.terms

    def probabilities(self, setting: Setting, factors: Array | float = 1.0) -> Array:
        table = self._table.copy()
        for name, value in setting.items():
            table[name] = pd.Series(value, table.index, table[name].dtype)
        rows = replace(
            self._rows, X=self._schema.expand(table), weights=self._rows.weights * factors
        )
        return self._mean(sum_probabilities, rows, {})

    def extent(self, name: Any) -> tuple[float, float]:
        return self._table[name].min(), self._table[name].max()

    def _slopes(self, setting: Setting, names: list[Any]) -> dict[Any, Array]:
        slopes = {name: self._difference(setting, name, _STEP) for name in names}
        for name, slope in slopes.items():
            # At a jump, as in I(age > 65), the difference depends on the step.
            error = slope[:, 0] - self._difference(setting, name, 2 * _STEP)[:, 0]
            if not slope.any() or np.abs(error).max() > 0.01 * np.abs(slope[:, 0]).max():
                advice = "Compare predictions(at=...), or add the bands to X as a column."
                warn(f"The formula jumps with {name!r}, so it has no slope. {advice}", UserWarning)
                slope[:] = np.nan
        return slopes

    def _difference(self, setting: Setting, name: Any, step: float) -> Array:
        (least, greatest), spread = self.extent(name), self._table[name].std()
        x = np.broadcast_to(setting.get(name, self._table[name]), len(self._table)).astype(float)
        # Small near zero, for a logarithm; and within the data, where a spline is defined.
        steps = step * np.abs(x).clip(1e-6 * spread, spread)
        lower = np.where(x < least, x - steps, np.maximum(x - steps, least))
        upper = np.where(x > greatest, x + steps, np.minimum(x + steps, greatest))
        above, below = (
            self.probabilities(setting | {name: end}, 1 / (upper - lower)) for end in (upper, lower)
        )
        return above - below


def as_list(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]


def settings(grid: dict[Any, list[Any]]) -> list[Setting]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _extremes(rows: Rows) -> Array:
    values = (rows.X @ np.ones(1))[rows.weights > 0]
    return np.array([-values.min(initial=np.inf), values.max(initial=-np.inf)])
