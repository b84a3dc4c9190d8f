"""Runs peers, each in its own process: `python -m benchmarks.peer FILE NAME`.

For each line of input, a JSON [{tol, max_iter}, threads], it fits once and prints
[seconds, objective].
"""

import json
import os
import pickle
import sys
import warnings
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from .measure import objective, timed


def _estimator(name: str, n: int, penalty: float, norm: str, stop: Any, threads: int) -> Any:
    if name == "cyanure":
        from cyanure.estimators import Classifier

        options = {**stop, "n_threads": threads, "verbose": False}
        return Classifier(loss="multiclass-logistic", penalty="l2", lambda_1=penalty / n, **options)
    if name.startswith("intelex"):
        import daal4py
        from sklearnex.linear_model import LogisticRegression as Accelerated

        daal4py.daalinit(threads)
        return Accelerated(C=1 / penalty, solver=name.split()[1], **stop)
    from sklearn.linear_model import LogisticRegression

    options = {**stop, "random_state": 0, "l1_ratio": int(norm == "lasso")}
    return LogisticRegression(C=1 / penalty, solver=name, **options)


def _adelie_path(X: Any, y: Any, penalties: Any) -> tuple[float, list[float]]:
    import adelie

    (n, d), K = X.shape, y.max() + 1
    columns, family = np.asfortranarray(X), adelie.glm.multinomial(np.eye(K)[y])
    # adelie divides its loss by the rows and the classes.
    options = {"penalty": np.ones(d), "lmda_path": penalties / (n * K), "early_exit": False}
    seconds, state = timed(lambda: adelie.grpnet(columns, family, progress_bar=False, **options))
    fits = zip(state.betas.toarray(), state.intercepts, penalties, strict=False)
    return seconds, [objective(X, y, w.reshape(d, K).T, b, p, "grouped") for w, b, p in fits]


def _fit(name: str, X: Any, y: Any, penalty: Any, norm: str, stop: Any, threads: int) -> Any:
    if name == "adelie":
        return _adelie_path(X, y, np.array(penalty))
    is_binary = y.max() == 1  # one row of coefficients, w, where we have -w / 2 and w / 2
    model = _estimator(name, len(y), penalty / (1 + is_binary), norm, stop, threads)
    with threadpool_limits(threads):
        seconds, _ = timed(lambda: model.fit(X, y))
    coef, intercept = model.coef_.T if name == "cyanure" else model.coef_, model.intercept_
    if is_binary:
        coef, intercept = np.outer([-0.5, 0.5], coef), np.outer([-0.5, 0.5], intercept)
    return seconds, objective(X, y, coef, intercept, penalty, norm)


def main(file: str, name: str) -> None:
    warnings.simplefilter("ignore")
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a peer prints must not mix with the answers
    with open(file, "rb") as stream:
        X, y, penalty, norm = pickle.load(stream)
    X, y = (np.array(X) if isinstance(X, list) else X), np.array(y)
    if name != "adelie":  # load the peer's code before any clock starts
        few = np.argsort(y, kind="stable")[:: max(1, len(y) // 50)]
        _estimator(name, 1, 1.0, norm, {"tol": 0.1, "max_iter": 100}, 1).fit(
            X[few][:, :2], np.arange(len(few)) % 3
        )
    print("[]", file=answers, flush=True)
    for line in sys.stdin:
        print(
            json.dumps(_fit(name, X, y, penalty, norm, *json.loads(line))), file=answers, flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
