"""Averages over the training rows, by group, with variables set to chosen values.

This finds the means and their derivatives. averages.py turns those into tables with errors.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ...errors import listing, warn
from ...inputs.arguments import require_memory
from ...jit.threads import batches
from ...rows.rows import Data, Rows
from ...types import Array
from ..coefficients import as_list
from ..estimate import Estimate
from ..given_rows import MOST_GROUPS
from ..result_tables import IndexLevel
from ..variables import ColumnMatrix, ModelMatrix, Setting, Variable
from .groups import Grouping, GroupSources
from .row_variance import RowValues
from .scored_rows import ScoredRows, SeparateRows, SummedRows

Grid: TypeAlias = dict[Any, list[Any]]  # the values that `at` gives some variables
GroupKey: TypeAlias = tuple[float, ...]  # a group's number in each grouping

_VALUES_AT_ONCE = 1 << 20
_LEAST_ROWS = 1000
_BYTES_PER_DERIVATIVE = 48  # finding the errors takes a few copies of the Jacobian


class Averages(NamedTuple):
    """Means by group. A group's values run through the grid's settings, and within each through
    the classes, and within each through any effects."""

    grid: Grid
    effect_names: list[str] | None  # None for probabilities
    groups: list[IndexLevel]  # with a code for each group; empty without `over`
    cells: RowValues
    jacobian: Array  # (groups, values, K * terms): derivatives by `units @ theta`
    units: Array
    sums_of: Callable[[Rows, Array], Array]  # of the rows at some positions: (values, 1 + those)


class _Request(NamedTuple):
    """What to average."""

    quantity: Callable[[ScoredRows, ModelMatrix], Array]  # one of the last functions in this file
    settings: list[Setting]
    groupings: list[Grouping]
    n_values: int


class _GroupSum(NamedTuple):
    weight: float
    sums: Array  # each value's, and then its derivatives


class Margins:
    """Averages for a model whose variables are X's columns. It goes to Dask's workers."""

    def __init__(self, estimate: Estimate) -> None:
        self.variables = self._find_variables(estimate)
        self._group_sources = GroupSources(
            self.variables, estimate.spare_columns, estimate.given_rows
        )
        # Numbers are centred, to keep their digits. A factor's columns are not, to stay sparse.
        self._origin = estimate.basis.shift.copy()
        for variable in self.variables.values():
            if variable.levels:
                self._origin[variable.positions] = 0
        from_origin = estimate.basis._replace(shift=estimate.basis.shift - self._origin)
        self._units = from_origin.to_user_units(estimate.mixing)
        self._coef = self._units @ estimate.theta

    def variable(self, name: Any) -> Variable:
        """Return a variable. Raise ValueError if it is unknown."""
        if not pd.api.types.is_hashable(name) or name not in self.variables:
            raise ValueError(f"{name!r} is none of the variables: {listing(self.variables, 20)}.")
        return self.variables[name]

    def grid(self, at: Mapping[Any, Any] | None) -> Grid:
        """Check `at`, and return the distinct values that it gives each variable."""
        if not isinstance(at, Mapping | None):
            raise ValueError(f"at must be a dict, such as {{'age': [30, 60]}}, not {at!r}.")
        grid = {}
        for name, given in (at or {}).items():
            values = as_list(given)
            for value in values or [None]:
                _require_possible(self.variable(name), value)
            grid[name] = list(dict.fromkeys(values))
        return grid

    def predictions(self, data: Data, grid: Grid, over: Any) -> Averages:
        """Average each class's probability."""
        quantity: Callable[..., Array] = _probabilities_as_observed
        settings = self._settings(grid)
        n_values = len(settings) * self._coef.shape[1]
        if grid:  # all the values of the last variable are found together, which is quicker
            *_, last = grid
            values = self.variables[last].numbers(grid[last])
            quantity = partial(_probabilities_along, name=last, values=values)
            settings = settings[:: len(values)]
        request = _Request(quantity, settings, self._group_sources.read(over), n_values)
        return self._average(data, request, grid, None)

    def effects(self, data: Data, grid: Grid, over: Any, names: Any) -> Averages:
        """Average the effects of the named variables, or of all."""
        names = self.variables if names is None else as_list(names)
        variables = {variable.column.name: variable for variable in map(self.variable, names)}
        effect_names: list[str] = []
        slope_places = {}
        for name, variable in variables.items():
            if not variable.levels:
                slope_places[name] = len(effect_names)
            effect_names += variable.effect_names
        settings = self._settings(grid)
        request = _Request(
            quantity=partial(_effects, variables=variables),
            settings=settings,
            groupings=self._group_sources.read(over),
            n_values=len(settings) * self._coef.shape[1] * len(effect_names),
        )
        averages = self._average(data, request, grid, effect_names)
        for name, place in slope_places.items():
            own = slice(place, None, len(effect_names))
            self._mark_missing_slopes(name, averages.cells.means[:, own], averages.jacobian[:, own])
        return averages

    def values(self, rows: Rows, name: Any) -> Array:
        """Return the number that stands for a variable's value in each row."""
        positions = self.variables[name].positions
        return rows.X[:, positions] @ np.arange(1.0, len(positions) + 1)

    def _find_variables(self, estimate: Estimate) -> dict[Any, Variable]:
        return {column.name: Variable.of(column, span) for column, span in estimate.columns.spans}

    def _model_matrix(self, rows: Rows, positions: Array, setting: Setting) -> ModelMatrix:
        return ColumnMatrix(rows.X[positions], self.variables, setting)

    def _mark_missing_slopes(self, name: Any, means: Array, jacobian: Array) -> None:
        """Do nothing: a column of X always has a slope."""

    def _settings(self, grid: Grid) -> list[Setting]:
        """Return every combination of the grid's values. The last variable's vary fastest."""
        axes = [self.variables[name].numbers(values)[:, None] for name, values in grid.items()]
        return [dict(zip(grid, numbers, strict=True)) for numbers in product(*axes)]

    def _average(
        self, data: Data, request: _Request, grid: Grid, effect_names: list[str] | None
    ) -> Averages:
        by_group = data.total(self._sum_by_group, request, combine=_merge)
        keys = sorted(by_group)
        weights = np.array([by_group[key].weight for key in keys])
        sums = np.array([by_group.pop(key).sums for key in keys])
        sums /= weights[:, None, None]
        cells = RowValues(
            values_of=partial(self._values_by_row, request=request),
            groups_of=partial(self._group_by_row, groupings=request.groupings, keys=keys),
            means=sums[..., 0].copy(),
            weights=weights,
        )
        groups = list(map(_index_level, request.groupings, np.transpose(keys)))
        sums_of = partial(self._sums, request=request)
        return Averages(grid, effect_names, groups, cells, sums[..., 1:], self._units, sums_of)

    def _members(self, rows: Rows, groupings: list[Grouping]) -> dict[GroupKey, Array]:
        """Return the positions of each group's rows, without those of weight zero."""
        counted = np.flatnonzero(rows.weights)
        if not groupings:
            return {(): counted} if len(counted) else {}
        numbers = [
            self.values(rows, grouping.name) if grouping.numbers is None else grouping.numbers
            for grouping in groupings
        ]
        found = pd.Series(counted).groupby([each[counted] for each in numbers]).indices
        _require_few_groups(len(found))
        return {tuple(np.atleast_1d(key)): counted[places] for key, places in found.items()}

    def _group_by_row(self, rows: Rows, groupings: list[Grouping], keys: list[GroupKey]) -> Array:
        places = {key: place for place, key in enumerate(keys)}
        groups = np.zeros(len(rows.weights), np.intp)
        for key, members in self._members(rows, groupings).items():
            groups[members] = places[key]
        return groups

    def _sum_by_group(self, rows: Rows, request: _Request) -> dict[GroupKey, _GroupSum]:
        groups = self._members(rows, request.groupings)
        n_cells = len(groups) * request.n_values
        require_memory(
            _BYTES_PER_DERIVATIVE * n_cells * self._coef.size,
            f"Finding the errors of {n_cells:,} averages",
            "Ask for fewer at a time: fewer variables, groups in over, or values in at.",
        )
        return {
            key: _GroupSum(rows.weights[members].sum(), self._sums(rows, members, request))
            for key, members in groups.items()
        }

    def _sums(self, rows: Rows, positions: Array, request: _Request) -> Array:
        sums: Any = 0
        for start, stop in batches(len(positions), self._rows_at_once(rows)):
            sums += self._evaluate(SummedRows, rows, positions[start:stop], request)
        return sums.reshape(request.n_values, 1 + self._coef.size)

    def _rows_at_once(self, rows: Rows) -> float:
        K = self._coef.shape[1]
        stored_per_row = rows.X.size / max(rows.X.shape[0], 1)  # a sparse X's size is its nonzeros
        values_per_row = K * (K + stored_per_row + len(self.variables))
        return max(_VALUES_AT_ONCE / values_per_row, _LEAST_ROWS)

    def _values_by_row(self, rows: Rows, positions: Array, request: _Request) -> Array:
        values = self._evaluate(SeparateRows, rows, positions, request)
        return values.reshape(-1, len(positions)).T

    def _evaluate(
        self, kind: type[ScoredRows], rows: Rows, positions: Array, request: _Request
    ) -> Array:
        """Return the request's quantity for the rows at these positions, at each setting."""
        offset = np.zeros(len(positions)) if rows.offset is None else rows.offset[positions].T
        intercepts = self._coef[-1][:, None]
        scored = kind(self._coef, self._origin, rows.weights[positions], intercepts + offset)
        matrices = (self._model_matrix(rows, positions, setting) for setting in request.settings)
        return np.array([request.quantity(scored, matrix) for matrix in matrices])


class FormulaMargins(Margins):
    """A variable acts through every term that holds it, so each setting is expanded afresh."""

    def __init__(self, estimate: Estimate) -> None:
        self._schema, self._table = estimate.formula()
        super().__init__(estimate)

    def values(self, rows: Rows, name: Any) -> Array:
        return self._table[name]

    def _find_variables(self, estimate: Estimate) -> dict[Any, Variable]:
        schema = self._schema
        return {
            column.name: Variable.of(
                column,
                schema.positions_of(column.name),
                schema.levels.get(column.name, ()),
                schema.references.get(column.name),
            )
            for column, _ in schema.variables.spans()
        }

    def _model_matrix(self, rows: Rows, positions: Array, setting: Setting) -> ModelMatrix:
        table = {name: values[positions] for name, values in self._table.items()}
        return self._schema.model_matrix(table | setting, self._table)

    def _mark_missing_slopes(self, name: Any, means: Array, jacobian: Array) -> None:
        """Warn if a row lies on a jump. Also make the means NaN if there is nothing but jumps."""
        has_slope = np.isfinite(means).all() and np.isfinite(jacobian).all()
        if has_slope and not means.any() and not jacobian.any():
            # It is flat at these values. That is a true zero if it has a slope elsewhere.
            whole = self._schema.model_matrix(self._table, self._table)
            has_slope = abs(whole.slope(name).values).sum() != 0
            if not has_slope:
                means[...] = np.nan
                jacobian[...] = np.nan
        if not has_slope:
            warn(
                f"The formula jumps with {name!r}, so it has no slope. "
                "Compare predictions(at=...), or add the bands to X as a column."
            )


def _require_possible(variable: Variable, value: Any) -> None:
    if variable.levels:
        is_possible = pd.api.types.is_hashable(value) and value in variable.levels
    else:
        is_possible = isinstance(value, Real) and math.isfinite(value)
    if not is_possible:
        wanted = f"one of {listing(variable.levels)}" if variable.levels else "a finite number"
        raise ValueError(f"at sets {variable.column.name!r} to {value!r}, but it must be {wanted}.")


def _require_few_groups(n_groups: int) -> None:
    if n_groups > MOST_GROUPS:
        raise ValueError(f"over makes more than {MOST_GROUPS:,} groups. Use bands or fewer.")


def _index_level(grouping: Grouping, numbers: Array) -> IndexLevel:
    distinct, codes = np.unique(numbers, return_inverse=True)
    labels = [grouping.labels.get(number, number) for number in distinct]
    return IndexLevel(grouping.name, labels, codes)


def _merge(
    left: dict[GroupKey, _GroupSum], right: dict[GroupKey, _GroupSum]
) -> dict[GroupKey, _GroupSum]:
    merged = left | right
    _require_few_groups(len(merged))
    for key in left.keys() & right.keys():
        weight = left[key].weight + right[key].weight
        merged[key] = _GroupSum(weight, left[key].sums + right[key].sums)
    return merged


def _probabilities_as_observed(rows: ScoredRows, matrix: ModelMatrix) -> Array:
    return rows.plus(*matrix.without(None)).probabilities()


def _probabilities_along(rows: ScoredRows, matrix: ModelMatrix, name: Any, values: Array) -> Array:
    """Return the probabilities with a variable at each of these values: (values, K, ...)."""
    rows = rows.plus(*matrix.without(name))
    if not matrix.interacts(name):
        return rows.probabilities(matrix.along(name, values))
    parts = (matrix.along(name, value) for value in values[:, None])
    return np.vstack([rows.plus(part).probabilities() for part in parts])


def _effects(rows: ScoredRows, matrix: ModelMatrix, variables: dict[Any, Variable]) -> Array:
    """Return each number's slope and each level's change from its reference: (K, effects, ...)."""
    numeric = [name for name, variable in variables.items() if not variable.levels]
    slopes = {}
    if numeric:
        found = rows.plus(*matrix.without(None)).slopes([matrix.slope(name) for name in numeric])
        slopes = dict(zip(numeric, found, strict=True))
    effects = []
    for name, variable in variables.items():
        if name in slopes:
            effects.append(slopes[name])
        else:
            levels = variable.numbers([variable.reference, *variable.other_levels])
            at_reference, *at_others = _probabilities_along(rows, matrix, name, levels)
            effects += [at_level - at_reference for at_level in at_others]
    return np.stack(effects, axis=1) if effects else np.empty(0)
