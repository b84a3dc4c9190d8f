"""Timing, the objective, and tables. It needs only NumPy and SciPy, as peers import it too."""

import re
import statistics
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from .sources import Dataset

TARGET = 1e-6  # the relative objective gap that counts as the same answer
ENOUGH = 0.5  # seconds of repeats that steady a median
SCORING = 1.5  # seconds for a peer to read the data and work out its objective
MOST_COMPILING = 0.03  # the share of a timed run that may go on loading kernels
SETTLE = 0.15  # seconds for which BLAS threads spin after a product


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def median_of(run: Callable[[], float], allowance: float = float("inf")) -> float:
    """`run` returns its time. It runs at least three times, or once if `allowance` is short."""
    time.sleep(SETTLE)
    times = [run()]
    while sum(times) < ENOUGH or (len(times) < 3 and sum(times) + times[-1] < allowance):
        times.append(run())
    return statistics.median(times)


def median_time(function: Callable[[], Any], allowance: float = float("inf")) -> float:
    """After one run that warms up."""
    function()
    return median_of(lambda: timed(function)[0], allowance)


def objective(
    data: Dataset,
    coef: Any,
    intercept: Any,
    penalty: float = 1.0,
    l1_ratio: float = 0.0,
    grouped: bool = False,
) -> float:
    """In float64, with no code from the library."""
    (X, y), coef = data, np.asarray(coef, float)
    scores = X @ coef.T + np.ravel(intercept)
    loss = np.sum(logsumexp(scores, axis=1) - scores[np.arange(len(y)), y])
    lasso = np.sum(np.linalg.norm(coef, axis=0) if grouped else np.abs(coef))
    return float(loss + penalty * (l1_ratio * lasso + (1 - l1_ratio) * np.sum(coef**2) / 2))


@lru_cache(maxsize=1)
def read_data(folder: str) -> Dataset:
    """What `problems.stored` wrote."""
    dense = Path(folder, "X.npy")
    X = np.load(dense) if dense.exists() else sparse.load_npz(Path(folder, "X.npz"))
    return X, np.load(Path(folder, "y.npy"))


def duration(seconds: float) -> str:
    unit, size = next(u for u in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= u[1])
    return f"{float(f'{seconds / (size or 1e-6):.3g}'):g} {unit}"


def times(ratio: float) -> str:
    return f"{float(f'{ratio:.3g}'):g}x"


def verdict(low: float, high: float | None = None) -> str:
    """Their time over ours, exactly or between bounds."""
    high = low if high is None else high
    if high == float("inf"):
        return f"> {times(low)}"
    span = f"{times(low)} to {times(high)}" if low < high else times(high)
    return f"{span}, a loss" if high < 1 else span


def row(*cells: Any) -> None:
    line = "| " + " | ".join(map(str, cells)) + " |"
    print(re.sub(r"(?<=\d)x\b|(?<= )x(?= )", "\N{MULTIPLICATION SIGN}", line), flush=True)
