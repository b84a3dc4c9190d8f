"""scikit-learn's logistic regressions, fitted by this library. Needs the `sklearn` extra."""

from collections.abc import Mapping
from functools import wraps
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import _fit_context
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ._internal.fitting.scikit import score_fold_loosely, unpatched, with_our_solver
from ._internal.fitting.scikit_models import (
    Request,
    check_labels,
    fit_models,
    row_weights,
    without_gaps,
)
from ._internal.inputs.arguments import choice
from ._internal.inputs.arrays import refuse_unmade_table, require_finite
from ._internal.inputs.imputation import ImputingSchema
from ._internal.inputs.labels import factorise
from ._internal.inputs.schema import Schema
from ._internal.inputs.tables import as_frame, is_table
from ._internal.inputs.training import Missing
from ._internal.results.stored.pickles import require_known_version, with_version
from ._internal.types import Array, ClassWeight, Features, Plain, Unseen

__all__ = ["LogisticRegression", "LogisticRegressionCV", "SoftmaxClassifier"]

_checking_parameters = _fit_context(prefer_skip_nested_validation=True)
_Single: Any = unpatched("LogisticRegression")
_CrossValidated: Any = unpatched("LogisticRegressionCV")
_fit_folds = with_our_solver(_CrossValidated.fit)
_fit_loose_folds = with_our_solver(_CrossValidated.fit, _log_reg_scoring_path=score_fold_loosely)


def _for_any_solver(tags: Tags) -> Tags:
    """scikit-learn sets these two by `solver`, which has no effect here."""
    tags.array_api_support = False
    tags.classifier_tags.multi_class = True
    return tags


class LogisticRegression(_Single):
    """scikit-learn's `LogisticRegression`, with its arguments and attributes, at the optimum.

    Arguments come and go between scikit-learn's releases, and any not listed here is as in yours.

    Args:
        C: The inverse of the penalty's strength.
        l1_ratio, penalty: 0 or "l2" for ridge, 1 or "l1" for lasso, or else the elastic net.
        fit_intercept: Whether to fit intercepts. They are never penalised.
        class_weight: "balanced", or a dict from class to weight.
        warm_start: Start from the previous fit.
        tol: It can only make a fit tighter than a relative gap of 1e-10.
        max_iter: It can only allow more than 1,000 steps.
        verbose: Show a progress bar.
        solver, dual, intercept_scaling, random_state: These have no effect.
        n_jobs: As in scikit-learn. It does not set the solver's threads.
    """

    fit = _checking_parameters(with_our_solver(_Single.fit))

    def predict_proba(self, X: Features) -> Array:
        """For each row of `X`, the probability of each class, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_log_proba(self, X: Features) -> Array:
        """The logarithms of the probabilities for `X`, finite even where those round to zero."""
        scores = self.decision_function(X)
        scheme = getattr(self, "multi_class", None)  # until scikit-learn 1.8
        if scores.ndim == 1:
            logits = 2 * scores if scheme == "multinomial" else scores
            return log_expit(np.column_stack([-logits, logits]))
        return log_softmax(log_expit(scores) if scheme == "ovr" else scores, axis=1)

    def __sklearn_tags__(self) -> Tags:
        return _for_any_solver(super().__sklearn_tags__())

    # A user's subclass gets no version, since it may have an attribute of that name.
    def __getstate__(self) -> Plain:
        attributes = super().__getstate__()
        return with_version(attributes) if type(self).__module__ == __name__ else attributes

    def __setstate__(self, stored: Plain) -> None:
        if type(self).__module__ == __name__:
            require_known_version(stored, type(self).__name__)
            stored = {name: value for name, value in stored.items() if name != "version"}
        super().__setstate__(stored)


class LogisticRegressionCV(_CrossValidated, LogisticRegression):
    """scikit-learn's `LogisticRegressionCV`, with its arguments and attributes, at the optimum.

    Each fold is one path, from the smallest C to the largest. Arguments come and go between
    scikit-learn's releases, and any not listed here is as in yours.

    Args:
        Cs: The values of C to try, or how many to take from 1e-4 to 1e4.
        l1_ratios, penalty: The mixes of ridge and lasso to try.
        cv: A number of stratified folds, a splitter, or (train, test) pairs.
        scoring: The scorer to choose by.
        refit: Fit all the rows at the best C. Otherwise, average the folds' best fits.
        n_jobs: How many folds to fit at once.
        use_legacy_attributes: Keep scikit-learn's earlier shapes of the fitted attributes.
        fit_intercept: Whether to fit intercepts. They are never penalised.
        class_weight: "balanced", or a dict from class to weight.
        tol: It can only make the folds tighter than a relative gap of 1e-6, and the final fit
            tighter than 1e-10. Without `refit`, the folds are the final fit.
        max_iter: It can only allow more than 1,000 steps.
        verbose: Show a progress bar.
        solver, dual, intercept_scaling, random_state: These have no effect.
    """

    @_checking_parameters
    @wraps(_fit_folds)
    def fit(self, *args: Any, **kwargs: Any) -> Self:
        given: Any = vars(self)["l1_ratios"]
        if not self.refit and np.ndim(given) == 1:  # scikit-learn indexes it as an array
            self.l1_ratios = np.array(given)
        fit = _fit_loose_folds if self.refit else _fit_folds
        try:
            return fit(self, *args, **kwargs)
        finally:
            self.l1_ratios = given

    def __sklearn_tags__(self) -> Tags:
        return _for_any_solver(super().__sklearn_tags__())


class SoftmaxClassifier(LogisticRegression):
    """`LogisticRegression` with only the arguments that have an effect, and for any table.

    A table is read as `fit` reads it: text and categorical columns become one feature a level.

    Args:
        C: The inverse of the penalty's strength.
        l1_ratio: 0 for ridge, 1 for lasso, between them for the elastic net.
        fit_intercept: Whether to fit intercepts. They are never penalised.
        class_weight: "balanced", or a dict from class to weight.
        standardize: Penalise as if each numeric or boolean column had variance one.
        missing: Gaps are an "error"; or "drop" leaves their rows out of the fit; or "impute" fills
            and marks them, also in later rows.
        unseen: A level that the fit did not have is an "error", or with "ignore" adds nothing.
        tol: As in `fit`, but tighter by default: probabilities are good to about 1e-6.
        max_iter: The most steps to take.
        warm_start: Start from the previous fit.
        n_threads: The most threads to use. By default, all that Numba has.

    Attributes:
        model_: The fitted `Model`.
        classes_, coef_, intercept_, n_iter_: As in scikit-learn. Two classes have one row.
            `coef_` has a column for each of `model_.feature_names`.
    """

    solver = "lbfgs"  # scikit-learn, eli5 and skl2onnx all look for one
    _parameter_constraints: ClassVar = LogisticRegression._parameter_constraints | {
        "class_weight": [Mapping, *LogisticRegression._parameter_constraints["class_weight"]],
        "standardize": ["boolean"],
        "missing": [StrOptions({"error", "drop", "impute"})],
        "unseen": [StrOptions({"error", "ignore"})],
    }
    # The defaults, for an estimator that was pickled before it had these arguments.
    standardize = False
    missing: Missing = "error"
    unseen: Unseen = "error"

    def __init__(
        self,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        *,
        fit_intercept: bool = True,
        class_weight: ClassWeight | None = None,
        standardize: bool = False,
        missing: Missing = "error",
        unseen: Unseen = "error",
        tol: float = 1e-12,
        max_iter: int = 1000,
        warm_start: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.standardize = standardize
        self.missing = missing
        self.unseen = unseen
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_threads = n_threads

    @property
    def penalty(self) -> str:
        """The kind of penalty, from which `SelectFromModel` takes its threshold."""
        return {0.0: "l2", 1.0: "l1"}.get(self.l1_ratio, "elasticnet")

    @_checking_parameters
    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to `X` and the labels `y`, with any `sample_weight`, and return self."""
        refuse_unmade_table("X", X)
        X = as_frame(X)
        is_kept: Array | bool = True
        if self.missing == "drop" and y is not None:
            y, is_kept = without_gaps(X, y)
        if is_table(X):
            labels = validate_data(self, y=y)
            validate_data(self, X, skip_check_array=True)  # it only records the columns' names
            check_consistent_length(X, labels)
        else:
            X, labels = validate_data(self, X, y, **self._array_checks)
        check_labels(labels)
        classes, _ = factorise("y", labels, len(labels))
        start = None
        if self.warm_start and hasattr(self, "coef_"):
            start = np.column_stack([self.densify().coef_, self.intercept_])
        passed_on = "fit_intercept", "standardize", "missing", "tol", "max_iter", "n_threads"
        request = Request(
            X=X,
            y=labels,
            classes=classes,
            weights=row_weights(X, labels, sample_weight, self.class_weight, is_kept),
            alphas=np.array([1 / self.C]),
            l1_ratio=self.l1_ratio or 0,
            start=start,
            is_logit=len(classes) == 2,
            options={name: getattr(self, name) for name in passed_on},
            start_schema=self._schema_for(X),
        )
        (self.model_,), (rows,) = fit_models(request)
        self.classes_ = classes
        self.n_iter_ = np.array([self.model_.n_iter])
        self.coef_: Array = rows[:, :-1]
        self.intercept_: Array = rows[:, -1]
        return self

    def decision_function(self, X: Features) -> Array:
        """The scores for `X`: a column for each class, or for two, the second's log-odds."""
        check_is_fitted(self)
        refuse_unmade_table("X", X)
        X = as_frame(X, needs_levels=False)
        schema = self._schema_for(X)
        if schema is None:
            return super().decision_function(X)
        if is_table(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        elif not schema.has_factors:  # which the schema refuses in an array
            X = validate_data(self, X, reset=False, **self._array_checks)
        choice("unseen", self.unseen, "error", "ignore")  # it may have been set since the fit
        matrix = schema.encode(X, unseen=self.unseen)
        require_finite(matrix, schema.given_names)
        scores = safe_sparse_dot(matrix, self.coef_.T, dense_output=True) + self.intercept_
        return scores.ravel() if scores.shape[1] == 1 else scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"  # "drop" cannot predict on a gap
        return tags

    @property
    def _array_checks(self) -> dict[str, Any]:
        """For scikit-learn's check of an array. We name the gaps and infinities that are left."""
        is_checked = self.missing == "error"
        return {
            "accept_sparse": "csr",
            "dtype": [float, np.float32],
            "ensure_all_finite": is_checked,
        }

    def _schema_for(self, X: Any) -> Schema | None:
        """How the latest fit reads X, or None if X's columns are just its features."""
        if not hasattr(self, "model_"):  # `coef_` may have been assigned
            return None
        schema = self.model_._schema
        is_read_by_name = schema.columns is not None and (is_table(X) or schema.has_factors)
        return schema if is_read_by_name or isinstance(schema, ImputingSchema) else None
