"""A slice of the differential test. For more seeds: python -m tests.differential START STOP"""

import numpy as np
import pytest

import softmax_numba as sn

from ..differential import judge, separation
from ..differential.objective import LONG, Objective, Point
from ..differential.problems import LARGE, Problem, draw, large
from ..differential.verdict import COMPILED, GENERAL, examine, examine_both_ways
from ..helpers import make_data, optimum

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


def test_the_judge_finds_the_known_optimum_from_zero():
    X, y = make_data()
    lowest, is_settled = judge.reachable(Objective(Problem(X, y)), np.zeros((5, 3), LONG))
    assert is_settled
    assert float(lowest) == pytest.approx(optimum(X, y), rel=1e-10)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"l1_ratio": 1, "grouped": True}])
def test_the_judge_escapes_from_a_column_that_one_huge_cell_holds_at_zero(options):
    X, y = make_data(500, 3)
    clean = sn.fit(X[1:], y[1:], **options)
    X[0, 0], y[0] = 1e12, clean.coef[:, 0].argmax()  # the optimum fits this row at no cost
    objective = Objective(Problem(X, y, options))
    stuck = np.insert(objective.theta_of(sn.fit(X[1:, 1:], y[1:], **options)), 0, 0, axis=0)
    stuck[0, y[0]] = 25e-12
    assert Point(objective, stuck).value > 1.01 * clean.objective
    assert float(judge.reachable(objective, stuck)[0]) == pytest.approx(clean.objective, rel=1e-6)


@pytest.mark.parametrize(
    "x, is_separated", [([1, 2, 3, 4], True), ([1, 2, 2, 4], True), ([1, 3, 2, 1e12], False)]
)
def test_the_judge_tells_separation_from_overlap(x, is_separated):
    problem = Problem(np.array(x, float)[:, None], np.array([0, 0, 1, 1]), {"penalty": 0})
    assert separation.is_separated(Objective(problem)) is is_separated
