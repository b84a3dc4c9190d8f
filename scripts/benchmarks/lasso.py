"""Paths, single lasso fits and cross-validation."""

import statistics
import subprocess
import tracemalloc
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegressionCV

import softmax_numba as sn

from .measure import duration, header, median_time, objective, row, timed
from .problems import Missing, load, standardised
from .race import Settings, peer_process, race

_NAMES = ["dna", "satellite", "letter"]


def paths(settings: Settings) -> None:
    title = "Paths: 50 penalties, standardised columns"
    header(
        title, "problem", "penalty", "ours", "peer", "its time", "its objective less ours", "ratio"
    )
    for name in settings.choose(_NAMES, quick=["wine"]):
        X, y = standardised(name)
        for norm, peers in (("lasso", ["glmnet"]), ("grouped", ["glmnet", "adelie"])):
            fit = partial(sn.fit_path, X, y, l1_ratio=1, grouped=norm == "grouped")
            seconds, path = median_time(fit), fit()
            fits = zip(path.models, path.penalties, strict=True)
            ours = np.array([objective(X, y, m.coef, m.intercept, p, norm) for m, p in fits])
            for peer in peers:
                try:
                    run = _glmnet if peer == "glmnet" else partial(_adelie, settings=settings)
                    theirs, values = run(X, y, path.penalties, norm)
                except (Missing, TimeoutError) as error:
                    row(
                        name, norm, duration(seconds), peer, str(error) or f"> {settings.limit:g} s"
                    )
                    continue
                excess = np.array(values) / ours[: len(values)] - 1
                span = f"{excess.min():.0e} to {excess.max():.0e}"
                span += f" ({len(values)} fits)" * (len(values) < len(ours))
                row(
                    name,
                    norm,
                    duration(seconds),
                    peer,
                    duration(theirs),
                    span,
                    f"{theirs / seconds:.1f}x",
                )


def _glmnet(X: Any, y: Any, penalties: Any, norm: str) -> tuple[float, list[float]]:
    with TemporaryDirectory() as folder:
        for name, values in (("X", X), ("y", y), ("penalties", penalties)):
            np.savetxt(Path(folder, name), values)
        kind = "grouped" if norm == "grouped" else "ungrouped"
        command = ["Rscript", str(Path(__file__).with_name("glmnet.R")), folder, kind]
        try:
            output = subprocess.run(command, capture_output=True, check=True).stdout
        except (FileNotFoundError, subprocess.CalledProcessError):
            raise Missing("missing: run `apt-get install r-cran-glmnet`") from None
    seconds, *values = map(float, output.split())
    return seconds, values


def _adelie(
    X: Any, y: Any, penalties: Any, norm: str, settings: Settings
) -> tuple[float, list[float]]:
    problem = X.tolist(), y.tolist(), penalties.tolist(), norm  # its NumPy cannot read our pickles
    with peer_process("adelie", problem, settings) as ask:
        runs = [ask({}, 1, settings.limit)]
        runs += [ask({}, 1, settings.limit) for _ in range(2 if runs[0][0] < 10 else 0)]
    return statistics.median(seconds for seconds, _ in runs), runs[0][1]


def lasso(settings: Settings) -> None:
    header(
        "One lasso fit: time to a gap of 1e-6",
        "problem",
        "penalty",
        "ours",
        "gap",
        "memory",
        "SAGA",
        "ratio",
    )
    for name in settings.choose([*_NAMES, "wordnet"], quick=["wine"]):
        X, y = load(name) if name == "wordnet" else standardised(name)
        penalty = 1.0
        if name != "wordnet":
            penalty = sn.fit_path(X, y, l1_ratio=1, n_penalties=1).penalties[0] / 100
        fit = partial(sn.fit, X, y, penalty=penalty, l1_ratio=1)
        tracemalloc.start()
        model, peak = fit(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        seconds = timed(fit)[0] if name == "wordnet" else median_time(fit)
        models = model, fit(tol=1e-11, init=model)
        value, optimum = (objective(X, y, m.coef, m.intercept, penalty, "lasso") for m in models)
        saga = race("saga", (X, y, penalty, "lasso"), optimum, settings.limit, settings)
        ratio = f"{'> ' * bool(saga.note)}{min(saga.seconds, settings.limit) / seconds:.0f}x"
        gap = f"{value / optimum - 1:.0e}"
        row(name, f"{penalty:.3g}", duration(seconds), gap, f"{peak / 1e6:.0f} MB", saga, ratio)


def search(settings: Settings) -> None:
    title = "Ridge search: 10 penalties from 1e4 to 1e-4, 5 folds"
    header(title, "problem", "ours", "LogisticRegressionCV at its defaults", "ratio")
    for name in settings.choose(["letter", "letter-standardised"], quick=["wine"]):
        X, y = load(name)
        with warnings.catch_warnings(action="ignore"):
            ours = median_time(partial(sn.fit_cv, X, y, penalties=np.geomspace(1e4, 1e-4, 10)))
            theirs, _ = timed(partial(LogisticRegressionCV(scoring="neg_log_loss").fit, X, y))
        row(name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x")
