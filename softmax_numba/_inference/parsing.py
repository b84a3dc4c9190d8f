"""A formula's text, and the training rows, made into a `FormulaSchema`.

formulaic supplies the grammar, the functions and the contrasts. The columns are built here, so
that a level or a knot is fixed, and the size known, before any memory is taken.
"""

import ast
import keyword
import math
import re
from itertools import count, product
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import types
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from .._errors import listing
from .._inputs.arrays import require_finite
from .._inputs.columns import NUMBER_KINDS, Column
from .._inputs.schema import Schema, read_features
from .._types import Array, Matrix
from .expansion import FormulaSchema, Key, Product, tabulate
from .factors import Block, Coded, Factor, Table, columns_of, labels_of
from .layout import Term, require_small

_TEXT = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_QUOTED = re.compile(rf"`([^`]*)`|\bQ\(\s*({_TEXT})\s*\)|{_TEXT}")  # text may hold a backtick
_LOGIC = ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert, ast.Not


class Parsed:
    """A formula in which every awkward name has given way to an alias that Python can read."""

    def __init__(self, text: str, columns: list[Any], unclaimed: list[Any]) -> None:
        """`unclaimed` are the columns that no other argument names: what "." stands for."""
        self._columns = {str(name): name for name in columns}
        self._aliases: dict[str, str] = {}  # by the user's spelling
        text = _QUOTED.sub(lambda m: self._alias(m[1], m[2]) if m.lastindex else m[0], text)
        # Aliased if it is elsewhere, so that subtracting it works, or if it might be taken for 1.
        rest = [
            self._alias(name) if f"`{name}`" in self._aliases or name.isdigit() else name
            for name in map(str, unclaimed)
        ]
        try:
            self._terms = Formula.from_spec(
                text, context={"__formulaic_variables_available__": rest}
            )
        except (FormulaicError, SyntaxError) as error:
            raise ValueError(f"formula cannot be read: {self._restore(str(error))}") from error
        if not isinstance(self._terms, SimpleFormula) or list(self._terms[:1]) != ["1"]:
            raise ValueError(
                "formula must be a right-hand side, such as 'sex * age', that keeps the intercept. "
                "Give the outcome as y."
            )
        factors = [f for term in self._terms for f in term.factors if not _is_literal(f)]
        self._trees = {factor.expr: self._tree(factor) for factor in factors}
        read = {self._columns[n.id] for tree in self._trees.values() for n in self._names(tree)}
        self.used = [name for name in dict.fromkeys(columns) if name in read]

    def _alias(self, name: str | None, literal: str | None = None) -> str:
        name = ast.literal_eval(literal) if literal else name
        column, spelling = self._column(str(name)), f"Q({name!r})" if literal else f"`{name}`"
        if (
            name
            and name.isascii()
            and name.isidentifier()
            and not (keyword.iskeyword(name) or literal)
        ):
            return name
        free = (alias for n in count() if (alias := f"_column_{n}_") not in self._columns)
        alias = self._aliases.setdefault(spelling, next(free))
        self._columns[alias] = column
        return alias

    def _column(self, name: str) -> Any:
        if name not in self._columns:
            names = listing(dict.fromkeys(self._columns.values()), 20)
            raise ValueError(f"formula names {name!r}, which is none of X's columns: {names}.")
        return self._columns[name]

    def _restore(self, code: str) -> str:
        for spelling, alias in self._aliases.items():
            code = code.replace(alias, spelling)
        return code

    def _tree(self, factor: types.Factor) -> ast.expr:
        if factor.eval_method.value == "python":
            return ast.parse(factor.expr, mode="eval").body
        self._column(factor.expr)
        return ast.Name(factor.expr)

    def _names(self, tree: ast.expr) -> list[ast.Name]:
        """Where it reads a column. A column may share its name with a function."""
        nodes = list(ast.walk(tree))
        functions = {node.func for node in nodes if isinstance(node, ast.Call)}
        owners = [node.value for node in nodes if isinstance(node, ast.Attribute)]
        functions |= {owner for owner in owners if ast.unparse(owner) in ("np", "contr")}
        names = [node for node in nodes if isinstance(node, ast.Name) and node not in functions]
        return [name for name in names if name.id in self._columns]

    def _coded(self, tree: ast.expr) -> Any:
        """The column, if this is C(column, ...)."""
        match tree:
            case ast.Call(ast.Name("C"), [ast.Name(name), *_]):
                return self._columns.get(name)

    def fit(self, frame: pd.DataFrame) -> tuple[FormulaSchema, Table, Matrix]:
        """The schema, the variables and their expansion, from the `used` columns."""
        (given, matrix), dtypes = read_features(frame), frame.dtypes
        require_finite(matrix, given.feature_names)
        table = tabulate(given, matrix, {})
        coded = {key: self._coded(tree) for key, tree in self._trees.items()}
        plain = [tree for key, tree in self._trees.items() if coded[key] is None]
        as_given = {self._columns[name.id] for tree in plain for name in self._names(tree)}
        variables, meanings = [], {}
        for column, _ in given.spans():
            name = column.name
            if column.levels or name not in as_given:
                column, table[name] = _with_levels(column, table[name])
            variables.append(column)
            meanings[name] = _meanings(column, dtypes[name])
        factors = {key: self._factor(key, meanings) for key in self._trees}
        fits = {key: _Fit(factor, table, coded[key]) for key, factor in factors.items()}
        names, products, terms = self._lay_out(fits)
        chosen = {coded[k]: f for k, f in reversed(factors.items()) if coded[k] is not None}
        schema = FormulaSchema(
            len(names),
            tuple(map(Column, names)),
            variables=Schema.of(variables),
            references={name: (f.levels or ())[f.reference] for name, f in chosen.items()},
            levels={name: f.levels or () for name, f in chosen.items()},
            factors=factors,
            products=products,
            terms=terms,
        )
        return schema, table, schema.expansion(table, len(frame), table).matrix(0)

    def _factor(self, key: str, meanings: dict[Any, Any]) -> Factor:
        tree, reads = self._trees[key], {}
        sums = filter(_does_arithmetic, ast.walk(tree))
        operands = {operand for node in sums for operand in ast.iter_child_nodes(node)}
        label = self._restore(key)
        for node in self._names(tree):
            name = self._columns[node.id]
            meaning = meanings[name]
            if node is tree and not label.startswith("Q("):
                label = str(name)
            if node in operands and meaning is not None and meaning.dtype == bool:
                node.id, meaning = f"{node.id}_as_number", None  # or True + True would be True
            node.id += "_column" * (node.id in TRANSFORMS)
            reads[node.id] = name, meaning
        if not reads:
            raise ValueError(f"The formula's {label} reads none of X's columns.")
        return Factor(label, ast.unparse(tree), reads)

    def _lay_out(self, fits: dict[str, "_Fit"]) -> tuple[list[str], list[Product], list[Term]]:
        """The columns' names, and the products and terms that they belong to."""
        spanned: set[frozenset[Key]] = {frozenset()}
        names, products, terms = list[str](), [], []
        for term in self._terms[1:]:
            scale = math.prod(float(f.expr) for f in term.factors if _is_literal(f))
            labels = [fits[f.expr].factor.label if f.expr in fits else f.expr for f in term.factors]
            start, name = len(names), ":".join(labels)
            spans = {f.expr: fits[f.expr].spans_intercept for f in term.factors if f.expr in fits}
            for piece in _merged(_new_pieces(spans, spanned)):
                require_small(1 + len(names) + math.prod(fits[k].width(r) for k, r in piece), 2)
                lists = [fits[key].code(is_reduced) for key, is_reduced in reversed(piece)]
                new = [":".join(reversed(each)) for each in product(*lists)]
                products.append(Product(piece, scale, range(len(names), len(names) + len(new))))
                names += new
            if len(names) == start:
                raise ValueError(f"The formula's term {name} has a factor with one level. Drop it.")
            terms.append(Term(name, [*range(start, len(names))], frozenset(labels)))
        return names, products, terms


def _new_pieces(spans_intercept: dict[str, bool], spanned: set[frozenset[Key]]) -> list[list[Key]]:
    """What a term spans and earlier terms do not. A full set of levels is a reduced one, plus 1."""
    choices = [[(k, True), None] if spans else [(k, False)] for k, spans in spans_intercept.items()]
    pieces = [list(filter(None, choice)) for choice in product(*choices)]
    new = [piece for piece in pieces if frozenset(piece) not in spanned]
    spanned.update(map(frozenset, new))
    return new


def _merged(pieces: list[list[Key]]) -> list[list[Key]]:
    """x + x:reduced becomes x:full, in the order that gives formulaic's own columns."""
    done: list[list[Key]] = []
    for piece in sorted(pieces, key=len):
        for shorter in done:
            extra = set(piece) ^ set(shorter)
            if len(extra) == 1 and all(is_reduced for _, is_reduced in extra):
                full = [(key[0], False) if key in extra else key for key in piece]
                done = _merged([*(other for other in done if other != shorter), full])
                break
        else:
            done.append(piece)
    return done


def _does_arithmetic(node: ast.AST) -> bool:
    """A function does too: NumPy would take a boolean's logarithm in float16."""
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func)
        return name.startswith("np.") or (name in TRANSFORMS and name not in ("C", "I"))
    return isinstance(node, ast.BinOp | ast.UnaryOp) and not isinstance(node.op, _LOGIC)


def _is_literal(factor: types.Factor) -> bool:
    return factor.eval_method.value == "literal"


def _with_levels(column: Column, values: Array) -> tuple[Column, Array]:
    """The column as a factor with only the levels that it has, and each row's position in them."""
    distinct, codes = np.unique(values, return_inverse=True)
    levels = column.levels
    used = [levels[int(j)] for j in distinct] if levels else _tidy(distinct.tolist())
    return Column(column.name, tuple(used)), codes.astype(float)


def _tidy(numbers: list[Any]) -> list[Any]:
    is_whole = all(isinstance(number, float) and number.is_integer() for number in numbers)
    return [*map(int, numbers)] if is_whole else numbers


def _meanings(column: Column, dtype: Any) -> Any:
    """What a variable's positions stand for in code, with the type that it had in X."""
    if column.levels is None:
        return np.array([False, True]) if column.is_boolean else None
    levels = pd.Index(column.levels, tupleize_cols=False)
    if not isinstance(dtype, pd.CategoricalDtype):
        return levels.to_numpy()
    # A level that no row has can still be compared with.
    return pd.Categorical(levels, dtype.categories if dtype.ordered else levels, dtype.ordered)


class _Fit:
    """Fixes a factor's knots, means and levels."""

    def __init__(self, factor: Factor, table: Table, variable: Any) -> None:
        self.factor, value = factor, factor.evaluate(table)
        self._name = factor.label if variable is None else str(variable)
        metadata = getattr(value, "__formulaic_metadata__", None)
        self.spans_intercept = bool(metadata and metadata.spans_intercept)
        self._fields = [*(columns := columns_of(value))] if not isinstance(value, Coded) else []
        if self._fields == [None] and np.shape(value) != table[factor.variables[0]].shape:
            raise ValueError(f"The formula's {factor.label} must give one value for each row.")
        is_numbers = self._fields and (self._fields != [None] or _holds_numbers(columns[None]))
        if not is_numbers or (metadata and metadata.kind.value == "categorical"):
            self._choose_levels(value if isinstance(value, Coded) else Coded(value), variable)
        if factor.code not in factor.reads:
            _require_row_wise(factor, table, factor.as_numbers(value))

    def _choose_levels(self, coded: Coded, variable: Any) -> None:
        factor, contrasts = self.factor, coded.contrasts
        codes, seen = pd.factorize(labels_of(coded), sort=True)
        if (codes < 0).any():
            raise ValueError(f"The formula's {factor.label} has missing values. Change the term.")
        levels = seen.tolist()
        if coded.levels is not None:
            if others := set(levels) - set(coded.levels):
                raise ValueError(f"The formula's {factor.label} must also list {listing(others)}.")
            levels = [level for level in coded.levels if level in set(levels)]
        if variable is not None:  # from now on, the variable itself gives the labels
            levels, factor.code = _tidy(levels), next(iter(factor.reads))
        contrasts = contrasts() if isinstance(contrasts, type) else contrasts
        if not isinstance(contrasts, Contrasts):
            contrasts = TreatmentContrasts() if contrasts is None else CustomContrasts(contrasts)
        factor.levels, self._contrasts = tuple(levels), contrasts
        self.spans_intercept = coded.spans_intercept

    def width(self, is_reduced: bool) -> int:
        return len(self.factor.levels or self._fields) - is_reduced

    def code(self, is_reduced: bool) -> list[str]:
        """Give the factor this coding, and return its columns' names."""
        if (levels := self.factor.levels) is None:
            fields = self._fields[is_reduced:]
            return [self._name if field is None else f"{self._name}[{field}]" for field in fields]
        if not self.width(is_reduced):
            return []
        if is_reduced not in self.factor.codings:
            _add_coding(self.factor, self._contrasts, is_reduced)
        form = self._contrasts.get_factor_format(levels, is_reduced).replace("[T.", "[")
        fields = self._contrasts.get_coding_column_names(list(levels), is_reduced)
        return [form.format(name=self._name, field=field) for field in fields]


def _holds_numbers(column: Any) -> bool:
    return pd.api.types.infer_dtype(getattr(column, "__wrapped__", column)) in NUMBER_KINDS


def _add_coding(factor: Factor, contrasts: Contrasts, is_reduced: bool) -> None:
    levels = list(factor.levels or ())
    try:
        codings = {
            r: np.asarray(contrasts.get_coding_matrix(levels, r)) for r in {is_reduced, True}
        }
    except ValueError as error:
        raise ValueError(f"In formula, {factor.label} fails: {error}") from error
    factor.codings[is_reduced] = Block.of(codings[is_reduced].astype(float))
    factor.reference = int(np.argmax(~codings[True].any(axis=1)))  # the first, if none is all zeros


def _require_row_wise(factor: Factor, table: Table, together: Array) -> None:
    """x - x.mean() would be computed afresh for each prediction, and so be wrong."""
    columns = [table[name] for name in factor.variables]
    for row in np.union1d(np.argmin(columns, axis=1), np.argmax(columns, axis=1)):
        alone = factor.numbers({name: table[name][[row]] for name in factor.variables})
        if not np.allclose(alone, together[row], 1e-9, 1e-12, equal_nan=True):
            raise ValueError(
                f"The formula's {factor.label} depends on other rows, so it cannot predict. Use "
                "center() or scale(), or add it to X as a column."
            )
