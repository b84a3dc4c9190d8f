"""A fitted formula: what turns its variables into the model's columns."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from ..errors import RowError, listing
from ..inputs.arrays import find_not_finite, require_finite
from ..inputs.schema import Schema
from ..types import Array, Features, Matrix, Unseen
from .effects import Part
from .factors import Block, Factor, Table
from .layout import Term

Key: TypeAlias = tuple[Factor, bool]  # a factor, and whether its rank is reduced

_MOST_DENSE = 64  # columns; more, if mostly zeros, come from a factor with many levels


class Product(NamedTuple):
    """A term, or one of the pieces that keep it from repeating what lower terms span."""

    factors: list[Key]
    scale: float
    columns: range

    @property
    def variables(self) -> set[Any]:
        return {name for factor, _ in self.factors for name in factor.variables}

    def block(self, blocks: dict[Key, Block]) -> Block:
        with np.errstate(all="ignore"):  # the row is named later
            block = reduce(Block.times, [blocks[key] for key in self.factors])
            return block._replace(values=self.scale * block.values)


@dataclass(frozen=True, kw_only=True)
class FormulaSchema(Schema):
    has_formula = True
    variables: Schema  # the columns of X that the formula reads
    references: dict[Any, Any]  # the levels that it chooses
    levels: dict[Any, tuple[Any, ...]]  # of the variables that are numbers in one term, C() in one
    products: list[Product]
    terms: list[Term]

    def encode(self, X: Features, first_row: int = 0, unseen: Unseen = "error") -> Matrix:
        matrix = self.variables.encode(X, first_row, unseen)
        require_finite(matrix, self.variables.feature_names, first_row)
        if not (n := matrix.shape[0]):  # splines refuse to expand no rows
            return np.empty((0, self.n_features))
        return self.expand(tabulate(self.variables, matrix, self.references), n, first_row, unseen)

    def expand(self, table: Table, n_rows: int, first_row: int, unseen: Unseen) -> Matrix:
        blocks = Expansion(self, table, {}, unseen).blocks
        part = _assemble({p.columns: p.block(blocks) for p in self.products}, n_rows)
        return self.checked(part, first_row).matrix

    def checked(self, part: Part, first_row: int | None = None) -> Part:
        """`first_row` is for messages, if the rows are the user's."""
        if place := find_not_finite(part.matrix):
            what = "NaN" if np.isnan(part.matrix[place]) else "an infinite value"
            name = self.feature_names[part.columns[place[1]]]
            if first_row is None:
                raise ValueError(f"The formula's {name} is {what} at those values. Choose others.")
            remedy = "Change the term, or leave that row out."
            row = first_row + place[0]
            raise RowError(f"The formula gives {what} in row", row, f", column {name!r}", remedy)
        return part

    def sources(self, features: Array) -> list[Any]:
        return [column.name for column, _ in self.variables.spans()]  # nothing is penalised

    def expansion(self, table: Table, training: Table) -> "Expansion":
        return Expansion(self, table, training)

    def reading(self, name: Any) -> list[Product]:
        return [product for product in self.products if name in product.variables]

    def require_full_cells(self, table: Table) -> None:
        """An interaction's columns are collinear if no row has some combination of its levels."""
        for product in self.products:
            cells = {}
            for factor, _ in product.factors:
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


class Expansion:
    """The formula's columns for some rows. It has the methods of `margins.Columns`."""

    def __init__(
        self, schema: FormulaSchema, table: Table, training: Table, unseen: str = "refuse"
    ) -> None:
        self._schema, self._table, self._training = schema, table, training
        keys = dict.fromkeys(key for product in schema.products for key in product.factors)
        self.blocks = {(factor, r): factor.block(table, r, unseen) for factor, r in keys}

    def without(self, name: Any) -> list[Part]:
        products = [product for product in self._schema.products if name not in product.variables]
        return [self._part(products, self.blocks)]

    def interacts(self, name: Any) -> bool:
        others = {other for product in self._schema.reading(name) for other in product.variables}
        return any(len(self._table[other]) > 1 for other in others - {name})

    def along(self, name: Any, values: Array) -> Part:
        table = self._table | {name: values}
        changed = {(f, r): f.block(table, r) for f, r in self.blocks if name in f.variables}
        return self._part(self._schema.reading(name), self.blocks | changed)

    def slope(self, name: Any) -> Part:
        """By the product rule."""
        table, training, sums = self._table, self._training[name], {}
        keys = [(factor, r) for factor, r in self.blocks if name in factor.variables]
        slopes = {(factor, r): factor.slope(table, r, name, training) for factor, r in keys}
        for product in self._schema.reading(name):
            changes = [{key: slopes[key]} for key in product.factors if key in slopes]
            first, *rest = (product.block(self.blocks | change) for change in changes)
            total = sum((block.values for block in rest), first.values)
            sums[product.columns] = first._replace(values=total)
        return _assemble(sums)

    def _part(self, products: list[Product], blocks: dict[Key, Block]) -> Part:
        return self._schema.checked(_assemble({p.columns: p.block(blocks) for p in products}))


def _assemble(blocks: dict[range, Block], n_rows: int = 1) -> Part:
    """The blocks side by side. Each is keyed by its columns in the model."""
    columns = np.array([j for span in blocks for j in span], np.intp)
    n, d = max([n_rows, *(len(block.values) for block in blocks.values())]), len(columns)
    m = sum(block.values.shape[1] for block in blocks.values())
    values, places = np.empty((n, m), order="F"), np.empty((n, m), np.intp, order="F")
    entry = start = 0
    for block in blocks.values():
        entries = slice(entry, entry + block.values.shape[1])
        values[:, entries], places[:, entries] = block.values, start + block.columns
        entry, start = entries.stop, start + block.width
    if d <= max(_MOST_DENSE, 2 * m):
        matrix = np.zeros((n, d))
        np.put_along_axis(matrix, places, values, axis=1)
        return Part(columns, matrix)
    parts = values.ravel(), places.ravel(), np.arange(n + 1) * m
    stored = sparse.csr_array(parts, (n, d))
    stored.eliminate_zeros()
    return Part(columns, stored.sorted_indices())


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
