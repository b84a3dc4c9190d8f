"""A slice of the differential test. For more seeds: python -m tests.differential START STOP"""

import numpy as np
import pytest

import softmax_numba as sn

from ..differential.objective import LONG
from ..differential.problems import LARGE, Problem, draw, large
from ..differential.verdict import COMPILED, GENERAL, examine, examine_both_ways
from ..helpers import make_data

SEEDS, BATCH = 300, 25

pytestmark = pytest.mark.skipif(
    np.finfo(LONG).eps == np.finfo(float).eps, reason="long double is only float64 here"
)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_random_problems(first):
    routes = set()
    for seed in range(first, first + BATCH):
        problem = draw(seed)
        for way, verdict in examine_both_ways(problem).items():
            label = f"seed {seed} {way}, {verdict.route}: {problem}"
            assert not verdict.faults, label
            assert not (problem.is_ordinary and verdict.warning), label
            routes.add(verdict.route)
    assert {GENERAL, COMPILED} <= routes


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE)
def test_large_problems(name):
    verdict = examine(large(name))
    assert not verdict.faults
    assert not verdict.warning
    assert not verdict.claims_separation
    assert verdict.is_sure


@pytest.mark.parametrize("fill_value", [1e14, -1e20, 1e30, 9.97e36])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_fill_value_makes_no_false_proof_on_either_route(n_classes, l1_ratio, fill_value):
    X, y = make_data(120, 3, n_classes, signal=3)
    X[X[:, 1].argmax() if fill_value > 0 else X[:, 1].argmin(), 1] = fill_value
    for verdict in examine_both_ways(Problem(X, y, {"l1_ratio": l1_ratio})).values():
        assert not verdict.faults


@pytest.mark.filterwarnings("ignore::softmax_numba.ConvergenceWarning")
def test_the_objective_is_the_returned_models_when_a_huge_score_swallows_a_difference():
    """The solver parts two classes on one row by 1e-16 of a coefficient, which centring loses."""
    problem = draw(859)
    model = sn.fit(problem.X, problem.y, **problem.options)
    assert not model.coef[:, 1].any()  # the only penalised column
    loss = -np.sum(problem.y * model.predict_log_proba(problem.X))
    assert model.objective == pytest.approx(loss)
    assert not examine(problem).faults


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(5277, id="whitening rounds away the rest of a fill value's column"),
        pytest.param(5572, id="centring lowers the ridge of the compiled path's fit"),
    ],
)
def test_problems_with_a_huge_cell(seed):
    for verdict in examine_both_ways(draw(seed)).values():
        assert not verdict.faults


def test_large_quarters_are_exact_and_not_printed_float32():
    quarters = np.arange(40) % 4
    X = 3_000_000 + quarters[:, None] / 4
    y = (quarters > 1) ^ (np.arange(40) % 7 == 0)
    assert sn.fit(X, y).objective == pytest.approx(sn.fit(X - 3_000_000, y).objective)
