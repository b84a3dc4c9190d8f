"""Tests that some coefficients are all zero: by a likelihood ratio, or by Wald's statistic.

A term's position is among the estimated columns, where the intercept is last.
"""

from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from ..errors import SeparationError, warn
from ..jit.threads import interruptibly
from ..types import Array
from .coefficients import Coefficients, as_list, class_position, find_name
from .estimate import Estimate
from .firth import FirthObjective
from .likelihood import condition, maximise

_SINGULAR = 1e-12  # a covariance's least eigenvalue over its greatest, if it is only rounding error


class Hypothesis(NamedTuple):
    """That some terms' coefficients are zero for some classes against the baseline."""

    positions: list[int]
    classes: list[int]
    baseline: int
    absent: Collection[int] = ()  # it is tested in the model that lacks these positions

    @property
    def df(self) -> int:
        return len(self.positions) * len(self.classes)


def all_terms(coefficients: Coefficients) -> Hypothesis:
    """Return the hypothesis that only the intercepts are needed."""
    positions = list(range(len(coefficients.names) - 1))
    return Hypothesis(positions, coefficients.other_classes, coefficients.baseline)


def named_terms(coefficients: Coefficients, terms: Any, classes: Any) -> Hypothesis:
    """Return the hypothesis that the arguments of `Inference.test` describe."""
    known = _testable_names(coefficients)
    positions = {j for name in as_list(terms) for j in known[find_name(name, known)]}
    chosen = set(coefficients.other_classes)
    if classes is not None:
        labels = coefficients.estimate.classes
        chosen &= {class_position("class", label, labels) for label in as_list(classes)}
    if not positions or not chosen:
        raise ValueError("test needs a term, and a class other than the baseline.")
    return Hypothesis(sorted(positions), sorted(chosen), coefficients.baseline)


def _testable_names(coefficients: Coefficients) -> dict[str, list[int]]:
    """Return the positions that each name stands for.

    A term's name overrides a coefficient's, and both override a variable's, which stands for every
    term that holds it.
    """
    estimate = coefficients.estimate
    known = {name: [position] for name, position in coefficients.positions.items()}
    known |= {term.name: term.positions for term in estimate.columns.terms}
    if estimate.table is not None:
        schema, table = estimate.formula()
        for variable in table:
            known.setdefault(str(variable), schema.positions_of(variable))
    return known


def table_of_terms(coefficients: Coefficients) -> pd.DataFrame:
    """Test each term in the model without the interactions that contain it."""
    terms = coefficients.estimate.columns.terms
    tests = []
    for term in terms:
        above = [j for other in terms if other.contains(term) for j in other.positions]
        hypothesis = all_terms(coefficients)._replace(positions=term.positions, absent=above)
        tests.append(run_test(coefficients.estimate, hypothesis))
    index = pd.Index([term.name for term in terms], name="term")
    columns = tests[0].index.rename(tests[0].name) if tests else ["chi2", "df", "p"]
    return pd.DataFrame([list(test) for test in tests], index, columns).astype({"df": int})


def run_test(estimate: Estimate, hypothesis: Hypothesis, only_wald: bool = False) -> pd.Series:
    """Return chi2, df and p, named "LR" or "Wald". Clusters and designs add F."""
    intercept = len(estimate.theta) - 1
    can_refit = (
        len(hypothesis.classes) == len(estimate.classes) - 1
        and intercept not in hypothesis.positions
    )
    is_ratio = estimate.tests_by_ratio and can_refit and not only_wald
    if is_ratio:
        statistic = partial(likelihood_ratio, estimate)
    else:
        statistic = partial(_wald_statistic, estimate, hypothesis)
    # Among nested models, the statistic of one step is that of both, less that of the other.
    without_both = statistic(tuple(sorted([*hypothesis.positions, *hypothesis.absent])))
    without_absent = statistic(tuple(sorted(hypothesis.absent)))
    chi2 = float(np.maximum(without_both - without_absent, 0))

    df = hypothesis.df
    test = {"chi2": chi2, "df": df, "p": chdtrc(df, chi2) if df else 1.0}
    if estimate.df < np.inf:
        # A covariance from few units inflates chi2. With D of their degrees of freedom,
        # chi2 (D - df + 1) / (df D) follows F on df and D - df + 1.
        denominator = max(estimate.df - df + 1, 0)
        F = chi2 / max(df, 1) * denominator / estimate.df
        p = fdtrc(df, denominator, F) if df else 1.0
        test |= {"p": p, "F": F, "df_denominator": denominator}
    return pd.Series(test, name="LR" if is_ratio else "Wald")


def _wald_statistic(estimate: Estimate, hypothesis: Hypothesis, dropped: tuple[int, ...]) -> float:
    """Return b^T V^-1 b for the coefficients b of these terms."""
    if not dropped:
        return 0.0
    # The same hypothesis in orthonormal rows: year, year^2 and year^3 are nearly one row.
    mixes = interruptibly(lambda: np.linalg.qr(estimate.units[list(dropped)].T)[0].T)
    values, covariance = estimate.against_baseline(mixes, hypothesis.classes, hypothesis.baseline)
    variances, axes = interruptibly(lambda: np.linalg.eigh(covariance))
    blind = estimate.blind_spots
    if blind and (blind.are_in_span(mixes) or variances[-1] < blind.least_variance):
        warn(blind.reason)
    elif variances[0] <= _SINGULAR * variances[-1]:
        warn(f"There are too few clusters to test {len(values)} coefficients together.")
    else:
        return float(np.sum((values @ axes) ** 2 / variances))
    return np.nan


def likelihood_ratio(estimate: Estimate, dropped: tuple[int, ...]) -> float:
    """Return twice the fall in log-likelihood when these terms are held at zero."""
    if not dropped:
        return 0.0
    if dropped not in estimate.likelihood_ratios:
        kept = np.delete(np.arange(len(estimate.theta)), list(dropped))
        estimate.likelihood_ratios[dropped] = max(0.0, 2 * _fall_in_loglik(estimate, kept))
    return estimate.likelihood_ratios[dropped]


def _fall_in_loglik(estimate: Estimate, kept: Array) -> float:
    """Fit the model with only the kept terms. With Firth's method, the fall is in his objective."""
    if len(kept) == 1 and not estimate.firth:
        return estimate.loglik - estimate.loglik_null
    smaller, mixing = condition(estimate.loss.restricted(kept))
    if estimate.firth:
        whole = estimate.conditioned
        embedding = np.linalg.inv(whole.mixing)[:, kept] @ mixing
        smaller = FirthObjective.of(smaller, whole.loss, embedding)
    near_whole_fit = np.linalg.solve(mixing, estimate.mixing[kept] @ estimate.theta)
    start = min(smaller.start(), near_whole_fit, key=lambda theta: smaller.evaluate(theta).value)
    outcome = maximise(smaller, start)
    if outcome.separation:  # which the whole model escaped only by rounding
        names = [estimate.columns.names[j] for j in kept[:-1]]
        finding = outcome.separation.describe(estimate.classes, names)
        raise SeparationError(f"{finding} Use firth=True.")
    return outcome.value - estimate.least_objective
