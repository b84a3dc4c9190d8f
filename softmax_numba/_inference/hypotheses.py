"""Tests that follow the errors: likelihood ratios if those are model-based, or else Wald's."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from .._errors import warn
from .._machine.threads import interruptibly
from .estimate import Estimate

_SINGULAR = 1e-12  # a covariance's least eigenvalue over its greatest, if it is only rounding error


def zero_test(
    estimate: Estimate, terms: list[int], absent: list[int], classes: list[int], baseline: int
) -> pd.Series:
    """That `terms` are zero for `classes`, in the model without the `absent` terms."""
    df = len(terms) * len(classes)
    is_ratio = estimate.tests_by_ratio and len(classes) == len(estimate.classes) - 1
    is_ratio &= len(estimate.theta) - 1 not in terms  # refits keep the intercept

    def statistic(dropped: list[int]) -> float:
        if not dropped:
            return 0.0
        if is_ratio:
            return estimate.likelihood_ratio(tuple(sorted(dropped)))
        return _wald(estimate, dropped, classes, baseline)

    chi2 = float(np.maximum(statistic(terms + absent) - statistic(absent), 0))
    test = {"chi2": chi2, "df": df, "p": chdtrc(df, chi2) if df else 1.0}
    if estimate.df < np.inf:
        # Korn and Graubard's adjustment allows for a covariance estimated from few units.
        spare = max(estimate.df - df + 1, 0)
        F = chi2 / max(df, 1) * spare / estimate.df
        test |= {"p": fdtrc(df, spare, F), "F": F, "df_denominator": spare}
    return pd.Series(test, name="LR" if is_ratio else "Wald")


def _wald(estimate: Estimate, terms: list[int], classes: list[int], baseline: int) -> float:
    # The same hypothesis in orthonormal rows: year, year^2 and year^3 are nearly one row.
    mixes = interruptibly(lambda: np.linalg.qr(estimate.units[terms].T)[0].T)
    values, covariance = estimate.compare(mixes, classes, baseline)
    sizes, axes = interruptibly(lambda: np.linalg.eigh(covariance))
    if sizes[0] > _SINGULAR * sizes[-1]:
        return float(np.sum((values @ axes) ** 2 / sizes))
    warn(f"There are too few clusters to test {len(values)} coefficients together.", UserWarning)
    return np.nan
