"""What `infer` returns."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri

from .._data.batches import batches
from .._inputs.arguments import number
from .._inputs.arrays import require_finite
from .._machine.threads import using_threads
from .._model.model import term_names
from .._types import Array
from .effects import probability_limits, sum_effects
from .estimate import Estimate


class LikelihoodRatio(NamedTuple):
    chi2: float
    df: int
    p: float


class Interval(NamedTuple):
    lower: Array
    upper: Array


class Inference:
    """Estimates of each class's log-odds against the baseline, with their uncertainty.

    Attributes:
        model: An ordinary `Model`.
        baseline: The class that the others are compared with.
        n_obs: The number of observations: the sum of the weights.
        loglik: The log-likelihood at the estimates.
        loglik_null: The log-likelihood with intercepts alone.
        aic, bic: Akaike's and Schwarz's criteria.
        pseudo_r2: McFadden's R2.
    """

    def __init__(self, estimate: Estimate, baseline: int) -> None:
        self._estimate, self._baseline = estimate, baseline
        (d, K), counts = estimate.theta.shape, estimate.loss.summary.class_weights
        self.model = estimate.model(baseline)
        self.baseline = estimate.classes.tolist()[baseline]
        self.n_obs = float(counts.sum())
        self.loglik = estimate.loglik
        self.loglik_null = float(counts @ np.log(counts / self.n_obs))
        self.aic = -2 * self.loglik + 2 * d * (K - 1)
        self.bic = -2 * self.loglik + float(np.log(self.n_obs)) * d * (K - 1)
        self.pseudo_r2 = 1 - self.loglik / self.loglik_null

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the coefficients, indexed both ways by (class, term)."""
        estimate, (d, K) = self._estimate, self._estimate.theta.shape
        units = np.roll(estimate.loss.to_user_units(np.eye(d)), 1, axis=0)
        blocks = estimate.covariance.transpose(0, 2, 1, 3)
        for axis in (0, 1):
            blocks = np.delete(blocks - blocks.take([self._baseline], axis), self._baseline, axis)
        values = (units @ blocks @ units.T).transpose(0, 2, 1, 3).reshape(d * (K - 1), -1)
        index = _index(
            np.delete(estimate.classes, self._baseline), term_names(estimate.design.names)
        )
        return pd.DataFrame((values + values.T) / 2, index=index, columns=index)

    @cached_property
    def lr_test(self) -> LikelihoodRatio:
        """The likelihood-ratio test of all terms together against intercepts alone."""
        return self._test(range(len(self._estimate.theta) - 1))

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Coefficients by (class, term), with Wald tests and `level` confidence limits."""
        rows = np.append(-1, self._estimate.design.features)
        coef = np.delete(self.model._state.theta[rows], self._baseline, axis=1).T.ravel()
        table = _wald("coef", coef, np.diag(self.covariance), self.covariance.index, level)
        with np.errstate(over="ignore"):
            return table.assign(odds_ratio=np.exp(coef))

    def test_terms(self) -> pd.DataFrame:
        """A likelihood-ratio test for each column of X, a factor as a whole: chi2, df, p."""
        terms = self._estimate.design.terms
        index = pd.Index([str(column.name) for column, _ in terms], name="term")
        tests = [self._test(span) for _, span in terms]
        return pd.DataFrame(tests, index=index, columns=LikelihoodRatio._fields)

    def marginal_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Average effects on every class's probability, by (class, term).

        For a numeric column this is the derivative; for a factor or a boolean, the change from
        the reference level.
        """
        estimate, size = self._estimate, self._estimate.theta.size
        factors = [span for c, span in estimate.design.terms if c.levels or c.is_boolean]
        loss = estimate.loss
        effects, jacobian = loss.data.total(sum_effects, loss.basis, estimate.theta, factors)
        jacobian = jacobian.reshape(-1, size) / self.n_obs
        variances = (jacobian @ estimate.covariance.reshape(size, size) * jacobian).sum(axis=1)
        index = _index(estimate.classes, estimate.design.names)
        return _wald("effect", effects.ravel() / self.n_obs, variances, index, level)

    def predict_interval(self, X: Any, level: float = 0.95) -> Interval:
        """Confidence limits for `model.predict_proba(X)`: two (rows, classes) arrays."""
        estimate, z = self._estimate, _critical_value(level)
        matrix, K = estimate.design.schema.encode(X), len(estimate.classes)
        require_finite(matrix, estimate.design.schema.given_names)
        limits = np.empty((2, matrix.shape[0], K))
        for start, stop in batches(matrix.shape[0], 1e6 / (estimate.theta.size * K)):
            terms = estimate.loss.basis.terms(matrix[start:stop][:, estimate.design.features])
            limits[:, start:stop] = probability_limits(
                terms, estimate.theta, estimate.covariance, z
            )
        return Interval(*limits)

    def __repr__(self) -> str:
        estimate, test = self._estimate, self.lr_test
        method = "maximum likelihood" if estimate.objective is estimate.loss else "Firth's method"
        lines = [
            f"Multinomial logit by {method}, {estimate.errors} standard errors",
            f"Observations {self.n_obs:,.10g}   Baseline class: {_clip(self.baseline, 50)}",
            f"Log-likelihood {self.loglik:.8g}   Null {self.loglik_null:.8g}   "
            f"McFadden's R2 {self.pseudo_r2:.4f}",
            f"AIC {self.aic:.8g}   BIC {self.bic:.8g}   "
            f"LR chi2({test.df}) {test.chi2:.6g}, p = {test.p:.3g}",
        ]
        titles = ("coef", "se", "z", "p", "95% lower", "95% upper")
        for label, rows in self.table().groupby(level="class", sort=False):
            lines += ["", f"{_clip(label, 32):32}" + "".join(f"{title:>11}" for title in titles)]
            for (_, term), *values, _ in rows.itertuples():
                numbers = "".join(f" {value:10.4g}" for value in values)
                lines.append(f"  {_clip(term, 30):30}{numbers}")
        return "\n".join(lines)

    def _test(self, dropped: range) -> LikelihoodRatio:
        with using_threads(None):
            chi2 = self._estimate.likelihood_ratio(dropped)
        df = len(dropped) * (len(self._estimate.classes) - 1)
        return LikelihoodRatio(chi2, df, float(chdtrc(df, chi2)) if df else 1.0)


def _index(classes: Array, terms: list[str]) -> pd.MultiIndex:
    codes = np.indices((len(classes), len(terms))).reshape(2, -1)
    return pd.MultiIndex([classes, terms], codes, names=["class", "term"])


def _critical_value(level: float) -> float:
    return float(ndtri((1 + number("level", level, 1, exclusive=True)) / 2))


def _wald(
    name: str, values: Array, variances: Array, index: pd.Index, level: float
) -> pd.DataFrame:
    se = np.sqrt(variances)
    z, reach = values / se, _critical_value(level) * se
    columns = {name: values, "se": se, "z": z, "p": 2 * ndtr(-np.abs(z))}
    return pd.DataFrame(columns | {"lower": values - reach, "upper": values + reach}, index=index)


def _clip(value: Any, width: int) -> str:
    """Shorten in the middle, because names often differ only at their ends."""
    text, half = " ".join(str(value).split()), (width - 3) // 2
    return text if len(text) <= width else f"{text[:half]}...{text[-half:]}"
