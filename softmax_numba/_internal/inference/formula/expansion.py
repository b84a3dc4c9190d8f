"""A fitted formula: what turns its variables into the model's columns."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ...errors import RowError
from ...inputs.arrays import find_not_finite, require_finite
from ...inputs.schema import Schema
from ...types import Array, Features, Matrix, Unseen
from ..estimated_columns import Term
from ..variables import MatrixPart, VariableTable
from .factors import Factor, NewLevels
from .packed_columns import PackedColumns, side_by_side


class Multiplicand(NamedTuple):
    """A factor as one product uses it."""

    factor: Factor
    is_reduced: bool  # whether it has a column fewer, so as not to repeat what lower terms span

    def columns(self, table: VariableTable, new_levels: NewLevels = "refuse") -> PackedColumns:
        return self.factor.columns(table, self.is_reduced, new_levels)


class Product(NamedTuple):
    """A term, or one of the pieces that keep it from repeating what lower terms span."""

    factors: list[Multiplicand]
    scale: float
    columns: range  # in the model

    @property
    def variables(self) -> set[Any]:
        return {name for factor, _ in self.factors for name in factor.variables}

    def multiply(self, known: dict[Multiplicand, PackedColumns]) -> PackedColumns:
        with np.errstate(all="ignore"):  # a value that is not finite is refused later, by row
            product = reduce(PackedColumns.times, [known[each] for each in self.factors])
            return product._replace(values=self.scale * product.values)


@dataclass(frozen=True, kw_only=True)
class FormulaSchema(Schema):
    """Its `columns` are the model's, and `variables` are those of X that the formula reads."""

    has_formula = True
    variables: Schema
    levels: dict[Any, tuple[Any, ...]]  # of each variable inside C(), in the order chosen there
    references: dict[Any, Any]  # the reference level of each of those
    products: list[Product]
    terms: list[Term]

    def encode(self, X: Features, first_row: int = 0, unseen: Unseen = "error") -> Matrix:
        matrix = self.variables.encode(X, first_row, unseen)
        require_finite(matrix, self.variables.feature_names, first_row)
        n_rows = matrix.shape[0]
        if n_rows == 0:  # splines refuse to expand no rows
            return np.empty((0, self.n_features))
        table = tabulate(self.variables, matrix, self.references)
        return self.expand(table, n_rows, first_row, unseen)

    def sources(self, features: Array) -> list[Any]:
        return [column.name for column, _ in self.variables.spans()]  # nothing is penalised

    def expand(self, table: VariableTable, n_rows: int, first_row: int, unseen: Unseen) -> Matrix:
        """Return the model's columns for the user's rows. `first_row` is for messages."""
        known = {each: each.columns(table, unseen) for each in self.multiplicands}
        part = _multiplied(self.products, known, n_rows)
        if place := find_not_finite(part.values):
            row, column = place
            raise RowError(
                f"The formula gives {_not_finite(part, place)} in row",
                first_row + row,
                f", column {self.feature_names[column]!r}",
                "Change the term, or leave that row out.",
            )
        return part.values

    def model_matrix(self, table: VariableTable, training: VariableTable) -> "FormulaMatrix":
        return FormulaMatrix(self, table, training)

    @property
    def multiplicands(self) -> list[Multiplicand]:
        return list(dict.fromkeys(each for product in self.products for each in product.factors))

    def products_of(self, variable: Any) -> list[Product]:
        return [product for product in self.products if variable in product.variables]

    def positions_of(self, variable: Any) -> list[int]:
        """Return the model's columns that depend on a variable."""
        return [j for product in self.products_of(variable) for j in product.columns]

    def factors_of(self, term: Term) -> list[Factor]:
        own = [product for product in self.products if product.columns.start in term.positions]
        return list(dict.fromkeys(factor for product in own for factor, _ in product.factors))


class FormulaMatrix:
    """The `ModelMatrix` of a formula, for the rows of `table`. See variables.py."""

    def __init__(
        self, schema: FormulaSchema, table: VariableTable, training: VariableTable
    ) -> None:
        self._schema = schema
        self._table = table
        self._training = training
        self._known = {each: each.columns(table) for each in schema.multiplicands}

    def without(self, name: Any) -> list[MatrixPart]:
        products = [product for product in self._schema.products if name not in product.variables]
        return [self._finite(_multiplied(products, self._known))]

    def along(self, name: Any, values: Array) -> MatrixPart:
        table = self._table | {name: values}
        changed = {each: each.columns(table) for each in self._reading(name)}
        return self._finite(_multiplied(self._schema.products_of(name), self._known | changed))

    def interacts(self, name: Any) -> bool:
        products = self._schema.products_of(name)
        partners = {other for product in products for other in product.variables} - {name}
        return any(len(self._table[partner]) > 1 for partner in partners)

    def slope(self, name: Any) -> MatrixPart:
        """Apply the product rule: (f g)' = f' g + f g'."""
        slopes = {
            each: each.factor.slope(self._table, each.is_reduced, name, self._training[name])
            for each in self._reading(name)
        }
        pieces = {}
        for product in self._schema.products_of(name):
            changes = [{each: slopes[each]} for each in product.factors if each in slopes]
            first, *others = (product.multiply(self._known | change) for change in changes)
            total = sum((other.values for other in others), first.values)
            pieces[product.columns] = first._replace(values=total)
        return side_by_side(pieces)

    def _reading(self, name: Any) -> list[Multiplicand]:
        return [each for each in self._known if name in each.factor.variables]

    def _finite(self, part: MatrixPart) -> MatrixPart:
        if place := find_not_finite(part.values):
            name = self._schema.feature_names[part.columns[place[1]]]
            raise ValueError(
                f"The formula's {name} is {_not_finite(part, place)} at those values. "
                "Choose others."
            )
        return part


def _multiplied(
    products: list[Product], known: dict[Multiplicand, PackedColumns], n_rows: int = 1
) -> MatrixPart:
    return side_by_side({product.columns: product.multiply(known) for product in products}, n_rows)


def _not_finite(part: MatrixPart, place: tuple[int, int]) -> str:
    return "NaN" if np.isnan(part.values[place]) else "an infinite value"


def tabulate(variables: Schema, matrix: Matrix, references: dict[Any, Any]) -> VariableTable:
    """Return the variables' numbers, from their checked features."""
    if not isinstance(matrix, np.ndarray):
        matrix = matrix.tocsc()
    table = {}
    for column, span in variables.spans():
        features = matrix[:, span.start : span.stop]
        if column.levels is None:
            table[column.name] = features @ np.ones(1)  # a vector, from dense or sparse
        else:  # a row of zeros, for a level that is unseen and ignored, gets the reference
            reference = column.levels.index(references.get(column.name, column.levels[0]))
            from_reference = np.arange(len(column.levels), dtype=float) - reference
            table[column.name] = reference + features @ from_reference
    return table
