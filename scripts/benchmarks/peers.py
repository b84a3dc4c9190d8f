"""scikit-learn's solvers, as the worker process runs them."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from . import cpu
from .objective import objective
from .sources import Dataset, Options, read_stored

_NO_CAP = 10**6  # iterations, so that only the tolerance ends a fit
# liblinear penalises the intercept as the coefficient of a constant column. A column of tens
# cuts that penalty a hundredfold, and a larger one would only worsen the conditioning.
_INTERCEPT_SCALING = 10


class Peers:
    """Each public method answers a request to the worker. It keeps the problem and the last fit."""

    def warm_up(self) -> None:
        """Load the peer's code, before any clock starts."""
        X = np.random.default_rng(0).normal(size=(60, 2))
        y = np.arange(60) % 3
        _estimator("lbfgs", (X, y), {"penalty": 1.0}, tol=0.1).fit(X, y)

    def read(self, folder: str) -> None:
        self._data = read_stored(folder)

    def fit(self, peer: str, options: Options, tol: float, limit: float) -> float | None:
        """Return the seconds of one fit, or None if it is cut off."""
        self._options = options
        self._model = _estimator(peer, self._data, options, tol)
        self._timing = cpu.once(partial(self._model.fit, *self._data), limit)
        return None if self._timing.is_cut_off else self._timing.seconds

    def objective_of_last_fit(self) -> float:
        coef, intercept = _coefficients(self._model)
        return objective(self._data, coef, intercept, **self._options)

    def mean_time_of_last_fit(self) -> float:
        return cpu.steadied(self._timing, partial(self._model.fit, *self._data)).seconds


def _estimator(peer: str, data: Dataset, options: Options, tol: float) -> Any:
    """Return the peer's estimator, set to minimise our objective."""
    _, y = data
    penalty = options["penalty"]
    if y.max() == 1:
        penalty /= 2  # a peer has one row w, where a ridge of ours has -w / 2 and w / 2
    return LogisticRegression(
        C=1 / penalty,
        l1_ratio=options.get("l1_ratio", 0),
        solver=peer,
        intercept_scaling=_INTERCEPT_SCALING,
        random_state=0,
        tol=tol,
        max_iter=_NO_CAP,
    )


def _coefficients(model: Any) -> tuple[Any, Any]:
    """Return the coefficients and the intercepts, with a row for each class."""
    if np.size(model.intercept_) == 1:
        halves = [-0.5, 0.5]
        return np.outer(halves, model.coef_), np.outer(halves, model.intercept_)
    return model.coef_, model.intercept_
