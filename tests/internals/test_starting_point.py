"""A model given as `init` is lined up with the new fit's features and classes."""

from numpy.testing import assert_array_equal

import softmax_numba as sn
from softmax_numba.model import aligned_theta

from ..helpers import assert_same_model, make_table


def test_init_is_matched_by_name():
    X, y = make_table()
    is_old = (X["city"] != "Lima") & (y != "car")
    old = sn.fit(X[is_old].assign(gone=X["age"] ** 2).iloc[:, ::-1], y[is_old])
    new = sn.fit(X, y)
    start = aligned_theta(old, new._schema, new.classes)
    expected = old.coef_table().reindex([*new.feature_names, "intercept"], columns=new.classes)
    assert expected.isna().all(axis=0).sum() == expected.isna().all(axis=1).sum() == 1
    assert_array_equal(start, expected.fillna(0))
    assert_same_model(sn.fit(X, y, init=old, tol=1e-13), sn.fit(X, y, tol=1e-13))
    assert sn.fit(X.add_prefix("new "), y, init=new).n_iter <= 1
