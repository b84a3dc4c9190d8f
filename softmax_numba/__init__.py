"""Softmax regression that reaches the optimum, in any units, fast."""

from typing import TYPE_CHECKING

from . import _old_pickles  # noqa: F401
from ._api.cv import CrossValidation, fit_cv
from ._api.fit import fit
from ._api.infer import infer
from ._api.path import Path, fit_path
from ._api.tutorial import cost, gradient, gradient_descent, h_theta
from ._errors import ConvergenceWarning, SeparationError, SeparationWarning
from ._model.model import Model, load

if TYPE_CHECKING:
    from ._inference.result import Inference

__version__ = "0.3.0"
__all__ = [
    "ConvergenceWarning",
    "CrossValidation",
    "Inference",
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


def __getattr__(name: str) -> type:
    if name != "Inference":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._inference.result import Inference  # only when asked for, because it loads pandas

    return Inference
