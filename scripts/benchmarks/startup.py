"""What a new process waits for: compiling with an empty cache, and starting with a full one."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from .measure import duration, median_time, row
from .plan import Job, Settings, Table
from .problems import stored
from .processes import SCRIPTS, checkout

_LOAD = "import time, numpy as np; X, y = np.load('X.npy'), np.load('y.npy'); "
_STAMP = "; print(time.time()); "
_THEIRS = (
    _LOAD + "from sklearn.linear_model import LogisticRegression as L; L().fit(X, y).predict(X)"
)
_FIT = _LOAD + "import softmax_numba as sn; sn.fit(X, y).predict(X)" + _STAMP
_REST = (
    "from scipy.sparse import csr_array; sn.fit(X.astype('float32'), y); sn.fit(csr_array(X), y); "
    "sn.fit(X, y, l1_ratio=1); sn.infer(X, y)" + _STAMP
)


def startup(settings: Settings) -> list[Table]:
    def job(labels: list[str], weight: float, measure: Callable[[Path], list[float]]) -> Job:
        def run(allowance: float) -> None:
            new = measure(checkout())
            old = measure(settings.baseline) if settings.baseline else []
            for i, label in enumerate(labels):
                cells = [duration(old[i]), f"{new[i] / old[i]:.2f}"] if old else []
                row(label, duration(new[i]), *cells)

        return Job(labels[0], weight if settings.baseline else weight / 3, run)

    jobs = [job(["fit and predict Iris, empty cache"], 10, partial(_cold, "iris", _FIT))]
    if settings.choose(["letter"], quick=[]):
        labels = ["fit and predict letter, empty cache", "then float32, sparse, lasso and `infer`"]
        jobs.append(job(labels, 80, partial(_cold, "letter", _FIT + _REST)))
    jobs.append(job(["fit and predict Iris, compiled"], 6, partial(_warm, ["-c", _FIT])))
    jobs.append(job(["the Iris script, compiled"], 20, _iris_script))
    jobs.append(Job("scikit-learn", 4, _scikit_learn))
    columns = ["a new process", "time", *["baseline", "share of it"] * bool(settings.baseline)]
    return [Table("Compiling and starting", columns, jobs)]


def _python(arguments: list[str], problem: str, folder: Path, **environment: str) -> str:
    environment = os.environ | environment | {"PYTHONPATH": str(folder)}
    command = [sys.executable, "-W", "ignore", *arguments]
    return subprocess.check_output(command, cwd=stored(problem), env=environment, text=True)


def _cold(problem: str, code: str, folder: Path) -> list[float]:
    """The seconds from the start of the process to each time that it prints."""
    stored(problem)
    with TemporaryDirectory() as cache:
        start = time.time()
        stamps = _python(["-c", code], problem, folder, NUMBA_CACHE_DIR=cache)
    return [float(stamp) - start for stamp in stamps.split()]


def _warm(arguments: list[str], folder: Path) -> list[float]:
    return [median_time(partial(_python, arguments, "iris", folder), allowance=7)]


def _iris_script(folder: Path) -> list[float]:
    scripts = SCRIPTS if folder == checkout() else folder / "scripts"
    return _warm([str(scripts / "reproduce_iris.py")], folder)


def _scikit_learn(allowance: float) -> None:
    row("scikit-learn fits and predicts Iris", duration(*_warm(["-c", _THEIRS], checkout())))
