"""Everything that a model gives follows an edit to it. Nothing else does."""

import copy
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.special import softmax

import softmax_numba as sn
from softmax_numba.sklearn import SoftmaxClassifier

from ..helpers import make_data, make_table, peak_bytes
from .models import thin_model

TABLE, Y = make_table()
DUMMIES = pd.get_dummies(TABLE, prefix_sep="[", dtype=float).astype(float)
DUMMIES.columns = [f"{name}]" if "[" in name else name for name in DUMMIES]
WIDE = np.random.default_rng(0).normal(size=(7, 1000))


def assert_predicts(model, X, matrix, coef, intercept):
    scores = matrix @ coef.T + intercept
    assert_allclose(model.decision_function(X), scores, atol=1e-11)
    assert_allclose(model.predict_proba(X), softmax(scores, axis=1), atol=1e-11)
    assert_allclose(np.exp(model.predict_log_proba(X)), softmax(scores, axis=1), atol=1e-11)
    assert_array_equal(model.predict(X), model.classes[scores.argmax(axis=1)])


def of_table(model, X=TABLE):
    return model, X, DUMMIES[model.feature_names].to_numpy()


def of_named_columns():
    names = [{"name": f"c{j}", "levels": None, "boolean": False} for j in range(1000)]
    table = pd.DataFrame(WIDE).add_prefix("c")
    return thin_model(1000, [3, 500], columns=names), table, WIDE


def of_array():
    X, y = make_data()
    return sn.fit(X, y), X, X


# Each gives a model, its X, and X's features as an array.
CASES = {
    "array": of_array,
    "table": lambda: of_table(sn.fit(TABLE, Y)),
    "polars": lambda: of_table(sn.fit(TABLE, Y), pl.DataFrame(TABLE.to_dict("list"))),
    "lasso": lambda: of_table(sn.fit(TABLE, Y, l1_ratio=1, penalty=60)),
    "start of a path": lambda: of_table(sn.fit_path(TABLE, Y, l1_ratio=1, n_penalties=3).models[0]),
    "inference": lambda: of_table(sn.infer(TABLE, Y).model),
    "wide array": lambda: (thin_model(1000, [3, 500]), WIDE, WIDE),
    "wide sparse": lambda: (thin_model(1000, [3, 500]), sparse.csr_array(WIDE), WIDE),
    "wide table": of_named_columns,
}


@pytest.mark.parametrize("case", CASES)
def test_predictions_follow_edits_to_arrays_that_are_held(case):
    model, X, matrix = CASES[case]()
    model.predict(X)
    intercept = model.intercept
    last_column = model.coef[:, -1]  # a view of a view
    expected = model.coef.copy()
    for step in (1, -3, 0):
        last_column[:] = expected[:, -1] = [step, 0, -2 * step]
        assert_predicts(model, X, matrix, expected, intercept)
    intercept[1] += 0.5
    assert_predicts(model, X, matrix, expected, intercept)


@pytest.mark.parametrize("case", CASES)
def test_predictions_follow_edits_that_hold_nothing(case):
    model, X, matrix = CASES[case]()
    coef, intercept = model.coef.copy(), model.intercept.copy()
    assert_predicts(model, X, matrix, coef, intercept)
    model.intercept[0] = intercept[0] = 2
    assert_predicts(model, X, matrix, coef, intercept)
    model.coef[2, 1] = coef[2, 1] = 4
    assert_predicts(model, X, matrix, coef, intercept)
    model.coef *= 2
    model.intercept = [1, 2, 3]
    assert_predicts(model, X, matrix, 2 * coef, [1, 2, 3])
    model.coef = 0
    assert_predicts(model, X, matrix, 0 * coef, [1, 2, 3])
    model.coef = coef + 0.01
    assert_predicts(model, X, matrix, coef + 0.01, [1, 2, 3])


@pytest.mark.parametrize("case", CASES)
def test_an_edit_is_saved_and_pickled_but_reaches_no_earlier_copy(case, tmp_path):
    model, X, matrix = CASES[case]()
    coef, intercept = model.coef, model.intercept
    coef[0, -1], intercept[2] = 3, -1
    model.save(tmp_path / "model")
    copies = [sn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    copies += [copy.copy(model), copy.deepcopy(model)]
    expected = coef.copy(), intercept.copy()
    coef[0, -1], intercept[2] = 50, 50
    model.predict(X)
    for other in copies:
        assert_predicts(other, X, matrix, *expected)


def test_the_columns_that_a_table_needs_follow_an_edit():
    model = sn.fit(TABLE, Y)
    model.coef[:, 1:] = 0
    assert model.selected == ["age"]
    assert_array_equal(model.predict(TABLE[["age"]]), model.predict(TABLE))
    model.coef[0, model.feature_names.index("city[Oslo]")] = 7
    assert model.selected == ["age", "city"]
    assert model.coef_table().loc["city[Oslo]"].tolist() == [7, 0, 0]
    with pytest.raises(ValueError, match="lacks columns that the model needs: 'city'"):
        model.predict(TABLE[["age"]])


def test_a_formula_follows_an_edit():
    model = sn.infer(TABLE, Y, formula="log(age)").model
    before = model.decision_function(TABLE)
    model.coef[1] += 1
    assert_allclose(model.decision_function(TABLE)[:, 1], before[:, 1] + np.log(TABLE["age"]))


def test_an_edit_reaches_no_other_model_of_a_path():
    path = sn.fit_path(TABLE, Y, l1_ratio=1, penalties=[1e6, 1e5, 1, 1])
    before = [model.predict_proba(TABLE) for model in path.models]
    for edited in path.models[::2]:
        edited.coef += 1
        edited.intercept[0] += 1
        edited.classes[0] = "van"
        edited.predict(TABLE)
    for model, expected in zip(path.models[1::2], before[1::2], strict=True):
        assert_array_equal(model.predict_proba(TABLE), expected)
        assert "van" not in model.classes
    assert path.table()["features"].tolist()[:2] == [7, 0]


def test_an_edit_does_not_reach_the_classifier():
    X, y = make_data()
    classifier = SoftmaxClassifier().fit(X, y)
    before = classifier.predict_proba(X)
    classifier.model_.coef = 0
    assert_array_equal(classifier.predict_proba(X), before)


def test_a_lazy_prediction_is_of_the_model_as_it_was():
    model, X, _ = of_array()
    coef, expected = model.coef, model.predict_proba(X)
    lazy = model.predict_proba(da.from_array(X, chunks=(50, -1)))
    coef[0] += 1
    assert_allclose(lazy.compute(scheduler="synchronous"), expected)


def test_a_model_that_was_mapped_read_only_can_be_edited(tmp_path):
    model, X, _ = of_array()
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    mapped.intercept += 1
    assert_predicts(mapped, X, X, model.coef, model.intercept + 1)
    mapped.coef *= 2
    assert_predicts(mapped, X, X, 2 * model.coef, model.intercept + 1)


def test_bad_edits():
    model, X, _ = of_array()
    for values in (model.coef[0], model.coef.T):
        with pytest.raises(ValueError, match=r"coef must have the shape \(3, 4\)"):
            model.coef = values
    with pytest.raises(ValueError, match="intercept must hold real numbers"):
        model.intercept = list("abc")
    model.intercept[0] = np.nan
    with pytest.raises(ValueError, match="edited to NaN"):
        model.predict(X)


def test_a_wide_model_stays_small_until_its_coef_is_read():
    model = thin_model(2**18, [5, 77])
    row = sparse.csr_array((1, 2**18))

    def use():
        model.intercept[0] += 1
        return model.predict(row), model.selected, pickle.dumps(model)

    assert peak_bytes(use) < 2**16


def test_a_wide_model_is_stored_small_after_an_edit():
    model = thin_model(2**18, [5, 77])
    model.coef[1, 9] = 2
    assert model.selected == [5, 9, 77]
    assert len(pickle.dumps(model)) < 2**12


def test_one_row_costs_less_than_a_copy_of_coef_after_an_edit():
    n_levels = 50_000
    sites = {"name": "site", "levels": list(range(n_levels)), "boolean": False}
    model = thin_model(n_levels, range(n_levels), columns=[sites])
    row = pd.DataFrame({"site": [7]})
    model.intercept[0] += 1
    model.predict(row)
    assert peak_bytes(lambda: model.predict(row)) < n_levels / 2
    model.coef[0, 7] = 100
    assert model.predict(row).tolist() == [0]
    assert peak_bytes(lambda: model.predict(row)) < model.coef.nbytes / 4


@pytest.mark.parametrize("case", ["lasso", "wide array", "wide sparse"])
def test_no_edit_is_lost_while_other_threads_read(case):
    model, X, matrix = CASES[case]()
    coef, intercept = copy.copy(model).coef, copy.copy(model).intercept
    is_done = threading.Event()

    def read():
        while not is_done.is_set():
            model.coef.sum()
            model.predict(X[:2])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            for step in range(3000):
                cell = step % 3, step % 7
                model.coef[cell] += 1 / 1024
                coef[cell] += 1 / 1024
                model.intercept[0] = intercept[0] = step % 5
        finally:
            is_done.set()
            sys.setswitchinterval(interval)
    for reader in readers:
        reader.result()
    assert_array_equal(model.coef, coef)
    assert_predicts(model, X, matrix, coef, intercept)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_an_edit_of_a_copy_does_not_reach_the_model(duplicate):
    model = sn.fit(TABLE, Y)
    expected = model.coef_table(), model.predict(TABLE)
    twin = duplicate(model)
    twin.classes[:] = "van"
    twin.coef += 1
    twin.intercept += [0, 5, 0]
    twin.feature_names.clear()
    assert_frame_equal(model.coef_table(), expected[0])
    assert_array_equal(model.predict(TABLE), expected[1])


def figures_of(result):
    frames = [result.table(), result.covariance, result.test_terms()]
    frames += [result.marginal_effects(), result.predictions(over="city")]
    frames.append(pd.DataFrame(np.hstack(result.predict_interval(TABLE))))
    frames.append(result.contrast({("car", "age"): 1}).to_frame())
    return frames, repr(result), result.lr_test


def spoil(frame):
    frame.iloc[:, :] = 9


@pytest.mark.parametrize("options", [{}, {"formula": "age * city", "cluster": np.arange(400) % 40}])
@pytest.mark.parametrize("is_used_first", [False, True])
def test_no_edit_changes_the_figures_of_an_inference(options, is_used_first):
    X, y, weights = TABLE.copy(), Y.to_numpy(object).copy(), np.ones(400)
    expected_frames, *expected = figures_of(sn.infer(X, y, sample_weight=weights, **options))
    result = sn.infer(X, y, sample_weight=weights, **options)
    if is_used_first:
        for frame in figures_of(result)[0]:
            spoil(frame)
    result.model.coef += 1
    result.model.intercept += [1, 2, 3]
    result.model.classes[0] = "van"
    X.loc[:, "age"], y[:], weights[:] = 0.0, "bus", 5
    for edited in (result, pickle.loads(pickle.dumps(result))):
        frames, *others = figures_of(edited)
        assert others == expected
        for frame, expected_frame in zip(frames, expected_frames, strict=True):
            assert_frame_equal(frame, expected_frame)
        assert_array_equal(edited.model.coef, result.model.coef)
