"""A scikit-learn estimator over `fit`. Needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ._api.fit import fit
from ._inputs.arguments import flag, number
from ._inputs.labels import choose_classes, read_labels
from ._types import Array

__all__ = ["SoftmaxClassifier"]

_ACCEPTED = {"accept_sparse": ["csr", "csc", "coo"], "dtype": [np.float64, np.float32]}


class SoftmaxClassifier(ClassifierMixin, BaseEstimator):
    """`LogisticRegression`'s model, arguments and attributes, fitted to the optimum.

    `tol` and `n_threads` are those of `softmax_numba.fit`, and `model_` is the `Model` it returned.
    The default `tol` is tighter than `fit`'s, so that probabilities are good to about 1e-6.
    """

    def __init__(
        self,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-12,
        max_iter: int = 1000,
        warm_start: bool = False,
        n_threads: int | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_threads = n_threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        strength = 0.0 if np.inf == self.C else 1 / number("C", self.C, exclusive=True)
        ratio = number("l1_ratio", self.l1_ratio, 1)
        warm_start = flag("warm_start", self.warm_start)
        X, y = validate_data(self, X, y, **_ACCEPTED)
        check_classification_targets(y)
        classes = _weighted_classes(y, sample_weight, self.class_weight)
        if len(classes) == 2:
            # scikit-learn penalises w = coef[1] - coef[0]. Our two rows are -w / 2 and w / 2,
            # which have the same L1 norm as w and half its squared L2 norm.
            strength, ratio = strength * (2 - ratio), ratio / (2 - ratio)
        init = getattr(self, "model_", None) if warm_start else None
        if init and (init.coef.shape[1] != X.shape[1] or not np.array_equal(init.classes, classes)):
            init = None
        self.model_ = model = fit(
            X,
            y,
            penalty=strength,
            l1_ratio=ratio,
            fit_intercept=self.fit_intercept,
            sample_weight=sample_weight,
            class_weight=self.class_weight,
            tol=self.tol,
            max_iter=self.max_iter,
            init=init,
            n_threads=self.n_threads,
        )
        self.classes_, self.n_iter_ = model.classes, np.array([model.n_iter])
        self.coef_, self.intercept_ = model.coef, model.intercept
        if len(classes) == 2:
            self.coef_, self.intercept_ = np.diff(model.coef, axis=0), np.diff(model.intercept)
        return self

    def decision_function(self, X: Any) -> Array:
        X = self._checked(X)
        scores = self.model_.decision_function(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        X = self._checked(X)
        return self.model_.predict(X)

    def predict_proba(self, X: Any) -> Array:
        X = self._checked(X)
        return self.model_.predict_proba(X)

    def predict_log_proba(self, X: Any) -> Array:
        X = self._checked(X)
        return self.model_.predict_log_proba(X)

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_ACCEPTED)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _weighted_classes(y: Array, sample_weight: Any, class_weight: Any) -> Array:
    labels = read_labels(y, sample_weight, len(y))
    return choose_classes(labels.classes, labels.totals(), len(y), class_weight)[0]
