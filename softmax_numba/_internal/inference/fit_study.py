"""From a study to its `Estimate`: refuse what cannot be estimated, fit, and find the covariance."""

import numpy as np

from ..errors import warn
from ..jit.threads import interruptibly
from ..solver.loop import Report
from ..solver.objective import Objective
from ..solver.routes import Outcome
from ..solver.separation import find_separating_columns
from ..types import Array
from .estimate import Errors, Estimate
from .estimated_columns import choose_columns
from .firth import FirthObjective, added_meat
from .hypotheses import likelihood_ratio
from .likelihood import maximise, separation_of
from .refusals.collinear import condition_or_refuse
from .refusals.separated import separation_error
from .study import Study
from .variance.blind_spots import find_blind_spots
from .variance.covariance import independent_meat, invert, sampled_meat
from .variance.sampling_design import Sampling
from .variance.shares import ONE_A_ROW, Shares, read_shares

_NEARLY_SEPARATED = "The classes are so nearly separated that rounding error hides the errors."
_SMALL_PART = 0.2  # Firth adds half an observation to a cell, which is more than this of two


def fit_study(study: Study, robust: bool, firth: bool, report: Report) -> Estimate:
    problem = study.problem

    # 1. Choose the columns. This copies them, so a change to the user's X cannot reach the result.
    columns = choose_columns(problem)
    with_all_levels = Objective.unpenalised(problem.data, problem.summary, True)
    loss = with_all_levels.restricted(np.append(columns.sources, problem.schema.n_features))
    conditioned = condition_or_refuse(loss, columns, study.table)
    working = conditioned.loss

    # 2. Fit. One column can show separation before that, and it may be a reference level's.
    by_one_column = find_separating_columns(with_all_levels)
    if by_one_column and not firth:
        finding = by_one_column.describe(problem.classes, problem.schema.feature_names)
        raise separation_error(finding, study, columns, loss)
    outcome = _fit(working, firth, report)
    if outcome.separation:
        finding = outcome.separation.describe(problem.classes, columns.names)
        raise separation_error(finding, study, columns, loss)

    # 3. Invert the information.
    try:
        inverse = invert(working.hessian(outcome.theta)).matrix
    except np.linalg.LinAlgError as error:
        raise separation_error(_NEARLY_SEPARATED, study, columns, loss) from error
    point = working.evaluate(outcome.theta)
    theta = outcome.theta
    if not firth:  # a Newton step that is already paid for doubles the digits
        theta = theta - np.einsum("kjcl,lc->jk", inverse, point.gradient)

    # 4. Make the covariance follow the way that the rows were drawn.
    errors = _kind_of_errors(study.sampling, robust)
    is_model_based = errors == "model-based"
    shares = None if is_model_based else _shares_of(study)
    covariance = inverse
    if not is_model_based:
        meat = _meat(working, theta, study.sampling, shares)
        if firth:
            meat = _with_firths_counts(meat, working, theta, inverse, study.sampling, shares)
        bread = inverse.reshape(theta.size, -1)
        covariance = interruptibly(lambda: bread @ meat @ bread).reshape(inverse.shape)

    estimate = Estimate(
        classes=problem.classes,
        columns=columns,
        data=loss.data,
        table=study.table,
        spare_columns=study.spare_columns,
        given_rows=study.given_rows,
        left_out=study.left_out,
        sampling=study.sampling,
        shares=shares,
        total_weight=problem.summary.weight,
        has_offset=study.has_offset,
        has_frequencies=study.sample_weight is not None,
        basis=loss.basis,
        mixing=conditioned.mixing,
        firth=firth,
        is_separated=firth and (by_one_column or separation_of(working)) is not None,
        theta=theta,
        least_objective=outcome.value,
        converged=outcome.converged,
        n_iter=outcome.n_iter,
        gap=outcome.gap,
        loglik=-point.value,
        loglik_null=_null_loglik(loss, study.has_offset),
        covariance=covariance,
        errors=errors,
        df=study.sampling.df if study.sampling else np.inf,
        tests_by_ratio=is_model_based,
        likelihood_ratios={},
    )
    vars(estimate).update(loss=loss, conditioned=conditioned)  # so that they are not found again
    if units := study.sampling or shares:  # the Hessian at the fit's own theta is still at hand
        vars(estimate)["blind_spots"] = find_blind_spots(working, outcome.theta, covariance, units)
    if estimate.tests_by_ratio:  # the overall test is found now, so that printing starts no fit
        likelihood_ratio(estimate, tuple(range(len(theta) - 1)))
    return estimate


def _fit(loss: Objective, firth: bool, report: Report) -> Outcome:
    objective = FirthObjective.of(loss, loss, np.eye(loss.shape[0])) if firth else loss
    return maximise(objective, loss.start(), report)


def _kind_of_errors(sampling: Sampling | None, robust: bool) -> Errors:
    if sampling is not None:
        return "cluster-robust" if sampling.strata is None else "design-based"
    return "robust (HC0)" if robust else "model-based"


def _shares_of(study: Study) -> Shares | None:
    """Return how a sandwich reads y's fractions, if it has any."""
    is_survey = study.sampling is not None and study.sampling.strata is not None
    if is_survey or not study.problem.summary.has_soft_labels:  # a survey has one respondent a row
        return None
    shares = read_shares(study.problem.data, study.sample_weight)
    if shares and study.sample_weight is not None and study.sampling is None:
        warn(
            "y's shares times sample_weight are not whole counts, so a row was read as that many "
            "observations with the same shares. If the weights are the rows' sizes, the errors are "
            "far too small: pass them as sampling_weight."
        )
    return shares


def _meat(loss: Objective, theta: Array, sampling: Sampling | None, shares: Shares | None) -> Array:
    if sampling is None:
        return loss.data.total(independent_meat, loss.basis, theta, shares)
    return loss.data.total(sampled_meat, loss.basis, theta, sampling)


def _with_firths_counts(
    meat: Array,
    loss: Objective,
    theta: Array,
    inverse: Array,
    sampling: Sampling | None,
    shares: Shares | None,
) -> Array:
    """Add the meat of the counts that Firth's penalty adds, if any estimate leans on them.

    One does under separation, and so does that of a rare class among rows of small weight.
    """
    if sampling is not None and sampling.strata is not None:
        shares = ONE_A_ROW
    unclustered = meat if sampling is None else _meat(loss, theta, None, shares)
    added = loss.data.total(added_meat, loss.basis, theta, inverse, shares)
    free = slice(len(theta), None)  # the first class's entries follow from the others'
    margin = (_SMALL_PART * unclustered - added)[free, free]
    if interruptibly(lambda: np.linalg.eigvalsh(margin))[0] > 0:
        return meat
    # They are in no cluster, so they take the rows' mean design effect.
    clustered_trace = inverse.ravel() @ meat.ravel()  # of H^-1 meat
    unclustered_trace = inverse.ravel() @ unclustered.ravel()
    design_effect = clustered_trace / unclustered_trace if unclustered_trace > 0 else 1
    return meat + max(design_effect, 1) * added


def _null_loglik(loss: Objective, has_offset: bool) -> float:
    """Return the log-likelihood with the intercepts, and any offset, alone."""
    if has_offset:
        intercepts_only = loss.restricted(np.array([loss.shape[0] - 1]))
        return -maximise(intercepts_only, intercepts_only.start()).value
    counts = loss.summary.class_weights
    return float(counts @ np.log(counts / counts.sum()))
