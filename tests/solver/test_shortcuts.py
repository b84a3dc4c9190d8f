"""Each shortcut is taken on the data that it is for, and ends at the same optimum."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import softmax_numba as sn
from softmax_numba._internal.inputs.problem import read_problem
from softmax_numba._internal.rows.rows import Rows
from softmax_numba._internal.solver import objective as objective_module
from softmax_numba._internal.solver import tuning
from softmax_numba._internal.solver.directions import BuildContext
from softmax_numba._internal.solver.lasso import few_rows
from softmax_numba._internal.solver.lasso.active_set import ActiveSet
from softmax_numba._internal.solver.lasso.few_rows import FewRowsNewton
from softmax_numba._internal.solver.lasso.proximal import ProximalLBFGS
from softmax_numba._internal.solver.lasso.support import Support
from softmax_numba._internal.solver.lasso.working_set import Screening
from softmax_numba._internal.solver.objective import Objective
from softmax_numba._internal.solver.penalty import Penalty
from softmax_numba._internal.solver.ridge.row_span import RowSpan

from ..helpers import make_data, objective, optimum
from .steering import general_solver, only_method, spying

pytestmark = pytest.mark.usefixtures("general_solver_only")


@pytest.mark.slow
def test_float32_does_the_work_and_float64_has_the_last_word():
    X, y = make_data(12_000, 30, 8)
    with spying(Rows, "loss_gradient") as passes:
        model = sn.fit(X, y, tol=1e-13)
    precisions = [call.args[1].precision for call in passes.call_args_list]
    assert precisions[:4] == [np.float32] * 4
    assert precisions[-1] is np.float64
    assert model.objective == pytest.approx(objective(model, X, y), rel=1e-13)
    assert model.objective == pytest.approx(optimum(X, y), rel=1e-11)


@pytest.mark.slow
def test_many_classes_share_their_axes(caplog):
    X, y = make_data(6000, 150, 20)
    with caplog.at_level("DEBUG", "softmax_numba"):
        model = sn.fit(X, y)
    assert "shared axes" in caplog.text
    assert model.n_iter < 25
    residuals = np.eye(20)[y] - model.predict_proba(X)
    assert np.sum((residuals.T @ X - model.coef) ** 2) / 2 < 2e-6 * model.objective
    assert_allclose(residuals.sum(axis=0), 0, atol=0.05)


def test_a_wide_ridge_finds_its_row_span_once_for_a_path():
    X, y = make_data(30, 400, 3)
    with spying(RowSpan) as built:
        path = sn.fit_path(X, y, penalties=[100, 1, 0.01])
    assert built.call_count == 1
    assert path.models[-1].objective == pytest.approx(optimum(X, y, 0.01), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options, is_shared",
    [
        ({}, True),
        ({"fit_intercept": False}, True),
        ({"penalty_factor": np.r_[np.inf, np.geomspace(0.01, 100, 399)]}, True),
        ({"penalty_factor": np.r_[0, np.ones(399)]}, False),
        ({"standardize": True}, False),
    ],
)
@pytest.mark.parametrize("huge", [None, (slice(None), 1), (7, 1), 7], ids=str)
@pytest.mark.filterwarnings("ignore:The best penalty")
def test_the_folds_of_a_wide_ridge_share_its_row_span(options, is_shared, huge):
    (X, y), rng = make_data(45, 400, 3), np.random.default_rng(0)
    X[:, 0], X[3] = rng.normal(size=45), X[4] if huge else X[3]
    if huge:
        X[huge] *= 1e5
    folds, weights, offset = np.arange(45) % 5, rng.random(45) + 0.5, rng.normal(size=(45, 3))
    options = options | {"tol": 1e-11}
    with spying(RowSpan) as built:
        search = sn.fit_cv(
            X, y, penalties=[30, 1], folds=folds, sample_weight=weights, offset=offset, **options
        )
    assert built.call_count == (1 if is_shared else 6)
    for test in (folds == fold for fold in range(5)):
        per_row = {"sample_weight": weights[~test], "offset": offset[~test]}
        model = sn.fit(X[~test], y[~test], penalty=search.penalty, **per_row, **options)
        expected = model.predict_proba(X[test], offset=offset[test])
        assert_allclose(search.held_out[test], expected, atol=1e-5)


def test_empty_columns_never_reach_the_solver():
    X, y = make_data(100, 8, 3)
    places = np.arange(8) * 100_000
    hashed = sparse.csr_array((X.ravel(), np.tile(places, 100), np.arange(101) * 8), (100, 2**20))
    with spying(Rows, "loss_gradient") as passes:
        model = sn.fit(hashed, y)
    assert {call.args[0].X.shape for call in passes.call_args_list} == {X.shape}
    assert_allclose(model.coef[:, places], sn.fit(X, y).coef, atol=1e-4)


@pytest.mark.parametrize("has_intercept", [False, True])
@pytest.mark.parametrize("shape", [(9, 20, 3), (33, 40, 5)])
def test_a_direction_from_rows_equals_that_from_the_matrix(shape, has_intercept):
    (X, y), rng = make_data(*shape), np.random.default_rng(0)
    problem = read_problem(X, y, rng.random(len(y)), offset=rng.normal(size=(len(y), shape[2])))
    loss = Objective.unpenalised(problem.data, problem.summary, has_intercept)
    strength = (np.arange(loss.shape[0]) < shape[1])[:, None] * 0.5
    lasso = loss.with_penalty(Penalty.of(strength / 5, strength, grouped=True))
    point = lasso.evaluate(rng.normal(size=loss.shape) / 10)
    context = BuildContext(lasso, point, Support.of(np.ones(loss.shape, bool), grouped=True), 0.0)
    with mock.patch.multiple(few_rows, _LARGE_GAIN=np.inf, _LEAST_GAIN=1e-22):
        method = FewRowsNewton(context)
    near = point._replace(value=1e9)  # a step that gains a small share of this is made exact
    found = method.direction(lasso, point, is_fresh=True)
    expected = ActiveSet(context._replace(point=near)).direction(lasso, near, is_fresh=True)
    assert method.has_settled
    assert 0 < np.count_nonzero(point.theta + expected) < expected.size
    assert_allclose(np.diff(found), np.diff(expected), atol=3e-4)


@pytest.mark.slow
@pytest.mark.parametrize("settles", [False, True])
def test_a_grouped_lasso_on_few_rows_forms_a_matrix_only_if_sweeps_fail_to_settle(settles):
    (X, y), options = make_data(30, 600, 8), {"l1_ratio": 1, "grouped": True, "penalty": 0.5}
    never_settling = mock.patch.multiple(few_rows, _LARGE_GAIN=np.inf, _LEAST_GAIN=-1.0)
    with nullcontext() if settles else never_settling, spying(ActiveSet) as formed:
        model = sn.fit(X, y, **options)
    with only_method("exact Hessian"):
        expected = sn.fit(X, y, **options)
    assert (formed.call_count == 0) == settles
    assert model.objective == pytest.approx(expected.objective, rel=1e-6)


def words(n_rows=500, n_words=1500, n_classes=8):
    """Like text, it has many words that appear in one row only, and so are dependent."""
    rng = np.random.default_rng(0)
    y, rows = rng.integers(n_classes, size=n_rows), np.arange(n_rows).repeat(10)
    columns = (rng.zipf(1.2, len(rows)) + y[rows] * (rng.random(len(rows)) < 0.3)) % n_words
    return sparse.csr_array((rng.uniform(0.2, 0.5, len(rows)), (rows, columns))), y


@pytest.mark.slow
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("method", ["class blocks", "diagonal"])
def test_a_large_lasso_needs_no_whole_hessian(method, is_dense, grouped):
    X, y = make_data(400, 60, 3, signal=3) if is_dense else words()
    options = {"l1_ratio": 1, "grouped": grouped, "penalty": 0.2}
    with only_method(method), spying(ProximalLBFGS, "learn") as steps, spying(ActiveSet) as exact:
        model = sn.fit(X, y, **options)
    assert not exact.called
    assert steps.call_count > 5
    assert model.objective == pytest.approx(sn.fit(X, y, **options).objective, rel=1e-9)


@pytest.mark.parametrize("shape, ratio", [((300, 8, 4), 0), ((300, 8, 4), 1), ((60, 900, 3), 1)])
def test_a_path_starts_each_fit_from_those_before(shape, ratio):
    X, y = make_data(*shape, signal=4)
    penalties = np.geomspace(10, 0.5, 25)
    with general_solver(), spying(Rows, "loss_gradient") as warm:
        sn.fit_path(X, y, l1_ratio=ratio, penalties=penalties)
    with spying(Rows, "loss_gradient") as cold:
        for penalty in penalties:
            sn.fit(X, y, l1_ratio=ratio, penalty=penalty)
    assert len(penalties) <= warm.call_count < 0.6 * cold.call_count


@pytest.mark.parametrize("grouped", [False, True])
def test_the_working_set_skips_no_column_that_could_enter(grouped):
    """The residuals move straight towards a column, which meets the bound exactly."""
    problem = read_problem(*make_data(50, 2000, 3), None)
    loss = Objective.unpenalised(problem.data, problem.summary, True)
    terms, strength = loss.basis.terms(problem.data.X), np.r_[np.ones(2000), 0][:, None]
    unit, before = Penalty.of(0 * strength, strength, grouped), np.zeros((50, 3))
    before[:, 0] = terms[:, 5]
    across = terms[:, 7] - terms[:, 5] * (terms[:, 5] @ terms[:, 7]) / (terms[:, 5] @ terms[:, 5])
    after = before + np.outer(2 * across, [0, 1, 0])
    expected = unit.sizes(terms.T @ after).max(axis=1)
    screening = Screening(loss, unit)
    screening.of_residuals(before, 1.0)
    with mock.patch.object(tuning, "RESCAN_SHARE", 1), spying(Rows, "columns") as skipped:
        critical_penalties = screening.of_residuals(after, 0.999 * expected[7])
    assert 0 < len(skipped.call_args.args[1]) < 2000
    assert critical_penalties[7] == pytest.approx(expected[7])


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [1, 0.5])
def test_a_wide_path_leaves_out_no_column_that_should_enter(ratio):
    (X, y), rng = make_data(60, 3000, 4, signal=10), np.random.default_rng(0)
    X += rng.normal(size=(60, 3)) @ rng.normal(size=(3, 3000))
    path = sn.fit_path(X, y, l1_ratio=ratio, min_ratio=0.01)
    for model, penalty in zip(path.models, path.penalties, strict=True):
        gradient = (model.predict_proba(X) - np.eye(4)[y]).T @ X
        assert np.abs(gradient[model.coef == 0]).max() <= penalty * ratio * (1 + 1e-4)


def shops(n_rows, n_shops, n_classes):
    """Correlated measurements beside a large factor."""
    rng = np.random.default_rng(0)
    y, shop = rng.integers(n_classes, size=n_rows), rng.integers(n_shops, size=n_rows)
    values = 10 * (y + rng.normal(size=n_rows))[:, None] + rng.normal(size=(n_rows, 10))
    return pd.DataFrame(values).assign(shop=pd.Categorical(shop)).rename(columns=str), y


@pytest.mark.slow
def test_a_ridge_on_a_large_factor_keeps_a_block_for_the_other_columns(caplog):
    table, y = shops(3000, 700, 10)
    with caplog.at_level("DEBUG", "softmax_numba"):
        model = sn.fit(table, y)
    with only_method("diagonal"):
        slow = sn.fit(table, y, max_iter=5000)
    assert "bordered diagonal" in caplog.text
    assert model.n_iter < slow.n_iter / 2
    assert model.objective == pytest.approx(slow.objective, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"l1_ratio": 1, "grouped": True}])
def test_the_hessian_of_a_large_factor_is_summed_from_its_stored_values(options):
    table, y = shops(2000, 100, 3)
    with spying(objective_module, "hessian_by_pairs") as pairs:
        model = sn.fit(table, y, penalty=0.01, **options)
    expected = sn.fit(pd.get_dummies(table).to_numpy(float), y, penalty=0.01, **options)
    assert pairs.called
    assert model.objective == pytest.approx(expected.objective, rel=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_a_lasso_on_dependent_columns_in_mixed_units(seed):
    rng = np.random.default_rng(seed)
    y, other = rng.integers(3, size=(2, 1500))
    dummies = np.eye(3)[y], np.eye(3)[other], np.eye(2)[y // 2]
    X = np.column_stack([*dummies, rng.normal(size=1500) * 1e5])
    assert sn.fit(X, y, l1_ratio=1).n_iter < 40


def test_a_weak_wide_lasso_is_approached_through_stronger_ones():
    X, y = make_data(60, 900, 4)
    with spying(ActiveSet) as built:
        model = sn.fit(X, y, l1_ratio=1, penalty=1e-3)
    contexts = [call.args[1] for call in built.call_args_list]
    assert len({context.objective.penalty.lasso.max() for context in contexts}) > 5
    largest_support = max(len(context.support.cells) for context in contexts)
    assert largest_support < 3 * np.count_nonzero(model.coef)


@pytest.mark.parametrize("ratio", [0, 1])
def test_most_penalties_of_a_smooth_path_take_one_step(ratio):
    X, y = make_data(150, 3, 3, signal=3)
    with general_solver():
        path = sn.fit_path(X, y, l1_ratio=ratio, penalties=np.geomspace(3, 0.1, 40))
    assert np.median([model.n_iter for model in path.models]) == 1
