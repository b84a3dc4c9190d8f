"""A model that fills gaps still does after it is saved or pickled."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from ..helpers import ROOT, make_data, make_gappy_table, run_code

X, Y = make_gappy_table()
WIDE, LABELS = make_data(100, 600, signal=9)
WIDE[LABELS == 0, 300] = np.nan


def version_of(path):
    with np.load(path) as archive:
        return json.loads(archive["header"].tobytes())["version"]


@pytest.mark.parametrize(
    "data, y, later, options",
    [
        (X, Y, X.assign(size=None), {}),
        (X.dropna(), Y[X.dropna().index], X, {}),
        (WIDE, LABELS, np.where(WIDE > 1, np.nan, WIDE), {"l1_ratio": 1, "penalty": 10}),
    ],
)
def test_predictions_are_the_same(data, y, later, options, tmp_path):
    model = sn.fit(data, y, missing="impute", **options)
    model.save(tmp_path / "model")
    assert version_of(tmp_path / "model") == 3
    for copy in (sn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.feature_names == model.feature_names
        assert_array_equal(copy.predict_proba(later), model.predict_proba(later))
    assert b"_internal" not in pickle.dumps(model)


def test_dropping_rows_needs_no_new_version(tmp_path):
    sn.fit(X, Y, missing="drop").save(tmp_path / "model")
    assert version_of(tmp_path / "model") == 1


def test_the_frozen_file_of_version_3():
    """It was fitted on ages 20, 30 and 70 and a gap, so its mean age is 40."""
    model = sn.load(ROOT / "tests/data/model-v3.npz")
    assert model.feature_names == [
        "age",
        "city[Lima]",
        "city[Oslo]",
        "km",
        "age[missing]",
        "city[missing]",
    ]
    rows = pd.DataFrame({"age": [None, 25], "city": ["Oslo", None], "km": [3, None]})
    features = np.array([[40, 0, 1, 3, 1, 0], [25, 0, 0, 2.5, 0, 1]])
    assert_allclose(model.decision_function(rows), features @ model.coef.T + model.intercept)
    assert_allclose(model.predict_proba(rows)[:, 0], [0.32275619, 0.1521737], rtol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        {"fills": None},
        {"fills": np.zeros(3)},
        {"fills": np.full(8, np.nan)},
        {"flagged": None},
        {"flagged": np.array([0, 1, 4])},
        {"flagged": np.array([0, 1, 4, 8])},
        {"flagged": np.array([0, 4, 1, 7])},
        {"flagged": np.array([0, 1, 4, 7.0])},
    ],
)
def test_inconsistent_files_are_refused(change, tmp_path):
    path = tmp_path / "model.npz"
    sn.fit(X, Y, missing="impute").save(path)
    with np.load(path) as archive:
        arrays = dict(archive) | change
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(ValueError, match="damaged"):
        sn.load(path)


@pytest.mark.slow
def test_from_a_csv_file_to_another_process(tmp_path):
    X.assign(mode=Y).to_csv(tmp_path / "trips.csv", index=False)
    table = pd.read_csv(tmp_path / "trips.csv")
    model = sn.fit_cv(table, "mode", missing="impute").model
    model.save(tmp_path / "model.npz")
    code = """
        import os
        import pandas as pd
        import softmax_numba as sn
        os.chdir(os.environ["FOLDER"])
        model = sn.load("model.npz")
        rows = pd.read_csv("trips.csv", chunksize=1)  # a gap is then a whole column of gaps
        print([model.predict_proba(row)[0].tolist() for row in rows])
    """
    printed = run_code(code, FOLDER=str(tmp_path))
    assert_allclose(json.loads(printed), model.predict_proba(table))
