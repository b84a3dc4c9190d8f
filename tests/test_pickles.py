"""Pickles made by earlier releases. Every release must open them; never regenerate the files."""

import math
import pickle
import re

import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn

from .helpers import ROOT, make_table


def unpickle(name):
    return pickle.loads((ROOT / "tests" / name).read_bytes())


def test_a_model_of_the_first_release():
    model = unpickle("model-v1.pickle")
    expected = [[0.19736457419673503, 0.6664171209061454, 0.13621830489711959]]
    assert_allclose(model.predict_proba(make_table()[0][:1]), expected, rtol=1e-12)
    assert model.converged
    assert math.isnan(model.gap)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_classifier_of_the_first_release(iris):
    classifier = unpickle("classifier-v1.pickle")
    expected = [[0.03316696885506212, 0.9638442733180707, 0.0029887578268672625]]
    assert_allclose(classifier.predict_proba(iris[0][60:61]), expected, rtol=1e-12)
    assert_allclose(classifier.fit(*iris).predict_proba(iris[0][60:61]), expected, atol=1e-5)


def test_a_model_pickled_as_plain_data():
    model = unpickle("model-v2.pickle")
    assert_allclose(model.decision_function([[0] * 999 + [2]], offset=[[0, 1]]), [[11, 15]])


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_a_new_pickle_names_only_the_public_class(protocol):
    X, y = make_table()
    model = sn.fit(X, y)
    expected, content = model.predict_proba(X), pickle.dumps(model, protocol)
    assert re.findall(rb"softmax_numba[\w.]*", content) == [b"softmax_numba"]
    assert_allclose(pickle.loads(content).predict_proba(X), expected, rtol=0)
    assert pickle.loads(content)._schema == model._schema
