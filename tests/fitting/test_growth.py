"""The cost of an ordinary job grows no faster than the job. Costs are counts, and never times."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import softmax_numba as sn

from ..helpers import make_data, peak_bytes


def sites(n_levels, rows_each):
    """Three classes, a number and a factor. With three rows or more, each site has every class."""
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(n_levels), rows_each)
    y = np.arange(len(site)) % 3
    x = rng.normal(size=len(site)) + y / 2
    return pd.DataFrame({"x": x, "site": pd.Categorical(site), "y": y})


def infer(table):
    return partial(sn.infer, table, "y", n_threads=1)


def marginal_effects(table):
    return sn.infer(table, "y", n_threads=1).marginal_effects


def refusal(table):
    lacks_a_class = (table["site"] == 0) & (table["y"] == 0)
    separated = table[~lacks_a_class]

    def refuse():
        with pytest.raises(sn.SeparationError):
            sn.infer(separated, "y", n_threads=1)

    return refuse


def lasso_path(table):
    return partial(sn.fit_path, table, "y", l1_ratio=1, n_penalties=5, n_threads=1)


@pytest.mark.slow
@pytest.mark.parametrize("job", [infer, marginal_effects, refusal, lasso_path])
def test_a_factor_is_never_expanded_to_dense_columns(job):
    n_levels = 200
    few_rows = sites(n_levels, rows_each=60)
    many_rows = sites(n_levels, rows_each=600)
    growth = peak_bytes(job(many_rows)) - peak_bytes(job(few_rows))
    bytes_per_row = growth / (len(many_rows) - len(few_rows))
    dense_row = 8 * n_levels
    assert bytes_per_row < dense_row / 4


@pytest.mark.slow
def test_predicting_one_row_allocates_nothing_for_each_level():
    n_levels = 100_000
    table = sites(n_levels, rows_each=2)
    model = sn.fit(table, "y", progress=False)
    row = table[:1].astype({"site": int})
    assert peak_bytes(partial(model.predict, row)) < n_levels


@pytest.mark.slow
def test_empty_hashed_columns_cost_no_coefficients(tmp_path):
    rng = np.random.default_rng(0)
    n_classes = 20
    n_buckets = 2**20
    compact = sparse.csr_array(rng.poisson(0.02, size=(1000, 500)).astype(float))
    buckets = np.sort(rng.choice(n_buckets, compact.shape[1], replace=False))
    hashed = sparse.csr_array(
        (compact.data, buckets[compact.indices], compact.indptr), shape=(1000, n_buckets)
    )
    y = np.arange(1000) % n_classes

    extra_memory = peak_bytes(partial(sn.fit, hashed, y)) - peak_bytes(partial(sn.fit, compact, y))
    full_coef = 8 * n_classes * n_buckets
    assert extra_memory < full_coef / 10

    compact_model = sn.fit(compact, y)
    hashed_model = sn.fit(hashed, y)
    assert hashed_model.n_iter == compact_model.n_iter
    compact_model.save(tmp_path / "compact.npz")
    hashed_model.save(tmp_path / "hashed.npz")
    assert (tmp_path / "hashed.npz").stat().st_size < 2 * (tmp_path / "compact.npz").stat().st_size


def test_iterations_do_not_grow_with_the_rows():
    X, y = make_data(n=100_000, d=20, K=5)
    few = sn.fit(X[:1000], y[:1000])
    many = sn.fit(X, y)
    assert many.n_iter <= 2 * few.n_iter


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_iterations_do_not_grow_with_the_spread_of_the_units(l1_ratio):
    X, y = make_data(n=2000, d=20, K=5)
    plain = sn.fit(X, y, l1_ratio=l1_ratio)
    mixed = sn.fit(X * np.geomspace(1, 1e6, 20), y, l1_ratio=l1_ratio)
    assert mixed.n_iter <= 2 * plain.n_iter
