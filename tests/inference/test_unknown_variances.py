"""A variance that the clusters cannot estimate is NaN, and the others are as they were."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax

import softmax_numba as sn

from ..election import ELECTION
from .influence import Loops

pytestmark = pytest.mark.filterwarnings("ignore:Some standard errors are NaN")

TOWN = ELECTION.index.to_numpy() % 24
# The isle is one town, and each of the other regions is several.
TABLE = ELECTION[["party", "age"]].assign(
    region=np.select([TOWN == 5, TOWN < 12], ["isle", "east"], "west")
)
DESIGNS = {
    "cluster": {"cluster": TOWN},
    "frequencies": {"cluster": TOWN, "sample_weight": 1 + ELECTION.index % 5},
    "design": {"cluster": TOWN, "strata": TOWN % 4, "sampling_weight": ELECTION["weight"]},
    "firth": {"cluster": TOWN, "firth": True},
    "formula": {"cluster": TOWN, "formula": "poly(age, 2) + region"},
}


def unknown(table, level):
    """Return the labels of one level of the index whose errors are NaN. The rest are finite."""
    is_unknown = table["se"].isna().groupby(level=level)
    assert is_unknown.all().equals(is_unknown.any())
    assert table["lower"].isna().equals(table["se"].isna())
    assert table.iloc[:, 0].notna().all()
    return set(is_unknown.all().loc[lambda flags: flags].index)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("is_pickled", [False, True])
def test_a_level_in_one_cluster(design, is_pickled):
    result = sn.infer(TABLE, "party", **DESIGNS[design])
    if is_pickled:
        result = pickle.loads(pickle.dumps(result))
    regions = {"region": ["east", "isle", "west"]}
    assert unknown(result.table(), "term") == {"region[isle]"}
    assert unknown(result.marginal_effects(), "term") == {"region[isle]"}
    for asked in ({"at": regions}, {"over": "region"}, {"at": {"age": 40}, "over": "region"}):
        assert unknown(result.predictions(**asked), "region") == {"isle"}
        assert unknown(result.predictions(**asked, compare="ratio"), "region") == {"isle"}
        effects = result.marginal_effects(**asked, variables="age", compare="difference")
        assert unknown(effects, "region") == {"isle"}
    assert unknown(result.predictions({"age": 40}), "class") == set()

    assert np.isnan(result.test("region")["p"]) and result.test("region[west]")["p"] > 0
    assert result.test_terms()["p"].isna().tolist() == [False, True]
    assert np.isnan(result.contrast({("R", "region[isle]"): 1, ("I", "region[isle]"): -1})["se"])
    is_isle = result.covariance.index.get_level_values("term") == "region[isle]"
    assert (result.covariance.isna() == (is_isle | is_isle[:, None])).all(axis=None)
    lower, _ = result.predict_interval(TABLE[:24])
    assert ((TOWN[:24] == 5) == np.isnan(lower).T).all()
    assert len(result.plot("age", by="region", ax=Figure().subplots()).lines) == 9


def test_the_warning_and_the_printout_give_the_reason():
    result = sn.infer(TABLE, "party", cluster=TOWN)
    for call in (result.table, result.marginal_effects, result.test_terms):
        with pytest.warns(UserWarning, match="lies in one cluster"):
            call()
    assert "cannot estimate" in str(result)
    assert "cannot estimate" not in str(sn.infer(TABLE, "party", cluster=ELECTION.index % 25))


def test_a_reference_level_in_one_cluster_spares_the_contrasts_of_the_others():
    other = sn.infer(TABLE, "party", cluster=TOWN).table().loc["R", "region[west]"]
    result = sn.infer(TABLE, "party", cluster=TOWN, formula="age + C(region, Treatment('isle'))")
    assert unknown(result.table(), "term") == {"intercept", "region[east]", "region[west]"}
    contrast = result.contrast({("R", "region[west]"): 1, ("R", "region[east]"): -1})
    assert contrast["se"] == pytest.approx(other["se"])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_with_a_term_for_each_cluster_a_slope_and_the_averages_keep_their_errors(form):
    terms = np.column_stack([np.ones(944), ELECTION["age"], np.eye(24)[TOWN, 1:]])
    vote = ELECTION["vote"]
    result = sn.infer(form(terms[:, 1:]), vote, cluster=TOWN)
    options = {"groups": TOWN, "use_correction": False}
    theirs = sm.Logit(vote, terms).fit(disp=False, cov_type="cluster", cov_kwds=options)
    se = result.table()["se"]
    assert se.iloc[1] == pytest.approx(theirs.bse.iloc[1] * np.sqrt(24 / 23))
    assert se.isna().sum() == 24

    alone = sn.infer(np.empty((944, 0)), vote, cluster=TOWN)
    assert_allclose(result.predictions(), alone.predictions())
    assert result.marginal_effects(variables="x0")["se"].notna().all()
    assert result.predictions(over=TOWN < 8, compare="difference")["se"].notna().all()


def test_a_number_that_varies_in_one_cluster_has_no_error_for_its_slope():
    table = TABLE[["party", "age"]].assign(dose=1e9 + (TOWN == 5) * ELECTION["income"])
    result = sn.infer(table, "party", cluster=TOWN)
    assert unknown(result.marginal_effects(), "term") == {"dose"}


def test_a_cluster_with_fewer_rows_than_terms():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 8))
    X[4:, 0] = 0
    X[:4, 0] = 1
    result = sn.infer(X, np.arange(400) % 2, cluster=np.arange(400) // 4)
    assert unknown(result.table(), "term") == {"x0"}


def test_a_group_in_one_cluster_that_is_no_term():
    result = sn.infer(TABLE[["age"]], TABLE["party"], cluster=TOWN)
    found = result.predictions(over=TABLE["region"])
    assert unknown(found, "region") == {"isle"}
    terms = np.column_stack([np.ones(944), TABLE["age"]])
    loops = Loops(result, terms, TABLE["party"], {"cluster": TOWN})
    west = loops.mean(lambda coef: softmax(terms @ coef.T, axis=1), TABLE["region"] == "west")
    assert_allclose(found.loc["west", "se"], loops.with_errors(west)[1], rtol=1e-5)


def test_clusters_that_agree_exactly_do_not_give_zero():
    table = pd.DataFrame({"arm": list("aabbb")})
    result = sn.infer(table, [[3, 1], [6, 2], [2, 5], [4, 3], [1, 6]], cluster=np.arange(5))
    assert unknown(result.table(), "term") == {"intercept"}
    assert unknown(result.predictions(over="arm"), "arm") == {"a"}
    assert np.isnan(result.test("intercept")["p"])
    assert np.isnan(result.predict_interval(table).upper[:, 0]).tolist() == [1, 1, 0, 0, 0]
