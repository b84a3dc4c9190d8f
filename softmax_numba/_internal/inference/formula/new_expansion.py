"""A parsed formula and the training rows, made into a `FormulaSchema`.

The columns are formulaic's own, in its order. A term gets only what earlier terms do not span: in
`sex + sex:region`, region has a column fewer than its levels within each sex.
"""

import math
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ...inputs.arrays import require_finite
from ...inputs.columns import NUMBER_KINDS, Column, kind_of, require_unique
from ...inputs.remedies import LONGEST_EXACT
from ...inputs.schema import Schema, read_features
from ...inputs.tables import cells_of
from ...types import Array, Matrix
from ..estimated_columns import Term, require_small
from ..variables import VariableTable
from .expansion import FormulaSchema, Multiplicand, Product, tabulate
from .factor_code import INTEGERS
from .factors import Factor
from .new_factors import NewFactor, as_integers_if_whole, lost_digits, make_factor
from .parsing import ParsedFormula

Piece: TypeAlias = list[Multiplicand]  # what one `Product` multiplies


class FittedFormula(NamedTuple):
    schema: FormulaSchema
    table: VariableTable  # of the training rows
    matrix: Matrix  # their columns in the model


class _ModelColumns(NamedTuple):
    names: list[str]
    products: list[Product]
    terms: list[Term]


def fit_formula(parsed: ParsedFormula, frame: pd.DataFrame) -> FittedFormula:
    """`frame` has the training rows of the columns that the formula reads."""
    require_unique(frame.columns.tolist())
    variables, table = _read_variables(parsed, frame)
    meanings = {column.name: _meanings(column, frame[column.name]) for column in variables}
    factors = {}
    levels: dict[Any, tuple[Any, ...]] = {}
    references = {}
    for key in parsed.factors:
        variable = parsed.inside_C(key)
        factors[key] = make_factor(parsed.code_of(key, meanings), table, variable)
        factor = factors[key].factor
        if variable is not None and variable not in levels:  # its first C() decides its effects
            assert factor.contrast is not None
            levels[variable] = factor.levels
            references[variable] = factor.levels[factor.contrast.reference]
    columns = _lay_out(parsed, factors)
    schema = FormulaSchema(
        n_features=len(columns.names),
        columns=tuple(Column(name) for name in columns.names),
        variables=Schema.of(variables),
        levels=levels,
        references=references,
        products=columns.products,
        terms=columns.terms,
    )
    return FittedFormula(schema, table, schema.expand(table, len(frame), 0, "error"))


def _read_variables(
    parsed: ParsedFormula, frame: pd.DataFrame
) -> tuple[list[Column], VariableTable]:
    """A column of numbers becomes a factor if the formula has it only inside C()."""
    schema, matrix = read_features(_with_declared_factors(parsed, frame))
    require_finite(matrix, schema.feature_names)
    table = tabulate(schema, matrix, {})
    inside_C = {parsed.inside_C(key) for key in parsed.factors}
    outside_C = {
        variable
        for key in parsed.factors
        if parsed.inside_C(key) is None
        for variable in parsed.variables_of(key)
    }
    variables = []
    for column, _ in schema.spans():
        name = column.name
        is_long = np.abs(table[name]).max() >= LONGEST_EXACT
        if name in inside_C and is_long and len(np.unique(table[name])) < frame[name].nunique():
            raise lost_digits(name)
        if column.levels or name not in outside_C:
            column, table[name] = _with_used_levels(column, table[name])
        variables.append(column)
    return variables, table


def _with_declared_factors(parsed: ParsedFormula, frame: pd.DataFrame) -> pd.DataFrame:
    """Make categoricals of the columns that the formula says are factors, whatever they look like.

    Text is one if C() or a method of text reads it. So is anything else that stands only as
    C(column), unless it is numbers that floats can hold.
    """
    frame = frame.copy(deep=False)
    for name in frame.columns.tolist():
        keys = [key for key in parsed.factors if name in parsed.variables_of(key)]
        if not any(key.startswith("C(") or ".str" in key for key in keys):
            continue
        kind, cells = kind_of(cells_of(frame[name]))
        is_only_inside_C = all(parsed.inside_C(key) is not None for key in keys)
        if kind == "integer":
            is_label = (np.abs(np.array(cells[pd.notna(cells)], float)) >= LONGEST_EXACT).any()
        else:
            is_label = kind not in NUMBER_KINDS and not pd.api.types.is_list_like(cells[0])
        if kind == "string" or (is_only_inside_C and is_label):
            frame[name] = pd.Categorical(cells)
    return frame


def _with_used_levels(column: Column, numbers: Array) -> tuple[Column, Array]:
    """Return the column as a factor with only the levels that it has, and each row's position."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    if column.levels:
        used = [column.levels[int(number)] for number in distinct]
    else:
        used = as_integers_if_whole(distinct.tolist())
    return Column(column.name, tuple(used)), codes.astype(float)


def _meanings(column: Column, values: pd.Series) -> Any:
    """Return what a variable's numbers stand for in code, with the type that it had in X."""
    if column.levels is None:
        if column.is_boolean:
            return np.array([False, True])
        return INTEGERS if _holds_integers(values) else None
    levels = pd.Index(column.levels, tupleize_cols=False)
    dtype = values.dtype
    if not isinstance(dtype, pd.CategoricalDtype):
        return levels.to_numpy(object if levels.dtype.kind in "mM" else None)
    # A level that no row has can still be compared with.
    return pd.Categorical(levels, dtype.categories if dtype.ordered else levels, dtype.ordered)


def _holds_integers(values: pd.Series) -> bool:
    return values.dtype.kind in "iu" or pd.api.types.infer_dtype(values) == "integer"


def _lay_out(parsed: ParsedFormula, factors: dict[str, NewFactor]) -> _ModelColumns:
    """A term may get no columns, if a factor has one level. refusals/collinear.py refuses that."""
    by_factor = {new.factor: new for new in factors.values()}
    spanned: set[frozenset[Multiplicand]] = {frozenset()}  # the empty product is the intercept
    columns = _ModelColumns([], [], [])
    for term in parsed.terms:
        first_position = len(columns.names)
        own = [factors[part] for part in term.parts if part in factors]
        for piece in _merged(_new_pieces(own, spanned)):
            start = len(columns.names)
            columns.names.extend(_column_names(piece, by_factor, n_earlier=start))
            if len(columns.names) > start:
                columns.products.append(
                    Product(piece, term.scale, range(start, len(columns.names)))
                )
        labels = [factors[part].factor.label if part in factors else part for part in term.parts]
        positions = list(range(first_position, len(columns.names)))
        factor_labels = frozenset(new.factor.label for new in own)
        columns.terms.append(Term(":".join(labels), positions, factor_labels))
    return columns


def _column_names(piece: Piece, factors: dict[Factor, NewFactor], n_earlier: int) -> list[str]:
    """The first factor's names vary fastest, as its columns do."""
    names = [
        factors[factor].reduced_names if is_reduced else factors[factor].full_names
        for factor, is_reduced in reversed(piece)
    ]
    require_small(1 + n_earlier + math.prod(map(len, names)), 2)
    return [":".join(reversed(combination)) for combination in product(*names)]


def _new_pieces(factors: list[NewFactor], spanned: set[frozenset[Multiplicand]]) -> list[Piece]:
    """Return what a term spans and earlier terms do not, and add that to `spanned`.

    A factor's full columns span the same as its reduced ones and a constant. So the term is
    multiplied out: (a + 1)(b + 1) gives the pieces a:b, a, b and 1.
    """
    alternatives = [
        [Multiplicand(new.factor, True), None]
        if new.spans_intercept
        else [Multiplicand(new.factor, False)]
        for new in factors
    ]
    pieces = [[each for each in choice if each is not None] for choice in product(*alternatives)]
    new_pieces = [piece for piece in pieces if frozenset(piece) not in spanned]
    spanned.update(map(frozenset, new_pieces))
    return new_pieces


def _merged(pieces: list[Piece]) -> list[Piece]:
    """Join x and x:reduced into x:full, in the order that gives formulaic's own columns."""
    done: list[Piece] = []
    for piece in sorted(pieces, key=len):
        shorter = next((other for other in done if _differ_by_one_reduced(piece, other)), None)
        if shorter is None:
            done.append(piece)
        else:
            joined = [
                each if each in shorter else each._replace(is_reduced=False) for each in piece
            ]
            done.remove(shorter)
            done = _merged([*done, joined])
    return done


def _differ_by_one_reduced(piece: Piece, other: Piece) -> bool:
    difference = set(piece) ^ set(other)
    return len(difference) == 1 and difference.pop().is_reduced
