"""What the first release's pickles look for, in modules that have since gone."""

import sys
from collections import UserList
from types import ModuleType
from typing import Any, Self

import numpy as np

from ..model import Model
from .api.cv import CrossValidation
from .api.path import Path
from .model.state import State

__all__ = ["CrossValidation", "Path", "State"]
for _name in ("_cv", "_path", "_storage"):
    sys.modules[f"softmax_numba.{_name}"] = sys.modules[__name__]


class _Remains:
    """Stands in for a class that an old `Inference` held. It keeps the fields, in either form."""

    fields: tuple[Any, ...]

    def __new__(cls, *fields: Any) -> Self:
        self = super().__new__(cls)
        self.fields = fields
        return self


# Those that still exist are left alone. Their modules are all imported by now.
for _name, _classes in {
    "_objective": "Objective Point",
    "_penalty": "Penalty",
    "_solvers.minimise": "Solution",
    "_data.matrix": "Basis",
    "_inference.design": "Design",
    "_solver.objective": "Reduced",
    "_solver.driver": "Outcome",
    "_data.curvature": "Entries",
    "_core.hessian": "Layout",
    "_core.dense": "Dense",
    "_core.sparse": "Sparse",
}.items():
    _module = sys.modules.setdefault(f"softmax_numba.{_name}", ModuleType(_name))
    vars(_module).update({name: _Remains for name in _classes.split() if name not in vars(_module)})


class _Models(UserList[Model]):
    """A path's models. Those that were mostly zeros stored the rest, with their flat positions."""

    def __setstate__(self, fields: dict[str, Any]) -> None:
        self.data = []
        for state, places in fields["_stored"]:
            if places is not None:
                rows, classes = np.divmod(places, len(state.classes))
                features = np.union1d(rows, state.schema.n_features)  # the last is the intercept
                theta = np.zeros((len(features), len(state.classes)))
                theta[features.searchsorted(rows), classes] = state.theta
                state = state._replace(theta=theta, features=features[:-1])
            self.data.append(Model(state))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.data,)
