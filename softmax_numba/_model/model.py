"""A fitted model."""

from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.batches import batches
from .._data.scoring import LOG_PROBABILITIES, PROBABILITIES, SCORES, predict
from .._errors import require_memory
from .._inputs.arguments import is_dask, listing
from .._inputs.arrays import as_matrix, require_finite, some_columns
from .._inputs.schema import Schema
from .._types import Array, Matrix
from .file import read_state, write_state
from .state import State

if TYPE_CHECKING:
    import pandas as pd

_SCORES_AT_ONCE = 1 << 22  # `predict` needs only each row's largest
# Zero coefficients cost less than picking X's columns, until they are this many times the others.
_MOST_PADDING = 8


class Model:
    """A softmax regression, as returned by `fit` or `load`.

    The predict methods take what `fit` takes as X. They return NumPy arrays, or lazy Dask
    arrays for Dask input, whose columns follow `classes`.
    """

    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def classes(self) -> Array:
        """The labels: sorted, or in the order of a categorical or of a matrix's columns."""
        return self._state.classes

    @property
    def feature_names(self) -> list[str]:
        """One name for each column of `coef`: `col`, `col[level]`, or `x0`, `x1`... for arrays."""
        return self._schema.feature_names

    @property
    def coef(self) -> Array:
        """Coefficients, (classes, features), in the units of X."""
        return self._state.full_theta()[:-1].T

    @property
    def intercept(self) -> Array:
        """One value a class."""
        return self._state.theta[-1]

    @property
    def objective(self) -> float:
        """The weighted sum of the losses, plus the penalty."""
        return self._state.objective

    @property
    def converged(self) -> bool:
        """Whether the objective is proven to be within 100 x `tol` of its minimum."""
        return self._state.converged

    @property
    def gap(self) -> float:
        """A proven bound on (objective - optimum) / objective.

        It is infinite where no proof was found, and NaN for a model from a release without one.
        """
        return self._state.gap

    @property
    def n_iter(self) -> int:
        """The number of steps the solver took."""
        return self._state.n_iter

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        return self._apply(X, None)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each class."""
        return self._apply(X, PROBABILITIES)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of the probabilities, finite even where those round to zero."""
        return self._apply(X, LOG_PROBABILITIES)

    def decision_function(self, X: Any) -> Array:
        """The scores X @ coef.T + intercept."""
        return self._apply(X, SCORES)

    def coef_table(self) -> "pd.DataFrame":
        """The intercepts and coefficients: a row for each term, a column for each class."""
        import pandas as pd

        return pd.DataFrame(
            np.roll(self._state.full_theta(), 1, axis=0),
            index=pd.Index(term_names(self.feature_names), name="term"),
            columns=pd.Index(self.classes, name="class"),
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, for `load`. If writing fails, an old file stays whole."""
        write_state(self._state, path)

    def __repr__(self) -> str:
        return (
            f"<Model: {len(self.classes):,} classes ({listing(self.classes, 4)}), "
            f"{self._schema.n_features:,} features, objective {self.objective:.8g}, "
            f"{'converged' if self.converged else 'NOT converged'} after {self.n_iter} iterations>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._state,)

    @property
    def _schema(self) -> Schema:
        return self._state.schema

    @cached_property
    def _padded_theta(self) -> Array | None:
        """theta for all of X's columns, unless that would be nearly all zeros."""
        state = self._state
        is_thin = state.schema.n_features > _MOST_PADDING * max(len(state.theta), 32)
        return None if is_thin else state.full_theta()

    def _apply(self, X: Any, kind: int | None) -> Array:
        """`kind` is one of the kernel's results, or None for labels."""
        if type(X) is not np.ndarray and is_dask(X):
            from .._inputs.partitions import map_partitions

            return map_partitions(X, self._schema, self._apply, kind)
        matrix, K = self._state.schema.encode(X), len(self._state.classes)
        n = matrix.shape[0]
        if kind is not None:
            if n * K > _SCORES_AT_ONCE:
                job = f"A result of {n:,} rows by {K:,} classes"
                require_memory(8 * n * K, job, "Predict a part of the rows at a time.")
            return self._predict(matrix, kind)
        best = np.empty(n, np.intp)
        for start, stop in batches(n, _SCORES_AT_ONCE / K):
            rows = matrix if stop - start == n else as_matrix(matrix[start:stop])
            best[start:stop] = self._predict(rows, SCORES, start).argmax(axis=1)
        return self.classes[best]

    def _predict(self, X: Matrix, kind: int, first_row: int = 0) -> Array:
        theta, used = self._padded_theta, X
        if theta is None:
            require_finite(X, self._schema.given_names, first_row)
            theta, used = self._state.theta, some_columns(X, self._state.features)
        result = predict(used, theta, kind)
        if result is None:
            require_finite(X, self._schema.given_names, first_row)
            raise ValueError("X has values so large that the scores overflow. Check its units.")
        return result


def load(path: str | PathLike[str]) -> Model:
    """Read a model written by `Model.save`, in this release or an earlier one."""
    return Model(read_state(path))


def term_names(feature_names: list[str]) -> list[str]:
    """The intercept's name, then the features'."""
    return ["(intercept)" if "intercept" in feature_names else "intercept", *feature_names]
