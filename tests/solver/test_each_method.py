"""Each kind of curvature reaches the optimum, even on problems that it is never chosen for."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import softmax_numba as sn

from ..helpers import make_data, with_ones
from ..optimality import HARD, assert_optimality, hard_problem, true_gap
from .steering import only_method

pytestmark = pytest.mark.usefixtures("general_solver_only")


@pytest.fixture(params=["exact Hessian", "class blocks", "diagonal"])
def each_curvature(request):
    """Small problems would otherwise only ever meet the exact Hessian."""
    with only_method(request.param):
        yield


@pytest.mark.parametrize("name", [name for name in HARD if name != "outliers"])
def test_every_curvature_reaches_the_optimum(name, each_curvature):
    X, y = hard_problem(name)
    model = sn.fit(X, y)
    assert true_gap(model, X, y) <= model.gap <= 1e-6


@pytest.mark.filterwarnings("ignore::softmax_numba.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(4))
def test_the_gap_is_never_below_the_true_gap(seed, each_curvature):
    """Two pairs of classes, far apart, hide a slow direction from the cheaper curvatures."""
    X, y = make_data(200, 4, 2, seed)
    X[100:, 0] += 12
    y[100:] += 2
    model = sn.fit(X, y, penalty=1e-7, max_iter=10 * 3**seed)
    assert true_gap(model, X, y, penalty=1e-7) <= model.gap
    assert model.converged == (model.gap <= 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("kind", ["exact Hessian", "class blocks", "diagonal"])
def test_a_working_set_ends_optimal_on_every_feature(kind, grouped):
    X, y = make_data(150, 1500, 3, signal=20)
    X[np.abs(X) < 1] = 0
    with only_method(kind):
        path = sn.fit_path(
            sparse.csr_array(X), y, l1_ratio=1, grouped=grouped, penalties=[12, 5, 2]
        )
    for model, penalty in zip(path.models, path.penalties, strict=True):
        gradient = (model.predict_proba(X) - np.eye(3)[y]).T @ with_ones(X)
        assert_optimality(model, X, y, penalty, 1, grouped, gradient)
    options = {"penalty": 2, "l1_ratio": 1, "grouped": grouped}
    assert true_gap(model, X, y, **options) <= model.gap <= 1e-6
    assert 0 < np.count_nonzero(model.coef.any(axis=0)) < 400
    assert len(pickle.dumps(path)) < model.coef.nbytes * 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["class blocks", "diagonal"])
def test_cheaper_curvatures_on_dask(kind):
    X, Y = make_data(300, 6, 3)
    X = X[np.argsort(Y)]
    Y = np.sort(Y)  # so that each partition lacks a class
    with only_method(kind):
        model = sn.fit(da.from_array(X, 150), Y)
        thin = sparse.csr_array(X * (X > 0))
        lasso = sn.fit(da.from_array(X * (X > 0), 150).map_blocks(sparse.csr_array), Y, l1_ratio=1)
    assert true_gap(model, X, Y) <= model.gap <= 1e-6
    assert true_gap(lasso, thin, Y, l1_ratio=1) <= lasso.gap <= 1e-6
