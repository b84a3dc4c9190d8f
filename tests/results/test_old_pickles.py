"""Pickles made by earlier releases. Every release must open them; never regenerate the files."""

import math
import pickle

import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..helpers import ROOT, make_data, make_table, run_code


def unpickle(name):
    return pickle.loads((ROOT / "tests/data" / name).read_bytes())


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


@pytest.mark.parametrize(
    "name, expected",
    [
        ("path-v1.pickle", [0.3675, 0.38260700980211737, 0.3898638911113275, 0.3817816199612446]),
        ("path-v2.pickle", [0.3675, 0.38260700984831775, 0.3898638517868402, 0.3817816480785323]),
    ],
)
def test_paths(name, expected):
    old, row = unpickle(name), make_table()[0][:1]
    for path in (old, pickle.loads(pickle.dumps(old))):
        assert type(path) is sn.Path
        assert_allclose([m.predict_proba(row)[0, 0] for m in path.models], expected, rtol=1e-12)
        assert path.penalties[1] == 273.17605257303114
        assert path.table()["features"].tolist() == [m.coef.any(0).sum() for m in path.models]
        assert path.plot(Figure().subplots()).lines


@pytest.mark.parametrize(
    "name, probability, loss",
    [
        ("cv-v1.pickle", 0.20121216578969636, 0.877047102496252),
        ("cv-v2.pickle", 0.20121217311602307, 0.8770471074434465),
    ],
)
def test_cross_validations(name, probability, loss):
    old = unpickle(name)
    for cv in (old, pickle.loads(pickle.dumps(old))):
        assert type(cv) is sn.CrossValidation
        assert_allclose(cv.model.predict_proba(make_table()[0][:1])[0, 0], probability, rtol=1e-12)
        assert cv.scores["log_loss"][cv.penalty] == loss
        assert "penalty 0.7415, held-out log-loss 0.877, accuracy 62.7%" in repr(cv)
        assert_allclose(cv.plot(Figure().subplots()).lines[0].get_ydata()[-1], loss)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_estimators_of_the_second_release():
    found = [e.predict_proba(make_data()[0])[0, 0] for e in unpickle("estimators-v2.pickle")]
    assert_allclose(found, [0.37353734522757565] * 2 + [0.37353734522785337], rtol=1e-13)


def test_a_cross_validation_of_the_first_release_has_only_the_chosen_model():
    cv = unpickle("cv-v1.pickle")
    assert cv.path.penalties.tolist() == [cv.penalty]
    assert cv.path.models == [cv.model]
    n_features = cv.model.coef.any(axis=0).sum()
    assert cv.best.loc["min"].tolist()[:3] == [cv.penalty, n_features, 0.877047102496252]
    assert cv.held_out.shape == (0, 3)


@pytest.mark.parametrize(
    "module, name",
    [
        ("_errors", "SeparationError"),
        ("_api.fit", "fit"),
        ("_tutorial", "cost"),
        ("_model", "load"),
    ],
)
def test_functions_and_errors_are_found_where_they_were(module, name):
    assert pickle.loads(f"csoftmax_numba.{module}\n{name}\n.".encode()) is getattr(sn, name)


def test_rows_on_dask_say_why_they_cannot_be_opened():
    new_instance = b"\x80\x02csoftmax_numba._data.cluster\nPartitionedRows\n)\x81."
    with pytest.raises(ValueError, match="on Dask data by an earlier release"):
        pickle.loads(new_instance)


@pytest.mark.slow
def test_a_pickle_opens_before_the_library_is_imported():
    code = """
        import pickle, sys
        print(pickle.load(open("tests/data/path-v1.pickle", "rb")), "pandas" in sys.modules)
    """
    output = run_code(code)
    assert "<Path: 4 penalties" in output
    assert output.split()[-1] == "False"
