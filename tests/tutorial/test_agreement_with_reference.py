"""The compiled mathematics against the loops, and the properties that any softmax has."""

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from scipy import sparse
from scipy.special import expit

import reference
import softmax_numba as sn

from ..helpers import with_ones

# Either side of a vector (2 to 16), a tile (6 high), a block (48) and a part (about 500).
ROWS = [1, 2, 7, 8, 9, 16, 17, 47, 48, 49, 63, 64, 65, 129, 1023, 1024, 1089, 2049]
COLUMNS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 25, 33, 49, 63, 64, 65, 130]
CLASSES = [2, 3, 4, 5, 6, 7, 9, 12, 13, 17]


# Each is the rows, columns and classes of a problem that every run must try.
EDGES = [(1, 1, 2), (1, 130, 17), (2, 1, 13), (63, 7, 7), (64, 8, 6), (65, 9, 5), (1025, 1, 2)]
SPLIT = [(4099, 33, 3), (259, 700, 2)]  # tall and wide: several parts, and a ragged last one


@st.composite
def matrices(draw, shape, largest):
    """Drawn values among Gaussian ones, which fill what is too large to draw cell by cell."""
    values = np.random.default_rng(draw(st.integers(0, 1000))).normal(size=shape)
    drawn = draw(st.lists(st.floats(-largest, largest), min_size=1, max_size=24))
    count = draw(st.sampled_from([len(drawn), values.size // 8, values.size // 2]))
    cells = np.random.default_rng(len(drawn)).permutation(values.size)[:count]
    values.flat[cells] = np.resize(drawn, len(cells))
    return values


@st.composite
def problems(draw, budget=3e5, largest=4):
    n = draw(st.sampled_from([n for n in ROWS if 40 * n <= budget]))
    d = draw(st.sampled_from([d for d in COLUMNS if 4 * n * (d + 8) <= budget]))
    K = draw(st.sampled_from([K for K in CLASSES if K * K * n * (d + 8) <= budget]))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    X = draw(matrices((n, d), largest))
    X[rng.random((n, d)) < draw(st.sampled_from([0, 0, 0.5, 0.95]))] = 0
    theta = draw(matrices((K, d), 4)) * draw(st.sampled_from([1, 0.1, 30, 1e-3]))
    y = rng.integers(K, size=n)
    y[:8] = draw(st.lists(st.integers(0, K - 1), min_size=min(n, 8), max_size=min(n, 8)))
    return theta, np.asarray(X, order=draw(st.sampled_from("CF"))), y


def pinned(shapes):
    """An `@example` for each shape, and one at theta = 0, which is seldom drawn."""

    def decorate(test):
        for n, d, K in shapes:
            rng = np.random.default_rng(0)
            X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.7)
            test = example(problem=(rng.normal(size=(K, d)) / d**0.5, X, np.arange(n) % K))(test)
        return example(problem=(np.zeros((3, 2)), np.eye(5, 2), np.arange(5) % 3))(test)

    return decorate


def assert_agrees_with_reference(theta, X, y, forms):
    """Each form of X gives the loops' results, to within the rounding of its scores."""
    lists = theta.tolist(), X.tolist(), y.tolist()
    P = np.array([reference.h_theta(lists[0], x) for x in lists[1]])
    cost, gradient = reference.cost(*lists), reference.gradient(*lists)
    rounding = 16 * (1 + (abs(X) @ abs(theta).T).max(axis=1))  # of each row, in units of eps
    summing = len(X) * np.finfo(float).eps  # the loops add their rows one at a time
    for form in forms:
        error, floor = np.finfo(X.dtype).eps * rounding + summing, 100 * np.finfo(X.dtype).tiny
        predicted = sn.h_theta(theta, form)
        assert_array_less(abs(predicted - P), np.finfo(float).eps * rounding[:, None] * P + 1e-300)
        assert_allclose(sn.cost(theta, form, y), cost, rtol=summing, atol=error.mean())
        bound = np.broadcast_to(error @ abs(X) / len(X) + floor, theta.shape)
        assert_array_less(abs(sn.gradient(theta, form, y) - gradient), bound)


@pytest.mark.slow
@settings(max_examples=70)
@pinned(EDGES + SPLIT)
@given(problem=problems() | problems(largest=1e6))
def test_core_agrees_with_reference(problem):
    theta, X, y = problem
    assert_agrees_with_reference(theta, X, y, [X, sparse.csr_array(X)])
    assert_allclose(sn.h_theta(theta, X[-1]), reference.h_theta(theta, X[-1]), atol=1e-9)


@pytest.mark.slow
@settings(max_examples=70)
@pinned(EDGES + SPLIT)
@given(problem=problems() | problems(largest=1e3))
def test_float32_agrees_with_reference(problem):
    theta, X, y = problem
    X = X.astype(np.float32)
    assert_agrees_with_reference(theta, X, y, [X, sparse.csc_matrix(X)])


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pinned([(2, 1, 2), (3, 130, 3), (65, 9, 5), (2049, 7, 3)])
@given(problem=problems(budget=1e5))
def test_integer_weights_are_repeated_rows_to_the_reference(form, problem):
    _, X, y = problem
    X = np.where(abs(X) > 1e-100, X, 0)  # `fit` refuses a column too small to square
    weights = np.random.default_rng(len(y)).integers(4, size=len(y))
    weights[:2] += 1
    rows = np.repeat(np.arange(len(y)), weights)
    classes, labels = np.unique(y[rows], return_inverse=True)
    assume(len(classes) > 1)
    model = sn.fit(form(X), y, sample_weight=weights, tol=1e-12)
    assert_array_equal(model.classes, classes)

    theta, repeated = np.column_stack([model.coef, model.intercept]), with_ones(X[rows])
    lists = theta.tolist(), repeated.tolist(), labels.tolist()
    objective = len(rows) * reference.cost(*lists) + np.sum(model.coef**2) / 2
    assert_allclose(model.objective, objective, rtol=1e-11)
    slope = len(rows) * reference.gradient(*lists) + np.pad(model.coef, [(0, 0), (0, 1)])
    # Moving one coefficient gains at least slope^2 / (2 * its greatest curvature).
    gains = slope**2 / (2 * (np.sum(repeated**2, axis=0) / 4 + 1))
    assert gains.max() <= 1e-10 * objective


@given(problems(budget=2e4), st.booleans())
def test_descents_agree(problem, classwise):
    theta, X, y = problem
    arguments, options = (X, y, len(theta), 0.05, 4), {"theta": theta, "classwise": classwise}
    before, expected = theta.copy(), reference.gradient_descent(*arguments, **options)
    assert_allclose(sn.gradient_descent(*arguments, **options), expected, atol=1e-11)
    assert_array_equal(theta, before)


@given(problems(), st.sampled_from([1, 1e4, 1e100, 1e300]))
def test_probabilities_sum_to_one(problem, size):
    theta, X, y = problem
    P = sn.h_theta(theta * size, X)
    assert 0 <= P.min() <= P.max() <= 1
    assert_allclose(P.sum(axis=1), 1, rtol=1e-14)
    assert np.isfinite(sn.cost(theta * min(size, 1e100), X.astype(np.float32), y))


@given(problems())
def test_adding_one_vector_to_every_class_changes_nothing(problem):
    theta, X, _ = problem
    assert_allclose(sn.h_theta(theta + X[0], X), sn.h_theta(theta, X), atol=1e-11)


@given(problems())
def test_gradient_matches_finite_differences(problem):
    theta, X, y = problem
    step = 1e-6 * np.random.default_rng(0).normal(size=theta.shape)
    difference = sn.cost(theta + step, X, y) - sn.cost(theta - step, X, y)
    assert_allclose(np.vdot(sn.gradient(theta, X, y), step), difference / 2, atol=1e-12)


@given(problems())
def test_two_classes_are_logistic_regression(problem):
    theta, X, _ = problem
    assert_allclose(sn.h_theta(theta[:2], X)[:, 1], expit(X @ (theta[1] - theta[0])), atol=1e-12)


@given(problems())
def test_permuting_rows_or_classes_permutes_the_result(problem):
    theta, X, y = problem
    rows, classes = map(np.random.default_rng(0).permutation, (len(X), len(theta)))
    assert_allclose(
        sn.h_theta(theta[classes], X[rows]), sn.h_theta(theta, X)[rows][:, classes], atol=1e-14
    )
    permuted = sn.gradient(theta[classes], X[rows], np.argsort(classes)[y[rows]])
    assert_allclose(permuted, sn.gradient(theta, X, y)[classes], atol=1e-13)


def test_exp_and_log_are_good_to_a_few_ulp():
    scores = -np.geomspace(1e-9, 700, 3001)
    exact = np.exp(scores.astype(np.longdouble))
    P = sn.h_theta([[0.0], [1.0]], scores[:, None])
    assert_allclose(P[:, 1], exact / (1 + exact), rtol=4 * np.finfo(float).eps)
    for dtype, count in ((np.float64, 3001), (np.float32, 2700)):
        rounded = scores[:count:10].astype(dtype)
        costs = [sn.cost([[0.0], [1.0]], score.reshape(1, 1), [0]) for score in rounded]
        assert_allclose(
            costs, np.log1p(np.exp(rounded.astype(float))), rtol=4 * np.finfo(dtype).eps
        )


THETA, X, Y = np.zeros((2, 2)), np.ones((3, 2)), np.array([0, 1, 0])


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((THETA, X, [0, 2, 0]), "y is 2 in row 1"),
        ((THETA, X, [0, -1, 0]), "y is -1 in row 1"),
        ((THETA, X, [0, 0.5, 0]), "whole numbers"),
        ((THETA, X, [0, np.nan, 0]), "y is nan in row 1"),
        ((THETA, X, [0, 1]), "one value for each row"),
        ((THETA, X[:0], Y[:0]), "no rows"),
        ((THETA, X * [1, np.nan], Y), "row 0, column 1"),
        ((THETA - np.eye(2), X * [1, np.inf], Y), "infinite value"),
        ((THETA, np.ma.array(X), Y), "masked"),
        ((THETA[:, :1], X, Y), "theta must have"),
        ((THETA + np.nan, X, Y), "theta holds NaN"),
        ((THETA + 1e300, X * 1e300, Y), "overflow"),
    ],
)
def test_bad_input(arguments, message):
    theta, X, y = arguments
    for function in (sn.cost, sn.gradient, lambda *_: sn.gradient_descent(X, y, 2, theta=theta)):
        with pytest.raises(ValueError, match=message):
            function(*arguments)


@pytest.mark.parametrize(
    "bad", [{"alpha": -1}, {"iters": 1.5}, {"n_classes": 1}, {"classwise": "no"}]
)
def test_bad_descent_arguments(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        sn.gradient_descent(X, Y, **{"n_classes": 2} | bad)
