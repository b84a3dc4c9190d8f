"""Which rows go to which fold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, StratifiedShuffleSplit

import softmax_numba as sn

from ..helpers import make_data, make_table

pytestmark = pytest.mark.filterwarnings("ignore:The best penalty")


def folds_of(y, **options):
    """Each row's fold. With no features, a held-out logit less its offset is the fold's own."""
    n_classes = y.shape[1] if y.ndim == 2 else y.max() + 1
    offset = np.random.default_rng(0).normal(size=(len(y), n_classes))
    cv = sn.fit_cv(np.zeros((len(y), 1)), y, offset=offset, penalties=[1], **options)
    logits = np.log(cv.held_out[:, :2]) - offset[:, :2]
    return pd.factorize((logits[:, 0] - logits[:, 1]).round(9))[0]


def test_folds_and_groups_may_name_columns():
    (X, y), number = make_table(), np.arange(400) // 7 % 4
    table, pairs = X.assign(y=y, part=number), [(number != f, number == f) for f in range(4)]
    for named, plain in (
        ({"folds": "part"}, {"folds": pairs}),
        ({"folds": "part"}, {"folds": [f"site {f}" for f in number]}),
        ({"groups": "part", "folds": 2}, {"groups": number, "folds": 2}),
    ):
        cv, expected = (
            sn.fit_cv(*a, penalties=[1], **o) for *a, o in [(table, "y", named), (X, y, plain)]
        )
        assert cv.model.feature_names == expected.model.feature_names
        assert_allclose(cv.held_out, expected.held_out)
    with pytest.raises(ValueError, match="X and folds have different indexes"):
        sn.fit_cv(X, y, folds=table["part"][::-1])


def test_folds_are_stratified_and_seeded():
    y = np.repeat([0, 1, 2], [50, 40, 10])
    fold_of = folds_of(y)
    assert pd.crosstab(fold_of, y).to_numpy().tolist() == [[10, 8, 2]] * 5
    assert_array_equal(folds_of(y, seed=0), fold_of)
    assert not np.array_equal(folds_of(y, seed=1), fold_of)


@pytest.mark.parametrize("n_groups, slack", [(60, 2), (6000, 20)])
def test_groups_stay_whole_and_every_class_is_balanced(n_groups, slack):
    groups = np.repeat(np.arange(n_groups), 4)
    y = np.random.default_rng(0).choice(3, len(groups), p=[0.6, 0.3, 0.1])
    y[::4] = 0  # the first row of a group says nothing of the others
    fold_of = folds_of(y, groups=groups)
    assert (pd.Series(fold_of).groupby(groups).nunique() == 1).all()
    counts = pd.crosstab(fold_of, y)
    assert len(counts) == 5
    assert (counts.max() - counts.min()).max() <= slack


@pytest.mark.parametrize("as_counts", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_the_groups_of_a_rare_class_are_parted(seed, as_counts):
    groups = np.arange(120) // 4
    y = np.arange(120) % 2
    rare = [11, 47, 83]
    if as_counts:  # the rare class is the largest in no row
        y = 5 * np.eye(3)[y]
        y[rare, 2] = 1
    else:
        y[rare] = 2
    assert len(set(folds_of(y, groups=groups, folds=3, seed=seed)[rare])) == 3


class Recorder:
    def split(self, X, y, groups):
        self.given = X, y, groups
        return KFold(2).split(np.arange(len(y)))


def test_a_splitter_gets_what_the_user_gave():
    X, y = make_table()
    groups = pd.Series(pd.date_range("2020", periods=400))
    splitter = Recorder()
    sn.fit_cv(X, y, folds=splitter, groups=groups, penalties=[1])
    assert all(seen is own for seen, own in zip(splitter.given, (X, y, groups), strict=True))
    table = X.assign(mode=y, day=groups)
    sn.fit_cv(table, "mode", folds=splitter, groups="day", penalties=[1])
    assert splitter.given[0] is table
    assert splitter.given[1].equals(y) and splitter.given[2].equals(groups)


@pytest.mark.parametrize(
    "splitter",
    [StratifiedKFold(3), StratifiedShuffleSplit(2, test_size=0.3, random_state=0), GroupKFold(3)],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_splitter_equals_its_own_splits(splitter):
    X, y = make_table()
    y = y.astype(pd.CategoricalDtype(["walk", "car", "bus"]))
    groups = np.arange(400) % 11 * 10
    options = {"penalties": [1], "class_weight": {"car": 0}}
    got = sn.fit_cv(X, y, folds=splitter, groups=groups, **options)
    expected = sn.fit_cv(X, y, folds=list(splitter.split(X, y, groups)), **options)
    assert_array_equal(got.held_out, expected.held_out)


@pytest.mark.parametrize("recode", [lambda y: y / 2, lambda y: np.eye(3)[y]])
def test_a_stratified_splitter_takes_labels_that_it_cannot_read(recode):
    X, y = make_data()
    options = {"folds": StratifiedKFold(3), "penalties": [1], "tol": 1e-12}
    got = sn.fit_cv(X, recode(y), **options)
    assert_allclose(got.held_out, sn.fit_cv(X, y, **options).held_out, atol=1e-5)
