"""A fitted model: few of many features, offsets, and its use as a start."""

import pickle
import typing
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax, softmax

import softmax_numba as sn
from softmax_numba._internal.inputs.schema import Schema
from softmax_numba._internal.model.state import State
from softmax_numba.model import aligned_theta

from ..helpers import assert_same_model, make_table, peak_bytes, run_code


def thin_model(width, features):
    theta = np.random.default_rng(0).normal(size=(len(features) + 1, 3))
    features = np.array(features, np.intp)
    return sn.Model(State(theta, np.arange(3), Schema(width), 1.0, True, 1, 0.0, features))


@pytest.mark.parametrize("width", [10, 1000])
@pytest.mark.parametrize("features", [[], [0, 4, 9]])
@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 8])
def test_unused_features_count_as_zero(width, features, kind, n_rows):
    model, X = thin_model(width, features), np.random.default_rng(1).normal(size=(n_rows, width))
    X[X < 0] = 0
    assert np.flatnonzero(model.coef.any(axis=0)).tolist() == features
    assert model._state.n_nonzero == len(features)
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
        theta = model._state.theta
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
    with mock.patch("softmax_numba.model._SCORES_AT_ONCE", 12):
        assert_array_equal(model.predict(X, offset=offset), scores.argmax(axis=1))
    table = pd.DataFrame(X).assign(a=offset[:, 0], b=offset[:, 1], c=offset[:, 2])
    assert_allclose(model.decision_function(table, offset=["a", "b", "c"]), scores)
    with pytest.raises(ValueError, match="a column for each class"):
        model.predict(X, offset=offset[:1])
    with pytest.raises(ValueError, match="different indexes"):
        model.predict(pd.DataFrame(X), offset=pd.DataFrame(offset)[::-1])


def test_init_is_matched_by_name():
    X, y = make_table()
    is_old = (X["city"] != "Lima") & (y != "car")
    old = sn.fit(X[is_old].assign(gone=X["age"] ** 2).iloc[:, ::-1], y[is_old])
    new = sn.fit(X, y)
    start = aligned_theta(old, new._schema, new.classes)
    expected = old.coef_table().reindex([*new.feature_names, "intercept"], columns=new.classes)
    assert expected.isna().all(axis=0).sum() == expected.isna().all(axis=1).sum() == 1
    assert_array_equal(start, expected.fillna(0))
    assert_same_model(sn.fit(X, y, init=old, tol=1e-13), sn.fit(X, y, tol=1e-13))
    assert sn.fit(X.add_prefix("new "), y, init=new).n_iter <= 1


def test_the_methods_have_type_hints():
    for name in ("predict", "predict_proba", "decision_function", "coef_table", "save"):
        assert "return" in typing.get_type_hints(getattr(sn.Model, name))


@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("method", ["predict_proba", "predict_log_proba", "decision_function"])
def test_few_rows_get_what_many_do(kind, method):
    rng, predict = np.random.default_rng(0), getattr(thin_model(10, range(10)), method)
    X = kind(
        rng.normal(size=(2000, 10))
        * np.geomspace(300, 0.01, 2000)[np.arange(2000) * 37 % 2000, None]
    )
    offset = rng.normal(size=(2000, 3))
    with mock.patch("softmax_numba.model._predict_in_numpy", None):
        many = predict(X, offset=offset)
    with mock.patch("softmax_numba.model.predict", None):
        few = predict(X[:100], offset=offset[:100])
        assert_array_equal(predict(X[7:8], offset=offset[7:8]), few[7:8])
        assert predict(X[:0]).shape == (0, 3)
    assert_allclose(few, many[:100], rtol=1e-11, atol=1e-290)


@pytest.mark.parametrize("n_rows", [1, 5000])
def test_scores_that_are_not_finite_are_refused(n_rows):
    model = thin_model(10, range(10))
    model._state.theta[2:4] = [[0], [10]]
    for column, value, message in ((2, np.inf, "row 0, column 2"), (3, 1e308, "overflow")):
        with pytest.raises(ValueError, match=message):
            model.predict_proba(np.tile(np.where(np.arange(10) == column, value, 0), (n_rows, 1)))


def test_loading_and_predicting_a_few_rows_compiles_nothing(tmp_path):
    thin_model(1000, range(1000)).save(tmp_path / "wide")
    code = f"""
        import numpy as np, softmax_numba as sn
        from tests.helpers import make_table
        sn.load("tests/data/model-v1.npz").predict(make_table()[0])
        sn.load({str(tmp_path / "wide")!r}).predict_proba(np.ones((100, 1000)))
    """
    run_code(code, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert not list(tmp_path.rglob("*.nbi"))
