"""Averages over the training rows, by group, with variables set to chosen values."""

import math
from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import product
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from .._data.batches import batches
from .._data.rows import Data, Rows, add
from .._errors import listing, warn
from .._types import Array, Matrix
from .effects import ONES, Part, centred, sum_probabilities, sum_slopes
from .estimate import Estimate
from .selection import MOST_GROUPS

Grid: TypeAlias = dict[Any, list[Any]]  # the values to give some variables
Sums: TypeAlias = dict[tuple[float, ...], tuple[float, Array]]  # each group's weight and sums

_SLAB_VALUES, _LEAST_ROWS = 1 << 20, 1000
_TAIL = 0.02  # of the rows at each end, which may be outliers


class Scene(NamedTuple):
    """A few rows under one setting."""

    X: Matrix
    fixed: dict[Any, float]  # the variables whose columns in X are out of date
    offset: Any
    weights: Array
    source: Any  # gives a variable's columns: `along` some values, and their `slope`


class Columns(NamedTuple):
    """What a formula's `Expansion` is to a model whose variables are X's columns."""

    spans: dict[Any, Array]
    factors: set[Any]

    def along(self, name: Any, values: Array) -> Part:
        span, column = self.spans[name], values[:, None]
        return Part(span, 1.0 * (column == 1 + span - span[0]) if name in self.factors else column)

    def slope(self, name: Any) -> Part:
        return ONES._replace(columns=self.spans[name])


class Margins:
    """For a model whose variables are X's columns. It holds no rows, since it goes to Dask.

    Averages are (groups, values, K, 1 + parameters), as in effects.py. Inside, a level is known
    by its position.
    """

    _columns: Columns | None = None

    def __init__(self, estimate: Estimate) -> None:
        self._groups, self._references = estimate.groups, dict[Any, Any]()
        self._describe(estimate)
        # Numbers are centred, to keep their digits. What a factor changes is not, to stay sparse.
        basis, self._origin = estimate.basis, estimate.basis.shift.copy()
        for name in filter(self.levels, self._levels):
            self._origin[self._spans[name]] = 0
        self.units = basis._replace(shift=basis.shift - self._origin).to_user_units(estimate.mixing)
        self._coef = self.units @ estimate.theta

    def _describe(self, estimate: Estimate) -> None:
        spans = estimate.layout.spans
        self._variables = {column.name: column for column, _ in spans}
        self._spans = {column.name: np.array(span) for column, span in spans}
        self._levels = {c.name: (False, True) if c.is_boolean else c.levels for c, _ in spans}
        self._columns = Columns(self._spans, {column.name for column, _ in spans if column.levels})

    def levels(self, name: Any) -> tuple[Any, ...] | None:
        """None for a numeric variable."""
        if not pd.api.types.is_hashable(name) or name not in self._levels:
            raise ValueError(f"{name!r} is none of the variables: {listing(self._levels, 20)}.")
        return self._levels[name]

    def grid(self, at: Mapping[Any, Any] | None) -> Grid:
        """The distinct values that `at` gives each variable."""
        if not isinstance(at, Mapping | None):
            raise ValueError(f"at must be a dict, such as {{'age': [30, 60]}}, not {at!r}.")
        grid = {name: as_list(given) for name, given in (at or {}).items()}
        for name, values in grid.items():
            levels = self.levels(name)
            for value in values or [None]:
                is_number = isinstance(value, Real) and math.isfinite(value)
                if not (value in levels if levels else is_number):
                    wanted = f"one of {listing(levels)}" if levels else "a finite number"
                    raise ValueError(f"at sets {name!r} to {value!r}, but it must be {wanted}.")
        return {name: list(dict.fromkeys(values)) for name, values in grid.items()}

    def predictions(self, data: Data, grid: Grid, over: Any) -> tuple[list[pd.Index], Array]:
        """The index of any groups, and averages whose values are the grid's settings."""
        *others, last = grid or [None]
        values = self._positions(last, grid[last]) if grid else np.zeros(1)
        settings, means = self._settings({name: grid[name] for name in others}), []
        for setting in settings:
            job = partial(self._sum_along, name=last, values=values)
            groups, some = self._average(
                data, job, setting | {last: values[0]} if grid else {}, over
            )
            means.append(some)
        return groups, np.concatenate(means, axis=1)

    def effects(
        self, data: Data, grid: Grid, over: Any, variables: Any
    ) -> tuple[list[pd.Index], list[str], Array]:
        """The same with the effects' names. The values are each setting's effects."""
        names = list(self._levels) if variables is None else as_list(variables)
        order = {name: self._reference_first(name) for name in names if self.levels(name)}
        labels = {name: [str(name)] for name in names}
        for name, levels in order.items():
            if not self._variables[name].is_boolean:
                labels[name] = [f"{name}[{level}]" for level in levels[1:]]
        values = {name: self._positions(name, order[name]) for name in order}
        job, means = partial(self._sum_effects, names=list(labels), values=values), []
        for setting in self._settings(grid):
            groups, some = self._average(data, job, setting, over)
            means.append(some)
        by_effect, start = np.stack(means, axis=1), 0
        for name, some_labels in labels.items():
            if name not in order:
                self._require_slope(name, by_effect[:, :, start])
            start += len(some_labels)
        return groups, [label for some in labels.values() for label in some], by_effect

    def extent(self, data: Data, name: Any) -> tuple[float, float]:
        """A numeric variable's least and greatest values, less any that lie far from the rest."""
        values = np.sort(data.total(self._sample, name, combine=np.append))
        tail = math.ceil(_TAIL * len(values)) if len(values) > 9 else 0
        low, high = values[tail], values[-1 - tail]
        reach = high - low or np.inf
        near = values[(values >= low - reach) & (values <= high + reach)]
        return near[0], near[-1]

    def _sample(self, rows: Rows, name: Any) -> Array:
        """About a thousand evenly spaced quantiles, with both ends."""
        values = np.sort(self._values(rows, name)[rows.weights > 0])
        return values[np.linspace(0, len(values) - 1, min(len(values), 1000), dtype=np.intp)]

    def _reference_first(self, name: Any) -> list[Any]:
        levels = self.levels(name) or ()
        reference = self._references.get(name, levels[0])
        return [reference, *[level for level in levels if level != reference]]

    def _positions(self, name: Any, values: list[Any]) -> Array:
        places = {level: j for j, level in enumerate(self._variables[name].levels or ())}
        return np.array([places[value] for value in values] if places else values, float)

    def _settings(self, grid: Grid) -> list[dict[Any, float]]:
        axes = [self._positions(name, values) for name, values in grid.items()]
        return [dict(zip(grid, values, strict=True)) for values in product(*axes)]

    def _average(
        self, data: Data, job: Callable[[Scene], Array], setting: dict[Any, float], over: Any
    ) -> tuple[list[pd.Index], Array]:
        names = [] if over is None else as_list(over)
        known = [*self._levels, *self._groups]
        for name in names:
            if name not in known:
                raise ValueError(
                    f"over names {name!r}, which is none of the variables or of X's columns with "
                    f"a few repeated values: {listing(known, 20)}."
                )
        names = list(dict.fromkeys(names))
        others = {name: _factorise(self._groups[name]) for name in names if name in self._groups}
        sums = data.total(self._sum_by_group, job, setting, names, others, combine=_merge)
        keys, levels, codes = sorted(sums), [], []
        for name, column in zip(names, np.transpose(keys), strict=True):
            distinct, inverse = np.unique(column, return_inverse=True)
            labels = others[name][1] if name in others else self._meanings(name)
            levels.append(distinct if labels is None else [labels[int(j)] for j in distinct])
            codes.append(inverse)
        index = [pd.MultiIndex(levels, codes, names=names)] if names else []
        return index, np.array([sums[key][1] / sums[key][0] for key in keys])

    def _meanings(self, name: Any) -> tuple[Any, ...] | None:
        column = self._variables[name]
        return (False, True) if column.is_boolean else column.levels

    def _sum_by_group(
        self,
        rows: Rows,
        job: Callable[[Scene], Array],
        setting: dict[Any, float],
        over: list[Any],
        others: dict[Any, Any],
    ) -> Sums:
        counted, (n, d), K = np.flatnonzero(rows.weights), rows.X.shape, self._coef.shape[1]
        groups: dict[Any, Any] = {(): counted} if len(counted) else {}
        if over:
            keys = [others[v][0] if v in others else self._values(rows, v) for v in over]
            found = pd.Series(counted).groupby([key[counted] for key in keys]).indices
            groups = {tuple(np.atleast_1d(key)): counted[found[key]] for key in found}
        if len(groups) > MOST_GROUPS:
            raise ValueError(f"over makes more than {MOST_GROUPS:,} groups. Use bands or fewer.")
        stored = d if isinstance(rows.X, np.ndarray) else rows.X.nnz / max(n, 1)
        size, sums = max(_SLAB_VALUES / K / (K + stored + len(self._levels)), _LEAST_ROWS), {}
        for key, members in groups.items():
            slabs = (members[start:stop] for start, stop in batches(len(members), size))
            total = reduce(add, (job(self._scene(rows, slab, setting)) for slab in slabs))
            sums[key] = rows.weights[members].sum(), total
        return sums

    def _values(self, rows: Rows, name: Any) -> Array:
        span = self._spans[name]
        return rows.X[:, span] @ np.arange(1.0, len(span) + 1)

    def _scene(self, rows: Rows, slab: Array, setting: dict[Any, float]) -> Scene:
        offset = 0 if rows.offset is None else rows.offset[slab].T
        return Scene(rows.X[slab], setting, offset, rows.weights[slab], self._columns)

    def _parts(self, scene: Scene, without: Any = None) -> tuple[list[Part], Array]:
        """The centred terms that do not depend on this variable, and their scores."""
        parts, is_kept = [], np.full(len(self._origin), True)
        for name, value in scene.fixed.items():
            is_kept[self._spans[name]] = False
            if name != without:
                parts += centred(scene.source.along(name, np.array([value])), self._origin)
        is_kept[self._spans.get(without, [])] = False
        kept = Part(np.flatnonzero(is_kept), scene.X if is_kept.all() else scene.X[:, is_kept])
        parts += centred(kept, self._origin)
        scores = scene.offset + np.repeat(self._coef[-1:].T, len(scene.weights), axis=1)
        return parts, sum((part.scores(self._coef) for part in parts), scores)

    def _sum_along(self, scene: Scene, name: Any, values: Array) -> Array:
        """The sums of probabilities with a variable at each of these values."""
        (parts, scores), coef = self._parts(scene, name), self._coef
        nothing = Part(np.arange(0), np.empty((1, 0)))
        if changes := nothing if name is None else scene.source.along(name, values):
            changes = Part(changes.columns, changes.dense() - self._origin[changes.columns])
            return sum_probabilities(parts, scores, scene.weights, coef, changes)
        sums = []
        for value in values:  # it interacts, so it changes each row's scores differently
            more = centred(scene.source.at(name, value), self._origin)
            moved = sum((part.scores(coef) for part in more), scores)
            sums.append(sum_probabilities(parts + more, moved, scene.weights, coef, nothing))
        return np.concatenate(sums)

    def _sum_effects(self, scene: Scene, names: list[Any], values: dict[Any, Array]) -> Array:
        sums = {}
        if slopes := {name: scene.source.slope(name) for name in names if name not in values}:
            stacked = sum_slopes(*self._parts(scene), scene.weights, self._coef, [*slopes.values()])
            sums = dict(zip(slopes, stacked[:, None], strict=True))
        for name in values:
            by_level = self._sum_along(scene, name, values[name])
            sums[name] = by_level[1:] - by_level[0]
        none = np.empty((0, self._coef.shape[1], 1 + self._coef.size))
        return np.concatenate([none, *map(sums.__getitem__, names)])

    def _require_slope(self, name: Any, means: Array) -> None:
        """A column always has one."""


class FormulaMargins(Margins):
    """A variable acts through every term that holds it, so each setting is expanded afresh."""

    def _describe(self, estimate: Estimate) -> None:
        self._schema, self._table = schema, _ = estimate.formula()
        self._variables = {column.name: column for column, _ in schema.variables.spans()}
        self._spans = {name: schema.columns_reading(name) for name in self._variables}
        self._levels = {n: schema.levels.get(n, self._meanings(n)) for n in self._variables}
        self._references = schema.references

    def _values(self, rows: Rows, name: Any) -> Array:
        return self._table[name]

    def _scene(self, rows: Rows, slab: Array, setting: dict[Any, float]) -> Scene:
        table = {name: values[slab] for name, values in self._table.items()}
        table |= {name: np.array([value]) for name, value in setting.items()}
        source = self._schema.expansion(table, len(slab), self._table)
        scene = super()._scene(rows, slab, {})._replace(source=source)
        return scene._replace(X=source.matrix()) if setting else scene

    def _require_slope(self, name: Any, means: Array) -> None:
        has_slope = np.isfinite(means).all()
        if has_slope and not means.any():  # flat at these values, or nothing but steps?
            whole = self._schema.expansion(self._table, len(self._table[name]), self._table)
            has_slope = abs(whole.slope(name).matrix).sum() != 0
        if not has_slope:
            advice = "Compare predictions(at=...), or add the bands to X as a column."
            warn(f"The formula jumps with {name!r}, so it has no slope. {advice}", UserWarning)
            means[...] = np.where(np.isnan(means) | ~means.any(), np.nan, means)


def as_list(given: Any) -> list[Any]:
    return list(given) if pd.api.types.is_list_like(given) else [given]


def _factorise(values: Any) -> tuple[Array, list[Any]]:
    """The gaps are a last group."""
    codes, labels = pd.factorize(values, sort=True)
    return codes % (len(labels) + 1), [*labels, np.nan]


def _merge(left: Sums, right: Sums) -> Sums:
    return left | {key: add(left[key], right[key]) if key in left else right[key] for key in right}
