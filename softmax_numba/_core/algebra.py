"""The arithmetic on model-sized arrays between two passes."""

from .._machine.compile import Reals, kernel
from .._machine.simd import at, lanes, load, load_some, store, total, zeros


@kernel
def solve_diagonal(
    _: int,
    __: int,
    gradient: Reals,
    n_terms: int,
    K: int,
    means: Reals,
    inverse: Reals,
    sums: Reals,
    out: Reals,
) -> None:
    """out = (gradient - means * its last row) * inverse, with each row then centred.

    sums[k] gains sum_j means[j, k] out[j, k], before the centring. Both have a vector to spare.
    """
    last = at(gradient, (n_terms - 1) * K)
    for j in range(0, n_terms * K, K):
        row_sum = zeros(out)
        for k in range(0, K, lanes(out)):
            mean, left = load_some(at(means, j + k), K - k, out), K - k
            value = load_some(at(gradient, j + k), left, out) - mean * load_some(
                at(last, k), left, out
            )
            value = value * load_some(at(inverse, j + k), left, out)
            store(at(sums, k), load(at(sums, k)) + mean * value)
            store(at(out, j + k), value)
            row_sum += value
        centre = total(row_sum) / K
        for k in range(j, j + K, lanes(out)):
            store(at(out, k), load(at(out, k)) - centre)
