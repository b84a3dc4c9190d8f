"""`Model`, which every fit returns, and `load`."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._internal.errors import RowError, listing
from ._internal.inputs.arguments import choice, require_memory
from ._internal.inputs.arrays import as_floats, is_dask, is_sparse, positions_in
from ._internal.inputs.imputation import ImputingSchema
from ._internal.inputs.missing import describe_gaps
from ._internal.inputs.offsets import read_offset
from ._internal.inputs.schema import Schema
from ._internal.inputs.tables import as_frame, is_table, require_same_index, take_columns
from ._internal.results.contributions import contributions
from ._internal.results.predict import (
    LOG_PROBABILITIES,
    PROBABILITIES,
    SCORES,
    predict_classes,
    predict_numbers,
)
from ._internal.results.state import EditableState, State
from ._internal.results.stored.model_file import read_state, write_state
from ._internal.results.stored.pickles import up_to_date, with_version
from ._internal.results.stored.plain_model import restore_state, store_state
from ._internal.types import Array, DataFrame, Features, Offset, PathOrFile, Plain, Unseen

__all__ = ["Model", "load"]

_SURELY_FITS = 1 << 25  # bytes of a result, below which the memory's size is not looked up
_ROWS_LEFT_OUT = "infer left some rows out. To predict on the others, pass X[result.rows_used]."


class Model:
    """A softmax regression, as returned by `fit` or `load`.

    The four predict methods return NumPy arrays, or lazy Dask arrays for Dask input, whose
    columns follow `classes`. They share their arguments.

    Args:
        X: Anything that `fit` takes as X. It may have gaps if `missing` was "impute".
        offset: Added to the scores: (rows, classes), or a list of X's columns. For two classes it
            may be one value a row, or one column's name: the second class's log-odds. A model
            fitted with an offset needs one; for any other it is optional.
        unseen: A level that the model was not fitted on is an "error", or with "ignore" adds
            nothing to the scores. For a model from `infer`, that makes it the reference level.
    """

    def __init__(self, state: State) -> None:
        self._editable = EditableState(state)
        self._schema = state.schema
        self._n_rows_given: int | None = None  # to an `infer` that left some out; never stored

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
        return self._editable.theta()[:-1].T

    @coef.setter
    def coef(self, values: ArrayLike) -> None:
        _assign("coef", self.coef, values)

    @property
    def intercept(self) -> Array:
        """One value a class. Predictions follow any edit."""
        return self._editable.intercepts()

    @intercept.setter
    def intercept(self, values: ArrayLike) -> None:
        _assign("intercept", self.intercept, values)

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

        The proof is exact but for its allowance for rounding error, which is an estimate.

        It is infinite where no proof is affordable: past 4,000 unpenalised parameters, or with
        Firth's method. It may be so too if `max_iter` ended the fit. It is NaN if a stored model
        did not record it.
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
        return self._predict(None, unseen, X, offset)

    def predict_proba(
        self, X: Features, *, offset: Offset | None = None, unseen: Unseen = "error"
    ) -> Array:
        """Each row's probability of each class."""
        return self._predict(PROBABILITIES, unseen, X, offset)

    def predict_log_proba(
        self, X: Features, *, offset: Offset | None = None, unseen: Unseen = "error"
    ) -> Array:
        """The logarithms of the probabilities, finite even where those round to zero."""
        return self._predict(LOG_PROBABILITIES, unseen, X, offset)

    def decision_function(
        self, X: Features, *, offset: Offset | None = None, unseen: Unseen = "error"
    ) -> Array:
        """The scores X @ coef.T + intercept + offset."""
        return self._predict(SCORES, unseen, X, offset)

    def contributions(
        self, X: Features, against: Features | None = None, *, unseen: Unseen = "error"
    ) -> DataFrame:
        """Why each row got its scores: each column's part of each class's score.

        The result has a row for each (row, class), and a column for each of X's, or for each term
        of a formula. A factor's levels and a gap's term count under their column. The last column,
        "intercept", holds the rest, so that a row adds up to `decision_function` less any offset.

        Args:
            X: The rows to explain, in memory.
            against: Rows like X, such as the training rows. Parts are measured from their mean,
                and without them from zero.
            unseen: As in `Model`, for X and `against`.
        """
        choice("unseen", unseen, "error", "ignore")
        return contributions(self._state, X, against, unseen)

    def coef_table(self, baseline: Hashable | None = None) -> DataFrame:
        """The intercepts and coefficients: a row for each term, a column for each class.

        Given a class as `baseline`, the columns are the other classes' log-odds against it. With
        two classes, that one column is the usual logistic regression's.
        """
        import pandas as pd

        values = np.roll(self._state.full_theta(), 1, axis=0)
        classes = self.classes
        if baseline is not None:
            if baseline not in list(classes):
                raise ValueError(
                    f"baseline is {baseline!r}, but the classes are {listing(classes)}."
                )
            position = list(classes).index(baseline)
            values = np.delete(values - values[:, [position]], position, axis=1)
            classes = np.delete(classes, position)
        return pd.DataFrame(
            values,
            index=pd.Index(term_names(self.feature_names), name="term"),
            columns=pd.Index(classes, name="class"),
        )

    def save(self, path: PathOrFile) -> None:
        """Write the model, for `load`, to `path` or to a file that is open for writing bytes.

        If writing to a path fails, an old file stays whole.
        """
        write_state(self._state, path)

    def __repr__(self) -> str:
        return (
            f"<Model: {len(self.classes):,} classes ({listing(self.classes, 4)}), "
            f"{self._schema.n_features:,} features, objective {self.objective:.8g}, "
            f"{'converged' if self.converged else 'NOT converged'} after {self.n_iter} iterations>"
        )

    def __getstate__(self) -> Plain:
        return with_version(store_state(self._editable.snapshot()))

    def __setstate__(self, stored: Plain) -> None:
        Model.__init__(self, restore_state(up_to_date(stored, "Model")))

    @property
    def _state(self) -> State:
        return self._editable.current()

    def _predict(self, output: int | None, unseen: Unseen, X: Any, offset: Any) -> Array:
        """`output` is SCORES, PROBABILITIES or LOG_PROBABILITIES, or None for the classes."""
        choice("unseen", unseen, "error", "ignore")
        if offset is None and self._state.needs_offset:
            raise ValueError(
                "The model was fitted with an offset, so it needs one to predict. Pass offset=, "
                "in the form that the fit had; zeros give the predictions without it."
            )
        if is_dask(X):
            return self._predict_lazily(output, unseen, X, offset)
        try:
            return self._predict_in_memory(output, unseen, X, offset)
        except ValueError as error:
            if isinstance(error, RowError) and error.is_gap and is_table(X):
                error.args = (f"{error} {self._describe_gaps(X)}".strip(),)
            if getattr(X, "shape", ())[:1] == (self._n_rows_given,):
                error.args = (f"{error} {_ROWS_LEFT_OUT}",)
            raise

    def _describe_gaps(self, table: Any) -> str:
        """List the gaps in the columns that a prediction reads. A reader stops at the first."""
        if self._schema.columns is None or isinstance(self._schema, ImputingSchema):
            return ""
        frame = as_frame(table, self.selected)
        return describe_gaps({"X": frame.loc[:, frame.columns.isin(self.selected)]})

    def _predict_in_memory(self, output: int | None, unseen: Unseen, X: Any, offset: Any) -> Array:
        if offset is not None:
            X, named = take_columns(X, offset=offset)
            require_same_index(X=X, **named)
            offset = named["offset"]
        if is_table(X):
            state = self._editable.for_table()
        else:
            state = self._editable.for_matrix(is_sparse(X))
        matrix = state.schema.encode(X, 0, unseen)
        n_rows = matrix.shape[0]
        if offset is not None:
            offset = read_offset(offset, n_rows, state.classes, state.classes)
        if output is None:
            return predict_classes(state, matrix, offset)
        _require_room(n_rows, len(state.classes))
        return predict_numbers(state, matrix, output, offset)

    def _predict_lazily(self, output: int | None, unseen: Unseen, X: Any, offset: Any) -> Array:
        from ._internal.inputs.dask_partitions import predict_lazily

        as_it_is_now = Model(self._editable.snapshot())  # Dask may compute after another edit
        predict = partial(as_it_is_now._predict, output, unseen)
        return predict_lazily(predict, X, offset, self._schema.n_plain_features, len(self.classes))


def _assign(name: str, target: Array, values: ArrayLike) -> None:
    """NumPy would repeat one class's values for every class, which is surely a slip."""
    numbers = as_floats(name, values)
    if numbers.shape not in ((), target.shape):
        raise ValueError(f"{name} must have the shape {target.shape}, not {numbers.shape}.")
    target[...] = numbers


def _require_room(n_rows: int, n_classes: int) -> None:
    n_bytes = 8 * n_rows * n_classes
    if n_bytes > _SURELY_FITS:
        job = f"A result of {n_rows:,} rows by {n_classes:,} classes"
        require_memory(n_bytes, job, "Predict a part of the rows at a time.")


def load(path: PathOrFile) -> Model:
    """Read what `Model.save` wrote, in this release or an earlier one.

    `path` may also be a file that is open for reading bytes. It is read to its end.
    """
    return Model(read_state(path))


def term_names(feature_names: list[str]) -> list[str]:
    """The intercept's name, then the features'."""
    return ["(intercept)" if "intercept" in feature_names else "intercept", *feature_names]


def aligned_theta(init: Model, schema: Schema, classes: Array) -> Array:
    """Return init's coefficients for these features and classes, with the intercepts last.

    What init lacks is zero. Features that share no name with init's are matched by position.
    """
    if not isinstance(init, Model):
        raise ValueError(f"init must be a Model or None, not {type(init).__name__}.")
    old_classes = positions_in(init.classes.tolist(), classes.tolist())  # -1 for a new one
    if (old_classes < 0).all():
        raise ValueError(f"init has classes {listing(init.classes)}, but y has {listing(classes)}.")
    old_rows = schema.places_in(init._schema)
    theta = init._state.full_theta()[np.ix_(np.append(old_rows, -1), old_classes)]
    theta[:, old_classes < 0] = 0
    theta[:-1][old_rows < 0] = 0
    return theta
