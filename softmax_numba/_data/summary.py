"""What one pass can learn about the rows before fitting starts."""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .basis import Basis, row_work
from .rows import Rows


class Summary(NamedTuple):
    """Weighted statistics. A column with a value out of range has a spread that is not finite."""

    n_rows: int
    class_weights: Array
    lightest: float  # the smallest positive weight that a row gives to a class
    mean: Array
    spread: Array  # sum of squares about the mean
    is_full: Array  # whether every row stores the column, so that it can be shifted
    pass_work: float
    n_bytes: int

    @property
    def weight(self) -> float:
        return float(self.class_weights.sum())


def summarise(rows: Rows, n_classes: int) -> Summary:
    X, weights, (n, d) = rows.X, rows.weights, rows.X.shape
    shares = rows.targets.values * weights if rows.targets.is_soft else weights
    class_weights = rows.targets.totals(weights)
    is_dense = isinstance(X, np.ndarray)
    is_full = np.full(d, True) if is_dense else np.bincount(X.indices, minlength=d) == n
    mean, spread = _mean_and_spread(rows, is_full) if n else np.zeros((2, d))
    return Summary(
        n_rows=n,
        class_weights=class_weights,
        lightest=shares.min(where=shares > 0, initial=np.inf),
        mean=mean,
        spread=spread,
        is_full=is_full,
        pass_work=n * row_work(X, n_classes),
        n_bytes=X.nbytes if is_dense else 12 * X.nnz,
    )


def _mean_and_spread(rows: Rows, is_full: Array) -> tuple[Array, Array]:
    d, weight = len(is_full), rows.weights.sum() or 1.0
    # Measuring from an actual row keeps the digits of a column such as a timestamp.
    heaviest = rows.weights.argmax()
    row = rows.X[heaviest : heaviest + 1]
    origin = np.where(is_full, (row if isinstance(row, np.ndarray) else row.toarray())[0], 0.0)
    with np.errstate(all="ignore"):
        # With two equally likely classes, h is a quarter of the weight.
        moments = rows.moments(Basis.of(origin, np.ones(d), True), np.zeros((d + 1, 2)))
        sums, squares = 4 * moments[:, :d, 0]
        spread = squares - sums * (sums / weight)
        spread[spread < 1e-14 * squares] = 0
        spread[(sums != 0) & (squares < 1e-280)] = np.nan  # the squares underflowed
        return origin + sums / weight, spread


def merge(left: Summary, right: Summary) -> Summary:
    """The summary of two sets of rows together, by Chan's formula for the spread."""
    share = right.weight / (left.weight + right.weight or 1.0)
    with np.errstate(all="ignore"):
        difference = right.mean - left.mean
        mean = left.mean + share * difference if left.weight else right.mean
        spread = left.spread + right.spread + left.weight * share * difference**2
    return Summary(
        n_rows=left.n_rows + right.n_rows,
        class_weights=left.class_weights + right.class_weights,
        lightest=min(left.lightest, right.lightest),
        mean=mean,
        spread=spread,
        is_full=left.is_full & right.is_full,
        pass_work=left.pass_work + right.pass_work,
        n_bytes=left.n_bytes + right.n_bytes,
    )
