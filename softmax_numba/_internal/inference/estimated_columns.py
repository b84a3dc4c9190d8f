"""The columns of an unpenalised model: reference levels and unused levels are left out."""

from typing import Any, NamedTuple

import numpy as np

from ..inputs.columns import Column
from ..inputs.problem import Problem
from ..inputs.schema import Schema
from ..solver.tuning import MAX_FACTOR_SIZE
from ..types import Array

_LEAST_SHARE = 1e-15  # of the weight; a level with less is unused
_BYTES_PER_PAIR = 48  # of parameters: six matrices as large as the covariance


class Term(NamedTuple):
    """What is tested as a whole: a column of X, or a term of a formula."""

    name: str
    positions: list[int]  # among the estimated columns
    factors: frozenset[str] = frozenset()  # what a formula's term is the product of

    def contains(self, other: "Term") -> bool:
        """Return whether this is an interaction of `other` with something more."""
        return self.factors > other.factors


class EstimatedColumns(NamedTuple):
    schema: Schema  # of the resulting model, without unused levels
    features: Array  # the schema's features that are estimated
    sources: Array  # where the same features are in the problem's data
    spans: list[tuple[Column, range]]  # each column of X, and its positions among the estimated

    @property
    def names(self) -> list[str]:
        names = self.schema.feature_names
        return [names[j] for j in self.features]

    @property
    def terms(self) -> list[Term]:
        columns = [Term(str(column.name), list(span)) for column, span in self.spans]
        return getattr(self.schema, "terms", columns)  # a formula has its own

    def as_given(self, terms: list[Term]) -> list[Any]:
        """Return the terms' names as a formula or X has them, ready to paste into X.drop."""
        names = [term.name for term in terms]
        if self.schema.has_formula:
            return names
        return [column.name for column, _ in self.spans if str(column.name) in names]


def choose_columns(problem: Problem) -> EstimatedColumns:
    """Estimate every number, and each factor's used levels after its first."""
    spans = []
    features: list[int] = []
    sources: list[int] = []
    n_features = 0
    for column, span in problem.schema.spans():
        used = list(span)
        estimated = used
        if column.levels is not None:
            used = [j for j in span if problem.summary.mean[j] > _LEAST_SHARE]
            column = column._replace(levels=tuple(column.levels[j - span.start] for j in used))
            estimated = used[1:]
        n_features += len(used)
        spans.append((column, range(len(sources), len(sources) + len(estimated))))
        sources += estimated
        features += range(n_features - len(estimated), n_features)
    _require_small_table(spans, len(problem.classes))
    schema = problem.schema
    if n_features < schema.n_features:
        schema = Schema.of([column for column, _ in spans])
    return EstimatedColumns(schema, np.array(features, np.intp), np.array(sources, np.intp), spans)


def _require_small_table(spans: list[tuple[Column, range]], n_classes: int) -> None:
    """Name the widest factors, if dropping those would be enough."""
    n_terms = 1 + sum(len(span) for _, span in spans)
    factors = sorted((column for column, _ in spans if column.levels), key=lambda c: c.width)
    n_left = n_terms
    widest = []
    while factors and n_left * n_classes > MAX_FACTOR_SIZE:
        column = factors.pop()
        widest.append(column.name)
        n_left -= column.width - 1
    hint = ""
    if n_left * n_classes <= MAX_FACTOR_SIZE:
        hint = f" It would be within the limit without the factors that have most levels: {widest}."
    require_small(n_terms, n_classes, hint)


def require_small(n_terms: int, n_classes: int, hint: str = "") -> None:
    size = n_terms * n_classes
    if size > MAX_FACTOR_SIZE:
        raise ValueError(
            f"{n_terms:,} terms by {n_classes:,} classes is {size:,} parameters, which would need "
            f"about {_BYTES_PER_PAIR * size**2 / 1e9:,.1f} GB of memory. infer takes at most "
            f"{MAX_FACTOR_SIZE:,}. Drop columns, merge levels or classes, or use fit.{hint}"
        )
