"""The arithmetic on model-sized arrays between two passes.

A small model's is left to NumPy. A large one's waits on memory, so it is done in runs that stay in
cache, side by side. Only the size decides the runs, so threads change no digit.
"""

import math

import numpy as np
from numba import njit, prange

from ..jit.compile import helper, kernel_in_both_precisions, summing
from ..jit.signatures import Grid, RealGrid, RealVector, Vector
from ..jit.threads import thread_count
from ..types import Array
from .vectors import add_multiple, dot, fill

RUN = 1 << 13  # values: a few arrays' worth stay in cache
_LARGE = 1 << 15  # values; NumPy is as quick on fewer, and spares compiling


def _threads(size: int) -> int:
    return thread_count(50 * size)


def _n_runs(size: int) -> int:
    return math.ceil(size / RUN)


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def _combine(mix: Vector, first: RealVector, rest: RealGrid, out: RealVector) -> None:
    for run in prange((len(out) + RUN - 1) // RUN):
        _combine_run(mix, first, rest, run * RUN, out)


@helper
def _combine_run(
    mix: Vector, first: RealVector, rest: RealGrid, start: int, out: RealVector
) -> None:
    result = out[start : start + RUN]
    source = first[start:]
    factor = out.dtype.type(mix[0])
    for i in range(len(result)):
        result[i] = factor * source[i]
    for row in range(len(rest)):
        add_multiple(result, mix[row + 1], rest[row, start:])


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def _products(rows: RealGrid, vector: RealVector, out: Grid) -> None:
    for run in prange(len(out)):
        _products_of_run(rows, vector, run * RUN, out[run])


@helper
def _products_of_run(rows: RealGrid, vector: RealVector, start: int, out: Vector) -> None:
    for row in range(len(rows)):
        out[row] = dot(vector[start : start + RUN], rows[row, start:])


def combine(mix: Array, first: Array, rest: Array, out: Array | None = None) -> Array:
    """Return mix[0] * first + mix[1:] @ rest. Each row of `rest` is flat."""
    if first.size <= _LARGE:
        mixed = mix[0] * first + (mix[1:].astype(rest.dtype) @ rest).reshape(first.shape)
        return mixed.astype(rest.dtype, copy=False)
    out = np.empty(first.shape, rest.dtype) if out is None else out
    flat = np.ascontiguousarray(first, rest.dtype).ravel()
    _combine(mix, flat, rest, out.ravel(), n_threads=_threads(first.size))
    return out


def plus(a: Array, factor: float, b: Array, out: Array | None = None) -> Array:
    """Return a + factor * b."""
    has_one_precision = a.dtype == b.dtype and (out is None or out.dtype == a.dtype)
    if a.size <= _LARGE or not has_one_precision:
        return np.add(a, b if factor == 1 else factor * b, out)
    return combine(np.array([1.0, factor]), a, b.reshape(1, -1), out)


def add_rows(rows: Array) -> Array:
    """Return rows.sum(axis=0)."""
    if rows[0].size <= _LARGE:
        return np.add.reduce(rows)
    return combine(np.ones(len(rows)), rows[0], rows[1:].reshape(len(rows) - 1, -1))


def products(rows: Array, vector: Array) -> Array:
    """Return rows @ vector in float64, with the vector and each row flattened."""
    flat = np.ascontiguousarray(vector, rows.dtype).ravel()
    if flat.size <= _LARGE:
        return np.asarray(rows @ flat, float)
    out = np.empty((_n_runs(flat.size), len(rows)))
    _products(rows, flat, out, n_threads=_threads(flat.size))
    return out.sum(axis=0)


def inner(a: Array, b: Array) -> float:
    """Return the sum of a * b."""
    if a.size <= _LARGE or a.dtype != b.dtype:
        return float(np.vdot(a, b))
    return float(products(a.reshape(1, -1), b)[0])


def add_ridge(theta: Array, ridge: Array, gradient: Array) -> float:
    """Add ridge_j theta_j to the gradient, and return sum_j ridge_j |theta_j|^2 / 2."""
    if theta.size <= _LARGE:
        ridge_gradient = ridge * theta
        gradient += ridge_gradient
        return float(np.vdot(ridge_gradient, theta)) / 2
    values = np.empty(_n_runs(theta.size))
    _add_ridge(theta, ridge.ravel(), gradient, values, n_threads=_threads(theta.size))
    return float(values.sum()) / 2


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def _add_ridge(theta: RealGrid, ridge: Vector, gradient: RealGrid, values: Vector) -> None:
    for run in prange(len(values)):
        first = run * len(theta) // len(values)
        stop = (run + 1) * len(theta) // len(values)
        values[run] = _add_ridge_to_run(theta[first:stop], ridge[first:], gradient[first:])


@summing
def _add_ridge_to_run(theta: RealGrid, ridge: Vector, gradient: RealGrid) -> float:
    value = 0.0
    for j in range(len(theta)):
        strength = theta.dtype.type(ridge[j])
        square = theta.dtype.type(0)
        for k in range(theta.shape[1]):
            gradient[j, k] += strength * theta[j, k]
            square += theta[j, k] * theta[j, k]
        value += ridge[j] * square
    return value


def solve_diagonal(gradient: Array, means: Array, inverse: Array) -> tuple[Array, Array]:
    """Return (gradient - means * its last row) * inverse, with each row then centred.

    Also return each class's sum over the terms of `means` times that, before the centring.
    """
    step = np.empty_like(gradient)
    couplings = np.empty((_n_runs(gradient.size), gradient.shape[1]), gradient.dtype)
    _solve_diagonal(gradient, means, inverse, step, couplings, n_threads=_threads(gradient.size))
    return step, couplings.sum(axis=0)


@kernel_in_both_precisions
@njit(parallel=True, nogil=True)
def _solve_diagonal(
    gradient: RealGrid, means: RealGrid, inverse: RealGrid, step: RealGrid, couplings: RealGrid
) -> None:
    for run in prange(len(couplings)):
        first = run * len(step) // len(couplings)
        stop = (run + 1) * len(step) // len(couplings)
        _solve_run(
            gradient[first:], means[first:], inverse[first:], step[first:stop], couplings[run]
        )


@summing
def _solve_run(
    gradient: RealGrid, means: RealGrid, inverse: RealGrid, step: RealGrid, coupling: RealVector
) -> None:
    K = len(coupling)
    last_row = gradient[len(gradient) - 1]
    fill(coupling, 0.0)
    for j in range(len(step)):
        total = step.dtype.type(0)
        for k in range(K):
            value = (gradient[j, k] - means[j, k] * last_row[k]) * inverse[j, k]
            coupling[k] += means[j, k] * value
            step[j, k] = value
            total += value
        centre = total / step.dtype.type(K)
        for k in range(K):
            step[j, k] -= centre
