"""A formula's columns, built by formulaic from variables that our own reader has checked."""

import ast
import math
import re
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor

from .._inputs.arguments import non_negative, require_length
from .._inputs.arrays import as_matrix, require_finite
from .._inputs.columns import Column
from .._inputs.frames import as_frame, column_names, is_table
from .._inputs.schema import Schema, read_features
from .._types import Features, Matrix, PerRow, Unseen
from .layout import Term, require_small

_MOST_DENSE = 64  # columns; more come from a factor with many levels, and so are nearly all zeros
_CODED = re.compile(r"C\(`?([^`,()]+)`?[,)]")  # such as C(region, Treatment('North'))


@dataclass(frozen=True, kw_only=True)
class FormulaSchema(Schema):
    variables: Schema  # the columns of X that the formula reads
    references: dict[str, Any]  # the levels that it chooses
    terms: list[Term]
    spec: ModelSpec

    def encode(self, X: Features, first_row: int = 0, unseen: Unseen = "error") -> Matrix:
        matrix = self.variables.encode(X, first_row, unseen)
        return self.expand(_decode(self.variables, matrix, self.references, first_row), first_row)

    def expand(self, table: pd.DataFrame, first_row: int = 0) -> Matrix:
        if not len(table):  # splines refuse to expand no rows
            return np.empty((0, self.n_features))
        matrix = as_matrix(_evaluate(self.spec, table).__wrapped__[:, 1:])
        require_finite(matrix, self.feature_names, first_row)
        return matrix

    def require_saveable(self) -> None:
        raise ValueError(
            "A model with a formula cannot be saved: a formula is code, which load must never "
            "run. Fit it again when needed, or build its columns yourself and fit on those."
        )


def read_formula(
    formula: str, X: Features, unclaimed: Features, weights: PerRow | None
) -> tuple[FormulaSchema, pd.DataFrame, Matrix]:
    """The schema, a checked copy of the variables, and their expansion.

    `unclaimed` lacks the columns that other arguments name. It is what "." stands for.
    """
    if not is_table(X) or not isinstance(formula, str):
        raise ValueError("formula must be text, and X a table in memory, with named columns.")
    n = np.shape(cast(Any, X))[0]
    has_weight = np.full(n, True) if weights is None else non_negative("sample_weight", weights) > 0
    require_length("sample_weight", has_weight, n)
    if not has_weight.any():
        raise ValueError("X has no rows with any weight. There is nothing to fit.")
    parsed = _parse(formula, column_names(unclaimed))
    reads = {factor: _variables(factor) for term in parsed for factor in term.factors}
    coded = {f: m[1] for f in reads if (m := _CODED.match(f.expr)) and m[1] in reads[f]}
    used = [name for name in column_names(X) if any(name in names for names in reads.values())]
    given, matrix = read_features(as_frame(X, used)[used])
    # Rows without weight add no level, so any other row can stand in for them.
    rows = np.where(has_weight, np.arange(n), has_weight.argmax())
    table, variables = _decode(given, matrix, {}).reindex(rows).reset_index(drop=True), []
    for column, _ in given.spans():
        values = table[column.name]
        if column.levels or all(f in coded for f in reads if column.name in reads[f]):
            values = values.convert_dtypes().astype("category").cat.remove_unused_categories()
            column = Column(column.name, tuple(values.cat.categories.tolist()))
        if any(str(level).startswith("__") for level in column.levels or ()):
            raise ValueError(f"Formulas skip levels that start with __. Rename {column.name!r}'s.")
        table[column.name] = values
        variables.append(column)
    widths = {column.name: len(column.levels) - 1 for column in variables if column.levels}
    width = sum(math.prod(widths.get(coded.get(f, f.expr), 1) for f in t.factors) for t in parsed)
    require_small(width, 2)
    output = "sparse" if width > _MOST_DENSE else "numpy"
    spec = _evaluate(ModelSpec(parsed, output=output, na_action="ignore"), table[has_weight])
    schema = _describe(spec.model_spec, Schema.of(variables), coded)
    matrix = schema.expand(table)
    _require_row_wise(schema, table, matrix)
    return schema, table, matrix


def _parse(formula: str, columns: list[Any]) -> SimpleFormula:
    try:
        parsed = Formula.from_spec(formula, context={"__formulaic_variables_available__": columns})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"formula cannot be read: {error}") from error
    if not isinstance(parsed, SimpleFormula) or not parsed or parsed[0] != "1":
        raise ValueError(
            "formula must be a right-hand side, such as 'sex * age', that keeps the intercept. "
            "Give the outcome as y."
        )
    return parsed


def _variables(factor: Factor) -> set[str]:
    """The names that it reads. formulaic's own list misses some, such as a in (a + b).abs()."""
    if factor.eval_method.value != "python":
        return {factor.expr}
    code = re.sub("`([^`]*)`", lambda name: f"Q({name[1]!r})", factor.expr)
    nodes = list(ast.walk(ast.parse(code)))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    quoted = {ast.literal_eval(call.args[0]) for call in calls if ast.unparse(call.func) == "Q"}
    values = set(nodes) - {call.func for call in calls}
    return quoted | {node.id for node in values if isinstance(node, ast.Name)}


def _describe(spec: ModelSpec, variables: Schema, coded: dict[Factor, str]) -> FormulaSchema:
    names, references, terms = [name.replace("[T.", "[") for name in spec.column_names[1:]], {}, []
    for factor, variable in coded.items():
        names = [name.replace(factor.expr, variable) for name in names]
        coding = spec.factor_contrasts[factor]
        base = getattr(coding.contrasts, "base", None)
        references[variable] = base if base in coding.levels else coding.levels[0]
    for term, positions in list(spec.term_indices.items())[1:]:
        if not positions:
            raise ValueError(f"The formula's term {term} has a factor with one level. Drop it.")
        factors = [factor.expr for factor in term.factors]
        terms.append(Term(":".join(factors), [j - 1 for j in positions], frozenset(factors)))
    parts = {"variables": variables, "references": references, "terms": terms, "spec": spec}
    return FormulaSchema(len(names), tuple(map(Column, names)), **parts)


def _require_row_wise(schema: FormulaSchema, table: pd.DataFrame, matrix: Matrix) -> None:
    """x - x.mean() would be computed afresh for each prediction, and so be wrong."""
    numbers = table.select_dtypes(float)
    for row in {0, *numbers.idxmin(), *numbers.idxmax()}:
        alone = _evaluate(schema.spec, table[row : row + 1]).__wrapped__[:, 1:]
        alone, together = (np.ones(1) @ values for values in (alone, matrix[[row]]))
        if (differs := ~np.isclose(alone, together, 1e-9, 1e-12)).any():
            raise ValueError(
                f"The formula's {schema.feature_names[differs.argmax()]} depends on other rows, so "
                "it cannot predict. Use center() or scale(), or add it to X as a column."
            )


def _evaluate(spec: ModelSpec, table: pd.DataFrame) -> Any:
    try:
        with np.errstate(all="ignore"):  # the row is named later
            return spec.get_model_matrix(table)
    except FormulaicError as error:
        raise ValueError(f"In formula: {error}") from error
    except TypeError as error:
        raise ValueError("formula has a term that is not numbers. Wrap it in C().") from error


def _decode(
    variables: Schema, matrix: Matrix, references: dict[str, Any], first_row: int = 0
) -> pd.DataFrame:
    """The variables as floats and categoricals, from their checked features."""
    table = {}
    require_finite(matrix, variables.feature_names, first_row)
    for (name, levels, _), span in variables.spans():
        block = matrix[:, span.start : span.stop]
        if levels is None:
            table[name] = block @ np.ones(1)
        else:  # a row of zeros, for a level that is unseen and ignored, gets the reference
            reference = levels.index(references.get(name, levels[0]))
            codes = block @ (np.arange(len(levels)) - reference) + reference
            table[name] = pd.Categorical.from_codes(codes.astype(int), levels)
    return pd.DataFrame(table, index=range(matrix.shape[0]))
