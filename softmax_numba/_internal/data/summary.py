"""What one pass can learn about the rows before fitting starts."""

from typing import NamedTuple

import numpy as np

from ..types import Array
from .basis import Basis
from .passes import row_work
from .rows import Rows

_QUANTILES = (np.arange(9) + 0.5) / 9  # of the running weight: the rows that show what is typical
_REACH = 100  # a mean is typical within this many times the sample's nearest value to its median


class Summary(NamedTuple):
    """Weighted statistics. A column with a value out of range has a spread that is not finite."""

    n_rows: int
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

    @property
    def weight(self) -> float:
        return float(self.class_weights.sum())


def summarise(rows: Rows, n_classes: int) -> Summary:
    X, weights, (n, d) = rows.X, rows.weights, rows.X.shape
    shares = rows.targets.values * weights if rows.targets.is_soft else weights
    class_weights = rows.targets.totals(weights)
    is_dense = isinstance(X, np.ndarray)
    n_stored = np.full(d, n) if is_dense else np.bincount(X.indices, minlength=d)
    mean, spread, centre = _column_moments(rows, n_stored == n) if n else np.zeros((3, d))
    return Summary(
        n_rows=n,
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
    """The mean, the spread and the centre."""
    d, running = len(is_full), rows.weights.cumsum()
    weight, origin, reach = running[-1] or 1.0, np.zeros(d), np.zeros(d)
    with np.errstate(all="ignore"):
        if is_full.any():
            # Measuring from a typical value keeps the digits of a column such as a timestamp.
            sample = rows.X[running.searchsorted(running[-1] * _QUANTILES)]
            sample = np.sort((sample if isinstance(sample, np.ndarray) else sample.toarray()).T).T
            origin = np.where(is_full, sample[len(sample) // 2], origin)
            distances = np.abs(sample - origin)
            reach = _REACH * np.where(distances > 0, distances, np.inf).min(axis=0)
        basis = Basis(origin, np.ones(d), False)
        sums, squares = rows.weighted_sums(basis, rows.weights[:, None], n_powers=2)[:, :, 0]
        shortfall = sums / weight
        spread = squares - sums * shortfall
        spread[spread < 1e-14 * squares] = 0
        spread[(sums != 0) & (squares < 1e-280)] = np.nan  # the squares underflowed
        is_typical = (np.abs(shortfall) <= reach) & (reach < np.inf)
        return origin + shortfall, spread, origin + shortfall * is_typical


def merge(left: Summary, right: Summary) -> Summary:
    """The summary of two sets of rows together, by Chan's formula for the spread."""
    share = right.weight / (left.weight + right.weight or 1.0)
    with np.errstate(all="ignore"):
        difference = right.mean - left.mean
        mean = left.mean + share * difference if left.weight else right.mean
        centre = left.centre + share * (right.centre - left.centre) if left.weight else right.centre
        spread = left.spread + right.spread + left.weight * share * difference**2
    return Summary(
        n_rows=left.n_rows + right.n_rows,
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
