"""Arrays and sparse matrices give the same model in any layout, format or type."""

import pickle

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import softmax_numba as sn

from ..helpers import assert_same_model, make_data, peak_bytes

X, Y = make_data(120, 5, 3)
X[np.abs(X) < 0.5] = 0
X.flags.writeable = False


def fit(*args, **options):
    return sn.fit(*args, tol=1e-13, **options)


def test_layouts(tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    for same in (
        mapped,
        np.asfortranarray(X),
        strided,
        X.tolist(),
        X.astype(">f8"),
        X.astype(object),
    ):
        assert_array_equal(sn.fit(same, Y).coef, sn.fit(X, Y).coef)


@pytest.mark.parametrize("dtype, order", [("f8", "C"), ("f8", "F"), ("f4", "C")])
@pytest.mark.slow
def test_a_contiguous_array_is_not_copied(dtype, order):
    X, y = make_data(40_000, 100, 3)
    X = np.asarray(X, dtype, order)
    assert peak_bytes(lambda: sn.fit(X, y).predict(X)) < X.nbytes * 0.9


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_formats(form, kind):
    matrix = kind(X).asformat(form)
    model = fit(matrix, Y, standardize=True)
    assert_same_model(model, fit(X, Y, standardize=True))
    assert_allclose(model.predict_proba(matrix), model.predict_proba(X), atol=1e-14)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unsorted_duplicated_read_only_sparse_is_not_modified(index_type):
    matrix = sparse.csr_array(X.shape)
    matrix.data = np.tile(X[:, ::-1] / 2, 2).ravel()
    matrix.indices = np.tile(np.arange(5, dtype=index_type)[::-1], 240)
    matrix.indptr = np.arange(121, dtype=index_type) * 10
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    before = pickle.dumps(matrix)
    assert_same_model(fit(matrix, Y), fit(X, Y))
    assert pickle.dumps(matrix) == before


def test_a_sparse_timestamp_keeps_its_digits():
    stamped = np.column_stack([X, 1.7e12 + np.arange(120) % 7])
    assert sn.fit(sparse.csr_array(stamped), Y).objective == pytest.approx(
        sn.fit(stamped, Y).objective, 1e-7
    )


@pytest.mark.slow
def test_wide_sparse_data_is_solved_without_densifying():
    rng = np.random.default_rng(0)
    matrix, y = (
        sparse.random_array((5000, 80_000), density=2e-4, random_state=rng, format="csr"),
        rng.integers(3, size=5000),
    )
    assert peak_bytes(lambda: sn.fit(matrix, y)) < 1e8
    model = sn.fit(matrix, y, tol=1e-12)
    assert_allclose((np.eye(3)[y] - model.predict_proba(matrix)).T @ matrix, model.coef, atol=1e-3)


def test_standardize():
    wide = X * [1, 10, 1e3, 1e-3, 5] + 3
    model, plain = fit(wide, Y, standardize=True), fit(wide / wide.std(axis=0), Y)
    assert_allclose(model.coef * wide.std(axis=0), plain.coef, atol=1e-6)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats(name):
    kind = getattr(ml_dtypes, name)
    narrow, weights = X.astype(kind), (1 + Y).astype(kind)
    expected = fit(narrow.astype(np.float32), Y, sample_weight=1 + Y)
    for same in (narrow, pd.DataFrame(narrow), pd.DataFrame(narrow).astype({0: float})):
        model = fit(same, Y.astype(kind), sample_weight=weights)
        assert_same_model(model, expected)
        assert_array_equal(model.predict(same), expected.predict(narrow))
