"""A formula of release 0.2.0, as version 1 stores it.

That release kept formulaic's `ModelSpec`, and had formulaic build the columns. The spec holds all
that the training rows decided, so its factors are copied from it and not fitted again.
"""

import ast
import re
from collections import Counter
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.code import sanitize_variable_names

from ....types import Plain

# What formulaic's `hashed` computes, since a formula can no longer call it.
_HASHED = (
    "[int(__import__('hashlib').md5(text.encode()).hexdigest(), 16) % {n_levels}"
    " for text in np.array({values}).astype(str)]"
)


def convert_spec(spec: Any, variables: list[Plain]) -> Plain:
    """Return the formula's factors, its products, and the levels of each variable inside C()."""
    columns = {column["name"]: column for column in variables}
    factors: dict[str, Plain] = {}
    products = []
    start = 0
    for term in spec.structure[1:]:  # the first is the intercept
        for product, width in zip(term.scoped_terms, _widths(term), strict=True):
            keys = []
            for scoped in product.factors:
                label = scoped.factor.expr
                if label not in factors:
                    factors[label] = _convert_factor(scoped.factor.factor, spec, columns)
                keys.append((list(factors).index(label), scoped.reduced))
            span = {"start": start, "stop": start + width}
            products.append({"factors": keys, "scale": product.scale} | span)
            start += width
    levels = {}
    for label, factor in factors.items():
        read = factor["reads"].get(factor["code"])
        if read and label.startswith("C("):
            levels[read["variable"]] = factor["levels"]
    return {"factors": list(factors.values()), "products": products, "levels": levels}


def _widths(term: Any) -> list[int]:
    """The number of columns in each of a term's products. Only their names tell."""
    patterns = [
        ":".join(re.escape(scoped.factor.expr) + r"(\[.*\])?" for scoped in product.factors)
        for product in term.scoped_terms
    ]
    # a[x]:b[y] also matches the pattern of a alone, so the longest pattern has the first claim.
    longest_first = sorted(patterns, key=len, reverse=True)
    counts = Counter(
        next(pattern for pattern in longest_first if re.fullmatch(pattern, name, re.DOTALL))
        for name in term.columns
    )
    return [counts[pattern] for pattern in patterns]


def _convert_factor(factor: Any, spec: Any, columns: dict[Any, Plain]) -> Plain:
    code = _Code(factor, spec.transform_state, columns)
    tree = code.tree
    kind, encoding = spec.encoder_state[factor.expr]
    stored: Plain = {
        "label": factor.expr,
        "code": ast.unparse(tree),
        "reads": code.reads,
        "transform_states": code.states,
        "levels": (),
    }
    if kind.value != "categorical":
        return stored
    if _calls(tree, "hashed"):
        n_levels, contrasts = _hashing_arguments(tree)
        stored["code"] = _HASHED.format(values=ast.unparse(tree.args[0]), n_levels=n_levels)
        return stored | _codings(list(range(n_levels)), contrasts)
    levels = list(encoding["categories"])
    if _calls(tree, "C") and tree.args and isinstance(tree.args[0], ast.Name):
        stored["code"] = tree.args[0].id  # the variable itself gives the labels
        if all(isinstance(level, float) and level.is_integer() for level in levels):
            levels = [int(level) for level in levels]
    contrasts = encoding["contrasts"].contrasts if "contrasts" in encoding else None
    return stored | _codings(levels, contrasts)


class _Code(ast.NodeTransformer):
    """A factor's expression, rewritten to read its variables and its transforms' states.

    Attributes:
        tree: The new expression.
        reads: By its name in the code, each variable and what its numbers stand for.
        states: The knots or means of each transform that the code calls.
    """

    def __init__(self, factor: Any, spec_states: Plain, columns: dict[Any, Plain]) -> None:
        self._spec_states = spec_states
        self._columns = columns
        self._aliases: dict[str, str] = {}  # for the names in backticks
        self.reads: Plain = {}
        self.states: dict[int, Any] = {}
        self.tree: Any
        if factor.eval_method.value == "lookup":
            self.tree = self._read(factor.expr)
        else:
            text = sanitize_variable_names(factor.expr, {}, self._aliases)
            self.tree = self.visit(ast.parse(text, mode="eval").body)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = self._aliases.get(node.id, node.id)
        return self._read(name) if name in self._columns else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if _calls(node, "Q"):
            return self._read(ast.literal_eval(node.args[0]))
        # formulaic keys a state by the call's text, with its double quotes escaped.
        key = ast.unparse(node).replace('"', r'\\"')
        self.generic_visit(node)
        if key in self._spec_states:
            number = len(self.states)
            self.states[number] = self._spec_states[key]
            state = ast.Name(f"__transform_states__[{number}]")
            node.keywords.append(ast.keyword("_state", state))
        return node

    def _read(self, name: Any) -> ast.Name:
        """0.2.0 gave code a Categorical for a factor, and floats for any other column."""
        alias = f"_column_{list(self._columns).index(name)}_"
        levels = self._columns[name]["levels"]
        meanings = None
        if levels is not None:
            codes = np.arange(len(levels))
            meanings = {"codes": codes, "categories": list(levels), "is_ordered": False}
        self.reads[alias] = {"variable": name, "meanings": meanings}
        return ast.Name(alias)


def _calls(tree: ast.expr, function: str) -> bool:
    return isinstance(tree, ast.Call) and ast.unparse(tree.func) == function


def _hashing_arguments(call: ast.Call) -> tuple[int, Any]:
    """The number of levels and the contrasts that a call of `hashed` asks for."""

    def arguments(levels: int, contrasts: Any = None, **others: Any) -> tuple[int, Any]:
        return levels, contrasts

    without_data = ast.Call(call.func, call.args[1:], call.keywords)
    return eval(ast.unparse(without_data), TRANSFORMS | {"hashed": arguments})


def _codings(levels: list[Any], contrasts: Any) -> Plain:
    """A factor's levels, and the row of the model's columns that stands for each."""
    if contrasts is None:
        contrasts = TreatmentContrasts
    if isinstance(contrasts, type):
        contrasts = contrasts()
    if not isinstance(contrasts, Contrasts):
        contrasts = CustomContrasts(contrasts)
    full = np.asarray(contrasts.get_coding_matrix(levels, False), float)
    reduced = np.asarray(contrasts.get_coding_matrix(levels, True), float)
    return {
        "levels": tuple(levels),
        "reference": int(reduced.any(axis=1).argmin()),
        "full_coding": _without_zeros(full),
        "reduced_coding": _without_zeros(reduced),
    }


def _without_zeros(matrix: Any) -> Plain:
    """Each row's nonzero values and their columns, padded to the longest such row."""
    longest = np.count_nonzero(matrix, axis=1).max(initial=0)
    columns = np.argsort(matrix == 0, axis=1, kind="stable")[:, :longest].copy()
    values = np.take_along_axis(matrix, columns, axis=1)
    return {"values": values, "columns": columns, "width": matrix.shape[1]}
