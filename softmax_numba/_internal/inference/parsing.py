"""A formula's text, and the training rows, made into a `FormulaSchema`.

formulaic supplies the grammar, the functions and the contrasts. The columns are built here, so
that a level or a knot is fixed, and the size known, before any memory is taken.
"""

import ast
import math
import re
from itertools import count, pairwise, product
from keyword import iskeyword
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import types
from formulaic.parser.algos import tokenize

from ..errors import listing, warn
from ..inputs.arrays import require_finite
from ..inputs.columns import Column
from ..inputs.schema import Schema, read_features
from ..types import Array, Matrix
from .arithmetic import SafeArithmetic
from .expansion import FormulaSchema, Key, Product, tabulate
from .factors import FUNCTIONS, INTEGERS, STATES, Factor, Table, tidy
from .layout import Term, require_small

_TEXT = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_QUOTED = re.compile(rf"`([^`]*)`|\bQ\(\s*({_TEXT})\s*\)|{_TEXT}")  # text may hold a backtick
_BACKTICKS = "Put a name with spaces, punctuation or a keyword in backticks, as in `net income`."


class Parsed:
    """A formula in which every awkward name has given way to an alias that Python can read."""

    def __init__(self, text: str, columns: list[Any], unclaimed: list[Any]) -> None:
        """`unclaimed` are the columns that no other argument names: what "." stands for."""
        self._columns, self._known = {str(name): name for name in columns}, listing(columns, 20)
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
            cause = self._restore(str(error).partition("\n")[0])  # the rest is for a terminal
            raise ValueError(f"formula cannot be read: {cause} {_BACKTICKS}") from error
        if not isinstance(self._terms, SimpleFormula) or list(self._terms[:1]) != ["1"]:
            raise ValueError(
                "formula must be a right-hand side, such as 'sex * age', that keeps the intercept. "
                "Give the outcome as y."
            )
        factors = [f for term in self._terms for f in term.factors if not _is_literal(f)]
        self._trees = {factor.expr: self._tree(factor) for factor in factors}
        read = {self._columns[n.id] for tree in self._trees.values() for n in self._names(tree)}
        self.used = [j for j, name in enumerate(columns) if name in read]  # positions in X
        self._warn_of_slips(text)

    def _warn_of_slips(self, text: str) -> None:
        """Both are good grammar that does nothing, so another model would be fitted unseen."""
        for token, following in pairwise(tokenize(f"{text} + 1")):
            if token.kind is types.Token.Kind.NAME and str(token) != ".":
                name = self._restore(str(token))
                if str(token) not in self._columns:
                    warn(f"formula subtracts {name!r}, which is none of X's columns. {_BACKTICKS}")
                elif str(following) in ("^", "**"):
                    warn(f"In a formula, a power of {name} is just {name}. Write I({name}**2).")

    def _alias(self, name: str, literal: str | None = None) -> str:
        name = ast.literal_eval(literal) if literal else name
        column, spelling = self._column(name), f"Q({name!r})" if literal else f"`{name}`"
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not (literal or iskeyword(name)):
            return name
        free = (alias for n in count() if (alias := f"_column_{n}_") not in self._columns)
        alias = self._aliases.setdefault(spelling, next(free))
        self._columns[alias] = column
        return alias

    def _column(self, name: str) -> Any:
        if name not in self._columns:
            raise ValueError(
                f"formula names {name!r}, which is none of X's columns: {self._known}."
            )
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
        factors = {key: self._factor(key, meanings, table) for key in self._trees}
        names, products, terms = self._lay_out(factors)
        chosen = {coded[k]: f for k, f in reversed(factors.items()) if coded[k] is not None}
        schema = FormulaSchema(
            len(names),
            tuple(map(Column, names)),
            variables=Schema.of(variables),
            references={name: f.levels[f.reference] for name, f in chosen.items()},
            levels={name: f.levels for name, f in chosen.items()},
            products=products,
            terms=terms,
        )
        return schema, table, schema.expand(table, len(frame), 0, "error")

    def _factor(self, key: str, meanings: dict[Any, Any], table: Table) -> Factor:
        tree, reads = self._trees[key], {}
        label, coded = self._restore(key), self._coded(tree)
        for node in self._names(tree):
            name = self._columns[node.id]
            meaning = meanings[name]
            if node is tree and not label.startswith("Q("):
                label = str(name)
            node.id += "_column" * (node.id in FUNCTIONS)
            reads[node.id] = name, meaning
        if not reads:
            raise ValueError(
                f"The formula's {label} reads none of X's columns: {self._known}. {_BACKTICKS}"
            )
        # Once, here: formulaic's own evaluator rewrites the code at every call, which is slow.
        for i, call in enumerate(node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            if hasattr(FUNCTIONS.get(ast.unparse(call.func)), "__is_stateful_transform__"):
                call.keywords.append(ast.keyword("_state", ast.Name(f"{STATES}[{i}]")))
        code = ast.unparse(SafeArithmetic(set(FUNCTIONS) - {"C", "I"}).visit(tree))
        return Factor(label, code, reads, table, coded)

    def _lay_out(self, known: dict[str, Factor]) -> tuple[list[str], list[Product], list[Term]]:
        """The columns' names, and the products and terms that they belong to."""
        spanned: set[frozenset[Key]] = {frozenset()}
        names, products, terms = list[str](), [], []
        for term in self._terms[1:]:
            scale = math.prod(float(f.expr) for f in term.factors if _is_literal(f))
            parts = [known[f.expr].label if f.expr in known else f.expr for f in term.factors]
            name = ":".join(parts)
            start, factors = len(names), [known[f.expr] for f in term.factors if f.expr in known]
            for piece in _merged(_new_pieces(factors, spanned)):
                lists = [factor.names[is_reduced] for factor, is_reduced in reversed(piece)]
                require_small(1 + len(names) + math.prod(map(len, lists)), 2)
                new = [":".join(reversed(each)) for each in product(*lists)]
                products.append(Product(piece, scale, range(len(names), len(names) + len(new))))
                names += new
            if len(names) == start:
                raise ValueError(f"The formula's term {name} has a factor with one level. Drop it.")
            labels = frozenset(factor.label for factor in factors)
            terms.append(Term(name, [*range(start, len(names))], labels))
        return names, products, terms


def _new_pieces(factors: list[Factor], spanned: set[frozenset[Key]]) -> list[list[Key]]:
    """What a term spans and earlier terms do not. A full set of levels is a reduced one, plus 1."""
    choices = [[(f, True), None] if f.spans_intercept else [(f, False)] for f in factors]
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


def _is_literal(factor: types.Factor) -> bool:
    return factor.eval_method.value == "literal"


def _with_levels(column: Column, values: Array) -> tuple[Column, Array]:
    """The column as a factor with only the levels that it has, and each row's position in them."""
    distinct, codes = np.unique(values, return_inverse=True)
    levels = column.levels
    used = [levels[int(j)] for j in distinct] if levels else tidy(distinct.tolist())
    return Column(column.name, tuple(used)), codes.astype(float)


def _meanings(column: Column, dtype: Any) -> Any:
    """What a variable's positions stand for in code, with the type that it had in X."""
    if column.levels is None:
        if column.is_boolean:
            return np.array([False, True])
        return INTEGERS if dtype.kind in "iu" else None
    levels = pd.Index(column.levels, tupleize_cols=False)
    if not isinstance(dtype, pd.CategoricalDtype):
        return levels.to_numpy()
    # A level that no row has can still be compared with.
    return pd.Categorical(levels, dtype.categories if dtype.ordered else levels, dtype.ordered)
