"""The arithmetic on model-sized arrays between two passes. A part is a run of whole rows."""

import math

import numpy as np

from ..machine.compile import Doubles, Reals, inlined, kernel
from ..machine.simd import (
    MAX_LANES,
    at,
    lanes,
    least,
    load,
    load_some,
    store,
    store_some,
    total,
    zeros,
)
from ..machine.threads import thread_count
from ..machine.tiles import clear, dot
from ..types import Array

RUN = 1 << 14  # values in a part: a few arrays' worth stay in cache


def runs(n_rows: int, length: int = 1) -> dict[str, int]:
    """Return a kernel's `n_parts` and `n_threads`. Only the size decides the parts."""
    if n_rows * length <= RUN:
        return {}
    rows_a_part = math.ceil(RUN / length)
    n_parts = math.ceil(n_rows / rows_a_part)
    return {"n_parts": n_parts, "n_threads": thread_count(50 * n_rows * length)}


@inlined
def first_of_run(part: int, n_rows: int, length: int) -> int:
    """Return the first row of a part, among rows of this length."""
    rows_a_part = (RUN + length - 1) // length
    return least(part * rows_a_part, n_rows)


@kernel
def clear_parts(part: int, _: int, sums: Reals, size: int) -> None:
    """Zero row `part` of the sums, whose size is whole vectors."""
    clear(at(sums, part * size), size)


@kernel
def add_parts(
    part: int, _: int, sums: Reals, count: int, width: int, n_rows: int, K: int, out: Reals
) -> None:
    """out, (n_rows, K), is the sum of `count` matrices whose rows are padded to `width`."""
    for j in range(first_of_run(part, n_rows, K), first_of_run(part + 1, n_rows, K)):
        for k in range(0, K, lanes(out)):
            value = zeros(out)
            for i in range(count):
                value += load(at(sums, (i * n_rows + j) * width + k))
            store_some(at(out, j * K + k), K - k, value)


@kernel
def _combine(
    part: int, _: int, first: Reals, rest: Reals, count: int, size: int, mix: Doubles, out: Reals
) -> None:
    stop = first_of_run(part + 1, size, 1)
    for j in range(part * RUN, stop, lanes(out)):
        value = load_some(at(first, j), stop - j, out) * mix[0]
        for i in range(count):
            value += load_some(at(rest, i * size + j), stop - j, out) * mix[i + 1]
        store_some(at(out, j), stop - j, value)


@kernel
def _products(
    part: int, _: int, vector: Reals, rows: Reals, count: int, size: int, out: Doubles
) -> None:
    start = part * RUN
    length = least(RUN, size - start)
    for i in range(count):
        out[part * count + i] = dot(at(vector, start), at(rows, i * size + start), length)


def combine(mix: Array, first: Array, rest: Array) -> Array:
    """Return mix[0] * first + mix[1:] @ rest. Each row of `rest` is flat."""
    count, size = rest.shape
    out = np.empty(first.shape, rest.dtype)
    _combine(np.ascontiguousarray(first, rest.dtype), rest, count, size, mix, out, **runs(size))
    return out


def plus(a: Array, factor: float, b: Array, out: Array | None = None) -> Array:
    """Return a + factor * b."""
    has_one_precision = a.dtype == b.dtype and (out is None or out.dtype == a.dtype)
    if a.size <= RUN or not has_one_precision:
        return np.add(a, b if factor == 1 else factor * b, out)
    out = np.empty_like(a) if out is None else out
    _combine(a, b, 1, a.size, np.array([1.0, factor]), out, **runs(a.size))
    return out


def products(rows: Array, vector: Array) -> Array:
    """Return rows @ vector in float64, with the vector and each row flattened."""
    parts = runs(vector.size)
    out = np.empty((parts.get("n_parts", 1), len(rows)))
    _products(np.ascontiguousarray(vector, rows.dtype), rows, len(rows), vector.size, out, **parts)
    return out.sum(axis=0)


def inner(a: Array, b: Array) -> float:
    """Return the sum of a * b."""
    if a.size <= RUN or a.dtype != b.dtype:
        return float(np.vdot(a, b))
    return float(products(a[None], b)[0])


@kernel
def solve_diagonal(
    part: int,
    _: int,
    gradient: Reals,
    n_terms: int,
    K: int,
    means: Reals,
    inverse: Reals,
    sums: Reals,
    out: Reals,
) -> None:
    """out = (gradient - means * its last row) * inverse, with each row then centred.

    sums[part, k] gains sum_j means[j, k] out[j, k], before the centring. Its rows are padded.
    """
    last_row = at(gradient, (n_terms - 1) * K)
    own_sums = at(sums, part * (K + MAX_LANES))
    for j in range(first_of_run(part, n_terms, K), first_of_run(part + 1, n_terms, K)):
        row_sum = zeros(out)
        for k in range(0, K, lanes(out)):
            cell = j * K + k
            n_left = K - k
            mean = load_some(at(means, cell), n_left, out)
            shared = mean * load_some(at(last_row, k), n_left, out)
            value = load_some(at(gradient, cell), n_left, out) - shared
            value = value * load_some(at(inverse, cell), n_left, out)
            store(at(own_sums, k), load(at(own_sums, k)) + mean * value)
            store_some(at(out, cell), n_left, value)
            row_sum += value
        centre = total(row_sum) / K
        for k in range(0, K, lanes(out)):
            values = at(out, j * K + k)
            store_some(values, K - k, load_some(values, K - k, out) - centre)


@kernel
def add_ridge(
    part: int, _: int, theta: Reals, n_terms: int, K: int, ridge: Doubles, gradient: Reals
) -> float:
    """Add ridge_j theta_j to the gradient, and return sum_j ridge_j |theta_j|^2 / 2."""
    value = 0.0
    for j in range(first_of_run(part, n_terms, K), first_of_run(part + 1, n_terms, K)):
        squares = zeros(theta)
        for a in range(j * K, (j + 1) * K, lanes(theta)):
            n_left = (j + 1) * K - a
            x = load_some(at(theta, a), n_left, theta)
            slope = load_some(at(gradient, a), n_left, theta)
            store_some(at(gradient, a), n_left, slope + x * ridge[j])
            squares += x * x
        value += ridge[j] * total(squares)
    return value / 2
