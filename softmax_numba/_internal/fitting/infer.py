"""`infer`."""

from __future__ import annotations  # so that help() shows the names of types

from collections.abc import Hashable
from typing import Literal

import softmax_numba

from ..inputs.arguments import choice, flag, integer
from ..jit.threads import setting_up, using_threads
from ..types import Features, Names, Offset, PerRow, Response
from .progress import Progress


def infer(
    X: Features,
    y: Response,
    *,
    formula: str | None = None,
    baseline: Hashable | None = None,
    sample_weight: PerRow | None = None,
    sampling_weight: PerRow | None = None,
    cov: Literal["model", "robust"] = "model",
    cluster: PerRow | None = None,
    strata: PerRow | None = None,
    subset: PerRow | None = None,
    missing: Literal["error", "drop"] = "error",
    firth: bool = False,
    offset: Offset | None = None,
    feature_names: Names | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> softmax_numba.Inference:
    """Fit the unpenalised model, with an intercept, and give standard errors and tests.

    Any argument with a value for each row may instead name a column of X.

    Args:
        X: An array, a sparse matrix, or a pandas, Polars, Arrow or Dask table. Text and
            categorical columns are factors, whose first level is the reference.
        y: A label for each row, or a (rows, classes) matrix of counts or shares.
        formula: Terms made from X's columns, such as "sex * education + bs(age, df=4)". It is
            run as code, and needs the `formula` extra. By default, each column is a term.
        baseline: The class that the others are compared with. By default, the first.
        sample_weight: Frequencies: a weight of 2 is two observations.
        sampling_weight: A survey's weights, on any scale. With these or `strata`, errors and
            degrees of freedom follow the design.
        cov: "model" for the inverse information, or "robust" for the HC0 sandwich, in which a
            row of shares is one observation and a row of whole counts is several.
        cluster: A label for each row: the errors are then cluster-robust, whatever `cov` is, on
            one degree of freedom fewer than the clusters. In a survey, the primary sampling unit.
        strata: A survey's stratum for each row.
        subset: True for each row to analyse. The others, like rows of weight zero, may hold
            anything, and count only as part of a survey's design.
        missing: With "drop", rows with a gap in a column that the model uses are left out in
            the same way. Blank text is a gap. A gap in a weight, cluster or stratum is always an
            error. There is no "impute", because the errors would be too small.
        firth: Use Firth's bias-reduced estimates, which are finite even under separation.
        offset: A known part of the scores, as in `fit`.
        feature_names: A name for each column of an array or a sparse matrix.
        n_threads: The most threads to use, here and in the result's methods.
        progress: Force a progress bar on or off, here and for profile limits. By default it
            appears after two seconds, on a terminal or in a notebook.

    Raises:
        SeparationError: No maximum-likelihood estimate exists.
        ValueError: Columns are collinear, or there are too many parameters.
    """
    with setting_up:  # these load pandas and much of SciPy
        from ...inference import Inference
        from ..inference.coefficients import class_position
        from ..inference.fit_study import fit_study
        from ..inference.study import RowArguments, read_study

    robust = choice("cov", cov, "model", "robust") == "robust"
    firth = flag("firth", firth)
    drops_gaps = _drops_gaps(missing)
    n_threads = None if n_threads is None else integer("n_threads", n_threads, 1)
    arguments = RowArguments(
        y=y,
        sample_weight=sample_weight,
        offset=offset,
        subset=subset,
        sampling_weight=sampling_weight,
        cluster=cluster,
        strata=strata,
    )
    with Progress(progress) as bar, using_threads(n_threads):
        study = read_study(X, arguments, formula, feature_names, drops_gaps)
        classes = study.problem.classes
        position = 0 if baseline is None else class_position("baseline", baseline, classes)
        estimate = fit_study(study, robust, firth, bar.iteration)
        return Inference(estimate, position, n_threads, progress)


def _drops_gaps(missing: object) -> bool:
    if isinstance(missing, str) and missing == "impute":
        raise ValueError(
            "infer does not take missing='impute': a filled-in value would count as if it had been "
            "observed, so the standard errors would be too small. Pass missing='drop', or impute "
            "several times and pool the results. To predict, use fit."
        )
    return choice("missing", missing, "error", "drop") == "drop"
