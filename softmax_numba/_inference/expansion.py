"""A fitted formula: what turns its variables into the model's columns."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from .._errors import listing
from .._inputs.arrays import find_not_finite, require_finite
from .._inputs.schema import Schema
from .._types import Array, Features, Matrix, Unseen
from .effects import Part
from .factors import Block, Factor, Table
from .layout import Term

Key: TypeAlias = tuple[str, bool]  # a factor's code, and whether its rank is reduced

_MOST_DENSE = 64  # columns; more, if mostly zeros, come from a factor with many levels


class Product(NamedTuple):
    """A term, or one of the pieces that keep it from repeating what lower terms span."""

    factors: list[Key]
    scale: float
    columns: range


@dataclass(frozen=True, kw_only=True)
class FormulaSchema(Schema):
    variables: Schema  # the columns of X that the formula reads
    references: dict[Any, Any]  # the levels that it chooses
    levels: dict[Any, tuple[Any, ...]]  # of the variables that are numbers in one term, C() in one
    factors: dict[str, Factor]
    products: list[Product]
    terms: list[Term]

    def encode(self, X: Features, first_row: int = 0, unseen: Unseen = "error") -> Matrix:
        matrix = self.variables.encode(X, first_row, unseen)
        require_finite(matrix, self.variables.feature_names, first_row)
        if not (n := matrix.shape[0]):  # splines refuse to expand no rows
            return np.empty((0, self.n_features))
        table = tabulate(self.variables, matrix, self.references)
        return Expansion(self, table, n, {}, unseen).matrix(first_row)

    def sources(self, features: Array) -> list[Any]:
        return [column.name for column, _ in self.variables.spans()]  # nothing is penalised

    def require_saveable(self) -> None:
        raise ValueError(
            "A model with a formula cannot be saved: a formula is code, which load must never "
            "run. Fit it again when needed, or build its columns yourself and fit on those."
        )

    def with_rows(self, table: Table, X: Matrix) -> tuple["FormulaSchema", Table]:
        """What expands the training rows. An old pickle must build that first."""
        return self, table

    def expansion(self, table: Table, n_rows: int, training: Table) -> "Expansion":
        return Expansion(self, table, n_rows, training)

    def reading(self, name: Any) -> list[Product]:
        """The products that depend on a variable."""
        keys = {key for key, factor in self.factors.items() if name in factor.variables}
        return [product for product in self.products if keys & dict(product.factors).keys()]

    def columns_reading(self, name: Any) -> Array:
        return np.concatenate([product.columns for product in self.reading(name)])

    def require_full_cells(self, table: Table) -> None:
        """An interaction's columns are collinear if no row has some combination of its levels."""
        for product in self.products:
            cells = {}
            for factor in (self.factors[key] for key, _ in product.factors):
                numbers = factor.numbers(table)
                if factor.levels or (numbers.shape[1] == 1 and np.isin(numbers, (0, 1)).all()):
                    cells[factor.label] = factor.levels or (0, 1), numbers[:, 0].astype(np.intp)
            if len(cells) < 2:
                continue
            is_empty = np.ones([len(levels) for levels, _ in cells.values()], bool)
            is_empty[tuple(codes for _, codes in cells.values())] = False
            if is_empty.any():
                names = [[f"{k}[{level}]" for level in levels] for k, (levels, _) in cells.items()]
                empty = [":".join(map(list.__getitem__, names, at)) for at in np.argwhere(is_empty)]
                raise ValueError(
                    f"The interaction has empty cells, so its terms are collinear: no row has "
                    f"{listing(empty)}. Merge levels, or drop the interaction."
                ) from None


@dataclass
class Expansion:
    """The formula's columns for some rows."""

    schema: FormulaSchema
    table: Table
    n_rows: int
    training: Table  # sets the steps of a slope
    unseen: str = "refuse"
    _blocks: dict[Key, Block] = field(default_factory=dict)

    def matrix(self, first_row: int | None = None) -> Matrix:
        """`first_row` is for messages, if the rows are the user's."""
        blocks = [self._multiply(product) for product in self.schema.products]
        part = self._assemble(blocks, np.arange(self.schema.n_features))
        return self._checked(part, first_row).matrix

    def at(self, name: Any, value: float) -> Part:
        """The columns that depend on a variable, if every row had this value."""
        return self._with(name, np.array([value]), self.n_rows)

    def along(self, name: Any, values: Array) -> Part | None:
        """The same columns with a row for each value, unless they also vary with the rows."""
        keys = {key for product in self.schema.reading(name) for key, _ in product.factors}
        others = {other for key in keys for other in self.schema.factors[key].variables} - {name}
        is_alone = all(len(self.table[other]) == 1 for other in others)
        return self._with(name, values, len(values)) if is_alone else None

    def slope(self, name: Any) -> Part:
        """Their derivatives, by the product rule."""
        factors, blocks = self.schema.factors, []
        slopes = {
            (key, is_reduced): factors[key].slope(self.table, is_reduced, name, self.training[name])
            for key, is_reduced in self._reading(name)
        }
        for product in self.schema.reading(name):
            changes = [{key: slopes[key]} for key in product.factors if key in slopes]
            addends = [self._multiply(product, change) for change in changes]
            blocks.append(addends[0]._replace(values=reduce(np.add, [a.values for a in addends])))
        return self._assemble(blocks, self.schema.columns_reading(name))

    def _reading(self, name: Any) -> set[Key]:
        keys = {key for product in self.schema.reading(name) for key in product.factors}
        return {key for key in keys if name in self.schema.factors[key[0]].variables}

    def _with(self, name: Any, values: Array, n_rows: int) -> Part:
        table, factors = self.table | {name: values}, self.schema.factors
        changed = {(k, r): factors[k].block(table, r) for k, r in self._reading(name)}
        blocks = [self._multiply(product, changed) for product in self.schema.reading(name)]
        return self._checked(self._assemble(blocks, self.schema.columns_reading(name), n_rows))

    def _multiply(self, product: Product, changed: dict[Key, Block] | None = None) -> Block:
        changed = changed or {}
        for key, is_reduced in set(product.factors) - changed.keys() - self._blocks.keys():
            factor = self.schema.factors[key]
            self._blocks[key, is_reduced] = factor.block(self.table, is_reduced, self.unseen)
        blocks = [changed.get(key) or self._blocks[key] for key in product.factors]
        with np.errstate(all="ignore"):  # the row is named later
            block = reduce(Block.times, blocks)
        return block._replace(values=product.scale * block.values)

    def _assemble(self, blocks: list[Block], columns: Array, n_rows: int = 0) -> Part:
        n, d = n_rows or self.n_rows, len(columns)
        starts = np.cumsum([0, *[block.width for block in blocks]])
        places = [block.columns + start for block, start in zip(blocks, starts, strict=False)]
        values = _stack([block.values for block in blocks], n)
        m = values.shape[1]
        if d <= max(_MOST_DENSE, 2 * m):
            matrix = np.zeros((n, d))
            np.put_along_axis(matrix, _stack(places, n), values, axis=1)
            return Part(columns, matrix)
        parts = values.ravel(), _stack(places, n).ravel(), np.arange(n + 1) * m
        stored = sparse.csr_array(parts, (n, d))
        stored.eliminate_zeros()
        return Part(columns, stored.sorted_indices())

    def _checked(self, part: Part, first_row: int | None = None) -> Part:
        if place := find_not_finite(part.matrix):
            what = "NaN" if np.isnan(part.matrix[place]) else "an infinite value"
            name = self.schema.feature_names[part.columns[place[1]]]
            if first_row is None:
                raise ValueError(f"The formula's {name} is {what} at those values. Choose others.")
            raise ValueError(
                f"The formula gives {what} in row {first_row + place[0]}, column {name!r}. "
                "Change the term, or leave that row out."
            )
        return part


def _stack(arrays: list[Array], n_rows: int) -> Array:
    full = [np.broadcast_to(array, (n_rows, array.shape[1])) for array in arrays]
    return np.hstack([np.empty((n_rows, 0), np.intp), *full])


def tabulate(variables: Schema, matrix: Matrix, references: dict[Any, Any]) -> Table:
    """The variables, from their checked features."""
    table, matrix = {}, matrix if isinstance(matrix, np.ndarray) else matrix.tocsc()
    for (name, levels, _), span in variables.spans():
        block = matrix[:, span.start : span.stop]
        if levels is None:
            table[name] = block @ np.ones(1)
        else:  # a row of zeros, for a level that is unseen and ignored, gets the reference
            reference = levels.index(references.get(name, levels[0]))
            table[name] = block @ (np.arange(len(levels), dtype=float) - reference) + reference
    return table
