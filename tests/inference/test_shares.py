"""In a sandwich, a row of shares is one observation, and a row of whole counts is several."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax

import softmax_numba as sn

pytestmark = pytest.mark.filterwarnings("ignore:y's shares times sample_weight")

N = 120
RNG = np.random.default_rng(3)
X = pd.DataFrame({"size": RNG.normal(size=N), "urban": np.arange(N) % 2 * 1.0})
MEANS = softmax(X.to_numpy() @ [[0, 0.6, -0.4], [0, 0.5, 0.2]], axis=1)
SHARES = np.array([RNG.dirichlet(12 * mean) for mean in MEANS])
TRIALS = RNG.integers(3, 40, N)
COUNTS = RNG.multinomial(TRIALS, SHARES)
REPEATS = RNG.integers(0, 4, N)


def robust(X, y, **options):
    return sn.infer(X, y, cov="robust", **options)


def errors(result):
    groups = {"over": result.model.feature_names[1]}
    tables = (
        result.table(),
        result.marginal_effects(),
        result.predictions(**groups),
        result.marginal_effects(**groups, compare="difference"),
    )
    return np.concatenate([table["se"] for table in tables])


def test_a_fractional_logit_matches_statsmodels():
    share = SHARES[:, 0]
    theirs = sm.GLM(share, sm.add_constant(X), sm.families.Binomial()).fit(cov_type="HC0")
    ours = robust(X, np.column_stack([1 - share, share]))
    assert_allclose(ours.covariance, theirs.cov_params(), rtol=1e-6)
    assert_allclose(ours.test("size")["chi2"], theirs.tvalues["size"] ** 2, rtol=1e-6)
    assert "one observation" in str(ours) and "one observation" not in str(robust(X, COUNTS))


@pytest.mark.parametrize(
    "y",
    [
        SHARES,
        SHARES.astype(np.float32),
        SHARES.round(2),
        np.vstack([[20, 30, 50], (100 * SHARES[1:]).round(1)]),  # one is whole by chance
        SHARES * TRIALS[:, None],
        np.column_stack([1 - SHARES[:, 0] / 1e3, SHARES[:, 0] / 1e3]),
    ],
    ids=["shares", "float32", "rounded", "percentages", "amounts", "rare"],
)
def test_each_row_counts_as_a_cluster_of_its_own_would(y):
    clustered = errors(sn.infer(X, y, cluster=np.arange(N)))[: 3 * (y.shape[1] - 1)]
    assert_allclose(robust(X, y).table()["se"], clustered * np.sqrt((N - 1) / N), rtol=1e-6)

    found = robust(X, y).predictions(over="urban")["se"]
    expected = sn.infer(X, y, cluster=np.arange(N)).predictions(over="urban")["se"]
    assert_allclose(found, expected * np.sqrt((N - 1) / N), rtol=1e-6)

    rows = np.arange(N).repeat(REPEATS)
    repeated = robust(X.iloc[rows], y[rows])
    assert_allclose(errors(robust(X, y, sample_weight=REPEATS)), errors(repeated), rtol=1e-6)


@pytest.mark.parametrize("decimals, rtol", [(16, 1e-7), (2, 0.01)])
def test_shares_of_a_known_number_of_trials_are_counts(decimals, rtol, recwarn):
    shares = (COUNTS / TRIALS[:, None]).round(decimals)
    found = robust(X, shares, sample_weight=TRIALS)
    assert not recwarn
    assert_allclose(errors(found), errors(robust(X, COUNTS)), rtol=rtol)


def test_other_weights_for_shares_get_a_warning():
    with pytest.warns(UserWarning, match="pass them as sampling_weight"):
        robust(X, SHARES, sample_weight=TRIALS)


def test_rows_of_counts_among_rows_of_shares_are_still_several():
    rows, classes = np.divmod(np.arange(30).repeat(COUNTS[:10].ravel()), 3)
    long = robust(pd.concat([X.iloc[rows], X[10:]]), np.vstack([np.eye(3)[classes], SHARES[10:]]))
    assert_allclose(errors(robust(X, np.vstack([COUNTS[:10], SHARES[10:]]))), errors(long), 1e-6)


def test_a_survey_takes_rounded_shares():
    found, exact = (sn.infer(X, y, sampling_weight=TRIALS) for y in (SHARES.round(2), SHARES))
    assert_allclose(errors(found), errors(exact), rtol=0.02)


def test_sparse_and_pickled_results_agree():
    result = robust(X, SHARES, sample_weight=REPEATS)
    assert_allclose(errors(pickle.loads(pickle.dumps(result))), errors(result))
    from_sparse = robust(sparse.csr_array(X), SHARES, sample_weight=REPEATS)
    assert_allclose(errors(from_sparse), errors(result), rtol=1e-6)


def test_a_level_with_one_row_has_no_error():
    result = robust(X.assign(odd=np.arange(N) == 77), SHARES)
    with pytest.warns(UserWarning, match="a level has one row"):
        se = result.table()["se"]
    assert se.isna().tolist() == [False, False, False, True] * 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Some standard errors")
def test_dask_equals_memory():
    matrix = X.assign(odd=np.arange(N) == 77).to_numpy(float)
    lazy = da.from_array(matrix, (60, 3))
    for y, weights in ((100 * SHARES, None), (SHARES, 1 + REPEATS), (COUNTS, 1 + REPEATS)):
        lazy_weights = None if weights is None else da.from_array(weights, 50)
        found = robust(lazy, y, sample_weight=lazy_weights)
        assert_allclose(errors(found), errors(robust(matrix, y, sample_weight=weights)), rtol=1e-6)
    with pytest.raises(ValueError, match="Divide each row of y by its total"):
        robust(lazy, 100 * SHARES, sample_weight=1 + REPEATS)
