"""The cost of the parts: one pass, one prediction, memory, empty columns and threads."""

import os
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import reference
import softmax_numba as sn

from .measure import duration, median_time, row, times, verdict
from .plan import Job, Settings, Table
from .problems import load, shape, synthetic


def costs(settings: Settings) -> list[Table]:
    def job(label: str, weight: float, part: Callable[[], None]) -> Job:
        def run(allowance: float) -> None:
            with warnings.catch_warnings(action="ignore"):
                part()

        return Job(label, weight, run)

    large, small = ("digits", "digits") if settings.quick else ("fashion", "letter")
    jobs = [
        job("latency", 8, partial(_latency, small)),
        job("growth", 12, partial(_growth, 20_000 if settings.quick else 200_000)),
        job("one pass", 10, partial(_passes, large)),
    ]
    return [Table("Parts", ["what", "ours", "against", "ratio"], jobs)]


def hashed(settings: Settings) -> list[Table]:
    columns = ["columns", "rows x columns, classes", "fit", "memory", "saved file"]
    columns += ["filling an array the size of `coef`"]
    jobs = [Job(name, 5, _hashed) for name in settings.choose(["hashed"], quick=[])]
    return [Table("Empty columns", columns, jobs)]


def _hashed(allowance: float) -> None:
    figures = []
    for label, name in (("those in use", "hashed-compact"), ("all", "hashed")):
        X, y = load(name)
        seconds = median_time(partial(sn.fit, X, y), allowance / 3)
        peak, model = _peak_bytes(X, y)
        with TemporaryDirectory() as folder:
            model.save(Path(folder, "model.npz"))
            size = Path(folder, "model.npz").stat().st_size
        figures.append(np.array([seconds, peak, size]))
        filling = median_time(partial(np.ones, model.coef.shape))
        cells = f"{peak / 1e6:.0f} MB", f"{size / 1e6:.1f} MB"
        result = f"{duration(filling)}, {model.coef.nbytes / 1e6:.0f} MB"
        row(label, shape(name), duration(seconds), *cells, result)
    row("all, over those in use", "", *map(times, figures[1] / figures[0]), "")


def threads(settings: Settings) -> list[Table]:
    cores = len(os.sched_getaffinity(0))
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= cores]

    def run(name: str, allowance: float) -> None:
        fit, share = partial(sn.fit, *load(name)), allowance / len(counts)
        runs = [median_time(partial(fit, n_threads=count), share) for count in counts]
        row(name, *[f"{duration(seconds)} ({runs[0] / seconds:.1f}x)" for seconds in runs])

    names = settings.choose(["letter", "tall", "probe-float32", "fashion"], quick=["digits"])
    columns = ["problem", *[f"on {count}" for count in counts]]
    return [Table("Threads", columns, [Job(n, 20, partial(run, n)) for n in names])]


def _versus(what: str, ours: float, rival: str, theirs: float) -> None:
    row(what, duration(ours), f"{rival}: {duration(theirs)}", verdict(theirs / ours))


def _latency(name: str) -> None:
    X, y = load(name)
    ours, theirs = sn.fit(X, y), LogisticRegression().fit(X, y)
    for label, rows in (("one row", X[:1]), ("all rows", X)):
        runs = [median_time(partial(model.predict_proba, rows)) for model in (ours, theirs)]
        _versus(f"`predict_proba`, {label} of {name}", runs[0], "scikit-learn", runs[1])
    X, y = load("iris")
    default = median_time(partial(LogisticRegression().fit, X, y))
    _versus("fit Iris", median_time(partial(sn.fit, X, y)), "scikit-learn's default", default)
    X, y = synthetic(10_000, 5, 3)
    runs = [median_time(partial(m.gradient, np.ones((3, 5)), X, y)) for m in (sn, reference)]
    _versus("`gradient`, 10,000 x 5, 3 classes", runs[0], "`reference`", runs[1])


def _peak_bytes(X: Any, y: Any) -> tuple[int, sn.Model]:
    tracemalloc.start()
    model = sn.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, model


def _growth(n: int) -> None:
    few, many = synthetic(n, 54, 7), synthetic(10 * n, 54, 7)
    runs = [median_time(partial(sn.fit, *data)) for data in (few, many)]
    sizes = [_peak_bytes(*data)[0] / 1e6 for data in (few, many)]
    cells = [f"{duration(time)}, {size:.0f} MB" for time, size in zip(runs, sizes, strict=True)]
    ratios = f"{runs[1] / runs[0]:.1f}x the time, {sizes[1] / sizes[0]:.1f}x the memory"
    row(f"fit {10 * n:,} x 54, 7 classes", cells[1], f"a tenth of the rows: {cells[0]}", ratios)


def _passes(name: str) -> None:
    X, y = load(name)
    for order in "CF":
        peak, model = _peak_bytes(np.asarray(X, order=order), y)  # type: ignore[call-overload]
        size = f"X: {X.nbytes / 1e6:.0f} MB"
        row(
            f"memory beyond X, {name}, {order} order",
            f"{peak / 1e6:.0f} MB",
            size,
            f"{peak / X.nbytes:.0%}",
        )
    theta, square = model.coef, np.ones((2000, 2000))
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
