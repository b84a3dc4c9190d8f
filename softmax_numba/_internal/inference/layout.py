"""The columns of an unpenalised model: reference levels and unused levels left out."""

from typing import NamedTuple

import numpy as np

from ..inputs.columns import Column
from ..inputs.problem import Problem
from ..inputs.schema import Schema
from ..solver.tuning import MAX_FACTOR_SIZE
from ..types import Array


class Term(NamedTuple):
    """What is tested as a whole: a column of X, or a term of a formula."""

    name: str
    positions: list[int]  # among the estimated features
    factors: frozenset[str] = frozenset()  # what a formula's term is the product of


class Layout(NamedTuple):
    schema: Schema  # of the resulting model, without unused levels
    features: Array  # the schema's features that are estimated
    sources: Array  # where the same features are in the problem's data
    spans: list[tuple[Column, range]]  # each column, and its positions among the estimated

    @property
    def names(self) -> list[str]:
        names = self.schema.feature_names
        return [names[j] for j in self.features]

    @property
    def terms(self) -> list[Term]:
        columns = [Term(str(column.name), list(span)) for column, span in self.spans]
        return getattr(self.schema, "terms", columns)  # a formula has its own


def plan_layout(problem: Problem) -> Layout:
    spans = []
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
        spans.append((column, range(len(sources), len(sources) + len(used) - skipped)))
        sources += used[skipped:]
        features += range(n_features + skipped, n_features + len(used))
        n_features += len(used)
    require_small(len(sources) + 1, len(problem.classes))
    schema = problem.schema
    if n_features < schema.n_features:
        schema = Schema.of([column for column, _ in spans])
    return Layout(schema, np.array(features, np.intp), np.array(sources, np.intp), spans)


def require_small(n_terms: int, n_classes: int) -> None:
    size = n_terms * n_classes
    if size > MAX_FACTOR_SIZE:
        raise ValueError(
            f"{n_terms:,} terms by {n_classes:,} classes is {size:,} parameters, which would need "
            f"about {48 * size**2 / 1e9:,.1f} GB of memory. infer takes at most "
            f"{MAX_FACTOR_SIZE:,}. Drop columns, merge levels or classes, or use fit."
        )
