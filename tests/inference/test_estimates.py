"""`infer` against statsmodels, Stata, brglm2 and plain loops."""

import pickle
import pydoc
import typing
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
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


def test_firth_matches_brglm2(iris):
    """R's brglm2 0.9: brmultinom with mean bias reduction."""
    coef = [
        [2.564784, -0.4166327, -2.0858048, 0.9421235, 4.1754053],
        [-17.6579832, -1.9601676, -5.6616565, 5.6991153, 14.1446805],
    ]
    se = [
        [8.3341965, 2.4819639, 2.1921307, 2.4669134, 5.4579747],
        [12.617794, 2.9366945, 3.1505671, 3.1504453, 6.6686274],
    ]
    table = sn.infer(*iris, firth=True).table()
    assert_allclose(table["coef"], np.ravel(coef), rtol=1e-5)
    assert_allclose(table["se"], np.ravel(se), rtol=1e-5)


def test_firth_adds_a_half_to_each_cell_of_a_saturated_table():
    result = sn.infer([[0.0], [1.0]], [[5, 0], [2, 7]], firth=True)
    assert result.table()["odds_ratio"].iloc[1] == pytest.approx(5.5 * 7.5 / (0.5 * 2.5))
    # The penalised log-likelihoods are those of the augmented table, where the null is 1/2.
    expected = 2 * sum(
        n * np.log(2 * n / total) for n, total in ((5.5, 6), (0.5, 6), (2.5, 10), (7.5, 10))
    )
    assert result.lr_test.chi2 == pytest.approx(expected)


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


def test_the_result_does_not_change_with_the_users_array():
    X, y = make_data()
    result, expected = sn.infer(X, y), sn.infer(X, y).marginal_effects()
    X[:] = 0
    assert_allclose(result.marginal_effects(), expected)


@pytest.mark.slow
def test_intervals_cover_95_percent():
    rng, truth, covered = np.random.default_rng(0), np.array([[0, 0.3, -0.2], [0, 1, -0.5]]), []
    for _ in range(400):
        x = rng.normal(size=(400, 1))
        y = np.argmax(truth[0] + x * truth[1] + rng.gumbel(size=(400, 3)), axis=1)
        table, true = sn.infer(x, y).table(), truth.T[1:].ravel()
        covered.append((table["lower"] < true) & (true < table["upper"]))
    assert 0.93 < np.mean(covered) < 0.97


def test_the_summary_fits_100_columns():
    X, y = make_table()
    text = str(
        sn.infer(X.rename(columns={"city": "long name " * 9}).assign(age=X["age"] * -1e9), y)
    )
    assert max(map(len, text.splitlines())) <= 100
    assert "[Pune]" in text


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


@pytest.mark.parametrize("options", [{}, {"cov": "robust"}, {"firth": True}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_powers_of_a_year_equal_powers_of_its_distance_from_2010(form, options):
    other, y = make_data(600, 1)
    year = 2000.0 + np.arange(600)[:, None] % 21
    Xs = [np.hstack([x**3, other * (other > 0), x, x**2]) for x in (year, year - 2010)]
    raw, centred = (sn.infer(form(X), y, **options) for X in Xs)
    for term in ("x0", "x1"):
        assert_allclose(*[r.table().xs(term, level=1) for r in (raw, centred)], rtol=1e-5)
    for terms in (["x0"], ["x1"], ["x0", "x2", "x3"]):
        assert_allclose(raw.test(terms), centred.test(terms), rtol=1e-5)
    assert_allclose(raw.predict_interval(Xs[0]), centred.predict_interval(Xs[1]), rtol=1e-5)
    assert_allclose(*[r.predictions({"x1": 1}) for r in (raw, centred)], rtol=1e-5)
    assert_allclose(*[r.marginal_effects().xs("x1", level=1) for r in (raw, centred)], rtol=1e-5)


def test_real_dependence_is_refused_through_rounding():
    X, y = make_data(300, 4)
    a, b, c, year = *X.T[:3], 2000.0 + np.arange(300) % 21
    shares = softmax(X[:, :3], axis=1)
    for columns, culprits in (
        ([a, b, a / 3 + b / 7, c], "'x0', 'x1', 'x2'"),
        ([a + 1.7e9, b, a + 1.7e9 + b], "'x0', 'x1', 'x2'"),
        ([c, *shares.T.astype(np.float32)], "'x1', 'x2', 'x3'"),
        ([c, shares.sum(axis=1)], "'x1'"),
        ([year, c, year**2, year**3, (year - 2010) ** 3], "'x0', 'x2', 'x3', 'x4'"),
        ([c, a > 0, a <= 0], "'x1', 'x2'"),
    ):
        for form in (np.asarray, sparse.csr_array):
            with pytest.raises(ValueError, match=f"Collinear terms: {culprits}\\."):
                sn.infer(form(np.column_stack(columns)), y)


@pytest.mark.parametrize("options", [{}, {"cov": "robust"}, {"firth": True}])
def test_printing_computes_nothing_on_dask(options):
    X, y = make_data(100, 1, 2)
    X = np.hstack([X, X + 1e-5 * X**2])
    result = sn.infer(da.from_array(X, 50), y, **options)
    with dask.config.set(scheduler=mock.Mock(side_effect=AssertionError)):
        assert str(result).splitlines()[:4] == str(sn.infer(X, y, **options)).splitlines()[:4]


def test_no_columns():
    result = sn.infer(np.empty((10, 0)), [0] * 2 + [1] * 8)
    assert_allclose(
        result.predictions()[["probability", "se"]], [[0.2, 0.016**0.5], [0.8, 0.016**0.5]]
    )
    assert result.test_terms().empty and result.marginal_effects().empty
    assert "LR chi2(0) 0, p = 1" in str(result)


def test_help_shows_short_types():
    for function in (sn.infer, sn.Inference.predict_interval):
        text = pydoc.render_doc(function)
        assert "X: 'Features'" in text and "numpy" not in text


def test_the_result_is_public_typed_and_picklable():
    result = sn.infer(*make_table())
    assert typing.get_type_hints(sn.infer)["return"] is sn.Inference is type(result)
    for name, method in vars(sn.Inference).items():
        if callable(method) and not name.startswith("_"):
            assert "return" in typing.get_type_hints(method)
    assert_allclose(pickle.loads(pickle.dumps(result)).predictions(), result.predictions())
