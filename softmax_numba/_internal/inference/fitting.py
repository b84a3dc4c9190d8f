"""From a study to its `Estimate`: refuse what cannot be estimated, fit, and find the covariance."""

import numpy as np

from ..machine.threads import interruptibly
from ..solver.driver import Outcome
from ..solver.minimise import Report
from ..solver.objective import Objective
from ..solver.separation import find_separating_columns
from ..types import Array
from .collinearity import condition_or_refuse
from .covariance import independent_meat, invert, sampled_meat
from .estimate import Errors, Estimate
from .estimated_columns import choose_columns
from .firth import FirthObjective
from .hypotheses import likelihood_ratio
from .maximum import maximise, separation_of
from .sampling import Sampling
from .separation_message import separation_error
from .study import Study

_NEARLY_SEPARATED = "The classes are so nearly separated that rounding error hides the errors."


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
    covariance = inverse if is_model_based else _sandwich(working, theta, inverse, study.sampling)

    estimate = Estimate(
        classes=problem.classes,
        columns=columns,
        data=loss.data,
        table=study.table,
        spare_columns=study.spare_columns,
        given_rows=study.given_rows,
        left_out=study.left_out,
        sampling=study.sampling,
        total_weight=problem.summary.weight,
        has_offset=study.has_offset,
        has_frequencies=study.has_frequencies,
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


def _sandwich(loss: Objective, theta: Array, inverse: Array, sampling: Sampling | None) -> Array:
    """Return H^-1 meat H^-1."""
    if sampling is None:
        meat = loss.data.total(independent_meat, loss.basis, theta)
    else:
        meat = loss.data.total(sampled_meat, loss.basis, theta, sampling)
    bread = inverse.reshape(theta.size, -1)
    return interruptibly(lambda: bread @ meat @ bread).reshape(inverse.shape)


def _null_loglik(loss: Objective, has_offset: bool) -> float:
    """Return the log-likelihood with the intercepts, and any offset, alone."""
    if has_offset:
        intercepts_only = loss.restricted(np.array([loss.shape[0] - 1]))
        return -maximise(intercepts_only, intercepts_only.start()).value
    counts = loss.summary.class_weights
    return float(counts @ np.log(counts / counts.sum()))
