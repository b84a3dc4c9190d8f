"""`infer` against statsmodels, Stata and plain loops."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import chi2

import softmax_numba as sn

from ..helpers import make_data, make_table


@pytest.fixture(scope="module")
def anes():
    data = sm.datasets.anes96.load_pandas()
    return data.exog, data.endog


def test_matches_statsmodels(anes):
    X, y = anes
    model = sm.MNLogit(y, sm.add_constant(X))
    ours, theirs = sn.infer(X, y), model.fit(disp=False)
    table = ours.table(level=0.9)
    for column, values in (("coef", theirs.params), ("se", theirs.bse), ("z", theirs.tvalues)):
        assert_allclose(table[column], np.ravel(values, "F"), rtol=1e-6)
    assert_allclose(table["p"], np.ravel(theirs.pvalues, "F"), rtol=1e-4)  # some are 1e-30
    assert_allclose(table[["lower", "upper"]], theirs.conf_int(0.1), rtol=1e-6)
    odds = table[["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]]
    assert_allclose(odds, np.exp(table[["coef", "lower", "upper"]]))
    assert_allclose(ours.covariance, theirs.cov_params(), rtol=1e-5)
    assert_allclose(
        [ours.loglik, ours.loglik_null, ours.aic, ours.bic, ours.pseudo_r2, ours.lr_test.chi2],
        [theirs.llf, theirs.llnull, theirs.aic, theirs.bic, theirs.prsquared, theirs.llr],
        rtol=1e-6,
    )
    assert_allclose(ours.model.predict_proba(X), theirs.predict(), rtol=1e-6)
    effects, margins = ours.marginal_effects(), theirs.get_margeff()
    assert_allclose(effects["effect"], margins.margeff.ravel("F"), rtol=1e-6)
    assert_allclose(effects["se"], margins.margeff_se.ravel("F"), rtol=1e-6)
    robust = model.fit(disp=False, cov_type="HC0").bse
    assert_allclose(sn.infer(X, y, cov="robust").table()["se"], np.ravel(robust, "F"), rtol=1e-6)


def test_matches_stata(anes):
    """Stata 11's mlogit, as recorded in statsmodels' test results."""
    result = sn.infer(*anes)
    coef = [-0.37340167, -0.01153598, 0.29771435, -0.024945, 0.08249144, 0.00519655]
    se = [0.6298376313, 0.0342823657, 0.093626795, 0.0065248584, 0.0735865799, 0.0176336937]
    assert_allclose(result.table().loc[1][["coef", "se"]].T, [coef, se], rtol=1e-5)
    assert result.loglik == pytest.approx(-1461.92275, abs=1e-4)


def design(X):
    city, large = X["city"], X["size"] == "large"
    return np.column_stack(
        [np.ones(len(X)), X["age"], city == "Oslo", city == "Pune", X["member"], large]
    )


def probabilities(coef, X):
    return softmax(design(X) @ np.vstack([np.zeros(6), coef.reshape(2, 6)]).T, axis=1)


def delta_error(function, result):
    coef = result.table()["coef"].to_numpy()
    jacobian = np.array([function(coef + h) - function(coef - h) for h in 1e-6 * np.eye(12)]) / 2e-6
    return function(coef), np.sqrt(np.diag(jacobian.T @ result.covariance.to_numpy() @ jacobian))


@pytest.mark.parametrize(
    "term, column, level, reference",
    [
        ("city[Pune]", "city", "Pune", "Lima"),
        ("member", "member", True, False),
        ("size[large]", "size", "large", "small"),
    ],
)
def test_factor_effects_against_plain_differences(term, column, level, reference):
    X, y = make_table()
    result, on, off = sn.infer(X, y), X.assign(**{column: level}), X.assign(**{column: reference})
    expected = delta_error(lambda b: (probabilities(b, on) - probabilities(b, off)).mean(0), result)
    assert_allclose(
        result.marginal_effects().xs(term, level="term")[["effect", "se"]].T, expected, rtol=1e-5
    )


def test_intervals_against_plain_differences():
    X, y = make_table()
    result = sn.infer(X, y)
    logit, se = delta_error(lambda b: -np.log(1 / probabilities(b, X[:1])[0] - 1), result)
    expected = 1 / (1 + np.exp([-logit + 1.959964 * se, -logit - 1.959964 * se]))
    assert_allclose(np.array(result.predict_interval(X))[:, 0], expected, rtol=1e-5)
    lower, upper = result.predict_interval(X.assign(age=1e6))
    assert 0 <= lower.min() <= upper.max() <= 1


def test_cluster_errors_against_plain_loops():
    X, y = make_table()
    clusters, plain = np.random.default_rng(0).integers(30, size=400), sn.infer(X, y)
    residuals, sums = (
        pd.get_dummies(y).to_numpy() - plain.model.predict_proba(X),
        np.zeros((30, 12)),
    )
    for cluster, residual, x in zip(clusters, residuals, design(X), strict=True):
        sums[cluster] += np.kron(residual[1:], x)
    bread = plain.covariance.to_numpy()
    assert_allclose(
        sn.infer(X, y, cluster=clusters).covariance,
        bread @ sums.T @ sums @ bread * 30 / 29,
        rtol=1e-6,
    )


def test_terms_are_tested_by_dropping_whole_columns():
    X, y = make_table()
    result = sn.infer(X, y)
    for column, test in result.test_terms().iterrows():
        statistic = 2 * (result.loglik - sn.infer(X.drop(columns=column), y).loglik)
        df = 4 if column == "city" else 2
        assert_allclose(test, [statistic, df, chi2.sf(statistic, df)], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"cov": "robust"}, {"firth": True}])
def test_frequencies_and_counts_equal_repeated_rows(options):
    X, _ = make_table(60)
    counts = np.random.default_rng(0).poisson(1.5, (60, 3))
    long, y = X.iloc[np.repeat(np.arange(60), 3)], np.tile(range(3), 60)
    rows = np.repeat(np.arange(180), counts.ravel())
    expected = sn.infer(long.iloc[rows], y[rows], **options)
    for result in (
        sn.infer(X, counts, **options),
        sn.infer(long, y, sample_weight=counts.ravel(), **options),
    ):
        assert_allclose(result.table(), expected.table(), atol=1e-5)
        assert_allclose(result.marginal_effects(), expected.marginal_effects(), atol=1e-5)
        assert result.bic == pytest.approx(expected.bic)


def test_baseline_units_and_precision():
    X, y = make_table()
    plain = sn.infer(X, y).table()
    assert_allclose(sn.infer(X, y, baseline="car").table().loc["bus", "z"], -plain.loc["car", "z"])
    rescaled = sn.infer(X.assign(age=X["age"] * 1e6), y).table()
    assert_allclose(rescaled["z"], plain["z"], rtol=1e-8)
    assert rescaled.loc[("car", "age"), "se"] * 1e6 == pytest.approx(
        plain.loc[("car", "age"), "se"]
    )
    shifted = sn.infer(X.assign(age=X["age"] + 1.7e9), y).table()
    assert_allclose(
        shifted["z"].drop("intercept", level=1), plain["z"].drop("intercept", level=1), rtol=1e-6
    )
    X, y = make_data(20_000, 20, 5)
    X = X.astype(np.float32)
    assert_allclose(sn.infer(X, y).table(), sn.infer(X.astype(float), y).table(), atol=1e-7)


def test_unused_levels_are_dropped_and_the_model_saves(tmp_path):
    X, y = make_table()
    weights = (X["city"] != "Lima").astype(int)
    X["size"] = X["size"].cat.set_categories(["tiny", "small", "large"])
    result = sn.infer(X, y, sample_weight=weights)
    assert result.table().loc["car"].index.tolist() == [
        "intercept",
        "age",
        "city[Pune]",
        "member",
        "size[large]",
    ]
    result.model.save(tmp_path / "model")
    kept = X[weights > 0]
    assert_allclose(
        sn.load(tmp_path / "model").predict_proba(kept),
        sn.infer(kept, y[weights > 0]).model.predict_proba(kept),
    )


@pytest.mark.slow
def test_intervals_cover_95_percent():
    rng, truth, covered = np.random.default_rng(0), np.array([[0, 0.3, -0.2], [0, 1, -0.5]]), []
    for _ in range(400):
        x = rng.normal(size=(400, 1))
        y = np.argmax(truth[0] + x * truth[1] + rng.gumbel(size=(400, 3)), axis=1)
        table, true = sn.infer(x, y).table(), truth.T[1:].ravel()
        covered.append((table["lower"] < true) & (true < table["upper"]))
    assert 0.93 < np.mean(covered) < 0.97


def test_refusals():
    X, y = make_table()
    for table, options, message in (
        (X.assign(twice=2 * X["age"] + 1), {}, "terms: 'age', 'twice'\\."),
        (X.assign(one=1.0), {}, "terms: 'one'. It is constant.*Drop it"),
        (X.assign(one="a"), {}, "'one' has one level"),
        (np.zeros((400, 5000)), {}, "15,003 parameters.*GB"),
        (X, {"baseline": "tram"}, "baseline"),
        (X, {"cov": "HC3"}, "cov"),
        (X, {"n_threads": 0}, "n_threads"),
        (X, {"cluster": np.zeros(400)}, "cluster has only one"),
        (X, {"cluster": [1]}, "cluster must have"),
    ):
        with pytest.raises(ValueError, match=message):
            sn.infer(table, y, **options)
    with pytest.raises(ValueError, match="level"):
        sn.infer(X, y).table(level=95)


def test_no_columns():
    result = sn.infer(np.empty((10, 0)), [0] * 2 + [1] * 8)
    assert_allclose(
        result.predictions()[["probability", "se"]], [[0.2, 0.016**0.5], [0.8, 0.016**0.5]]
    )
    assert result.test_terms().empty and result.marginal_effects().empty
    assert "LR chi2(0) 0, p = 1" in str(result)
