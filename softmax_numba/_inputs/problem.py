"""X, y and weights, checked and ready to fit."""

from typing import NamedTuple

import numpy as np

from .._data.rows import Data, Rows
from .._data.summary import Summary, merge, summarise
from .._errors import require_memory
from .._types import Array
from .arrays import require_finite
from .labels import Labels
from .schema import Schema

_BYTES_PER_PARAMETER = 200  # theta, gradients, history and curvature together


class Problem(NamedTuple):
    data: Data
    summary: Summary
    schema: Schema
    classes: Array


def subproblem(problem: Problem, positions: Array) -> tuple[Problem, Array]:
    """An in-memory problem on some of its rows, and which of its classes they still hold."""
    assert isinstance(problem.data, Rows)
    rows = problem.data.take(positions)
    labels = Labels(np.arange(len(problem.classes)), rows.targets, rows.weights)
    present = np.flatnonzero(labels.totals())
    if 1 < len(present) < len(problem.classes):
        offset = None if rows.offset is None else rows.offset.take(present, axis=1)
        rows = Rows(rows.X, *labels.encode(present, np.ones(len(present))), offset=offset)
        problem = problem._replace(classes=problem.classes[present])
    return pose(rows, problem.schema, problem.classes), present


def pose(data: Data, schema: Schema, classes: Array) -> Problem:
    require_memory(
        _BYTES_PER_PARAMETER * schema.n_features * len(classes),
        f"A model of {schema.n_features:,} features by {len(classes):,} classes",
        "Check that y holds classes and that no text column is an identifier.",
    )
    summary = data.total(summarise, len(classes), combine=merge)
    if not np.isfinite(summary.spread).all():
        names = schema.given_names
        data.total(_require_finite, names)
        column = int(np.isfinite(summary.spread).argmin())
        raise ValueError(
            f"Column {repr(names[column]) if names else column} of X has values, or weights, too "
            "large or too small to square (beyond about 1e140 or 1e-140). Rescale it."
        )
    return Problem(data, summary, schema, classes)


def _require_finite(rows: Rows, names: list[str] | None) -> int:
    require_finite(rows.X, names, rows.first_row)
    return 0
