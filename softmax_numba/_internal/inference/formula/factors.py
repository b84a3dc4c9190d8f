"""A formula's factors, the expressions between its colons: their values, columns and slopes."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ...errors import listing
from ...inputs.arrays import positions_in
from ...types import Array, Unseen
from ..variables import VariableTable
from .factor_code import FactorCode, columns_of, labels_of
from .packed_columns import PackedColumns
from .slopes import differentiate

# What to do with a new level. "refuse" is an error too, where the user has no `unseen` argument.
NewLevels = Unseen | Literal["refuse"]


class Contrast(NamedTuple):
    """The model's columns for each level of a categorical factor."""

    reference: int  # the level that effects are measured from
    full: PackedColumns
    reduced: PackedColumns  # with one column fewer, so as not to repeat the intercept


@dataclass(frozen=True, eq=False)
class Factor:
    """Its knots, means and levels are those of the training rows. new_factors.py makes one."""

    code: FactorCode
    levels: tuple[Any, ...] = ()  # empty if it is numeric
    contrast: Contrast | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Factor) and self._spelling == other._spelling

    def __hash__(self) -> int:
        return hash(self._spelling)

    @property
    def _spelling(self) -> tuple[str, str]:
        return self.code.label, self.code.text

    @property
    def label(self) -> str:
        return self.code.label

    @property
    def variables(self) -> list[Any]:
        return self.code.variables

    def numbers(self, table: VariableTable, extends_splines: bool = False) -> Array:
        """Return (rows, columns). A categorical factor has one, of positions: -1 if it is new."""
        bare = self.code.bare_input
        if self.levels and bare and bare.has_levels:  # a variable's own levels need no hashing
            positions = positions_in(self.levels, bare.meanings)
            return positions[table[bare.variable].astype(np.intp), None]
        runs = self.code.runs_of_one_type(table)
        if not runs:
            return self._as_numbers(self.code.run(table, extends_splines))
        rows = np.concatenate(runs)
        whole = {name: np.broadcast_to(table[name], rows.shape) for name in self.variables}
        parts = [self.code.run(rows_of_table(whole, run), extends_splines) for run in runs]
        return np.vstack([self._as_numbers(part) for part in parts])[np.argsort(rows)]

    def _as_numbers(self, value: Any) -> Array:
        if not self.levels:
            return np.column_stack([np.asarray(c, float) for c in columns_of(value).values()])
        codes, seen = pd.factorize(labels_of(value), use_na_sentinel=False)
        return positions_in(self.levels, seen)[codes, None]

    def columns(
        self, table: VariableTable, is_reduced: bool, new_levels: NewLevels = "refuse"
    ) -> PackedColumns:
        """Return its columns in the model. If it `is_reduced`, they do not span the intercept."""
        numbers = self.numbers(table)
        if self.contrast is None:
            return PackedColumns.of_all(numbers[:, 1:] if is_reduced else numbers)
        codes = numbers[:, 0]
        is_new = codes < 0
        if new_levels != "ignore" and is_new.any():
            raise self._unknown_levels(table, is_new, new_levels)
        codes = np.where(is_new, self.contrast.reference, codes)
        coding = self.contrast.reduced if is_reduced else self.contrast.full
        return PackedColumns(coding.values[codes], coding.columns[codes], coding.width)

    def _unknown_levels(
        self, table: VariableTable, is_new: Array, new_levels: NewLevels
    ) -> ValueError:
        new = pd.unique(labels_of(self.code.run(table))[is_new])
        ending = ", or predict with unseen='ignore'." if new_levels == "error" else "."
        return ValueError(
            f"The formula's {self.label} has levels that the model was not fitted on: "
            f"{listing(new)}. Keep to the known ones ({listing(self.levels)}){ending}"
        )

    def slope(
        self, table: VariableTable, is_reduced: bool, name: Any, training: Array
    ) -> PackedColumns:
        """Return its columns' slope by a variable with these training values. NaN at a jump."""
        if self.code.bare_input and not self.levels:
            return PackedColumns.of_all(np.ones((1, 1)))
        function = partial(self.numbers, extends_splines=True)
        if self.variables == [name]:  # each distinct value once
            distinct, places = np.unique(table[name], return_inverse=True)
            slopes = differentiate(function, {name: distinct}, name, training)[places]
        else:
            arrays = np.broadcast_arrays(*[table[variable] for variable in self.variables])
            own = dict(zip(self.variables, arrays, strict=True))
            slopes = differentiate(function, own, name, training)
        if not self.levels:
            return PackedColumns.of_all(slopes[:, 1:] if is_reduced else slopes)
        # A row's level either stays as it is or jumps.
        columns = self.columns(table, is_reduced)
        return columns._replace(values=columns.values * np.where(slopes == 0, 0, np.nan))


def rows_of_table(table: VariableTable, rows: Array) -> VariableTable:
    return {name: values[rows] for name, values in table.items()}
