"""Passes over the rows: scores, softmax and a sum, a block at a time while it is in cache.

theta is (terms, K). Vectors run across a block's rows, so no lane idles whatever K is.
`targets` is one row of class numbers, or K rows of probabilities.
"""

from typing import Any

from numba import prange

from .._machine.compile import helper, inlined, kernel
from .._machine.elementary import exp, finite_below, log1p
from .._machine.simd import (
    MAX_LANES,
    aligned,
    at,
    lanes,
    load,
    load_some,
    store,
    store_some,
    total,
    where,
)
from .._machine.simd import zeros as zero_vector
from .._machine.tiles import ROWS, transpose_square
from .grams import add_pair_grams
from .storage import add_weighted_rows, block_scores, clear, padded, read_row

# What `sweep` adds to its output, with h = weight * p * (1 - p).
GRADIENT = 0  # weight * (p - target) * x
MOMENTS = 1  # h * x, then h * x^2
HESSIAN = 2  # weight * p_k * p_c * x x^T for each pair of classes
CURVATURE = 3  # nothing: h itself is written, a row a class

# What `predict` writes.
SCORES, PROBABILITIES, LOG_PROBABILITIES, SCORES_OF_SQUARES = range(4)


def scores_size(n_classes: int) -> int:
    """The part of `work` that holds a block's weights and scores, with room to align it."""
    return ROWS * (n_classes + MAX_LANES + 2)


@inlined
def _share(start: int, stop: int, part: int, n_parts: int) -> tuple[int, int]:
    """The rows of one part, in whole blocks."""
    n_blocks = (stop - start + ROWS - 1) // ROWS
    end = start + (part + 1) * n_blocks // n_parts * ROWS
    return start + part * n_blocks // n_parts * ROWS, end if end < stop else stop


@inlined
def _largest(scores: Any, K: int) -> Any:
    """Each row's largest score, or NaN if any of its scores is not finite."""
    top, poison = load(scores), zero_vector(scores)
    for k in range(K):
        score = load(at(scores, k * ROWS))
        top = where(top < score, score, top)
        poison += score * 0.0
    return top + poison


@inlined
def _exponentiate(scores: Any, K: int, top: Any, out: Any) -> Any:
    """Write exp(score - top) and return its sum less one, which keeps its digits when tiny."""
    rest, ties = zero_vector(scores), zero_vector(scores)
    for k in range(K):
        below = load(at(scores, k * ROWS)) - top
        value = exp(below)
        store(at(out, k * ROWS), value)
        rest += where(below == 0.0, 0.0, value)
        ties += where(below == 0.0, 1.0, 0.0)
    return rest + (ties - 1.0)


@inlined
def _target(targets: Any, k: int, row: int, count: int, labels: Any) -> Any:
    if targets.shape[0] == 1:
        return where(labels == k, 1.0, 0.0)
    return load_some(at(targets, k * targets.shape[1] + row), count, labels)


@inlined
def _differentiate(scores: Any, K: int, targets: Any, weight: Any, rows: Any, job: int) -> Any:
    """Turn one vector of rows' scores into the job's per-class weights. Return their losses."""
    row, count = rows
    labels = load_some(at(targets, row), count, scores)
    top, shortfall = _largest(scores, K), zero_vector(scores)
    for k in range(K):
        below = finite_below(load(at(scores, k * ROWS)) - top)
        shortfall += _target(targets, k, row, count, labels) * below
    rest = _exponentiate(scores, K, top, scores)
    inverse = 1.0 / (1.0 + rest)
    for k in range(K):
        p = load(at(scores, k * ROWS)) * inverse
        others = where(p < 0.75, 1.0 - p, rest * inverse)  # 1 - p, without cancellation
        if job == GRADIENT:
            target = _target(targets, k, row, count, labels)
            p = weight * ((1.0 - target) * p - target * others)
        elif job != HESSIAN:
            p = weight * p * others
        store(at(scores, k * ROWS), p)
    return weight * (log1p(rest) - shortfall)


@helper
def _sweep_rows(
    matrix: Any, theta: Any, targets: Any, weights: Any, job: int, rows: Any, out: Any, work: Any
) -> float:
    (n_terms, K), (first, stop) = theta.shape, rows
    target, out_size = out
    block_weights = aligned(work)
    scores = at(block_weights, ROWS)
    work = at(scores, padded(K, work) * ROWS)
    loss = 0.0
    for start in range(first, stop, ROWS):
        count = ROWS if start + ROWS < stop else stop - start
        block_scores(matrix, (start, count), False, theta, scores, work)
        losses = zero_vector(scores)
        for i in range(0, count, lanes(scores)):
            weight = load_some(at(weights, start + i), count - i, scores)
            store(at(block_weights, i), weight)
            losses += _differentiate(at(scores, i), K, targets, weight, (start + i, count - i), job)
        loss += total(losses)
        if job == HESSIAN:
            line = len(matrix[0])
            for i in range(count):
                read_row(matrix, start + i, at(work, i * line))
            add_pair_grams(target, work, line, (count, n_terms, K), block_weights, scores)
        elif job == CURVATURE:
            for k in range(K):
                for i in range(0, count, lanes(scores)):
                    h = load(at(scores, k * ROWS + i))
                    store_some(at(target, k * out_size + start - first + i), count - i, h)
        else:
            for power in range(2 if job == MOMENTS else 1):
                sums = at(target, power * (out_size // 2))
                add_weighted_rows(
                    matrix, (start, count), power > 0, scores, theta.shape, sums, work
                )
    return loss


@kernel(n_outputs=3)
def sweep(
    matrix: Any,
    theta: Any,
    targets: Any,
    weights: Any,
    job: int,
    start: int,
    stop: int,
    losses: Any,
    out: Any,
    work: Any,
) -> None:
    """Add the loss and the job's sum over rows `start` to `stop`, in len(losses) parts.

    Each part has its own row of `out` and of `work`, so threads do not affect the result.
    """
    size = out.shape[1]
    for part in prange(len(losses)):
        rows = _share(start, stop, part, len(losses))
        target = at(out, rows[0] - start if job == CURVATURE else part * size), size
        own_work = at(work, part * work.shape[1])
        losses[part] += _sweep_rows(matrix, theta, targets, weights, job, rows, target, own_work)


@kernel(n_outputs=3)
def descend(
    matrix: Any, targets: Any, weights: Any, rates: Any, steps: int, theta: Any, out: Any, work: Any
) -> None:
    """Take gradient steps on dense rows, class k at rates[k]. `out` holds each gradient."""
    for _ in range(steps):
        clear(at(out, 0), out.size)
        rows, target = (0, len(weights)), (at(out, 0), out.size)
        _sweep_rows(matrix, theta, targets, weights, GRADIENT, rows, target, at(work, 0))
        for j in range(theta.shape[0]):
            for k in range(theta.shape[1]):
                theta[j, k] -= rates[k] * out[k, j]


@helper
def _predict_rows(matrix: Any, theta: Any, kind: int, rows: Any, out: Any, work: Any) -> float:
    K, (first, stop) = theta.shape[1], rows
    scores = aligned(work)
    size, work = lanes(scores), at(scores, padded(K, work) * ROWS)
    poison = 0.0
    for start in range(first, stop, ROWS):
        count = ROWS if start + ROWS < stop else stop - start
        block_scores(matrix, (start, count), kind == SCORES_OF_SQUARES, theta, scores, work)
        for i in range(0, count, size):
            top = _largest(at(scores, i), K)
            poison += total(top * 0.0)
            if kind == PROBABILITIES or kind == LOG_PROBABILITIES:  # noqa: SIM109
                rest = _exponentiate(at(scores, i), K, top, work)
                inverse, log_total = 1.0 / (1.0 + rest), log1p(rest)
                for k in range(K):
                    score = at(scores, k * ROWS + i)
                    if kind == PROBABILITIES:
                        store(score, load(at(work, k * ROWS)) * inverse)
                    else:
                        store(score, finite_below(load(score) - top) - log_total)
            for k in range(0, K, size):
                transpose_square(at(scores, k * ROWS + i), ROWS, work, size)
                for r in range(size if i + size < count else count - i):
                    target = at(out, (start + i + r) * K + k)
                    store_some(target, K - k, load(at(work, r * size)))
    return poison


@kernel(n_outputs=2)
def predict(matrix: Any, theta: Any, kind: int, start: int, stop: int, out: Any, work: Any) -> bool:
    """Fill rows `start` to `stop` of `out` (n, K). Return whether every score was finite."""
    poison = 0.0
    for part in prange(len(work)):
        rows, own_work = _share(start, stop, part, len(work)), at(work, part * work.shape[1])
        poison += _predict_rows(matrix, theta, kind, rows, at(out, 0), own_work)
    return poison == 0
