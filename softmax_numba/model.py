"""A fitted model."""

from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._internal.data.batches import batches
from ._internal.data.scoring import LOG_PROBABILITIES, PROBABILITIES, SCORES, predict
from ._internal.errors import listing, require_memory
from ._internal.inputs.arguments import choice, is_dask, is_sparse, positions_in, require_same_index
from ._internal.inputs.arrays import as_matrix, find_not_finite, require_finite, some_columns
from ._internal.inputs.frames import is_table
from ._internal.inputs.labels import read_offset
from ._internal.inputs.reading import take_columns
from ._internal.inputs.schema import Schema
from ._internal.model.file import read_state, write_state
from ._internal.model.state import State
from ._internal.stored.model import restore_state, store_state
from ._internal.stored.versions import Plain, up_to_date, with_version
from ._internal.types import Array, DataFrame, Features, Matrix, Offset, Unseen

_SCORES_AT_ONCE = 1 << 22  # `predict` needs only each row's largest
# NumPy predicts up to this many rows, or more if they take about 0.1 ms (in multiply-adds).
_FEW_ROWS, _LITTLE_WORK = 100, 2e5


class Model:
    """A softmax regression, as returned by `fit` or `load`.

    The predict methods take what `fit` takes as X. They return NumPy arrays, or lazy Dask
    arrays for Dask input, whose columns follow `classes`. They also take:

        offset: Added to the scores: (rows, classes), or a list of X's columns. A model fitted
            with an offset needs one; for any other it is optional.
        unseen: A level that the model was not fitted on is an "error", or with "ignore" adds
            nothing to the scores. For a model from `infer`, that makes it the reference level.
    """

    def __init__(self, state: State) -> None:
        self._stored = state
        self._intercept: Array | None = None  # as handed out
        self._may_be_edited = False  # once the user holds our arrays, nothing derived is kept
        self._derived: dict[str, State] = {}

    @property
    def classes(self) -> Array:
        """The labels: sorted, or in the order of a categorical or of a matrix's columns."""
        return self._state.classes

    @property
    def feature_names(self) -> list[str]:
        """One name for each column of `coef`: `col`, `col[level]`, or `x0`, `x1`... for arrays."""
        return self._schema.feature_names

    @property
    def selected(self) -> list[Any]:
        """X's columns that have a nonzero coefficient, a factor once: names, or else positions.

        A table to predict from needs only these, unless they are positions.
        """
        return self._schema.sources(self._state.nonzero)

    @property
    def coef(self) -> Array:
        """Coefficients, (classes, features), in the units of X. Predictions follow any edit."""
        self._may_be_edited = True
        self._stored = self._state.expanded()
        return self._stored.theta[:-1].T

    @coef.setter
    def coef(self, values: ArrayLike) -> None:
        self.coef[...] = values

    @property
    def intercept(self) -> Array:
        """One value a class. Predictions follow any edit."""
        self._may_be_edited = True
        if self._intercept is None:  # a copy, since reading `coef` may replace theta
            self._intercept = self._stored.theta[-1].copy()
        return self._intercept

    @intercept.setter
    def intercept(self, values: ArrayLike) -> None:
        self.intercept[...] = values

    @property
    def objective(self) -> float:
        """The weighted sum of the losses, plus the penalty."""
        return self._state.objective

    @property
    def converged(self) -> bool:
        """Whether `gap` is at most 100 x `tol`, or at rounding level if that is more.

        Where `gap` is infinite, it says only that an estimate of the gap is below `tol`.
        """
        return self._state.converged

    @property
    def gap(self) -> float:
        """A proven bound on (objective - optimum) / objective.

        It is infinite where no proof is affordable: past 4,000 unpenalised parameters, or with
        Firth's method. It is NaN if a stored model did not record it.
        """
        return self._state.gap

    @property
    def n_iter(self) -> int:
        """The number of steps the solver took."""
        return self._state.n_iter

    def predict(
        self, X: Features, *, offset: Offset | None = None, unseen: Unseen = "error"
    ) -> Array:
        """The most probable class of each row. `Model` describes the arguments."""
        return self._apply(None, unseen, X, offset)

    def predict_proba(
        self, X: Features, *, offset: Offset | None = None, unseen: Unseen = "error"
    ) -> Array:
        """Each row's probability of each class."""
        return self._apply(PROBABILITIES, unseen, X, offset)

    def predict_log_proba(
        self, X: Features, *, offset: Offset | None = None, unseen: Unseen = "error"
    ) -> Array:
        """The logarithms of the probabilities, finite even where those round to zero."""
        return self._apply(LOG_PROBABILITIES, unseen, X, offset)

    def decision_function(
        self, X: Features, *, offset: Offset | None = None, unseen: Unseen = "error"
    ) -> Array:
        """The scores X @ coef.T + intercept + offset."""
        return self._apply(SCORES, unseen, X, offset)

    def coef_table(self) -> DataFrame:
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

    def __getstate__(self) -> Plain:
        return with_version(store_state(self._state.compacted()))

    def __setstate__(self, stored: Plain) -> None:
        Model.__init__(self, restore_state(up_to_date(stored, "Model")))

    @property
    def _state(self) -> State:
        """With any edits."""
        theta = self._stored.theta
        if self._intercept is not None and not np.array_equal(theta[-1], self._intercept):
            theta[-1] = self._intercept
        return self._stored

    @property
    def _schema(self) -> Schema:
        return self._stored.schema

    def _state_for(self, X: Any) -> State:
        """The form of the state that predicts from this kind of X at least cost."""
        if self._may_be_edited:
            self._derived.clear()
            if is_sparse(X):  # its zeros cost nothing, and finding them would
                return self._state
        kind = "table" if is_table(X) else "array"
        state = self._derived.get(kind)
        if state is None:
            state = self._state.narrowed() if kind == "table" else self._state
            state = self._derived[kind] = state.compacted()
        return state

    def _apply(self, kind: int | None, unseen: Unseen, X: Any, offset: Any) -> Array:
        """`kind` is one of the kernel's results, or None for labels."""
        state, d, K = self._state, self._schema.n_plain_features, len(self.classes)
        choice("unseen", unseen, "error", "ignore")
        if offset is None and state.needs_offset:
            raise ValueError(
                "The model was fitted with an offset, so it needs one to predict. Pass offset=, "
                "with a column for each class; zeros give the predictions without it."
            )
        if is_dask(X):
            from ._internal.inputs.partitions import predict_lazily

            return predict_lazily(partial(self._apply, kind, unseen), X, offset, d, K)
        if offset is not None:
            X, named = take_columns(X, offset=offset)
            require_same_index(X=X, **named)
        state = self._state_for(X)
        matrix = state.schema.encode(X, 0, unseen)
        n = matrix.shape[0]
        if offset is not None:
            offset = read_offset(named["offset"], n, state.classes, state.classes)
        if kind is not None:
            if n * K > _SCORES_AT_ONCE:
                job = f"A result of {n:,} rows by {K:,} classes"
                require_memory(8 * n * K, job, "Predict a part of the rows at a time.")
            return _predict(state, matrix, kind, offset)
        best = np.empty(n, np.intp)
        for start, stop in batches(n, _SCORES_AT_ONCE / K):
            rows = matrix if stop - start == n else as_matrix(matrix[start:stop])
            known = None if offset is None else offset[start:stop]
            best[start:stop] = _predict(state, rows, SCORES, known, start).argmax(axis=1)
        return state.classes[best]


def _predict(state: State, X: Matrix, kind: int, offset: Array | None, first_row: int = 0) -> Array:
    n, K = X.shape[0], len(state.classes)
    is_few = n <= _FEW_ROWS or n * K * (X.shape[1] + 100) <= _LITTLE_WORK
    score = _predict_in_numpy if is_few else predict
    if state.features is None:
        result = score(X, state.theta, kind, offset)
    elif find_not_finite(X):  # the scores would not show it in an unused column
        result = None
    else:
        result = score(some_columns(X, state.features), state.theta, kind, offset)
    if result is None:
        require_finite(X, state.schema.given_names, first_row)
        if not np.isfinite(state.theta).all():
            raise ValueError("The model's coef or intercept was edited to NaN or infinity.")
        raise ValueError("X has values so large that the scores overflow. Check its units.")
    return result


def _predict_in_numpy(X: Matrix, theta: Array, kind: int, offset: Array | None) -> Array | None:
    """What the kernel gives, without the seconds that compiling it takes."""
    with np.errstate(all="ignore"):
        if isinstance(X, np.ndarray):  # row by row, so that a row's bits are its own
            scores = (np.ascontiguousarray(X, float)[:, None] @ theta[:-1])[:, 0]
        else:
            scores = X @ theta[:-1]
        scores += theta[-1] if offset is None else theta[-1] + offset
        if not np.isfinite(scores).all():
            return None
        if kind == SCORES:
            return scores
        scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -np.finfo(float).max)
        odds = np.exp(scores)
        if kind == PROBABILITIES:
            return odds / odds.sum(axis=1, keepdims=True)
        odds[np.arange(len(odds)), scores.argmax(axis=1)] = 0  # keeps the digits of a log near zero
        return scores - np.log1p(odds.sum(axis=1, keepdims=True))


def load(path: str | PathLike[str]) -> Model:
    """Read a model written by `Model.save`, in this release or an earlier one."""
    return Model(read_state(path))


def term_names(feature_names: list[str]) -> list[str]:
    """The intercept's name, then the features'."""
    return ["(intercept)" if "intercept" in feature_names else "intercept", *feature_names]


def aligned_theta(init: Model, schema: Schema, classes: Array) -> Array:
    """init's coefficients for these features and classes: (features + 1, K), intercepts last.

    What init lacks is zero. Features that share no name with init's are matched by position.
    """
    if not isinstance(init, Model):
        raise ValueError(f"init must be a Model or None, not {type(init).__name__}.")
    old_classes = positions_in(init.classes.tolist(), classes.tolist())
    if (old_classes < 0).all():
        raise ValueError(f"init has classes {listing(init.classes)}, but y has {listing(classes)}.")
    theta = np.where(old_classes < 0, 0.0, init._state.full_theta()[:, old_classes])
    old_rows = schema.places_in(init._schema)
    return np.vstack([np.where(old_rows[:, None] < 0, 0.0, theta[old_rows]), theta[-1]])
