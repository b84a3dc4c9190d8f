"""`gap` bounds the true gap, wherever a fit is stopped and however the data is held."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax

import softmax_numba as sn

from ..differential.problems import Problem
from ..differential.verdict import examine
from ..helpers import make_data, optimum

X, Y = make_data(120, 5, 3, signal=2)
RNG = np.random.default_rng(1)
KINDS = {
    "ridge": {},
    "lasso": {"l1_ratio": 1},
    "elastic net": {"l1_ratio": 0.5},
    "grouped": {"l1_ratio": 1, "grouped": True},
    "free columns": {"l1_ratio": 1, "penalty_factor": np.array([0, 1, 2, 1, 0])},
    "no penalty": {"penalty": 0},
    "no intercept": {"fit_intercept": False},
    "weights": {"sample_weight": RNG.exponential(size=120) ** 3},
    "offset": {"offset": RNG.normal(size=(120, 3))},
}
FORMS = {
    "dense": lambda: (X, Y),
    "sparse": lambda: (sparse.csr_array(X * (X > 0)), Y),
    "soft": lambda: (X, softmax(3 * np.eye(3)[Y], axis=1)),
    "dask": lambda: (da.from_array(X, (50, 5)), Y),
}


@pytest.mark.filterwarnings("ignore::softmax_numba.ConvergenceWarning")
@pytest.mark.parametrize(
    "form", ["dense", "sparse", "soft", pytest.param("dask", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_the_gap_bounds_the_true_gap_at_every_step(kind, form, each_route):
    data, options = FORMS[form](), KINDS[kind]
    best = sn.fit(*data, **options, tol=1e-14)
    assert best.converged
    models = [sn.fit(*data, **options, max_iter=steps) for steps in (1, 2, 3, 4, 1000)]
    for model in models:
        assert 1 - best.objective / model.objective <= model.gap
        assert model.converged == (model.gap <= 1e-6)
    assert [models[0].converged, models[-1].converged] == [False, True]
    assert any(1e-6 < model.gap < 1 for model in models)


@pytest.mark.parametrize("shape", [(120, 5, 3), (30, 800, 4)], ids=["tall", "wide"])
@pytest.mark.parametrize("kind", ["ridge", "lasso", "elastic net", "grouped"])
def test_every_fit_of_a_path_is_proven(kind, shape):
    data, options = make_data(*shape), KINDS[kind]
    path = sn.fit_path(*data, **options, n_penalties=12, min_ratio=0.02, tol=1e-5)
    for model, penalty in zip(path.models, path.penalties, strict=True):
        best = sn.fit(*data, **options, penalty=penalty, tol=1e-14)
        assert 1 - best.objective / model.objective <= model.gap <= 1e-3


def test_infer_is_proven_and_the_gap_is_saved(tmp_path):
    model = sn.infer(X, Y).model
    model.save(tmp_path / "model")
    assert 1 - optimum(X, Y, 0) / model.objective <= model.gap <= 1e-6
    assert sn.load(tmp_path / "model").gap == model.gap


def wide_pixels():
    rng = np.random.default_rng(0)
    return rng.integers(256, size=(60, 4096)).astype(float), np.arange(60) % 6


def one_huge_cell():
    X, y = make_data(3000, 3, 3, signal=2)
    X[0, 0], y[0] = 999_999_999_999, sn.fit(X, y).coef[:, 0].argmax()
    return X, y


@pytest.mark.parametrize(
    "make, options",
    [
        (wide_pixels, {}),
        (lambda: make_data(40, 5000, 4), {"penalty": 0.01}),
        (one_huge_cell, {}),
        (one_huge_cell, {"l1_ratio": 1}),
        (one_huge_cell, {"penalty": 0}),
        (lambda: make_data(47, 16, 5), {"penalty": 1e-4, "l1_ratio": 1, "grouped": True}),
        (lambda: make_data(30, 20, 4), {"penalty": 1e-8, "l1_ratio": 0.5}),
    ],
)
def test_data_that_misleads_an_estimate(make, options, each_route):
    verdict = examine(Problem(*make(), options))
    assert (verdict.faults, verdict.warning, verdict.claims_separation) == ({}, "", False)


@pytest.mark.parametrize("size", [1e-250, 1e250])
@pytest.mark.parametrize("ratio", [0, 1])
def test_weights_and_penalty_of_any_size(size, ratio, each_route):
    usual = sn.fit(X, Y, l1_ratio=ratio)
    model = sn.fit(X, Y, l1_ratio=ratio, penalty=size, sample_weight=np.full(120, size))
    assert model.converged
    assert model.objective / size == pytest.approx(usual.objective, rel=1e-6)


@pytest.mark.parametrize("share", [1e-6, 1e-12, 1e-20])
def test_a_soft_label_keeps_a_tiny_share(share):
    model = sn.fit(X, np.tile([1, share], (120, 1)))
    assert model.converged
    assert model.predict_proba(X)[:, 1] == pytest.approx(share / (1 + share), rel=1e-4, abs=0)


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize(
    "column, seed", [("microseconds", 0), ("nanoseconds", 0), ("huge cell", 0), ("huge cell", 1)]
)
def test_a_negligible_penalty_beside_a_large_factor_is_proven(column, seed, ratio):
    rng = np.random.default_rng(seed)
    seconds, shop = rng.uniform(1.5e9, 1.7e9, 6000), rng.integers(900, size=6000)
    scores = rng.normal(size=(900, 6))[shop] + np.outer(seconds - 1.6e9, np.arange(6)) / 4e8
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    values = {"microseconds": seconds * 1e6, "nanoseconds": seconds * 1e9}.get(column)
    if values is None:
        values, y[0] = np.append(1e15, (seconds[1:] - 1.6e9) / 1e8), 5
    table = pd.DataFrame({"time": values, "shop": pd.Categorical(shop)})
    assert sn.fit(table, y, l1_ratio=ratio).gap <= 1e-6
