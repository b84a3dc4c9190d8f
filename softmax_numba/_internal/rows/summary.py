"""What one pass can learn about the rows before fitting starts."""

from typing import NamedTuple

import numpy as np

from ..types import Array
from .basis import Basis
from .passes import row_work
from .rows import Rows

_QUANTILES = (np.arange(9) + 0.5) / 9  # of the running weight: the rows that show what is typical
_REACH = 100  # a mean is typical within this many times the sample's nearest value to its median
_CLUSTER = 1e-6  # two values this close, for their distance from the mean, are on a finer scale
_CANCELLED = 1e-6  # a spread this far below the squares that it came from has lost its digits
_FEW_VALUES = 20_000  # NumPy sums so many before a kernel's pass could be set up


class Summary(NamedTuple):
    """Weighted statistics. A column with a value out of range has a spread that is not finite."""

    n_rows: int
    weight: float
    class_weights: Array
    lightest: float  # the smallest positive weight that a row gives to a class
    mean: Array
    spread: Array  # sum of squares about the mean
    centre: Array  # the mean, or a typical value where outliers have dragged the mean away
    n_stored: Array  # the rows that store each column; only one that all do can be shifted
    pass_work: float
    n_bytes: int = 0
    is_sparse: bool = False
    has_offset: bool = False
    has_soft_labels: bool = False


def summarise(rows: Rows, n_classes: int) -> Summary:
    """Return the summary of one piece of the data."""
    X = rows.X
    weights = rows.weights
    n, d = X.shape
    shares = rows.targets.values * weights if rows.targets.is_soft else weights
    class_weights = rows.targets.totals(weights)
    is_dense = isinstance(X, np.ndarray)
    n_stored = np.full(d, n) if is_dense else np.bincount(X.indices, minlength=d)
    mean, spread, centre = _column_moments(rows, n_stored == n) if n else np.zeros((3, d))
    return Summary(
        n_rows=n,
        weight=float(class_weights.sum()),
        class_weights=class_weights,
        lightest=shares.min(where=shares > 0, initial=np.inf),
        mean=mean,
        spread=spread,
        centre=centre,
        n_stored=n_stored,
        pass_work=n * row_work(X, n_classes),
        n_bytes=X.nbytes if is_dense else 12 * X.nnz,
        is_sparse=not is_dense,
        has_offset=rows.offset is not None,
        has_soft_labels=rows.targets.is_soft,
    )


def _column_moments(rows: Rows, is_full: Array) -> tuple[Array, Array, Array]:
    """Return each column's mean, spread and centre, from sums about an origin near its values.

    mean = origin + sum w (x - origin) / sum w
    spread = sum w (x - origin)^2 - (mean - origin) sum w (x - origin)
    """
    running_weight = rows.weights.cumsum()
    with np.errstate(all="ignore"):
        sample = _sorted_sample(rows, is_full, running_weight)
        origin = sample[len(sample) // 2]  # measuring from it keeps a timestamp's digits
        sums, squares = _sums_about(origin, rows)
        origin_to_mean = sums / (running_weight[-1] or 1.0)
        spread = squares - sums * origin_to_mean
        for j in np.flatnonzero(spread < _CANCELLED * squares).tolist():
            spread[j] = _spread_of_column(rows, j)
        spread[(sums != 0) & (squares < 1e-280)] = np.nan  # the squares underflowed
        mean = origin + origin_to_mean
        return mean, spread, _centres(sample, mean)


def _sums_about(origin: Array, rows: Rows) -> tuple[Array, Array]:
    """Return each column's weighted sums of x - origin, and of its square."""
    if isinstance(rows.X, np.ndarray) and rows.X.size <= _FEW_VALUES:
        deviations = np.subtract(rows.X, origin, order="C")
        return rows.weights @ deviations, rows.weights @ deviations**2
    basis = Basis(origin, np.ones(len(origin)), has_intercept=False)
    sums, squares = rows.weighted_sums(basis, rows.weights[:, None], n_powers=2)[:, :, 0]
    return sums, squares


def _spread_of_column(rows: Rows, j: int) -> float:
    """Return one column's spread, from its heaviest row's value. That needs a copy of it."""
    column = rows.X[:, [j]]
    values = (column if isinstance(column, np.ndarray) else column.toarray()).ravel().astype(float)
    values -= values[rows.weights.argmax()]
    values -= np.average(values, weights=rows.weights)
    return float(rows.weights @ values**2)


def _sorted_sample(rows: Rows, is_full: Array, running_weight: Array) -> Array:
    """Return a few rows, with each column sorted. One that cannot be shifted gets zeros."""
    if not is_full.any():
        return np.zeros((1, len(is_full)))
    sample = rows.X[running_weight.searchsorted(running_weight[-1] * _QUANTILES)]
    if not isinstance(sample, np.ndarray):
        sample = np.where(is_full, sample.toarray(), 0)
    sample.sort(axis=0)
    return sample.astype(float, copy=False)


def _centres(sample: Array, means: Array) -> Array:
    """Return the means or, where far larger values have dragged them, values that are typical."""
    medians = sample[len(sample) // 2]
    if len(sample) == 1:
        return medians
    distances = np.abs(sample - medians)
    reach = _REACH * np.where(distances > 0, distances, np.inf).min(axis=0)
    centres = np.where((np.abs(means - medians) <= reach) & (reach < np.inf), means, medians)
    # Small values beside huge ones keep their digits in a Hessian only near the centre.
    gaps = sample[1:] - sample[:-1]
    gaps[gaps == 0] = np.inf
    closest = gaps.argmin(axis=0), np.arange(len(means))
    is_cluster = gaps[closest] < _CLUSTER * np.abs(means - sample[closest])
    return np.where(is_cluster, sample[closest], centres)


def merge(left: Summary, right: Summary) -> Summary:
    """Return the summary of two sets of rows together, by Chan's formula for the spread."""
    share = right.weight / (left.weight + right.weight or 1.0)
    with np.errstate(all="ignore"):
        difference = right.mean - left.mean
        mean = left.mean + share * difference if left.weight else right.mean
        centre = left.centre + share * (right.centre - left.centre) if left.weight else right.centre
        spread = left.spread + right.spread + left.weight * share * difference**2
    return Summary(
        n_rows=left.n_rows + right.n_rows,
        weight=left.weight + right.weight,
        class_weights=left.class_weights + right.class_weights,
        lightest=min(left.lightest, right.lightest),
        mean=mean,
        spread=spread,
        centre=centre,
        n_stored=left.n_stored + right.n_stored,
        pass_work=left.pass_work + right.pass_work,
        n_bytes=left.n_bytes + right.n_bytes,
        is_sparse=left.is_sparse and right.is_sparse,
        has_offset=left.has_offset,
        has_soft_labels=left.has_soft_labels,
    )
