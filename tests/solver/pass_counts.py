"""Varied problems, and the passes over the rows that each takes.

After a change that is meant to alter them, record them again: python -m tests.solver.pass_counts
"""

import json
from unittest import mock

import numpy as np
from scipy import sparse
from scipy.special import softmax

import softmax_numba as sn
from softmax_numba._internal.rows.rows import Rows
from softmax_numba._internal.solver.policy import SolverState
from softmax_numba._internal.solver.small_path import follow

from ..helpers import ROOT, make_data, make_factor_table, near_duplicates
from .steering import spying

FILE = ROOT / "tests/data/pass-counts.json"


def correlated(n, d, K):
    X, y = make_data(n, d, K, signal=3)
    return X + 2 * X[:, :1], y


def mixed_units(n, d, K):
    X, y = make_data(n, d, K, signal=3)
    return (X + 5) * np.geomspace(1e-2, 1e5, d), y


def soft_labels(n, d, K):
    X, _ = make_data(n, d, K)
    return X, softmax(2 * X[:, :K], axis=1)


def text(n, n_words, K):
    """Counts of words, a few of them common, and a third of them shifted by the class."""
    rng = np.random.default_rng(0)
    y = rng.integers(K, size=n)
    rows = np.arange(n).repeat(20)
    shifts = y[rows] * (rng.random(len(rows)) < 1 / 3)
    words = (rng.zipf(1.2, len(rows)) + shifts) % n_words
    return sparse.csr_array((np.full(len(rows), 0.3), (rows, words)), shape=(n, n_words)), y


DATA = {
    "tiny": lambda: make_data(40, 3, 3, signal=3),
    "small": lambda: make_data(400, 10, 4, signal=3),
    "tall": lambda: correlated(12_000, 30, 8),
    "tall, two classes": lambda: correlated(20_000, 40, 2),
    "mixed units": lambda: mixed_units(2000, 12, 5),
    "soft labels": lambda: soft_labels(2000, 12, 5),
    "many classes": lambda: make_data(3000, 20, 60, signal=3),
    "wide": lambda: make_data(60, 1500, 4, signal=10),
    "text": lambda: text(2000, 5000, 6),
    "small factors": lambda: make_factor_table(25_000, [12, 30], 4),
    "large factors": lambda: make_factor_table(6000, [800, 100], 6),
    "large factors, two classes": lambda: make_factor_table(15_000, [4000, 600], 2),
    "near duplicates": lambda: near_duplicates(500, 6, 2, unit=1e4, closeness=None),
}
JOBS = {
    "no penalty": (sn.fit, {"penalty": 0}),
    "ridge": (sn.fit, {}),
    "weak ridge": (sn.fit, {"penalty": 1e-3}),
    "lasso": (sn.fit, {"l1_ratio": 1}),
    "weak lasso": (sn.fit, {"l1_ratio": 1, "penalty": 1e-2}),
    "elastic net": (sn.fit, {"l1_ratio": 0.5}),
    "grouped": (sn.fit, {"l1_ratio": 1, "grouped": True, "penalty": 2}),
    "ridge path": (sn.fit_path, {"penalties": np.geomspace(100, 0.1, 15)}),
    "lasso path": (sn.fit_path, {"l1_ratio": 1, "n_penalties": 15, "min_ratio": 0.01}),
}
JOBS_OF = {
    "tiny": ["ridge", "weak lasso", "lasso path"],
    "small": ["no penalty", "grouped", "ridge path", "lasso path"],
    "tall": ["ridge", "lasso", "ridge path"],
    "tall, two classes": ["weak ridge", "lasso path"],
    "mixed units": ["ridge", "elastic net"],
    "soft labels": ["no penalty"],
    "many classes": ["ridge", "grouped"],
    "wide": ["weak ridge", "weak lasso", "grouped", "lasso path"],
    "text": ["ridge", "weak ridge", "lasso"],
    "small factors": ["weak ridge", "lasso"],
    "large factors": ["ridge", "weak ridge", "lasso"],
    "large factors, two classes": ["ridge", "weak ridge", "lasso", "ridge path"],
    "near duplicates": ["weak lasso"],
}
NAMES = [f"{data}: {job}" for data, jobs in JOBS_OF.items() for job in jobs]


def count_passes(name):
    """Count one for each gradient, proof and new curvature, and each step of a compiled path."""
    data, job = name.split(": ")
    function, options = JOBS[job]
    follow_path = follow.follow_path
    compiled_steps = []

    def counting_steps(*args):
        n_proven = follow_path(*args)
        fits = next(arg for arg in args if isinstance(arg, follow.Fits))
        compiled_steps.extend(fits.endings[:n_proven, follow.N_STEPS])
        return n_proven

    with (
        spying(Rows, "loss_gradient") as gradients,
        spying(Rows, "dual_gradient") as proofs,
        spying(SolverState, "record_build") as builds,
        mock.patch.object(follow, "follow_path", counting_steps),
    ):
        function(*DATA[data](), **options, n_threads=1, progress=False)
    return gradients.call_count + proofs.call_count + builds.call_count + int(sum(compiled_steps))


def recorded():
    return json.loads(FILE.read_text("utf-8"))


def record():
    before = recorded() if FILE.exists() else {}
    counts = {}
    for name in NAMES:
        counts[name] = count_passes(name)
        print(f"{counts[name]:5} (was {before.get(name, '-'):>4}) {name}", flush=True)
    FILE.write_text(json.dumps(counts, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    record()
