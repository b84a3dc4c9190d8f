"""A fitted formula, to and from plain data.

What the training rows decided is stored: each factor's code, levels, contrasts, knots and means.
So nothing is parsed or fitted again when a pickle is opened.
"""

from collections import defaultdict
from typing import Any

import pandas as pd

from ...inference.estimated_columns import Term
from ...inference.formula.expansion import FormulaSchema, Multiplicand, Product
from ...inference.formula.factor_code import FactorCode, Input
from ...inference.formula.factors import Contrast, Factor
from ...inference.formula.packed_columns import PackedColumns
from ...inputs.columns import Column
from ...inputs.schema import Schema
from ...types import Plain


def store_formula(schema: Any, variables: Plain) -> Plain:
    """`variables` is the stored schema of the columns that the formula reads."""
    # Several products may share a factor, so they refer to it by its position in one list.
    positions: dict[Factor, int] = {}
    for product in schema.products:
        for factor, _ in product.factors:
            positions.setdefault(factor, len(positions))
    return {
        "feature_names": schema.feature_names,
        "variables": variables,
        "references": schema.references,
        "levels": schema.levels,
        "factors": [_store_factor(factor) for factor in positions],
        "products": [_store_product(product, positions) for product in schema.products],
        "terms": [_store_term(term) for term in schema.terms],
    }


def restore_formula(stored: Plain, variables: Schema) -> FormulaSchema:
    factors = [_restore_factor(factor) for factor in stored["factors"]]
    return FormulaSchema(
        n_features=len(stored["feature_names"]),
        columns=tuple(Column(name) for name in stored["feature_names"]),
        variables=variables,
        references=stored["references"],
        levels=stored["levels"],
        products=[_restore_product(product, factors) for product in stored["products"]],
        terms=[_restore_term(term) for term in stored["terms"]],
    )


def _store_term(term: Term) -> Plain:
    return {"name": term.name, "positions": term.positions, "factors": sorted(term.factors)}


def _restore_term(stored: Plain) -> Term:
    return Term(stored["name"], stored["positions"], frozenset(stored["factors"]))


def _store_product(product: Product, positions: dict[Factor, int]) -> Plain:
    return {
        "factors": [(positions[factor], is_reduced) for factor, is_reduced in product.factors],
        "scale": product.scale,
        "start": product.columns.start,
        "stop": product.columns.stop,
    }


def _restore_product(stored: Plain, factors: list[Factor]) -> Product:
    return Product(
        factors=[
            Multiplicand(factors[position], is_reduced)
            for position, is_reduced in stored["factors"]
        ],
        scale=stored["scale"],
        columns=range(stored["start"], stored["stop"]),
    )


def _store_factor(factor: Factor) -> Plain:
    """Leaves out the names of its columns, which the schema has."""
    stored: Plain = {
        "label": factor.label,
        "code": factor.code.text,
        "reads": {
            alias: {"variable": variable, "meanings": _store_meanings(meanings)}
            for alias, (variable, meanings) in factor.code.inputs.items()
        },
        "transform_states": dict(factor.code.transform_states),
        "levels": factor.levels,
    }
    if factor.contrast is not None:
        stored["reference"] = factor.contrast.reference
        stored["full_coding"] = _store_coding(factor.contrast.full)
        stored["reduced_coding"] = _store_coding(factor.contrast.reduced)
    return stored


def _restore_factor(stored: Plain) -> Factor:
    inputs = {
        alias: Input(read["variable"], _restore_meanings(read["meanings"]))
        for alias, read in stored["reads"].items()
    }
    states = defaultdict(dict, stored["transform_states"])
    code = FactorCode(stored["label"], stored["code"], inputs, states)
    if not stored["levels"]:
        return Factor(code)
    contrast = Contrast(
        reference=stored["reference"],
        full=_restore_coding(stored["full_coding"]),
        reduced=_restore_coding(stored["reduced_coding"]),
    )
    return Factor(code, stored["levels"], contrast)


def _store_coding(coding: PackedColumns) -> Plain:
    return {"values": coding.values, "columns": coding.columns, "width": coding.width}


def _restore_coding(stored: Plain) -> PackedColumns:
    return PackedColumns(values=stored["values"], columns=stored["columns"], width=stored["width"])


def _store_meanings(meanings: Any) -> Any:
    """A Categorical is taken apart, because pandas may keep its text in pyarrow."""
    if not isinstance(meanings, pd.Categorical):
        return meanings
    return {
        "codes": meanings.codes,
        "categories": meanings.categories.tolist(),
        "is_ordered": meanings.ordered,
    }


def _restore_meanings(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    categories = pd.Index(stored["categories"], tupleize_cols=False)
    return pd.Categorical.from_codes(stored["codes"], categories, stored["is_ordered"])
