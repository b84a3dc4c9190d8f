"""The objective that judges every solver: in float64, with no code from the library."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from .sources import Dataset

TARGET = 1e-6  # the relative gap that counts as the same answer


def objective(
    data: Dataset,
    coef: Any,
    intercept: Any,
    penalty: float = 1.0,
    l1_ratio: float = 0.0,
    grouped: bool = False,
) -> float:
    """Return the summed log-loss plus the elastic net. `coef` has a row for each class."""
    X, y = data
    coef = np.asarray(coef, float)
    scores = X @ coef.T + np.ravel(intercept)
    loss = np.sum(logsumexp(scores, axis=1) - scores[np.arange(len(y)), y])
    lasso = np.linalg.norm(coef, axis=0).sum() if grouped else np.abs(coef).sum()
    ridge = np.sum(coef**2) / 2
    return float(loss + penalty * (l1_ratio * lasso + (1 - l1_ratio) * ridge))
