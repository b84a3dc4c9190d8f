"""The solver's policy, which needs no data; its log; and adding a method to its table."""

import logging
import re
from unittest import mock

import pytest

import softmax_numba as sn
from softmax_numba._internal.solver import methods, tuning
from softmax_numba._internal.solver.directions import Directions
from softmax_numba._internal.solver.methods import Prices
from softmax_numba._internal.solver.policy import (
    CurvatureRecord,
    Ending,
    SolverState,
    choose,
    decide,
)

from ..helpers import make_data, optimum, solver_log

pytestmark = pytest.mark.usefixtures("general_solver_only")

NAMED = {method.name: method for method in methods.RIDGE_METHODS}
EXACT = NAMED["exact Hessian"]
BLOCKS = NAMED["class blocks"]
DIAGONAL = NAMED["diagonal"]
PRICES = Prices({EXACT: 40.0, BLOCKS: 10.0, DIAGONAL: 2.0}, budget_per_pass=1.0)
SLOW = [1.1e-3, 1e-3]
QUICK = [1e-1, 1e-4]
STALLED = {"idle_steps": tuning.PATIENCE, "method": BLOCKS}
SETTLED = {"gaps": [1e-13], "least_estimated_gap": 1e-13, "ending": Ending.ESTIMATE}


def state_of(gaps=(), method=EXACT, prices=PRICES, passes=0, age=0, **fields):
    """The state during a first fit, with these estimated gaps since the last build."""
    usual = {"ending": Ending.PROOF, "max_iter": 100, "tol": 1e-8, "provable_at": 1e-8}
    curvature = CurvatureRecord(method, prices, age, all_passes=passes)
    return SolverState(
        curvature=curvature, estimated_gaps=list(gaps), passes=passes, **usual | fields
    )


@pytest.mark.parametrize(
    "fields, actions",
    [
        ({"method": None}, "build"),
        ({"gaps": [1e-7], "is_fresh": True}, "prove"),
        ({"gaps": [1e-7], "is_fresh": True, "damping": 1.0}, "step"),
        ({"gaps": [1e-7], "is_fresh": True, "has_tried_proof": True}, "step"),
        ({"gaps": [1e-7]}, "step"),
        ({"gaps": [1e-9]}, "prove"),
        ({"gaps": [1e-9], "ending": Ending.ROUGH}, ""),
        (SETTLED, "build"),
        (SETTLED | {"is_fresh": True}, ""),
        ({"gaps": SLOW, "max_iter": 0}, ""),
        ({"gaps": SLOW, "passes": 50, "age": 39}, "step"),
        ({"gaps": SLOW, "passes": 50, "age": 40}, "step build"),
        ({"gaps": QUICK, "passes": 50, "age": 40}, "step"),
        ({"gaps": QUICK, "method": BLOCKS, "n_empty_proofs": 2}, "build exactly"),
        ({"gaps": [1.01e-6, 1e-6]}, "step build exactly"),
        ({"gaps": SLOW, "method": DIAGONAL, "passes": 10, "age": 10}, "step build"),
        (STALLED | {"gaps": [1.0, 1.0], "steps_since_build": 2}, "build"),
        (STALLED | {"gaps": [1.0], "steps_since_build": 0}, "step"),
        (STALLED | {"gaps": [1.0, 1.0]}, "build exactly"),
        (STALLED | {"gaps": [1.0, 1.0], "method": EXACT}, ""),
    ],
)
def test_decisions(fields, actions):
    decision = decide(state_of(**fields))
    taken = [name for name in ("prove", "step", "build", "exactly") if getattr(decision, name)]
    assert taken == actions.split(), decision.reason


def test_a_cheap_hessian_is_rebuilt_at_every_step():
    prices = Prices({EXACT: 0.5, DIAGONAL: 2.0}, budget_per_pass=1.0)
    assert decide(state_of(QUICK, prices=prices)).build


@pytest.mark.parametrize("passes, expected", [(0, DIAGONAL), (10, BLOCKS), (40, EXACT)])
def test_better_methods_are_paid_for_by_the_passes_so_far(passes, expected):
    assert choose(state_of(passes=passes), PRICES) is expected


def test_there_are_at_most_forty_tuning_numbers():
    assert len([name for name in vars(tuning) if name.isupper()]) <= 40


def test_the_log_shows_each_iteration_and_decision(caplog):
    X, y = make_data()
    sn.fit(X, y, l1_ratio=1)
    assert not caplog.records
    with caplog.at_level(logging.DEBUG, "softmax_numba"):
        model = sn.fit(X, y, l1_ratio=1)
    line = r"objective [\d.]+, estimate \S+, \d+ nonzeros, exact Hessian: step.*, because \w+"
    assert len(re.findall(line, caplog.text)) == caplog.text.count("step length") == model.n_iter
    assert caplog.messages[-1] == f"proven gap {model.gap:.1e}"


def test_a_new_method_needs_only_a_row_in_the_table(caplog):
    class Steepest(Directions):
        def __init__(self, context):
            self.rate = 2 / context.objective.summary.weight

        def direction(self, objective, point, is_fresh):
            return -self.rate * point.gradient

        def learn(self, before, after, length):
            self.rate *= length

    row = methods.Method("steepest descent", Steepest, lambda _: True, lambda _: 0)
    X, y = make_data()
    with (
        mock.patch.object(methods, "RIDGE_METHODS", (row, *methods.RIDGE_METHODS)),
        caplog.at_level("DEBUG", "softmax_numba"),
    ):
        model = sn.fit(X, y)
    assert "steepest descent" in caplog.text
    assert "exact Hessian" not in caplog.text
    assert model.objective == pytest.approx(optimum(X, y), rel=1e-6)


def test_a_loose_lasso_does_without_a_large_exact_hessian():
    def largest_hessian(tol):
        with solver_log() as records:
            assert sn.fit(*make_data(250, 120, 16), penalty=0.5, l1_ratio=1, tol=tol).converged
        builds = [record.args for record in records if record.msg.startswith("building")]
        return max(size for name, size, _ in builds if name == "exact Hessian")

    assert largest_hessian(1e-4) <= tuning.SMALL_MODEL < largest_hessian(1e-8)
