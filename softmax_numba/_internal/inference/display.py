"""A result as text."""

from typing import Any

import pandas as pd

from .estimate import Estimate
from .selection import describe_counts

_LIKELIHOOD = "Log-likelihood {loglik:.8g}   Null {loglik_null:.8g}   McFadden's R2 {pseudo_r2:.4f}"
_FREQUENCIES = "Weights were read as counts of observations. For a survey's, use sampling_weight."


def describe(
    estimate: Estimate, figures: dict[str, Any], test: pd.Series, table: pd.DataFrame
) -> str:
    """`figures` are the result's attributes."""
    method = "Firth's method" if estimate.firth else "maximum likelihood"
    sampling = estimate.sampling
    counts = f"Observations {figures['n_obs']:,.10g}"
    if sampling:
        counts += f"   Clusters {sampling.n_units:,}"
    lines = [
        f"Multinomial logit by {method}, {estimate.errors} standard errors",
        f"{counts}   Baseline class: {_clip(figures['baseline'], 40)}",
        _LIKELIHOOD.format_map(figures),
        f"AIC {figures['aic']:.8g}   BIC {figures['bic']:.8g}   {_overall(test, estimate.df)}",
    ]
    if sampling and estimate.is_survey:
        lines[2:] = [f"Strata {sampling.n_strata:,}   {_overall(test, estimate.df)}"]
    if estimate.has_frequencies:
        lines.insert(2, _FREQUENCIES)
    if estimate.left_out:
        lines.insert(2, f"Rows left out: {describe_counts(estimate.left_out)}")
    titles = ("coef", "se", "t" if "F" in test else "z", "p", "95% lower", "95% upper")
    for label, rows in table.loc[:, :"upper"].groupby(level="class", sort=False):
        lines += ["", f"{_clip(label, 32):32}" + "".join(f"{title:>11}" for title in titles)]
        for (_, term), *values in rows.itertuples():
            lines.append(f"  {_clip(term, 30):30}" + "".join(f" {value:10.4g}" for value in values))
    return "\n".join(lines)


def _overall(test: pd.Series, df: float) -> str:
    if "F" not in test:
        return f"{test.name} chi2({test.df:.0f}) {test.chi2:.6g}, p = {test.p:.3g}"
    wald = f"Wald F({test.df:.0f}, {test.df_denominator:.0f}) {test.F:.6g}, p = {test.p:.3g}"
    return f"Degrees of freedom {df:,}   {wald}"


def _clip(value: object, width: int) -> str:
    """Shorten in the middle, because names often differ only at their ends."""
    text, half = " ".join(str(value).split()), (width - 3) // 2
    return text if len(text) <= width else f"{text[:half]}...{text[-half:]}"
