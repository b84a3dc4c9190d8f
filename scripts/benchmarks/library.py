"""Runs the library in a worker, through its public interface alone."""

import time
import tracemalloc
from functools import partial
from typing import Any

import numpy as np
from numba.core.event import install_timer

import softmax_numba as sn

from .measure import MOST_COMPILING, median_of, objective, read_data, timed

_latest: dict[str, sn.Model] = {}  # the last fit, from which `optimum` carries on


def warm_up() -> None:
    """Importing this module was all."""


def measure(function: str, folder: str, options: dict[str, Any], allowance: float) -> Any:
    """Times `fit`, `fit_path` or `fit_cv`. The answer has the fields of `ours.Measurement`."""
    data, result = read_data(folder), None
    if "folds" in options:
        folds = np.array(options["folds"])
        splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in set(folds)]
        options = options | {"folds": splits}

    def run() -> float:
        nonlocal result
        compiling: list[float] = []
        with install_timer("numba:compiler_lock", compiling.append):
            seconds, result = timed(lambda: getattr(sn, function)(*data, **options))
        return run() if sum(compiling) > MOST_COMPILING * seconds else seconds

    seconds = median_of(run, allowance)
    penalties, objectives, gaps, n_iter, is_converged = [], [], [], 0, True
    for penalty, model in _fits(function, result, options):
        penalties.append(float(penalty))
        objectives.append(_objective(folder, model, options | {"penalty": penalty}))
        gaps.append(float(model.gap))
        n_iter, is_converged = n_iter + int(model.n_iter), is_converged and bool(model.converged)
    _latest.clear()
    _latest[repr((folder, options))] = model
    return seconds, penalties, objectives, n_iter, float(np.max(gaps)), is_converged


def usage(function: str, folder: str, options: Any, allowance: float) -> tuple[float, float]:
    """Wall time, and CPU time over it, of the run that other processes disturbed least."""
    call, runs = partial(getattr(sn, function), *read_data(folder), **options), []
    call()

    def run() -> float:
        start, (seconds, _) = time.process_time(), timed(call)
        runs.append((seconds, (time.process_time() - start) / seconds))
        return seconds

    median_of(run, allowance)
    return min(runs)


def _fits(function: str, result: Any, options: dict[str, Any]) -> Any:
    if function == "fit_path":
        return zip(result.penalties, result.models, strict=True)
    if function == "fit_cv":
        return [(result.penalty, result.model)]
    return [(options.get("penalty", 1.0), result)]


def _objective(folder: str, model: sn.Model, options: dict[str, Any]) -> float:
    penalty = {
        name: options[name] for name in ("penalty", "l1_ratio", "grouped") if name in options
    }
    return objective(read_data(folder), model.coef, model.intercept, **penalty)


def optimum(folder: str, options: dict[str, Any]) -> float:
    (X, y), start = read_data(folder), _latest.get(repr((folder, options)))
    model = sn.fit(X.astype(float, copy=False), y, tol=1e-11, init=start, **options)
    return _objective(folder, model, options)


def peak_bytes(folder: str, options: dict[str, Any]) -> int:
    X, y = read_data(folder)
    tracemalloc.start()
    _latest[repr((folder, options))] = sn.fit(X, y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def largest_penalty(folder: str, options: dict[str, Any]) -> float:
    return float(sn.fit_path(*read_data(folder), n_penalties=1, **options).penalties[0])
