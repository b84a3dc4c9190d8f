"""Softmax regression as plain loops, to be read beside the formulas. It is slow on purpose."""

from .iris import IRIS_CLASSES, IRIS_FILE, load_iris
from .softmax import cost, gradient, gradient_descent, h_theta, indicator, phi

__all__ = [
    "IRIS_CLASSES",
    "IRIS_FILE",
    "cost",
    "gradient",
    "gradient_descent",
    "h_theta",
    "indicator",
    "load_iris",
    "phi",
]
