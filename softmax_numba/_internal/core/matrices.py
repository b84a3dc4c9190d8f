"""Matrix products. BLAS makes the large ones; on thin ones its copying would outweigh its speed.

The loops take two lines of one matrix by four of the other, which share their loads. An operand
may be larger than the part that is used.
"""

from ..jit import blas
from ..jit.compile import helper, inlined, summing
from ..jit.signatures import RealGrid, RealVector
from .vectors import add_multiple, dot

MANY_LINES = 24  # of a product's result, from which BLAS is the quicker
_LARGE_GRAM = 80  # the same for a Gram matrix
_BAND = 8  # rows that are mirrored together, so that each write fills a line of the cache


@helper
def add_combinations(out: RealGrid, left: RealGrid, right: RealGrid, n: int, depth: int) -> None:
    """out[:, :n] += left[:, :depth] @ right[:depth, :n]"""
    if len(out) >= MANY_LINES:
        blas.add_product(out, left, right, n, depth)
        return
    n_in_fours = depth - depth % 4
    for j in range(0, n_in_fours, 4):
        r0, r1, r2, r3 = right[j], right[j + 1], right[j + 2], right[j + 3]
        for k in range(0, len(out), 2):
            a = left[k, j:]
            first = out[k]
            a0, a1, a2, a3 = a[0], a[1], a[2], a[3]
            if k + 1 == len(out):
                for i in range(n):
                    first[i] = first[i] + a0 * r0[i] + a1 * r1[i] + a2 * r2[i] + a3 * r3[i]
                continue
            b = left[k + 1, j:]
            second = out[k + 1]
            b0, b1, b2, b3 = b[0], b[1], b[2], b[3]
            for i in range(n):
                x0, x1, x2, x3 = r0[i], r1[i], r2[i], r3[i]
                first[i] = first[i] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                second[i] = second[i] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
    for j in range(n_in_fours, depth):
        for k in range(len(out)):
            add_multiple(out[k, :n], left[k, j], right[j])


@inlined
def _add_four(out: RealVector, first: float, second: float, third: float, fourth: float) -> None:
    out[0] += first
    out[1] += second
    out[2] += third
    out[3] += fourth


@summing
def add_dots(out: RealGrid, left: RealGrid, right: RealGrid, n: int, depth: int) -> None:
    """out[:, :n] += left[:, :depth] @ right[:n, :depth].T"""
    if len(out) >= MANY_LINES:
        blas.add_product_transposed(out, left, right, n, depth)
        return
    n_in_fours = n - n % 4
    for j in range(0, n_in_fours, 4):
        r0, r1, r2, r3 = right[j], right[j + 1], right[j + 2], right[j + 3]
        for k in range(0, len(out), 2):
            is_pair = k + 1 < len(out)
            a = left[k]
            b = left[k + 1 if is_pair else k]
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = out.dtype.type(0)
            for i in range(depth):
                x0, x1, x2, x3 = r0[i], r1[i], r2[i], r3[i]
                a0, a1, a2, a3 = a0 + a[i] * x0, a1 + a[i] * x1, a2 + a[i] * x2, a3 + a[i] * x3
                b0, b1, b2, b3 = b0 + b[i] * x0, b1 + b[i] * x1, b2 + b[i] * x2, b3 + b[i] * x3
            _add_four(out[k, j:], a0, a1, a2, a3)
            if is_pair:
                _add_four(out[k + 1, j:], b0, b1, b2, b3)
    for j in range(n_in_fours, n):
        for k in range(len(out)):
            out[k, j] += dot(left[k, :depth], right[j])


@helper
def add_gram(out: RealGrid, lines: RealGrid, depth: int) -> None:
    """Add lines[:, :depth] @ its transpose to the lower half of `out`. The rest may be spoilt."""
    size = len(lines)
    if size >= _LARGE_GRAM:
        blas.add_gram_of_rows(out, lines, depth)
        return
    for first in range(0, size, 4):
        stop = first + 4 if first + 4 < size else size
        add_dots(out[first:stop], lines[first:stop], lines, stop, depth)


@helper
def mirror(matrix: RealGrid, size: int) -> None:
    """Copy the lower half of matrix[:size, :size] to its upper half."""
    for first in range(0, size, _BAND):
        stop = first + _BAND if first + _BAND < size else size
        for j in range(stop):
            for i in range(first if first > j else j + 1, stop):
                matrix[j, i] = matrix[i, j]
