"""Softmax regression that reaches the optimum, in any units, fast."""

from ._cv import fit_cv
from ._errors import ConvergenceWarning, SeparationError, SeparationWarning
from ._fit import fit
from ._infer import infer
from ._model import Model, load
from ._path import fit_path
from ._tutorial import cost, gradient, gradient_descent, h_theta

__all__ = [
    "ConvergenceWarning",
    "Model",
    "SeparationError",
    "SeparationWarning",
    "cost",
    "fit",
    "fit_cv",
    "fit_path",
    "gradient",
    "gradient_descent",
    "h_theta",
    "infer",
    "load",
]
