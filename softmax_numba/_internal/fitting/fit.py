"""`fit`, whose docstring also describes the arguments that its siblings share."""

from __future__ import annotations  # so that help() shows the types by name

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ...model import Model
from ..inputs.arguments import Options, PenaltyFactor, number
from ..inputs.training import Given, Missing, Training
from ..jit.threads import using_threads
from ..types import ClassWeight, Features, Names, Offset, PerRow, Response
from .fitter import Fitter
from .progress import Progress

Function = TypeVar("Function", bound=Callable[..., object])

# One argument's entry in a docstring, with its further lines; and within that, its name.
_ARGUMENT = re.compile(r"^(    (\w+): .*(?:\n        .*)*)", re.MULTILINE)


def fit(
    X: Features,
    y: Response,
    *,
    penalty: float = 1.0,
    l1_ratio: float = 0.0,
    grouped: bool = False,
    penalty_factor: PenaltyFactor | None = None,
    standardize: bool = False,
    fit_intercept: bool = True,
    sample_weight: PerRow | None = None,
    class_weight: ClassWeight | None = None,
    offset: Offset | None = None,
    missing: Missing = "error",
    feature_names: Names | None = None,
    tol: float = 1e-8,
    max_iter: int = 1000,
    init: Model | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Model:
    """Fit a softmax regression. With the intercept free, this minimises

        sum_i w_i * loss_i + penalty * ((1 - l1_ratio) / 2 * |coef|_2^2 + l1_ratio * |coef|_1)

    Args:
        X: An array, a SciPy sparse matrix, a pandas, Polars or Arrow table (text and categorical
            columns become one feature a level), or a Dask array or DataFrame.
        y: A label for each row, or a (rows, classes) matrix of probabilities or counts, or the
            name of a column of X, or a list of the names of its columns of counts. A column that
            any argument names is not a feature.
        penalty: The penalty's strength: scikit-learn's 1 / C, or 2 / C for a ridge on two
            classes. Zero gives maximum likelihood.
        l1_ratio: 0 for ridge, 1 for lasso, between them for the elastic net.
        grouped: Use each feature's 2-norm across classes in place of |coef|_1, so that a
            feature leaves the model for all classes at once.
        penalty_factor: Multiplies each column's penalty: a sequence, or a dict by column name.
            Zero leaves a column free, and infinity excludes it.
        standardize: Penalise as if each numeric or boolean column had variance one. Otherwise the
            penalty, and so the predictions, depend on the columns' units. A factor's levels and
            gap terms are not scaled, and `coef` stays in X's units.
        fit_intercept: Whether each class has an intercept.
        sample_weight: A weight for each row, or the name of a column of X. A weight of 2 equals
            the row twice.
        class_weight: "balanced", or a dict from class to weight.
        offset: A known part of the scores: a (rows, classes) matrix, or a list of names of
            columns of X. For two classes it may be one value a row, or one column's name: the
            second class's log-odds. The model then needs an offset to predict.
        missing: What to do about gaps. "error" lists them. "drop" leaves out each row with a gap in
            X, y or the offset. "impute" fills a number with its column's weighted mean and adds a
            0/1 term, `column[missing]`, which is also a factor's level for a gap. That model then
            predicts on rows with gaps.
        feature_names: A name for each column of an array or a sparse matrix.
        tol: The fit ends once (objective - optimum) / objective is proven to be within 100 x tol,
            or at rounding level (about 1e-12) if that is more. See `Model.gap`.
        max_iter: The most steps to take.
        init: A model to start from.
        n_threads: The most threads to use. By default, all that Numba has.
        progress: Force a progress bar on or off. By default it appears after two seconds,
            on a terminal or in a notebook.

    Warns:
        ConvergenceWarning: The fit stopped short of the optimum.
        SeparationWarning: Unpenalised columns separate the classes, so there is no optimum.
    """
    options = Options.among(locals())
    given = Given.among(locals())
    penalty = number("penalty", penalty)
    with Progress(progress) as bar, using_threads(options.n_threads):
        fitter = fitter_for(Training(given), options, bar)
        return next(fitter.path(np.array([penalty]), init))


def fitter_for(training: Training, options: Options, progress: Progress) -> Fitter:
    """Making a fitter is the first pass over X, which finds any value that is not finite."""
    with training.restating_errors():
        return Fitter(training.problem, options, progress)


def completed_from(source: Callable[..., object]) -> Callable[[Function], Function]:
    """Give a docstring the arguments that it leaves out, and the warnings, from `source`'s."""

    def complete(function: Function) -> Function:
        if not function.__doc__:  # python -OO drops it
            return function
        shared = inspect.getdoc(source) or ""
        own = inspect.getdoc(function) or ""
        # Where both describe an argument, the function's own text comes later and wins.
        texts = {name: text for text, name in _ARGUMENT.findall(f"{shared}\n{own}")}
        arguments = "\n".join(texts[name] for name in inspect.signature(function).parameters)
        summary = own.partition("Args:")[0]
        warnings = shared.partition("Warns:")[2]
        function.__doc__ = f"{summary}Args:\n{arguments}\n\nWarns:{warnings}"
        return function

    return complete
