"""Measurements of the library, through its public names alone."""

import math
import tracemalloc
from functools import partial
from typing import NamedTuple

from numba.core.event import install_timer

import softmax_numba as sn

from . import cpu
from .cpu import Call, Timing
from .objective import TARGET, objective
from .sources import Dataset, Options

_MOST_COMPILING = 0.03  # the share of a timed run that may go on loading kernels


def once(call: Call, limit: float = math.inf) -> Timing:
    """Time one run, and again for as long as it compiles or loads kernels."""
    while True:
        compiling: list[float] = []
        with install_timer("numba:compiler_lock", compiling.append):
            timing = cpu.once(call, limit)
        if sum(compiling) <= _MOST_COMPILING * timing.seconds:
            return timing


def mean(call: Call, limit: float = math.inf) -> Timing:
    return cpu.steadied(once(call, limit), call)


def peak_bytes(call: Call) -> int:
    """Return the most memory that the call allocates. Tracing is slow, so it is never timed."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def proven_gap(*models: sn.Model) -> str:
    """Write the largest gap that the models prove."""
    text = f"{max(model.gap for model in models):.0e}"
    if not all(model.converged for model in models):
        text += ", **not converged**"
    return text


class Fit(NamedTuple):
    """Our side of a race."""

    timing: Timing  # its result is the model
    optimum: float
    gap: float  # by the benchmark's own arithmetic

    def ratio(self, theirs: Timing) -> cpu.Ratio | str:
        if self.gap > TARGET:
            return "**we miss the gap**"
        return cpu.Ratio(self.timing, theirs)


def fit(data: Dataset, options: Options) -> Fit:
    """Time `fit` at its defaults, then carry on from its answer to find the optimum."""
    X, y = data
    timing = mean(partial(sn.fit, X, y, progress=False, **options))
    model = timing.result
    exact = sn.fit(X.astype(float, copy=False), y, tol=1e-11, init=model, progress=False, **options)
    optimum = objective(data, exact.coef, exact.intercept, **options)
    reached = objective(data, model.coef, model.intercept, **options)
    return Fit(timing, optimum, reached / optimum - 1)
