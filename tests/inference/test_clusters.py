"""G clusters without a survey design give t and F on G - 1 degrees of freedom."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logit

import softmax_numba as sn

from ..election import ELECTION

X = ELECTION[["age", "tv"]]
PARTY = ELECTION["party"]
CLUSTER = ELECTION.index % 8


def test_every_test_and_limit_uses_t():
    result = sn.infer(X, PARTY, cluster=CLUSTER)
    reach = stats.t.ppf(0.975, 7)
    for table in (
        result.table(),
        result.marginal_effects(),
        result.marginal_effects(over="tv", compare="difference"),
        result.predictions(over="tv", compare="difference"),
        result.contrast({("R", "age"): 1}).to_frame().T,
    ):
        assert_allclose(table["p"], 2 * stats.t.sf(abs(table["z"]), 7))
        assert_allclose(table["upper"] - table["lower"], 2 * reach * table["se"])
    means = result.predictions(X.iloc[0].to_dict())
    on_logit_scale = means["se"] / (means["probability"] * (1 - means["probability"]))
    assert_allclose(logit(means["upper"]) - logit(means["lower"]), 2 * reach * on_logit_scale)
    assert_allclose(result.predict_interval(X[:1]).upper[0], means["upper"])


@pytest.mark.parametrize("firth", [False, True])
def test_the_printed_test_is_an_F(firth):
    result = sn.infer(X, PARTY, cluster=CLUSTER, firth=firth)
    test = result.test(["age", "tv"])
    assert test["F"] == pytest.approx(test["chi2"] * 4 / (4 * 7))
    assert test["p"] == pytest.approx(stats.f.sf(test["F"], 4, 4))
    assert f"Degrees of freedom 7   Wald F(4, 4) {test['F']:.6g}" in str(result)
    assert "LR" not in str(result) and " z " not in str(result)


def test_a_cluster_with_no_rows_left_does_not_count():
    found = sn.infer(X, PARTY, cluster=CLUSTER, subset=CLUSTER > 0)
    expected = sn.infer(X[CLUSTER > 0], PARTY[CLUSTER > 0], cluster=CLUSTER[CLUSTER > 0])
    assert_allclose(found.table(), expected.table())
    assert_allclose(found.predictions(), expected.predictions())


def test_a_model_with_no_terms_has_nothing_to_reject():
    assert "p = 1\n" in str(sn.infer(np.empty((944, 0)), PARTY, cluster=CLUSTER))
