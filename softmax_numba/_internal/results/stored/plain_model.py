"""A model's state and its columns, to and from the plain data of its pickle and its file."""

from ...inputs.columns import Column
from ...inputs.imputation import ImputingSchema
from ...inputs.schema import Schema
from ...types import Plain
from ..state import State


def store_state(state: State) -> Plain:
    return {
        "theta": state.theta,
        "features": state.features,
        "classes": state.classes,
        "schema": store_schema(state.schema),
        "needs_offset": state.needs_offset,
        "objective": state.objective,
        "converged": state.converged,
        "n_iter": state.n_iter,
        "gap": state.gap,
    }


def restore_state(stored: Plain) -> State:
    return State(
        theta=stored["theta"],
        features=stored["features"],
        classes=stored["classes"],
        schema=restore_schema(stored["schema"]),
        needs_offset=stored["needs_offset"],
        objective=stored["objective"],
        converged=stored["converged"],
        n_iter=stored["n_iter"],
        gap=stored["gap"],
    )


def store_schema(schema: Schema) -> Plain:
    if isinstance(schema, ImputingSchema):
        return store_schema(schema.plain) | {"fills": schema.fills, "flagged": schema.flagged}
    if schema.has_formula:
        from .plain_formula import store_formula  # it loads pandas and formulaic

        variables = store_schema(schema.variables)  # type: ignore[attr-defined]
        return {"formula": store_formula(schema, variables)}
    columns = None
    if schema.columns is not None:
        columns = [_store_column(column) for column in schema.columns]
    return {"n_features": schema.n_features, "columns": columns}


def restore_schema(stored: Plain) -> Schema:
    if "formula" in stored:
        from .plain_formula import restore_formula  # it loads pandas and formulaic

        variables = restore_schema(stored["formula"]["variables"])
        return restore_formula(stored["formula"], variables)
    if stored["columns"] is None:
        schema = Schema(stored["n_features"])
    else:
        schema = Schema.of([_restore_column(column) for column in stored["columns"]])
    if "fills" in stored:
        return ImputingSchema.around(schema, stored["fills"], stored["flagged"])
    return schema


def _store_column(column: Column) -> Plain:
    return {"name": column.name, "levels": column.levels, "is_boolean": column.is_boolean}


def _restore_column(stored: Plain) -> Column:
    return Column(name=stored["name"], levels=stored["levels"], is_boolean=stored["is_boolean"])
