"""Paths along given penalties, and where they stop."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import softmax_numba as sn

from ..helpers import make_data

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


@pytest.mark.parametrize("ratio", [0, 1])
def test_given_penalties_keep_their_order(ratio):
    X, y = make_data()
    path = sn.fit_path(X, y, penalties=[1, 30, 30, 0, 5], l1_ratio=ratio)
    expected = [sn.fit(X, y, penalty=p, l1_ratio=ratio).objective for p in (1, 30, 30, 0, 5)]
    assert_allclose([model.objective for model in path.models], expected, rtol=1e-7)


def test_max_features_ends_a_path():
    X, y = make_data(100, 300)
    whole = sn.fit_path(X, y, l1_ratio=1, n_penalties=12, min_ratio=0.1)
    table = whole.table()
    assert_array_equal(table.index, whole.penalties)
    assert table.to_numpy().tolist() == [
        [m.coef.any(axis=0).sum(), m.objective] for m in whole.models
    ]
    options = {
        "l1_ratio": 1,
        "penalties": whole.penalties,
        "max_features": table["features"].iloc[3],
    }
    pd.testing.assert_frame_equal(sn.fit_path(X, y, **options).table(), table.iloc[:4])
    assert_array_equal(sn.fit_cv(X, y, **options).scores.index, whole.penalties[:4])
    with pytest.warns(UserWarning, match="smallest that max_features allows"):
        sn.fit_cv(*make_data(d=20, signal=5), l1_ratio=1, max_features=3)
    X = (rng := np.random.default_rng(0)).normal(size=(300, 20))
    y = (2 * X[:, :3] + rng.gumbel(size=(300, 3))).argmax(axis=1)
    with pytest.warns(UserWarning, match="one that max_features rules out"):
        sn.fit_cv(X, y, l1_ratio=1, max_features=2)
