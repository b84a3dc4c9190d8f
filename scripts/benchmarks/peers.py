"""Runs the peers that are Python packages, in a worker."""

from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from .measure import median_of, objective, read_data, timed
from .sources import Dataset

_CYANURE_STEP = 5  # it returns the iterate at its last check, and checks this often
_pools: list[ThreadpoolController] = []  # found once, as the search is slow


def warm_up(module: str) -> None:
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 3
    if module == "adelie":
        __import__(module)
    else:
        name = {"sklearn": "lbfgs", "sklearnex": "intelex"}.get(module, module)
        estimator(name, (X, y), {"penalty": 1.0}, {"tol": 0.1, "max_iter": 100}, 1).fit(X, y)
    _pools.append(ThreadpoolController())


def estimator(name: str, data: Dataset, options: Any, stop: Any, threads: int) -> Any:
    is_binary = data[1].max() == 1  # one row of coefficients, w, where we have -w / 2 and w / 2
    n, l1_ratio = len(data[1]), options.get("l1_ratio", 0)
    penalty = options["penalty"] / (1 + is_binary)
    if name == "cyanure":
        from cyanure.estimators import Classifier

        options = {**stop, "n_threads": threads, "verbose": False}
        if stop["max_iter"] > _CYANURE_STEP:
            options["max_iter"] += -stop["max_iter"] % _CYANURE_STEP
        return Classifier(loss="multiclass-logistic", penalty="l2", lambda_1=penalty / n, **options)
    if name == "intelex":
        import daal4py
        from sklearnex.linear_model import LogisticRegression as Accelerated

        daal4py.daalinit(threads)
        return Accelerated(C=1 / penalty, solver="lbfgs", **stop)
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=1 / penalty, solver=name, random_state=0, l1_ratio=l1_ratio, **stop)


def coefficients(name: str, model: Any) -> tuple[Any, Any]:
    """With a row and an intercept for each class."""
    coef, intercept = model.coef_.T if name == "cyanure" else model.coef_, model.intercept_
    if np.size(intercept) == 1:
        return np.outer([-0.5, 0.5], coef), np.outer([-0.5, 0.5], intercept)
    return coef, intercept


def fit(name: str, folder: str, options: Any, stop: Any, threads: int) -> tuple[float, float, int]:
    """Its time, its objective and its number of iterations."""
    X, y = data = read_data(folder)
    model = estimator(name, data, options, stop, threads)
    with _pools[0].limit(limits=threads):
        seconds, _ = timed(lambda: model.fit(X, y))
    with _pools[0].limit(limits=1):  # leaves no threads spinning into the next fit
        value = objective(data, *coefficients(name, model), **options)
    return seconds, value, int(np.max(model.n_iter_))


def search(folder: str) -> float:
    from sklearn.linear_model import LogisticRegressionCV

    X, y = read_data(folder)
    return timed(lambda: LogisticRegressionCV(scoring="neg_log_loss").fit(X, y))[0]


def grouped_path(folder: str, penalties: list[float]) -> tuple[float, list[float]]:
    import adelie

    X, y = data = read_data(folder)
    (n, d), K, state = X.shape, y.max() + 1, None
    columns, family = np.asfortranarray(X), adelie.glm.multinomial(np.eye(K)[y])
    scaled = np.array(penalties) / (n * K)  # adelie divides its loss by the rows and the classes
    options = {"penalty": np.ones(d), "lmda_path": scaled, "early_exit": False}

    def run() -> float:
        nonlocal state
        time, state = timed(lambda: adelie.grpnet(columns, family, progress_bar=False, **options))
        return time

    seconds = median_of(run, allowance=0)
    assert state
    fits = zip(state.betas.toarray(), state.intercepts, penalties, strict=False)
    return seconds, [objective(data, w.reshape(d, K).T, b, p, 1, True) for w, b, p in fits]
