"""Our solver in scikit-learn's terms, and in the place of its own.

Its estimators check their arguments, split, score and set attributes, differently in each release.
All of that is kept: we run their own `fit`, with the one function that solves replaced.
"""

import inspect
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from numbers import Integral
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import __version__, exceptions
from sklearn.linear_model import _logistic
from sklearn.utils.parallel import delayed
from sklearn.utils.validation import _check_sample_weight

from ...model import Model
from ..errors import ConvergenceWarning, SeparationWarning, listing
from ..inputs.arguments import non_negative
from ..inputs.categories import factorise_labels
from ..inputs.classes import class_factors
from ..inputs.labels import NEGLIGIBLE_WEIGHT, zero_negligible
from ..inputs.schema import Schema
from ..model.state import State
from ..types import Array, ClassWeight, Matrix
from .path import fit_path

_TOL_RANGE = 1e-16, 1e-12  # the loosest leaves probabilities good to about 1e-6
_FEWEST_ITERATIONS = 1000  # `fit`'s default
# A class with no weight keeps its place. Its intercept would fall for ever, so it is left out and
# put back below this probability. With no intercepts it is fitted, with this share of every row.
_TRACE = 1e-12
_thread = threading.local()  # whether it has called our solver, or has had a worker call it

# Our warnings become kinds of scikit-learn's, so that its filters apply. (Catching them to warn
# again is not safe on threads.) Python wants the first base laid out like the one it replaces.
_BASES = type("UserWarning", (UserWarning,), {"__slots__": ()}), exceptions.ConvergenceWarning
ConvergenceWarning.__bases__ = SeparationWarning.__bases__ = _BASES


def _class_weights(
    class_weight: ClassWeight, *, classes: Array, y: Array, sample_weight: Array | None = None
) -> Array:
    """Stands in for `compute_class_weight`, which divides by zero if a class has no weight."""
    if isinstance(class_weight, Mapping):
        # A fold may lack a class; but a class without a key as well suggests a misspelling.
        if (unknown := class_weight.keys() - classes) and set(classes) - class_weight.keys():
            raise ValueError(
                f"class_weight names {listing(unknown)}, but y's classes are {listing(classes)}. "
                "If a fold may lack a class, give every class a weight."
            )
        class_weight = {label: class_weight.get(label, 1) for label in classes}
    totals = np.bincount(np.searchsorted(classes, y), sample_weight, len(classes))
    return class_factors(classes, totals, class_weight)


def check_labels(y: Array) -> None:
    """Stands in for `check_classification_targets`, which takes blank text for a class."""
    _logistic.check_classification_targets(y)
    if y.dtype.kind in "OSU":
        factorise_labels("y", y, len(y))


def row_weights(
    X: Matrix, y: Array, sample_weight: ArrayLike | None, class_weight: ClassWeight | None
) -> Array:
    weights = non_negative("sample_weight", _check_sample_weight(sample_weight, X, dtype=float))
    zero_negligible(weights, NEGLIGIBLE_WEIGHT)
    if class_weight is None:
        return weights
    classes, labels = np.unique(y, return_inverse=True)
    factors = _class_weights(class_weight, classes=classes, y=y, sample_weight=weights)
    return weights * factors[labels]


def fit_models(
    X: Matrix,
    y: Array,
    classes: Array,
    weights: Array,
    alphas: Array,
    l1_ratio: float,
    start: Array | None,
    is_logit: bool,
    **options: Any,
) -> tuple[list[Model], Array]:
    """A model for each alpha (1 / C), and their coefficients, like `start`: (rows, features + 1).

    Two classes have one row: coef[1] - coef[0] for a logit, which is penalised as such, or coef[1].
    """
    labels, K, d = np.searchsorted(classes, y), len(classes), X.shape[1]
    is_absent = (np.bincount(labels, weights, K) == 0) & weights.any()
    if is_absent.any() and not options["fit_intercept"]:
        y = pd.DataFrame((labels[:, None] == np.arange(K)) + _TRACE * is_absent, columns=classes)
    if start is not None and start.shape == (1 if K == 2 else K, d + 1):
        rows = np.vstack([-start, start]) / (1 + is_logit) if K == 2 else start
        options["init"] = Model(State(rows.T.astype(float), classes, Schema(d), np.nan, False, 0))
    # A logit w is two rows, -w / 2 and w / 2, with w's L1 norm and half its squared L2 norm.
    scale, order = 2 - l1_ratio if is_logit else 1, np.argsort(-alphas)
    options |= {"penalties": scale * alphas[order], "l1_ratio": l1_ratio / scale}
    if is_absent.sum() == K - 1 > 0 and options["fit_intercept"]:  # one class fits perfectly
        state = State(np.zeros((d + 1, 1)), classes, Schema(d), 0, True, 0, 0)
        models = [Model(state)] * len(alphas)
    else:
        models = list(fit_path(X, y, sample_weight=weights, **options).models)
    models = [_with_every_class(models[i], classes, is_absent) for i in np.argsort(order)]
    coefs = np.array([model._state.full_theta().T for model in models])
    return models, np.diff(coefs, axis=1) / (2 - is_logit) if K == 2 else coefs


def _with_every_class(model: Model, classes: Array, is_absent: Array) -> Model:
    fitted = model._state.theta
    if fitted.shape[1] == len(classes):
        return model
    theta = np.repeat(fitted.mean(axis=1, keepdims=True), len(classes), axis=1)
    theta[-1] += np.log(_TRACE)  # the mean score is never above the largest
    theta[:, ~is_absent] = fitted
    return Model(model._state._replace(theta=theta, classes=classes))


def _solve_for_Cs(X: Matrix, y: Array, *, Cs: Any, **given: Any) -> tuple[Array, Array, Array]:
    """Stands in for `_logistic_regression_path`: coefficients, Cs and iterations."""
    Cs = np.logspace(-4, 4, Cs) if isinstance(Cs, Integral) else np.array(Cs, float)
    if not (Cs > 0).all():
        raise ValueError(f"Cs must all be above 0, not {listing(Cs)}.")
    coefs, n_iter = _solve(X, y, 1 / Cs, **given)
    return coefs, Cs, n_iter


def _solve_for_alphas(
    X: Matrix, y: Array, *, classes: Array, alphas: Any, Cs: Any, **given: Any
) -> tuple[Array, Array | None, Array | None, Array]:
    """The same from 1.10, where y is numbered and weighted already, and alphas may replace Cs."""
    given |= {"classes": np.arange(len(classes)), "class_weight": None}
    if Cs is not None:
        coefs, Cs, n_iter = _solve_for_Cs(X, y.astype(int), Cs=Cs, **given)
        return coefs, None, Cs, n_iter
    alphas = np.logspace(4, -4, alphas) if isinstance(alphas, Integral) else np.array(alphas, float)
    coefs, n_iter = _solve(X, y.astype(int), non_negative("alphas", alphas), **given)
    return coefs, alphas, None, n_iter


def _solve(X: Matrix, y: Array, alphas: Array, **given: Any) -> tuple[Array, Array]:
    _thread.has_solved = True
    weights, class_weight = given["sample_weight"], given["class_weight"]
    scheme = given.get("multi_class")  # until 1.8, when `classes` replaced it
    if scheme == "ovr":
        if isinstance(class_weight, Mapping):
            weights, class_weight = row_weights(X, y, weights, class_weight), None
        y, given["classes"] = y == given["pos_class"], np.array([False, True])
    classes = given["classes"] if "classes" in given else np.unique(y)
    is_logit, has_intercept = len(classes) == 2 and scheme != "multinomial", given["fit_intercept"]
    if (start := given.get("coef")) is not None:
        start = np.pad(np.atleast_2d(start), [(0, 0), (0, 1 - has_intercept)])
    l1_ratio = {"l1": 1, "l2": 0}.get(given.get("penalty", ""), given["l1_ratio"] or 0)
    weights = row_weights(X, y, weights, class_weight)
    models, coefs = fit_models(
        *(X, y, classes, weights, alphas, l1_ratio, start, is_logit),
        fit_intercept=has_intercept,
        tol=np.clip(given["tol"] ** 2, *_TOL_RANGE),  # theirs bounds a gradient, ours a gap
        max_iter=max(given["max_iter"], _FEWEST_ITERATIONS),
        progress=bool(given["verbose"]),
    )
    coefs = coefs[..., : X.shape[1] + has_intercept].astype(X.dtype)
    return coefs[:, 0] if is_logit else coefs, np.array([m.n_iter for m in models], np.int32)


def _check_solver(*args: Any, **kwargs: Any) -> tuple[str, bool] | str:
    """Stands in for scikit-learn's. It keeps the deprecation warnings, and refuses nothing."""
    with suppress(ValueError):
        _logistic._check_solver(*args, **kwargs)
    # "lbfgs" is the solver with no special cases, whichever one the user named.
    return ("lbfgs", False) if _HAS_ALPHAS else "lbfgs"


def _delayed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Stands in for joblib's, since a worker cannot tell this thread what it ran."""

    def task(*args: Any, **kwargs: Any) -> Any:
        _thread.has_solved = function in (_solve_for_Cs, _solve_for_alphas, _score_fold)
        return delayed(function)(*args, **kwargs)

    return task


def unpatched(name: str) -> Any:
    """scikit-learn's own class, where an accelerator such as sklearnex has put in a subclass."""
    return next(c for c in getattr(_logistic, name).__mro__ if c.__module__ == _logistic.__name__)


def with_our_solver(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of one of scikit-learn's functions that sees `_names`. The original is untouched."""
    plain = inspect.unwrap(function)
    copy = FunctionType(plain.__code__, _names, None, plain.__defaults__, plain.__closure__)
    copy.__kwdefaults__ = plain.__kwdefaults__

    @wraps(plain)
    def checked(*args: Any, **kwargs: Any) -> Any:
        _thread.has_solved = False
        result = copy(*args, **kwargs)
        if not _thread.has_solved:
            raise RuntimeError(
                f"scikit-learn {__version__} ran {plain.__qualname__} without softmax_numba's "
                "solver. Upgrade softmax-numba, or use SoftmaxClassifier or softmax_numba.fit."
            )
        return result

    return checked


_HAS_ALPHAS = "alphas" in inspect.signature(_logistic._logistic_regression_path).parameters
_names = vars(_logistic) | {
    "_logistic_regression_path": _solve_for_alphas if _HAS_ALPHAS else _solve_for_Cs,
    "_check_solver": _check_solver,
    "check_classification_targets": check_labels,
    "compute_class_weight": _class_weights,
    "delayed": _delayed,
    "LogisticRegression": unpatched("LogisticRegression"),
}
_names["_log_reg_scoring_path"] = _score_fold = with_our_solver(_logistic._log_reg_scoring_path)
_score_fold.__module__, _score_fold.__qualname__ = __name__, "_score_fold"  # for worker processes
