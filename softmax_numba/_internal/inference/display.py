"""A result as text."""

import textwrap
from typing import Any

import pandas as pd

from ..inputs.missing import describe_counts
from .estimate import Estimate

_FREQUENCIES = "Weights were read as counts of observations. For a survey's, use sampling_weight."
_SHARES = "A row of y that has fractions was read as the outcome of one observation."
_SEPARATED = (
    "Separation: the classes are separated, and only Firth's penalty keeps the estimates finite."
)
_PROFILE = 'These are Wald limits. In a small sample, table(limits="profile") gives better ones.'
_LINE_WIDTH = 100
_LABEL_WIDTH = 32
_NUMBER_WIDTH = 11


def printout(result: Any, estimate: Estimate, overall: pd.Series) -> str:
    """`result` is the `Inference` of this estimate, and `overall` its test of all terms."""
    table = result.table().loc[:, :"upper"]
    lines = _heading(result, estimate) + _notes(estimate, table)
    lines += _fit_lines(result, estimate, overall)
    statistic = "t" if "F" in overall else "z"
    titles = ("coef", "se", statistic, "p", "95% lower", "95% upper")
    for label, rows in table.groupby(level="class", sort=False):
        lines.append("")
        lines.append(_table_line(clip(label, _LABEL_WIDTH), titles))
        for (_, term), *values in rows.itertuples():
            indented = "  " + clip(term, _LABEL_WIDTH - 2)
            lines.append(_table_line(indented, [f" {value:.4g}" for value in values]))
    return "\n".join(lines)


def _heading(result: Any, estimate: Estimate) -> list[str]:
    model = "Logit" if len(estimate.classes) == 2 else "Multinomial logit"
    method = "Firth's method" if estimate.firth else "maximum likelihood"
    counts = f"Observations {result.n_obs:,.10g}"
    if estimate.sampling:
        counts += f"   Clusters {estimate.sampling.n_units:,}"
    return [
        f"{model} by {method}, {estimate.errors} standard errors",
        f"{counts}   Baseline class: {clip(result.baseline, 40)}",
    ]


def _notes(estimate: Estimate, table: pd.DataFrame) -> list[str]:
    notes = []
    if estimate.left_out:
        notes.append(f"Rows left out: {describe_counts(estimate.left_out)}")
    if estimate.has_frequencies:
        notes.append(_FREQUENCIES)
    if estimate.shares:
        notes.append(_SHARES)
    if estimate.is_separated:
        notes.append(_SEPARATED)
    if estimate.firth and estimate.is_model_based:
        notes.append(_PROFILE)
    if estimate.blind_spots and table["se"].isna().any():
        notes += textwrap.wrap(estimate.blind_spots.reason, _LINE_WIDTH)
    return notes


def _fit_lines(result: Any, estimate: Estimate, overall: pd.Series) -> list[str]:
    test = _describe_test(overall, estimate.df)
    if estimate.sampling and estimate.is_survey:  # a design has no likelihood
        return [f"Strata {estimate.sampling.n_strata:,}   {test}"]
    return [
        f"Log-likelihood {result.loglik:.8g}   Null {result.loglik_null:.8g}   "
        f"McFadden's R2 {result.pseudo_r2:.4f}",
        f"AIC {result.aic:.8g}   BIC {result.bic:.8g}   {test}",
    ]


def _describe_test(test: pd.Series, df: float) -> str:
    if "F" not in test:
        return f"{test.name} chi2({test.df:.0f}) {test.chi2:.6g}, p = {test.p:.3g}"
    wald = f"Wald F({test.df:.0f}, {test.df_denominator:.0f}) {test.F:.6g}, p = {test.p:.3g}"
    return f"Degrees of freedom {df:,}   {wald}"


def _table_line(label: str, cells: Any) -> str:
    return label.ljust(_LABEL_WIDTH) + "".join(cell.rjust(_NUMBER_WIDTH) for cell in cells)


def clip(value: object, width: int) -> str:
    """Shorten in the middle, because names often differ only at their ends."""
    text = " ".join(str(value).split())
    half = (width - 3) // 2
    return text if len(text) <= width else f"{text[:half]}...{text[-half:]}"
