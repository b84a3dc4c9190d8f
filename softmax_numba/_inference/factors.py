"""A formula's factors, the expressions between its colons: their values, columns and slopes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.cast import as_columns
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval, stateful_transform

from .._errors import listing
from .._inputs.arguments import positions_in
from .._types import Array

# Each variable's numbers, or the positions of its levels. A single value stands for every row.
Table: TypeAlias = dict[Any, Array]

# Four secants extrapolated to a tangent, which is exact for a quartic: central, forward, backward.
_OFFSETS = np.array([[-1, -0.5, 0.5, 1], [0.25, 0.5, 0.75, 1], [-0.25, -0.5, -0.75, -1]])
_WEIGHTS = np.array([[-1 / 6, 2 / 3, 2 / 3, -1 / 6], [4, -6, 4, -1], [4, -6, 4, -1]])
_STEPS = np.exp(-2.0 * np.arange(1, 40))  # in standard deviations; no period divides two of them
_FINEST = 1e-13  # of the value: a smaller step is lost in its rounding
_SETTLED, _ROUGH = 1e-8, 1e-4  # the change between two steps that is enough, and that is bearable
_CHANCE = 0.1  # a next change that rounding cannot explain
_FLAT_STEPS = 5  # a slope of zero may only be steps that clear a narrow bump


class Block(NamedTuple):
    """Some of `width` columns, by row. Either array has one row if all its rows would be alike."""

    values: Array
    columns: Array
    width: int

    @classmethod
    def of(cls, matrix: Array) -> Self:
        """With as few entries a row as will hold those that are not zero."""
        most = np.count_nonzero(matrix, axis=1).max(initial=0)
        columns = np.argsort(matrix == 0, axis=1, kind="stable")[:, :most].copy()
        return cls(np.take_along_axis(matrix, columns, axis=1), columns, matrix.shape[1])

    def times(self, other: "Block") -> "Block":
        """Every column times every one of the other's. This block's vary fastest."""
        values = other.values[:, :, None] * self.values[:, None]
        columns = other.columns[:, :, None] * self.width + self.columns[:, None]
        width = self.width * other.width
        return Block(values.reshape(len(values), -1), columns.reshape(len(columns), -1), width)


class Coded(NamedTuple):
    """What `C` returns in a formula."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


@stateful_transform
def _extended_spline(*args: Any, _state: Any, **options: Any) -> Any:
    """A step from the last row of bs(a - b) may cross the spline's bound."""
    return TRANSFORMS["bs"](*args, _state=_state, **{"extrapolation": "extend"} | options)


@dataclass
class Factor:
    label: str
    code: str
    reads: dict[str, tuple[Any, Any]]  # each name's variable, and what its positions stand for
    state: dict[str, Any] = field(default_factory=dict)  # knots and means, from the first rows seen
    levels: tuple[Any, ...] | None = None  # if it is categorical
    codings: dict[bool, Block] = field(default_factory=dict)  # a row a level; True is reduced rank
    reference: int = 0

    @property
    def variables(self) -> list[Any]:
        return list(dict.fromkeys(name for name, _ in self.reads.values()))

    def evaluate(self, table: Table, **functions: Any) -> Any:
        """What the code gives."""
        arrays = np.broadcast_arrays(*[table[name] for name, _ in self.reads.values()])
        values = {
            key: array if meanings is None else meanings[array.astype(np.intp)]
            for (key, (_, meanings)), array in zip(self.reads.items(), arrays, strict=True)
        }
        if self.code in values:
            return values[self.code]
        data = LayeredMapping({k: pd.Series(v, copy=True) for k, v in values.items()}, name="data")
        names = LayeredMapping(data, {"C": Coded} | functions, TRANSFORMS)
        try:
            with np.errstate(all="ignore"):  # the row is named later
                return stateful_eval(self.code, names, None, self.state, None)
        except Exception as error:  # the code is the user's
            raise ValueError(f"In formula, {self.label} fails: {error!r}") from error

    def numbers(self, table: Table, **functions: Any) -> Array:
        """(rows, columns). A categorical factor has one, of positions: -1 for a new level."""
        name, meanings = self.reads.get(self.code, (None, None))
        if self.levels and meanings is not None:  # a plain factor, which needs no code
            return positions_in(self.levels, meanings.tolist())[table[name].astype(np.intp), None]
        return self.as_numbers(self.evaluate(table, **functions))

    def as_numbers(self, value: Any) -> Array:
        if self.levels is None:
            columns = columns_of(value).values()
            return np.column_stack([np.asarray(column, float) for column in columns])
        codes, seen = pd.factorize(labels_of(value), use_na_sentinel=False)
        return positions_in(self.levels, seen)[codes, None]

    def block(self, table: Table, is_reduced: bool, unseen: str = "refuse") -> Block:
        numbers = self.numbers(table)
        if self.levels is None:
            return _numeric_block(numbers, is_reduced)
        codes, coding = numbers[:, 0], self.codings[is_reduced]
        if unseen != "ignore" and (codes < 0).any():
            raise ValueError(
                f"The formula's {self.label} has levels that the model was not fitted on: "
                f"{listing(pd.unique(labels_of(self.evaluate(table))[codes < 0]))}. Keep to the "
                f"known ones ({listing(self.levels)})"
                + (", or predict with unseen='ignore'." if unseen == "error" else ".")
            )
        codes = np.where(codes < 0, self.reference, codes)
        return Block(coding.values[codes], coding.columns[codes], coding.width)

    def slope(self, table: Table, is_reduced: bool, name: Any, training: Array) -> Block:
        """The block's derivative by a variable with these training values. NaN at a jump."""
        if self.code in self.reads and self.levels is None:
            return Block.of(np.ones((1, 1)))
        if self.variables == [name]:  # each value once
            distinct, inverse = np.unique(table[name], return_inverse=True)
            slopes = self._differentiate({name: distinct}, name, training)[inverse]
        else:
            arrays = np.broadcast_arrays(*[table[variable] for variable in self.variables])
            slopes = self._differentiate(
                dict(zip(self.variables, arrays, strict=True)), name, training
            )
        if self.levels is None:
            return _numeric_block(slopes, is_reduced)
        block = self.block(table, is_reduced)
        return block._replace(values=block.values * np.where(slopes == 0, 0, np.nan))

    def _differentiate(self, table: Table, name: Any, training: Array) -> Array:
        """Shrink each row's step until its estimate settles, or rounding makes it worse."""
        centre, least, greatest = self.numbers(table), training.min(), training.max()
        rows, errors = np.arange(len(centre)), np.full(len(centre), _ROUGH)
        slopes, previous = np.full((2, *centre.shape), np.nan)
        for i, step in enumerate(_STEPS * (training.std() or abs(least) or 1)):
            x = table[name][rows, None]
            # Stay within the training values, where a spline or a root is defined.
            side = np.where(x - step < least, 1, 2 * (x + step > greatest))[:, 0]
            moved = x + step * _OFFSETS[side]
            near = {k: v[rows].repeat(4) for k, v in table.items()} | {name: moved.ravel()}
            with np.errstate(all="ignore"):
                rises = (
                    self.numbers(near, bs=_extended_spline).reshape(len(rows), 4, -1)
                    - centre[rows, None]
                )
                secants = rises / (moved - x)[:, :, None]
                estimate = np.einsum("it,itj->ij", _WEIGHTS[side], secants)
                if i == 0:  # what a slope of zero is measured against
                    typical = np.nan_to_num(np.abs(secants), posinf=0).max(axis=1) + 1e-300
                change = np.abs(estimate - previous) / (np.abs(previous) + typical[rows])
            error = change.max(axis=1)
            errors[rows[error > _CHANCE]] = _ROUGH  # the larger steps missed something
            is_better = error < errors[rows]
            slopes[rows[is_better]], errors[rows[is_better]] = previous[is_better], error[is_better]
            goes_on = np.where(is_better, error > _SETTLED, errors[rows] == _ROUGH)
            if i < _FLAT_STEPS:
                goes_on |= (np.abs(estimate) <= _SETTLED * typical[rows]).all(axis=1)
            goes_on &= step > _FINEST * np.abs(x[:, 0])
            rows, previous = rows[goes_on], estimate[goes_on]
            if not len(rows):
                break
        return np.where(errors[:, None] < _ROUGH, slopes, np.nan)


def _numeric_block(numbers: Array, is_reduced: bool) -> Block:
    values = numbers[:, 1:] if is_reduced else numbers  # a spline's basis may span the intercept
    return Block(values, np.arange(values.shape[1])[None], values.shape[1])


def columns_of(value: Any) -> dict[Any, Any]:
    """A numeric value's columns by name. A lone column's is None."""
    columns = as_columns(value)
    return dict(columns.items()) if isinstance(columns, dict) else {None: columns}


def labels_of(value: Any) -> Any:
    data = value.data if isinstance(value, Coded) else value
    data = getattr(data, "__wrapped__", data)
    return data if isinstance(data, np.ndarray | pd.Categorical) else pd.Series(data)
