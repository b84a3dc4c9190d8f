"""Data, and independent answers in plain NumPy."""

import logging
import os
import re
import subprocess
import sys
import textwrap
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import log_softmax, softmax

ROOT = Path(__file__).parents[1]


def make_data(n=200, d=4, K=3, seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    scores = signal * X @ rng.normal(size=(d, K)) / np.sqrt(max(d, 1))
    y = np.argmax(scores + rng.gumbel(size=(n, K)), axis=1)
    y[:K] = np.arange(K)
    return X, y


def make_table(n=400, seed=0):
    X, y = make_data(n, 4, 3, seed)
    table = pd.DataFrame(
        {
            "age": 40 + 10 * X[:, 0],
            "city": np.array(["Oslo", "Lima", "Pune"])[np.digitize(X[:, 1], [-0.5, 0.5])],
            "member": X[:, 2] > 0,
            "size": pd.Categorical.from_codes((X[:, 3] > 0).astype(int), ["small", "large"]),
        }
    )
    return table, pd.Series(np.array(["bus", "car", "walk"])[y])


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def objective(model, X, y, penalty=1.0):
    log_p = log_softmax(X.astype(float) @ model.coef.T + model.intercept, axis=1)
    return -log_p[np.arange(len(y)), y].sum() + penalty / 2 * np.sum(model.coef**2)


def optimum(X, y, penalty=1.0):
    """The least ridge objective, by damped Newton steps in an orthonormal basis."""
    X, (n, d), K = X.astype(float), X.shape, y.max() + 1
    stacked = np.vstack([with_ones(X - X.mean(axis=0)), np.sqrt(penalty) * np.eye(d, d + 1)])
    norms = np.linalg.norm(stacked, axis=0)
    left, sizes, _ = np.linalg.svd(stacked / np.where(norms > 0, norms, 1), full_matrices=False)
    Z, R = np.split(left[:, sizes > 1e-14], [n])
    ridge, Y, theta = R.T @ R, np.eye(K)[y], np.zeros((Z.shape[1], K))

    def value(theta):
        return -np.sum(Y * log_softmax(Z @ theta, axis=1)) + np.sum((R @ theta) ** 2) / 2

    for _ in range(200):
        P = softmax(Z @ theta, axis=1)
        gradient = (Z.T @ (P - Y) + ridge @ theta).ravel()
        spread = (Z[:, :, None] * P[:, None, :]).reshape(n, -1)
        hessian = np.kron(ridge, np.eye(K)) - spread.T @ spread
        for k in range(K):
            hessian[k::K, k::K] += Z.T @ spread[:, k::K]
        step = np.linalg.solve(hessian + 1e-14 * np.eye(len(hessian)), gradient)
        if step @ gradient < 1e-12 * value(theta):
            return value(theta)
        step = step.reshape(theta.shape)
        while value(theta - step) > value(theta):
            step /= 2
        theta -= step
    raise AssertionError("the oracle did not converge")


def assert_same_model(left, right, atol=1e-5):
    assert left.classes.tolist() == right.classes.tolist()
    np.testing.assert_allclose(left.objective, right.objective, rtol=1e-7)
    np.testing.assert_allclose(left.coef, right.coef, atol=atol)
    np.testing.assert_allclose(left.intercept, right.intercept, atol=100 * atol)


def peak_bytes(function):
    function()  # compile first
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@contextmanager
def on_each_log(listener):
    """Call `listener` with each record that the solver logs, in the thread that is fitting."""
    logger = logging.getLogger("softmax_numba")
    level = logger.level
    logger.addFilter(listener)  # it returns None, so the record goes no further
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeFilter(listener)


@contextmanager
def solver_log():
    records = []
    with on_each_log(records.append):
        yield records


def compiled_fits(records):
    """Return how many penalties the compiled route proved, by the solver's log."""
    text = "\n".join(record.getMessage() for record in records)
    return sum(map(int, re.findall(r"the compiled path proves (\d+)", text)))


def start_python(*args, **environment):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": ROOT}
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    return subprocess.Popen([sys.executable, *map(str, args)], env=environment, **options)


def finish(process, status=0):
    try:
        output = process.communicate(timeout=280)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    return output


def run_code(code, **environment):
    return finish(start_python("-c", textwrap.dedent(code), **environment))


def make_gappy_table(n=400, seed=0):
    """`make_table` with an income, and gaps in all but `size`. A gap in `age` says much of y."""
    table, y = make_table(n, seed)
    rng = np.random.default_rng(seed)
    table["income"] = rng.lognormal(size=n)
    table["member"] = table["member"].astype("boolean")
    shares = {"age": np.where(y == "bus", 0.4, 0.1), "city": 0.1, "member": 0.05, "income": 0.2}
    for column, share in shares.items():
        table[column] = table[column].mask(rng.random(n) < share)
    return table, y


def make_factor_table(n, n_levels, K, seed=0, signal=1.0):
    """Three numbers, and a factor for each entry of `n_levels`, with some levels far commoner."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    scores = table.to_numpy() @ rng.normal(size=(3, K))
    for place, count in enumerate(n_levels):
        codes = (count * rng.random(n) ** 2).astype(int)
        table[f"factor{place}"] = pd.Categorical.from_codes(codes, range(count))
        scores += rng.normal(size=(count, K))[codes]
    y = np.argmax(signal * scores + rng.gumbel(size=(n, K)), axis=1)
    y[:K] = np.arange(K)
    return table, y


def as_sparse(table):
    """Return the features of a table whose factors come last, with a column for each level."""
    dummies = pd.get_dummies(table, sparse=True, dtype=float)
    return sparse.csr_array(dummies.astype(pd.SparseDtype(float, 0)).sparse.to_coo())


def near_duplicates(n, d, K, unit, closeness, seed=0):
    """Each column twice. With no `closeness`, the copy has been through float32."""
    rng = np.random.default_rng(seed + 1)
    X, y = make_data(n, d, K, seed, signal=2)
    X *= unit
    if closeness is None:
        return np.hstack([X, X.astype(np.float32)]), y
    return np.hstack([X, X + closeness * unit * rng.normal(size=X.shape)]), y
