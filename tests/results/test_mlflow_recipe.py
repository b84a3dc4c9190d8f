"""The types that docs/scikit-learn.md says to trust are enough for skops, which MLflow uses."""

import re

import pytest
import skops.io
from numpy.testing import assert_allclose

from softmax_numba.sklearn import LogisticRegression, LogisticRegressionCV, SoftmaxClassifier

from ..helpers import ROOT


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), LogisticRegressionCV(Cs=2, cv=2), SoftmaxClassifier()]
)
def test_the_recipe_in_the_docs(estimator, iris):
    name = type(estimator).__name__
    trusted = [f"softmax_numba.sklearn.{name}"]
    if name == "SoftmaxClassifier":
        page = (ROOT / "docs/scikit-learn.md").read_text("utf-8")
        trusted += re.findall(r'also needs\s+`"(.+?)"', page)
    loaded = skops.io.loads(skops.io.dumps(estimator.fit(*iris)), trusted=trusted)
    assert_allclose(loaded.predict_proba(iris[0]), estimator.predict_proba(iris[0]), rtol=0)


def test_a_classifier_logged_by_the_recipe_of_0_3_0():
    trusted = ["softmax_numba.sklearn.SoftmaxClassifier", "softmax_numba._model.model.Model"]
    loaded = skops.io.load(ROOT / "tests/data/classifier-0.3.0.skops", trusted=trusted)
    expected = [[0.29058166626689685, 0.41883666746620646, 0.2905816662668967]]
    assert_allclose(loaded.predict_proba([[2.5]]), expected, rtol=1e-12)
    assert_allclose(loaded.model_.predict_proba([[2.5]]), expected, rtol=1e-12)
