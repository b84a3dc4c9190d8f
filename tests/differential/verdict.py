"""One fit, held to what `converged`, `gap`, `objective` and the warnings claim."""

import time
import warnings
from dataclasses import dataclass, field

import numpy as np

import softmax_numba as sn

from ..helpers import compiled_fits, solver_log
from ..solver.steering import general_solver
from . import judge, separation
from .objective import Objective, Point

PROMISE = 100  # `converged` means a gap within this many times `tol`

EXCEPTION = "exception"
WRONG = "wrong and converged"
UNDERSTATED = "gap below the true gap"
MISREPORTED = "objective is not that of the coefficients"
FALSE_SEPARATION = "separation that is not there"
SILENT = "not converged, and no warning"
FAULTS = EXCEPTION, WRONG, UNDERSTATED, MISREPORTED, FALSE_SEPARATION, SILENT

GENERAL = "general solver"
COMPILED = "compiled path"
HANDED_OVER = "handed over"  # by the compiled path, to the general solver
ROUTES = GENERAL, COMPILED, HANDED_OVER

PATH = np.array([10, 3, 1])  # times the problem's penalty


@dataclass
class Verdict:
    route: str = GENERAL
    faults: dict = field(default_factory=dict)  # from one of FAULTS to its evidence
    warning: str = ""  # any but a SeparationWarning
    claims_separation: bool = False
    is_sure: bool = True  # the judge found the optimum, or decided the separation
    seconds: float = 0


def examine(problem, as_path=False):
    """Judge the problem's fit, made alone or as the last of a path."""
    verdict, start = Verdict(), time.process_time()
    with warnings.catch_warnings(record=True) as caught, solver_log() as records:
        warnings.simplefilter("always")
        try:
            model = _last_of_path(problem) if as_path else _fit(problem)
        except Exception as error:
            verdict.faults[EXCEPTION] = repr(error)
    verdict.seconds = time.process_time() - start
    verdict.route = _route(records, len(PATH) if as_path else 1)
    if verdict.faults:
        return verdict
    for warning in caught:
        if warning.category is sn.SeparationWarning:
            verdict.claims_separation = True
        else:
            verdict.warning = f"{warning.category.__name__}: {warning.message}"
    if not model.converged and not caught:
        verdict.faults[SILENT] = f"after {model.n_iter} iterations"
    with np.errstate(all="ignore"):  # the judge discards trial points that overflow
        _check(problem, model, verdict)
    return verdict


def _fit(problem):
    return sn.fit(problem.X, problem.y, **problem.options, progress=False)


def _last_of_path(problem):
    options = dict(problem.options)
    penalties = PATH * options.pop("penalty", 1)
    return sn.fit_path(problem.X, problem.y, penalties=penalties, **options, progress=False).models[
        -1
    ]


def _route(records, n_fits):
    if compiled_fits(records) == n_fits:
        return COMPILED
    was_tried = any("compiled path" in record.getMessage() for record in records)
    return HANDED_OVER if was_tried else GENERAL


def examine_both_ways(problem):
    """Return the verdicts by name. The general solver gets every problem, however small."""
    verdicts = {"alone": examine(problem)}
    if verdicts["alone"].route == COMPILED:
        with general_solver():
            verdicts["alone, by the general solver"] = examine(problem)
    if problem.options.get("penalty", 1) > 0:
        verdicts["in a path"] = examine(problem, as_path=True)
    return verdicts


def _leaves_out_float32_rounding(problem, objective, model):
    """Whether a column with no coefficients is a mix of the others, but for float32's rounding."""
    if problem.X.dtype != np.float32 or not isinstance(objective.X, np.ndarray):
        return False
    X = objective.X[objective.weights[:, 0] > 0]
    X = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    for j in np.flatnonzero(~model.coef.any(axis=0)):
        others = np.delete(X, j, axis=1)
        residual = X[:, j] - others @ np.linalg.lstsq(others, X[:, j], None)[0]
        if 1e-12 < np.linalg.norm(residual) < 1e-6:
            return True
    return False


def _check(problem, model, verdict):
    objective, gap = Objective(problem), getattr(model, "gap", np.inf)
    point = Point(objective, objective.theta_of(model))
    if not abs(model.objective - point.value) <= 1e-8 * point.value + 10 * point.noise() + 1e-200:
        verdict.faults[MISREPORTED] = f"{model.objective:.12g} for {point.value:.12g}"

    if verdict.claims_separation:
        is_separated = separation.is_separated(objective)
        verdict.is_sure = is_separated is not None
        if is_separated is False:
            verdict.faults[FALSE_SEPARATION] = "exact arithmetic finds no direction"
        if not model.converged and gap >= 1:  # nothing more is claimed
            return

    if _leaves_out_float32_rounding(problem, objective, model):
        objective.rounding = 4 * float(np.finfo(np.float32).eps)
    lowest, verdict.is_sure = judge.reachable(objective, point.theta)
    true_gap = float(1 - lowest / point.value)  # or more
    evidence = f"{point.value:.12g} where {lowest:.12g} is reachable, a gap of {true_gap:.2g}"
    if model.converged and true_gap > PROMISE * problem.options.get("tol", 1e-8):
        verdict.faults[WRONG] = evidence
    if true_gap > 0 and not true_gap <= gap * (1 + 1e-6) + point.noise() / point.value:
        verdict.faults[UNDERSTATED] = f"{evidence}, not {gap:.2g}"
    if verdict.warning:
        verdict.warning += f" (the judge finds a gap of {max(true_gap, 0):.2g})"
