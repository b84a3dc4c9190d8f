"""The mathematics of `reference`, under the same names, on the kernels that `fit` uses.

X already has its column of ones, y holds 0..K-1, and theta is (K, columns of X).
"""

from typing import Any

import numpy as np

from ..core import softmax
from ..core.blocks import ROWS
from ..data.basis import Basis
from ..data.batches import batches
from ..data.passes import padded, row_work, zeros
from ..data.rows import Rows
from ..data.scoring import predict
from ..data.targets import Targets
from ..inputs.arguments import (
    as_floats,
    flag,
    integer,
    is_sparse,
    number,
    require_length,
    require_same_index,
)
from ..inputs.arrays import as_matrix, require_finite
from ..types import Array, Matrix

_WORK_BETWEEN_INTERRUPTS = 2e8
_TINY_WORK = 3e5  # a larger step is quicker by the tiled pass, called from Python


def h_theta(theta: Any, x: Any) -> Array:
    """The probability of each class: (K,) for one row, (m, K) for a matrix.

    Args:
        theta: (K, n) coefficients: a row for each class.
        x: One row of n values, or an (m, n) matrix.
    """
    x = x if is_sparse(x) else as_floats("x", x)
    is_row = x.ndim == 1
    X = as_matrix(x[None] if is_row else x, "x")
    result = predict(X, _read_theta(theta, X), softmax.PROBABILITIES)
    if result is None:
        raise _overflow(X)
    return result[0] if is_row else result


def cost(theta: Any, X: Any, y: Any) -> float:
    """The mean cross-entropy.

    Args:
        theta: (K, n) coefficients: a row for each class.
        X: (m, n) rows, with their column of ones if there is an intercept.
        y: Each row's class, from 0 to K - 1.
    """
    return _cost_gradient(*_read(theta, X, y))[0]


def gradient(theta: Any, X: Any, y: Any) -> Array:
    """The gradient of `cost`, shaped like `theta`. `X` and `y` are as in `cost`."""
    return _cost_gradient(*_read(theta, X, y))[1].T.copy()


def gradient_descent(
    X: Any,
    y: Any,
    n_classes: int,
    alpha: float = 1e-4,
    iters: int = 500,
    *,
    theta: Any = None,
    classwise: bool = True,
) -> Array:
    """Take `iters` steps of size `alpha` from `theta`, or from zero, and return the new theta.

    Args:
        X: (m, n) rows, with their column of ones if there is an intercept.
        y: Each row's class, from 0 to K - 1.
        n_classes: K, the number of classes.
        alpha: The learning rate.
        iters: The number of steps.
        theta: (K, n) coefficients to start from. They are not changed.
        classwise: Class 0 takes all its steps, then class 1, and so on. Otherwise all the classes
            step together.
    """
    K, iters = integer("n_classes", n_classes, 2), integer("iters", iters, 0)
    alpha, classwise = number("alpha", alpha), flag("classwise", classwise)
    theta, rows = _read(np.zeros((K, as_matrix(X).shape[1])) if theta is None else theta, X, y)
    if theta.shape[1] != K:
        raise ValueError(f"theta has {theta.shape[1]} rows, but n_classes is {K}. They must match.")
    require_finite(rows.X)
    work = len(rows.weights) * row_work(rows.X, K)
    for moving in range(K) if classwise else [slice(None)]:
        rates = np.zeros(K)
        rates[moving] = alpha
        for start, stop in batches(iters, _WORK_BETWEEN_INTERRUPTS / (work + 1e4)):
            if work < _TINY_WORK and isinstance(rows.X, np.ndarray):
                _descend_compiled(theta, rows, rates, stop - start)
            else:
                for _ in range(start, stop):
                    theta -= rates * _cost_gradient(theta, rows)[1]
    if not np.isfinite(theta).all():
        raise ValueError("The descent overflowed. Lower alpha, or scale the columns of X.")
    return theta.T.copy()


def _descend_compiled(theta: Array, rows: Rows, rates: Array, steps: int) -> None:
    """Many steps in one call: on little data, a step is quicker than a call from Python."""
    passes, n = rows.passes(Basis.plain(len(theta), False)), len(rows.weights)
    columns = zeros(len(theta), n + -n % ROWS, np.float64)
    columns[:, :n] = rows.X.T
    sums = np.empty((1, padded(theta.size, np.float64)))
    passes.run(softmax.descend, theta, sums, columns, rates / n, steps, rows=(0, n))


def _cost_gradient(theta: Array, rows: Rows) -> tuple[float, Array]:
    n = len(rows.weights)
    is_narrow = isinstance(rows.X, np.ndarray) and rows.X.dtype == np.float32
    for dtype in (np.float32, np.float64) if is_narrow else (np.float64,):  # float32 can overflow
        with np.errstate(over="ignore", invalid="ignore"):
            loss, total = rows.loss_gradient(Basis.plain(len(theta), False, dtype), theta)
        if np.isfinite(loss) and np.isfinite(total).all():
            return loss / n, total.astype(float) / n
    raise _overflow(rows.X)


def _overflow(X: Matrix) -> ValueError:
    require_finite(X)
    return ValueError("The scores theta @ x overflow. Scale down theta or the columns of X.")


def _read_theta(theta: Any, X: Matrix) -> Array:
    """A copy in the kernels' layout, (columns, K)."""
    theta = as_floats("theta", theta)
    if theta.ndim != 2 or len(theta) < 2 or theta.shape[1] != X.shape[1]:
        raise ValueError(
            f"theta must have a row for each class (at least 2) and a column for each of X's "
            f"{X.shape[1]}, counting the ones column, but its shape is {theta.shape}."
        )
    if not np.isfinite(theta).all():
        raise ValueError("theta holds NaN or infinity. Every value must be finite.")
    return np.array(theta.T, dtype=float, order="C")


def _read(theta: Any, X: Any, y: Any) -> tuple[Array, Rows]:
    require_same_index(X=X, y=y)
    X, labels = as_matrix(X), as_floats("y", y).astype(float, order="C")
    theta, n = _read_theta(theta, X), X.shape[0]
    if n == 0:
        raise ValueError("X has no rows, so there is no mean to take.")
    require_length("y", labels, n)
    is_valid = (labels >= 0) & (labels < theta.shape[1]) & (labels == np.floor(labels))
    if not is_valid.all():
        row = is_valid.argmin()
        raise ValueError(
            f"y is {labels[row]:g} in row {row}. Labels must be whole numbers from 0 to "
            f"{theta.shape[1] - 1}."
        )
    return theta, Rows(X, Targets.of_labels(labels, theta.shape[1]), np.ones(n))
