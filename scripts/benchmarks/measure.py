"""Timing, the objective, and tables. It needs only NumPy and SciPy, as peers import it too."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

TARGET = 1e-6  # the relative objective gap that counts as the same answer


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def median_time(function: Callable[[], Any], seconds: float = 1.5, least: int = 3) -> float:
    """The median of at least `least` runs, after one that warms up."""
    time.sleep(0.2)  # BLAS threads spin for a while after a product
    function()
    times: list[float] = []
    while len(times) < least or sum(times) < seconds:
        times.append(timed(function)[0])
    return statistics.median(times)


def objective(X: Any, y: Any, coef: Any, intercept: Any, penalty: float, norm: str) -> float:
    """In float64, with no code from the library. `norm` is ridge, lasso or grouped."""
    coef = np.asarray(coef, float)
    scores = X @ coef.T + np.ravel(intercept)
    loss = np.sum(logsumexp(scores, axis=1) - scores[np.arange(len(y)), y])
    sizes = {"ridge": coef**2 / 2, "lasso": np.abs(coef), "grouped": np.linalg.norm(coef, axis=0)}
    return float(loss + penalty * sizes[norm].sum())


def duration(seconds: float) -> str:
    unit, size = next(u for u in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= u[1])
    return f"{float(f'{seconds / (size or 1e-6):.3g}'):g} {unit}"


def header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
