"""What a new process waits for: compiling with an empty cache, and starting with a full one."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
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
_SAVE = _LOAD + "import softmax_numba as sn; sn.fit(X, y).save('model.npz')"
_PREDICT = (
    _LOAD + "import softmax_numba as sn" + _STAMP + "sn.load('model.npz').predict(X[:5])" + _STAMP
)


def startup(settings: Settings) -> list[Table]:
    def job(labels: list[str], weight: float, measure: Callable[[], list[float]]) -> Job:
        def run(allowance: float) -> None:
            for label, seconds in zip(labels, measure(), strict=True):
                row(label, duration(seconds))

        return Job(labels[0], weight, run)

    jobs = [job(["fit and predict Iris, empty cache"], 4, partial(_cold, "iris", _FIT))]
    if settings.choose(["letter"], quick=[]):
        labels = ["fit and predict letter, empty cache", "then float32, sparse, lasso and `infer`"]
        jobs.append(job(labels, 12, partial(_cold, "letter", _FIT + _REST)))
    jobs += [
        job(["import, empty cache", "then `load` a model and predict five rows"], 3, _loaded),
        job(["fit and predict Iris, compiled"], 4, partial(_warm, "-c", _FIT)),
        job(["the Iris script, compiled"], 10, partial(_warm, str(SCRIPTS / "reproduce_iris.py"))),
        job(["scikit-learn fits and predicts Iris"], 6, partial(_warm, "-c", _THEIRS)),
    ]
    return [Table("The first call", ["a new process", "time"], jobs)]


def _python(arguments: list[str], problem: str, **environment: str) -> str:
    environment = os.environ | environment | {"PYTHONPATH": str(checkout())}
    command = [sys.executable, "-W", "ignore", *arguments]
    return subprocess.check_output(command, cwd=stored(problem), env=environment, text=True)


def _cold(problem: str, code: str) -> list[float]:
    """The seconds from the start of the process to each time that it prints."""
    stored(problem)
    with TemporaryDirectory() as cache:
        start = time.time()
        stamps = _python(["-c", code], problem, NUMBA_CACHE_DIR=cache)
    return [float(stamp) - start for stamp in stamps.split()]


def _loaded() -> list[float]:
    _python(["-c", _SAVE], "iris")
    return _cold("iris", _PREDICT)


def _warm(*arguments: str) -> list[float]:
    return [median_time(partial(_python, list(arguments), "iris"), allowance=7)]
