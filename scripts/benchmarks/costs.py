"""The cost of the parts: one pass, one prediction, start-up, memory and threads."""

import os
import subprocess
import sys
import tracemalloc
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import reference
import softmax_numba as sn

from .measure import duration, header, median_time, row, timed
from .problems import load, synthetic
from .race import Settings

_IRIS = "import numpy, reference; X, y = reference.load_iris(); "
_OURS = _IRIS + "import softmax_numba; softmax_numba.fit(X, y)"
_THEIRS = _IRIS + "from sklearn.linear_model import LogisticRegression as L; L().fit(X, y)"


def costs(settings: Settings) -> None:
    large, small = ("digits", "digits") if settings.quick else ("fashion", "letter")
    header("Costs", "what", "ours", "against", "ratio")
    with warnings.catch_warnings(action="ignore"):
        _latency(small)
        _start_up()
        _growth(20_000 if settings.quick else 200_000)
        _passes(large)


def threads(settings: Settings) -> None:
    cores = len(os.sched_getaffinity(0))
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= cores]
    header("Threads: time of a fit", "problem", *[f"{count} threads" for count in counts])
    for name in settings.choose(["fashion", "probe-float32", "tall", "letter"], quick=["digits"]):
        X, y = load(name)
        times = [median_time(partial(sn.fit, X, y, n_threads=count)) for count in counts]
        row(name, *[f"{duration(seconds)} ({times[0] / seconds:.1f}x)" for seconds in times])


def _versus(what: str, ours: float, rival: str, theirs: float) -> None:
    row(what, duration(ours), f"{rival}: {duration(theirs)}", f"{theirs / ours:.2f}x")


def _latency(name: str) -> None:
    X, y = load(name)
    ours, theirs = sn.fit(X, y), LogisticRegression().fit(X, y)
    for label, rows in (("one row", X[:1]), ("all rows", X)):
        times = [median_time(partial(model.predict_proba, rows)) for model in (ours, theirs)]
        _versus(f"`predict_proba`, {label} of {name}", times[0], "scikit-learn", times[1])
    X, y = load("iris")
    default = median_time(partial(LogisticRegression().fit, X, y))
    _versus("fit Iris", median_time(partial(sn.fit, X, y)), "scikit-learn's default", default)
    X, y = synthetic(10_000, 5, 3)
    times = [median_time(partial(m.gradient, np.ones((3, 5)), X, y)) for m in (sn, reference)]
    _versus("`gradient`, 10,000 x 5, 3 classes", times[0], "`reference`", times[1])


def _start_up() -> None:
    with TemporaryDirectory() as cache:
        options: Any = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "capture_output": True}
        run = partial(subprocess.run, check=True, cwd=Path(__file__).parents[2], **options)
        theirs = median_time(partial(run, [sys.executable, "-c", _THEIRS]), least=5)
        ours = partial(run, [sys.executable, "-c", _OURS])
        _versus("new process fits Iris, first ever", timed(ours)[0], "scikit-learn", theirs)
        _versus("new process fits Iris, cached", median_time(ours, least=5), "scikit-learn", theirs)


def _peak_bytes(X: Any, y: Any) -> int:
    tracemalloc.start()
    sn.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _growth(n: int) -> None:
    few, many = synthetic(n, 54, 7), synthetic(10 * n, 54, 7)
    times = [median_time(partial(sn.fit, *data)) for data in (few, many)]
    sizes = [_peak_bytes(*data) / 1e6 for data in (few, many)]
    cells = [f"{duration(time)}, {size:.0f} MB" for time, size in zip(times, sizes, strict=True)]
    ratios = f"{times[1] / times[0]:.1f}x the time, {sizes[1] / sizes[0]:.1f}x the memory"
    row(f"fit {10 * n:,} x 54, 7 classes", cells[1], f"a tenth of the rows: {cells[0]}", ratios)


def _passes(name: str) -> None:
    X, y = load(name)
    for order in "CF":
        peak = _peak_bytes(np.asarray(X, order=order), y)  # type: ignore[call-overload]
        size = f"X: {X.nbytes / 1e6:.0f} MB"
        row(
            f"memory beyond X, {name}, {order} order",
            f"{peak / 1e6:.0f} MB",
            size,
            f"{peak / X.nbytes:.0%}",
        )
    theta, square = sn.fit(X, y).coef, np.ones((2000, 2000))
    double = median_time(partial(sn.gradient, theta, X, y))
    rate, dgemm = (
        4 * len(X) * theta.size / double,
        2 * 2000**3 / median_time(lambda: square @ square),
    )
    ours = f"{duration(double)}, {rate / 1e9:.0f} GFLOP/s"
    row(
        f"one pass, {name}",
        ours,
        f"NumPy's dgemm: {dgemm / 1e9:.0f} GFLOP/s",
        f"{rate / dgemm:.0%}",
    )
    single = median_time(partial(sn.gradient, theta, X.astype(np.float32), y))
    _versus(f"one pass, {name}, float32", single, "float64", double)
