"""The variables that a user can set, and the model matrix that follows from their values.

Without a formula, each column of X is a variable. Inside, every value is a number: a level is its
position among the variable's levels.
"""

from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from ..inputs.columns import Column
from ..types import Array, Matrix

# Each variable's number in every row. An array of one number stands for every row.
VariableTable: TypeAlias = dict[Any, Array]
Setting: TypeAlias = dict[Any, Array]  # for some variables, the one number that every row is given


class Variable(NamedTuple):
    column: Column
    positions: Array  # the model matrix's columns that depend on it
    levels: dict[Any, float]  # the number that stands for each; empty if it is numeric
    reference: Any  # the level that effects are measured from

    @classmethod
    def of(
        cls, column: Column, positions: Any, levels: tuple[Any, ...] = (), reference: Any = None
    ) -> Self:
        """A formula's C() may choose the `levels` and `reference`, even for a column of numbers."""
        own_levels = (False, True) if column.is_boolean else column.levels or ()
        if own_levels and not levels:
            levels = own_levels
            reference = own_levels[0]
        places = {level: place for place, level in enumerate(own_levels)}
        numbers = {level: places.get(level, level) for level in levels}
        return cls(column, np.array(positions, np.intp), numbers, reference)

    def numbers(self, values: list[Any]) -> Array:
        """Return the numbers that stand for these values."""
        return np.array([self.levels.get(value, value) for value in values], float)

    @property
    def other_levels(self) -> list[Any]:
        return [level for level in self.levels if level != self.reference]

    @property
    def effect_names(self) -> list[str]:
        """The name of its slope, or of each other level's change from the reference."""
        is_plain_boolean = self.column.is_boolean and not self.reference
        if is_plain_boolean or not self.levels:
            return [str(self.column.name)]
        return [f"{self.column.name}[{level}]" for level in self.other_levels]


class MatrixPart(NamedTuple):
    """Some columns of the model matrix. `values` has one row if all its rows would be alike."""

    columns: Array
    values: Matrix

    def dense(self) -> Array:
        return self.values if isinstance(self.values, np.ndarray) else self.values.toarray()

    def scores(self, coef: Array) -> Array:
        """Return what these columns add to the scores, (K, rows)."""
        if isinstance(self.values, np.ndarray):
            return np.dot(coef[self.columns].T, self.values.T)
        return (self.values @ coef[self.columns]).T


class ModelMatrix(Protocol):
    """The model's columns for some rows, under a setting, in parts."""

    def without(self, name: Any) -> list[MatrixPart]:
        """Return the columns that do not depend on a variable. For None, that is all of them."""

    def along(self, name: Any, values: Array) -> MatrixPart:
        """Return the columns that depend on a variable, with a row for each of its `values`.

        If it `interacts`, there must be one value, and the result has a row for each of the rows.
        """

    def interacts(self, name: Any) -> bool:
        """Return whether a variable's columns differ among rows that have the same value of it."""

    def slope(self, name: Any) -> MatrixPart:
        """Return the derivative of a numeric variable's columns by that variable."""


class ColumnMatrix(NamedTuple):
    """The `ModelMatrix` of a model without a formula."""

    X: Matrix
    variables: dict[Any, Variable]
    setting: Setting

    def without(self, name: Any) -> list[MatrixPart]:
        is_observed = np.full(self.X.shape[1], True)
        for other in self.variables.keys() & {name, *self.setting}:
            is_observed[self.variables[other].positions] = False
        observed = self.X if is_observed.all() else self.X[:, is_observed]
        fixed = [self.along(other, value) for other, value in self.setting.items() if other != name]
        return [MatrixPart(np.flatnonzero(is_observed), observed), *fixed]

    def along(self, name: Any, values: Array) -> MatrixPart:
        variable = self.variables[name]
        if not variable.column.levels:
            return MatrixPart(variable.positions, values[:, None])
        level_numbers = 1 + np.arange(len(variable.positions))  # the reference has no column
        indicators = values[:, None] == level_numbers
        return MatrixPart(variable.positions, indicators.astype(float))

    def interacts(self, name: Any) -> bool:
        return False

    def slope(self, name: Any) -> MatrixPart:
        return MatrixPart(self.variables[name].positions, np.ones((1, 1)))
