"""Averages over the training rows, by group, with variables set to chosen values."""

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import product
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ..data.batches import batches
from ..data.rows import Data, Rows, add
from ..errors import listing, warn
from ..inputs.columns import Column
from ..types import Array, Matrix
from .effects import Part, RowScene, Scene
from .estimate import Estimate
from .groups import MOST_GROUPS, number_groups
from .row_variance import Averaged

Grid: TypeAlias = dict[Any, list[Any]]  # the values to give some variables
Groups: TypeAlias = dict[Any, tuple[list[Any], Array]]  # by variable: its values, and each group's
# By name: each row's number, or None for a variable's own; and the number for each label.
Groupings: TypeAlias = dict[Any, tuple[Array | None, dict[Any, Any]]]
Setting: TypeAlias = dict[Any, Array]  # one number for each of some variables
Sums: TypeAlias = dict[tuple[float, ...], tuple[float, Array]]  # each group's weight and sums

_SLAB_VALUES, _LEAST_ROWS = 1 << 20, 1000
_TAIL = 0.02  # of the rows at each end, which may be outliers
_POINTS = 40  # enough for a smooth curve


class Variable(NamedTuple):
    column: Column
    span: Array  # the terms that depend on it
    levels: dict[Any, float]  # the number that stands for each; none if it is numeric
    reference: Any = None

    @classmethod
    def of(cls, column: Column, span: Any, order: Any = (), reference: Any = None) -> "Variable":
        """A formula's C() gives the `order` of the levels, even of a column of numbers."""
        own = (False, True) if column.is_boolean else column.levels or ()
        places = {level: j for j, level in enumerate(own)}
        levels = {level: places.get(level, level) for level in order or own}
        return cls(column, np.array(span), levels, reference if order else next(iter(own), None))

    def numbers(self, values: list[Any]) -> Array:
        return np.array([self.levels.get(value, value) for value in values], float)

    @property
    def effects(self) -> dict[str, Any]:
        """Each effect's name, and the level that it sets against the reference."""
        name, others = self.column.name, [v for v in self.levels if v != self.reference]
        if not self.levels or (self.column.is_boolean and not self.reference):
            return {str(name): next(iter(others), None)}
        return {f"{name}[{level}]": level for level in others}


class Columns(NamedTuple):
    """The terms of some rows, in a model whose variables are X's columns."""

    X: Matrix
    variables: dict[Any, Variable]
    setting: Setting

    def without(self, name: Any) -> list[Part]:
        """The terms that do not depend on a variable."""
        is_kept = np.full(self.X.shape[1], True)
        for other in self.variables.keys() & {name, *self.setting}:
            is_kept[self.variables[other].span] = False
        fixed = [self.along(other, value) for other, value in self.setting.items() if other != name]
        return [
            Part(np.flatnonzero(is_kept), self.X if is_kept.all() else self.X[:, is_kept]),
            *fixed,
        ]

    def interacts(self, name: Any) -> bool:
        """Whether those that do would still differ among rows that all had one value of it."""
        return False

    def along(self, name: Any, values: Array) -> Part:
        """Those terms, with a row for each value. If they interact, there may be only one value."""
        (column, span, *_), x = self.variables[name], values[:, None]
        return Part(span, 1.0 * (x == 1 + span - span[0]) if column.levels else x)

    def slope(self, name: Any) -> Part:
        return Part(self.variables[name].span, np.ones((1, 1)))


class Averages(NamedTuple):
    groups: Groups
    means: Array  # (groups, settings, values, K, 1 + parameters), of the sums in effects.py
    by_row: Averaged  # the same means, and how to find each row's part in them


class Margins:
    """For a model whose variables are X's columns. It holds no rows, since it goes to Dask."""

    def __init__(self, estimate: Estimate) -> None:
        self._spare_columns = estimate.groups
        self._given_rows = estimate.given_rows
        self._variables = self._describe(estimate)
        # Numbers are centred, to keep their digits. What a factor changes is not, to stay sparse.
        basis, self._origin = estimate.basis, estimate.basis.shift.copy()
        for variable in self._variables.values():
            if variable.levels:
                self._origin[variable.span] = 0
        self.units = basis._replace(shift=basis.shift - self._origin).to_user_units(estimate.mixing)
        self._coef = self.units @ estimate.theta

    def _describe(self, estimate: Estimate) -> dict[Any, Variable]:
        return {column.name: Variable.of(column, span) for column, span in estimate.layout.spans}

    def levels(self, name: Any) -> list[Any]:
        """None of them, for a numeric variable."""
        if not pd.api.types.is_hashable(name) or name not in self._variables:
            raise ValueError(f"{name!r} is none of the variables: {listing(self._variables, 20)}.")
        return list(self._variables[name].levels)

    def grid(self, at: Mapping[Any, Any] | None) -> Grid:
        """The distinct values that `at` gives each variable."""
        if not isinstance(at, Mapping | None):
            raise ValueError(f"at must be a dict, such as {{'age': [30, 60]}}, not {at!r}.")
        grid = {name: as_list(given) for name, given in (at or {}).items()}
        for name, values in grid.items():
            levels = self.levels(name)
            for value in values or [None]:
                is_number = isinstance(value, Real) and math.isfinite(value)
                is_level = pd.api.types.is_hashable(value) and value in self._variables[name].levels
                if not (is_level if levels else is_number):
                    wanted = f"one of {listing(levels)}" if levels else "a finite number"
                    raise ValueError(f"at sets {name!r} to {value!r}, but it must be {wanted}.")
        return {name: list(dict.fromkeys(values)) for name, values in grid.items()}

    def predictions(self, data: Data, grid: Grid, over: Any) -> Averages:
        """Averages whose values are the grid's last variable's."""
        if not grid:
            return self._average(data, _sum_as_observed, grid, over)
        *_, last = grid
        job = partial(_sum_along, name=last, values=self._variables[last].numbers(grid[last]))
        return self._average(data, job, grid | {last: grid[last][:1]}, over)

    def effects(
        self, data: Data, grid: Grid, over: Any, variables: Any
    ) -> tuple[list[str], Averages]:
        """The effects' names, and averages whose values are the effects."""
        values, labels, slopes = dict[Any, Any](), list[str](), {}
        for name in self._variables if variables is None else _distinct(variables, self.levels):
            variable = self._variables[name]
            if variable.levels:
                values[name] = variable.numbers([variable.reference, *variable.effects.values()])
            else:
                values[name], slopes[name] = None, len(labels)
            labels += variable.effects
        averages = self._average(data, partial(_sum_effects, values=values), grid, over)
        for name, place in slopes.items():
            self._require_slope(name, averages.means[:, :, place])
        return labels, averages

    def range_of(self, data: Data, name: Any) -> list[float]:
        """Even steps through a numeric variable's values, less any that lie far from the rest."""
        values = np.sort(data.total(self._sample, name, combine=np.append))
        tail = math.ceil(_TAIL * len(values)) if len(values) > 9 else 0
        low, high = values[tail], values[-1 - tail]
        reach = high - low or np.inf
        near = values[(values >= low - reach) & (values <= high + reach)]
        return np.linspace(near[0], near[-1], _POINTS).tolist()

    def _sample(self, rows: Rows, name: Any) -> Array:
        """About a thousand evenly spaced quantiles, with both ends."""
        values = np.sort(self._values(rows, name)[rows.weights > 0])
        return values[np.linspace(0, len(values) - 1, min(len(values), 1000), dtype=np.intp)]

    def _average(self, data: Data, job: Callable[..., Array], grid: Grid, over: Any) -> Averages:
        groupings = self._groupings(over)
        axes = [self._variables[name].numbers(values)[:, None] for name, values in grid.items()]
        settings = [dict(zip(grid, values, strict=True)) for values in product(*axes)]
        sums = data.total(self._sum_by_group, job, settings, groupings, combine=_merge)
        keys = sorted(sums)
        groups = {}
        for (name, (_, known)), column in zip(groupings.items(), np.transpose(keys), strict=True):
            distinct, inverse = np.unique(column, return_inverse=True)
            labels = {number: label for label, number in known.items()}
            groups[name] = [labels.get(number, number) for number in distinct], inverse
        means = np.array([sums[key][1] / sums[key][0] for key in keys])
        by_row = Averaged(
            values_of=partial(self._values_by_row, job=job, settings=settings),
            groups_of=partial(self._group_by_row, groupings=groupings, keys=keys),
            means=means[..., 0].reshape(len(keys), -1),
            weights=np.array([sums[key][0] for key in keys]),
        )
        return Averages(groups, means, by_row)

    def _groupings(self, over: Any) -> Groupings:
        """`over` is a name, a value for each row, or a list of those."""
        if over is None:
            return {}
        groupings: Groupings = {}
        for item in [over] if self._holds_row_values(over) else as_list(over):
            if self._holds_row_values(item):
                name = getattr(item, "name", None)
                if name in (None, "") or name in groupings:
                    name = f"group {len(groupings) + 1}" if groupings else "group"
                groupings[name] = number_groups(self._used_values(item))
            elif not self._is_name(item):
                raise self._unknown_group(item)
            elif item in self._variables:
                groupings[item] = None, self._variables[item].levels
            elif self._spare_columns:
                groupings[item] = number_groups(self._spare_columns[item])
        return groupings

    def _is_name(self, item: Any) -> bool:
        names = self._variables.keys() | (self._spare_columns or {})
        return pd.api.types.is_hashable(item) and item in names

    def _holds_row_values(self, over: Any) -> bool:
        if not hasattr(over, "__len__") or isinstance(over, str | bytes):
            return False
        if hasattr(over, "to_numpy") and not isinstance(over, pd.Index):  # a table's column
            return True
        n_rows = np.count_nonzero(self._given_rows.is_used) if self._given_rows else np.inf
        if len(over) >= n_rows:
            return True
        return hasattr(over, "shape") and not any(map(self._is_name, over))

    def _used_values(self, values: Any) -> Any:
        if self._given_rows is None:
            raise ValueError(
                "over takes only names here, because this result is on Dask, or has no record "
                "of which rows it left out."
            )
        return self._given_rows.used_values(values)

    def _unknown_group(self, name: Any) -> ValueError:
        known = listing([*self._variables, *(self._spare_columns or {})], 20)
        remedy = f"Pass a value for each row instead, as in over=X[{name!r}]."
        if self._spare_columns is None:
            return ValueError(
                f"over names {name!r}, which is none of the variables: {known}. X's other columns "
                f"were left out when this result was pickled. {remedy}"
            )
        return ValueError(
            f"over names {name!r}, which is none of the variables or of X's columns with a few "
            f"repeated values: {known}. {remedy}"
        )

    def _members(self, rows: Rows, groupings: Groupings) -> dict[tuple[float, ...], Array]:
        """The positions of each group's rows."""
        counted = np.flatnonzero(rows.weights)
        if not groupings:
            return {(): counted} if len(counted) else {}
        keys = [
            self._values(rows, name) if numbers is None else numbers
            for name, (numbers, _) in groupings.items()
        ]
        found = pd.Series(counted).groupby([key[counted] for key in keys]).indices
        if len(found) > MOST_GROUPS:
            raise ValueError(f"over makes more than {MOST_GROUPS:,} groups. Use bands or fewer.")
        return {tuple(np.atleast_1d(key)): counted[found[key]] for key in found}

    def _group_by_row(self, rows: Rows, groupings: Groupings, keys: list[Any]) -> Array:
        places = {key: place for place, key in enumerate(keys)}
        groups = np.zeros(len(rows.weights), np.intp)
        for key, members in self._members(rows, groupings).items():
            groups[members] = places[key]
        return groups

    def _sum_by_group(
        self, rows: Rows, job: Any, settings: list[Setting], groupings: Groupings
    ) -> Sums:
        n, d = rows.X.shape
        K = self._coef.shape[1]
        stored = d if isinstance(rows.X, np.ndarray) else rows.X.nnz / max(n, 1)
        size = max(_SLAB_VALUES / K / (K + stored + len(self._variables)), _LEAST_ROWS)
        sums = {}
        for key, members in self._members(rows, groupings).items():
            slabs = (members[start:stop] for start, stop in batches(len(members), size))
            total = reduce(add, (self._run(Scene, rows, slab, job, settings) for slab in slabs))
            sums[key] = rows.weights[members].sum(), total
        return sums

    def _values_by_row(self, rows: Rows, slab: Array, job: Any, settings: list[Setting]) -> Array:
        return self._run(RowScene, rows, slab, job, settings).reshape(-1, len(slab)).T

    def _run(
        self, kind: type[Scene], rows: Rows, slab: Array, job: Any, settings: list[Setting]
    ) -> Array:
        """The job's result for these rows, at each setting."""
        offset = np.zeros(len(slab)) if rows.offset is None else rows.offset[slab].T
        scene = kind(self._coef, self._origin, rows.weights[slab], self._coef[-1:].T + offset, [])
        return np.array([job(scene, self._terms(rows, slab, setting)) for setting in settings])

    def _values(self, rows: Rows, name: Any) -> Array:
        span = self._variables[name].span
        return rows.X[:, span] @ np.arange(1.0, len(span) + 1)

    def _terms(self, rows: Rows, slab: Array, setting: Setting) -> Any:
        return Columns(rows.X[slab], self._variables, setting)

    def _require_slope(self, name: Any, means: Array) -> None:
        """A column always has one."""


class FormulaMargins(Margins):
    """A variable acts through every term that holds it, so each setting is expanded afresh."""

    def _describe(self, estimate: Estimate) -> dict[Any, Variable]:
        self._schema, self._table = schema, _ = estimate.formula()
        variables = {}
        for column, _ in schema.variables.spans():
            span = [j for product in schema.reading(column.name) for j in product.columns]
            coding = schema.levels.get(column.name), schema.references.get(column.name)
            variables[column.name] = Variable.of(column, span, *coding)
        return variables

    def _values(self, rows: Rows, name: Any) -> Array:
        return self._table[name]

    def _terms(self, rows: Rows, slab: Array, setting: Setting) -> Any:
        table = {name: values[slab] for name, values in self._table.items()}
        return self._schema.expansion(table | setting, self._table)

    def _require_slope(self, name: Any, means: Array) -> None:
        has_slope = np.isfinite(means).all()
        if has_slope and not means.any():  # flat at these values, or nothing but steps?
            whole = self._schema.expansion(self._table, self._table)
            has_slope = abs(whole.slope(name).matrix).sum() != 0
        if not has_slope:
            advice = "Compare predictions(at=...), or add the bands to X as a column."
            warn(f"The formula jumps with {name!r}, so it has no slope. {advice}")
            means[...] = np.where(np.isnan(means) | ~means.any(), np.nan, means)


def _sum_as_observed(scene: Scene, terms: Columns) -> Array:
    return scene.plus(*terms.without(None)).sum_probabilities()


def _sum_along(scene: Scene, terms: Columns, name: Any, values: Array) -> Array:
    """The sums of probabilities with a variable at each of these values."""
    scene = scene.plus(*terms.without(name))
    if not terms.interacts(name):
        return scene.sum_probabilities(terms.along(name, values))
    return np.vstack(
        [scene.plus(terms.along(name, x)).sum_probabilities() for x in values[:, None]]
    )


def _sum_effects(scene: Scene, terms: Columns, values: dict[Any, Any]) -> Array:
    """`values` has each factor's reference and then its other levels, and None for each number."""
    if slopes := [terms.slope(name) for name, levels in values.items() if levels is None]:
        slopes = list(scene.plus(*terms.without(None)).sum_slopes(slopes))
    sums = []
    for name, levels in values.items():
        if levels is None:
            sums.append(slopes.pop(0))
        else:
            reference, *others = _sum_along(scene, terms, name, levels)
            sums += [other - reference for other in others]
    return np.array(sums) if sums else np.empty((0, len(scene.scores), 1 + scene.coef.size))


def as_list(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]


def _distinct(names: Any, check: Callable[[Any], Any]) -> list[Any]:
    for name in (names := as_list(names)):
        check(name)
    return list(dict.fromkeys(names))


def _merge(left: Sums, right: Sums) -> Sums:
    return left | {key: add(left[key], right[key]) if key in left else right[key] for key in right}
