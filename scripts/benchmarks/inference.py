"""An unpenalised fit with standard errors, against statsmodels."""

import warnings
from functools import partial
from typing import Any

import numpy as np

import softmax_numba as sn

from .measure import duration, median_of, row, timed, verdict
from .plan import Job, Settings, Table
from .problems import load, synthetic
from .sources import python_module


def inference(settings: Settings) -> list[Table]:
    names = settings.choose(["satellite", "letter"], quick=["synthetic"])
    columns = ["problem", "ours", "log-likelihood", "statsmodels", "its log-likelihood", "ratio"]
    return [Table("Fit and standard errors", columns, [Job(n, 5, partial(_run, n)) for n in names])]


def _ours(X: Any, y: Any) -> tuple[float, Any]:
    result = sn.infer(X, y)
    return result.loglik, result.table()["se"]


def _theirs(X: Any, y: Any) -> tuple[float, Any]:
    from statsmodels.discrete.discrete_model import MNLogit

    result = MNLogit(y, np.column_stack([np.ones(len(X)), X])).fit(disp=False)
    return result.llf, result.bse


def _run(name: str, allowance: float) -> None:
    python_module("statsmodels")
    X, y = synthetic(5000, 10, 4) if name == "synthetic" else load(name)
    cells, times = [], []
    with warnings.catch_warnings(action="ignore"):
        for fit in (partial(_ours, X, y), partial(_theirs, X, y)):
            loglik, errors = fit()
            times.append(median_of(lambda: timed(fit)[0], allowance / 3))  # noqa: B023
            note = "" if np.isfinite(errors).all() else ", errors not finite"
            cells += [duration(times[-1]), f"{loglik:.6f}{note}"]
    row(name, *cells, verdict(times[1] / times[0]))
