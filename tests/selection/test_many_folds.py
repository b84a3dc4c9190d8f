"""A fold for every row takes memory in proportion to the rows."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import LeaveOneOut, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

import softmax_numba as sn
from softmax_numba.sklearn import LogisticRegressionCV

from ..helpers import make_data, on_each_log

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty", "ignore::FutureWarning")
N = 1500
X, Y = make_data(N, 2, 2)
ROWS = np.arange(N)
SPLITTERS = {
    "leave one out": LeaveOneOut,
    "stratified": lambda: StratifiedKFold(N // 3),
    "shuffled": lambda: ShuffleSplit(N, test_size=2, random_state=0),
    "growing": lambda: TimeSeriesSplit(N - 20, test_size=1),
    "generator": lambda: ((ROWS[(ROWS % 2 == 0) & (i != ROWS)], [i]) for i in range(N)),
}


def peak_before_fitting(search):
    """Stop the search at the solver's first step, since its time is quadratic by nature."""

    def stop(_):
        raise InterruptedError

    with on_each_log(stop):
        for _ in range(2):  # the first run may compile
            tracemalloc.start()
            with pytest.raises(InterruptedError):
                search()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    return peak


@pytest.mark.parametrize("kind", SPLITTERS)
def test_the_splits_of_a_splitter(kind):
    folds = SPLITTERS[kind]
    assert peak_before_fitting(lambda: sn.fit_cv(X, Y, folds=folds(), penalties=[1])) < 2 * N**2


@pytest.mark.parametrize("kind", ["leave one out", "generator"])
def test_the_splits_of_the_estimator(kind):
    folds = SPLITTERS[kind]
    assert peak_before_fitting(lambda: LogisticRegressionCV(Cs=[1], cv=folds()).fit(X, Y)) < N**2


@pytest.mark.parametrize(
    "options", [{"folds": N}, {"folds": ROWS, "sample_weight": ROWS % 3 > 0}], ids=["count", "ids"]
)
def test_our_own_splits(options):
    assert peak_before_fitting(lambda: sn.fit_cv(X, Y, penalties=[1], **options)) < 2 * N**2


def test_a_row_that_is_drawn_twice_counts_twice():
    rng = np.random.default_rng(0)
    tests = np.arange(20), np.arange(20, 40)
    pairs = [(rng.integers(40, 200, 160), test) for test in tests]
    cv = sn.fit_cv(X, Y, folds=pairs, penalties=[1], tol=1e-12)
    for train, test in pairs:
        expected = sn.fit(X[train], Y[train], tol=1e-12).predict_proba(X[test])
        assert_allclose(cv.held_out[test], expected, atol=1e-6)

    options = {"Cs": [0.1, 1], "scoring": "neg_log_loss", "tol": 1e-8}
    ours = LogisticRegressionCV(cv=iter(pairs), **options).fit(X, Y)
    theirs = linear_model.LogisticRegressionCV(cv=pairs, **options).fit(X, Y)
    assert_allclose(ours.coefs_paths_[1], theirs.coefs_paths_[1], atol=1e-5)
