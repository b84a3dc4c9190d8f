"""The tutorial's algorithm, one sample at a time.

There are m rows and K classes. Each row x ends in a 1, each label is one of 0..K-1, and theta
has a row for each class. Arguments may be lists or NumPy arrays.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def indicator(a: Any, b: Any) -> int:
    """1{a = b}"""
    return 1 if a == b else 0


def _scores(theta: Any, x: Any) -> list[float]:
    """theta_j . x for each class j, less the largest.

    Subtracting one number from every score changes no probability, and exp cannot overflow.
    """
    scores = []
    for theta_j in theta:
        score = 0.0
        for weight, value in zip(theta_j, x, strict=True):
            score += float(weight) * float(value)
        if not math.isfinite(score):
            raise ValueError("A score is not finite. Check theta and x for NaN or infinity.")
        scores.append(score)
    largest = max(scores)
    return [score - largest for score in scores]


def phi(i: int, theta: Any, x: Any) -> float:
    """The probability of class i: exp(theta_i . x) / sum_j exp(theta_j . x)"""
    scores = _scores(theta, x)
    denominator = 0.0
    for score in scores:
        denominator += math.exp(score)
    return math.exp(scores[i]) / denominator


def _log_phi(i: int, theta: Any, x: Any) -> float:
    """log phi, written so that it stays finite where phi rounds to zero."""
    scores = _scores(theta, x)
    return scores[i] - math.log(sum(math.exp(score) for score in scores))


def h_theta(theta: Any, x: Any) -> NDArray[np.float64]:
    """The K probabilities of one row. The prediction is the class with the largest."""
    return np.array([phi(i, theta, x) for i in range(len(theta))])


def cost(theta: Any, X: Any, y: Any) -> float:
    """J = -(1/m) sum_i sum_k 1{y_i = k} log phi(k, theta, x_i)"""
    _check(theta, X, y)
    total = 0.0
    for x, label in zip(X, y, strict=True):
        for k in range(len(theta)):
            total -= indicator(label, k) * _log_phi(k, theta, x)
    return total / len(X)


def _class_gradient(j: int, theta: Any, X: Any, y: Any) -> list[float]:
    """dJ/dtheta_j = -(1/m) sum_i x_i (1{y_i = j} - phi(j, theta, x_i))"""
    total = [0.0] * len(theta[j])
    for x, label in zip(X, y, strict=True):
        error = indicator(label, j) - phi(j, theta, x)
        for column, value in enumerate(x):
            total[column] -= float(value) * error
    return [value / len(X) for value in total]


def gradient(theta: Any, X: Any, y: Any) -> NDArray[np.float64]:
    """The derivative of `cost`, shaped like theta."""
    _check(theta, X, y)
    return np.array([_class_gradient(j, theta, X, y) for j in range(len(theta))])


def gradient_descent(
    X: Any,
    y: Any,
    n_classes: int,
    alpha: float = 1e-4,
    iters: int = 500,
    *,
    theta: Any = None,
    classwise: bool = True,
) -> NDArray[np.float64]:
    """Repeat theta_j -= alpha * dJ/dtheta_j, from `theta` or from zero.

    With `classwise`, as in the tutorial, class 0 takes all its steps, then class 1, and so on.
    Otherwise every class moves at every step.
    """
    X = np.asarray(X, dtype=float).tolist()
    if theta is None:
        theta = np.zeros((n_classes, len(X[0]) if X else 0))
    theta = np.asarray(theta, dtype=float).tolist()
    _check(theta, X, y)
    if len(theta) != n_classes:
        raise ValueError(f"theta has {len(theta)} rows, but n_classes is {n_classes}.")

    classes = list(range(n_classes))
    for moving in [[j] for j in classes] if classwise else [classes]:
        for _ in range(iters):
            slopes = {j: _class_gradient(j, theta, X, y) for j in moving}
            for j in moving:
                for column, slope in enumerate(slopes[j]):
                    theta[j][column] -= alpha * slope
    return np.array(theta)


def _check(theta: Any, X: Any, y: Any) -> None:
    if len(X) == 0 or len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows and y has {len(y)}. They need the same, at least 1.")
    for row, label in enumerate(y):
        if label not in range(len(theta)):
            raise ValueError(f"y is {label} in row {row}. Labels run from 0 to {len(theta) - 1}.")
