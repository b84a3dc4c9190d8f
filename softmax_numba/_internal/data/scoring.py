"""Scores and probabilities of rows that need no labels."""

import numpy as np

from ..core import softmax
from ..core.softmax import LOG_PROBABILITIES, PROBABILITIES, SCORES
from ..types import Array, Matrix
from .passes import Passes

__all__ = ["LOG_PROBABILITIES", "PROBABILITIES", "SCORES", "predict"]


def predict(X: Matrix, theta: Array, output: int, offset: Array | None = None) -> Array | None:
    """`output` for every row, or None if a score is not finite.

    theta is (columns, K), or has a last row of intercepts. `offset` is as in `Rows`.
    """
    passes = Passes(X, None, theta.shape[1], offset=offset)
    poison, out = np.zeros((passes.threads(), 1)), np.empty((passes.n_rows, theta.shape[1]))
    passes.run(softmax.predict, passes.pad(theta), poison, output, out)
    return None if np.count_nonzero(poison) else out
