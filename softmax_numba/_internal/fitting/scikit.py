"""Puts our solver in the place of scikit-learn's own.

Its estimators check their arguments, split, score and set attributes, differently in each release.
All of that is kept: we run a copy of their own `fit`, which finds our functions under a few names.
"""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial, wraps
from numbers import Integral
from types import FunctionType
from typing import Any

import numpy as np
from sklearn import __version__, exceptions
from sklearn.linear_model import _logistic
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import delayed

from ..errors import ConvergenceWarning, SeparationWarning, listing
from ..inputs.arrays import non_negative
from ..solver.proof import PROOF_ALLOWANCE
from ..types import Array, Matrix
from .scikit_models import Request, check_labels, class_weights, fit_models, row_weights
from .search.splits import Split, as_splits

# Their `tol` bounds a gradient and ours a gap, so ours is about the square of theirs.
_FINEST_TOL = 1e-16
_FOLDS_TOL = 1e-8  # `fit`'s default; at 1e-7, a score can be out by 0.08 standard errors
_FINAL_TOL = 1e-12  # it leaves probabilities good to about 1e-6
_FEWEST_ITERATIONS = 1000  # `fit`'s default
_HAS_ALPHAS = "alphas" in inspect.signature(_logistic._logistic_regression_path).parameters

_thread = threading.local()  # whether it has called our solver, or has had a worker call it

# Our warnings become kinds of scikit-learn's, so that its filters apply. (Catching them to warn
# again is not safe on threads.) Python wants the first base laid out like the one it replaces.
_BASES = type("UserWarning", (UserWarning,), {"__slots__": ()}), exceptions.ConvergenceWarning
ConvergenceWarning.__bases__ = _BASES
SeparationWarning.__bases__ = _BASES


def _path_by_Cs(X: Matrix, y: Array, *, Cs: Any, **given: Any) -> tuple[Array, Array, Array]:
    """Stand in for `_logistic_regression_path`. Return coefficients, Cs and iterations."""
    Cs = np.logspace(-4, 4, Cs) if isinstance(Cs, Integral) else np.array(Cs, float)
    if not (Cs > 0).all():
        raise ValueError(f"Cs must all be above 0, not {listing(Cs)}.")
    coefs, n_iter = _coefficients(X, y, 1 / Cs, **given)
    return coefs, Cs, n_iter


def _path_by_alphas(
    X: Matrix, y: Array, *, classes: Array, alphas: Any, Cs: Any, **given: Any
) -> tuple[Array, Array | None, Array | None, Array]:
    """Do the same from 1.10, where y comes numbered and weighted, and alphas may replace Cs."""
    given |= {"classes": np.arange(len(classes)), "class_weight": None}
    if Cs is not None:
        coefs, Cs, n_iter = _path_by_Cs(X, y.astype(int), Cs=Cs, **given)
        return coefs, None, Cs, n_iter
    alphas = np.logspace(4, -4, alphas) if isinstance(alphas, Integral) else np.array(alphas, float)
    coefs, n_iter = _coefficients(X, y.astype(int), non_negative("alphas", alphas), **given)
    return coefs, alphas, None, n_iter


def _coefficients(
    X: Matrix, y: Array, alphas: Array, is_scored_only: bool = False, **given: Any
) -> tuple[Array, Array]:
    """Return the coefficients and the iterations at each alpha, from scikit-learn's arguments."""
    _thread.has_solved = True
    weights = given["sample_weight"]
    class_weight = given["class_weight"]
    classes = given["classes"] if "classes" in given else np.unique(y)
    scheme = given.get("multi_class")  # until 1.8, when `classes` replaced it
    if scheme == "ovr":
        if isinstance(class_weight, Mapping):  # it is by the classes as they were
            weights = row_weights(X, y, weights, class_weight)
            class_weight = None
        y = y == given["pos_class"]
        classes = np.array([False, True])

    has_intercept = given["fit_intercept"]
    start = given.get("coef")
    if start is not None:
        start = np.pad(np.atleast_2d(start), [(0, 0), (0, 0 if has_intercept else 1)])
    asked_tol = given["tol"] ** 2
    tol = min(asked_tol, _FOLDS_TOL if is_scored_only else _FINAL_TOL)
    request = Request(
        X=X,
        y=y,
        classes=classes,
        weights=row_weights(X, y, weights, class_weight),
        alphas=alphas,
        l1_ratio={"l1": 1, "l2": 0}.get(given.get("penalty", ""), given["l1_ratio"] or 0),
        start=start,
        is_logit=len(classes) == 2 and scheme != "multinomial",
        options={
            "fit_intercept": has_intercept,
            "tol": max(tol, _FINEST_TOL),
            "max_iter": max(given["max_iter"], _FEWEST_ITERATIONS),
            "progress": bool(given["verbose"]),
        },
        quiet_gap=PROOF_ALLOWANCE * min(asked_tol, _FOLDS_TOL),  # the rest is our own ambition
        needs_proofs=not is_scored_only,
    )
    models, coefs = fit_models(request)
    coefs = (coefs if has_intercept else coefs[..., :-1]).astype(X.dtype)
    n_iter = np.array([model.n_iter for model in models], np.int32)
    return coefs[:, 0] if request.is_logit else coefs, n_iter


def _check_solver(*args: Any, **kwargs: Any) -> tuple[str, bool] | str:
    """Stand in for scikit-learn's. Keep its deprecation warnings, and refuse nothing."""
    with suppress(ValueError):
        _logistic._check_solver(*args, **kwargs)
    # "lbfgs" is the solver with no special cases, whichever one the user named.
    return ("lbfgs", False) if _HAS_ALPHAS else "lbfgs"


class _CompactSplitter:
    """Stands in for the result of `check_cv`, all of whose splits scikit-learn puts in a list."""

    def __init__(self, cv: Any, y: Array, **options: Any) -> None:
        # `check_cv` would make a list of its own from a generator.
        self._cv = cv if isinstance(cv, Iterator) else check_cv(cv, y, **options)

    def split(self, X: Matrix, y: Array, **metadata: Any) -> list[tuple[Split, Array]]:
        """Return pairs in which a `Split` takes the place of the training rows."""
        pairs = self._cv if isinstance(self._cv, Iterator) else self._cv.split(X, y, **metadata)
        rows = np.arange(len(y))
        splits = as_splits(((rows[train], rows[test]) for train, test in pairs), len(rows))
        return [(split, split.test) for split in splits]


def _delayed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Stand in for joblib's, since a worker cannot tell this thread what it ran.

    This is also where a fold's training rows are listed, since joblib asks for few tasks at a time.
    """

    def task(*args: Any, **kwargs: Any) -> Any:
        _thread.has_solved = function in (_path, _score_fold, score_fold_loosely)
        arguments = [value.train if isinstance(value, Split) else value for value in args]
        return delayed(function)(*arguments, **kwargs)

    return task


def unpatched(name: str) -> Any:
    """Return scikit-learn's own class, where an accelerator has put in a subclass."""
    return next(c for c in getattr(_logistic, name).__mro__ if c.__module__ == _logistic.__name__)


def with_our_solver(function: Callable[..., Any], **more_names: Any) -> Callable[..., Any]:
    """Return a copy of scikit-learn's function that sees `_names`. The original is untouched."""
    plain = inspect.unwrap(function)
    names = _names | more_names if more_names else _names
    copy = FunctionType(plain.__code__, names, None, plain.__defaults__, plain.__closure__)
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


_path: Callable[..., Any] = _path_by_alphas if _HAS_ALPHAS else _path_by_Cs
_names = vars(_logistic) | {
    "_logistic_regression_path": _path,
    "_check_solver": _check_solver,
    "check_classification_targets": check_labels,
    "check_cv": _CompactSplitter,
    "compute_class_weight": class_weights,
    "delayed": _delayed,
    "LogisticRegression": unpatched("LogisticRegression"),
}
_score_fold = with_our_solver(_logistic._log_reg_scoring_path)
# For a fold that gives only a score. Without a refit, the folds' fits make the final model.
score_fold_loosely = with_our_solver(
    _logistic._log_reg_scoring_path,
    _logistic_regression_path=partial(_path, is_scored_only=True),
)
# Worker processes find them by these.
_score_fold.__module__ = score_fold_loosely.__module__ = __name__
_score_fold.__qualname__ = "_score_fold"
score_fold_loosely.__qualname__ = "score_fold_loosely"
_names["_log_reg_scoring_path"] = _score_fold
