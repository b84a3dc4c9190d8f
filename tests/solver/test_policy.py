"""The solver's policy, which needs no data; its log; and adding a method to its table."""

import logging
import re
from unittest import mock

import pytest

import softmax_numba as sn
from softmax_numba._internal.solver import methods, tuning
from softmax_numba._internal.solver.decide import Progress, choose, decide

from ..helpers import make_data, optimum

NAMED = {method.name: method for method in methods.METHODS}
EXACT, BLOCKS, DIAGONAL = NAMED["exact Hessian"], NAMED["class blocks"], NAMED["diagonal"]
COSTS = {EXACT: 40.0, BLOCKS: 10.0, DIAGONAL: 2.0}
SLOW, QUICK = [1.1e-3, 1e-3], [1e-1, 1e-4]
STALLED = {"idle": tuning.PATIENCE, "method": BLOCKS}


@pytest.mark.parametrize(
    "state, actions",
    [
        ({"method": None}, "build"),
        ({"estimates": [1e-7], "is_fresh": True}, "prove"),
        ({"estimates": [1e-7], "is_fresh": True, "damping": 1.0}, "step"),
        ({"estimates": [1e-7], "is_fresh": True, "is_tried": True}, "step"),
        ({"estimates": [1e-7]}, "step"),
        ({"estimates": [1e-9]}, "prove"),
        ({"estimates": [1e-9], "ending": "rough"}, ""),
        ({"estimates": [1e-13], "least_estimate": 1e-13, "ending": "estimate"}, "build"),
        (
            {"estimates": [1e-13], "least_estimate": 1e-13, "ending": "estimate", "is_fresh": True},
            "",
        ),
        ({"estimates": SLOW, "max_iter": 0}, ""),
        ({"estimates": SLOW, "passes": 50, "age": 39}, "step"),
        ({"estimates": SLOW, "passes": 50, "age": 40}, "step build"),
        ({"estimates": QUICK, "passes": 50, "age": 40}, "step"),
        ({"estimates": QUICK, "method": BLOCKS, "empty_proofs": 2}, "build exactly"),
        ({"estimates": [1.01e-6, 1e-6]}, "step build exactly"),
        ({"estimates": SLOW, "method": DIAGONAL, "passes": 10, "age": 10}, "step build"),
        ({"estimates": [1.0, 1.0], "n_steps": 2, **STALLED}, "build"),
        ({"estimates": [1.0], "n_steps": 0, **STALLED}, "step"),
        ({"estimates": [1.0, 1.0], **STALLED}, "build exactly"),
        ({"estimates": [1.0, 1.0], **STALLED, "method": EXACT}, ""),
    ],
)
def test_decisions(state, actions):
    usual = {"tol": 1e-8, "aim": 1e-8, "max_iter": 100, "method": EXACT}
    reason, *flags = decision = decide(Progress(**usual | state), COSTS)
    taken = [name for name, flag in zip(decision._fields[1:], flags, strict=True) if flag]
    assert taken == actions.split(), reason


def test_a_cheap_hessian_is_rebuilt_at_every_step():
    progress = Progress(tol=1e-8, max_iter=100, method=EXACT, estimates=QUICK, aim=1e-8)
    assert decide(progress, {EXACT: 0.5, DIAGONAL: 2.0}).build


@pytest.mark.parametrize("passes, expected", [(0, DIAGONAL), (10, BLOCKS), (40, EXACT)])
def test_better_methods_are_paid_for_by_the_passes_so_far(passes, expected):
    assert choose(Progress(passes=passes), COSTS) is expected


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
    class Steepest:
        def __init__(self, site):
            self.rate = 2 / site.objective.summary.weight

        def direction(self, objective, point):
            return -self.rate * point.gradient

        def learn(self, before, after, length):
            self.rate *= length

    row = methods.Method("steepest descent", Steepest, lambda shape: shape.is_smooth, lambda _: 0)
    X, y = make_data()
    with (
        mock.patch.object(methods, "METHODS", (row, *methods.METHODS)),
        caplog.at_level("DEBUG", "softmax_numba"),
    ):
        model = sn.fit(X, y)
    assert "steepest descent" in caplog.text
    assert "exact Hessian" not in caplog.text
    assert model.objective == pytest.approx(optimum(X, y), rel=1e-6)
