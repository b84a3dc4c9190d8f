"""An unpenalised fit with standard errors, against statsmodels."""

import warnings
from functools import partial
from typing import Any

import numpy as np

import softmax_numba as sn

from .measure import duration, header, median_time, row
from .problems import Missing, load, synthetic
from .race import Settings


def inference(settings: Settings) -> None:
    try:
        from statsmodels.discrete.discrete_model import MNLogit
    except ImportError:
        raise Missing("run `pip install statsmodels`") from None

    def ours(X: Any, y: Any) -> tuple[float, Any]:
        result = sn.infer(X, y)
        return result.loglik, result.table()["se"]

    def theirs(X: Any, y: Any) -> tuple[float, Any]:
        result = MNLogit(y, np.column_stack([np.ones(len(X)), X])).fit(disp=False)
        return result.llf, result.bse

    header(
        "Fit and standard errors",
        "problem",
        "ours",
        "log-likelihood",
        "statsmodels",
        "log-likelihood",
        "ratio",
    )
    for name in settings.choose(["satellite", "letter"], quick=["synthetic"]):
        X, y = synthetic(5000, 10, 4) if settings.quick else load(name)
        cells, times = [], []
        with warnings.catch_warnings(action="ignore"):
            for fit in (ours, theirs):
                times.append(median_time(partial(fit, X, y)))
                loglik, errors = fit(X, y)
                note = "" if np.isfinite(errors).all() else ", errors not finite"
                cells += [duration(times[-1]), f"{loglik:.6f}{note}"]
        row(name, *cells, f"{times[1] / times[0]:.1f}x")
