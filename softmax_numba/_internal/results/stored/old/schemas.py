"""A model's columns and formula in releases 0.1.0 to 0.3.0, as version 1 stores them."""

import ast
from typing import Any

from ....types import Plain

# formulaic's exp10, which those releases called, raised x to the power of 10.
_OLD_EXP10 = "lambda x: np.power(x, 10)"


def convert_schema(old: Any) -> Plain:
    if isinstance(old, tuple):  # how a model without a formula held it, from 0.2.0
        n_features, columns = old
    elif hasattr(old, "variables"):
        return {"formula": _convert_formula(old)}
    else:
        n_features = old.n_features
        columns = old.columns
    if columns is not None:
        columns = [
            {"name": name, "levels": levels, "is_boolean": is_boolean}
            for name, levels, is_boolean in columns
        ]
    return {"n_features": n_features, "columns": columns}


def _convert_formula(old: Any) -> Plain:
    variables = convert_schema(old.variables)
    if hasattr(old, "spec"):
        from .formulaic_spec import convert_spec

        expansion = convert_spec(old.spec, variables["columns"])
    else:
        expansion = _convert_products(old.products) | {"levels": old.levels}
    for factor in expansion["factors"]:
        if "exp10" not in factor["reads"] and "exp10" in factor["code"]:
            factor["code"] = _with_old_exp10(factor["code"])
    terms = [
        {"name": name, "positions": positions, "factors": sorted(factors)}
        for name, positions, factors in old.terms
    ]
    return expansion | {
        "feature_names": [name for name, _, _ in old.columns],
        "variables": variables,
        "references": old.references,
        "terms": terms,
    }


def _convert_products(old_products: list[Any]) -> Plain:
    """0.3.0's products, and the factors that they share."""
    positions: dict[Any, int] = {}
    products = []
    for old_factors, scale, columns in old_products:
        factors = []
        for factor, is_reduced in old_factors:
            position = positions.setdefault(factor, len(positions))
            factors.append((position, is_reduced))
        span = {"start": columns.start, "stop": columns.stop}
        products.append({"factors": factors, "scale": scale} | span)
    return {"factors": [_convert_factor(factor) for factor in positions], "products": products}


def _convert_factor(old: Any) -> Plain:
    stored: Plain = {
        "label": old.label,
        "code": old._code,
        "reads": {
            alias: {"variable": variable, "meanings": _convert_meanings(meanings)}
            for alias, (variable, meanings) in old._reads.items()
        },
        "transform_states": dict(old._states),
        "levels": old.levels,
    }
    if old.levels:
        stored["reference"] = old.reference
        for key, is_reduced in (("full_coding", False), ("reduced_coding", True)):
            values, columns, width = old._codings[is_reduced]
            stored[key] = {"values": values, "columns": columns, "width": width}
    return stored


def _convert_meanings(old: Any) -> Any:
    if not hasattr(old, "categories"):
        return old
    return {"codes": old.codes, "categories": old.categories.tolist(), "is_ordered": old.ordered}


def _with_old_exp10(code: str) -> str:
    """The coefficients were fitted to the old function's values, so the code must keep it."""

    class Replace(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.parse(_OLD_EXP10, mode="eval").body if node.id == "exp10" else node

    return ast.unparse(Replace().visit(ast.parse(code, mode="eval")))
