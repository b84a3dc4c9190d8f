"""The columns of an unpenalised model: reference levels left out, and none collinear."""

from typing import NamedTuple

import numpy as np

from .._inputs.arguments import listing
from .._inputs.problem import Problem
from .._inputs.schema import Column, Schema
from .._solver.curvature import MAX_FACTOR_SIZE
from .._solver.objective import Objective
from .._types import Array

_COLLINEAR = 1e-11  # an eigenvalue of the correlation matrix; below it, errors lose their digits


class Design(NamedTuple):
    schema: Schema  # of the resulting model, without unused levels
    features: Array  # the schema's features that are estimated
    sources: Array  # where the same features are in the problem's data
    terms: list[tuple[Column, range]]  # each column, and its positions among the estimated

    @property
    def names(self) -> list[str]:
        names = self.schema.feature_names
        return [names[j] for j in self.features]


def plan_design(problem: Problem) -> Design:
    columns, terms = [], []
    features: list[int] = []
    sources: list[int] = []
    n_features = 0
    for column, span in problem.schema.spans():
        used, skipped = list(span), 0
        if column.levels is not None:
            used, skipped = [j for j in span if problem.summary.mean[j] > 1e-15], 1
            column = column._replace(levels=tuple(column.levels[j - span.start] for j in used))
            if len(used) == 1:
                raise ValueError(
                    f"Column {column.name!r} has one level, so it is collinear with the "
                    "intercept. Drop it."
                )
        columns.append(column)
        terms.append((column, range(len(sources), len(sources) + len(used) - skipped)))
        sources += used[skipped:]
        features += range(n_features + skipped, n_features + len(used))
        n_features += len(used)
    size = (len(sources) + 1) * len(problem.classes)
    if size > MAX_FACTOR_SIZE:
        raise ValueError(
            f"{len(sources) + 1:,} terms by {len(problem.classes):,} classes is {size:,} "
            f"parameters, which would need about {48 * size**2 / 1e9:,.1f} GB of memory. infer "
            f"takes at most {MAX_FACTOR_SIZE:,}. Drop columns, merge levels or classes, or use fit."
        )
    schema = problem.schema if problem.schema.columns is None else Schema.of(columns)
    return Design(schema, np.array(features, np.intp), np.array(sources, np.intp), terms)


def require_independent(objective: Objective, names: list[str]) -> None:
    sizes, axes = np.linalg.eigh(objective.gram() / objective.summary.weight)
    involved = np.linalg.norm(axes[:, sizes < _COLLINEAR], axis=1) > 1e-4
    if involved.any():
        culprits = [name for name, bad in zip([*names, "intercept"], involved, strict=True) if bad]
        raise ValueError(
            f"Collinear terms: {listing(culprits, 20)}. Each is constant or a linear combination "
            "of the others, so their effects cannot be told apart. Drop one, or use fit with a "
            "penalty."
        )
