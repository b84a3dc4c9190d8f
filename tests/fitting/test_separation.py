"""Separation is found when it is there, and only then."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

import softmax_numba as sn

from ..helpers import make_data, make_table, with_ones
from ..separated import forbid, separated_by_a_difference, sites


def is_separated(X, y):
    """The whole linear programme at once, with no fit."""
    K = y.max() + 1
    margins = [
        np.kron(np.eye(K)[a] - np.eye(K)[k], x)
        for x, a in zip(with_ones(X), y, strict=True)
        for k in range(K)
    ]
    return (
        -linprog(
            -np.sum(margins, 0), -np.array(margins), np.zeros(len(margins)), bounds=(-1, 1)
        ).fun
        > 1e-6
    )


@given(st.integers(6, 40), st.integers(1, 3), st.integers(2, 4), st.booleans(), st.integers(0, 99))
def test_agrees_with_the_whole_linear_programme(n, d, K, has_ties, seed):
    X, y = make_data(n, d, K, seed, signal=3)
    X = X.round() if has_ties else X
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = sn.fit(X * 1e3 + 1e6, y, penalty=0)
    assert [w.category for w in caught] == [sn.SeparationWarning] * int(is_separated(X, y))
    assert model.converged == (not caught)


@pytest.mark.parametrize("rows", [150, 100])
def test_iris_stops_promptly_with_finite_numbers(iris, rows):
    with pytest.warns(sn.SeparationWarning, match="no maximum.*penalty"):
        model = sn.fit(iris[0][:rows], iris[1][:rows], penalty=0)
    assert np.isfinite(model.coef).all()
    assert model.n_iter < 60
    assert not model.converged


def test_infer_names_the_class_the_terms_and_the_ways_out(iris):
    with pytest.raises(sn.SeparationError, match=r"Class 0 is separated.*'x2'.*firth=True"):
        sn.infer(*iris)
    X, y = make_table()
    y[(X["city"] == "Pune") & (y == "walk")] = "bus"
    with pytest.raises(sn.SeparationError, match=r"Class 'walk' is .* by 'city\[Pune\]', so"):
        sn.infer(X, y)


def test_strong_but_finite_effects_pass():
    x = np.append(np.linspace(-1, 1, 1000), [-1e-5, 1e-5])[:, None]
    y = np.append(np.arange(1000) >= 500, [True, False])
    assert sn.infer(x, y).table()["coef"].iloc[1] > 1000


def test_free_columns_can_separate_under_a_penalty(iris):
    with pytest.warns(sn.SeparationWarning, match="by 'x2', so"):
        sn.fit(*iris, penalty_factor=[1, 1, 0, 1])
    assert sn.fit(*iris, penalty_factor=[1, 0, 1, 1]).converged


def test_a_rare_level_in_a_model_too_large_to_examine_whole():
    levels, y = np.repeat(np.arange(2500), 4), np.tile([0, 1], 5000)
    X = sparse.csr_array((np.ones(10_000), (np.arange(10_000), levels)))
    assert sn.fit(X, y, penalty=0).converged
    y[levels == 1234] = 1
    with pytest.warns(sn.SeparationWarning, match="x1234"):
        sn.fit(X, y, penalty=0)


@pytest.mark.parametrize("has_intercept", [False, True])
def test_an_offset_that_fits_every_row_is_no_separation(has_intercept):
    X, y = np.random.default_rng(0).normal(size=(150, 4)), np.arange(150) % 3
    options = {"offset": 20 * np.eye(3)[y], "fit_intercept": has_intercept}
    model = sn.fit(X, y, penalty=0, **options)
    assert model.converged
    assert 0.9 < model.objective / (300 * np.exp(-20)) < 1
    assert all(model.converged for model in sn.fit_path(X, y, n_penalties=3, **options).models)


def test_separation_is_found_beside_an_offset(iris):
    offset = np.random.default_rng(0).normal(size=(100, 2))
    with pytest.warns(sn.SeparationWarning, match="completely"):
        sn.fit(iris[0][:100], iris[1][:100], penalty=0, offset=offset)


@pytest.mark.parametrize("shape, size, ratio", [((21_000, 50), 100, 0), ((210, 600), 1000, 1)])
def test_an_offset_so_good_that_the_loss_underflows(shape, size, ratio):
    X, y = np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) % 3
    model = sn.fit(X, y, l1_ratio=ratio, offset=size * np.eye(3)[y])
    assert model.converged
    assert model.objective == pytest.approx(2 * len(y) * np.exp(-size), rel=1e-6, abs=0)


def test_a_level_whose_other_classes_come_late():
    X, y = np.random.default_rng(0).random((30_000, 10)), np.arange(30_000) % 3
    X[:, 4] = np.isin(np.arange(30_000), [0, 29_998, 29_999])
    assert sn.infer(X, y).model.converged


def test_without_an_intercept_only_a_threshold_at_zero_separates():
    x, y = np.arange(1.0, 9)[:, None], np.arange(8) // 4
    assert sn.fit(x, y, penalty=0, fit_intercept=False).converged
    with pytest.warns(sn.SeparationWarning, match="completely"):
        sn.fit(x - 4.5, y, penalty=0, fit_intercept=False)


def test_a_tie_at_the_threshold_is_not_complete_separation():
    with pytest.raises(sn.SeparationError, match="are separated by"):
        sn.infer(np.array([[1.0], [2], [2], [3]]), [0, 0, 1, 1])


@pytest.mark.parametrize("size", [1e10, 1e12])
def test_one_huge_cell_does_not_make_the_other_rows_ties(size):
    x, y = np.append(np.arange(20.0), size)[:, None], np.append(np.arange(20) % 2, 1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        sn.fit(np.hstack([x, np.cos(x)]), y, penalty=0)
    assert sn.SeparationWarning not in [w.category for w in caught]


def test_the_fits_own_direction_spares_the_linear_programme(monkeypatch):
    forbid(monkeypatch, "scipy.optimize.linprog")
    with pytest.raises(sn.SeparationError, match="by 'x', 'b'"):
        sn.infer(separated_by_a_difference(), "y")


@pytest.mark.slow
@pytest.mark.parametrize("n_levels, size", [(300, 6), (130, 120)])
def test_a_threshold_for_each_level_spares_it_too(n_levels, size, monkeypatch):
    """The fit's own curvature is a diagonal or a sample here, and stalls far from the direction."""
    forbid(monkeypatch, "scipy.optimize.linprog")
    table, rng = sites(n_levels, size), np.random.default_rng(1)
    table["x"] = np.where(table["y"] == 2, 1, -1) * rng.random(len(table)) + np.tile(
        rng.normal(0, 3, n_levels), size
    )
    with pytest.raises(sn.SeparationError, match="Class 2 is separated"):
        sn.infer(table, "y")
