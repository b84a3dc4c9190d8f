"""Arithmetic in a formula's code, where whole numbers stay whole but never overflow.

`code.astype(str)` and `flags & 4` need integers. Yet in NumPy `year**6` would wrap around,
`count**-1` would fail and `True + True` would be True. So each operation is done on floats, and
the integers' own result is kept only where it is the same.
"""

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.USub: "neg",
}
_SERIES_METHODS = {prefix + name for name in _OPERATORS.values() for prefix in ("", "r")}
_SERIES_METHODS |= {"multiply", "subtract"}


def _safely(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call a function on floats, or on the arguments as they are if that does no harm."""
    try:
        on_floats = function(*map(_as_floats, args), **options)
    except TypeError:  # it works on bits or conditions, as np.invert and np.select do
        return function(*args, **options)
    if not _is_array(on_floats) or not _has_integers(args):
        return on_floats
    is_text = not _is_array(on_floats, "biuf")
    is_whole = _is_array(on_floats, "f") and not np.any(on_floats % 1 > 0)
    if not (is_text or is_whole):
        return on_floats
    try:
        on_integers = function(*args, **options)
    except (ValueError, TypeError, OverflowError):
        return on_floats
    is_same = is_whole and _is_array(on_integers, "iu") and np.array_equal(on_integers, on_floats)
    return on_integers if is_text or is_same else on_floats


def _is_array(value: Any, kinds: str | None = None) -> bool:
    """`kinds` are the letters of NumPy's dtype.kind to accept."""
    is_array = isinstance(value, np.ndarray | pd.Series)
    return is_array and (kinds is None or value.dtype.kind in kinds)


def _has_integers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_integers, value))
    return _is_array(value, "iu")


def _as_floats(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_as_floats, value))
    return value.astype(float) if _is_array(value, "biu") else value


# What the rewritten code calls. Pickles hold that code, so these names must stay.
HELPERS = {
    "__safely__": _safely,
    "__operator__": operator,
    "__series__": pd.Series,
    "__exp10__": lambda x: 10.0**x,  # formulaic's exp10 is x ** 10
}


class SafeArithmetic(ast.NodeTransformer):
    """Rewrites code so that `_safely` does its operators and its calls of these functions."""

    def __init__(self, functions: set[str]) -> None:
        self._functions = functions | {"__exp10__"}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name("__exp10__") if node.id == "exp10" else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return _operation(node, node.op, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _operation(node, node.op, node.operand)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        name = ast.unparse(node.func)
        if name.startswith("np.") or name in self._functions:
            return ast.Call(ast.Name("__safely__"), [node.func, *node.args], node.keywords)
        if isinstance(node.func, ast.Attribute) and node.func.attr in _SERIES_METHODS:
            method = ast.Attribute(ast.Name("__series__"), node.func.attr)
            arguments = [method, node.func.value, *node.args]
            return ast.Call(ast.Name("__safely__"), arguments, node.keywords)
        return node


def _operation(node: ast.expr, kind: ast.AST, *operands: ast.expr) -> ast.expr:
    if type(kind) not in _OPERATORS:
        return node
    function = ast.Attribute(ast.Name("__operator__"), _OPERATORS[type(kind)])
    return ast.Call(ast.Name("__safely__"), [function, *operands], [])
