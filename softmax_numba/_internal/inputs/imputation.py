"""Fills gaps with training means, and adds a 0/1 gap term for each column that had any.

Here X is always the plain matrix, with NaN for a gap. A factor's gap is NaN in its first feature.
That is filled with zero, which leaves the row with no level but the gap term.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..jit.threads import batches
from ..types import Array, Matrix
from .arrays import rows_of_entries, some_columns
from .encoding import Rules
from .schema import Schema

_VALUES_AT_ONCE = 1 << 17  # so that a batch and its mask stay in the cache


@dataclass(frozen=True, eq=False, kw_only=True)
class ImputingSchema(Schema):
    """The features of a plain schema, followed by the gap terms."""

    plain: Schema
    fills: Array  # what a gap becomes, for each plain feature
    flagged: Array  # the plain features that have a gap term, in rising order

    @classmethod
    def around(cls, plain: Schema, fills: Array, flagged: Array) -> Self:
        n_features = plain.n_features + len(flagged)
        return cls(n_features, plain.columns, plain=plain, fills=fills, flagged=flagged)

    @classmethod
    def learned(cls, plain: Schema, X: Matrix, weights: Array) -> Self:
        """A column gets a gap term if its rows with any weight have both gaps and values.

        A mean has the precision of X, so that later rows get the value that the fit was given.
        """
        if isinstance(X, np.ndarray) or X.nnz >= X.shape[1]:
            used = np.arange(X.shape[1])
        else:  # most columns of hashed features store nothing, and their mean is zero
            used = np.unique(X.indices).astype(np.intp)
            X = some_columns(X, used)
        sums = _column_sums(X, weights, np.zeros(len(used)))
        flagged = used[sums.has_gap & (sums.observed_weight > 0)]
        fills = np.zeros(plain.n_features)
        fills[used] = _means(X, weights, sums).astype(X.dtype)
        fills[plain.is_level] = 0
        return cls.around(plain, fills, flagged)

    def with_means_of(self, X: Matrix, weights: Array) -> Self:
        """The same features, with means that are learned from these rows alone."""
        return replace(self, fills=self.learned(self.plain, X, weights).fills)

    @property
    def n_plain_features(self) -> int:
        return self.plain.n_features

    @property
    def feature_names(self) -> list[str]:
        """A gap term is `column[missing]`, with brackets round the word while that is taken."""
        names = self.plain.feature_names
        taken = set(names)
        for j in self.plain.columns_of(self.flagged).tolist():
            column = f"x{j}" if self.columns is None else self.columns[j].name
            word = "missing"
            while f"{column}[{word}]" in taken:
                word = f"({word})"
            names.append(f"{column}[{word}]")
            taken.add(names[-1])
        return names

    @property
    def is_level(self) -> Array:
        return np.append(self.plain.is_level, np.full(len(self.flagged), True))

    @property
    def origins(self) -> Array:
        return np.append(np.arange(self.plain.n_features), self.flagged)

    def columns_of(self, features: Array) -> Array:
        origins = features.copy()  # not from `self.origins`, which is as long as X is wide
        is_gap_term = features >= self.plain.n_features
        origins[is_gap_term] = self.flagged[features[is_gap_term] - self.plain.n_features]
        return self.plain.columns_of(origins)

    def of_columns(self, is_kept: Array) -> Self:
        plain_features = np.arange(self.plain.n_features)
        is_feature_kept = is_kept[self.plain.columns_of(plain_features)]
        is_flagged = np.isin(plain_features[is_feature_kept], self.flagged)
        plain = self.plain.of_columns(is_kept)
        return self.around(plain, self.fills[is_feature_kept], np.flatnonzero(is_flagged))

    def encode_by(self, X: Any, rules: Rules) -> Matrix:
        return self.fill(self.plain.encode_by(X, rules._replace(keeps_gaps=True)))

    def fill(self, X: Matrix) -> Matrix:
        """Return X with its gaps filled and the gap terms added. X itself is never changed."""
        if isinstance(X, np.ndarray):
            return _fill_dense(X, self.fills, self.flagged)
        return _fill_sparse(X, self.fills, self.flagged)


class _ColumnSums(NamedTuple):
    """Each has an entry for every column. Rows of weight zero count for nothing."""

    total: Array  # of weight * (value - origin), over the rows without a gap
    observed_weight: Array  # the weight of those rows
    has_gap: Array


def _means(X: Matrix, weights: Array, sums: _ColumnSums) -> Array:
    """Each column's weighted mean, or zero if it has none. `sums` are about an origin of zero.

    A second pass corrects the rounding error of the first. Without it, a constant column would be
    filled with a slightly different value, which standardising would magnify.
    """
    with np.errstate(all="ignore"):
        rough = sums.total / sums.observed_weight
        means = rough + _column_sums(X, weights, rough).total / sums.observed_weight
    # An infinite value must not spread to the gaps, or its error would name the wrong row.
    return np.where(np.isfinite(means), means, 0.0)


def _column_sums(X: Matrix, weights: Array, origins: Array) -> _ColumnSums:
    with np.errstate(all="ignore"):  # a value out of range gets its own error later
        if isinstance(X, np.ndarray):
            return _dense_sums(X, weights, origins)
        return _sparse_sums(X, weights, origins)


def _dense_sums(X: Array, weights: Array, origins: Array) -> _ColumnSums:
    total, observed_weight, gap_weight = np.zeros((3, X.shape[1]))
    for start, stop in _row_batches(X):
        differences = X[start:stop] - origins
        is_gap = np.isnan(differences)
        total += weights[start:stop] @ np.where(is_gap, 0.0, differences)
        observed_weight += weights[start:stop] @ ~is_gap
        gap_weight += weights[start:stop] @ is_gap
    return _ColumnSums(total, observed_weight, gap_weight > 0)


def _sparse_sums(X: Matrix, weights: Array, origins: Array) -> _ColumnSums:
    """A value that is not stored is a zero, and no gap."""
    total, stored_weight, gap_weight = np.zeros((3, X.shape[1]))
    for start, stop in _row_batches(X):
        entries = slice(X.indptr[start], X.indptr[stop])
        columns = X.indices[entries]
        entry_weights = np.repeat(weights[start:stop], np.diff(X.indptr[start : stop + 1]))
        differences = X.data[entries] - origins[columns]
        is_gap = np.isnan(differences)
        np.add.at(total, columns, entry_weights * np.where(is_gap, 0.0, differences))
        np.add.at(stored_weight, columns, entry_weights)
        np.add.at(gap_weight, columns[is_gap], entry_weights[is_gap])
    # Summed row by row like the others, so that a full column's differences are exactly zero.
    whole_weight = weights.cumsum()[-1]
    total -= origins * (whole_weight - stored_weight)
    return _ColumnSums(total, whole_weight - gap_weight, gap_weight > 0)


def _fill_dense(X: Array, fills: Array, flagged: Array) -> Array:
    n_rows, n_plain = X.shape
    if not len(flagged) and not np.isnan(X.min(initial=0)):  # the least is NaN if any is
        return X
    filled = np.empty_like(X, _type_for(X, fills), shape=(n_rows, n_plain + len(flagged)))
    for start, stop in _row_batches(X):
        is_gap = np.isnan(X[start:stop])
        filled[start:stop, :n_plain] = np.where(is_gap, fills, X[start:stop])
        filled[start:stop, n_plain:] = is_gap[:, flagged]
    return filled


def _fill_sparse(X: Matrix, fills: Array, flagged: Array) -> Matrix:
    """Each gap term is stored at the end of its row."""
    n_rows, n_plain = X.shape
    gaps = np.flatnonzero(np.isnan(X.data))
    if not len(flagged) and not len(gaps):
        return X
    marked = gaps[np.isin(X.indices[gaps], flagged)]
    rows = rows_of_entries(X, marked)
    row_ends = X.indptr[rows + 1]
    terms = n_plain + np.searchsorted(flagged, X.indices[marked])
    values = np.insert(X.data, row_ends, 1).astype(_type_for(X, fills[X.indices[gaps]]), copy=False)
    indices = np.insert(X.indices, row_ends, terms)
    is_gap = np.isnan(values)
    values[is_gap] = fills[indices[is_gap]]
    row_starts = X.indptr + np.searchsorted(rows, np.arange(n_rows + 1))
    if row_starts[-1] <= np.iinfo(indices.dtype).max:  # or else SciPy widens the indices too
        row_starts = row_starts.astype(indices.dtype)
    return type(X)((values, indices, row_starts), shape=(n_rows, n_plain + len(flagged)))


def _type_for(X: Matrix, fills: Array) -> Any:
    """X's type, unless that would round a mean. Polars gives a column of nulls as float32."""
    with np.errstate(over="ignore"):
        return X.dtype if (fills.astype(X.dtype) == fills).all() else np.float64


def _row_batches(X: Matrix) -> Iterator[tuple[int, int]]:
    n_rows = X.shape[0]
    return batches(n_rows, _VALUES_AT_ONCE * n_rows / max(X.size, 1))  # a sparse size is stored
