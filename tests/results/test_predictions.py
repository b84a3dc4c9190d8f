"""A model's predictions: few of many features, offsets, and what they cost."""

import pickle
import typing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax, softmax

import softmax_numba as sn

from ..helpers import peak_bytes, run_code
from .models import thin_model, thin_theta


@pytest.mark.parametrize("width", [10, 1000])
@pytest.mark.parametrize("features", [[], [0, 4, 9]])
@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 8])
def test_unused_features_count_as_zero(width, features, kind, n_rows):
    model, X = thin_model(width, features), np.random.default_rng(1).normal(size=(n_rows, width))
    X[X < 0] = 0
    assert np.flatnonzero(model.coef.any(axis=0)).tolist() == features
    assert len(model.selected) == len(features)
    assert_array_equal(model.coef_table().to_numpy()[1:], model.coef.T)
    assert_allclose(model.decision_function(kind(X)), X @ model.coef.T + model.intercept)
    X[0, 7] = np.nan
    with pytest.raises(ValueError, match="row 0, column 7"):
        model.predict(kind(X))


def test_nothing_grows_with_the_width(tmp_path):
    X = sparse.csr_array(([2.0, 3.0], [5, 2**24 - 1], [0, 2]), shape=(1, 2**24))

    def use():
        model = pickle.loads(pickle.dumps(thin_model(2**24, [5, 77])))
        model.save(tmp_path / "model")
        model = sn.load(tmp_path / "model")
        theta = thin_theta(2)
        assert_allclose(model.decision_function(X)[0], 2 * theta[0] + theta[-1])

    assert peak_bytes(use) < 1e6
    assert (tmp_path / "model").stat().st_size < 2000


@pytest.mark.parametrize("width", [10, 1000])
def test_an_offset_is_added_to_the_scores(width):
    rng = np.random.default_rng(0)
    model, X, offset = thin_model(width, [2, 3]), rng.random((9, width)), rng.normal(0, 5, (9, 3))
    scores = model.decision_function(X) + offset
    assert_allclose(model.decision_function(X, offset=offset), scores)
    assert_allclose(model.predict_proba(X, offset=offset), softmax(scores, axis=1))
    assert_allclose(model.predict_log_proba(X, offset=offset), log_softmax(scores, 1), atol=1e-12)
    assert_array_equal(model.predict(X, offset=offset), scores.argmax(axis=1))
    table = pd.DataFrame(X).assign(a=offset[:, 0], b=offset[:, 1], c=offset[:, 2])
    assert_allclose(model.decision_function(table, offset=["a", "b", "c"]), scores)
    with pytest.raises(ValueError, match="a column for each class"):
        model.predict(X, offset=offset[:1])
    with pytest.raises(ValueError, match="different indexes"):
        model.predict(pd.DataFrame(X), offset=pd.DataFrame(offset)[::-1])


def test_the_methods_have_type_hints():
    for name in ("predict", "predict_proba", "decision_function", "coef_table", "save"):
        assert "return" in typing.get_type_hints(getattr(sn.Model, name))


@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("method", ["predict_proba", "predict_log_proba", "decision_function"])
def test_a_row_gets_the_same_digits_alone_as_among_a_few(kind, method):
    rng, predict = np.random.default_rng(0), getattr(thin_model(50, range(50), 12), method)
    X, offset = kind(rng.normal(size=(100, 50))), rng.normal(size=(100, 12))
    assert_array_equal(predict(X[7:8], offset=offset[7:8]), predict(X, offset=offset)[7:8])
    assert predict(X[:0]).shape == (0, 12)


@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 20, 400])
def test_many_batches_of_rows(kind, n_classes):
    rng, model = np.random.default_rng(0), thin_model(6, range(6), n_classes)
    n_rows = 200_001 // n_classes
    X, offset = rng.normal(size=(n_rows, 6)), rng.normal(size=(n_rows, n_classes))
    scores = X @ model.coef.T + model.intercept + offset
    assert_array_equal(model.predict(kind(X), offset=offset), scores.argmax(axis=1))
    assert_allclose(model.predict_proba(kind(X), offset=offset), softmax(scores, axis=1))


@pytest.mark.parametrize("n_rows", [1, 5000])
def test_log_probabilities_keep_their_digits(n_rows):
    model = thin_model(3, range(3))
    model.coef, model.intercept = np.eye(3), 0
    for scores, expected in (
        ([0, -50, -900], [-np.exp(-50), -50, -900]),
        ([4, 4, -900], [-np.log(2), -np.log(2), -904 - np.log(2)]),
        ([1e308, -1e308, 0], [0, -np.finfo(float).max, -1e308]),
    ):
        found = model.predict_log_proba(np.tile(scores, (n_rows, 1)))
        assert_allclose(found[-1], expected, rtol=1e-14)


@pytest.mark.parametrize("kind", [np.array, np.float32, sparse.csr_array])
def test_a_large_call_holds_little_beside_its_result(kind):
    model, X = thin_model(20, range(20), 30), kind(np.ones((40_000, 20)))
    result_bytes = 8 * 40_000 * 30
    assert peak_bytes(lambda: model.predict_log_proba(X)) < 1.3 * result_bytes
    assert peak_bytes(lambda: model.predict(X)) < 0.3 * result_bytes


@pytest.mark.parametrize("n_rows", [1, 5000])
def test_scores_that_are_not_finite_are_refused(n_rows):
    model = thin_model(10, range(10))
    model.coef[:, 2:4] = [0, 10]
    for column, value, message in ((2, np.inf, "row 0, column 2"), (3, 1e308, "overflow")):
        with pytest.raises(ValueError, match=message):
            model.predict_proba(np.tile(np.where(np.arange(10) == column, value, 0), (n_rows, 1)))


@pytest.mark.slow
def test_loading_and_predicting_compiles_nothing(tmp_path):
    thin_model(1000, range(1000)).save(tmp_path / "wide")
    code = f"""
        import numpy as np, scipy.sparse, softmax_numba as sn
        from tests.helpers import make_table
        small, wide = sn.load("tests/data/model-v1.npz"), sn.load({str(tmp_path / "wide")!r})
        for n_rows in (100, 101, 20_000):
            small.predict(make_table(n_rows)[0])
            wide.predict_proba(np.ones((n_rows, 1000), np.float32))
            wide.predict_log_proba(scipy.sparse.eye(n_rows, 1000))
        small.predict_proba(make_table(1_000_000)[0])
    """
    run_code(code, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert [file for file in (tmp_path / "cache").rglob("*") if file.is_file()] == []
