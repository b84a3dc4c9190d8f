"""An offset's columns are matched with the classes."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

import softmax_numba as sn

from ..helpers import make_table

X, Y = make_table(90)
CLASSES = ["bus", "car", "walk"]
OFFSET = np.random.default_rng(0).normal(size=(90, 3))
NAMED = pd.DataFrame(OFFSET, columns=CLASSES)
KINDS = [lambda table: table, lambda table: dd.from_pandas(table, 3)]


def assert_offset_is(expected, X, y, offset, **options):
    """The objective, worked out with the expected offset, shows which one the fit used."""
    model = sn.fit(X, y, offset=offset, penalty=1e9, l1_ratio=1, **options)
    log_p = log_softmax(model.intercept + expected, axis=1)
    is_own = np.asarray(y)[:, None] == model.classes
    assert model.objective == pytest.approx(-log_p[is_own].sum(), rel=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_an_offset_follows_the_classes(kind):
    for offset in (np.asfortranarray(OFFSET), OFFSET.tolist(), NAMED.iloc[:, ::-1]):
        assert_offset_is(OFFSET, kind(X), Y, offset)
        assert_offset_is(OFFSET[:, 1:], kind(X), Y, offset, class_weight={"bus": 0})
    assert_offset_is(OFFSET, kind(X.join(NAMED)), Y, CLASSES[::-1])
    assert_offset_is(OFFSET, kind(X.join(NAMED.add_prefix("o"))), Y, ["obus", "ocar", "owalk"])


def test_an_offset_for_numbered_classes():
    y = np.arange(90) % 3 + 1
    assert_offset_is(OFFSET[:, :2], X, y, pd.DataFrame(OFFSET), class_weight={3: 0})
    assert_offset_is(OFFSET[:, ::-1], X, y, NAMED.set_axis(list("321"), axis=1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "offset, message",
    [
        (OFFSET[:, :2], "a column for each class"),
        (OFFSET[:, 0], "a column for each class"),
        (OFFSET[1:], "offset.*89"),
        (np.where(np.arange(90)[:, None] == 70, [0, np.inf, 0], 0), "row 70, for class 'car'"),
        (NAMED.rename(columns={"car": "Car"}), "Name one column after each class"),
        (NAMED[::-1], "different indexes"),
    ],
)
def test_bad_offsets(kind, offset, message):
    with pytest.raises(ValueError, match=message):
        sn.fit(kind(X), Y, offset=offset)
