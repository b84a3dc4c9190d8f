"""Labelled rows in memory, and the sums over them that the solvers need."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from ..core import dual
from ..core.moments import weighted_moments
from ..jit.threads import batches, for_each
from ..types import Array, Matrix
from .basis import Basis
from .passes import NO_ROWS, Labels, Passes, given

T = TypeVar("T")
_SLAB_VALUES = 1 << 19


class Targets(NamedTuple):
    """Hard or soft labels. `values` is float64, in the layout that the kernels read."""

    values: Array  # (1, n) class numbers, or (K, n) probabilities
    n_classes: int

    @classmethod
    def of_labels(cls, labels: Array, n_classes: int) -> Self:
        return cls(np.asarray(labels, float)[None], n_classes)

    @property
    def is_soft(self) -> bool:
        return len(self.values) > 1

    def labels(self) -> Array:
        """Return each row's most probable class."""
        return self.values.argmax(axis=0) if self.is_soft else self.values[0].astype(np.intp)

    def probabilities(self) -> Array:
        """Return the targets as an (n, K) array. That is large, so this is for a few rows."""
        if self.is_soft:
            return self.values.T
        return (np.arange(self.n_classes) == self.values.T).astype(float)

    def totals(self, weights: Array) -> Array:
        """Return the weight of each class."""
        if self.is_soft:
            return self.values @ weights
        return np.bincount(self.labels(), weights, self.n_classes)

    def take(self, rows: Array | slice) -> Self:
        return type(self)(np.ascontiguousarray(self.values[:, rows]), self.n_classes)


def add(left: Any, right: Any) -> Any:
    """Return the sum of two results. Tuples and records are added field by field."""
    if not isinstance(left, tuple):
        return left + right
    fields = map(operator.add, left, right)
    return type(left)(*fields) if hasattr(left, "_fields") else tuple(fields)


class DualSums(NamedTuple):
    """What the proof needs of the rows. P is the model's, Q the dual point, and Y the targets."""

    divergence: float  # chi-square of Q from P
    chi_square: float  # of Y from P
    gradient: Array  # of the loss, as if Q were the model's
    sizes: Array  # of what was added up for each entry of that, or for each class's intercept
    n_additions: int  # see `Passes.longest_sum`


class Slab(NamedTuple):
    """A few rows as dense arrays."""

    terms: Array  # (rows, terms)
    scores: Array  # (rows, K)
    targets: Array  # (rows, K)
    weights: Array


class Data(Protocol):
    """All that the layers above know of where rows live."""

    is_in_memory: ClassVar[bool]  # or else each `total` reads the rows again

    def total(self, job: Callable[..., T], *args: Any, combine: Callable[[T, T], T] = add) -> T:
        """Combine `job(rows, *args)` over every in-memory piece, in a fixed order."""

    def columns(self, columns: Array) -> "Data":
        """The same rows with only these columns."""

    def map(self, change: Callable[..., "Rows"], *args: Any) -> "Data":
        """The data with each in-memory piece replaced by `change(rows, *args)`."""


class _Prepared(NamedTuple):
    basis: Basis
    passes: Passes


@dataclass
class Rows:
    """The simplest `Data`: one piece, in memory."""

    is_in_memory: ClassVar[bool] = True
    X: Matrix
    targets: Targets
    weights: Array
    first_row: int = 0  # where these rows start in the user's data, for error messages
    offset: Array | None = None  # (n, K), C-ordered float64: a known part of the scores
    # By precision. A path changes between the two at every penalty.
    _latest: dict[type, _Prepared] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def total(self, job: Callable[..., T], *args: Any, combine: Callable[[T, T], T] = add) -> T:
        return job(self, *args)

    def columns(self, columns: Array) -> Self:
        is_by_row = isinstance(self.X, np.ndarray) and self.X.flags.c_contiguous
        X = self.X.take(columns, axis=1) if is_by_row else self.X[:, columns]
        return replace(self, X=_contiguous(X))

    def map(self, change: Callable[..., "Rows"], *args: Any) -> "Rows":
        return change(self, *args)

    def take(self, rows: Any) -> Self:
        X = _some_rows(self.X, rows)
        offset = None if self.offset is None else self.offset[rows]
        return type(self)(X, self.targets.take(rows), self.weights[rows], offset=offset)

    def slabs(self, basis: Basis, theta: Array, width: int) -> Iterator["Slab"]:
        """Yield the rows a few at a time, for NumPy sums that need `width` values a row."""
        for start, stop in batches(len(self.weights), _SLAB_VALUES / width):
            part = self.take(slice(start, stop))
            terms = basis.terms(part.X)
            scores = terms @ theta if part.offset is None else terms @ theta + part.offset
            yield Slab(terms, scores, part.targets.probabilities(), part.weights)

    def passes(self, basis: Basis) -> Passes:
        """Return the passes in a basis. The latest are kept: sparse ones hold a scaled copy."""
        latest = self._latest.get(basis.precision)  # read once, because threads share these rows
        if latest is None or not latest.basis.equals(basis):
            K = self.targets.n_classes
            labels = Labels(self.targets.values, self.weights)
            passes = Passes(
                self.X, basis, K, has_one_score=K <= 2, labels=labels, offset=self.offset
            )
            latest = _Prepared(basis, passes)
            self._latest[basis.precision] = latest
        return latest.passes

    def loss_gradient(self, basis: Basis, theta: Array) -> tuple[float, Array]:
        """Return the loss, summed over the rows, and its gradient."""
        return self.passes(basis).loss_gradient(theta)

    def dual_gradient(
        self, basis: Basis, theta: Array, step: Array, with_sizes: bool, residuals: Array = NO_ROWS
    ) -> DualSums:
        """Return the sums at the dual point that `step` makes from theta. See `core/dual.py`.

        `step` is shaped like theta, or is one row for the intercepts. If `residuals` has a row for
        each of ours, it is filled with w (Q - Y).
        """
        passes = self.passes(basis)
        K = passes.n_classes
        is_whole_step = len(step) == len(theta)
        n_parts = passes.count_parts((1 + with_sizes) * len(theta) * passes.n_scores)
        totals = np.zeros((n_parts, dual.FIRST_SIZE + K))
        gradients = passes.new_sums(n_parts)
        sizes = passes.new_sums(n_parts if with_sizes else 0)
        passes.run(
            dual.dual_gradient,
            n_parts,
            passes.arrange(theta),
            np.zeros(K) if is_whole_step else np.array(step[0], float),
            passes.arrange(step) if is_whole_step else NO_ROWS,
            totals,
            gradients,
            sizes,
            residuals,
        )
        total = totals.sum(axis=0)
        return DualSums(
            divergence=float(total[dual.DIVERGENCE]),
            chi_square=float(total[dual.CHI_SQUARE]),
            gradient=passes.add_parts(gradients, are_opposite=True),
            sizes=passes.add_parts(sizes) if with_sizes else total[dual.FIRST_SIZE :],
            n_additions=passes.longest_sum(n_parts),
        )

    def weighted_sums(self, basis: Basis, factors: Array, n_powers: int = 1) -> Array:
        """Return a stack of terms.T @ factors and, with two powers, (terms^2).T @ factors."""
        passes = Passes(self.X, basis, factors.shape[1])
        n_parts = passes.count_parts(n_powers * basis.n_terms * passes.n_scores)
        sums = passes.new_sums(n_parts)
        squares = passes.new_sums(n_parts if n_powers == 2 else 0)
        passes.run(weighted_moments, n_parts, given(factors), sums, squares)
        if n_powers == 1:
            return passes.add_parts(sums)[None]
        return np.array([passes.add_parts(sums), passes.add_parts(squares)])


def _some_rows(X: Matrix, rows: Array | slice) -> Matrix:
    """Return X[rows]. Threads share a large copy, which takes as long as several passes."""
    is_by_row = isinstance(X, np.ndarray) and X.flags.c_contiguous
    if not is_by_row or isinstance(rows, slice) or rows.dtype == bool:
        return _contiguous(X[rows])
    taken = np.empty((len(rows), X.shape[1]), X.dtype)
    runs = [slice(*ends) for ends in batches(len(rows), _SLAB_VALUES / (X.shape[1] + 1))]
    for_each(lambda run: X.take(rows[run], 0, taken[run], "wrap"), runs, 20 * taken.size)
    return taken


def _contiguous(X: Matrix) -> Matrix:
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) and not X.flags.forc else X
