"""Average predictions and effects at chosen values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit, softmax

import softmax_numba as sn

from ..election import ELECTION, ERRORS, by_delta_method
from .influence import Loops

X, PARTY = ELECTION[["tv", "school", "age"]], ELECTION["party"]


def test_predictions_match_emmeans():
    """R's emmeans on nnet's multinom, with the other factors weighted by their cells."""
    table = sn.infer(X, PARTY).predictions({"age": [30, 60]})
    assert table.index.names == ["age", "class"]
    expected = [[0.39149079, 0.24593034, 0.36257887], [0.020828599, 0.018647442, 0.020817133]]
    assert_allclose(table.loc[60][["probability", "se"]].T, expected, rtol=1e-6)


@pytest.mark.parametrize("errors", ERRORS)
def test_against_finite_differences(errors):
    result = sn.infer(X, PARTY, **ERRORS[errors])

    def terms(**setting):
        tv, school, age = (column for _, column in X.assign(**setting).items())
        return np.column_stack([age**0, tv == "seldom", school == "b", school == "c", age])

    def p(coef, **setting):
        return softmax(terms(**setting) @ coef.T, axis=1)

    def slope(coef):
        return (p(coef, school="c", age=30.01) - p(coef, school="c", age=29.99)) / 0.02

    def change(coef):
        return p(coef, school="b", age=30) - p(coef, school="a", age=30)

    loops = Loops(result, terms(), PARTY, ERRORS[errors])
    at = {"school": "c", "age": [60, 30]}
    effects = result.marginal_effects(at=at).loc["c", 30]
    for table, function in (
        (result.predictions(), p),
        (result.predictions(at).loc["c", 30], lambda coef: p(coef, school="c", age=30)),
        (effects.xs("age", level="term"), slope),
        (effects.xs("school[b]", level="term"), change),
    ):
        expected = loops.with_errors(loops.mean(function))
        assert_allclose(table.iloc[:, :2].T, expected, rtol=1e-5)


def test_limits_for_one_person_are_predict_intervals():
    result = sn.infer(X, PARTY, **ERRORS["design"])
    for age in (30, 1e4, 1e8):
        person = X[:1].assign(age=age)
        table = result.predictions(person.iloc[0].to_dict(), level=0.9)
        assert (table["lower"] <= table["upper"]).all()
        if age == 30:
            assert_allclose(
                table[["lower", "upper"]].T, np.vstack(result.predict_interval(person, 0.9))
            )


def test_bad_settings():
    result = sn.infer(X, PARTY)
    for at, message in (
        ({"sex": "F"}, "'sex' is none of the variables: 'tv'"),
        ({"tv": "never"}, "'never', but it must be one of 'often'"),
        ({"age": [30, np.nan]}, "finite number"),
        ({"age": "old"}, "finite number"),
        ({"age": []}, "finite number"),
        (0.9, "must be a dict"),
    ):
        with pytest.raises(ValueError, match=message):
            result.predictions(at)


def test_an_offset_reaches_everything():
    """The fit is R's VGAM 1.1: vglm with multinomial(refLevel=1)."""
    table = ELECTION[["party", "age", "income"]].assign(
        D=0.0, I=ELECTION["selfLR"] / 4, R=ELECTION["educ"] / -3
    )
    offset = table[["D", "I", "R"]].to_numpy(copy=True)
    result = sn.infer(table, "party", offset=["D", "I", "R"])
    expected = [
        [-0.653307643916, -0.000158834961, 0.121847029],
        [0.3605965, 0.0048560986, 0.0143205],
    ]
    assert_allclose(result.table().loc["R"][["coef", "se"]].T, expected, rtol=1e-5)
    assert_allclose([result.loglik, result.loglik_null], [-1042.8542, -1084.34541], rtol=1e-7)
    assert result.test("income")["chi2"] == pytest.approx(2 * (1083.7887 - 1042.8542), abs=1e-3)
    assert result.lr_test.chi2 == pytest.approx(2 * (1084.34541 - 1042.8542), abs=1e-3)

    def probabilities(coef, income=table["income"]):
        terms = np.column_stack(np.broadcast_arrays(1, table["age"], income))
        return softmax(terms @ coef.T + offset, axis=1)

    def slope(coef):
        return (probabilities(coef, 10.01) - probabilities(coef, 9.99)).mean(axis=0) / 0.02

    given = offset.copy()
    result = sn.infer(table[["age", "income"]], PARTY, offset=given, cov="robust")
    given[:] = 0
    effects = result.marginal_effects(at={"income": 10}).xs("income", level="term")
    assert_allclose(effects.iloc[:, :2].T, by_delta_method(slope, result), rtol=1e-5)
    means = by_delta_method(lambda coef: probabilities(coef).mean(axis=0), result)
    assert_allclose(result.predictions().iloc[:, :2].T, means, rtol=1e-5)
    odds, se = by_delta_method(lambda coef: logit(probabilities(coef)[0]), result)
    upper = result.predict_interval(table, offset=["D", "I", "R"]).upper[0]
    assert_allclose(logit(upper), odds + 1.959964 * se, rtol=1e-5)
    with pytest.raises(ValueError, match="offset"):
        result.predict_interval(table)


@pytest.mark.parametrize("options", [*ERRORS.values(), {"firth": True}])
def test_an_offset_in_the_terms_span_only_moves_a_coefficient(options):
    offset = np.outer(X["age"], [0, 0, 0.02])
    plain, moved = (sn.infer(X, PARTY, offset=o, **options) for o in (None, offset))
    shift = 0.02 * plain.table().index.isin([("R", "age")])
    assert_allclose(moved.table()["coef"] + shift, plain.table()["coef"], atol=1e-5)
    assert_allclose(moved.table()["se"], plain.table()["se"], rtol=1e-5)
    assert_allclose(moved.test("school"), plain.test("school"), rtol=1e-5)


def test_progress(capsys):
    sn.infer(X, PARTY, progress=True)
    assert "softmax" in capsys.readouterr().err
