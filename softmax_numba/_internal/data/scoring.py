"""Scores and probabilities of rows that need no labels."""

import numpy as np

from ..core.predictions import LOG_PROBABILITIES, PROBABILITIES, SCORES, write_predictions
from ..types import Array, Matrix
from .basis import Basis
from .passes import Passes
from .rows import Rows

__all__ = ["LOG_PROBABILITIES", "PROBABILITIES", "SCORES", "predict"]


def predict(X: Matrix, theta: Array, output: int, offset: Array | None = None) -> Array | None:
    """Return `output` for every row, or None if a score is not finite.

    theta is (columns, K), or has a last row of intercepts. `offset` is as in `Rows`.
    """
    passes = Passes(X, None, theta.shape[1], offset=offset)
    nan_unless_finite = np.zeros((passes.threads(), 1))
    out = np.empty((passes.n_rows, theta.shape[1]))
    passes.run(write_predictions, passes.pad(theta), nan_unless_finite, output, 0, out)
    return None if np.isnan(nan_unless_finite).any() else out


def probabilities_of_terms(rows: Rows, basis: Basis, theta: Array, run: slice) -> Array:
    """Return the probabilities of a run of the rows, for the theta of a basis."""
    passes = rows.passes(basis)
    out = np.empty((run.stop - run.start, theta.shape[1]))
    unused: Array = np.zeros((1, 1), basis.precision)
    theta = passes.pad(theta)
    first = run.start
    passes.run_rows(write_predictions, first, run.stop, theta, unused, PROBABILITIES, first, out)
    return out
