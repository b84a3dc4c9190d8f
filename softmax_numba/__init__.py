"""Softmax regression that reaches the optimum, in any units, fast."""

from ._errors import ConvergenceWarning, SeparationError, SeparationWarning
from ._fit import fit
from ._model import Model, load
from ._tutorial import cost, gradient, gradient_descent, h_theta

__all__ = [
    "ConvergenceWarning",
    "Model",
    "SeparationError",
    "SeparationWarning",
    "cost",
    "fit",
    "gradient",
    "gradient_descent",
    "h_theta",
    "load",
]
