"""A formula's text, read into terms and into code for each factor.

formulaic supplies the grammar, the functions and the contrasts. The columns are built by
new_expansion.py, so that a level or a knot is fixed, and the size known, before memory is taken.
"""

import ast
import builtins
import math
import re
from collections import defaultdict
from copy import deepcopy
from itertools import count, pairwise
from keyword import iskeyword
from typing import Any, NamedTuple

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import types
from formulaic.parser.algos import tokenize

from ...errors import listing, warn
from .arithmetic import SafeArithmetic
from .factor_code import FUNCTIONS, STATES, FactorCode, Input

_TEXT = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
# A name in backticks, a name in Q(), or else text, which may hold a backtick and is left alone.
_QUOTED = re.compile(rf"`(?P<backticked>[^`]*)`|\bQ\(\s*(?P<in_Q>{_TEXT})\s*\)|{_TEXT}")
_BACKTICKS = "Put a name with spaces, punctuation or a keyword in backticks, as in `net income`."
_MODULES = ("np", "contr")
_ARITHMETIC = FUNCTIONS.keys() - {"C", "I"} | {"pow", "sum"}  # calls that could overflow


class ParsedTerm(NamedTuple):
    parts: list[str]  # what stands between its colons: numbers, and keys of `ParsedFormula.factors`
    scale: float  # the product of those numbers


class ParsedFormula:
    """A formula in which every awkward name has given way to an alias that Python can read.

    Attributes:
        terms: All but the intercept.
        factors: Each factor's syntax tree, by its text.
        used: The positions in X of the columns that it reads.
    """

    def __init__(self, text: str, columns: list[Any], unclaimed: list[Any]) -> None:
        """`unclaimed` are the columns that no other argument names: what "." stands for."""
        self._columns = {str(name): name for name in columns}  # by name, and later by alias too
        self._column_listing = listing(columns, 20)
        self._aliases: dict[str, str] = {}  # by the user's spelling
        text = _QUOTED.sub(self._unquote, text)
        terms = self._parse(text, unclaimed)
        self.terms = [_parsed_term(term) for term in terms]
        self.factors = {
            factor.expr: self._tree(factor)
            for term in terms
            for factor in term.factors
            if not _is_number(factor)
        }
        read = {variable for key in self.factors for variable in self.variables_of(key)}
        self.used = [j for j, name in enumerate(columns) if name in read]
        self._warn_of_slips(text)

    def variables_of(self, key: str) -> list[Any]:
        """Return the columns of X that a factor reads."""
        return [self._columns[node.id] for node in self._column_nodes(self.factors[key])]

    def inside_C(self, key: str) -> Any:
        """Return the column if a factor is C(column, ...), and otherwise None."""
        match self.factors[key]:
            case ast.Call(ast.Name("C"), [ast.Name(name), *_]):
                return self._columns.get(name)
        return None

    def code_of(self, key: str, meanings: dict[Any, Any]) -> FactorCode:
        """Return a factor's code, ready to run. `meanings` is by variable, as in `Input`."""
        tree = deepcopy(self.factors[key])
        label = self._as_written(key)
        inputs = {}
        for node in self._column_nodes(tree):
            variable = self._columns[node.id]
            if isinstance(tree, ast.Name) and not label.startswith("Q("):
                label = str(variable)  # without any backticks
            if node.id in FUNCTIONS or hasattr(builtins, node.id):  # leave the function its name
                node.id += "_column"
            inputs[node.id] = Input(variable, meanings[variable])
        if not inputs:
            raise ValueError(
                f"The formula's {label} reads none of X's columns: {self._column_listing}. "
                f"{_BACKTICKS}"
            )
        _pass_states(tree)
        text = ast.unparse(SafeArithmetic(_ARITHMETIC).visit(tree))
        return FactorCode(label, text, inputs, defaultdict(dict))

    def _parse(self, text: str, unclaimed: list[Any]) -> list[types.Term]:
        # What "." stands for must be spelt as in the text, so that subtracting it works. A name
        # of digits is aliased too, lest it be taken for a number.
        rest = [
            self._alias(name, f"`{name}`")
            if f"`{name}`" in self._aliases or name.isdigit()
            else name
            for name in map(str, unclaimed)
        ]
        try:
            terms = Formula.from_spec(text, context={"__formulaic_variables_available__": rest})
        except (FormulaicError, SyntaxError) as error:
            cause = self._as_written(str(error).partition("\n")[0])  # the rest is for a terminal
            raise ValueError(f"formula cannot be read: {cause} {_BACKTICKS}") from error
        if not isinstance(terms, SimpleFormula) or list(terms[:1]) != ["1"]:
            raise ValueError(
                "formula must be a right-hand side, such as 'sex * age', that keeps the intercept. "
                "Give the outcome as y."
            )
        return list(terms[1:])

    def _warn_of_slips(self, text: str) -> None:
        """Both are good grammar that does nothing, so another model would be fitted unseen."""
        for token, following in pairwise(tokenize(f"{text} + 1")):
            if token.kind is types.Token.Kind.NAME and str(token) != ".":
                name = self._as_written(str(token))
                if str(token) not in self._columns:
                    warn(f"formula subtracts {name!r}, which is none of X's columns. {_BACKTICKS}")
                elif str(following) in ("^", "**"):
                    warn(f"In a formula, a power of {name} is just {name}. Write I({name}**2).")

    def _unquote(self, match: re.Match[str]) -> str:
        """Return what takes the place of a match of `_QUOTED`."""
        if match["in_Q"] is not None:
            name = ast.literal_eval(match["in_Q"])
            return self._alias(name, f"Q({name!r})")
        name = match["backticked"]
        if name is None:
            return match[0]
        if name.isascii() and name.isidentifier() and not iskeyword(name):
            self._require_column(name)
            return name
        return self._alias(name, f"`{name}`")

    def _alias(self, name: str, spelling: str) -> str:
        self._require_column(name)
        if spelling not in self._aliases:
            candidates = (f"_column_{number}_" for number in count())
            alias = next(each for each in candidates if each not in self._columns)
            self._aliases[spelling] = alias
            self._columns[alias] = self._columns[name]
        return self._aliases[spelling]

    def _require_column(self, name: str) -> None:
        if name not in self._columns:
            raise ValueError(
                f"formula names {name!r}, which is none of X's columns: {self._column_listing}."
            )

    def _as_written(self, code: str) -> str:
        """Put the user's spellings back in place of the aliases."""
        for spelling, alias in self._aliases.items():
            code = code.replace(alias, spelling)
        return code

    def _tree(self, factor: types.Factor) -> ast.expr:
        if factor.eval_method.value == "python":
            return ast.parse(factor.expr, mode="eval").body
        self._require_column(factor.expr)
        return ast.Name(factor.expr)

    def _column_nodes(self, tree: ast.expr) -> list[ast.Name]:
        """Return where the code reads a column. A column may share its name with a function."""
        names = [tree] if isinstance(tree, ast.Name) else []
        for parent in ast.walk(tree):
            names += _operand_names(parent)
        return [name for name in names if name.id in self._columns]


def _operand_names(node: ast.AST) -> list[ast.Name]:
    """Return a node's children that are names, but not of the function or module that it uses."""
    children: list[Any] = node.args if isinstance(node, ast.Call) else [*ast.iter_child_nodes(node)]
    names = [child for child in children if isinstance(child, ast.Name)]
    if isinstance(node, ast.Attribute):
        return [name for name in names if name.id not in _MODULES]
    return names


def _pass_states(tree: ast.expr) -> None:
    """Give each call of a transform, such as bs or center, its own place for knots or means.

    formulaic's own evaluator would rewrite the code in this way at every run, which is slow.
    """
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    for number, call in enumerate(calls):
        if hasattr(FUNCTIONS.get(ast.unparse(call.func)), "__is_stateful_transform__"):
            call.keywords.append(ast.keyword("_state", ast.Name(f"{STATES}[{number}]")))


def _parsed_term(term: types.Term) -> ParsedTerm:
    scale = math.prod(float(factor.expr) for factor in term.factors if _is_number(factor))
    return ParsedTerm([factor.expr for factor in term.factors], scale)


def _is_number(factor: types.Factor) -> bool:
    return factor.eval_method.value == "literal"
