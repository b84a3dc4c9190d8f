"""The private names in the pickles of releases 0.1.0 to 0.4.0, and what each resolves to now.

pickle, joblib and skops all find a name by importing its module. Where that module has gone,
`OldModules` makes one, empty but for these names. A live module that still has the name of an old
one is found first, so it must keep them.
"""

from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn, Self

from .results import model_from_tuple, rebuild


class Fields(tuple[Any, ...]):
    """What is left of a named tuple: its values, in order."""

    def __new__(cls, *values: Any) -> Self:
        return super().__new__(cls, values)


class Attributes:
    """What is left of any other object: its attributes."""


class DaskRows:
    """Stands in for the rows of an `Inference` on Dask data, to say why they cannot be opened."""

    def __new__(cls) -> NoReturn:
        raise ValueError(
            "This Inference was fitted on Dask data by an earlier release of softmax-numba. It "
            "holds a task graph that only that release can run. Open it there, or fit it again."
        )


def build_model(state: tuple[Any, ...]) -> Any:
    """Release 0.1.0 pickled a model as a call of its class, with its state."""
    return rebuild("Model", model_from_tuple(state))


# By module, under softmax_numba.
_STAND_INS: dict[str, dict[str, Any]] = {
    "_core.dense": {"Dense": Fields},
    "_core.hessian": {"Layout": Fields},
    "_core.sparse": {"Sparse": Fields},
    "_data.basis": {"Basis": Fields},
    "_data.cluster": {"PartitionedRows": DaskRows},
    "_data.curvature": {"Entries": Fields},
    "_data.matrix": {"Basis": Fields},
    "_data.partitioned": {"PartitionedRows": DaskRows},
    "_data.passes": {"Passes": Attributes},
    "_data.rows": {"Rows": Attributes},
    "_data.summary": {"Summary": Fields},
    "_data.targets": {"Targets": Fields},
    "_inference.design": {"Design": Fields},
    "_inference.estimate": {"Estimate": Attributes},
    "_inference.expansion": {"FormulaSchema": Attributes, "Product": Fields},
    "_inference.factors": {"Block": Fields, "Factor": Attributes},
    "_inference.firth": {"FirthObjective": Attributes},
    "_inference.formula": {"FormulaSchema": Attributes},
    "_inference.layout": {"Layout": Fields, "Term": Fields},
    "_inference.margins": {"FormulaMargins": Attributes, "Margins": Attributes},
    "_inference.study": {"Sampling": Fields},
    "_inputs.columns": {"Column": Fields},
    "_inputs.schema": {"Column": Fields, "Schema": Attributes},
    "_model": {"Model": build_model},
    "_model.state": {"State": Fields},
    "_objective": {"Objective": Attributes, "Point": Fields},
    "_path": {"_Models": Attributes},
    "_penalty": {"Penalty": Attributes},
    "_solver.driver": {"Outcome": Fields},
    "_solver.objective": {"Objective": Attributes, "Point": Fields, "Reduced": Fields},
    "_solver.penalty": {"Penalty": Attributes},
    "_solvers.minimise": {"Solution": Fields},
    "_storage": {"State": Fields},
}

# Public names, by the private module that they were defined in.
_TUTORIAL = ["cost", "gradient", "gradient_descent", "h_theta"]
_PUBLIC: dict[str, list[str]] = {
    "_api.cv": ["CrossValidation", "fit_cv"],
    "_api.fit": ["fit"],
    "_api.infer": ["infer"],
    "_api.path": ["Path", "fit_path"],
    "_api.tutorial": _TUTORIAL,
    "_cv": ["CrossValidation", "fit_cv"],
    "_errors": ["ConvergenceWarning", "SeparationError", "SeparationWarning"],
    "_fit": ["fit"],
    "_infer": ["infer"],
    "_inference.result": ["Inference", "Interval", "LikelihoodRatio"],
    "_internal.api.cv": ["fit_cv"],
    "_internal.api.fit": ["fit"],
    "_internal.api.infer": ["infer"],
    "_internal.api.path": ["fit_path"],
    "_internal.api.precompile": ["precompile"],
    "_internal.api.tutorial": _TUTORIAL,
    "_model": ["load"],
    "_model.model": ["Model", "load"],
    "_path": ["Path", "fit_path"],
    "_tutorial": _TUTORIAL,
}


class _OldModule(ModuleType):
    """Finds a public name only when it is asked for, because `Inference` loads pandas."""

    def __getattr__(self, name: str) -> Any:
        old_module = self.__name__.removeprefix("softmax_numba.")
        if name in _STAND_INS.get(old_module, ()):
            return _STAND_INS[old_module][name]
        if name not in _PUBLIC.get(old_module, ()):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if old_module == "_inference.result":
            return getattr(import_module("softmax_numba.inference"), name)
        return getattr(import_module("softmax_numba"), name)


class OldModules:
    """The last finder of `sys.meta_path`, so it is asked only for a module that does not exist."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for old_module in [*_STAND_INS, *_PUBLIC]:
            if f"softmax_numba.{old_module}.".startswith(f"{name}."):  # it, or a package above it
                return ModuleSpec(name, _OldLoader(), is_package=True)
        return None


class _OldLoader(Loader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """It has no code."""
