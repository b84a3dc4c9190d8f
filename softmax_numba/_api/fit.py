"""`fit`."""

from __future__ import annotations  # so that help() shows the types by name

from .._inputs.arguments import number
from .._inputs.options import Options, PenaltyFactor
from .._inputs.reading import read_problem
from .._machine.threads import using_threads
from .._model.model import Model
from .._types import ClassWeight, Features, Offset, PerRow, Response
from .fitter import Fitter
from .progress import Progress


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
            name of a column of X. A column that any argument names is not a feature.
        penalty: The penalty's strength: scikit-learn's 1 / C, or 2 / C for a ridge on two
            classes. Zero gives maximum likelihood.
        l1_ratio: 0 for ridge, 1 for lasso, between them for the elastic net.
        grouped: Use each feature's 2-norm across classes in place of |coef|_1, so that a
            feature leaves the model for all classes at once.
        penalty_factor: Multiplies each column's penalty: a sequence, or a dict by column name.
            Zero leaves a column free, and infinity excludes it.
        standardize: Penalise as if each column had variance one. `coef` stays in X's units.
        fit_intercept: Whether each class has an intercept.
        sample_weight: A weight for each row, or the name of a column of X. A weight of 2 equals
            the row twice.
        class_weight: "balanced", or a dict from class to weight.
        offset: A known part of the scores: a (rows, classes) matrix, or a list of names of
            columns of X. The model then needs an offset to predict.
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
    options, penalty = Options.among(locals()), number("penalty", penalty)
    with Progress(progress) as bar, using_threads(options.n_threads):
        problem = read_problem(X, y, sample_weight, class_weight, offset)
        return Fitter(problem, options, bar).fit(penalty, init)
