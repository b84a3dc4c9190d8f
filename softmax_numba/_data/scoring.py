"""Scores and probabilities of rows that need no labels."""

import numpy as np

from .._core.softmax import LOG_PROBABILITIES, PROBABILITIES, SCORES
from .._types import Array, Matrix
from . import basis

__all__ = ["LOG_PROBABILITIES", "PROBABILITIES", "SCORES", "predict"]


def predict(X: Matrix, theta: Array, output: int, offset: Array | None = None) -> Array | None:
    """`output` for every row, or None if a score is not finite.

    theta is (columns, K), or has a last row of intercepts. `offset` is as in `Rows`.
    """
    plain = basis.Basis.plain(X.shape[1], len(theta) > X.shape[1])
    if offset is None:
        return basis.predict(X, plain, theta, output)
    scores = basis.predict(X, plain, theta, SCORES)
    return None if scores is None else predict(scores + offset, np.eye(theta.shape[1]), output)
