"""Our fits in scikit-learn's terms: its weights, its C, and one row for two classes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight

from ...model import Model
from ..errors import listing
from ..inputs.arguments import Options
from ..inputs.imputation import ImputingSchema
from ..inputs.labels import class_factors, factorise_labels, read_weights
from ..inputs.missing import choose_rows, take_rows
from ..inputs.schema import Schema, read_features
from ..inputs.tables import NO_INDEX
from ..inputs.training import Given, Training
from ..jit.threads import using_threads
from ..results.state import State
from ..types import Array, ClassWeight, Matrix
from .fit import fit, fitter_for
from .progress import Progress

# A class with no weight keeps its place. Its intercept would fall for ever, so it is left out and
# put back below this probability. With no intercepts it is fitted, with this share of every row.
_TRACE = 1e-12


class Request(NamedTuple):
    """What an estimator asks to have fitted. Its coefficients are (rows, features + 1)."""

    X: Any  # a matrix, or a table
    y: Array
    classes: Array
    weights: Array
    alphas: Array  # 1 / C
    l1_ratio: float
    start: Array | None  # coefficients
    # Two classes have one row. A logit's is coef[1] - coef[0], and is penalised as such. Otherwise
    # it is coef[1].
    is_logit: bool
    options: dict[str, Any]  # some of `fit`'s
    quiet_gap: float = 0.0  # see `Fitter`, for this and the next
    needs_proofs: bool = True
    start_schema: Schema | None = None  # what `start`'s features are, if not X's columns


def check_labels(y: Array) -> None:
    """Stand in for `check_classification_targets`, which takes blank text for a class.

    It is also slow, and says nothing of whole numbers or text with two rows or more to a class.
    """
    if y.dtype.kind in "biuU" or pd.api.types.infer_dtype(y, skipna=False) == "string":
        classes, _ = factorise_labels("y", y, len(y))
        if 2 * len(classes) <= len(y):
            return
    check_classification_targets(y)


def without_gaps(X: Any, y: Any) -> tuple[Any, Array | bool]:
    """Return y with a kept row's label in each row that has a gap, and which rows are kept.

    The others are to get a weight of zero. So they are left out, and rows keep their numbers.
    """
    kept, left_out = choose_rows({"X": X, "y": y}, None, None, drops_gaps=True)
    if kept is None:
        return y, True
    rows = np.arange(len(kept) + sum(left_out.values()))
    is_kept = np.isin(rows, kept)
    return take_rows("y", y, np.where(is_kept, rows, kept[0])), is_kept


def class_weights(
    class_weight: ClassWeight, *, classes: Array, y: Array, sample_weight: Array | None = None
) -> Array:
    """Stand in for `compute_class_weight`, which divides by zero if a class has no weight."""
    if isinstance(class_weight, Mapping):
        # A fold may lack a class; but a class without a key as well suggests a misspelling.
        unknown = class_weight.keys() - classes
        if unknown and set(classes) - class_weight.keys():
            raise ValueError(
                f"class_weight names {listing(unknown)}, but y's classes are {listing(classes)}. "
                "If a fold may lack a class, give every class a weight."
            )
        class_weight = {label: class_weight.get(label, 1) for label in classes}
    totals = np.bincount(np.searchsorted(classes, y), sample_weight, len(classes))
    return class_factors(classes, totals, class_weight)


def row_weights(
    X: Matrix,
    y: Array,
    sample_weight: ArrayLike | None,
    class_weight: ClassWeight | None,
    is_kept: Array | bool = True,
) -> Array:
    """Return each row's weight, times its class's. A row that is not kept weighs nothing."""
    if sample_weight is not None:
        sample_weight = _check_sample_weight(sample_weight, X, dtype=float)
    weights = read_weights(sample_weight, len(y)) * is_kept
    if class_weight is None:
        return weights
    classes, labels = np.unique(y, return_inverse=True)
    factors = class_weights(class_weight, classes=classes, y=y, sample_weight=weights)
    return weights * factors[labels]


def fit_models(request: Request) -> tuple[list[Model], Array]:
    """Return a model for each alpha, and a stack of their coefficients."""
    classes = request.classes
    K = len(classes)
    labels = np.searchsorted(classes, request.y)
    is_absent = (np.bincount(labels, request.weights, K) == 0) & request.weights.any()
    has_intercept = request.options["fit_intercept"]
    if is_absent.any() and not has_intercept:
        shares = (labels[:, None] == np.arange(K)).astype(float) + _TRACE * is_absent
        request = request._replace(y=pd.DataFrame(shares, columns=classes).rename_axis(NO_INDEX))

    if has_intercept and K > 1 and is_absent.sum() == K - 1:  # one class fits perfectly
        schema, _ = read_features(request.X, keeps_gaps=True)
        if request.options.get("missing") == "impute":
            schema = ImputingSchema.around(schema, np.zeros(schema.n_features), np.arange(0))
        theta = np.zeros((schema.n_features + 1, 1))
        state = State(theta, classes, schema, objective=0, converged=True, n_iter=0, gap=0)
        models = [Model(state)] * len(request.alphas)
    else:
        models = _along_a_path(request)
    models = [_with_every_class(model, classes, is_absent) for model in models]

    coefs = np.array([model._state.full_theta().T for model in models])
    if K == 2:
        coefs = np.diff(coefs, axis=1) / (1 if request.is_logit else 2)
    return models, coefs


def _along_a_path(request: Request) -> list[Model]:
    """Fit from the strongest penalty to the weakest, and return the models in the order asked."""
    # A logit w is two rows, -w / 2 and w / 2, with w's L1 norm and half its squared L2 norm.
    scale = 2 - request.l1_ratio if request.is_logit else 1
    arguments = (fit.__kwdefaults__ or {}) | request.options
    arguments |= {"X": request.X, "y": request.y}
    if (request.weights != 1).any():  # otherwise there is no need to check them again
        arguments["sample_weight"] = request.weights
    arguments["l1_ratio"] = request.l1_ratio / scale
    options = Options.among(arguments)
    order = np.argsort(-request.alphas)
    with Progress(arguments["progress"], len(order)) as bar, using_threads(options.n_threads):
        fitter = fitter_for(Training(Given.among(arguments)), options, bar)
        fitter.quiet_gap = request.quiet_gap
        fitter.needs_proofs = request.needs_proofs
        fitter.offers_standardize = "standardize" in request.options
        models = list(fitter.path(scale * request.alphas[order], _first_model(request)))
    return [models[i] for i in np.argsort(order)]


def _first_model(request: Request) -> Model | None:
    """Return the coefficients to start from as a model, if there are any of the right shape."""
    rows = request.start
    K = len(request.classes)
    schema = request.start_schema or Schema(request.X.shape[1])
    n_columns = schema.n_plain_features if schema.columns is None else len(schema.columns)
    if rows is None or n_columns != request.X.shape[1]:
        return None
    if rows.shape != (1 if K == 2 else K, schema.n_features + 1):
        return None
    if K == 2:
        rows = np.vstack([-rows, rows]) / (2 if request.is_logit else 1)
    theta = rows.T.astype(float)
    state = State(theta, request.classes, schema, objective=np.nan, converged=False, n_iter=0)
    return Model(state)


def _with_every_class(model: Model, classes: Array, is_absent: Array) -> Model:
    fitted = model._state.theta
    if fitted.shape[1] == len(classes):
        return model
    theta = np.repeat(fitted.mean(axis=1, keepdims=True), len(classes), axis=1)
    theta[-1] += np.log(_TRACE)  # the mean score is never above the largest
    theta[:, ~is_absent] = fitted
    return Model(model._state._replace(theta=theta, classes=classes))
