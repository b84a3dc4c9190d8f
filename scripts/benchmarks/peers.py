"""The peers that are Python packages. The interpreter that runs them may lack the library."""

from functools import partial
from typing import Any

import numpy as np

from . import cpu
from .objective import objective
from .sources import Dataset, Options, read_stored

_NO_CAP = 10**6  # iterations, so that only the tolerance ends a fit
# liblinear penalises the intercept as the coefficient of a constant column. A column of tens
# cuts that penalty a hundredfold, and a larger one would only worsen the conditioning.
_INTERCEPT_SCALING = 10


class Peers:
    """Each public method answers a request to the worker. It keeps the problem and the last fit."""

    def warm_up(self, peer: str) -> None:
        """Load the peer's code, before any clock starts."""
        if peer == "adelie":
            __import__(peer)
            return
        X = np.random.default_rng(0).normal(size=(60, 2))
        y = np.arange(60) % 3
        solver = peer if peer in ("intelex", "cyanure") else "lbfgs"
        _estimator(solver, (X, y), {"penalty": 1.0}, tol=0.1).fit(X, y)

    def read(self, folder: str) -> None:
        self._data = read_stored(folder)

    def fit(self, peer: str, options: Options, tol: float, limit: float) -> float | None:
        """Return the seconds of one fit, or None if it is cut off."""
        self._peer = peer
        self._options = options
        self._model = _estimator(peer, self._data, options, tol)
        self._timing = cpu.once(partial(self._model.fit, *self._data), limit)
        return None if self._timing.is_cut_off else self._timing.seconds

    def objective_of_last_fit(self) -> float:
        coef, intercept = _coefficients(self._peer, self._model)
        return objective(self._data, coef, intercept, **self._options)

    def mean_time_of_last_fit(self) -> float:
        return cpu.steadied(self._timing, partial(self._model.fit, *self._data)).seconds

    def grouped_path(self, penalties: list[float]) -> tuple[float, list[float]]:
        """Return adelie's seconds, and its objective at each penalty that it reaches."""
        import adelie

        X, y = self._data
        n_rows, n_columns = X.shape
        n_classes = y.max() + 1
        fit = partial(
            adelie.grpnet,
            np.asfortranarray(X),
            adelie.glm.multinomial(np.eye(n_classes)[y]),
            penalty=np.ones(n_columns),
            lmda_path=np.array(penalties) / (n_rows * n_classes),  # it divides its loss by these
            early_exit=False,
            progress_bar=False,
        )
        timing = cpu.mean(fit)
        path = timing.result
        objectives = []
        for index, beta in enumerate(path.betas.toarray()):
            coef = beta.reshape(n_columns, n_classes).T
            intercept = path.intercepts[index]
            value = objective(self._data, coef, intercept, penalties[index], 1, grouped=True)
            objectives.append(value)
        return timing.seconds, objectives


def _estimator(peer: str, data: Dataset, options: Options, tol: float) -> Any:
    """Return the peer's estimator, set to minimise our objective."""
    _, y = data
    penalty = options["penalty"]
    if y.max() == 1:
        penalty /= 2  # a peer has one row w, where a ridge of ours has -w / 2 and w / 2
    stop = {"tol": tol, "max_iter": _NO_CAP}

    if peer == "cyanure":
        from cyanure.estimators import Classifier

        return Classifier(
            loss="multiclass-logistic",
            penalty="l2",
            lambda_1=penalty / len(y),
            n_threads=1,
            verbose=False,
            **stop,
        )
    if peer == "intelex":
        import daal4py
        from sklearnex.linear_model import LogisticRegression as Accelerated

        daal4py.daalinit(1)  # threads
        return Accelerated(C=1 / penalty, solver="lbfgs", **stop)

    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(
        C=1 / penalty,
        l1_ratio=options.get("l1_ratio", 0),
        solver=peer,
        intercept_scaling=_INTERCEPT_SCALING,
        random_state=0,
        **stop,
    )


def _coefficients(peer: str, model: Any) -> tuple[Any, Any]:
    """Return the coefficients and the intercepts, with a row for each class."""
    coef = model.coef_.T if peer == "cyanure" else model.coef_
    if np.size(model.intercept_) == 1:
        halves = [-0.5, 0.5]
        return np.outer(halves, coef), np.outer(halves, model.intercept_)
    return coef, model.intercept_
