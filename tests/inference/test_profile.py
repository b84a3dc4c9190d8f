"""Profile-likelihood limits, against SciPy's optimiser on a likelihood in plain NumPy."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from scipy.special import log_softmax

import softmax_numba as sn

from ..election import DESIGN, ELECTION


def objective_of(X, counts, firth=False, offset=0, baseline=0):
    """Return the negative log-likelihood of a table's coefficients."""
    terms = np.column_stack([np.ones(len(X)), X])

    def objective(coef):
        by_class = np.insert(coef.reshape(-1, terms.shape[1]), baseline, 0, axis=0)
        log_p = log_softmax(terms @ by_class.T + offset, axis=1)
        value = -(counts * log_p).sum()
        if firth:
            p = np.delete(np.exp(log_p), baseline, axis=1)
            spreads = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])
            information = np.einsum("i,ikc,ij,il->kjcl", counts.sum(1), spreads, terms, terms)
            value -= np.linalg.slogdet(information.reshape(len(coef), -1))[1] / 2
        return value

    return objective


def check(table, objective, level=0.95):
    coef = table["coef"].to_numpy()

    def ratio(j, value):
        start = np.delete(coef, j)
        for held in np.linspace(coef[j], value, 3)[1:]:
            fit = optimize.minimize(lambda rest, c=held: objective(np.insert(rest, j, c)), start)
            start = fit.x
        return 2 * (fit.fun - objective(coef))

    for j, row in enumerate(table.itertuples()):
        assert row.lower < row.coef < row.upper
        at_limits = [ratio(j, row.lower), ratio(j, row.upper)]
        assert_allclose(at_limits, stats.chi2.ppf(level, 1), rtol=1e-5)
        assert stats.chi2.isf(row.p, 1) == pytest.approx(ratio(j, 0), rel=1e-5, abs=1e-6)


def three_classes(n=40):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n, 2))
    return X, np.argmax(X @ [[0, 2, -1], [0, 0, 1]] + rng.gumbel(size=(n, 3)), axis=1)


@pytest.mark.parametrize("firth", [False, True])
def test_three_classes_with_weights_an_offset_and_another_baseline(firth):
    X, y = three_classes()
    weights = 1 + np.arange(40) % 2
    offset = np.outer(np.linspace(-1, 1, 40), [0, 0.5, 1])
    result = sn.infer(X, y, sample_weight=weights, offset=offset, baseline=1, firth=firth)
    table = result.table(0.9, limits="profile")
    check(table, objective_of(X, np.eye(3)[y] * weights[:, None], firth, offset, 1), 0.9)
    assert table[["coef", "se", "z"]].equals(result.table()[["coef", "se", "z"]])
    assert_allclose(table["odds_ratio_upper"], np.exp(table["upper"]))


@pytest.mark.parametrize("level", [0.95, 0.999])
@pytest.mark.parametrize(
    "X, counts",
    [
        ([[0.0], [1.0]], [[8, 0], [4, 7]]),
        ([[-2.0], [-1], [0.5], [1], [3]], [[1, 0], [2, 0], [0, 1], [0, 1], [0, 2]]),
    ],
    ids=["an empty cell", "complete separation"],
)
def test_firths_limits_are_finite_under_separation(X, counts, level):
    result = sn.infer(X, counts, firth=True)
    table = result.table(level, limits="profile")
    check(table, objective_of(X, np.array(counts), firth=True), level)
    assert table["p"].iloc[1] == pytest.approx(result.test("x0")["p"], rel=1e-5)
    assert 'limits="profile"' in str(result)


def test_firths_limits_reach_past_a_poorer_local_optimum():
    """With a coefficient held at its limit, no random start may find a better fit."""
    rng = np.random.default_rng(9)
    X = rng.normal(size=(16, 3))
    y = (X @ [3, 2, 0] + rng.logistic(size=16) > 0) * 1
    table = sn.infer(X, y, firth=True).table(limits="profile")
    objective = objective_of(X, np.eye(2)[y], firth=True)
    coef = table["coef"].to_numpy()
    for j, limit in enumerate(table["upper"]):
        fits = [
            optimize.minimize(lambda rest, j=j, c=limit: objective(np.insert(rest, j, c)), start)
            for start in rng.normal(0, 3, (4, 3))
        ]
        assert 2 * (min(fit.fun for fit in fits) - objective(coef)) > 3.84


def test_an_intercept_alone_has_the_binomial_limits():
    def excess(p):
        return 2 * (stats.binom.logpmf(2, 30, 2 / 30) - stats.binom.logpmf(2, 30, p)) - 3.84145882

    p = np.array([optimize.brentq(excess, end, 2 / 30) for end in (1e-9, 0.9)])
    result = sn.infer(np.empty((30, 0)), np.arange(30) < 2)
    limits = result.table(limits="profile").loc[:, "odds_ratio_lower":]
    assert_allclose(limits.iloc[0], p / (1 - p), rtol=1e-6)
    assert "profile" not in str(result)


def test_strong_and_nearly_collinear_terms_have_the_p_of_a_refit():
    year = 1920 + ELECTION["age"]
    X = pd.DataFrame({"side": ELECTION["PID"], "year": year, "square": year**2, "cube": year**3})
    result = pickle.loads(pickle.dumps(sn.infer(X, ELECTION["vote"])))
    p = result.table(limits="profile")["p"]
    assert p.iloc[1] < 1e-100
    assert_allclose(np.log(p.iloc[1:]), np.log(result.test_terms()["p"]), rtol=1e-5)


def test_with_a_billion_observations_they_are_walds():
    result = sn.infer(*three_classes(), sample_weight=np.full(40, 25_000_000))
    wald = result.table()
    profile = result.table(limits="profile")
    assert_allclose(profile["upper"] - wald["coef"], wald["upper"] - wald["coef"], rtol=1e-3)


@pytest.mark.parametrize(
    "form", [sparse.csr_array, pytest.param(da.from_array, marks=pytest.mark.slow)]
)
def test_other_forms_of_data_agree(form):
    X, y = three_classes()
    found, expected = (sn.infer(each, y > 0).table(limits="profile") for each in (form(X), X))
    assert_allclose(found, expected, rtol=1e-5)


def test_progress_counts_the_coefficients(capsys):
    result = sn.infer(*three_classes(), progress=True)
    capsys.readouterr()
    result.table(limits="profile")
    assert "6/6" in capsys.readouterr().err


def test_refusals():
    X, y = ELECTION[["age"]], ELECTION["vote"]
    for options in ({"cov": "robust"}, {"cluster": DESIGN["cluster"]}, DESIGN):
        with pytest.raises(ValueError, match="needs model-based errors"):
            sn.infer(X, y, **options).table(limits="profile")
    with pytest.raises(ValueError, match="limits must be one of 'wald', 'profile'"):
        sn.infer(X, y).table(limits="exact")
