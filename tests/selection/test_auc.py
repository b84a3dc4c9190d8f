"""Choosing a penalty by the area under the ROC curve."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut

import softmax_numba as sn

from ..helpers import make_data, make_table

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


def by_scikit_learn(cv, y, fold_of, weights):
    """The mean over the folds that have two classes, and its standard error."""
    aucs = []
    for fold in np.unique(fold_of):
        test = (fold_of == fold) & (weights > 0)
        present = np.unique(y[test])
        if len(present) > 1:
            p = cv.held_out[test].round(12)
            each = [
                roc_auc_score(y[test] == k, p[:, k], sample_weight=weights[test]) for k in present
            ]
            aucs.append(np.mean(each))
    return np.mean(aucs), np.std(aucs, ddof=1) / np.sqrt(len(aucs))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("weights", [np.ones(203), np.arange(203) % 5 / 3])
@pytest.mark.parametrize("penalty", [1e4, 10, 0.1])
@pytest.mark.parametrize("has_ties", [False, True])
def test_it_agrees_with_scikit_learn(n_classes, weights, penalty, has_ties):
    X, y = make_data(203, 3, n_classes, signal=2)
    X = np.sign(X) if has_ties else X
    fold_of = np.digitize(np.arange(203), [30, 100])
    cv = sn.fit_cv(
        X, y, folds=fold_of, penalties=[penalty], l1_ratio=1, measure="auc", sample_weight=weights
    )
    assert_allclose(
        cv.scores[["auc", "auc_se"]].iloc[0], by_scikit_learn(cv, y, fold_of, weights), atol=1e-12
    )


def test_folds_that_lack_classes():
    X, y = make_data(200, 3, 4, signal=2)
    fold_of = np.arange(200) % 3
    fold_of[y == 3] = 0  # which never trains on it, while the others never hold it out
    fold_of[np.flatnonzero(y == 1)[:5]] = 3  # one class alone has no curve
    cv = sn.fit_cv(X, y, folds=fold_of, penalties=[1], measure="auc")
    assert_allclose(
        cv.scores[["auc", "auc_se"]].iloc[0], by_scikit_learn(cv, y, fold_of, np.ones(200))
    )


def test_counts_equal_weighted_rows():
    X, y = make_data(60)
    counts = np.random.default_rng(0).poisson(0.5, (60, 3)) + np.eye(3)[y]
    fold_of = np.arange(60) % 3
    options = {"penalties": [10, 1], "measure": "auc", "tol": 1e-13}
    wide = sn.fit_cv(X, counts, folds=fold_of, **options)
    long = sn.fit_cv(
        X.repeat(3, axis=0),
        [0, 1, 2] * 60,
        folds=fold_of.repeat(3),
        sample_weight=counts.ravel(),
        **options,
    )
    assert_allclose(wide.scores, long.scores, rtol=1e-5)


def test_the_rules_the_tables_and_the_plot():
    X, y = make_data(d=20, signal=2)
    cv = sn.fit_cv(X, y, l1_ratio=1, n_penalties=20, measure="auc", rule="1se")
    auc = cv.scores["auc"]
    best = auc.idxmax()
    simplest = auc.index[auc >= auc.max() - cv.scores["auc_se"][best]].max()
    assert cv.penalty == simplest > best
    assert cv.best[["penalty", "auc"]].to_numpy().tolist() == [
        [best, auc[best]],
        [simplest, auc[simplest]],
    ]
    for result in (cv, pickle.loads(pickle.dumps(cv))):
        assert f"AUC {auc[simplest]:.4g}>" in repr(result)
        ax = result.plot(Figure().subplots())
        assert ax.get_ylabel() == "held-out AUC"
        assert_allclose(ax.lines[0].get_ydata().astype(float), auc)


def test_the_other_scores_are_the_same_with_it_or_without():
    options = {"penalties": [10, 1], "class_weight": "balanced"}
    with_auc = sn.fit_cv(*make_table(), measure="auc", **options)
    without = sn.fit_cv(*make_table(), **options)
    pd.testing.assert_frame_equal(with_auc.scores.drop(columns=["auc", "auc_se"]), without.scores)
    assert "weighted AUC" in repr(with_auc) and "auc" not in repr(without).lower()


def test_single_rows_have_no_curve():
    with pytest.raises(ValueError, match=r"No fold has a held-out AUC.*another measure"):
        sn.fit_cv(*make_data(12), folds=LeaveOneOut(), penalties=[1], measure="auc")
