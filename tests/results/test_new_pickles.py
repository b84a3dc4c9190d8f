"""A pickle is plain data with a version, and holds no column that the fit did not use."""

import copy
import io
import pickle

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import softmax_numba as sn
from softmax_numba.sklearn import LogisticRegression

from ..releases import CASES, DESIGN, NUMBERS, PEOPLE, ROW, SPLINES, Y, numbers_of

pytestmark = pytest.mark.filterwarnings("ignore:The formula jumps", "ignore:The best penalty")

LIBRARIES = {"builtins", "numpy", "scipy", "pandas", "sklearn"}
PUBLIC = {
    "softmax_numba.model": {"Model"},
    "softmax_numba.paths": {"Path", "CrossValidation"},
    "softmax_numba.inference": {"Inference", "Interval", "LikelihoodRatio"},
    "softmax_numba.sklearn": {"LogisticRegression", "LogisticRegressionCV", "SoftmaxClassifier"},
}


class StrictUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.split(".")[0] in LIBRARIES or name in PUBLIC.get(module, ()), (module, name)
        return super().find_class(module, name)


def strictly_repickled(result):
    return StrictUnpickler(io.BytesIO(pickle.dumps(result))).load()


def make(name):
    if name == "lr_test":
        return make("table").lr_test
    if name == "interval":
        return make("table").predict_interval(PEOPLE)
    X, fit = CASES[name]
    return fit(X)


def assert_same_numbers(found, expected):
    for key, value in expected.items():
        if isinstance(value, np.ndarray):
            assert_allclose(found[key], value, 1e-7, 1e-12, err_msg=key)
        else:
            assert found[key] == value


@pytest.mark.parametrize("name", [name for name in CASES if name != "dates"])
def test_a_pickle_names_only_public_classes_and_gives_the_same_numbers(name):
    result = make(name)
    fresh = strictly_repickled(result)
    expected = numbers_of(result, name)
    assert_same_numbers(numbers_of(fresh, name), expected)
    assert_same_numbers(numbers_of(strictly_repickled(result), name), expected)
    assert repr(fresh) == repr(result)


@pytest.mark.parametrize("name", ["lr_test", "interval"])
def test_the_small_results_name_only_public_classes(name):
    result = make(name)
    found = strictly_repickled(result)
    assert type(found) is type(result)
    assert_allclose(found, result, rtol=0)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol(protocol):
    cv, study = make("cv"), make("formula design")
    new_cv, new_study, lr_test = pickle.loads(pickle.dumps([cv, study, study.lr_test], protocol))
    assert_allclose(new_cv.model.predict_proba(PEOPLE), cv.model.predict_proba(PEOPLE), rtol=0)
    assert new_cv.model in new_cv.path.models
    assert_frame_equal(new_cv.scores, cv.scores, check_exact=True)
    assert_frame_equal(new_cv.best, cv.best, check_exact=True)
    assert_frame_equal(new_study.marginal_effects(), study.marginal_effects())
    assert lr_test.df == study.lr_test.df


@pytest.mark.parametrize("name", ["model", "wide path", "sparse", "splines"])
def test_joblib_may_map_the_arrays_read_only(name, tmp_path):
    result = make(name)
    joblib.dump(result, tmp_path / "result")
    mapped = joblib.load(tmp_path / "result", mmap_mode="r")
    assert_same_numbers(numbers_of(mapped, name), numbers_of(result, name))


@pytest.mark.parametrize(
    "name",
    [
        *["model", "path", "cv", "table", "lr_test", "interval"],
        *["LogisticRegression", "LogisticRegressionCV", "SoftmaxClassifier"],
    ],
)
def test_a_later_version_is_refused(name, monkeypatch):
    result = make(name)
    stored = result.__getstate__()
    later = stored | {"version": stored["version"] + 1}
    monkeypatch.setattr(type(result), "__getstate__", lambda self: later)
    with pytest.raises(ValueError, match=f"{type(result).__name__} was pickled by a later release"):
        pickle.loads(pickle.dumps(result))


def test_a_result_with_shares_has_a_later_version_than_those_without():
    """Release 0.4.0 reads version 1, and would take the shares for counts."""
    shares = np.column_stack([1 + ROW % 7, 7 - ROW % 7]) / 8
    result = sn.infer(NUMBERS, shares, cov="robust")
    assert result.__getstate__()["version"] > 1
    opened = strictly_repickled(result)
    assert repr(opened) == repr(result)


def test_an_inference_on_dask_data_opens_in_the_same_release():
    result = sn.infer(da.from_array(NUMBERS, chunks=(75, -1)), Y)
    opened = pickle.loads(pickle.dumps(result))
    assert_frame_equal(opened.predictions(), result.predictions())
    assert_allclose(strictly_repickled(result.model).coef, result.model.coef, rtol=0)


class Tagged(LogisticRegression):
    """A user's subclass."""


def test_the_version_is_no_attribute_of_an_estimator():
    plain, tagged = LogisticRegression().fit(NUMBERS, Y), Tagged()
    tagged.version = "7b"
    assert vars(pickle.loads(pickle.dumps(plain))).keys() == vars(plain).keys()
    assert "version" not in vars(plain)
    assert pickle.loads(pickle.dumps(tagged)).version == "7b"


def make_private_table():
    """Columns and row labels that could name people. Most repeat, so `over` could use them."""
    table = PEOPLE.assign(
        name=[f"secret {row}" for row in ROW],
        email=[f"secret{row % 30}@mail" for row in ROW],
        doctor=pd.Categorical([f"Dr secret {row % 3}" for row in ROW]),
        income=123456.789 + ROW % 2,
        household=[f"secret house {row % 39}" for row in ROW],
    )
    return table.set_axis([f"secret row {row}" for row in ROW])


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "age + city"},
        {"formula": SPLINES, "subset": ROW > 20},
        {"formula": "age", **DESIGN, "cluster": "household", "strata": "doctor"},
    ],
)
def test_a_pickle_leaks_no_unused_column(options):
    result = sn.infer(make_private_table(), Y, **options)
    result.predictions(over="email")  # nor anything that this leaves behind
    for content in (pickle.dumps(result), pickle.dumps(result.model)):
        assert b"secret" not in content
        assert b"email" not in content
        assert np.float64(123456.789).tobytes() not in content
        assert np.float64(123456.789).byteswap().tobytes() not in content


def test_a_column_that_only_gave_the_clusters_is_not_pickled():
    table = make_private_table()[["age", "city", "household"]]
    content = pickle.dumps(sn.infer(table, Y, cluster="household"))
    assert b"Oslo" in content
    assert b"secret" not in content


def test_over_takes_the_values_of_a_column_that_was_left_out():
    table = make_private_table()
    result = sn.infer(table, Y, formula="age", subset=ROW > 20)
    opened = pickle.loads(pickle.dumps(result))
    with pytest.raises(ValueError, match=r"left out when this result was pickled.*X\['doctor'\]"):
        opened.predictions(over="doctor")
    assert_frame_equal(opened.predictions(over=table["doctor"]), result.predictions(over="doctor"))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_keeps_the_unused_columns(duplicate):
    result = sn.infer(make_private_table(), Y, formula="age")
    twin = duplicate(result)
    assert_frame_equal(twin.predictions(over="doctor"), result.predictions(over="doctor"))
    assert (twin.model is result.model) == (duplicate is copy.copy)
    assert b"secret" not in pickle.dumps(twin)
