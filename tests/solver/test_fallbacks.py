"""The solver's last resorts are reached, and where all fail the warning gives the true cause."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import softmax_numba as sn
from softmax_numba._internal.solver import fallbacks, loop, tuning
from softmax_numba._internal.solver.lasso.active_set import ActiveSet
from softmax_numba._internal.solver.lasso.proximal import ProximalLBFGS
from softmax_numba._internal.solver.lasso.square_root import SquareRootNewton
from softmax_numba._internal.solver.ridge.lbfgs import LBFGS

from ..helpers import make_data, near_duplicates, optimum, solver_log
from ..optimality import true_gap
from .steering import only_method, spying

pytestmark = pytest.mark.usefixtures("general_solver_only")


@pytest.mark.parametrize("value", [0, 0.1, 1e9])
@pytest.mark.parametrize("place", range(5))
def test_whitening_gives_a_constant_column_zero(place, value):
    X, y = make_data(300, 4, 3)
    X[:, 3] = X[:, 0] + 1e-8 * X[:, 3]
    weights = 1 + np.arange(300) % 3
    with spying(fallbacks, "minimise_whitened") as whitened:
        model = sn.fit(np.insert(X, place, value, axis=1), y, penalty=0, sample_weight=weights)
    assert whitened.called
    assert_array_equal(model.coef[:, place], 0)
    best = optimum(X.repeat(weights, axis=0), y.repeat(weights), 0)
    assert model.objective == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("K", [2, 3])
def test_the_square_root_of_the_hessian_tells_near_duplicates_apart(K):
    X, y = near_duplicates(500, 6, K, unit=1e6, closeness=1e-7)
    options = {"l1_ratio": 1, "penalty": 1e-3}
    with spying(SquareRootNewton) as built:
        model = sn.fit(X, y, **options)
    assert built.called
    assert true_gap(model, X, y, **options) <= model.gap <= 1e-6


def uphill(method):
    usual = method.direction

    def direction(*args):
        step = usual(*args)
        return None if step is None else -step

    return mock.patch.object(method, "direction", direction)


@pytest.mark.parametrize("method, l1_ratio", [(LBFGS, 0), (ProximalLBFGS, 1)])
@pytest.mark.parametrize("curvature", ["class blocks", "diagonal"])
def test_a_failed_direction_is_not_called_rounding_error(curvature, method, l1_ratio):
    no_exact_hessian = mock.patch.object(tuning, "MAX_FACTOR_SIZE", 8)
    with (
        no_exact_hessian,
        only_method(curvature),
        uphill(method),
        pytest.warns(sn.ConvergenceWarning, match="no direction that lowers") as caught,
    ):
        model = sn.fit(*make_data(200, 6, 4), l1_ratio=l1_ratio)
    assert not model.converged
    assert "rounding" not in str(caught[0].message).lower()


@pytest.mark.parametrize("curvature", ["class blocks", "diagonal"])
def test_the_exact_hessian_takes_over_from_a_failed_direction(curvature):
    X, y = make_data(200, 6, 4)
    with only_method(curvature), uphill(ProximalLBFGS):
        model = sn.fit(X, y, l1_ratio=1)
    assert true_gap(model, X, y, l1_ratio=1) <= model.gap <= 1e-6


def test_a_lasso_drops_corrections_that_turn_its_step_uphill():
    usual = ProximalLBFGS._two_loops

    def spoilt(self, x, gradient, with_shifts):
        move = usual(self, x, gradient, with_shifts)
        return -move if with_shifts else move

    X, y = make_data(200, 6, 4)
    with (
        mock.patch.object(tuning, "MAX_FACTOR_SIZE", 8),
        only_method("class blocks"),
        mock.patch.object(ProximalLBFGS, "_two_loops", spoilt),
    ):
        model = sn.fit(X, y, l1_ratio=1)
    assert true_gap(model, X, y, l1_ratio=1) <= model.gap <= 1e-6


def deliveries(n_rows=1500, n_vans=500):
    """A large factor, and a column in large units that another factor nearly determines."""
    rng = np.random.default_rng(0)
    town = rng.integers(40, size=n_rows)
    van = rng.integers(n_vans, size=n_rows)
    scores = rng.normal(size=(40, 3))[town] + rng.normal(size=(n_vans, 3))[van]
    y = (scores + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)
    metres = rng.uniform(1e2, 3e3, 40)[town] + 5 * y * rng.random(n_rows)
    table = pd.DataFrame({"town": town, "van": van}).astype("category")
    return table.assign(metres=metres), y


def test_mere_candidates_do_not_rule_out_the_exact_hessian():
    """Some 810 entries are nonzero, and over 900 are near their thresholds."""
    with mock.patch.object(tuning, "MAX_FACTOR_SIZE", 900), solver_log() as records:
        model = sn.fit(*deliveries(), l1_ratio=1, penalty=0.1)
    assert model.converged
    assert any("exact Hessian on 900 entries" in record.getMessage() for record in records)


def test_a_lassos_proof_steps_on_a_column_whose_threshold_is_far_the_least():
    with spying(loop, "prove") as proofs, only_method("class blocks"):
        model = sn.fit(*deliveries(), l1_ratio=1, penalty=0.1)
    objective, _, chosen = proofs.call_args.args
    assert model.converged
    assert np.count_nonzero(chosen & ~objective.penalty.is_free) == 1


def test_a_newton_direction_that_fails_far_from_the_optimum_is_not_blamed_on_rounding():
    def uphill(self, objective, point, is_fresh):
        return point.gradient / objective.summary.weight

    with (
        mock.patch.object(ActiveSet, "direction", uphill),
        pytest.warns(sn.ConvergenceWarning, match="no direction that lowers"),
    ):
        sn.fit(*make_data(300, 4, 3), l1_ratio=1, grouped=True)
