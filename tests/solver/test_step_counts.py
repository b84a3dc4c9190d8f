"""What keeps the steps few where a penalty is weak: counted in iterations, never timed."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import softmax_numba as sn
from softmax_numba._internal.inputs.problem import read_problem
from softmax_numba._internal.solver import loop
from softmax_numba._internal.solver.lasso.active_set import ActiveSet
from softmax_numba._internal.solver.line_search import Move, Step, line_search
from softmax_numba._internal.solver.objective import Objective
from softmax_numba._internal.solver.penalty import Penalty
from softmax_numba._internal.solver.ridge import lbfgs
from softmax_numba._internal.solver.ridge.predictor import Predictor

from ..helpers import make_data, solver_log
from .steering import general_solver, only_method

pytestmark = pytest.mark.usefixtures("general_solver_only")


def rare_levels(n_rows, n_levels, n_classes):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(n_levels, size=(n_rows, 2)), columns=["a", "b"])
    return table.astype("category"), (table["a"] + rng.integers(3, size=n_rows)) % n_classes


def test_a_step_across_a_flat_stretch_reaches_the_wall():
    """The ridge pulls the slope from 300 to zero, and the loss stops it near 286."""
    problem = read_problem([[-1.0], [1.0]], [0, 1], None, offset=270 * (1 - np.eye(2)))
    loss = Objective.unpenalised(problem.data, problem.summary, fit_intercept=False)
    ridge = loss.with_penalty(Penalty.of(np.array([[1e-9]])))
    start = ridge.evaluate(np.array([[-150.0, 150.0]]))
    step = line_search(ridge, start, Move.along(-start.theta, ridge, start))
    assert 280 < np.ptp(step.point.theta) < 290


@pytest.mark.parametrize("spacing", [np.linspace(0, 1, 30), np.linspace(0, 1, 30) ** 1.5])
def test_a_ridge_path_follows_the_line_through_its_last_fits(spacing):
    def iterations():
        with only_method("class blocks"):
            path = sn.fit_path(*make_data(100, 20, 6), penalties=10 * 1e-3**spacing)
        return sum(model.n_iter for model in path.models)

    with mock.patch.object(Predictor, "remember"):
        without = iterations()
    assert iterations() < 0.8 * without


def test_a_guess_between_fits_is_exact_on_a_cubic_and_beyond_them_is_a_line():
    def cubic(strength):
        return np.array([np.log(strength) ** 3 - np.log(strength)])

    predictor = Predictor({strength: cubic(strength) for strength in [1e3, 50, 7, 0.2, 0.1]})
    assert predictor.guess(3) == pytest.approx(cubic(3))
    assert predictor.guess(0.05) == pytest.approx(2 * cubic(0.1) - cubic(0.2))
    assert predictor.guess(0.01) is None


@pytest.mark.parametrize("wild", [1e30, np.nan])
def test_a_guess_that_is_worse_than_the_latest_fit_is_refused(wild):
    def iterations(guess):
        with mock.patch.object(Predictor, "guess", return_value=guess):
            path = sn.fit_path(*make_data(), penalties=[4, 2, 1])
        return [model.n_iter for model in path.models]

    assert iterations(wild * np.eye(5, 3)) == iterations(None)


@pytest.mark.parametrize("seed", range(4))
def test_a_loose_tol_still_reaches_the_orthogonal_mixtures(seed):
    rng = np.random.default_rng(seed)
    signal, y = make_data(1000, 20, 6, seed, signal=2)
    X = 1e10 * (rng.normal(size=(1000, 1)) + 1e-9 * signal)
    model = sn.fit(X, y, tol=1e-4)
    assert model.converged
    assert model.n_iter < 100


def test_curvature_takes_each_new_ridge_of_a_path_in_long_strides():
    def iterations():
        path = sn.fit_path(*make_data(5000, 30, 3), penalties=np.geomspace(1e7, 1e2, 6))
        return sum(model.n_iter for model in path.models)

    with mock.patch.object(lbfgs, "_SIMILAR", np.inf):
        without = iterations()
    assert iterations() < 0.8 * without


def test_text_gets_no_border_though_it_has_common_words():
    rng = np.random.default_rng(0)
    words = np.minimum(rng.zipf(1.1, size=(3000, 30)), 10**6) % 5000
    counts = sparse.csr_array((np.ones(words.size), (np.arange(3000).repeat(30), words.ravel())))
    y = (words % 7 == 0).sum(axis=1) > 3
    with solver_log() as records:
        assert sn.fit(TfidfTransformer().fit_transform(counts), y).converged
    built = {record.args[0] for record in records if record.msg.startswith("building")}
    assert built == {"diagonal"}


@pytest.mark.parametrize("ratio", [0, 1])
def test_an_earlier_penaltys_curvature_is_rebuilt_if_its_first_step_fails(ratio):
    first, refused = [], []

    def search(objective, point, move, trials=30):
        first[:] = first or [objective.penalty]
        if objective.penalty is first[0] or refused:
            return line_search(objective, point, move, trials)
        refused.append(move)
        return Step(None, 0.0, 1)

    with general_solver(), mock.patch.object(loop, "line_search", search):
        path = sn.fit_path(*make_data(600, 30, 4), penalties=[10, 1], l1_ratio=ratio)
    assert refused
    assert path.models[1].converged


@pytest.mark.slow
def test_a_growing_support_leaves_the_exact_hessian():
    """Its directions cost far more than a pass, and must not pay for the next."""
    sizes, build = [], ActiveSet.__init__

    def spy(self, context, *args):
        sizes.append(len(context.support.cells))
        build(self, context, *args)

    with mock.patch.object(ActiveSet, "__init__", spy):
        model = sn.fit(*rare_levels(2000, 100, 20), l1_ratio=1, grouped=True, penalty=2)
    assert max(sizes) < np.count_nonzero(model.coef) / 2
