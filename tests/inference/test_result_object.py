"""An `Inference` is public and typed, and nothing outside it can change its figures."""

import pickle
import pydoc
import typing

from numpy.testing import assert_allclose

import softmax_numba as sn

from ..helpers import make_data, make_table


def test_the_result_does_not_change_with_the_users_array():
    X, y = make_data()
    result, expected = sn.infer(X, y), sn.infer(X, y).marginal_effects()
    X[:] = 0
    assert_allclose(result.marginal_effects(), expected)


def test_help_shows_short_types():
    for function in (sn.infer, sn.Inference.predict_interval):
        text = pydoc.render_doc(function)
        assert "X: 'Features'" in text and "numpy" not in text


def test_the_result_is_public_typed_and_picklable():
    result = sn.infer(*make_table())
    assert typing.get_type_hints(sn.infer)["return"] is sn.Inference is type(result)
    for name, method in vars(sn.Inference).items():
        if callable(method) and not name.startswith("_"):
            assert "return" in typing.get_type_hints(method)
    assert_allclose(pickle.loads(pickle.dumps(result)).predictions(), result.predictions())


def test_editing_what_it_hands_out_changes_none_of_its_figures():
    X, y = make_table()
    result = sn.infer(X, y)
    expected = sn.infer(X, y)
    result.model.coef[:] = 0
    result.model.intercept[:] = 1
    covariance = result.covariance
    covariance.iloc[:] = 0
    assert str(result) == str(expected)
    assert_allclose(result.marginal_effects(), expected.marginal_effects())
    assert_allclose(result.predict_interval(X), expected.predict_interval(X))
