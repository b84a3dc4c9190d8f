"""The mathematics of `reference`, under the same names, on the kernels that `fit` uses.

X already has its column of ones, y holds 0..K-1, and theta is (K, columns of X).
"""

from typing import Any, NamedTuple

import numpy as np

from ..core import softmax
from ..inputs.arguments import flag, integer, number
from ..inputs.arrays import as_floats, as_matrix, is_sparse, require_finite, require_length
from ..inputs.tables import require_same_index
from ..jit.threads import batches
from ..rows.basis import Basis
from ..rows.passes import Labels, Passes, row_work
from ..types import Array, Matrix

_WORK_BETWEEN_INTERRUPTS = 2e8
_TINY_WORK = 3e5  # a larger step is quicker by the whole pass, called from Python


class _Examples(NamedTuple):
    X: Matrix
    labels: Labels


def h_theta(theta: Any, x: Any) -> Array:
    """The probability of each class: (K,) for one row, (m, K) for a matrix.

    Args:
        theta: (K, n) coefficients: a row for each class.
        x: One row of n values, or an (m, n) matrix.
    """
    x = x if is_sparse(x) else as_floats("x", x)
    is_row = x.ndim == 1
    X = as_matrix(x[None] if is_row else x, "x")
    theta = _read_theta(theta, X)
    passes = Passes(X, Basis.plain(len(theta), False), theta.shape[1])
    result = passes.probabilities(theta, 0, X.shape[0])
    if np.isnan(result).any():
        raise _overflow(X)
    return result[0] if is_row else result


def cost(theta: Any, X: Any, y: Any) -> float:
    """The mean cross-entropy.

    Args:
        theta: (K, n) coefficients: a row for each class.
        X: (m, n) rows, with their column of ones if there is an intercept.
        y: Each row's class, from 0 to K - 1.
    """
    theta, examples = _read(theta, X, y)
    value, _ = _cost_gradient(theta, examples)
    return value


def gradient(theta: Any, X: Any, y: Any) -> Array:
    """The gradient of `cost`, shaped like `theta`. `X` and `y` are as in `cost`."""
    theta, examples = _read(theta, X, y)
    _, slopes = _cost_gradient(theta, examples)
    return slopes.T.copy()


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
    K = integer("n_classes", n_classes, 2)
    iters = integer("iters", iters, 0)
    alpha = number("alpha", alpha)
    classwise = flag("classwise", classwise)
    if theta is None:
        theta = np.zeros((K, as_matrix(X).shape[1]))
    theta, examples = _read(theta, X, y)
    if theta.shape[1] != K:
        raise ValueError(f"theta has {theta.shape[1]} rows, but n_classes is {K}. They must match.")
    require_finite(examples.X)
    step_work = examples.X.shape[0] * row_work(examples.X, K)
    is_tiny = step_work < _TINY_WORK and isinstance(examples.X, np.ndarray)
    for moving in range(K) if classwise else [slice(None)]:
        rates = np.zeros(K)
        rates[moving] = alpha
        if is_tiny:
            for start, stop in batches(iters, _WORK_BETWEEN_INTERRUPTS / (step_work + 1e4)):
                _descend_compiled(theta, examples, rates, stop - start)
        else:
            for _ in range(iters):
                _, slopes = _cost_gradient(theta, examples)
                theta -= rates * slopes
    if not np.isfinite(theta).all():
        raise ValueError("The descent overflowed. Lower alpha, or scale the columns of X.")
    return theta.T.copy()


def _passes(examples: _Examples, theta: Array, precision: type) -> Passes:
    """Return passes that score even two classes apart, so as to refuse what the reference does."""
    n_terms, K = theta.shape
    return Passes(examples.X, Basis.plain(n_terms, False, precision), K, labels=examples.labels)


def _descend_compiled(theta: Array, examples: _Examples, rates: Array, n_steps: int) -> None:
    """Take many steps in one call: on little data, a step is quicker than a call from Python."""
    n_rows = len(examples.X)
    passes = _passes(examples, theta, np.float64)
    blocks = passes.by_term(n_rows)
    by_class = passes.arrange(theta)
    task = passes.task(blocks, 0, n_rows)
    slopes = np.empty_like(by_class)
    softmax.gradient_descent(blocks.X, task, by_class, rates / n_rows, n_steps, slopes)
    theta[:] = by_class.T[: len(theta)]


def _cost_gradient(theta: Array, examples: _Examples) -> tuple[float, Array]:
    """Return both means. If float32 overflows, float64 is tried."""
    X = examples.X
    is_float32 = isinstance(X, np.ndarray) and X.dtype == np.float32
    for precision in (np.float32, np.float64) if is_float32 else (np.float64,):
        with np.errstate(over="ignore", invalid="ignore"):
            loss, total = _passes(examples, theta, precision).loss_gradient(theta)
        if np.isfinite(loss) and np.isfinite(total).all():
            return loss / X.shape[0], total.astype(float) / X.shape[0]
    raise _overflow(X)


def _overflow(X: Matrix) -> ValueError:
    require_finite(X)
    return ValueError("The scores theta @ x overflow. Scale down theta or the columns of X.")


def _read_theta(theta: Any, X: Matrix) -> Array:
    """Return a copy of theta in the kernels' layout, (columns, K)."""
    theta = as_floats("theta", theta)
    if theta.ndim != 2 or len(theta) < 2 or theta.shape[1] != X.shape[1]:
        raise ValueError(
            f"theta must have a row for each class (at least 2) and a column for each of X's "
            f"{X.shape[1]}, counting the ones column, but its shape is {theta.shape}."
        )
    if not np.isfinite(theta).all():
        raise ValueError("theta holds NaN or infinity. Every value must be finite.")
    return np.array(theta.T, dtype=float, order="C")


def _read(theta: Any, X: Any, y: Any) -> tuple[Array, _Examples]:
    require_same_index(X=X, y=y)
    X = as_matrix(X)
    labels = as_floats("y", y).astype(float, order="C")
    theta = _read_theta(theta, X)
    n = X.shape[0]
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
    return theta, _Examples(X, Labels(targets=labels[None], weights=np.ones(n)))
