"""Weighted sums of x x^T: the Hessian's blocks. Only lower triangles are complete."""

from typing import Any

from numba import prange

from .._machine.compile import helper, kernel
from .._machine.simd import MAX_LANES, aligned, at, lanes, load, store, where
from .._machine.tiles import ROWS, add_product, transpose_square
from .storage import clear, read_row

_BATCH = 24  # weighted columns multiplied at a time
_GROUP = 3 * MAX_LANES  # the most columns transposed at a time
_GOLDEN_RATIO = 0.6180339887498949


def gram_workspace_size(line: int) -> int:
    """The length of `work` below, for rows padded to `line` values."""
    return ROWS * (line + _GROUP + _BATCH + 4)


@helper
def add_pair_grams(out: Any, work: Any, line: int, shape: Any, weights: Any, factors: Any) -> None:
    """out[j, pair, :j + 1] += sum_i weights_i factors_ki factors_ci x_ij x_i, for pairs c < k.

    `work` starts with the rows x, (ROWS, line). `shape` is (rows, terms, K); factors is (K, ROWS).
    """
    count, n_terms, K = shape
    size, n_pairs = lanes(work), K * (K - 1) // 2
    columns, batch = at(work, ROWS * line), at(work, ROWS * (line + _GROUP))
    negligible = 1e-25 if lanes(work) == MAX_LANES else 1e-250  # subnormal products are slow
    group = size if n_pairs > 2 else 3 * size
    for first in range(0, n_terms, group):
        stop = first + group if first + group < n_terms else n_terms
        for j in range(first, stop, size):
            for i in range(0, ROWS, size):
                square = at(columns, (j - first) * ROWS + i)
                transpose_square(at(work, i * line + j), line, square, ROWS)
        j, k, c = 0, 1, 0
        for row in range(first * n_pairs, stop * n_pairs, _BATCH):
            height = _BATCH if row + _BATCH < stop * n_pairs else stop * n_pairs - row
            for r in range(height):
                for i in range(0, ROWS, size):
                    pair = load(at(factors, k * ROWS + i)) * load(at(factors, c * ROWS + i))
                    weight = where(pair < negligible, 0.0, pair) * load(at(weights, i))
                    store(at(batch, r * ROWS + i), weight * load(at(columns, j * ROWS + i)))
                c += 1
                if c == k:
                    j, k, c = (j + 1, 1, 0) if k == K - 1 else (j, k + 1, 0)
            sizes = (height, stop, count)
            add_product(at(out, row * line), line, batch, (ROWS, 1), work, line, sizes)


@helper
def _add_sampled_gram(
    matrix: Any, start: int, curvature: Any, norms: Any, rate: float, out: Any, work: Any
) -> None:
    n_terms, line = out.shape
    weights = aligned(at(work, 0))
    ones, rows = at(weights, ROWS), at(weights, 3 * ROWS)
    clear(weights, ROWS * (line + 3))
    for i in range(2 * ROWS):
        ones[i] = 1  # two classes' worth of factors make one pair, of weight one
    count, threshold = 0, 0.5
    for i in range(len(norms)):
        # Thresholds spread evenly over (0, 1) stand in for random numbers.
        threshold += _GOLDEN_RATIO
        threshold -= 1.0 if threshold >= 1 else 0.0
        chance = rate * curvature[i] * norms[i]
        if chance > threshold:
            read_row(matrix, start + i, at(rows, count * line))
            weights[count] = curvature[i] / (chance if chance < 1 else 1.0)
            count += 1
        if count == ROWS or (count > 0 and i == len(norms) - 1):
            add_pair_grams(at(out, 0), rows, line, (count, n_terms, 2), weights, ones)
            count = 0


@kernel(n_outputs=2)
def add_sampled_grams(
    matrix: Any, start: int, curvature: Any, norms: Any, rates: Any, out: Any, work: Any
) -> None:
    """out[k] += an unbiased estimate of sum_i curvature[k, i] x_i x_i^T, over rows from `start`.

    Row i is used with chance rates[k] * curvature[k, i] * norms[i].
    """
    for k in prange(len(rates)):
        _add_sampled_gram(matrix, start, curvature[k], norms, rates[k], out[k], work[k])
