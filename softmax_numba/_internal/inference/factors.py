"""A formula's factors, the expressions between its colons: their values, columns and slopes."""

from collections import defaultdict
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.cast import as_columns

from ..errors import listing
from ..inputs.arguments import positions_in
from ..inputs.columns import NUMBER_KINDS
from ..types import Array
from .arithmetic import HELPERS
from .layout import require_small

# Each variable's numbers, or the positions of its levels. A single value stands for every row.
Table: TypeAlias = dict[Any, Array]

# Four secants extrapolated to a tangent, which is exact for a quartic: central, forward, backward.
_OFFSETS = np.array([[-1, -0.5, 0.5, 1], [0.25, 0.5, 0.75, 1], [-0.25, -0.5, -0.75, -1]])
_WEIGHTS = np.array([[-1 / 6, 2 / 3, 2 / 3, -1 / 6], [4, -6, 4, -1], [4, -6, 4, -1]])
_STEPS = np.exp(-2.0 * np.arange(1, 40))  # in standard deviations; no period divides two of them
_FINEST = 1e-13  # of the value: a smaller step is lost in its rounding
_SETTLED, _ROUGH = 1e-8, 1e-4  # the change between two steps that is enough, and that is bearable
_CHANCE = 0.1  # a next change that rounding cannot explain
_MOST_PROBED = 8  # columns or levels of a factor, whose extreme rows are evaluated alone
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

    @classmethod
    def dense(cls, matrix: Array) -> Self:
        return cls(matrix, np.arange(matrix.shape[1])[None], matrix.shape[1])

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


def _extended_spline(*args: Any, **options: Any) -> Any:
    """A step from the last row of bs(a - b) may cross the spline's bound."""
    return TRANSFORMS["bs"](*args, **{"extrapolation": "extend"} | options)


# `hashed` does its work in formulaic's encoder, which is never run.
FUNCTIONS = {name: f for name, f in TRANSFORMS.items() if name != "hashed"} | {"C": Coded}
INTEGERS = "integers"  # what a variable means, if its numbers stand for themselves and are whole
STATES = "__transform_states__"  # where a factor's code finds each transform's knots or means


class Factor:
    """Its knots, means and levels are those of the rows that it is made from.

    `reads` has each name's variable, and what that variable's positions stand for. `names` is by
    rank: True is reduced, so as not to repeat the intercept.
    """

    def __init__(
        self, label: str, code: str, reads: dict[str, tuple[Any, Any]], table: Table, coded: Any
    ) -> None:
        """`coded` is the variable, if this is C(variable, ...)."""
        self.label, self._code, self._reads = label, code, reads
        self._states = defaultdict[int, Any](dict)
        self.variables = list(dict.fromkeys(name for name, _ in reads.values()))
        self.levels: tuple[Any, ...] = ()  # none, if it is numeric
        value = self._evaluate(table)
        columns = {None: value.data} if isinstance(value, Coded) else _columns(value)
        if None in columns and np.shape(columns[None]) != table[self.variables[0]].shape:
            raise ValueError(f"The formula's {label} must give one value for each row.")
        if isinstance(value, Coded) or (None in columns and not _holds_numbers(value)):
            self._choose_levels(value if isinstance(value, Coded) else Coded(value), coded)
        else:
            metadata = getattr(value, "__formulaic_metadata__", None)
            self.spans_intercept = bool(metadata and metadata.spans_intercept)
            names = [label if field is None else f"{label}[{field}]" for field in columns]
            self.names = {False: names, True: names[1:]}
        if self._code not in reads:
            self._require_row_wise(table)

    def _choose_levels(self, value: Coded, coded: Any) -> None:
        codes, seen = pd.factorize(_labels(value), sort=True)
        if (codes < 0).any():
            raise ValueError(f"The formula's {self.label} has missing values. Change the term.")
        require_small(len(seen), 2)
        levels, contrasts, name = seen.tolist(), value.contrasts, self.label
        if value.levels is not None:
            if others := set(levels) - set(value.levels):
                raise ValueError(f"The formula's {name} must also list {listing(others)}.")
            levels = [level for level in value.levels if level in levels]
        if coded is not None:  # from now on, the variable itself gives the labels
            levels, self._code, name = tidy(levels), next(iter(self._reads)), coded
        contrasts = TreatmentContrasts if contrasts is None else contrasts
        contrasts = contrasts() if isinstance(contrasts, type) else contrasts
        try:
            if not isinstance(contrasts, Contrasts):
                contrasts = CustomContrasts(contrasts)
            reduced = np.asarray(contrasts.get_coding_matrix(levels, True), float)
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"In formula, {self.label} fails: {error}") from error
        self.levels, self.spans_intercept, self.names = tuple(levels), value.spans_intercept, {}
        for is_reduced in (False, True):
            form = contrasts.get_factor_format(levels, is_reduced).replace("[T.", "[")
            fields = contrasts.get_coding_column_names(levels, is_reduced)
            self.names[is_reduced] = [form.format(name=name, field=field) for field in fields]
        full = reduced if isinstance(contrasts, CustomContrasts) else np.eye(len(levels))
        self._codings = {False: Block.of(full), True: Block.of(reduced)}
        self.reference = int(reduced.any(axis=1).argmin())  # the first, if none is all zeros

    def _require_row_wise(self, table: Table) -> None:
        """x - x.mean() would be computed afresh for each prediction, and so be wrong."""
        together = self.numbers(table)
        inputs = np.column_stack([table[name] for name in self.variables])
        for rows in _probes(inputs, together, bool(self.levels)):
            apart = self.numbers({name: table[name][rows] for name in self.variables})
            if not np.allclose(apart, together[rows], 1e-9, 1e-12, equal_nan=True):
                raise ValueError(
                    f"The formula's {self.label} depends on other rows, so it cannot predict. Use "
                    "center() or scale(), or add it to X as a column."
                )

    def _evaluate(self, table: Table, **functions: Any) -> Any:
        arrays = np.broadcast_arrays(*[table[name] for name, _ in self._reads.values()])
        values = {
            key: _as_in_X(array, meanings)
            for (key, (_, meanings)), array in zip(self._reads.items(), arrays, strict=True)
        }
        if self._code in values:
            return values[self._code]
        data = {key: pd.Series(array, copy=True) for key, array in values.items()}
        try:
            with np.errstate(all="ignore"):  # the row is named later
                return eval(
                    self._code, FUNCTIONS | HELPERS | functions | data | {STATES: self._states}
                )
        except Exception as error:  # the code is the user's
            raise ValueError(f"In formula, {self.label} fails: {error!r}") from error

    def numbers(self, table: Table, **functions: Any) -> Array:
        """(rows, columns). A categorical factor has one, of positions: -1 for a new level."""
        name, meanings = self._reads.get(self._code, (None, None))
        if self.levels and _has_levels(meanings):  # a variable's own levels need no hashing
            return positions_in(self.levels, meanings)[table[name].astype(np.intp), None]
        kinds = self._kinds_of_rows(table)
        if np.all(kinds == kinds.flat[0]):
            return self._numbers_of_one_kind(table, **functions)
        # A fraction in one row must not turn the other rows' integers into floats.
        runs = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
        full = {name: np.broadcast_to(table[name], kinds.shape) for name in self.variables}
        parts = [
            self._numbers_of_one_kind({name: full[name][rows] for name in full}, **functions)
            for rows in runs
        ]
        return np.vstack(parts)[np.argsort(np.concatenate(runs))]

    def _kinds_of_rows(self, table: Table) -> Array:
        """A number for each row, shared by those where the same integer variables are whole."""
        kinds = np.zeros(1, np.intp)
        for name, meanings in self._reads.values():
            if isinstance(meanings, str):
                kinds = 2 * kinds + _is_whole(table[name])
        return kinds

    def _numbers_of_one_kind(self, table: Table, **functions: Any) -> Array:
        value = self._evaluate(table, **functions)
        if not self.levels:
            return np.column_stack([np.asarray(c, float) for c in _columns(value).values()])
        codes, seen = pd.factorize(_labels(value), use_na_sentinel=False)
        return positions_in(self.levels, seen)[codes, None]

    def block(self, table: Table, is_reduced: bool, unseen: str = "refuse") -> Block:
        numbers = self.numbers(table)
        if not self.levels:
            return Block.dense(numbers[:, is_reduced:])
        codes, coding = numbers[:, 0], self._codings[is_reduced]
        if unseen != "ignore" and (codes < 0).any():
            raise ValueError(
                f"The formula's {self.label} has levels that the model was not fitted on: "
                f"{listing(pd.unique(_labels(self._evaluate(table))[codes < 0]))}. Keep to the "
                f"known ones ({listing(self.levels)})"
                + (", or predict with unseen='ignore'." if unseen == "error" else ".")
            )
        codes = np.where(codes < 0, self.reference, codes)
        return Block(coding.values[codes], coding.columns[codes], coding.width)

    def slope(self, table: Table, is_reduced: bool, name: Any, training: Array) -> Block:
        """The block's derivative by a variable with these training values. NaN at a jump."""
        if self._code in self._reads and not self.levels:
            return Block.dense(np.ones((1, 1)))
        arrays = list(np.broadcast_arrays(*[table[variable] for variable in self.variables]))
        rows: Any = slice(None)
        if len(arrays) == 1:  # each value once
            arrays[0], rows = np.unique(arrays[0], return_inverse=True)
        slopes = self._differentiate(dict(zip(self.variables, arrays, strict=True)), name, training)
        if not self.levels:
            return Block.dense(slopes[rows, is_reduced:])
        block = self.block(table, is_reduced)
        return block._replace(values=block.values * np.where(slopes[rows] == 0, 0, np.nan))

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
                ends = self.numbers(near, bs=_extended_spline).reshape(len(rows), 4, -1)
                secants = (ends - centre[rows, None]) / (moved - x)[:, :, None]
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


def _probes(inputs: Array, outputs: Array, is_categorical: bool) -> list[Array]:
    """Sets of rows that are likely to give other outputs apart from the rest, if any will."""
    if is_categorical:
        first_of_level = np.unique(outputs[:, 0], return_index=True)[1]
        singles = [first_of_level[:_MOST_PROBED]]
    else:
        probed = np.nan_to_num(outputs[:, :_MOST_PROBED])
        singles = [probed.argmin(axis=0), probed.argmax(axis=0)]
    singles += [inputs.argmin(axis=0), inputs.argmax(axis=0)]
    # Each half has another mean and other quantiles, and its rows have other neighbours.
    falling = np.lexsort(inputs.T)[::-1]
    halves = [half for half in np.array_split(falling, 2) if len(half)]
    return [*np.unique(np.concatenate(singles))[:, None], *halves]


def _has_levels(meanings: Any) -> bool:
    return meanings is not None and not isinstance(meanings, str)


def _is_whole(numbers: Array) -> Array:
    return (numbers == np.rint(numbers)) & (np.abs(numbers) < 2.0**63)


def _as_in_X(numbers: Array, meanings: Any) -> Any:
    """A variable's values, with the type that they had in X."""
    if _has_levels(meanings):
        return meanings[numbers.astype(np.intp)]
    if meanings == INTEGERS and _is_whole(numbers).all():
        return numbers.astype(np.int64)
    return numbers


def tidy(numbers: list[Any]) -> list[Any]:
    is_whole = all(isinstance(number, float) and number.is_integer() for number in numbers)
    return [*map(int, numbers)] if is_whole else numbers


def _holds_numbers(value: Any) -> bool:
    return pd.api.types.infer_dtype(getattr(value, "__wrapped__", value)) in NUMBER_KINDS


def _columns(value: Any) -> dict[Any, Any]:
    """A numeric value's columns by name. A lone column's is None."""
    columns = as_columns(value)
    return dict(columns.items()) if isinstance(columns, dict) else {None: columns}


def _labels(value: Any) -> Any:
    data = value.data if isinstance(value, Coded) else value
    data = getattr(data, "__wrapped__", data)
    return data if isinstance(data, np.ndarray | pd.Categorical) else pd.Series(data)
