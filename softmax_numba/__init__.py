"""Softmax regression that reaches the optimum, in any units, fast."""

from ._api.cv import CrossValidation, fit_cv
from ._api.fit import fit
from ._api.infer import infer
from ._api.path import Path, fit_path
from ._api.tutorial import cost, gradient, gradient_descent, h_theta
from ._errors import ConvergenceWarning, SeparationError, SeparationWarning
from ._model.model import Model, load

__version__ = "0.1.0"
__all__ = [
    "ConvergenceWarning",
    "CrossValidation",
    "Model",
    "Path",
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
