"""`startup`: what a new process waits for, with an empty cache of kernels and with a full one."""

import os
import statistics
import subprocess
import sys
import time
import timeit
from functools import partial
from tempfile import TemporaryDirectory

import softmax_numba as sn

from ..problems import load
from ..processes import SCRIPTS, library_folder
from ..report import Job, Row, Table, duration
from ..settings import Settings
from ..sources import stored

_READ_DATA = """
import time
import numpy as np
X = np.load("X.npy")
y = np.load("y.npy")
"""
_IMPORT = """
import softmax_numba as sn
"""
_FIT = _IMPORT + "sn.fit(X, y).predict(X)"
_LASSO_PATH = _IMPORT + "sn.fit_path(X, y, l1_ratio=1)"
_PREDICT = 'sn.load("model.npz").predict(X[:5])'
_OTHER_KERNELS = """
from scipy.sparse import csr_array
sn.fit(X.astype("float32"), y)
sn.fit(csr_array(X), y)
sn.fit(X, y, l1_ratio=1)
sn.infer(X, y)
"""
_SCIKIT_LEARN = """
from sklearn.linear_model import LogisticRegression
LogisticRegression().fit(X, y).predict(X)
"""

Steps = dict[str, str]  # the code of each step, by its label

_WITH_AN_EMPTY_CACHE: list[tuple[str, Steps]] = [
    ("iris", {"fit and predict Iris, empty cache": _FIT}),
    ("iris", {"a lasso path on Iris, empty cache": _LASSO_PATH}),
    (
        "letter",
        {
            "fit and predict letter, empty cache": _FIT,
            "then float32, sparse, lasso and `infer`": _OTHER_KERNELS,
        },
    ),
    (
        "iris",
        {"import, empty cache": _IMPORT, "then `load` a model and predict five rows": _PREDICT},
    ),
]
_WITH_A_FULL_CACHE = {  # Python's arguments, by label
    "fit and predict Iris, compiled": ["-c", _READ_DATA + _FIT],
    "the Iris script, compiled": [str(SCRIPTS / "reproduce_iris.py")],
    "scikit-learn fits and predicts Iris": ["-c", _READ_DATA + _SCIKIT_LEARN],
}


def startup(settings: Settings) -> list[Table]:
    problems = settings.choose(["iris", "letter"], quick=["iris"])
    jobs = []
    for problem, steps in _WITH_AN_EMPTY_CACHE:
        if problem in problems:
            first_label = next(iter(steps))
            jobs.append(Job(first_label, partial(_cold_rows, problem, steps)))
    if "iris" in problems:
        for label, arguments in _WITH_A_FULL_CACHE.items():
            jobs.append(Job(label, partial(_warm_row, label, arguments)))
    return [Table("The first call", ["a new process", "time"], jobs, needs_all_cores=True)]


def run_python(arguments: list[str], folder: str, **environment: str) -> str:
    """Return the output of a new Python, which imports the same library as this one."""
    environment = os.environ | environment | {"PYTHONPATH": str(library_folder())}
    command = [sys.executable, "-W", "ignore", *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def _cold_rows(problem: str, steps: Steps) -> list[Row]:
    """Time each step from the start of one process, which prints the clock after each."""
    code = _READ_DATA
    for step in steps.values():
        code += f"{step}\nprint(time.time())\n"
    data = load(problem)
    with stored(data) as folder, TemporaryDirectory() as cache:
        if _PREDICT in code:
            sn.fit(*data).save(f"{folder}/model.npz")
        start = time.time()
        output = run_python(["-c", code], folder, NUMBA_CACHE_DIR=cache)
    rows: list[Row] = []
    for label, clock in zip(steps, output.split(), strict=True):
        rows.append([label, duration(float(clock) - start)])
    return rows


def _warm_row(label: str, arguments: list[str]) -> list[Row]:
    with stored(load("iris")) as folder:
        # The first run may fill the cache, and the median passes over it.
        runs = timeit.repeat(partial(run_python, arguments, folder), number=1, repeat=3)
    return [[label, duration(statistics.median(runs))]]
