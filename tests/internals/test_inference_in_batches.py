"""Inference gives the same figures however its work is cut into batches, and dense or sparse."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import softmax_numba as sn

from ..election import ELECTION, ERRORS, make_people
from ..helpers import make_data

INFERENCE = "softmax_numba._internal.inference"
X = ELECTION[["tv", "school", "age"]]
PARTY = ELECTION["party"]
OPTIONS = ERRORS | {
    "firth": {"firth": True},
    "rows as units": {"strata": ELECTION.index % 100, "sampling_weight": ELECTION["weight"]},
}


def figures(y, options):
    result = sn.infer(X, y, **options)
    over = ELECTION["income"] // 5
    return [
        result.table(),
        result.predictions(over=over, compare="ratio"),
        result.marginal_effects(at={"age": [30, 60]}, over=over, compare="difference"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("rows_at_once", [7, 250])  # within a cluster, and more than a stratum
def test_few_rows_at_a_time(options, rows_at_once, monkeypatch):
    expected = figures(PARTY, OPTIONS[options])
    monkeypatch.setattr("softmax_numba._internal.rows.rows._SLAB_VALUES", 2000)
    monkeypatch.setattr(f"{INFERENCE}.effects.row_variance._VALUES_AT_ONCE", 0)
    monkeypatch.setattr(f"{INFERENCE}.effects.row_variance._LEAST_ROWS", rows_at_once)
    for found, table in zip(figures(PARTY, OPTIONS[options]), expected, strict=True):
        assert_allclose(found, table, rtol=1e-6, atol=1e-12)


def test_counts_and_nearly_collinear_columns_a_few_rows_at_a_time(monkeypatch):
    year = 2000.0 + np.arange(600)[:, None] % 21
    counts = np.random.default_rng(0).poisson(1.5, (600, 3))
    expected = sn.infer(year ** [1, 2, 3], counts, cov="robust").table()
    monkeypatch.setattr("softmax_numba._internal.rows.rows._SLAB_VALUES", 500)
    assert_allclose(sn.infer(year ** [1, 2, 3], counts, cov="robust").table(), expected, rtol=1e-6)


def test_an_inverse_in_several_parts():
    X, y = make_data(300, 6, 4)
    with mock.patch(f"{INFERENCE}.variance.covariance._COLUMNS_AT_ONCE", 4):
        parts = sn.infer(X, y).covariance
    assert_allclose(parts, sn.infer(X, y).covariance, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("formula", [None, "b + site + shop", "b * site + shop"])
def test_effects_of_large_factors(formula, monkeypatch):
    rows = np.arange(3000)
    table = make_people()[["b", "y"]].assign(
        site=pd.Categorical(rows % 37), shop=pd.Categorical(rows % 31)
    )
    result = sn.infer(table, "y", formula=formula, sample_weight=1 + rows % 3)
    assert sparse.issparse(result._estimate.data.X)
    whole = result.marginal_effects()
    monkeypatch.setattr(f"{INFERENCE}.effects.scored_rows._VALUES_AT_ONCE", 4000)
    monkeypatch.setattr(f"{INFERENCE}.effects.margins._VALUES_AT_ONCE", 0)
    monkeypatch.setattr(f"{INFERENCE}.variance.covariance._QUICK", 0)
    assert_allclose(result.marginal_effects(), whole, rtol=1e-8)


def test_a_formulas_sparse_columns_equal_its_dense_ones():
    table = ELECTION[["party", "age", "school"]].assign(rich=ELECTION["income"] > 18)
    at = {"rich": [True, False], "school": "b"}
    plain = sn.infer(table, "party")
    with mock.patch(f"{INFERENCE}.formula.packed_columns._MOST_DENSE", 0):
        result = sn.infer(table, "party", formula=".")
        effects = result.marginal_effects(at=at)
    pd.testing.assert_frame_equal(result.table(), plain.table())
    pd.testing.assert_frame_equal(effects, plain.marginal_effects(at=at))


def test_averages_that_would_not_fit_in_memory_are_refused(monkeypatch):
    result = sn.infer(X, PARTY)
    monkeypatch.setattr("softmax_numba._internal.inputs.arguments._memory", lambda: 100_000)
    assert len(result.marginal_effects()) == 12
    with pytest.raises(ValueError, match=r"errors of 600 averages needs.*fewer variables"):
        result.marginal_effects(over=ELECTION.index % 50)


def test_a_result_keeps_to_its_threads():
    with mock.patch("softmax_numba.inference.using_threads") as using_threads:
        sn.infer(X, PARTY, n_threads=1).predictions()
    using_threads.assert_called_with(1)
