"""Softmax regression that reaches the optimum, in any units, fast."""

import sys
from typing import TYPE_CHECKING

from ._internal.errors import ConvergenceWarning, SeparationError, SeparationWarning
from ._internal.fitting.fit import fit
from ._internal.fitting.infer import infer
from ._internal.fitting.path import fit_path
from ._internal.fitting.precompile import precompile
from ._internal.fitting.search.cv import fit_cv
from ._internal.fitting.tutorial import cost, gradient, gradient_descent, h_theta
from ._internal.results.stored.old.names import OldModules
from .model import Model, load
from .paths import CrossValidation, Path

if TYPE_CHECKING:
    from .inference import Inference

__version__ = "0.5.0"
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
    "precompile",
]

# A pickle, a traceback and `help` name a function or class by its module, which must be public.
for _name in set(__all__) - {"Inference"}:
    if "._internal." in globals()[_name].__module__:
        globals()[_name].__module__ = __name__

sys.meta_path.append(OldModules())  # for the private names in the pickles of earlier releases
del OldModules, sys


def __getattr__(name: str) -> type:
    if name != "Inference":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .inference import Inference  # only when asked for, because it loads pandas

    return Inference
